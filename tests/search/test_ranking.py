"""Ranking on the device: when it is used, and that it is the host's ranking to the bit."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
import torch

from lookalike.errors import DeviceError
from lookalike.search import Index, Metric, backend, exact
from lookalike.search.engine import Route
from lookalike.search.gpu import device_memory
from lookalike.search.metric import Norm
from lookalike.search.queries import Found, Queries
from lookalike.search.space import Space
from tests.search.reference import HAS_GPU, check, needs_kernels, route_named

ranking = pytest.importorskip("lookalike.search.gpu.ranking")
fused = pytest.importorskip("lookalike.search.gpu.fused")

pytestmark = needs_kernels
DEVICE = "cuda" if HAS_GPU else "cpu"
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(900, 16))


def ranker(rows, metric, workspace=1 << 30):
    return ranking.DeviceRanker(Space(rows, metric), torch.device(DEVICE), workspace)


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
    host, device = (Found(np.full((30, 40), 7), np.full((30, 40), 7.0)) for _ in range(2))
    exact.rank(rows, metric, queries, candidates, host)
    rank = ranker(rows, metric, workspace=25_000)
    rank.min_cost = 0
    rank(queries, candidates, device)
    assert (np.isinf(host.distances) & (host.rows >= 0)).any()
    np.testing.assert_array_equal(device.rows, host.rows)
    np.testing.assert_array_equal(device.distances, host.distances)


@pytest.fixture
def host_rankings(monkeypatch):
    calls, rank = [], exact.rank
    monkeypatch.setattr(exact, "rank", lambda *given: calls.append(rank(*given)))
    return calls


@pytest.mark.parametrize(
    ("size", "free", "on_host"), [(150, 1e9, False), (3, 1e9, True), (150, 3 * ROWS.nbytes, True)]
)
def test_the_host_ranks_only_if_the_batch_or_the_device_is_small(
    size, free, on_host, host_rankings, monkeypatch
):
    monkeypatch.setattr(device_memory, "free_bytes", lambda _: free)
    slots, out = np.arange(size), Found.empty(size, 1)
    candidates = (slots[:, None] + np.arange(80)).astype(np.int32)
    ranker(ROWS, Metric())(asking(ROWS, np.ones((1, 16)), slots, 0 * slots), candidates, out)
    assert (out.rows[:, 0].tolist(), bool(host_rankings)) == (slots.tolist(), on_host)


def test_a_small_search_ranks_the_kernels_candidates_on_the_host(host_rankings, monkeypatch):
    monkeypatch.setattr(exact, "stream", lambda *_: pytest.fail("fell back to the float64 scan"))
    monkeypatch.setattr(ranking, "measure", None)
    check(Route("torch", DEVICE, partial(fused.FusedEngine, device=DEVICE)), ROWS, ROWS[:3], 5)
    assert len(host_rankings) == 1


def test_the_self_check_catches_a_device_that_is_off_by_one_bit(monkeypatch):
    def off(values):
        return values.cpu() * (1 + 2.0**-52) if values.is_floating_point() else values.cpu()

    def build(space):  # Plain torch proposes, as the interpreter would take a minute to.
        engine = route_named("torch").build(space)
        engine.rank = ranker(space.rows, space.metric)
        return engine

    backend._self_check(Route("torch", DEVICE, build), Norm.L2)
    monkeypatch.setattr(device_memory, "fetch", off)
    with pytest.raises(DeviceError, match="self-check"):
        backend._self_check(Route("torch", DEVICE, build), Norm.L2)


def test_a_dropped_index_frees_both_copies_without_the_collector():
    route = route_named("triton" if HAS_GPU else "interpreted")
    index = Index(ROWS, Metric(), backend.Pinned(route))
    index.search(ROWS[:2], 3)
    engine = index._engines[route]
    copies = [weakref.ref(engine._rows._rows), weakref.ref(engine.rank._originals)]
    gc.disable()
    try:
        del index, engine
        assert [copy() for copy in copies] == [None, None]
    finally:
        gc.enable()
