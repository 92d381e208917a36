"""Files with a column for each ticker, or for each field of each ticker, as panels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import polars as pl

from lookalike.arrays import Ints
from lookalike.errors import InvalidInputError, quoted
from lookalike.specs.datasets import ColumnInfo
from lookalike.tables.readers.conventions import FIELD_NAMES, usual
from lookalike.tables.table import Cells, Column, column_names

ENTITY = "Ticker"
WideColumns = Mapping[str, tuple[str, str]]  # a column's field and ticker
_PAIR = re.compile(r"\('(.*)', '?(.*?)'?\)")  # how pandas writes a name of two levels
_FORWARD = re.compile(r"(?i)next|fwd|forward|future|lead|ahead|target|label|t\+\d|^y$")
_MAX_MOVE = 0.2  # of a typical bar's price
_MIN_BARS = 20
_MAX_FIELDS, _SAMPLE = 8, 250
_TICKERS = ("LOW", "OPEN", "NAV", "ASK", "BID")  # that are also the names of fields


def with_levels(cells: Cells) -> Cells:
    """Names of two levels as a CSV's two header rows give them, however they came."""
    pairs = {n: (m[1], m[2]) for n in cells.frame.columns if (m := _PAIR.fullmatch(n))}
    if not pairs:
        return cells
    names = column_names([" ".join(pairs.get(name, [name])) for name in cells.frame.columns])
    renamed = dict(zip(cells.frame.columns, names, strict=True))
    levels = {renamed[name]: pair for name, pair in pairs.items() if all(pair)}
    return replace(cells, frame=cells.frame.rename(renamed), levels=levels)


def two_levels(levels: WideColumns) -> WideColumns:
    """Each column's field and ticker, if the names' two levels are that, and not, say, units."""
    names = [list({pair[at] for pair in levels.values()}) for at in (0, 1)]
    if len(levels) <= max(map(len, names)) and min(map(len, names)) != 1:
        return {}
    for at in (0, 1):
        if _fields(names[at]) and not _fields(names[1 - at]):
            return {name: (pair[at], pair[1 - at]) for name, pair in levels.items()}
    return {}


def _fields(names: Sequence[str]) -> list[str]:
    return [name for name in usual(names, FIELD_NAMES) if name not in _TICKERS]


def one_level(names: Sequence[str], field: str) -> WideColumns:
    return {name: (field, name) for name in names}


def evident_field(columns: Sequence[Column]) -> str | None:
    """`Close` if every one of several columns moves like a price, `Return` if like a return."""
    names = [column.info.name for column in columns]
    if len(names) < 2 or _fields(names) or any(c.info.type != "number" for c in columns):
        return None
    looks = {look_of(column.values) for column in columns if column.values.count() > _MIN_BARS}
    looks = looks or {look_of(column.values) for column in columns if column.values.count()}
    return looks.pop() if len(looks) == 1 and not _are_bars(columns) else None


def _are_bars(columns: Sequence[Column]) -> bool:
    """Whether three are one series' low, close and high, under names that are not known here."""
    if len(columns) > _MAX_FIELDS:
        return False
    rows = pl.DataFrame([c.values for c in columns]).drop_nulls().tail(_SAMPLE).to_numpy()
    for low, close, high in permutations(rows.T, 3):
        ranged = (low > 0) & (low < high) & (high < 2 * low)
        if ranged.sum() > max(2, len(rows) / 2):
            places = (close - low)[ranged] / (high - low)[ranged]
            least, most = np.quantile(places, [0.02, 0.98])
            # A ticker that lies between two others keeps its place from one bar to the next.
            if least >= 0 and most <= 1 and np.abs(np.diff(places)).mean() > 0.15:
                return True
    return False


def look_of(values: pl.Series) -> str | None:
    """`Close` if the values move like a price, and `Return` if they change sign as returns do."""
    x = values.drop_nulls().to_numpy()
    if x.size > 2 and x.min() > 0:
        return "Close" if np.median(np.abs(np.diff(np.log(x)))) < _MAX_MOVE else None
    if _FORWARD.search(values.name):  # taken for the return that ended here, it would leak
        return None
    signs = np.sign(x[x != 0])
    return "Return" if signs.size > _MIN_BARS and np.mean(np.diff(signs) != 0) > 0.15 else None


def stacked(
    columns: Sequence[Column], layout: WideColumns, entity: str, cells: Cells
) -> tuple[list[Column], Cells]:
    """A row for each ticker at each time when it has a value, and cells that place those rows."""
    by_pair = {layout[c.info.name]: c for c in columns if c.info.name in layout}
    fields, tickers = (list(dict.fromkeys(level)) for level in zip(*by_pair, strict=True))
    shared = [column for column in columns if column.info.name not in layout]
    column_names([entity, *fields, *(column.info.name for column in shared)])
    stacks = [_stack(field, [by_pair.get((field, t)) for t in tickers]) for field in fields]
    kept = np.flatnonzero(np.any([stack.values.is_not_null() for stack in stacks], axis=0))
    if not kept.size:
        raise InvalidInputError("The tickers' columns are all empty; send at least one value.")
    ticker, rows = np.divmod(kept, cells.frame.height)
    info = ColumnInfo(name=entity, type="text", read_as="the columns' names", from_header=True)
    names = Column(pl.Series(entity, tickers).gather(ticker), info)
    note = f"The columns of {len(tickers):,} ticker(s) became rows, named in {quoted(entity)}."
    return (
        [*(_gathered(c, rows) for c in shared), names, *(_gathered(s, kept) for s in stacks)],
        replace(cells, place=lambda row: cells.place(int(rows[row])), notes=(*cells.notes, note)),
    )


def _stack(field: str, parts: Sequence[Column | None]) -> Column:
    present = [part for part in parts if part]
    if other := next((part.info for part in present if part.info.type != "number"), None):
        raise InvalidInputError(
            f"Column {quoted(other.name)} holds {other.type}, but a ticker's column must hold "
            "numbers; remove it, or name its words with missing=WORD."
        )
    empty = present[0].values.clear(present[0].values.len())
    values = pl.concat([part.values if part else empty for part in parts], rechunk=True)
    info = next((part.info for part in present if part.info.problem), present[0].info)
    return Column(values.alias(field), info).described(name=field)


def _gathered(column: Column, rows: Ints) -> Column:
    values, wall = column.values.gather(rows), column.wall
    gathered = Column(values, column.info, None if wall is None else wall.gather(rows))
    return gathered.described(missing=values.null_count())
