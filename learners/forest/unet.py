"""The one-dimensional U-Net of Patil et al.: their figure 4, with the decoder that their code has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext

import numpy as np
import torch
from torch import nn

LEVELS, POOL, LATENT = 4, 4, 256
CHANNELS_PER_POSITION = POOL**LEVELS  # at the bottom
_KERNEL_WIDTHS = {"a": 5, "b": 3}  # of the two layers of a block
_LEAST_LAST_WIDTH = 8  # half the width, as published, would choke a slim network
_OUT_GAIN = 0.1
_BYTE_VALUES = 256

# How torch's names for the tensors of a convolution and its normalisation are stored.
_STORED_NAMES = {
    "0.weight": "weight",
    "1.weight": "scale",
    "1.bias": "bias",
    "1.running_mean": "mean",
    "1.running_var": "variance",
}


class _Dropout(nn.Module):
    """Decides by a random byte. torch's own draws a whole number for each value, which is half the time of a step."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self._dropped = round(share * _BYTE_VALUES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not (self.training and self._dropped):
            return x
        words = x.new_empty(x.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        is_kept = words.view(torch.uint8).as_strided(x.shape, x.stride()) >= self._dropped
        return x * is_kept * (_BYTE_VALUES / (_BYTE_VALUES - self._dropped))


def _normalised(layer: nn.Conv2d | nn.ConvTranspose2d, dropout: float) -> nn.Sequential:
    normalise = nn.BatchNorm2d(layer.out_channels, momentum=None)
    return nn.Sequential(layer, normalise, nn.ReLU(inplace=True), _Dropout(dropout))


def _last(x: torch.Tensor) -> torch.Tensor:
    """Spectra are images of one row with channels last, which is the layout of the fast CPU kernels."""
    return x.contiguous(memory_format=torch.channels_last)


def _in_float32(x: torch.Tensor) -> torch.autocast:
    """For the first and last layers: near F = 1, bfloat16 rounds by more than the forest absorbs."""
    return torch.autocast(x.device.type, enabled=False)


class Network(nn.ModuleDict, ABC):
    """The encoder, for spectra of `channels` channels. The paper's `width` is 64, which doubles at each level."""

    def __init__(self, width: int, channels: int, dropout: float = 0) -> None:
        super().__init__()
        for level in range(LEVELS):
            self._add_block(f"down{level}", (width << level) // 2 if level else 1, width << level, dropout)
        bottom = (width << LEVELS - 1) * (channels // CHANNELS_PER_POSITION)
        self["latent"], self["expand"] = nn.Linear(bottom, LATENT), nn.Linear(LATENT, bottom)

    def _add_block(self, name: str, inputs: int, outputs: int, dropout: float) -> None:
        for (layer, kernel), taken in zip(_KERNEL_WIDTHS.items(), (inputs, outputs), strict=True):
            convolve = nn.Conv2d(taken, outputs, (1, kernel), padding=(0, kernel // 2), bias=False)
            self[name + layer] = _normalised(convolve, dropout)

    def _block(self, name: str, x: torch.Tensor) -> torch.Tensor:
        for layer in _KERNEL_WIDTHS:
            with _in_float32(x) if name + layer == "down0a" else nullcontext():
                x = self[name + layer](_last(x))
        return x

    def encode(self, spectra: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor], list[torch.Tensor]]:
        """The latent features of (rows, channels), and each level's output before and after its pooling."""
        x, outputs, pooled = spectra[:, None, None], [], []
        for level in range(LEVELS):
            outputs.append(self._block(f"down{level}", x))
            pooled.append(x := nn.functional.max_pool2d(outputs[-1], (1, POOL)))
        return self["latent"](x.flatten(1)), outputs, pooled

    @abstractmethod
    def forward(self, spectra: torch.Tensor) -> torch.Tensor:
        """(rows, channels), denoised."""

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


class UNet(Network):
    """Each level of the decoder is one transposed convolution, which also takes the encoder's pooled output."""

    def __init__(self, width: int, channels: int, dropout: float = 0) -> None:
        super().__init__(width, channels, dropout)
        last = max(width // 2, _LEAST_LAST_WIDTH)
        for level in range(LEVELS):
            inputs, outputs = 2 * width << level, (width << level) // 2 if level else last
            rise = nn.ConvTranspose2d(inputs, outputs, (1, POOL), stride=(1, POOL), bias=False)
            self[f"rise{level}"] = _normalised(rise, dropout)
        self["out"] = nn.Conv2d(last, 1, 1)

    def start_near_zero(self) -> None:
        """So that training starts from a spectrum without absorption."""
        for weight in self["out"].parameters():
            weight.detach().mul_(_OUT_GAIN)

    def forward(self, spectra: torch.Tensor) -> torch.Tensor:
        latent, _, pooled = self.encode(spectra)
        x = self["expand"](latent).view(pooled[-1].shape)
        for level in reversed(range(LEVELS)):
            x = self[f"rise{level}"](_last(torch.cat([x, pooled[level]], dim=1)))
        with _in_float32(x):
            return self["out"](x.float())[:, 0, 0]


class _MirroredUNet(Network):
    """That of models stored by releases up to 0.4.0: the decoder has blocks like the encoder's."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__(width, channels)
        for level in range(LEVELS):
            here, below = width << level, width << min(level + 1, LEVELS - 1)
            self[f"rise{level}"] = nn.ConvTranspose2d(below, here, (1, POOL), stride=(1, POOL))
            self._add_block(f"up{level}", 2 * here, here, 0)
        self["out"] = nn.Conv2d(width, 1, 1)

    def forward(self, spectra: torch.Tensor) -> torch.Tensor:
        latent, outputs, pooled = self.encode(spectra)
        x = self["expand"](latent).relu().view(pooled[-1].shape)
        for level in reversed(range(LEVELS)):
            x = self._block(f"up{level}", torch.cat([self[f"rise{level}"](_last(x)), outputs[level]], dim=1))
        return self["out"](x)[:, 0, 0]


def for_prediction(state: Mapping[str, np.ndarray], channels: int) -> Network:
    """From `stored_tensors`, with each normalisation folded into its convolution."""
    kind = _MirroredUNet if "up0a.weight" in state else UNet
    with torch.random.fork_rng([]):  # the weights that it starts with are replaced
        network = kind(len(state["down0a.weight"]), channels).eval().requires_grad_(False)
    for name, tensor in network.stored_tensors().items():
        tensor.copy_(torch.tensor(state[name]))
    for name, layer in list(network.items()):
        if isinstance(layer, nn.Sequential):
            convolve, normalise, rectify, _ = layer
            assert isinstance(convolve, nn.Conv2d | nn.ConvTranspose2d) and isinstance(normalise, nn.BatchNorm2d)
            fused = nn.utils.fuse_conv_bn_eval(convolve, normalise, transpose=convolve.transposed)
            network[name] = nn.Sequential(fused, rectify)
    return network
