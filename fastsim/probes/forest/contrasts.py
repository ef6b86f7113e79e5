"""Statistics that tell a forest from a telescope's faults.

Their power can be the same. But absorption is one-sided, and its lines gather in neutral patches. So on each of seven
scales a sightline becomes a map of *contrasts*, each cell against its neighbours, and of *depths*, each cell against a
running mean. A map is described by the width of its core and by how much lies beyond each of several multiples of
that width, above and below. Flags and errors weigh every sum, and no noise level is assumed.
"""

import numpy as np

# Chosen values. More levels, scales and maps say more of a sightline, and cost time for each.
_LEVELS = np.array([0.7, 1.4, 2.2, 3.2, 4.7, 8, 20])  # in widths of a map's core
_SCALES = 7  # cells of 2^scale channels, from 1 to 64
_FIRST_COARSE_SCALE, _COARSE_LEVELS = 4, 5  # from there on, a map has too few cells to reach the higher levels
_DEPTH_SCALES = (1, 3, 4, 5, 6)
_ACTIVITY_SCALES = (3, 4, 5, 6)
_OVERSAMPLING = 2  # of the transform in which ripples are sought, since removing one needs its period closely

# The names, in the order in which the kernel writes.
_BAND = ("mean", "seen", "unbroken", "unevenness")
_CORE = ("log_width", "log_rms")
_ACTIVITY = ("mean", "square", "cube", "absolute", "skew_square", "skew_by_depth", "by_depth", "by_skew")
_LEFT_OUT = 0  # in place of a first column


def _names_and_layout() -> tuple[list[str], np.ndarray]:
    """The statistics' names, and the `layout` of `contrast_kernels.fill_contrasts`."""
    names = [*_BAND, *(f"finest_{name}" for name in _CORE)]

    def add_columns(prefix: str, statistics: tuple[str, ...]) -> int:
        first_column = len(names)
        names.extend(f"{prefix}_{name}" for name in statistics)
        return first_column

    layout = []
    for scale in range(_SCALES):
        levels = _LEVELS if scale < _FIRST_COARSE_SCALE else _LEVELS[:_COARSE_LEVELS]
        of_map = (*_CORE, *(f"{side}_{level:g}" for level in levels for side in ("odd", "even")))
        cell = 2**scale
        contrast_at = add_columns(f"contrast{cell}", of_map)
        depth_at = add_columns(f"depth{cell}", of_map) if scale in _DEPTH_SCALES else _LEFT_OUT
        activity_at = add_columns(f"activity{cell}", _ACTIVITY) if scale in _ACTIVITY_SCALES else _LEFT_OUT
        layout.append((len(levels), contrast_at, depth_at, activity_at))
    return names, np.array(layout, np.int64)


CONTRAST_NAMES, _LAYOUT = _names_and_layout()


def forest_contrasts(absorption: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The statistics of CONTRAST_NAMES, float32 (rows, statistics), of 1 - F, (rows, channels), with NaN for flags.

    `errors` is (rows or 1, channels), and only its ratios along the band count.
    """
    from scipy import fft

    from fastsim.probes.forest.contrast_kernels import fill_contrasts
    from fastsim.probes.forest.flattening_kernels import SLOPE_CHANNELS, fill_slopes

    absorption, errors = (np.require(array, np.float32, ["C", "W"]) for array in (absorption, errors))
    if errors.shape not in (absorption.shape, (1, absorption.shape[1])):  # the kernel checks no index
        raise ValueError(f"errors of shape {errors.shape} do not fit sightlines of shape {absorption.shape}")
    length = _OVERSAMPLING * fft.next_fast_len(absorption.shape[1] // SLOPE_CHANNELS, real=True)
    slopes = np.zeros((len(absorption), length), np.float32)
    fill_slopes(absorption, slopes)
    out = np.empty((len(absorption), len(CONTRAST_NAMES)), np.float32)
    fill_contrasts(absorption, errors, np.abs(fft.rfft(slopes)), _LEVELS, _LAYOUT, out)
    return out
