import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lookalike.errors import InvalidInputError, TooLargeError
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables import read
from tests.tables.samples import workbook, zipped

LIMITS = ReadLimits(decoded_bytes=1_000_000, columns=500)
LONG_TEXT = pa.table({"s": ["x" * 1000] * 5000})
ZEROS = pa.table({"x": pa.repeat(0.0, 200_000)})


def parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(table, out, **options)
    return out.getvalue()


def arrow(table):
    out, options = io.BytesIO(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(out, table.schema, options=options) as stream:
        stream.write_table(table)
    return out.getvalue()


SMALL_BUT_VAST = {
    "gzip": gzip.compress(b"x\n" + b"1\n" * 600_000),
    "zip": zipped("x\n" + "1\n" * 600_000),
    "empty csv cells": b"a,b,c\n" + b"1,,\n" * 50_000,
    "sparse json": json.dumps([{f"k{at % 400}": 1} for at in range(1000)]).encode(),
    "parquet numbers": parquet(ZEROS),
    "parquet dictionary": parquet(LONG_TEXT),
    "parquet prefixes": parquet(
        LONG_TEXT, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "arrow numbers": arrow(ZEROS),
    "arrow text": arrow(LONG_TEXT),
    "arrow dictionary": arrow(pa.table({"s": LONG_TEXT["s"].dictionary_encode()})),
    "far-apart cells": workbook(A={0: ["x"], 1_000_000: [None] * 400 + [1]}),
    "shared text": workbook(A=[["x" * 30_000]] * 100),
}


@pytest.mark.parametrize("kind", SMALL_BUT_VAST)
def test_a_small_body_that_decodes_past_the_limit_is_refused(kind):
    assert len(SMALL_BUT_VAST[kind]) < LIMITS.decoded_bytes
    with pytest.raises(TooLargeError, match="1,000,000 bytes"):
        read(SMALL_BUT_VAST[kind], ReadOptions(), limits=LIMITS)


@pytest.mark.parametrize("pack", [lambda text: gzip.compress(text.encode()), zipped])
def test_only_a_small_file_may_expand_hundreds_of_times(pack):
    body = pack("x\n" + "1\n" * 100_000)
    assert read(body, ReadOptions()).frame.height == 100_000
    with pytest.raises(TooLargeError, match="expands more than 250 times"):
        read(body, ReadOptions(), limits=LIMITS)


def varint(number):
    """Four bytes of Thrift, whatever the number, so that nothing else in a footer moves."""
    number *= 2
    return bytes(
        [number & 127 | 128, number >> 7 & 127 | 128, number >> 14 & 127 | 128, number >> 21]
    )


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_parquet_footer_that_lies_is_caught_before_decoding(monkeypatch, version):
    honest = parquet(LONG_TEXT, use_dictionary=False, compression="zstd", data_page_version=version)
    size = pq.read_metadata(io.BytesIO(honest)).row_group(0).total_byte_size
    forged = honest.replace(varint(size), varint(1000))
    assert pq.read_metadata(io.BytesIO(forged)).row_group(0).total_byte_size == 1000
    assert read(forged, ReadOptions()).frame.height == 5000
    monkeypatch.delattr(pq.ParquetFile, "read")
    with pytest.raises(TooLargeError, match="1,000,000 bytes"):
        read(forged, ReadOptions(), limits=LIMITS)


def test_text_decoded_in_batches_is_whole():
    table = pa.table({"s": [f"word {at % 7}" for at in range(5000)], "x": range(5000)})
    frame = read(parquet(table), ReadOptions(), limits=LIMITS).frame
    assert frame.to_dict(as_series=False) == table.to_pydict()


@pytest.mark.parametrize(
    "encode",
    [
        lambda row: (",".join(row) + "\n" + ",".join("1" * len(row))).encode(),
        lambda row: json.dumps([row]).encode(),
        lambda row: parquet(pa.Table.from_pylist([row])),
        lambda row: arrow(pa.Table.from_pylist([row])),
        lambda row: workbook(A=[list(row), list(row.values())]),
    ],
)
def test_columns_are_limited(encode):
    fits, over = ({f"c{at}": 1 for at in range(width)} for width in (500, 501))
    assert read(encode(fits), ReadOptions(), limits=LIMITS).frame.width == 500
    with pytest.raises(TooLargeError, match="501 columns"):
        read(encode(over), ReadOptions(), limits=LIMITS)


def test_json_depth_is_limited_but_brackets_in_text_are_not_depth():
    with pytest.raises(InvalidInputError, match="deeper than the limit of 8"):
        read(b"[" * 100_000, ReadOptions())
    text = '\\"' + "[" * 20
    assert read(json.dumps([{"s": text}]).encode(), ReadOptions()).frame[0, 0] == text
