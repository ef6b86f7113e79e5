"""Elementary functions and array plumbing on lanes. Numba's own exp and log are scalar calls."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from fastsim.kernels.jit import inline
from fastsim.kernels.lanes import (
    LANES,
    Vector,
    arange,
    convert,
    full,
    lane,
    load,
    maximum,
    minimum,
    polynomial,
    store,
    view,
    where,
)

LOG2_E = float(np.log2(np.e))
LN_2 = float(np.log(2))

# IEEE 754: the bits of the mantissa, and the bias of the exponent above them.
_MANTISSA_BITS_32, _BIAS_32 = 23, 127
_MANTISSA_BITS_64, _BIAS_64 = 52, 1023
_MANTISSA_MASK_32 = 2**_MANTISSA_BITS_32 - 1
_ONE_BITS = int(np.float32(1).view(np.uint32))
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.uint32))

# Adding one of these rounds to an integer and leaves its biased exponent in the low bits.
_ROUND_FLOAT32 = 1.5 * 2**_MANTISSA_BITS_32 + _BIAS_32
_ROUND_FLOAT64 = 1.5 * 2**_MANTISSA_BITS_64 + _BIAS_64

_LARGEST_EXPONENT = 40.0  # of 2, so that a product of three results is still a normal float32


def _series(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> tuple[float, ...]:
    """Power-series coefficients of the near-minimax polynomial on [low, high]."""
    interpolant = Chebyshev.interpolate(function, degree, [low, high])
    return tuple(map(float, interpolant.convert(kind=Polynomial).coef))


def _exp2_slope(f: np.ndarray) -> np.ndarray:
    """(2^f - 1) / f, written with sinh(x) / x = sinc(i x / pi) to be finite at 0."""
    half = f * LN_2 / 2
    return LN_2 * np.exp(half) * np.sinc(1j * half / np.pi).real


# The degrees give the accuracy that each function below states. The last two are series in x^2.
_EXP2_FLOAT32 = _series(_exp2_slope, degree=4, low=-0.5, high=0.5)
_EXP2_FLOAT64 = _series(_exp2_slope, degree=6, low=-0.5, high=0.5)
_LOG = _series(lambda f: np.log1p(f) / f, degree=7, low=0.5**0.5 - 1, high=2**0.5 - 1)
_SINE = _series(lambda square: np.pi * np.sinc(np.sqrt(square)), degree=4, low=0, high=0.25)
_COSINE = _series(lambda square: np.cos(np.pi * np.sqrt(square)), degree=4, low=0, high=0.25)


@inline
def _exp2_parts(x: Vector) -> tuple[Vector, Vector]:
    """2^n and 2^(x - n) - 1, where n is the integer nearest to x."""
    rounded = x + _ROUND_FLOAT32
    fraction = x - (rounded - _ROUND_FLOAT32)
    power = view(view(rounded, np.uint32) << _MANTISSA_BITS_32, np.float32)
    return power, fraction * polynomial(fraction, _EXP2_FLOAT32)


@inline
def exp2(x: Vector) -> Vector:
    """2^x in float32, to 3e-7. x is held to +-40, so that products of results stay finite."""
    power, rest = _exp2_parts(minimum(maximum(x, -_LARGEST_EXPONENT), _LARGEST_EXPONENT))
    return power + power * rest


@inline
def absorbed(optical_depth: Vector) -> Vector:
    """1 - exp(-tau) in float32, to 1e-6 of itself however small tau is."""
    power, rest = _exp2_parts(maximum(optical_depth * -LOG2_E, -_LARGEST_EXPONENT))
    return (1.0 - power) - power * rest


@inline
def exp2_float64(x: Vector) -> Vector:
    """2^x in float64, to 2e-10, for |x| < 1000."""
    rounded = x + _ROUND_FLOAT64
    fraction = x - (rounded - _ROUND_FLOAT64)
    power = view(view(rounded, np.uint64) << _MANTISSA_BITS_64, np.float64)
    return power + power * (fraction * polynomial(fraction, _EXP2_FLOAT64))


@inline
def log(x: Vector) -> Vector:
    """ln x in float32 for normal positive x, to 3e-7 of itself."""
    # Split x into 2^exponent (1 + fraction), with the last factor between sqrt(1/2) and sqrt(2).
    bits = view(x, np.uint32) + (_ONE_BITS - _ROOT_HALF_BITS)
    fraction = view((bits & _MANTISSA_MASK_32) + _ROOT_HALF_BITS, np.float32) - 1.0
    exponent = convert((bits >> _MANTISSA_BITS_32) - _BIAS_32, np.float32)
    return exponent * LN_2 + fraction * polynomial(fraction, _LOG)


@inline
def sin_cos_pi(x: Vector) -> tuple[Vector, Vector]:
    """sin(pi x) and cos(pi x) in float32 for |x| <= 1/2."""
    square = x * x
    return x * polynomial(square, _SINE), polynomial(square, _COSINE)


@inline
def cos_turns(turns: Vector) -> Vector:
    """cos(2 pi turns) in float32 for turns >= 0."""
    whole_turns = convert(convert(turns + 0.5, np.int32), np.float32)
    half_angle_sine, _ = sin_cos_pi(turns - whole_turns)
    return 1.0 - 2.0 * half_angle_sine * half_angle_sine


@inline
def divide_up(count: int, divisor: int) -> int:
    """count / divisor, rounded up."""
    return -(-count // divisor)


@inline
def round_up(count: int, step: int) -> int:
    """The first multiple of `step` that is `count` or more."""
    return divide_up(count, step) * step


@inline
def total(value: Vector) -> float:
    """The sum of the lanes."""
    result = 0.0
    for number in range(LANES):
        result += lane(value, number)
    return result


@inline
def load_in_row(rows: np.ndarray, row: int, column: int) -> Vector:
    """rows[row, column:]. Lanes past the row's end hold anything, but stay inside the array."""
    start = row * rows.shape[1] + column
    if start + LANES <= rows.size:
        return load(rows, start)
    value = full(rows[row, column])
    for number in range(min(LANES, rows.shape[1] - column)):
        value = where(arange(np.float32) < number, value, rows[row, column + number])
    return value


@inline
def store_in_row(rows: np.ndarray, row: int, column: int, value: Vector) -> None:
    """Store the lanes that fit into rows[row, column:]."""
    columns = rows.shape[1]
    if column + LANES <= columns:
        store(rows, row * columns + column, value)
    else:
        for number in range(columns - column):
            rows[row, column + number] = lane(value, number)
