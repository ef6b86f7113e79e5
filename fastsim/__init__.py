"""Global 21-cm signals and 21-cm forest sightlines, by the million.

`generate` writes a dataset from a recipe, and `open` reads one. `global_signal`, `global_spectrum` and
`forest_absorption` compute single spectra. The package `learners` fits inference models to the datasets.
"""

from fastsim.lazy import lazy_names as _lazy_names
from fastsim.version import __version__ as __version__

__getattr__, __dir__, __all__ = _lazy_names(__name__, __file__)
