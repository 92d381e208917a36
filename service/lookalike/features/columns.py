"""A spec's columns, checked and turned into numbers or codes."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from lookalike.arrays import Codes, Floats
from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.tables import Table
from lookalike.tables.table import find

T = TypeVar("T")

LARGEST = 1e150  # sums of squared gaps between such values stay finite


def numeric(table: Table, name: str, role: str) -> pl.Series:
    """A stored column as floats. `role` is what an error calls it, such as `A feature`."""
    column = table.column(name)
    if column.type not in ("number", "boolean"):
        raise InvalidInputError(
            f"{role} must be a number, but {quoted(column.name)} was read as {column.type}; "
            "choose another column or correct its values."
        )
    values = table.frame[column.name]
    return values if column.type == "number" else values.cast(pl.Float64)


def check_no_period(table: Table) -> None:
    """A table of releases has several rows for one time and entity."""
    if table.period:
        raise InvalidInputError(
            f"The dataset holds releases by {quoted(table.period)}, not a row per time; name it "
            "in the `joins` of a dataset of prices or returns."
        )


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


def distinct_features(names: list[str]) -> list[str]:
    """The same names, unless one is listed twice."""
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InvalidInputError(f"The feature {quoted(twice)} is listed twice; list it once.")
    return names


def by_feature(given: Mapping[str, T], features: Sequence[str], field: str) -> dict[str, T]:
    """`given` under the features' stored spellings."""
    named: dict[str, T] = {}
    for name, value in given.items():
        feature = find(str(name), features)
        if feature is None:
            raise InvalidInputError(
                f"{field} names {quoted(name)}, which is not a feature; use {listed(features)}."
            )
        if feature in named:
            raise InvalidInputError(f"{field} names {quoted(feature)} twice; spell it one way.")
        named[feature] = value
    return named
