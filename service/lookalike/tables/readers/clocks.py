"""A column's instants to the times that are stored: dates, and `known_after` on the local clock.

A date is stored as midnight UTC, whatever its market's zone, so that markets share their dates.
"""

from dataclasses import replace

import polars as pl

from lookalike.frames.zones import NAIVE, to_utc, to_wall
from lookalike.specs.datasets import ColumnInfo
from lookalike.specs.times import DAY, Span
from lookalike.tables.readers.conventions import MARKET_ZONES
from lookalike.tables.spans import shift
from lookalike.tables.table import TIME, Column, at_midnight, mostly, sample

_HOUR = DAY // 24
_FRIDAY, _SUNDAY = 5, 7


def with_clock(column: Column, may_be_dates: bool) -> Column:
    """A first upload's column, described by its zone and by whether it holds dates."""
    info, times = column.info, sample(column.values)
    wall = None if column.wall is None else sample(column.wall)
    zone = _local_zone(info, times, wall)
    local = to_wall(times, zone) if wall is None else wall
    dates = may_be_dates and mostly(at_midnight(local))
    # Bars that run through a change of the clocks can only be moved by elapsed time.
    by_day = dates or (bool(zone) and not (local.dt.hour() < 4).any())
    written_as = (zone or "UTC") if info.written_as == "offsets" else info.written_as
    return column.described(dates=dates, local_zone=zone, local_clock=by_day, written_as=written_as)


def _local_zone(info: ColumnInfo, times: pl.Series, wall: pl.Series | None) -> str | None:
    if info.written_as in ("date", "naive"):
        return info.timezone
    if wall is None:
        return None if mostly(at_midnight(times)) else info.timezone or _midnight_zone(times)
    if info.written_as != "offsets":
        return info.written_as
    for zone in filter(None, (info.timezone, *MARKET_ZONES)):
        if (to_wall(times, zone) == wall).all():
            return zone
    if at_midnight(wall).any() and (market := _midnight_zone(times)):  # in standard time all year
        return market
    hours = ((wall.to_physical() - times.to_physical()) / _HOUR).unique()
    fixed = hours.len() == 1 and hours[0] in range(-12, 15)
    return f"Etc/GMT{-int(hours[0]):+}" if fixed else None


def _midnight_zone(times: pl.Series) -> str | None:
    """The market whose midnights these UTC times are, as `utc=True` leaves daily bars."""
    hours = (times.to_physical() % DAY).n_unique()
    if hours > 2 or times.n_unique() < 2:
        return None
    # Midnight in the east is also the hour of a close in the west, so it takes more evidence:
    # the hour follows the zone's clock changes, or the week seems to run from Sunday to Thursday.
    days = set(times.dt.weekday())
    evident = hours == 2 or (_SUNDAY in days and _FRIDAY not in days)
    zones = MARKET_ZONES if evident else ("America/New_York",)
    return next((zone for zone in zones if at_midnight(to_wall(times, zone)).all()), None)


def in_local_zone(column: Column) -> Column:
    """Appended dates that name no zone are those of the dataset's market."""
    info, zone = column.info, column.info.local_zone
    if not (info.dates and zone) or info.timezone or info.written_as not in ("date", "naive"):
        return column
    wall = column.values.cast(NAIVE)
    times = to_utc(wall, zone).zip_with(at_midnight(wall), column.values)
    return Column(times, info, wall.zip_with(at_midnight(wall), to_wall(times, zone)))


def stored_times(column: Column, known_after: Span | None) -> Column:
    """The column as it is stored, by the clock that its description gives."""
    info = column.info
    if known_after is None and not info.dates:
        return column
    if known_after is None:
        if column.wall is None and info.local_zone is None:
            return column
        if column.wall is not None and at_midnight(column.wall).all():
            return replace(column, values=column.wall.cast(TIME))
        wall = _wall(column)
        return replace(column, values=wall.cast(TIME).zip_with(at_midnight(wall), column.values))
    if known_after == Span():
        times = column.values
    elif info.local_clock:
        times = _later_by_the_clock(column, known_after)
    else:
        times = _shifted(column.values, known_after)
    read_as = f"{info.read_as}; plus {known_after}"
    return replace(column, values=times).described(read_as=read_as, known_after=known_after)


def _wall(column: Column) -> pl.Series:
    """Each row's local time. In a column of dates, a day's first instant counts as midnight."""
    times, zone = column.values, column.info.local_zone
    wall = times.cast(NAIVE) if column.wall is None else column.wall
    if zone is None or (kept := at_midnight(wall) & column.info.dates).all():
        return wall
    local = to_wall(times, zone)
    if column.info.dates:
        day = local.dt.truncate("1d")
        local = day.zip_with(to_utc(day, zone) == times, local)
        kept |= ~at_midnight(local) & (column.wall is not None)
    elif column.wall is not None:
        return wall
    return wall.zip_with(kept, local)


def _later_by_the_clock(column: Column, span: Span) -> pl.Series:
    """A date moves by the clock altogether; a time of day by its whole days, then by the rest."""
    times, wall, zone = column.values, _wall(column), column.info.local_zone
    if zone is None and column.wall is None:
        return _shifted(times, span)
    rest = (~(at_midnight(wall) & column.info.dates)).cast(pl.Int64) * (span.microseconds % DAY)
    target = (_shifted(wall, span).to_physical() - rest).cast(NAIVE)
    later = (times.to_physical() + (target - wall).to_physical()).cast(TIME)
    # Where rows give only an offset, the market that has it then tells when the clocks change.
    unsettled = target != wall
    for candidate in [zone] if zone else MARKET_ZONES:
        if not unsettled.any():
            break
        fits = unsettled & (to_utc(wall, candidate) == times)
        if fits.any():
            later, unsettled = to_utc(target, candidate).zip_with(fits, later), unsettled & ~fits
    return (later.to_physical() + rest).cast(TIME)


def _shifted(times: pl.Series, span: Span) -> pl.Series:
    moved = pl.Series(times.name, shift(times.to_physical().fill_null(0).to_numpy(), span))
    return moved.set(times.is_null(), None).cast(times.dtype)
