"""The CPU engine's quick paths, which small inputs never take, and its choice among them."""

import numpy as np
import pytest

from lookalike.search import Index, Metric
from lookalike.search.backend import Pinned
from lookalike.search.cpu import scan, simd, vectors
from lookalike.search.cpu.shortlist import SLACK, prune
from lookalike.search.cpu.sweep import Sweep
from lookalike.search.cpu.tile import INTEGERS
from lookalike.search.cpu.tree import Tree
from lookalike.search.engine import Route
from lookalike.search.sorting import sort_pairs
from tests.search.reference import check, check_alone, route_named

needs_integers = pytest.mark.skipif(not vectors.has("avx2"), reason="integers need AVX2")


def factors(random, rows, width, count=3):
    loadings = random.normal(size=(count, width))
    return random.standard_t(5, (rows, count)) @ loadings + 0.3 * random.normal(size=(rows, width))


@pytest.fixture
def arithmetics(monkeypatch):
    used, visit = set(), Sweep.visit

    def noting(sweep, *given):
        used.add(sweep._arithmetic)
        visit(sweep, *given)

    monkeypatch.setattr(Sweep, "visit", noting)
    monkeypatch.setattr(scan, "_MIN_VALUES_FOR_INTEGERS", 0)
    return used


@needs_integers
@pytest.mark.parametrize("name", ["scan", "tree", "rotated"])
@pytest.mark.parametrize("width", [7, 16, 45])
def test_integers_answer_alone_despite_rows_far_outside_their_box(name, width, arithmetics):
    random = np.random.default_rng(width)
    rows, queries = np.split(factors(random, 8200, width, 6), [8000])
    rows[::50] *= 1e4  # Unclipped, these would overflow every sum.
    where = {"scales": random.uniform(0.5, 2, (2, width)), "scale_ids": np.arange(200) // 100}
    check_alone(route_named(name), rows, queries, 10, hi=4000 + 20 * np.arange(200), **where)
    assert INTEGERS in arithmetics


@needs_integers
@pytest.mark.parametrize("name", ["scan", "rotated"])
def test_gaps_finer_than_the_integers_grid_are_still_ranked(name, arithmetics):
    random = np.random.default_rng(0)
    rows, queries = np.split(random.normal(size=(6300, 8)), [6000])
    shell = random.normal(size=(300, 8))
    shell *= (0.1 + 1e-5 * random.random((300, 1))) / np.linalg.norm(shell, axis=1, keepdims=True)
    rows[::20] = queries[0] + shell
    check(route_named(name), rows, queries, 10)
    assert INTEGERS in arithmetics


@pytest.mark.parametrize("name", ["tree", "rotated"])
@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_tree_answers_alone_among_dense_rows_and_short_ranges(name, width):
    random = np.random.default_rng(width)
    rows = random.normal(size=(40_000, width)).cumsum(axis=0)
    hi = random.integers(40_000, size=60)
    lo = np.maximum(hi - random.choice([30, 3000, 40_000], 60), 0)
    check_alone(route_named(name), rows, rows[hi] + 0.1, 40, lo=lo, hi=hi)


@pytest.fixture
def trees(monkeypatch):
    """For each search by a tree, whether it was rotated. Trees here cost next to nothing."""
    served, propose = [], Tree.propose

    def noting(tree, *given):
        served.append(tree.rotation is not None)
        return propose(tree, *given)

    monkeypatch.setattr(Tree, "propose", noting)
    for cost in (
        "_TREE_PER_BATCH",
        "_TREE_PER_CANDIDATE",
        "_BUILDING_PER_VALUE",
        "_MIN_TREE_ROWS",
        "_BUILDING_OVERHEAD_ROWS",
    ):
        monkeypatch.setattr(simd, cost, 0)
    return served


def search_with_each(rows, queries, scales):
    index, plain = (Index(rows, Metric(), Pinned(route_named(name))) for name in ("simd", "stream"))
    for scale in scales:
        found, expected = (each.search(queries, 5, scales=[scale]) for each in (index, plain))
        np.testing.assert_array_equal(found.rows, expected.rows)


@pytest.mark.parametrize(("width", "rotated"), [(8, [True, False, False]), (24, [True] * 3)])
def test_new_scales_get_a_new_rotation_or_a_tree_that_serves_any(width, rotated, trees):
    random = np.random.default_rng(0)
    rows, queries = np.split(factors(random, 30_700, width), [30_000])
    search_with_each(rows, queries, random.uniform(0.2, 2, (3, width)))
    assert trees == rotated


def test_wide_uncorrelated_rows_get_no_tree(trees, monkeypatch):
    monkeypatch.setattr(Tree, "__init__", lambda *_: pytest.fail("built a tree"))
    rows, queries = np.split(np.random.default_rng(0).normal(size=(5700, 24)), [5000])
    search_with_each(rows, queries, np.ones((2, 24)))
    assert not trees


def awkward_values(random, size):
    """Ties, tight clusters and a wide range of sizes, in any mix."""
    kinds = [random.integers(3, size=size), 1 + 1e-6 * random.random(size)]
    kinds += [random.random(size), 10.0 ** random.uniform(-30, 30, size), np.zeros(size)]
    return np.choose(random.choice(random.integers(5, size=2), size), kinds)


def test_pruning_drops_nothing_under_its_limit():
    random = np.random.default_rng(0)
    for size in random.integers(3, 700, 300).tolist():
        least = int(random.integers(1, size - 1))
        most, before = int(random.integers(least, size)), awkward_values(random, size)
        before = (before * random.choice([1, 1, -1], size)).astype(np.float32)
        scores, rows = np.resize(before, size + SLACK), np.arange(size + SLACK, dtype=np.int32)
        kept, limit = prune(scores, rows, size, least, most)
        assert least <= kept <= most
        assert (scores[:kept] == before[rows[:kept]]).all()
        assert scores[:kept].max() <= limit <= np.delete(before, rows[:kept]).min()


def test_neighbors_are_sorted_by_distance_and_then_row():
    random = np.random.default_rng(0)
    for size in random.integers(1, 3000, 200).tolist():
        values, ids = awkward_values(random, size), random.permutation(size) * 1000
        values[: random.integers(2)] = np.inf
        room = np.resize(values, 2 * size), np.resize(ids, 2 * size)
        sort_pairs(*room, size, np.empty(2 * size + 4096, np.uint32))
        np.testing.assert_array_equal(room[1][:size], ids[np.lexsort((ids, values))])


def test_threads_can_share_one_query_in_a_tree():
    class InParts(Tree):
        def propose(self, batch, k):
            return super().propose(batch, k, 3)

    rows = factors(np.random.default_rng(0), 20_000, 14)
    check_alone(Route("simd", "cpu", InParts), rows, rows[-1:], 10, lo=50, hi=19_000)
