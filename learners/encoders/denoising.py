"""Methods B2 and B3 of Patil et al.: features from a U-Net that is trained to denoise sightlines."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
import torch

import fastsim
from learners.descent import descend
from learners.devices import choose_device
from learners.encoders.sightlines import SightlineEncoder
from learners.fresh_noise import CLEAN, NOISY, FreshNoiseLoader
from learners.loader import Loader
from learners.model import load
from learners.optimisers import Tensors, adam_step
from learners.parts import Training
from learners.unet import CHANNELS_PER_POSITION, UNet, new_unet

_STATISTICS_BATCHES = 16
_SLIM = {"width": 8, "dropout": 0.0, "scale_input": True, "unet_learning_rate": 6e-3, "unet_steps": 1500}
_PAPER = {"width": 64, "dropout": 0.2, "scale_input": False, "unet_learning_rate": 1e-4, "unet_steps": 49_600}


def _has_bfloat16(device: torch.device) -> bool:
    """Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


class Denoiser(SightlineEncoder):
    """`unet` = "paper" gives the published width, dropout, input and 15 epochs of Adam, which want a GPU.

    `reuse` names a model whose U-Net is taken as it is.
    """

    defaults = SightlineEncoder.defaults | {"unet": "slim", "width": None, "unet_steps": None, "batch": 32, "reuse": ""}
    choices = SightlineEncoder.choices | {"unet": ("slim", "paper")}
    device = torch.device("cpu")

    @property
    def channels(self) -> int:
        """Those that the pooling divides: 2560 of 2762."""
        return self.recipe.channels // CHANNELS_PER_POSITION * CHANNELS_PER_POSITION

    def _input(self, noisy: np.ndarray) -> np.ndarray:
        return (self.observed(noisy)[:, : self.channels] - self.state["zero"]) / self.state["unit"]

    def _reuse(self, loader: Loader) -> None:
        other = load(self.settings["reuse"])
        same_data = other.card["data"]["identity"] == loader.data.manifest.identity and other.recipe == self.recipe
        if not (
            isinstance(other.encoder, Denoiser)
            and same_data
            and other.card["settings"]["continuum"] == self.settings["continuum"]
        ):
            raise fastsim.InputError(f"reuse: {other.path} has no U-Net for this dataset, telescope and continuum")
        self.state = other.encoder.state

    def fit(self, loader: Loader, training: Training) -> None:
        self.device = choose_device(training.device)
        if self.settings["reuse"]:
            return self._reuse(loader)
        if not self.channels:
            raise fastsim.InputError(f"the U-Net needs {CHANNELS_PER_POSITION} channels or more")
        preset = _SLIM if self.settings["unet"] == "slim" else _PAPER
        options = preset | {key: self.settings[key] or preset[key] for key in ("width", "unet_steps")}
        self.settings |= {key: options[key] for key in ("width", "unet_steps")}
        # The paper's network sees F itself. In units of the noise it learns far sooner.
        sigma = np.float32(self.instrument.noise_rms.mean())
        unit, zero = (sigma, np.float32(0)) if options["scale_input"] else (np.float32(-1), np.float32(1))
        self.state = {"unit": np.array(unit), "zero": np.array(zero)}
        instrument = {key: getattr(self.recipe, key) for key in self.instrument.KEYS}
        fresh = FreshNoiseLoader(
            loader.data,
            [CLEAN],
            instrument,
            memory=training.memory_bytes,
            seed=training.seed,
            rows=loader.rows,
            batch_rows=2048,
        )

        def batches(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for block in fresh.batches(int(rng.integers(2**31))):
                noisy = self._input(block[NOISY])
                order = rng.permutation(len(block[CLEAN]))  # a group's sightlines are alike
                for rows in np.array_split(order, max(1, len(order) // self.settings["batch"])):
                    yield noisy[rows], block[CLEAN][rows, : self.channels]

        def loss(weights: Tensors, noisy: torch.Tensor, clean: torch.Tensor) -> torch.Tensor:
            with torch.autocast(
                self.device.type, torch.bfloat16, self.settings["unet"] == "slim" and _has_bfloat16(self.device)
            ):
                denoised = UNet(weights, True, options["dropout"]).denoise(noisy) * float(unit) + float(zero)
            return ((denoised - clean) ** 2 / (1 - clean).clip(min=1e-3)).mean() / float(unit) ** 2  # MRSE, eq. 15

        start = new_unet(np.random.default_rng(training.seed), int(options["width"]), self.channels)
        schedule = {"steps": options["unet_steps"], "learning_rate": options["unet_learning_rate"], "weight_decay": 0.0}
        schedule["constant_rate"] = not options["scale_input"]
        training = replace(training, checkpoint=training.checkpoint.with_suffix(".unet"))
        self.state |= descend(start, loss, batches, schedule, training, adam_step)
        self._keep_statistics(islice(batches(np.random.default_rng(training.seed)), _STATISTICS_BATCHES))

    def _tensors(self) -> Tensors:
        return {name: torch.tensor(values, device=self.device) for name, values in self.state.items()}

    @torch.no_grad()
    def _keep_statistics(self, batches: Iterator[tuple[np.ndarray, np.ndarray]]) -> None:
        network, seen = UNet(self._tensors(), learning=True), []
        for noisy, _ in batches:
            network.denoise(torch.from_numpy(noisy).to(self.device))
            seen.append(dict(network.seen))
        self.state |= {name: torch.stack([each[name] for each in seen]).mean(0).cpu().numpy() for name in seen[0]}

    @cached_property
    def network(self) -> UNet:
        return UNet(self._tensors())

    @torch.no_grad()
    def _apply(self, function: Callable[[torch.Tensor], torch.Tensor], noisy: np.ndarray) -> np.ndarray:
        blocks = torch.from_numpy(self._input(noisy)).to(self.device).split(32)
        return torch.cat([function(block) for block in blocks]).cpu().numpy()

    def denoise(self, noisy: np.ndarray) -> np.ndarray:
        """The first `channels` of 1 - F without its noise."""
        return self._apply(self.network.denoise, noisy) * self.state["unit"] + self.state["zero"]


class DenoisedPower(Denoiser):
    def _features(self, batch: Mapping[str, np.ndarray]) -> np.ndarray:
        return fastsim.ForestSummaries(self.channels, self.recipe.channel_khz / 1e3)(self.denoise(batch[NOISY]))[0]


class LatentFeatures(Denoiser):
    def _features(self, batch: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._apply(lambda block: self.network.encode(block)[0], batch[NOISY])
