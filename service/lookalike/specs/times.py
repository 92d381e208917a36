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
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = {"y": 12, "mo": 1}
_MICROSECONDS = {
    "w": 7 * DAY,
    "d": DAY,
    "h": 3_600_000_000,
    "m": 60_000_000,
    "s": 1_000_000,
    "ms": 1_000,
    "us": 1,
}
_PART = r"([0-9]{1,18})(y|mo|w|d|h|ms|m|s|us)"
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
    """One time given by a user, as an aware UTC datetime."""
    try:
        moment = _to_datetime(value)
        return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f"{str(value)[:40]!r} is not a time; write 2008-10-01, 2008-10-01T16:00:00-04:00, "
            "or 2008-10 for a month's last day."
        ) from None


def _to_datetime(value: object) -> datetime:
    # pandas and NumPy times print as ISO 8601, so neither library need be imported.
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if month := re.fullmatch(r"([0-9]{4})-?([0-9]{2})", text):
        year, number = int(month[1]), int(month[2])
        return datetime(year, number, calendar.monthrange(year, number)[1])
    if text.isdigit() and len(text) != len("yyyymmdd"):
        raise ValueError(text)  # fromisoformat would find a date and an hour in epoch seconds
    return datetime.fromisoformat(text)


Moment = Annotated[datetime, BeforeValidator(to_moment)]


def to_micros(moment: datetime) -> int:
    """Microseconds since 1970, exactly. A datetime without an offset is UTC."""
    return (to_moment(moment) - _EPOCH) // timedelta(microseconds=1)


def from_micros(micros: int) -> datetime:
    """The aware UTC datetime at that many microseconds since 1970."""
    return _EPOCH + timedelta(microseconds=int(micros))
