"""A price file and a few flags to a table and a model spec.

What is chosen for the user depends only on the bars up to `as_of`, so that it cannot look ahead.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from lookalike import frames, tables
from lookalike.errors import InvalidInputError
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.times import to_moment
from lookalike.specs.validation import parse
from lookalike.tables.states import TARGETS, default_features
from lookalike.tables.table import listed, split_list


@dataclass(frozen=True)
class Market:
    table: tables.Table
    rows: pl.Series  # the file's row number of each row of the table
    rows_read: int
    columns: tables.MarketColumns
    features: list[str]  # the default ones that this much history can support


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
    rows_read, rows = table.frame.height, table.frame[price].is_not_null().arg_true()
    if len(rows) < rows_read:  # Vendors list holidays as empty rows, which are not bars.
        note = f"Rows without a price, left out: {rows_read - len(rows):,}."
        table = replace(table, frame=table.frame[rows], notes=(*table.notes, note))
    known = (
        table.frame.filter(table.frame[found.time] <= to_moment(as_of)) if as_of else table.frame
    )
    features = _supported(known, found.entity)
    if volume is None:
        whole = features == default_features(volume=False)  # liquidity looks back the furthest
        volume = found.volume if whole and _has_volumes(known, found) else None
    else:
        volume = None if volume.lower() == "none" else table.resolve(volume)
    if volume:
        features += [name for name in default_features(True) if name not in default_features(False)]
    return Market(table, rows, rows_read, replace(found, price=price, volume=volume), features)


def spec(market: Market, target: str, features: str | None, **fields: Any) -> ModelSpec:
    """`target` is `return`, `volatility` or `direction`; `features` is comma-separated."""
    targets = [name.removeprefix("forward_") for name in TARGETS]
    if (target := target.removeprefix("forward_")) not in targets:
        raise InvalidInputError(f"--target {target[:40]!r} is unknown; use {listed(targets)}.")
    chosen = {
        "states": {"price": market.columns.price, "volume": market.columns.volume},
        "target": f"forward_{target}",
        "features": split_list(features) or market.features,
        "missing": "drop",
    }
    return parse(ModelSpec, chosen | fields)


def _supported(known: pl.DataFrame, entity: str | None) -> list[str]:
    """The price features whose lookback leaves at least half of a typical entity's bars."""
    counts = known[entity].unique_counts().sort() if entity else pl.Series([known.height])
    bars = counts[len(counts) // 2] if len(counts) else 0
    lookbacks = {name: int(name.partition("_")[2]) for name in default_features(volume=False)}
    longest = max(bars // 2, min(lookbacks.values()))
    return [name for name, lookback in lookbacks.items() if lookback <= longest]


def _has_volumes(known: pl.DataFrame, found: tables.MarketColumns) -> bool:
    """Most bars have a volume, and so do most of the latest ones."""
    if found.volume is None:
        return False
    times, traded = known[found.time], known[found.volume].fill_null(0) > 0
    return all(2 * bars.sum() > len(bars) for bars in (traded, traded.filter(times == times.max())))
