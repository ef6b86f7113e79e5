"""Race the slim U-Net against the paper's network and optimiser, and measure its denoising.

python -m benchmarks.unet FOLDER PAPER_STEPS SLIM_STEPS...
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fastsim
from learners.fitting import plan_fit
from learners.parts import Training


def train(data, test, unet, steps):
    settings = {"unet": unet, "unet_steps": steps, "continuum": "known"}
    plan, started = plan_fit(data, "b2", "1GB", 0, "auto", None, settings), time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        plan.model.encoder.fit(plan.loader, Training(10**9, 0, "auto", True, Path(scratch, "checkpoint")))
    seconds, clean, noisy = time.process_time() - started, test["absorption"][:, :2560], test["noisy_absorption"][:]
    before, after = (
        np.mean((x - clean) ** 2 / (1 - clean)) for x in (noisy[:, :2560], plan.model.encoder.denoise(noisy))
    )
    print(
        f"{unet}, {steps} steps: {seconds:.0f} core-seconds; MRSE at (0.52, -2) {after:.3g}, cut {before / after:.3g}x",
        flush=True,
    )


if __name__ == "__main__":
    folder, options = Path(sys.argv[1]), {"workers": 1, "quiet": True}
    data = fastsim.generate("forest-paper", folder / "train", 50_000, settings={"arrays": "absorption"}, **options)
    test = fastsim.generate(
        "forest-paper", folder / "test", 300, seed=1, params={"x_hi": 0.52, "log_fx": -2}, **options
    )
    for number, steps in enumerate(map(int, sys.argv[2:])):
        if steps:
            train(data, test, "slim" if number else "paper", steps)
