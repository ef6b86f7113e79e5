"""Make the coeval box that calibrate_igm.py compares with. Runs in an environment of its own:

    micromamba create -p ENV -c conda-forge 21cmfast=3.3.1 "numpy<2" "matplotlib<3.9"
    ENV/bin/python scripts/run_21cmfast.py box.h5

The default has the paper's cell size in half its box, and takes about 10 core-minutes.
"""

import argparse
import math
import tempfile

import py21cmfast

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("out")
parser.add_argument("--cells", type=int, default=128)
parser.add_argument("--box-mpc", type=float, default=25)
parser.add_argument("--log-fx", type=float, default=-1)
parser.add_argument("--zeta", type=float, default=20)
parser.add_argument("--seed", type=int, default=5)
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as cache:
    py21cmfast.run_coeval(
        redshift=6.0,
        user_params={
            "HII_DIM": arguments.cells,
            "DIM": 2 * arguments.cells,
            "BOX_LEN": arguments.box_mpc,
            "USE_INTERPOLATION_TABLES": True,
        },
        cosmo_params={"SIGMA_8": 0.829, "hlittle": 0.678, "OMm": 0.308, "OMb": 0.0482, "POWER_INDEX": 0.961},
        astro_params={
            "HII_EFF_FACTOR": arguments.zeta,
            "R_BUBBLE_MAX": 5.25,
            "L_X": math.log10(3.4e40) + arguments.log_fx,
        },
        flag_options={"USE_TS_FLUCT": True},
        random_seed=arguments.seed,
        direc=cache,
        write=False,
    ).save(arguments.out, direc=".")
