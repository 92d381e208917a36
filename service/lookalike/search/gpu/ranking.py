"""`exact.rank` on the device, for batches whose rows the host would be slow to gather.

`measure` does the float64 operations of `exact`'s distance in the same order, and fuses none.
IEEE 754 then leaves it one possible result, which the self-check confirms on the card.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from functools import cache, cached_property

import torch
import triton
import triton.language as tl

from lookalike.search.gpu import device_memory
from lookalike.search.gpu.compiling import Launcher
from lookalike.search.gpu.kernels import L1
from lookalike.search.queries import Queries
from lookalike.search.space import Space

OPTIONS = {"BLOCK": 128, "enable_fp_fusion": False}
_BYTES_PER_CANDIDATE = 64  # Its row and distance, and both sorts' results and scratch.


@triton.jit(
    do_not_specialize=["query_count", "room", "features", "columns", "mixed", "norm", "halved"]
)
def measure(
    originals, points, mix, candidates, distances,
    query_count, room, features, columns, mixed, norm, halved, BLOCK: tl.constexpr,
):  # fmt: skip
    """One thread per candidate; an unused place gets NaN. The scales follow all the points."""
    place, count = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), query_count * room
    row = tl.load(candidates + place, place < count, -1)
    values = originals + tl.maximum(row, 0).to(tl.int64) * features
    point = points + tl.minimum(place, count - 1) // room * features
    scale = point + query_count * features
    total = tl.zeros((BLOCK,), tl.float64)
    for column in range(columns):
        if mixed:
            gap = tl.zeros((BLOCK,), tl.float64)
            for j in range(features):
                factor = tl.load(mix + j * columns + column)
                gap += (tl.load(values + j) - tl.load(point + j)) * factor
        else:
            gap = (tl.load(values + column) - tl.load(point + column)) * tl.load(scale + column)
        total += tl.where(norm == L1, tl.abs(gap), gap * gap)
    total = tl.where(total == total, total, float("inf"))
    total = tl.where(norm == L1, total, tl.where(halved != 0, 0.5 * total, tl.sqrt(total)))
    tl.store(distances + place, tl.where(row < 0, float("nan"), total), place < count)


@cache
def _compiled() -> Launcher:
    return Launcher(measure, OPTIONS)


class DeviceRanker:
    """Keeps the float64 rows on the device from the first large batch, if there is ample room."""

    def __init__(self, space: Space, device: torch.device) -> None:
        self._space, self._device, self._measure = space, device, _compiled()
        self._copy = device_memory.DeviceCopy(device, share=1 / 4)

    def originals(self) -> torch.Tensor | None:
        kept = self._copy.get()
        return self._copy.put(self._space.rows) if kept is None else kept

    def bytes_per_query(self, room: int) -> int:
        return int(_BYTES_PER_CANDIDATE * room + 16 * self._space.rows.shape[1])

    def queue(
        self, originals: torch.Tensor, queries: Queries, candidates: torch.Tensor, k: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each query's k nearest candidates and their distances, on the device. Nothing waits."""
        metric, (size, room), features = self._space.metric, candidates.shape, originals.shape[1]
        staged = device_memory.pinned((2, size, features), torch.float64, self._device)
        points, scales = staged.numpy()
        # `take` writes through a buffer unless it clips.
        queries.points.take(queries.slots, 0, points, "clip")
        queries.scales.take(queries.scale_ids, 0, scales, "clip")
        asked = staged.to(self._device, non_blocking=True), self._mix
        listed = candidates.sort().values  # So that a stable sort leaves ties in row order.
        distances = torch.empty_like(listed, dtype=torch.float64)
        sizes = size, room, features, self._space.width
        flags = int(metric.mix is not None), metric.norm.value, int(metric.kind == "half_squared")
        programs = -(-size * room // OPTIONS["BLOCK"])
        self._measure(programs, originals, *asked, listed, distances, *sizes, *flags)
        distances, order = distances.sort(stable=True)  # NaN sorts after infinity.
        return listed.gather(1, order[:, :k]), distances[:, :k].nan_to_num(torch.inf, torch.inf)

    @cached_property
    def _mix(self) -> torch.Tensor:
        mix = self._space.metric.mix
        return torch.tensor([0] if mix is None else mix, dtype=torch.float64, device=self._device)
