"""Race the slim U-Net against the paper's network and optimiser, to the test loss that the paper reports.

python -m benchmarks.unet FOLDER [LEAD]

The slim network is trained afresh for longer and longer until it gets there. The paper's, whose learning rate is
constant, is continued until it does too, or until it has had LEAD (40) times as long.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fastsim
from learners.parts import Training
from learners.workflows.fitting import plan_fit

PUBLISHED_CUT = 18  # of the MRSE at (0.52, -2) with uGMRT at 50 h (Patil et al.)


def train(data, test, unet, steps, folder):
    """Core-seconds spent, and the factor by which the test MRSE is cut."""
    settings = {"unet": unet, "unet_steps": steps, "continuum": "known"}
    plan, started = plan_fit(data, "b2", "1GB", 0, "auto", None, settings), time.process_time()
    plan.model.encoder.fit(plan.loader, Training(10**9, 0, "auto", True, Path(folder, "checkpoint")))
    seconds, clean, noisy = time.process_time() - started, test["absorption"][:, :2560], test["noisy_absorption"][:]
    denoised = plan.model.encoder.denoise(noisy)
    before, after = (np.mean((x - clean) ** 2 / (1 - clean)) for x in (noisy[:, :2560], denoised))
    print(f"{unet}, to step {steps}: {seconds:.1f} core-seconds, MRSE cut {before / after:.3g}x", flush=True)
    return seconds, float(before / after)


def main(folder, lead=40):
    options, truth = {"workers": 1, "quiet": True}, {"x_hi": 0.52, "log_fx": -2}
    data = fastsim.generate("forest-paper", Path(folder, "train"), 50_000, settings={"arrays": "absorption"}, **options)
    test = fastsim.generate("forest-paper", Path(folder, "test"), 300, seed=1, params=truth, **options)
    steps, cut = 25, 0
    while cut < PUBLISHED_CUT:
        with tempfile.TemporaryDirectory() as scratch:
            slim_s, cut = train(data, test, "slim", steps := 2 * steps, scratch)
    steps, cut, paper_s = 0, 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        while cut < PUBLISHED_CUT and paper_s < float(lead) * slim_s:
            seconds, cut = train(data, test, "paper", steps := steps + 150, scratch)
            paper_s += seconds
    ratio = f"{'over ' * (cut < PUBLISHED_CUT)}{paper_s / slim_s:.0f}x"
    print(f"To a cut of {PUBLISHED_CUT}: slim {slim_s:.0f} core-seconds; the paper's takes {ratio} as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
