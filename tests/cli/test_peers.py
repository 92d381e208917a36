import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lookalike.peers import demo
from tests.cli.test_commands import run  # noqa: F401
from tests.peers.panels import at, study, untidy

FLAGS = (
    "panel.csv --features size,value,leverage --returns return --returns-timing trailing "
    "--window 8 --min-periods 4"
)


@pytest.fixture
def command(run):  # noqa: F811
    untidy().rename({"time": "Date", "entity": "Ticker"}).write_csv("panel.csv")
    return run


def test_peers_prints_and_writes_the_librarys_answer(command):
    fields = {"entities": ["SYN0004", "SYN0001"], "lags": {"size": 2}, "covariance": True}
    expected = at(untidy(), as_of="2001-10", **fields)
    line = f"peers {FLAGS} -k 3 --as-of 2001-10 --entities SYN0004,SYN0001 --lags size=2"
    status, out, _ = command(f"{line} --covariance matrix.csv --json")
    assert (status, json.loads(out)) == (0, json.loads(expected.json()))
    assert pl.read_csv("matrix.csv").columns == fields["entities"]
    assert (pl.read_csv("matrix.csv").to_numpy() == expected.covariance).all()
    _, out, _ = command(line)
    assert "time 'Date', entity 'Ticker'" in out
    for result in expected.frame.to_dicts():
        assert f"{result['mean']:+.2%}" in out
        assert ", ".join(peer["entity"] for peer in result["peers"]) in out


def test_peer_study_prints_and_writes_the_librarys_result(command):
    expected, line = study(untidy(), k=[3, 5]), f"peer-study {FLAGS} -k 3,5 --step 3 --horizon 4"
    status, out, _ = command(f"{line} --json --rows rows.parquet --report study.html")
    assert (status, json.loads(out)) == (0, expected.result.model_dump(mode="json"))
    assert_frame_equal(pl.read_parquet("rows.parquet"), expected.rows)
    assert expected.result.verdict.headline in Path("study.html").read_text("utf-8")
    _, out, _ = command(f"{line} --no-portfolios")
    assert f"{expected.result.r2_os['mean']['own']:+.3f}" in out
    assert "Sharpe" not in out


def test_the_demo_is_labelled_synthetic(command):
    assert demo.LABEL in command("peers --demo --json")[2]
    assert command("peer-study --demo --report demo.html")[0] == 0
    assert demo.LABEL in Path("demo.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("peers panel.csv --features size --returns return", "Give --returns-timing"),
        ("peers panel.csv --demo", "either a FILE or --demo"),
        (f"peers {FLAGS} --lags size", "has no '='"),
        (f"peers {FLAGS} --covariance panel.csv", "would replace the data"),
        (f"peer-study {FLAGS} -k 3,many", "valid integer"),
        (f"peer-study {FLAGS} --report absent/study.html", "cannot be written"),
    ],
)
def test_a_mistake_is_one_line(command, line, said):
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert said in err
