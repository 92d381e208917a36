import pytest

from lookalike.errors import ConflictError, InvalidInputError
from lookalike.specs.datasets import ReadOptions
from lookalike.tables import merge, read_market_file
from tests.tables.samples import CLEAN, LINES, ROWS, load, utc


@pytest.mark.parametrize(
    ("body", "time"),
    [
        ("when,p\n2020-01-13 00:00:00 UTC,1.5\n2020-01-14 00:00:00 UTC,2.5\n", "when"),
        (",Stichtag,p\n0,13.01.2020,1.5\n1,14.01.2020,2.5\n", "Stichtag"),
        ("Day,asof,p\nMon,2020-01-13,1.5\nTue,2020-01-14,2.5\n", "asof"),
        ("k,n\n1578873600,1700000000\n1578960000,1900000000\n1579046400,1800000000\n", "k"),
        ("d,n\n20200113,2020\n20200114,1990\n20200115,2001\n", "d"),
        ("t,o,h,l,c\n1578873600000,1,2,1,1\n", "t"),
    ],
)
def test_the_only_column_of_dates_is_the_time(body, time):
    table, found = read_market_file(body.encode(), ReadOptions())
    assert (found.time, table.frame[0, time]) == (time, utc(2020, 1, 13))


def test_several_columns_of_dates_or_none_need_a_choice():
    with pytest.raises(InvalidInputError, match="'ended', 'filed' all hold times"):
        read_market_file(b"ended,filed,x\n2020-03-31,2020-05-04,1\n", ReadOptions())
    with pytest.raises(InvalidInputError, match="None of the columns 'a', 'b'"):
        read_market_file(b"a,b\n1.5,2\n", ReadOptions())


def test_an_identical_repeat_is_left_out_with_a_note():
    table = load(CLEAN + LINES[1] + "\n" + LINES[0], time="Date")
    assert (table.frame.rows(), table.column("Volume").missing) == (ROWS, 1)
    assert table.notes == ("Identical repeated rows left out: 2, from line 5.",)


def test_the_column_that_tells_repeats_apart_is_named_and_can_join_the_entity():
    body = "Date,Close,Symbol,Series\n2020-01-13,1.5,A,EQ\n2020-01-13,9.5,A,N2\n"
    with pytest.raises(
        InvalidInputError, match=r"'Series' tells them apart.*entity=Symbol\+Series"
    ):
        load(body, time="Date", entity="Symbol")
    table = load(body, time="Date", entity="Symbol Series")  # as a URL spells the plus
    rows = load(body.replace("13", "14"), table, entity="Symbol+Series")
    assert merge(table, rows).table.frame[table.entity].to_list() == ["A EQ", "A N2"] * 2


RELEASES = "out,month,cpi\n2020-02-12,2020-01,1.5\n2020-03-11,2020-01,1.6\n2020-03-11,2020-02,1.7\n"


def test_a_period_comes_again_revised_and_is_not_delayed():
    table = load(RELEASES, time="out", period="Month", known_after="13h")
    assert (table.period, table.key) == ("month", ["out", "month"])
    assert table.frame.row(1) == (utc(2020, 3, 11, 13), utc(2020, 1, 31), 1.6)
    later = merge(table, load(RELEASES + "2020-04-10,2020-01,1.4\n", table))
    assert (later.added, later.unchanged, later.table.period) == (1, 3, "month")
    with pytest.raises(ConflictError, match="and period 2020-02-29 already has"):
        merge(table, load("out,month,cpi\n2020-03-11,2020-02,9\n", table))
    with pytest.raises(InvalidInputError, match="period=month"):
        load(RELEASES, time="out")


@pytest.mark.parametrize(
    ("periods", "start"),
    [
        (["2020-02", "2020-03"], "2020-03-01"),
        (["2020-02-01", "2020-03-01"], "2020-03-01"),
        (["2019Q4", "2020Q1"], "2020-01-01"),
        (["2019", "2020"], "2020-01-01"),
        (["2020-03-07", "2020-03-14"], "2020-03-08"),
    ],
)
def test_a_release_before_its_period_starts_is_refused(periods, start):
    stored = load(f"out,p\n2019-12-31,{periods[0]}\n".replace("2019-12-31", "2020-03-07"), **KEYS)
    assert load(f"out,p\n{start},{periods[1]}\n", stored).frame.height == 1
    with pytest.raises(InvalidInputError, match=f"line 2 .* before its period starts on {start}"):
        load(f"out,p\n2019-12-30,{periods[1]}\n", stored)


KEYS = {"time": "out", "period": "p"}
