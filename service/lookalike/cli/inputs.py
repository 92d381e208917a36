"""A file and the text of flags to a table, and the keywords of a model."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lookalike import frames, tables
from lookalike.cli.options import given
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.features.states import TARGETS
from lookalike.features.suggestions import suggest
from lookalike.search import Backend
from lookalike.specs.backtests import BacktestRequest, Grid
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.suggestions import Suggestion, SuggestionRequest
from lookalike.specs.validation import parse, unknown
from lookalike.tables.table import split_list


@dataclass(frozen=True)
class Market:
    table: tables.Table
    columns: tables.MarketColumns
    suggestion: Suggestion


def read_prices(
    file: Path,
    reading: dict[str, Any],
    price: str | None,
    volume: str | None,
    as_of: str | None = None,
) -> Market:
    """Columns that the user did not name are found by their usual names."""
    table, found = tables.read_market_file(frames.read_path(file), parse(ReadOptions, reading))
    asked = parse(SuggestionRequest, {"price": price, "volume": volume, "as_of": as_of or None})
    suggestion = suggest(table, asked, "--price")
    if empty := table.frame[suggestion.states.price].null_count():
        table = replace(table, notes=(*table.notes, f"Rows without a price, left out: {empty:,}."))
    return Market(table, replace(found, **dict(suggestion.states)), suggestion)


def price_spec(market: Market, target: str, features: str | None) -> dict[str, Any]:
    """`target` is `return`, `volatility` or `direction`; `features` is comma-separated."""
    targets = [name.removeprefix("forward_") for name in TARGETS]
    if (target := target.removeprefix("forward_")) not in targets:
        raise InvalidInputError(f"--target {target[:40]!r} is unknown; use {listed(targets)}.")
    return {
        **market.suggestion.model_dump(),
        "target": f"forward_{target}",
        "features": split_list(features) or market.suggestion.features,
    }


@dataclass(frozen=True)
class Source:
    table: tables.Table
    spec: dict[str, Any]
    columns: dict[str, str | None]  # by role: those that were taken, named by the user or not


def read_source(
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
        market = read_prices(file, reading, price, volume)
        spec = price_spec(market, target, features) | fields
    elif price or volume:
        market = read_prices(file, reading, price, volume)
        spec = price_spec(market, "return", features) | fields | {"target": target}
    else:
        return _plain(file, reading, target, split_list(features), fields)
    return Source(market.table, spec, asdict(market.columns))


def backtest_request(start: str | None, end: str | None, grid: list[str]) -> dict[str, Any]:
    """Each item of `grid` is `name=a,b`; for `features` that is one set."""
    lists: dict[str, list[Any]] = {}
    for item in grid:
        name, values = pair(item, "--grid", "k=10,50")
        if name not in Grid.model_fields:
            raise InvalidInputError(unknown("grid setting", name, list(Grid.model_fields)))
        some = split_list(values)
        lists.setdefault(name, []).extend([some] if name == "features" else map(whole, some))
    return dict(parse(BacktestRequest, given(start=start, end=end, grid=lists or None)))


def _plain(
    file: Path, reading: dict[str, Any], target: str, features: list[str], fields: dict[str, Any]
) -> Source:
    if not features:
        raise InvalidInputError(
            f"With the column {quoted(target)} as --target, name the --features too, or a --price "
            "to derive them from. From prices, --target is return, volatility or direction."
        )
    spec = {"target": target, "features": features, **fields}
    table, found = tables.read_market_file(frames.read_path(file), parse(ReadOptions, reading))
    return Source(table, spec, {"time": found.time, "entity": found.entity})


def compute(engine: str | None, device: str | None) -> dict[str, Any]:
    """The keywords that say where to search, refused as `serve` refuses them."""
    where = given(engine=engine, device=device)
    Backend(**where)
    return where


def typed(fields: dict[str, Any]) -> dict[str, Any]:
    """With `horizon` and `lags` as the specs take them."""
    changed = dict(fields)
    if "horizon" in fields:
        changed["horizon"] = whole(fields["horizon"])
    if "lags" in fields:
        pairs = (pair(item, "--lags", "infl=1") for item in split_list(fields["lags"]))
        changed["lags"] = {name: whole(rows) for name, rows in pairs}
    return changed


def pair(item: str, flag: str, example: str) -> tuple[str, str]:
    name, sign, value = item.partition("=")
    if not sign:
        raise InvalidInputError(f"{flag} {quoted(item)} has no '='; write it as in {example}.")
    return name.strip(), value.strip()


def whole(text: str) -> int | str:
    """Any other text is left for the spec to explain."""
    try:
        return int(text)
    except ValueError:
        return text
