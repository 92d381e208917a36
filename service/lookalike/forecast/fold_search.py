"""The search under each query's fold, through as few indexes as its distance allows."""

import numpy as np

from lookalike.arrays import Floats, Ints
from lookalike.features.groups import Pool, by_id, nothing_found, record
from lookalike.forecast import nested_folds
from lookalike.forecast.folds import FoldQueries, Folds
from lookalike.forecast.path_search import PathPool
from lookalike.search import Neighbors


def search(folds: Folds, queries: FoldQueries, k: int) -> Neighbors:
    """The k nearest positions to each query, under its fold's transform."""
    shared, size = folds.fitted.shared, len(queries.lo)
    if shared is not None and size:
        values, scales = _filled(folds, queries), folds.scales
        return _in_pool(folds, None, shared, values, k, queries, scales)
    found, device, waiting = nothing_found(size, k), "cpu", np.arange(size)
    if nested_folds.suits(folds.fitted):
        device, waiting = nested_folds.search(folds, queries, found)
    for fold, places in by_id(queries.fold_ids[waiting]):
        members = waiting[places]
        some, transform = queries[members], folds.transform(fold)
        pool = folds.pool(fold, transform, int(some.lo.min()), int(some.hi.max()))
        part = _in_pool(folds, fold, pool, transform.embed(some.values), k, some, transform.scales)
        device = record(found, members, part, device)
    return Neighbors(found.rows, found.distances, found.counts, device)


def _in_pool(
    folds: Folds,
    fold: int | None,
    pool: Pool,
    values: Floats,
    k: int,
    queries: FoldQueries,
    scales: Floats | None,
) -> Neighbors:
    """In one fold's pool, or in the one that all share."""
    paths = folds.fitted.history.paths
    ids: Ints | None = queries.fold_ids if fold is None else None
    if paths is None:
        return pool.search(values, k, queries.lo, queries.hi, queries.groups, scales, ids)
    assert scales is not None
    owner = None if fold is None else (int(folds.lo[fold]), int(folds.hi[fold]))
    return PathPool(folds.fitted, paths, pool, owner).search(values, k, queries, scales, ids)


def _filled(folds: Folds, queries: FoldQueries) -> Floats:
    if not folds.fitted.distance.fills:
        return queries.values
    values = queries.values.copy()
    lacking = np.flatnonzero(np.isnan(values).any(axis=1))
    for fold, members in by_id(queries.fold_ids[lacking]):
        values[lacking[members]] = folds.transform(fold).embed(values[lacking[members]])
    return values
