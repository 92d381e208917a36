"""Each entity's nearest others in one cross-section."""

import math
from dataclasses import replace

import numpy as np

from lookalike.compiled import kernel
from lookalike.forecast.arrays import Codes, Floats, Ints, Mask
from lookalike.forecast.spaces import Geometry, Space, learn, medians, plain_metric
from lookalike.peers.ranks import standings
from lookalike.search import Backend, Index, Neighbors


def nearest(
    values: Floats,
    geometry: Geometry,
    candidates: Mask,
    groups: Codes | None,
    asked: Ints,
    k: int,
    backend: Backend,
) -> Neighbors:
    """Up to k peers of each asked entity, among the candidates of its group.

    `values`, (features, entities), are overwritten. Entities are places in them, and equal
    distances go to the earlier place.
    """
    points, space, unit = _embed(values, geometry)
    pool = np.flatnonzero(candidates if groups is None else candidates & (groups >= 0))
    k = max(1, min(k, len(pool)))
    found = Neighbors(
        np.full((len(asked), k), -1), np.full((len(asked), k), np.inf), np.zeros_like(asked), "cpu"
    )
    if not len(pool):
        return found
    lo = hi = None
    if groups is not None:
        pool = pool[np.argsort(groups[pool], kind="stable")]
        lo = np.searchsorted(groups[pool], groups[asked], side="left")
        hi = np.searchsorted(groups[pool], groups[asked], side="right")
    index = Index(_rows(points, pool), space.metric, backend)
    near = index.search(_rows(points, asked), k + 1, lo, hi, space.scales)
    _others(asked, pool, near.rows, near.distances, unit, found.rows, found.distances, found.counts)
    return replace(found, device=near.device)


def _embed(values: Floats, geometry: Geometry) -> tuple[Floats, Space, float]:
    """The (entities, features) points to search, their space, and what to divide distances by."""
    if geometry.scaler not in ("rank", "quantile"):
        rows = np.ascontiguousarray(values.T)
        space = learn(rows, geometry)
        return space.embed(rows), space, 1.0
    if geometry.scaler == "quantile":
        values = np.where(np.isnan(values), medians(values.T)[:, None], values)
    # Ranks stay counts and distances are divided last. Sums of squared counts are exact, so
    # equal gaps tie exactly, even when they fall on different features.
    sizes = np.maximum(standings(values), 1)
    count = _common_count(sizes)
    rows = np.ascontiguousarray(values.T)
    weights = geometry.weights * (count / sizes)
    if geometry.metric in ("euclidean", "manhattan"):
        return rows, Space(plain_metric(geometry), weights[None]), float(count)
    weights = geometry.weights if geometry.metric == "mahalanobis" else weights
    space = learn(rows, replace(geometry, scaler="rank", weights=weights, fills=False))
    return space.embed(rows), space, float(count) if geometry.metric == "matrix" else 1.0


def _common_count(sizes: Ints) -> int:
    """A multiple of each feature's count of values, if squares on that scale still sum exactly."""
    multiple = math.lcm(*sizes.tolist())
    return multiple if 4 * len(sizes) * multiple**2 < 2**53 else int(sizes.max())


def _rows(points: Floats, places: Ints) -> Floats:
    whole = len(places) == len(points) and (np.diff(places) == 1).all()
    return points if whole else points.take(places, axis=0)


@kernel
def _others(
    asked: Ints,
    pool: Ints,
    rows: Ints,
    distances: Floats,
    unit: float,
    out_rows: Ints,
    out_distances: Floats,
    out_counts: Ints,
) -> None:
    """Drop each entity itself, which need not come first among its duplicates."""
    for i in range(len(asked)):
        count = 0
        for j in range(rows.shape[1]):
            if rows[i, j] >= 0 and pool[rows[i, j]] != asked[i] and count < out_rows.shape[1]:
                out_rows[i, count] = pool[rows[i, j]]
                out_distances[i, count] = distances[i, j] / unit
                count += 1
        out_counts[i] = count
