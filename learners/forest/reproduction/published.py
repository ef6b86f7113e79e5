"""What Patil et al. report, and how they score a method."""

import numpy as np
from scipy.stats import gaussian_kde

from fastsim.probes.forest.igm.heating import electron_fraction
from learners.forest.inference import TILE

TEST_POINTS = np.array([(0.11, -3), (0.11, -1), (0.52, -2), (0.80, -1), (0.80, -3)])  # of (x_hi, log_fx): figure 2
MIDDLE_POINT, COLDEST_POINT = 2, 4  # among those
TELESCOPES = {"uGMRT 50 h": ("uGMRT", 50), "uGMRT 500 h": ("uGMRT", 500), "SKA1-low 50 h": ("SKA1-low", 50)}
FIRST_TELESCOPE = next(iter(TELESCOPES))
PUBLISHED_E = {  # table 1
    "A1": (0, 0, 0),
    "A2": (1.5, 2.67, 4.69),
    "B1": (0.54, 2.15, 3.66),
    "B2": (1.98, 3.06, 4.28),
    "B3": (4.06, 5.73, 5.81),
}
# The models on which the authors' log tests their U-Net, and the MRSE that it gives there: section 4.2's loss of 34.09
# is a sum over 2,400 sightlines of 2,560 channels.
DENOISING_POINTS = np.array([(x_hi, log_fx) for x_hi in (0.11, 0.25, 0.52, 0.80) for log_fx in (-3, -2, -1)])
PUBLISHED_MRSE = 34.09 / (2400 * 2560)

_X_HI_STEP, _LOG_FX_STEP = 0.05, 0.2  # figure 2
_LEAST_X_HI = 0.004  # of the published models
_PAST_THE_CEILING = 0.03  # of x_hi: models up to this far beyond what X-rays allow are moved to it
_JITTER = 1e-6  # trees can give one answer to every mock


def training_models() -> np.ndarray:
    """The paper's grid without the five models that are nearest to the test points: (529, 2), of (x_hi, log_fx)."""
    x_hi, log_fx = np.meshgrid(np.arange(0, 1.01, _X_HI_STEP), np.arange(-4, 1.01, _LOG_FX_STEP).round(1))
    ceiling = 1 - electron_fraction(log_fx)
    models = np.stack([x_hi.clip(_LEAST_X_HI, ceiling), log_fx], axis=-1)[x_hi < ceiling + _PAST_THE_CEILING]
    return np.delete(models, np.abs(models - TEST_POINTS[:, None]).sum(axis=2).argmin(axis=1), axis=0)


def paper_e(samples: np.ndarray) -> float:
    """Eqs 9 to 11, from (test points, samples, 2), with the kernel density estimate that the authors use."""
    samples = samples + _JITTER * np.random.default_rng(0).standard_normal(samples.shape)
    logs = [gaussian_kde(draws.T).logpdf(truth)[0] for draws, truth in zip(samples, TEST_POINTS, strict=True)]
    return float(TILE * np.exp(np.mean(logs)))
