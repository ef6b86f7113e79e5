"""The default learner for a real telescope: a likelihood that is learnt for one sightline and summed over a campaign.

Gas is a point phi(x_hi, log_fx) in a few learnt dimensions, where a sightline's likelihood is a Gaussian. Sightlines
multiply, and a last network widens and shifts their product for the faults and the model error that they share. It is
trained to pick a campaign's own gas from draws of the prior (Hermans et al. 2020), and from no forest at all.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from learners.encoders.contrasts import FEATURES
from learners.encoders.sightlines import MOST_SIGHTLINES
from learners.examples import Block, Examples
from learners.forest.campaigns import EMPTY_SHARE, IS_EMPTY, IS_MERGED, PARAMETERS
from learners.forest.grid import GasGrid
from learners.forest.grid_posterior import GridPosterior
from learners.models.layers import dense, exp, hidden_layers, new_layer, silu, tanh
from learners.models.reader import fit_reader, read
from learners.parts import Learner, State, Training

_TERMS = 8  # dimensions of phi
_WIDTH = 48  # of the networks that follow the reader
_RIVALS = 640  # draws of the prior in each step
_ODDS_SCALE = 3  # so that the term reaches its few e-folds as soon as the others learn
_DETECTION_WEIGHT = 2  # in the loss, since few campaigns are empty
_QUIRK_SHARE = 0.5  # of the empty campaigns
_COUNT_CHANCES = (0.35, 0.15, 0.5)  # that a step has a group's sightlines, one, or any number
_CALIBRATED_COUNTS = (1, 3, 10, MOST_SIGHTLINES)
_CALIBRATION_CAMPAIGNS = 4000
_POWERS = (0.3, 1.2)  # that calibration tries on the likelihood
_COLDEST_K = 14  # unheated gas at z = 6


def _add_shared_quirks(readings: np.ndarray, empty: np.ndarray, rng: np.random.Generator) -> None:
    """In some of the `empty` campaigns, give every sightline part of what is peculiar to the first.

    This stands for faults that were not simulated. Without it, 50 sightlines that are all slightly unlike any noise in
    training would be a detection, though they are no more like a forest.
    """
    rows = empty[rng.random(len(empty)) < _QUIRK_SHARE]
    mean, angle = readings[rows].mean(axis=1, keepdims=True), np.pi / 2 * rng.random((len(rows), 1, 1))
    own = readings[rows] - mean
    readings[rows] = mean + np.sin(angle) * own[:, :1] + np.cos(angle) * own


class RatioNetwork(Learner):
    defaults = {"width": 128, "depth": 3, "steps": None, "batch": 256, "learning_rate": 8e-3, "weight_decay": 0.02}
    search = {"width": (64, 256), "depth": (2, 5), "learning_rate": (2e-3, 2e-2), "weight_decay": (0.003, 0.1)}

    @cached_property
    def grid(self) -> GasGrid:
        return GasGrid(self.recipe, self.axes)

    @property
    def _group(self) -> int:
        return min(self.recipe.group_size, MOST_SIGHTLINES)

    def _coordinates(self, unit: np.ndarray) -> np.ndarray:
        """Of gas, (n, 6), each of order 1: the parameters, and what absorption follows more simply than those."""
        (x_hi, log_fx), cold = self.grid.parameters(unit).T, _COLDEST_K / self.grid.temperature_k(unit)
        log_x = np.log(x_hi + 0.02)
        depth = np.logaddexp(0.5 * log_x + np.log(cold), -4)
        each = 3 * x_hi - 1.5, 0.7 * log_fx + 1, log_x + 1, 3 * np.sqrt(cold) - 1.5, 3 * cold - 1, 0.7 * depth + 1.5
        return np.stack(each, axis=1).astype(np.float32)

    @cached_property
    def _point_coordinates(self) -> np.ndarray:
        return self._coordinates(self.grid.points)

    def _basis(self, weights: Mapping[str, Any], coordinates: Any) -> tuple[Any, Any]:
        """What a centre times its precision, and a precision, multiply to give ln likelihood against no forest."""
        phi = dense(weights, "gas.last", hidden_layers(weights, "gas", coordinates))
        return phi - weights["empty"], (weights["empty"] ** 2 - phi**2) / 2

    def _gaussians(self, weights: Mapping[str, Any], readings: Any) -> tuple[Any, Any, Any]:
        """From (campaigns, sightlines, readings): centre times precision, and precision, both (campaigns, _TERMS); and
        a term for the odds of any forest, (campaigns, 1)."""
        hidden = hidden_layers(weights, "each", readings)
        out, count = dense(weights, "each.last", hidden), readings.shape[1]
        each = exp(out[..., _TERMS:].clip(-12, 8) - 1)
        precision = each.sum(1)
        centre = (each * out[..., :_TERMS]).sum(1) / precision
        pooled = dense(weights, "shared.first", hidden.mean(1)) + dense(weights, "shared.centre", tanh(centre / 3))
        shared = dense(weights, "shared.last", silu(pooled + np.log(count / 10).item() * weights["shared.count"]))
        shared_share = 1 - 1 / count
        precision = precision / (1 + shared_share * precision * exp(shared[:, _TERMS:-1].clip(-12, 8) - 3))
        return (centre + shared_share * shared[:, :_TERMS]) * precision, precision, _ODDS_SCALE * shared[:, -1:]

    def _loss(self, weights: Mapping[str, Any], readings: Any, is_empty: Any, coordinates: Any) -> Any:
        """`coordinates` has each campaign's own gas, then the rivals."""
        from torch.nn.functional import binary_cross_entropy_with_logits

        pull, precision, offset = self._gaussians(weights, readings)
        (linear, square), n = self._basis(weights, coordinates), len(readings)
        own = (pull * linear[:n] + precision * square[:n]).sum(1)
        rivals = (pull @ linear[n:].T + precision @ square[n:].T).logsumexp(1)
        log_odds = rivals + offset[:, 0] + np.log((1 - EMPTY_SHARE) / EMPTY_SHARE / _RIVALS).item()
        wrong_gas = ((own.logaddexp(rivals) - own) * (1 - is_empty)).mean()
        return wrong_gas + _DETECTION_WEIGHT * binary_cross_entropy_with_logits(log_odds, 1 - is_empty)

    def _new_weights(self, rng: np.random.Generator, readings: int) -> State:
        shapes = {
            "each.first": (readings, _WIDTH, 0.5),
            "each.hidden0": (_WIDTH, _WIDTH, 1),
            "each.last": (_WIDTH, 2 * _TERMS, 0.3),
            "shared.first": (_WIDTH, _WIDTH, 1),
            "shared.centre": (_TERMS, _WIDTH, 1),
            "shared.last": (_WIDTH, 2 * _TERMS + 1, 0.1),
            "gas.first": (self._point_coordinates.shape[1], _WIDTH, 1),
            "gas.hidden0": (_WIDTH, _WIDTH, 1),
            "gas.last": (_WIDTH, _TERMS, 2),
        }
        weights = {"empty": np.zeros(_TERMS, np.float32), "shared.count": np.zeros(_WIDTH, np.float32)}
        for layer, (inputs, outputs, gain) in shapes.items():
            weights |= new_layer(rng, layer, inputs, outputs, gain)
        return weights

    def _split(self, block: Block, width: int) -> tuple[Block, Block]:
        """The block's single groups and its merged tiles: values, (campaigns, sightlines, width), and targets."""
        values = block[0].reshape(len(block[0]), -1, width)
        targets = block[1].reshape(*values.shape[:2], -1)
        merged = targets[:, 0, IS_MERGED] == 1
        groups = values[~merged].reshape(-1, self._group, width), targets[~merged, :: self._group]
        return (groups[0], groups[1].reshape(-1, targets.shape[2])), (values[merged], targets[merged, 0])

    def observations(self, block: Block) -> Block:
        features, targets = self._split(block, FEATURES)[0]
        has_gas = targets[:, IS_EMPTY] == 0
        return features[has_gas].reshape(has_gas.sum(), -1), targets[has_gas, PARAMETERS]

    def _batches(self, examples: Examples, width: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        """Each batch has its own number of sightlines."""
        edges, batch = self.grid.prior.cumsum(), self.settings["batch"]
        for block in examples.batches(examples.block_rows, rng):
            groups, tiles = self._split(block, width)
            kinds = [(*kind, self._coordinates(kind[1][:, PARAMETERS])) for kind in (groups, tiles) if len(kind[0])]
            most = kinds[-1][0].shape[1]
            for _ in range(-(-block[0].size // (width * self._group * batch))):
                count = rng.choice([self._group, 1, round((most + 0.5) ** rng.random())], p=_COUNT_CHANCES)
                values, targets, coordinates = kinds[-1 if count > self._group else 0]
                rows = rng.integers(len(values), size=int(batch * min(1, (self._group / count) ** 0.5)) + 1)
                cells = edges.searchsorted(edges[-1] * (np.arange(_RIVALS) + rng.random(_RIVALS)) / _RIVALS)
                rivals = self._point_coordinates[self.grid.owner[cells]]
                chosen = values[rows[:, None], rng.permutation(values.shape[1])[:count]]
                _add_shared_quirks(chosen, np.flatnonzero(targets[rows, IS_EMPTY]), rng)
                yield chosen, targets[rows, IS_EMPTY], np.vstack([coordinates[rows], rivals])

    def _posterior(self, readings: np.ndarray, power: float) -> GridPosterior:
        basis = np.c_[*self._basis(self.state, self._point_coordinates), np.ones(len(self.grid.points), np.float32)].T
        coefficients = np.float32(power) * np.hstack(self._gaussians(self.state, readings))
        return GridPosterior(coefficients, basis.copy(), self.grid, bounded=True)

    def _best_power(self, readings: np.ndarray, targets: np.ndarray) -> float:
        """The power of the likelihood that gives these campaigns' own gas the most density."""
        from scipy.optimize import minimize_scalar

        has_gas = np.flatnonzero(targets[:, IS_EMPTY] == 0)
        has_gas = has_gas[:: len(has_gas) // _CALIBRATION_CAMPAIGNS + 1]
        if not len(has_gas):
            return 1.0
        posterior, truth = self._posterior(readings[has_gas], 1), targets[has_gas, PARAMETERS]

        def surprise(power: float) -> float:
            return (
                -replace(posterior, coefficients=np.float32(power) * posterior.coefficients).log_density(truth).mean()
            )

        return minimize_scalar(surprise, bounds=_POWERS, options={"xatol": 0.02}).x

    def _calibrate(self, block: Block, width: int) -> None:
        groups, tiles = self._split(block, width)
        counts = np.unique(np.minimum(_CALIBRATED_COUNTS, (tiles if len(tiles[0]) else groups)[0].shape[1]))
        kinds = (tiles if count > self._group else groups for count in counts)
        powers = [self._best_power(values[:, :n], targets) for n, (values, targets) in zip(counts, kinds, strict=True)]
        self.state |= {"counts": counts, "powers": np.array(powers)}

    def fit(self, examples: Examples, training: Training) -> None:
        from learners.descent import descend

        sightlines = len(examples) * examples.features // FEATURES
        self.settings["steps"] = self.settings["steps"] or int(np.clip(sightlines // 150, 300, 8000))
        aside = examples.run * max(1, len(examples) // examples.run // 10)
        self.state = fit_reader(examples.part(aside, len(examples)), self.settings, training)
        with closing(Examples(training.checkpoint.parent, training.memory_bytes)) as readings:
            for features, targets in examples.blocks(max(1, examples.block_rows // 16)):
                each = read(self.state, features.reshape(len(features), -1, FEATURES))
                readings.append(each.reshape(len(each), -1), targets)
            width, rng = each.shape[2], np.random.default_rng(training.seed)
            batches = partial(self._batches, readings.part(aside, len(readings)), width)
            self.state |= descend(self._new_weights(rng, width), self._loss, batches, self.settings, training)
            self._calibrate(readings.read(0, min(aside, readings.block_rows)), width)

    def predict(self, features: np.ndarray) -> GridPosterior:
        readings = read(self.state, features.astype(np.float32).reshape(len(features), -1, FEATURES))
        power = np.interp(np.log(readings.shape[1]), np.log(self.state["counts"]), self.state["powers"])
        return self._posterior(readings, power)
