"""The result of an MCMC run."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from fastsim.errors import InputError
from fastsim.files import written_hdf5
from fastsim.probes.loading import stored_recipe
from fastsim.recipes.recipe import Recipe

if TYPE_CHECKING:
    import pandas as pd

LEAST_AUTOCORRELATION_TIMES = 50  # in a chain whose estimate of that time can be trusted (emcee's rule)
SIGNAL_PERCENTILES = (2.5, 16, 50, 84, 97.5)
_ARRAYS = ("chain", "autocorrelation_steps", "frequency_mhz", "spectrum_k", "best_fit_k", "signal_band_k")
_NUMBERS = ("noise_factor", "seconds", "chi2_per_channel")


@dataclass(frozen=True, repr=False)
class Chain:
    """The draws of `learners.sample`, in the parameters' own units.

    Attributes
    ----------
    recipe : fastsim.Recipe
    parameter_names : list of str
    chain : ndarray, shape (steps, walkers, parameters)
        After the burn-in.
    autocorrelation_steps : ndarray, shape (parameters,)
    converged : bool
        Whether it is 50 autocorrelation times long, and has the effective samples that were asked for.
    noise_factor : float
        The noise that was used, over that of the recipe.
    seconds : float
    frequency_mhz, spectrum_k, best_fit_k : ndarray, shape (channels,)
    signal_band_k : ndarray, shape (5, channels)
        The 2.5, 16, 50, 84 and 97.5% points of the 21-cm signal.
    chi2_per_channel : float
        Of the best fit.
    """

    recipe: Recipe
    parameter_names: list[str]
    chain: np.ndarray
    autocorrelation_steps: np.ndarray
    converged: bool
    noise_factor: float
    seconds: float
    frequency_mhz: np.ndarray
    spectrum_k: np.ndarray
    best_fit_k: np.ndarray
    signal_band_k: np.ndarray
    chi2_per_channel: float

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"<Chain of {', '.join(self.parameter_names)}: {self.effective_samples:,} effective samples, {state}>"

    @property
    def samples(self) -> np.ndarray:
        """All draws, (draws, parameters)."""
        return self.chain.reshape(-1, self.chain.shape[2])

    @property
    def effective_samples(self) -> int:
        """How many independent draws it is worth, for the parameter that mixes most slowly."""
        return int(len(self.samples) / self.autocorrelation_steps.max())

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each draw, and a column for each parameter."""
        import pandas as pd

        return pd.DataFrame(self.samples, columns=self.parameter_names)

    def as_dict(self) -> dict[str, Any]:
        """Its summary, as `learners sample --json` prints it."""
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
        """Write it as HDF5, for `learners.load_chain`."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with written_hdf5(Path(path)) as file:
            for name in _ARRAYS:
                file.create_dataset(name, data=getattr(self, name), fletcher32=True)
            others = *_NUMBERS, "parameter_names", "converged", "effective_samples"
            file.attrs.update({name: getattr(self, name) for name in others}, recipe=self.recipe.model_dump_json())


def load_chain(path: str | os.PathLike[str]) -> Chain:
    """Open a chain that `sample` saved.

    Parameters
    ----------
    path : path
        Its file, or the folder that the command wrote it to.

    Returns
    -------
    Chain

    Examples
    --------
    >>> data = fastsim.generate("edges", "data/edges", 10)
    >>> _ = learners.sample("edges", data["spectrum"][0], samples=100, save="chain.h5")
    >>> learners.load_chain("chain.h5").to_dataframe().columns[:2].tolist()
    ['depth_k', 'centre_mhz']
    """
    path = Path(path, "chain.h5") if Path(path).is_dir() else Path(path)
    try:
        with h5py.File(path, locking=False) as file:
            return Chain(
                recipe=stored_recipe(json.loads(file.attrs["recipe"]), str(path)),
                parameter_names=list(file.attrs["parameter_names"]),
                converged=bool(file.attrs["converged"]),
                **{name: file[name][()] for name in _ARRAYS},
                **{name: file.attrs.get(name, np.float64(np.nan)).item() for name in _NUMBERS},
            )
    except (OSError, KeyError):
        cause = "it is damaged, or was not written by learners sample" if path.exists() else "it does not exist"
        raise InputError(f"{path} is not a chain: {cause}") from None
