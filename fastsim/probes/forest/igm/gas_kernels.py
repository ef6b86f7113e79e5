"""The pointwise map from a box's fields to gas."""

import numpy as np

from fastsim.kernels.jit import kernel


@kernel
def fill_gas(
    box: np.ndarray, first: int, skewers: np.ndarray, state: np.ndarray, ionised_k: float, gas: np.ndarray
) -> None:
    """Write into `gas` (4, rows, skewers, cells) those of `skewers` that are in this box, whose first is `first`.

    `state` holds the columns of `heating.neutral_state`, and then the velocities' factor.
    """
    for row in range(len(skewers)):
        share, neutral, floor_k, heating_k, velocity_scale = state[row]
        for place in range(skewers.shape[1]):
            number = skewers[row, place] - first
            if 0 <= number < len(box):
                for c in range(box.shape[2]):
                    gas[0, row, place, c] = box[number, 0, c]
                for c in range(box.shape[2]):
                    gas[1, row, place, c] = neutral if box[number, 1, c] < share else np.float32(0)
                for c in range(box.shape[2]):
                    heated_k = floor_k + heating_k * box[number, 2, c]
                    gas[2, row, place, c] = heated_k if box[number, 1, c] < share else np.float32(ionised_k)
                for c in range(box.shape[2]):
                    gas[3, row, place, c] = box[number, 3, c] * velocity_scale
