"""Files and frames to typed tables, appends to them, and frames back to bytes."""

from lookalike.tables.corrections import Correction, check_replacement, clear_cells, delete_rows
from lookalike.tables.merging import Merge, apply, merge
from lookalike.tables.readers.market import MarketColumns, read_market_file
from lookalike.tables.readers.reading import from_frame, read, read_times
from lookalike.tables.table import Table
from lookalike.tables.writing import ARROW, CSV, JSON, MEDIA_TYPES, PARQUET, write

__all__ = [
    "ARROW",
    "CSV",
    "JSON",
    "MEDIA_TYPES",
    "PARQUET",
    "Correction",
    "MarketColumns",
    "Merge",
    "Table",
    "apply",
    "check_replacement",
    "clear_cells",
    "delete_rows",
    "from_frame",
    "merge",
    "read",
    "read_market_file",
    "read_times",
    "write",
]
