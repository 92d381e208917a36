"""Ranking on the device: when it is used, and that it is the host's ranking to the bit."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from lookalike.errors import DeviceError
from lookalike.search import Index, Metric, backend, exact, self_check
from lookalike.search.gpu import device_memory
from lookalike.search.queries import Found, Queries
from lookalike.search.space import Space
from tests.search.reference import HAS_GPU, check, check_alone, needs_kernels, route_named

ranking = pytest.importorskip("lookalike.search.gpu.ranking")

pytestmark = needs_kernels
DEVICE = "cuda" if HAS_GPU else "cpu"
ROUTE = route_named("triton" if HAS_GPU else "interpreted")
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(900, 16))


def asking(points, scales, slots, ids):
    return Queries(points, scales, slots, 0 * slots, 0 * slots, ids)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("kind", ["euclidean", "manhattan", "half_squared"])
def test_ties_overflow_underflow_and_gaps_rank_as_on_the_host(kind, mixed):
    random = np.random.default_rng(1)
    sizes = random.choice([1e-160, 1.0, 1.0, 0.1, 8e307], (200, 1))
    rows = random.integers(-2, 3, (200, 3)) * sizes
    rows.flags.writeable = False
    metric = Metric(kind, random.normal(size=(3, 4)) if mixed else None)
    scales = np.ones((1, 3)) if mixed else np.array([[1, 0, 0.3], [1.1, 1.1, 1.1]])
    slots = random.permutation(30)[:21]
    queries = asking(rows[:30].copy(), scales, slots, random.integers(len(scales), size=21))
    candidates = np.array([random.permutation(200)[:45] for _ in slots], np.int32)
    candidates[random.random((21, 45)) < np.linspace(0, 1, 21)[:, None]] = -1
    host = Found.empty(30, 40)
    exact.rank(rows, metric, queries, candidates, host)
    ranker = ranking.DeviceRanker(Space(rows, metric), torch.device(DEVICE))
    ranked = ranker.queue(ranker.originals(), queries, torch.tensor(candidates, device=DEVICE), 40)
    nearest, distances = device_memory.Download(*ranked).wait()
    assert (np.isinf(distances) & (nearest >= 0)).any()
    np.testing.assert_array_equal(nearest, host.rows[slots])
    np.testing.assert_array_equal(distances, host.distances[slots])


@pytest.mark.parametrize(
    ("k", "free", "on_host"), [(400, 1e9, False), (5, 1e9, True), (400, 3 * ROWS.nbytes, True)]
)
def test_the_host_ranks_only_if_the_batch_or_the_device_is_small(k, free, on_host, monkeypatch):
    def build(space):
        engine = ROUTE.build(space)
        engine.min_rank_cost = 30_000
        return engine

    if HAS_GPU:  # The shape's self-check needs room.
        check(ROUTE, ROWS, ROWS[:2], k)
    calls, rank = [], exact.rank
    monkeypatch.setattr(exact, "rank", lambda *given: calls.append(rank(*given)))
    monkeypatch.setattr(device_memory, "free_bytes", lambda _: free)
    check_alone(replace(ROUTE, build=build), ROWS, ROWS[:2], k)
    assert len(calls) == on_host


def test_self_check_rejects_a_ranking_that_is_off_by_one_bit(monkeypatch):
    def off(*arguments, queue=ranking.DeviceRanker.queue):
        nearest, distances = queue(*arguments)
        return nearest, distances * (1 + 2.0**-52)

    monkeypatch.setattr(self_check, "MAX_ROWS", 300)
    self_check.check(ROUTE.build, self_check.Case(queries=2))
    monkeypatch.setattr(ranking.DeviceRanker, "queue", off)
    with pytest.raises(DeviceError, match="wrong answer"):
        self_check.check(ROUTE.build, self_check.Case(queries=2))


def test_a_dropped_index_frees_both_copies_without_the_collector():
    index = Index(ROWS, Metric(), backend.Pinned(ROUTE))
    index.search(ROWS[:2], 3)
    engine = index._engines[ROUTE]
    copies = [weakref.ref(engine._rows.place()), weakref.ref(engine._ranker.originals())]
    gc.disable()
    try:
        del index, engine
        assert [copy() for copy in copies] == [None, None]
    finally:
        gc.enable()
