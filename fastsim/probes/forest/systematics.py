"""What a real telescope adds to white noise: the range of each effect, and each sightline's draw from it."""

from dataclasses import dataclass
from typing import Annotated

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
            off = ", or 0" if self.may_be_off else ""
            raise ValueError(f"give [low, high] with {self.least:g} <= low <= high <= {self.most:g}{off}")
        return ends

    def __get_pydantic_core_schema__(self, source: type, handler: GetCoreSchemaHandler) -> object:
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
    red_slope: Annotated[Range, _Sizes(0.3, 4, may_be_off=False)] = Field(
        (0.8, 2.6), description="Its power falls as k to this power."
    )
    bandpass: Annotated[Range, _Sizes(1e-7, 0.3)] = Field(
        (1e-4, 0.03), description="Rms of the smooth error in the gain, as a share of the flux."
    )
    ripple: Annotated[Range, _Sizes(1e-7, 0.3)] = Field(
        (2e-4, 0.02), description="Amplitude of a standing wave, as a share of the flux."
    )
    ripple_period_mhz: Annotated[Range, _Sizes(1e-3, 100, may_be_off=False)] = Field(
        (0.15, 6), description="Its period."
    )
    step_sigma: Annotated[Range, _Sizes(1e-3, 300)] = Field((0.1, 5), description="Rms offset of a sub-band.")
    spike_sigma: Annotated[Range, _Sizes(0.1, 1000)] = Field((2, 20), description="Height of spikes, up or down.")
    spikes_per_mhz: Annotated[Range, _Sizes(1e-3, 100)] = Field((0.03, 3), description="How many there are.")
    flagged_blocks: Number = Field(0.15, ge=0, le=0.5, description="Largest share of the band in flagged blocks.")
    noise_range: Number = Field(
        3.5, ge=1.5, le=100, description="The default model also learns sources this much brighter and fainter."
    )


def largest_allowed(key: str) -> float:
    """The largest value that a key of Systematics may have."""
    for limit in Systematics.model_fields[key].metadata:
        if isinstance(limit, _Sizes):
            return limit.most
        if hasattr(limit, "le"):
            return limit.le
    raise KeyError(f"{key} has no upper limit")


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
                "smoothing_again",  # the same, in a second pass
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

# Each effect, and what the uniform numbers that it draws are for. Their order is part of every dataset.
_EFFECTS = {
    "level": ("factor",),
    "uneven": ("tilt", "stretch", "jitter"),
    "smoothing": ("first", "again", "signal"),
    "red": ("knee", "slope", "hump", "hump_width"),
    "bandpass": ("size", "width"),
    "ripple": ("size", "period"),
    "steps": ("size", "width", "dip_tries"),  # dips gather in the sub-bands of low gain
    "spikes": ("height", "spread", "rate", "width", "sign"),
    "flags": ("share", "width"),
}
# A sightline draws a table of them, with a row for each effect and one for its overall quality. A row holds whether
# the effect is there, up to five numbers for its sizes, and whether the row is taken from the sightline's group.
_TABLE_SHAPE = (len(_EFFECTS) + 1, 7)
_QUALITY = len(_EFFECTS)
_PRESENCE, _FIRST_SIZE, _SHARING = 0, 1, -1
_RULED_IN, _RULED_OUT = -1, 1  # presences that lie below any chance, and below none

# The numbers from here on are a judgement that holds the one public spectrum and anything cleaner, and no measurement
# of telescopes. Wider ranges make a model safer on real data, and less sharp.
_CLEAN_SHARE = 0.2  # of sightlines have white noise alone, so that a model knows the best case well
_LIKENESS = (-0.5, 2.5)  # least and span of a group's chance to share: a fifth share nothing, two fifths everything
# A poor calibration leaves several faults at once, and together they look most like a forest. A troubled sightline
# has these effects, with their uniform numbers held to these parts of [0, 1).
_TROUBLED: dict[str, dict[str, tuple[float, float]]] = {
    "red": {"knee": (0.55, 1)},
    "bandpass": {},
    "steps": {"size": (0.2, 0.9), "width": (0.4, 1)},
    "spikes": {"height": (0.15, 0.8), "rate": (0.1, 0.9), "width": (0, 0.8), "sign": (0.4, 1)},
}
_SMALL_BIAS = 1.5  # power of a uniform number, which puts 63% of sizes in the lower half of their range
_LARGEST_TILT, _LARGEST_JITTER = 0.2, 0.3  # over ln of the recipe's `stretch`
# Least and span, over the recipe's `smoothing`, and cut off at 1. A polyphase filter can leave a slight
# anticorrelation, and plain Hanning is the commonest case.
_SMOOTHING = (-0.15, 1.4)
_SIGNAL_SMOOTHING_CHANCE = 0.6
_LARGEST_HUMP, _HUMP_CHANNELS = 1.0, (2, 100)  # real red noise is no power law, and may have the forest's shape
_BANDPASS_MHZ = (1, 10)
_SUB_BAND_MHZ = (0.15, 8)  # from LOFAR's 0.195 MHz to the few steps of an uGMRT spectrum
_SPIKE_CHANNELS = (0.2, 12)  # as a standard deviation; most spikes fill one or two
_LARGEST_SPIKE_SPREAD = 0.7
_SPIKES_PER_CHANNEL = (1e-9, 0.2)  # limits that keep their gap finite, and keep them apart
_DIP_SHARE = (-0.5, 2)  # least and span: a quarter of the sightlines have no dips, and a quarter only dips
_MOST_DIP_TRIES = 6
_DIP_TRIES_POWER = (-0.5, 1.5)  # least and span of the power of that; below 0 it is one try
_BLOCK_MHZ = (0.03, 2)

# How a campaign may stray from its recipe: the chance of each way, and how far it goes.
_WAYS, _WAY_SIZES = 7, 5  # uniform numbers for which ways it takes, and for how far
_MIXED_CHANCE = 0.5  # that each sightline draws how far for itself
_OTHER_BRIGHTNESS_CHANCE = 0.7
_NOISE_TAIL, _NOISE_TAIL_POWER = 0.7, 5  # how far past ln `noise_range` the tail goes, and how thin it is
_MORE_FLAGS_CHANCE = 0.4
_BLOCKS_BELOW, _SINGLY_ABOVE = 0.7, 0.5  # on one uniform number, so that a fifth of those have both kinds
_MOST_IN_BLOCKS, _MOST_SINGLY = 0.45, 0.4  # of the band
_FILTER_CHANCE, _FILTER_CHANNELS = 0.12, (25, 600)
_NEARER_CHANCE, _MOST_LOST = 0.35, 0.8
_ERRORS_CHANCE = 0.3


def _log_between(ends: tuple[float, float], uniform: np.ndarray) -> np.ndarray:
    """Spread numbers in [0, 1) evenly in the logarithm between two ends. Ends of zero give zero."""
    low, high = ends
    return low * (high / low) ** uniform if low else np.zeros_like(uniform)


def _mostly_small(ends: tuple[float, float], uniform: np.ndarray) -> np.ndarray:
    """Large faults are the rarer ones, since an observer notices and removes most of them."""
    return _log_between(ends, uniform**_SMALL_BIAS)


def _spread_over(least_and_span: tuple[float, float], uniform: np.ndarray) -> np.ndarray:
    least, span = least_and_span
    return least + span * uniform


def _one_in(count: int, uniform: np.ndarray) -> np.ndarray:
    """Uniform in [0, 1) for one draw in `count`, and 0 for the others."""
    return (count * uniform - (count - 1)).clip(0)


def _uniform_tables(seed: int, first_row: int, rows: int, group_size: int) -> np.ndarray:
    """Each sightline's table of uniform numbers, (rows, *_TABLE_SHAPE).

    One telescope takes a whole campaign, so its faults recur. A sightline takes each effect's numbers from its group
    with a chance that runs from never to always. Were they independent, a fault in 50 sightlines would be evidence.
    """
    group = (first_row + np.arange(rows)) // group_size
    first_group, groups = int(group[0]), int(group[-1] - group[0]) + 1
    count = int(np.prod(_TABLE_SHAPE))
    own = uniforms(seed, "own", first_row, rows, count).reshape(-1, *_TABLE_SHAPE)
    shared = uniforms(seed, "shared", first_group, groups, count).reshape(-1, *_TABLE_SHAPE)[group - first_group]
    likeness = _spread_over(_LIKENESS, shared[:, _QUALITY, _SHARING])
    is_shared = own[:, :, _SHARING] < likeness[:, None]
    return np.where(is_shared[..., None], shared, own)


def _choose_effects(
    tables: np.ndarray, chance: float, troubled_share: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, dict[str, np.ndarray]]]:
    """Which sightlines have each effect, and its uniform numbers by name; all (rows,). Overwrites `tables`."""
    quality = tables[:, _QUALITY, _PRESENCE]
    is_clean = quality < np.minimum(_CLEAN_SHARE, 1 - troubled_share)
    troubled_rows = np.flatnonzero(quality >= 1 - troubled_share)
    tables[is_clean, :_QUALITY, _PRESENCE] = _RULED_OUT
    has, numbers = {}, {}
    for index, (effect, names) in enumerate(_EFFECTS.items()):
        presence = tables[:, index, _PRESENCE]
        numbers[effect] = {name: tables[:, index, column] for column, name in enumerate(names, _FIRST_SIZE)}
        if effect in _TROUBLED:
            presence[troubled_rows] = _RULED_IN
            for name, (low, high) in _TROUBLED[effect].items():
                uniform = numbers[effect][name]
                uniform[troubled_rows] = low + (high - low) * uniform[troubled_rows]
        has[effect] = presence < chance
    return has, numbers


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
    troubled_share = np.where(is_troubled, sizes.troubled > 0, sizes.troubled)
    has, numbers = _choose_effects(_uniform_tables(seed, first_row, rows, group_size), sizes.chance, troubled_share)
    draws = np.zeros(rows, DRAW)
    draws["key"] = random_words(seed, "places", first_row, rows, 1)[:, 0]
    draws["level"] = _log_between((1 / sizes.level, sizes.level), numbers["level"]["factor"])

    uneven = numbers["uneven"]
    draws["tilt"] = has["uneven"] * _LARGEST_TILT * np.log(sizes.stretch) * uneven["tilt"] ** 2
    draws["stretch"] = sizes.stretch ** (has["uneven"] * _one_in(2, uneven["stretch"]))
    draws["jitter"] = has["uneven"] * _LARGEST_JITTER * np.log(sizes.stretch) * _one_in(4, uneven["jitter"])

    smoothing = numbers["smoothing"]
    draws["smoothing"] = has["smoothing"] * sizes.smoothing * _spread_over(_SMOOTHING, smoothing["first"]).clip(max=1)
    draws["smoothing_again"] = has["smoothing"] * sizes.smoothing * _one_in(6, smoothing["again"])
    draws["signal_smoothing"] = smoothing["signal"] < _SIGNAL_SMOOTHING_CHANCE

    red = numbers["red"]
    draws["red_knee"] = has["red"] * _log_between(sizes.red_knee_per_mhz, red["knee"]) * channel_mhz
    draws["red_slope"] = _log_between(sizes.red_slope, red["slope"])
    draws["red_hump"] = _LARGEST_HUMP * (2 * red["hump"] - 1) ** 3  # of either sign, and mostly small
    draws["red_hump_width"] = _log_between(_HUMP_CHANNELS, red["hump_width"])

    bandpass, ripple, steps = numbers["bandpass"], numbers["ripple"], numbers["steps"]
    draws["bandpass"] = has["bandpass"] * _mostly_small(sizes.bandpass, bandpass["size"])
    draws["bandpass_width"] = _log_between(_BANDPASS_MHZ, bandpass["width"]) / channel_mhz
    draws["ripple"] = has["ripple"] * _mostly_small(sizes.ripple, ripple["size"])
    draws["ripple_period"] = _log_between(sizes.ripple_period_mhz, ripple["period"]) / channel_mhz
    draws["step_sigma"] = has["steps"] * _mostly_small(sizes.step_sigma, steps["size"])
    draws["step_width"] = _log_between(_SUB_BAND_MHZ, steps["width"]) / channel_mhz

    spikes = numbers["spikes"]
    per_channel = _mostly_small(sizes.spikes_per_mhz, spikes["rate"]) * channel_mhz
    has_spikes = has["spikes"] & (per_channel > 0)
    draws["spike_width"] = _log_between(_SPIKE_CHANNELS, spikes["width"] ** 2)
    lowering = np.sqrt(draws["spike_width"].clip(1))  # a wide spike is as easy to see at a lower height
    draws["spike_sigma"] = has_spikes * _log_between(sizes.spike_sigma, spikes["height"]) / lowering
    draws["spike_spread"] = _LARGEST_SPIKE_SPREAD * spikes["spread"]
    draws["spike_gap"] = 1 / per_channel.clip(*_SPIKES_PER_CHANNEL)
    draws["dip_share"] = _spread_over(_DIP_SHARE, spikes["sign"]).clip(0, 1)
    draws["dip_tries"] = np.round(_MOST_DIP_TRIES ** _spread_over(_DIP_TRIES_POWER, steps["dip_tries"]).clip(0))

    draws["flagged_blocks"] = has["flags"] * sizes.flagged_blocks * numbers["flags"]["share"]
    draws["block_width"] = _log_between(_BLOCK_MHZ, numbers["flags"]["width"]) / channel_mhz
    return draws


def vary_campaigns(
    draws: np.ndarray, sizes: Systematics, seed: int, sightlines: int, may_filter: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Change the brightness, flags and filters of `draws`, which are whole campaigns of `sightlines` rows.

    Returns the share of its forest that a nearer source loses, and whether its errors are known; both (rows,).
    """
    shared = uniforms(seed, "campaign", 0, len(draws) // sightlines, _WAYS + _WAY_SIZES).repeat(sightlines, 0)
    other_brightness, more_flags, kind_of_flags, filtered, nearer, with_errors, mixed = shared[:, :_WAYS].T
    own = uniforms(seed, "member", 0, len(draws), _WAY_SIZES)
    brightness, in_blocks, singly, width, lost = np.where(mixed[:, None] < _MIXED_CHANCE, own, shared[:, _WAYS:]).T

    # A thin tail goes past the range. At a sharp end, any further noise could only be read as a forest.
    fainter = (other_brightness < _OTHER_BRIGHTNESS_CHANCE) * (2 * brightness - 1)
    draws["level"] *= sizes.noise_range ** (fainter + _NOISE_TAIL * fainter**_NOISE_TAIL_POWER)
    has_more_flags = more_flags < _MORE_FLAGS_CHANCE
    draws["flagged_blocks"] += (has_more_flags & (kind_of_flags < _BLOCKS_BELOW)) * _MOST_IN_BLOCKS * in_blocks
    draws["flagged_singly"] = (has_more_flags & (kind_of_flags > _SINGLY_ABOVE)) * _MOST_SINGLY * singly
    draws["filter_width"] = (may_filter & (filtered < _FILTER_CHANCE)) * _log_between(_FILTER_CHANNELS, width)
    return (nearer < _NEARER_CHANCE) * _MOST_LOST * lost, with_errors < _ERRORS_CHANCE
