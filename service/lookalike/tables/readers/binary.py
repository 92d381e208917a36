"""Parquet, Arrow and zip files. Each is sized up before it is decoded."""

import io
import struct
import zipfile
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import polars as pl

from lookalike.errors import InvalidInputError, quoted
from lookalike.frames.arrow import arrow_columns
from lookalike.specs.datasets import ReadLimits
from lookalike.tables.readers import parquet_pages
from lookalike.tables.readers.limits import check_bytes, check_compressed, check_shape
from lookalike.tables.table import column_names


def read_parquet(body: bytes, limits: ReadLimits) -> pl.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    source = pa.BufferReader(body)
    file = pq.ParquetFile(source)
    schema, footer = file.schema_arrow, file.metadata
    _check_schema(schema, limits)
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    rows = max(footer.num_rows, sum(group.num_rows for group in groups))
    check_shape(rows, len(schema), limits)
    used = _check_pages(body, groups, len(schema), limits)
    # A page gives the size of text as encoded, which repetition can make a thousandth of the
    # truth. So dictionaries are kept as they are, and shared prefixes are decoded in batches.
    encodings = {
        column.path: used[at]
        for at, column in enumerate(file.schema)
        if column.physical_type in ("BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY")
    }
    prefixed = [name for name, some in encodings.items() if parquet_pages.SHARED_PREFIXES in some]
    coded = [name for name, some in encodings.items() if some & parquet_pages.DICTIONARY_ENCODINGS]
    table = pq.ParquetFile(source, metadata=footer, read_dictionary=coded).read(
        [name for name in schema.names if name not in prefixed]
    )
    if prefixed and rows:
        text = pa.Table.from_batches(_within(file.iter_batches(256, columns=prefixed), limits))
        columns = [(text if name in prefixed else table)[name] for name in schema.names]
        table = pa.table(columns, names=schema.names)
    return _to_polars(table, limits)


def _check_pages(
    body: bytes, groups: list[Any], width: int, limits: ReadLimits
) -> list[set[int | None]]:
    """Size the file by its pages, since the footer may lie. Returns each column's encodings."""
    used: list[set[int | None]] = [set() for _ in range(width)]
    cells = stored = decompressed = 0
    for group, at in product(groups, range(width)):
        chunk = group.column(at)
        cells += max(0, chunk.num_values)
        check_bytes(8 * cells, limits)
        for page in parquet_pages.pages(body, chunk):
            stored, decompressed = stored + page.stored, decompressed + page.decompressed
            check_bytes(decompressed, limits)
            if stored > len(body):
                raise ValueError("its pages overlap, or pass its end")
            used[at].add(page.encoding)
    return used


def read_arrow(body: bytes, limits: ReadLimits) -> pl.DataFrame:
    import pyarrow as pa

    buffer = pa.py_buffer(body)
    reader: Any
    if body.startswith(b"ARROW1"):  # a Feather file, whose footer says where its messages are
        reader, starts = pa.ipc.open_file(buffer), _block_starts(body)
        messages: Any = (pa.ipc.read_message(buffer[start:]) for start in starts)
    else:
        reader, messages = pa.ipc.open_stream(buffer), pa.ipc.MessageReader.open_stream(buffer)
    _check_schema(reader.schema, limits)
    check_bytes(sum(map(_decompressed_size, messages)), limits)
    return _to_polars(reader.read_all(), limits)


def _block_starts(body: bytes) -> Iterator[int]:
    """Of the dictionaries and batches; the layout is Arrow's File.fbs."""
    footer = body[-10 - struct.unpack_from("<i", body, len(body) - 10)[0] : -10]
    for number in (2, 3):
        blocks = _vector(footer, _field(footer, struct.unpack_from("<I", footer)[0], number), 24)
        yield from (start for (start,) in struct.iter_unpack("<q16x", blocks))


def _field(data: bytes, table: int, number: int) -> int:
    """Where a FlatBuffers table's field points, or 0."""
    slots = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", data, slots)[0]:
        return 0
    offset: int = struct.unpack_from("<H", data, slots + 4 + 2 * number)[0]
    return offset and table + offset + struct.unpack_from("<I", data, table + offset)[0]


def _vector(data: bytes, at: int, item_bytes: int) -> bytes:
    count = at and struct.unpack_from("<I", data, at)[0]
    return data[at + 4 : at + 4 + item_bytes * count]


def _decompressed_size(message: Any) -> int:
    """What a message's buffers will take. pyarrow would allocate it without asking."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    meta = message.metadata.to_pybytes()
    batch = _field(meta, struct.unpack_from("<I", meta)[0], 2)  # the layout is Arrow's Message.fbs
    batch = _field(meta, batch, 1) if message.type == "dictionary" else batch
    if not _field(meta, batch, 3):  # no compression
        return int(message.body.size)
    buffers = _vector(meta, _field(meta, batch, 2), 16)
    return sum(
        max(size, struct.unpack_from("<q", message.body, offset)[0])
        for offset, size in struct.iter_unpack("<qq", buffers)
        if size
    )


def _within(batches: Iterable[Any], limits: ReadLimits) -> list[Any]:
    kept, size = [], 0
    for batch in batches:
        size += batch.nbytes
        check_bytes(size, limits)
        kept.append(batch)
    return kept


def _check_schema(schema: Any, limits: ReadLimits) -> None:
    import pyarrow as pa

    check_shape(0, len(schema), limits)
    column_names(schema.names)
    for field in schema:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if kind.num_fields or pa.types.is_fixed_size_binary(kind):
            raise unsupported(field.name, kind)


def unsupported(name: str, kind: object) -> InvalidInputError:
    return InvalidInputError(
        f"Column {quoted(name)} holds {quoted(kind)}; "
        "convert it to numbers, text, times or booleans, or leave it out."
    )


def _to_polars(table: Any, limits: ReadLimits) -> pl.DataFrame:
    check_shape(table.num_rows, table.num_columns, limits)
    table.validate(full=True)  # polars trusts the offsets that it is handed
    frame = from_arrow(table)
    text = (column for column in frame if column.dtype == pl.String)
    check_bytes(sum(int(c.str.len_bytes().cast(pl.Int64).sum()) for c in text), limits)
    return frame


def from_arrow(table: Any) -> pl.DataFrame:
    """An Arrow table as a frame, without a copy of its numbers."""
    columns = zip(arrow_columns(table), column_names(table.column_names), strict=True)
    return pl.DataFrame([column.alias(name) for column, name in columns])


def open_zip(body: bytes, limits: ReadLimits) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(body))
    check_compressed(sum(member.file_size for member in archive.infolist()), len(body), limits)
    return archive


def unzip(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the size that `open_zip` checked, even if the member lies about it."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)
