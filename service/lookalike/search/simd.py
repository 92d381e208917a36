"""The CPU engine: a scan, or a tree once one would repay its building and proves quicker."""

import threading

from lookalike import threads
from lookalike.search.engine import Proposal
from lookalike.search.simd_scan import Scan
from lookalike.search.simd_tile import BLOCK
from lookalike.search.simd_tree import Tree
from lookalike.search.space import Batch, Space

# Costs are in units of what the scan spends on one row for one query of a large batch.
_WIDEST_TREE = 16
_BUILDING_PER_ROW = 1500
_READING_PER_ROW = 24  # However few queries share the scan.
_TREE_PER_ROW = 32
_SCAN_PER_CANDIDATE = 1500  # Above the tree's, which meets the best rows first.
_QUERIES_PER_TRIAL = 128


class SimdEngine:
    def __init__(self, space: Space) -> None:
        self._space, self._lock = space, threading.Lock()
        self._scan: Scan | None = None
        self._tree: Tree | None = None
        self._scanned = 0
        self._blocks: dict[int, float] = {}  # By count: what a query lately scored in the tree.

    def propose(self, batch: Batch, count: int) -> Proposal:
        queries, span = len(batch.lo), int(batch.hi.max() - batch.lo.min())
        cost = int((batch.hi - batch.lo).sum()) + _READING_PER_ROW * span
        cost += _SCAN_PER_CANDIDATE * count * queries
        if tree := self._tree_if_due(cost):
            if queries >= _QUERIES_PER_TRIAL or count not in self._blocks:
                step = max(_QUERIES_PER_TRIAL, queries // 32)
                trial = batch.pick(slice(min(queries, step) // 2, None, step))
                self._blocks[count] = tree.propose(trial, count)[1] / len(trial.lo)
            turns = max(queries, min(threads.count(), 4))  # Threads cannot share one walk.
            if self._blocks[count] * turns * BLOCK * _TREE_PER_ROW < cost:
                return tree.propose(batch, count)[0]
        with self._lock:
            self._scan = self._scan or Scan(self._space)
        return self._scan.propose(batch, count)

    def _tree_if_due(self, cost: int) -> Tree | None:
        if self._tree is None and self._space.width <= _WIDEST_TREE:
            with self._lock:
                self._scanned += cost
                if self._scanned > _BUILDING_PER_ROW * len(self._space.rows):
                    self._tree = self._tree or Tree(self._space)
        return self._tree
