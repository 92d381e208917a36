"""The GPU engine: lays a batch out for the Triton kernels, sizes them and runs them."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import triton.language as tl

from lookalike.compiled import kernel
from lookalike.search import triton_kernels as kernels
from lookalike.search.engine import Proposal, stack
from lookalike.search.metric import Floats, Integers, Singles
from lookalike.search.queries import tile_up
from lookalike.search.space import Batch, Space, float32_rounding
from lookalike.search.torch_plain import search_plainly
from lookalike.search.torch_rows import DeviceRows

_QUERY_FIELDS, _TILE_FIELDS = kernels.QUERY_FIELDS.value, kernels.TILE_FIELDS.value
LANES = (1024, 4096)  # Selection needs a few lanes for each row that it keeps.
MOST_CANDIDATES = 2048
TUNE: dict[str, Any] = {}


@dataclass(frozen=True)
class Shape:
    """Everything that the compiled kernels depend on. The rows' number is no part of it."""

    width: int
    manhattan: bool
    few: bool  # Whether queries are so few that reading the rows is the whole cost.
    lanes: int

    def options(self, half: Any = tl.bfloat16) -> dict[Any, dict[str, Any]]:
        """Each kernel's compile-time arguments."""
        chunk = min(TUNE.get("chunk", 128), max(16, 1 << (self.width - 1).bit_length()))
        common = {"WIDTH": self.width, "ROWS": self.rows}
        scoring = {**common, "MANHATTAN": self.manhattan}
        picking = {
            **common,
            "LANES": self.lanes,
            "num_warps": TUNE.get("pw", 4) * (1 + (self.lanes > 1024)),
        }
        narrow = min(128, 1 << (self.width - 1).bit_length())
        return {
            kernels.group_minima: {
                **scoring, "CHUNK": chunk, "QUERIES": self.queries, "HALF": half,
                "num_warps": TUNE.get("warps", 4), "num_stages": TUNE.get("stages", 3),
            },
            kernels.pick_groups: picking,
            kernels.score_groups: {**scoring, "CHUNK": narrow, "BLOCK": TUNE.get("block", 4096) // max(8, narrow)},
            kernels.pick_rows: picking,
        }  # fmt: skip

    @property
    def rows(self) -> int:
        return TUNE.get("rows", 64)

    @property
    def queries(self) -> int:
        return 16 if self.few else TUNE.get("queries", 128)


class FusedEngine:
    def __init__(self, space: Space, device: str) -> None:
        self._width = -(-space.width // 4) * 4  # Rows start on 16 bytes.
        self._manhattan = space.manhattan
        self._rows = DeviceRows(space, device, self._width)
        # Triton's interpreter, the only way to run these kernels on a CPU, has no bfloat16.
        self._half = tl.float32 if device == "cpu" else tl.bfloat16
        self.rounding = float32_rounding(self._width)
        if not space.manhattan:
            self.rounding += split_rounding(self._width)

    def propose(self, batch: Batch, count: int) -> Proposal:
        if count > MOST_CANDIDATES:
            search = partial(search_plainly, self._manhattan, self._rows.workspace, count)
            return self._rows.propose(batch, search)
        return self._rows.propose(batch, partial(self._search, count))

    def _search(self, count: int, rows: torch.Tensor, batch: Batch) -> Proposal:
        lanes = LANES[count > LANES[0] // 4]
        shape = Shape(self._width, self._manhattan, len(batch.lo) <= 32, lanes)
        # Lanes that hold two of the best let a few more under the threshold.
        extra = -lanes * math.log1p(-count / lanes) - count
        room = int(count + extra + 5 * math.sqrt(extra) + 6)
        # Deeper groups mean fewer minima to write and read, but more rows to score again.
        span = max(1, int(batch.hi.max() - batch.lo.min()))
        depth = 1 + int(TUNE.get("depth", 1) * math.sqrt(3 * span / (count * (self._width + 3))))
        per_query = 4 * (span // depth + room * (depth + 2) + self._width + 2 * shape.rows)
        at_once = max(1, self._rows.workspace // per_query)
        chunks = batch.chunks(at_once)
        return stack([self._launch(rows, some, shape, depth, count, room) for some in chunks])

    def _launch(
        self, rows: torch.Tensor, batch: Batch, shape: Shape, depth: int, count: int, room: int
    ) -> Proposal:
        size, device, options = len(batch.lo), rows.device, shape.options(self._half)
        plan = tile_up(batch.groups, batch.lo, batch.hi, shape.queries)
        split = (size + shape.queries) * (self._width + _QUERY_FIELDS)  # Tiles read past the end.
        total = split + len(plan) * (self._width + _TILE_FIELDS)
        staged = torch.empty(total, dtype=torch.float32, pin_memory=rows.is_cuda)
        asked = batch.points, batch.weights, batch.lo, batch.hi, batch.sizes
        span = _write_records(*asked, plan, self._width, split, staged.numpy())
        queries = staged.to(device, non_blocking=True)
        tiles = queries[split:]

        bands = max(1, -(-span // (depth * shape.rows)))
        stride = bands * shape.rows
        minima = torch.empty(size * stride, dtype=torch.float32, device=device)
        kernels.group_minima[bands * len(plan),](
            rows, queries, tiles, minima, stride, len(plan), depth, **options[kernels.group_minima]
        )
        groups = torch.empty(size * (room + 2), dtype=torch.int32, device=device)
        kernels.pick_groups[size,](
            queries, tiles, minima, stride, groups, depth, count, room,
            **options[kernels.pick_groups],
        )  # fmt: skip
        block = options[kernels.score_groups]["BLOCK"]
        blocks = -(-room * depth // block)
        stride = blocks * block
        scores = torch.empty(size * stride, dtype=torch.float32, device=device)
        kernels.score_groups[size * blocks,](
            rows, queries, tiles, groups, scores, stride, depth, room, blocks,
            **options[kernels.score_groups],
        )  # fmt: skip
        found = torch.empty(size * (room + 1), dtype=torch.int32, device=device)
        kernels.pick_rows[size,](
            queries, tiles, groups, scores, stride, found, depth, count, room, size,
            **options[kernels.pick_rows],
        )  # fmt: skip
        landed = torch.empty(len(found), dtype=torch.int32, pin_memory=rows.is_cuda)
        result = landed.copy_(found).numpy()
        floors = result[size * room :].view(np.float32).astype(np.float64)
        return Proposal(result[: size * room].reshape(size, room), floors)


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
    lo: Integers,
    hi: Integers,
    sizes: Floats,
    plan: Integers,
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
            out[tile + j] = weights[plan[t, 0], j] if j < features else 0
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
