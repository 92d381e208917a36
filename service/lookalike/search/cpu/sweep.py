"""One thread's search: its queries visit blocks of rows, in rounds, and shortlist the best.

The scan and the tree differ only in which queries they send to which blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from lookalike.arrays import Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel, leaf
from lookalike.search.cpu.layout import Layout
from lookalike.search.cpu.shortlist import SLACK, Rows, append_block, prune
from lookalike.search.cpu.single import score_block
from lookalike.search.cpu.tile import (
    INTEGERS,
    MAXIMA,
    PRODUCTS,
    UNWEIGHED,
    score_tile,
    weigh_stage,
)
from lookalike.search.cpu.vectors import BLOCK, QUERIES, aligned, has, lowest_bit
from lookalike.search.engine import Proposal, join
from lookalike.search.queries import narrow
from lookalike.search.space import Batch, Rounding, Singles, float32_rounding

_GAPS = -1  # In place of a tile's arithmetic: each query alone.
_SIZE, _LO, _HI = range(QUERIES, QUERIES + 3)  # A tile's columns after its queries.
_MAX_ALONE = 2  # So few queries do not repay weighing a block.
_STAGE_WORDS = 8
_RUN_BYTES = 16_000  # Weighed blocks that stay in the L1 cache while every query reads them.
_MIN_GROUP_FOR_INTEGERS = 24
MIN_WIDTH_FOR_INTEGERS = 6
_MAX_INTEGER, _MAX_LENGTH = 32_000, 37_000  # So that 1.5 squared lengths fit in an int32.


def room_for(count: int) -> int:
    """A few spare places spare `prune` its last steps."""
    return count + count // 24 + 1


class Sweep:
    """Shortlists of `count` rows or a few more. No row left out scored under its query's limit.

    It starts in the most accurate arithmetic, and may move to quicker ones.
    """

    def __init__(self, layout: Layout, batch: Batch, count: int) -> None:
        self.layout, self.batch, self.count = layout, batch, count
        self.limits = batch.ceilings.astype(np.float32)
        self.rounding = layout.rounding
        self.values_read = 0  # By queries that went alone.
        queries, room = len(batch.lo), 2 * room_for(count) + 2 * BLOCK + SLACK
        self._held = np.zeros(queries, np.int64)
        self._scores = np.empty((queries, room), np.float32)
        self._rows = np.empty((queries, room), np.int32)
        self._weights, self._clips = batch.weights, np.empty((1, layout.width), np.float32)
        self._prepare(_GAPS)

    def use_products(self) -> None:
        if self._arithmetic == _GAPS:
            self._prepare(MAXIMA if self.layout.norm == 1 else PRODUCTS)
            self.rounding = self.rounding._replace(cancelling=float32_rounding(self.layout.width))

    def try_integers(self, k: int) -> None:
        """Go on in 16-bit integers, if the spare candidates are likely to cover their rounding.

        Rows are clipped to a box about the queries, which only shortens distances. The box
        reaches past them by about four of a neighbor's gaps, so that it seldom shortens one.
        """
        batch, width = self.batch, self.layout.width
        shared = len(batch.lo) >= _MIN_GROUP_FOR_INTEGERS * (batch.groups[-1] - batch.groups[0] + 1)
        suits = self._arithmetic == PRODUCTS and width >= MIN_WIDTH_FOR_INTEGERS and has("avx2")
        if not (suits and shared) or batch.ceilings.min() < np.inf:
            return
        ranked = np.sort(self.limits)[[len(batch.lo) // 20, len(batch.lo) * 9 // 10]]
        small, large = np.sqrt(np.maximum(ranked, 0), dtype=np.float64)
        box = np.abs(batch.points).max(axis=0) + large * min(1, 4 / width**0.5)
        grid = max(np.sqrt(box @ box) / _MAX_LENGTH, box.max() / _MAX_INTEGER)
        # Rows within a radius grow about as its power of the width, or less.
        if 1e-9 < grid < 0.6 * (self.count / k - 1) * small / (width**0.5 * min(width, 48)):
            self._prepare(INTEGERS, float(grid))
            self._clips[0] = np.ceil(box / grid)
            self._weights = np.zeros((len(batch.weights), width + width % 2), np.float32)
            self._weights[:, :width] = batch.weights / grid
            self.rounding = self.rounding._replace(underflow=self.rounding.underflow + 1.02 * grid)

    def _prepare(self, arithmetic: int, grid: float = 1.0) -> None:
        """`grid` is what an integer 1 stands for."""
        self._arithmetic, self._grid, width = arithmetic, grid, self.layout.width
        self._words = words = (width + 1) // 2 if arithmetic == INTEGERS else width
        self._step = step = _STAGE_WORDS if self.layout.staged else words
        self._records, self._own = _records(self.batch.points, arithmetic, grid, words, step)
        run = max(1, _RUN_BYTES // (4 * BLOCK * (min(words, 3 * step) + 1)))
        scratch = aligned((QUERIES + run * (words + self._own.shape[1])) * BLOCK)
        found, weighed = scratch[: QUERIES * BLOCK], scratch[QUERIES * BLOCK :].reshape(run, -1)
        self._scratch = found, weighed, np.empty(run, np.int64)

    def visit(self, visits: Ints, tiles: Rows, keep: int, most: int) -> None:
        """Score, and then cut each shortlist back to between `keep` and `most` rows.

        A visit is a first block and an end, then a first tile and an end.
        """
        layout, batch = self.layout, self.batch
        self.values_read += BLOCK * _visit(
            layout.packed, layout.halves, layout.ids, layout.spans, layout.norm,
            batch.points, batch.weights, batch.groups, batch.lo, batch.hi, visits, tiles,
            self._arithmetic, self._grid, self._weights, self._clips, self._words, self._step,
            self._records, self._own, *self._scratch,
            keep, self.limits, self._held, self._scores, self._rows,
        )  # fmt: skip
        _cut(self._scores, self._rows, self._held, self.limits, keep, most)

    def write(self, out: Proposal, places: Ints) -> None:
        _write(self._rows, self._held, places, out.rows)
        out.floors[places] = self.limits


def sweep_all(
    batch: Batch, count: int, chunks: Sequence[Ints], parts: int, run: Callable[[Batch], Sweep]
) -> Proposal:
    """A thread's task is an ascending chunk of queries, in one of `parts` stretches of the rows."""
    found = [Proposal.empty(len(batch.lo), room_for(count), Rounding()) for _ in range(parts)]

    def work(task: tuple[Ints, int]) -> Rounding:
        chunk, part = task
        some = batch if len(chunks) == 1 else batch.pick(chunk)
        lo, hi = narrow(some.lo, some.hi, part, parts)
        sweep = run(replace(some, lo=lo, hi=hi))
        sweep.write(found[part], chunk)
        return sweep.rounding

    roundings = threads.run(work, product(chunks, range(parts)))
    return replace(join(found), rounding=coarsest(roundings))


def coarsest(roundings: Sequence[Rounding]) -> Rounding:
    return Rounding(*map(max, zip(*roundings, strict=True)))


@kernel
def make_tiles(queries: Rows, ends: Ints, groups: Ints, lo: Ints, hi: Ints) -> tuple[Rows, Ints]:
    """Cut lists of queries, which stop at `ends`, into tiles of one group each.

    A tile is its queries, padded with one that takes no rows, their number, their least lo and
    their greatest hi. Also returns where each list's tiles end.
    """
    tiles = np.empty((len(queries), QUERIES + 3), np.int32)
    tile_ends, t, start = np.empty(len(ends), np.int64), -1, 0
    for number, end in enumerate(ends):
        size, group = 0, -1
        for i in range(start, end):
            q = np.uint64(queries[np.uint64(i)])
            if size == QUERIES or groups[q] != group:
                t, size, group, first, last = t + 1, 0, groups[q], lo[q], hi[q]
                for slot in range(QUERIES):
                    tiles[t, slot] = len(groups)
            first, last = min(first, lo[q]), max(last, hi[q])
            tiles[t, size], tiles[t, _SIZE], tiles[t, _LO], tiles[t, _HI] = q, size + 1, first, last
            size += 1
        tile_ends[number], start = t + 1, end
    return tiles, tile_ends


@kernel
def _records(
    points: Singles, arithmetic: int, grid: float, words: int, step: int
) -> tuple[Singles, Singles]:
    """The queries' records, then the padding's; and each query's own term up to each stage."""
    (queries, width), stages = points.shape, -(-words // step)
    records = np.zeros((queries + 1, words + 1 + stages), np.float32)
    own, pairs = np.empty((queries, stages), np.float32), records.view(np.int16)
    features = 2 * step if arithmetic == INTEGERS else step
    for q in range(0 if arithmetic == _GAPS else queries):
        total = 0.0
        for stage in range(stages):
            for j in range(stage * features, min(width, (stage + 1) * features)):
                value = np.float64(points[q, j])
                if arithmetic == INTEGERS:
                    value = np.rint(value * (1 / grid))
                    pairs[q, j], value = -np.int64(value), value * grid
                else:
                    records[q, j] = value if arithmetic == MAXIMA else -2 * value
                total += -value if arithmetic == MAXIMA else value * value
            own[q, stage] = total
        records[q, words] = total
    for stage in range(stages):
        records[queries, words + 1 + stage] = -np.inf
    return records, own


@leaf
def _unit(arithmetic: int, grid: float) -> np.float32:
    return np.float32(2 * grid * grid if arithmetic == INTEGERS else 1.0)


@leaf
def _set_bars(records: Singles, own: Singles, q: int, limit: np.float32, unit: np.float32) -> None:
    first = records.shape[1] - own.shape[1]
    for stage in range(own.shape[1]):
        records[q, first + stage] = (limit - own[q, stage]) / unit


@kernel
def _write(rows: Rows, held: Ints, places: Ints, out: Rows) -> None:
    for q, place in enumerate(places):
        for i in range(held[q]):
            out[np.uint64(place), i] = rows[q, i]
        for i in range(held[q], out.shape[1]):
            out[np.uint64(place), np.uint64(i)] = -1


@kernel
def _visit(
    packed: Singles, halves: bool, ids: Rows, spans: Rows, norm: int,
    points: Singles, weights: Singles, groups: Ints, lo: Ints, hi: Ints, visits: Ints, tiles: Rows,
    arithmetic: int, grid: float, tile_weights: Singles, clips: Singles, words: int, step: int,
    records: Singles, own: Singles, found: Singles, weighed: Singles, ready: Ints,
    keep: int, limits: Singles, held: Ints, scores: Singles, rows: Rows,
) -> int:  # fmt: skip
    """Returns how many features of blocks were read by queries that went alone.

    A run of blocks is weighed for one group at a time, each only as far as a tile has needed.
    """
    run, unit, read = len(ready), _unit(arithmetic, grid), 0
    step_alone = step if step < words else points.shape[1]
    for number in range(0 if arithmetic == _GAPS else len(limits)):
        _set_bars(records, own, number, limits[number], unit)
    for v in range(len(visits)):
        for start in range(visits[v, 0], visits[v, 1], run):
            stop, weighed_for = min(start + run, visits[v, 1]), -1
            for t in range(visits[v, 2], visits[v, 3]):
                begin, end = _in_range(spans, start, stop, tiles[t, _LO], tiles[t, _HI])
                group, size = groups[np.uint64(tiles[t, 0])], tiles[t, _SIZE]
                alone = arithmetic == _GAPS or (size <= _MAX_ALONE and group != weighed_for)
                if not alone and group != weighed_for:
                    weighed_for = group
                    for place in range(run):
                        ready[place] = 0
                for b in range(begin, end):
                    hits, place = 0 if alone else UNWEIGHED, b - start
                    for slot in range(size if alone else 0):
                        q = tiles[t, slot]
                        features = score_block(
                            packed, b, halves, weights, group, points, q, step_alone, norm,
                            limits[np.uint64(q)], found, slot * BLOCK,
                        )  # fmt: skip
                        hits, read = hits | int(features > 0) << slot, read + abs(features)
                    while hits == UNWEIGHED:
                        stages = ready[np.uint64(place)]
                        hits = score_tile(
                            weighed, place, records, tiles, t, words, step, arithmetic,
                            unit, found, stages,
                        )  # fmt: skip
                        if hits == UNWEIGHED:
                            weigh_stage(
                                packed, b, halves, tile_weights, group, clips, weighed, place,
                                words, step, arithmetic, stages,
                            )  # fmt: skip
                            ready[np.uint64(place)] = stages + 1
                    while hits:
                        slot = lowest_bit(hits)
                        hits &= hits - 1
                        u = np.uint64(tiles[t, slot])
                        first = np.int64(u) * scores.shape[1]
                        held[u] = append_block(
                            found, slot * BLOCK, ids, b * BLOCK, limits[u], lo[u], hi[u],
                            scores, rows, first + held[u],
                        ) - first  # fmt: skip
                        if held[u] > 2 * keep + BLOCK // 2:
                            most = keep + keep // 4
                            held[u], limits[u] = prune(scores[u], rows[u], held[u], keep, most)
                            _set_bars(records, own, int(np.int64(u)), limits[u], unit)
    return read


@kernel
def _cut(scores: Singles, rows: Rows, held: Ints, limits: Singles, keep: int, most: int) -> None:
    for q in range(len(held)):
        if held[q] > most:
            held[q], limits[q] = prune(scores[q], rows[q], held[q], keep, most)


@leaf
def _in_range(spans: Rows, begin: int, end: int, lo: int, hi: int) -> tuple[int, int]:
    """Those of some ascending blocks that have rows in `[lo, hi)`."""
    while begin < end and spans[np.uint64(end - 1), 0] >= hi:
        end -= 1
    while begin < end and spans[np.uint64(begin), 1] < lo:
        begin += 1
    return begin, end
