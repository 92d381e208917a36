"""Results as the kind of table that the user works with."""

import io
from typing import TYPE_CHECKING, Any, Literal, get_args

import polars as pl
from typing_extensions import TypeAliasType

from lookalike.errors import InvalidInputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from numpy.typing import NDArray

Output = Literal["polars", "pandas", "arrow", "numpy", "records"]
Frame = TypeAliasType(
    "Frame", "pl.DataFrame | pd.DataFrame | pa.Table | NDArray[Any] | list[dict[str, Any]]"
)


def arrow_bytes(frame: pl.DataFrame) -> bytes:
    stream = io.BytesIO()
    frame.write_ipc_stream(stream)
    return stream.getvalue()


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
