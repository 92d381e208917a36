import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from itertools import pairwise
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest

from lookalike import frames
from lookalike.frames.zones import as_written, to_wall
from lookalike.specs.datasets import ColumnInfo, ReadOptions
from lookalike.tables import CSV, Table, from_frame, merge, read_times, write
from tests.tables.samples import load, utc

ZONES = ["America/New_York", "Europe/Berlin", "Australia/Sydney", "America/Sao_Paulo"]
DAYS = [date(2016, 9, 1) + timedelta(at) for at in range(240)]  # over every zone's clock changes


def instant(day, zone, hours=0):
    """By the standard library, which moves a skipped time to after the change."""
    wall = datetime.combine(day, time()) + timedelta(hours=hours)
    return wall.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)


def local(day, zone):
    return instant(day, zone).astimezone(ZoneInfo(zone))


def csv(stamps):
    return "t,x\n" + "".join(f"{stamp},{at}.5\n" for at, stamp in enumerate(stamps))


FORMS = {
    "dates": lambda days, zone, **o: load(csv(days), timezone=zone, **o),
    "offsets": lambda days, zone, **o: load(csv(local(d, zone) for d in days), **o),
    "names": lambda days, zone, **o: load(csv(f"{d} 00:00 {zone}" for d in days), **o),
    "epochs": lambda days, zone, **o: load(
        csv(int(instant(d, zone).timestamp()) for d in days), timezone=zone, **o
    ),
    "frame": lambda days, zone, like=None, **o: from_frame(
        pl.DataFrame({"t": [local(d, zone) for d in days]}), ReadOptions(**o), like
    ),
}


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("form", FORMS)
def test_local_midnights_are_dates(form, zone):
    table = FORMS[form](DAYS, zone, time="t")
    assert table.frame["t"].to_list() == [instant(day, "UTC") for day in DAYS]
    assert (table.date_unit, table.time_info.local_zone) == ("day", zone)
    assert merge(table, load(write(table.frame, CSV), like=table)).unchanged == len(DAYS)


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("span", "hours"), [("16h", 16), ("1d", 24), ("1w", 168)])
def test_known_after_follows_the_local_clock_however_the_rows_arrive(form, zone, span, hours):
    table = FORMS[form](DAYS[:20], zone, time="t", known_after=span)
    cuts = [20, *sorted(random.Random(hours).sample(range(21, len(DAYS)), 2)), len(DAYS)]
    for start, stop in pairwise(cuts):
        table = merge(table, FORMS[form](DAYS[start:stop], zone, like=table)).table
    assert table.frame["t"].to_list() == [instant(day, zone, hours) for day in DAYS]
    assert table.date_unit is None


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "Asia/Tokyo"])
def test_midnights_that_were_converted_to_utc_are_dates(zone):
    days = [day for day in DAYS if day.weekday() < 5]
    table = load(csv(instant(day, zone) for day in days), time="t")
    assert [t.date() for t in table.frame["t"]] == days
    assert table.date_unit == "day"


@pytest.mark.parametrize("hours", [16, 17])
def test_closes_in_utc_are_no_other_markets_midnights(hours):
    times = [instant(day, "America/New_York", hours) for day in DAYS if day.weekday() < 5]
    table = load(csv(times), time="t")
    assert (table.frame["t"].to_list(), table.date_unit) == (times, None)


def test_markets_in_a_panel_share_their_dates_and_keep_their_own_clocks():
    body = "t,e\n" + "".join(f"{local(day, zone)},{zone}\n" for zone in ZONES[:3] for day in DAYS)
    assert load(body, time="t", entity="e").frame["t"].n_unique() == len(DAYS)
    closes = load(body, time="t", entity="e", known_after="1d").frame["t"]
    assert closes.to_list() == [instant(day, zone, 24) for zone in ZONES[:3] for day in DAYS]


def test_midnights_written_in_standard_time_all_year_are_dates():
    standard = timezone(timedelta(hours=-5))
    table = load(csv(instant(day, ZONES[0]).astimezone(standard) for day in DAYS[60:]), time="t")
    assert [t.date() for t in table.frame["t"]] == DAYS[60:]
    assert table.frame["t"].dt.hour().max() == 0


def test_a_large_panels_repeated_times_are_converted_as_a_small_ones():
    times = pl.Series([*(local(day, ZONES[1]) for day in DAYS), None])
    assert to_wall(pl.concat([times] * 50), ZONES[0]).equals(
        pl.concat([to_wall(times, ZONES[0])] * 50)
    )


def test_a_live_last_bar_keeps_its_instant_beside_the_dates():
    stamps = [*(local(day, ZONES[0]) for day in DAYS[:5]), "2016-09-06 15:59:00-04:00"]
    table = load(csv(stamps), time="t")
    assert table.frame["t"].to_list()[-2:] == [utc(2016, 9, 5), utc(2016, 9, 6, 19, 59)]


def test_bars_through_the_night_move_by_elapsed_time():
    times = [utc(2016, 11, 4) + timedelta(hours=at) for at in range(96)]
    stamps = [t.astimezone(ZoneInfo(ZONES[0])) for t in times]
    assert load(csv(stamps), time="t").frame["t"].to_list() == times
    for span, hours in (("1h", 1), ("1d", 24)):
        table = load(csv(stamps), time="t", known_after=span)
        assert table.frame["t"].to_list() == [t + timedelta(hours=hours) for t in times]


def test_days_after_a_close_end_at_the_same_time_of_day():
    table = load(csv(["2016-11-04 16:00"]), time="t", timezone=ZONES[0], known_after="3d")
    assert table.frame[0, "t"] == utc(2016, 11, 7, 21)


def test_first_days_are_months():
    assert load(csv(["2020-01-01", "2020-02-01"]), time="t").date_unit == "month"
    assert load(csv(["2020-01-31", "2020-02-29"]), time="t").date_unit == "day"


@pytest.mark.parametrize(("known_after", "hours"), [(None, 4), ("1d", 28)])
def test_a_dataset_stored_as_instants_goes_on_so(known_after, hours):
    info = ColumnInfo(name="t", type="time", timezone=ZONES[0], known_after=known_after)
    frame = pl.DataFrame({"t": [utc(2016, 11, 5) + timedelta(hours=hours)]})
    stored = Table(frame, "t", None, (info,))
    merged = merge(stored, load("t\n2016-11-05\n2016-11-06\n", like=stored))
    assert (merged.unchanged, merged.table.date_unit) == (1, None)
    assert merged.table.frame[1, "t"] == utc(2016, 11, 6) + timedelta(hours=hours)


def test_queries_times_are_read_as_the_datasets_were():
    table = FORMS["offsets"](DAYS, ZONES[1], time="t")
    asked = pl.Series([local(DAYS[3], ZONES[1])]).dt.convert_time_zone("UTC")
    assert read_times(asked, table.time_info).to_list() == [utc(2016, 9, 4)]
    delayed = FORMS["offsets"](DAYS, ZONES[1], time="t", known_after="18h").time_info
    assert read_times(pl.Series(["2016-09-04"]), delayed, True)[0] == utc(2016, 9, 4, 16)


@pytest.mark.parametrize("hours", [0, 10])
@pytest.mark.parametrize("zone", [None, "UTC", *ZONES[:2]])
@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_times_come_back_as_they_went_in(unit, zone, hours):
    wall = pl.Series("t", DAYS).cast(pl.Datetime(unit)) + timedelta(hours=hours)
    for times in (wall.dt.replace_time_zone(zone), wall.dt.date()):
        table = from_frame(times.to_frame(), ReadOptions(time="t"))
        assert as_written(table.frame["t"], table.time_info).equals(times, check_dtypes=True)


@pytest.mark.parametrize("minutes", [330, 345, 120, -300])
def test_a_fixed_offset_is_read_from_frames_and_files(minutes):
    zone = timezone(timedelta(minutes=minutes))
    bars = pd.DataFrame({"t": pd.date_range("2023-01-02", periods=3, tz=zone), "x": 1.5})
    tables = [load(bars.to_parquet(), time="t"), load(bars.to_csv(), time="t")]
    for data in (bars, bars.astype(object), bars.to_dict("list"), bars.to_dict("series")):
        tables.append(from_frame(frames.to_polars(data), ReadOptions(time="t")))
    for table in tables:
        assert table.frame["t"].to_list() == [utc(2023, 1, day) for day in (2, 3, 4)]
