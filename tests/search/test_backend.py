"""The choice of engine and each step down from the GPU, with the CPU standing in for a device."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from lookalike.errors import DeviceError
from lookalike.runtime import threads
from lookalike.search import Backend, Index, Metric, Status, backend, routes
from lookalike.search.engine import Proposal
from lookalike.search.gpu import plain
from lookalike.search.space import Rounding
from tests.search.reference import naive_search

RANDOM = np.random.default_rng(0)
ROWS, QUERIES = RANDOM.normal(size=(20_000, 8)), RANDOM.normal(size=(200, 8))
EXPECTED = naive_search(ROWS, QUERIES, 5, Metric())[0]


def served_by(chosen, queries=200):
    found = Index(ROWS, Metric(), chosen).search(QUERIES[:queries], 5)
    np.testing.assert_array_equal(found.rows, EXPECTED[:queries])
    return found.device


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def device(monkeypatch):
    """A CUDA device whose two engines are the CPU's vector kernel and plain torch."""
    build = routes._torch
    monkeypatch.setattr(threads, "count", lambda: 2)
    monkeypatch.setattr(routes, "has_driver", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(routes, "_fused", lambda space: routes._simd(space))
    monkeypatch.setattr(routes, "_torch", lambda space, device: build(space, "cpu"))
    return monkeypatch


def started(**options):
    chosen = Backend(**options)
    chosen.start()
    return chosen


def test_auto_sends_large_work_to_the_gpu_and_keeps_small_work(device):
    chosen = started()
    assert chosen.status() == Status("torch", "cuda", None)
    assert (served_by(chosen), served_by(chosen, 1)) == ("cuda", "cpu")


def test_a_named_device_serves_everything(device):
    assert served_by(Backend(device="cuda"), 1) == "cuda"
    assert served_by(started(device="cpu")) == "cpu"


def test_a_short_program_does_not_wait_for_torch_to_load(device):
    device.setattr(routes, "missing_for_cuda", failing(AssertionError("probed")))
    assert served_by(Backend()) == "cpu"


@pytest.mark.parametrize(
    ("sabotage", "reason"),
    [
        (lambda m: m.setattr(routes, "has_driver", lambda: False), "No NVIDIA driver"),
        (lambda m: m.setitem(sys.modules, "torch", None), "`gpu` extra"),
        (lambda m: m.setattr(torch.version, "cuda", None), "built without CUDA"),
        (lambda m: m.setattr(torch.cuda, "is_available", lambda: False), "no CUDA device"),
    ],
)
def test_without_a_device_the_cpu_serves_and_says_why(device, sabotage, reason):
    sabotage(device)
    chosen = started()
    assert (chosen.status().device, served_by(chosen)) == ("cpu", "cpu")
    assert reason in chosen.status().reason
    with pytest.raises(DeviceError, match=reason):
        started(device="cuda")


@pytest.mark.parametrize(
    "error", [ImportError("No module named 'triton'"), RuntimeError("Failed to find C compiler")]
)
def test_without_triton_plain_torch_serves_and_one_line_is_logged(device, error, caplog):
    device.setattr(routes, "_fused", failing(error))
    chosen = started()
    assert [served_by(chosen), served_by(chosen)] == ["cuda", "cuda"]
    assert str(error) in chosen.status().reason
    assert "needs triton, a C compiler" in chosen.status().reason
    assert caplog.messages == [chosen.status().reason]


def test_an_engine_that_fails_the_self_check_is_not_used(device):
    class Wrong:
        def propose(self, batch, count):
            rows = np.tile(np.arange(count, dtype=np.int32), (len(batch.lo), 1))
            return Proposal(rows, np.full(len(rows), np.inf), Rounding())

    wrong = [replace(route, build=lambda _: Wrong()) for route in routes.on_cuda()]
    device.setattr(routes, "on_cuda", lambda: wrong)
    chosen = started()
    assert served_by(chosen) == "cpu"
    assert "self-check" in chosen.status().reason


def test_out_of_memory_steps_down_for_a_while(device, caplog):
    device.setattr(routes, "on_cuda", lambda ladder=routes.on_cuda: ladder()[1:])
    chosen = started()
    with pytest.MonkeyPatch.context() as full:
        full.setattr(plain, "_score", failing(torch.OutOfMemoryError("CUDA out of memory")))
        assert [served_by(chosen), served_by(chosen)] == ["cpu", "cpu"]
    assert chosen.status().device == "cpu"
    assert "out of device memory" in chosen.status().reason
    assert len(caplog.messages) == 1
    later = backend.time.monotonic() + 61
    device.setattr(backend.time, "monotonic", lambda: later)
    assert (served_by(chosen), chosen.status().reason) == ("cuda", None)


@pytest.mark.parametrize("options", [{"engine": "hnsw"}, {"engine": "simd", "device": "cuda"}])
def test_an_impossible_choice_is_refused(options):
    with pytest.raises(DeviceError, match=options["engine"]):
        Backend(**options)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"k": 0}, "at least 1"),
        ({"hi": 20_001}, "hi must lie"),
        ({"lo": -1}, "lo must lie"),
        ({"scale_ids": 1}, "scale_ids must lie"),
        ({"scales": -np.ones((1, 8))}, "not negative"),
        ({"queries": np.full((1, 8), np.nan)}, "finite"),
        ({"queries": np.zeros((1, 7))}, "8 features"),
    ],
)
def test_nothing_out_of_bounds_reaches_a_kernel(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Index(ROWS, Metric(), Backend()).search(**{"queries": QUERIES, "k": 5, **arguments})
