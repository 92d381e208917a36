"""How the files here were written. Never run it again: they stand for what users have saved."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from lookalike import Model, Peers
from lookalike.peers import synthetic_panel
from tests.bars import bars


def answers(kept):
    """Numbers that depend on each part of a saved file."""
    if isinstance(kept, Peers):
        return [*kept.estimates().select("mean", "volatility").rows(), kept.returns().shape]
    columns = ["prediction", "quantile_0.1", "quantile_0.9", "version"]
    before = kept.predict(as_of="2015-09-01").select(columns).rows()
    return [*before, *kept.refit().predict().select(columns).rows(), kept.rows().shape]


def models():
    weeks = [date(2014, 12, 25) + timedelta(7 * week) for week in range(60)]
    rates = pl.DataFrame({"released": weeks, "rate": np.random.default_rng(1).normal(size=60)})
    spec = {"features": ["return_5", "rate"], "lags": {"rate": "3d"}, "window": "6mo", "k": 7}
    plain = Model(states={"price": "Close"}, horizon=[2, 5], **spec)
    plain.fit(bars(400)[:350], time="Date", known_after="16h", joins={"rates": rates[:50]})
    plain.refit(cutoff="2015-11-01").append(bars(400)[350:])
    plain.append(rates, join="rates")
    calibrated = Model(states={"price": "Close"}, horizon=2, target="forward_volatility")
    peers = Peers(features=["size", "value"], returns="return", returns_timing="trailing", k=3)
    panel = synthetic_panel(8, 40).select("time", "entity", "size", "value", "return")
    return {"plain": plain, "calibrated": calibrated.fit(bars(400)), "peers": peers.fit(panel)}


if __name__ == "__main__":
    here, made = Path(__file__).parent, models()
    for name, kept in made.items():
        kept.save(here / f"{name}.lookalike")
    found = {name: answers(kept) for name, kept in made.items()}
    (here / "answers.json").write_text(json.dumps(found, indent=1) + "\n", "utf-8")
