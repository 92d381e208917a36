"""The choice of engine and each step down from the GPU, with the CPU standing in for a device."""

import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lookalike.errors import DeviceError
from lookalike.search import Backend, Index, Metric, Status, backend, routes, self_check, trials
from lookalike.search.engine import Proposal, Tally, Trial
from lookalike.search.gpu import device_memory, plain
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
def rates(monkeypatch):
    """Seconds for a search and for each neighbour, by device. They alone move the trials' clock."""
    rates, clock = {"cpu": (0, 1e-5), "cuda": (1e-3, 1e-7)}, SimpleNamespace(now=0)

    def timed(route, trial, some):
        trial.run(route, some)
        seconds = np.dot(rates[route.device], [1, (some.stop - some.start) * trial.k])
        clock.now += seconds
        return seconds

    monkeypatch.setattr(trials, "_timed", timed)
    monkeypatch.setattr(trials, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return rates


@pytest.fixture
def device(monkeypatch, rates):
    """A CUDA device, both of whose engines are plain torch on the CPU."""
    build = partial(routes._torch, device="cpu")
    monkeypatch.setattr(self_check, "MAX_ROWS", 3000)
    monkeypatch.setattr(routes, "driver_version", lambda: (13, 0))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(routes, "_fused", build)
    monkeypatch.setattr(routes, "_torch", lambda space, device: build(space))
    return monkeypatch


def a_minute_later(monkeypatch):
    later = backend.time.monotonic() + 61
    monkeypatch.setattr(backend.time, "monotonic", lambda: later)


def started(**options):
    chosen = Backend(**options)
    chosen.start()
    return chosen


def test_auto_sends_large_work_to_the_gpu_and_keeps_small_work(device):
    chosen = started()
    assert chosen.status() == Status("torch", "cuda", None)
    assert [served_by(chosen, queries) for queries in (200, 10, 1)] == ["cuda", "cpu", "cpu"]


def test_auto_keeps_large_work_from_a_gpu_that_is_slower_at_its_k(device, rates):
    chosen, rates["cpu"], rates["cuda"] = started(), (0.003, 1e-7), (0.001, 1e-6)
    index = Index(ROWS, Metric(), chosen)
    assert [index.search(QUERIES, k).device for k in (5, 100)] == ["cuda", "cpu"]


def test_a_trial_is_repeated_only_when_searches_have_repaid_it(device, rates):
    chosen, rates["cpu"], rates["cuda"] = started(), (0.1, 0), (0.5, 0)
    sliced = []
    trial = Trial(100_000, 5, lambda _, some: sliced.append(some.stop - some.start))
    ask = partial(chosen.route, 10**9, 8, 20_000, 10**9)
    assert (ask(trial).device, sliced) == ("cpu", [64] * 4)  # Long enough to extrapolate from.
    small = trial._replace(queries=64)
    assert ask(small).device == "cpu"
    rates["cuda"] = (0.05, 0)
    devices = [ask(small).device for _ in range(700)]
    assert 590 < devices.index("cuda") < 610  # 50 times its 1.2 s, at 0.1 s a search.


def test_a_search_quicker_than_a_launch_sends_the_gpu_no_rows(device, rates):
    chosen, rates["cpu"] = started(), (1e-5, 0)
    device.setattr(plain.TorchEngine, "__init__", failing(AssertionError("built")))
    assert (served_by(chosen), chosen.status().reason) == ("cpu", None)


def test_a_named_device_serves_everything(device):
    assert served_by(Backend(device="cuda"), 1) == "cuda"
    assert served_by(started(device="cpu")) == "cpu"


def test_a_short_program_does_not_wait_for_torch_to_load(device):
    device.setattr(routes, "missing_for_cuda", failing(AssertionError("probed")))
    chosen = Backend()
    assert served_by(chosen) == "cpu"
    chosen.record(routes.on_cpu("simd"), Tally(seconds=6))
    with pytest.raises(AssertionError, match="probed"):
        served_by(chosen)


@pytest.mark.parametrize(
    ("sabotage", "reason"),
    [
        (lambda m: m.setattr(routes, "driver_version", lambda: None), "No NVIDIA driver"),
        (
            lambda m: m.setattr(routes, "driver_version", lambda: (12, 4)),
            "CUDA 13.0 and needs driver 580 or later, but this driver supports CUDA 12.4; "
            "update the driver, or install a CUDA 12 build",
        ),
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


def test_a_newer_minor_version_of_cuda_needs_no_newer_driver(device):
    device.setattr(torch.version, "cuda", "12.8")
    device.setattr(routes, "driver_version", lambda: (12, 0))
    assert routes.missing_for_cuda() is None


def spoil(monkeypatch, change):
    """Pass what the device's engines propose through `change`."""
    propose = plain.TorchEngine.propose
    monkeypatch.setattr(plain.TorchEngine, "propose", lambda *given: change(propose(*given)))


def assert_rejected(cause):
    chosen = started()
    assert (chosen.status().device, served_by(chosen)) == ("cpu", "cpu")
    assert f"self-check {cause}" in chosen.status().reason
    assert "C compiler" not in chosen.status().reason


def test_self_check_rejects_an_empty_engine(device):
    spoil(device, lambda found: Proposal(found.rows * 0 - 1, found.floors - np.inf, Rounding()))
    assert_rejected("needed a retry or the float64 scan")


def test_self_check_rejects_an_engine_that_needs_a_single_retry(device):
    def lowered(found):
        found.floors[1:2] = 0
        return found

    spoil(device, lowered)
    assert_rejected("needed a retry")


@pytest.mark.parametrize("factor", [1.01, np.inf])
def test_self_check_rejects_a_raised_floor(device, factor):
    """The candidates are right, and so would every answer of the check be."""
    spoil(device, lambda found: replace(found, floors=found.floors * factor))
    assert_rejected("found a row under the floor")


def test_self_check_rejects_wrong_rows(device):
    spoil(device, lambda found: replace(found, rows=found.rows // 2, floors=found.floors + np.inf))
    assert_rejected("found a row under the floor")


def test_retries_and_fallbacks_are_counted_by_engine_and_device(device):
    chosen = started(device="cuda")
    served_by(chosen, 7)
    spoil(device, lambda found: replace(found, floors=found.floors * 0))
    served_by(chosen, 3)
    total = chosen.totals()["torch", "cuda"]
    assert (total.queries, total.retries, total.fallbacks) == (10, 3, 3)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("CUDA error: out of memory"),  # Pinned memory
        RuntimeError("Triton Error [CUDA]: out of memory"),  # A module's load
    ],
)
def test_out_of_memory_steps_down_for_a_while_and_frees_the_device(device, error, caplog):
    device.setattr(routes, "on_cuda", lambda ladder=routes.on_cuda: ladder()[1:])
    chosen, other = started(), device_memory.DeviceCopy(torch.device("cpu"), 1)
    other.put(ROWS)
    with pytest.MonkeyPatch.context() as full:
        full.setattr(plain, "_score", failing(error))
        assert [served_by(chosen), served_by(chosen)] == ["cpu", "cpu"]
    assert (chosen.status().device, other.get()) == ("cpu", None)
    assert "out of device memory" in chosen.status().reason
    assert len(caplog.messages) == 1
    a_minute_later(device)
    assert (served_by(chosen), chosen.status().reason) == ("cuda", None)


@pytest.mark.parametrize("sound", [True, False])
def test_out_of_memory_in_the_probe_is_checked_again(device, sound):
    with pytest.MonkeyPatch.context() as full:
        full.setattr(plain, "_score", failing(torch.OutOfMemoryError("CUDA out of memory")))
        chosen = started()
    assert served_by(chosen) == "cpu"
    a_minute_later(device)
    assert "tried again" in chosen.status().reason  # Which must not wait for a compiler.
    if not sound:
        spoil(device, lambda found: replace(found, floors=found.floors * 2))
    assert served_by(chosen) == chosen.status().device == ("cuda" if sound else "cpu")
    assert (chosen.status().reason is None) == sound


def test_another_error_gives_a_route_up_for_good(device):
    chosen = started()
    with pytest.MonkeyPatch.context() as broken:
        broken.setattr(plain, "_score", failing(RuntimeError("an illegal memory access")))
        assert [served_by(chosen), served_by(chosen)] == ["cpu", "cpu"]
    a_minute_later(device)
    assert served_by(chosen) == "cpu"
    assert "illegal memory access" in chosen.status().reason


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
