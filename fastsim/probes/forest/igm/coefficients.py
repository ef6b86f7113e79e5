"""The numbers of the built-in IGM that are fitted. scripts/calibrate_igm.py prints them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Coefficients:
    """Names that end in _k are in kelvin, `cloud_cells` is in cells, and the rest are pure numbers."""

    # Against 21cmFAST 3.3.1.
    cloud_cells: float = 0.3288  # Gaussian radius of a particle: 21cmFAST moves eight for each of ours
    xray_bias: float = 1.641  # contrast of the X-ray flux over that of the matter
    compression_index: float = 0.1157  # heating goes as Delta to this power

    # Against the mean temperatures and largest x_hi published by Patil et al.
    unheated_k: float = 13.97  # neutral gas without X-rays, which Lyman-alpha photons warm
    unheated_gain: float = 0.03413  # its rise from x_hi = 1 to 0
    xray_heating_k: float = 7117.0  # at f_X = 1, if all absorbed energy became heat
    xray_gain: float = 0.7152  # ln of its rise from x_hi = 1 to 0, as ionised gas lets soft X-rays through
    heat_share_index: float = 1.242  # power of the share of that energy which does become heat
    xray_ionisation: float = 0.03302  # x_e / (1 - x_e) of neutral gas at f_X = 1
    xray_ionisation_index: float = 0.8222  # its power of f_X

    # Against our own boxes, to state a temperature without one.
    void_shade: float = 0.1  # how much less than the mean the last neutral gas is heated


CALIBRATED = Coefficients()
