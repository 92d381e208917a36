"""A server on the GPU beside one on the CPU. Without a card, the interpreter runs the kernels."""

import gc
import weakref
from dataclasses import replace

import pytest
from polars.testing import assert_frame_equal

from lookalike import Model
from lookalike.peers import demo
from lookalike.search import backend, routes, self_check
from lookalike.search.gpu import device_memory
from tests.bars import STATES, bars
from tests.search.reference import INTERPRETED, needs_kernels, route_named
from tests.server.live import in_thread

pytestmark = needs_kernels


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp
    with pytest.MonkeyPatch.context() as patch:
        route = replace(route_named("interpreted" if INTERPRETED else "triton"), device="cuda")
        patch.setattr(routes, "on_cuda", lambda: [route])  # So a step down would show as "cpu".
        patch.setattr("lookalike.local.base._shared_backend", backend.Backend)
        if INTERPRETED:
            patch.setattr(routes, "missing_for_cuda", lambda: None)
            patch.setattr(self_check, "check", lambda *_: None)  # It would take a minute.
        with (
            in_thread(folder("cuda"), device="cuda") as gpu,
            in_thread(folder("cpu"), device="cpu") as cpu,
        ):
            for live in (gpu, cpu):
                live.client.upload("bars", bars(), time="Date")
                live.client.upload(
                    "panel", demo.synthetic_panel(12, 12), time="time", entity="entity"
                )
            yield gpu, cpu
            assert gpu.http.get("/health").json()["reason"] is None


def assert_same_but_for_the_device(on_gpu, on_cpu):
    assert on_gpu["device"] == "cuda"
    assert on_gpu | {"device": "cpu"} == on_cpu


def compare_replies(servers, path, body):
    assert_same_but_for_the_device(*(live.http.post(path, json=body).json() for live in servers))


def compare_evaluations(on_gpu, on_cpu):
    assert_same_but_for_the_device(on_gpu.result.model_dump(), on_cpu.result.model_dump())
    assert_frame_equal(on_gpu.rows, on_cpu.rows, check_exact=True)


@pytest.mark.parametrize(
    "choices",
    [{}, {"metric": "mahalanobis"}, {"metric": "cosine"}, {"metric": "manhattan", "spacing": 3}],
    ids=str,
)
def test_forecasts_and_neighbors(servers, choices):
    for live in servers:
        live.client.fit("bars", **STATES, **choices)
    compare_replies(servers, "/v1/models/bars/predict", {})
    compare_replies(servers, "/v1/models/bars/neighbors", {"as_of": "2016-06-01"})


def test_a_backtest(servers):
    for live in servers:
        live.client.fit("bars", **STATES)
    compare_evaluations(*(live.client.backtest("bars", start="2016-11-10") for live in servers))


def test_peers_and_their_study(servers):
    asked = {**demo.SPEC, "k": 3, "window": 4}
    compare_replies(servers, "/v1/datasets/panel/peers", asked | {"covariance": True})
    compare_evaluations(
        *(live.client.peer_study("panel", **asked, step=4, horizon=3) for live in servers)
    )


@pytest.fixture
def on_device(monkeypatch):
    """The sets of rows that are on the device. The collector, which may be hours away, is off."""
    alive, build = weakref.WeakSet(), device_memory.DeviceRows.__init__
    monkeypatch.setattr(
        device_memory.DeviceRows,
        "__init__",
        lambda rows, *given: alive.add(rows) or build(rows, *given),
    )
    gc.disable()
    yield alive
    gc.enable()


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])  # One index, or one per fold.
def test_a_refit_frees_the_device_of_the_last_version(servers, on_device, metric):
    client, model = servers[0].client, Model(**STATES, metric=metric, device="cuda")
    client.fit("bars", **STATES, metric=metric)
    model.fit(bars(), time="Date")
    for _ in range(2):
        client.predict("bars")
        model.predict()
        assert len(on_device) == 2
        client.refit("bars")
        model.refit()
        assert len(on_device) == 0
