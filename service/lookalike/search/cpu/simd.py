"""The CPU engine: a scan, or a tree once one would repay its building and proves quicker."""

import threading

import numpy as np

from lookalike.runtime import threads
from lookalike.search.cpu.scan import Scan
from lookalike.search.cpu.tile import BLOCK
from lookalike.search.cpu.tree import Tree
from lookalike.search.engine import Proposal, with_spare
from lookalike.search.space import Batch, Space

# Costs are in units of what the scan spends on one row for one query of a large batch.
_MAX_TREE_WIDTH = 12
_BUILDING_PER_ROW = 1500
_READING_PER_ROW = 14  # However few queries share the scan.
_TREE_PER_ROW = 44
_SCAN_PER_CANDIDATE = 600
_QUERIES_PER_TRIAL = 128


class SimdEngine:
    def __init__(self, space: Space) -> None:
        self._space, self._lock = space, threading.Lock()
        self._scan: Scan | None = None
        self._tree: Tree | None = None
        self._scanned = 0
        self._lately: dict[int, tuple[float, int]] = {}  # By k: a trial's blocks, and its uses.

    def propose(self, batch: Batch, k: int) -> Proposal:
        queries, span = len(batch.lo), int(batch.hi.max() - batch.lo.min())
        cost = int((batch.hi - batch.lo).sum()) + _READING_PER_ROW * span
        cost += _SCAN_PER_CANDIDATE * with_spare(k) * queries
        if tree := self._tree_if_due(cost):
            turns = max(queries, min(threads.count(), 4))  # Threads cannot share one walk.
            affordable = cost / (turns * BLOCK * _TREE_PER_ROW)  # Blocks per query.
            if self._blocks_per_query(tree, batch, k, affordable) < affordable:
                return tree.propose(batch, k)
        with self._lock:
            self._scan = self._scan or Scan(self._space)
        return self._scan.propose(batch, k)

    def _blocks_per_query(self, tree: Tree, batch: Batch, k: int, enough: float) -> float:
        """Tried on a few queries of a large batch; small batches share one trial."""
        if len(batch.lo) >= _QUERIES_PER_TRIAL:
            step = max(_QUERIES_PER_TRIAL, len(batch.lo) // 32)
            return tree.blocks_per_query(batch.pick(slice(step // 2, None, step)), k, enough)
        blocks, uses = self._lately.get(k, (0.0, 0))
        if uses % _QUERIES_PER_TRIAL == 0:
            blocks = tree.blocks_per_query(batch.pick(slice(0, 1)), k, np.inf)
        self._lately[k] = blocks, uses + 1
        return blocks

    def _tree_if_due(self, cost: int) -> Tree | None:
        if self._tree is None and self._space.width <= _MAX_TREE_WIDTH:
            with self._lock:
                self._scanned += cost
                if self._scanned > _BUILDING_PER_ROW * len(self._space.rows):
                    self._tree = self._tree or Tree(self._space)
        return self._tree
