"""A model from its card, and to and from its folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.loading import stored_recipe
from learners.model import Model
from learners.parts import State, avoid_openmp_clash, point_estimate
from learners.registry import inference_for
from learners.storage import read_model, write_model

REFERENCE_ROWS = 8  # whose answers are saved with a model, and checked when it is loaded
_SAME_ANSWER = 1e-3  # of a prior's range


def assembled(card: dict[str, Any], axes: Mapping[str, np.ndarray]) -> Model:
    """The model that a card describes, with nothing learnt yet."""
    recipe = stored_recipe(card["recipe"], "the model's recipe")
    inference = inference_for(recipe.probe)
    method = inference.method(card["model"], recipe)
    encoder = method.encoder_class(card["encoder"])(recipe, axes, card["settings"])
    learner = method.learner_class()(recipe, axes, card["settings"])
    avoid_openmp_clash()
    return Model(card, encoder, learner, inference.guard(encoder))


def save(model: Model, folder: Path, features: np.ndarray) -> None:
    """Write the model, with its answers for some `features`."""
    features = features[:REFERENCE_ROWS]
    reference: State = {"features": features, "answers": point_estimate(model.learner.predict(features))}
    model.card["settings"] = dict(model.encoder.settings) | dict(model.learner.settings)
    parts = {"axes": model.axes, "encoder": model.encoder.state, "learner": model.learner.state}
    write_model(folder, model.card, {**parts, "guard": model.guard.state, "reference": reference})
    model.path = folder.absolute()


def load(path: str | os.PathLike[str]) -> Model:
    """Open a fitted model. No code that it names is run.

    Parameters
    ----------
    path : path
        Its folder.

    Returns
    -------
    Model

    Raises
    ------
    fastsim.InputError
        If it is damaged, or was not written by `fit`.

    Examples
    --------
    >>> _ = learners.fit(fastsim.generate("global", "data/sky", 2000, settings={"channels": 64}), "models/sky")
    >>> learners.load("models/sky").parameter_names[:3]
    ['J_z0', 'J_dz', 'T_z0']
    """
    card, states = read_model(Path(path))
    try:
        model = assembled(card, states.get("axes", {}))
        model.encoder.state, model.learner.state = states.get("encoder", {}), states["learner"]
        model.guard.state = states["guard"]
        answers = point_estimate(model.learner.predict(states["reference"]["features"]))
    except KeyError as error:
        raise InputError(f"{path}: this fastsim21 does not know the model's {error}; upgrade it") from None
    if not np.allclose(answers, states["reference"]["answers"], atol=_SAME_ANSWER):
        raise InputError(
            f"{path}: the model no longer gives the answers that it gave with {card['versions']}; fit it again"
        )
    model.path = Path(path).absolute()
    return model
