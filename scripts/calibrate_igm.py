"""Fit the coefficients of the built-in IGM, and print them for igm/coefficients.py. Takes about two minutes.

    python scripts/calibrate_igm.py COEVAL_BOX SKEWER_FILE PUBLISHED_TABLE

COEVAL_BOX comes from run_21cmfast.py. SKEWER_FILE holds 21cmFAST skewers at the default resolution.
PUBLISHED_TABLE has log_fx, x_hi, mean_neutral_temperature_k and 13 columns of k P(k) for the paper's models.
"""

import argparse
from dataclasses import asdict, replace
from pathlib import Path

import h5py
import numpy as np
from scipy import fft
from scipy.optimize import least_squares, minimize_scalar

import fastsim
from fastsim.probes.forest.gas_files import read_gas
from fastsim.probes.forest.igm import heating
from fastsim.probes.forest.igm.box import Box, build_box
from fastsim.probes.forest.igm.coefficients import CALIBRATED
from fastsim.probes.forest.igm.gas_kernels import fill_gas
from fastsim.probes.forest.recipe import SKEWER_SPACING, Igm
from fastsim.probes.registry import simulator_of

SEED = 2027  # not the default, so that the boxes which users get are not those that were fitted


def fitted(coefficients, names, residuals):
    def with_values(values):
        return replace(coefficients, **dict(zip(names, map(float, values), strict=True)))

    start = [getattr(coefficients, name) for name in names]
    fit = least_squares(lambda values: residuals(with_values(values)), start, x_scale=np.abs(start), diff_step=1e-2)
    print(f"{', '.join(names)}: rms residual {np.sqrt(np.mean(fit.fun**2)):.4f}")
    return with_values(fit.x)


def fit_cloud(coefficients, skewer_file):
    """Match the shape of the density's 1D power over the three octaves nearest the cell size."""

    def shape(density):
        octaves = np.add.reduceat((np.abs(np.fft.rfft(density)) ** 2).mean(axis=0), [8, 16, 32, 64])
        return np.log(octaves[1:] / octaves[0])

    truth, box = shape(read_gas(skewer_file).fields[0]), Box(Igm())
    density = box.density(box.linear_modes(np.random.default_rng(SEED)))
    return fitted(coefficients, ["cloud_cells"], lambda trial: shape(box.skewers(density, trial)[:, 0]) - truth)


def fit_pattern(coefficients, coeval_box):
    """Give our model 21cmFAST's own density field, and compare cell by cell."""
    with h5py.File(coeval_box) as file:
        density, size = 1 + file["PerturbedField/density"][()], file["user_params"].attrs
        box = Box(Igm(cells=int(size["HII_DIM"]), box_mpc=float(size["BOX_LEN"])))
    gas = read_gas(coeval_box)
    theirs = gas.fields.reshape(4, *density.shape)[:, ::SKEWER_SPACING, ::SKEWER_SPACING]
    neutral, modes = theirs[1] > 0, fft.rfftn(density - 1, norm="forward")
    heat_k = theirs[2][neutral] - coefficients.unheated_k

    def residuals(trial):
        pattern = box.heating_pattern(modes, theirs[0], trial)[neutral]
        return np.log(pattern / pattern.mean() / heat_k * heat_k.mean())

    agreement = np.mean((box.ionisation_order(modes) < neutral.mean()) == neutral)
    print(f"cells on which ionisation agrees: {agreement:.3f}")
    print(f"velocity error over its rms: {np.std(box.velocity_kms(modes) - theirs[3]) / theirs[3].std():.4f}")
    print(f"scatter of 21cmFAST's ln heating: {np.log(heat_k).std():.4f}")
    return fitted(coefficients, ["xray_bias", "compression_index"], residuals)


def fit_temperatures(coefficients, published, boxes):
    log_fx, x_hi, mean_k = published[np.isfinite(published[:, 2]) & (published[:, 1] > 0.01), :3].T
    levels = np.unique(published[:, 0])
    most_neutral = np.array([published[published[:, 0] == level, 1].max() for level in levels])
    coefficients = fitted(
        coefficients,
        ["xray_ionisation", "xray_ionisation_index"],
        lambda trial: 1 - heating.electron_fraction(levels, trial) - most_neutral,
    )
    pattern = boxes[:, 2].ravel()[np.argsort(boxes[:, 1], axis=None)]
    running_mean = pattern.cumsum(dtype=float) / np.arange(1, len(pattern) + 1)

    shares = np.linspace(0.02, 0.98, 49)
    shade = 1 - running_mean[(shares * len(pattern)).astype(int)]
    coefficients = fitted(
        coefficients, ["void_shade"], lambda trial: trial.void_shade * (1 - shares) ** heating.VOID_SHADE_POWER - shade
    )

    def residuals(trial):
        share, _, floor_k, heating_k = heating.neutral_state(x_hi, log_fx, trial).astype(float).T
        return np.log((floor_k + heating_k * running_mean[(share * (len(pattern) - 2)).astype(int)]) / mean_k)

    return fitted(
        coefficients, ["unheated_k", "unheated_gain", "xray_heating_k", "xray_gain", "heat_share_index"], residuals
    )


def fit_paper_velocities(coefficients, published, boxes):
    models = published[(published[:, 1] > 0.04) & (published[:, 1] < 0.95) & (published[:, 0] < 0.5)][::5]
    probe = simulator_of(fastsim.load_recipe("forest-paper"), SEED)
    skewers = np.random.default_rng(SEED).integers(len(boxes), size=(len(models), 300, probe.skewers))
    gas = np.empty((4, *skewers.shape[1:], boxes.shape[2]), np.float32)
    grid = {"cell_kms": probe.gas.cell_kms, "redshift": 6, "frequency_mhz": probe.axes["frequency_mhz"].values}

    def misfit(scale):
        errors = []
        for model, chosen in zip(models, skewers, strict=True):
            state = heating.neutral_state(*np.tile(model[[1, 0], None], len(chosen)), coefficients)
            fill_gas(boxes, 0, chosen, np.c_[state, np.full(len(state), scale, np.float32)], heating.IONISED_K, gas)
            power, _ = probe.summaries(fastsim.forest_absorption(*gas.reshape(4, len(chosen), -1), **grid))
            errors.append(np.log(power.mean(axis=0) / model[3:]))
        return np.abs(errors).mean()

    best = minimize_scalar(misfit, bounds=(1, 15), options={"xatol": 0.1})
    print(f"forest-paper: igm.velocity_scale = {best.x:.1f}, mean error in ln power {best.fun:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "coeval_box", "skewer_file", "published_table":
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    published = np.loadtxt(arguments.published_table, delimiter=",", skiprows=1)
    coefficients = fit_pattern(fit_cloud(CALIBRATED, arguments.skewer_file), arguments.coeval_box)
    boxes = np.vstack(
        [build_box(fastsim.load_recipe("forest-paper").igm, SEED, number, coefficients) for number in range(8)]
    )
    coefficients = fit_temperatures(coefficients, published, boxes)
    fit_paper_velocities(coefficients, published, boxes)
    for name, value in asdict(coefficients).items():
        print(f"{name} = {value:.4g}")


if __name__ == "__main__":
    main()
