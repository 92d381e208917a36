"""A price file and a few flags to a table and a model spec."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lookalike import frames, tables
from lookalike.errors import InvalidInputError, listed
from lookalike.features.states import TARGETS
from lookalike.features.suggestions import suggest
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec
from lookalike.specs.suggestions import Suggestion, SuggestionRequest
from lookalike.specs.validation import parse
from lookalike.tables.table import split_list


@dataclass(frozen=True)
class Market:
    table: tables.Table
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
    if empty := table.frame[suggestion.states.price].null_count():
        table = replace(table, notes=(*table.notes, f"Rows without a price, left out: {empty:,}."))
    return Market(table, replace(found, **dict(suggestion.states)), suggestion)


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
