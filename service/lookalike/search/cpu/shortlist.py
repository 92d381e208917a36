"""A query's best rows so far: an unordered list that is cut back whenever it grows long."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from lookalike.runtime.jit import inlined, leaf
from lookalike.search.cpu.vectors import AT, BLOCK, I32, I64, LANES, Emitter
from lookalike.search.space import Singles

Rows = NDArray[np.int32]

_PADDING = max(32, BLOCK)
SLACK = _PADDING + LANES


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


@leaf
def prune(
    scores: Singles, rows: Rows, at: int, size: int, least: int, most: int
) -> tuple[int, np.float32]:
    """Keep the best `least` to `most` of `size` entries from `at`. None dropped is under the limit.

    Bisects on the score, since counting is a vector loop where a heap mispredicts its branches.
    It spoils the `SLACK` places after them.
    """
    low, high = _extremes(scores, at, size, np.float32(-np.inf), np.float32(np.inf))
    whole = (size + _PADDING - 1) & -_PADDING  # Vector loops then have no odd end.
    for i in range(_PADDING):
        scores[np.uint64(at + size + i)] = np.inf
    limit, under, steps = high, _count_under(scores, at, whole, high), 0
    while low < high and (under > most or (steps and under < least)):
        # Fewer than `least` are under `low`, and more than `most` at or under `high`.
        steps, limit = steps + 1, np.float32(0.5) * (low + high)
        limit = limit if limit > low else high
        under = _count_under(scores, at, whole, limit)
        low, high = (low, _step_down(limit)) if under > most else (limit, high)
        if steps % 8 == 0:  # Halving is slow to close in on equal scores.
            low, high = _extremes(scores, at, size, low, high)
    if under > most or (steps and under < least):
        limit, under = low, _count_under(scores, at, whole, low)
    end, ties = at, least - under
    if ties <= 0:
        for i in range(at, at + size, BLOCK):
            end = append_block(scores, i, rows, i, limit, 0, 2**31, scores, rows, end)
        return end - at, limit
    for i in range(at, at + size):
        score, row = scores[np.uint64(i)], rows[np.uint64(i)]
        scores[np.uint64(end)], rows[np.uint64(end)] = score, row
        end += int(score < limit)
        if ties and score == limit:
            end, ties = end + 1, ties - 1
    return end - at, limit


@leaf
def _extremes(
    scores: Singles, at: int, size: int, low: np.float32, high: np.float32
) -> tuple[np.float32, np.float32]:
    """The least and greatest score in `[low, high]`. As integers, they compare in a vector loop."""
    least, greatest = np.int32(2**31 - 1), np.int32(-(2**31))
    for i in range(size):
        score = scores[np.uint64(at + i)]
        key, inside = _ordered(np.float32(score).view(np.int32)), (low <= score) & (score <= high)
        least = min(least, key if inside else np.int32(2**31 - 1))
        greatest = max(greatest, key if inside else np.int32(-(2**31)))
    return _ordered(least).view(np.float32), _ordered(greatest).view(np.float32)


@inlined
def _step_down(score: np.float32) -> np.float32:
    """The next float32 below, passing over minus zero."""
    key = _ordered(np.float32(score).view(np.int32))
    return _ordered(np.int32(key - 1 - (key == 0))).view(np.float32)


@inlined
def _ordered(bits: np.int32) -> np.int32:
    """Turn a float32's bits into an int32 that sorts as it does, or back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@leaf
def _count_under(scores: Singles, at: int, size: int, limit: np.float32) -> int:
    count = np.int32(0)
    for i in range(size):
        count = np.int32(count + np.int32(scores[np.uint64(at + i)] < limit))
    return int(count)
