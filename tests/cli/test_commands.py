import json
import socket

import numba
import polars as pl
import pytest

from lookalike import Model
from lookalike.cli import compiling, main
from lookalike.cli.options import READ_FLAGS
from lookalike.specs.datasets import ReadOptions
from tests.bars import STATES, bars


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a directory that holds bars.csv; gives status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    bars().write_csv("bars.csv")

    def command(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        return stop.value.code, out, err.replace(compiling._NOTICE + "\n", "")

    return command


def test_forecast_says_what_it_took_and_prints_the_models_answer(run):
    model = Model(**STATES).fit(bars(), time="Date")
    status, out, _ = run("forecast bars.csv --horizon 5 -k 7")
    assert status == 0
    assert "time 'Date', price 'Close', volume 'Volume'" in out
    [result] = model.predict().to_dicts()
    assert f"{result['prediction']:+.2%}" in out
    assert f"{result['quantile_0.1']:+.2%} to {result['quantile_0.9']:+.2%}" in out
    assert all(f"{time:%Y-%m-%d}" in out for time in model.neighbors()["time"])


@pytest.mark.parametrize(("days", "features"), [(40, 2), (252, 6), (600, 9)])
def test_as_of_gives_what_the_file_gave_on_that_day(run, days, features):
    bars().with_columns(Volume=pl.when(pl.int_range(700) < 600).then("Volume")).write_csv("all.csv")
    bars().head(days).write_csv("then.csv")
    then = json.loads(run("forecast then.csv --horizon 5 --json")[1])
    now = json.loads(
        run(f"forecast all.csv --horizon 5 --json --as-of {bars()['Date'][days - 1]}")[1]
    )
    assert len(now["features"]) == features
    assert now["results"] == then["results"]
    assert len(now["results"][0]["neighbors"]) == now["k"]
    assert json.loads(run("forecast all.csv --horizon 5 --json")[1])["columns"]["volume"] is None


def test_holidays_listed_without_a_price_are_not_bars(run):
    holiday = pl.int_range(700) % 7 == 1
    bars().with_columns(Close=pl.when(~holiday).then("Close")).write_csv("listed.csv")
    bars().filter(~holiday).write_csv("clean.csv")
    listed, clean = (
        json.loads(run(f"forecast {name}.csv --horizon 5 --json")[1])
        for name in ("listed", "clean")
    )
    assert (listed["rows"], listed["notes"]) == (700, ["Rows without a price, left out: 100."])
    assert listed["results"][0]["prediction"] == clean["results"][0]["prediction"]
    nearest = listed["results"][0]["neighbors"][0]
    assert nearest["time"].startswith(str(bars()["Date"][nearest["row"]]))


@pytest.mark.parametrize("target", ["return", "volatility", "direction"])
def test_a_panel_gets_a_line_per_entity(run, target):
    parts = [bars(seed=seed).with_columns(Ticker=pl.lit(f"T{seed}")) for seed in range(2)]
    pl.concat([*parts, bars().tail(1).with_columns(Ticker=pl.lit("NEW"))]).write_csv("panel.csv")
    out = run(f"forecast panel.csv --horizon 5 --target {target}")[1]
    assert {"T0", "T1", "NEW:"} <= {line.split()[0] for line in out.splitlines() if line}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("forecast bars.csv", "--horizon"),
        ("forecast bars.csv --horizon 0", "horizon"),
        ("forecast bars.csv --horizon soon", "--horizon"),
        ("forecast bars.csv --horizn 5", "--horizn"),
        ("forecast none.csv --horizon 5", "none.csv"),
        ("forecast bars.csv --horizon 5 --price Cose", "'Close'"),
        ("forecast bars.csv --horizon 5 --k 100000", "k=100"),
        ("forecast bars.csv --horizon 5 --as-of soon", "'soon'"),
        ("forecast bars.csv --horizon 5 --as-of 2015-01-03", "no forecast"),
        ("forecast bars.csv --horizon 5 --as-of 1900-01-01", "2015-01-01"),
        ("forecast bars.csv --horizon 5 --date-order myd", "date_order"),
        ("serve --engine tpu", "--engine"),
        ("serve --engine simd --device cuda", "CPU only"),
        ("serve --data-dir bars.csv", "data directory"),
        ("backup copy", "not a data directory"),
    ],
)
def test_an_error_is_one_line_that_names_the_cause(run, line, cause):
    status, out, err = run(line)
    assert (status != 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err


def test_a_taken_port_or_directory_stops_the_server_with_one_line(run, server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("LOOKALIKE_PORT", str(taken.getsockname()[1]))
        assert "Cannot listen" in run("serve --device cpu")[2]
        assert "Another server" in run("serve --data-dir data")[2]
    assert run("backup copy --data-dir data")[0] == 0


def test_every_read_option_has_a_flag():
    assert READ_FLAGS.keys() == ReadOptions.model_fields.keys()


def test_compiling_is_announced_once_and_only_when_it_happens(capsys):
    double = numba.njit(lambda value: 2 * value)
    with compiling.announced():
        assert (double(1), double(1.5)) == (2, 3)
    assert capsys.readouterr().err.count("Compiling") == 1
    with compiling.announced():
        double(2)
    assert capsys.readouterr().err == ""
