"""Large JSON bodies of queries, parsed a block at a time.

One call on a whole body would hold the GIL for seconds, and take forty times its size.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lookalike.frames.questions import Question
from lookalike.runtime import cancellation, memory
from lookalike.specs.models import MAX_FEATURES
from lookalike.specs.predictions import PredictRequest
from lookalike.specs.validation import parse

_BLOCK = 2**18  # characters
_QUERIES = re.compile(r'"queries"\s*:\s*\[\s*([\[{])')
_CLOSING = {"[": "]", "{": "}"}
_COMMA = re.compile(r"\s*(,\s*)?")
_BYTES_PER_CONTAINER = 250
_BYTES_PER_VALUE = 100


def read(body: bytes) -> Question:
    """As `parse` would, except that arrays of numbers may come as a frame."""
    if len(body) > _BLOCK:
        # Whatever is unusual, `parse` reads as ever, or says what is wrong with.
        with suppress(_UnusualError, UnicodeDecodeError):
            return _in_blocks(body)
    return Question(_whole(body))


class _UnusualError(Exception):
    pass


def _whole(body: bytes) -> PredictRequest:
    if len(body) > _BLOCK // 16:
        memory.reserve("the JSON", 2 * _as_objects(body))
    return parse(PredictRequest, body)


def _as_objects(body: bytes) -> int:
    containers = body.count(b"[") + body.count(b"{")
    return len(body) + _BYTES_PER_CONTAINER * containers + _BYTES_PER_VALUE * body.count(b",")


def _in_blocks(body: bytes) -> Question:
    memory.reserve("the text", len(body) * (1 if body.isascii() else 4))
    text = body.decode()
    if not (found := _QUERIES.search(text)):
        raise _UnusualError
    arrays = found[1] == "["
    memory.reserve("the queries", 32 * body.count(b",") if arrays else _as_objects(body))
    blocks, end = [], 0
    for block, end in _blocks(text, found.start(1), _CLOSING[found[1]]):  # noqa: B007
        cancellation.check()
        blocks.append(_numbers(block) if arrays else _objects(block))
    request = _whole((text[: found.start(1)] + text[end:]).encode())
    if request.queries != [] or (arrays and len({block.shape[1] for block in blocks}) > 1):
        raise _UnusualError
    memory.release("the text")
    if arrays:
        frame = pl.from_numpy(np.concatenate(blocks), orient="row")
        return Question(request.model_copy(update={"queries": None}), frame, by_position=True)
    return Question(request.model_copy(update={"queries": list(chain.from_iterable(blocks))}))


def _blocks(text: str, start: int, closing: str) -> Iterator[tuple[list[Any], int]]:
    """The items of the list whose first is at `start`, each block with the place after it.

    A block is cut after a closing bracket. If that was inside an item, the block does not parse.
    """
    decoder = json.JSONDecoder()
    while True:
        cut = text.find(closing, start + _BLOCK) + 1 or len(text)
        try:
            block, length = decoder.raw_decode(f"[{text[start:cut]}]")
        except (ValueError, RecursionError):
            raise _UnusualError from None
        gap = _COMMA.match(text, start + length - len("[]"))
        assert gap
        if not block:
            raise _UnusualError
        yield block, gap.start()
        if not gap[1]:
            return
        start = gap.end()


def _numbers(block: list[Any]) -> Any:
    try:
        values: NDArray[np.float64] = np.asarray(block, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise _UnusualError from None
    if values.ndim != 2 or not 0 < values.shape[1] <= MAX_FEATURES:
        raise _UnusualError
    return values


def _objects(block: list[Any]) -> Any:
    if set(map(type, block)) != {dict}:
        raise _UnusualError
    return block
