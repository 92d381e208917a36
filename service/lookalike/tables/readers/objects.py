"""JSON and JSON Lines."""

import re
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from lookalike.errors import InvalidInputError, quoted
from lookalike.runtime import cancellation
from lookalike.specs.datasets import ReadLimits, ReadOptions
from lookalike.tables.readers.limits import check_bytes, check_shape
from lookalike.tables.table import Cells, column_names, split_list

_VALUE_BYTES = 64  # about what each takes as a Python object
_BLOCK_BYTES = 2**20
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*\{")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_NESTING = np.zeros(256, np.int8)
_NESTING[list(b"[{")], _NESTING[list(b"]}")] = 1, -1


def read_json(body: bytes, options: ReadOptions, limits: ReadLimits) -> Cells:
    """A list of objects, an object on each line, an object of columns, or arrays with `names`."""
    check_bytes(_VALUE_BYTES * (body.count(b",") + 2 * body.count(b"{")), limits)
    _check_depth(body, limits)
    if body.lstrip().startswith(b"{") and re.search(rb"\}[ \t\r]*\n\s*\{", body):
        lines = enumerate(body.split(b"\n"), 1)
        rows = {at: _parse(line, f"Line {at}") for at, line in lines if line.strip()}
        numbers = list(rows)
        frame = _frame(list(rows.values()), options, limits)
        return Cells(frame, place=lambda row: f"line {numbers[row]}")
    return Cells(_frame(_in_blocks(body) or _rows(_parse(body, "The body")), options, limits))


def _in_blocks(body: bytes) -> list[Any]:
    """A long list of objects, parsed in pieces so that other threads get the GIL; or else []."""
    if len(body) <= _BLOCK_BYTES or not re.match(rb"\s*\[", body):
        return []
    rows, start = [], body.index(b"[") + 1
    try:
        while cut := _BETWEEN_OBJECTS.search(body, start + _BLOCK_BYTES):
            cancellation.check()
            rows += from_json(b"[%b}]" % body[start : cut.start()])
            start = cut.end() - 1
        return [*rows, *from_json(b"[" + body[start:])]
    except ValueError:  # cut inside an item, or not JSON
        return []


def _check_depth(body: bytes, limits: ReadLimits) -> None:
    structure = re.sub(rb"\\.", b"", body).translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    marks = np.frombuffer(structure, np.uint8)
    outside = ~np.logical_xor.accumulate(marks == ord('"'))
    if _NESTING[marks[outside]].cumsum(dtype=np.int32).max(initial=0) > limits.json_depth:
        raise InvalidInputError(
            f"The JSON is nested deeper than the limit of {limits.json_depth} levels; "
            "send a list of flat objects."
        )


def _parse(text: bytes, what: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise InvalidInputError(f"{what} is not valid JSON ({error}); correct it.") from None


def _rows(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [value for value in document.values() if isinstance(value, list)]
    if len(lists) == 1 and all(isinstance(row, dict) for row in lists[0]):
        return lists[0]
    if len(lists) == len(document) and len(set(map(len, lists))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return [document]


def _frame(rows: list[Any], options: ReadOptions, limits: ReadLimits) -> pl.DataFrame:
    given = split_list(options.names)
    for at, row in enumerate(rows):
        if isinstance(row, list) and len(row) == len(given):
            rows[at] = dict(zip(column_names(given), row, strict=True))
        elif not isinstance(row, dict):
            raise InvalidInputError(
                f"Item {at} of the JSON is {quoted(row)}, not an object; send a list of objects, "
                "or name each place in the arrays with names=a,b,c."
            )
    keys = list(dict.fromkeys(chain.from_iterable(rows)))
    check_shape(len(rows), len(keys), limits)
    names = zip(column_names(keys), keys, strict=True)
    return pl.DataFrame([_column(name, [row.get(key) for row in rows]) for name, key in names])


def _column(name: str, values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        raise InvalidInputError(
            f"Column {quoted(name)} holds lists or objects; send a list of flat objects."
        )
    if kinds == {int, float}:
        return pl.Series(name, values, dtype=pl.Float64, strict=False)
    if kinds == {int}:
        whole = pl.Series(name, values, dtype=pl.Int64, strict=False)
        if whole.null_count() == values.count(None):
            return whole
    elif len(kinds) <= 1:
        return pl.Series(name, values)
    # NaN is how Python and pandas write an empty cell among text.
    return pl.Series(
        name, [None if v is None or v != v else str(v) for v in values], dtype=pl.String
    )
