"""The paper's protocol, once through with one seed: its box, its grid of models, its fits and its mock observations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastsim.probes.forest.instrument import ForestInstrument
from fastsim.probes.forest.recipe import IGM_PARAMETERS, ForestRecipe
from fastsim.probes.loading import load_recipe
from fastsim.run.generate import generate
from fastsim.store.dataset import Dataset
from learners.forest.denoising import TRAINING_KEYS
from learners.forest.encoders import MeanOfSightlines
from learners.forest.fresh_noise import CLEAN, NOISY
from learners.forest.inference import TILE
from learners.forest.power_likelihood import PowerLikelihood
from learners.forest.reproduction.published import FIRST_TELESCOPE, TELESCOPES, TEST_POINTS, training_models
from learners.inference import DEFAULT_MODEL
from learners.model import Model
from learners.parts import point_estimate
from learners.workflows.fitting import fit

_ONE_BOX = {"igm.boxes": 1, "igm.test_boxes": 0}
_HARDLY_ANY = 1000  # for held_out_every: the paper trains on all of its grid


@dataclass(frozen=True)
class Budget:
    """By default that of the paper (section 4.1), where it has one."""

    seeds: int = 5
    training_sightlines: int = 200  # the same in each model of the grid
    test_sightlines: int = 800  # at each test point
    mocks: int = 10_000  # that are drawn from those
    likelihood_rows: int = 20_000
    default_rows: int = 300_000
    recipe: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by model


@dataclass(frozen=True)
class Run:
    """A line of the report. A U-Net is trained at the first telescope, by this run or by the one named `unet_of`."""

    name: str
    model: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    unet_of: "Run | None" = None
    telescopes: tuple[str, ...] = tuple(TELESCOPES)


@dataclass
class Trial:
    """Its `number` counts from 0 and is added to the `seed`. Datasets and models stay in `folder` for the next time."""

    folder: Path
    budget: Budget
    number: int
    seed: int
    memory: int | str
    device: str

    def __post_init__(self) -> None:
        self._own_seed, self._own = self.seed + self.number, self.folder / f"seed-{self.seed + self.number}"
        self._models: dict[tuple[str, str], Model] = {}

    def _recipe(self, settings: Mapping[str, Any]) -> ForestRecipe:
        return load_recipe("forest-paper", {"arrays": [CLEAN], **self.budget.recipe, **settings})

    def _in_the_box(self, name: str, rows: int, models: np.ndarray | None, settings: Mapping[str, Any]) -> Dataset:
        params = None if models is None else dict(zip(IGM_PARAMETERS, models.T, strict=True))
        recipe = self._recipe(_ONE_BOX | dict(settings))
        return generate(recipe, self._own / "data" / name, rows, seed=self._own_seed, params=params, quiet=True)

    @cached_property
    def _grid(self) -> Dataset:
        models, each = training_models(), self.budget.training_sightlines
        settings = {"igm.sightlines": each, "held_out_every": _HARDLY_ANY}
        return self._in_the_box("grid", len(models) * each, models, settings)

    def _training_set(self, model: str) -> tuple[Dataset, Path, int]:
        """With the folder for its models, and their seed."""
        if model == DEFAULT_MODEL:
            # As users train it, on many boxes. One fit serves all trials, and no trial's box is among those.
            seed, folder = self.seed + self.budget.seeds, self.folder / "default"
            data = generate(self._recipe({}), folder / "data", self.budget.default_rows, seed=seed, quiet=True)
            return data, folder, seed
        if model in ("a1", "a2"):  # the grid's few groups would give no covariance
            return self._in_the_box("prior", self.budget.likelihood_rows, None, {}), self._own, self._own_seed
        return self._grid, self._own, self._own_seed

    def clean(self, name: str, points: np.ndarray, sightlines: int) -> np.ndarray:
        """1 - F, (points, sightlines, channels), on skewers of the box that no model trains on."""
        data = self._in_the_box(name, 2 * len(points) * sightlines, points, {"held_out_every": 2})
        is_held_out = data["held_out"][:] == 1
        assert (is_held_out.reshape(len(points), -1).sum(axis=1) == sightlines).all()  # not so of 20 points or more
        return data[CLEAN][is_held_out].reshape(len(points), sightlines, -1)

    @cached_property
    def test_spectra(self) -> np.ndarray:
        return self.clean("test", TEST_POINTS, self.budget.test_sightlines)

    def instrument(self, label: str) -> ForestInstrument:
        telescope, hours = TELESCOPES[label]
        return ForestInstrument(self._recipe({"telescope": telescope, "hours": hours}), self._grid["frequency_mhz"])

    def observed(self, clean: np.ndarray, label: str) -> np.ndarray:
        """Spectra, (..., channels), with that telescope's noise."""
        return self.instrument(label).observe(clean.reshape(-1, clean.shape[-1]), self._own_seed).reshape(clean.shape)

    def _unet_settings(self, run: Run, label: str) -> dict[str, Any]:
        """As in the authors' logs: B3 takes the first telescope's U-Net, and B2 one that has seen all three."""
        if run.unet_of or label != FIRST_TELESCOPE:
            return {"reuse": str(self.model(run.unet_of or run, FIRST_TELESCOPE).path)}
        settings = {key: value for key, value in self._asked(run).items() if key in TRAINING_KEYS}
        if run.model == "b2":
            noise = np.array([self.instrument(each).noise_rms.mean() for each in TELESCOPES], float)
            settings.setdefault("noise_factors", (noise / noise[0]).round(3).tolist())
        return settings

    def _asked(self, run: Run) -> dict[str, Any]:
        return {"continuum": "known", **self.budget.settings.get(run.model, {}), **run.settings}

    def model(self, run: Run, label: str) -> Model:
        if (run.name, label) not in self._models:
            (telescope, hours), (data, folder, seed) = TELESCOPES[label], self._training_set(run.model)
            settings = {key: value for key, value in self._asked(run).items() if key not in TRAINING_KEYS}
            settings |= {"telescope": telescope, "hours": hours}
            if run.model in ("b2", "b3"):
                settings |= self._unet_settings(run, label)
            path = folder / "models" / f"{label} {run.name}".replace(",", "").replace(" ", "-")
            options: dict[str, Any] = {"memory": self.memory, "seed": seed, "device": self.device, "quiet": True}
            self._models[run.name, label] = fit(data, path, run.model, settings=settings, **options)
        return self._models[run.name, label]

    def samples(self, run: Run, label: str) -> np.ndarray:
        """What the paper calls the posterior at each test point, (test points, samples, 2).

        For a likelihood it is a chain on one mock. For the rest it is the estimates from many mocks, which are drawn
        from the test sightlines with replacement.
        """
        model, rng, samples = self.model(run, label), np.random.default_rng(self._own_seed), []
        encoder, learner, rows = model.encoder, model.learner, model.encoder.observation_rows
        for noisy in self.observed(self.test_spectra, label):
            if isinstance(learner, PowerLikelihood):
                samples.append(learner.sample(encoder.encode({NOISY: noisy[:rows]}, rows)[0], self._own_seed))
                continue
            mocks = encoder.encode({NOISY: noisy}, 1)[rng.integers(len(noisy), size=(self.budget.mocks, rows))]
            features = mocks.mean(axis=1) if isinstance(encoder, MeanOfSightlines) else mocks.reshape(len(mocks), -1)
            samples.append(point_estimate(learner.predict(features)))
        return model.prior.unscaled(np.array(samples))

    def posterior_e(self, run: Run, label: str) -> float:
        """Over mocks that share no sightline."""
        model, noisy = self.model(run, label), self.observed(self.test_spectra, label)
        mocks = noisy.reshape(-1, model.encoder.observation_rows, noisy.shape[-1])
        truth = TEST_POINTS.repeat(len(mocks) // len(TEST_POINTS), axis=0)
        return float(TILE * np.exp(model.posterior(mocks, check=False).log_density(truth).mean()))
