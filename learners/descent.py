"""The one training loop of every network: device, schedule, progress, checkpoint and resume."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

import fastsim
from learners.devices import choose_device
from learners.optimisers import Tensors, soap_step
from learners.parts import State, Training, threads
from learners.storage import read_checkpoint, write_checkpoint

CHECKPOINT_EVERY_S = 20.0
_WARM_UP_STEPS = 100
_SEED_STRIDE = 2654435761  # a prime near 2^32 over the golden ratio, which keeps the steps of near seeds far apart

Batches = Callable[[np.random.Generator], Iterator[tuple[np.ndarray, ...]]]  # one pass over the training rows


@contextmanager
def _fast_cpu(convolves: bool) -> Iterator[None]:
    # Small matrices gain little from threads, which stall each other badly once anything else needs a core.
    before = torch.get_num_threads()
    torch.set_num_threads(threads() if convolves else min(max(threads() // 2, 1), 4))
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def _arrays(tensors: Tensors) -> State:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def descend(
    start: State,
    loss: Callable[..., torch.Tensor],
    batches: Batches,
    settings: Mapping[str, Any],
    training: Training,
    optimiser: Callable[[Tensors, Tensors, int, float, float], None] = soap_step,
) -> State:
    """Minimise loss(weights, *batch) from `start`, for settings["steps"] steps, and return the weights."""
    device, steps = choose_device(training.device), settings["steps"]
    saved = read_checkpoint(training.checkpoint) or {"weights": start, "optimiser": {}, "place": {}}
    weights = {k: torch.tensor(saved["weights"][k], device=device, requires_grad=True) for k in start}
    state = {name: torch.tensor(values, device=device) for name, values in saved["optimiser"].items()}
    done, first_epoch, skip = (int(saved["place"].get(name, 0)) for name in ("step", "epoch", "batch"))
    if done and not training.quiet:
        fastsim.say(f"Continuing from step {done:,}.")
    stream = (
        (epoch, number, batch)
        for epoch in itertools.count(first_epoch)
        for number, batch in enumerate(batches(np.random.default_rng([training.seed, epoch])), 1)
    )
    saved_at = time.monotonic()
    on_gpu = device.type == "cuda"
    generator = torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator
    with (
        torch.random.fork_rng([device] * on_gpu),  # the caller's own random numbers are left as they were
        _fast_cpu(any(weight.ndim > 2 for weight in start.values())),
        fastsim.Progress(f"{training.label} on {device}", steps - done, "steps", quiet=training.quiet) as progress,
    ):
        for step, (epoch, number, batch) in enumerate(itertools.islice(stream, skip, skip + steps - done), done + 1):
            # At every step, so that dropout is the same after a resume. The CPU's generator keeps only 32 bits.
            generator.manual_seed((training.seed * _SEED_STRIDE + step) % 2**32)
            for weight in weights.values():
                weight.grad = None
            value = loss(weights, *(torch.from_numpy(array).to(device) for array in batch))
            value.backward()
            if not torch.nn.utils.clip_grad_norm_(weights.values(), 1.0).isfinite():
                raise fastsim.RunError(f"training diverged at step {step}; lower learning_rate")
            share = min(step / min(_WARM_UP_STEPS, steps / 5), 1 - (step - 1) / steps)
            rate = settings["learning_rate"] * (1 if settings.get("constant_rate") else share)
            optimiser(weights, state, step, rate, settings["weight_decay"])
            progress.advance(1)
            if step == steps or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
                place = {"step": np.array(step), "epoch": np.array(epoch), "batch": np.array(number)}
                write_checkpoint(training.checkpoint, weights=_arrays(weights), optimiser=_arrays(state), place=place)
                saved_at = time.monotonic()
    return _arrays(weights)
