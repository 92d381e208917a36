"""Users' frames in, results out."""

from lookalike.frames.inputs import (
    holds_columns,
    is_sequence,
    is_unnamed,
    json_bytes,
    kind_of,
    plain,
    read_path,
    source,
    to_polars,
    with_index_keys,
)
from lookalike.frames.outputs import (
    Frame,
    Output,
    arrow_bytes,
    convert,
    restore_times,
    times_header,
    times_of,
)

__all__ = [
    "Frame",
    "Output",
    "arrow_bytes",
    "convert",
    "holds_columns",
    "is_sequence",
    "is_unnamed",
    "json_bytes",
    "kind_of",
    "plain",
    "read_path",
    "restore_times",
    "source",
    "times_header",
    "times_of",
    "to_polars",
    "with_index_keys",
]
