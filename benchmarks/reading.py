"""Reading and appending, against the libraries alone: python -m benchmarks.reading [MB]"""

import io
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lookalike.specs.datasets import ReadOptions
from lookalike.tables import ARROW, CSV, JSON, PARQUET, from_frame, merge, read, write

PANEL = ReadOptions(time="date", entity="ticker")
TICKERS = 2_000
ROW_BYTES = 166


def panel(rows: int) -> pl.DataFrame:
    """Daily rows of a date, a ticker and 20 numbers."""
    rng, at = np.random.default_rng(0), np.arange(rows)
    return pl.DataFrame(
        {
            "date": np.datetime64("2000-01-01") + (at // TICKERS).astype("timedelta64[D]"),
            "ticker": "T" + pl.Series(at % TICKERS).cast(str).str.zfill(4),
            **{f"x{column}": rng.normal(size=rows).round(4) for column in range(20)},
        }
    )


def best(work: Callable[[], object], repeats: int = 5) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def compare(name: str, body: bytes, **libraries: Callable[[bytes], object]) -> None:
    ours = best(partial(read, body, PANEL))
    peers = {peer: best(partial(library, body)) for peer, library in libraries.items()}
    against = "".join(f"; {peer} {s:.3f} s ({ours / s:.2f}x)" for peer, s in peers.items())
    print(f"{name}, {len(body) / 1e6:.0f} MB: {ours:.3f} s{against}")


def formats(megabytes: int) -> None:
    frame = panel(megabytes * 10**6 // ROW_BYTES)
    compare("CSV", write(frame, CSV), polars=pl.read_csv)
    compare(
        "Parquet",
        write(frame, PARQUET),
        polars=pl.read_parquet,
        pyarrow=lambda body: pq.read_table(pa.BufferReader(body)),
    )
    compare("Arrow", write(frame, ARROW), polars=pl.read_ipc_stream)
    tenth = frame.head(frame.height // 10)
    compare("CSV with a footer", write(tenth, CSV) + b"Source: an exchange\n")
    compare("CSV with decimal commas", tenth.write_csv(separator=";", decimal_comma=True).encode())
    compare("JSON", write(tenth, JSON), polars=lambda body: pl.read_json(io.BytesIO(body)))


def appends(count: int = 10_000) -> None:
    table = from_frame(panel(1_000_000), PANEL)
    bar = table.frame.tail(1)
    reading, merging = [], []
    for _ in range(count):
        bar = bar.with_columns(pl.col("date") + timedelta(days=1))
        body = write(bar, JSON)
        start = time.perf_counter()
        rows = read(body, ReadOptions(), like=table)
        middle = time.perf_counter()
        table = merge(table, rows).table
        reading.append(middle - start)
        merging.append(time.perf_counter() - middle)
    print(
        f"One JSON row onto 1M x 22, median of {count:,}: read {np.median(reading) * 1e3:.1f} ms, "
        f"merge {np.median(merging) * 1e3:.1f} ms; {table.frame.n_chunks()} chunks at the end"
    )


if __name__ == "__main__":
    formats(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
    appends()
