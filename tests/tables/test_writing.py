import csv
import io
import json

import numpy as np
import polars as pl
import pytest

from lookalike.tables import CSV, JSON, MEDIA_TYPES, write
from tests.tables.samples import load, utc

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "'=A1", "a,b\n=c", "plain"]


@pytest.mark.parametrize("media_type", MEDIA_TYPES)
def test_what_is_written_reads_back_exactly(media_type):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "t": [utc(1871 + 30 * at, 1, 1, 0, 0, 0, 250 * at) for at in range(7)],
            "=x": rng.normal(size=7) * 10.0 ** rng.integers(-300, 300, 7),
            "s": FORMULAS,
            "b": [True, False, None, True, True, True, True],
        }
    )
    assert load(write(frame, media_type), time="t").frame.equals(frame)


def test_json_has_plain_times_and_no_nan():
    frame = pl.DataFrame({"t": [utc(2008, 3, 12)] * 2, "x": [np.inf, np.nan]})
    assert json.loads(write(frame, JSON)) == [{"t": "2008-03-12T00:00:00Z", "x": None}] * 2


def test_no_csv_cell_is_a_formula():
    frame = pl.DataFrame({"=s": [*FORMULAS, "\t=A1", " =A1"], "x": -1.5, "list": [[1, 2]] * 9})
    rows = list(csv.reader(io.StringIO(write(frame, CSV).decode())))
    assert not any(row[0].lstrip().startswith(tuple("=+-@")) for row in rows)
    assert rows[1] == ["'=1+1", "-1.5", "[1,2]"]
