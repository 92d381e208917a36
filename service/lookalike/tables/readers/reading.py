"""Files and frames to typed tables: the one way in, for the server, the CLI and the library."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.specs.datasets import ColumnInfo, ReadLimits, ReadOptions
from lookalike.specs.times import Span
from lookalike.tables.merging import downloaded
from lookalike.tables.readers import binary, clocks, dates, keys, wide
from lookalike.tables.readers.columns import type_columns
from lookalike.tables.readers.conventions import ENTITY_NAMES, TIME_NAMES
from lookalike.tables.readers.formats import decode
from lookalike.tables.table import (
    DTYPES,
    Cells,
    Column,
    Table,
    column_names,
    find,
    normalize,
    resolve,
    split_list,
)

LIMITS = ReadLimits()
_READABLE = pl.String | pl.Categorical | pl.Enum | pl.Boolean | pl.Null | pl.Date | pl.Datetime
_CLOCK = ("dates", "local_zone", "local_clock", "is_period")  # what appended times take over


def read(
    body: bytes,
    options: ReadOptions,
    content_type: str | None = None,
    limits: ReadLimits = LIMITS,
    like: Table | None = None,
    *,
    find_keys: bool = False,
    uses: Sequence[str] = (),
) -> Table:
    """A file in any format as a table. With `like`, as rows to append to that table.

    `find_keys` finds the time and entity that the options leave out. It also takes a file of
    nothing but prices or returns for a panel, unless it has a column that the caller `uses`.
    """
    stored = like.columns if like else ()
    names = [options.time, options.entity, options.period, *split_list(options.text)]
    names += [column.name for column in stored if column.type != "number"]
    wanted = {normalize(name) for name in names if name}
    wanted |= {*TIME_NAMES, *ENTITY_NAMES} if find_keys else set()
    commas = any(column.decimal == "," for column in stored)
    cells = decode(body, options, limits, wanted, commas, content_type)
    return _to_table(cells, options, like, find_keys, uses)


def from_frame(
    data: Any,
    options: ReadOptions,
    like: Table | None = None,
    *,
    find_keys: bool = False,
    uses: Sequence[str] = (),
) -> Table:
    """A polars frame or an Arrow table, typed and checked as `read` does."""
    frame = data if isinstance(data, pl.DataFrame) else binary.from_arrow(data)
    cells = Cells(_renamed(frame, frame.columns))
    return _to_table(cells, options, like, find_keys, uses)


def read_times(
    values: pl.Series, like: ColumnInfo | None = None, delayed: bool = False
) -> pl.Series:
    """Text, numbers or dates as UTC times. Nulls stay null.

    With `like`, as they would be appended to that column: `delayed` by its `known_after`, or not.
    """
    _check_readable(values)
    cells = Cells(values.to_frame())
    if like is None:
        return dates.read_column(values, dates.TimeHints(cells.place)).values
    [column] = type_columns(cells, ReadOptions(), values.name, None, {values.name: like})
    exact = None if like.known_after is None else Span()
    return _stored(_on_clock(column, like), like.known_after if delayed else exact, cells).values


def _to_table(
    cells: Cells, options: ReadOptions, like: Table | None, find_keys: bool, uses: Sequence[str]
) -> Table:
    if cells.frame.is_empty():
        raise InvalidInputError("The table has no rows; send a header and at least one row.")
    for column in cells.frame:
        _check_readable(column)
    cells = wide.with_levels(cells)
    if like:
        return _to_appended(cells, options, like)
    if find_keys:
        options = keys.with_usual_keys(cells, options)
    if options.time:
        guess = find_keys and not any(find(name, cells.frame.columns) for name in uses)
        return _to_timed(cells, options, options.time, uses if guess else None)
    for option in ("known_after", "period", "wide"):
        if getattr(options, option):
            raise InvalidInputError(f"`{option}` needs a time column; name one with `time`.")
    cells, entity = _with_entity(_without_only_ticker(cells), options.entity)
    typed = type_columns(cells, options, None, entity, _texts(cells, options, entity))
    typed = [clocks.with_clock(c, False) if c.info.type == "time" else c for c in typed]
    return keys.checked(_table(typed, None, entity, cells), cells)


def _to_timed(cells: Cells, options: ReadOptions, given: str, uses: Sequence[str] | None) -> Table:
    """`uses` is None unless the file may be taken for a wide one by the look of its numbers."""
    frame, time, clock = keys.with_time(cells.frame, given)
    cells, layout = _with_layout(replace(cells, frame=frame), options, time)
    cells, entity = _with_entity(cells, None if layout else options.entity)
    period = resolve(options.period, cells.frame.columns) if options.period else None
    if len(roles := [name for name in (time, entity, period) if name]) > len(set(roles)):
        twice = max(roles, key=roles.count)
        raise InvalidInputError(f"Column {quoted(twice)} cannot be two of time, entity and period.")
    known = _texts(cells, options, entity)
    known |= {period: ColumnInfo(name=period, type="time")} if period else {}
    typed = _with_clocks(type_columns(cells, options, time, entity, known), time, clock, period)
    keys.check_not_far_ahead(_named(typed, time).values, cells)
    typed = [_stored(column, options.known_after, cells) for column in typed]
    if uses is not None and not (layout or entity or period):
        others = [column for column in typed if column.info.name != time]
        if field := wide.evident_field(others):
            layout = wide.one_level([c.info.name for c in others], uses[0] if uses else field)
    if layout:
        entity = options.entity or wide.ENTITY
        typed, cells = wide.stacked(typed, layout, entity, cells)
    return keys.checked(_table(typed, time, entity, cells), cells)


def _with_layout(cells: Cells, options: ReadOptions, time: str) -> tuple[Cells, wide.WideColumns]:
    """The columns that are to become rows. The only ticker of a file is dropped from its names."""
    names = cells.frame.columns
    if options.wide:
        period = find(options.period or "", names)
        if not (tickers := [name for name in names if name not in (time, period)]):
            raise InvalidInputError("`wide` needs a column for each ticker, beside the time.")
        return cells, wide.one_level(tickers, options.wide)
    layout = {name: pair for name, pair in wide.two_levels(cells.levels).items() if name in names}
    layout.pop(time, None)
    if options.entity and find(options.entity, names):
        return cells, {}
    if layout and (options.entity or len({ticker for _, ticker in layout.values()}) > 1):
        return cells, layout
    return _without_only_ticker(cells, time), {}


def _without_only_ticker(cells: Cells, time: str | None = None) -> Cells:
    layout = wide.two_levels(cells.levels) or cells.levels
    if len({ticker for _, ticker in layout.values()}) != 1:
        return cells
    names = [n if n == time else layout.get(n, (n,))[0] for n in cells.frame.columns]
    return replace(cells, frame=_renamed(cells.frame, names))


def _with_entity(cells: Cells, given: str | None) -> tuple[Cells, str | None]:
    frame, entity = keys.with_entity(cells.frame, given) if given else (cells.frame, None)
    return replace(cells, frame=frame), entity


def _texts(cells: Cells, options: ReadOptions, entity: str | None) -> dict[str, ColumnInfo]:
    text = [resolve(name, cells.frame.columns) for name in split_list(options.text)]
    return {name: ColumnInfo(name=name, type="text") for name in (*text, entity) if name}


def _with_clocks(
    typed: list[Column], time: str, clock: str | None, period: str | None
) -> list[Column]:
    """Other columns of times become dates only beside dates, so that they keep their order."""
    first = clocks.with_clock(_named(typed, time), True)
    read_as = first.info.read_as + (f"; time of day from {quoted(clock)}" if clock else "")

    def described(column: Column) -> Column:
        if column.info.name == time:
            return first.described(read_as=read_as, clock=clock)
        if column.info.name == period:
            return clocks.with_clock(column, True).described(is_period=True)
        return clocks.with_clock(column, first.info.dates)

    return [described(column) if column.info.type == "time" else column for column in typed]


def _stored(column: Column, known_after: Span | None, cells: Cells) -> Column:
    """Every column of times moves, but for the period: a label's time is as early as its bar's."""
    if column.info.type != "time":
        return column
    column = clocks.stored_times(column, None if column.info.is_period else known_after)
    if known_after:
        dates.check_range(column.values, dates.TimeHints(cells.place))
    return column


def _to_appended(cells: Cells, options: ReadOptions, like: Table) -> Table:
    _check_same_keys(options, like)
    cells, layout = _appended_layout(_with_stored_keys(cells, like), options, like)
    known = {column.name: column for column in like.columns}
    if not layout:
        names = [n if n in known else find(n, list(known)) or n for n in cells.frame.columns]
        cells = replace(cells, frame=_renamed(cells.frame, names))
    needed = (like.time, None if layout else like.entity, like.period)
    if absent := [name for name in needed if name and name not in cells.frame]:
        raise InvalidInputError(f"The rows lack the dataset's column {listed(absent)}; add it.")
    by_column = {name: known[field] for name, (field, _) in layout.items() if field in known}
    types = _texts(cells, options, None) | known | by_column
    typed = type_columns(cells, options, like.time, like.entity, types)
    if layout and like.entity:
        typed, cells = wide.stacked(typed, layout, like.entity, cells)
    typed = _in_stored_order(typed, like)
    if like.time is None:
        return keys.checked(_table(typed, None, like.entity, cells), cells)
    keys.check_not_far_ahead(_named(typed, like.time).values, cells, like.frame[like.time])
    return keys.checked(_delayed(typed, options.known_after, like, cells), cells, like)


def _check_same_keys(options: ReadOptions, like: Table) -> None:
    joined = like.time_info and like.time_info.clock
    for role in ("entity", "period") if joined else ("time", "entity", "period"):
        given, stored = getattr(options, role), getattr(like, role)
        if given and normalize(given).replace("+", "") != normalize(stored or "").replace("+", ""):
            raise InvalidInputError(
                f"The dataset's {role} column is {quoted(stored)}, not {quoted(given)}; "
                f"leave `{role}` out of an append."
            )


def _with_stored_keys(cells: Cells, like: Table) -> Cells:
    """The cells with their time and entity each in one column, as the first upload's were put."""
    frame = cells.frame
    if info := like.time_info:
        frame = keys.name_index(frame, info.name)
        if info.clock and (clock := find(info.clock, frame.columns)):
            frame = keys.join_clock(frame, resolve(info.name, frame.columns), clock)
        if (time := find(info.name, frame.columns)) and time != info.name:
            frame = frame.rename({time: info.name})
    if like.entity and "+" in like.entity:
        frame, _ = keys.with_entity(frame, like.entity)
    return replace(cells, frame=frame)


def _appended_layout(
    cells: Cells, options: ReadOptions, like: Table
) -> tuple[Cells, wide.WideColumns]:
    names = [name for name in cells.frame.columns if name not in like.key]
    layout = {n: pair for n, pair in wide.two_levels(cells.levels).items() if n in names}
    if not (like.time and like.entity):
        return _without_only_ticker(cells), {}
    if find(like.entity, cells.frame.columns):
        return cells, {}
    fields = [name for name in like.frame.columns if name not in like.key]
    was_wide = like.column(like.entity).from_header and len(fields) == 1
    if options.wide or (was_wide and not layout and not find(fields[0], names)):
        layout = dict(wide.one_level(names, options.wide or fields[0]))
    return cells, {n: (find(field, fields) or field, t) for n, (field, t) in layout.items()}


def _in_stored_order(typed: list[Column], like: Table) -> list[Column]:
    """The stored columns, empty where the rows lack them, and then any new ones."""
    arrived, rows = {column.info.name: column for column in typed}, typed[0].values.len()
    dated = bool(like.time_info and like.time_info.dates)
    stored = [
        _on_clock(arrived.pop(info.name), info) if info.name in arrived else _absent(info, rows)
        for info in like.columns
    ]
    new = [clocks.with_clock(c, dated) if c.info.type == "time" else c for c in arrived.values()]
    return stored + new


def _on_clock(column: Column, stored: ColumnInfo) -> Column:
    if stored.type != "time":
        return column
    column = column.described(**{name: getattr(stored, name) for name in _CLOCK})
    return clocks.in_local_zone(column)


def _absent(info: ColumnInfo, rows: int) -> Column:
    values = pl.repeat(None, rows, dtype=DTYPES[info.type], eager=True).alias(info.name)
    return Column(values, info).described(missing=rows, read_as="absent")


def _delayed(typed: list[Column], given: Span | None, like: Table, cells: Cells) -> Table:
    """The rows with `known_after` added, but for those that were downloaded with it."""
    inherited = like.time_info.known_after if like.time_info else None

    def later(span: Span | None) -> Table:
        return _table([_stored(c, span, cells) for c in typed], like.time, like.entity, cells)

    table = later(given or inherited)
    if given is not None or inherited in (None, Span()):
        return table
    sent = later(Span())
    rows = downloaded(like, sent, table, _named(typed, str(like.time)).info)
    if not rows.any():
        return table
    columns = (a.zip_with(rows, b) for a, b in zip(sent.frame, table.frame, strict=True))
    return replace(table, frame=pl.DataFrame(columns))


def _check_readable(column: pl.Series) -> None:
    if not (column.dtype.is_numeric() or isinstance(column.dtype, _READABLE | pl.Time)):
        raise binary.unsupported(column.name, column.dtype)


def _renamed(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    if (names := column_names(names)) == frame.columns:
        return frame
    return pl.DataFrame([column.alias(name) for column, name in zip(frame, names, strict=True)])


def _named(typed: list[Column], name: str) -> Column:
    return next(column for column in typed if column.info.name == name)


def _table(typed: list[Column], time: str | None, entity: str | None, cells: Cells) -> Table:
    frame = pl.DataFrame([column.values.alias(column.info.name) for column in typed])
    infos = tuple(column.info for column in typed)
    unusable = [
        f"{info.problem} Until then, no model can use it." for info in infos if info.problem
    ]
    return Table(frame, time, entity, infos, (*cells.notes, *unusable[:5]))
