"""The GPU engine: lays a batch out for the Triton kernels, sizes them and runs them."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import triton.language as tl

from lookalike.arrays import Floats, Ints
from lookalike.runtime.jit import kernel
from lookalike.search.engine import Proposal, stack, with_spare
from lookalike.search.gpu import kernels
from lookalike.search.gpu.device_memory import DeviceRows, fetch
from lookalike.search.gpu.plain import search_with_topk
from lookalike.search.gpu.ranking import DeviceRanker
from lookalike.search.metric import Norm
from lookalike.search.queries import tile_up
from lookalike.search.space import Batch, Rounding, Singles, Space, float32_rounding

_QUERY_FIELDS, _TILE_FIELDS = kernels.QUERY_FIELDS.value, kernels.TILE_FIELDS.value
LANES = (1024, 4096)  # Selection needs a few lanes for each row that it keeps.
MAX_CANDIDATES = 2048


@dataclass(frozen=True)
class Shape:
    """Everything that the compiled kernels depend on. The number of rows is no part of it."""

    width: int
    norm: Norm
    few: bool  # Whether queries are so few that reading the rows is the whole cost.
    lanes: int

    @property
    def queries(self) -> int:
        """Per tile. Tiles of wide queries are smaller, to fit registers and shared memory."""
        if self.few or self.norm is Norm.L1:
            return 16
        return 128 if self.width <= 32 else 64

    @property
    def rows(self) -> int:
        return {Norm.L1: 128, Norm.L2: 64}[self.norm]

    @property
    def block(self) -> int:
        """Rows that one program scores again."""
        return 2048 // max(8, self._chunk(128))

    def options(self, half: Any = tl.bfloat16) -> dict[Any, dict[str, Any]]:
        """Each kernel's compile-time arguments, in their order, and its launch options."""
        width, rows, norm = self.width, self.rows, self.norm.value
        # Up to 128 features the queries stay loaded. Past that, smaller steps spill no registers.
        chunk = max(16, self._chunk(64)) if width <= 128 else 32
        picking = {"WIDTH": width, "ROWS": rows, "LANES": self.lanes}
        picking["num_warps"] = 4 if self.lanes == LANES[0] else 8
        own: dict[Any, dict[str, Any]] = {
            kernels.group_minima: {
                "WIDTH": width, "CHUNK": chunk, "ROWS": rows,
                "QUERIES": self.queries, "NORM": norm, "HALF": half,
                "num_warps": 4, "num_stages": 2 if 64 < width <= 128 else 3,
            },
            kernels.pick_groups: picking,
            kernels.score_groups: {
                "WIDTH": width, "CHUNK": self._chunk(128), "ROWS": rows, "BLOCK": self.block,
                "NORM": norm,
            },
            kernels.pick_rows: picking,
        }  # fmt: skip
        # Triton's default for fusion differs between its releases.
        return {function: each | {"enable_fp_fusion": True} for function, each in own.items()}

    def _chunk(self, limit: int) -> int:
        return min(limit, 1 << (self.width - 1).bit_length())


class _Launcher:
    """Runs a shape's kernels. After the first run it skips Triton's lookup of the compiled
    kernel, which takes longer than a small search does. No argument's value picks the kernel:
    every pointer and stride is a multiple of 16, and no other integer is specialised."""

    def __init__(self, shape: Shape, device: torch.device) -> None:
        # Triton's interpreter, the only way to run these kernels on a CPU, has no bfloat16.
        options = shape.options(tl.bfloat16 if device.type == "cuda" else tl.float32)
        self._options = {id(function): each for function, each in options.items()}
        self._compiled: dict[int, tuple[Any, list[Any]]] = {}

    def __call__(self, function: Any, programs: int, *arguments: Any) -> None:
        compiled, constants = self._compiled.get(id(function), (None, []))
        if compiled is not None:
            compiled[programs, 1, 1](*arguments, *constants)
            return
        options = self._options[id(function)]
        constants = [value for name, value in options.items() if name.isupper()]
        self._compiled[id(function)] = function[programs,](*arguments, **options), constants


_launcher = cache(_Launcher)


class FusedEngine:
    def __init__(self, space: Space, device: str) -> None:
        self._width = -(-space.width // 4) * 4  # Rows start on 16 bytes.
        self._norm = space.norm
        self._rows = DeviceRows(space, device, self._width)
        self.rank = DeviceRanker(space, self._rows.device, self._rows.workspace)
        self._rounding = float32_rounding(self._width)
        if space.norm is Norm.L2:
            self._rounding += split_rounding(self._width)

    def propose(self, batch: Batch, k: int) -> Proposal:
        count = with_spare(k)
        if count > MAX_CANDIDATES:
            search = partial(search_with_topk, self._norm, self._rows.workspace, count)
            return self._rows.propose(batch, search)
        return self._rows.propose(batch, partial(self._search, count))

    def _search(self, count: int, rows: torch.Tensor, batch: Batch) -> Proposal:
        lanes = LANES[count > LANES[0] // 4]
        shape = Shape(self._width, self._norm, len(batch.lo) <= 32, lanes)
        # Lanes that hold two of the best let a few more under the threshold.
        extra = -lanes * math.log1p(-count / lanes) - count
        room = int(count + extra + 5 * math.sqrt(extra) + 6)
        # Deeper groups mean fewer minima to write and read, but more rows to score again.
        span = max(1, int(batch.hi.max() - batch.lo.min()))
        depth = 1 + int(math.sqrt(3 * span / (count * (self._width + 3))))
        per_query = 4 * (max(span // depth, room * depth) + 2 * room + self._width + 512)
        at_once = max(1, self._rows.workspace // per_query)
        chunks = batch.chunks(at_once)
        return stack([self._launch(rows, some, shape, depth, count, room) for some in chunks])

    def _launch(
        self, rows: torch.Tensor, batch: Batch, shape: Shape, depth: int, count: int, room: int
    ) -> Proposal:
        size, device = len(batch.lo), rows.device
        plan = tile_up(batch.groups, batch.lo, batch.hi, shape.queries)
        split = (size + shape.queries) * (self._width + _QUERY_FIELDS)  # Tiles read past the end.
        total = split + len(plan) * (self._width + _TILE_FIELDS)
        staged = torch.empty(total, dtype=torch.float32, device="cpu", pin_memory=rows.is_cuda)
        asked = batch.points, batch.weights, batch.groups, batch.lo, batch.hi, batch.sizes
        span = _write_records(*asked, plan, self._width, split, staged.numpy())
        queries = staged.to(device, non_blocking=True)
        tiles = queries[split:]

        launch, bands = _launcher(shape, device), max(1, -(-span // (depth * shape.rows)))
        blocks = -(-room * depth // shape.block)
        # Once groups are picked their minima are spent, and the rows' scores take their place.
        stride = -(-max(bands * shape.rows, blocks * shape.block) // 16) * 16
        scores = torch.empty(size * stride, dtype=torch.float32, device=device)
        groups = torch.empty(size * (room + 2), dtype=torch.int32, device=device)
        found = torch.empty(size * (room + 1), dtype=torch.int32, device=device)
        shared = rows, queries, tiles, groups, scores, stride, depth
        launch(kernels.group_minima, bands * len(plan), *shared, len(plan))
        launch(kernels.pick_groups, size, *shared, count, room)
        launch(kernels.score_groups, size * blocks, *shared, room, blocks)
        launch(kernels.pick_rows, size, *shared, count, room, found, size)
        result = fetch(found).numpy()
        floors = result[size * room :].view(np.float32).astype(np.float64)
        return Proposal(result[: size * room].reshape(size, room), floors, Rounding(self._rounding))


def split_rounding(width: int) -> float:
    """What products of bfloat16 parts add to the rounding bound.

    Each factor loses 2**-17 in the split and the low parts' product, 2**-16, is dropped. Tensor
    cores then cut off, not round, each of the three products per feature as they add it.
    """
    return 1.02 * 2.0**-15 + 3 * width * 2.0**-22


@kernel
def _write_records(
    points: Singles,
    weights: Singles,
    groups: Ints,
    lo: Ints,
    hi: Ints,
    sizes: Floats,
    plan: Ints,
    width: int,
    split: int,
    out: Singles,
) -> int:
    """Fill `out` with query records and, from `split`, tile records. Returns the longest span."""
    whole, features, span = out.view(np.int32), points.shape[1], 0
    out[len(points) * (width + _QUERY_FIELDS) : split] = 0
    for t in range(len(plan)):
        tile = split + t * (width + _TILE_FIELDS)
        for j in range(width):
            out[tile + j] = weights[groups[plan[t, 0]], j] if j < features else 0
        for field in range(plan.shape[1]):
            whole[tile + width + field] = plan[t, field]
        span = max(span, plan[t, 3] - plan[t, 2])
        for q in range(plan[t, 0], plan[t, 1]):
            at = q * (width + _QUERY_FIELDS)
            for j in range(width):
                out[at + j] = points[q, j] if j < features else 0
            at += width
            whole[at], whole[at + 1], whole[at + 2], out[at + 3] = lo[q], hi[q], t, sizes[q]
    return span
