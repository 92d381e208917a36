"""The host's vectors, and a writer of LLVM's portable operations on blocks of them.

A block is `BLOCK` rows stored feature by feature.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from lookalike.runtime.jit import inlined
from lookalike.search.space import Singles

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_ARM = _TRIPLE.startswith(("aarch64", "arm64"))


def has(feature: str) -> bool:
    """Whether kernels are compiled for this x86 extension."""
    return f"+{feature}" in _FEATURES.split(",")


def _tile_shape() -> tuple[int, int, int]:
    """Lanes per vector, vectors per block and queries per tile, to fill the host's registers."""
    if has("avx512f"):
        return 16, 4, 6
    if has("avx"):
        return 8, 2, 6
    return (4, 4, 5) if _ARM else (4, 2, 5)


LANES, VECTORS, QUERIES = _tile_shape()
BLOCK = LANES * VECTORS

I16, I32, I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
FLOATS, WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)
AT = types.int64
HALF_ROUNDING, HALF_UNDERFLOW = 2.0**-11, 2.0**-14
_BIAS = 112  # From float16's exponent to float32's.


def aligned(size: int) -> Singles:
    """An empty array that starts on a cache line. NumPy, unlike Numba, asks for huge pages."""
    buffer = np.empty(size + 16, np.float32)
    skip = -(buffer.__array_interface__["data"][0] // 4) % 16
    return buffer[skip : skip + size]


def in_blocks(rows: Singles, padding: ArrayLike) -> Singles:
    """A small matrix as blocks, a block to a row. `padding` is the row that fills the last."""
    padded = np.full((-(-len(rows) // BLOCK) * BLOCK, rows.shape[1]), padding, np.float32)
    padded[: len(rows)] = rows
    blocks = padded.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1)
    return np.ascontiguousarray(blocks).reshape(len(blocks), -1)


@inlined
def to_half(value: np.float32) -> int:
    """The bits of the nearest float16, with no subnormals, which slow some processors."""
    bits = np.float32(value).view(np.int32)
    size = ((bits & 0x7FFFFFFF) + 0x1000 - (_BIAS << 23)) >> 13
    return int((size if size >= 0x400 else 0) | ((bits >> 16) & -0x8000))


@intrinsic
def lowest_bit(_, mask):
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda _, b, __, args: b.cttz(args[0], ir.IntType(1)(1))


class Emitter:
    """Vector operations on the arrays among an intrinsic's arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.kinds, self.args = context, builder, signature.args, args

    def array(self, argument: int) -> Any:
        array = self.context.make_array(self.kinds[argument])
        return array(self.context, self.builder, self.args[argument])

    def columns(self, argument: int) -> Any:
        return self.builder.extract_value(self.array(argument).shape, 1)

    def start(self, argument: int) -> Any:
        """The address in an array at the offset that the next argument gives."""
        return self.builder.gep(self.array(argument).data, [self.args[argument + 1]])

    def row(self, argument: int, number: Any = None) -> Any:
        """The address of a row of a matrix: by default, the one that the next argument gives."""
        number = self.args[argument + 1] if number is None else number
        offset = self.builder.mul(number, self.columns(argument))
        return self.builder.gep(self.array(argument).data, [offset])

    def vector(self, block: Any, feature: Any, number: int, kind: Any) -> Any:
        """The address of one of a feature's vectors."""
        b = self.builder
        offset = b.add(b.mul(feature, I64(BLOCK)), I64(number * LANES))
        return b.bitcast(
            b.gep(b.bitcast(block, kind.element.as_pointer()), [offset]), kind.as_pointer()
        )

    def load(self, block: Any, feature: Any, kind: Any = FLOATS) -> list[Any]:
        places = [self.vector(block, feature, number, kind) for number in range(VECTORS)]
        return [self.builder.load(place, align=2) for place in places]

    def _load_halves(self, block: Any, feature: Any) -> list[Any]:
        b = self.builder
        if has("f16c") or _ARM:
            halves = self.load(block, feature, ir.VectorType(ir.HalfType(), LANES))
            return [b.fpext(half, FLOATS) for half in halves]
        halves = self.load(block, feature, ir.VectorType(I16, LANES))
        words = [b.and_(b.shl(b.sext(x, WORDS), WORDS(13)), WORDS(~0x70000000)) for x in halves]
        return [b.fmul(b.bitcast(word, FLOATS), FLOATS(2.0**_BIAS)) for word in words]

    def store(self, values: list[Any], block: Any, feature: Any) -> None:
        for number, value in enumerate(values):
            self.builder.store(value, self.vector(block, feature, number, value.type), align=4)

    def repeat(self, value: Any, lanes: int = LANES) -> Any:
        one = self.builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(I32, lanes)(None))

    def splat(self, array: Any, offset: Any, kind: Any = FLOATS) -> Any:
        b = self.builder
        return self.repeat(b.load(b.bitcast(b.gep(array, [offset]), kind.element.as_pointer())))

    def variables(self, values: list[Any]) -> list[Any]:
        return [cgutils.alloca_once_value(self.builder, value) for value in values]

    def values(self, variables: list[Any]) -> list[Any]:
        return [self.builder.load(variable) for variable in variables]

    def call(self, name: str, *values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, values)

    def add(self, total: Any, x: Any) -> None:
        b = self.builder
        b.store((b.fadd if x.type == FLOATS else b.add)(b.load(total), x), total)

    def add_product(self, total: Any, x: Any, y: Any) -> None:
        """A word holds two 16-bit integers. LLVM makes their sum of products one instruction."""
        b = self.builder
        if x.type == FLOATS:
            b.store(self.call(f"fmuladd.v{LANES}f32", x, y, b.load(total)), total)
            return
        narrow, wide = (ir.VectorType(kind, 2 * LANES) for kind in (I16, I32))
        products = b.mul(*(b.sext(b.bitcast(value, narrow), wide) for value in (x, y)))
        lanes = [WORDS(list(range(first, 2 * LANES, 2))) for first in (0, 1)]
        self.add(total, b.add(*(b.shuffle_vector(products, products, some) for some in lanes)))

    def pick(self, comparison: str, x: Any, y: Any) -> Any:
        b = self.builder
        compare = b.fcmp_ordered if x.type == FLOATS else b.icmp_signed
        return b.select(compare(comparison, x, y), x, y)

    def best(self, comparison: str, values: list[Any]) -> Any:
        if len(values) == 1:
            return values[0]
        return self.pick(comparison, *(self.best(comparison, values[i::2]) for i in (0, 1)))

    def across(self, combine: Callable[[Any, Any], Any], variable: Any) -> Any:
        """Combine a variable's lanes into one value."""
        b, value = self.builder, self.builder.load(variable)
        for step in range(LANES.bit_length() - 1):
            partners = WORDS([lane ^ 1 << step for lane in range(LANES)])
            value = combine(value, b.shuffle_vector(value, value, partners))
        return b.extract_element(value, I32(0))

    def bits(self, lanes: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(lanes, ir.IntType(lanes.type.count)), I64)

    def any(self, lanes: Any) -> Any:
        return self.builder.icmp_unsigned("!=", self.bits(lanes), I64(0))

    def equals(self, argument: int, value: int) -> Any:
        return self.builder.icmp_signed("==", self.args[argument], I64(value))

    def load_packed(self, block: Any, feature: Any, halves: Any) -> list[Any]:
        """A feature of a packed block, which is in float16 if `halves` and otherwise in float32."""
        b, values = (
            self.builder,
            [cgutils.alloca_once(self.builder, FLOATS) for _ in range(VECTORS)],
        )
        with b.if_else(halves) as branches:
            for branch, load in zip(branches, (self._load_halves, self.load), strict=True):
                with branch:
                    for x, value in zip(load(block, feature), values, strict=True):
                        b.store(x, value)
        return self.values(values)

    @contextmanager
    def stages(
        self, count: Any, step: Any, endless: bool = False
    ) -> Iterator[tuple[Any, Any, Any]]:
        """Loop over `count` items, `step` at a time. Yields a stage, its first item and end."""
        b = self.builder
        counter, top = cgutils.alloca_once_value(b, I64(0)), b.append_basic_block()
        b.branch(top)
        b.position_at_end(top)
        stage = b.load(counter)
        first = b.mul(stage, step)
        end = self.lesser(b.add(first, step), count)
        b.assume(b.icmp_signed("<", first, end))
        yield stage, first, end
        b.store(b.add(stage, I64(1)), counter)
        if endless:
            b.branch(top)
        else:
            self.leave(b.icmp_signed("<", end, count), top)

    def leave(self, condition: Any, target: Any) -> None:
        """Go to `target` if `condition` holds."""
        b = self.builder
        onward = b.append_basic_block()
        b.cbranch(condition, target, onward)
        b.position_at_end(onward)

    def lesser(self, x: Any, y: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", x, y), x, y)
