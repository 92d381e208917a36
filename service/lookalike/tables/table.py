"""A typed table, and how users' column names are matched to it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal, Self

import polars as pl

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.specs.datasets import ColumnInfo, ColumnType
from lookalike.specs.times import DAY, ISO_TIME

TIME = pl.Datetime("us", "UTC")
DTYPES: dict[ColumnType, pl.DataType] = {
    "number": pl.Float64(),
    "text": pl.String(),
    "time": TIME,
    "boolean": pl.Boolean(),
}
POSITION = "__row__"  # the column of a delta that says where each row goes
_SAMPLE = 1024


@dataclass(frozen=True, eq=False)
class Table:
    """Rows in arrival order, so that `row` is a position. Missing values are null, never NaN."""

    frame: pl.DataFrame
    time: str | None
    entity: str | None
    columns: tuple[ColumnInfo, ...]
    notes: tuple[str, ...] = ()  # what of the file is not in the rows, such as title lines

    @property
    def key(self) -> list[str]:
        """The columns that identify a row; none if the table is untimed."""
        return [name for name in (self.time, self.entity, self.period) if name] if self.time else []

    @cached_property
    def period(self) -> str | None:
        """The column of the period that a row describes, where `time` is when it was published."""
        return next((column.name for column in self.columns if column.is_period), None)

    @property
    def time_info(self) -> ColumnInfo | None:
        return self.column(self.time) if self.time else None

    @cached_property
    def date_unit(self) -> Literal["day", "month"] | None:
        """What the times at midnight UTC name, if they are dates and not instants."""
        info = self.time_info
        if info is None or info.known_after is not None or (info.local_zone and not info.dates):
            return None
        times = self.frame[info.name]
        if not mostly(at_midnight(sample(times))):
            return None
        firsts = (sample(times).dt.day() == 1).all() and (times.unique().dt.day() == 1).all()
        return "month" if firsts else "day"

    def resolve(self, name: str) -> str:
        """The stored spelling of a column that is to be used."""
        return self.column(name).name

    def column(self, name: str) -> ColumnInfo:
        """The description of a column that is to be used, or an error that says why it can't be."""
        info = self.columns[self.frame.get_column_index(resolve(name, self.frame.columns))]
        if info.problem:
            raise InvalidInputError(info.problem)
        return info

    def with_frame(self, frame: pl.DataFrame) -> Self:
        """Other rows under the same columns."""
        columns = tuple(
            info if info.missing == missing else info.model_copy(update={"missing": missing})
            for info, missing in zip(self.columns, (s.null_count() for s in frame), strict=True)
        )
        return replace(self, frame=frame, columns=columns)


@dataclass(frozen=True, eq=False)
class Column:
    """A typed column on its way into a table."""

    values: pl.Series
    info: ColumnInfo
    wall: pl.Series | None = None  # times as their local clock showed them, unless that is UTC

    def described(self, **fields: Any) -> Self:
        return replace(self, info=self.info.model_copy(update=fields))


@dataclass(frozen=True, eq=False)
class Cells:
    """A file's columns, named but not yet typed."""

    frame: pl.DataFrame
    place: Callable[[int], str] = "row {} (counting from 0)".format  # a row, as the user finds it
    typed: bool = True  # whether the format itself tells text from numbers
    separator: str | None = None
    missing_words: tuple[str, ...] = ()  # as the file's own title lines declare
    notes: tuple[str, ...] = ()
    levels: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # of names in two rows


def sample(times: pl.Series) -> pl.Series:
    """Up to about a thousand of the values, from all over the column and in no regular step."""
    present = times.drop_nulls()
    if present.len() <= _SAMPLE:
        return present
    return present.sample(_SAMPLE, with_replacement=True, seed=0)


def at_midnight(times: pl.Series) -> pl.Series:
    return times.to_physical() % DAY == 0


def mostly(flags: pl.Series) -> bool:
    """Whether over two thirds are true, which half of all twelve-hour bars cannot pass for."""
    return 3 * flags.sum() > 2 * flags.len()


def split_list(option: str | None) -> list[str]:
    """The items of a comma-separated option."""
    return [item.strip() for item in option.split(",")] if option else []


def normalize(name: str) -> str:
    """A name without letter case, spaces, underscores or MetaTrader's angle brackets."""
    return "".join(name.casefold().replace("_", " ").split()).strip("<>")


def find(name: str, names: Sequence[str]) -> str | None:
    """The one of `names` that `name` means: itself, or else the only one that normalizes alike."""
    if name in names:
        return name
    alike = [other for other in names if normalize(other) == normalize(name)]
    return alike[0] if len(alike) == 1 else None


def resolve(name: str, names: Sequence[str]) -> str:
    """As `find`, but an error that lists near names if there is none."""
    if (found := find(name, names)) is not None:
        return found
    close = get_close_matches(normalize(name)[:80], [normalize(other)[:80] for other in names])
    near = [other for other in names if normalize(other) in close]
    advice = f"did you mean {listed(near)}?" if near else f"the columns are {listed(names)}."
    raise InvalidInputError(f"There is no column {quoted(name)}; {advice}")


def describe_key(frame: pl.DataFrame, key: Sequence[str]) -> str:
    """The time, and any entity and period, of a frame's first row, for a message."""
    time, *others = (frame[name].head(1) for name in key)
    parts = [
        f"period {other[0]:%Y-%m-%d}" if other.dtype == TIME else f"entity {quoted(other[0])}"
        for other in others
    ]
    return " and ".join([f"time {time.dt.to_string(ISO_TIME)[0]}", *parts])


def column_names(written: Sequence[str]) -> list[str]:
    """Trimmed, distinct names. A column without one is named for its place: `column_1`."""
    names = [name.strip() or f"column_{at}" for at, name in enumerate(written, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidInputError(f"More than one column is named {listed(repeated)}; rename them.")
    for name in names:
        # polars would take the last two for patterns that select other columns.
        if name in (POSITION, "*") or (name.startswith("^") and name.endswith("$")):
            raise InvalidInputError(f"The column name {quoted(name)} is reserved; rename it.")
    return names
