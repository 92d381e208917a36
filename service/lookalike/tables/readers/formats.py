"""Tells a file's format from its bytes, since a client's content type is often wrong."""

import codecs
import gzip
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from lookalike.errors import InvalidInputError, LookalikeError, listed, quoted
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables.readers import binary
from lookalike.tables.readers.delimited import read_delimited
from lookalike.tables.readers.limits import check_bytes, check_packed
from lookalike.tables.readers.objects import read_json
from lookalike.tables.table import Cells

# Other code pages cannot be told from cp1252 by the few letters that a price file has.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_FORMATS = "send CSV, JSON, JSON Lines, xlsx, Parquet or an Arrow stream, plain or in gzip or zip"


def decode(
    body: bytes,
    options: ReadOptions,
    limits: ReadLimits,
    wanted: Collection[str],
    commas: bool = False,
    content_type: str | None = None,
) -> Cells:
    """The file's columns. `wanted` are folded names to expect, and to leave as written."""
    check_bytes(len(body), limits)
    if body.startswith(b"\x1f\x8b"):
        with _damage("gzip"):
            body = _gunzip(body, limits)
    if body.startswith(b"PK\x03\x04"):
        with _damage("zip or xlsx"), binary.open_zip(body, limits) as archive:
            names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/", n)]
            if "[Content_Types].xml" in names:
                binary.check_workbook(archive, limits)
                return binary.read_workbook(body, options, limits, wanted)
            if len(names) != 1:
                raise InvalidInputError(f"The zip file holds {listed(names)}; send one of them.")
            body = binary.unzip(archive, names[0])
    if body.startswith(b"PAR1"):
        with _damage("Parquet"):
            return Cells(binary.read_parquet(body, limits))
    if body.startswith(b"\xff\xff\xff\xff"):
        with _damage("Arrow"):
            return Cells(binary.read_arrow(body, limits))
    body, notes = _to_utf8(body, options.encoding)
    start = body[:1024].lstrip()
    if re.match(rb"(?i)<(?:!doctype|html|\?xml)", start):
        raise InvalidInputError(f"The file is a web page or XML, not a table; {_FORMATS}.")
    # A CSV header may start with a bracket too: [Date],[Close].
    if re.match(rb"\[" if "json" in (content_type or "") else rb"\[(?![A-Za-z])", start) or (
        start.startswith(b"{")
    ):
        cells = read_json(body, options, limits)
    else:
        cells = read_delimited(body, options, limits, wanted, commas or options.decimal == ",")
    return replace(cells, notes=notes + cells.notes)


@contextmanager
def _damage(kind: str) -> Iterator[None]:
    """The libraries report a damaged file by many exceptions, none of them a fault of ours."""
    try:
        yield
    except LookalikeError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        raise InvalidInputError(
            f"The {kind} file is damaged or cut short ({quoted(error)}); export it again."
        ) from error


def _gunzip(body: bytes, limits: ReadLimits) -> bytes:
    with gzip.open(packed := io.BytesIO(body)) as stream:  # measure it first, keeping nothing
        while stream.read(2**20):
            check_packed(stream.tell(), packed.tell(), limits)
    with gzip.open(io.BytesIO(body)) as stream:
        return stream.read()


def _to_utf8(body: bytes, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The text in UTF-8, and a note if its encoding had to be assumed."""
    notes: tuple[str, ...] = ()
    if encoding:
        try:
            body = body.decode(encoding).encode()
        except (LookupError, ValueError) as error:
            raise InvalidInputError(
                f"The file cannot be read with encoding={quoted(encoding)} ({quoted(error)}); "
                "name the one that it was saved in, such as cp1251."
            ) from None
    elif b"\0" in body[:4096] or not _is_utf8(body):
        from charset_normalizer import from_bytes

        match = from_bytes(body, cp_isolation=_ENCODINGS, threshold=1).best()
        body = str(match).encode() if match else b"\0"
        if match and match.encoding == "cp1252":
            notes = ("Text was read as cp1252; if its letters look wrong, give encoding.",)
    if b"\0" in body[:4096]:
        raise InvalidInputError(
            f"The file is not text in a known encoding; give encoding, or {_FORMATS}."
        )
    return body.removeprefix(codecs.BOM_UTF8), notes


def _is_utf8(body: bytes) -> bool:
    try:
        return body.isascii() or bool(body.decode())
    except UnicodeDecodeError:
        return False
