"""Arrays to polars columns, with no query planned: for one row, a plan costs more than a search."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from lookalike.arrays import NEVER, Codes, Floats, Ints, Mask
from lookalike.specs.times import ISO_TIME


def numbers(name: str, values: Floats) -> pl.Series:
    """NaN becomes null."""
    return pl.Series(name, values, nan_to_null=True)


def times(name: str, micros: Ints) -> pl.Series:
    """`NEVER` becomes null."""
    return pl.Series(name, _arrow(micros, pa.timestamp("us", "UTC"), micros != NEVER))


def nulls(name: str, size: int) -> pl.Series:
    """A text column with no values."""
    return pl.Series(name, pa.nulls(size, pa.string()))


def pick(column: pl.Series, places: Codes) -> pl.Series:
    """The cells at those places; -1 gives null."""
    return column[pl.Series(_arrow(places.astype(np.uint32), pa.uint32(), places >= 0))]


def only(column: pl.Series, kept: Mask) -> pl.Series:
    """Null wherever not `kept`."""
    return column if kept.all() else pick(column, np.where(kept, np.arange(len(kept)), -1))


def lists(name: str, sizes: Ints, items: pl.Series) -> pl.Series:
    """Consecutive runs of `items`, of these sizes."""
    return _lists(name, _arrow(_offsets(sizes), pa.int64()), items)


def maps(name: str, sizes: Ints, keys: pl.Series, values: Floats) -> pl.Series:
    """Consecutive runs of pairs, of these sizes."""
    offsets, items = _offsets(sizes).astype(np.int32), _arrow(values, pa.float64())
    return pl.Series(
        name, pa.MapArray.from_arrays(_arrow(offsets, pa.int32()), keys.to_arrow(), items)
    )


def as_keys(classes: pl.Series) -> pl.Series:
    """Classes as text, whole numbers without a fraction."""
    text = classes.cast(pl.String)
    return text.str.strip_suffix(".0") if classes.dtype == pl.Float64 else text


def with_iso_times(frame: pl.DataFrame) -> pl.DataFrame:
    """Times as text that ends in Z, in lists of neighbours too."""
    columns = frame.get_columns()
    for place, column in enumerate(columns):
        if column.name == "neighbors":
            runs = column.to_arrow(compat_level=pl.CompatLevel.newest())
            items = with_iso_times(pl.Series(runs.values).struct.unnest())
            columns[place] = _lists(column.name, runs.offsets, items.to_struct())
        elif column.name in ("published", "columns") and column.dtype == pl.Struct:
            fields = column.struct.unnest()
            texts = [f.dt.to_string(ISO_TIME) if f.dtype == pl.Datetime else f for f in fields]
            columns[place] = pl.DataFrame(texts).to_struct(column.name)
        elif column.name in ("time", "cutoff") and column.null_count() < len(column):
            columns[place] = column.dt.to_string(ISO_TIME)
    return pl.DataFrame(columns)


def _lists(name: str, offsets: pa.Array, items: pl.Series) -> pl.Series:
    values = items.to_arrow(compat_level=pl.CompatLevel.newest())
    return pl.Series(name, pa.LargeListArray.from_arrays(offsets, values))


def _offsets(sizes: Ints) -> Ints:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


def _arrow(values: NDArray[Any], kind: pa.DataType, valid: Mask | None = None) -> pa.Array:
    # `pa.array` would do, but its first call spends a quarter of a second importing pandas.
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind, len(values), [bits, pa.py_buffer(values)])
