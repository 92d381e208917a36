"""Small, untidy panels."""

import numpy as np
import polars as pl

from lookalike import peers, tables
from lookalike.runtime.runner import LocalRunner
from lookalike.search import Backend
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.peers import PeersRequest, PeerStudyRequest
from lookalike.specs.validation import parse

KEYS = {"time": "time", "entity": "entity"}
SPEC = {
    "features": ["size", "value", "leverage"],
    "returns": "return",
    "returns_timing": "trailing",
    "window": 8,
    "min_periods": 4,
    "k": 3,
}
BACKEND = Backend(device="cpu")


def untidy(seed=0, entities=30, months=30):
    """Shuffled, with listings, pauses, delistings, empty cells and a feature full of ties."""
    random = np.random.default_rng(seed)
    frame = peers.synthetic_panel(entities, months, seed).with_columns(pl.col("leverage").round())
    frame = frame.filter(random.random(frame.height) > 0.05)
    frame = frame.with_columns(pl.col("sector") < "i").with_columns(
        pl.when(pl.Series(random.random(frame.height) > 0.08)).then(name)
        for name in ("size", "return", "sector")
    )
    return frame.sample(fraction=1, shuffle=True, seed=seed)


def table(frame):
    return tables.from_frame(frame, ReadOptions(**KEYS))


def at(frame, backend=BACKEND, **fields):
    return peers.at(table(frame), parse(PeersRequest, SPEC | fields), backend)


def study(frame, runner=None, **fields):
    request = parse(PeerStudyRequest, SPEC | {"step": 3, "horizon": 4} | fields)
    return peers.study(table(frame), request, BACKEND, runner or LocalRunner())
