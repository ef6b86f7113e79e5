"""How long the U-Net must train, and what the paper's own training gives.

python -m benchmarks.unet FOLDER lengths    the slim network's test loss, and E, after more and more steps
python -m benchmarks.unet FOLDER paper [WIDTH [STEPS]]    the same for the paper's input, dropout and optimiser

Both follow `learners reproduce forest` for one seed. The U-Net trains on uGMRT at 50 h.
"""

import sys
from pathlib import Path

from learners.forest.reproduction.published import FIRST_TELESCOPE, PUBLISHED_MRSE, TELESCOPES, paper_e
from learners.forest.reproduction.tables import denoising_errors
from learners.forest.reproduction.trials import Budget, Run, Trial

LENGTHS = (1, 100, 300, 1000, 3000, 10_000, 30_000)


def report(trial, name, settings, labels):
    b3 = Run(f"B3 {name}", "b3", settings)
    b2 = Run(f"B2 {name}", "b2", unet_of=b3)
    mrse = denoising_errors(trial, [b3])[f"U-Net of {b3.name}"]
    e = {run.model: [round(paper_e(trial.samples(run, label)), 2) for label in labels] for run in (b2, b3)}
    seconds = trial.model(b3, FIRST_TELESCOPE).card["seconds"]
    print(
        f"{name}: MRSE {mrse:.3g}, {mrse / PUBLISHED_MRSE:.2f} of the published; E {e}; {seconds:.0f} s",
        flush=True,
    )


def main(folder, part, width=64, steps=49_600):
    trial = Trial(Path(folder), Budget(), 0, 0, "1GB", "auto")
    if part == "paper":
        report(
            trial,
            f"paper {width} {steps}",
            {"unet": "paper", "width": int(width), "unet_steps": int(steps)},
            TELESCOPES,
        )
    elif part == "lengths":
        for length in LENGTHS:
            report(trial, f"slim {length}", {"unet_steps": length}, [FIRST_TELESCOPE])
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
