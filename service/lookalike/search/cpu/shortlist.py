"""A query's best rows so far: an unordered list that is cut back whenever it grows long."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from lookalike.runtime.jit import inlined
from lookalike.search.cpu.vectors import AT, BLOCK, I32, I64, LANES, WORDS, Emitter
from lookalike.search.space import Singles

Rows = NDArray[np.int32]

SLACK = BLOCK + LANES
_LARGEST = np.finfo(np.float32).max


@intrinsic
def append_block(_, scores, at, rows, rows_at, limit, lo, hi, kept_scores, kept_rows, end):
    """Append a block's rows that are in `[lo, hi)` and score under `limit`, without a branch.

    Returns the new end, past which it spoils a vector.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        e, end = Emitter(context, b, signature, args), args[9]
        kinds = [ir.VectorType(kind, LANES) for kind in (ir.FloatType(), I32)]
        first, span = (e.repeat(b.trunc(x, I32)) for x in (args[5], b.sub(args[6], args[5])))
        loaded = (e.load(e.start(2 * i), I64(0), kind) for i, kind in enumerate(kinds))
        for score, row in zip(*loaded, strict=True):
            under = b.fcmp_ordered("<", score, e.repeat(args[4]))
            wanted = b.and_(under, b.icmp_unsigned("<", b.sub(row, first), span))
            for values, argument in ((score, 7), (row, 8)):
                target = b.gep(e.array(argument).data, [end])
                e.store([_compress(e, b.bitcast(values, kinds[1]), wanted)], target, I64(0))
            end = b.add(end, b.ctpop(e.bits(wanted)))
        return end

    return AT(scores, AT, rows, AT, types.float32, AT, AT, kept_scores, kept_rows, AT), emit


def _compress(e: Emitter, values: Any, wanted: Any) -> Any:
    """The wanted lanes first. Before AVX-512, a table of shuffles is the quick way."""
    b = e.builder
    if LANES == 16:
        return e.call("x86.avx512.mask.compress.v16i32", values, values, wanted)
    orders = bytearray(
        lane
        for mask in range(1 << LANES)
        for lane in sorted(range(LANES), key=lambda lane: ~mask >> lane & 1)
    )
    table = e.context.insert_unique_const(b.module, "orders", cgutils.make_bytearray(orders))
    table = b.bitcast(table, ir.VectorType(ir.IntType(8), LANES).as_pointer())
    order = b.zext(b.load(b.gep(table, [e.bits(wanted)]), align=1), values.type)
    result = values
    for lane in map(I32, range(LANES)):
        value = b.extract_element(values, b.extract_element(order, lane))
        result = b.insert_element(result, value, lane)
    return result


@njit(_nrt=False, error_model="numpy")  # Unlike a leaf, it is compiled once for all its callers.
def prune(scores: Singles, rows: Rows, size: int, least: int, most: int) -> tuple[int, np.float32]:
    """Keep the best `least` to `most` of `size` entries. None dropped is under the limit.

    Bisects on the score, since counting is a vector loop where a heap mispredicts its branches.
    It spoils the `SLACK` places after the entries.
    """
    for i in range(BLOCK):
        scores[np.uint64(size + i)] = np.inf
    low, high, steps = -_LARGEST, _LARGEST, 0
    while True:
        # Fewer than `least` are under `low`, and at least as many at or under `high`.
        if steps % 8 == 0:  # Halving is slow to close in on equal scores.
            low, high = _extremes(scores, size, low, high)
        steps, limit = steps + 1, np.float32(0.5) * (low + high)
        limit = limit if limit > low else high
        under = _count_under(scores, size, limit)
        if least <= under <= most or not low < high:
            break
        low, high = (low, _step_down(limit)) if under > most else (limit, high)
    end, ties = 0, least - under
    if ties <= 0:
        for at in range(0, size, BLOCK):
            end = append_block(scores, at, rows, at, limit, 0, 2**31, scores, rows, end)
        return end, limit
    for i in range(size):
        score, row = scores[i], rows[i]
        scores[np.uint64(end)], rows[np.uint64(end)] = score, row
        end += int(score < limit)
        if ties and score == limit:
            end, ties = end + 1, ties - 1
    return end, limit


@inlined
def _step_down(score: np.float32) -> np.float32:
    return np.float32(np.nextafter(score, np.float32(-np.inf)))


@intrinsic
def _extremes(_, scores, size, low, high):
    """The least and greatest score in `[low, high]`, in the blocks that hold `size` scores."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        e = Emitter(context, b, signature, args)
        low, high = e.repeat(args[2]), e.repeat(args[3])
        least, greatest = e.variables([high, low])
        with _blocks(e) as values:
            above = [b.select(b.fcmp_ordered(">=", x, low), x, high) for x in values]
            below = [b.select(b.fcmp_ordered("<=", x, high), x, low) for x in values]
            b.store(e.best("<", [b.load(least), *above]), least)
            b.store(e.best(">", [b.load(greatest), *below]), greatest)
        ends = e.across(partial(e.pick, "<"), least), e.across(partial(e.pick, ">"), greatest)
        return context.make_tuple(b, signature.return_type, ends)

    return types.UniTuple(types.float32, 2)(scores, AT, types.float32, types.float32), emit


@intrinsic
def _count_under(_, scores, size, limit):
    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        e = Emitter(context, b, signature, args)
        [count], limit = e.variables([WORDS(None)]), e.repeat(args[2])
        with _blocks(e) as values:
            e.add(
                count, reduce(b.add, (b.zext(b.fcmp_ordered("<", x, limit), WORDS) for x in values))
            )
        return b.zext(e.across(b.add, count), I64)

    return AT(scores, AT, types.float32), emit


@contextmanager
def _blocks(e: Emitter) -> Iterator[list[Any]]:
    """A loop over the blocks of the first argument, as far as the second reaches."""
    b = e.builder
    with cgutils.for_range(b, b.udiv(b.add(e.args[1], I64(BLOCK - 1)), I64(BLOCK))) as loop:
        yield e.load(e.array(0).data, loop.index)
