"""One box of the fields that (x_hi, log_fx) do not change, by the steps of 21cmFAST (Mesinger et al. 2011)."""

import numpy as np
from scipy import fft
from scipy.special import erfc

from fastsim.probes.forest.igm import linear
from fastsim.probes.forest.igm.coefficients import CALIBRATED, Coefficients
from fastsim.probes.forest.igm.kernels import LAST_AXIS, NO_AXIS, add_squares, deposit, multiply_modes
from fastsim.probes.forest.recipe import SKEWER_SPACING, Igm

_LARGEST_BUBBLE_MPC = 5.25  # a mean free path of 0.75 proper Mpc (Patil et al., section 2.1)

# As in 21cmFAST 3.3.1.
_SOURCE_VIRIAL_K = 5e4  # of the smallest haloes that ionise
_SMALLEST_BUBBLE_MPC = 0.6204
_SCALE_RATIO = 1.1  # between the radii on which ionisation is tested
_SHARP_K = 2.418  # k R of the sharp-k filter with a top hat's volume: (9 pi / 2)^(1/3)
_CELL_RADIUS = 0.6204  # of the sphere with a cell's volume, in cells: (3 / 4 pi)^(1/3)

_SECOND_ORDER_GROWTH = 3 / 7  # -D_2 / D^2 while matter dominates
_GROWTH_INDEX = 0.55  # the usual approximation, d ln D / d ln a = Omega_m(z)^0.55
_XRAY_PATH_MPC = 100  # mean free path; any value beyond the box fits 21cmFAST equally well
_EMPTIEST = 0.01  # Delta: blurring rings slightly below zero beside dense cells
_TABLE_SIZE = 2**16  # of collapsed fractions, in steps of 4e-5 in Delta; a table is faster than erfc in every cell


class Box:
    """The steps that build a periodic box.

    `modes` are a field's rfftn with norm="forward", complex64 (cells, cells, cells / 2 + 1). A field "on the skewers"
    is float32 (cells / SKEWER_SPACING, cells / SKEWER_SPACING, cells).
    """

    def __init__(self, igm: Igm) -> None:
        self.igm, self.cells = igm, igm.cells
        # A function of |k| is a table over n^2, where n is the integer wave vector.
        self._square = np.arange(3 * (self.cells // 2) ** 2 + 1)
        self._inverse_square = np.divide(1, self._square, out=np.zeros(len(self._square)), where=self._square > 0)
        self._fundamental_k = np.float64(2 * np.pi / igm.box_mpc)  # per Mpc
        self._k = self._fundamental_k * np.sqrt(np.maximum(self._square, 1))  # never 0, so that it can divide

    def _multiplied(
        self, modes: np.ndarray, by_square: np.ndarray, first_axis: int = NO_AXIS, second_axis: int = NO_AXIS
    ) -> np.ndarray:
        """The modes times a table over n^2, and times i n along each axis that is given."""
        out = np.empty_like(modes)
        multiply_modes(modes, by_square.astype(np.float32), first_axis, second_axis, out)
        return out

    def _field(self, modes: np.ndarray, spacing: int = 1) -> np.ndarray:
        """The field on every `spacing`-th line along the last axis. Overwrites `modes`."""
        modes = fft.ifft(modes, axis=0, norm="forward", overwrite_x=True)[::spacing]
        modes = fft.ifft(modes, axis=1, norm="forward", overwrite_x=True)[:, ::spacing]
        return fft.irfft(modes, self.cells, norm="forward")

    def _smoothed(self, modes: np.ndarray, radius_mpc: float) -> np.ndarray:
        """On the skewers, with a sharp cut in k. Only the modes that pass the cut are transformed."""
        largest_n = _SHARP_K / radius_mpc / self._fundamental_k
        n = np.fft.fftfreq(self.cells, 1 / self.cells)
        kept_across = np.flatnonzero(np.abs(n) <= largest_n)
        kept_along = min(int(largest_n) + 1, modes.shape[2])
        inner = modes[:, :, :kept_along][np.ix_(kept_across, kept_across)]
        square_across = np.add.outer(n[kept_across] ** 2, n[kept_across] ** 2)
        square_along = np.arange(kept_along, dtype=np.float32) ** 2
        inner *= square_along <= (largest_n**2 - square_across)[..., None]

        # Modes that are a whole number of cycles apart between skewers look alike on them, so they are added up,
        # along each of the first two axes in turn.
        period = self.cells // SKEWER_SPACING
        for _ in range(2):
            folded = np.zeros((period, *inner.shape[1:]), np.complex64)
            for index, plane in zip(kept_across % period, inner, strict=True):
                folded[index] += plane
            inner = folded.swapaxes(0, 1)
        return fft.irfftn(inner, (period, period, self.cells), norm="forward")

    def _blurred(self, modes: np.ndarray, radius_cells: float) -> np.ndarray:
        """The modes after smoothing with a Gaussian."""
        return self._multiplied(modes, np.exp(-0.5 * self._square * (2 * np.pi / self.cells * radius_cells) ** 2))

    def linear_modes(self, rng: np.random.Generator) -> np.ndarray:
        """The modes of a Gaussian density contrast with the linear power at the box's redshift."""
        modes = rng.standard_normal((self.cells, self.cells, self.cells + 2), np.float32).view(np.complex64)
        for plane in modes[..., 0], modes[..., -1]:  # a real field has each of these modes twice, at n and -n
            at_minus_n = np.roll(plane[::-1, ::-1], 1, (0, 1))
            plane[:] = (plane + at_minus_n.conj()) / np.float32(2**0.5)
        power = linear.power_mpc3(self.igm.cosmology, self.igm.redshift, self._k) * (self._square > 0)
        return self._multiplied(modes, np.sqrt(power / (2 * self.igm.box_mpc**3)))  # half is real, half imaginary

    def density(self, modes: np.ndarray) -> np.ndarray:
        """Delta, float32 (cells, cells, cells), from the linear `modes`.

        One particle for each cell moves by second-order Lagrangian displacement (Scoccimarro 1998).
        """
        # The second-order source is half of: the contrast squared, less the squares of all nine tidal components.
        source = np.zeros((self.cells,) * 3, np.float32)
        add_squares(self._field(modes.copy()), 0.5, source)
        for first in range(3):
            for second in range(first, 3):
                tide = self._field(self._multiplied(modes, self._inverse_square, first, second))
                add_squares(tide, -0.5 if first == second else -1.0, source)
        modes = modes + np.float32(_SECOND_ORDER_GROWTH) * fft.rfftn(source, norm="forward")

        density = source  # its memory is used again
        density[:] = 0
        to_cells = self._inverse_square * self.cells / (2 * np.pi)
        dx, dy, dz = (self._field(self._multiplied(modes, to_cells, axis)) for axis in range(3))
        deposit(dx, dy, dz, density)
        return density

    def velocity_kms(self, modes: np.ndarray) -> np.ndarray:
        """Proper velocity on the skewers, by linear theory from the modes of the evolved density."""
        cosmology, redshift = self.igm.cosmology, self.igm.redshift
        growth_rate = linear.matter_share(cosmology, redshift) ** _GROWTH_INDEX
        kms_per_mpc = growth_rate * cosmology.hubble_kms_mpc(redshift) / (1 + redshift)
        axis = 0 if self.igm.transverse_velocity else LAST_AXIS
        to_kms = kms_per_mpc * self._inverse_square / self._fundamental_k
        return self._field(self._multiplied(modes, to_kms, axis), SKEWER_SPACING)

    def ionisation_order(self, modes: np.ndarray) -> np.ndarray:
        """For each cell on the skewers, the share of cells that ionise after it. `modes` are those of Delta - 1.

        A cell ionises once zeta f_coll reaches 1 on any scale, so its largest f_coll orders it for every zeta.
        """
        cosmology, redshift = self.igm.cosmology, self.igm.redshift
        halo_mpc = linear.halo_radius_mpc(cosmology, redshift, _SOURCE_VIRIAL_K)
        halo_variance = linear.variance(cosmology, redshift, halo_mpc)
        smallest_mpc = max(_SMALLEST_BUBBLE_MPC, _CELL_RADIUS * self.igm.box_mpc / self.cells)
        radii_mpc = np.exp(np.arange(np.log(_LARGEST_BUBBLE_MPC), np.log(smallest_mpc), -np.log(_SCALE_RATIO)))

        # f_coll = erfc(barrier / scatter), where the barrier is how far Delta lies below that of collapse.
        barriers = np.linspace(1 + linear.COLLAPSE_CONTRAST, 0, _TABLE_SIZE, dtype=np.float32)  # from Delta = 0 up
        entries_per_delta = np.float32(_TABLE_SIZE / barriers[0])
        largest = np.zeros(1, np.float32)
        for radius_mpc in *radii_mpc, smallest_mpc:
            scatter = np.float32(np.sqrt(2 * (halo_variance - linear.variance(cosmology, redshift, radius_mpc))))
            entry = (self._smoothed(modes, radius_mpc) + 1) * entries_per_delta
            collapsed = erfc(barriers / scatter).take(entry.astype(np.intp), mode="clip")
            largest = np.maximum(largest, collapsed / collapsed.mean())  # every scale has the same mean

        order = np.empty(largest.size, np.float32)
        order[np.argsort(largest, axis=None, kind="stable")] = (np.arange(largest.size) + 0.5) / largest.size
        return order.reshape(largest.shape)

    def heating_pattern(self, modes: np.ndarray, density: np.ndarray, coefficients: Coefficients) -> np.ndarray:
        """X-ray heating over its mean: flux from biased sources, absorbed on the way, and then compression.

        `modes` are those of Delta - 1. `density` is Delta on the skewers, where the result lies too.
        """
        k_path = self._k * _XRAY_PATH_MPC
        spreading = np.arctan(k_path) / k_path  # the transform of exp(-r / path) / r^2
        flux = self._field(self._multiplied(modes, spreading), SKEWER_SPACING)
        pattern = np.exp(coefficients.xray_bias * flux) * density**coefficients.compression_index
        return pattern / pattern.mean()

    def skewers(self, density: np.ndarray, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
        """Delta, ionisation order, heating pattern and velocity in km/s: float32 (skewers, 4, cells).

        `density` is Delta in the whole box.
        """
        modes = self._blurred(fft.rfftn(density, norm="forward"), coefficients.cloud_cells)
        density = np.maximum(self._field(modes.copy(), SKEWER_SPACING), _EMPTIEST)
        modes[0, 0, 0] = 0  # from Delta to Delta - 1
        pattern = self.heating_pattern(modes, density, coefficients)
        fields = density, self.ionisation_order(modes), pattern, self.velocity_kms(modes)
        return np.stack(fields, axis=2, dtype=np.float32).reshape(-1, len(fields), self.cells)


def build_box(igm: Igm, seed: int, number: int, coefficients: Coefficients = CALIBRATED) -> np.ndarray:
    """The `Box.skewers` of a new box, float32 (skewers, 4, cells): a pure function of the seed and its number."""
    box = Box(igm)
    rng = np.random.Generator(np.random.Philox(key=np.array([seed, number], np.uint64)))
    return box.skewers(box.density(box.linear_modes(rng)), coefficients)
