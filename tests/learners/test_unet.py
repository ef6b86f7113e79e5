import numpy as np
import pytest
import torch

import fastsim
import learners
from learners.forest.unet import UNet, _Dropout, for_prediction
from learners.models.training import as_arrays
from tests.helpers import IDEAL_SKA, make

BRIEF = {"unet_steps": 5, "width": 4, "rounds": 1, "continuum": "known"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make("forest", tmp_path_factory.mktemp("forest"), 2000, **IDEAL_SKA | {"channels": 256})


def test_the_full_network_has_the_layers_of_the_authors_log():
    network = UNet(width=64, channels=2560, dropout=0.2)
    shapes = {name: tuple(tensor.shape[:2]) for name, tensor in network.stored_tensors().items()}
    assert [shapes[f"rise{level}.weight"] for level in (3, 2, 1, 0)] == [(1024, 256), (512, 128), (256, 64), (128, 32)]
    assert (shapes["latent.weight"], shapes["out.weight"]) == ((256, 5120), (1, 32))
    assert network(torch.randn(2, 2560)).shape == (2, 2560)


def test_a_stored_network_answers_as_the_one_that_was_trained():
    torch.manual_seed(0)
    network, spectra = UNet(width=4, channels=512, dropout=0.2), torch.randn(8, 512) + 1
    network.measure_statistics()
    with torch.no_grad():
        network(spectra)
        stored = for_prediction(as_arrays(network.stored_tensors()), 512)
        np.testing.assert_allclose(stored(spectra), network.eval()(spectra), atol=1e-5)


def test_dropout_takes_a_fifth_of_the_values_independently_and_keeps_their_mean():
    torch.manual_seed(0)
    ones = torch.ones(16, 8, 1, 1001).contiguous(memory_format=torch.channels_last)
    left = _Dropout(0.2)(ones).numpy()
    assert left.mean() == pytest.approx(1, abs=0.005)
    np.testing.assert_allclose((left == 0).mean(axis=(0, 2, 3)), 0.2, atol=0.012)  # each byte of a word
    assert np.mean((left[:, 1:] == 0) & (left[:, :-1] == 0)) == pytest.approx(0.04, abs=0.003)


def test_a_network_that_has_seen_less_noise_too_does_better_on_that(data, tmp_path):
    held = data["held_out"][:] == 1
    clean, errors = data["absorption"][held], []
    for name, factors in ("own", [1]), ("mixed", [1, 0.01]):
        settings = BRIEF | {"telescope": "uGMRT", "unet_steps": 200, "noise_factors": factors}
        encoder = learners.fit(data, tmp_path / name, "b2", settings=settings).encoder
        errors.append(np.mean((encoder.denoise(clean) - clean) ** 2))
    assert errors[1] < 0.7 * errors[0]


def test_a_network_serves_another_telescope_but_not_another_continuum(data, tmp_path, capsys):
    first = learners.fit(data, tmp_path / "first", "b2", settings=BRIEF)
    settings = {"reuse": str(first.path), "rounds": 1, "continuum": "known", "telescope": "uGMRT"}
    second = learners.fit(data, tmp_path / "second", "b2", settings=settings | {"width": 16, "mean_flux": True})
    assert "Not used, since the U-Net is taken as it is: width." in capsys.readouterr().err
    observation = data["noisy_absorption"][:10]
    wanted = np.c_[first.features(observation), observation.mean()]
    np.testing.assert_allclose(second.features(observation), wanted, rtol=1e-5)
    with pytest.raises(fastsim.InputError, match="no U-Net for this dataset and continuum"):
        learners.fit(data, tmp_path / "third", "b3", settings=settings | {"continuum": "fitted"})
