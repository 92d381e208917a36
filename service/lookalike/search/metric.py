"""What a distance means."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from lookalike.arrays import Floats


class Norm(IntEnum):
    """The norm of the gaps that orders rows. Its value is the p of Lp, as kernels take it."""

    L1 = 1
    L2 = 2


_NORMS = {"euclidean": Norm.L2, "manhattan": Norm.L1, "half_squared": Norm.L2}


@dataclass(frozen=True, eq=False)
class Metric:
    """How the gaps between two rows' features become a distance.

    `half_squared` is half the squared Euclidean distance: the cosine distance of unit vectors.
    `mix`, of shape (features, any), multiplies the gaps first, as whitening does.
    """

    kind: Literal["euclidean", "manhattan", "half_squared"] = "euclidean"
    mix: Floats | None = None

    def __post_init__(self) -> None:
        if self.kind not in _NORMS:
            raise ValueError(f"a metric's kind is one of {', '.join(_NORMS)}, not '{self.kind}'")

    @property
    def norm(self) -> Norm:
        return _NORMS[self.kind]
