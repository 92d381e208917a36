"""How a file is to be read, and how each of its columns was read."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from lookalike.specs.times import Moment, Span, Start
from lookalike.specs.validation import ListOf

ColumnType = Literal["number", "text", "time", "boolean"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]


def _joined(given: object) -> object:
    if not isinstance(given, list | tuple):
        return given
    if any("," in str(item) for item in given):
        raise ValueError("An item holds a comma, which separates items; rename or remove it.")
    return ",".join(map(str, given))


_Items = Annotated[str | None, BeforeValidator(_joined)]  # in Python, a list serves too


class ReadOptions(BaseModel):
    """Flat, so that the same names serve as query parameters, keywords and flags."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    time: str | None = Field(
        default=None,
        description="The column that says when each row's values were known. "
        "Join a date column and a time-of-day column as 'Date+Time'.",
    )
    entity: str | None = Field(
        default=None,
        description="The column of tickers or other ids. Join several as 'Symbol+Series'.",
    )
    period: str | None = Field(
        default=None,
        description="The column of the period that each row describes. `time` is then when the "
        "row was published, and a period may come again, revised.",
    )
    wide: str | None = Field(
        default=None,
        description="For a file with a column for each ticker: the name to give its values, "
        "such as Close.",
    )
    known_after: Span | None = Field(
        default=None, description="A span added to every time, for bars stamped at their open."
    )
    timezone: str | None = Field(
        default=None,
        description="The zone of times that have no offset, such as America/New_York. "
        "UTC by default.",
    )
    date_order: DateOrder | None = Field(
        default=None, description="Settles dates such as 01/02/2020: dmy, mdy or ymd."
    )
    time_format: str | None = Field(
        default=None,
        description="The time column's strftime format, or what its numbers count: "
        "s, ms, us, ns (since 1970) or excel (serial days).",
    )
    decimal: DecimalMark | None = Field(
        default=None, description="The decimal mark, which settles numbers such as 1,234."
    )
    names: _Items = Field(
        default=None, description="Comma-separated column names, for a file without a header."
    )
    header: bool | None = Field(
        default=None, description="Whether the first full row holds names, where that is unclear."
    )
    encoding: str | None = Field(
        default=None,
        pattern="^(?:utf|cp|windows|latin|iso|koi|mac|gb|big5|shift|euc)[-_a-z0-9]*$",
        description="The text encoding, such as cp1251, if not Unicode or cp1252.",
    )
    text: _Items = Field(
        default=None, description="Comma-separated columns to keep as text, whatever they hold."
    )
    missing: _Items = Field(
        default=None, description="Comma-separated words or numbers that also mean 'no value'."
    )
    table: int | None = Field(
        default=None, ge=1, description="Which table or sheet to read, counting from 1."
    )


class ColumnInfo(BaseModel):
    """One column. The fields after `problem` are the conventions that appends inherit."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    type: ColumnType
    read_as: str = Field(default="", description="How the column was read, in words.")
    missing: int = 0
    problem: str | None = Field(
        default=None, description="A word among its numbers, for which no model may use it."
    )
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    time_format: str | None = None
    timezone: str | None = None
    known_after: Span | None = None
    clock: str | None = None  # the time-of-day column that was joined to this one
    missing_words: tuple[str, ...] = ()
    written_as: str = Field(
        default="UTC", description="How its times came: `date`, `naive`, or a zone's name."
    )
    time_unit: Literal["ms", "us", "ns"] = Field(default="us", description="As its frame had.")
    local_zone: str | None = Field(default=None, description="Its market's zone, if known.")
    dates: bool = Field(
        default=False, description="Whether local midnights are dates, stored as midnight UTC."
    )
    local_clock: bool = Field(
        default=False, description="Whether `known_after` follows the local clock."
    )
    is_period: bool = Field(default=False, description="Whether it is the dataset's `period`.")
    from_header: bool = Field(
        default=False, description="Whether these entities were the columns of a wide file."
    )


def _listed(given: object) -> object:
    return given if given is None or isinstance(given, list | tuple) else [given]


_OneOrMore = BeforeValidator(_listed)


class RowSelection(BaseModel):
    """The rows that meet every condition given. Times are as `rows` shows them."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        json_schema_extra={"examples": [{"at": "2015-01-02"}]},
    )

    at: Annotated[ListOf[Moment] | None, _OneOrMore] = Field(
        default=None, description="Exactly these times."
    )
    start: Start | None = Field(default=None, description="This time and later ones.")
    end: Moment | None = Field(default=None, description="This time and earlier ones.")
    entity: Annotated[ListOf[str] | None, _OneOrMore] = None
    period: Annotated[ListOf[Moment] | None, _OneOrMore] = None
    row: Annotated[ListOf[Annotated[int, Field(ge=0, le=2**31)]] | None, _OneOrMore] = Field(
        default=None, description="Positions in the newest revision, counting from 0."
    )

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if all(getattr(self, name) is None for name in RowSelection.model_fields):
            raise ValueError("Say which rows, with at, start, end, entity, period or row.")
        return self


class CellSelection(RowSelection):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"at": "2015-01-05", "columns": ["Close"]}]}
    )

    columns: Annotated[ListOf[str], _OneOrMore] = Field(min_length=1)


class Corrected(BaseModel):
    """How many rows a correction deleted, and how many values it cleared."""

    deleted: int = 0
    cleared: int = 0


class ReadLimits(BaseModel):
    """Input past these is refused. The defaults admit a 3M-row, 100-column panel."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    decoded_bytes: int = Field(default=8 * 2**30, ge=1)
    columns: int = Field(default=10_000, ge=1)
    json_depth: int = Field(default=8, ge=2)
