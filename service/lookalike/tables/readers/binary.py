"""Parquet, Arrow and workbooks. Each is sized up before it is decoded."""

import io
import re
import struct
import zipfile
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from lookalike.errors import InvalidInputError, listed, quoted
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables.readers import layout, parquet_pages
from lookalike.tables.readers.limits import check_bytes, check_compressed, check_shape
from lookalike.tables.table import Cells, column_names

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
    text = (column for column in frame if column.dtype == pl.String)
    check_bytes(sum(int(c.str.len_bytes().cast(pl.Int64).sum()) for c in text), limits)
    return frame


def from_arrow(table: Any) -> pl.DataFrame:
    """An Arrow table as a frame, without a copy of its numbers."""
    import pyarrow as pa

    def convert(chunk: Any) -> pl.Series:
        if pa.types.is_dictionary(chunk.type):  # polars' strings can share the dictionary's bytes
            return pl.Series(chunk.dictionary).gather(pl.Series(chunk.indices))
        return pl.Series(chunk)

    return pl.DataFrame(
        [
            pl.concat(map(convert, column.chunks or [pa.array([], column.type)])).alias(name)
            for name, column in zip(column_names(table.column_names), table.columns, strict=True)
        ]
    )


def check_workbook(archive: zipfile.ZipFile, limits: ReadLimits) -> None:
    """Refuse a workbook that is small only because its cells are far apart or share text."""
    longest = shared = 0
    for name in archive.namelist():
        xml = unzip(archive, name)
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
    name = _pick_sheet(sheets, options.table)
    check_shape(*sheets[name].shape, limits)
    number = (options.table or 0) if len(sheets) == 1 else 0
    cells = layout.find_table(_sheet(sheets[name], load(name, "float")), options, wanted, number)
    if len(sheets) == 1:
        return cells
    return replace(cells, notes=(f"Read sheet {quoted(name)} of {len(sheets)}.", *cells.notes))


def _pick_sheet(sheets: dict[str, pl.DataFrame], number: int | None) -> str:
    """The numbered sheet, or the only one with rows of figures, as opposed to a cover or notes."""
    names = list(sheets)
    if number and len(names) > 1:
        names = names[number - 1 : number]
    elif len(names) > 1:
        figures = pl.any_horizontal(pl.all().cast(pl.Float64, strict=False).is_not_null()).sum()
        names = [name for name in names if sheets[name].select(figures).item() > 1]
    if len(names) != 1:
        raise InvalidInputError(
            f"The workbook has data on the sheets {listed(list(sheets))}; "
            f"pick one with the option table, from table=1 to table={len(sheets)}."
        )
    return names[0]


def _sheet(text: pl.DataFrame, exact: pl.DataFrame) -> layout.Sheet:
    """The library rounds a number that it gives as text, so its digits are put back."""
    cells, numbers = (pl.concat(frame.get_columns(), rechunk=True) for frame in (text, exact))
    rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    cells = numbers.cast(pl.String).zip_with(rounded, cells).fill_null("").str.strip_chars()
    by_row = np.arange(cells.len()).reshape(text.width, text.height).T.ravel()
    rows = np.arange(text.height + 1)
    return layout.Sheet(cells.gather(by_row), rows * text.width, rows[1:], "row")


def open_zip(body: bytes, limits: ReadLimits) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(body))
    check_compressed(sum(member.file_size for member in archive.infolist()), len(body), limits)
    return archive


def unzip(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the size that `open_zip` checked, even if the member lies about it."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)
