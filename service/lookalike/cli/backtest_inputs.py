"""The flags of `lookalike backtest` to a table, a spec and a request."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lookalike import frames, tables
from lookalike.cli import prices
from lookalike.cli.options import given
from lookalike.cli.values import pair, typed, whole
from lookalike.errors import InvalidInputError, quoted
from lookalike.features.states import TARGETS
from lookalike.specs.backtests import BacktestRequest, Grid
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.validation import parse, unknown
from lookalike.tables.table import split_list


@dataclass(frozen=True)
class Source:
    table: tables.Table
    spec: ModelSpec
    columns: dict[str, str | None]  # by role: those that were taken, named by the user or not


def read(
    file: Path,
    reading: dict[str, Any],
    price: str | None,
    volume: str | None,
    target: str,
    features: str | None,
    fields: dict[str, Any],
) -> Source:
    """A target is derived from prices unless it is given a timing, or has no derived name."""
    fields = typed(fields)
    derived = f"forward_{target.removeprefix('forward_')}" in TARGETS
    if derived and fields.keys().isdisjoint({"target_timing", "label_time"}):
        market = prices.read(file, reading, price, volume)
        spec = prices.spec(market, target, features, **fields)
    elif price or volume:
        market = prices.read(file, reading, price, volume)
        spec = parse(
            ModelSpec, dict(prices.spec(market, "return", features, **fields), target=target)
        )
    else:
        return _plain(file, reading, target, split_list(features), fields)
    return Source(market.table, spec, asdict(market.columns))


def request(start: str | None, end: str | None, grid: list[str]) -> BacktestRequest:
    """Each item of `grid` is `name=a,b`; for `features` that is one set."""
    lists: dict[str, list[Any]] = {}
    for item in grid:
        name, values = pair(item, "--grid", "k=10,50")
        if name not in Grid.model_fields:
            raise InvalidInputError(unknown("grid setting", name, list(Grid.model_fields)))
        listed = split_list(values)
        lists.setdefault(name, []).extend([listed] if name == "features" else map(whole, listed))
    return parse(BacktestRequest, given(start=start, end=end, grid=lists or None))


def _plain(
    file: Path, reading: dict[str, Any], target: str, features: list[str], fields: dict[str, Any]
) -> Source:
    if not features:
        raise InvalidInputError(
            f"With the column {quoted(target)} as --target, name the --features too, or a --price "
            "to derive them from. From prices, --target is return, volatility or direction."
        )
    spec = parse(ModelSpec, {"target": target, "features": features, **fields})
    table, found = tables.read_market_file(frames.read_path(file), parse(ReadOptions, reading))
    return Source(table, spec, {"time": found.time, "entity": found.entity})
