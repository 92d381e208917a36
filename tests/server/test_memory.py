"""Each kind of large request is admitted against the one budget."""

import gc
import json
import weakref

import numpy as np
import polars as pl
import pytest

from lookalike.peers.demo import SPEC, synthetic_panel
from lookalike.runtime import memory
from tests.bars import STATES, bars
from tests.runtime.live import until
from tests.server.live import in_thread

MIB = 2**20
LOOKBACKS = {"dataset": "d", "states": {"price": "x"}, "horizon": 1, "k": 5}
LOOKBACKS["features"] = [f"return_{bars}" for bars in range(1, 31)]
FORWARD = {"target_timing": "forward"}
REQUESTS = {
    "the body": ("PUT", "/v1/datasets/a", b"x\n" + b"1234.5\n" * 900_000),
    "a fit of 30 features": ("PUT", "/v1/models/a", LOOKBACKS),
    "the search": ("POST", "/v1/models/m/neighbors", {"queries": [[1]] * 100, "k": 300}),
    "the JSON": ("POST", "/v1/models/m/predict", {"queries": [[1]] * 20_000}),
    "the covariance": ("POST", "/v1/datasets/p/peers", SPEC | {"window": 6, "covariance": True}),
}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    days, prices = np.arange(20_000).astype("datetime64[D]"), 9 + np.sin(np.arange(20_000))
    with in_thread(tmp_path_factory.mktemp("data"), memory_bytes="600MiB") as live:
        live.client.upload("d", pl.DataFrame({"t": days, "x": prices, "y": prices}), time="t")
        live.client.fit("m", dataset="d", features=["x"], target="y", horizon=1, k=5, **FORWARD)
        live.client.upload("p", synthetic_panel(1000, 8), time="time", entity="entity")
        yield live


@pytest.mark.parametrize("what", REQUESTS)
def test_413_if_it_can_never_fit_and_503_if_not_now(live, monkeypatch, what):
    method, path, body = REQUESTS[what]
    budget = live.service.budget

    def send():
        content = body if isinstance(body, bytes) else json.dumps(body)
        return live.http.request(method, path, content=content)

    with budget.claim():
        memory.reserve("another request", budget.limit)
        assert (send().status_code, len(live.client.predict("m", [[1]]))) == (503, 1)
    with monkeypatch.context() as patch:
        patch.setattr(budget, "limit", 5 * MIB)
        refusal = send()
    assert (refusal.status_code, f"With {what}" in refusal.text) == (413, True)
    assert send().status_code == 200


def test_a_job_that_can_never_fit_is_refused_before_it_is_queued(live, monkeypatch):
    monkeypatch.setattr(live.service.budget, "limit", 5 * MIB)
    assert live.http.post("/v1/models/m/backtests").status_code == 413
    assert live.client.jobs() == []


def test_a_deleted_model_is_freed_without_waiting_for_the_garbage_collector(server, monkeypatch):
    monkeypatch.setattr(memory, "_SMALL_BYTES", 0)
    client, models = server.client, server.service.store.models
    client.upload("m", bars(), time="Date")
    client.fit("m", **STATES)
    fitted = models.fitted(models.version("m"))
    alive = [weakref.ref(one) for one in (fitted, fitted.history, fitted.table)]
    del fitted
    gc.disable()
    try:
        client.predict("m")
        client.neighbors("m", [[0] * len(client.model("m").features)] * 2000)
        client.backtest("m", grid={"k": [3, 9]})
        client.delete_model("m")
        client.delete_dataset("m")
        until(lambda: not any(reference() for reference in alive), seconds=10)
    finally:
        gc.enable()
