"""The encoder for a real telescope's sightlines: any brightness, any flags, any order."""

import zlib
from functools import cached_property

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.forest.contrasts import CONTRAST_NAMES, forest_contrasts
from fastsim.probes.forest.faults import plateau_noise, without_shared_faults
from fastsim.probes.forest.instrument import beyond_source
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.progress import Progress
from fastsim.store.dataset import Dataset
from learners.data.examples import Examples
from learners.data.loader import Loader
from learners.forest.campaigns import Campaigns
from learners.forest.encoders import EachSightline
from learners.forest.fresh_noise import NOISY
from learners.parts import Batch, Training

ERRORS, ADDED_NOISE, BEYOND = "errors", "added_noise", "beyond"  # what a batch may hold beside 1 - F
_NAMES = CONTRAST_NAMES
_IS_WIDTH = np.array([name.endswith("_log_width") for name in _NAMES])
_REFERENCE_WIDTH = _NAMES.index("contrast2_log_width")  # the finest that smoothing between channels hardly changes
_PLAIN = [_NAMES.index(name) for name in ("seen", "unbroken", "unevenness")]
FEATURES = len(_NAMES) + int(_IS_WIDTH.sum())
# Those that say how good a sightline is, whatever it shows.
QUALITY_FEATURES = [*_PLAIN, *range(len(_NAMES), FEATURES, 2)]
NO_NOISE = 1 / 300  # of the nominal noise: a spectrum below this is no measurement
_CHANNEL_KEYS = ("channels", "channel_khz")  # all that a dataset must share with the model, beside a noise in its range
_LOG_WIDTH_LIMITS = (-6, 8)  # over the nominal noise, beyond any in training
_WHITE_ROWS = 1000
_LEAST_SCATTER = 3e-4  # of a statistic: about what one 5-sigma channel adds
_MEAN_SCALE = 1e-3  # of the mean absorption, below which a bandpass error hides it
_QUIETEST = 0.8  # of the noise of the brightest source in training, as `plateau_noise` may measure it


class Contrasts(EachSightline):
    """For each sightline, `fastsim.forest_contrasts` as the asinh of their significance against white noise, then ln of
    the widths of its maps."""

    @cached_property
    def nominal(self) -> np.ndarray:
        """The radiometer's noise along the band, (1, channels), for a typical source."""
        return np.exp(np.log(np.atleast_2d(self.instrument.noise_rms)).mean(axis=0, keepdims=True))

    @cached_property
    def noise_limits(self) -> tuple[float, float]:
        """The nominal noise of F for the brightest and the faintest source of the training campaigns."""
        each, spread = np.atleast_2d(self.instrument.noise_rms).mean(axis=1), self.recipe.systematics.noise_range
        return float(each.min() / spread), float(each.max() * spread)

    def _statistics(self, absorption: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With widths over the sightline's own noise, so that brightness changes none; and the widths as they are."""
        statistics = forest_contrasts(absorption, errors)
        widths = statistics[:, _IS_WIDTH] - np.log(self.nominal.mean())
        statistics[:, _IS_WIDTH] -= statistics[:, [_REFERENCE_WIDTH]]
        return statistics, widths.clip(*_LOG_WIDTH_LIMITS)

    def fit(self, loader: Loader, training: Training) -> None:
        white = np.random.default_rng(0).standard_normal((_WHITE_ROWS, self.recipe.channels), np.float32)
        statistics = self._statistics(white * self.nominal, self.nominal)[0]
        mean, rms = statistics.mean(axis=0), np.maximum(statistics.std(axis=0), _LEAST_SCATTER)
        mean[_PLAIN], rms[_PLAIN] = 0, 1
        rms[_NAMES.index("mean")] = _MEAN_SCALE if self.settings.continuum == "known" else np.inf
        self.state = {"mean": mean, "rms": rms}

    def _significances(self, absorption: np.ndarray, errors: np.ndarray) -> np.ndarray:
        statistics, widths = self._statistics(absorption, errors)
        return np.hstack([np.arcsinh((statistics - self.state["mean"]) / self.state["rms"]), widths])

    def campaign_features(self, clean: np.ndarray, seed: int, sightlines: int, is_troubled: np.ndarray) -> np.ndarray:
        """Of each clean sightline, once it is observed in a campaign of `sightlines`."""
        may_filter = self.settings.continuum == "fitted"
        return self._significances(*self.instrument.observe_campaigns(clean, seed, sightlines, is_troubled, may_filter))

    def own_examples(self, loader: Loader, training: Training, examples: Examples) -> bool:
        campaigns = Campaigns(self, self.campaign_features, loader, training)
        examples.run = campaigns.passes
        with Progress("Observing", campaigns.sightlines, "sightlines", quiet=training.quiet) as progress:
            for features, targets in campaigns:
                examples.append(features, targets)
                progress.advance(features.size // FEATURES)
        return True

    def beyond(self, source_redshift: np.ndarray | None) -> np.ndarray:
        """The channels to leave out for sources at these redshifts, (sources, channels).

        Sightlines come in any order, so without redshifts the recipe's nearest source counts for all. Gas beyond its
        farthest was never simulated.
        """
        trained = self.recipe.source_redshifts()
        redshift = trained.min(keepdims=True) if source_redshift is None else source_redshift.clip(max=trained.max())
        return beyond_source(self.axes["frequency_mhz"], redshift)

    def _with_trained_noise(self, rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Add noise, in place, to sightlines that are quieter than any in training. Returns its rms for each."""
        level, least = plateau_noise(rows), self.noise_limits[0]
        is_quiet = (level < _QUIETEST * least) & (level > NO_NOISE * self.nominal.mean())
        added = np.sqrt(np.where(is_quiet, least**2 - level**2, 0))
        for row in np.flatnonzero(is_quiet):
            shape = errors[row % len(errors)]
            noise = np.random.default_rng(zlib.crc32(rows[row])).standard_normal(rows.shape[1])
            rows[row] += added[row] * noise * shape / np.nanmedian(shape)
        return added

    def as_informed_rows(
        self, observations: np.ndarray, errors: np.ndarray | None, source_redshift: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], int]:
        batch, count = self.as_rows(observations)
        rows = batch[NOISY]
        if source_redshift is not None and source_redshift.size not in (1, count):
            raise InputError(f"give one source redshift, or one for each of the {count} sightlines")
        if errors is not None:
            errors = errors.reshape(rows.shape)
            rows[~(np.isfinite(errors) & (errors > 0))] = np.nan
            errors = np.where(np.isnan(rows), np.nan, errors)
            batch[ERRORS] = errors = errors / np.fmin.reduce(errors, axis=1, keepdims=True)  # so that any truth fits
        for campaign in rows.reshape(-1, count, rows.shape[1]) if count > 1 else ():
            campaign[:] = without_shared_faults(campaign)
        batch[ADDED_NOISE] = self._with_trained_noise(rows, self.nominal if errors is None else errors)
        batch[BEYOND] = np.resize(self.beyond(source_redshift), rows.shape)
        return batch, count

    def _faults(self, data: Dataset, fresh_noise: bool) -> dict[str, str]:
        if faults := {key: fault for key, fault in self.differing_keys(data).items() if key in _CHANNEL_KEYS}:
            return faults
        (least, most), noise = self.noise_limits, np.atleast_2d(data["noise_rms"]).mean(axis=1)
        other_keys = self._other_noise(data)
        if (fresh_noise and other_keys) or least <= noise.min() <= noise.max() <= most:
            return {}
        key = next(iter(other_keys), "sources")
        return {key: f"{key} with a noise beyond the model's range, {least:.2g} to {most:.2g} of the flux"}

    def with_context_of(self, data: Dataset, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        assert isinstance(data.recipe, ForestRecipe)
        return batch | {BEYOND: np.resize(self.beyond(data.recipe.source_redshifts()), batch[NOISY].shape)}

    def in_front(self, batch: Batch) -> np.ndarray:
        """The batch's 1 - F, with NaN behind each source."""
        beyond = batch[BEYOND] if BEYOND in batch else self.beyond(None)
        return np.where(beyond, np.float32(np.nan), batch[NOISY]) if beyond.any() else batch[NOISY]

    def _features(self, batch: Batch) -> np.ndarray:
        return self._significances(self.in_front(batch), batch.get(ERRORS, self.nominal))
