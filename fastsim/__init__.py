"""Global 21-cm signals and 21-cm forest sightlines, by the million.

Names are imported on first use, so that commands start quickly.
"""

from typing import TYPE_CHECKING

from fastsim.lazy import lazy_names

__version__ = "0.4.0"

__getattr__, __all__ = lazy_names(
    __name__,
    {
        "observations.channels": ("as_absorption", "evened", "in_kelvin", "on_channels"),
        "observations.noise": ("white_noise",),
        "observations.spectra": ("read_spectra",),
        "observations.units": ("plain_numbers",),
        "matching": ("recipe_like",),
        "figures": ("free_figure_path", "label", "panels", "save_figure"),
        "gallery": ("plot",),
        "errors": ("DamagedShardError", "InputError", "OverBudgetError", "RunError", "check_count"),
        "files": ("LOCK", "claimed", "written_hdf5", "written_whole"),
        "probes.forest.absorption": ("forest_absorption",),
        "probes.forest.contrasts": ("CONTRAST_NAMES", "forest_contrasts"),
        "probes.forest.faults": ("plateau_noise", "without_shared_faults"),
        "probes.forest.sightlines": ("as_sightlines",),
        "probes.forest.instrument": ("ForestInstrument", "beyond_source"),
        "probes.forest.summaries": ("ForestSummaries",),
        "probes.global_signal.model": ("global_signal", "global_spectrum"),
        "progress": ("Progress", "format_bytes", "format_seconds", "say"),
        "recipes": ("BUILT_IN", "load_recipe", "parse_setting", "recipe_differences", "recipe_toml"),
        "run.array_tasks": ("finish_tasks", "run_task"),
        "run.job": ("stored_job",),
        "run.slurm": ("submit",),
        "run.verify": ("repair", "verify"),
        "run.estimate": ("Estimate", "estimate"),
        "run.generate": ("generate",),
        "run.machine": ("available_cpus",),
        "settings": ("Recipe", "known_name"),
        "store.dataset": ("Dataset", "open"),
    },
)

if TYPE_CHECKING:
    from fastsim.errors import InputError as InputError
    from fastsim.progress import Progress as Progress
    from fastsim.settings import Recipe as Recipe
    from fastsim.store.dataset import Dataset as Dataset
