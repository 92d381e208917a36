"""Scoring a block of rows or of boxes for a single query."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lookalike.search.cpu.vectors import AT, FLOATS, I16, I64, LANES, VECTORS, Emitter
from lookalike.search.distances import fetch


@intrinsic
def score_block(_, packed, block, halves, weights, group, points, q, step, norm, limit, scores, at):
    """Score a packed block for one query, from gaps, which lose nothing to cancellation.

    Returns how many features it read: negative if no row is under `limit`, and otherwise
    `scores` are written.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        e = Emitter(context, b, signature, args)
        source, scale, point = e.row(0), e.row(3), e.row(5)
        totals = e.variables([FLOATS(None)] * VECTORS)
        read, done = cgutils.alloca_once_value(b, I64(0)), b.append_basic_block()
        with e.stages(e.columns(5), args[7]) as (_, first, end):
            with cgutils.for_range(b, end, start=first) as loop:
                weight, negated = e.splat(scale, loop.index), b.fneg(e.splat(point, loop.index))
                values = e.load_packed(source, loop.index, args[2])
                _fetch_halves(e, b.gep(source, [e.columns(0)]), loop.index)
                gaps = [e.call(f"fmuladd.v{LANES}f32", x, weight, negated) for x in values]
                _add_gaps(e, totals, gaps, 8)
            b.store(b.neg(end), read)
            under = b.fcmp_ordered("<", e.best("<", e.values(totals)), e.repeat(args[9]))
            e.leave(b.not_(e.any(under)), done)
        e.store(e.values(totals), e.start(10), I64(0))
        b.store(e.columns(5), read)
        b.branch(done)
        b.position_at_end(done)
        return b.load(read)

    located = packed, AT, types.boolean, weights, AT, points, AT
    return types.int64(*located, AT, AT, types.float32, scores, AT), emit


@intrinsic
def score_boxes(_, boxes, block, weights, group, points, q, norm, low, high):
    """A bit for each of a block of boxes whose least score for a query is in `[low, high)`.

    The block has each feature's low ends and then its high ends, and may lack the last features.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        e = Emitter(context, b, signature, args)
        source, scale, point = e.row(0), e.row(2), e.row(4)
        totals = e.variables([FLOATS(None)] * VECTORS)
        with cgutils.for_range(b, b.udiv(e.columns(0), I64(2 * LANES * VECTORS))) as loop:
            weight, value = e.splat(scale, loop.index), e.splat(point, loop.index)
            first, gaps = b.add(loop.index, loop.index), []
            for ends in zip(
                e.load(source, first), e.load(source, b.add(first, I64(1))), strict=True
            ):
                least, greatest = (b.fmul(end, weight) for end in ends)
                gaps.append(b.fsub(e.pick("<", e.pick(">", value, least), greatest), value))
            _add_gaps(e, totals, gaps, 6)
        mask = I64(0)
        for number, score in enumerate(e.values(totals)):
            inside = (b.fcmp_ordered(c, score, e.repeat(args[i])) for c, i in ((">=", 7), ("<", 8)))
            mask = b.or_(mask, b.shl(e.bits(b.and_(*inside)), I64(number * LANES)))
        return mask

    return types.int64(boxes, AT, weights, AT, points, AT, AT, types.float32, types.float32), emit


@intrinsic
def multiply_block(_, blocks, block, points, q, out, at):
    """Write the dot products of a point with a block's rows."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> None:
        e = Emitter(context, b, signature, args)
        totals = e.variables([FLOATS(None)] * VECTORS)
        with cgutils.for_range(b, e.columns(2)) as loop:
            for total, x in zip(totals, e.load(e.row(0), loop.index), strict=True):
                e.add_product(total, x, e.splat(e.row(2), loop.index))
        e.store(e.values(totals), e.start(4), I64(0))

    return types.void(blocks, AT, points, AT, out, AT), emit


def _fetch_halves(e: Emitter, block: Any, feature: Any) -> None:
    """Start loading a feature of the next block: a processor cannot foresee the jump to it."""
    for number in range(0, VECTORS, 32 // LANES):
        fetch(e.builder, e.vector(block, feature, number, ir.VectorType(I16, LANES)))


def _add_gaps(e: Emitter, totals: list[Any], gaps: list[Any], norm_argument: int) -> None:
    with e.builder.if_else(e.equals(norm_argument, 1)) as (absolute, squared):
        with absolute:
            for total, gap in zip(totals, gaps, strict=True):
                e.add(total, e.call(f"fabs.v{LANES}f32", gap))
        with squared:
            for total, gap in zip(totals, gaps, strict=True):
                e.add_product(total, gap, gap)
