"""A price file and a few flags to a table and a model spec."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from lookalike import frames, tables
from lookalike.errors import InvalidInputError
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.suggestions import Suggestion, SuggestionRequest
from lookalike.specs.validation import parse
from lookalike.tables.states import TARGETS
from lookalike.tables.suggestions import suggest
from lookalike.tables.table import listed, split_list


@dataclass(frozen=True)
class Market:
    table: tables.Table
    rows: pl.Series  # the file's row number of each row of the table
    rows_read: int
    columns: tables.MarketColumns
    suggestion: Suggestion


def read(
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
    rows_read = table.frame.height
    rows = table.frame[suggestion.states.price].is_not_null().arg_true()
    if len(rows) < rows_read:  # Vendors list holidays as empty rows, which are not bars.
        note = f"Rows without a price, left out: {rows_read - len(rows):,}."
        table = replace(table, frame=table.frame[rows], notes=(*table.notes, note))
    return Market(table, rows, rows_read, replace(found, **dict(suggestion.states)), suggestion)


def spec(market: Market, target: str, features: str | None, **fields: Any) -> ModelSpec:
    """`target` is `return`, `volatility` or `direction`; `features` is comma-separated."""
    targets = [name.removeprefix("forward_") for name in TARGETS]
    if (target := target.removeprefix("forward_")) not in targets:
        raise InvalidInputError(f"--target {target[:40]!r} is unknown; use {listed(targets)}.")
    chosen = {
        **market.suggestion.model_dump(),
        "target": f"forward_{target}",
        "features": split_list(features) or market.suggestion.features,
    }
    return parse(ModelSpec, chosen | fields)
