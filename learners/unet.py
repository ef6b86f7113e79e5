"""The one-dimensional U-Net of Patil et al. (figure 4), as a function of a dict of weights."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch.nn import functional

from learners.parts import State

LEVELS, POOL, LATENT = 4, 4, 256
CHANNELS_PER_POSITION = POOL**LEVELS  # at the bottom


def new_unet(rng: np.random.Generator, width: int, channels: int) -> State:
    """The paper's width is 64, which doubles at each level."""
    weights: State = {}

    def add(name: str, shape: tuple[int, ...], inputs: int, outputs: int, normalised: bool = False) -> None:
        weights[f"{name}.weight"] = rng.uniform(-1, 1, shape).astype(np.float32) / np.float32(math.sqrt(inputs))
        weights[f"{name}.bias"] = np.zeros(outputs, np.float32)
        if normalised:
            weights[f"{name}.scale"] = np.ones(outputs, np.float32)

    for level in range(LEVELS):
        here, below = width << level, width << min(level + 1, LEVELS - 1)
        for block, inputs in ("down", here // 2 if level else 1), ("up", 2 * here):
            add(f"{block}{level}a", (here, inputs, 1, 5), 5 * inputs, here, normalised=True)
            add(f"{block}{level}b", (here, here, 1, 3), 3 * here, here, normalised=True)
        add(f"rise{level}", (below, here, 1, POOL), below, here)
    bottom = (width << LEVELS - 1) * (channels // CHANNELS_PER_POSITION)
    add("latent", (LATENT, bottom), bottom, LATENT)
    add("expand", (bottom, LATENT), LATENT, bottom)
    add("out", (1, width, 1, 1), 100 * width, 1)
    return weights


class UNet:
    """With `learning`, layers normalise by the batch and note its statistics in `seen`; without, they use the
    statistics among the weights."""

    def __init__(self, weights: Mapping[str, torch.Tensor], learning: bool = False, dropout: float = 0) -> None:
        self.weights, self.learning, self.dropout = weights, learning, dropout
        self.seen: dict[str, torch.Tensor] = {}

    def _layer(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _block(self, name: str, x: torch.Tensor) -> torch.Tensor:
        for layer in f"{name}a", f"{name}b":
            (weight, bias), scale = self._layer(layer), self.weights[f"{layer}.scale"]
            # As images of one row with channels last, which is the layout of the fast CPU kernels.
            x, padding = x.contiguous(memory_format=torch.channels_last), (0, weight.shape[3] // 2)
            if self.learning:
                mean = self.seen[f"{layer}.mean"] = torch.zeros_like(scale)
                variance = self.seen[f"{layer}.variance"] = torch.ones_like(scale)
                x = functional.conv2d(x, weight, padding=padding)
                x = functional.batch_norm(x, mean, variance, scale, bias, training=True, momentum=1).relu_()
                x = functional.dropout(x, self.dropout) if self.dropout else x
            else:
                scale = scale * (self.weights[f"{layer}.variance"] + 1e-5).rsqrt()
                bias = bias - self.weights[f"{layer}.mean"] * scale
                x = functional.conv2d(x, weight * scale[:, None, None, None], bias, padding=padding).relu_()
        return x

    def encode(self, spectra: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The latent features, and each level's output."""
        x, skips = spectra[:, None, None], []
        for level in range(LEVELS):
            skips.append(self._block(f"down{level}", x))
            x = functional.max_pool2d(skips[-1], (1, POOL))
        return functional.linear(x.flatten(1), *self._layer("latent")), skips

    def denoise(self, spectra: torch.Tensor) -> torch.Tensor:
        latent, skips = self.encode(spectra)
        x = functional.linear(latent, *self._layer("expand")).relu().view(len(spectra), skips[-1].shape[1], 1, -1)
        for level in reversed(range(LEVELS)):
            x = x.contiguous(memory_format=torch.channels_last)
            x = functional.conv_transpose2d(x, *self._layer(f"rise{level}"), stride=(1, POOL))
            x = self._block(f"up{level}", torch.cat([x, skips[level]], dim=1))
        return functional.conv2d(x, *self._layer("out"))[:, 0, 0].float()
