"""Lone queries that wait together get the replies that they would have got alone."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from lookalike.server.routes import predictions


@pytest.mark.parametrize("route", ["predict", "neighbors"])
@pytest.mark.parametrize("target", ["y", "side"])
def test_waiting_queries_share_a_search_but_no_error(server, monkeypatch, route, target):
    random = np.random.default_rng(0)
    days = pl.Series("t", np.arange(400).astype("datetime64[D]"))
    rows = pl.DataFrame(random.normal(size=(400, 3)), ["a", "b", "y"]).with_columns(
        days, side=pl.when(pl.col("y") > 0).then(pl.lit("up\n")).otherwise(pl.lit("down"))
    )
    server.client.upload("m", rows, time="t")
    server.client.fit("m", features=["a", "b"], target=target, horizon=2, target_timing="forward")
    points = random.normal(size=(4, 2)).tolist()
    dates = ["1969-01-01", "1970-01-09", "1970-06-01", "1971-01-01"]
    bodies = [
        *({"queries": [point]} for point in points),
        *({"queries": [point], "k": 3} for point in [*points, [1e200, 0.0]]),
        *({"queries": [{"b": 0.5, "a": 0.1}], "as_of": date} for date in dates),
    ]

    def post(body):
        reply = server.http.post(f"/v1/models/m/{route}", json=body)
        return reply.status_code, reply.json()["results" if reply.is_success else "detail"]

    alone = [post(body) for body in bodies]
    assert [status for status, _ in alone].count(422) == 1
    together, sizes, arrived = predictions._answer_batch, [], threading.Event()

    def held_back(*arguments):
        arrived.wait(20)
        sizes.append(len(arguments[-1]))
        return together(*arguments)

    monkeypatch.setattr(predictions, "_answer_batch", held_back)
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = pool.map(post, bodies)
        waiting, deadline = predictions._BATCHER._waiting, time.monotonic() + 20
        while sum(map(len, list(waiting.values()))) < len(bodies) - 3:  # One of each kind runs.
            assert time.monotonic() < deadline
            time.sleep(0.005)
        arrived.set()
        assert list(replies) == alone
    assert max(sizes) == 4
    assert not waiting
