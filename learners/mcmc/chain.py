"""The result of an MCMC run."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import fastsim

LEAST_AUTOCORRELATION_TIMES = 50  # in a chain whose estimate of that time can be trusted (emcee's rule)


@dataclass(frozen=True)
class Chain:
    """`chain` is (steps, walkers, parameters) after the burn-in, in the parameters' own units."""

    recipe: fastsim.Recipe
    parameter_names: list[str]
    chain: np.ndarray
    autocorrelation_steps: np.ndarray
    wanted_samples: int
    noise_factor: float  # the noise that was used, over that of the recipe
    seconds: float
    frequency_mhz: np.ndarray
    spectrum_k: np.ndarray
    best_fit_k: np.ndarray
    signal_band_k: np.ndarray  # its 2.5, 16, 50, 84 and 97.5% points
    chi2_per_channel: float

    @property
    def samples(self) -> np.ndarray:
        return self.chain.reshape(-1, self.chain.shape[2])

    @property
    def effective_samples(self) -> int:
        """Of the parameter that mixes most slowly."""
        return int(len(self.samples) / self.autocorrelation_steps.max())

    @property
    def converged(self) -> bool:
        long_enough = len(self.chain) >= LEAST_AUTOCORRELATION_TIMES * self.autocorrelation_steps.max()
        return bool(long_enough and self.effective_samples >= self.wanted_samples)

    def as_dict(self) -> dict[str, Any]:
        low, median, high = np.percentile(self.samples, [16, 50, 84], axis=0)
        columns = {"mean": self.samples.mean(axis=0), "sigma": self.samples.std(axis=0), "median": median}
        columns |= {"low68": low, "high68": high, "autocorrelation_steps": self.autocorrelation_steps}
        return {
            "parameters": {
                name: {key: float(values[i]) for key, values in columns.items()}
                for i, name in enumerate(self.parameter_names)
            },
            "converged": self.converged,
            "effective_samples": self.effective_samples,
            "chi2_per_channel": self.chi2_per_channel,
            "noise_factor": self.noise_factor,
            "residual_rms_k": float(np.sqrt(np.nanmean((self.spectrum_k - self.best_fit_k) ** 2))),
            "seconds": round(self.seconds, 1),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with fastsim.written_hdf5(Path(path)) as file:
            for name, value in vars(self).items():
                if isinstance(value, np.ndarray):
                    file.create_dataset(name, data=value, fletcher32=True)
            file.attrs.update(parameter_names=self.parameter_names, recipe=self.recipe.model_dump_json())
            file.attrs.update(
                converged=self.converged, effective_samples=self.effective_samples, noise_factor=self.noise_factor
            )
