"""The Triton kernels answer alone, with no retry, where a fixed layout would fail them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from lookalike.errors import DeviceError
from lookalike.search import Metric, self_check
from lookalike.search.engine import Route
from lookalike.search.gpu import device_memory, plain
from lookalike.search.space import Space
from tests.search.reference import (
    HAS_GPU,
    INTERPRETED,
    as_queries,
    check,
    check_alone,
    needs_kernels,
    route_named,
)

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402

from lookalike.search.gpu import compiling, fused, kernels, launching  # noqa: E402

pytestmark = needs_kernels
DEVICE = "cuda" if HAS_GPU else "cpu"
ROUTE = route_named("triton" if HAS_GPU else "interpreted")
CHECKED = Route("torch", DEVICE, partial(fused.FusedEngine, device=DEVICE))
interpreted_only = pytest.mark.skipif(not INTERPRETED, reason="replaces part of a kernel")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("entities", [511, 512, 1000, 2000] if HAS_GPU else [512])
def test_round_entity_counts_need_no_retry(random, entities):
    """Each entity's features persist, so its nearest rows recur with the period of the panel."""
    days = 1_000_000 // entities if HAS_GPU else 70
    rows = random.normal(size=(entities, 16)) + 0.3 * random.normal(size=(days, entities, 16))
    check_alone(ROUTE, rows.reshape(-1, 16), rows[-1, :4] + 0.1, 50)


def select(scores, count, room, lanes=1024):
    """`pick_groups` on one query's scores: the places that it lists, and its floor."""
    shape = replace(compiling.Shape(4, Metric().norm, None), lanes=lanes)
    launch = compiling.Launcher(kernels.pick_groups, shape.options()[kernels.pick_groups])
    query = torch.tensor([0, len(scores), 0, 0], dtype=torch.int32, device=DEVICE)
    out = query.new_empty(room + 2)
    launch(1, query, out, torch.tensor(scores, device=DEVICE), 16, 1, count, room)
    out = out.cpu().numpy()
    return out[: out[room]], out[room + 1 :].view(np.float32)[0]


@interpreted_only
@pytest.mark.parametrize("period", [1, 64, 500, 512, 1000, 1024, 2000])
def test_round_entity_counts_take_one_pass_of_the_selection(random, period, monkeypatch):
    passes, list_under = [], kernels._list_under
    monkeypatch.setattr(kernels, "_list_under", lambda *a: passes.append(1) or list_under(*a))
    scores = random.uniform(9, 99, 64 * 1024).astype(np.float32)
    near = scores[5 :: period // 4 if period >= 500 else period]  # Groups hold several rows.
    near[:] = random.random(len(near))
    assert 64 <= len(select(scores, 64, 78)[0]) <= 78
    assert len(passes) == 1


ORDERS = {
    "in step with the lanes": lambda n, random: np.arange(n) % 1021 + random.random(n),
    "descending": lambda n, random: np.linspace(1e6, -1, n),
    "tied": lambda n, random: random.integers(-1, 300, n) * random.choice([-1e-40, 0, 1], n),
    "nearly all masked": lambda n, random: np.where(np.arange(n) < 50, random.random(n), np.inf),
}


@pytest.mark.parametrize(("count", "room"), [(64, 78), (3000, 3100)])
@pytest.mark.parametrize("order", ORDERS)
def test_the_selection_is_right_in_any_order(random, order, count, room):
    scores = ORDERS[order](12_800, random).astype(np.float32)
    places, floor = select(scores, count, room)
    np.testing.assert_array_equal(places, np.flatnonzero(scores < floor))
    assert floor == np.delete(scores, places).min()
    assert len(places) >= count or floor == np.inf or (scores <= floor).sum() > room


@pytest.mark.parametrize("k", [2000, 4096])
def test_large_k_stays_on_the_kernels(random, k, monkeypatch):
    monkeypatch.setattr(plain, "_best", lambda *_: pytest.fail("went to plain torch"))
    rows = random.normal(size=(1_000_000 if HAS_GPU else 14_000, 3))
    check_alone(ROUTE, rows, random.normal(size=(2, 3)), k, lo=[0, 3000])


def test_large_k_stays_on_the_kernels_in_a_retry(random):
    """A retry from k=300 asks for 4,928 rows, and the engine owes a floor above them all."""
    space = Space(random.normal(size=(12_000, 3)), Metric())
    queries = as_queries(random.normal(size=(1, 3)), 12_000)
    proposal = ROUTE.build(space).propose(space.batch(queries, np.array([np.inf])), 4928)
    nearest = np.argsort(((space.rows - queries.points) ** 2).sum(axis=1))
    assert set(nearest[:4928]) < set(proposal.rows[0])
    assert 0 < proposal.floors[0] < np.inf


@pytest.fixture
def launches(monkeypatch):
    """The shape, queries and tiles of each launch."""
    seen, upload = [], launching._upload

    def spy(shape, batch, tiles, device):
        seen.append((shape, len(batch.lo), len(tiles)))
        return upload(shape, batch, tiles, device)

    monkeypatch.setattr(launching, "_upload", spy)
    return seen


@pytest.mark.parametrize(("kind", "features"), [("euclidean", 70), ("manhattan", 3)])
def test_queries_with_a_fold_each_share_a_tile(random, launches, kind, features):
    rows, count = random.normal(size=(900, features)), 6
    folds = {"scales": random.lognormal(size=(count, features)), "scale_ids": np.arange(count)}
    check_alone(ROUTE, rows, rows[-count:], 5, Metric(kind), hi=890 + np.arange(count), **folds)
    shape, *sizes = launches[-1]
    assert (shape.shared, sizes) == (False, [count, 1])


def test_every_part_is_queued_before_the_host_waits_for_the_first(random, launches, monkeypatch):
    queued, wait = [], device_memory.Download.wait

    def spy(download):
        assert not device_memory.lock.locked()
        queued.append(len(launches))
        return wait(download)

    rows = random.normal(size=(300, 3))
    check(ROUTE, rows, rows[:2], 3)  # On a card, this checks the shape.
    launches.clear()
    monkeypatch.setattr(device_memory.Download, "wait", spy)
    monkeypatch.setattr(launching, "_MIN_QUERIES", 2)
    monkeypatch.setattr(launching, "_CANDIDATES_PER_LAUNCH", 0)
    check_alone(ROUTE, rows, rows[:5], 3, hi=[300, 100, 200, 50, 250])
    assert queued == [3, 3, 3]


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(fused, "_checked", {})
    if INTERPRETED:
        monkeypatch.setattr(self_check, "MAX_ROWS", 2500)


def test_self_check_passes_the_kernels_and_holds_up_no_other_search(random, unchecked, monkeypatch):
    compile_kernels, compiled = compiling.Kernels.compile, []

    def spy(shape):
        compiled.append(device_memory.lock.locked())
        return compile_kernels(shape)

    monkeypatch.setattr(compiling.Kernels, "compile", spy)
    for size in (300, 301):
        check_alone(CHECKED, random.normal(size=(size, 16)), random.normal(size=(2, 16)), 3)
    assert compiled == [False]


def test_self_check_covers_each_shape_and_metric_once(random, unchecked, monkeypatch):
    cases = []
    monkeypatch.setattr(self_check, "check", lambda _, case: cases.append(case))
    rows, folds = random.normal(size=(90, 7)), {"scales": np.ones((2, 7)), "scale_ids": [0, 1]}
    for _ in range(2):
        check(CHECKED, rows, rows[:1], 3)
        check(CHECKED, rows, rows[:1], 400)
        check(CHECKED, rows, rows[:2], 3, **folds)
        check(CHECKED, rows, rows[:1], 3, Metric("half_squared"))
        check(CHECKED, rows, rows[:1], 3, Metric("euclidean", random.normal(size=(7, 3))))
    usual = self_check.Case(width=8, queries=32)
    changes = {}, {"k": 300}, {"shared": False}, {"kind": "half_squared"}, {"mixed": 1, "width": 4}
    assert cases == [replace(usual, **change) for change in changes]


@interpreted_only
def test_self_check_rejects_a_fault_in_the_unmasked_sweep_alone(random, unchecked, monkeypatch):
    def faulty(*arguments, sweep=kernels._sweep):
        *before, start, stop = arguments[:7]
        masked = arguments[-1]
        return sweep(*before, start, stop if masked else stop - 64, *arguments[7:])

    monkeypatch.setattr(kernels, "_sweep", faulty)
    with pytest.raises(DeviceError, match="self-check"):
        check(CHECKED, random.normal(size=(99, 16)), random.normal(size=(1, 16)), 3)


@interpreted_only
def test_self_check_rejects_a_chain_of_dots_that_loses_one(random, unchecked, monkeypatch):
    """Without a low part, scores are wrong by a thousandth, and answers nearly always right."""

    def faulty(total, left, right, half):
        return tl.dot(kernels._split(left, half)[0], right, total)

    monkeypatch.setattr(kernels, "_add_product", faulty)
    with pytest.raises(DeviceError, match="under the floor"):
        check(CHECKED, random.normal(size=(99, 16)), random.normal(size=(1, 16)), 3)
