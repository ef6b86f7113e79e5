import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastsim.probes.forest.contrasts import CONTRAST_NAMES, forest_contrasts

NAMES = np.array(CONTRAST_NAMES)


def contrasts(spectra, errors=None):
    errors = np.ones((1, spectra.shape[1])) if errors is None else errors
    return dict(zip(NAMES, forest_contrasts(spectra, errors).T, strict=True))


def spiky(rows, channels, seed=0):
    return 1e-4 * np.random.default_rng(seed).gamma(0.7, size=(rows, channels))


@pytest.mark.parametrize("cell", [1, 4])
def test_contrasts_against_a_direct_sum(cell):
    spectrum = spiky(1, 2000)
    x = np.linspace(-1, 1, 2000)
    cells = (spectrum[0] - np.polyval(np.polyfit(x, spectrum[0], 2), x)).reshape(-1, cell).mean(axis=1)
    z = np.convolve(cells, np.r_[-1, -1, -1, 6, -1, -1, -1] / 6, "valid") * np.sqrt(cell / (1 + 1 / 6))
    found = {
        name.partition("_")[2]: v[0] for name, v in contrasts(spectrum).items() if name.startswith(f"contrast{cell}_")
    }
    width = np.exp(found["log_width"])
    assert width * np.exp(found["log_rms"]) == pytest.approx(z.std(), rel=0.02)
    between = z.clip(-2.2 * width, 2.2 * width) - z.clip(-1.4 * width, 1.4 * width)
    assert found["odd_2.2"] == pytest.approx(between.mean() / width, abs=0.004)
    assert found["even_2.2"] == pytest.approx(np.abs(between).mean() / width, abs=0.004)


@given(st.integers(16, 3000), st.integers(0, 100))
def test_upside_down_only_the_odd_sums_change_and_brighter_only_the_widths(channels, seed):
    spectra = spiky(3, channels, seed)
    spectra[np.random.default_rng(seed).random(spectra.shape) < 0.1] = np.nan
    plain, flipped, fainter = contrasts(spectra), contrasts(-spectra), contrasts(3 * spectra)
    assert np.isfinite(list(plain.values())).all()
    for name in (name for name in NAMES if name.startswith(("contrast1_", "contrast2_", "depth2_"))):
        np.testing.assert_allclose(flipped[name], plain[name] * (-1 if "odd" in name else 1), atol=5e-3)
        np.testing.assert_allclose(fainter[name], plain[name] + np.log(3) * ("width" in name), atol=5e-3)


def test_errors_and_flags_leave_white_noise_white():
    rng, errors = np.random.default_rng(0), np.where(np.arange(2000) % 500 < 100, 5.0, 1)[None]
    noise = 1e-3 * rng.standard_normal((200, 2000))
    uneven = np.where(rng.random(noise.shape) < 0.3, np.nan, noise * errors)
    even, weighed, unweighed = contrasts(noise), contrasts(uneven, errors), contrasts(uneven)
    for name in "contrast1_log_rms", "contrast8_log_rms", "depth2_log_rms":
        assert weighed[name].mean() == pytest.approx(even[name].mean(), abs=0.01)
        assert unweighed[name].mean() > even[name].mean() + 0.1


def test_a_ripple_is_taken_out():
    noise = 1e-3 * np.random.default_rng(0).standard_normal((20, 2762))
    rippled = contrasts(noise + 3e-3 * np.sin(np.arange(2762) / 9.3))
    assert np.abs(rippled["contrast16_log_width"] - contrasts(noise)["contrast16_log_width"]).mean() < 0.1
