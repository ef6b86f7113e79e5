"""A Numba type for LANES numbers at once, so that kernels are vector code by construction.

LLVM maps one value to one AVX-512 register, two AVX2 registers or four SSE or NEON registers. A scalar
beside lanes takes the lanes' type. Indices are flat, into C-contiguous arrays, and are not checked.

Each `@intrinsic` runs while a kernel is compiled. It gets a typing context and the *types* of its arguments, and
returns a signature and a function that emits LLVM code for their values, `args`; or None if the types do not fit.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastsim.kernels.padding import LANES

HALF = LANES // 2

_Values = Sequence[ir.Value]
_Typed = tuple[Signature, Callable[..., ir.Value]]  # what an intrinsic returns
_Emit = Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]  # the code of a binary operation
_INT32 = ir.IntType(32)
_FUSE = ("contract",)  # lets LLVM fuse a multiplication and an addition, and nothing else of fast math


class Vector(Protocol):
    """Lanes, in the annotations of kernels, with the operators that they have there."""

    def __add__(self, other: "Vector | float") -> "Vector": ...
    def __radd__(self, other: float) -> "Vector": ...
    def __sub__(self, other: "Vector | float") -> "Vector": ...
    def __rsub__(self, other: float) -> "Vector": ...
    def __mul__(self, other: "Vector | float") -> "Vector": ...
    def __rmul__(self, other: float) -> "Vector": ...
    def __truediv__(self, other: "Vector | float") -> "Vector": ...
    def __rtruediv__(self, other: float) -> "Vector": ...
    def __lt__(self, other: "Vector | float") -> "Vector": ...
    def __gt__(self, other: "Vector | float") -> "Vector": ...
    def __and__(self, other: "Vector | int") -> "Vector": ...
    def __or__(self, other: "Vector | int") -> "Vector": ...
    def __xor__(self, other: "Vector | int") -> "Vector": ...
    def __lshift__(self, bits: int) -> "Vector": ...
    def __rshift__(self, bits: int) -> "Vector": ...


class Lanes(types.Type):
    """The type that Numba gives to `count` numbers of `dtype`."""

    def __init__(self, dtype: types.Type, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, order: Iterable[int]) -> ir.Value:
    """The lanes that `order` picks, counting through `first` and on through `second`."""
    picks = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(picks)), picks))


def _spread(context: BaseContext, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, lanes: Lanes) -> ir.Value:
    """A scalar of type `kind` cast and copied into every lane. Lanes are left as they are."""
    if isinstance(kind, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, lanes.dtype), _INT32(0))
    return _shuffle(builder, first, blank, [0] * lanes.count)


def _address(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, index: ir.Value, width: int
) -> ir.Value:
    """A pointer to `width` elements from the flat `index` on."""
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(element, ir.VectorType(context.get_data_type(kind.dtype), width).as_pointer())


def _is_flat(array: types.Type) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


def _binary(function: Callable, on_floats: _Emit | None, on_integers: _Emit | None, compares: bool = False) -> None:
    """Define `function` for two lanes values of one type, and for lanes and a scalar in either order."""

    @type_callable(function)
    def _(context: object) -> Callable[..., Lanes | None]:
        def result(left: types.Type, right: types.Type) -> Lanes | None:
            kinds = {kind for kind in (left, right) if not isinstance(kind, types.Number)}
            if len(kinds) != 1 or not isinstance(lanes := kinds.pop(), Lanes):
                return None
            return Lanes(types.boolean, lanes.count) if compares else lanes

        return result

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        lanes = next(kind for kind in signature.args if isinstance(kind, Lanes))
        left, right = (_spread(context, builder, v, k, lanes) for v, k in zip(values, signature.args, strict=True))
        emit = on_floats if isinstance(lanes.dtype, types.Float) else on_integers
        if emit is None:
            raise TypeError(f"{function.__name__} is not defined for {lanes}")
        return emit(builder, left, right)

    for pair in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *pair)(lower)


def minimum(left: Vector | float, right: Vector | float) -> Vector:
    """Lane-wise minimum of floats; kernels only."""
    raise NotImplementedError


def maximum(left: Vector | float, right: Vector | float) -> Vector:
    """Lane-wise maximum of floats; kernels only."""
    raise NotImplementedError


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
def full(_: object, value: types.Number) -> _Typed:
    """The scalar in every lane."""
    lanes = Lanes(types.unliteral(value))
    return lanes(value), lambda context, builder, _, args: _spread(context, builder, args[0], value, lanes)


@intrinsic
def arange(_: object, dtype: types.NumberClass) -> _Typed:
    """0, 1, ... LANES - 1."""
    lanes = Lanes(dtype.dtype)
    return lanes(dtype), lambda context, *_: ir.Constant(context.get_value_type(lanes), list(range(LANES)))


@intrinsic
def load(_: object, array: types.Array, index: types.Integer) -> _Typed | None:
    """array.flat[index : index + LANES]."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: object, args: _Values) -> ir.Value:
        return builder.load(_address(context, builder, array, args[0], args[1], LANES), align=1)

    return (Lanes(array.dtype)(array, types.intp), generate) if _is_flat(array) else None


@intrinsic
def store(_: object, array: types.Array, index: types.Integer, value: Lanes) -> _Typed | None:
    """Write the lanes, which must have the array's type, from array.flat[index] on."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: object, args: _Values) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], value.count), align=1)

    fits = _is_flat(array) and array.dtype == value.dtype
    return (types.void(array, types.intp, value), generate) if fits else None


@intrinsic
def lane(_: object, value: Lanes, index: types.Integer) -> _Typed:
    """One lane, as a scalar."""
    return value.dtype(value, types.intp), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def half(_: object, value: Lanes) -> _Typed:
    """The first HALF lanes, for work too short to fill them all. They take arithmetic, `shift_in` and `store`."""
    signature = Lanes(value.dtype, HALF)(value)
    return signature, lambda _, builder, __, args: _shuffle(builder, args[0], args[0], range(HALF))


@intrinsic
def leading(_: object, condition: Lanes) -> _Typed:
    """How many lanes meet the condition before the first that does not."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: object, args: _Values) -> ir.Value:
        bits = builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), context.get_value_type(types.intp))
        return builder.cttz(builder.not_(bits), cgutils.true_bit)

    return types.intp(condition), generate


@intrinsic
def where(_: object, condition: Lanes, then: Lanes, otherwise: types.Type) -> _Typed:
    """`then` (lanes) where the condition holds, `otherwise` (lanes or a scalar) elsewhere."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: object, args: _Values) -> ir.Value:
        return builder.select(args[0], args[1], _spread(context, builder, args[2], otherwise, then))

    return then(condition, then, otherwise), generate


@intrinsic
def convert(_: object, value: Lanes, dtype: types.NumberClass) -> _Typed:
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
def view(_: object, value: Lanes, dtype: types.NumberClass) -> _Typed:
    """The same bits as another type."""
    lanes = Lanes(dtype.dtype)
    return lanes(value, dtype), lambda c, builder, _, args: builder.bitcast(args[0], c.get_value_type(lanes))


@intrinsic
def sqrt(_: object, value: Lanes) -> _Typed:
    """Lane-wise square root of floats."""

    def generate(_: object, builder: ir.IRBuilder, __: object, args: _Values) -> ir.Value:
        kind = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{LANES}f{value.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return value(value), generate


@intrinsic
def polynomial(_: object, x: Lanes, coefficients: types.UniTuple) -> _Typed:
    """Horner's rule over a tuple of coefficients, lowest power first."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: object, args: _Values) -> ir.Value:
        scalars = cgutils.unpack_tuple(builder, args[1])
        *lower, result = (_spread(context, builder, c, coefficients.dtype, x) for c in scalars)
        for coefficient in reversed(lower):
            result = builder.fadd(builder.fmul(result, args[0], flags=_FUSE), coefficient, flags=_FUSE)
        return result

    return x(x, coefficients), generate


@intrinsic
def shift_in(_: object, before: Lanes, value: Lanes) -> _Typed:
    """Each lane's left neighbour: the last of `before`, then all but the last of `value`."""
    order = range(value.count - 1, 2 * value.count - 1)
    return value(before, value), lambda _, builder, __, args: _shuffle(builder, args[0], args[1], order)


@intrinsic
def add_pairs(_: object, first: Lanes, second: Lanes) -> _Typed:
    """Sums of neighbouring lanes: those of `first`, then those of `second`."""

    def generate(_: object, builder: ir.IRBuilder, __: object, args: _Values) -> ir.Value:
        even = _shuffle(builder, args[0], args[1], range(0, 2 * LANES, 2))
        odd = _shuffle(builder, args[0], args[1], range(1, 2 * LANES, 2))
        return builder.fadd(even, odd)

    return first(first, second), generate


def _join(builder: ir.IRBuilder, parts: _Values) -> ir.Value:
    """A power of two of equal vectors, end to end."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    left, right = _join(builder, parts[:middle]), _join(builder, parts[middle:])
    return _shuffle(builder, left, right, range(2 * left.type.count))


def _transpose_fours(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value, d: ir.Value) -> _Values:
    """Transpose each 4 x 4 block whose rows are the same four lanes of a, b, c and d."""

    def mix(x: ir.Value, y: ir.Value, picks: tuple[int, ...]) -> ir.Value:
        # In each block, picks 0 to 3 are the lanes of x and 4 to 7 those of y.
        order = [block + pick % 4 + LANES * (pick // 4) for block in range(0, LANES, 4) for pick in picks]
        return _shuffle(builder, x, y, order)

    columns = []
    for interleave in (0, 4, 1, 5), (2, 6, 3, 7):
        ab, cd = mix(a, b, interleave), mix(c, d, interleave)
        columns += [mix(ab, cd, (0, 1, 4, 5)), mix(ab, cd, (2, 3, 6, 7))]
    return columns


@intrinsic
def load_fours(_: object, array: types.Array, offsets: types.Array, at: types.Type, shift: types.Type) -> _Typed | None:
    """Four lanes values, the k-th of which holds array[offsets[at + l] + shift + k] in lane l.

    Short loads and a transposition beat gather instructions on every CPU, and AMD's by far.
    """

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Values) -> ir.Value:
        array_value, offsets_value, at_value, shift_value = args
        starts = context.make_array(offsets)(context, builder, offsets_value).data
        fours = []
        for number in range(LANES):
            start = builder.load(builder.gep(starts, [builder.add(at_value, at_value.type(number))]))
            start = builder.add(context.cast(builder, start, offsets.dtype, types.intp), shift_value)
            fours.append(builder.load(_address(context, builder, array, array_value, start, 4), align=1))
        rows = [_join(builder, fours[k::4]) for k in range(4)]
        return context.make_tuple(builder, signature.return_type, _transpose_fours(builder, *rows))

    result = types.UniTuple(Lanes(array.dtype), 4)
    return (result(array, offsets, types.intp, types.intp), generate) if _is_flat(array) else None
