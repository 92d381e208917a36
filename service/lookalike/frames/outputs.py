"""Results as the kind of table that the user works with."""

import io
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, get_args

import polars as pl
from typing_extensions import TypeAliasType

from lookalike.errors import InvalidInputError
from lookalike.frames.zones import as_written
from lookalike.specs.datasets import ColumnInfo

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from numpy.typing import NDArray

Output = Literal["polars", "pandas", "arrow", "numpy", "records"]
Frame = TypeAliasType(
    "Frame", "pl.DataFrame | pd.DataFrame | pa.Table | NDArray[Any] | list[dict[str, Any]]"
)

TIMES_HEADER = "Lookalike-Times"
_TIME_FORM = {"written_as", "time_unit", "timezone", "local_zone", "dates", "known_after"}
_UTC = pl.Datetime("us", "UTC")


def arrow_bytes(frame: pl.DataFrame) -> bytes:
    stream = io.BytesIO()
    frame.write_ipc_stream(stream)
    return stream.getvalue()


def restore_times(frame: pl.DataFrame, times: ColumnInfo | None) -> pl.DataFrame:
    """Every column of times in the form of the dataset's own, so that results merge onto it."""
    if times is None:
        return frame
    return pl.DataFrame([as_written(one, times) if one.dtype == _UTC else one for one in frame])


def times_header(times: ColumnInfo | None) -> dict[str, str]:
    """What a client needs for `restore_times`."""
    if times is None:
        return {}
    return {TIMES_HEADER: times.model_dump_json(include=_TIME_FORM, exclude_defaults=True)}


def times_of(headers: Mapping[str, str]) -> ColumnInfo | None:
    form = headers.get(TIMES_HEADER)
    return ColumnInfo(name="time", type="time", **json.loads(form)) if form else None


def convert(frame: pl.DataFrame, output: Output) -> Frame:
    """`numpy` is a structured array, with times in UTC; `records` is a list of dicts."""
    if output == "polars":
        return frame
    if output == "pandas":
        return frame.to_pandas()
    if output == "arrow":
        return frame.to_arrow()
    if output == "numpy":
        return frame.to_numpy(structured=True)
    if output == "records":
        return frame.to_dicts()
    raise InvalidInputError(f"output={output!r} is unknown; use {', '.join(get_args(Output))}.")
