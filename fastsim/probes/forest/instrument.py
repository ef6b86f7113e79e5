"""What the telescope does to a clean sightline."""

import numpy as np

from fastsim.observations.frequencies import LINE_MHZ
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.forest.summaries import ForestSummaries
from fastsim.probes.forest.systematics import draw_systematics, vary_campaigns
from fastsim.probes.forest.telescopes import TELESCOPES, flux_noise_mjy
from fastsim.probes.simulator import check_noise_level

SOURCE_PIVOT_MHZ = 147


def beyond_source(frequency_mhz: np.ndarray, source_redshift: np.ndarray) -> np.ndarray:
    """Which channels, (sources, channels), lie behind each source, where no gas can absorb its light."""
    return frequency_mhz < LINE_MHZ / (1 + source_redshift[:, None])


class ForestInstrument:
    """A forest recipe's telescope and sources, which turn clean sightlines into what is recorded.

    Parameters
    ----------
    recipe : ForestRecipe
    frequency_mhz : ndarray, shape (channels,)
        The recipe's channels, as a dataset of it has them.

    Attributes
    ----------
    noise_rms : ndarray, shape (channels,)
        The nominal white noise of F. If the recipe lists `sources`, it has a row for each.
    source_mjy : ndarray, shape (sources, channels)
        The sources' flux densities.

    Examples
    --------
    >>> recipe = fastsim.load_recipe("forest", {"telescope": "SKA1-low", "channels": 500})
    >>> instrument = fastsim.ForestInstrument(recipe, 203 + 0.008 * np.arange(500))
    >>> instrument.observe(np.zeros((10, 500)), seed=1).shape  # ten sightlines without a forest
    (10, 500)
    """

    KEYS = ("instrument", "telescope", "hours", "polarisations", "flux_density_mjy", "spectral_index")  # of the recipe

    def __init__(self, recipe: ForestRecipe, frequency_mhz: np.ndarray) -> None:
        sensitivity = TELESCOPES[recipe.telescope] if isinstance(recipe.telescope, str) else recipe.telescope
        noise_mjy, source_mjy, self._recipe = [], [], recipe
        for own in recipe.by_source():
            noise_mjy.append(flux_noise_mjy(sensitivity, frequency_mhz, own.channel_khz, own.hours, own.polarisations))
            source_mjy.append(own.flux_density_mjy * (frequency_mhz / SOURCE_PIVOT_MHZ) ** own.spectral_index)
        self.source_mjy = np.array(source_mjy)
        with np.errstate(over="ignore", divide="ignore"):
            self._sigma = (noise_mjy / self.source_mjy).astype(np.float32)
        check_noise_level(self._sigma.max(), "the source's flux", "hours, flux_density_mjy or the telescope's table")
        self.noise_rms = self._sigma if recipe.sources else self._sigma[0]
        self.channels_behind = beyond_source(frequency_mhz, recipe.source_redshifts()).sum(axis=1)  # each source
        self._channel_mhz = recipe.channel_khz / 1e3
        self.summaries = ForestSummaries(recipe.channels, self._channel_mhz)

    def _checked(self, absorption: np.ndarray) -> np.ndarray:
        if absorption.shape[1:] != self._sigma.shape[1:]:
            raise ValueError(f"absorption must be (rows, {self._sigma.shape[1]}), not {absorption.shape}")
        return np.require(absorption, np.float32, ["C", "W"])

    def _add_interference(self, spectra: np.ndarray, seed: int, first_row: int) -> None:
        self._recipe.rfi.add_to(spectra, -self._sigma, 0.0, seed, first_row)  # a spike is bright, so it lowers 1 - F

    def observe(
        self, absorption: np.ndarray, seed: int, first_row: int = 0, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Float32 1 - F, (rows, channels), as recorded. The seed and the rows' numbers fix all that is random."""
        absorption, recipe = self._checked(absorption), self._recipe
        out = np.empty(absorption.shape, np.float32) if out is None else out
        if recipe.instrument == "ideal":
            from fastsim.probes.forest.summary_kernels import add_noise

            add_noise(absorption, self._sigma, seed, first_row, out)
        elif len(out):
            from fastsim.probes.forest.instrument_kernels import add_systematics

            draws = draw_systematics(
                recipe.systematics, self._channel_mhz, seed, first_row, len(out), recipe.group_size
            )
            add_systematics(absorption, self._sigma, draws, seed, first_row, out, out[:0])
        self._add_interference(out, seed, first_row)
        return out

    def observe_campaigns(
        self, absorption: np.ndarray, seed: int, sightlines: int, is_troubled: np.ndarray, may_filter: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `observe` on the realistic instrument, for campaigns of `sightlines` rows that stray from the recipe.

        Sources are brighter, fainter or nearer, more is flagged, and with `may_filter` a running mean may have been
        divided out. The rows that `is_troubled` marks have the worst faults. Returns 1 - F, with NaN behind each
        source, and the errors that its observer would quote.
        """
        from fastsim.probes.forest.instrument_kernels import add_systematics

        absorption, (rows, channels), sizes = self._checked(absorption), absorption.shape, self._recipe.systematics
        draws = draw_systematics(sizes, self._channel_mhz, seed, 0, rows, sightlines, is_troubled)
        lost, has_errors = vary_campaigns(draws, sizes, seed, sightlines, may_filter)
        out, errors = np.empty((2, rows, channels), np.float32)
        add_systematics(absorption, self._sigma, draws, seed, 0, out, errors)
        self._add_interference(out, seed, 0)
        source = np.arange(rows) % len(self._sigma)
        behind = self.channels_behind[source]
        for spectrum, count in zip(out, (behind + lost * (channels - behind)).astype(int), strict=True):
            spectrum[:count] = np.nan
        errors[~has_errors] = self._sigma[source[~has_errors]]
        return out, errors
