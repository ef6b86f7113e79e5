"""A real telescope's record of a sightline. A `draw` is one record of `systematics.DRAW`, which names its sizes.

Lengths are in channels. `state` is the one uint64 of the sightline's random generator, so the order of the draws is
part of every dataset. The shapes of the faults are chosen to be varied, and are no measurements of a telescope.
"""

import numpy as np

from fastsim.kernels.elementary import LOG2_E, cos_turns, exp2, load_in_row, round_up, store_in_row
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, arange, load, store
from fastsim.kernels.noise import NORMALS_PER_BLOCK, fill_normals, normals_buffer

_WHITE_STREAM, _RED_STREAM = 1, 3  # of `fill_normals`; the first is also that of the ideal instrument
_MARGIN = LANES  # channels on each side of the band, for the smoothing to reach into
_BELL_REACH = 3  # of `_bell`, in standard deviations
_LEAST_CONTINUUM = 0.1  # so that a wild running mean is never a divisor near 0

# Uneven noise. A range is (least, span), as `_uniform_in` takes it, and these periods are shares of the band.
_SLOW_TILT_PERIOD, _SLOW_TILT_DRIFT = (0.7, 2.0), 0.5
_FAST_TILT_PERIOD, _FAST_TILT_DRIFT = (0.05, 0.5), 0.9
_MOST_STRETCHES = 4  # half of the sightlines that have any have one
_NARROWEST_STRETCH, _WIDEST_STRETCH = 0.004, 0.25  # of the band

# Red noise.
_OCTAVE_SCATTER = 0.25  # rms of ln amplitude between octaves: real red noise is no exact power law
_OCTAVE_POWER = 0.85  # variance of an octave's nodes over the power that they give
_LARGEST_OCTAVE = 0.1  # of the flux, which must stay positive
_LARGEST_SHIFT = 256  # channels by which the band is moved against the nodes
_END_NODES = 4  # of an octave beyond those in the band, for the spline's ends
_SPARE_NORMALS = 128  # for those nodes in every octave, and for whole lanes
_OCTAVE_PADDING = 2 * LANES  # likewise, for each half of a row of the octaves' workspace

# Waves.
_CHIRP = 0.2  # how far a wave's frequency drifts, against its amplitude
_SECOND_REFLECTION_CHANCE = 0.4
_SECOND_REFLECTION_PERIOD = (0.25, 0.5)  # over that of the first

# Steps and spikes.
_REGULAR_STEPS_CHANCE = 0.5
_NARROWEST_SUB_BAND = 4.0  # channels; narrower ones would be just more noise
_REGULAR_SPIKES_CHANCE = 0.25
_SPIKE_REACH = 3  # in its standard deviations, which is where (1 - x^2)^3 ends
_DIP_REACH = 100  # channels, rms, over which a dip looks for a low gain


@inline
def _uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) of SplitMix64 (Steele et al. 2014), whose constants these are."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = bits ^ (bits >> np.uint64(31))
    return (bits >> np.uint64(11)) * 2.0**-53  # the 53 bits that a float64 holds


@inline
def _uniform_in(state: np.ndarray, least_and_span: tuple[float, float]) -> float:
    least, span = least_and_span
    return least + span * _uniform(state)


@inline
def _bell(state: np.ndarray) -> float:
    """Nearly a standard normal deviate, but never beyond _BELL_REACH."""
    return 2 * (_uniform(state) + _uniform(state) + _uniform(state)) - _BELL_REACH


@inline
def _wait(state: np.ndarray, mean: float) -> float:
    """The distance to the next of events that come at random."""
    return -mean * np.log(1 - _uniform(state))


@inline
def _add_wave(values: np.ndarray, size: int, amplitude: float, period: float, drift: float, state: np.ndarray) -> None:
    """A wave of random phase, whose amplitude and frequency change along the band by up to `drift` of themselves."""
    phase = _uniform(state)
    fade = drift * (2 * _uniform(state) - 1)
    chirp = _CHIRP * drift * (2 * _uniform(state) - 1)
    for c in range(0, size, LANES):
        channel = arange(np.float32) + c
        place = channel * (2 / size) - 1.0  # from -1 to 1
        turns = channel * (1 / period) * (1.0 + place * chirp) + phase
        store(values, c, load(values, c) + cos_turns(turns) * (amplitude + place * (amplitude * fade)))


@inline
def _fill_profile(draw: np.record, nominal: np.ndarray, white: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    """The rms of the white noise in each channel. The deviates of its jitter are the second half of `white`."""
    size = len(out)
    out[:] = 0  # until the last loop, ln of a factor on the noise
    if draw.tilt:
        _add_wave(out, size, draw.tilt, size * _uniform_in(state, _SLOW_TILT_PERIOD), _SLOW_TILT_DRIFT, state)
        _add_wave(out, size, draw.tilt, size * _uniform_in(state, _FAST_TILT_PERIOD), _FAST_TILT_DRIFT, state)
    if draw.stretch > 1:
        stretches = 1 + int(_MOST_STRETCHES * _uniform(state) ** 2)
        for _ in range(stretches):
            width = size * _NARROWEST_STRETCH * (_WIDEST_STRETCH / _NARROWEST_STRETCH) ** _uniform(state)
            start = int((size - width) * _uniform(state))
            out[start : start + int(width) + 1] = np.log(draw.stretch)
    for c in range(0, size, LANES):
        log_factor = load(out, c) + load(white, size + c) * draw.jitter
        store(out, c, exp2(log_factor * LOG2_E) * load(nominal, c) * draw.level)


@inline
def _octave_variance(draw: np.record, sigma: float, spacing: float) -> float:
    """Of nodes `spacing` channels apart: the red power law with its hump, and the bandpass error.

    The hump and the bandpass error are Gaussians in ln spacing.
    """
    variance = _OCTAVE_POWER * sigma**2 * (draw.red_knee * spacing / 2) ** draw.red_slope * draw.red_slope / spacing
    near_hump = np.exp(-0.5 * np.log(spacing / draw.red_hump_width) ** 2)
    variance *= np.exp(2 * draw.red_hump * near_hump)
    near_bandpass = np.exp(-2 * np.log(2 * spacing / draw.bandpass_width) ** 2)
    return variance + draw.bandpass**2 * near_bandpass


@inline
def _double_nodes(coarse: np.ndarray, nodes: int, fine: np.ndarray) -> None:
    """The same cubic B-spline on nodes half as far apart. Its last value is repeated, for whole lanes to read."""
    for i in range(nodes - 2):
        fine[2 * i] = np.float32(1 / 2) * (coarse[i] + coarse[i + 1])
        fine[2 * i + 1] = np.float32(1 / 8) * (coarse[i] + coarse[i + 2]) + np.float32(3 / 4) * coarse[i + 1]
    filled = 2 * (nodes - 2)
    fine[filled : 2 * nodes + LANES] = fine[filled - 1]


@inline
def _red_gain(
    draw: np.record, sigma: float, normals: np.ndarray, state: np.ndarray, workspace: np.ndarray
) -> np.ndarray:
    """Red noise and the bandpass error, octave by octave. Each octave adds its nodes and doubles them as a spline.

    Returns a part of `workspace` that starts at random, so that no channel is always a node.
    """
    size = workspace.shape[1] // 2 - _OCTAVE_PADDING
    octaves = int(np.log2(size))
    shift = int(_uniform(state) * min(size, _LARGEST_SHIFT))
    coarse, fine = workspace[0], workspace[1]
    coarse[:LANES] = 0
    used = 0
    for octave in range(octaves, 0, -1):
        nodes = ((size + shift) >> octave) + _END_NODES
        variance = _octave_variance(draw, sigma, 2.0**octave)
        rms = min(np.sqrt(variance) * np.exp(_OCTAVE_SCATTER * _bell(state)), _LARGEST_OCTAVE)
        for i in range(0, nodes, LANES):
            store(coarse, i, load(coarse, i) + load(normals, used + i) * rms)
        used += nodes
        _double_nodes(coarse, nodes, fine)
        coarse, fine = fine, coarse
    return coarse[shift : shift + size]


@inline
def _add_ripples(draw: np.record, state: np.ndarray, gain: np.ndarray) -> None:
    """A standing wave, and sometimes a weaker and faster one. Most drift little."""
    _add_wave(gain, len(gain), draw.ripple, draw.ripple_period, _uniform(state) ** 2, state)
    if _uniform(state) < _SECOND_REFLECTION_CHANCE:
        period = draw.ripple_period * _uniform_in(state, _SECOND_REFLECTION_PERIOD)
        amplitude = draw.ripple * _uniform(state)
        _add_wave(gain, len(gain), amplitude, period, _uniform(state) ** 2, state)


@inline
def _add_steps(draw: np.record, sigma: float, state: np.ndarray, gain: np.ndarray) -> None:
    """Sub-bands, of one width or of random ones, each with an offset of its own."""
    is_regular = _uniform(state) < _REGULAR_STEPS_CHANCE
    width = max(draw.step_width, _NARROWEST_SUB_BAND)
    start, edge = 0, width * _uniform(state)
    while start < len(gain):
        sub_band = gain[start : int(edge)]
        offset = np.float32(draw.step_sigma * sigma * _bell(state))
        for c in range(len(sub_band)):
            sub_band[c] += offset
        start = int(edge)
        edge += width if is_regular else _wait(state, width)


@inline
def _add_spikes(draw: np.record, sigma: float, state: np.ndarray, gain: np.ndarray, noise: np.ndarray) -> None:
    """To 1 - F. In some sightlines they are evenly spaced, as the edges of coarse channels are.

    Otherwise dips may gather where the gain is low, since a badly calibrated sub-band loses flux in both ways.
    """
    is_regular = _uniform(state) < _REGULAR_SPIKES_CHANCE
    reach = _SPIKE_REACH * draw.spike_width
    centre = draw.spike_gap * _uniform(state)
    while centre < len(noise):
        height = draw.spike_sigma * sigma * np.exp(draw.spike_spread * _bell(state))
        is_dip = _uniform(state) < draw.dip_share
        place = int(centre)
        if is_dip and not is_regular:
            for _ in range(int(draw.dip_tries) - 1):
                other = int(abs(centre + _DIP_REACH * _bell(state))) % len(gain)
                place = other if gain[other] < gain[place] else place
        height = height if is_dip else -height
        middle = place + 0.5 * min(draw.spike_width, 1.0) * _bell(state) / _BELL_REACH  # up to half a channel off
        for c in range(max(int(middle - reach) + 1, 0), min(int(middle + reach) + 1, len(noise))):
            noise[c] += height * (1 - ((c - middle) / reach) ** 2) ** 3
        centre += draw.spike_gap if is_regular else _wait(state, draw.spike_gap)


@inline
def _smooth(draw: np.record, values: np.ndarray, out: np.ndarray) -> None:
    """Two passes of three weights, as one of five. The margins of `out` are left alone."""
    first, second = draw.smoothing, draw.smoothing_again
    near = first * (1 - 2 * second) + second * (1 - 2 * first)
    far = first * second
    own = 1 - 2 * near - 2 * far
    for c in range(_MARGIN, len(values) - _MARGIN, LANES):
        inner = load(values, c) * own + (load(values, c - 1) + load(values, c + 1)) * near
        store(out, c, inner + (load(values, c - 2) + load(values, c + 2)) * far)


@inline
def _flag(draw: np.record, state: np.ndarray, values: np.ndarray) -> None:
    """Set blocks, which may overlap, and single channels to NaN."""
    if draw.flagged_blocks:
        wanted = int(draw.flagged_blocks * len(values))
        while wanted > 0:
            width = min(1 + int(_wait(state, draw.block_width)), wanted)
            start = int(_uniform(state) * (len(values) - width + 1))
            values[start : start + width] = np.nan
            wanted -= width
    if draw.flagged_singly:
        for c in range(len(values)):
            values[c] = np.nan if _uniform(state) < draw.flagged_singly else values[c]


@inline
def _divide_by_running_mean(absorption: np.ndarray, reach: int, cumulative: np.ndarray) -> None:
    """Divide F by its mean over `reach` channels on each side, in place, as an observer removes a continuum."""
    channels = len(absorption)
    for c in range(channels):
        cumulative[c + 1] = cumulative[c] + absorption[c]
    for c in range(channels):
        low, high = max(c - reach, 0), min(c + reach + 1, channels)
        mean = (cumulative[high] - cumulative[low]) / (high - low)
        absorption[c] = (absorption[c] - mean) / max(1 - mean, _LEAST_CONTINUUM)


@inline
def _with_margins(rows: np.ndarray, size: int) -> np.ndarray:
    """Float32 (rows, size), which starts _MARGIN channels early and repeats each row's ends."""
    padded = np.empty((len(rows), size), np.float32)
    for row in range(len(rows)):
        for c in range(size):
            padded[row, c] = rows[row, min(max(c - _MARGIN, 0), rows.shape[1] - 1)]
    return padded


@kernel
def add_systematics(
    absorption: np.ndarray,
    nominal: np.ndarray,
    draws: np.ndarray,
    seed: int,
    first_row: int,
    out: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill `out` with the recorded 1 - F and, unless it has no rows, `errors` with the rms of its white noise.

    These two and the clean `absorption` are float32 (rows, channels), and `draws` is (rows,). The sightlines take
    the rows of `nominal`, the radiometer's noise on F, (sources, channels), in turn.
    """
    channels = out.shape[1]
    size = round_up(channels, LANES) + 2 * _MARGIN
    white = normals_buffer(2 * size)
    white_without_jitter = white[: round_up(size, NORMALS_PER_BLOCK)]
    red = normals_buffer(size + min(size, _LARGEST_SHIFT) + _SPARE_NORMALS)
    octave_workspace = np.zeros((2, 2 * (size + _OCTAVE_PADDING)), np.float32)
    buffers, cumulative = np.zeros((5, size), np.float32), np.zeros(channels + 1)
    profile, signal, noise, smoothed, plain_gain = buffers[0], buffers[1], buffers[2], buffers[3], buffers[4]
    padded_nominal = _with_margins(nominal, size)
    state = np.zeros(1, np.uint64)
    for row in range(len(out)):
        draw, source = draws[row], (first_row + row) % len(nominal)
        state[0] = draw.key
        sigma = draw.level * nominal[source, channels // 2]
        fill_normals(seed, _WHITE_STREAM, first_row + row, white if draw.jitter else white_without_jitter)
        _fill_profile(draw, padded_nominal[source], white, state, profile)

        # The faults that multiply the flux: F becomes F (1 + gain).
        gain = plain_gain
        if draw.red_knee or draw.bandpass:
            fill_normals(seed, _RED_STREAM, first_row + row, red)
            gain = _red_gain(draw, sigma, red, state, octave_workspace)
        else:
            gain[:] = 0
        if draw.ripple:
            _add_ripples(draw, state, gain)
        if draw.step_sigma:
            _add_steps(draw, sigma, state, gain)

        for c in range(0, channels, LANES):
            store(signal, _MARGIN + c, load_in_row(absorption, row, c))
        signal[:_MARGIN] = absorption[row, 0]
        signal[_MARGIN + channels :] = absorption[row, channels - 1]
        for c in range(0, size, LANES):  # a forest that is to be smoothed moves from `signal` into `noise`
            with_gain = load(signal, c) - load(gain, c) * (1.0 - load(signal, c))
            store(noise, c, load(white, c) * load(profile, c) + with_gain * draw.signal_smoothing)
            store(signal, c, with_gain * (1 - draw.signal_smoothing))
        if draw.spike_sigma:
            _add_spikes(draw, sigma, state, gain, noise)
        _smooth(draw, noise, smoothed)

        for c in range(0, channels, LANES):
            store_in_row(out, row, c, load(smoothed, _MARGIN + c) + load(signal, _MARGIN + c))
            if len(errors):
                store_in_row(errors, row, c, load(profile, _MARGIN + c))
        if draw.filter_width:
            _divide_by_running_mean(out[row], int(draw.filter_width / 2) + 1, cumulative)
        _flag(draw, state, out[row])
