"""A threaded scan that keeps scores in registers and only the best in memory.

Rows are stored in strided partitions, so each is an even sample of every range, and the partitions
are scanned one after another. After a share of them, only about that share of the best rows can
have been met, so the rest are dropped early: keeping rows costs more than scoring them. If that
guess is ever wrong, the floor shows it and the search is repeated.
"""

import math

import numpy as np

from lookalike.arrays import Ints
from lookalike.runtime.jit import kernel
from lookalike.search.cpu.layout import Layout
from lookalike.search.cpu.sweep import Sweep, make_tiles, room_for, sweep_all
from lookalike.search.cpu.vectors import BLOCK, QUERIES
from lookalike.search.engine import Proposal, with_spare
from lookalike.search.queries import share, useful_threads
from lookalike.search.space import Batch, Space

_PARTITIONS = 17  # A prime, so that a panel's entities seldom fall into step with it.
_ROUNDS = (1, 4, 9, _PARTITIONS)  # How many partitions are done each time the shortlists are cut.
_SLAB = _PARTITIONS * BLOCK  # The consecutive rows that give each partition one block.
_SHUFFLED_SLABS = 512 // BLOCK
_TASK_BYTES = 600_000  # A task's queries and their best rows stay in the L2 cache,
_MIN_TASK = 96  # unless they would then be too few to share the cost of reading the rows.
_QUERIES_PER_THREAD = 48  # With fewer, reading rows costs more than scoring: split the rows.
_VALUES_PER_THREAD = 4_000_000
_MIN_VALUES_FOR_INTEGERS = 20_000_000


class Scan:
    def __init__(self, space: Space) -> None:
        self._slabs = slabs = -(-len(space.rows) // _SLAB)
        starts = np.arange(0, slabs * _SLAB, _PARTITIONS, dtype=np.int32)
        ids = (starts + np.arange(_PARTITIONS, dtype=np.int32)[:, None]).reshape(-1, slabs, BLOCK)
        ids[:, -1][ids[:, -1] >= len(space.rows)] = -1
        self._layout = Layout(space, ids.reshape(-1, BLOCK), halves=True, staged=False)
        blocks = np.arange(_PARTITIONS * slabs).reshape(_PARTITIONS, slabs).T
        chunks = (slice(part.start // _SLAB, part.stop // _SLAB) for part in space.chunks(_SLAB))
        self._layout.fill(space.select, [blocks[some].ravel() for some in chunks])

    def propose(self, batch: Batch, k: int) -> Proposal:
        (queries, width), count = batch.points.shape, with_spare(k)
        costs = (batch.hi - batch.lo) * width + 1000 * count
        padding = max(1, 16 // queries)  # A lone query costs what a few tiles' worth do.
        workers = useful_threads(int(costs.sum()) * padding, _VALUES_PER_THREAD)
        parts = max(1, workers * _QUERIES_PER_THREAD // max(queries, _QUERIES_PER_THREAD))
        rounds = 1 + queries // (max(_MIN_TASK, _TASK_BYTES // (4 * width + 16 * count)) * workers)
        chunks = share(costs, min(queries // QUERIES, workers // parts * rounds))
        members = [np.arange(chunk.start, chunk.stop) for chunk in chunks]
        return sweep_all(batch, count, members, parts, lambda some: self._sweep(some, k, count))

    def _sweep(self, batch: Batch, k: int, count: int) -> Sweep:
        sweep, (queries, width) = Sweep(self._layout, batch, count), batch.points.shape
        everyone = np.arange(queries, dtype=np.int32)
        tiles, ends = make_tiles(everyone, np.array([queries]), batch.groups, batch.lo, batch.hi)
        first, last = int(batch.lo.min()) // _SLAB, -(-int(batch.hi.max()) // _SLAB)
        sweep.use_products()
        for done, due in zip((0, *_ROUNDS), _ROUNDS, strict=False):
            if done == 1 and (last - first) * _SLAB * queries * width > _MIN_VALUES_FOR_INTEGERS:
                sweep.try_integers(k)
            seen = due / _PARTITIONS
            keep = min(count, int(count * seen + 3 * math.sqrt(count * seen * (1 - seen)) + 2))
            most = room_for(count) if due == _PARTITIONS else keep + keep // 8
            sweep.visit(_visits(done, due, self._slabs, first, last, ends[0]), tiles, keep, most)
        return sweep


@kernel
def _visits(done: int, due: int, slabs: int, first: int, last: int, tiles: int) -> Ints:
    """Every tile visits slabs `[first, last)` of partitions `[done, due)`.

    The first partition is taken in a scattered order. In time order, a drifting series would come
    ever nearer to a recent query, and nearly every row would be a new best.
    """
    length = _SHUFFLED_SLABS if done == 0 else max(1, last - first)
    runs = -(-(last - first) // length)
    leap = int(runs * 0.618) + 1
    while runs and math.gcd(leap, runs) > 1:
        leap += 1
    visits = np.empty(((due - done) * runs, 4), np.int64)
    for v in range(len(visits)):
        origin, start = (done + v // runs) * slabs, first + v * leap % runs * length
        visits[v, 0], visits[v, 1] = origin + start, origin + min(start + length, last)
        visits[v, 2], visits[v, 3] = 0, tiles
    return visits
