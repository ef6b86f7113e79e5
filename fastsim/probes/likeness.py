"""What any probe with channels learns from a file for `recipe_like`."""

from typing import Any

import numpy as np

from fastsim.progress import say

_SAME_NOISE = 1.15  # a measured noise within this factor of the recipe's leaves the recipe as it is
NO_NOISE = 1e-2  # of the recipe's: a mock without noise says nothing of it
_MOST_HOURS = 1e7
_MOST_FLAGGED = 0.5


def channel_settings(values: np.ndarray) -> dict[str, Any]:
    """The number of channels and their flags, from (spectra, channels) with NaN where flagged."""
    flagged = np.isnan(values)
    always = flagged.all(axis=0)
    return {
        "channels": values.shape[1],
        "rfi.flagged_channels": np.flatnonzero(always).tolist(),
        "rfi.flagged_fraction": min(_MOST_FLAGGED, round(float(flagged[:, ~always].mean()), 4)),
    }


def hours_setting(hours: float, excess: float) -> dict[str, float]:
    """The hours that give `excess` times the noise of `hours`; empty if the two are much the same."""
    if 1 / _SAME_NOISE < excess < _SAME_NOISE or not excess > NO_NOISE:
        return {}
    matched = min(_MOST_HOURS, float(f"{hours / excess**2:.3g}"))
    say(f"hours = {matched:g} gives the noise that the file has; --set hours=H overrides that.")
    return {"hours": matched}
