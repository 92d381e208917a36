"""Columns of times as people write them. A whole column is read in one way, or refused."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce

import polars as pl

from lookalike.errors import InvalidInputError, quoted
from lookalike.frames.zones import NAIVE, to_utc, to_wall
from lookalike.specs.datasets import DateOrder
from lookalike.specs.times import DAY, to_micros
from lookalike.tables.readers.conventions import ZONE_ABBREVIATIONS
from lookalike.tables.readers.numbers import blank_missing
from lookalike.tables.table import TIME, at_midnight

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
    r"\s?(?<half>[ap]m\b)? ?(?<zone>Z|UTC|GMT)? ?(?<offset>[+-]\d\d?(?::?\d\d)?)?"
    r" ?[\[(]?(?<name>[a-z][-+/\w ]*)?[\])]?)?$"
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
    (r"[日일月월.]$", ""),
    (r"[-/., 年月년월]+", "-"),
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
    final: bool = True  # whether the file's other columns have had their say on the order


@dataclass(frozen=True, eq=False)
class ParsedTimes:
    """A column of UTC times, and how it was read."""

    values: pl.Series
    wall: pl.Series | None  # as the local clock showed them, unless that is UTC
    written_as: str  # as in `ColumnInfo`, or "offsets" where those name no zone
    read_as: str = ""
    order: DateOrder | None = None
    format: str | None = None


def read_column(column: pl.Series, hints: TimeHints) -> ParsedTimes:
    """Times from text, numbers or dates. Missing cells stay null."""
    if column.null_count() == column.len():
        return ParsedTimes(
            column.clear(column.len()).cast(pl.Int64).cast(TIME), None, "UTC", "empty"
        )
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return replace(_from_temporal(column, hints), read_as="stored as times")
    text = as_text(column)
    if hints.usual_format and not hints.format:
        with suppress(InvalidInputError):
            if hints.usual_format not in _PER_SECOND or not _units(text):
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


def check_range(column: pl.Series, hints: TimeHints) -> None:
    unit = getattr(column.dtype, "time_unit", "day")
    if unit != "ns":
        scale = {"day": DAY, "ms": 1000, "us": 1}[unit]
        ticks = column.to_physical()
        inside = ticks.is_between(_RANGE[0] // scale, _RANGE[1] // scale)
        if not inside.all():
            problem = "a time outside the years 1 to 9999; check its unit."
            raise _refuse(ticks, (~inside).arg_true()[0], hints, problem)


def _from_temporal(column: pl.Series, hints: TimeHints) -> ParsedTimes:
    check_range(column, hints)
    if zone := getattr(column.dtype, "time_zone", None):
        times = column.dt.convert_time_zone("UTC").cast(TIME)
        if zone in ("UTC", "Etc/UTC"):
            return ParsedTimes(times, None, "UTC")
        return ParsedTimes(times, to_wall(times, zone), zone)
    naive, written_as = column.cast(NAIVE), "date" if column.dtype == pl.Date else "naive"
    return ParsedTimes(_localize(naive, hints), naive if hints.timezone else None, written_as)


def _localize(naive: pl.Series, hints: TimeHints) -> pl.Series:
    if hints.timezone is None:
        return naive.cast(TIME)
    try:
        local = naive.dt.replace_time_zone(hints.timezone, ambiguous="null", non_existent="null")
    except pl.exceptions.PolarsError:
        raise InvalidInputError(
            f"timezone={quoted(hints.timezone)} is unknown; give a name such as America/New_York."
        ) from None
    times = local.dt.convert_time_zone("UTC")
    if times.null_count() > naive.null_count():  # a date is no less a date for a lost midnight
        times = times.fill_null(to_utc(naive.set(~at_midnight(naive), None), hints.timezone))
    problem = f"which a clock change in {hints.timezone} skips or repeats; write its offset."
    _require_all(naive, times, hints, problem)
    return times


def _from_iso(text: pl.Series, hints: TimeHints) -> ParsedTimes | None:
    present = text.drop_nulls()
    for shape, form in _ISO:
        if present.head(1).str.contains(shape).all():
            naive = text.str.to_datetime(form, time_unit="us", strict=False).cast(NAIVE)
            lengths = present.str.len_bytes()
            if naive.null_count() == text.null_count() and lengths.min() == lengths.max():
                if form.endswith(("Z", "z")):
                    times = _from_temporal(naive.cast(TIME), hints)
                    return replace(_with_offsets(times, text, form), read_as=form)
                times = _from_temporal(naive if "%H" in form else naive.dt.date(), hints)
                return replace(times, read_as=f"{form} in {hints.timezone or 'UTC'}")
    return None


def _from_format(text: pl.Series, form: str, hints: TimeHints) -> ParsedTimes:
    if form in _PER_SECOND or form == "excel":
        if form != "excel":
            _check_one_unit(text, form, hints)
        micros = _count_micros(text, form)
        _require_all(text, micros, hints, f"which is not a number, as time_format={form} needs.")
        parsed = micros.cast(NAIVE if form == "excel" else TIME)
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
    times = _with_offsets(_from_temporal(parsed, hints), text, form)
    return replace(times, read_as=read_as, format=form)


def _with_offsets(times: ParsedTimes, text: pl.Series, form: str) -> ParsedTimes:
    """Puts back the local times, which polars drops when a format has an offset."""
    if not form.endswith("z"):
        return times
    ends = text.str.tail(len("+05:30"))
    distinct = ends.drop_nulls().unique()
    offsets = distinct.str.extract(r"([+-]\d\d(?::?\d\d)?)$").fill_null("+00")
    ahead = ends.replace_strict(distinct, _offset_micros(offsets).fill_null(0), default=None)
    return _zoned(times.values, (times.values.to_physical() + ahead).cast(NAIVE))


def _zoned(times: pl.Series, wall: pl.Series) -> ParsedTimes:
    if (wall.to_physical() == times.to_physical()).all():
        return ParsedTimes(times, None, "UTC")
    return ParsedTimes(times, wall, "offsets")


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


def _units(text: pl.Series) -> dict[str, pl.Series]:
    """The epoch units under which a column of numbers gives plausible times, with their rows."""
    number = text.cast(pl.Float64, strict=False)
    size = number.abs().to_numpy()[number.is_finite().fill_null(False).to_numpy()]
    if size.size == 0 or size.size < text.count():
        return {}
    low, high = _PLAUSIBLE_SECONDS
    # A leap of a hundredfold is a change of unit, unless the times run through 1970.
    if size.min() * 100 < size.max() and not (number < 0).any():
        rows = {u: number.is_between(low * n, high * n) for u, n in _PER_SECOND.items()}
        if sum(some.sum() for some in rows.values()) == size.size:
            return {unit: some for unit, some in rows.items() if some.any()}
        if size.min() > 0 or size[size > 0].min() * 10 > size.max():  # a lone 0 is no time
            return {}
    fitting = (u for u, n in _PER_SECOND.items() if low * n <= size.max() < high * n)
    return {unit: number.is_not_null() for unit in fitting}


def _check_one_unit(text: pl.Series, given: str, hints: TimeHints) -> None:
    if len(units := _units(text)) > 1:
        (_, first), (row, second) = sorted((r.arg_true()[0], u) for u, r in units.items())[:2]
        problem = (
            f"where the unit changes from {first} to {second}; leave out time_format={given}, "
            "and each row is read in its own unit."
        )
        raise _refuse(text, row, hints, problem)


def _from_mixed_units(text: pl.Series, units: dict[str, pl.Series]) -> ParsedTimes:
    parts = (_count_micros(text.set(~rows, None), unit) for unit, rows in units.items())
    micros = reduce(pl.Series.fill_null, parts)
    return ParsedTimes(micros.cast(TIME), None, "UTC", f"{' and '.join(units)} since 1970")


def _from_spelling(text: pl.Series, hints: TimeHints) -> ParsedTimes:
    if text.null_count() == text.len():
        return read_column(text, hints)
    compact = rf"^({_YEAR}[01]\d[0-3]\d)[T ]?([0-2]\d)([0-5]\d)([0-5]\d)?(Z?)$"
    hourly = rf"^{_YEAR}[01]\d[0-3]\d[0-2]\d$"
    if text.str.contains(compact).all():
        text = text.str.replace(compact, "${1} ${2}:${3}:${4}${5}").str.replace(":(Z?)$", "${1}")
    elif (units := _units(text)) and not text.str.contains(hourly).all():
        if len(units) > 1:
            return _from_mixed_units(text, units)
        return _from_format(text, next(iter(units)), hints)
    parts = text.str.strip_suffix(".0").str.extract_groups(_PARTS).struct.unnest()
    days, form, order = _read_days(text, parts["day"], hints)
    naive = (days.to_physical() + _clock_micros(parts)).cast(NAIVE).alias(text.name)
    _require_all(text, naive, hints, "whose time of day is not valid; correct it.")
    timed = parts["hour"].count() > 0
    times = _to_utc(text, naive if timed else naive.dt.date(), parts, hints)
    clock = " and time of day" if timed else ""
    period = "" if "%d" in form else ", the period's last day,"
    return replace(times, read_as=f"{form}{period}{clock} {times.read_as}", order=order)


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
    ] or [(days.clear(days.len()).cast(NAIVE), "", None)]
    dotted = hints.final and distinct.str.contains(r"^\d\d?\. ?\d\d?\. ?\d+\.?$").all()
    usual_order = hints.usual_order or ("dmy" if dotted else None)
    tried.sort(key=lambda t: (t[0].null_count(), t[2] != usual_order))
    best, form, order = tried[0]
    midnights = written.replace_strict(distinct, best, default=None, return_dtype=NAIVE)
    _require_all(text, midnights, hints, _unreadable(form))
    alternatives = [t for t in tried[1:] if not t[0].has_nulls()]
    if alternatives and order != usual_order:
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
        "`time_format`: a format such as '%d/%m/%Y', an epoch unit (s, ms, us, ns) or excel."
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
) -> ParsedTimes:
    """Each row by its offset, or else by the zone that it names, or else by `timezone`."""
    zones = parts.select(
        pl.coalesce("offset", pl.when(pl.col("zone").is_not_null()).then(pl.lit("+00")), "name")
    ).to_series()
    if not zones.count():
        return replace(_from_temporal(naive, hints), read_as=f"in {hints.timezone or 'UTC'}")
    if hints.timezone is None and (bare := (zones.is_null() & text.is_not_null()).arg_true()).len():
        problem = (
            f"without an offset, but {quoted(text.filter(zones.is_not_null())[0])} has one; give "
            "a zone, such as timezone=UTC, for the times that have none."
        )
        raise _refuse(text, bare[0], hints, problem)
    # Only the American CST has a summer time to go with it.
    meanings = ZONE_ABBREVIATIONS | ({"CST": "-06"} if (zones == "CDT").any() else {})
    zones = zones.str.strip_chars().replace(meanings)
    is_offset = zones.str.contains("^[+-]").fill_null(False)
    times = _by_offsets(text.set(~is_offset, None), naive, zones.set(~is_offset, None), hints)
    for name in zones.filter(~is_offset & text.is_not_null()).unique(maintain_order=True):
        rows = zones.eq_missing(name) if name else zones.is_null()
        zone = _zone(name, text, rows, hints)
        times = times.fill_null(_localize(naive.set(~rows, None), replace(hints, timezone=zone)))
    check_range(times, hints)
    parsed = replace(_zoned(times, naive), read_as="with offsets")
    named = not is_offset.any() and zones.drop_nulls().n_unique() == 1 and parsed.wall is not None
    return replace(parsed, written_as=zone, read_as=f"in {zone}") if named else parsed


def _zone(name: str | None, text: pl.Series, rows: pl.Series, hints: TimeHints) -> str:
    if name and "/" in name:
        with suppress(pl.exceptions.PolarsError):
            pl.Series(dtype=NAIVE).dt.replace_time_zone(name)
            return name
    elif hints.timezone:
        return hints.timezone
    problem = f"and {quoted(name)} names no one zone; give it, as in timezone=Asia/Kolkata."
    raise _refuse(text, rows.arg_true()[0], hints, problem)


def _by_offsets(
    text: pl.Series, naive: pl.Series, offsets: pl.Series, hints: TimeHints
) -> pl.Series:
    times = (naive.to_physical() - _offset_micros(offsets)).cast(TIME)
    _require_all(text, times, hints, "whose offset is not valid; correct it.")
    return times


def _offset_micros(offsets: pl.Series) -> pl.Series:
    """Of -5, -05, +0530 or +05:30; null where no clock has such an offset."""
    digits = offsets.str.replace(r"^([+-])(\d)(:|$)", "${1}0${2}").str.replace(":", "")
    hhmm = digits.str.pad_end(5, "0").cast(pl.Int64, strict=False)
    minutes = hhmm.sign() * (hhmm.abs() // 100 * 60 + hhmm.abs() % 100)
    return minutes.set((hhmm.abs() > 1800) | (hhmm.abs() % 100 > 59), None) * 60_000_000
