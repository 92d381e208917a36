"""Between UTC and a zone's clock, and stored times back to the form that they came in."""

import polars as pl

from lookalike.specs.datasets import ColumnInfo

NAIVE = pl.Datetime("us")
_MANY = 10_000
_UTC = pl.Datetime("us", "UTC")


def to_wall(times: pl.Series, zone: str | None) -> pl.Series:
    """What the zone's clocks showed at these instants."""
    if zone in (None, "UTC") and times.dtype == _UTC:
        return times.cast(NAIVE)  # a cast plans no query, which costs thirty times as much
    if times.len() > _MANY and 4 * (distinct := times.unique()).len() < times.len():
        return times.replace_strict(distinct, to_wall(distinct, zone))  # a panel repeats its times
    return times.dt.convert_time_zone(zone or "UTC").dt.replace_time_zone(None)


def to_utc(wall: pl.Series, zone: str | None) -> pl.Series:
    """When the zone's clocks showed these times: the later instant, in an hour that changes."""
    if zone in (None, "UTC"):
        return wall.dt.replace_time_zone("UTC")

    def localized(times: pl.Series) -> pl.Series:
        local = times.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
        return local.dt.convert_time_zone("UTC")

    times = localized(wall)
    if times.null_count() == wall.null_count():
        return times
    # A skipped time keeps the offset of the day before, which lands it after the change.
    return times.fill_null(localized(wall.dt.offset_by("-1d")).dt.offset_by("24h"))


def as_written(times: pl.Series, info: ColumnInfo) -> pl.Series:
    """Stored times as the column that `info` describes held them: dates, naive or in a zone."""
    written = _in_written_zone(times, info)
    unit = getattr(written.dtype, "time_unit", info.time_unit)
    return written if unit == info.time_unit else written.dt.cast_time_unit(info.time_unit)


def _in_written_zone(times: pl.Series, info: ColumnInfo) -> pl.Series:
    naive = info.written_as in ("date", "naive")
    written = (
        to_wall(times, info.timezone) if naive else times.dt.convert_time_zone(info.written_as)
    )
    if not info.dates or info.known_after is not None:
        return written
    days = to_wall(times, None)
    dates = days.cast(pl.Date)
    if info.written_as == "date" and dates.cast(NAIVE).equals(days):
        return dates
    is_date = days == dates
    if not naive:
        days = to_utc(days, info.local_zone).dt.convert_time_zone(info.written_as)
    return days.zip_with(is_date, written)
