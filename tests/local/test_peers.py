import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from lookalike import Peers
from lookalike.errors import InvalidInputError, NotFoundError
from tests.peers.panels import KEYS, SPEC, at, study, untidy

FRAME = untidy()


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (pl.DataFrame, pl.DataFrame),
        (pl.DataFrame.to_pandas, pd.DataFrame),
        (pl.DataFrame.to_arrow, pa.Table),
    ],
)
def test_results_are_the_kind_of_frame_given(convert, kind):
    peers, expected = Peers(**SPEC).fit(convert(FRAME), **KEYS), at(FRAME, covariance=True)
    results = (
        peers.estimates(),
        peers.neighbors(),
        peers.covariance(),
        peers.study(step=3, horizon=4).rows,
    )
    assert all(isinstance(result, kind) for result in results)
    estimates, neighbors, covariance, rows = map(pl.DataFrame, results)
    assert_frame_equal(estimates.drop("reason"), expected.frame.drop("peers", "reason"))
    assert neighbors["peer"].to_list() == [
        p["entity"] for ps in expected.frame["peers"] for p in ps
    ]
    assert covariance.columns == estimates["entity"].to_list()
    assert (covariance.to_numpy() == expected.covariance).all()
    assert_frame_equal(rows.drop("time"), study(FRAME).rows.drop("time"))
    assert peers.summary() == expected.summary


def test_a_file_and_a_pandas_index_serve_as_well(tmp_path):
    FRAME.write_csv(tmp_path / "panel.csv")
    expected = Peers(**SPEC).fit(FRAME, **KEYS).estimates(as_of="2001-06")
    from_file = Peers(**SPEC).fit(tmp_path / "panel.csv", **KEYS)
    assert_frame_equal(from_file.estimates(as_of="2001-06"), expected)
    indexed = Peers(**SPEC, output="polars").fit(FRAME.to_pandas().set_index(["entity", "time"]))
    assert_frame_equal(indexed.estimates(as_of=pd.Timestamp("2001-07-15")), expected)


def test_the_covariance_is_labelled_and_has_no_gaps():
    peers = Peers(**SPEC, within="sector").fit(FRAME.to_pandas(), **KEYS)
    estimates = peers.estimates(as_of="2001-09").set_index("entity")
    known, matrix = estimates["mean"].notna(), peers.covariance(as_of="2001-09")
    assert list(matrix.index) == list(matrix.columns) == list(estimates.index[known])
    chosen = matrix.index[[5, 2]]
    np.testing.assert_allclose(
        peers.covariance(as_of="2001-09", entities=chosen), matrix.loc[chosen, chosen]
    )
    with pytest.raises(InvalidInputError, match=r"has no covariance\. Its `within` cell is empty"):
        peers.covariance(as_of="2001-09", entities=estimates.index)


def test_mistakes_are_explained():
    with pytest.raises(NotFoundError, match="call fit first"):
        Peers(**SPEC).estimates()
    with pytest.raises(InvalidInputError, match="Give `returns_timing`"):
        Peers(features=["size"], returns="return")
    with pytest.raises(InvalidInputError, match="need a panel"):
        Peers(**SPEC).fit(FRAME.unique("time").drop("entity"))


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "peers.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    weights, covariance = pd.Series(names["weights"]), names["covariance"]
    assert list(weights.index) == list(covariance.index)
    assert weights.sum() == pytest.approx(1)
    assert weights @ covariance @ weights < covariance.to_numpy().mean()
    assert (tmp_path / "study.html").exists()


def test_peers_load_no_server_charts_or_faiss():
    code = "import sys, lookalike.local.peers; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {"fastapi", "plotly", "faiss", "sklearn"}.isdisjoint(loaded.stdout.split())
