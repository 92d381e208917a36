"""The rows on a torch device: kept there if they fit, otherwise sent over piece by piece."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from lookalike.search.engine import Proposal, join
from lookalike.search.space import Batch, Space

WORKSPACE_BYTES = 1 << 30

# One search at a time keeps the workspace bounded however many requests arrive.
_device_lock = threading.Lock()


def free_bytes(device: torch.device) -> float:
    if device.type == "cpu":
        return np.inf
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + idle


def fetch(values: torch.Tensor) -> torch.Tensor:
    """A copy on the host, in pinned memory, which torch reuses and the device writes fastest."""
    host = torch.empty(values.shape, dtype=values.dtype, device="cpu", pin_memory=values.is_cuda)
    return host.copy_(values)


class DeviceRows:
    def __init__(self, space: Space, device: str, width: int) -> None:
        self.device = torch.device(device)
        self._rows = torch.from_numpy(space.projected(width))
        with locked():
            free = free_bytes(self.device)
            self.workspace = int(min(WORKSPACE_BYTES, free / 4))
            self._step = max(1, self.workspace // (4 * width))
            if self._rows.nbytes <= free / 2:
                self._rows, self._step = self._rows.to(self.device), len(self._rows)

    def propose(self, batch: Batch, search: Callable[[torch.Tensor, Batch], Proposal]) -> Proposal:
        """Merge what `search` finds in each piece of the rows that a range touches."""
        with locked():
            if self._step >= len(self._rows):
                return search(self._rows.to(self.device), batch)
            last = int(batch.hi.max())
            starts = range(min(int(batch.lo.min()), max(0, last - 1)), max(1, last), self._step)
            return join([self._propose_piece(start, batch, search) for start in starts])

    def _propose_piece(
        self, start: int, batch: Batch, search: Callable[[torch.Tensor, Batch], Proposal]
    ) -> Proposal:
        piece = self._rows[start : start + self._step].to(self.device)
        lo, hi = (np.clip(ends - start, 0, len(piece)) for ends in (batch.lo, batch.hi))
        found = search(piece, replace(batch, lo=lo, hi=hi))
        return replace(found, rows=np.where(found.rows < 0, -1, found.rows + start))


@contextmanager
def locked() -> Iterator[None]:
    with _device_lock:
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
