"""`exact.rank` on the device, for batches whose rows the host would be slow to gather.

`measure` does the float64 operations of `exact`'s distance in the same order, and fuses none.
IEEE 754 then leaves it one possible result, which the self-check confirms on the card.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from functools import partial

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

from lookalike.search import exact
from lookalike.search.gpu import device_memory
from lookalike.search.gpu.kernels import L1
from lookalike.search.queries import Found, Queries
from lookalike.search.space import Space

OPTIONS = {"BLOCK": 128, "enable_fp_fusion": False}
_BYTES_PER_CANDIDATE = 64  # Its row and distance, and both sorts' results and scratch.


@triton.jit(do_not_specialize=["count", "room", "features", "columns", "mixed", "norm", "halved"])
def measure(
    originals, points, factors, scale_ids, candidates, distances,
    count, room, features, columns, mixed, norm, halved, BLOCK: tl.constexpr,
):  # fmt: skip
    """One thread per candidate. `factors` are the mix or the scales; an unused place gets NaN."""
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(candidates + place, place < count, -1)
    query = tl.minimum(place, count - 1) // room
    values = originals + tl.maximum(row, 0).to(tl.int64) * features
    point, scale = points + query * features, factors + tl.load(scale_ids + query) * features
    total = tl.zeros((BLOCK,), tl.float64)
    for column in range(columns):
        if mixed:
            gap = tl.zeros((BLOCK,), tl.float64)
            for j in range(features):
                factor = tl.load(factors + j * columns + column)
                gap += (tl.load(values + j) - tl.load(point + j)) * factor
        else:
            gap = (tl.load(values + column) - tl.load(point + column)) * tl.load(scale + column)
        total += tl.where(norm == L1, tl.abs(gap), gap * gap)
    total = tl.where(total == total, total, float("inf"))
    total = tl.where(norm == L1, total, tl.where(halved != 0, 0.5 * total, tl.sqrt(total)))
    tl.store(distances + place, tl.where(row < 0, float("nan"), total), place < count)


class DeviceRanker:
    """Keeps the float64 rows on the device from the first large batch, if there is ample room."""

    min_cost = 500_000  # Of `exact.rank_cost`. The host does less before a dozen launches are over.

    def __init__(self, space: Space, device: torch.device, workspace: int) -> None:
        self._space, self._device, self._workspace = space, device, workspace
        self._originals: torch.Tensor | None = None

    def __call__(self, queries: Queries, candidates: NDArray[np.int32], out: Found) -> None:
        rows, (size, room) = self._space.rows, candidates.shape
        if size * exact.rank_cost(rows, candidates) < self.min_cost or not self._resident():
            exact.rank(rows, self._space.metric, queries, candidates, out)
            return
        step = max(1, self._workspace // (_BYTES_PER_CANDIDATE * room + 8 * rows.shape[1]))
        for start in range(0, size, step):
            part = slice(start, start + step)
            with device_memory.locked():
                nearest, distances = self._rank(
                    queries.pick(part), candidates[part], out.rows.shape[1]
                )
            out.rows[queries.slots[part]] = nearest.numpy()
            out.distances[queries.slots[part]] = distances.numpy()

    def _resident(self) -> bool:
        rows = self._space.rows
        with device_memory.locked():
            if (
                self._originals is None
                and rows.nbytes <= device_memory.free_bytes(self._device) / 4
            ):
                self._originals = torch.tensor(rows, device=self._device)
            return self._originals is not None

    def _rank(
        self, queries: Queries, candidates: NDArray[np.int32], k: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        metric, send = self._space.metric, partial(torch.tensor, device=self._device)
        factors = queries.scales if metric.mix is None else metric.mix
        points = queries.points.take(queries.slots, axis=0)
        asked = send(points), send(factors), send(queries.scale_ids)
        listed = send(candidates).sort().values  # So that a stable sort leaves ties in row order.
        distances = torch.empty_like(listed, dtype=torch.float64)
        flags = metric.mix is not None, metric.norm, metric.kind == "half_squared"
        sizes = listed.numel(), listed.shape[1], points.shape[1], factors.shape[1]
        measure[-(-listed.numel() // OPTIONS["BLOCK"]),](
            self._originals, *asked, listed, distances, *sizes, *map(int, flags), **OPTIONS
        )
        distances, order = distances.sort(stable=True)  # NaN sorts after infinity.
        distances = distances[:, :k].nan_to_num(torch.inf, torch.inf)
        return device_memory.fetch(listed.gather(1, order[:, :k])), device_memory.fetch(distances)
