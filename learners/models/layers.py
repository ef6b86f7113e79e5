"""Layers that work on NumPy arrays and torch tensors alike, so that predicting does not wait for torch to load."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from learners.parts import State

Values = Any  # an array or a tensor. Naming torch's type would load torch
Weights = Mapping[str, Values]


def new_layer(rng: np.random.Generator, layer: str, inputs: int, outputs: int, gain: float = 1) -> State:
    """As torch starts a linear layer, times `gain`."""
    bound = gain / math.sqrt(inputs)
    shapes = {"weight": (inputs, outputs), "bias": (outputs,)}
    return {f"{layer}.{name}": rng.uniform(-bound, bound, shape).astype(np.float32) for name, shape in shapes.items()}


def dense(weights: Weights, layer: str, x: Values) -> Values:
    return x @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"]


def tanh(x: Values) -> Values:
    return np.tanh(x) if isinstance(x, np.ndarray) else x.tanh()


def exp(x: Values) -> Values:
    return np.exp(x) if isinstance(x, np.ndarray) else x.exp()


def silu(x: Values) -> Values:
    if isinstance(x, np.ndarray):
        return x * (0.5 + 0.5 * np.tanh(0.5 * x))  # x times its logistic, in a form that cannot overflow
    import torch

    return torch.nn.functional.silu(x)


def residual_layers(weights: Weights, stem: str, hidden: Values) -> Values:
    """Through the layers STEM0, STEM1, ..., as many as there are, and a last activation."""
    layer = 0
    while f"{stem}{layer}.weight" in weights:
        hidden = hidden + dense(weights, f"{stem}{layer}", silu(hidden))
        layer += 1
    return silu(hidden)


def hidden_layers(weights: Weights, network: str, x: Values) -> Values:
    """Through NETWORK.first and its residual layers."""
    return residual_layers(weights, f"{network}.hidden", dense(weights, f"{network}.first", x))
