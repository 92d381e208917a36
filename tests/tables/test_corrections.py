import pytest

from lookalike.errors import ConflictError, InvalidInputError
from lookalike.specs.datasets import CellSelection, RowSelection
from lookalike.specs.validation import parse
from lookalike.tables import check_replacement, clear_cells, delete_rows
from tests.tables.samples import CLEAN, load

BODY = "t,e,x\n2020-01-01,A,0\n2020-01-01,7,1\n2020-01-02,A,2\n2020-01-02,7,\n2020-01-03,A,4\n"
PANEL = load(BODY, time="t", entity="e")


@pytest.mark.parametrize(
    ("selection", "rows"),
    [
        ({"at": "2020-01-02"}, [2, 3]),
        ({"at": ["2020-01-01", "2020-01-03"], "entity": "A"}, [0, 4]),
        ({"entity": 7}, [1, 3]),
        ({"start": "2020-01-02", "end": "2020-01-02"}, [2, 3]),
        ({"row": [4, 0]}, [0, 4]),
    ],
)
def test_selected_rows_are_deleted_or_cleared_in_a_copy(selection, rows):
    before = PANEL.frame.rows()
    deleted = delete_rows(PANEL, RowSelection(**selection))
    assert deleted.table.frame.rows() == [row for at, row in enumerate(before) if at not in rows]
    assert deleted.deleted == len(rows)
    cleared = clear_cells(PANEL, CellSelection(columns="X", **selection))
    assert cleared.table.frame["x"].is_null().arg_true().to_list() == sorted({3, *rows})
    assert cleared.cleared == len({*rows} - {3}) == cleared.table.column("x").missing - 1
    assert PANEL.frame.rows() == before


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({}, "which rows"),
        ({"at": ["2020-01-01", "2020-01-09"]}, "No row has at='2020-01-09"),
        ({"entity": "a"}, "No row has entity='a'"),
        ({"row": 5}, "No row has row='5'"),
        ({"at": "2020-01-03", "entity": "7"}, "No row meets"),
        ({"period": "2020-01"}, "no period column"),
        ({"start": "2020-01-01"}, "every row"),
    ],
)
def test_a_selection_that_misses_is_refused(selection, message):
    with pytest.raises(InvalidInputError, match=message):
        delete_rows(PANEL, parse(RowSelection, selection))


def test_a_key_cannot_be_cleared():
    with pytest.raises(InvalidInputError, match="needs its 'e'"):
        clear_cells(PANEL, CellSelection(columns=["x", "e"], row=0))


def test_a_replacement_keeps_the_timing():
    old = load(CLEAN, time="Date", known_after="16h")
    for options, remedy in (({}, "time=Date"), ({"time": "Date"}, "known_after=0s")):
        with pytest.raises(ConflictError, match=remedy):
            check_replacement(old.time, old.columns, load(CLEAN, **options))
    check_replacement(old.time, old.columns, load(CLEAN, time="Date", known_after="0s"))
