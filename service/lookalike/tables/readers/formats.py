"""Tells a file's format from its bytes, since a client's content type is often wrong."""

import codecs
import gzip
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import chardet
import numpy as np
import polars as pl

from lookalike.errors import InvalidInputError, LookalikeError, listed, quoted
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables.readers import binary, workbooks
from lookalike.tables.readers.delimited import read_delimited
from lookalike.tables.readers.limits import check_bytes, check_compressed
from lookalike.tables.readers.objects import read_json
from lookalike.tables.table import Cells

# Other code pages cannot be told from cp1252 by the few letters that a price file has.
_CODECS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_BLOCK = 2**19
_FORMATS = "send CSV, JSON, JSON Lines, Excel, Parquet, Feather or Arrow, plain or in gzip or zip"


def decode(
    body: bytes,
    options: ReadOptions,
    limits: ReadLimits,
    wanted: Collection[str],
    commas: bool = False,
    content_type: str | None = None,
) -> Cells:
    """The file's columns. `wanted` are normalized names to expect, and to leave as written."""
    check_bytes(len(body), limits)
    if body.startswith(b"\x1f\x8b"):
        with _corruption("gzip"):
            body = _gunzip(body, limits)
    if body.startswith(b"PK\x03\x04"):
        with _corruption("zip or xlsx"), binary.open_zip(body, limits) as archive:
            names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/", n)]
            if "[Content_Types].xml" in names:
                workbooks.check_xlsx(archive, limits)
                return workbooks.read_xlsx(body, options, limits, wanted)
            if len(names) != 1:
                raise InvalidInputError(f"The zip file holds {listed(names)}; send one of them.")
            body = binary.unzip(archive, names[0])
    if body.startswith(b"PAR1"):
        with _corruption("Parquet"):
            return Cells(binary.read_parquet(body, limits))
    if body.startswith(b"\xd0\xcf\x11\xe0"):
        with _corruption("xls"):
            return workbooks.read_xls(body, options, limits, wanted)
    if body.startswith((b"\xff\xff\xff\xff", b"ARROW1")):
        with _corruption("Arrow"):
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
def _corruption(kind: str) -> Iterator[None]:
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
    with gzip.open(compressed := io.BytesIO(body)) as stream:  # measure it first, keeping nothing
        while stream.read(2**20):
            check_compressed(stream.tell(), compressed.tell(), limits)
    with gzip.open(io.BytesIO(body)) as stream:
        return stream.read()


def _to_utf8(body: bytes, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The text in UTF-8, and a note if a code page was assumed."""
    signed = np.frombuffer(body, np.int8)
    starts = range(0, len(body), _BLOCK)
    start = next((at for at in starts if signed[at : at + _BLOCK].min() <= 0), None)
    if not encoding and start is None:
        return body, ()  # converting ASCII changes nothing, and would double the time to read it
    sample = bytes(signed[start:][: 2 * _BLOCK])  # the ASCII before it tells nothing
    codec = (
        encoding
        or chardet.detect(
            sample, max_bytes=len(sample), include_encodings=_CODECS, no_match_encoding="utf-8"
        )["encoding"]
        or "utf-8"
    )
    try:
        text = body.decode(codec)
    except (LookupError, ValueError) as error:
        line = body.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InvalidInputError(
            f"The file is not {quoted(codec)} text on line {line}; give the encoding that it was "
            f"saved in, such as encoding=cp932 or encoding=cp1251, or {_FORMATS}."
        ) from None
    if codec == "utf-8":
        return body.removeprefix(codecs.BOM_UTF8), ()
    note = "Text was read as cp1252; if its letters look wrong, give `encoding`."
    return text.removeprefix("\ufeff").encode(), (note,) if codec == "Windows-1252" else ()
