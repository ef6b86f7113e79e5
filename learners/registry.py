"""The Inference of each probe."""

import pkgutil

from fastsim.probes.registry import probe_named, probe_names
from learners.inference import Inference

ENTRY_POINTS = "fastsim21.inference"

# A string is imported when that probe is first used.
_inferences: dict[str, Inference | str] = {
    "global": "learners.global_signal.inference:GlobalInference",
    "forest": "learners.forest.inference:ForestInference",
}


def register_inference(probe: str, inference: Inference) -> None:
    """Say how a probe of your own is inferred from. Without this it gets the general learners.

    For the commands, an installed package names its class under the entry point `fastsim21.inference` instead.

    Parameters
    ----------
    probe : str
        The probe's name.
    inference : Inference

    Examples
    --------
    >>> class OnlyTrees(learners.Inference):
    ...     methods = {"posterior": learners.Inference.methods["xgboost"]}
    >>> learners.register_inference("lines", OnlyTrees())
    """
    _inferences[probe] = inference


def inference_for(probe: str) -> Inference:
    if probe not in _inferences:
        from importlib.metadata import entry_points

        installed = entry_points(group=ENTRY_POINTS, name=probe)
        _inferences[probe] = next((entry.value for entry in installed), Inference())
    if isinstance(inference := _inferences[probe], str):
        inference = _inferences[probe] = pkgutil.resolve_name(inference)()
    return inference


def list_models() -> dict[str, dict[str, str]]:
    """The kinds of model that `fit` can make.

    Returns
    -------
    dict
        For each probe, from a model's name to a line about it.

    Examples
    --------
    >>> list(learners.list_models()["forest"])
    ['posterior', 'a1', 'a2', 'b1', 'b2', 'b3']
    """
    probes = (probe_named(name).name for name in probe_names())
    return {probe: {name: each.summary for name, each in inference_for(probe).methods.items()} for probe in probes}
