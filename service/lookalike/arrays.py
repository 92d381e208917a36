"""The array types that every part shares, and the mark of an unknown time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Codes = NDArray[np.integer[Any]]

NEVER = int(np.iinfo(np.int64).max)  # an unknown end; as an `as_of`, the live fold
