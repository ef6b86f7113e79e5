"""Inference models that stream fastsim's datasets.

Names are imported on first use, so that commands start quickly.
"""

import fastsim

__getattr__, __all__ = fastsim.lazy_names(
    __name__,
    {
        "answering": ("answer_files", "each_answer"),
        "forest.verdict": ("Verdict", "verdicts"),
        "guard": ("RefusedError",),
        "comparison": ("compare",),
        "mcmc.sampling": ("sample", "sample_file"),
        "mcmc.figures": ("plot_chain",),
        "fresh_noise": ("FreshNoiseLoader",),
        "reproduce.forest": ("reproduce_forest",),
        "reproduce.global_signal": ("reproduce_global",),
        "torch_data": ("TorchDataset",),
        "tuning": ("tune",),
        "evaluation": ("Scores", "evaluate"),
        "figures": ("plot_answer", "plot_comparison", "plot_scores"),
        "fitting": ("fit",),
        "loader": ("Loader",),
        "model": ("Model", "load"),
        "models": ("MODELS",),
        "posterior": ("Posterior",),
    },
)
