"""The one-dimensional U-Net of Patil et al. (figure 4)."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import nn

LEVELS, POOL, LATENT = 4, 4, 256
CHANNELS_PER_POSITION = POOL**LEVELS  # at the bottom
_KERNEL_WIDTHS = {"a": 5, "b": 3}  # of the two layers of a block
_OUT_GAIN = 0.1  # so that training starts from a spectrum without absorption

# How torch's names for the tensors of a convolution and its normalisation are stored.
_STORED_NAMES = {
    "0.weight": "weight",
    "1.weight": "scale",
    "1.bias": "bias",
    "1.running_mean": "mean",
    "1.running_var": "variance",
}


def _convolution(inputs: int, outputs: int, kernel: int, dropout: float) -> nn.Sequential:
    # Spectra are images of one row with channels last, which is the layout of the fast CPU kernels.
    convolve = nn.Conv2d(inputs, outputs, (1, kernel), padding=(0, kernel // 2), bias=False)
    return nn.Sequential(convolve, nn.BatchNorm2d(outputs, momentum=None), nn.ReLU(inplace=True), nn.Dropout(dropout))


class UNet(nn.ModuleDict):
    """For spectra of `channels` channels. The paper's `width` is 64, which doubles at each level."""

    def __init__(self, width: int, channels: int, dropout: float = 0) -> None:
        super().__init__()
        for level in range(LEVELS):
            here, below = width << level, width << min(level + 1, LEVELS - 1)
            for block, inputs in ("down", here // 2 if level else 1), ("up", 2 * here):
                self[f"{block}{level}a"] = _convolution(inputs, here, _KERNEL_WIDTHS["a"], dropout)
                self[f"{block}{level}b"] = _convolution(here, here, _KERNEL_WIDTHS["b"], dropout)
            self[f"rise{level}"] = nn.ConvTranspose2d(below, here, (1, POOL), stride=(1, POOL))
        bottom = (width << LEVELS - 1) * (channels // CHANNELS_PER_POSITION)
        self["latent"], self["expand"] = nn.Linear(bottom, LATENT), nn.Linear(LATENT, bottom)
        self["out"] = nn.Conv2d(width, 1, 1)
        for weight in self["out"].parameters():
            weight.detach().mul_(_OUT_GAIN)

    def _block(self, name: str, x: torch.Tensor) -> torch.Tensor:
        for layer in _KERNEL_WIDTHS:
            x = self[name + layer](x.contiguous(memory_format=torch.channels_last))
        return x

    def encode(self, spectra: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The latent features of (rows, channels), and each level's output."""
        x, skips = spectra[:, None, None], []
        for level in range(LEVELS):
            skips.append(self._block(f"down{level}", x))
            x = nn.functional.max_pool2d(skips[-1], (1, POOL))
        return self["latent"](x.flatten(1)), skips

    def forward(self, spectra: torch.Tensor) -> torch.Tensor:
        """(rows, channels), denoised."""
        latent, skips = self.encode(spectra)
        x = self["expand"](latent).relu().view(len(spectra), skips[-1].shape[1], 1, -1)
        for level in reversed(range(LEVELS)):
            x = self[f"rise{level}"](x.contiguous(memory_format=torch.channels_last))
            x = self._block(f"up{level}", torch.cat([x, skips[level]], dim=1))
        return self["out"](x)[:, 0, 0].float()

    def measure_statistics(self) -> None:
        """From now on, without dropout, the normalisations take the mean of the statistics that batches have."""
        self.eval()
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_running_stats()
                layer.train()

    def stored_tensors(self) -> dict[str, torch.Tensor]:
        """All that it has learnt, under the names that a stored model has. They share its memory."""
        tensors = {}
        for full_name, tensor in self.state_dict().items():
            layer, _, name = full_name.partition(".")
            if not name.endswith("num_batches_tracked"):
                tensors[f"{layer}.{_STORED_NAMES.get(name, name)}"] = tensor
        return tensors

    @classmethod
    def for_prediction(cls, state: Mapping[str, np.ndarray], channels: int) -> Self:
        """From `stored_tensors`, with each normalisation folded into its convolution."""
        with torch.random.fork_rng([]):  # the weights that it starts with are replaced
            network = cls(state["out.weight"].shape[1], channels).eval().requires_grad_(False)
        for name, tensor in network.stored_tensors().items():
            tensor.copy_(torch.tensor(state[name]))
        for name, layer in list(network.items()):
            if isinstance(layer, nn.Sequential):
                convolve, normalise, rectify, _ = layer
                assert isinstance(convolve, nn.Conv2d) and isinstance(normalise, nn.BatchNorm2d)
                network[name] = nn.Sequential(nn.utils.fuse_conv_bn_eval(convolve, normalise), rectify)
        return network
