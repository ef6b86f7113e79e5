import platform
import re
import subprocess
import sys

import numba
import numpy as np
import pytest

from fastsim.kernels import elementary
from fastsim.kernels.lanes import LANES, load, store
from fastsim.probes.forest.line_kernels import fill_absorption
from fastsim.probes.global_signal import model
from fastsim.probes.global_signal.kernels import fill_signal
from tests.helpers import FIDUCIAL, FOREST_MHZ, toy_gas


@pytest.mark.parametrize(
    ("name", "truth", "x", "tolerance"),
    [
        ("exp2", np.exp2, np.linspace(-40, 40, 4096, dtype="f"), 4e-7),
        ("exp2_float64", np.exp2, np.linspace(-900, 900, 4096), 2e-10),
        ("absorbed", lambda tau: -np.expm1(-tau), np.geomspace(1e-12, 1e3, 4096, dtype="f"), 1e-6),
        ("log", np.log, np.geomspace(2e-10, 0.9999, 4096, dtype="f"), 4e-7),
    ],
)
def test_functions_match_numpy(name, truth, x, tolerance):
    function = getattr(elementary, name)

    @numba.njit
    def apply(x, out):
        for i in range(0, len(x), LANES):
            store(out, i, function(load(x, i)))

    out = np.empty_like(x)
    apply(x, out)
    np.testing.assert_allclose(out, truth(x.astype(float)), rtol=tolerance)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
@pytest.mark.parametrize("kernel", [fill_signal, fill_absorption])
def test_kernels_are_vector_code(kernel):
    import fastsim

    model.global_signal(FIDUCIAL, [50.0])
    fastsim.forest_absorption(*toy_gas(1, 32), cell_kms=20, redshift=6, frequency_mhz=FOREST_MHZ)
    fresh = numba.njit(kernel.signatures[0], error_model="numpy")(kernel.py_func)
    assembly = fresh.inspect_asm(fresh.signatures[0])
    packed, scalar = (len(re.findall(rf"(mul|fmadd\d*){kind}\b", assembly)) for kind in ("ps", "ss"))
    assert packed > 2 * scalar


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_kernels_run_on_a_cpu_with_only_sse2(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    code = f"import fastsim; print(*fastsim.global_signal({FIDUCIAL}, [70.0, 100.0])[0])"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    np.testing.assert_allclose(np.array(printed.split(), float), [-0.1252174, 0.0149915], atol=2e-5)
