import random
from datetime import timedelta

import polars as pl
import pytest

from lookalike.arrays import NEVER
from lookalike.errors import InvalidInputError
from lookalike.features.joins import join
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.joins import Join
from lookalike.specs.times import Span, to_micros
from lookalike.tables import from_frame
from tests.tables.samples import load, utc

START, DAY = utc(2020, 1, 2), timedelta(days=1)


def table(rows, names, **options):
    return from_frame(pl.DataFrame(rows, names, orient="row"), ReadOptions(time="t", **options))


def values(left, right, lag=0, **spec):
    joined = join(left, [Join(dataset="m", **spec)], {"m": right}, ["X"], {"x": lag})
    return joined.table.frame["x"].to_list()


def random_releases(rng):
    """Monthly figures that come late, out of order, never, and again; one entity dies."""
    releases = {}
    for entity, months in (("A", 12), ("B", 12), ("C", 4)):
        for month in range(1, months + 1):
            for _ in range(rng.choice([0, 1, 1, 2, 3])):
                time = utc(2020, month, 28) + DAY * rng.choice([5, 12, 33, 64, 95])
                releases[time, entity, utc(2020, month, 1)] = rng.random()
    return rng.sample([(*key, x) for key, x in releases.items()], len(releases))


def naive(releases, time, entity, lag, delay, max_age):
    """Rebuilds the table as it stood, and reads it."""
    if isinstance(lag, timedelta):
        time, lag = time - lag, 0
    wait = delay + DAY * (time.hour > 0)  # a date is known within its day only to a date
    stood = {
        p: (t + wait, x) for t, e, p, x in sorted(releases) if e == entity and t + wait <= time
    }
    periods = sorted(stood, reverse=True)
    if len(periods) <= lag or time - stood[periods[0]][0] > max_age:
        return None, NEVER
    known, x = stood[periods[lag]]
    return x, to_micros(known)


def random_rows(rng, hours):
    rows = [(START + DAY * day + hours, e) for e in "ABCD" for day in range(0, 500, 3)]
    return rng.choice([rows, sorted(rows), rows[::-1], rng.sample(rows, len(rows))])


@pytest.mark.parametrize("seed", range(24))
def test_a_join_equals_a_loop_that_rebuilds_the_table_for_each_row(seed):
    rng = random.Random(seed)
    releases, rows = random_releases(rng), random_rows(rng, timedelta(hours=rng.choice([0, 15])))
    lag, delay, max_age = [0, 1, 3, DAY * 45][seed % 4], DAY * rng.choice([0, 9]), DAY * 50
    joined = join(
        table(rows, ["t", "e"], entity="e"),
        [Join(dataset="m", prefix="m_", delay=delay, max_age=max_age)],
        {"m": table(releases, ["t", "e", "p", "x"], entity="e", period="p")},
        ["m_x"],
        {"m_x": Span.parse("45d") if isinstance(lag, timedelta) else lag},
    )
    found = list(zip(joined.table.frame["m_x"], joined.published["m_x"].tolist(), strict=True))
    assert found == [naive(releases, *row, lag, delay, max_age) for row in rows]
    assert joined.table.frame["t", "e"].rows() == rows


@pytest.mark.parametrize("seed", range(12))
def test_later_releases_change_nothing_under_the_default_age(seed):
    rng = random.Random(seed)
    releases, cut = random_releases(rng), START + DAY * rng.randrange(120, 400)
    left = table([r for r in random_rows(rng, DAY * 0) if r[0] <= cut], ["t", "e"], entity="e")

    def column(releases):
        right = table(releases, ["t", "e", "p", "x"], entity="e", period="p")
        joined = join(left, [Join(dataset="m")], {"m": right}, ["x"], {"x": seed % 2}, left)
        return joined.table.frame["x"]

    assert column(releases).equals(column([r for r in releases if r[0] <= cut]))
    assert column(releases).count()


def series(*stamps, **options):
    return load("t\n" + "\n".join(stamps), time="t", header=True, **options)


def figures(*stamps, **options):
    lines = (f"{stamp},{at}" for at, stamp in enumerate(stamps))
    return load("\n".join(["t,x", *lines]), time="t", **options)


DAYS = series("2020-05-29", "2020-05-31", "2020-06-01", "2020-06-30", "2020-07-01")
MONDAYS = ("2020-05-25", "2020-06-01", "2020-06-08")
MONTHS = ("2020-03-01", "2020-04-01", "2020-05-01", "2020-06-01")


@pytest.mark.parametrize(
    ("left", "right", "delay", "expected"),
    [
        (DAYS, MONTHS, None, [1, 1, 2, 2, 3]),
        (DAYS, MONTHS, "1mo", [0, 0, 1, 1, 2]),
        (DAYS, ("202003", "202004", "202005", "202006"), None, [1, 2, 2, 3, 3]),
        (DAYS, ("202003", "202004", "202005", "202006"), "1mo", [0, 1, 1, 2, 2]),
        (DAYS, ("2020-01-01", "2020-04-01", "2020-07-01"), None, [0, 0, 0, 0, 1]),
        (DAYS, ("2020-05-28T21:00Z", "2020-05-31T21:00Z"), None, [0, 0, 1, 1, 1]),
        (series("2020-06-05", "2020-06-08", "2020-06-12"), MONDAYS, None, [0, 1, 1]),
        (series("2020-06-05", "2020-06-08", "2020-06-12"), MONDAYS, "2d", [0, 0, 1]),
        (series(*MONDAYS), MONDAYS, None, [None, 1, 2]),
        (series(*MONTHS[1:]), MONTHS, None, [0, 2, 3]),  # one date does not yet show a month
        (series(*MONTHS[1:], "2020-06-02"), MONTHS, "1mo", [None, 1, 2, 1]),
        (
            series("2020-06-01T23:00", "2020-06-02T01:00"),
            ("2020-05-29", "2020-06-01"),
            None,
            [0, 1],
        ),
    ],
)
def test_a_date_is_known_when_its_period_ends(left, right, delay, expected):
    assert values(left, figures(*right), delay=delay, max_age="1y") == expected


def test_a_day_ends_by_its_own_markets_clock():
    right = figures("2020-06-02", "2020-06-03", timezone="America/New_York")
    assert values(series("2020-06-04T03:00Z", "2020-06-04T04:00Z"), right) == [0, 1]
    assert values(series("2020-06-03", "2020-06-04", timezone="Asia/Tokyo"), right) == [0, 1]


def test_queries_dates_name_what_the_datasets_do():
    queries, tables = series(*MONTHS[2:]), {"m": figures(*MONTHS)}
    for dataset, expected in ((DAYS, [1, 2]), (series(*MONTHS), [2, 3])):
        joined = join(queries, [Join(dataset="m")], tables, ["x"], {}, dataset)
        assert joined.table.frame["x"].to_list() == expected


def test_a_dead_firms_accounts_do_not_live_on():
    filed = [(START + DAY * (91 * q + 20 * (q % 4 == 0)), "A", 1.0) for q in range(12)]
    right = table([*filed, (filed[5][0], "B", 2.0)], ["t", "e", "x"], entity="e")
    ages = [("A", 11, 110), ("A", 11, 200), ("B", 5, 110), ("B", 5, 200)]
    rows = [(filed[quarter][0] + DAY * days, entity) for entity, quarter, days in ages]
    assert values(table(rows, ["t", "e"], entity="e"), right) == [1, None, 2, None]


PANEL = load("t,e,y\n2020-06-02,A,1\n2020-06-03,A,1\n2022-06-03,B,1\n", time="t", entity="e")


@pytest.mark.parametrize(
    ("left", "right", "used", "message"),
    [
        (PANEL, load("t,y\n2020-06-02,1\n", time="t"), "y", "the dataset and of 'm'.*`prefix`"),
        (PANEL, figures("2020-06-02"), "z", "no column 'z'.*'y', 'x'"),
        (PANEL, load("t,x\n2020-06-02,1\n"), "x", "'m' has no time column"),
        (DAYS, PANEL, "y", "no entity to match"),
        (PANEL, load("t,e,x\n2020-06-02,a,1\n", time="t", entity="e"), "x", "has 'a'.*'A', 'B'"),
        (PANEL, figures("2023-01-05"), "x", "3 of 3 rows empty.*2023-01-05"),
        (DAYS, figures("2020-05-14", "2020-05-15"), "x", "4 of 5 rows empty.*`max_age`"),
        (PANEL, load("t,x\n2020-06-02,1\n2020-06-03,no\n", time="t"), "x", "'no' on line 3"),
    ],
)
def test_a_bad_join_is_refused(left, right, used, message):
    with pytest.raises(InvalidInputError, match=message):
        join(left, [Join(dataset="m")], {"m": right}, [used], {})
