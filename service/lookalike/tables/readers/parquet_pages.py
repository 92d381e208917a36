"""What a Parquet file's pages say of themselves. pyarrow acts on that, but shows only the footer.

Field numbers are those of `PageHeader` in the format's parquet.thrift.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

DICTIONARY_ENCODINGS = frozenset({2, 8})
SHARED_PREFIXES = 7  # DELTA_BYTE_ARRAY

_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3


@dataclass(frozen=True)
class ParquetPage:
    stored: int  # bytes in the file, with its header
    decompressed: int
    encoding: int | None  # None unless it holds rows


def pages(body: bytes, chunk: Any) -> Iterator[ParquetPage]:
    """The pages that pyarrow will read for a column chunk, whose metadata is `chunk`."""
    at, left = chunk.data_page_offset, chunk.num_values
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < at:
        at = chunk.dictionary_page_offset
    while left > 0:
        header, end = _struct(body, at)
        size, encoding = header[2], None
        if min(at, size, header[3]) < 0:
            raise ValueError("a page has a negative size")
        if header[1] == _DICTIONARY:
            size = max(size, 4 * header[7][1])
        elif header[1] in (_DATA, _DATA_V2):
            rows, field = (header[5], 2) if header[1] == _DATA else (header[8], 4)
            left, encoding = left - rows[1], rows[field]
        yield ParquetPage(end + header[3] - at, size, encoding)
        at = end + header[3]


def _struct(body: bytes, at: int) -> tuple[dict[int, Any], int]:
    """A Thrift compact struct's numbers and structs by field, and where it ends."""
    fields: dict[int, Any] = {}
    number = 0
    while tag := body[at]:
        kind, at = tag & 15, at + 1
        if kind not in (1, 2, 4, 5, 6, 8, 12):
            raise ValueError("a page has an unknown field")
        number, at = (number + (tag >> 4), at) if tag >> 4 else _signed(body, at)
        if kind == 12:
            fields[number], at = _struct(body, at)
        elif kind == 8:  # bytes, after their length
            at = sum(_varint(body, at))
        elif kind > 2:  # a boolean is all in its tag
            fields[number], at = _signed(body, at)
    return fields, at + 1


def _signed(body: bytes, at: int) -> tuple[int, int]:
    zigzag, at = _varint(body, at)
    return (zigzag >> 1) ^ -(zigzag & 1), at


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (body[at + place] & 127) << 7 * place
        if body[at + place] < 128:
            return value, at + place + 1
    raise ValueError("a page has an endless number")
