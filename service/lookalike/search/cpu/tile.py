"""The vector loops of the CPU engine, in LLVM's portable vector types.

A block is `BLOCK` rows stored feature by feature. A weighed block has one more feature: the part
of each row's score that no query affects. A Euclidean score is then `|a|^2 + a . (-2b)`, and a
Manhattan one `-sum(a) + 2 sum(max(a, b))`; both still lack a term that is the query's alone.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from lookalike.runtime.jit import inlined
from lookalike.search.metric import Norm


def _tile_shape() -> tuple[int, int, int]:
    """Lanes per vector, vectors per block and queries per tile, to fill the host's registers."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512f" in features.split(","):
        return 16, 4, 6
    if "+avx" in features.split(","):
        return 8, 2, 6
    return (4, 4, 5) if triple.startswith(("aarch64", "arm64")) else (4, 2, 5)


LANES, VECTORS, QUERIES = _tile_shape()
BLOCK = LANES * VECTORS

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_AT = types.int64
_BIAS = 112  # From float16's exponent to float32's.
HALF_ROUNDING, HALF_UNDERFLOW = 2.0**-11, 2.0**-14


@inlined
def to_half(value: np.float32) -> int:
    """The bits of the nearest float16, with no subnormals, which slow some processors."""
    bits = np.float32(value).view(np.int32)
    size = ((bits & 0x7FFFFFFF) + 0x1000 - (_BIAS << 23)) >> 13
    return int((size if size >= 0x400 else 0) | ((bits >> 16) & -0x8000))


class _Emitter:
    """Vector operations on the float32 arrays among an intrinsic's arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.kinds, self.args = context, builder, signature.args, args

    def data(self, argument: int) -> Any:
        array = self.context.make_array(self.kinds[argument])
        return array(self.context, self.builder, self.args[argument]).data

    def start(self, argument: int) -> Any:
        """The address in an array at the offset that the next argument gives."""
        return self.builder.gep(self.data(argument), [self.args[argument + 1]])

    def is_l1(self, argument: int) -> Any:
        return self.builder.icmp_signed("==", self.args[argument], _I64(1))

    def vector(self, block: Any, feature: Any, number: int) -> Any:
        """The address of one of a feature's vectors."""
        b = self.builder
        offset = b.add(b.mul(feature, _I64(BLOCK)), _I64(number * LANES))
        return b.bitcast(b.gep(block, [offset]), _VECTOR.as_pointer())

    def load(self, block: Any, feature: Any) -> list[Any]:
        return [self.builder.load(self.vector(block, feature, v), align=4) for v in range(VECTORS)]

    def load_halves(self, block: Any, feature: Any) -> list[Any]:
        """Each value over `2**_BIAS`, by integer steps that every processor has."""
        b, halves, words = (
            self.builder,
            ir.VectorType(ir.IntType(16), LANES),
            ir.VectorType(_I32, LANES),
        )
        values = []
        for number in range(VECTORS):
            address = b.bitcast(self.vector(block, feature, number), halves.as_pointer())
            bits = b.shl(b.sext(b.load(address, align=2), words), words([13] * LANES))
            values.append(b.bitcast(b.and_(bits, words([~0x70000000] * LANES)), _VECTOR))
        return values

    def store(self, values: list[Any], block: Any, feature: Any) -> None:
        for number, value in enumerate(values):
            self.builder.store(value, self.vector(block, feature, number), align=4)

    def repeat(self, value: Any) -> Any:
        one = self.builder.insert_element(_VECTOR(None), value, _I32(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(_I32, LANES)(None))

    def splat(self, array: Any, offset: Any) -> Any:
        return self.repeat(self.builder.load(self.builder.gep(array, [offset])))

    def variables(self, values: list[Any]) -> list[Any]:
        return [cgutils.alloca_once_value(self.builder, value) for value in values]

    def values(self, variables: list[Any]) -> list[Any]:
        return [self.builder.load(variable) for variable in variables]

    def add_product(self, total: Any, x: Any, y: Any) -> None:
        b, kind = self.builder, ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fma = cgutils.get_or_insert_function(b.module, kind, f"llvm.fmuladd.v{LANES}f32")
        b.store(b.call(fma, [x, y, b.load(total)]), total)

    def pick(self, comparison: str, x: Any, y: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(comparison, x, y), x, y)

    def bits(self, lanes: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(lanes, ir.IntType(LANES)), _I64)

    def mask(self, scores: list[Any], limit: Any) -> Any:
        """A bit for each of a block's rows that scores under the limit."""
        b, mask = self.builder, _I64(0)
        for number, score in enumerate(scores):
            bits = self.bits(b.fcmp_ordered("<", score, limit))
            mask = b.or_(mask, b.shl(bits, _I64(number * LANES)))
        return mask


@intrinsic
def weigh_block(_, packed, packed_at, weights, weights_at, out, out_at, width, norm):
    """Write a block of `to_half` values, times `weights`, to `out` as a weighed block."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> None:
        e = _Emitter(context, b, signature, args)
        block, scale, target, features = e.start(0), e.start(2), e.start(4), args[6]
        totals = e.variables([_VECTOR(None)] * VECTORS)
        with cgutils.for_range(b, features) as loop:
            weight = b.fmul(e.splat(scale, loop.index), _VECTOR([2.0**_BIAS] * LANES))
            values = [b.fmul(x, weight) for x in e.load_halves(block, loop.index)]
            e.store(values, target, loop.index)
            for total, x in zip(totals, values, strict=True):
                e.add_product(total, x, b.select(e.is_l1(7), _VECTOR([-1.0] * LANES), x))
        e.store(e.values(totals), target, features)

    return types.void(packed, _AT, weights, _AT, out, _AT, _AT, _AT), emit


@intrinsic
def score_tile(
    _, blocks, block_at, points, points_at, limits, limits_at, width, norm, scores, masks
):
    """Score a weighed block for `QUERIES` points, stored feature by feature, in registers.

    Returns a bit for each query that has a row under its limit. Only then are its `scores`
    written, and in `masks` a bit for each such row.
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        e = _Emitter(context, b, signature, args)
        block, features = e.start(0), args[6]
        totals = [e.variables(e.load(block, features)) for _ in range(QUERIES)]
        with b.if_else(e.is_l1(7)) as branches:
            for branch, each in zip(branches, (Norm.L1, Norm.L2), strict=True):
                with branch:
                    _accumulate(e, totals, block, e.start(2), features, each)
        return _report(e, [e.values(row) for row in totals], e.start(4), e.data(8), e.data(9))

    arguments = blocks, _AT, points, _AT, limits, _AT, _AT, _AT, scores, masks
    return types.int64(*arguments), emit


def _accumulate(
    e: _Emitter, totals: list[list[Any]], block: Any, points: Any, width: Any, norm: Norm
) -> None:
    b = e.builder
    with cgutils.for_range(b, width) as loop:
        values = e.load(block, loop.index)
        for query, row in enumerate(totals):
            point = e.splat(points, b.add(b.mul(loop.index, _I64(QUERIES)), _I64(query)))
            for total, x in zip(row, values, strict=True):
                if norm == Norm.L1:
                    e.add_product(total, e.pick(">", x, point), _VECTOR([2.0] * LANES))
                else:
                    e.add_product(total, x, point)


def _report(e: _Emitter, totals: list[list[Any]], limits: Any, scores: Any, masks: Any) -> Any:
    b = e.builder
    limit = [e.splat(limits, _I64(query)) for query in range(QUERIES)]
    under = []
    for query, row in enumerate(totals):
        least = row[0]
        for score in row[1:]:
            least = e.pick("<", least, score)
        under.append(b.fcmp_ordered("<", least, limit[query]))
    anywhere = under[0]
    for lanes in under[1:]:
        anywhere = b.or_(anywhere, lanes)
    found = cgutils.alloca_once_value(b, _I64(0))
    with b.if_then(b.icmp_unsigned("!=", e.bits(anywhere), _I64(0)), likely=False):
        for query, row in enumerate(totals):
            e.store(row, scores, _I64(query))
            mask = e.mask(row, limit[query])
            b.store(mask, b.gep(masks, [_I64(query)]))
            bit = b.shl(b.zext(b.icmp_unsigned("!=", mask, _I64(0)), _I64), _I64(query))
            b.store(b.or_(b.load(found), bit), found)
    return b.load(found)


@intrinsic
def score_block(
    _, packed, packed_at, weights, weights_at, points, point_at, width, norm, limit, scores
):
    """Write a block's `scores` for one point, from gaps. Returns a bit per row under `limit`."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        e = _Emitter(context, b, signature, args)
        totals = e.variables([_VECTOR(None)] * VECTORS)
        with cgutils.for_range(b, args[6]) as loop:
            weight, point = e.splat(e.start(2), loop.index), e.splat(e.start(4), loop.index)
            for total, x in zip(totals, e.load(e.start(0), loop.index), strict=True):
                gap = b.fsub(b.fmul(x, weight), point)
                gap = e.pick(">", gap, b.fneg(gap))
                e.add_product(total, gap, b.select(e.is_l1(7), _VECTOR([1.0] * LANES), gap))
        e.store(e.values(totals), e.data(9), _I64(0))
        return e.mask(e.values(totals), e.repeat(args[8]))

    arguments = packed, _AT, weights, _AT, points, _AT, _AT, _AT, types.float32, scores
    return types.int64(*arguments), emit


@intrinsic
def lowest_bit(_, mask):
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda _, b, __, args: b.cttz(args[0], ir.IntType(1)(1))
