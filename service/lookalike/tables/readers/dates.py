"""Columns of times as people write them. A whole column is read in one way, or refused."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from lookalike.errors import InvalidInputError, quoted
from lookalike.specs.datasets import DateOrder
from lookalike.specs.times import DAY, to_micros
from lookalike.tables.readers.numbers import blank_missing
from lookalike.tables.table import TIME

_NAIVE = pl.Datetime("us")
_ISO = (  # shape, format: the spellings that need no rewriting
    (r"^\d{4}-\d\d-\d\d$", "%Y-%m-%d"),
    (r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$", "%Y-%m-%d %H:%M:%S"),
    (r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$", "%Y-%m-%dT%H:%M:%S"),
    (r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$", "%Y-%m-%dT%H:%M:%SZ"),
    (r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[+-]\d\d:\d\d$", "%Y-%m-%d %H:%M:%S%:z"),
    (r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}$", "%Y-%m-%dT%H:%M:%S%.6f"),
)
_PARTS = (
    r"(?is)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[,. ]+)?(?<day>.+?)"
    r"(?:(?:T|,? +|_)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?"
    r"\s?(?<half>[ap]m)? ?(?<zone>Z|UTC|GMT)?(?<offset>[+-]\d\d(?::?\d\d)?)?)?$"
)
_YEAR = r"(?:1[6-9]|2[0-2])\d\d"
_DAYS: tuple[tuple[str, str, DateOrder | None], ...] = (  # shape, format, order if in doubt
    (r"\d{4}-\d\d?-\d\d?", "%Y-%m-%d", None),
    (rf"{_YEAR}\d{{4}}", "%Y%m%d", None),
    (r"\d\d?-\d\d?-\d{4}", "%d-%m-%Y", "dmy"),
    (r"\d\d?-\d\d?-\d{4}", "%m-%d-%Y", "mdy"),
    (r"\d\d?-\d\d?-\d\d", "%d-%m-%y", "dmy"),
    (r"\d\d?-\d\d?-\d\d", "%m-%d-%y", "mdy"),
    (r"\d\d-\d\d-\d\d", "%y-%m-%d", "ymd"),
    (r"\d\d?-[a-z]+-\d{4}", "%d-%B-%Y", None),
    (r"\d\d?-[a-z]+-\d\d", "%d-%B-%y", None),
    (r"[a-z]+-\d\d?-\d{4}", "%B-%d-%Y", None),
    (r"[a-z]+-\d\d?-\d\d", "%B-%d-%y", None),
    (r"\d{4}-[a-z]+-\d\d?", "%Y-%B-%d", None),
    (r"\d{4}-\d\d?", "%Y-%m", None),
    (rf"{_YEAR}\d\d", "%Y%m", None),
    (r"\d\d?-\d{4}", "%m-%Y", None),
    (r"[a-z]+-\d{4}", "%B-%Y", None),
    (_YEAR, "%Y", None),
)
_RESPELLINGS = (  # applied in turn to the lower-case date
    (r"(\d)(?:st|nd|rd|th)\b", "${1}"),
    (r"^(\d\d?)([a-z]{3})(\d+)$", "${1}-${2}-${3}"),
    (r"[-/., ]+", "-"),
    (r"\bsept\b", "sep"),
    (r"^(\d{4})m(\d\d?)$", "${1}-${2}"),
    *((rf"^(\d{{4}})-?q{q}$|^q{q}-?(\d{{4}})$", f"${{1}}${{2}}-{3 * q}") for q in (1, 2, 3, 4)),
)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PLAUSIBLE_SECONDS = (10**8, 10**10)  # 1973 to 2286, so that no two units overlap
_EXCEL_1970 = 25_569
_RANGE = (to_micros(datetime.min), to_micros(datetime.max))


class AmbiguousError(InvalidInputError):
    """A column has two readings. Another column of the file may yet settle it."""


@dataclass(frozen=True)
class TimeHints:
    """`order` and `format` are the user's and bind; the `usual_` ones only settle doubt."""

    place: Callable[[int], str]
    timezone: str | None = None
    order: DateOrder | None = None
    format: str | None = None
    usual_order: DateOrder | None = None
    usual_format: str | None = None


@dataclass(frozen=True, eq=False)
class ParsedTimes:
    """A column of UTC times, and how it was read."""

    values: pl.Series
    read_as: str
    order: DateOrder | None = None
    format: str | None = None


def read_column(column: pl.Series, hints: TimeHints) -> ParsedTimes:
    """Times from text, numbers or dates. Missing cells stay null."""
    if column.null_count() == column.len():
        return ParsedTimes(column.clear(column.len()).cast(pl.Int64).cast(TIME), "empty")
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return ParsedTimes(_from_temporal(column, hints), "stored as times")
    text = as_text(column)
    if hints.usual_format and not hints.format:
        with suppress(InvalidInputError):
            if hints.usual_format not in _PER_SECOND or _unit(text) is None:
                return _from_format(text, hints.usual_format, hints)
    if hints.format:
        return _from_format(blank_missing(text), hints.format, hints)
    return _from_iso(text, hints) or _from_spelling(blank_missing(text), hints)


def as_text(column: pl.Series) -> pl.Series:
    """A column as text, whole numbers without a decimal point."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def _refuse(column: pl.Series, row: int, hints: TimeHints, problem: str) -> InvalidInputError:
    value = quoted(column.gather([row]).cast(pl.String)[0])
    return InvalidInputError(
        f"Column {quoted(column.name)} has {value} on {hints.place(row)}, {problem}"
    )


def _require_all(text: pl.Series, parsed: pl.Series, hints: TimeHints, problem: str) -> None:
    if parsed.null_count() > text.null_count():
        raise _refuse(text, (parsed.is_null() & text.is_not_null()).arg_true()[0], hints, problem)


def _from_temporal(column: pl.Series, hints: TimeHints) -> pl.Series:
    unit = getattr(column.dtype, "time_unit", "day")
    if unit != "ns":
        scale = {"day": DAY, "ms": 1000, "us": 1}[unit]
        ticks = column.to_physical()
        inside = ticks.is_between(_RANGE[0] // scale, _RANGE[1] // scale)
        if not inside.all():
            problem = "a time outside the years 1 to 9999; check its unit."
            raise _refuse(ticks, (~inside).arg_true()[0], hints, problem)
    if getattr(column.dtype, "time_zone", None):
        return column.dt.convert_time_zone("UTC").cast(TIME)
    return _localize(column.cast(_NAIVE), hints)


def _localize(naive: pl.Series, hints: TimeHints) -> pl.Series:
    if hints.timezone is None:
        return naive.cast(TIME)
    try:
        local = naive.dt.replace_time_zone(hints.timezone, ambiguous="null", non_existent="null")
    except pl.exceptions.PolarsError:
        raise InvalidInputError(
            f"timezone={quoted(hints.timezone)} is unknown; give a name such as America/New_York."
        ) from None
    problem = f"which a clock change in {hints.timezone} skips or repeats; write its offset."
    _require_all(naive, local, hints, problem)
    return local.dt.convert_time_zone("UTC")


def _from_iso(text: pl.Series, hints: TimeHints) -> ParsedTimes | None:
    present = text.drop_nulls()
    for shape, form in _ISO:
        if present.head(1).str.contains(shape).all():
            naive = text.str.to_datetime(form, time_unit="us", strict=False).cast(_NAIVE)
            lengths = present.str.len_bytes()
            if naive.null_count() == text.null_count() and lengths.min() == lengths.max():
                if form.endswith(("Z", "z")):
                    return ParsedTimes(_from_temporal(naive.cast(TIME), hints), form)
                return ParsedTimes(
                    _from_temporal(naive, hints), f"{form} in {hints.timezone or 'UTC'}"
                )
    return None


def _from_format(text: pl.Series, form: str, hints: TimeHints) -> ParsedTimes:
    if form in _PER_SECOND or form == "excel":
        micros = _count_micros(text, form)
        _require_all(text, micros, hints, f"which is not a number, as time_format={form} needs.")
        parsed = micros.cast(_NAIVE if form == "excel" else TIME)
        read_as = "Excel serial days" if form == "excel" else f"{form} since 1970"
    else:
        try:
            parsed, read_as = _strptime(text, form), form
        except pl.exceptions.PolarsError:
            raise InvalidInputError(
                f"time_format={quoted(form)} is not a format; write one such as '%d/%m/%Y %H:%M', "
                "or s, ms, us, ns or excel."
            ) from None
        _require_all(text, parsed, hints, f"which does not fit time_format={quoted(form)}.")
    return ParsedTimes(_from_temporal(parsed, hints), read_as, format=form)


def _count_micros(text: pl.Series, unit: str) -> pl.Series:
    number = text.cast(pl.Float64, strict=False)
    if unit == "excel":  # a serial number holds no more than milliseconds
        return (((number - _EXCEL_1970) * (DAY // 1000)).round() * 1000).cast(int, strict=False)
    whole = text.cast(pl.Int64, strict=False)
    if unit == "ns" and whole.null_count() == text.null_count():
        return whole // 1000
    return (number * (10**6 / _PER_SECOND[unit])).round().cast(pl.Int64, strict=False)


def _strptime(text: pl.Series, form: str) -> pl.Series:
    """A format without a day means the period's last day; one without a century, the past."""
    codes = {part[:1] for part in form.replace("%-", "%").split("%")[1:]}
    period = not codes & set("deFDjsc+xv")
    if period:
        month = "" if codes & set("mbBh") else "12"
        text, form = text + f"|{month}|01", form + ("|%m|%d" if month else "||%d")
    parsed = text.str.to_datetime(form, time_unit="us", strict=False)
    if "y" in codes:
        ahead = parsed.dt.year() > datetime.now(UTC).year + 1
        parsed = parsed.dt.offset_by("-100y").zip_with(ahead, parsed)
    return parsed.dt.month_end() if period else parsed


def _unit(text: pl.Series) -> str | None:
    """The one epoch unit under which a column of numbers gives plausible times."""
    number = text.cast(pl.Float64, strict=False)
    size = number.abs().to_numpy()[number.is_finite().fill_null(False).to_numpy()]
    if size.size == 0 or size.size < text.count():
        return None
    low, high = _PLAUSIBLE_SECONDS
    # A leap of a hundredfold is a change of unit, unless the times run through 1970.
    if size.min() * 100 < size.max() and not (number <= 0).any():
        return None
    return next((u for u, n in _PER_SECOND.items() if low * n <= size.max() < high * n), None)


def _from_spelling(text: pl.Series, hints: TimeHints) -> ParsedTimes:
    if text.null_count() == text.len():
        return read_column(text, hints)
    compact = rf"^({_YEAR}[01]\d[0-3]\d)[T ]?([0-2]\d)([0-5]\d)([0-5]\d)?(Z?)$"
    if text.str.contains(compact).all():
        text = text.str.replace(compact, "${1} ${2}:${3}:${4}${5}").str.replace(":(Z?)$", "${1}")
    elif (unit := _unit(text)) and not text.str.contains(rf"^{_YEAR}[01]\d[0-3]\d[0-2]\d$").all():
        return _from_format(text, unit, hints)
    parts = text.str.strip_suffix(".0").str.extract_groups(_PARTS).struct.unnest()
    days, form, order = _read_days(text, parts["day"], hints)
    naive = (days.to_physical() + _clock_micros(parts)).cast(_NAIVE).alias(text.name)
    _require_all(text, naive, hints, "whose time of day is not valid; correct it.")
    values, zone = _to_utc(text, naive, parts, hints)
    clock = " and time of day" if parts["hour"].count() else ""
    period = "" if "%d" in form else ", the period's last day,"
    return ParsedTimes(values, f"{form}{period}{clock} {zone}", order)


def _read_days(
    text: pl.Series, written: pl.Series, hints: TimeHints
) -> tuple[pl.Series, str, DateOrder | None]:
    """Each row's midnight, the format and the order. Each distinct date is parsed once."""
    distinct = written.drop_nulls().unique(maintain_order=True)
    days = distinct.str.to_lowercase()
    for pattern, replacement in _RESPELLINGS:
        days = days.str.replace_all(pattern, replacement)
    tried = [
        (_strptime(days.set(~fits, None), form), form, order)
        for shape, form, order in _DAYS
        if (fits := days.str.contains(f"^{shape}$")).any()
        and (order is None or hints.order in (None, order))
    ] or [(days.clear(days.len()).cast(_NAIVE), "", None)]
    tried.sort(key=lambda t: (t[0].null_count(), t[2] != hints.usual_order))
    best, form, order = tried[0]
    midnights = written.replace_strict(distinct, best, default=None, return_dtype=_NAIVE)
    _require_all(text, midnights, hints, _unreadable(form))
    alternatives = [t for t in tried[1:] if not t[0].has_nulls()]
    if alternatives and order != hints.usual_order:
        for alternative, _, other in alternatives:
            if (differ := (alternative != best).arg_true()).len():
                at = differ[0]
                problem = (
                    f"which may be {best[at]:%d %B %Y} or {alternative[at]:%d %B %Y}, and no other "
                    f"date settles it; give date_order={order} or date_order={other}."
                )
                row = (written == distinct[at]).arg_true()[0]
                raise AmbiguousError(str(_refuse(text, row, hints, problem)))
        order = None  # every order agrees on these dates, so they say nothing of later ones
    return midnights, form, order or hints.order


def _unreadable(form: str) -> str:
    return (
        f"which is not a date{f' like its others ({form})' if form else ''}; correct it, or give "
        "time_format: a format such as '%d/%m/%Y', an epoch unit (s, ms, us, ns) or excel."
    )


def _clock_micros(parts: pl.DataFrame) -> pl.Series:
    """Microseconds since midnight; null where the clock shows no such time."""
    hour, minute, second = (
        pl.col(name).fill_null("0").cast(pl.Int64, strict=False)
        for name in ("hour", "minute", "second")
    )
    fraction = pl.col("fraction").fill_null("").str.pad_end(6, "0").str.head(6)
    half = pl.col("half").str.to_lowercase()
    valid = (hour <= pl.when(half.is_null()).then(23).otherwise(12)) & (minute < 60) & (second < 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    micros = ((hour * 60 + minute) * 60 + second) * 10**6 + fraction.cast(pl.Int64, strict=False)
    return parts.select(pl.when(valid).then(micros)).to_series()


def _to_utc(
    text: pl.Series, naive: pl.Series, parts: pl.DataFrame, hints: TimeHints
) -> tuple[pl.Series, str]:
    zoned = parts["zone"].is_not_null() | parts["offset"].is_not_null()
    if not zoned.any():
        return _from_temporal(naive, hints), f"in {hints.timezone or 'UTC'}"
    if hints.timezone is None and (bare := (~zoned & text.is_not_null()).arg_true()).len():
        problem = (
            f"without an offset, but {quoted(text.filter(zoned)[0])} has one; give timezone, "
            "such as timezone=UTC, for the times that have none."
        )
        raise _refuse(text, bare[0], hints, problem)
    offset = parts["offset"].fill_null("+00").str.replace(":", "").str.pad_end(5, "0")
    hhmm = offset.cast(pl.Int64, strict=False)
    minutes = hhmm.sign() * (hhmm.abs() // 100 * 60 + hhmm.abs() % 100)
    minutes = minutes.set((hhmm.abs() > 1800) | (hhmm.abs() % 100 > 59), None)
    moved = (naive.to_physical() - minutes * 60_000_000).cast(TIME)
    _require_all(text, moved, hints, "whose offset is not valid; correct it.")
    local = _localize(naive.set(zoned, None), hints)
    return _from_temporal(moved.zip_with(zoned, local), hints), "with offsets"
