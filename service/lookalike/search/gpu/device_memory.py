"""Rows on a torch device: kept there while they fit and are used, otherwise sent in pieces."""

import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from lookalike.search.engine import Proposal, join
from lookalike.search.space import Batch, Space

WORKSPACE_BYTES = 1 << 30
IDLE_SECONDS = 60.0  # A copy used since then is not evicted, so that busy models do not thrash.

# Held while a search has a workspace, which is thus bounded however many requests arrive. Queued
# kernels need not have run: torch hands their memory only to work that is queued behind them.
lock = threading.Lock()


def free_bytes(device: torch.device) -> float:
    if device.type == "cpu":
        return np.inf
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + idle


def pinned(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Host memory that the device reads and writes while the host goes on."""
    return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=device.type == "cuda")


class Download:
    """Copies to the host, queued behind the kernels that write them."""

    def __init__(self, *tensors: torch.Tensor) -> None:
        device = tensors[0].device
        self._copies = [
            pinned(each.shape, each.dtype, device).copy_(each, non_blocking=True)
            for each in tensors
        ]
        self._done = torch.cuda.current_stream().record_event() if device.type == "cuda" else None

    def wait(self) -> list[np.ndarray]:
        if self._done is not None:
            self._done.synchronize()
        return [each.numpy() for each in self._copies]


class DeviceCopy:
    """An array that stays on the device if it takes at most `share` of the free memory."""

    def __init__(self, device: torch.device, share: float) -> None:
        self._device, self._share = device, share
        self.tensor: torch.Tensor | None = None
        self.used = 0.0

    def get(self) -> torch.Tensor | None:
        self.used = time.monotonic()
        return self.tensor

    def put(self, values: np.ndarray) -> torch.Tensor | None:
        with lock:
            if self.tensor is None and _make_room(values.nbytes / self._share, self._device):
                self.tensor = torch.tensor(values, device=self._device)
                _copies.add(self)
            return self.get()


_copies: weakref.WeakSet[DeviceCopy] = weakref.WeakSet()


def _make_room(needed: float, device: torch.device) -> bool:
    """Evict idle copies, the least recently used first, if that would free enough."""
    lacking, evicted = needed - free_bytes(device), []
    for copy in sorted(_copies, key=lambda copy: copy.used):
        if lacking > 0 and copy.tensor is not None and copy.used < time.monotonic() - IDLE_SECONDS:
            lacking -= copy.tensor.nbytes
            evicted.append(copy)
    for copy in evicted if lacking <= 0 else []:
        copy.tensor = None
    return lacking <= 0


def release() -> None:
    """Give back every copy and torch's cache, which cuBLAS and a module's load cannot draw on."""
    with lock:
        for copy in _copies:
            copy.tensor = None
        torch.cuda.empty_cache()


class DeviceRows:
    """The rows in float32, padded to `width`. The host keeps them only while the device cannot."""

    def __init__(self, space: Space, device: torch.device, width: int) -> None:
        self._space, self._device, self._width = space, device, width
        self._copy = DeviceCopy(device, share=1 / 2)
        self._host: np.ndarray | None = None
        self._placing = threading.Lock()
        self.workspace = 0  # Bytes, set whenever the rows are placed.

    def place(self) -> torch.Tensor | np.ndarray:
        """The rows on the device or, if they do not fit, on the host."""
        with self._placing:
            if (rows := self._copy.get()) is not None:
                return rows
            host = self._space.projected(self._width) if self._host is None else self._host
            self.workspace = int(min(WORKSPACE_BYTES, free_bytes(self._device) / 4))
            rows = self._copy.put(host)
            self._host = host if rows is None else None
            return host if rows is None else rows

    def propose(self, batch: Batch, search: Callable[[torch.Tensor, Batch], Proposal]) -> Proposal:
        """Merge what `search` finds in each piece of the rows that a range touches."""
        if isinstance(rows := self.place(), torch.Tensor):
            with lock:
                return search(rows, batch)
        step, last = max(1, self.workspace // (4 * self._width)), int(batch.hi.max())
        starts = range(min(int(batch.lo.min()), max(0, last - 1)), max(1, last), step)
        return join([self._propose_piece(rows[at : at + step], at, batch, search) for at in starts])

    def _propose_piece(
        self,
        piece: np.ndarray,
        start: int,
        batch: Batch,
        search: Callable[[torch.Tensor, Batch], Proposal],
    ) -> Proposal:
        lo, hi = (np.clip(ends - start, 0, len(piece)) for ends in (batch.lo, batch.hi))
        with lock:
            found = search(torch.from_numpy(piece).to(self._device), replace(batch, lo=lo, hi=hi))
        return replace(found, rows=np.where(found.rows < 0, -1, found.rows + start))
