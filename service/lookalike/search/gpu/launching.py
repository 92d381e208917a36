"""Lays a batch out for the Triton kernels, sizes them and queues them."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.runtime.jit import kernel
from lookalike.search.gpu import device_memory
from lookalike.search.gpu.compiling import LANES, Kernels, Shape
from lookalike.search.gpu.kernels import QUERY_FIELDS, TILE_FIELDS
from lookalike.search.metric import Norm
from lookalike.search.space import Batch, Rounding, Singles, float32_rounding

_UNSHARED_COST = 1.5  # Of a tile whose queries bring their own weights, beside a shared one.
_MIN_QUERIES, _CANDIDATES_PER_LAUNCH = 512, 1 << 18  # Enough work to hide the next launch.


def shape_for(usual: Shape, batch: Batch, count: int) -> Shape:
    """Tiles share their weights unless that leaves them nearly empty, as a fold per query does."""
    shared = replace(usual, few=len(batch.lo) <= 32, lanes=LANES[count > LANES[0] // 4])
    if batch.groups[0] == batch.groups[-1]:
        return shared
    unshared = replace(shared, shared=False)
    swept = [int(np.diff(_tiles(shape, batch)[:, 2:4]).sum()) for shape in (shared, unshared)]
    return unshared if _UNSHARED_COST * swept[1] < swept[0] else shared


def _tiles(shape: Shape, batch: Batch) -> Ints:
    groups = batch.groups if shape.shared else np.zeros_like(batch.groups)
    return _tile_up(groups, batch.lo, batch.hi, shape.queries)


@dataclass(frozen=True)
class Launch:
    """The kernels and their sizes, for `count` to `room` candidates a query."""

    kernels: Kernels
    count: int
    room: int
    depth: int
    bytes_per_query: int

    @classmethod
    def of(cls, kernels: Kernels, batch: Batch, count: int, min_depth: int) -> "Launch":
        width, lanes = kernels.shape.width, kernels.shape.lanes
        # Lanes that hold several of the best make the estimate stray, with this variance.
        load = min(count / lanes, 10)
        variance = lanes * (math.expm1(load) - load)
        room = count + 6 + min(int(6 * math.sqrt(variance)), count // 4)
        # Deeper groups mean fewer minima to write and read, but more rows to score again.
        span = max(1, int(batch.hi.max() - batch.lo.min()))
        depth = max(min_depth, 1 + int(math.sqrt(3 * span / (count * (width + 3)))))
        values = max(span // depth, room * depth) + 2 * room + 2 * width + 512
        return cls(kernels, count, room, depth, 4 * values)

    @property
    def rounding(self) -> Rounding:
        """Each factor loses 2**-17 in its split into bfloat16 parts, and the low parts' product,
        2**-16, is dropped. Tensor cores then cut off, not round, each of the three products per
        feature as they add it. Unshared weights take a second such sum."""
        shape = self.kernels.shape
        sums = {Norm.L1: 0, Norm.L2: 1 if shape.shared else 2}[shape.norm]
        splitting = 1.02 * 2.0**-15 + 3 * shape.width * 2.0**-22
        return Rounding(float32_rounding(shape.width) + sums * splitting)

    def parts(self, queries: int, workspace: int, extra_bytes: int = 0) -> list[slice]:
        """The queries of each launch: whole tiles, within the workspace."""
        step = max(_MIN_QUERIES, _CANDIDATES_PER_LAUNCH // self.room)
        step = max(1, min(step, workspace // (self.bytes_per_query + extra_bytes)))
        if step > self.kernels.shape.queries:
            step -= step % self.kernels.shape.queries
        return [slice(start, start + step) for start in range(0, queries, step)]

    def queue(self, rows: torch.Tensor, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Candidates, of shape (queries, room), and floors, on the device. Nothing waits."""
        run, count, room, depth = self.kernels, self.count, self.room, self.depth
        shape, size, tiles = run.shape, len(batch.lo), _tiles(run.shape, batch)
        vectors, queries, tiles_there = _upload(shape, batch, tiles, rows.device)
        bands = max(1, -(-int((tiles[:, 3] - tiles[:, 2]).max()) // (depth * shape.rows)))
        blocks = -(-room * depth // shape.block)
        # Once groups are picked their minima are spent, and the rows' scores take their place.
        stride = -(-max(bands * shape.rows, blocks * shape.block) // 16) * 16
        scores, floors = rows.new_empty(size * stride), rows.new_empty(size)
        groups, candidates = queries.new_empty(size * (room + 2)), queries.new_empty(size, room)
        asked, held = (rows, vectors, queries), (scores, stride, depth)
        run.group_minima(bands * len(tiles), *asked, tiles_there, *held, len(tiles))
        run.pick_groups(size, queries, groups, *held, count, room)
        run.score_groups(size * blocks, *asked, groups, *held, room, blocks)
        run.pick_rows(size, queries, groups, *held, count, room, candidates, floors)
        return candidates, floors


def _upload(
    shape: Shape, batch: Batch, tiles: Ints, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The kernels' `vectors`, `queries` and `tiles`, in one transfer."""
    padded = len(batch.lo) + shape.queries  # The last tile reads past the end.
    sizes = [padded * 2 * shape.width, padded * QUERY_FIELDS.value, len(tiles) * TILE_FIELDS.value]
    staged = device_memory.pinned((sum(sizes),), torch.int32, device)
    host, cut = staged.numpy(), sizes[0] + sizes[1]
    host[cut:] = tiles.ravel()
    asked = batch.points, batch.weights, batch.groups, batch.lo, batch.hi, batch.sizes
    vectors = host[: sizes[0]].view(np.float32).reshape(padded, 2, shape.width)
    _write_queries(*asked, tiles, vectors, host[sizes[0] : cut].reshape(padded, -1))
    there = staged.to(device, non_blocking=True).split_with_sizes(sizes)
    return there[0].view(torch.float32), there[1], there[2]


@kernel
def _tile_up(groups: Ints, lo: Ints, hi: Ints, size: int) -> Ints:
    """Cut each group of adjacent queries into tiles of at most `size`, as the kernels' `tiles`."""
    plan, t = np.empty((len(groups), 6), np.int64), -1
    for q in range(len(groups)):
        if q == 0 or groups[q] != groups[q - 1] or q - plan[t, 0] == size:
            t += 1
            plan[t, 0], plan[t, 2], plan[t, 3], plan[t, 4], plan[t, 5] = q, lo[q], 0, 0, hi[q]
        plan[t, 1] = q + 1
        plan[t, 2], plan[t, 3] = min(plan[t, 2], lo[q]), max(plan[t, 3], hi[q])
        plan[t, 4], plan[t, 5] = max(plan[t, 4], lo[q]), min(plan[t, 5], hi[q])
    return plan[: t + 1]


@kernel
def _write_queries(
    points: Singles,
    weights: Singles,
    groups: Ints,
    lo: Ints,
    hi: Ints,
    sizes: Floats,
    tiles: Ints,
    vectors: Singles,
    fields: NDArray[np.int32],
) -> None:
    features = points.shape[1]
    vectors[len(points) :], fields[len(points) :] = 0, 0
    for t in range(len(tiles)):
        for q in range(tiles[t, 0], tiles[t, 1]):
            for j in range(features):
                vectors[q, 0, j], vectors[q, 1, j] = points[q, j], weights[groups[q], j]
            for j in range(features, vectors.shape[2]):
                vectors[q, 0, j], vectors[q, 1, j] = 0, 0
            fields[q, 0], fields[q, 1], fields[q, 2] = lo[q], hi[q], tiles[t, 2]
            fields[q, 3] = np.float32(sizes[q]).view(np.int32)
