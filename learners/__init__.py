"""Inference models that stream fastsim's datasets.

`fit` trains a model on a dataset, `evaluate` scores it, and `load` opens one again. A `Model` predicts the parameters
of an observation, with a `Posterior` for their errors. `sample` runs MCMC on a global spectrum.
"""

from fastsim.lazy import lazy_names as _lazy_names

__getattr__, __dir__, __all__ = _lazy_names(__name__, __file__)
