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


def _series(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> tuple:
    """Power-series coefficients of the near-minimax polynomial on [low, high]."""
    return tuple(Chebyshev.interpolate(function, degree, [low, high]).convert(kind=Polynomial).coef.tolist())


def _exp2_slope(f: np.ndarray) -> np.ndarray:
    half = f * LN_2 / 2
    return LN_2 * np.exp(half) * np.sinc(1j * half / np.pi).real  # (2^f - 1) / f, finite at 0


_EXP2_FLOAT32 = _series(_exp2_slope, 4, -0.5, 0.5)
_EXP2_FLOAT64 = _series(_exp2_slope, 6, -0.5, 0.5)
_LOG = _series(lambda f: np.log1p(f) / f, 7, 0.5**0.5 - 1, 2**0.5 - 1)
_SINE = _series(lambda square: np.pi * np.sinc(np.sqrt(square)), 4, 0, 0.25)
_COSINE = _series(lambda square: np.cos(np.pi * np.sqrt(square)), 4, 0, 0.25)
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.uint32))

# Adding one of these rounds to an integer and leaves its biased exponent in the low bits.
_ROUND_FLOAT32 = 1.5 * 2**23 + 127
_ROUND_FLOAT64 = 1.5 * 2**52 + 1023


@inline
def _exp2_parts(x: Vector) -> tuple[Vector, Vector]:
    rounded = x + _ROUND_FLOAT32
    fraction = x - (rounded - _ROUND_FLOAT32)
    return view(view(rounded, np.uint32) << 23, np.float32), fraction * polynomial(fraction, _EXP2_FLOAT32)


@inline
def exp2(x: Vector) -> Vector:
    """2^x in float32, to 3e-7. x is held to +-40, so that products of results stay finite."""
    power, rest = _exp2_parts(minimum(maximum(x, -40.0), 40.0))
    return power + power * rest


@inline
def absorbed(optical_depth: Vector) -> Vector:
    """1 - exp(-tau) in float32, to 1e-6 of itself however small tau is."""
    power, rest = _exp2_parts(maximum(optical_depth * -LOG2_E, -40.0))
    return (1.0 - power) - power * rest


@inline
def exp2_float64(x: Vector) -> Vector:
    """2^x in float64, to 2e-10, for |x| < 1000."""
    rounded = x + _ROUND_FLOAT64
    fraction = x - (rounded - _ROUND_FLOAT64)
    power = view(view(rounded, np.uint64) << 52, np.float64)
    return power + power * (fraction * polynomial(fraction, _EXP2_FLOAT64))


@inline
def log(x: Vector) -> Vector:
    """ln x in float32 for normal positive x, to 3e-7 of itself."""
    bits = view(x, np.uint32) + (0x3F800000 - _ROOT_HALF_BITS)
    fraction = view((bits & 0x007FFFFF) + _ROOT_HALF_BITS, np.float32) - 1.0
    return convert((bits >> 23) - 127, np.float32) * LN_2 + fraction * polynomial(fraction, _LOG)


@inline
def sin_cos_pi(x: Vector) -> tuple[Vector, Vector]:
    """sin(pi x) and cos(pi x) in float32 for |x| <= 1/2."""
    square = x * x
    return x * polynomial(square, _SINE), polynomial(square, _COSINE)


@inline
def cos_turns(turns: Vector) -> Vector:
    """cos(2 pi turns) for turns >= 0."""
    sine, _ = sin_cos_pi(turns - convert(convert(turns + 0.5, np.int32), np.float32))
    return 1.0 - 2.0 * sine * sine


@inline
def total(value: Vector) -> float:
    """The sum of the lanes."""
    result = 0.0
    for number in range(LANES):
        result += lane(value, number)
    return result


@inline
def load_in_row(rows: np.ndarray, row: int, column: int) -> Vector:
    """rows[row, column:] of float32 rows. Lanes past the row's end hold anything, but stay inside the array."""
    start = row * rows.shape[1] + column
    if start + LANES <= rows.size:
        return load(rows, start)
    value = full(np.float32(0))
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
