"""The one training loop of every network: device, schedule, progress, checkpoint and resume."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from fastsim.errors import RunError
from fastsim.progress import Progress, say
from learners.models.devices import choose_device
from learners.models.optimisers import Optimiser, Soap, Tensors
from learners.parts import Batches, State, Training, threads
from learners.storage import read_checkpoint, write_checkpoint

CHECKPOINT_EVERY_S = 20.0
_WARM_UP_STEPS, _WARM_UP_SHARE = 100, 0.2  # whichever is shorter
_MOST_GRADIENT = 1.0
_MOST_SMALL_THREADS = 4
_SEED_STRIDE = 2654435761  # a prime near 2^32 over the golden ratio, which keeps the steps of near seeds far apart


@dataclass(frozen=True)
class Schedule:
    """The learning rate rises over the first steps and then falls linearly to zero, unless it `is_constant`."""

    steps: int
    learning_rate: float
    weight_decay: float
    optimiser: type[Optimiser] = Soap
    is_constant: bool = False

    def rate(self, step: int) -> float:
        rising, falling = step / min(_WARM_UP_STEPS, _WARM_UP_SHARE * self.steps), 1 - (step - 1) / self.steps
        return self.learning_rate * (1 if self.is_constant else min(rising, falling))


@contextmanager
def _fast_cpu(convolves: bool) -> Iterator[None]:
    # Small matrices gain little from threads, which stall each other badly once anything else needs a core.
    before = torch.get_num_threads()
    torch.set_num_threads(threads() if convolves else min(max(threads() // 2, 1), _MOST_SMALL_THREADS))
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def as_arrays(tensors: Tensors) -> State:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def _resume(weights: Tensors, optimiser: Optimiser, training: Training) -> tuple[int, int, int]:
    """Take up any checkpoint. Returns the steps done, their last pass, and the batches done in that."""
    saved = read_checkpoint(training.checkpoint)
    if not saved or "progress" not in saved:
        return 0, 0, 0
    device = next(iter(weights.values())).device
    for name, weight in weights.items():
        weight.detach().copy_(torch.tensor(saved["weights"][name]))
    optimiser.restore({name: torch.tensor(values, device=device) for name, values in saved["optimiser"].items()})
    step, epoch, batch = saved["progress"]["counts"].tolist()
    if not training.quiet:
        say(f"Continuing from step {step:,}.")
    return step, epoch, batch


def train(
    weights: Tensors, loss: Callable[..., torch.Tensor], batches: Batches, schedule: Schedule, training: Training
) -> None:
    """Minimise loss(*batch) by changing `weights`, which are on the device to train on."""
    device, optimiser = next(iter(weights.values())).device, schedule.optimiser(weights, schedule.weight_decay)
    done, first_epoch, skip = _resume(weights, optimiser, training)
    stream = (
        (epoch, number, batch)
        for epoch in itertools.count(first_epoch)
        for number, batch in enumerate(batches(np.random.default_rng([training.seed, epoch])), 1)
    )
    left, saved_at, on_gpu = schedule.steps - done, time.monotonic(), device.type == "cuda"
    generator = torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator
    with (
        torch.random.fork_rng([device] * on_gpu),  # the caller's own random numbers are left as they were
        _fast_cpu(convolves=any(weight.ndim > 2 for weight in weights.values())),
        Progress(f"{training.label} on {device}", left, "steps", quiet=training.quiet) as progress,
    ):
        for step, (epoch, number, batch) in enumerate(itertools.islice(stream, skip, skip + left), done + 1):
            # At every step, so that dropout is the same after a resume. The CPU's generator keeps only 32 bits.
            generator.manual_seed((training.seed * _SEED_STRIDE + step) % 2**32)
            for weight in weights.values():
                weight.grad = None
            loss(*(torch.from_numpy(array).to(device) for array in batch)).backward()
            if not torch.nn.utils.clip_grad_norm_(weights.values(), _MOST_GRADIENT).isfinite():
                raise RunError(f"training diverged at step {step}; lower learning_rate")
            optimiser.step(step, schedule.rate(step))
            progress.advance(1)
            if step == schedule.steps or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                states = {"weights": as_arrays(weights), "optimiser": as_arrays(optimiser.saved())}
                write_checkpoint(training.checkpoint, **states, progress={"counts": np.array([step, epoch, number])})
                saved_at = time.monotonic()


def trained_weights(
    start: State, loss: Callable[..., torch.Tensor], batches: Batches, schedule: Schedule, training: Training
) -> State:
    """As `train`, for a network that is a function of arrays, so that it can predict without torch.

    `loss` takes the weights before the batch.
    """
    device = choose_device(training.device)
    weights = {name: torch.tensor(values, device=device, requires_grad=True) for name, values in start.items()}
    train(weights, partial(loss, weights), batches, schedule, training)
    return as_arrays(weights)
