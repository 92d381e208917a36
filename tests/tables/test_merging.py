import random
from datetime import date, timedelta

import polars as pl
import pytest

from lookalike.errors import ConflictError, InvalidInputError
from lookalike.specs.datasets import ColumnInfo, ReadOptions
from lookalike.tables import CSV, MEDIA_TYPES, Table, apply, from_frame, merge, write
from tests.tables.samples import CLEAN, ROWS, load, utc


def append(stored, body, overwrite=False):
    return merge(stored, load(body, like=stored), overwrite)


def test_resending_changes_nothing_and_a_late_label_fills_its_cell():
    stored = load(CLEAN, time="Date")
    again = append(stored, CLEAN)
    assert (again.added, again.changed, again.unchanged, again.delta.height) == (0, 0, 3, 0)
    late = append(stored, "date,volume\n2020-01-14,7\n2020-01-13,\n2020-01-01,1\n")
    assert (late.added, late.changed, late.unchanged) == (1, 1, 1)
    assert late.table.frame["Volume"].to_list() == [1e6, 7, 2500, 1]
    assert [c.missing for c in late.table.columns] == [0, 1, 0]
    assert stored.frame.rows() == ROWS


def test_changing_a_value_needs_overwrite():
    stored, body = load(CLEAN, time="Date"), "Date,Close\n2020-01-14,9\n"
    with pytest.raises(ConflictError, match=r"2020-01-14.*'Close' = '1240.25'.*overwrite=true"):
        append(stored, body)
    assert append(stored, body, overwrite=True).table.frame["Close"][1] == 9


def test_an_untimed_table_takes_every_row():
    assert append(load(CLEAN), CLEAN).table.frame.rows() == ROWS * 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Date,Clse\n2021-01-01,1\n", "cannot add columns.*did you mean 'Close'"),
        ("Close,Volume\n1,2\n", "lack the dataset's column 'Date'"),
        ("Date,Close\n2021-01-01,up\n", "'up' on line 2"),
        ("Date,Close,close\n2021-01-01,1,2\n", "More than one column"),
        ("Date,Close\n2021-01-01,1\n2021-01-01,2\n", "Duplicate"),
    ],
)
def test_bad_appends_are_refused(body, message):
    with pytest.raises(InvalidInputError, match=message):
        append(load(CLEAN, time="Date"), body)


def test_an_append_inherits_conventions_through_json():
    first = load(
        "Date;Time;p;v;code\n13/01/2020;10:00;1,5;7;0700\n",
        time="Date",
        known_after="30m",
        timezone="Europe/Berlin",
        missing="-1",
    )
    columns = tuple(ColumnInfo.model_validate_json(c.model_dump_json()) for c in first.columns)
    stored = Table(first.frame, first.time, first.entity, columns)
    rows = load("Date;Time;p;v;code\n01/02/2020;10:00;-1;1.234;5\n", like=stored).frame
    assert rows.row(0) == (utc(2020, 2, 1, 9, 30), None, 1234, "5")
    rows = load('[{"Date": "2020-02-03T10:00Z", "v": 1.234}]', like=stored).frame
    assert rows.row(0) == (utc(2020, 2, 3, 10, 30), None, 1.234, None)


def test_an_inherited_decimal_comma_does_not_multiply_a_plain_csv_by_a_thousand():
    with pytest.raises(InvalidInputError, match="decimal="):
        load("id,x\nb,1.234\n", like=load("id;x\na;1,5\n"))


def test_an_inherited_date_order_only_settles_doubt():
    stored = load("t,x\n13/01/2020,1\n", time="t")
    assert load("t,x\n01/14/2020,1\n", like=stored).frame[0, 0] == utc(2020, 1, 14)
    with pytest.raises(InvalidInputError, match="date_order"):
        load("t,x\n01/02/2020,1\n", like=load("t,x\n2020-01-13,1\n", time="t"))


def test_random_appends_match_a_dictionary_and_replay():
    rng = random.Random(0)

    def rows():
        keys = rng.sample([(utc(1969, 12, d), e) for d in range(1, 20) for e in "ABC"], 4)
        return [(*key, rng.choice([None, 1.0, 2.0]), rng.choice([None, "u", "d"])) for key in keys]

    def table(rows, like=None):
        frame = pl.DataFrame(rows, ["t", "e", "x", "s"], orient="row")
        return from_frame(frame, ReadOptions(time="t", entity="e", text="s"), like)

    start = rows()
    first = stored = table(start)
    expected, deltas = {row[:2]: row for row in start}, []
    for _ in range(60):
        incoming = rows()
        result = merge(stored, table(incoming, stored), overwrite=True)
        for row in incoming:
            old = expected.get(row[:2], row)
            expected[row[:2]] = tuple(o if n is None else n for o, n in zip(old, row, strict=True))
        stored = result.table
        deltas.append(result.delta)
        assert stored.frame.rows() == list(expected.values())
    assert first.frame.rows() == start
    assert apply(first, deltas).frame.equals(stored.frame)
    assert apply(first, pl.concat(deltas)).columns == stored.columns


def test_one_row_appends_do_not_fragment_the_frame():
    stored = load(CLEAN, time="Date")
    for day in range(500):
        row = pl.DataFrame({"Date": [utc(2021, 1, 1) + timedelta(day)], "Close": [day]})
        stored = merge(stored, from_frame(row, ReadOptions(), stored)).table
    assert stored.frame["Close"].to_list()[3:] == list(range(500))
    assert max(stored.frame.n_chunks("all")) <= 10


DAILY = "time,x,y\n2020-01-01,1,\n2020-01-02,2,\n2020-01-03,3,\n"
HOURLY_PANEL = {"time": "t", "entity": "e", "known_after": "1h"}
HALF_HOURS = "time,x,y\n2020-01-01 00:00,1,\n2020-01-01 00:30,2,\n2020-01-01 01:00,3,\n"


@pytest.mark.parametrize(
    ("body", "span", "sent"),
    [
        (DAILY, "16h", pl.all()),
        (DAILY, "16h", pl.col("time", "y").last()),
        (HALF_HOURS, "30m", pl.all()),
    ],
)
def test_downloaded_rows_are_not_shifted_a_second_time(body, span, sent):
    stored = load(body, time="time", known_after=span)
    labelled = stored.frame.with_columns(y=7.0).select(sent)
    for options in (ReadOptions(), ReadOptions(known_after="0s")):
        merged = merge(stored, from_frame(labelled, options, stored))
        assert (merged.added, merged.changed) == (0, labelled.height)


@pytest.mark.parametrize("media_type", MEDIA_TYPES)
@pytest.mark.parametrize(
    ("stamps", "options"),
    [
        (["2021-11-05", "2021-11-06", "2021-11-07", "2021-11-08"], {"known_after": span, **zone})
        for span in ("1d", "16h", "20h")
        for zone in ({}, {"timezone": "America/New_York"}, {"timezone": "Europe/Berlin"})
    ]
    + [
        ([f"2021-11-05 1{hour}:00{zone}" for hour in range(4)], {"known_after": "1h"})
        for zone in ("", "Z", "-04:00")
    ]
    + [([f"2021-0{month}-01" for month in range(1, 5)], {"known_after": "1mo"})],
)
def test_a_downloaded_row_changes_nothing_and_blocks_no_bar(stamps, options, media_type):
    lines = ["time,x", *(f"{stamp},{at}.5" for at, stamp in enumerate(stamps))]
    stored = load("\n".join(lines[:-1]), time="time", **options)
    for rows in (stored.frame, stored.frame.tail(1), stored.frame.head(1)):
        merged = append(stored, write(rows, media_type))
        assert (merged.added, merged.changed, merged.unchanged) == (0, 0, rows.height)
    whole = load("\n".join(lines), time="time", **options)
    for sent in (lines, [lines[0], lines[-1]]):
        assert append(stored, "\n".join(sent)).table.frame.equals(whole.frame)


@pytest.mark.parametrize("zone", ["", "-04:00"])
def test_hourly_bars_may_begin_with_one_at_midnight(zone):
    stored = load(f"t,x\n2020-06-01 00:00{zone},0\n", time="t", known_after="1h")
    for hour in (1, 2, 3):
        stored = append(stored, f"t,x\n2020-06-01 0{hour}:00{zone},{hour}\n").table
    assert stored.frame["t"].dt.hour().to_list() == [hour + 4 * bool(zone) for hour in (1, 2, 3, 4)]


def test_one_flat_bar_among_a_panels_new_ones_is_no_download():
    stored = load("t,e,x\n2020-01-01T10:00Z,A,1\n2020-01-01T10:00Z,B,2\n", **HOURLY_PANEL)
    assert append(stored, "t,e,x\n2020-01-01T11:00Z,A,1\n2020-01-01T11:00Z,B,3\n").added == 2


def test_downloaded_rows_mixed_with_new_ones_are_refused():
    stored = load(HALF_HOURS, time="time", known_after="30m")
    with pytest.raises(InvalidInputError, match="known_after=0s"):
        append(stored, write(stored.frame, CSV) + b"2020-01-01T02:00:00Z,4,\n")


def test_a_leap_into_the_future_is_refused_but_a_months_end_is_not():
    stored, soon = load(CLEAN, time="Date"), date.today() + timedelta(days=30)
    assert append(stored, f"Date,Close\n{soon},1\n").added == 1
    for like, body in ((stored, "Date,Close\n2281-01-05,1\n"), (None, CLEAN + "2281-01-05,1,2\n")):
        with pytest.raises(InvalidInputError, match=r"2281-01-05 on line \d.*future"):
            load(body, like=like, time="Date")
    simulated = load("t,x\n2281-01-01,1\n2281-01-02,1\n2281-01-03,1\n", time="t")
    assert append(simulated, "t,x\n2281-01-04,1\n").added == 1


def test_an_append_adds_columns_only_when_told_to():
    stored = load(CLEAN, time="Date")
    rows = load("Date,Rating,Close\n2020-01-14,buy,\n2020-03-02,hold,7\n", like=stored)
    with pytest.raises(InvalidInputError, match="add_columns=true"):
        merge(stored, rows)
    merged = merge(stored, rows, add_columns=True)
    assert (merged.added, merged.changed) == (1, 1)
    assert merged.table.frame["Rating"].to_list() == [None, "buy", None, "hold"]
    assert (merged.table.column("rating").missing, stored.frame.rows()) == (2, ROWS)


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("time,x\n2020-01-01 01:30,3\n", (1, 0)),
        ("time,x\n2020-01-01 01:00,3\n2020-01-01 01:30,3\n", (1, 0)),
        ("time,y\n2020-01-01 00:30,8\n2020-01-01 01:00,9\n", (0, 2)),
    ],
)
def test_flat_bars_and_late_labels_are_not_taken_for_downloaded_rows(body, counts):
    merged = append(load(HALF_HOURS, time="time", known_after="30m"), body)
    assert (merged.added, merged.changed) == counts


def test_words_for_a_column_that_was_created_empty_get_the_remedy():
    with pytest.raises(InvalidInputError, match="replace=true"):
        append(load(DAILY, time="time"), "time,y\n2020-01-01,up\n")
