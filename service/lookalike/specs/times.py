"""Times and spans as users write them. Inside, a time is UTC microseconds since 1970."""

import calendar
import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from lookalike.errors import InvalidInputError

ISO_TIME = "%Y-%m-%dT%H:%M:%S%.fZ"  # how replies and messages write a time
DAY = 86_400_000_000
WEEK = 7 * DAY
MONDAY = 4 * DAY  # the first one; 1970 began on a Thursday
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = {"y": 12, "mo": 1}
_MICROSECONDS = {
    "w": WEEK,
    "d": DAY,
    "h": 3_600_000_000,
    "m": 60_000_000,
    "s": 1_000_000,
    "ms": 1_000,
    "us": 1,
}
_PART = r"([0-9]{1,18})(y|mo|w|d|h|ms|m|s|us)"
_MONTH_OR_YEAR = re.compile(r"([0-9]{4})(?:-?([0-9]{2}))?")
_LONGEST_YEARS = 1_000  # keeps any sum of a time and a few spans far inside int64


@dataclass(frozen=True)
class Span:
    """A length of calendar time: whole months, then elapsed microseconds."""

    months: int = 0
    microseconds: int = 0
    text: str = field(default="", compare=False, repr=False)  # as the user wrote it

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `30d`, `15m`, `1mo`, or several parts in a row, such as `1h30m`."""
        if not re.fullmatch(f"(?:{_PART})+", text.strip()):
            raise InvalidInputError(
                f"{text[:40]!r} is not a span; write a whole number and a unit, such as 10s, "
                "15m (minutes), 4h, 30d, 1w, 1mo or 1y."
            )
        parts = re.findall(_PART, text)
        months = sum(int(count) * _MONTHS.get(unit, 0) for count, unit in parts)
        microseconds = sum(int(count) * _MICROSECONDS.get(unit, 0) for count, unit in parts)
        if months / 12 + microseconds / (366 * DAY) > _LONGEST_YEARS:
            raise InvalidInputError(f"{text[:40]!r} is over {_LONGEST_YEARS} years; shorten it.")
        return cls(months, microseconds, text.strip())

    def __str__(self) -> str:
        spelt = _spell(self.months, _MONTHS) + _spell(self.microseconds, _MICROSECONDS)
        return self.text or spelt or "0s"

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, cls) else cls.parse(_span_text(value)),
            json_schema_input_schema=core_schema.str_schema(pattern=f"^(?:{_PART})+$"),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda value: str(value) if isinstance(value, cls) else value,
                return_schema=core_schema.any_schema(),
            ),
        )


def _span_text(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    return str(value)


def _spell(amount: int, units: dict[str, int]) -> str:
    """The amount in the largest unit that divides it."""
    if amount == 0:
        return ""
    return next(f"{amount // size}{unit}" for unit, size in units.items() if amount % size == 0)


def to_moment(value: object) -> datetime:
    """One time given by a user, as an aware UTC datetime. A month or a year is its last day."""
    return with_offset(value).astimezone(UTC)


def with_offset(value: object) -> datetime:
    """As `to_moment`, but on the clock that the user wrote it in."""
    try:
        moment = _to_datetime(value)
        moment = moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment
        moment.astimezone(UTC)  # overflows in the years 1 and 9999
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f"{str(value)[:40]!r} is not a time; write 2008-10-01, 2008-10-01T16:00:00-04:00, "
            "or 2008-10 or 2008 for a month or a year."
        ) from None
    return moment


def to_start(value: object) -> datetime:
    """As `to_moment`, but a month or a year is its first day."""
    moment = to_moment(value)
    period = _MONTH_OR_YEAR.fullmatch(_text(value))
    return moment.replace(month=int(period[2] or 1), day=1) if period else moment


def to_as_of(value: object) -> datetime | str:
    """Keeps what tells a date or a month from an instant: an offset, or the month's own text."""
    moment = with_offset(value)
    return _text(value) if _MONTH_OR_YEAR.fullmatch(_text(value)) else moment


def _text(value: object) -> str:
    # pandas and NumPy times print as ISO 8601, so neither library need be imported.
    return value.isoformat() if isinstance(value, date) else str(value).strip()


def _to_datetime(value: object) -> datetime:
    text = _text(value)
    if period := _MONTH_OR_YEAR.fullmatch(text):
        year, number = int(period[1]), int(period[2] or 12)
        return datetime(year, number, calendar.monthrange(year, number)[1])
    if text.isdigit() and len(text) != len("yyyymmdd"):
        raise ValueError(text)  # fromisoformat would find a date and an hour in epoch seconds
    return datetime.fromisoformat(text)


Moment = Annotated[datetime, BeforeValidator(to_moment)]
Start = Annotated[datetime, BeforeValidator(to_start)]
AsOfTime = Annotated[datetime | str, BeforeValidator(to_as_of)]


def to_micros(moment: datetime | str) -> int:
    """Microseconds since 1970, exactly. A datetime without an offset is UTC."""
    return (to_moment(moment) - _EPOCH) // timedelta(microseconds=1)


def from_micros(micros: int) -> datetime:
    """The aware UTC datetime at that many microseconds since 1970."""
    return _EPOCH + timedelta(microseconds=int(micros))


def day(micros: int) -> str:
    """A time for a message."""
    return from_micros(micros).isoformat().removesuffix("+00:00").removesuffix("T00:00:00")
