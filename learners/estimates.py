"""Best estimates that know their parameters' names."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


class Estimates(np.ndarray):
    """A NumPy array of shape (observations, parameters). Indexing it, or arithmetic with it, gives a plain array.

    Attributes
    ----------
    parameter_names : list of str
        Of its columns.
    """

    parameter_names: list[str] = []

    @classmethod
    def named(cls, values: np.ndarray, parameter_names: list[str]) -> Self:
        """These values, with their columns' names."""
        estimates = values.view(cls)
        estimates.parameter_names = parameter_names
        return estimates

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        columns = f" of {', '.join(self.parameter_names)}" * bool(self.parameter_names)
        return f"Estimates{columns}:\n{np.array2string(np.asarray(self), precision=4, threshold=60, edgeitems=2)}"

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each observation, and a column for each parameter."""
        import pandas as pd

        return pd.DataFrame(np.asarray(self), columns=self.parameter_names or None).rename_axis("observation")
