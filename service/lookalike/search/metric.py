"""What a distance means."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Metric:
    """How the gaps between two rows' features become a distance.

    `half_squared` is half the squared Euclidean distance: the cosine distance of unit vectors.
    `mix`, of shape (features, any), multiplies the gaps first, as whitening does.
    """

    kind: Literal["euclidean", "manhattan", "half_squared"] = "euclidean"
    mix: Floats | None = None
