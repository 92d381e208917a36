"""A k-d tree with large leaves, which queries visit together, as in a buffer k-d tree.

A query first visits the leaves about its own, and then, in rounds, the others whose boxes are
within a growing share of its limit. Each round sorts the visits by leaf, so that a leaf is read
once and scored at the scan's pace. A leaf's rows ascend, so that a range prunes too.

With a rotation, it serves the rotation's weights. Without, it serves any.
"""

from dataclasses import replace

import numpy as np

from lookalike.arrays import Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel, leaf
from lookalike.search.cpu.layout import Layout
from lookalike.search.cpu.rotation import Rotation
from lookalike.search.cpu.shortlist import Rows
from lookalike.search.cpu.single import score_boxes
from lookalike.search.cpu.sweep import (
    MIN_WIDTH_FOR_INTEGERS,
    Sweep,
    make_tiles,
    room_for,
    sweep_all,
)
from lookalike.search.cpu.tree_building import (
    FAR,
    boxes_in_blocks,
    counting_sort,
    descend,
    split,
    widen,
)
from lookalike.search.cpu.vectors import BLOCK, lowest_bit
from lookalike.search.engine import Proposal, with_spare
from lookalike.search.queries import useful_threads
from lookalike.search.space import Batch, Singles, Space, float32_rounding

MAX_NARROW = 12  # Wider rows are stored in half precision.
_BOXED_FEATURES = 16
_MAX_LEAF_ROWS, _WIDE_LEAF_ROWS = 512, 1024
_SAMPLED_PER_LEAF = 32
_SHARES = (0.45, 1.0)  # Of the radius.
_VALUES_PER_VISIT = 500  # Sending a query to a leaf costs as much as reading these.
_TASK_BYTES = 16_000_000
_CANDIDATES_PER_THREAD = 3000


class Tree:
    def __init__(
        self, space: Space, weights: Singles | None = None, rotation: Rotation | None = None
    ) -> None:
        """Unless there is a rotation, `weights` are those that it should suit best."""
        self._space, self.rotation = space, rotation
        rows, width = len(space.rows), space.width
        self._boxed = boxed = min(width, _BOXED_FEATURES)
        leaf_rows = min(_MAX_LEAF_ROWS, 32 * 1.6**boxed) if width <= 32 else _WIDE_LEAF_ROWS
        leaves = 1 << max(0, round(np.log2(max(1, rows / leaf_rows, min(rows / 256, 256)))))
        sample = self._project(space.sampled(_SAMPLED_PER_LEAF * leaves), boxed)
        weights = np.ones(width, np.float32) if weights is None or rotation else weights
        self._splits = split(sample, weights, leaves)
        homes, low, high = self._divide(leaves)
        self._boxes = boxes_in_blocks(low, high)
        firsts = np.arange(0, leaves, BLOCK)
        self._outer = boxes_in_blocks(
            np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts)
        )
        self._starts = np.r_[0, (-(-np.bincount(homes, minlength=leaves) // BLOCK)).cumsum()]
        ids = np.full((self._starts[-1], BLOCK), -1, np.int32)
        counting_sort(np.arange(rows, dtype=np.int32), homes, self._starts * BLOCK, ids.reshape(-1))
        self._layout = Layout(space, ids, halves=width > MAX_NARROW, staged=rotation is not None)
        chunks = np.array_split(np.arange(len(ids)), len(space.chunks(BLOCK)))
        self._layout.fill(lambda some: self._project(some, width), chunks)

    def propose(self, batch: Batch, k: int, parts: int = 1) -> Proposal:
        """With too few queries for the threads, they may share `parts` stretches of the rows."""
        batch, count = self.rotation.batch(batch) if self.rotation else batch, self._count(k)
        queries, width = batch.points.shape
        workers = useful_threads(queries * (k + 50), _CANDIDATES_PER_THREAD)
        each = 8 * width + 16 * count + 2000 + len(self._starts)  # Bytes, with its visits.
        tasks = workers * (1 + queries * each // (_TASK_BYTES * workers))
        chunks = [np.arange(queries)]
        if tasks > 1:  # Queries near in the tree visit the same leaves, so they go together.
            order = np.lexsort((self._homes(batch), batch.groups))
            chunks = [np.sort(chunk) for chunk in np.array_split(order, min(tasks, queries))]
        found = sweep_all(batch, count, chunks, parts, lambda some: self._sweep(some, k, False))
        rounding = found.rounding
        turning = self.rotation.rounding if self.rotation else 0.0
        return replace(found, rounding=rounding._replace(storing=rounding.storing + turning))

    def values_read(self, batch: Batch, k: int) -> int:
        """How many of the rows' values these queries would need, each on its own."""
        batch = self.rotation.batch(batch) if self.rotation else batch
        return self._sweep(batch, k, True).values_read

    def _count(self, k: int) -> int:
        """Float32 alone is so accurate that the proof needs little room."""
        return with_spare(k) if self._layout.width >= MIN_WIDTH_FOR_INTEGERS else k + k // 32 + 3

    def _sweep(self, batch: Batch, k: int, alone: bool) -> Sweep:
        layout, count, homes = self._layout, self._count(k), self._homes(batch)
        sweep, reached = Sweep(layout, batch, count), np.zeros(len(homes), np.float32)
        if layout.halves and not alone:  # Half precision has lost more than products do.
            sweep.use_products()
        about = _about_home(homes, self._starts, layout.ids, batch.lo, batch.hi, 2 * count)
        queries = np.repeat(np.arange(len(homes), dtype=np.int32), about)
        steps = np.arange(len(queries)) - np.repeat(about.cumsum() - about, about)
        self._visit(sweep, queries, homes[queries] ^ steps.astype(np.int32), count + count // 8 + 1)
        if not alone and self._products_will_do(sweep):
            sweep.use_products()
            sweep.try_integers(k)
        for share in _SHARES:
            pairs = _within_reach(
                self._outer, self._boxes, len(self._starts) - 1, layout.norm,
                batch.points, batch.weights, batch.groups, homes, about,
                reached, np.maximum(reached, sweep.limits * np.float32(share**layout.norm)),
            )  # fmt: skip
            self._visit(sweep, *pairs, room_for(count))
        return sweep

    def _products_will_do(self, sweep: Sweep) -> bool:
        """Whether what they lose to cancellation is small beside most queries' limits."""
        lost = float32_rounding(self._layout.width) * sweep.batch.sizes
        fine = np.count_nonzero(sweep.limits > 3000 * lost) > 0.9 * len(lost)
        return self._layout.halves or bool(fine and sweep.batch.ceilings.min() == np.inf)

    def _visit(self, sweep: Sweep, queries: Rows, leaves: Rows, most: int) -> None:
        batch, ordered = sweep.batch, np.empty_like(queries)
        sizes = np.bincount(leaves)
        visited, ends = np.flatnonzero(sizes), sizes.cumsum()
        counting_sort(queries, leaves, ends - sizes, ordered)
        tiles, tile_ends = make_tiles(ordered, ends[visited], batch.groups, batch.lo, batch.hi)
        visits = np.zeros((len(visited), 4), np.int64)
        visits[:, 0], visits[:, 1] = self._starts[visited], self._starts[visited + 1]
        visits[1:, 2], visits[:, 3] = tile_ends[:-1], tile_ends
        sweep.values_read += _VALUES_PER_VISIT * len(queries)
        sweep.visit(visits, tiles, sweep.count, most)

    def _homes(self, batch: Batch) -> Rows:
        weights, homes = batch.weights[batch.groups], np.empty(len(batch.lo), np.int32)
        weights[weights == 0] = 1
        descend(np.divide(batch.points, weights, out=weights), *self._splits, homes)
        return homes

    def _project(self, rows: Ints, features: int) -> Singles:
        values = self._space.select(rows)
        if self.rotation:
            return self.rotation.rows(values, features)
        return np.ascontiguousarray(values[:, :features])

    def _divide(self, leaves: int) -> tuple[Rows, Singles, Singles]:
        """Each row's leaf, and the low and high ends of the leaves' boxes."""
        homes, chunks = np.empty(len(self._space.rows), np.int32), self._space.chunks()

        def place(some: slice) -> tuple[Singles, Singles]:
            low, high = (np.full((leaves, self._boxed), end, np.float32) for end in (FAR, -FAR))
            for part in chunks[some]:
                points = self._project(np.arange(*part.indices(len(homes))), self._boxed)
                descend(points, *self._splits, homes[part])
                widen(points, homes[part], low, high)
            return low, high

        lows, highs = zip(*threads.run(place, threads.slices(len(chunks), 1)), strict=True)
        return homes, np.min(lows, axis=0), np.max(highs, axis=0)


@kernel
def _about_home(homes: Rows, starts: Ints, ids: Rows, lo: Ints, hi: Ints, rows: int) -> Ints:
    """How many of the leaves `home ^ 0, home ^ 1, ...` have that many rows in each range."""
    about = np.zeros(len(homes), np.int64)
    for q, home in enumerate(homes):
        found, first, end = 0, np.int32(lo[q]), np.int32(hi[q])
        while found < rows and about[q] < len(starts) - 1:
            other = home ^ about[q]
            for block in range(starts[other], starts[other + 1]):
                for lane in range(BLOCK):
                    row = ids[np.uint64(block), lane]
                    found += int((first <= row) & (row < end))
            about[q] += 1
    return about


@kernel
def _within_reach(
    outer: Singles, boxes: Singles, leaves: int, norm: int,
    points: Singles, weights: Singles, groups: Ints, homes: Rows, about: Ints,
    reached: Singles, reach: Singles,
) -> tuple[Rows, Rows]:  # fmt: skip
    """Pairs of a query and a leaf, not about its home, whose box scores in `[reached, reach)`.

    Moves `reached` on. Each of the `outer` boxes holds a block of the leaves'.
    """
    pairs, size = np.empty((2, 16 * len(points) + leaves), np.int32), int(np.int64(0))
    for q in range(len(points)):
        if size + leaves >= pairs.shape[1]:
            larger = np.empty((2, 4 * pairs.shape[1]), np.int32)
            for i in range(size):
                larger[0, i], larger[1, i] = pairs[0, i], pairs[1, i]
            pairs = larger
        size = _add_pairs(
            outer, boxes, leaves, norm, points, weights, groups[q], q, homes[q], about[q],
            reached[q], reach[q], pairs, size,
        )  # fmt: skip
        reached[q] = reach[q]
    return pairs[0, :size], pairs[1, :size]


@leaf
def _add_pairs(
    outer: Singles, boxes: Singles, leaves: int, norm: int,
    points: Singles, weights: Singles, group: int, q: int, home: int, about: int,
    low: np.float32, high: np.float32, pairs: Rows, size: int,
) -> int:  # fmt: skip
    for number in range(len(outer) if low < high else 0):
        blocks = score_boxes(outer, number, weights, group, points, q, norm, np.float32(0), high)
        while blocks:
            block = number * BLOCK + lowest_bit(blocks)
            blocks &= blocks - 1
            if block >= len(boxes):  # Zero weights bring even the padding near.
                break
            mask = score_boxes(boxes, block, weights, group, points, q, norm, low, high)
            while mask:
                other = block * BLOCK + lowest_bit(mask)
                mask &= mask - 1
                pairs[0, np.uint64(size)], pairs[1, np.uint64(size)] = q, other
                size += int((other ^ home >= about) & (other < leaves))
    return size
