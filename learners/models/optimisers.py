"""Optimisers whose whole state is a dict of tensors, so that a checkpoint needs no pickle."""

from abc import ABC, abstractmethod

import torch

Tensors = dict[str, torch.Tensor]

_MOMENTUM, _MEMORY = 0.95, 0.99  # of SOAP's running mean and running square
_REFRESH_STEPS = 20  # between two updates of its rotations
_EPSILON = 1e-12  # some losses have gradients far below torch's default of 1e-8


class Optimiser(ABC):
    """Weight decay acts on matrices only."""

    def __init__(self, weights: Tensors, weight_decay: float) -> None:
        self.weights, self.weight_decay = weights, weight_decay

    @abstractmethod
    def step(self, number: int, learning_rate: float) -> None:
        """Follow the weights' gradients. `number` counts from 1."""

    @abstractmethod
    def saved(self) -> Tensors: ...

    @abstractmethod
    def restore(self, saved: Tensors) -> None: ...


class AdamW(Optimiser):
    """torch's own."""

    def __init__(self, weights: Tensors, weight_decay: float) -> None:
        super().__init__(weights, weight_decay)
        groups = [
            {"params": [each for each in weights.values() if each.ndim > 1], "weight_decay": weight_decay},
            {"params": [each for each in weights.values() if each.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.AdamW(groups, eps=_EPSILON, fused=True)

    def step(self, number: int, learning_rate: float) -> None:
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate
        self._optimiser.step()

    def saved(self) -> Tensors:
        state = self._optimiser.state
        return {f"{name}:{key}": value for name, each in self.weights.items() for key, value in state[each].items()}

    def restore(self, saved: Tensors) -> None:
        for full_name, value in saved.items():
            name, _, key = full_name.rpartition(":")
            self._optimiser.state[self.weights[name]][key] = value


class Soap(Optimiser):
    """AdamW in the eigenbasis of each matrix's gradients (Vyas et al. 2024).

    torch has no SOAP, and on our small networks it beats Adam by far in the same time. It is no torch.optim.Optimizer,
    because the first of those takes a second to make, as long as a small fit.
    """

    def __init__(self, weights: Tensors, weight_decay: float) -> None:
        super().__init__(weights, weight_decay)
        self._state = {
            f"{name}.{key}": torch.zeros_like(w) for name, w in weights.items() for key in ("mean", "square")
        }

    def _rotations(self, gradient: torch.Tensor, name: str, number: int) -> list[torch.Tensor]:
        """Running eigenvectors of G G^T and G^T G."""
        state, rotations = self._state, []
        for axis, side in enumerate((gradient, gradient.T)):
            product = state.setdefault(f"{name}.product{axis}", side.new_zeros(len(side), len(side)))
            product.addmm_(side, side.T, beta=_MEMORY)
            key = f"{name}.rotation{axis}"
            if key not in state:
                state[key] = torch.linalg.eigh(product.double()).eigenvectors.flip(1).float()
            elif number % _REFRESH_STEPS == 0:  # one step of power iteration
                turned = product @ state[key]
                order = (state[key] * turned).sum(0).argsort(descending=True)
                state[f"{name}.square"] = state[f"{name}.square"].index_select(axis, order)
                state[key] = torch.linalg.qr(turned[:, order]).Q
            rotations.append(state[key])
        return rotations

    @torch.no_grad()
    def step(self, number: int, learning_rate: float) -> None:
        for name, weight in self.weights.items():
            if (gradient := weight.grad) is None:
                continue
            mean, is_matrix = self._state[f"{name}.mean"].lerp_(gradient, 1 - _MOMENTUM), weight.ndim == 2
            if is_matrix:
                left, right = self._rotations(gradient, name, number)
                gradient, mean = left.T @ gradient @ right, left.T @ mean @ right
            square = self._state[f"{name}.square"].lerp_(gradient * gradient, 1 - _MEMORY)
            update = mean / (square / (1 - _MEMORY**number)).sqrt_().add_(_EPSILON)
            if is_matrix:
                weight.mul_(1 - learning_rate * self.weight_decay)
                update = left @ update @ right.T
            weight.sub_(update, alpha=learning_rate / (1 - _MOMENTUM**number))

    def saved(self) -> Tensors:
        return self._state

    def restore(self, saved: Tensors) -> None:
        self._state = saved
