"""Many short columns of numbers, read as one long column.

Reading a column takes some fifty calls of polars, which for a short one cost more than its cells.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lookalike.specs.datasets import DecimalMark
from lookalike.tables.readers import numbers

_MIN_COLUMNS = 16
_MAX_ROWS = 2048  # above this, the quicker reading of a plain column makes up for the calls
_BATCH_CELLS = 2**18

Parsed = tuple[pl.Series, DecimalMark | None, tuple[str, ...]]


def unambiguous_numbers(columns: Sequence[pl.Series]) -> Iterator[Parsed]:
    """The values, decimal mark and signs of those text columns that have only one reading."""
    if len(columns) >= _MIN_COLUMNS and len(columns[0]) <= _MAX_ROWS:
        step = _BATCH_CELLS // len(columns[0])
        for start in range(0, len(columns), step):
            yield from _read_batch(columns[start : start + step])


def _read_batch(columns: Sequence[pl.Series]) -> Iterator[Parsed]:
    text, rows = pl.concat(columns, rechunk=True), len(columns[0])
    present, readings = numbers.blank_missing(text), numbers.readings(text, thorough=True)

    def having(pattern: str) -> NDArray[np.bool_]:
        found = present.str.contains(pattern).fill_null(False).to_numpy()
        return np.asarray(found.reshape(len(columns), rows).any(axis=1))

    def fitting(mark: DecimalMark) -> NDArray[np.bool_]:
        return ~np.isin(np.arange(len(columns)), readings[mark].invalid.to_numpy() // rows)

    point, comma = fitting("."), fitting(",")
    signs = {
        sign: having(pattern) for sign, pattern in numbers.SIGNS if sign in readings["."].marks
    }
    unambiguous: dict[DecimalMark | None, NDArray[np.bool_]] = {
        ".": point & ~comma & having(r"[0-9]\.[0-9]"),
        ",": comma & ~point & having("[0-9],[0-9]"),
        None: point & having("[0-9]") & ~having(r"[.,]|^0\d+$"),  # 0700 may be a code
    }
    for mark, chosen in unambiguous.items():
        values = readings[mark or "."].values
        for at in np.flatnonzero(chosen).tolist():
            shown = tuple(sign for sign, found in signs.items() if found[at])
            yield values.slice(at * rows, rows).alias(columns[at].name), mark, shown
