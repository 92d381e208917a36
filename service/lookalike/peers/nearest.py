"""Each entity's nearest others in one cross-section."""

import math
from dataclasses import replace

import numpy as np

from lookalike.arrays import Codes, Floats, Ints, Mask
from lookalike.features.distance import Distance, Transform, learn
from lookalike.features.groups import GroupOrder, nothing_found
from lookalike.features.ranks import rank_in_place
from lookalike.features.scalers import SCALERS, medians
from lookalike.runtime.jit import kernel
from lookalike.search import Backend, Index, Neighbors


def nearest(
    values: Floats,
    distance: Distance,
    candidates: Mask,
    groups: Codes | None,
    asked: Ints | None,
    k: int,
    backend: Backend,
) -> Neighbors:
    """Up to k peers of each asked entity, among the candidates of its group.

    `values`, (features, entities), are overwritten. Entities are places in them, and equal
    distances go to the earlier place. With no `asked`, all are, as in a study.
    """
    points, transform, unit = _embed(values, distance)
    pool = np.flatnonzero(candidates if groups is None else candidates & (groups >= 0))
    size, k = len(points if asked is None else asked), max(1, min(k, len(pool)))
    found = nothing_found(size, k)
    if not len(pool):
        return found
    if asked is None and groups is None:
        slots = asked = np.r_[pool, np.flatnonzero(~candidates)]
        queries = _rows(points, asked)
        index = Index(queries[: len(pool)], transform.metric, backend)
        near = index.search(queries, k + 1, scales=transform.scales)
    else:
        slots = np.arange(size)
        asked = slots if asked is None else asked
        pool, lo, hi = _ranges(pool, groups, asked)
        index = Index(_rows(points, pool), transform.metric, backend)
        near = index.search(_rows(points, asked), k + 1, lo, hi, transform.scales)
    given = (asked, slots, pool, near.rows, near.distances / unit)
    _others(*given, found.rows, found.distances, found.counts)
    return replace(found, device=near.device)


def _ranges(pool: Ints, groups: Codes | None, asked: Ints) -> tuple[Ints, Ints | None, Ints | None]:
    """The pool in order of group, and each asked entity's range of it."""
    if groups is None:
        return pool, None, None
    layout = GroupOrder.of(groups[pool], 0, len(pool))
    whole = np.zeros(len(asked), np.int64), np.full(len(asked), len(pool))
    lo, hi = layout.ranges(*whole, groups[asked].astype(np.int64))
    return pool[layout.positions(np.arange(len(pool)))], lo, hi


def _embed(values: Floats, distance: Distance) -> tuple[Floats, Transform, float]:
    """The (entities, features) points to search, their transform, and the unit of distances."""
    if distance.scaler not in (SCALERS["rank"], SCALERS["quantile"]):
        rows = np.ascontiguousarray(values.T)
        transform = learn(rows, distance)
        return transform.embed(rows), transform, 1.0
    if distance.scaler.midranks:
        values = np.where(np.isnan(values), medians(values.T)[:, None], values)
    # Ranks stay counts and distances are divided last. Sums of squared counts are exact, so
    # equal gaps tie exactly, even when they fall on different features.
    sizes = np.maximum(rank_in_place(values), 1)
    count = _common_count(sizes)
    metric, weights = distance.metric, distance.weights * (count / sizes)
    ranked = replace(distance, scaler=SCALERS["rank"], fills=False)
    if ranked.diagonal:
        return values.T, Transform(metric.norm, weights[None]), float(count)
    rows = np.ascontiguousarray(values.T)
    transform = learn(rows, ranked if metric.standardises else replace(ranked, weights=weights))
    unit = 1 if metric.standardises or metric.embed else count
    return transform.embed(rows), transform, float(unit)


def _common_count(sizes: Ints) -> int:
    """A multiple of each feature's count of values, if squares on that scale still sum exactly."""
    multiple = math.lcm(*sizes.tolist())
    return multiple if 4 * len(sizes) * multiple**2 < 2**53 else int(sizes.max())


@kernel
def _rows(points: Floats, places: Ints) -> Floats:
    """`points[places]` in C order, in one pass even if `points` is transposed."""
    out = np.empty((len(places), points.shape[1]))
    for i, place in enumerate(places):
        for j in range(points.shape[1]):
            out[i, j] = points[np.uint64(place), j]
    return out


@kernel
def _others(
    asked: Ints,
    slots: Ints,
    pool: Ints,
    rows: Ints,
    distances: Floats,
    out_rows: Ints,
    out_distances: Floats,
    out_counts: Ints,
) -> None:
    """Drop each entity itself, which need not come first among its duplicates."""
    for i, slot in enumerate(slots):
        count = 0
        for j in range(rows.shape[1]):
            if rows[i, j] >= 0 and pool[rows[i, j]] != asked[i] and count < out_rows.shape[1]:
                out_rows[slot, count] = pool[rows[i, j]]
                out_distances[slot, count] = distances[i, j]
                count += 1
        out_counts[slot] = count
