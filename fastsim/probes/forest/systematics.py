"""What a real telescope adds to white noise: the range of each effect, and each sightline's draw from it."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, GetCoreSchemaHandler

from fastsim.recipes.designs import random_words, uniforms
from fastsim.recipes.settings import Number, Range, Settings


@dataclass(frozen=True)
class _Sizes:
    """The limits of a [low, high] range, which one number fixes and 0 may switch off."""

    least: float
    most: float
    may_be_off: bool = True

    def _check(self, ends: tuple[float, float]) -> tuple[float, float]:
        if not (self.least <= ends[0] <= ends[1] <= self.most or (self.may_be_off and ends == (0, 0))):
            off = ", or 0" * self.may_be_off
            raise ValueError(f"give [low, high] with {self.least:g} <= low <= high <= {self.most:g}{off}")
        return ends

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        widen = BeforeValidator(lambda ends: (ends, ends) if isinstance(ends, int | float) else ends)
        return handler(Annotated[source, widen, AfterValidator(self._check)])


class Systematics(Settings):
    """The defaults hold the uGMRT spectrum of PSO J352-15 (Soltinsky et al. 2026), and anything cleaner.

    A size is drawn over the logarithm of its range, most often near the low end. Sigma is the sightline's white noise.
    """

    chance: Number = Field(0.25, ge=0, le=1, description="That an ordinary sightline has any one of the faults.")
    troubled: Number = Field(
        0.1, ge=0, le=0.8, description="Share of the sightlines with strong red noise, steps and spikes together."
    )
    level: Number = Field(1.3, ge=1, le=3, description="Largest factor between the white noise and the nominal one.")
    stretch: Number = Field(4, ge=1, le=30, description="Largest factor on the noise in a stretch of the band.")
    smoothing: Number = Field(0.25, ge=0, le=0.25, description="Largest weight of a neighbour; 0.25 is Hanning.")
    red_knee_per_mhz: Annotated[Range, _Sizes(1e-3, 1e5)] = Field(
        (0.3, 150), description="The k at which red noise has the power of the white."
    )
    red_slope: Annotated[Range, _Sizes(0.3, 4, False)] = Field(
        (0.8, 2.6), description="Its power falls as k to this power."
    )
    bandpass: Annotated[Range, _Sizes(1e-7, 0.3)] = Field(
        (1e-4, 0.03), description="Rms of the smooth error in the gain, as a share of the flux."
    )
    ripple: Annotated[Range, _Sizes(1e-7, 0.3)] = Field(
        (2e-4, 0.02), description="Amplitude of a standing wave, as a share of the flux."
    )
    ripple_period_mhz: Annotated[Range, _Sizes(1e-3, 100, False)] = Field((0.15, 6), description="Its period.")
    step_sigma: Annotated[Range, _Sizes(1e-3, 300)] = Field((0.1, 5), description="Rms offset of a sub-band.")
    spike_sigma: Annotated[Range, _Sizes(0.1, 1000)] = Field((2, 20), description="Height of spikes, up or down.")
    spikes_per_mhz: Annotated[Range, _Sizes(1e-3, 100)] = Field((0.03, 3), description="How many there are.")
    flagged_blocks: Number = Field(0.15, ge=0, le=0.5, description="Largest share of the band in flagged blocks.")
    noise_range: Number = Field(
        3.5, ge=1.5, le=100, description="The default model also learns sources this much brighter and fainter."
    )


def most(key: str) -> float:
    """The largest value that a key of Systematics may have."""
    limits = Systematics.model_fields[key].metadata
    return next(top for limit in limits if (top := getattr(limit, "most", getattr(limit, "le", None))))


# One sightline's instrument, as `instrument_kernels.add_systematics` takes it. Lengths are in channels, and sizes
# are shares of the flux unless they name sigma.
DRAW = np.dtype(
    [
        ("key", np.uint64),  # of the random places of its stretches, steps, spikes and flags
        *(
            (name, np.float64)
            for name in (
                "level",  # its white noise over the nominal
                "tilt",  # rms of ln noise along the band
                "stretch",  # factor on the noise in a few stretches
                "jitter",  # rms of ln noise from channel to channel
                "smoothing",  # weight of each neighbour
                "smoothing_again",
                "signal_smoothing",  # 1 if the forest is smoothed with the noise
                "red_knee",  # radians per channel
                "red_slope",
                "red_hump",  # ln of a factor on its amplitude about one scale
                "red_hump_width",
                "bandpass",
                "bandpass_width",
                "ripple",
                "ripple_period",
                "step_sigma",
                "step_width",
                "spike_sigma",
                "spike_spread",  # rms of ln height
                "spike_gap",  # mean distance between spikes
                "spike_width",
                "dip_share",  # of the spikes that point down, as absorption does
                "dip_tries",  # a dip takes the lowest gain among this many places
                "flagged_blocks",
                "block_width",
                "flagged_singly",
                "filter_width",  # of a running mean that the observer has divided out
            )
        ),
    ],
    align=True,
)

_EFFECTS = ("level", "uneven", "smoothing", "red", "bandpass", "ripple", "steps", "spikes", "flags")
_NUMBERS = 6  # for each effect: whether it is there, and five for its sizes
# A poor calibration leaves several faults at once, and together they look most like a forest. A troubled sightline
# has these effects, with their numbers held to these parts of [0, 1).
_TROUBLED: dict[str, dict[int, tuple[float, float]]] = {
    "red": {1: (0.55, 1)},
    "bandpass": {},
    "steps": {1: (0.2, 0.9), 2: (0.4, 1)},
    "spikes": {1: (0.15, 0.8), 3: (0.1, 0.9), 4: (0, 0.8), 5: (0.4, 1)},
}
_MOST_DIP_TRIES = 6
_CLEAN_SHARE = 0.2  # of sightlines have white noise alone, so that a model knows the best case well
_BANDPASS_MHZ = (1, 10)
_LARGEST_HUMP, _HUMP_CHANNELS = 1.0, (2, 100)  # real red noise is no power law, and may have the forest's shape
_SUB_BAND_MHZ = (0.15, 8)  # from LOFAR's 0.195 MHz to the few steps of an uGMRT spectrum
_BLOCK_MHZ = (0.03, 2)
_WIDEST_SPIKE = 12  # channels, as a standard deviation; most spikes fill one or two
# How a campaign may stray from its recipe: the chance of each way, and how far it goes.
_OTHER_BRIGHTNESS, _WITH_ERRORS = 0.7, 0.3
_NOISE_TAIL = 0.7
_MORE_FLAGS, _MOST_IN_BLOCKS, _MOST_SINGLY = 0.4, 0.45, 0.4
_FILTERED, _FILTER_CHANNELS = 0.12, (25, 600)
_NEARER, _MOST_LOST = 0.35, 0.8


def log_between(ends: tuple[float, float], unit: np.ndarray) -> np.ndarray:
    """Spread numbers in [0, 1) evenly in the logarithm between two ends. Ends of zero give zero."""
    return ends[0] * (ends[1] / ends[0]) ** unit if ends[0] else np.zeros_like(unit)


def _mostly_small(ends: tuple[float, float], unit: np.ndarray) -> np.ndarray:
    """Large faults are the rarer ones, since an observer notices and removes most of them."""
    return log_between(ends, unit**1.5)


def _chances(
    troubled: float | np.ndarray, seed: int, first_row: int, rows: int, group_size: int
) -> dict[str, np.ndarray]:
    """For each effect, (_NUMBERS, rows) in [0, 1). A first number of 1 rules the effect out, and -1 rules it in.

    One telescope takes a whole campaign, so its faults recur. A sightline takes each effect's numbers from its group
    with a chance that runs from never to always. Were they independent, a fault in 50 sightlines would be evidence.
    """
    group = (first_row + np.arange(rows)) // group_size
    shape = (len(_EFFECTS) + 1, _NUMBERS + 1)
    own = uniforms(seed, "own", first_row, rows, shape[0] * shape[1]).reshape(-1, *shape)
    shared = uniforms(seed, "shared", int(group[0]), int(group[-1] - group[0]) + 1, own[0].size)
    shared = shared.reshape(-1, *shape)[group - group[0]]
    likeness = 2.5 * shared[:, -1:, -1:] - 0.5  # a fifth of the groups share nothing, and two fifths everything
    numbers = np.where(own[:, :, -1:] < likeness, shared, own)
    quality = numbers[:, -1, 0]
    numbers[quality < np.minimum(_CLEAN_SHARE, 1 - troubled), :-1, 0] = 1
    chances = dict(zip(_EFFECTS, numbers[:, :-1, :-1].transpose(1, 2, 0), strict=True))
    rows_in_trouble = np.flatnonzero(quality >= 1 - troubled)
    for effect, parts in _TROUBLED.items():
        chances[effect][0, rows_in_trouble] = -1
        for number, (low, high) in parts.items():
            chances[effect][number, rows_in_trouble] = low + (high - low) * chances[effect][number, rows_in_trouble]
    return chances


def draw_systematics(
    sizes: Systematics,
    channel_mhz: float,
    seed: int,
    first_row: int,
    rows: int,
    group_size: int,
    is_troubled: np.ndarray | bool = False,
) -> np.ndarray:
    """The instruments of consecutive rows, (rows,) of DRAW: a pure function of the seed and the rows' numbers.

    Rows that `is_troubled` marks are so whatever their chance, unless the recipe has no such sightlines.
    """
    troubled = np.where(is_troubled, sizes.troubled > 0, sizes.troubled)
    chances, draws = _chances(troubled, seed, first_row, rows, group_size), np.zeros(rows, DRAW)
    has = {effect: numbers[0] < sizes.chance for effect, numbers in chances.items()}
    draws["key"] = random_words(seed, "places", first_row, rows, 1)[:, 0]
    draws["level"] = log_between((1 / sizes.level, sizes.level), chances["level"][1])

    _, tilt, stretch, jitter, *_ = chances["uneven"]
    draws["tilt"] = has["uneven"] * 0.2 * np.log(sizes.stretch) * tilt**2
    draws["stretch"] = sizes.stretch ** (has["uneven"] * (2 * stretch - 1).clip(0))
    draws["jitter"] = has["uneven"] * 0.3 * np.log(sizes.stretch) * (4 * jitter - 3).clip(0)

    _, first, again, signal, *_ = chances["smoothing"]
    # A polyphase filter can leave a slight anticorrelation, and plain Hanning is the commonest case.
    draws["smoothing"] = has["smoothing"] * sizes.smoothing * (1.4 * first - 0.15).clip(max=1)
    draws["smoothing_again"] = has["smoothing"] * sizes.smoothing * (6 * again - 5).clip(0)
    draws["signal_smoothing"] = signal < 0.6

    draws["red_knee"] = has["red"] * log_between(sizes.red_knee_per_mhz, chances["red"][1]) * channel_mhz
    draws["red_slope"] = log_between(sizes.red_slope, chances["red"][2])
    draws["red_hump"] = _LARGEST_HUMP * (2 * chances["red"][3] - 1) ** 3
    draws["red_hump_width"] = log_between(_HUMP_CHANNELS, chances["red"][4])
    draws["bandpass"] = has["bandpass"] * _mostly_small(sizes.bandpass, chances["bandpass"][1])
    draws["bandpass_width"] = log_between(_BANDPASS_MHZ, chances["bandpass"][2]) / channel_mhz
    draws["ripple"] = has["ripple"] * _mostly_small(sizes.ripple, chances["ripple"][1])
    draws["ripple_period"] = log_between(sizes.ripple_period_mhz, chances["ripple"][2]) / channel_mhz
    draws["step_sigma"] = has["steps"] * _mostly_small(sizes.step_sigma, chances["steps"][1])
    draws["step_width"] = log_between(_SUB_BAND_MHZ, chances["steps"][2]) / channel_mhz

    _, height, spread, rate, width, sign = chances["spikes"]
    per_channel = _mostly_small(sizes.spikes_per_mhz, rate) * channel_mhz
    draws["spike_width"] = 0.2 * (_WIDEST_SPIKE / 0.2) ** width**2
    lower = np.sqrt(draws["spike_width"].clip(1))  # a wide spike is as easy to see at a lower height
    draws["spike_sigma"] = has["spikes"] * (per_channel > 0) * log_between(sizes.spike_sigma, height) / lower
    draws["spike_spread"] = 0.7 * spread
    draws["spike_gap"] = 1 / per_channel.clip(1e-9, 0.2)
    draws["dip_share"] = (2 * sign - 0.5).clip(0, 1)
    draws["dip_tries"] = np.round(_MOST_DIP_TRIES ** (1.5 * chances["steps"][3] - 0.5).clip(0))

    draws["flagged_blocks"] = has["flags"] * sizes.flagged_blocks * chances["flags"][1]
    draws["block_width"] = log_between(_BLOCK_MHZ, chances["flags"][2]) / channel_mhz
    return draws


def vary_campaigns(
    draws: np.ndarray, sizes: Systematics, seed: int, sightlines: int, may_filter: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Change the brightness, flags and filters of `draws`, which are whole campaigns of `sightlines` rows.

    Returns for each row the share of its forest that a nearer source loses, and whether its errors are known.
    """
    shared = uniforms(seed, "campaign", 0, len(draws) // sightlines, 12).repeat(sightlines, 0)
    brighter, flagged, singly, filtered, nearer, with_errors, is_mixed = shared[:, :7].T
    own = uniforms(seed, "member", 0, len(draws), 5)
    brightness, blocks, scattered, width, lost = np.where(is_mixed[:, None] < 0.5, own, shared[:, 7:]).T
    # A thin tail goes past the range. At a sharp end, any further noise could only be read as a forest.
    fainter = (brighter < _OTHER_BRIGHTNESS) * (2 * brightness - 1)
    draws["level"] *= sizes.noise_range ** (fainter + _NOISE_TAIL * fainter**5)
    draws["flagged_blocks"] += (flagged < _MORE_FLAGS) * (singly < 0.7) * _MOST_IN_BLOCKS * blocks
    draws["flagged_singly"] = (flagged < _MORE_FLAGS) * (singly > 0.5) * _MOST_SINGLY * scattered
    draws["filter_width"] = (filtered < _FILTERED * may_filter) * log_between(_FILTER_CHANNELS, width)
    return (nearer < _NEARER) * _MOST_LOST * lost, with_errors < _WITH_ERRORS
