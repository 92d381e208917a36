"""Files and frames to typed tables: the one way in, for the server, the CLI and the library."""

import re
from dataclasses import replace
from typing import Any

import polars as pl

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.specs.datasets import ColumnInfo, ReadLimits, ReadOptions
from lookalike.specs.times import Span
from lookalike.tables.merging import check_not_shifted_twice
from lookalike.tables.readers import binary, dates
from lookalike.tables.readers.columns import Typed, type_columns
from lookalike.tables.readers.conventions import CLOCK_NAMES, DATE_NAMES, TIME_NAMES
from lookalike.tables.readers.formats import decode
from lookalike.tables.spans import shift
from lookalike.tables.table import (
    DTYPES,
    TIME,
    Cells,
    Table,
    column_names,
    describe_key,
    find,
    normalize,
    resolve,
    split_list,
)

LIMITS = ReadLimits()
INDEX_NAMES = ("column_1", "Unnamed: 0", "__index_level_0__")  # what becomes of a pandas index
_TIME_OF_DAY = r"^(?:\d\d?:\d\d|(?:[01]\d|2[0-3])[0-5]\d[0-5]\d$)"
_READABLE = pl.String | pl.Categorical | pl.Enum | pl.Boolean | pl.Null | pl.Date | pl.Datetime


def read(
    body: bytes,
    options: ReadOptions,
    content_type: str | None = None,
    limits: ReadLimits = LIMITS,
    like: Table | None = None,
) -> Table:
    """A file in any format as a table. With `like`, as rows to append to that table."""
    stored = like.columns if like else ()
    wanted = expected_names(options) | {normalize(c.name) for c in stored if c.type != "number"}
    commas = any(column.decimal == "," for column in stored)
    return to_table(decode(body, options, limits, wanted, commas, content_type), options, like)


def from_frame(data: Any, options: ReadOptions, like: Table | None = None) -> Table:
    """A polars frame or an Arrow table, typed and checked as `read` does."""
    frame = data if isinstance(data, pl.DataFrame) else binary.from_arrow(data)
    if (names := column_names(frame.columns)) != frame.columns:
        frame = pl.DataFrame([c.alias(name) for c, name in zip(frame, names, strict=True)])
    return to_table(Cells(frame), options, like)


def read_times(values: pl.Series) -> pl.Series:
    """Text, numbers or dates as UTC times, by the rules of a time column. Nulls stay null."""
    _check_readable(values)
    return dates.read_column(values, dates.TimeHints(Cells(pl.DataFrame()).place)).values


def expected_names(options: ReadOptions) -> set[str]:
    """The normalized names of the columns that the options speak of."""
    names = [options.time, options.entity, *split_list(options.text)]
    return {normalize(name) for name in names if name}


def to_table(cells: Cells, options: ReadOptions, like: Table | None = None) -> Table:
    if cells.frame.is_empty():
        raise InvalidInputError("The table has no rows; send a header and at least one row.")
    for column in cells.frame:
        _check_readable(column)
    if like:
        return _to_appended(cells, options, like)
    frame, time, clock = _find_time(cells.frame, options.time)
    entity = resolve(options.entity, frame.columns) if options.entity else None
    if time is None and options.known_after:
        raise InvalidInputError("known_after needs a time column; name one with time.")
    if time is not None and time == entity:
        raise InvalidInputError(f"Column {quoted(time)} cannot be both the time and the entity.")
    text = [resolve(name, frame.columns) for name in split_list(options.text)]
    known = {name: ColumnInfo(name=name, type="text") for name in (*text, entity) if name}
    typed = type_columns(replace(cells, frame=frame), options, time, entity, known)
    typed = [_clocked(t, clock) if t[1].name == time else t for t in typed]
    typed = [_delayed(t, options.known_after) for t in typed]
    return _checked(typed, time, entity, cells)


def _to_appended(cells: Cells, options: ReadOptions, like: Table) -> Table:
    frame, known = cells.frame, {column.name: column for column in like.columns}
    clock = known[like.time].clock if like.time else None
    for role, given, stored in (
        ("time", options.time, like.time),
        ("entity", options.entity, like.entity),
    ):
        if given and normalize(given) != normalize(stored or "") and not (role == "time" and clock):
            raise InvalidInputError(
                f"The dataset's {role} column is {quoted(stored)}, not {quoted(given)}; "
                f"leave {role} out of an append."
            )
    if like.time:
        frame = _name_index(frame, like.time)
        if clock and (found := find(clock, frame.columns)):
            frame = _join_clock(frame, resolve(like.time, frame.columns), found)
    if frame.columns != like.frame.columns:
        names = column_names([n if n in known else _stored_name(n, like) for n in frame.columns])
        frame = pl.DataFrame([c.alias(name) for c, name in zip(frame, names, strict=True)])
    if absent := [name for name in (like.time, like.entity) if name and name not in frame]:
        raise InvalidInputError(f"The rows lack the dataset's column {listed(absent)}; add it.")
    arrived = type_columns(replace(cells, frame=frame), options, like.time, like.entity, known)
    typed = {info.name: (values, info) for values, info in arrived}
    written = [typed.get(info.name) or _absent(info, frame.height) for info in like.columns]
    if like.time is None:
        return _checked(written, None, like.entity, cells)
    inherited = known[like.time].known_after
    delayed = [_delayed(t, options.known_after or inherited) for t in written]
    table = _checked(delayed, like.time, like.entity, cells)
    if inherited and options.known_after is None:
        echo = pl.DataFrame([values for values, _ in written])
        check_not_shifted_twice(like, table.frame, echo, inherited)
    return table


def _stored_name(name: str, like: Table) -> str:
    try:
        return like.resolve(name)
    except InvalidInputError as error:
        raise InvalidInputError(f"An append cannot add columns. {error}") from None


def _absent(info: ColumnInfo, rows: int) -> Typed:
    values = pl.repeat(None, rows, dtype=DTYPES[info.type], eager=True).alias(info.name)
    return values, info.model_copy(update={"missing": rows, "read_as": "absent"})


def _check_readable(column: pl.Series) -> None:
    if not (column.dtype.is_numeric() or isinstance(column.dtype, _READABLE | pl.Time)):
        raise binary.unsupported(column.name, column.dtype)


def _name_index(frame: pl.DataFrame, time: str) -> pl.DataFrame:
    """An unnamed index answers to a usual name for times, such as Date, if nothing else does."""
    index = next((name for name in INDEX_NAMES if name in frame), None)
    if index and normalize(time) in TIME_NAMES and not find(time, frame.columns):
        return frame.rename({index: time})
    return frame


def _find_time(
    frame: pl.DataFrame, given: str | None
) -> tuple[pl.DataFrame, str | None, str | None]:
    """The frame with its times in one column, that column, and the clock column joined to it."""
    if not given:
        return frame, None, None
    frame = _name_index(frame, given)
    names = frame.columns
    pair = [find(part, names) for part in re.split("[+, ]", given)]  # a URL turns + into a space
    if not find(given, names) and len(pair) == 2 and pair[0] and pair[1] and pair[0] != pair[1]:
        return _join_clock(frame, pair[0], pair[1]), pair[0], pair[1]
    time = resolve(given, names)
    # A date alone would make each bar known at the midnight before it.
    day = next((name for name in (time, *names) if normalize(name) in DATE_NAMES), None)
    clock = next((name for name in names if normalize(name) in CLOCK_NAMES), None)
    if day and clock and time in (day, clock):
        days, clocks = _days(frame[day].head(100)), _clocks(frame[clock].head(100))
        timed = clocks.count() and clocks.str.contains(_TIME_OF_DAY).all()
        if timed and not days.str.contains(":").any():
            return _join_clock(frame, day, clock), day, clock
    return frame, time, None


def _days(column: pl.Series) -> pl.Series:
    return dates.as_text(column).str.strip_chars().str.replace(r"[ T]00:00:00(?:\.0+)?$", "")


def _clocks(column: pl.Series) -> pl.Series:
    """Without the day zero that a spreadsheet gives to a time of day."""
    text = dates.as_text(column).str.strip_chars().str.replace(r"^1899-12-3[01] ", "")
    return text.str.zfill(6) if column.dtype.is_numeric() else text


def _join_clock(frame: pl.DataFrame, day: str, clock: str) -> pl.DataFrame:
    clocks = _clocks(frame[clock]).str.replace(r"^(\d\d)(\d\d)(\d\d)$", "${1}:${2}:${3}")
    return frame.with_columns((_days(frame[day]) + " " + clocks).alias(day)).drop(clock)


def _clocked(typed: Typed, clock: str | None) -> Typed:
    values, info = typed
    read_as = info.read_as + (f"; time of day from {quoted(clock)}" if clock else "")
    return values, info.model_copy(update={"read_as": read_as, "clock": clock})


def _delayed(typed: Typed, known_after: Span | None) -> Typed:
    """Every column of times moves: a label's time, copied from a later bar, is as early as it."""
    values, info = typed
    if known_after is None or info.type != "time":
        return typed
    moved = pl.Series(info.name, shift(values.to_physical().fill_null(0).to_numpy(), known_after))
    update = {"read_as": f"{info.read_as}; plus {known_after}", "known_after": known_after}
    return read_times(moved.set(values.is_null(), None).cast(TIME)), info.model_copy(update=update)


def _checked(typed: list[Typed], time: str | None, entity: str | None, cells: Cells) -> Table:
    frame = pl.DataFrame([values for values, _ in typed])
    table = Table(frame, time, entity, tuple(info for _, info in typed), cells.notes)
    for role, name in (("a time", time), ("an entity", entity)):
        if name and frame[name].has_nulls():
            place = cells.place(frame[name].is_null().arg_true()[0])
            raise InvalidInputError(
                f"Column {quoted(name)} is empty on {place}, but every row needs {role}; "
                "fill it in or remove the row."
            )
    if time and frame.height > 1:
        _check_unique(frame[table.key], cells)
    return table


def _check_unique(keys: pl.DataFrame, cells: Cells) -> None:
    if _ordered(keys) or (repeats := (~keys.to_struct().is_first_distinct()).arg_true()).is_empty():
        return
    again = keys[repeats[0]]
    first = keys.select(pl.all_horizontal(pl.col(c.name) == pl.lit(c) for c in again))
    remedy = "name the column that tells them apart with entity, or " if keys.width == 1 else ""
    raise InvalidInputError(
        f"Duplicate rows: {describe_key(again, keys.columns)} is on "
        f"{cells.place(first.to_series().arg_true()[0])} and again on {cells.place(repeats[0])} "
        f"({repeats.len():,} repeated in all); {remedy}remove the repeats."
    )


def _ordered(keys: pl.DataFrame) -> bool:
    """Whether the keys strictly rise, as most files' do, which spares hashing them."""
    keys = keys.rechunk()
    before, after = keys.head(-1), keys.tail(-1)
    rising = [a > b for a, b in zip(after, before, strict=True)]
    if keys.width == 1:
        return rising[0].all()
    return any(
        (rising[major] | (rising[1 - major] & (after[:, major] == before[:, major]))).all()
        for major in (0, 1)
    )
