"""The pointwise map from a box's fields to gas."""

import numpy as np

from fastsim.kernels.jit import kernel

# The fields of a box, as `box.Box.skewers` stacks them, and those of the gas, as `gas.FIELDS` lists them.
_BOX_DENSITY, _BOX_IONISATION_ORDER, _BOX_HEATING_PATTERN, _BOX_VELOCITY_KMS = range(4)
_DENSITY, _NEUTRAL_FRACTION, _TEMPERATURE_K, _VELOCITY_KMS = range(4)


@kernel
def fill_gas(
    box: np.ndarray, first: int, skewers: np.ndarray, state: np.ndarray, ionised_k: float, gas: np.ndarray
) -> None:
    """Write into `gas`, float32 (4, rows, skewers, cells), those of `skewers` that are in this box.

    `skewers`, (rows, skewers), are numbers that count through all boxes, and `box`, (its skewers, 4, cells), starts
    at number `first`. `state`, (rows, 5), holds the columns of `heating.neutral_state` and the velocities' factor.
    """
    cells = box.shape[2]
    for row in range(len(skewers)):
        neutral_share, neutral_fraction, floor_k, heating_k, velocity_scale = state[row]
        for place in range(skewers.shape[1]):
            number = skewers[row, place] - first
            if 0 <= number < len(box):
                # A loop for each field, which is simple enough for the compiler to vectorise.
                for c in range(cells):
                    gas[_DENSITY, row, place, c] = box[number, _BOX_DENSITY, c]
                for c in range(cells):
                    is_neutral = box[number, _BOX_IONISATION_ORDER, c] < neutral_share
                    gas[_NEUTRAL_FRACTION, row, place, c] = neutral_fraction if is_neutral else np.float32(0)
                for c in range(cells):
                    heated_k = floor_k + heating_k * box[number, _BOX_HEATING_PATTERN, c]
                    is_neutral = box[number, _BOX_IONISATION_ORDER, c] < neutral_share
                    gas[_TEMPERATURE_K, row, place, c] = heated_k if is_neutral else np.float32(ionised_k)
                for c in range(cells):
                    gas[_VELOCITY_KMS, row, place, c] = box[number, _BOX_VELOCITY_KMS, c] * velocity_scale
