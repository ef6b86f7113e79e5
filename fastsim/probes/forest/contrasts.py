"""Statistics that tell a forest from a telescope's faults.

Their power can be the same. But absorption is one-sided, and its lines gather in neutral patches. So on each of seven
scales a sightline becomes a map of *contrasts*, each cell against its neighbours, and of *depths*, each cell against a
running mean. A map is described by the width of its core and by how much lies beyond each of several multiples of
that width, above and below. Flags and errors weigh every sum, and no noise level is assumed.
"""

import numpy as np

_LEVELS = np.array([0.7, 1.4, 2.2, 3.2, 4.7, 8, 20])  # in widths of a map's core
_COARSE_LEVELS = 5  # from scale 4 on, a map has too few cells to reach the others
_SCALES = 7  # cells of 1 to 64 channels
_DEPTH_SCALES, _ACTIVITY_SCALES = (1, 3, 4, 5, 6), (3, 4, 5, 6)
_ACTIVITY = ("mean", "square", "cube", "absolute", "skew_square", "skew_by_depth", "by_depth", "by_skew")


def _layout() -> tuple[list[str], np.ndarray]:
    """The statistics' names, and the kernel's `places`."""
    names = ["mean", "seen", "unbroken", "unevenness", "finest_log_width", "finest_log_rms"]
    places = np.zeros((_SCALES, 4), np.int64)
    for scale in range(_SCALES):
        places[scale, 0] = used = len(_LEVELS) if scale < 4 else _COARSE_LEVELS
        sums = [f"{side}_{level:g}" for level in _LEVELS[:used] for side in ("odd", "even")]
        parts = {
            "contrast": ["log_width", "log_rms", *sums],
            "depth": ["log_width", "log_rms", *sums] * (scale in _DEPTH_SCALES),
            "activity": list(_ACTIVITY) * (scale in _ACTIVITY_SCALES),
        }
        for column, (kind, each) in enumerate(parts.items(), 1):
            places[scale, column] = len(names) if each else 0
            names += [f"{kind}{2**scale}_{name}" for name in each]
    return names, places


CONTRAST_NAMES, _PLACES = _layout()


def forest_contrasts(absorption: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The statistics of CONTRAST_NAMES, float32 (rows, statistics), of 1 - F, (rows, channels), with NaN for flags.

    `errors` is (rows or 1, channels), and only its ratios along the band count.
    """
    from scipy import fft

    from fastsim.probes.forest.contrast_kernels import fill_contrasts
    from fastsim.probes.forest.flattening_kernels import SLOPE_CHANNELS, fill_slopes

    absorption, errors = (np.require(array, np.float32, ["C", "W"]) for array in (absorption, errors))
    length = 2 * fft.next_fast_len(absorption.shape[1] // SLOPE_CHANNELS, real=True)  # twice: a ripple's period matters
    slopes = np.zeros((len(absorption), length), np.float32)
    fill_slopes(absorption, slopes)
    out = np.empty((len(absorption), len(CONTRAST_NAMES)), np.float32)
    fill_contrasts(absorption, errors, np.abs(fft.rfft(slopes)), _LEVELS, _PLACES, out)
    return out
