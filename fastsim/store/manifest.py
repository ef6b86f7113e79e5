"""What a dataset is made of, as stored in dataset.h5 and, until that is written, in unfinished.h5."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import h5py
import numpy as np

from fastsim.errors import InputError, NewerFormatError
from fastsim.files import written_hdf5
from fastsim.probes.loading import stored_recipe
from fastsim.probes.registry import probe_named
from fastsim.probes.simulator import Array, Axis
from fastsim.recipes.recipe import Recipe

FORMAT_VERSION = 1
FINISHED, UNFINISHED, SHARDS = "dataset.h5", "unfinished.h5", "shards"
# HDF5 1.10's layout checksums all metadata, and every current reader opens it.
LIBRARY_VERSIONS = ("v110", "v110")


@dataclass(frozen=True)
class Shard:
    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"{SHARDS}/{self.start:010d}-{self.stop:010d}.h5"


@dataclass(frozen=True)
class Manifest:
    recipe: Recipe
    seed: int
    identity: str  # stamped on each shard, so that another dataset's is never taken for ours
    code_version: str
    input_digest: str
    group_size: int
    chunk_rows: int
    arrays: dict[str, Array]
    axes: dict[str, Axis]
    table: dict[str, np.ndarray]  # the user's parameter values, if any
    edges: np.ndarray  # shard i holds rows edges[i] to edges[i + 1]
    code_digest: str = ""  # of the user's functions, if any

    @property
    def rows(self) -> int:
        return int(self.edges[-1])

    @property
    def row_bytes(self) -> int:
        return sum(array.row_bytes for array in self.arrays.values())

    @property
    def shard_count(self) -> int:
        return len(self.edges) - 1

    def shard(self, number: int) -> Shard:
        return Shard(int(self.edges[number]), int(self.edges[number + 1]))

    def rows_in(self, numbers: list[int]) -> int:
        return int(np.diff(self.edges)[numbers].sum())

    def shards(self) -> list[Shard]:
        return [self.shard(number) for number in range(self.shard_count)]


def describe(dataset: h5py.Dataset, array: Array) -> None:
    dataset.attrs["units"] = array.units
    if array.columns:
        dataset.attrs["columns"] = array.columns


def _add_virtual_array(file: h5py.File, name: str, array: Array, manifest: Manifest) -> None:
    # The low-level calls, since h5py.VirtualLayout takes far longer per shard.
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    properties.set_fill_value(np.array([np.nan if np.dtype(array.dtype).kind == "f" else -1], array.dtype))
    whole = h5py.h5s.create_simple((manifest.rows, *array.shape))
    for shard in manifest.shards():
        shape = (shard.stop - shard.start, *array.shape)
        whole.select_hyperslab((shard.start, *(0 for _ in array.shape)), (1,) * len(shape), block=shape)
        properties.set_virtual(whole, shard.name.encode(), name.encode(), h5py.h5s.create_simple(shape))
    kind = h5py.h5t.py_create(np.dtype(array.dtype))
    describe(h5py.Dataset(h5py.h5d.create(file.id, name.encode(), kind, whole, dcpl=properties)), array)


def write_manifest(manifest: Manifest, path: Path) -> None:
    """Under the name FINISHED, the file also shows each array whole, as a virtual dataset."""
    layout = {
        "arrays": {name: asdict(array) for name, array in manifest.arrays.items()},
        "axes": {name: axis.units for name, axis in manifest.axes.items()},
        "table": list(manifest.table),
    }
    with written_hdf5(path, libver=LIBRARY_VERSIONS) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for key in ("seed", "group_size", "chunk_rows"):
            file.attrs[key] = getattr(manifest, key)
        texts = {key: getattr(manifest, key) for key in ("identity", "code_version", "input_digest")}
        texts |= {"recipe": manifest.recipe.model_dump_json(), "layout": json.dumps(layout)}
        if manifest.code_digest:
            texts["code_digest"] = manifest.code_digest
        for key, text in texts.items():
            file.attrs[key] = np.bytes_(text.encode())  # strings of variable length carry no checksum
        lists = {"shard_edges": Axis(manifest.edges, "row"), **manifest.axes}
        lists |= {f"table/{name}": Axis(values, "1") for name, values in manifest.table.items()}
        for name, axis in lists.items():
            file.create_dataset(name, data=axis.values, fletcher32=True).attrs["units"] = axis.units
        if path.name == FINISHED:
            for name, array in manifest.arrays.items():
                _add_virtual_array(file, name, array, manifest)


def _check_probe_is_known(path: Path, name: str) -> None:
    try:
        probe_named(name)
    except InputError:
        raise NewerFormatError(f"{path} is of the probe {name!r}; install or register that, or upgrade") from None


def read_manifest(path: Path) -> Manifest:
    try:
        with h5py.File(path, locking=False) as file:
            attributes = {k: v.decode() if isinstance(v, bytes) else int(v) for k, v in file.attrs.items()}
            version = attributes.pop("format_version")
            if version == FORMAT_VERSION:
                recipe, layout = (json.loads(str(attributes.pop("recipe"))), json.loads(str(attributes.pop("layout"))))
                _check_probe_is_known(path, recipe["probe"])
                fields: dict = attributes | {
                    "recipe": stored_recipe(recipe, str(path)),
                    "arrays": {
                        name: Array(tuple(a["shape"]), a["dtype"], a["units"], tuple(a["columns"]))
                        for name, a in layout["arrays"].items()
                    },
                    "axes": {name: Axis(file[name][()], units) for name, units in layout["axes"].items()},
                    "table": {name: file[f"table/{name}"][()] for name in layout["table"]},
                    "edges": file["shard_edges"][()],
                }
                return Manifest(**fields)
    except NewerFormatError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        cure = "if it is ours, the command that made the dataset rebuilds it"
        raise InputError(f"{path}: damaged, or not written by fastsim; {cure}") from error
    raise NewerFormatError(f"{path}: format version {version} is newer than this fastsim21 reads; upgrade it")


def stored_manifest(folder: Path) -> Manifest | None:
    """The plan of an unfinished run, or else the finished dataset's manifest."""
    return next((read_manifest(folder / name) for name in (UNFINISHED, FINISHED) if (folder / name).exists()), None)


def required_manifest(folder: Path) -> Manifest:
    if manifest := stored_manifest(folder):
        return manifest
    cause = f"it has no {FINISHED}" if folder.exists() else "it does not exist"
    raise InputError(f"{folder} is not a dataset: {cause}; make one with fastsim generate")
