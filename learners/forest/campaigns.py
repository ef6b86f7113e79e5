"""Training campaigns for the realistic instrument: a dataset's clean sightlines, observed many times over.

An example is a *tile*: groups that are neighbours in the prior, with about 50 sightlines between them. Most often each
group is a campaign of its own. Otherwise the whole tile is one, under its mean parameters, which teaches a model more
sightlines than a group has.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from fastsim.store.computing import RowMaker
from learners.data.examples import Block
from learners.data.loader import Loader
from learners.forest.encoders import MOST_SIGHTLINES, SightlineEncoder
from learners.forest.fresh_noise import CLEAN
from learners.forest.grid import GasGrid
from learners.parts import Training

# From clean sightlines, a seed, the sightlines in a campaign and which are troubled, to each one's features.
Observer = Callable[[np.ndarray, int, int, np.ndarray], np.ndarray]

# A sightline's targets: these columns, then its free parameters.
IS_MERGED, IS_EMPTY, LABELS, PARAMETERS = 0, 1, slice(2, 8), slice(8, None)
EMPTY_SHARE = 0.14  # of the campaigns have no forest at all, which a detection is judged against
_EMPTY_AND_TROUBLED = 0.09  # so that a detection must beat the worst of telescopes, not only the usual ones
_WANTED_SIGHTLINES = 1_200_000  # more gain little
_PASSES_PER_MERGED, _MOST_MERGED = 3, 5
_FEWEST_TILES = 16
_WINDOW_GROUPS = 20_000  # among which neighbours are sought
_BLOCK_VALUES = 2**20
_MOST_READ_BYTES = 2**28
_ABSORPTION_SCATTER = 1.15  # rms of ln absorption between groups, over igm.model_scatter
# The clean mean, rms, rms step and deepest dip at which a label turns logarithmic, in units of the noise.
_LABEL_SIGMAS = np.array([0.15, 0.15, 0.05, 1.0])
_ABSORBING = 0.15  # of a sightline's rms depth, above which a channel counts as absorbing
_ABSORBING_WHEN_EMPTY = 0.5  # the middle of its range, since without a forest that share means nothing
_ABSORPTION_K = 0.17  # optical depth times temperature of neutral gas at z = 6


def _tiles(truth: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """(tiles, size) of `groups`, by halving them again and again along the parameter that spreads most."""
    count = len(groups) // size
    if count == 1:
        return groups[None, :size]
    spread = np.ptp(truth[groups], axis=0) * np.arange(1, truth.shape[1] + 1)  # log_fx matters more than x_hi
    order = groups[np.argsort(truth[groups, spread.argmax()], kind="stable")]
    return np.vstack([_tiles(truth, half, size) for half in np.split(order, [count // 2 * size])])


def _descriptions(clean: np.ndarray, sigma: float) -> np.ndarray:
    """Of each clean sightline: the sizes of _LABEL_SIGMAS in those units, and the share of it that absorbs."""
    mean, steps = clean.mean(axis=1), clean[:, 2:] - clean[:, :-2]
    rms = np.sqrt((np.vecdot(clean, clean) / clean.shape[1] - mean**2).clip(0))
    sizes = np.c_[mean, rms, np.sqrt(np.vecdot(steps, steps) / clean.shape[1]), clean.max(axis=1)]
    return np.c_[sizes / (sigma * _LABEL_SIGMAS), (clean > _ABSORBING * np.hypot(mean, rms)[:, None]).mean(axis=1)]


def split_campaigns(block: Block, width: int, group: int) -> tuple[Block, Block]:
    """A block's single groups and its merged tiles: each as values, (campaigns, sightlines, width), and targets."""
    values = block[0].reshape(len(block[0]), -1, width)
    targets = block[1].reshape(*values.shape[:2], -1)
    merged = targets[:, 0, IS_MERGED] == 1
    groups = values[~merged].reshape(-1, group, width), targets[~merged, ::group].reshape(-1, targets.shape[2])
    return groups, (values[merged], targets[merged, 0])


class Campaigns:
    """Iterating gives blocks of examples. Each tile's `passes` examples are consecutive."""

    def __init__(self, encoder: SightlineEncoder, observer: Observer, loader: Loader, training: Training) -> None:
        self._encoder, self._observer, self._data, self._training = encoder, observer, loader.data, training
        self._grid, self._sigma = GasGrid(encoder.recipe, encoder.axes), float(encoder.instrument.noise_rms.mean())
        self._group, self._groups = encoder.observation_rows, loader.rows // loader.data.group_size
        groups = round(self._groups * (1 - 1 / encoder.recipe.held_out_every))
        self._tile = min(-(-MOST_SIGHTLINES // self._group), max(groups // _FEWEST_TILES, 1))
        merged = round(_WANTED_SIGHTLINES / _PASSES_PER_MERGED / (groups * self._group))
        self.passes = _PASSES_PER_MERGED * min(max(merged, 1), _MOST_MERGED)
        self.sightlines = groups * self._group * self.passes
        self._rng = np.random.default_rng([self._data.seed, *b"campaigns"])  # noise belongs to the data, not the fit

    def _reader(self, scratch: Path) -> Callable[[np.ndarray], np.ndarray]:
        """From groups' first rows to their clean sightlines, which are computed again if they are not stored."""
        if CLEAN in self._data.array_names:
            return lambda starts: self._data[CLEAN][starts[:, None] + np.arange(self._group)]
        maker = RowMaker.of_folder(self._data.path)
        return lambda starts: maker.computed(CLEAN, starts, self._group, scratch)

    def _tiled(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The training groups' first rows, (tiles, size), and their parameters, in random order."""
        data, windows = self._data, -(-self._groups // _WINDOW_GROUPS)
        for window in range(windows):  # interleaved, so that each spans the prior even if the rows are sorted
            starts = np.arange(window, self._groups, windows) * data.group_size
            starts = self._rng.permutation(starts[data["held_out"][starts] == 0])
            truth = self._encoder.prior.scaled_free(data["params"][starts])
            tiles = self._rng.permutation(_tiles(truth, np.arange(len(starts)), self._tile))
            yield starts[tiles], truth[tiles]

    def _observed(self, clean: np.ndarray, truth: np.ndarray, described: np.ndarray, merge: bool) -> Block:
        """One example of each tile. `clean` is (tiles, sightlines, channels) and `truth` (tiles, groups, free)."""
        (tiles, sightlines, _), rng, igm = clean.shape, self._rng, self._encoder.recipe.igm
        is_merged = np.full(tiles, merge)
        if self._grid.is_discrete:  # nothing is known of the gas between two models, so they cannot be merged
            is_merged &= np.ptp(truth, axis=1).max(axis=1) == 0
        truth = np.where(is_merged[:, None, None], truth.mean(axis=1, keepdims=True), truth)
        # Merging averages away the groups' errors of model. A campaign has one such error, so it is put back.
        scatter = _ABSORPTION_SCATTER * igm.model_scatter * np.sqrt(1 - 1 / self._tile) * (not igm.source)
        chance = rng.random((tiles,))
        is_empty, is_troubled = chance < EMPTY_SHARE, chance < _EMPTY_AND_TROUBLED
        depth = (np.exp(scatter * is_merged * rng.standard_normal(tiles)) * ~is_empty)[:, None, None]
        features = self._observer(
            (clean * depth.astype(np.float32)).reshape(tiles * sightlines, -1),
            int(rng.integers(2**63)),
            sightlines if merge else self._group,
            is_troubled.repeat(sightlines),
        )
        kelvin = self._grid.temperature_k(truth.reshape(-1, truth.shape[2])).repeat(self._group).reshape(tiles, -1, 1)
        sizes = np.concatenate([described[..., :-1], _ABSORPTION_K / kelvin / self._sigma], axis=2)
        kinds = np.broadcast_to(np.c_[is_merged, is_empty][:, None], (tiles, sightlines, 2))
        absorbing = np.where(is_empty[:, None, None], _ABSORBING_WHEN_EMPTY, described[..., -1:])
        targets = kinds, np.arcsinh(sizes * depth), absorbing, truth.repeat(self._group, axis=1)
        return features.reshape(tiles, -1), np.concatenate(targets, axis=2).reshape(tiles, -1)

    def _examples(self, clean: np.ndarray, truth: np.ndarray) -> Block:
        described = _descriptions(clean.reshape(-1, clean.shape[2]), self._sigma).reshape(*clean.shape[:2], -1)
        each = [self._observed(clean, truth, described, turn % _PASSES_PER_MERGED == 0) for turn in range(self.passes)]
        features, targets = (np.stack(part, axis=1) for part in zip(*each, strict=True))
        return features.reshape(-1, features.shape[2]), targets.reshape(-1, targets.shape[2])

    def __iter__(self) -> Iterator[Block]:
        tile_values = self._tile * self._group * self._encoder.recipe.channels
        read = max(1, min(self._training.memory_bytes // 4, _MOST_READ_BYTES) // (4 * tile_values))
        step = max(1, _BLOCK_VALUES // tile_values)
        with tempfile.TemporaryDirectory() as scratch:
            clean_rows = self._reader(Path(scratch))
            for starts, truth in self._tiled():
                for first in range(0, len(starts), read):
                    some, their_truth = starts[first : first + read], truth[first : first + read]
                    clean = clean_rows(some.ravel()).reshape(len(some), self._tile * self._group, -1)
                    for i in range(0, len(some), step):
                        yield self._examples(clean[i : i + step], their_truth[i : i + step])
