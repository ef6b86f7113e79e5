"""The state of neutral gas at any (x_hi, log_fx), and which of those are possible."""

import numpy as np
from numpy.typing import ArrayLike

from fastsim.probes.forest.igm.coefficients import CALIBRATED, Coefficients

IONISED_K = 3e4  # as 21cmFAST gives at z = 6
_RELIC_ELECTRONS = 2e-4  # left by recombination


def electron_fraction(log_fx: ArrayLike, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
    """Of the gas outside the bubbles, which X-rays partly ionise. x_hi cannot pass 1 minus this."""
    odds = coefficients.xray_ionisation * 10 ** (coefficients.xray_ionisation_index * np.asarray(log_fx, float))
    return (_RELIC_ELECTRONS + odds) / (1 + odds)


def prior_ceiling(log_fx: np.ndarray) -> np.ndarray:
    """The largest x_hi that is drawn: what X-rays leave, within the edge of the prior of Patil et al."""
    edge = np.where(log_fx > -0.6, 0.99 - 0.1125 * (log_fx + 0.6), 1)
    return np.minimum(1 - electron_fraction(log_fx), edge)


def neutral_state(x_hi: np.ndarray, log_fx: np.ndarray, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
    """Per model: the share of cells that is neutral, their neutral fraction, their floor and mean heating in K."""
    electrons = electron_fraction(log_fx, coefficients)
    share = np.minimum(x_hi / (1 - electrons), 1)
    to_heat = 0.9971 * (1 - (1 - electrons**0.2663) ** 1.3163)  # Shull & van Steenberg (1985)
    floor_k = coefficients.unheated_k * (1 + coefficients.unheated_gain * (1 - share))
    heating_k = coefficients.xray_heating_k * 10**log_fx * to_heat**coefficients.heat_share_index
    heating_k *= np.exp(coefficients.xray_gain * (1 - share))
    return np.stack([share, 1 - electrons, floor_k, heating_k], axis=-1).astype(np.float32)


def mean_temperature_k(x_hi: np.ndarray, log_fx: np.ndarray, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
    """Of the neutral gas, which lies far from the sources and so is heated less than the mean."""
    share, _, floor_k, heating_k = np.moveaxis(neutral_state(x_hi, log_fx, coefficients).astype(float), -1, 0)
    return floor_k + heating_k * (1 - coefficients.void_shade * (1 - share) ** 0.75)
