"""The compile-time choices of the Triton kernels, and compiling them ahead of a launch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import triton.language as tl

from lookalike.search.gpu import kernels
from lookalike.search.metric import Norm

LANES = (1024, 4096)  # A good estimate needs about a lane for each row that is kept.
POINTERS = {
    **dict.fromkeys(["rows", "vectors", "scores", "floors"], torch.float32),
    **dict.fromkeys(["queries", "tiles", "groups", "candidates"], torch.int32),
    **dict.fromkeys(["originals", "points", "mix", "distances"], torch.float64),
}


@dataclass(frozen=True)
class Shape:
    """Everything that the compiled kernels depend on. The number of rows is no part of it."""

    width: int
    norm: Norm
    capability: int | None  # The card's major one; None under Triton's interpreter.
    few: bool = False  # Whether queries are so few that reading the rows is the whole cost.
    shared: bool = True  # Whether a tile's queries must share their weights.
    lanes: int = LANES[0]

    @property
    def queries(self) -> int:
        """Per tile. Tiles of wide queries are smaller, to fit registers and shared memory."""
        if self.few or self.norm is Norm.L1:
            return 16
        return (128 if self.width <= 32 else 64) // (1 if self.shared else 2)

    @property
    def rows(self) -> int:
        # Triton 3.6 and 3.7 miscompile chained dots that use the tcgen05 instructions of these
        # cards (triton-lang/triton#10821). Under 64 rows, they use the older instructions.
        return {Norm.L1: 128, Norm.L2: 32 if self.capability in (10, 11) else 64}[self.norm]

    @property
    def block(self) -> int:
        """Rows that one program scores again."""
        return 2048 // max(8, self._chunk(128))

    def options(self) -> dict[Any, dict[str, Any]]:
        """Each kernel's compile-time arguments, in their order, and its launch options."""
        width, rows, norm = self.width, self.rows, self.norm.value
        half = tl.bfloat16 if self.capability else tl.float32  # The interpreter has no bfloat16.
        # Up to 128 features the queries stay loaded. Past that, smaller steps spill no registers.
        chunk = max(16, self._chunk(64)) if width <= 128 else 32
        picking = {"ROWS": rows, "LANES": self.lanes}
        picking["num_warps"] = 4 if self.lanes == LANES[0] else 8
        own: dict[Any, dict[str, Any]] = {
            kernels.group_minima: {
                "WIDTH": width, "CHUNK": chunk, "ROWS": rows, "QUERIES": self.queries,
                "NORM": norm, "HALF": half, "SHARED": self.shared,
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


def capability(device: torch.device) -> int | None:
    return torch.cuda.get_device_capability(device)[0] if device.type == "cuda" else None


class Launcher:
    """A kernel, compiled and loaded. A launch skips Triton's lookup of it, which takes longer
    than a small search does. So no argument's value may pick the kernel: every pointer and
    stride is a multiple of 16, and no other integer is specialised."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._function = function
        self._constants = [value for name, value in options.items() if name.isupper()]
        examples = [POINTERS.get(name, 16) for name in function.arg_names if name not in options]
        if compiled := function.warmup(*examples, grid=(1,), **options):  # None if interpreted.
            self._function = compiled
            compiled[1, 1, 1]  # Loads it.

    def __call__(self, programs: int, *arguments: Any) -> None:
        self._function[programs, 1, 1](*arguments, *self._constants)


class Kernels(NamedTuple):
    shape: Shape
    group_minima: Launcher
    pick_groups: Launcher
    score_groups: Launcher
    pick_rows: Launcher

    @classmethod
    def compile(cls, shape: Shape) -> "Kernels":
        return cls(shape, *(Launcher(*each) for each in shape.options().items()))
