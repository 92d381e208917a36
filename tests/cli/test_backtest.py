import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.backtest import runs
from tests.bars import STATES, bars
from tests.cli.test_commands import run  # noqa: F401
from tests.forecast.cases import fit

# ruff: noqa: F811


def test_a_price_file_needs_only_a_horizon(run):
    expected = runs.run(fit(bars().rename({"Date": "time"}), **STATES))
    status, out, err = run("backtest bars.csv --horizon 5 -k 7 --rows r.parquet --report r.html")
    assert (status, err) == (0, "Wrote r.parquet\nWrote r.html\n")
    assert "time 'Date', price 'Close', volume 'Volume'" in out
    assert f"{expected.result.r2_os['mean']:+.3f}" in out
    assert expected.result.verdict.headline in out
    assert expected.result.verdict.headline in Path("r.html").read_text("utf-8")
    assert_frame_equal(pl.read_parquet("r.parquet"), expected.rows)


def test_any_columns_with_lags_and_a_grid(run):
    frame = runs.stocks().rename({"y": "return"})
    frame.rename({"entity": "firm"}).write_csv("panel.csv")
    spec = {"features": ["a", "b"], "target": "return", "lags": {"b": 1}, "scaler": "rank", "k": 20}
    grid = {"k": [5, 50], "features": [["a"], ["a", "c"]]}
    fitted = fit(frame, **spec, horizon="1d", target_timing="trailing")
    expected = runs.run(fitted, start="1969-12-01", grid=grid).result
    line = (
        "backtest panel.csv --entity firm --features a,b --target return --target-timing trailing "
        "--horizon 1d --lags b=1 --scaler rank -k 20 --start 1969-12-01 "
        "--grid k=5,50 --grid features=a --grid features=a,c"
    )
    assert json.loads(run(f"{line} --json")[1]) == json.loads(expected.model_dump_json())
    assert all(text in run(line)[1] for text in ("Rank IC", "In-sample", "Tuned"))


def test_a_stored_target_can_be_forecast_from_market_states(run):
    line = "backtest bars.csv --price Close --target Volume --target-timing trailing --horizon 1"
    result = json.loads(run(f"{line} --json")[1])
    assert (result["target"], result["features"][0]) == ("Volume", "log_volatility")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "such as --horizon"),
        ("--horizon 5 --target Volume", "name the --features"),
        ("--horizon 5 --target Volume --features Close", "give --target-timing"),
        ("--horizon 5 --grid 10,50", "as in k=10,50"),
        ("--horizon 5 --grid scalar=none", "did you mean 'scaler'"),
        ("--horizon 5 --grid k=ten", "valid integer"),
        ("--horizon 5 --lags return_5", "as in infl=1"),
        ("--horizon 5 --rows out.txt", "'.parquet'"),
        ("--horizon 5 --rows ./bars.csv", "would replace the data"),
        ("--horizon 5 --join m.csv,delay=1d --rows m.csv", "would replace the data"),
        ("--horizon 5 --join bars.csv,dely=1d", "did you mean 'delay'"),
        ("--horizon 5 --report nowhere/out.html", "cannot be written"),
        ("--horizon 5 --start 2030-01-01", "such rows run from"),
    ],
)
def test_a_mistake_is_one_line_and_harms_nothing(run, flags, message):
    status, out, err = run(f"backtest bars.csv {flags}")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert pl.read_csv("bars.csv").columns == bars().columns
