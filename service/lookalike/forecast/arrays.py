"""The array types and sentinels of this package, and codes for labels."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lookalike.errors import InvalidInputError
from lookalike.tables.table import quoted

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Codes = NDArray[np.integer[Any]]

NEVER = int(np.iinfo(np.int64).max)  # an unknown end; as an `as_of`, the live fold
LARGEST = 1e150  # sums of squared gaps between such values stay finite


def encode(column: pl.Series) -> tuple[pl.Series, Codes]:
    """The distinct values, sorted (text by code point), and each cell's place there; null is -1."""
    names = column.drop_nulls().unique().sort()
    return names, codes_of(column, names)


def codes_of(column: pl.Series, names: pl.Series) -> Codes:
    """Each cell's place in `names`, or -1."""
    # NumPy sorts 16-bit integers by radix, several times faster than wider ones.
    dtype = pl.Int16 if len(names) < 2**15 else pl.Int32
    if names.is_empty():
        return np.full(len(column), -1, np.int16)
    places = pl.int_range(len(names), dtype=dtype, eager=True)
    return column.replace_strict(names, places, default=-1, return_dtype=dtype).to_numpy()


def finite_or_nan(values: Floats, name: str) -> Floats:
    """Infinity is missing; a finite value too large to square is an error."""
    if values.size == 0 or (values.min() >= -LARGEST and values.max() <= LARGEST):
        return values
    values = np.where(np.isinf(values), np.nan, values)
    huge = np.abs(values) > LARGEST
    if huge.any():
        raise InvalidInputError(
            f"{quoted(name)} holds {values[huge][0]:.3g}, past the limit of {LARGEST:.0e}; "
            "rescale it, or leave the cell empty if it stands for a missing value."
        )
    return values
