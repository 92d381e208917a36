"""One suite for every engine: the reference's rows and distances, bit for bit."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lookalike.runtime import threads
from lookalike.search import Index, Metric, exact
from lookalike.search.backend import Pinned
from lookalike.search.queries import Queries
from lookalike.search.space import Space
from tests.search.reference import (
    ENGINES,
    INTERPRETED,
    ROUTES,
    check,
    naive_distances,
    route_named,
)

FEW = 3 if INTERPRETED else 40  # The interpreter takes a good part of a second per query.
KINDS = ["euclidean", "manhattan", "half_squared"]


@pytest.fixture(params=ROUTES)
def route(request):
    return route_named(request.param)


@pytest.fixture(params=ENGINES)
def engine(request):
    return route_named(request.param)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("seed", range(6 if INTERPRETED else 18))
def test_any_shape_range_and_scale(route, seed):
    random = np.random.default_rng(seed)
    features, size = [3, 16, 70][seed // 3 % 3], int(random.integers(1, 4000))
    count, k = int(random.integers(1, 4 * FEW)), int(random.choice([1, 7, 50, 300]))
    rows = random.standard_t(3, (size, features)).cumsum(axis=0 if seed % 2 else 1)
    queries = rows[random.integers(size, size=count)] + random.normal(size=(count, features))
    lo, hi = np.sort(random.integers(size + 1, size=(2, count)), axis=0)
    scales = random.lognormal(size=(3, features)) * (random.random((3, features)) > 0.2)
    where = {"scales": scales, "scale_ids": random.integers(3, size=count)}
    check(route, rows, queries, k, Metric(KINDS[seed % 3]), lo=lo * (seed % 4 > 0), hi=hi, **where)


@pytest.mark.parametrize("features", [1, 33, 128, 129, 300])
def test_any_number_of_features(route, random, features):
    rows = random.normal(size=(600, features))
    check(route, rows, random.normal(size=(2, features)), 4, hi=[600, 333])


def test_more_queries_than_a_tile_holds(route, random):
    rows, queries = random.normal(size=(700, 3)), random.normal(size=(131, 3))
    check(route, rows, queries, 3, hi=np.arange(131) * 5)


@pytest.mark.parametrize(("rank", "kind"), [(2, KINDS[0]), (5, KINDS[0]), (7, KINDS[1])])
def test_a_mix_of_any_rank(route, random, rank, kind):
    rows = random.normal(size=(2000, 5)) + 1e6
    rows[7, 0] = 1e12
    check(route, rows, rows[:FEW] + 0.1, 10, Metric(kind, random.normal(size=(5, rank))))


@pytest.mark.parametrize("size", [1, 16, 17, 63, 64, 65, 128, 272, 1024, 1088, 1089])
def test_the_last_row_is_found_at_a_tiles_edge(route, random, size):
    rows = random.normal(size=(size, 3))
    assert check(route, rows, rows[[0, -1]], 2).rows[:, 0].tolist() == [0, size - 1]


def test_a_large_shared_offset_collapses_no_distance(route, random):
    rows = 1e9 + random.normal(size=(3000, 3))
    assert (check(route, rows, 1e9 + random.normal(size=(FEW, 3)), 5).distances > 0).all()


def test_a_duplicate_is_at_exactly_zero(route, random):
    rows = random.normal(1e4, 100, size=(3000, 16))
    assert (check(route, rows, rows[:FEW], 3).distances[:, 0] == 0).all()


@pytest.mark.parametrize("offset", [0.0, 0.5])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_mass_ties_go_to_the_earliest_rows(route, random, offset, kind):
    rows = random.integers(2, size=(6000, 3)).astype(float)
    check(route, rows, rows[:2] + np.array([offset, 0, 0]), 20, Metric(kind))


def test_gaps_too_fine_for_float32_are_still_ranked(route, random):
    rows = random.normal(size=(4000, 3))
    rows[1000:1200] = 5 + 1e-9 * random.normal(size=(200, 3))
    check(route, rows, rows[1000:1003], 10)


@pytest.mark.parametrize("size", [1e-200, 1e-30, 1e30, 1e200])
def test_values_past_float32s_range(route, random, size):
    rows = random.normal(size=(1500, 3))
    check(route, rows * size, rows[:2] * size * 1.01, 5)
    rows[::3, 1] *= size
    check(route, rows, rows[:2] * 1.01, 5)


def test_short_and_empty_ranges_are_counted(route, random):
    rows = random.normal(size=(500, 3))
    found = check(route, rows, rows[:4], 5, lo=[0, 9, 500, 498], hi=[0, 12, 500, 500])
    assert found.counts.tolist() == [0, 3, 0, 2]


def test_scales_of_zero_make_every_row_tie(route, random):
    rows = random.normal(size=(500, 3))
    assert check(route, rows, rows[-1:], 3, scales=np.zeros((1, 3))).rows.tolist() == [[0, 1, 2]]


def test_k_in_the_thousands(route, random):
    rows = random.normal(size=(6000, 3))
    check(route, rows, rows[:2], 2500)


def test_top_k_is_a_prefix_of_top_k_plus_one(route, random):
    rows = random.integers(4, size=(800, 3)).astype(float)
    index = Index(rows, Metric(), Pinned(route))
    longest = index.search(rows[:2], 31).rows
    for k in (1, 12, 13, 30):
        np.testing.assert_array_equal(index.search(rows[:2], k).rows, longest[:, :k])


@pytest.mark.skipif(INTERPRETED, reason="too slow under the interpreter")
@pytest.mark.parametrize("workers", [1, 3, 8])
def test_batch_size_and_threads_change_nothing(route, random, workers, monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: workers)
    rows, queries = random.normal(size=(60_000, 16)).round(1), random.normal(size=(120, 16))
    hi = random.integers(30_000, 60_000, size=120)
    whole = check(route, rows, queries, 20, hi=hi)
    index = Index(rows, Metric(), Pinned(route))
    parts = [slice(0, 1), slice(1, 8), slice(8, 50), slice(50, 120)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda part: index.search(queries[part], 20, hi=hi[part]), parts))
    np.testing.assert_array_equal(np.vstack([part.rows for part in found]), whole.rows)
    np.testing.assert_array_equal(np.vstack([part.distances for part in found]), whole.distances)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_the_engine_answers_alone_despite_a_bad_tick(engine, random, kind, monkeypatch):
    """Were its candidates useless, the float64 scan would hide it."""
    monkeypatch.setattr(exact, "stream", lambda *_: pytest.fail("fell back to the float64 scan"))
    rows = random.normal(size=(4000, 16))
    rows[5] = 1e15
    check(engine, rows, random.normal(size=(FEW, 16)), 10, Metric(kind), lo=3, hi=3900)


@pytest.mark.parametrize("features", [3, 16, 40, 70, 150])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_no_row_left_out_is_under_its_floor(engine, random, kind, features):
    """A tight cluster far from the centre, where rounding decides the engine's whole order."""
    rows, metric = random.normal(size=(3000, features)), Metric(kind)
    rows[:600] = random.uniform(50, 99, features) + random.normal(size=(600, features)) / 1000
    zeros, slots = np.zeros(FEW, np.int64), np.arange(FEW)
    queries = Queries(rows[:FEW] + 0.001, np.ones((1, features)), slots, zeros, zeros + 3000, zeros)
    space = Space(rows, metric)
    batch = space.batch(queries, np.full(FEW, np.inf))
    proposal = engine.build(space).propose(batch, 20)
    left_out = (np.delete(rows, listed[listed >= 0], axis=0) for listed in proposal.rows)
    pairs = zip(left_out, queries.points, strict=True)
    nearest = np.array([naive_distances(*pair, metric, 1.0).min() for pair in pairs])
    assert np.isfinite(proposal.floors).any()
    assert (proposal.floors <= space.score_bounds(queries, batch, nearest, proposal.rounding)).all()


@pytest.mark.parametrize("period", [17, 64, 1024])
def test_near_rows_that_recur_in_step_with_an_engines_layout(route, random, period):
    rows = random.normal(size=(30 * max(period, 400), 3)) + 9
    rows[::period] -= 9
    check(route, rows, random.normal(size=(2, 3)), 25)


def test_an_unknown_kind_of_metric_is_refused():
    with pytest.raises(ValueError, match="not 'chebyshev'"):
        Metric("chebyshev")


def test_a_search_leaves_nothing_to_the_garbage_collector(route, random):
    """A cycle would keep every search's results, and the rows of models that have gone."""
    Index(random.normal(size=(500, 3)), Metric(), Pinned(route)).search(np.zeros((2, 3)), 5)
    rows = random.normal(size=(500, 3))  # The search above did any compiling, which makes cycles.
    gc.disable()
    try:
        found = Index(rows, Metric(), Pinned(route)).search(np.zeros((2, 3)), 5)
        held = weakref.ref(rows), weakref.ref(found.distances.base)
        del rows, found
        assert [each() for each in held] == [None, None]
    finally:
        gc.enable()
