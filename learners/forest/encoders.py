"""Encoders of forest observations, each of which is a few sightlines."""

import zlib
from abc import abstractmethod
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.forest.instrument import ForestInstrument
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.progress import say
from fastsim.recipes.settings import AnyCase, Settings
from fastsim.store.dataset import Dataset
from learners.data.loader import Loader
from learners.forest.continuum import Continuum
from learners.forest.fresh_noise import CLEAN, NOISY, FreshNoiseLoader
from learners.parts import Batch, Encoder, Size, Training

MOST_SIGHTLINES = 50
_NOISE_ROWS = 1000  # as in Patil et al., section 3.2
_NOISE_SEED = 2**62 + 21  # far from any that a user would pick
_FILLER_STARTS = 2**18  # places in one long draw of noise, from which flagged channels are filled
_SAME_FREQUENCY = 1e-7


class SightlineSettings(Settings):
    continuum: Annotated[Literal["fitted", "known"], AnyCase] = "fitted"


class SightlineEncoder(Encoder):
    recipe: ForestRecipe
    settings: SightlineSettings
    observation_axes = 2
    why_no_errors = "only the default model of the realistic instrument takes errors or a source redshift"
    scoring_caveat = (
        "Held-out rows are other skewers of the same models of gas, so a model can score by telling those apart. "
        "For the scores between them, evaluate on a dataset of other models."
    )
    # A model may be tried on other gas, and on other groups.
    free_keys = (*Encoder.free_keys, "group_size", "first_channel_mhz", "igm")

    @cached_property
    def instrument(self) -> ForestInstrument:
        return ForestInstrument(self.recipe, self.axes["frequency_mhz"])

    @cached_property
    def continuum(self) -> Continuum:
        return Continuum(self.axes["frequency_mhz"])

    def arrays(self) -> list[str]:
        return [NOISY]

    def _other_noise(self, data: Dataset) -> dict[str, Any]:
        """The model's settings of the instrument, where they differ from the dataset's."""
        ours = {key: getattr(self.recipe, key) for key in ForestInstrument.KEYS}
        return {key: value for key, value in ours.items() if value != getattr(data.recipe, key)}

    def loader(self, data: Dataset, fresh_noise: bool = True, **options: Any) -> Loader:
        """Noise that the dataset lacks is drawn over its clean rows; with `fresh_noise`, so is the model's own."""
        instrument = self._other_noise(data) if fresh_noise else {}
        if instrument or NOISY not in data.array_names:
            arrays = ["params", *self.arrays()]
            return FreshNoiseLoader(data, arrays, instrument, batch_rows=self._batch_rows(), **options)
        return super().loader(data, **options)

    def check_rows_can_be_set_aside(self, data: Dataset) -> None:
        assert isinstance(data.recipe, ForestRecipe)
        if data.recipe.igm.sightlines:
            raise InputError(
                f"{data.path}: its rows repeat their skewers, so none can calibrate or tune a model; generate it "
                "without igm.sightlines"
            )

    def _faults(self, data: Dataset, fresh_noise: bool) -> dict[str, str]:
        """From a key of the recipe to what the dataset has."""
        unused = ["systematics"] * (self.recipe.instrument == "ideal") + list(self._other_noise(data)) * fresh_noise
        return {key: fault for key, fault in self.differing_keys(data).items() if key.partition(".")[0] not in unused}

    def mismatch(self, data: Dataset, fresh_noise: bool) -> str | None:
        for key, fault in self._faults(data, fresh_noise).items():
            is_noise = key in self._other_noise(data)
            return f"{fault}; " + ("draw the model's noise with --fresh-noise" if is_noise else "fit a model to it")
        if not np.allclose(self.axes["frequency_mhz"], data["frequency_mhz"], rtol=_SAME_FREQUENCY):
            return "other frequencies; fit a model to it"
        return None

    def observed(self, absorption: np.ndarray) -> np.ndarray:
        """What is left of 1 - F for an observer."""
        absorption = absorption.astype(np.float32, copy=False)
        left = self.continuum.removed(absorption) if self.settings.continuum == "fitted" else absorption
        if not (flagged := np.isnan(left)).any():
            return left
        # A flagged channel gets the sightline's mean and some noise, so that flags never pass for a quieter telescope.
        starts = np.array([zlib.crc32(row) for row in np.ascontiguousarray(absorption)]) % _FILLER_STARTS
        noise = np.lib.stride_tricks.sliding_window_view(self._filler, left.shape[1])[starts]
        filler = np.nanmean(left, axis=1, keepdims=True) + noise * np.resize(self.instrument.noise_rms, left.shape)
        return np.where(flagged, filler, left)

    @cached_property
    def _filler(self) -> np.ndarray:
        return np.random.RandomState(0).standard_normal(_FILLER_STARTS + self.recipe.channels).astype(np.float32)

    def noise_ratios(self, rows: int) -> np.ndarray:
        """Each sightline's noise over the mean of all sources, (rows, 1)."""
        sigma = np.atleast_2d(self.instrument.noise_rms).mean(axis=1)
        return np.resize(sigma / sigma.mean(), rows)[:, None]

    def levelled(self, absorption: np.ndarray) -> np.ndarray:
        """Scaled so that the sightlines of all sources have the same noise."""
        return absorption / self.noise_ratios(len(absorption)) if self.recipe.sources else absorption

    def pure_noise(self) -> np.ndarray:
        return self.observed(self.instrument.observe(np.zeros((_NOISE_ROWS, self.recipe.channels)), _NOISE_SEED))

    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        groups, channels = np.array(observations, ndmin=3, copy=None), self.recipe.channels
        if groups.shape[2] != channels:
            raise InputError(f"the model takes 1 - F as (sightlines, {channels}), not {observations.shape[-2:]}")
        self.check_rows(groups.shape[1])
        return {NOISY: self.without_continuum(groups.reshape(-1, channels))}, groups.shape[1]

    def without_continuum(self, rows: np.ndarray) -> np.ndarray:
        """A float32 copy of a user's 1 - F, whose continuum is divided out unless it is known."""
        return self.continuum.normalised(rows) if self.settings.continuum == "fitted" else rows.astype(np.float32)

    def in_front(self, batch: Batch) -> np.ndarray:
        """The batch's 1 - F, with NaN for what the model leaves out."""
        return batch[NOISY]

    def fit(self, loader: Loader, training: Training) -> None:
        pass

    @abstractmethod
    def _features(self, batch: Batch) -> np.ndarray:
        """Of each sightline."""


class EachSightline(SightlineEncoder):
    """For a learner that takes any number of sightlines. An observation's features are theirs, end to end."""

    @property
    def observation_rows(self) -> int:
        return min(self.recipe.group_size, MOST_SIGHTLINES)

    def scored_rows(self, data: Dataset) -> int:
        return data.group_size

    def check_rows(self, rows: int) -> None:
        if not 1 <= rows <= MOST_SIGHTLINES:
            raise InputError(
                f"an observation has 1 to {MOST_SIGHTLINES} sightlines, not {rows}; choose some with --first"
            )

    def encode(self, batch: Batch, rows: int) -> np.ndarray:
        features = self._features(batch)
        return features.reshape(-1, rows * features.shape[1])


class MeanSettings(SightlineSettings):
    sightlines: Size | None = None  # in an observation; by default a group


class MeanOfSightlines(SightlineEncoder):
    """As in Patil et al.: an observation's features are the mean over a fixed number of sightlines."""

    settings: MeanSettings

    @property
    def observation_rows(self) -> int:
        return self.settings.sightlines or self.recipe.group_size

    def encode(self, batch: Batch, rows: int) -> np.ndarray:
        features = self._features(batch)
        return features.reshape(-1, rows, features.shape[1]).mean(axis=1)


class TreeFeatureSettings(MeanSettings):
    mean_flux: bool = False  # adds the mean of 1 - F, to show what that is worth


class TreeFeatures(MeanOfSightlines):
    """What methods B1 to B3 give to XGBoost."""

    settings: TreeFeatureSettings

    def fit(self, loader: Loader, training: Training) -> None:
        if self.settings.mean_flux and self.settings.continuum == "fitted":
            say("mean_flux adds nothing, since a fitted continuum takes the mean away; it needs --continuum known.")

    @abstractmethod
    def _of_observed(self, absorption: np.ndarray) -> np.ndarray:
        """The method's features of each sightline, from what `observed` leaves of it."""

    def _features(self, batch: Batch) -> np.ndarray:
        absorption = self.observed(batch[NOISY])
        features = self._of_observed(absorption)
        return np.c_[features, absorption.mean(axis=1)] if self.settings.mean_flux else features


class MeanPower(TreeFeatures):
    """Method B1: the mean k P(k)."""

    def _of_observed(self, absorption: np.ndarray) -> np.ndarray:
        return self.instrument.summaries(absorption)[0]


class PowerAndNoiseSettings(MeanSettings):
    bins: Size = 6  # as in the authors' code


class PowerAndNoise(MeanOfSightlines):
    """Methods A1 and A2: the mean noisy power, then the clean one, which only training has; in units of the noise's."""

    settings: PowerAndNoiseSettings

    def arrays(self) -> list[str]:
        return [NOISY, CLEAN]

    def _power(self, absorption: np.ndarray) -> np.ndarray:
        power, _ = self.instrument.summaries(self.observed(absorption))
        return power[:, : self.settings.bins]

    def fit(self, loader: Loader, training: Training) -> None:
        power = self._power(self.pure_noise()).astype(float)
        self.state = {"noise_power": power.mean(axis=0), "noise_scatter": power.std(axis=0) / power.mean(axis=0)}

    def _features(self, batch: Batch) -> np.ndarray:
        noisy = self._power(batch[NOISY]) / self.state["noise_power"]
        clean = self._power(batch[CLEAN]) / self.state["noise_power"] if CLEAN in batch else 0 * noisy
        return np.hstack([noisy, clean])

    def encode(self, batch: Batch, rows: int) -> np.ndarray:
        """With a third part: the variance of the mean power of pure noise."""
        means = super().encode(batch, rows)
        return np.hstack([means, np.tile(self.state["noise_scatter"] ** 2 / rows, (len(means), 1))])
