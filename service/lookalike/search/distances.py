"""The one float64 distance function, for several rows at once, in LLVM's portable vector types.

Each row has a lane of its own, so its sum runs in the order of the features on every processor.
Gaps are taken first and scaled after, so that equal gaps tie and a duplicate is at exactly 0.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

KINDS = {"euclidean": 0, "manhattan": 1, "half_squared": 2}
ROWS_AT_ONCE = 8

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.DoubleType(), ROWS_AT_ONCE)


@intrinsic
def measure(_, rows, ids, at, point, scale, kind, mix, gaps, out):
    """Write the distances of `ROWS_AT_ONCE` rows, `ids[at:]`, to `out[at:]`. `gaps` is scratch."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> None:
        rows, ids, point, scale, mix, gaps, out = (
            context.make_array(signature.args[i])(context, b, args[i])
            for i in (0, 1, 3, 4, 6, 7, 8)
        )
        at, kind, features = args[2], args[5], b.extract_value(rows.shape, 1)
        chosen = [b.load(b.gep(ids.data, [b.add(at, _I64(i))])) for i in range(ROWS_AT_ONCE)]
        starts = [b.gep(rows.data, [b.mul(row, features)]) for row in chosen]
        total = cgutils.alloca_once(b, _VECTOR)

        def gap(j: Any) -> Any:
            values = _VECTOR(None)
            for lane, start in enumerate(starts):
                values = b.insert_element(values, b.load(b.gep(start, [j])), _I32(lane))
            return b.fsub(values, _splat(b, point, j))

        def norm(count: Any, term: Callable[[Any], Any]) -> None:
            with b.if_else(_is(b, kind, "manhattan")) as (absolute, squared):
                with absolute:
                    b.store(_sum(b, count, lambda j: _call(b, "fabs", term(j))), total)
                with squared:
                    b.store(_sum(b, count, lambda j: b.fmul(x := term(j), x)), total)

        with b.if_else(b.icmp_signed("==", mix.nitems, _I64(0))) as (scaled, mixed):
            with scaled:
                norm(features, lambda j: b.fmul(gap(j), _splat(b, scale, j)))
            with mixed:
                with cgutils.for_range(b, features) as loop:
                    b.store(gap(loop.index), _vector(b, gaps, loop.index, ROWS_AT_ONCE), align=8)
                norm(b.extract_value(mix.shape, 1), lambda column: _mixed(b, gaps, mix, column))
        b.store(_finish(b, kind, b.load(total)), _vector(b, out, at, 1), align=8)

    return types.void(rows, ids, types.int64, point, scale, types.int64, mix, gaps, out), emit


@intrinsic
def prefetch(_, array, offset):
    """Start loading `array.flat[offset]`. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        fetch(builder, builder.gep(data, [args[1]]))

    return types.void(array, types.int64), emit


def fetch(b: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
    b.call(function, [b.bitcast(address, cgutils.voidptr_t), _I32(0), _I32(3), _I32(1)])


def _mixed(b: Any, gaps: Any, mix: Any, column: Any) -> Any:
    features, columns = cgutils.unpack_tuple(b, mix.shape)

    def term(j: Any) -> Any:
        gap = b.load(_vector(b, gaps, j, ROWS_AT_ONCE), align=8)
        return b.fmul(gap, _splat(b, mix, b.add(b.mul(j, columns), column)))

    return _sum(b, features, term)


def _finish(b: Any, kind: Any, total: Any) -> Any:
    """A NaN, where overflow met a zero scale or its own opposite, becomes infinity."""
    total = b.select(b.fcmp_unordered("uno", total, total), _VECTOR(np.inf), total)
    other = b.select(_is(b, kind, "manhattan"), total, b.fmul(total, _VECTOR(0.5)))
    return b.select(_is(b, kind, "euclidean"), _call(b, "sqrt", total), other)


def _sum(b: Any, count: Any, term: Callable[[Any], Any]) -> Any:
    total = cgutils.alloca_once_value(b, _VECTOR(None))
    with cgutils.for_range(b, count) as loop:
        value = term(loop.index)
        b.store(b.fadd(b.load(total), value), total)
    return b.load(total)


def _is(b: Any, kind: Any, name: str) -> Any:
    return b.icmp_signed("==", kind, _I64(KINDS[name]))


def _call(b: Any, name: str, value: Any) -> Any:
    kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.{name}.v{ROWS_AT_ONCE}f64"
    return b.call(cgutils.get_or_insert_function(b.module, kind, name), [value])


def _splat(b: Any, array: Any, offset: Any) -> Any:
    one = b.insert_element(_VECTOR(None), b.load(b.gep(array.data, [offset])), _I32(0))
    return b.shuffle_vector(one, one, ir.VectorType(_I32, ROWS_AT_ONCE)(None))


def _vector(b: Any, array: Any, index: Any, stride: int) -> Any:
    return b.bitcast(b.gep(array.data, [b.mul(index, _I64(stride))]), _VECTOR.as_pointer())
