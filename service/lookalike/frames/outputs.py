"""Results as the kind of table that the user works with."""

import io
from typing import Any, Literal, get_args

import polars as pl

from lookalike.errors import InvalidInputError

Output = Literal["polars", "pandas", "arrow", "numpy", "records"]


def arrow_bytes(frame: pl.DataFrame) -> bytes:
    stream = io.BytesIO()
    frame.write_ipc_stream(stream)
    return stream.getvalue()


def convert(frame: pl.DataFrame, output: Output) -> Any:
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
