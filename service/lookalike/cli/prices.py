"""A price file and a few flags to a table and a model spec."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lookalike import frames, tables
from lookalike.errors import InvalidInputError
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.times import to_moment
from lookalike.specs.validation import parse
from lookalike.tables.table import listed

_TARGETS = ("return", "volatility", "direction")


@dataclass(frozen=True)
class Market:
    table: tables.Table
    columns: tables.MarketColumns


def read(
    file: Path,
    reading: dict[str, Any],
    price: str | None,
    volume: str | None,
    as_of: str | None = None,
) -> Market:
    """Columns that the user did not name are found by their usual names."""
    table, found = tables.read_market_file(frames.read_path(file), parse(ReadOptions, reading))
    price = table.resolve(price) if price else found.price
    if price is None:
        raise InvalidInputError(
            f"None of the columns {listed(table.frame.columns)} holds prices under a usual name; "
            "name one with --price."
        )
    if volume is None:
        volume = found.volume if _volume_helps(table, found, as_of) else None
    else:
        volume = None if volume.lower() == "none" else table.resolve(volume)
    return Market(table, replace(found, price=price, volume=volume))


def spec(market: Market, target: str, **fields: Any) -> ModelSpec:
    target = target.removeprefix("forward_")
    if target not in _TARGETS:
        raise InvalidInputError(f"--target {target[:40]!r} is unknown; use {listed(_TARGETS)}.")
    states = {"price": market.columns.price, "volume": market.columns.volume}
    return parse(ModelSpec, {"states": states, "target": f"forward_{target}", **fields})


def _volume_helps(table: tables.Table, found: tables.MarketColumns, as_of: str | None) -> bool:
    """Most bars up to `as_of` have a volume, and so do most of the latest ones."""
    if found.volume is None:
        return False
    times, traded = table.frame[found.time], table.frame[found.volume].fill_null(0) > 0
    if as_of is not None:
        known = times <= to_moment(as_of)
        times, traded = times.filter(known), traded.filter(known)
    latest = traded.filter(times == times.max()) if len(times) else traded
    return all(2 * bars.sum() > len(bars) for bars in (traded, latest))
