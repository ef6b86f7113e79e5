"""A real telescope's record of a sightline. `systematics.DRAW` names each effect's sizes."""

from typing import Any

import numpy as np

from fastsim.kernels.elementary import LOG2_E, cos_turns, exp2, load_in_row, store_in_row
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, arange, load, store
from fastsim.kernels.noise import fill_normals, room_for_normals

Draw = Any  # one record of `systematics.DRAW`

_WHITE_STREAM, _RED_STREAM = 1, 3
_MARGIN = LANES  # channels on each side of the band, for the smoothing to reach into
_OCTAVE_SCATTER = 0.25  # rms of ln amplitude between octaves: real red noise is no exact power law
_OCTAVE_POWER = 0.85  # variance of an octave's nodes over the power that they give
_LARGEST_OCTAVE = 0.1  # of the flux, which must stay positive
_DIP_REACH = 100  # channels, over which a dip looks for a low gain
_STRETCH_SHARE = (0.004, 0.25)  # of the band


@inline
def _uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) of SplitMix64 (Steele et al. 2014)."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inline
def _bell(state: np.ndarray) -> float:
    """Nearly a unit normal, but never beyond 3."""
    return 2 * (_uniform(state) + _uniform(state) + _uniform(state)) - 3


@inline
def _wait(state: np.ndarray, mean: float) -> float:
    """The distance to the next of events that come at random."""
    return -mean * np.log(1 - _uniform(state))


@inline
def _add_wave(values: np.ndarray, size: int, amplitude: float, period: float, drift: float, state: np.ndarray) -> None:
    """A wave of random phase, whose amplitude and frequency change along the band by up to `drift` of themselves."""
    phase, fade, chirp = _uniform(state), drift * (2 * _uniform(state) - 1), 0.2 * drift * (2 * _uniform(state) - 1)
    for c in range(0, size, LANES):
        channel = arange(np.float32) + c
        place = channel * (2 / size) - 1.0
        turns = channel * (1 / period) * (1.0 + place * chirp) + phase
        store(values, c, load(values, c) + cos_turns(turns) * (amplitude + place * (amplitude * fade)))


@inline
def _fill_profile(draw: Draw, nominal: np.ndarray, white: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    """The rms of the white noise in each channel."""
    size = len(out)
    out[:] = 0
    if draw.tilt:
        _add_wave(out, size, draw.tilt, size * (0.7 + 2 * _uniform(state)), 0.5, state)
        _add_wave(out, size, draw.tilt, size * (0.05 + 0.5 * _uniform(state)), 0.9, state)
    if draw.stretch > 1:
        for _ in range(1 + int(4 * _uniform(state) ** 2)):
            width = size * _STRETCH_SHARE[0] * (_STRETCH_SHARE[1] / _STRETCH_SHARE[0]) ** _uniform(state)
            start = int((size - width) * _uniform(state))
            out[start : start + int(width) + 1] = np.log(draw.stretch)
    for c in range(0, size, LANES):
        logs = load(out, c) + load(white, size + c) * draw.jitter
        store(out, c, exp2(logs * LOG2_E) * load(nominal, c) * draw.level)


@inline
def _fill_red(draw: Draw, sigma: float, normals: np.ndarray, state: np.ndarray, work: np.ndarray) -> np.ndarray:
    """Red noise and the bandpass error, octave by octave. Each octave adds its nodes and doubles them as a spline.

    Returns a part of `work` that starts at random, so that no channel is always a node.
    """
    size = work.shape[1] // 2 - 2 * LANES
    octaves = int(np.log2(size))
    shift = int(_uniform(state) * min(size, 256))
    coarse, fine, used = work[0], work[1], 0
    coarse[:LANES] = 0
    for octave in range(octaves, 0, -1):
        spacing = 2.0**octave
        nodes = ((size + shift) >> octave) + 4
        variance = _OCTAVE_POWER * sigma**2 * (draw.red_knee * spacing / 2) ** draw.red_slope * draw.red_slope / spacing
        variance *= np.exp(2 * draw.red_hump * np.exp(-0.5 * np.log(spacing / draw.red_hump_width) ** 2))
        variance += draw.bandpass**2 * np.exp(-2 * np.log(2 * spacing / draw.bandpass_width) ** 2)
        rms = min(np.sqrt(variance) * np.exp(_OCTAVE_SCATTER * _bell(state)), _LARGEST_OCTAVE)
        for i in range(0, nodes, LANES):
            store(coarse, i, load(coarse, i) + load(normals, used + i) * rms)
        used += nodes
        for i in range(nodes - 2):
            fine[2 * i] = np.float32(0.5) * (coarse[i] + coarse[i + 1])
            fine[2 * i + 1] = np.float32(0.125) * (coarse[i] + coarse[i + 2]) + np.float32(0.75) * coarse[i + 1]
        fine[2 * nodes - 4 : 2 * nodes + LANES] = fine[2 * nodes - 5]
        coarse, fine = fine, coarse
    return coarse[shift : shift + size]


@inline
def _add_steps(draw: Draw, sigma: float, state: np.ndarray, gain: np.ndarray) -> None:
    """Sub-bands, of one width or of random ones, each with an offset of its own."""
    is_regular, width = _uniform(state) < 0.5, max(draw.step_width, 4.0)
    start, edge = 0, width * _uniform(state)
    while start < len(gain):
        part, offset = gain[start : int(edge)], np.float32(draw.step_sigma * sigma * _bell(state))
        for c in range(len(part)):
            part[c] += offset
        start, edge = int(edge), edge + (width if is_regular else _wait(state, width))


@inline
def _add_spikes(draw: Draw, sigma: float, state: np.ndarray, gain: np.ndarray, noise: np.ndarray) -> None:
    """To 1 - F. In a quarter of the sightlines they are evenly spaced, as the edges of coarse channels are.

    Otherwise dips may gather where the gain is low, since a badly calibrated sub-band loses flux in both ways.
    """
    is_regular, reach = _uniform(state) < 0.25, 3 * draw.spike_width
    centre = draw.spike_gap * _uniform(state)
    while centre < len(noise):
        height = draw.spike_sigma * sigma * np.exp(draw.spike_spread * _bell(state))
        is_dip, place = _uniform(state) < draw.dip_share, int(centre)
        for _ in range(int(draw.dip_tries) - 1 if is_dip and not is_regular else 0):
            other = int(abs(centre + _DIP_REACH * _bell(state))) % len(gain)
            place = other if gain[other] < gain[place] else place
        height = height if is_dip else -height
        middle = place + 0.5 * min(draw.spike_width, 1.0) * _bell(state) / 3
        for c in range(max(int(middle - reach) + 1, 0), min(int(middle + reach) + 1, len(noise))):
            noise[c] += height * (1 - ((c - middle) / reach) ** 2) ** 3  # a bell that ends at its reach
        centre += draw.spike_gap if is_regular else _wait(state, draw.spike_gap)


@inline
def _smooth(draw: Draw, values: np.ndarray, out: np.ndarray) -> None:
    """Two passes of three weights, as one of five. The outermost channels of `out` are left alone."""
    a, b = draw.smoothing, draw.smoothing_again
    near, far = a * (1 - 2 * b) + b * (1 - 2 * a), a * b
    for c in range(_MARGIN, len(values) - _MARGIN, LANES):
        result = load(values, c) * (1 - 2 * near - 2 * far) + (load(values, c - 1) + load(values, c + 1)) * near
        store(out, c, result + (load(values, c - 2) + load(values, c + 2)) * far)


@inline
def _flag(draw: Draw, state: np.ndarray, values: np.ndarray) -> None:
    if draw.flagged_blocks:
        wanted = int(draw.flagged_blocks * len(values))
        while wanted > 0:
            width = min(1 + int(_wait(state, draw.block_width)), wanted)
            start = int(_uniform(state) * (len(values) - width + 1))
            values[start : start + width], wanted = np.nan, wanted - width
    if draw.flagged_singly:
        for c in range(len(values)):
            values[c] = np.nan if _uniform(state) < draw.flagged_singly else values[c]


@inline
def _divide_by_running_mean(absorption: np.ndarray, reach: int, sums: np.ndarray) -> None:
    channels = len(absorption)
    for c in range(channels):
        sums[c + 1] = sums[c] + absorption[c]
    for c in range(channels):
        low, high = max(c - reach, 0), min(c + reach + 1, channels)
        mean = (sums[high] - sums[low]) / (high - low)
        absorption[c] = (absorption[c] - mean) / max(1 - mean, 0.1)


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

    The sightlines take the rows of `nominal`, the radiometer's noise, in turn.
    """
    channels = out.shape[1]
    size = -(-channels // LANES) * LANES + 2 * _MARGIN
    white, red = room_for_normals(2 * size), room_for_normals(size + min(size, 256) + 128)
    work = np.zeros((2, 2 * size + 4 * LANES), np.float32)
    buffers, sums = np.zeros((5, size), np.float32), np.zeros(channels + 1)
    profile, signal, noise, result, flat = buffers[0], buffers[1], buffers[2], buffers[3], buffers[4]
    padded = np.empty((len(nominal), size), np.float32)
    for source in range(len(nominal)):
        for c in range(size):
            padded[source, c] = nominal[source, min(max(c - _MARGIN, 0), channels - 1)]
    state = np.zeros(1, np.uint64)
    for row in range(len(out)):
        draw, source = draws[row], (first_row + row) % len(nominal)
        state[0], sigma = draw.key, draw.level * nominal[source, channels // 2]
        fill_normals(seed, _WHITE_STREAM, first_row + row, white if draw.jitter else white[: -(-size // 64) * 64])
        _fill_profile(draw, padded[source], white, state, profile)

        gain = flat
        if draw.red_knee or draw.bandpass:
            fill_normals(seed, _RED_STREAM, first_row + row, red)
            gain = _fill_red(draw, sigma, red, state, work)
        else:
            gain[:] = 0
        if draw.ripple:
            _add_wave(gain, size, draw.ripple, draw.ripple_period, _uniform(state) ** 2, state)
            if _uniform(state) < 0.4:  # a second reflection
                period = draw.ripple_period * (0.25 + 0.5 * _uniform(state))
                _add_wave(gain, size, draw.ripple * _uniform(state), period, _uniform(state) ** 2, state)
        if draw.step_sigma:
            _add_steps(draw, sigma, state, gain)

        for c in range(0, channels, LANES):
            store(signal, _MARGIN + c, load_in_row(absorption, row, c))
        signal[:_MARGIN], signal[_MARGIN + channels :] = absorption[row, 0], absorption[row, channels - 1]
        for c in range(0, size, LANES):
            seen = load(signal, c) - load(gain, c) * (1.0 - load(signal, c))
            store(noise, c, load(white, c) * load(profile, c) + seen * draw.signal_smoothing)
            store(signal, c, seen * (1 - draw.signal_smoothing))
        if draw.spike_sigma:
            _add_spikes(draw, sigma, state, gain, noise)
        _smooth(draw, noise, result)
        for c in range(0, channels, LANES):
            store_in_row(out, row, c, load(result, _MARGIN + c) + load(signal, _MARGIN + c))
            if len(errors):
                store_in_row(errors, row, c, load(profile, _MARGIN + c))
        if draw.filter_width:
            _divide_by_running_mean(out[row], int(draw.filter_width / 2) + 1, sums)
        _flag(draw, state, out[row])
