"""Methods B2 and B3 of Patil et al.: features from a U-Net that is trained to denoise sightlines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field

from fastsim.errors import InputError
from fastsim.probes.forest.summaries import ForestSummaries
from fastsim.progress import say
from fastsim.recipes.settings import AnyCase
from learners.data.loader import Loader
from learners.forest.encoders import TreeFeatures, TreeFeatureSettings
from learners.forest.fresh_noise import CLEAN, NOISY, FreshNoiseLoader
from learners.forest.unet import CHANNELS_PER_POSITION, Network, UNet, for_prediction
from learners.loading import load
from learners.models.devices import choose_device
from learners.models.optimisers import AdamW
from learners.models.training import Schedule, as_arrays, train
from learners.parts import Positive, Size, Training, settled


@dataclass(frozen=True)
class _Preset:
    width: int
    steps: int
    learning_rate: float
    dropout: float
    is_as_published: bool  # F itself as input and output, and a constant learning rate


_PRESETS = {
    "slim": _Preset(width=8, steps=3000, learning_rate=6e-3, dropout=0.0, is_as_published=False),
    "paper": _Preset(width=64, steps=49_600, learning_rate=1e-4, dropout=0.2, is_as_published=True),  # 15 epochs
}
_SCALE, _ZERO = "unit", "zero"  # in the state: the network sees (1 - F - zero) / scale
TRAINING_KEYS = ("unet", "width", "unet_steps", "batch", "noise_factors")
_STATISTICS_BATCHES = 16
_SHUFFLED_ROWS = 2048
_PREDICTED_ROWS = 32
_LEAST_FLUX = 1e-3  # by which the loss divides


def _has_bfloat16(device: torch.device) -> bool:
    """Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


class DenoiserSettings(TreeFeatureSettings):
    unet: Annotated[Literal["slim", "paper"], AnyCase] = "slim"  # the paper's wants a GPU
    width: Size | None = None
    unet_steps: Size | None = None
    batch: Size = 32
    noise_factors: tuple[Positive, ...] = Field((1,), min_length=1)  # it trains on the noise times any of these
    reuse: str = ""  # a model whose U-Net is taken as it is


class Denoiser(TreeFeatures):
    settings: DenoiserSettings
    device = torch.device("cpu")

    @property
    def channels(self) -> int:
        """Those that the pooling divides: 2560 of 2762."""
        return self.recipe.channels // CHANNELS_PER_POSITION * CHANNELS_PER_POSITION

    def _input(self, observed: np.ndarray) -> np.ndarray:
        return (observed[:, : self.channels] - self.state[_ZERO]) / self.state[_SCALE]

    def _reuse(self, loader: Loader) -> None:
        other = load(self.settings.reuse)
        same_data = other.card["data"]["identity"] == loader.data.manifest.identity
        encoder = other.encoder
        if not (isinstance(encoder, Denoiser) and same_data and encoder.settings.continuum == self.settings.continuum):
            raise InputError(f"reuse: {other.path} has no U-Net for this dataset and continuum")
        defaults = DenoiserSettings()
        if unused := [key for key in TRAINING_KEYS if getattr(self.settings, key) != getattr(defaults, key)]:
            say(f"Not used, since the U-Net is taken as it is: {', '.join(unused)}.")
        self.state = encoder.state

    def _batches(self, fresh: Loader, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The network's input, and the clean 1 - F."""
        for block in fresh.batches(int(rng.integers(2**31))):
            factors = rng.choice(np.array(self.settings.noise_factors, np.float32), (len(block[CLEAN]), 1))
            noisy = self._input(self.observed(block[CLEAN] + factors * (block[NOISY] - block[CLEAN])))
            order = rng.permutation(len(block[CLEAN]))  # a group's sightlines are alike
            for rows in np.array_split(order, max(1, len(order) // self.settings.batch)):
                yield noisy[rows], block[CLEAN][rows, : self.channels]

    def _loss(self, network: UNet, in_bfloat16: bool, noisy: torch.Tensor, clean: torch.Tensor) -> torch.Tensor:
        """The mean relative squared error (eq. 15), in the input's units."""
        scale, zero = float(self.state[_SCALE]), float(self.state[_ZERO])
        with torch.autocast(self.device.type, torch.bfloat16, in_bfloat16):
            denoised = network(noisy) * scale + zero
        return ((denoised - clean) ** 2 / (1 - clean).clip(min=_LEAST_FLUX)).mean() / scale**2

    def fit(self, loader: Loader, training: Training) -> None:
        super().fit(loader, training)
        self.device = choose_device(training.device)
        if self.settings.reuse:
            return self._reuse(loader)
        if not self.channels:
            raise InputError(f"the U-Net needs {CHANNELS_PER_POSITION} channels or more")
        preset = _PRESETS[self.settings.unet]
        self.settle(width=preset.width, unet_steps=preset.steps)
        # The paper's network sees F itself. In units of the noise it learns far sooner.
        scale, zero = (-1, 1) if preset.is_as_published else (self.instrument.noise_rms.mean(), 0)
        self.state = {_SCALE: np.array(scale, np.float32), _ZERO: np.array(zero, np.float32)}
        instrument = {key: getattr(self.recipe, key) for key in self.instrument.KEYS}
        reading = {"seed": training.seed, "rows": loader.rows, "batch_rows": _SHUFFLED_ROWS}
        fresh = FreshNoiseLoader(loader.data, [CLEAN], instrument, memory=training.memory_bytes, **reading)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(training.seed)
            network = UNet(settled(self.settings.width), self.channels, preset.dropout).to(self.device)
        if not preset.is_as_published:
            network.start_near_zero()
        train(
            dict(network.named_parameters()),
            partial(self._loss, network, _has_bfloat16(self.device)),
            partial(self._batches, fresh),
            Schedule(settled(self.settings.unet_steps), preset.learning_rate, 0, AdamW, preset.is_as_published),
            replace(training, checkpoint=training.checkpoint.with_suffix(".unet")),
        )
        network.measure_statistics()
        with torch.no_grad():
            for noisy, _ in islice(self._batches(fresh, np.random.default_rng(training.seed)), _STATISTICS_BATCHES):
                network(torch.from_numpy(noisy).to(self.device))
        self.state |= as_arrays(network.stored_tensors())

    @cached_property
    def network(self) -> Network:
        return for_prediction(self.state, self.channels).to(self.device)

    @torch.no_grad()
    def _apply(self, function: Callable[[torch.Tensor], torch.Tensor], observed: np.ndarray) -> np.ndarray:
        blocks = torch.from_numpy(self._input(observed)).to(self.device).split(_PREDICTED_ROWS)
        return torch.cat([function(block) for block in blocks]).cpu().numpy()

    def _denoised(self, observed: np.ndarray) -> np.ndarray:
        return self._apply(self.network, observed) * self.state[_SCALE] + self.state[_ZERO]

    def denoise(self, noisy: np.ndarray) -> np.ndarray:
        """The first `channels` of 1 - F without its noise."""
        return self._denoised(self.observed(noisy))


class DenoisedPower(Denoiser):
    def _of_observed(self, absorption: np.ndarray) -> np.ndarray:
        power, _ = ForestSummaries(self.channels, self.recipe.channel_khz / 1e3)(self._denoised(absorption))
        return power


class LatentFeatures(Denoiser):
    def _of_observed(self, absorption: np.ndarray) -> np.ndarray:
        return self._apply(lambda block: self.network.encode(block)[0], absorption)
