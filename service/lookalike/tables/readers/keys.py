"""The columns that identify a row: finding them, and checking the rows that they identify."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import cast

import numpy as np
import polars as pl

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.times import DAY, to_micros
from lookalike.tables.readers import dates
from lookalike.tables.readers.conventions import (
    CLOCK_NAMES,
    DATE_NAMES,
    ENTITY_NAMES,
    TIME_NAMES,
    usual,
)
from lookalike.tables.table import Cells, Table, describe_key, find, normalize, resolve

INDEX_NAMES = ("column_1", "Unnamed: 0", "__index_level_0__")  # what becomes of a pandas index
_TIME_OF_DAY = r"^(?:\d\d?:\d\d|(?:[01]\d|2[0-3])[0-5]\d[0-5]\d$)"
_MAX_SEARCHED = 64  # leading columns among which a key of unusual name is sought
_MIN_LEAP = 31 * DAY  # a bar may be stamped with the end of a month that has only begun


def with_usual_keys(cells: Cells, options: ReadOptions) -> ReadOptions:
    """The options, with the time and the entity found where they name none."""
    frame = cells.frame
    entities = (name for name in usual(frame.columns, ENTITY_NAMES) if frame[name].count())
    time = options.time or _usual_time(cells, options)
    return options.model_copy(
        update={"time": time, "entity": options.entity or next(entities, None)}
    )


def _usual_time(cells: Cells, options: ReadOptions) -> str:
    frame, period = cells.frame, find(options.period or "", cells.frame.columns)
    names = [name for name in frame.columns if name != period]
    hints = dates.TimeHints(cells.place, options.timezone, options.date_order, options.time_format)
    named = [*usual(names, TIME_NAMES), *(name for name in INDEX_NAMES if name in names)]
    if time := next((name for name in named if _holds_times(frame[name], hints)), None):
        return time
    others = [frame[name] for name in names[:_MAX_SEARCHED] if name not in named]
    counts = [c for c in others if dates.as_text(c.head(100)).str.contains(r"^[\d.]+$").all()]
    spelt = [c for c in others if not any(c is count for count in counts)]
    # A volume can pass for an epoch or a year, but it does not keep to one direction.
    ordered = [c for c in counts if _is_ordered(c)]
    for columns in (spelt, ordered):
        if len(found := [c.name for c in columns if _holds_times(c, hints)]) == 1:
            return found[0]
        if found and not named:
            raise InvalidInputError(
                f"The columns {listed(found)} all hold times; name the one that says when a row "
                "was known, with `time`."
            )
    if not named:
        raise InvalidInputError(
            f"None of the columns {listed(names)} holds dates or times; name one with `time`."
        )
    return named[0]  # reading it will say what is wrong


def _is_ordered(column: pl.Series) -> bool:
    numbers = column.head(100).cast(pl.Float64, strict=False).drop_nulls()
    if numbers.is_empty():  # dates with dots
        return True
    rising, falling = numbers.diff().gt(0).sum(), numbers.diff().lt(0).sum()
    return 10 * min(rising, falling) < max(rising, falling)


def _holds_times(column: pl.Series, hints: dates.TimeHints) -> bool:
    """Whether any of its first cells is a time; reading the column will name one that is not."""
    for cell in column.head(100).drop_nulls().head(3).to_frame().iter_slices(1):
        try:
            return dates.read_column(cell.to_series(), hints).values.count() > 0
        except dates.AmbiguousError:
            return True
        except InvalidInputError:
            continue
    return False


def name_index(frame: pl.DataFrame, time: str) -> pl.DataFrame:
    """An unnamed index answers to a usual name for times, such as Date, if nothing else does."""
    index = next((name for name in INDEX_NAMES if name in frame), None)
    if index and normalize(time) in TIME_NAMES and not find(time, frame.columns):
        return frame.rename({index: time})
    return frame


def _parts(given: str, names: Sequence[str]) -> list[str]:
    """The several columns that `A+B` names, or none. A URL turns the plus into a space."""
    for separator in ("[+,]", " "):
        parts = [find(part, names) for part in re.split(separator, given)]
        if not find(given, names) and None not in parts and len(set(parts)) == len(parts) > 1:
            return [part for part in parts if part]
    return []


def with_entity(frame: pl.DataFrame, given: str) -> tuple[pl.DataFrame, str]:
    """The frame, with a new column if the entity joins several, and the entity's column."""
    if not (parts := _parts(given, frame.columns)):
        return frame, resolve(given, frame.columns)
    texts = [dates.as_text(frame[part]).str.strip_chars() for part in parts]
    joined = pl.concat_str(texts, separator=" ", ignore_nulls=True).alias("+".join(parts))
    return frame.with_columns(joined), "+".join(parts)


def with_time(frame: pl.DataFrame, given: str) -> tuple[pl.DataFrame, str, str | None]:
    """The frame with its times in one column, that column, and the clock column joined to it."""
    frame = name_index(frame, given)
    names = frame.columns
    if len(pair := _parts(given, names)) == 2:
        return join_clock(frame, pair[0], pair[1]), pair[0], pair[1]
    time = resolve(given, names)
    # A date alone would make each bar known at the midnight before it.
    day = next((name for name in (time, *names) if normalize(name) in DATE_NAMES), None)
    clock = next((name for name in names if normalize(name) in CLOCK_NAMES), None)
    if day and clock and time in (day, clock):
        days, clocks = _days(frame[day].head(100)), _clocks(frame[clock].head(100))
        timed = clocks.count() and clocks.str.contains(_TIME_OF_DAY).all()
        if timed and not days.str.contains(":").any():
            return join_clock(frame, day, clock), day, clock
    return frame, time, None


def _days(column: pl.Series) -> pl.Series:
    return dates.as_text(column).str.strip_chars().str.replace(r"[ T]00:00:00(?:\.0+)?$", "")


def _clocks(column: pl.Series) -> pl.Series:
    """Without the day zero that a spreadsheet gives to a time of day."""
    text = dates.as_text(column).str.strip_chars().str.replace(r"^1899-12-3[01] ", "")
    return text.str.zfill(6) if column.dtype.is_numeric() else text


def join_clock(frame: pl.DataFrame, day: str, clock: str) -> pl.DataFrame:
    clocks = _clocks(frame[clock]).str.replace(r"^(\d\d)(\d\d)(\d\d)$", "${1}:${2}:${3}")
    return frame.with_columns((_days(frame[day]) + " " + clocks).alias(day)).drop(clock)


def checked(table: Table, cells: Cells, like: Table | None = None) -> Table:
    """The table without its identical repeats, if every row has a sound key of its own."""
    frame = table.frame
    roles = (("a time", table.time), ("an entity", table.entity), ("a period", table.period))
    for role, name in roles:
        if name and frame[name].has_nulls():
            place = cells.place(frame[name].is_null().arg_true()[0])
            raise InvalidInputError(
                f"Column {quoted(name)} is empty on {place}, but every row needs {role}; "
                "fill it in or remove the row."
            )
    if table.period:
        _check_releases(table, cells, like)
    return _without_repeats(table, cells) if table.time and frame.height > 1 else table


def check_not_far_ahead(times: pl.Series, cells: Cells, stored: pl.Series | None = None) -> None:
    """Refuse a time that leaps into the future: it would be the latest bar for ever after."""
    now, ticks = to_micros(datetime.now(UTC)), times.to_physical()
    if cast(int, ticks.max() or 0) <= now + _MIN_LEAP:
        return
    every = ticks if stored is None else pl.concat([ticks, stored.to_physical()])
    distinct = every.drop_nulls().unique().sort().to_numpy()
    gaps = np.diff(distinct)
    if stored is None and gaps.size < 2:
        return
    usual_gap = np.sort(gaps)[-2] if gaps.size > 1 else 183 * DAY
    leaps = distinct[1:] - np.maximum(distinct[:-1], now) > max(_MIN_LEAP, 2 * usual_gap)
    if (rows := ticks.is_in(distinct[1:][leaps].tolist()).arg_true()).len():
        raise InvalidInputError(
            f"Column {quoted(times.name)} has {times[rows[0]]:%Y-%m-%d} on {cells.place(rows[0])}, "
            "which is far in the future and far beyond the other rows; correct its year or unit."
        )


def _check_releases(table: Table, cells: Cells, like: Table | None) -> None:
    time, *others = table.key
    periods = table.frame[others[-1]]
    every = pl.concat([some.frame[others] for some in (table, like) if some])
    starts = _period_starts(periods, every)
    if (early := (table.frame[time] < starts).arg_true()).len():
        row = early[0]
        raise InvalidInputError(
            f"The row on {cells.place(row)} was published on {table.frame[time][row]:%Y-%m-%d}, "
            f"before its period starts on {starts[row]:%Y-%m-%d} ({early.len():,} such in all). "
            f"{quoted(time)} must say when a row was published, and {quoted(periods.name)} what it "
            "describes; correct the row, or swap `time` and `period`."
        )


def _period_starts(periods: pl.Series, every: pl.DataFrame) -> pl.Series:
    """A period is named by its first day if all are a month's 1st, and else by its last."""
    if (every[periods.name].dt.day() == 1).all():
        return periods
    gap = pl.col(periods.name).diff().dt.total_days()
    gap = gap.over(every.columns[0]) if every.width > 1 else gap
    days = every.unique().sort(periods.name).select(gap.median()).item()
    if days is None:
        days = 91 if (periods.dt.month() % 3 == 0).all() else 30
    following = periods.dt.offset_by("1d")
    whole_months = days >= 28 and (following.dt.day() == 1).all()
    return following.dt.offset_by(f"-{round(days / 30.44)}mo" if whole_months else f"-{days:.0f}d")


def _without_repeats(table: Table, cells: Cells) -> Table:
    frame, keys = table.frame, table.frame[table.key]
    if _ordered(keys) or (first := keys.to_struct().is_first_distinct()).all():
        return table
    shared = keys.to_struct().is_duplicated().arg_true()
    distinct = shared.filter(frame[shared].to_struct().is_first_distinct())
    if (differing := distinct.filter(~first.gather(distinct))).len():
        again = keys[differing[0]]
        same = keys.select(pl.all_horizontal(pl.col(c.name) == pl.lit(c) for c in again))
        raise InvalidInputError(
            f"Duplicate rows: {describe_key(again, keys.columns)} is on "
            f"{cells.place(same.to_series().arg_true()[0])} and again on "
            f"{cells.place(differing[0])}, with other values ({differing.len():,} such in all); "
            f"{_remedy(table, frame[distinct])}."
        )
    repeats = (~first).arg_true()
    note = f"Identical repeated rows left out: {repeats.len():,}, from {cells.place(repeats[0])}."
    return replace(table.with_frame(frame.filter(first)), notes=(*table.notes, note))


def _remedy(table: Table, rows: pl.DataFrame) -> str:
    """Names a column that tells apart `rows`, each of which shares its key with another."""
    others = [info for info in table.columns[:_MAX_SEARCHED] if info.name not in table.key]
    for info in sorted(others, key=lambda info: info.type != "text"):
        values = rows[info.name]
        # A price tells any rows apart, but a name or a code comes back on other dates.
        is_code = info.type == "number" and 4 * values.n_unique() <= values.len()
        may_identify = info.type in ("text", "time") or (is_code and (values % 1 == 0).all())
        if may_identify and rows[[*table.key, info.name]].is_unique().all():
            joined = f"{table.entity}+{info.name}" if table.entity else info.name
            option = f"period={info.name}" if info.type == "time" else f"entity={joined}"
            return f"{quoted(info.name)} tells them apart, so give {option}, or keep one of each"
    unnamed = "" if table.entity else "name the column that tells them apart with `entity`, or "
    return f"{unnamed}remove the repeats"


def _ordered(keys: pl.DataFrame) -> bool:
    """Whether the keys strictly rise, as most files' do, which spares hashing them."""
    keys = keys[:, :2].rechunk()
    before, after = keys.head(-1), keys.tail(-1)
    rising = [a > b for a, b in zip(after, before, strict=True)]
    if keys.width == 1:
        return rising[0].all()
    return any(
        (rising[major] | (rising[1 - major] & (after[:, major] == before[:, major]))).all()
        for major in (0, 1)
    )
