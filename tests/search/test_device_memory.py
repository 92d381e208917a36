"""The torch engines in little memory, and under a program's own torch settings."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lookalike.search import Backend, Index, Metric
from lookalike.search.backend import Pinned
from lookalike.search.gpu import device_memory, plain
from tests.search.reference import (
    CPU_ONLY,
    ENGINES,
    HAS_GPU,
    check,
    check_alone,
    naive_search,
    needs_gpu,
    route_named,
)


@pytest.fixture(params=[name for name in ENGINES if name not in CPU_ONLY])
def route(request):
    return route_named(request.param)


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    return random.normal(size=(3000, 16)), random.normal(size=(9, 16))


@pytest.fixture
def pieces(monkeypatch):
    """The number of rows in each piece that is sent to the device."""
    sizes, send = [], device_memory.DeviceRows._propose_piece

    def spy(self, piece, *others):
        sizes.append(len(piece))
        return send(self, piece, *others)

    monkeypatch.setattr(device_memory.DeviceRows, "_propose_piece", spy)
    return sizes


def test_rows_larger_than_the_device_are_searched_in_pieces(route, data, pieces, monkeypatch):
    if HAS_GPU:  # The shape's self-check needs room.
        check(route, *data, 5)
    monkeypatch.setattr(device_memory, "free_bytes", lambda _: 280_000)  # Under twice the rows.
    check_alone(route, *data, 5, lo=np.arange(9) * 150, hi=np.arange(9) * 370)
    assert pieces == [1093, 1093, 814]  # A quarter of the free memory at a time.


def test_a_small_workspace_splits_the_batch(route, data, monkeypatch):
    monkeypatch.setattr(device_memory, "WORKSPACE_BYTES", 20_000)
    monkeypatch.setattr(plain, "_CPU_WORKSPACE_BYTES", 20_000)
    check_alone(route, *data, 5, hi=np.arange(9) * 370)


def test_idle_rows_give_way_and_come_back(data, pieces, monkeypatch):
    """The device has room for two sets of rows, each of which needs twice its size free."""
    size, clock = data[0].nbytes // 2, SimpleNamespace(now=0.0)

    def resident():
        return [copy for copy in device_memory._copies if copy.tensor is not None]

    def in_pieces(index, seconds):
        clock.now += seconds
        pieces.clear()
        found = index.search(data[1], 5)
        np.testing.assert_array_equal(found.rows, naive_search(index.rows, data[1], 5, Metric())[0])
        return bool(pieces)

    monkeypatch.setattr(device_memory, "_copies", weakref.WeakSet())
    monkeypatch.setattr(device_memory, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(device_memory, "free_bytes", lambda _: (3.5 - len(resident())) * size)
    rows = [data[0], data[0] + 1, -data[0], np.tile(data[0], (2, 1))]
    a, b, c, huge = (Index(each, Metric(), Pinned(route_named("torch"))) for each in rows)
    assert [in_pieces(index, 1) for index in (a, b, c, a)] == [False, False, True, False]
    assert (in_pieces(huge, 99), len(resident())) == (True, 2)  # Evicting both would not do.
    assert [in_pieces(index, 1) for index in (c, a, b)] == [False, False, True]
    assert not in_pieces(b, 99)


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
    check(route_named("triton"), rows[:999], queries[:999], 50)  # So the shape is checked.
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
