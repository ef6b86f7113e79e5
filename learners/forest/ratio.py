"""The default learner for a real telescope: the likelihood of each gas over that of no forest, on a grid.

Each of its networks is a reader (`ratio_reader`) and a head (`ratio_head`). Their log likelihoods are averaged, since
a limit lies in the likelihood's tail, where one network alone depends too much on its seed.
"""

from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.recipes.settings import Settings
from learners.data.examples import Block, Examples
from learners.forest.campaigns import IS_EMPTY, PARAMETERS, split_campaigns
from learners.forest.contrasts import FEATURES
from learners.forest.encoders import MOST_SIGHTLINES
from learners.forest.grid import GasGrid
from learners.forest.grid_posterior import GridPosterior
from learners.forest.ratio_head import campaign_terms, fit_head, gas_coordinates, gas_terms
from learners.forest.ratio_reader import fit_reader, read
from learners.models.mixture import CALIBRATION_ONE_IN
from learners.parts import Learner, NotNegative, Positive, Size, State, Training, settled

_SIGHTLINES_PER_STEP, _STEPS = 180, (300, 5500)
_CALIBRATED_COUNTS = (1, 3, 10, MOST_SIGHTLINES)
_CALIBRATION_CAMPAIGNS = 4000
_POWERS = (0.3, 1.2)  # that calibration may put on the likelihood
# Without a clear forest the likelihood is nearly flat, and the networks' own errors, which add up over sightlines, are
# a large part of its shape. These further powers bring such campaigns on other boxes to their stated coverage.
_QUIET_POWERS = (0.85, 0.78, 0.72, 0.6)
_QUIET_LOG_ODDS, _QUIET_LOG_ODDS_WIDTH = 5, 1.5


class RatioSettings(Settings):
    networks: Size = 3
    width: Size = 128  # this and the next: of the reader
    depth: Size = 3
    steps: Size | None = None
    batch: Size = 256
    learning_rate: Positive = 8e-3
    weight_decay: NotNegative = 0.02


class RatioNetwork(Learner):
    recipe: ForestRecipe
    settings: RatioSettings
    search = {"width": (64, 256), "depth": (2, 5), "learning_rate": (2e-3, 2e-2), "weight_decay": (0.003, 0.1)}

    @cached_property
    def grid(self) -> GasGrid:
        return GasGrid(self.recipe, self.axes)

    @property
    def _group(self) -> int:
        return min(self.recipe.group_size, MOST_SIGHTLINES)

    @cached_property
    def _networks(self) -> list[State]:
        prefixes = (f"{number}." for number in range(self.settings.networks))
        return [{k.removeprefix(p): v for k, v in self.state.items() if k.startswith(p)} for p in prefixes]

    @cached_property
    def _basis(self) -> np.ndarray:
        coordinates = gas_coordinates(self.grid, self.grid.points)
        return np.hstack([term for network in self._networks for term in gas_terms(network, coordinates)]).T.copy()

    def _posterior(self, features: np.ndarray, power: float) -> GridPosterior:
        """From (campaigns, sightlines, FEATURES)."""
        terms = np.hstack([term for each in self._networks for term in campaign_terms(each, read(each, features))])
        return GridPosterior(np.float32(power / len(self._networks)) * terms, self._basis, self.grid, bounded=True)

    def observations(self, block: Block) -> Block:
        features, targets = split_campaigns(block, FEATURES, self._group)[0]
        has_gas = targets[:, IS_EMPTY] == 0
        return features[has_gas].reshape(has_gas.sum(), -1), targets[has_gas, PARAMETERS]

    def _best_power(self, features: np.ndarray, targets: np.ndarray) -> float:
        """The power of the likelihood that gives these campaigns' own gas the most density."""
        from scipy.optimize import minimize_scalar

        has_gas = np.flatnonzero(targets[:, IS_EMPTY] == 0)
        has_gas = has_gas[:: len(has_gas) // _CALIBRATION_CAMPAIGNS + 1]
        if not len(has_gas):
            return 1.0
        posterior, truth = self._posterior(features[has_gas], 1), targets[has_gas, PARAMETERS]

        def surprise(power: float) -> float:
            tempered = replace(posterior, coefficients=np.float32(power) * posterior.coefficients)
            return -tempered.log_density_nearby(truth).mean()

        return minimize_scalar(surprise, bounds=_POWERS, options={"xatol": 0.02}).x

    def _calibrate(self, block: Block) -> None:
        groups, tiles = split_campaigns(block, FEATURES, self._group)
        counts = np.unique(np.minimum(_CALIBRATED_COUNTS, (tiles if len(tiles[0]) else groups)[0].shape[1]))
        kinds = (tiles if count > self._group else groups for count in counts)
        powers = [self._best_power(values[:, :n], targets) for n, (values, targets) in zip(counts, kinds, strict=True)]
        quiet_powers = np.interp(counts, _CALIBRATED_COUNTS, _QUIET_POWERS)
        self.state |= {"counts": counts, "powers": np.array(powers), "quiet_powers": quiet_powers}

    def _fit_network(self, examples: Examples, training: Training, number: int) -> State:
        from learners.models.training import Schedule

        def stage(name: str) -> Training:
            seed = int(np.random.default_rng([training.seed, number]).integers(2**32))
            label = f"Training {name} {number + 1} of {self.settings.networks}"
            return replace(
                training, seed=seed, checkpoint=training.checkpoint.with_suffix(f".{name}{number}"), label=label
            )

        settings = self.settings
        schedule = Schedule(settled(settings.steps), settings.learning_rate, settings.weight_decay)
        network = fit_reader(examples, settings.width, settings.depth, schedule, stage("reader"))
        with closing(Examples(training.checkpoint.parent, training.memory_bytes)) as readings:
            for features, targets in examples.blocks(max(1, examples.block_rows // 16)):
                each = read(network, features.reshape(len(features), -1, FEATURES))
                readings.append(each.reshape(len(each), -1), targets)
            return network | fit_head(
                readings, each.shape[2], self._group, self.grid, settings.batch, schedule, stage("head")
            )

    def fit(self, examples: Examples, training: Training) -> None:
        steps = len(examples) * examples.features // FEATURES // _SIGHTLINES_PER_STEP
        self.settle(steps=int(np.clip(steps, *_STEPS)))
        aside, examples = examples.set_aside(CALIBRATION_ONE_IN)
        for number in range(self.settings.networks):
            self.state |= {f"{number}.{k}": v for k, v in self._fit_network(examples, training, number).items()}
        self._calibrate(aside)

    def predict(self, features: np.ndarray) -> GridPosterior:
        each = features.astype(np.float32).reshape(len(features), -1, FEATURES)
        logs = np.log(each.shape[1]), np.log(self.state["counts"])
        posterior = self._posterior(each, np.interp(*logs, self.state["powers"]))
        is_quiet = expit((_QUIET_LOG_ODDS - posterior.log_bayes_factor) / _QUIET_LOG_ODDS_WIDTH)
        powers = 1 - is_quiet * (1 - np.interp(*logs, self.state["quiet_powers"]))
        return replace(posterior, coefficients=powers[:, None].astype(np.float32) * posterior.coefficients)
