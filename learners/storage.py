"""Models on disk: a JSON card and one safetensors file. Loading runs no code from either."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fastsim.errors import InputError
from fastsim.files import LOCK, written_whole
from fastsim.store.dataset import Dataset

FORMAT_VERSION = 1
CARD = "model.json"
_FORMAT = "fastsim21 model"
_NAME = r"model\.json|weights-[0-9a-f]{32}\.safetensors|checkpoint-[0-9a-f]{32}(\.unet|\.(reader|head)\d+)?"
_OWN_NAME = re.compile(rf"{_NAME}|\.lock|\.({_NAME})\.[0-9a-f]+\.partial")

States = dict[str, dict[str, np.ndarray]]  # arrays by part and name


def _pack(states: Mapping[str, Mapping[str, np.ndarray]]) -> bytes:
    arrays = {f"{part}/{name}": values for part, state in states.items() for name, values in state.items()}
    return save({name: np.asarray(values, order="C") for name, values in arrays.items()})


def _unpack(data: bytes) -> States:
    states: States = {}
    for key, values in load(data).items():
        part, _, name = key.partition("/")
        states.setdefault(part, {})[name] = values
    return states


def digest(description: Any, data: bytes = b"") -> str:
    checksum = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    checksum.update(data)
    return checksum.hexdigest()[:32]


def table_digest(data: Dataset) -> str:
    """Of the dataset's parameter table; empty if it has none."""
    table = data.manifest.table
    return digest(list(table), b"".join(values.tobytes() for values in table.values())) if table else ""


def _weights_path(folder: Path, checksum: str) -> Path:
    return folder / f"weights-{int(checksum, 16):032x}.safetensors"


def write_model(folder: Path, card: Mapping[str, Any], states: States) -> None:
    """The card is written last, so the folder holds the old model or the new one, whole, at every moment."""
    card, data = {"format": _FORMAT, "format_version": FORMAT_VERSION, **card}, _pack(states)
    checksum = digest(card, data)
    with written_whole(weights := _weights_path(folder, checksum)) as file:
        file.write(data)
    with written_whole(folder / CARD) as file:
        file.write(json.dumps({**card, "checksum": checksum}, indent=1).encode())
    for path in own_files(folder):
        if path != weights and path.name not in (CARD, LOCK):
            path.unlink()


def own_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _OWN_NAME.fullmatch(path.name)] if folder.is_dir() else []


def read_model(folder: Path) -> tuple[dict[str, Any], States]:
    if not (folder / CARD).is_file():
        unfinished = any(path.name.startswith("checkpoint") for path in own_files(folder))
        cause = (
            "its fit is unfinished" if unfinished else f"it has no {CARD}" if folder.exists() else "it does not exist"
        )
        raise InputError(f"{folder} is not a model: {cause}; make one with learners fit")
    try:
        card = json.loads((folder / CARD).read_bytes())
        if card["format"] == _FORMAT and card["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: this model was written by a newer fastsim21; upgrade it")
        checksum = card.pop("checksum")
        data = _weights_path(folder, checksum).read_bytes()
        if digest(card, data) == checksum:
            return card, _unpack(data)
    except InputError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError, SafetensorError):
        pass
    raise InputError(f"{folder}: this model is damaged or was not written by learners; fit it again")


def write_checkpoint(path: Path, **states: Mapping[str, np.ndarray]) -> None:
    data = _pack(states)
    with written_whole(path) as file:
        file.write(data + hashlib.sha256(data).digest())


def read_checkpoint(path: Path) -> States | None:
    """None if there is no sound checkpoint: the fit then starts afresh."""
    data = path.read_bytes() if path.exists() else b""
    return _unpack(data[:-32]) if hashlib.sha256(data[:-32]).digest() == data[-32:] else None
