"""Arrays to polars columns, with no query planned: for one row, a plan costs more than a search."""

import numpy as np
import polars as pl
import pyarrow as pa

from lookalike.forecast.arrays import NEVER, Floats, Ints, Mask

_ISO = "%Y-%m-%dT%H:%M:%S%.fZ"
_UTC = pa.timestamp("us", "UTC")


def numbers(name: str, values: Floats) -> pl.Series:
    """NaN becomes null."""
    return pl.Series(name, values, nan_to_null=True)


def times(name: str, micros: Ints) -> pl.Series:
    """`NEVER` becomes null."""
    return pl.Series(name, pa.array(micros, _UTC, mask=micros == NEVER))


def nulls(name: str, size: int) -> pl.Series:
    """A text column with no values."""
    return pl.Series(name, dtype=pl.String).clear(size)


def only(column: pl.Series, kept: Mask) -> pl.Series:
    """Null wherever not `kept`."""
    if kept.all():
        return column
    return column.gather(pl.Series(pa.array(np.arange(len(kept)), mask=~kept)))


def lists(name: str, sizes: Ints, items: pl.Series) -> pl.Series:
    """Consecutive runs of `items`, of these sizes."""
    values = items.to_arrow(compat_level=pl.CompatLevel.newest())
    return pl.Series(name, pa.LargeListArray.from_arrays(_offsets(sizes), values))


def maps(name: str, sizes: Ints, keys: pl.Series, values: Floats) -> pl.Series:
    """Consecutive runs of pairs, of these sizes."""
    return pl.Series(name, pa.MapArray.from_arrays(_offsets(sizes), keys.to_arrow(), values))


def as_keys(classes: pl.Series) -> pl.Series:
    """Classes as text, whole numbers without a fraction."""
    text = classes.cast(pl.String)
    return text.str.strip_suffix(".0") if classes.dtype == pl.Float64 else text


def with_iso_times(column: pl.Series) -> pl.Series:
    """Times as text that ends in Z, in a list of neighbours too."""
    if column.name == "neighbors":
        return column.list.eval(
            pl.element().struct.with_fields(pl.field("time").dt.to_string(_ISO))
        )
    if isinstance(column.dtype, pl.Datetime) and column.null_count() < len(column):
        return column.dt.to_string(_ISO)
    return column


def _offsets(sizes: Ints) -> Ints:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets
