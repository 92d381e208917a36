"""CSV and its kin. polars reads regular rows; the csv module accounts for irregular ones."""

import csv
import io
import re
from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from lookalike.errors import InvalidInputError
from lookalike.runtime import cancellation
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables.readers import layout
from lookalike.tables.readers.conventions import MISSING_WORDS
from lookalike.tables.readers.limits import check_bytes, check_shape
from lookalike.tables.table import Cells, normalize

_SEPARATORS = "\t;|,"  # the comma last: it also turns up inside numbers
_HEAD_BYTES = 2**21
_BATCH = 2**18  # cells held as Python objects at once
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_DECIMAL_POINT = re.compile(r"\.(?:[0-9]{1,2}|[0-9]{4,})$|^-?(?:0|[0-9]{4,})\.")


def read_delimited(
    body: bytes, options: ReadOptions, limits: ReadLimits, wanted: Collection[str], commas: bool
) -> Cells:
    """The table in UTF-8 text. `commas` says that its numbers may have decimal commas."""
    if b"\n" not in body[:_HEAD_BYTES].rstrip() or b"\r\r\n" in body[:_HEAD_BYTES]:
        body = re.sub(rb"\r+\n?", b"\n", body)
    head = [line.decode(errors="ignore") for line in _head(body)]
    separator = _separator(head)
    if separator == " ":
        body, separator = re.sub(rb"(?<=\S) +(?=\S)", b"\t", body), "\t"
        head = [line.decode(errors="ignore") for line in _head(body)]
    check_shape(0, layout.commonest_width(_sample(head, separator))[0], limits)
    cells = None
    if options.table is None:
        cells = _read_regular(body, head, separator, options, limits, wanted, commas)
    if cells is None:
        sheet = _read_sheet(body, separator, limits)
        cells = layout.find_table(sheet, options, wanted, options.table or 0)
    return replace(cells, separator=separator)


def _head(body: bytes) -> list[bytes]:
    end = body.find(b"\n", _HEAD_BYTES, 2 * _HEAD_BYTES) + 1 or 2 * _HEAD_BYTES
    return list(islice(io.BytesIO(body[:end]), layout.WINDOW))


def _sample(head: Sequence[str], separator: str) -> list[list[str]]:
    """One record for each line, so that a stray quote in a title hides nothing below it."""
    try:
        readers = (csv.reader([line], delimiter=separator, skipinitialspace=True) for line in head)
        return [[cell.strip() for cell in next(reader)] for reader in readers]
    except csv.Error:
        return []


def _separator(head: Sequence[str]) -> str:
    """The separator that splits the most lines alike."""
    text = "".join(head)
    shapes = {s: layout.commonest_width(_sample(head, s)) for s in _SEPARATORS if s in text}
    counts = {separator: count for separator, (width, count) in shapes.items() if width > 1}
    widths = {len(line.split()) for line in head} - {0}
    aligned = len(widths) == 1 and widths != {1} and '"' not in text
    return max(counts, key=counts.__getitem__, default=" " if aligned else ",")


def _read_regular(
    body: bytes,
    head: Sequence[str],
    separator: str,
    options: ReadOptions,
    limits: ReadLimits,
    wanted: Collection[str],
    commas: bool,
) -> Cells | None:
    """The table, if every line below its header is one whole row; otherwise None."""
    records = _sample(head, separator)
    if not records or any(line.count('"') % 2 or f'{separator} "' in line for line in head):
        return None
    header = layout.find_header(records, options, wanted)
    rows, width = records[header.start :], len(header.names)
    if not rows or any(len(row) != width for row in rows):
        return None
    if body.endswith((b"\n\n", b"\n\r\n")):
        body = body.rstrip(b"\r\n")
    if layout.is_footer(_last_record(body, separator), header):
        return None
    if 8 * width * len(body) > limits.decoded_bytes:  # a line can be as short as one byte
        check_shape(_count(body, "\n") - header.start, width, limits)
    commas = commas or separator == ";" or any("," in cell for row in rows for cell in row)
    samples = zip(header.names, zip(*rows, strict=True), strict=True)
    plain = {
        str(at): next((cell for cell in sample if cell and cell.lower() in MISSING_WORDS), "")
        for at, (name, sample) in enumerate(samples)
        if normalize(name) not in wanted and _holds_plain_numbers(sample, commas)
    }
    frame = _parse(body, separator, header.start, width, plain)
    if frame is None and plain:
        frame = _parse(body, separator, header.start, width, {})
    if frame is None or not _reconciles(frame, body, separator, head[: header.start]):
        return None
    return Cells(
        layout.named(frame.get_columns(), header.names),
        place=lambda row: f"line {header.start + row + 1}",
        typed=False,
        missing_words=header.missing_words,
        notes=header.notes,
        levels=header.levels,
    )


def _last_record(body: bytes, separator: str) -> list[str]:
    line = body[body.rfind(b"\n", 0, -1) + 1 :].decode(errors="ignore")
    return next(iter(_sample([line], separator)), [])


def _holds_plain_numbers(sample: Sequence[str], commas: bool) -> bool:
    """Whether polars may parse the column: its sample leaves no doubt of what it means."""
    cells = [cell for cell in sample if cell.lower() not in MISSING_WORDS]
    if not all(map(_PLAIN.fullmatch, cells)):
        return False
    if commas:
        return any(map(_DECIMAL_POINT.search, cells))
    # Digits of one length may be codes, with a leading zero further down.
    lengths = set(map(len, cells))
    return not (len(lengths) == 1 and lengths != {1} and all(map(str.isdigit, cells)))


def _parse(
    body: bytes, separator: str, skip: int, width: int, plain: dict[str, str]
) -> pl.DataFrame | None:
    """`plain` maps each column of plain numbers to its word for a missing value."""
    try:
        return pl.read_csv(
            body,
            has_header=False,
            separator=separator,
            skip_lines=skip,
            schema={str(at): pl.Float64 if str(at) in plain else pl.String for at in range(width)},
            null_values={name: word for name, word in plain.items() if word} or None,
        )
    except pl.exceptions.PolarsError:
        return None


def _reconciles(frame: pl.DataFrame, body: bytes, separator: str, above: Sequence[str]) -> bool:
    """Whether each line became one whole row. polars pads short rows and forgives stray quotes."""
    quotes = b'"' in body
    if quotes:
        lines = _count(body, "\n") + (not body.endswith(b"\n")) - len(above)
        if lines != frame.height:
            return False
    if not frame.to_series(frame.width - 1).has_nulls():
        return True
    blank = pl.all_horizontal(pl.all().is_null()).any()
    if all(column.has_nulls() for column in frame) and frame.select(blank).item():
        return False
    text = (column for column in frame if quotes and column.dtype == pl.String)
    inside = sum(int(column.str.count_matches(separator, literal=True).sum()) for column in text)
    between = _count(body, separator) - "".join(above).count(separator) - inside
    return between == frame.height * (frame.width - 1)


def _count(body: bytes, character: str) -> int:
    data, step = np.frombuffer(body, np.uint8), 2**18  # several times faster than bytes.count
    pieces = (data[at : at + step] for at in range(0, data.size, step))
    return sum(int(np.count_nonzero(piece == ord(character))) for piece in pieces)


def _read_sheet(body: bytes, separator: str, limits: ReadLimits) -> layout.Sheet:
    check_bytes(16 * (_count(body, separator) + _count(body, "\n")), limits)
    starts, lines = array("q", [0]), array("q")
    batches, batch = [], []
    for line, record in _records(body, separator):
        check_shape(0, len(record), limits)
        starts.append(starts[-1] + len(record))
        lines.append(line)
        batch += record
        if len(batch) > _BATCH:
            batches.append(pl.Series(batch, dtype=pl.String))
            batch = []
            cancellation.check()
    cells = pl.concat([*batches, pl.Series(batch, dtype=pl.String)], rechunk=True)
    return layout.Sheet(cells.str.strip_chars(), np.asarray(starts), np.asarray(lines))


def _records(body: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    text = io.TextIOWrapper(io.BytesIO(body), encoding="utf-8", newline="")
    reader, line = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInputError(
            f"The row on line {line} cannot be split into cells ({error}); close its quotes, "
            "and double any quote inside a quoted cell."
        ) from None
