import json
import re
import socket
from datetime import date

import numba
import numpy as np
import polars as pl
import pytest

from lookalike import Model
from lookalike.cli import advice, compiling, main
from lookalike.cli.options import MODEL_FLAGS, PEER_FLAGS, READ_FLAGS, STATE_FLAGS
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec, States
from lookalike.specs.peers import PeerSpec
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
    assert "% range" not in out
    shown = [date.fromisoformat(day) for day in re.findall(r"^  ([\d-]{10}) ", out, re.MULTILINE)]
    assert shown[0] == model.neighbors()["time"][0]
    assert set(shown) < set(model.neighbors()["time"])
    assert np.diff(sorted(shown)).min().days >= 21


def test_the_default_shows_its_range_its_analogues_and_its_trust(run):
    frame = bars().with_columns(High=pl.col("Close") * 1.01, Low=pl.col("Close") * 0.99)
    frame.write_csv("ranges.csv")
    states = {"price": "Close", "high": "High", "low": "Low"}
    [result] = Model(states=states, horizon=5).fit(frame).predict().to_dicts()
    out = re.sub(" +", " ", run("forecast ranges.csv --horizon 5")[1])
    assert "price 'Close', high 'High', low 'Low'." in out
    assert f"80% range {result['quantile_0.1']:+.2%} to {result['quantile_0.9']:+.2%}" in out
    assert f"Mean of worst 10% {result['shortfall_0.1']:+.2%}" in out
    assert f"They alone say {result['analogues']:+.2%}" in out
    assert f"Trust {result['trust']:.0%} in them" in out
    assert run("forecast ranges.csv --horizon 5 --high none") == run(
        "forecast bars.csv --horizon 5"
    )


@pytest.mark.parametrize("flags", ["", "-k 7"])
def test_a_direction_stands_beside_its_base_rate(run, flags):
    out = run(f"forecast bars.csv --horizon 1 --target direction {flags}")[1]
    rate = float(re.search(r"Base rates .*up (\d+)%", out)[1])
    assert rate == pytest.approx(100 * (bars()["Close"].diff() > 0).mean(), abs=2)


@pytest.mark.parametrize(
    ("days", "method", "features"),
    [(40, "plain", 2), (252, "plain", 6), (600, "plain", 9), (252, "calibrated", 6)],
)
def test_as_of_gives_what_the_file_gave_on_that_day(run, days, method, features):
    bars().with_columns(Volume=pl.when(pl.int_range(700) < 600).then("Volume")).write_csv("all.csv")
    bars().head(days).write_csv("then.csv")
    flags = f"--horizon 5 --method {method} --json"
    then = json.loads(run(f"forecast then.csv {flags}")[1])
    now = json.loads(run(f"forecast all.csv {flags} --as-of {bars()['Date'][days - 1]}")[1])
    assert len(now["features"]) == features
    assert now["results"] == then["results"]
    assert len(now["results"][0]["neighbors"]) == now["results"][0]["k_used"]
    assert json.loads(run(f"forecast all.csv {flags}")[1])["columns"]["volume"] is None


def test_a_split_after_as_of_needs_no_question(run):
    split = pl.col("Close") / pl.when(pl.int_range(700) < 600).then(1).otherwise(4)
    bars().with_columns(split).write_csv("split.csv")
    flags = f"--horizon 5 --as-of {bars()['Date'][599]}"
    assert run(f"forecast split.csv {flags}") == run(f"forecast bars.csv {flags}")
    assert "--jumps" in run("forecast split.csv --horizon 5")[2]


def test_episodes_keep_the_calibrated_default_features(run):
    features = [
        json.loads(run(f"forecast bars.csv --horizon 5 --json {flag}")[1])["features"]
        for flag in ("", "--episodes 1mo")
    ]
    assert features[0] == features[1]


def test_a_join_that_no_feature_uses_is_pointed_out(run):
    bars().select("Date", rate="Close").write_csv("rates.csv")
    command = "forecast bars.csv --horizon 5 --join rates.csv"
    assert "name those in --features" in run(command)[1]
    assert "joined column" not in run(f"{command} --features rate")[1]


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
        ("forecast bars.csv --horizon 5 --date-order myd", "--date-order: "),
        ("serve --engine tpu", "--engine"),
        ("serve --engine simd --device cuda", "CPU only"),
        ("serve --data-dir bars.csv", "data directory"),
        ("backup copy", "name a data directory"),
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
    assert run("restore copy --data-dir again")[1] == "Restored copy to again\n"
    assert run("restore copy --data-dir data")[0] == 1


def test_every_field_that_a_message_may_name_has_a_flag():
    assert READ_FLAGS.keys() == ReadOptions.model_fields.keys()
    assert PEER_FLAGS.keys() ^ PeerSpec.model_fields.keys() == {"join", "joins"}
    assert STATE_FLAGS.keys() == States.model_fields.keys()
    unflagged = ModelSpec.model_fields.keys() - MODEL_FLAGS.keys()
    assert unflagged == {"dataset", "states", "missing", "joins"}


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("give `target_timing`: 'forward'", "give --target-timing: 'forward'"),
        ("give `states.volume`.", "give --volume."),
        ("set `missing` to 'median'", "set --incomplete to 'median'"),
        ("give decimal=',' or missing=NA", "give --decimal ',' or --missing NA"),
        (
            "There is no column 'table=1 `time`'; a row's `time`",
            "There is no column 'table=1 `time`'; a row's --time",
        ),
        ("k=5 needs `queries`", "k=5 needs `queries`"),
    ],
)
def test_messages_name_the_commands_own_flags(message, shown):
    advice.flags.set({*MODEL_FLAGS, *READ_FLAGS})
    assert advice.as_flags(message) == shown


def test_forecast_takes_the_model_flags_of_backtest(run):
    frame = bars().with_columns(Move=pl.col("Close").pct_change())
    frame.write_csv("own.csv")
    spec = {"features": ["Close", "Volume"], "target": "Move", "target_timing": "trailing"}
    spec |= {
        "horizon": 1,
        "k": 9,
        "lags": {"Volume": 2},
        "window": "1y",
        "matrix": [[2, 1], [1, 2]],
    }
    model = Model(**spec, feature_weights={"Close": 2}, quantiles=[0.25, 0.75]).fit(
        frame, time="Date"
    )
    flags = (
        "own.csv --features Close,Volume --target Move --target-timing trailing --horizon 1 -k 9 "
        "--lags Volume=2 --window 1y --matrix 2,1;1,2 --feature-weights Close=2 --quantiles .25,.75"
    )
    [result] = json.loads(run(f"forecast {flags} --json")[1])["results"]
    assert result["prediction"] == model.predict()["prediction"][0]
    assert json.loads(run(f"backtest {flags} --json")[1])["rmse"] == model.backtest().result.rmse
    out = run(f"forecast {flags}")[1]
    assert f"{model.summary.live_rows} of 700 rows can be neighbours; 2 lack a feature" in out
    assert "only from the last 1y of history" in out


@pytest.mark.parametrize("flags", ["", "-k 7"])
def test_several_outcomes_get_a_line_each(run, flags):
    spec = STATES | {"horizon": [1, 5], "target": ["forward_return", "forward_volatility"]}
    expected = Model(**spec | {"k": 7 if flags else None}).fit(bars()).predict()
    line = f"bars.csv --horizon 1,5 --target return,volatility {flags}"
    out = re.sub(" +", " ", run(f"forecast {line}")[1])
    assert f"return next 5 days {expected['prediction'][1]:+.2%}" in out
    assert f"volatility next day {expected['prediction'][2]:.2%} a day" in out
    assert len(json.loads(run(f"backtest {line} --json")[1])["outcomes"]) == 4
    assert "Base rates" in run(f"forecast bars.csv --horizon 1,5 --target direction {flags}")[1]


def test_bars_are_called_what_they_are(run):
    bars().filter(pl.col("Date").dt.weekday() < 6).write_csv("stock.csv")
    out = run("forecast stock.csv --horizon 21 -k 7 --target volatility")[1]
    daily, yearly = map(float, re.search(r"([\d.]+)% a day, (\d+)% a year", out).groups())
    assert yearly == pytest.approx(daily * 252**0.5, abs=0.6)
    assert "Next 21 trading days after 2016-11-30" in out
    assert "--horizon 30 for the next 30 days" in run("forecast bars.csv")[2]


def test_compiling_is_announced_once_and_only_when_it_happens(capsys):
    double = numba.njit(lambda value: 2 * value)
    with compiling.announced():
        assert (double(1), double(1.5)) == (2, 3)
    assert capsys.readouterr().err.count("Compiling") == 1
    with compiling.announced():
        double(2)
    assert capsys.readouterr().err == ""
