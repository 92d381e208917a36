"""The torch engines in little memory, and under a program's own torch settings."""

import gc

import numpy as np
import pytest
import torch

from lookalike.search import Backend, Index, Metric, exact
from lookalike.search.backend import Pinned
from lookalike.search.gpu import device_memory
from tests.search.reference import CPU_ONLY, ENGINES, check, naive_search, needs_gpu, route_named


@pytest.fixture(params=[name for name in ENGINES if name not in CPU_ONLY])
def route(request):
    return route_named(request.param)


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    return random.normal(size=(3000, 16)), random.normal(size=(9, 16))


@pytest.fixture
def searched(monkeypatch):
    """The number of rows on the device in each search. The float64 scan repairs nothing."""
    sizes, propose = [], device_memory.DeviceRows.propose

    def spy(self, batch, search):
        return propose(
            self, batch, lambda rows, some: sizes.append(len(rows)) or search(rows, some)
        )

    monkeypatch.setattr(device_memory.DeviceRows, "propose", spy)
    monkeypatch.setattr(exact, "stream", lambda *_: pytest.fail("fell back to the float64 scan"))
    return sizes


def test_rows_larger_than_the_device_are_searched_in_pieces(route, data, searched, monkeypatch):
    monkeypatch.setattr(device_memory, "free_bytes", lambda _: 280_000)  # Under twice the rows.
    check(route, *data, 5, lo=np.arange(9) * 150, hi=np.arange(9) * 370)
    assert searched == [1093, 1093, 814]  # A quarter of the free memory at a time.


def test_a_small_workspace_splits_the_batch(route, data, monkeypatch):
    monkeypatch.setattr(device_memory, "WORKSPACE_BYTES", 20_000)
    check(route, *data, 5, hi=np.arange(9) * 370)


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_torchs_matmul_precision_changes_nothing(route, data, precision):
    rows, queries = data
    rows[:1000] = 3 + rows[:1000] / 100
    torch.set_float32_matmul_precision(precision)
    try:
        with torch.autocast(route.device):
            check(route, rows, 3 + queries / 100, 5)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_programs_default_device_changes_nothing(route, data):
    with torch.device("meta"):
        check(route, *data, 5)


@needs_gpu
def test_the_workspace_is_bounded_and_a_dropped_index_frees_the_device():
    random = np.random.default_rng(0)
    rows, queries = random.normal(size=(400_000, 16)), random.normal(size=(40_000, 16))
    gc.collect()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    for refit in range(3):
        Index(rows[refit:], Metric(), Pinned(route_named("triton"))).search(queries, 50)
        assert torch.cuda.memory_allocated() == before
    assert torch.cuda.max_memory_allocated() - before < rows.nbytes + device_memory.WORKSPACE_BYTES


@needs_gpu
def test_really_running_out_of_device_memory_still_gives_the_answer(data):
    backend = Backend(device="cuda")
    assert Index(data[0], Metric(), backend).search(data[1], 5).device == "cuda"
    assert backend.status().reason is None
    rows = np.tile(data[0], (200, 1))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        found = Index(rows, Metric(), backend).search(data[1], 5)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert found.device == "cpu"
    assert "out of device memory" in backend.status().reason
    np.testing.assert_array_equal(found.rows, naive_search(rows, data[1], 5, Metric())[0])
