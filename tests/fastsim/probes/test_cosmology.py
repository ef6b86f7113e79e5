"""The background universe and linear theory, against other codes."""

import numpy as np
import pytest
from scipy import fft

import fastsim
from fastsim.probes.forest.cosmology import Cosmology
from fastsim.probes.forest.igm import linear
from fastsim.probes.forest.igm.box import Box
from fastsim.probes.forest.recipe import Igm
from fastsim.probes.registry import simulator_of

# The second differs in every parameter, so that a wrong power of one cannot hide in a normalisation.
DEFAULT = Cosmology()
OTHER = Cosmology(omega_m=0.25, omega_b=0.06, h=0.75, sigma_8=0.9, n_s=1, helium_fraction=0.3)
K_PER_MPC = np.array([0.01, 0.1, 1, 10, 30])


# colossus 1.4.1 without radiation: matterPowerSpectrum at z = 6, model "eisenstein98_zb", in Mpc^3.
@pytest.mark.parametrize(
    ("cosmology", "power"),
    [
        (DEFAULT, [2699.47, 355.232, 2.87441, 8.56572e-3, 4.50672e-4]),
        (OTHER, [3950.88, 400.135, 3.21296, 1.01068e-2, 5.49775e-4]),
    ],
)
def test_linear_power_is_that_of_colossus(cosmology, power):
    np.testing.assert_allclose(linear.power_mpc3(cosmology, 6, K_PER_MPC), power, rtol=3e-4)


def test_linear_power_is_near_that_of_a_boltzmann_code():
    camb = [2741.5, 358.81, 2.9812, 8.6769e-3, 4.5341e-4]  # CAMB 2.1.0 at z = 6, massless neutrinos, at our sigma_8
    np.testing.assert_allclose(linear.power_mpc3(DEFAULT, 6, K_PER_MPC), camb, rtol=0.04)


# colossus: sigma at z = 6, in top hats of 0.1, 0.62, 5.25 and 20 Mpc.
@pytest.mark.parametrize(
    ("cosmology", "sigma"),
    [(DEFAULT, [1.03199, 0.613868, 0.247035, 0.102262]), (OTHER, [1.11024, 0.651176, 0.261303, 0.110254])],
)
def test_rms_contrast_in_spheres(cosmology, sigma):
    found = [linear.variance(cosmology, 6, radius_mpc) ** 0.5 for radius_mpc in (0.1, 0.62, 5.25, 20)]
    np.testing.assert_allclose(found, sigma, rtol=1e-3)


# colossus: growthFactor at z = 0.5, 2, 6 and 12.
@pytest.mark.parametrize(
    ("cosmology", "growth"),
    [(DEFAULT, [0.770887, 0.419116, 0.182059, 0.0981303]), (OTHER, [0.788866, 0.438098, 0.191131, 0.103054])],
)
def test_growth_factor(cosmology, growth):
    np.testing.assert_allclose([linear.growth(cosmology, z) for z in (0.5, 2, 6, 12)], growth, rtol=1e-5)


# At z = 6: H in km/s/Mpc from FlatLambdaCDM of astropy 8.0.3, and d ln D / d ln a from colossus.
@pytest.mark.parametrize(("cosmology", "hubble", "rate"), [(DEFAULT, 699.149, 0.996445), (OTHER, 697.540, 0.995261)])
@pytest.mark.parametrize("transverse", [False, True])
def test_gas_flows_at_the_growth_rate(cosmology, hubble, rate, transverse):
    assert cosmology.hubble_kms_mpc(6) == pytest.approx(hubble, rel=2e-6)
    x, _, z = 2 * np.pi / 16 * np.indices((16,) * 3)
    modes = fft.rfftn(np.cos(x + 2 * z).astype(np.float32), norm="forward")
    found = Box(Igm(cells=16, cosmology=cosmology, transverse_velocity=transverse)).velocity_kms(modes)
    mpc = (1 if transverse else 2) / 5 * 50 / (2 * np.pi)  # continuity: v = i f a H delta k / k^2
    np.testing.assert_allclose(found / (rate * hubble / 7 * mpc), -np.sin(x + 2 * z)[::4, ::4], atol=1e-4)


# colossus: lagrangianR, in Mpc, of the "vir" mass that has k T = 0.6 m_p G M / 2 R.
@pytest.mark.parametrize(
    ("cosmology", "redshift", "virial_k", "radius_mpc"),
    [(DEFAULT, 6, 5e4, 0.22210), (DEFAULT, 6, 1e4, 0.099325), (OTHER, 12, 5e4, 0.16361)],
)
def test_the_size_of_a_halo_of_a_given_temperature(cosmology, redshift, virial_k, radius_mpc):
    assert linear.halo_radius_mpc(cosmology, redshift, virial_k) == pytest.approx(radius_mpc, rel=0.004)


# 3 h c^3 A_10 n_H / (32 pi k nu^2 H) at z = 6 and 10, with astropy's constants, densities and H.
@pytest.mark.parametrize(("cosmology", "depth_k"), [(DEFAULT, [0.155959, 0.307968]), (OTHER, [0.219313, 0.433419])])
def test_optical_depth_of_mean_gas(cosmology, depth_k):
    np.testing.assert_allclose([cosmology.depth_k(6), cosmology.depth_k(10)], depth_k, rtol=2e-4)
    recipe = fastsim.load_recipe("forest", {"igm.cosmology": cosmology.model_dump()})
    assert simulator_of(recipe, 0).gas.depth_k == pytest.approx(depth_k[0], rel=2e-4)
