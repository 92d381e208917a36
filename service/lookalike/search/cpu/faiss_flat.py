"""The FAISS engine: a flat scan, called once for each distinct scale and range."""

from itertools import pairwise

import faiss
import numpy as np

from lookalike.search.engine import Proposal, with_spare
from lookalike.search.metric import Norm
from lookalike.search.space import Batch, Rounding, Space, float32_rounding

_METRICS = {Norm.L1: faiss.METRIC_L1, Norm.L2: faiss.METRIC_L2}


class FaissEngine:
    def __init__(self, space: Space) -> None:
        self._rows = space.projected()
        self._metric = _METRICS[space.norm]

    def propose(self, batch: Batch, k: int) -> Proposal:
        count = with_spare(k)
        rows = np.full((len(batch.lo), count), -1, np.int32)
        floors = np.full(len(batch.lo), np.inf)
        for group in _stretches(np.diff(batch.groups) != 0, 0):
            first = batch.lo[group].min()
            weights = batch.weights[batch.groups[group.start]]
            weighed = self._rows[first : batch.hi[group].max()] * weights
            changes = (np.diff(batch.lo[group]) != 0) | (np.diff(batch.hi[group]) != 0)
            for some in _stretches(changes, group.start):
                lo, hi = batch.lo[some.start], batch.hi[some.start]
                if hi - lo <= count:
                    rows[some, : hi - lo] = np.arange(lo, hi)
                    continue
                among = weighed[lo - first : hi - first]
                scores, found = faiss.knn(batch.points[some], among, count, self._metric)
                rows[some], floors[some] = found + lo, scores[:, -1]
        return Proposal(rows, floors, Rounding(float32_rounding(self._rows.shape[1])))


def _stretches(changes: np.ndarray, start: int) -> list[slice]:
    """The slices between changes, where `changes[i]` parts item i from item i + 1."""
    cuts = [0, *(np.flatnonzero(changes) + 1).tolist(), len(changes) + 1]
    return [slice(start + first, start + end) for first, end in pairwise(cuts)]
