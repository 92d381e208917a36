"""Parquet, Arrow and workbooks. Each is sized up before it is decoded."""

import io
import re
import struct
import zipfile
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import polars as pl

from lookalike.errors import InvalidInputError
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables import layout
from lookalike.tables.limits import check_bytes, check_shape
from lookalike.tables.table import Cells, column_names, listed, quoted

_SPREADSHEET_CELL_BYTES = 32  # the library holds every cell between the outermost ones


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
    check_bytes(sum(group.total_byte_size for group in groups), limits)
    # The footer gives the size of text as encoded, which repetition can make a thousandth of
    # the truth. So text is decoded in batches, against the limit.
    text = [c.path for c in file.schema if c.physical_type == "BYTE_ARRAY"]
    longest = max((group.total_byte_size for group in groups), default=0)
    step = max(256, limits.decoded_bytes // 8 // max(longest, 1))
    if not text or rows <= step:
        return _to_polars(file.read(), limits)
    batches = _within(file.iter_batches(step, columns=text), limits)
    words = pa.Table.from_batches(batches)
    rest = file.read([name for name in schema.names if name not in text])
    columns = [(words if name in text else rest)[name] for name in schema.names]
    return _to_polars(pa.table(columns, names=schema.names), limits)


def read_arrow(body: bytes, limits: ReadLimits) -> pl.DataFrame:
    import pyarrow as pa

    stream = pa.py_buffer(body)
    reader = pa.ipc.open_stream(stream)
    _check_schema(reader.schema, limits)
    check_bytes(sum(map(_decompressed_size, pa.ipc.MessageReader.open_stream(stream))), limits)
    return _to_polars(reader.read_all(), limits)


def _decompressed_size(message: Any) -> int:
    """What a message's buffers will take. pyarrow would allocate it without asking."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    meta = message.metadata.to_pybytes()

    def field(table: int, number: int) -> int:
        """Where a FlatBuffers table's field points, or 0; the layout is Arrow's Message.fbs."""
        slots = table - struct.unpack_from("<i", meta, table)[0]
        if 4 + 2 * number >= struct.unpack_from("<H", meta, slots)[0]:
            return 0
        offset: int = struct.unpack_from("<H", meta, slots + 4 + 2 * number)[0]
        return offset and table + offset + struct.unpack_from("<I", meta, table + offset)[0]

    batch = field(struct.unpack_from("<I", meta)[0], 2)
    batch = field(batch, 1) if message.type == "dictionary" else batch
    if not field(batch, 3):  # no compression
        return int(message.body.size)
    at = field(batch, 2)
    buffers = meta[at + 4 : at + 4 + 16 * struct.unpack_from("<I", meta, at)[0]]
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
    text = (c.cast(str) for c in frame if isinstance(c.dtype, pl.String | pl.Categorical))
    check_bytes(sum(int(c.str.len_bytes().cast(pl.Int64).sum()) for c in text), limits)
    return frame


def from_arrow(table: Any) -> pl.DataFrame:
    """An Arrow table as a frame, without a copy of its numbers."""
    import pyarrow as pa

    names = column_names(table.column_names)
    bare = pa.table(table.columns, names=names)
    return pl.DataFrame(pl.from_arrow(bare, rechunk=False))


def check_workbook(archive: zipfile.ZipFile, limits: ReadLimits) -> None:
    """Refuse a workbook that is small only because its cells are far apart or share text."""
    longest = shared = 0
    for name in archive.namelist():
        xml = archive.read(name)
        if "sharedstrings" in name.lower():
            longest = max(map(len, xml.split(b"</si>")))
        elif letters := set(re.findall(rb"""r=["']([A-Z]{1,7})[0-9]""", xml)):
            last = max(letters, key=lambda letter: (len(letter), letter))
            width = sum((code - 64) * 26**at for at, code in enumerate(reversed(last)))
            height = max(map(int, re.findall(rb"""r=["'][A-Z]*([0-9]{1,10})""", xml)))
            check_bytes(_SPREADSHEET_CELL_BYTES * width * height, limits)
            shared += xml.count(b't="s"')
    check_bytes(longest * shared, limits)


def read_workbook(
    body: bytes, options: ReadOptions, limits: ReadLimits, wanted: Collection[str]
) -> Cells:
    import fastexcel

    book = fastexcel.read_excel(body)

    def load(name: str, kind: Any) -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    sheets = {name: text for name in book.sheet_names if (text := load(name, "string")).height}
    if not sheets:
        raise InvalidInputError("The workbook is empty; send a header and at least one row.")
    number = options.table or 0
    if len(sheets) > 1 and not 0 < number <= len(sheets):
        raise InvalidInputError(
            f"The workbook has data on the sheets {listed(list(sheets))}; "
            f"pick one with the option table, from table=1 to table={len(sheets)}."
        )
    name, number = (
        (list(sheets)[number - 1], 0) if len(sheets) > 1 else (next(iter(sheets)), number)
    )
    text = sheets[name]
    check_shape(text.height, text.width, limits)
    return layout.find_table(_page(text, load(name, "float")), options, wanted, number)


def _page(text: pl.DataFrame, exact: pl.DataFrame) -> layout.Page:
    """The library rounds a number that it gives as text, so its digits are put back."""
    cells, numbers = (pl.concat(frame.get_columns(), rechunk=True) for frame in (text, exact))
    rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    cells = numbers.cast(pl.String).zip_with(rounded, cells).fill_null("").str.strip_chars()
    by_row = np.arange(cells.len()).reshape(text.width, text.height).T.ravel()
    rows = np.arange(text.height + 1)
    return layout.Page(cells.gather(by_row), rows * text.width, rows[1:], "row")


def open_zip(body: bytes, limits: ReadLimits) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(body))
    check_bytes(sum(member.file_size for member in archive.infolist()), limits)
    return archive
