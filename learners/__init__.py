"""Inference models that stream fastsim's datasets.

Names are imported on first use, so that commands start quickly.
"""

import fastsim

__getattr__, __all__ = fastsim.lazy_names(
    __name__,
    {
        "evaluation": ("Scores", "evaluate"),
        "figures": ("plot_scores",),
        "fitting": ("fit",),
        "loader": ("Loader",),
        "model": ("Model", "load"),
        "models": ("MODELS",),
        "posterior": ("Posterior",),
    },
)
