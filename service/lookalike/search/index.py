"""The rows to search, with the engines that have been built for them."""

import threading
import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from lookalike.arrays import Floats, Ints
from lookalike.search import exact
from lookalike.search.engine import Engine, Route, Tally, Trial
from lookalike.search.metric import Metric
from lookalike.search.queries import Found, Queries
from lookalike.search.refinement import Refinement
from lookalike.search.space import Space

MAX_ROWS = 2**31 - 2**24  # Engines number rows in int32 and may look a little past the last.


class Router(Protocol):
    """The part of `Backend` that an index needs."""

    def route(
        self, work: int, features: int, rows: int, searched: int, trial: Trial | None = None
    ) -> Route | None: ...

    def record(self, route: Route, tally: Tally) -> None: ...

    def step_down(self, route: Route, error: Exception) -> None: ...


@dataclass(frozen=True)
class Neighbors:
    """Each query's nearest rows, by distance and then row. Past its count: row -1, at infinity."""

    rows: Ints  # (queries, k)
    distances: Floats  # (queries, k)
    counts: Ints  # (queries,)
    device: str


class Index:
    """Finite rows of shape (rows, features), which are not copied and must not change."""

    def __init__(self, rows: ArrayLike, metric: Metric, backend: Router) -> None:
        self.rows = _matrix(rows, "rows")
        if len(self.rows) > MAX_ROWS:
            raise ValueError(f"an index holds at most {MAX_ROWS} rows, not {len(self.rows)}")
        if metric.mix is not None:
            mix = _matrix(metric.mix, "mix")
            if len(mix) != self.rows.shape[1]:
                raise ValueError(f"mix has {len(mix)} rows for {self.rows.shape[1]} features")
            metric = Metric(metric.kind, mix)
        self.metric = metric
        self._backend = backend
        self._lock = threading.Lock()
        self._space: Space | None = None
        self._engines: dict[Route, Engine] = {}
        self._searched = 0

    @property
    def nbytes(self) -> int:
        """The rows, and about what an engine's copy takes."""
        return self.rows.nbytes * 3 // 2

    def search(
        self,
        queries: ArrayLike,
        k: int,
        lo: ArrayLike | None = None,
        hi: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        scale_ids: ArrayLike | None = None,
    ) -> Neighbors:
        """The k nearest of rows `[lo[i], hi[i])` to each query i, of shape (queries, features).

        `scales[scale_ids[i]]` multiplies query i's gaps, so that one index serves many scalers.
        """
        asked = self._check(queries, k, lo, hi, scales, scale_ids)
        lengths, found = asked.hi - asked.lo, Found.empty(len(asked.slots), k)
        device = self._search(asked, int(lengths.sum()), found) if len(lengths) else "cpu"
        return Neighbors(*found, np.minimum(lengths, k), device)

    def _search(self, queries: Queries, work: int, out: Found) -> str:
        self._searched += work
        rows, features = self.rows.shape
        count, k = out.rows.shape
        trial = Trial(count, k, lambda route, some: self._run(route, queries.pick(some), out))
        while route := self._backend.route(work, features, rows, self._searched, trial):
            try:
                tally = self._run(route, queries, out)
            except Exception as error:
                self._backend.step_down(route, error)
            else:
                self._backend.record(route, tally)
                return route.device
        exact.stream(self.rows, self.metric, queries, out)
        return "cpu"

    def _run(self, route: Route, queries: Queries, out: Found) -> Tally:
        began = time.perf_counter()
        try:
            refinement = Refinement(*self._engine(route), out)
            refinement.run(queries)
        except Exception:
            self._engines.pop(route, None)
            raise
        tally = refinement.tally
        tally.queries, tally.seconds = len(queries.slots), time.perf_counter() - began
        return tally

    def _engine(self, route: Route) -> tuple[Space, Engine]:
        with self._lock:
            self._space = self._space or Space(self.rows, self.metric)
            engine = self._engines.get(route) or route.build(self._space)
            self._engines[route] = engine
            return self._space, engine

    def _check(
        self,
        queries: ArrayLike,
        k: int,
        lo: ArrayLike | None,
        hi: ArrayLike | None,
        scales: ArrayLike | None,
        scale_ids: ArrayLike | None,
    ) -> Queries:
        """Kernels check no bounds, so nothing reaches them unchecked."""
        rows, features = self.rows.shape
        points = _matrix(queries, "queries")
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        if scales is not None and self.metric.mix is not None:
            raise ValueError("a metric with a mix takes no scales; multiply them into the mix")
        scales = np.ones((1, features)) if scales is None else _matrix(scales, "scales")
        if points.shape[1] != features or scales.shape[1] != features:
            raise ValueError(f"queries and scales need {features} features, as the rows have")
        if not (np.isfinite(points).all() and 0 <= scales.min(initial=0) <= scales.sum() < np.inf):
            raise ValueError("queries must be finite, and scales finite and not negative")
        ids = _per_query(scale_ids, 0, len(points), len(scales) - 1, "scale_ids")
        lo = _per_query(lo, 0, len(points), rows, "lo")
        hi = _per_query(hi, rows, len(points), rows, "hi")
        return Queries(points, scales, np.arange(len(points)), lo, np.maximum(lo, hi), ids)


def _matrix(values: ArrayLike, name: str) -> Floats:
    matrix = np.ascontiguousarray(values, np.float64)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise ValueError(f"{name} must be a matrix with a column or more, not {matrix.shape}")
    return matrix


def _per_query(values: ArrayLike | None, default: int, count: int, top: int, name: str) -> Ints:
    result = np.empty(count, np.int64)
    result[:] = default if values is None else values
    if count and values is not None and not 0 <= result.min() <= result.max() <= top:
        raise ValueError(f"{name} must lie in [0, {top}]")
    return result
