"""One box of the fields that (x_hi, log_fx) do not change, by the steps of 21cmFAST (Mesinger et al. 2011)."""

import numpy as np
from scipy import fft
from scipy.special import erfc

from fastsim.probes.forest.igm import linear
from fastsim.probes.forest.igm.coefficients import CALIBRATED, Coefficients
from fastsim.probes.forest.igm.kernels import add_squares, deposit, scale_modes
from fastsim.probes.forest.recipe import SKEWER_SPACING, Igm

_LARGEST_BUBBLE_MPC = 5.25  # a mean free path of 0.75 proper Mpc (Patil et al., section 2.1)
_SOURCE_VIRIAL_K = 5e4  # this and the next four: 21cmFAST 3.3.1
_SMALLEST_BUBBLE_MPC = 0.6204
_SCALE_RATIO = 1.1
_SHARP_K = 2.418  # k R of the sharp-k filter with a top hat's volume
_CELL_RADIUS = 0.6204  # of the sphere with a cell's volume, in cells
_XRAY_PATH_MPC = 100  # mean free path; any value beyond the box fits 21cmFAST equally well
_EMPTIEST = 0.01  # Delta: blurring rings slightly below zero beside dense cells
_NO_AXIS = -1


class Box:
    def __init__(self, igm: Igm) -> None:
        self.igm, self.cells = igm, igm.cells
        self.square = np.arange(3 * (self.cells // 2) ** 2 + 1)  # of integer wave vectors
        self.k = 2 * np.pi / igm.box_mpc * np.sqrt(np.maximum(self.square, 1))
        self.inverse_square = np.divide(1, self.square, out=np.zeros(len(self.square)), where=self.square > 0)

    def _scaled(self, modes: np.ndarray, by_square: np.ndarray, *axes: int) -> np.ndarray:
        out = np.empty_like(modes)
        first, second = (*axes, _NO_AXIS, _NO_AXIS)[:2]
        scale_modes(modes, by_square.astype(np.float32), first, second, out)
        return out

    def _field(self, modes: np.ndarray, spacing: int = 1) -> np.ndarray:
        """The field on every `spacing`-th line along the last axis. Overwrites `modes`."""
        modes = fft.ifft(modes, axis=0, norm="forward", overwrite_x=True)[::spacing]
        modes = fft.ifft(modes, axis=1, norm="forward", overwrite_x=True)[:, ::spacing]
        return fft.irfft(modes, self.cells, norm="forward")

    def _smoothed(self, modes: np.ndarray, radius_mpc: float) -> np.ndarray:
        """On the skewers, with a sharp cut in k. Only the modes that pass the cut are transformed."""
        reach = _SHARP_K / radius_mpc / self.k[1]
        n = np.fft.fftfreq(self.cells, 1 / self.cells)
        kept = np.flatnonzero(np.abs(n) <= reach)
        depth = min(int(reach) + 1, modes.shape[2])
        inner = modes[:, :, :depth][np.ix_(kept, kept)]
        inner *= (
            np.arange(depth, dtype=np.float32) ** 2 <= (reach**2 - np.add.outer(n[kept] ** 2, n[kept] ** 2))[..., None]
        )
        period = self.cells // SKEWER_SPACING
        for _ in range(2):
            # Modes that are a whole number of cycles apart between skewers look alike on them.
            folded = np.zeros((period, *inner.shape[1:]), np.complex64)
            for index, plane in zip(kept % period, inner, strict=True):
                folded[index] += plane
            inner = folded.swapaxes(0, 1)
        return fft.irfftn(inner, (period, period, self.cells), norm="forward")

    def linear_modes(self, rng: np.random.Generator) -> np.ndarray:
        modes = rng.standard_normal((self.cells, self.cells, self.cells + 2), np.float32).view(np.complex64)
        for plane in modes[..., 0], modes[..., -1]:  # a real field has each of these modes twice
            plane[:] = (plane + np.roll(plane[::-1, ::-1], 1, (0, 1)).conj()) / np.float32(2**0.5)
        power = linear.power_mpc3(self.igm.cosmology, self.igm.redshift, self.k) * (self.square > 0)
        return self._scaled(modes, np.sqrt(power / (2 * self.igm.box_mpc**3)))

    def _blurred(self, modes: np.ndarray, radius_cells: float) -> np.ndarray:
        return self._scaled(modes, np.exp(-0.5 * self.square * (2 * np.pi / self.cells * radius_cells) ** 2))

    def density(self, modes: np.ndarray) -> np.ndarray:
        """Delta after second-order Lagrangian displacement (Scoccimarro 1998) of the linear `modes`."""
        source = np.zeros((self.cells,) * 3, np.float32)
        add_squares(self._field(modes.copy()), 0.5, source)
        for first in range(3):
            for second in range(first, 3):
                tide = self._field(self._scaled(modes, self.inverse_square, first, second))
                add_squares(tide, -0.5 if first == second else -1.0, source)
        modes = modes + np.float32(3 / 7) * fft.rfftn(source, norm="forward")
        source[:] = 0
        in_cells = self.inverse_square * self.cells / (2 * np.pi)
        dx, dy, dz = (self._field(self._scaled(modes, in_cells, axis)) for axis in range(3))
        deposit(dx, dy, dz, source)
        return source

    def velocity_kms(self, modes: np.ndarray) -> np.ndarray:
        """Proper velocity, by linear theory from the evolved density."""
        cosmology, redshift = self.igm.cosmology, self.igm.redshift
        rate = linear.matter_share(cosmology, redshift) ** 0.55 * cosmology.hubble_kms_mpc(redshift) / (1 + redshift)
        axis = 0 if self.igm.transverse_velocity else 2
        return self._field(self._scaled(modes, rate * self.inverse_square / self.k[1], axis), SKEWER_SPACING)

    def ionisation_order(self, modes: np.ndarray) -> np.ndarray:
        """For each cell, the share of cells that ionise after it.

        A cell ionises once zeta f_coll reaches 1 on any scale, so its largest f_coll orders it for every zeta.
        """
        cosmology, redshift = self.igm.cosmology, self.igm.redshift
        halo_mpc = linear.halo_radius_mpc(cosmology, redshift, _SOURCE_VIRIAL_K)
        smallest_mpc = max(_SMALLEST_BUBBLE_MPC, _CELL_RADIUS * self.igm.box_mpc / self.cells)
        radii_mpc = np.exp(np.arange(np.log(_LARGEST_BUBBLE_MPC), np.log(smallest_mpc), -np.log(_SCALE_RATIO)))
        largest = np.zeros(1, np.float32)
        halo_variance = linear.variance(cosmology, redshift, halo_mpc)
        barriers = np.linspace(1 + linear.COLLAPSE_CONTRAST, 0, 2**16, dtype=np.float32)  # a table beats erfc
        for radius_mpc in *radii_mpc, smallest_mpc:
            scatter = np.float32(np.sqrt(2 * (halo_variance - linear.variance(cosmology, redshift, radius_mpc))))
            level = (self._smoothed(modes, radius_mpc) + 1) * np.float32(len(barriers) / barriers[0])
            collapsed = erfc(barriers / scatter).take(level.astype(np.intp), mode="clip")
            largest = np.maximum(largest, collapsed / collapsed.mean())  # every scale has the same mean
        order = np.empty(largest.size, np.float32)
        order[np.argsort(largest, axis=None, kind="stable")] = (np.arange(largest.size) + 0.5) / largest.size
        return order.reshape(largest.shape)

    def heating_pattern(self, modes: np.ndarray, density: np.ndarray, coefficients: Coefficients) -> np.ndarray:
        """X-ray heating over its mean: flux from biased sources, absorbed on the way, and then compression."""
        paths = self.k * _XRAY_PATH_MPC
        flux = self._field(self._scaled(modes, np.arctan(paths) / paths), SKEWER_SPACING)
        pattern = np.exp(coefficients.xray_bias * flux) * density**coefficients.compression_index
        return pattern / pattern.mean()

    def skewers(self, density: np.ndarray, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
        """Delta, ionisation order, heating pattern and velocity of a density box: float32 (skewers, 4, cells)."""
        modes = self._blurred(fft.rfftn(density, norm="forward"), coefficients.cloud_cells)
        density = np.maximum(self._field(modes.copy(), SKEWER_SPACING), _EMPTIEST)
        modes[0, 0, 0] = 0
        pattern = self.heating_pattern(modes, density, coefficients)
        fields = density, self.ionisation_order(modes), pattern, self.velocity_kms(modes)
        return np.stack(fields, axis=2, dtype=np.float32).reshape(-1, 4, self.cells)


def build_box(igm: Igm, seed: int, number: int, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
    box = Box(igm)
    rng = np.random.Generator(np.random.Philox(key=np.array([seed, number], np.uint64)))
    return box.skewers(box.density(box.linear_modes(rng)), coefficients)
