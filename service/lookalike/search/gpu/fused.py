"""The GPU engine: the Triton kernels, each shape of which is checked before its first use."""

import threading
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from lookalike.arrays import Floats, Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.search import exact, self_check
from lookalike.search.engine import Proposal, stack, with_spare
from lookalike.search.gpu import device_memory
from lookalike.search.gpu.compiling import LANES, Kernels, Shape, capability
from lookalike.search.gpu.device_memory import DeviceRows, Download
from lookalike.search.gpu.launching import Launch, shape_for
from lookalike.search.gpu.ranking import DeviceRanker
from lookalike.search.queries import Found, Queries
from lookalike.search.space import Batch, Space

_COPIED_PER_THREAD = 50_000

_checked: dict[tuple[Shape, str, bool], Kernels] = {}
_checking = threading.Lock()  # Not the device's lock, so other shapes search during a compile.


class FusedEngine:
    min_depth = 1
    min_rank_cost = 500_000  # In values read. The host ranks fewer before a dozen launches end.

    def __init__(self, space: Space, device: str) -> None:
        self._space, self._device = space, torch.device(device)
        width = -(-space.width // 4) * 4  # Rows start on 16 bytes.
        self._usual = Shape(width, space.norm, capability(self._device))
        self._rows = DeviceRows(space, self._device, width)
        self._ranker = DeviceRanker(space, self._device)

    def propose(self, batch: Batch, k: int) -> Proposal:
        count = with_spare(k)
        kernels = self._kernels(shape_for(self._usual, batch, count))
        return self._rows.propose(batch, partial(self._search, kernels, count))

    def answer(self, queries: Queries, batch: Batch, k: int, out: Found) -> Proposal:
        """Candidates of a large batch never leave the device."""
        cost = len(batch.lo) * with_spare(k) * (self._space.rows.shape[1] + 32)
        if (
            cost >= self.min_rank_cost
            and isinstance(rows := self._rows.place(), torch.Tensor)
            and (originals := self._ranker.originals()) is not None
        ):
            return self._rank_on_device(rows, originals, queries, batch, with_spare(k), out)
        return self._rank_on_host(queries, batch, k, out)

    def _rank_on_host(self, queries: Queries, batch: Batch, k: int, out: Found) -> Proposal:
        proposal = self.propose(batch, k)
        exact.rank(self._space.rows, self._space.metric, queries, proposal.rows, out)
        return proposal

    def _rank_on_device(
        self,
        rows: torch.Tensor,
        originals: torch.Tensor,
        queries: Queries,
        batch: Batch,
        count: int,
        out: Found,
    ) -> Proposal:
        """The host lays out later parts, and then stores earlier ones, while the kernels run."""
        kernels = self._kernels(shape_for(self._usual, batch, count))
        launch, k = Launch.of(kernels, batch, count, self.min_depth), out.rows.shape[1]

        def queue(part: slice) -> Download:
            candidates, floors = launch.queue(rows, batch.pick(part))
            nearest = self._ranker.queue(originals, queries.pick(part), candidates, k)
            return Download(floors, *nearest)

        ranking = self._ranker.bytes_per_query(launch.room)
        parts, downloads = launch.parts(len(batch.lo), self._rows.workspace, ranking), []
        for part in parts:
            with device_memory.lock:
                downloads.append(queue(part))
        proposal = Proposal.empty(len(batch.lo), 0, launch.rounding)
        for part, download in zip(parts, downloads, strict=True):
            proposal.floors[part], nearest, distances = download.wait()
            _store(queries.slots[part], nearest, distances, out)
        return proposal

    def _search(self, kernels: Kernels, count: int, rows: torch.Tensor, batch: Batch) -> Proposal:
        launch = Launch.of(kernels, batch, count, self.min_depth)
        parts = launch.parts(len(batch.lo), self._rows.workspace)
        downloads = [Download(*launch.queue(rows, batch.pick(part))) for part in parts]
        found = (download.wait() for download in downloads)
        return stack(
            [Proposal(ids, floors.astype(np.float64), launch.rounding) for ids, floors in found]
        )

    def _kernels(self, shape: Shape) -> Kernels:
        """A compiler's fault may show in one shape alone, and the proof trusts the floors."""
        metric = self._space.metric
        key = shape, metric.kind, metric.mix is not None
        if key not in _checked:
            with _checking:
                _checked[key] = _checked.get(key) or self._compile_and_check(shape)
        return _checked[key]

    def _compile_and_check(self, shape: Shape) -> Kernels:
        kernels, metric = Kernels.compile(shape), self._space.metric
        case = self_check.Case(
            kind=metric.kind,
            mixed=metric.mix is not None,
            width=shape.width,
            queries=2 * shape.queries,
            k=10 if shape.lanes == LANES[0] else 300,
            shared=shape.shared,
        )
        self_check.check(partial(_UnderTest, kernels, self._device.type), case)
        return kernels


class _UnderTest(FusedEngine):
    """Runs the given kernels, with loops longer than their pipelines, and ranks on the device."""

    min_depth, min_rank_cost = 5, 0

    def __init__(self, kernels: Kernels, device: str, space: Space) -> None:
        super().__init__(space, device)
        self._given = kernels

    def _kernels(self, shape: Shape) -> Kernels:
        return self._given

    def _rank_on_host(self, queries: Queries, batch: Batch, k: int, out: Found) -> Proposal:
        raise MemoryError("the self-check's rows do not fit on the device")


def _store(slots: Ints, nearest: NDArray[np.int32], distances: Floats, out: Found) -> None:
    parts = threads.slices(len(slots), _COPIED_PER_THREAD // nearest.shape[1])
    threads.run(lambda some: _scatter(slots[some], nearest[some], distances[some], *out), parts)


@kernel
def _scatter(
    slots: Ints, nearest: NDArray[np.int32], distances: Floats, rows: Ints, out: Floats
) -> None:
    for q, slot in enumerate(slots):
        for i in range(nearest.shape[1]):
            rows[slot, i], out[slot, i] = nearest[q, i], distances[q, i]
