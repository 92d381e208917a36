"""A slow, obviously right search, and the routes to compare with it."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from lookalike.search import Index, Metric, routes
from lookalike.search.backend import Pinned
from lookalike.search.cpu.rotation import Rotation
from lookalike.search.cpu.scan import Scan
from lookalike.search.cpu.sweep import coarsest
from lookalike.search.cpu.tree import Tree
from lookalike.search.engine import Route, stack
from lookalike.search.metric import Norm
from lookalike.search.queries import Queries

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
HAS_GPU = not INTERPRETED and routes.missing_for_cuda() is None
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA device")
needs_kernels = pytest.mark.skipif(
    not (HAS_GPU or INTERPRETED), reason="needs a CUDA device, or Triton's interpreter"
)


def _hasten_the_interpreter():
    """It would patch Triton's language again for each call of a helper, and look for overflow
    in each integer operation only to ignore it. Those take half of its time."""
    from triton.runtime import interpreter

    builder, call = interpreter.interpreter_builder, interpreter.InterpretedFunction.__call__
    builder.options, called = replace(builder.options, sanitize_overflow=False), set()

    def patch_once(function, *arguments, **keywords):
        if function in called:
            return function.rewrite()(*arguments, **keywords)
        called.add(function)
        return call(function, *arguments, **keywords)

    interpreter.InterpretedFunction.__call__ = patch_once


if INTERPRETED:
    _hasten_the_interpreter()


class RotatedTrees:
    """A rotated tree for each group of queries, where the norm allows one."""

    def __init__(self, space):
        self.space = space

    def propose(self, batch, k):
        parts = [self.of_group(batch, group, k) for group in np.unique(batch.groups)]
        return replace(stack(parts), rounding=coarsest([part.rounding for part in parts]))

    def of_group(self, batch, group, k):
        weights, members = batch.weights[group], np.flatnonzero(batch.groups == group)
        rotation = Rotation(self.space, weights) if self.space.norm == Norm.L2 else None
        return Tree(self.space, weights, rotation).propose(batch.pick(members), k)


def route_named(name):
    if name == "stream":
        return None
    if build := {"scan": Scan, "tree": Tree, "rotated": RotatedTrees}.get(name):
        return Route("simd", "cpu", build)
    if name in ("interpreted", "triton"):
        device = "cuda" if name == "triton" else "cpu"
        return Route("torch", device, partial(_ranking_on, device))
    if name == "cuda":
        return routes.on_cuda()[1]
    if name == "faiss":
        pytest.importorskip("faiss")
    return routes.on_cpu(name)


def _ranking_on(device, space):
    """The fused engine, which here ranks even the smallest batch itself."""
    from lookalike.search.gpu.compiling import Kernels
    from lookalike.search.gpu.fused import FusedEngine

    engine = FusedEngine(space, device)
    engine.min_rank_cost = 0
    if INTERPRETED:  # Which would take many seconds to check each shape.
        engine._kernels = Kernels.compile
    return engine


CPU_ONLY = ["simd", "scan", "tree", "rotated", "faiss"]
ENGINES = (
    ["interpreted"]
    if INTERPRETED
    else [*CPU_ONLY, "torch", *(pytest.param(n, marks=needs_gpu) for n in ("triton", "cuda"))]
)
ROUTES = ENGINES if INTERPRETED else ["stream", *ENGINES]


def naive_distances(rows, query, metric, scale):
    gaps = rows - query
    if metric.mix is None:
        gaps = gaps * scale
    else:
        gaps = sum(gaps[:, [j]] * metric.mix[j] for j in range(len(query)))
    total = sum(abs(column) if metric.kind == "manhattan" else column**2 for column in gaps.T)
    return {"euclidean": np.sqrt(total), "manhattan": total, "half_squared": total / 2}[metric.kind]


def naive_search(rows, queries, k, metric, lo=0, hi=None, scales=None, scale_ids=0):
    scales = np.ones((1, rows.shape[1])) if scales is None else scales
    hi = len(rows) if hi is None else hi
    lo, hi, scale_ids = (np.broadcast_to(values, len(queries)) for values in (lo, hi, scale_ids))
    nearest, distances = np.full((len(queries), k), -1), np.full((len(queries), k), np.inf)
    for i, query in enumerate(queries):
        with np.errstate(over="ignore"):
            each = naive_distances(rows[lo[i] : hi[i]], query, metric, scales[scale_ids[i]])
        order = np.argsort(each, kind="stable")[:k]
        nearest[i, : len(order)], distances[i, : len(order)] = lo[i] + order, each[order]
    return nearest, distances


def as_queries(points, rows):
    """Each of which searches all of so many rows, with no scales."""
    slots = np.arange(len(points))
    zeros = 0 * slots
    return Queries(points, np.ones((1, points.shape[1])), slots, zeros, zeros + rows, zeros)


class Alone(Pinned):
    """Fails a search in which the engine needs a retry or the float64 scan."""

    def record(self, route, tally):
        assert (tally.retries, tally.fallbacks) == (0, 0)


def check(route, rows, queries, k, metric=None, router=Pinned, **where):
    """Assert that a route gives the reference's rows and distances, bit for bit."""
    metric = metric or Metric()
    found = Index(rows, metric, router(route)).search(queries, k, **where)
    nearest, distances = naive_search(rows, queries, k, metric, **where)
    np.testing.assert_array_equal(found.rows, nearest)
    np.testing.assert_array_equal(found.distances, distances)
    np.testing.assert_array_equal(found.counts, (nearest >= 0).sum(axis=1))
    return found


check_alone = partial(check, router=Alone)
