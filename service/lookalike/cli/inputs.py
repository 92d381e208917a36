"""A file and the model flags to a table and the keywords of a `Model`."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from lookalike import frames, tables
from lookalike.cli.advice import as_flags
from lookalike.cli.options import STATE_FLAGS, given
from lookalike.cli.plain_text import printable
from lookalike.cli.values import joins, pair, typed, whole
from lookalike.errors import InvalidInputError, quoted
from lookalike.features.states import TARGETS
from lookalike.features.suggestions import suggest
from lookalike.local.model import Model
from lookalike.report import settings
from lookalike.report.units import Cadence
from lookalike.search import Backend
from lookalike.specs.backtests import BacktestRequest, Grid
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.suggestions import SuggestionRequest
from lookalike.specs.validation import parse, unknown
from lookalike.tables.table import split_list

_EXPLAINED = ("window", "lags", "embargo")  # the settings that are easily misread
_UNUSED_JOIN = "None of them is a joined column; name those in `features`."


@dataclass(frozen=True)
class Source:
    table: tables.Table
    spec: dict[str, Any]
    columns: dict[str, str | None]  # by role: those that were taken, named by the user or not
    joins: list[dict[str, Any]] | None

    def fit(self, where: dict[str, Any], cutoff: str | None = None) -> Model:
        return Model(**self.spec, **where).fit(self.table, joins=self.joins, cutoff=cutoff)

    def bars(self, until: datetime | None = None) -> Cadence:
        rows = self._keys()
        return Cadence.of(*(rows.filter(rows.to_series() <= until) if until else rows))

    def bars_by_entity(self, until: datetime) -> dict[str, Cadence]:
        """A coin and a stock differ in how many bars make a year."""
        rows = self._keys()
        parts = rows.filter(rows.to_series() <= until).partition_by(rows.columns[1], as_dict=True)
        return {name: Cadence.of(part.to_series()) for (name,), part in parts.items()}

    def _keys(self) -> pl.DataFrame:
        frame, price = self.table.frame, self.columns.get("price")
        keys = frame[[name for name in (self.table.time, self.table.entity) if name]]
        return keys.filter(frame[price].is_not_null()) if price else keys

    def describe(self, model: Model) -> list[str]:
        """What was read, what was made of it, and what was left out."""
        taken = ", ".join(f"{role} {name!r}" for role, name in self.columns.items() if name)
        explained = model.summary.settings
        lines = [
            f"Read {self.table.frame.height:,} rows: {taken}.",
            *self.table.notes,
            f"Features: {', '.join(model.summary.features)}.",
            *([_UNUSED_JOIN] if self.joins and not model.fitted.history.published else []),
            settings.rows_left_out(model.summary),
            *model.summary.notes,
            *(explained[name] for name in _EXPLAINED if name in explained),
        ]
        return [printable(as_flags(line)) for line in lines]


def read(
    file: Path, reading: dict[str, Any], flags: dict[str, Any], as_of: str | None = None
) -> Source:
    """Columns that the user did not name are found by their usual names.

    A target is derived from prices unless it is given a timing, or has no derived name.
    """
    spec = typed({"missing" if name == "incomplete" else name: one for name, one in flags.items()})
    states = {name: spec.pop(name) for name in STATE_FLAGS if name in spec}
    joined = joins(spec.pop("join", None))
    targets = spec.get("target") or ["return"]
    derived = [f"forward_{name.removeprefix('forward_')}" for name in targets]
    stored = [name for name, other in zip(targets, derived, strict=True) if other not in TARGETS]
    if from_prices := not stored and spec.keys().isdisjoint({"target_timing", "label_time"}):
        spec["target"] = derived
    elif states or "features" in spec:
        spec["target"] = targets
    else:
        raise InvalidInputError(
            f"With the column {quoted((stored or targets)[0])} as --target, name the --features "
            "too, or a --price to derive them from. From prices, --target is return, volatility "
            "or direction."
        )
    named = [states.get("price"), states.get("returns"), *([] if from_prices else targets)]
    body, uses = frames.read_path(file), [name for name in named if name]
    table, found = tables.read_market_file(body, parse(ReadOptions, reading), uses=uses)
    source = Source(table, spec, {"time": found.time, "entity": found.entity}, joined)
    if spec.keys().isdisjoint({"horizon", "label_time"}):
        bars = source.bars()
        raise InvalidInputError(
            f"Say how far ahead to forecast, such as --horizon {bars.horizon} for the "
            f"{bars.next(bars.horizon)}."
        )
    return _with_states(source, states, as_of) if from_prices or states else source


def backtest_request(
    start: str | None, end: str | None, grid: list[str], benchmarks: str | None
) -> dict[str, Any]:
    """Each item of `grid` is `name=a,b`; for `features` that is one set."""
    lists: dict[str, list[Any]] = {}
    for item in grid:
        name, values = pair(item, "--grid", "k=10,50")
        if name not in Grid.model_fields:
            raise InvalidInputError(unknown("grid setting", name, list(Grid.model_fields)))
        some = split_list(values)
        lists.setdefault(name, []).extend([some] if name == "features" else map(whole, some))
    return dict(
        parse(
            BacktestRequest,
            given(start=start, end=end, grid=lists or None, benchmarks=split_list(benchmarks)),
        )
    )


def compute(engine: str | None, device: str | None) -> dict[str, Any]:
    """The keywords that say where to search, refused as `serve` refuses them."""
    where = given(engine=engine, device=device)
    Backend(**where)
    return where


def _with_states(source: Source, named: dict[str, Any], as_of: str | None) -> Source:
    """Of the columns that are found, it takes those that the method uses."""
    table, spec = source.table, source.spec
    asked = {name: named[name] for name in named if name in SuggestionRequest.model_fields}
    suggestion = suggest(table, parse(SuggestionRequest, {**asked, "as_of": as_of or None}))
    plain = spec.get("method", "plain" if "k" in spec else None) == "plain"
    states = dict(suggestion.states)
    if plain:
        spec = {"features": suggestion.features} | spec
    if "features" not in spec and "volume" not in named:
        states["volume"] = None
    ranges = named.keys() & {"high", "low"}
    if ranges or (plain and "features" not in source.spec):
        states |= {"high": None, "low": None}
    if not any(named[name].lower() == "none" for name in ranges):
        states |= {name: named[name] for name in ranges}
    columns, states = source.columns | states, states | given(jumps=named.get("jumps"))
    del columns["jumps"]
    spec = {"states": states, "missing": suggestion.missing} | spec
    return replace(source, spec=spec, columns=columns)
