"""The second network of `ratio`: a likelihood that is learnt for one sightline and multiplied over a campaign.

Gas is a point phi(x_hi, log_fx) in a few learnt dimensions, where a sightline's likelihood is a Gaussian. Sightlines
multiply, and a last part widens and shifts their product for the faults and the model error that they share. It is
trained to pick a campaign's own gas from draws of the prior (Hermans et al. 2020), and from no forest at all.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from learners.data.examples import Examples
from learners.forest.campaigns import EMPTY_SHARE, IS_EMPTY, PARAMETERS, split_campaigns
from learners.forest.grid import GasGrid
from learners.forest.sightline_counts import USUAL_SIGHTLINES, CountChances
from learners.models.layers import Values, Weights, dense, exp, hidden_layers, new_layer, silu, tanh
from learners.parts import State, Training

if TYPE_CHECKING:
    from learners.models.training import Schedule

_TERMS = 8  # dimensions of phi
_WIDTH = 48
_RIVALS = 640  # draws of the prior in each step
_ODDS_SCALE = 3  # so that the term for the odds reaches its few e-folds as soon as the others learn
_DETECTION_WEIGHT = 2  # in the loss, since few campaigns are empty
_QUIRK_SHARE = 0.5  # of the empty campaigns
_COUNT_CHANCES = CountChances(group=0.35, one=0.15, any_number=0.5)
_COLDEST_K = 14  # unheated gas at z = 6
_MOST_COLD = 2  # times that, as a coordinate: a user's gas may be far colder
_LEAST_X_HI, _LEAST_LOG_DEPTH = 0.02, -4  # below these no telescope tells one gas from another
_LOG_LIMITS = (-12, 8)  # of a precision, so that float32 holds it
# Training starts with each sightline this imprecise, and with this little shared between them.
_FIRST_LOG_PRECISION, _FIRST_LOG_SHARED = -1, -3
_CENTRE_SCALE = 3


def gas_coordinates(grid: GasGrid, places: np.ndarray) -> np.ndarray:
    """(n, coordinates) of scaled places: the parameters, and what absorption follows more simply than those.

    The factors and offsets only bring each to a mean near 0 and an rms near 1 over the default prior.
    """
    x_hi, cold = grid.x_hi(places), _COLDEST_K / grid.temperature_k(places)
    log_x = np.log(x_hi + _LEAST_X_HI)
    log_depth = np.logaddexp(0.5 * log_x + np.log(cold), _LEAST_LOG_DEPTH)
    if grid.has_igm_parameters:
        _, log_fx = grid.prior.all_parameters(places).T
        others = [0.7 * log_fx + 1]
    else:
        others, cold = list(3 * places.T - 1.5), cold.clip(max=_MOST_COLD)
    each = 3 * x_hi - 1.5, *others, log_x + 1, 3 * np.sqrt(cold) - 1.5, 3 * cold - 1, 0.7 * log_depth + 1.5
    return np.stack(each, axis=1).astype(np.float32)


def gas_terms(weights: Weights, coordinates: Values) -> tuple[Values, Values, Values]:
    """What each of `campaign_terms` multiplies, to sum to ln of the likelihood over that of no forest."""
    phi = dense(weights, "gas.last", hidden_layers(weights, "gas", coordinates))
    return phi - weights["empty"], (weights["empty"] ** 2 - phi**2) / 2, 1 + 0 * phi[:, :1]


def campaign_terms(weights: Weights, readings: Values) -> tuple[Values, Values, Values]:
    """From (campaigns, sightlines, readings): centre times precision, and precision, both (campaigns, _TERMS); and a
    term for the odds of any forest, (campaigns, 1)."""
    hidden, count = hidden_layers(weights, "each", readings), readings.shape[1]
    out = dense(weights, "each.last", hidden)
    each = exp(out[..., _TERMS:].clip(*_LOG_LIMITS) + _FIRST_LOG_PRECISION)
    precision = each.sum(1)
    centre = (each * out[..., :_TERMS]).sum(1) / precision
    pooled = dense(weights, "shared.first", hidden.mean(1)) + dense(
        weights, "shared.centre", tanh(centre / _CENTRE_SCALE)
    )
    shared = dense(
        weights, "shared.last", silu(pooled + np.log(count / USUAL_SIGHTLINES).item() * weights["shared.count"])
    )
    shared_share = 1 - 1 / count
    precision = precision / (
        1 + shared_share * precision * exp(shared[:, _TERMS:-1].clip(*_LOG_LIMITS) + _FIRST_LOG_SHARED)
    )
    return (centre + shared_share * shared[:, :_TERMS]) * precision, precision, _ODDS_SCALE * shared[:, -1:]


def _loss(weights: Weights, readings: Values, is_empty: Values, coordinates: Values) -> Values:
    """`coordinates` has each campaign's own gas, then the rivals."""
    import torch

    campaigns, gas = torch.cat(campaign_terms(weights, readings), 1), torch.cat(gas_terms(weights, coordinates), 1)
    own, rivals = (campaigns * gas[: len(readings)]).sum(1), (campaigns @ gas[len(readings) :].T).logsumexp(1)
    log_odds = rivals + np.log((1 - EMPTY_SHARE) / EMPTY_SHARE / _RIVALS).item()
    wrong_gas = ((own.logaddexp(rivals) - own) * (1 - is_empty)).mean()
    return wrong_gas + _DETECTION_WEIGHT * torch.nn.functional.binary_cross_entropy_with_logits(log_odds, 1 - is_empty)


def _new_weights(rng: np.random.Generator, readings: int, coordinates: int) -> State:
    shapes = {  # inputs, outputs, and the gain that it starts with
        "each.first": (readings, _WIDTH, 0.5),
        "each.hidden0": (_WIDTH, _WIDTH, 1),
        "each.last": (_WIDTH, 2 * _TERMS, 0.3),
        "shared.first": (_WIDTH, _WIDTH, 1),
        "shared.centre": (_TERMS, _WIDTH, 1),
        "shared.last": (_WIDTH, 2 * _TERMS + 1, 0.1),
        "gas.first": (coordinates, _WIDTH, 1),
        "gas.hidden0": (_WIDTH, _WIDTH, 1),
        "gas.last": (_WIDTH, _TERMS, 2),
    }
    weights: State = {"empty": np.zeros(_TERMS, np.float32), "shared.count": np.zeros(_WIDTH, np.float32)}
    for layer, (inputs, outputs, gain) in shapes.items():
        weights |= new_layer(rng, layer, inputs, outputs, gain)
    return weights


def _add_shared_quirks(readings: np.ndarray, empty: np.ndarray, rng: np.random.Generator) -> None:
    """In some of the `empty` campaigns, give every sightline part of what is peculiar to the first.

    This stands for faults that were not simulated. Without it, 50 sightlines that are all slightly unlike any noise in
    training would be a detection, though they are no more like a forest.
    """
    rows = empty[rng.random(len(empty)) < _QUIRK_SHARE]
    mean, angle = readings[rows].mean(axis=1, keepdims=True), np.pi / 2 * rng.random((len(rows), 1, 1))
    own = readings[rows] - mean
    readings[rows] = mean + np.sin(angle) * own[:, :1] + np.cos(angle) * own


def fit_head(
    readings: Examples, width: int, group: int, grid: GasGrid, batch: int, schedule: "Schedule", training: Training
) -> State:
    """Its weights, from tiles with `width` readings for each sightline and `group` sightlines in each group."""
    from learners.models.training import trained_weights

    edges, points = grid.cell_prior.cumsum(), gas_coordinates(grid, grid.points)

    def batches(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, ...]]:
        """Each has its own number of sightlines."""
        for block in readings.batches(readings.block_rows, rng):
            kinds = [kind for kind in split_campaigns(block, width, group) if len(kind[0])]
            own_gas, most = [gas_coordinates(grid, kind[1][:, PARAMETERS]) for kind in kinds], kinds[-1][0].shape[1]
            for _ in range(-(-block[0].size // (width * group * batch))):
                count = _COUNT_CHANCES.draw(rng, group, most)
                (values, targets), gas = (kinds[-1], own_gas[-1]) if count > group else (kinds[0], own_gas[0])
                rows = rng.integers(len(values), size=int(batch * min(1, (group / count) ** 0.5)) + 1)
                chosen = values[rows[:, None], rng.permutation(values.shape[1])[:count]]
                _add_shared_quirks(chosen, np.flatnonzero(targets[rows, IS_EMPTY]), rng)
                cells = edges.searchsorted(edges[-1] * (np.arange(_RIVALS) + rng.random(_RIVALS)) / _RIVALS)
                yield chosen, targets[rows, IS_EMPTY], np.vstack([gas[rows], points[grid.owner[cells]]])

    weights = _new_weights(np.random.default_rng(training.seed), width, points.shape[1])
    return trained_weights(weights, _loss, batches, schedule, training)
