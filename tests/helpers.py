"""Inputs and commands that many tests share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import fastsim
from fastsim.files import claimed
from fastsim.run import folder
from fastsim.run.job import plan

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT.parent / "shared" / "reference"
needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="the reference data are not here")
FIELDS = ("density", "neutral_fraction", "temperature_k", "velocity_kms")
FOREST_MHZ = 1420.405752 / 7 + 0.008 * (np.arange(2762) + 0.5)
FIDUCIAL = {"J_z0": 18.54, "J_dz": 3.31, "T_z0": 9.77, "T_dz": 2.82, "X_z0": 8.68, "X_dz": 2.83}
SMALL_IGM = {"igm__cells": 64, "igm__box_mpc": 16, "igm__boxes": 3, "igm__test_boxes": 1}
ON_LOOPBACK = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}  # for a Dask client
IDEAL_SKA = {"instrument": "ideal", "telescope": "SKA1-low", "channels": 1024} | SMALL_IGM


def command(*words):
    """The words of a command line that runs an installed script."""
    return [str(Path(sys.executable).with_name(words[0])), *map(str, words[1:])]


def run(*words, env=None, **options):
    environment = os.environ | {key: str(value) for key, value in (env or {}).items()}
    return subprocess.run(command(*words), capture_output=True, text=True, env=environment, timeout=280, **options)


def make(recipe, out, rows, *, seed=0, params=None, shard_rows=None, **settings):
    """A dataset written in this process, which spares most tests the start of a cluster."""
    job = plan(recipe, out, rows, seed, params, {k.replace("__", "."): v for k, v in settings.items()}, shard_rows)
    with claimed(job.folder):
        folder.begin(job)
        for number in range(job.manifest.shard_count):
            job.write(number)
        folder.finish(job.folder, job.manifest)
    return fastsim.open(out)


def same_rows(first, second):
    return first.array_names == second.array_names and all(
        first[name][:].tobytes() == second[name][:].tobytes() for name in first.array_names
    )


def prior_draws(rows, seed=0):
    priors = fastsim.load_recipe("global").priors
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(*ends, rows) for name, ends in priors.items()}


def toy_gas(skewers, cells, temperature_k=25.0, x_hi=0.5, seed=0):
    """Lognormal gas with infall, caustics and hot ionised bubbles."""
    rng = np.random.default_rng(seed)

    def smooth(scale):
        field = gaussian_filter1d(rng.standard_normal((skewers, cells)), scale, mode="wrap")
        return field / field.std()

    contrast, bubbles = smooth(1.2), smooth(9)
    density = np.exp(0.8 * contrast - 0.32)
    infall = gaussian_filter1d(contrast, 2, order=1, mode="wrap") * 45
    neutral = (bubbles <= np.quantile(bubbles, x_hi)).astype(float)
    temperature = np.where(neutral > 0, temperature_k * density**0.1, 2.5e4)
    return [field.astype(np.float32) for field in (density, neutral, temperature, 50 * smooth(15) + infall)]


def write_skewers(path, gas, **attributes):
    with h5py.File(path, "w") as file:
        for name, field in zip(FIELDS, gas, strict=True):
            file[name] = field
        file.attrs.update({"cell_kms": 19.5, "redshift": 6.0, "x_hi": 0.5, "log_fx": -2.0} | attributes)
    return path


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x55
    path.write_bytes(data)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def write_table(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), fmt="%.15g", delimiter=",", header=header, comments="")
    return path
