"""The CPU engine: a scan, or a tree once one would repay its building and proves quicker."""

import threading

import numpy as np

from lookalike.search.cpu.rotation import Rotation
from lookalike.search.cpu.scan import Scan
from lookalike.search.cpu.tree import MAX_NARROW, Tree
from lookalike.search.engine import Proposal, with_spare
from lookalike.search.metric import Metric, Norm
from lookalike.search.queries import Queries, useful_threads
from lookalike.search.space import Batch, Space

# Costs are in units of what the scan spends on one value for one query of a large batch.
_READING = 12  # A value from memory, however few queries share it.
_TREE_PER_VALUE = 2
_TREE_PER_CANDIDATE = 1500  # Beyond what the scan spends on one.
_TREE_PER_BATCH = 15_000_000
_BUILDING_PER_ROW, _BUILDING_PER_VALUE, _ROTATING_PER_PRODUCT = 5000, 500, 2
_BUILDING_OVERHEAD_ROWS = 16_000  # Finding the rotation and a trial, as so many more rows.
_MIN_TREE_ROWS = 2500  # A query in a tree seldom costs less than scanning these.
_VALUES_PER_THREAD = 2_000_000
_MAX_ROTATED = 1024
_TRIAL_QUERIES = 16
_BATCHES_PER_TRIAL = 64


class SimdEngine:
    def __init__(self, space: Space) -> None:
        self._space, self._lock = space, threading.Lock()
        self._scan: Scan | None = None
        self._tree: Tree | None = None
        self._weights: bytes | None = None  # Of the batches that `_spent` counts; empty if several.
        self._spent = 0.0  # On scans that a tree might have spared.
        self._trials: dict[tuple[int, int], tuple[float, int]] = {}  # Values a query, and uses.

    def propose(self, batch: Batch, k: int) -> Proposal:
        width, span = self._space.width, int(batch.hi.max() - batch.lo.min())
        queries = len(batch.lo)
        scanning = (int((batch.hi - batch.lo).sum()) + _READING * span) * width
        saving = scanning - _TREE_PER_CANDIDATE * with_spare(k) * queries - _TREE_PER_BATCH
        likely = saving - _MIN_TREE_ROWS * width * queries
        tree = self._tree_for(batch, likely) if likely > 0 else None
        if tree:
            values = self._values_per_query(tree, batch, k) * queries
            if _TREE_PER_VALUE * values + _READING * min(values, span * width) < saving:
                workers = useful_threads(int(values), _VALUES_PER_THREAD)
                return tree.propose(batch, k, max(1, workers // queries))
        with self._lock:
            self._scan = self._scan or Scan(self._space)
        return self._scan.propose(batch, k)

    def _values_per_query(self, tree: Tree, batch: Batch, k: int) -> float:
        """From a trial on a few queries, which batches of like k and ranges share."""
        queries = len(batch.lo)
        key = k.bit_length(), int((batch.hi - batch.lo).mean()).bit_length()
        each, uses = self._trials.get(key, (0.0, 0))
        if uses % _BATCHES_PER_TRIAL == 0:
            some = batch.pick(slice(None, None, -(-queries // _TRIAL_QUERIES)))
            each = tree.values_read(some, k) / len(some.lo)
        self._trials[key] = each, uses + 1
        return each

    def _tree_for(self, batch: Batch, saving: int) -> Tree | None:
        """A rotated tree suits one vector of weights. Narrow rows that meet a second get a tree
        that serves any, and wide rows a new rotation once that too would be repaid."""
        tree, (rows, width) = self._tree, (len(self._space.rows), self._space.width)
        if tree and (tree.rotation is None or tree.rotation.serves(batch)):
            return tree
        weights = batch.weights[batch.groups[-1]]
        rotates = self._space.norm == Norm.L2 and batch.groups[0] == batch.groups[-1]
        if width > MAX_NARROW and not (rotates and width <= _MAX_ROTATED):
            return None
        building = _BUILDING_PER_ROW + width * (_BUILDING_PER_VALUE + _ROTATING_PER_PRODUCT * width)
        with self._lock:
            if self._tree is not tree:
                return None
            if not rotates or self._weights not in (None, weights.tobytes()):
                if width > MAX_NARROW:
                    self._spent = 0.0
                else:
                    rotates = False
            self._weights = weights.tobytes() if rotates else b""
            self._spent += saving
            if self._spent < (rows + _BUILDING_OVERHEAD_ROWS) * building:
                return None
            rotation = Rotation(self._space, weights) if rotates else None
            if rotation and rotation.dimension > max(MAX_NARROW, 0.6 * width):
                self._spent = -np.inf  # No few components stand out, so no tree would prune.
                return None
            self._spent, self._tree, self._trials = 0.0, Tree(self._space, weights, rotation), {}
            return self._tree


def compile_tree() -> None:
    """Compile the tree's kernels now. Only a long run of searches would otherwise reach them."""
    rows, zeros = np.random.default_rng(0).standard_normal((500, 2)), np.zeros(4, np.int64)
    space = Space(rows, Metric())
    queries = Queries(rows, np.ones((1, 2)), np.arange(4), zeros, zeros + len(rows), zeros)
    batch = space.batch(queries, np.full(4, np.inf))
    Tree(space, rotation=Rotation(space, batch.weights[0])).propose(batch, 5)
