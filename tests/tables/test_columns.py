import json
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from lookalike.errors import InvalidInputError
from lookalike.specs.datasets import ReadOptions
from lookalike.tables import MarketColumns, from_frame, read_market_file, read_times
from tests.tables.samples import load, utc


def column(cells, separator=",", **options):
    lines = "".join(f'r{at}{separator}"{cell}"\n' for at, cell in enumerate(cells))
    return load(f"id{separator}x\n{lines}", **options).frame["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234.50", "-$2", "$-3", "(4.5)", "($5)"], [1234.5, -2, -3, -4.5, -5]),
        (["9.925,89", "1.764.851.712", "2,5 €"], [9925.89, 1764851712, 2.5]),
        (["1\u00a0234,5", "\u22123"], [1234.5, -3]),
        (["1'234.5", "12,34,567", "7-"], [1234.5, 1234567, -7]),
        (["-0.24%", "1.27 %"], [-0.0024, 0.0127]),
        (["287.86K", "1.1M", "2B"], [287860, 1.1e6, 2e9]),
        (["1e-3", "+2", ".5", " 4 "], [0.001, 2, 0.5, 4]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1", ".", "NA", "#DIV/0!", "null", "-", "inf", "NaN", "1e999"], [1] + [None] * 8),
        (["0700", "9988"], ["0700", "9988"]),
        (["7203.T", "6758.T"], ["7203.T", "6758.T"]),
        (["NA", "AAPL", "", "NAN", "n/a"], ["NA", "AAPL", None, "NAN", None]),
        (["TRUE", "false", ""], [True, False, None]),
    ],
)
def test_cells_are_read_by_their_columns_convention(cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_a_doubtful_mark_is_refused_until_settled(cell, separator):
    with pytest.raises(InvalidInputError, match=rf"'x' has '{cell}' on line 3.*decimal="):
        column(["5", cell], separator)
    assert column(["5", cell], separator, decimal=cell[1]) == [5, 1.234]
    assert column(["5", cell], separator, decimal=".,".replace(cell[1], "")) == [5, 1234]


def test_another_column_settles_a_doubtful_mark():
    assert load("v;p\n1.234;2,5\n").frame.row(0) == (1234, 2.5)
    assert load("v\tp\n1.234\t2,5\n").frame.row(0) == (1234, 2.5)
    assert load('v,p\n"1,234",2.5\n').frame.row(0) == (1234, 2.5)


@pytest.mark.parametrize("stray", ["halted", "about 3", "1,5", "1.2.3", "12,34.5", "1 2"])
def test_a_stray_among_numbers_is_named(stray):
    with pytest.raises(InvalidInputError, match=f"'x' has '{stray}' on line 4"):
        load(f'id,x\na,1.5\nb,2.5\nc,"{stray}"\n').column("x")
    assert column(["1.5", "2.5", stray], text="x") == ["1.5", "2.5", stray]


def test_the_user_can_name_missing_values():
    assert column(["1.5", "halted", "-99.0"], missing="halted,-99") == [1.5, None, None]


def test_entities_are_text_as_written():
    cells = ["NA", "0700", "1e3", "null", "TRUE"]
    assert column(cells, entity="x") == cells
    assert column(["7203", "1"], entity="x") == ["7203", "1"]
    frame = pl.DataFrame({"x": [7203.0]})
    assert from_frame(frame, ReadOptions(entity="x")).frame["x"].to_list() == ["7203"]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"),
        *("%m/%d/%y", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%A, %B %d, %Y"),
        *("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y%m%d%H%M%S"),
        *("%Y-%m-%d %H:%M:%S.%f", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S.%f GMT+0000"),
        *("%Y%m%dT%H%M%SZ", "%Y-%m-%d %H:%M:%S UTC"),
    ],
)
def test_times_come_back_from_every_spelling(form):
    step = timedelta(days=37, hours=5, minutes=7, seconds=11, microseconds=13)
    cells = [(datetime(1985, 1, 1) + at * step).strftime(form) for at in range(300)]
    expected = [utc(*datetime.strptime(cell, form).timetuple()[:6]) for cell in cells]
    micros = [timedelta(microseconds=13 * at * ("%f" in form)) for at in range(300)]
    assert column(cells, time="x") == [t + m for t, m in zip(expected, micros, strict=True)]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((month, utc(1995, 8, 31)) for month in ("199508", "1995-08", "08/1995", "Aug 1995")),
        ("187102", utc(1871, 2, 28)),
        ("1995Q1", utc(1995, 3, 31)),
        ("Sept 3rd, 2020", utc(2020, 9, 3)),
        ("12/31/55", utc(1955, 12, 31)),
        *(("1640995200" + "000" * n, utc(2022, 1, 1)) for n in range(4)),
        ("1640995200.5", utc(2022, 1, 1, 0, 0, 0, 500000)),
        ("-1325635200", utc(1927, 12, 30)),
        ("2025-03-03 01:00:00-05:00", utc(2025, 3, 3, 6)),
        ("2025-03-03T01:00+0530", utc(2025, 3, 2, 19, 30)),
        ("2025-03-03T01:00-00:30", utc(2025, 3, 3, 1, 30)),
        *(
            (f"2020-07-01 16:00{zone}", utc(2020, 7, 1, 20))
            for zone in (" EDT", " ET", " America/New_York", ":00 US/Eastern", " -0400 EDT")
        ),
        ("2020-07-01T16:00-04:00[America/New_York]", utc(2020, 7, 1, 20)),
        ("Wed Jul 01 2020 16:00:00 GMT-0400 (Eastern Daylight Time)", utc(2020, 7, 1, 20)),
        ("2020-07-01 4:00 PM (CEST)", utc(2020, 7, 1, 14)),
        ("2020-07-01 16:00 UTC+8", utc(2020, 7, 1, 8)),
        *(
            (day, utc(2020, 2, 1))
            for day in ("01.02.2020", "1. 2. 2020", "01.02.20", "2020年2月1日")
        ),
    ],
)
def test_one_time(cell, expected):
    assert column([cell], time="x") == [expected]
    assert read_times(pl.Series([cell, None])).to_list() == [expected, None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2020", "02/01/2020"], "'02/01/2020' on line 3.*date_order=dmy or date_order=mdy"),
        (["13/01/2020", "01/13/2020"], "'01/13/2020' on line 3"),
        (["2020-01-01 10:00", "2020-01-02 10:00Z"], "line 2, without an offset.*timezone"),
        (["2020-01-01", "2020-02-30"], "'2020-02-30' on line 3"),
        (["2020-01-01", "20-01-02"], "'20-01-02' on line 3"),
        (["2020-01-01 10:00", "2020-01-01 25:00"], "25:00' on line 3"),
        (["20200101", "20201301"], "'20201301' on line 3"),
        (["43831", "43832"], "excel"),
        (["1", "2"], "epoch unit"),
        (["1735686000000", "0"], "epoch unit"),
        (["2020-01-01 10:00 IST"], "'IST' names no one zone.*timezone="),
        (["2020-01-01 10:00 Mars/Olympus"], "names no one zone"),
    ],
)
def test_doubtful_times_are_refused(cells, message):
    with pytest.raises(InvalidInputError, match=f"'x' has.*{message}"):
        column(cells, time="x")


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("01/02/2020", {"date_order": "dmy"}, utc(2020, 2, 1)),
        ("01/02/2020", {"date_order": "mdy"}, utc(2020, 1, 2)),
        ("01/02/03", {"date_order": "ymd"}, utc(2001, 2, 3)),
        ("43831.5", {"time_format": "excel"}, utc(2020, 1, 1, 12)),
        ("01.02.2020", {"date_order": "mdy"}, utc(2020, 1, 2)),
        ("2020-07-01 16:00 IST", {"timezone": "Asia/Kolkata"}, utc(2020, 7, 1, 10, 30)),
        ("60", {"time_format": "s"}, utc(1970, 1, 1, 0, 1)),
        ("Jan-20", {"time_format": "%b-%y"}, utc(2020, 1, 31)),
        ("2020-07-01 16:00", {"timezone": "America/New_York"}, utc(2020, 7, 1, 20)),
        ("2020-07-01 16:00Z", {"timezone": "America/New_York"}, utc(2020, 7, 1, 16)),
        ("2020-07-01 16:00", {"known_after": "30m"}, utc(2020, 7, 1, 16, 30)),
    ],
)
def test_options_settle_times(cell, options, expected):
    assert column([cell], time="x", **options) == [expected]


def test_timezone_serves_only_the_rows_that_name_no_zone():
    cells = ["2020-07-01 16:00", "2020-07-02 16:00 CEST", "2020-07-03 16:00 Asia/Tokyo"]
    expected = [utc(2020, 7, 1, 20), utc(2020, 7, 2, 14), utc(2020, 7, 3, 7)]
    assert column(cells, time="x", timezone="America/New_York") == expected


def test_each_epoch_is_read_in_its_own_unit():
    cells = ["1735686000000", "1735689600000000", "1735693200"]
    assert column(cells, time="x") == [utc(2024, 12, 31, 23), utc(2025, 1, 1), utc(2025, 1, 1, 1)]
    with pytest.raises(InvalidInputError, match="line 3, where the unit changes from ms to us"):
        column(cells, time="x", time_format="us")


def test_an_hour_that_the_clocks_repeat_is_refused():
    with pytest.raises(InvalidInputError, match="clock change"):
        column(["2020-11-01 01:30"], time="x", timezone="America/New_York")


def test_another_column_settles_the_date_order():
    table = load("t,until\n01/02/2020,13/02/2020\n", time="t")
    assert table.frame.row(0) == (utc(2020, 2, 1), utc(2020, 2, 13))
    doubtful = load("t,x\n01/02/2020,1\n").column("t")
    assert doubtful.type == "text"
    assert "date_order" in doubtful.read_as


@pytest.mark.parametrize("time", ["<DATE>", "time", "<DATE>+<TIME>", "date time"])
def test_a_date_and_its_time_of_day_are_joined(time):
    table = load("<DATE>\t<TIME>\t<CLOSE>\n2024.01.02\t13:00:00\t1.1\n", time=time)
    assert table.frame.rows() == [(utc(2024, 1, 2, 13), 1.1)]


def test_frames_get_the_same_types_as_files():
    data = pa.table(
        {
            " t ": pa.array([date(1871, 1, 31), date(1871, 2, 28)]),
            "x": np.array([np.inf, 2], np.float32),
            "n": [1, None],
            "code": pa.array(["1", "2"]).dictionary_encode(),
            "empty": [None, None],
            "region": ["NA", None],
        }
    )
    table = from_frame(data, ReadOptions(time="T"))
    assert table.frame.row(0) == (utc(1871, 1, 31), None, 1.0, "1", None, "NA")
    assert [(c.type, c.missing) for c in table.columns] == [
        ("time", 0),
        ("number", 1),
        ("number", 1),
        ("text", 0),
        ("number", 2),
        ("text", 1),
    ]


def test_a_stray_in_json_is_named():
    with pytest.raises(InvalidInputError, match="'x' has 'halted' on row 2"):
        load(json.dumps([{"x": 1}, {"x": 2.5}, {"x": "halted"}])).column("x")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Date,Close,Adj Close,Volume\n2020-01-13,1,2,3\n", ("Date", None, "Adj Close", "Volume")),
        ("Tick,date,CLOSE,vol\n0700,2020-01-13,1,0.2\n", ("date", "Tick", "CLOSE", None)),
        ("DATE,VIXCLS\n2020-01-13,17.2\n", ("DATE", None, "VIXCLS", None)),
        (",a,b\n202001,1,2\n", ("column_1", None, None, None)),
        (
            "<DATE>,<TIME>,<CLOSE>,<TICKVOL>,<VOL>\n20240102,093000,1.1,167,0\n",
            ("<DATE>", None, "<CLOSE>", "<TICKVOL>"),
        ),
    ],
)
def test_a_market_files_usual_columns_are_found(body, expected):
    assert read_market_file(body.encode(), ReadOptions())[1] == MarketColumns(*expected)


def test_quoted_whole_numbers_are_codes_unless_the_fractions_are_quoted_too():
    row = '[{"close": %s, "volume": "4200", "code": "0700"}]'
    assert load(row % '"1.5"').frame.row(0) == (1.5, 4200, "0700")
    assert load(row % "1.5").frame.row(0) == (1.5, "4200", "0700")
