"""The state of neutral gas at any (x_hi, log_fx), and which of those are possible."""

import numpy as np
from numpy.typing import ArrayLike

from fastsim.probes.forest.igm.coefficients import CALIBRATED, Coefficients

IONISED_K = 3e4  # as 21cmFAST gives at z = 6
_RELIC_ELECTRONS = 2e-4  # per atom, left by recombination
VOID_SHADE_POWER = 0.75  # a chosen shape, with which scripts/calibrate_igm.py fits `void_shade`

# The edge of the prior of Patil et al.: above this log_fx, the largest x_hi falls along a line.
_EDGE_LOG_FX, _EDGE_X_HI, _EDGE_SLOPE = -0.6, 0.99, 0.1125

# The columns of `neutral_state`.
SHARE_COLUMN, NEUTRAL_FRACTION_COLUMN, FLOOR_K_COLUMN, HEATING_K_COLUMN = range(4)


def electron_fraction(log_fx: ArrayLike, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
    """x_e of the gas outside the bubbles, in the shape of `log_fx`. X-rays ionise it, so x_hi cannot pass 1 - x_e."""
    odds = coefficients.xray_ionisation * 10 ** (coefficients.xray_ionisation_index * np.asarray(log_fx, float))
    return (_RELIC_ELECTRONS + odds) / (1 + odds)


def prior_ceiling(log_fx: np.ndarray) -> np.ndarray:
    """The largest x_hi that is drawn at each `log_fx`: what X-rays leave, within the prior of Patil et al."""
    edge = np.where(log_fx > _EDGE_LOG_FX, _EDGE_X_HI - _EDGE_SLOPE * (log_fx - _EDGE_LOG_FX), 1)
    return np.minimum(1 - electron_fraction(log_fx), edge)


def _heat_share(electrons: np.ndarray) -> np.ndarray:
    """Of the absorbed X-ray energy, at this x_e: the fit of Shull & van Steenberg (1985)."""
    return 0.9971 * (1 - (1 - electrons**0.2663) ** 1.3163)


def neutral_state(x_hi: np.ndarray, log_fx: np.ndarray, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
    """The neutral gas of each model, float32 (..., 4).

    The columns are the share of cells that is neutral, their neutral fraction, their temperature without X-rays in K,
    and the mean that X-rays add to it in K.
    """
    electrons = electron_fraction(log_fx, coefficients)
    share = np.minimum(x_hi / (1 - electrons), 1)
    floor_k = coefficients.unheated_k * (1 + coefficients.unheated_gain * (1 - share))
    heating_k = coefficients.xray_heating_k * 10**log_fx * _heat_share(electrons) ** coefficients.heat_share_index
    heating_k *= np.exp(coefficients.xray_gain * (1 - share))
    return np.stack([share, 1 - electrons, floor_k, heating_k], axis=-1).astype(np.float32)


def mean_temperature_k(x_hi: np.ndarray, log_fx: np.ndarray, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
    """Of each model's neutral gas, which lies far from the sources and so is heated less than the mean."""
    state = neutral_state(x_hi, log_fx, coefficients).astype(float)
    shade = coefficients.void_shade * (1 - state[..., SHARE_COLUMN]) ** VOID_SHADE_POWER
    return state[..., FLOOR_K_COLUMN] + state[..., HEATING_K_COLUMN] * (1 - shade)
