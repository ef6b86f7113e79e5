"""Measure the default forest model beyond what `learners reproduce forest` reports.

python -m benchmarks.forest_learners FOLDER [REFERENCE_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import fastsim
import learners

ROWS = 200_000
SETTINGS = {"telescope": "SKA1-low", "arrays": "noisy_absorption"}


def dataset(path, rows, seed, **settings):
    return fastsim.generate("forest", path, rows, seed=seed, settings=SETTINGS | settings, workers=1, quiet=True)


def report(name, model, data, **options):
    scores = learners.evaluate(model, data, **options)
    joint = ", ".join(f"{scores.joint_coverage[level]:.3f}" for level in (68, 95))
    print(f"{name}: joint regions cover {joint}; intervals {scores.coverage[[68, 95]].T.round(3).tolist()}", flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    model = learners.fit(dataset(folder / "train", ROWS, 0), folder / "model", memory="256MB", quiet=True)
    print(f"{ROWS:,} sightlines: fitted in {model.card['seconds']:.0f} s")
    test = dataset(folder / "test", 100_000, 2, group_size=50)
    for sightlines in 50, 10, 1:
        report(f"{sightlines} sightlines from other boxes", model, test, sightlines=sightlines)
    observations = test["noisy_absorption"][:30_000].reshape(-1, 10, 2762)
    print(f"refused: {np.mean([reason is not None for reason in model.check(observations)]):.2%}")
    for path in sorted(Path(sys.argv[2]).glob("skewers/*.h5")) if len(sys.argv) > 2 else ():
        real = dataset(folder / path.stem, 3000, 1, **{"igm.source": path})
        report(path.name, model, real)
        print(
            f"refused: {np.mean([bool(r) for r in model.check(real['noisy_absorption'][:].reshape(-1, 10, 2762))]):.2%}"
        )
