import json
import random
from datetime import date, time

import pytest

from lookalike.errors import InvalidInputError
from tests.tables.samples import BODY, CLEAN, HEADER, LINES, ROWS, SAME, SHEET, load, utc, workbook


@pytest.mark.parametrize("kind", SAME)
def test_every_way_of_saving_gives_the_same_rows(kind):
    table = load(SAME[kind], time="Date")
    assert table.frame.select("Date", "Close", "Volume").rows() == ROWS
    assert table.frame.width == 3


@pytest.mark.parametrize("kind", SAME)
def test_no_way_of_saving_needs_a_time_column_to_find_the_rows(kind):
    assert load(SAME[kind]).frame["Close"].to_list() == [1234.5, 1240.25, -0.5]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("[]", "no rows"),
        (BODY, "no header.*names="),
        (CLEAN + "2020-02-04,1\n", "2 cells on line 5"),
        (CLEAN + "2020-02-0", "1 cells on line 5"),
        (CLEAN + "2020-02-04,1,234.5,7\n", "4 cells on line 5"),
        (CLEAN + '2020-02-04,"1,2\n2020-02-05,1,2\n', "line 5.*quotes"),
        (CLEAN + ",1,2\n", "'Date' is empty on line 5"),
        (CLEAN + LINES[0] + "1", "2020-01-13T00:00:00Z is on line 2 and again on line 5"),
        (CLEAN.replace("2020-01-13", "soon"), "'soon' on line 2"),
        (CLEAN.replace("Volume", "Close"), "More than one column is named 'Close'"),
        (CLEAN.replace("Date", "Dates"), "did you mean 'Dates'"),
        ("<!DOCTYPE html><p>Too many requests", "web page"),
        ('[{"Date": "2020-01-13", "x": [1]}]', "'x' holds lists"),
        ('[{"Date": "2020-01-13"', "not valid JSON"),
        (SAME["parquet"][:-9], "Parquet file is damaged"),
        (SAME["gzip"][:-9], "gzip file is damaged"),
        (SAME["xlsx"][:-99], "xlsx file is damaged"),
        (workbook(A=SHEET, B=SHEET), "'A', 'B'.*table=2"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "binary",
)
def test_errors_name_the_cause(body, message):
    with pytest.raises(InvalidInputError, match=message):
        load(body, time="Date")


def long_file(at=None, line=""):
    lines = [f"T{i},{i}.5,{i}" for i in range(3000)]
    if at is not None:
        lines.insert(at, line)
    return "id,x,y\n" + "\n".join(lines) + "\n"


@pytest.mark.parametrize("line", ["", "  ", ",,"])
def test_blank_rows_far_down_are_skipped(line):
    assert load(long_file(2500, line)).frame.equals(load(long_file()).frame)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("U,1.5", "2 cells on line 2502"),
        ("U,1.5,2,3", "4 cells on line 2502"),
        ("U,halted,2", "'x' has 'halted' on line 2502"),
        ('"U,1.5,2', "line 2502"),
    ],
)
def test_faults_far_down_are_named_with_their_line(line, message):
    with pytest.raises(InvalidInputError, match=message):
        load(long_file(2500, line)).column("x")


def test_lines_are_counted_through_cells_that_span_lines():
    with pytest.raises(InvalidInputError, match="'halted' on line 3004"):
        load(long_file(2500, '"U\nV",1.5,2') + "W,halted,1\n").column("x")


def test_a_file_of_several_tables_needs_a_choice():
    body = (
        "Missing data are indicated by -99.99 or -999.\n\n  Monthly\n,Food ,Soda\n"
        "192607,  0.09, -99.99\n192608,  2.71, 1.5\n\n\n  Annual\n,Food,Soda\n"
        "  1927, -999, 4.5\n\nCopyright 2020\n"
    )
    with pytest.raises(InvalidInputError, match=r"line 5 .'Monthly'., 11 .'Annual'.*table=2"):
        load(body, time="column_1")
    assert load(body, time="column_1", table=1).frame.rows() == [
        (utc(1926, 7, 31), 0.09, None),
        (utc(1926, 8, 31), 2.71, 1.5),
    ]
    assert load(body, time="date", table=2).frame.rows() == [(utc(1927, 12, 31), None, 4.5)]


@pytest.mark.parametrize("text", ["plain", "},{"])
def test_a_long_json_list_is_read_whole(text):
    rows = [{"s": text + "x" * 200, "n": at} for at in range(12_000)]
    assert load(json.dumps(rows)).frame.to_dicts() == rows
    with pytest.raises(InvalidInputError, match="not valid JSON"):
        load(json.dumps(rows)[:-1] + ",]")


def test_skipped_lines_are_reported():
    assert load("Prices\n" + SAME["total"]).notes == (
        "Title or extra header lines skipped: 1.",
        "Footer lines skipped: 1, from line 6.",
    )


def test_names_are_given_to_a_file_without_a_header():
    assert load(BODY, names="t, c, v", time="t").frame.rows() == ROWS
    assert load("a,1\nb,2\n", names="k,x").frame.rows() == [("a", 1), ("b", 2)]
    assert load("a,b\nc,d\n", names="k,x", header=False).frame.height == 2


def test_names_may_be_numbers():
    assert load("Date,1,2\n2020-01-13,0.5,0.7\n").frame.columns == ["Date", "1", "2"]
    assert load("0,1\n0.5,0.7\n", header=True).frame.to_dicts() == [{"0": 0.5, "1": 0.7}]


def test_a_header_for_several_tickers_joins_its_rows():
    table = load("Price,Close,Close,Low,Low\nTicker,A,B,A,B\nDate,,,,\n2020-01-13,1,2,3,4\n")
    assert table.frame.columns == ["Date", "Close A", "Close B", "Low A", "Low B"]


def test_a_sparse_first_or_last_row_is_a_row():
    table = load("id,x,y,z\nA,,,\nB,1,2,3\nTOTAL,4,5,6\nC,,,\n", entity="id")
    assert table.frame["id"].to_list() == ["A", "B", "TOTAL", "C"]


def test_windows_text_keeps_its_letters():
    body = "name,x\nSociété Générale,1\nHermès,2\n"
    assert load(body.encode("cp1252")).frame["name"].to_list() == ["Société Générale", "Hermès"]
    assert "cp1252" in load(body.encode("cp1252")).notes[0]
    assert load("name,x\nЩит,1\n".encode("cp1251"), encoding="cp1251").frame[0, 0] == "Щит"


def test_a_workbook_keeps_digits_codes_and_times_of_day():
    rows = [["Date", "Time", "id", "x"], [date(2020, 1, 2), time(9, 30), "0700", 1.234567891e-12]]
    table = load(workbook(A=SHEET, B=rows), time="Date", table=2)
    assert table.frame.rows() == [(utc(2020, 1, 2, 9, 30), "0700", 1.234567891e-12)]


@pytest.mark.parametrize("columns", ["x,label", "label,x", "x,y", "label,x,other,y"])
@pytest.mark.parametrize("at", [0, 2, 4])
def test_a_stray_word_is_never_taken_for_a_header_or_footer(columns, at):
    rows = [{"x": f"{i}.5", "y": str(i), "label": "up", "other": "a"} for i in range(5)]
    rows[at]["x"] = "oops"
    lines = [",".join(row[name] for name in columns.split(",")) for row in rows]
    with pytest.raises(InvalidInputError, match=f"'x' has 'oops' on line {at + 2}"):
        load("\n".join([columns, *lines])).column("x")


def test_random_sparse_tables_keep_every_row():
    rng = random.Random(0)
    for _ in range(300):
        kinds = rng.choices([("up", "down"), (1.5, -2.0, 30.0)], k=rng.randint(2, 6))
        rows = [tuple(rng.choice([*kind, None, None]) for kind in kinds) for _ in range(6)]
        rows = [row for row in rows if any(row)]
        lines = [",".join(str(cell or "") for cell in row) for row in rows]
        body = "\n".join([",".join("abcdef"[: len(kinds)]), *lines])
        assert load(body).frame.rows() == rows, body


@pytest.mark.parametrize("codec", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("shift", range(3))
def test_the_encoding_is_told_from_the_first_letters_however_late(codec, shift):
    names = ["x" * (1 + shift), *["plain" * 20] * 6000, *["é€" * 50] * 6000]
    body = "".join(f"{name},1\n" for name in names)
    assert load(f"name,n\n{body}".encode(codec)).frame["name"].to_list() == names
