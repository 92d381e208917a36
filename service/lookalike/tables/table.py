"""A typed table, and how users' column names are matched to it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import polars as pl

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.specs.datasets import ColumnInfo, ColumnType
from lookalike.specs.times import ISO_TIME

TIME = pl.Datetime("us", "UTC")
DTYPES: dict[ColumnType, pl.DataType] = {
    "number": pl.Float64(),
    "text": pl.String(),
    "time": TIME,
    "boolean": pl.Boolean(),
}
POSITION = "__row__"  # the column of a delta that says where each row goes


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
        return [name for name in (self.time, self.entity) if name] if self.time else []

    def resolve(self, name: str) -> str:
        """The stored spelling of a column name, or an error that lists near names."""
        return resolve(name, self.frame.columns)

    def column(self, name: str) -> ColumnInfo:
        """The description of the column that `name` resolves to."""
        return self.columns[self.frame.get_column_index(self.resolve(name))]


@dataclass(frozen=True, eq=False)
class Cells:
    """A file's columns, named but not yet typed."""

    frame: pl.DataFrame
    place: Callable[[int], str] = "row {} (counting from 0)".format  # a row, as the user finds it
    typed: bool = True  # whether the format itself tells text from numbers
    separator: str | None = None
    missing_words: tuple[str, ...] = ()  # as the file's own title lines declare
    notes: tuple[str, ...] = ()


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
    """The time and entity of a frame's first row, for a message."""
    time = f"time {frame[key[0]].dt.to_string(ISO_TIME)[0]}"
    return time if len(key) == 1 else f"{time} and entity {quoted(frame[key[1]][0])}"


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
