"""Run as a program, this warms a new process, uses it, and prints the kernels it still loaded."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from numba.core.dispatcher import Dispatcher

from lookalike.peers import demo
from lookalike.server import warming
from tests.bars import STATES, bars
from tests.server.live import in_thread

VARIANTS = [
    {},
    {"target": "forward_direction"},
    {"spacing": 5, "scaler": "robust", "metric": "manhattan", "weights": "distance"},
    {"scaler": "quantile", "metric": "cosine", "aggregation": "median"},
    {"metric": "mahalanobis", "window": "1y"},
    {"features": ["path_21"]},
    {"episodes": "30d", "k": 3},
    {"k": None, "features": None},
    {"k": None, "features": None, "target": "forward_volatility"},
    {"k": None, "features": None, "target": "forward_direction"},
]


def test_no_usual_request_needs_a_kernel_that_warming_left_out():
    command = [sys.executable, "-m", "tests.server.test_warming"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[]\n"), done.stderr


def loaded():
    return {
        f"{value.py_func.__module__}.{value.__name__}{signature}"
        for name, module in list(sys.modules.items())
        if name.startswith("lookalike.")
        for value in vars(module).values()
        if isinstance(value, Dispatcher)
        for signature in value.signatures
    }


def forecasts(client):
    client.upload("bars", bars(), time="Date")
    for changes in VARIANTS:
        client.fit("bars", **STATES | changes)
        client.predict("bars")
        client.neighbors("bars", as_of="2016-06-01")
        client.backtest("bars", grid={"k": [3, 9]})


def batches(client, random):
    for width in (3, 16):
        rows = pl.DataFrame(random.standard_normal((8000, width)))
        client.upload(f"rows{width}", rows.with_columns(y=random.standard_normal(8000)))
        client.fit(f"rows{width}", features=rows.columns, target="y")
        client.predict(f"rows{width}", rows)
        client.neighbors(f"rows{width}", rows[:1])


def peers(client, random):
    panel = demo.synthetic_panel(2800, 10)
    wide = pl.DataFrame(random.standard_normal((panel.height, 24)))
    client.upload("panel", panel.hstack(wide), time="time", entity="entity")
    client.fit("panel", features=["size"], target="return", horizon=1, target_timing="trailing")
    client.predict("panel")
    asked = demo.SPEC | {"window": 6}
    client.peers("panel", **asked, scaler="standard", within="sector")
    client.peer_study("panel", **asked | {"features": wide.columns}, step=2, horizon=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, in_thread(Path(folder), device="cpu") as live:
        live.service.backend.start()
        warming.warm(live.service.backend)
        warm = loaded()
        assert warm
        forecasts(live.client)
        batches(live.client, np.random.default_rng(0))
        peers(live.client, np.random.default_rng(0))
        print(sorted(loaded() - warm))
