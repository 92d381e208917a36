"""Under each kind of time stamp, an answer uses only the bars that were over by its time."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike import Model
from lookalike.errors import InvalidInputError
from lookalike.specs.times import to_moment, to_start

NEW_YORK, BERLIN, TOKYO = map(ZoneInfo, ("America/New_York", "Europe/Berlin", "Asia/Tokyo"))
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
SPEC = {"features": ["return_2", "volatility_3"], "horizon": 2, "k": 3, "missing": "drop"}


def weekdays(count, start="2021-07-01"):
    days = np.busday_offset(start, np.arange(count)).tolist()
    return [datetime(day.year, day.month, day.day) for day in days]


def months(count):
    return [datetime(2008 + n // 12, n % 12 + 1, 1) for n in range(count)]


def in_zone(zone):
    """Local midnights, each with the instant at which its day ends."""
    return [(day.replace(tzinfo=zone), (day + DAY).replace(tzinfo=zone)) for day in weekdays(150)]


def monthly(count):
    return list(zip(months(count), months(count + 1)[1:], strict=True))


HOURS = [day + hour * HOUR for day in weekdays(30) for hour in range(10, 15)]
KINDS = {
    "dates": ([(day.date(), day + DAY) for day in weekdays(150)], {}),
    "months": (monthly(150), {}),
    "months, then days": (monthly(80) + [(d, d + DAY) for d in weekdays(70, "2014-09-02")], {}),
    "New York midnights": (in_zone(NEW_YORK), {}),
    "Berlin midnights": (in_zone(BERLIN), {}),
    "Tokyo midnights": (in_zone(TOKYO), {}),
    "days known after, over a clock change": (
        [(start.date(), end) for start, end in in_zone(NEW_YORK)],
        {"timezone": "America/New_York", "known_after": "1d"},
    ),
    "hours": ([(hour, hour) for hour in HOURS], {}),
    "hours stamped at their open": ([(hour, hour + HOUR) for hour in HOURS], {"known_after": "1h"}),
}


def untidy(bars, rng):
    """Entities with a split, a hole, a late listing and a delisting."""
    kept = {"split": range(150), "hole": [*range(50), *range(110, 150)]}
    kept |= {"late": range(90, 150), "gone": range(100)}
    rows = []
    for entity, numbers in kept.items():
        prices = np.exp(rng.normal(0, 0.01, 150).cumsum())
        prices[rng.integers(60, 140) :] /= 4 if entity == "split" else 1
        for n in numbers:
            cells = {"time": bars[n][0], "entity": entity, "price": prices[n]}
            cells["return"] = 100 * (prices[n] / prices[max(n - 1, 0)] - 1)
            rows.append((to_moment(bars[n][1]), cells))
    return rows


@pytest.mark.parametrize("kind", KINDS)
def test_the_future_can_be_cut_off(kind):
    (bars, options), rng = KINDS[kind], np.random.default_rng(list(KINDS).index(kind))
    rows = untidy(bars, rng)
    specs = [
        {"states": {"price": "price", "jumps": "ignore"}, **SPEC, "scaler": "rank"},
        {"states": {"returns": "return", "jumps": "ignore"}, "horizon": 2},
    ]

    def fitted(spec, until=None):
        known = pl.DataFrame([cells for end, cells in rows if until is None or end <= until])
        return Model(**spec).fit(known, time="time", entity="entity", **options)

    for spec in specs:
        whole, answered = fitted(spec), 0
        for number in (75, *rng.integers(76, 149, 2)):
            start, end = to_moment(bars[number - 1][1]), to_moment(bars[number][1])
            time = start + (end - start) * rng.uniform(0.01, 0.99)
            short, vector = (
                fitted(spec, time),
                pl.DataFrame(dict.fromkeys(whole.summary.features, 0.0)),
            )
            for queries in (None, vector):
                expected = whole.predict(queries, as_of=time)
                assert_frame_equal(short.predict(queries, as_of=time), expected, check_exact=True)
                answered += expected["prediction"].count()
        assert answered


def one_series(times, **options):
    prices = np.exp(np.random.default_rng(0).normal(0, 0.01, len(times)).cumsum())
    frame = pl.DataFrame({"time": times, "price": prices})
    return Model(states={"price": "price"}, **SPEC).fit(frame, time="time", **options)


@pytest.mark.parametrize(
    ("as_of", "bar", "inside"),
    [
        ("2021-08-11", 11, False),
        ("2021-08-11T00:00+02:00", 11, False),
        ("2021-08-11T00:00-04:00", 11, False),
        ("2021-08-11T09:30", 10, True),
        ("2021-08-11T20:00-04:00", 10, True),  # midnight of the 12th in UTC
        ("2021-08-11T09:00+09:00", 10, True),  # midnight of the 11th in UTC
        ("2021-08-15T09:30", 13, True),
        ("2021-08", 31, False),
    ],
)
def test_a_date_names_a_day(as_of, bar, inside):
    [result] = one_series([day.date() for day in weekdays(60)]).predict(as_of=as_of).to_dicts()
    assert result["time"] == date(2021, 8, bar)
    assert ("inside one" in (result["note"] or "")) == inside


@pytest.mark.parametrize(
    ("as_of", "month"), [("2011-05-01", 5), ("2011-05-02", 4), ("2011-05", 5), ("2011", 12)]
)
def test_first_days_name_months(as_of, month):
    assert one_series(months(60)).predict(as_of=as_of)["time"].item() == datetime(2011, month, 1)


@pytest.mark.parametrize(
    ("step", "as_of", "bar"),
    [
        (3, "2031-04-01", (2031, 4)),
        (3, "2031-05-01", (2031, 1)),
        (3, "2031-06-30", (2031, 1)),
        (3, "2031-05", (2031, 1)),
        (3, "2031-06", (2031, 4)),
        (12, "2031-11-15", (2030, 1)),
        (12, "2031", (2031, 1)),
    ],
)
def test_first_days_further_apart_name_quarters_and_years(step, as_of, bar):
    model = one_series(months(1200)[::step])
    assert model.predict(as_of=as_of)["time"].item() == datetime(*bar, 1)


@pytest.mark.parametrize(
    ("as_of", "bar"), [("08-09", 9), ("08-09T09:30", 2), ("08-11", 2), ("08-15", 2), ("08-16", 16)]
)
def test_mondays_name_weeks(as_of, bar):
    model = one_series(weekdays(300, "2021-01-04")[::5])
    assert model.predict(as_of=f"2021-{as_of}")["time"].item() == datetime(2021, 8, bar)


def test_a_midnight_among_hours_is_an_instant():
    hours = [datetime(2021, 1, 1) + number * HOUR for number in range(60)]
    assert one_series(hours).predict(as_of="2021-01-02T00:30")["time"].item() == hours[24]


def test_known_after_says_exactly_when():
    model = one_series([day.date() for day in weekdays(60)], known_after="16h")
    before, at = (model.predict(as_of=f"2021-08-11T{time}") for time in ("15:59", "16:00"))
    assert (before["time"].item().day, at["time"].item().day) == (10, 11)


def test_a_cutoff_inside_a_day_leaves_that_day_out():
    model = one_series([day.date() for day in weekdays(60)]).refit(cutoff="2021-08-11T09:30")
    assert model.predict()["time"].item() == date(2021, 8, 10)


def test_a_year_or_a_month_starts_on_its_first_day_and_ends_on_its_last():
    assert to_start("1965") == to_start(1965) == datetime(1965, 1, 1, tzinfo=UTC)
    assert (to_start("1965-03").day, to_start("1965-03-09").day) == (1, 9)
    assert to_moment("1965") == datetime(1965, 12, 31, tzinfo=UTC)
    with pytest.raises(InvalidInputError, match="is not a time"):
        to_start("1965-13")
