"""A compact copy of the rows, in blocks, in whatever order an engine reads them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from lookalike.arrays import Ints
from lookalike.runtime import threads
from lookalike.runtime.jit import kernel
from lookalike.search.cpu.shortlist import Rows
from lookalike.search.cpu.vectors import BLOCK, HALF_ROUNDING, HALF_UNDERFLOW, aligned, to_half
from lookalike.search.space import Rounding, Singles, Space


class Layout:
    """`ids`, of shape (blocks, BLOCK), ascend within a block, and -1 pads its end.

    Half precision halves the memory, and the time of a lone query, which is that of reading it.
    If `staged`, the first features say most about a score, so scoring may stop after them.
    """

    def __init__(self, space: Space, ids: Rows, halves: bool, staged: bool) -> None:
        self.norm, self.width = space.norm.value, space.width
        self.ids, self.halves, self.staged = ids, halves, staged
        self.spans = np.column_stack([ids[:, 0], ids.max(axis=1)])  # First and last row.
        self.rounding = Rounding(0.0, HALF_ROUNDING, HALF_UNDERFLOW) if halves else Rounding()
        words = space.width * BLOCK // (2 if halves else 1)
        self.packed = aligned(len(ids) * words).reshape(len(ids), words)

    def fill(self, project: Callable[[Ints], Singles], chunks: Sequence[Ints]) -> None:
        """Pack each chunk of blocks. `project` gives the values of some rows."""

        def pack(blocks: Ints) -> None:
            ids = self.ids[blocks]
            rows = np.where(ids < 0, np.maximum(ids[:, :1], 0), ids).astype(np.int64)
            values = project(rows.reshape(-1))
            _pack(values, blocks, self.halves, self.packed, self.packed.view(np.int16))

        threads.run(pack, chunks)


@kernel
def _pack(
    rows: Singles, blocks: Ints, halves: bool, singles: Singles, shorts: NDArray[np.int16]
) -> None:
    width = rows.shape[1]
    turned = np.empty(width * BLOCK, np.float32)
    for i, block in enumerate(blocks):
        for lane in range(BLOCK):
            for j in range(width):
                turned[np.uint64(j * BLOCK + lane)] = rows[np.uint64(i * BLOCK + lane), j]
        if halves:
            for at in range(len(turned)):
                shorts[np.uint64(block), at] = to_half(turned[at])
        else:
            for at in range(len(turned)):
                singles[np.uint64(block), at] = turned[at]
