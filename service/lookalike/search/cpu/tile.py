"""Scoring a block for a tile of queries at once, by products that stay in registers.

A Euclidean score is `|a|^2 + a . (-2b) + |b|^2`, and a Manhattan one `-sum(a) + 2 sum(max(a, b))
- sum(b)`. In integers, it is half the Euclidean one, and two features share a word.

The words are taken in stages. After each, the partial scores are lower bounds, and the tile is
abandoned if none is under its limit. A *weighed block* holds the words and then the rows' own term
for each stage. A query's *record* holds its words, its own term, and for each stage a bar: its
limit, less its own term so far.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from collections.abc import Callable
from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lookalike.search.cpu.vectors import AT, FLOATS, I64, LANES, QUERIES, VECTORS, WORDS, Emitter

MAXIMA, PRODUCTS, INTEGERS = range(3)  # The arithmetic of a tile.
UNWEIGHED = -1
_ROUNDER = 1.5 * 2**23  # Added to a small float32, it leaves the nearest integer in the low bits.


@intrinsic
def weigh_stage(
    _, packed, block, halves, weights, group, clips, out, at, words, step, arithmetic, stage
):
    """Write a stage of a packed block, times a group's `weights`, to the weighed block `out[at]`.

    As integers, values are first held within `clips`, and the weights have an even width.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> None:
        e = Emitter(context, b, signature, args)
        source, scale, target, last = e.row(0), e.row(3), e.row(6), b.sub(e.columns(5), I64(1))

        def weighed(feature: Any) -> list[Any]:
            values = e.load_packed(source, e.lesser(feature, last), args[2])
            return [b.fmul(x, e.splat(scale, feature)) for x in values]

        def rounded(feature: Any) -> list[Any]:
            clip = e.splat(e.array(5).data, e.lesser(feature, last))
            held = [e.pick(">", e.pick("<", x, clip), b.fneg(clip)) for x in weighed(feature)]
            return [b.bitcast(b.fadd(x, FLOATS(_ROUNDER)), WORDS) for x in held]

        def paired(word: Any) -> list[Any]:
            first = b.add(word, word)
            pairs = zip(rounded(first), rounded(b.add(first, I64(1))), strict=True)
            return [b.or_(b.and_(x, WORDS(0xFFFF)), b.shl(y, WORDS(16))) for x, y in pairs]

        def weigh(kind: Any, read: Callable[[Any], list[Any]]) -> None:
            totals, first = e.variables([kind(None)] * VECTORS), b.mul(args[11], args[9])
            with cgutils.for_range(b, e.lesser(b.add(first, args[9]), args[8]), first) as loop:
                values = read(loop.index)
                e.store(values, target, loop.index)
                for total, x in zip(totals, values, strict=True):
                    other = x if kind == WORDS else b.select(e.equals(10, MAXIMA), FLOATS(-1), x)
                    e.add_product(total, x, other)
            own = [b.lshr(x, WORDS(1)) if kind == WORDS else x for x in e.values(totals)]
            e.store(own, target, b.add(args[8], args[11]))

        with b.if_else(e.equals(10, INTEGERS)) as (integers, floats):
            with integers:
                weigh(WORDS, paired)
            with floats:
                weigh(FLOATS, weighed)

    return types.void(packed, AT, types.boolean, weights, AT, clips, out, *[AT] * 5), emit


@intrinsic
def score_tile(_, weighed, at, records, tiles, tile, words, step, arithmetic, unit, scores, ready):
    """Score a weighed block for the queries that begin a row of `tiles`.

    Returns a bit for each that may have a row under its limit. Only if there is one are `scores`
    written. A total of 1 stands for a score of `unit`. If it needs more stages than are `ready`,
    it returns `UNWEIGHED`.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        e = Emitter(context, b, signature, args)
        queries = [b.load(b.gep(e.row(3), [I64(slot)])) for slot in range(QUERIES)]
        records = [e.row(2, b.zext(query, I64)) for query in queries]
        hits, done = cgutils.alloca_once_value(b, I64(UNWEIGHED)), b.append_basic_block()
        e.leave(e.equals(10, 0), done)
        for arithmetic in (MAXIMA, PRODUCTS, INTEGERS):
            with b.if_then(e.equals(7, arithmetic)):
                b.store(_score(e, records, arithmetic, hits, done), hits)
        b.branch(done)
        b.position_at_end(done)
        return b.load(hits)

    return types.int64(weighed, AT, records, tiles, AT, AT, AT, AT, types.float32, scores, AT), emit


def _score(e: Emitter, records: list[Any], arithmetic: int, result: Any, done: Any) -> Any:
    b, block, words = e.builder, e.row(0), e.args[5]
    kind = WORDS if arithmetic == INTEGERS else FLOATS
    totals = [e.variables(e.load(block, words, kind)) for _ in records]
    finished = b.append_basic_block()

    def floats(x: Any) -> Any:
        return b.sitofp(x, FLOATS) if kind == WORDS else x

    with e.stages(words, e.args[6], endless=True) as (stage, first, end):
        with cgutils.for_range(b, end, start=first) as loop:
            values = e.load(block, loop.index, kind)
            for record, row in zip(records, totals, strict=True):
                point = e.splat(record, loop.index, kind)
                for total, x in zip(row, values, strict=True):
                    pair = (
                        (e.pick(">", x, point), FLOATS(2)) if arithmetic == MAXIMA else (x, point)
                    )
                    e.add_product(total, *pair)
        following = b.add(b.add(words, stage), I64(1))
        under = [
            b.fcmp_ordered("<", floats(e.best("<", e.values(row))), e.splat(record, following))
            for record, row in zip(records, totals, strict=True)
        ]
        b.store(I64(0), result)
        e.leave(b.not_(e.any(reduce(b.or_, under))), done)
        e.leave(b.icmp_signed("==", end, words), finished)
        b.store(I64(UNWEIGHED), result)
        e.leave(b.icmp_signed("==", b.add(stage, I64(1)), e.args[10]), done)
        for row in totals:
            for total, x in zip(row, e.load(block, following, kind), strict=True):
                e.add(total, x)
    b.position_at_end(finished)
    hits, unit = I64(0), e.repeat(e.args[8])
    for slot, (record, row) in enumerate(zip(records, totals, strict=True)):
        own = e.splat(record, words)
        scores = [e.call(f"fmuladd.v{LANES}f32", floats(x), unit, own) for x in e.values(row)]
        e.store(scores, e.array(9).data, I64(slot))
        hits = b.or_(hits, b.shl(b.zext(e.any(under[slot]), I64), I64(slot)))
    return hits
