"""Optimisers whose whole state is a dict of tensors, so that a checkpoint needs no pickle."""

from functools import partial

import torch

Tensors = dict[str, torch.Tensor]

_MOMENTUM, _MEMORY = 0.95, 0.99
_REFRESH_STEPS = 20


def _rotations(gradient: torch.Tensor, name: str, state: Tensors, step: int) -> list[torch.Tensor]:
    """Running eigenvectors of G G^T and G^T G."""
    rotations = []
    for axis, side in enumerate((gradient, gradient.T)):
        product = state.setdefault(f"{name}.product{axis}", side.new_zeros(len(side), len(side)))
        product.addmm_(side, side.T, beta=_MEMORY)
        key = f"{name}.rotation{axis}"
        if key not in state:
            state[key] = torch.linalg.eigh(product.double())[1].flip(1).float()
        elif step % _REFRESH_STEPS == 0:
            turned = product @ state[key]
            order = (state[key] * turned).sum(0).argsort(descending=True)
            state[f"{name}.square"] = state[f"{name}.square"].index_select(axis, order)
            state[key] = torch.linalg.qr(turned[:, order])[0]
        rotations.append(state[key])
    return rotations


@torch.no_grad()
def adam_step(
    weights: Tensors, state: Tensors, step: int, learning_rate: float, weight_decay: float, rotate: bool = False
) -> None:
    """AdamW, or with `rotate` SOAP (Vyas et al. 2024): AdamW in the eigenbasis of each matrix's gradients.

    torch has no SOAP, and on our small networks it beats Adam by far in the same time. `step` counts from 1.
    """
    momentum, memory = (_MOMENTUM, _MEMORY) if rotate else (0.9, 0.999)
    for name, weight in weights.items():
        gradient = weight.grad
        if gradient is None:
            continue
        if step == 1:
            state[f"{name}.mean"], state[f"{name}.square"] = torch.zeros_like(weight), torch.zeros_like(weight)
        mean = state[f"{name}.mean"].lerp_(gradient, 1 - momentum)
        if rotated := rotate and weight.ndim == 2:
            left, right = _rotations(gradient, name, state, step)
            gradient, mean = left.T @ gradient @ right, left.T @ mean @ right
        square = state[f"{name}.square"].lerp_(gradient * gradient, 1 - memory)
        update = mean / (square / (1 - memory**step)).sqrt_().add_(1e-12)
        if weight.ndim > 1:
            weight.mul_(1 - learning_rate * weight_decay)
        weight.sub_(left @ update @ right.T if rotated else update, alpha=learning_rate / (1 - momentum**step))


soap_step = partial(adam_step, rotate=True)
