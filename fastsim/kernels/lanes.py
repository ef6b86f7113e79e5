"""A Numba type for LANES numbers at once, so that kernels are vector code by construction.

LLVM maps one value to one AVX-512 register, two AVX2 registers or four SSE or NEON registers. A scalar
beside lanes takes the lanes' type. Indices are flat, into C-contiguous arrays, and are not checked.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastsim.kernels.padding import LANES

HALF = LANES // 2

Vector = Any  # lanes, in annotations
_Typed = tuple[Any, Callable[..., Any]]  # what an intrinsic returns: its signature and its code generator
_INT32 = ir.IntType(32)
_FUSE = ("contract",)


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffle(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    picks = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(picks)), picks))


def _spread(context: Any, builder: Any, value: Any, kind: types.Type, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, lanes.dtype), _INT32(0))
    return _shuffle(builder, first, blank, [0] * lanes.count)


def _address(context: Any, builder: Any, kind: types.Array, array: Any, index: Any, width: int) -> Any:
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(element, ir.VectorType(context.get_data_type(kind.dtype), width).as_pointer())


def _is_flat(array: types.Type) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


def _binary(function: Callable[..., Any], on_floats: Any, on_integers: Any, compares: bool = False) -> None:
    @type_callable(function)
    def _(context: Any) -> Callable[..., Lanes | None]:
        def result(left: types.Type, right: types.Type) -> Lanes | None:
            kinds = {kind for kind in (left, right) if not isinstance(kind, types.Number)}
            if len(kinds) != 1 or not isinstance(lanes := kinds.pop(), Lanes):
                return None
            return Lanes(types.boolean, lanes.count) if compares else lanes

        return result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = next(kind for kind in signature.args if isinstance(kind, Lanes))
        left, right = (_spread(context, builder, v, k, lanes) for v, k in zip(values, signature.args, strict=True))
        return (on_floats if isinstance(lanes.dtype, types.Float) else on_integers)(builder, left, right)

    for pair in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *pair)(lower)


def minimum(left: Vector, right: Vector) -> Vector:
    """Lane-wise minimum of floats; kernels only."""


def maximum(left: Vector, right: Vector) -> Vector:
    """Lane-wise maximum of floats; kernels only."""


for _function in operator.add, operator.iadd:
    _binary(_function, lambda b, x, y: b.fadd(x, y, flags=_FUSE), ir.IRBuilder.add)
_binary(operator.sub, lambda b, x, y: b.fsub(x, y, flags=_FUSE), ir.IRBuilder.sub)
_binary(operator.mul, lambda b, x, y: b.fmul(x, y, flags=_FUSE), ir.IRBuilder.mul)
_binary(operator.truediv, ir.IRBuilder.fdiv, None)
_binary(operator.and_, None, ir.IRBuilder.and_)
_binary(operator.or_, None, ir.IRBuilder.or_)
_binary(operator.xor, None, ir.IRBuilder.xor)
_binary(operator.lshift, None, ir.IRBuilder.shl)
_binary(operator.rshift, None, ir.IRBuilder.lshr)
_binary(operator.lt, lambda b, x, y: b.fcmp_ordered("<", x, y), None, compares=True)
_binary(operator.gt, lambda b, x, y: b.fcmp_ordered(">", x, y), None, compares=True)
_binary(minimum, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y), None)
_binary(maximum, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y), None)


@intrinsic
def full(_: Any, value: Any) -> _Typed:
    """The scalar in every lane."""
    lanes = Lanes(types.unliteral(value))
    return lanes(value), lambda context, builder, _, args: _spread(context, builder, args[0], value, lanes)


@intrinsic
def arange(_: Any, dtype: Any) -> _Typed:
    """0, 1, ... LANES - 1."""
    lanes = Lanes(dtype.dtype)
    return lanes(dtype), lambda context, *_: ir.Constant(context.get_value_type(lanes), list(range(LANES)))


@intrinsic
def load(_: Any, array: Any, index: Any) -> _Typed | None:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], LANES), align=1)

    return (Lanes(array.dtype)(array, types.intp), generate) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> _Typed | None:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], value.count), align=1)

    fits = _is_flat(array) and array.dtype == value.dtype
    return (types.void(array, types.intp, value), generate) if fits else None


@intrinsic
def lane(_: Any, value: Any, index: Any) -> _Typed:
    """One lane, as a scalar."""
    return value.dtype(value, types.intp), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def half(_: Any, value: Any) -> _Typed:
    """The first HALF lanes, for work too short to fill them all. They take arithmetic, `shift_in` and `store`."""
    return Lanes(value.dtype, HALF)(value), lambda _, builder, __, args: _shuffle(
        builder, args[0], args[0], range(HALF)
    )


@intrinsic
def leading(_: Any, condition: Any) -> _Typed:
    """How many lanes meet the condition before the first that does not."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), context.get_value_type(types.intp))
        return builder.cttz(builder.not_(bits), cgutils.true_bit)

    return types.intp(condition), generate


@intrinsic
def where(_: Any, condition: Any, then: Any, otherwise: Any) -> _Typed:
    """`then` (lanes) where the condition holds, `otherwise` (lanes or a scalar) elsewhere."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _spread(context, builder, args[2], otherwise, then))

    return then(condition, then, otherwise), generate


@intrinsic
def convert(_: Any, value: Any, dtype: Any) -> _Typed:
    """The same numbers in another type. Floats are truncated, and integers count as signed."""
    lanes = Lanes(dtype.dtype)
    if not isinstance(value.dtype, types.Float):
        instruction = ir.IRBuilder.sitofp
    elif not isinstance(lanes.dtype, types.Float):
        instruction = ir.IRBuilder.fptosi
    else:
        instruction = ir.IRBuilder.fpext if lanes.dtype == types.float64 else ir.IRBuilder.fptrunc
    return lanes(value, dtype), lambda c, builder, _, args: instruction(builder, args[0], c.get_value_type(lanes))


@intrinsic
def view(_: Any, value: Any, dtype: Any) -> _Typed:
    """The same bits as another type."""
    lanes = Lanes(dtype.dtype)
    return lanes(value, dtype), lambda c, builder, _, args: builder.bitcast(args[0], c.get_value_type(lanes))


@intrinsic
def sqrt(_: Any, value: Any) -> _Typed:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{LANES}f{value.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return value(value), generate


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> _Typed:
    """Horner's rule over a tuple of coefficients, lowest power first."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        scalars = cgutils.unpack_tuple(builder, args[1])
        *lower, result = (_spread(context, builder, c, coefficients.dtype, x) for c in scalars)
        for coefficient in reversed(lower):
            result = builder.fadd(builder.fmul(result, args[0], flags=_FUSE), coefficient, flags=_FUSE)
        return result

    return x(x, coefficients), generate


@intrinsic
def shift_in(_: Any, before: Any, value: Any) -> _Typed:
    """Each lane's left neighbour: the last of `before`, then all but the last of `value`."""
    order = range(value.count - 1, 2 * value.count - 1)
    return value(before, value), lambda _, builder, __, args: _shuffle(builder, args[0], args[1], order)


@intrinsic
def add_pairs(_: Any, first: Any, second: Any) -> _Typed:
    """Sums of neighbouring lanes: those of `first`, then those of `second`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.fadd(*(_shuffle(builder, args[0], args[1], range(odd, 2 * LANES, 2)) for odd in (0, 1)))

    return first(first, second), generate


@intrinsic
def load_fours(_: Any, array: Any, offsets: Any, at: Any, shift: Any) -> _Typed | None:
    """Four lanes values, the k-th of which holds array[offsets[at + l] + shift + k] in lane l.

    Short loads and a transposition beat gather instructions on every CPU, and AMD's by far.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = context.make_array(offsets)(context, builder, args[1]).data
        fours = []
        for number in range(LANES):
            start = builder.load(builder.gep(starts, [builder.add(args[2], args[2].type(number))]))
            start = builder.add(context.cast(builder, start, offsets.dtype, types.intp), args[3])
            fours.append(builder.load(_address(context, builder, array, args[0], start, 4), align=1))

        def join(parts: list[Any]) -> Any:
            if len(parts) == 1:
                return parts[0]
            half = len(parts) // 2
            return _shuffle(builder, join(parts[:half]), join(parts[half:]), range(4 * len(parts)))

        def mix(x: Any, y: Any, *picks: int) -> Any:
            return _shuffle(builder, x, y, (q + p % 4 + LANES * (p // 4) for q in range(0, LANES, 4) for p in picks))

        a, b, c, d = (join(fours[k::4]) for k in range(4))
        halves = [(mix(a, b, *picks), mix(c, d, *picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
        columns = [mix(x, y, *picks) for x, y in halves for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]
        return context.make_tuple(builder, signature.return_type, columns)

    result = types.UniTuple(Lanes(array.dtype), 4)
    return (result(array, offsets, types.intp, types.intp), generate) if _is_flat(array) else None
