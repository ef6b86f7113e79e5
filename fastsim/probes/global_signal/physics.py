"""Everything in the tanh model that does not depend on its parameters.

Values are those of ARES (Mirocha 2014; commit fd77c4a), rounded as it rounds them. Units are cgs and kelvin.
"""

import numpy as np

LINE_MHZ = 1420.4057
# The thermal history below is a fit over 5 <= z <= 100 and must not be extrapolated.
BAND_LIMITS_MHZ = (LINE_MHZ / 101, LINE_MHZ / 6)
FOREGROUND_PIVOT_MHZ = 80.0  # Tripathi et al., eq. 5

_EINSTEIN_A = 2.85e-15
_LINE_K = 0.068
CMB_TODAY_K = 2.7255
_HUBBLE_TODAY = 2.1817486e-18  # this and the next two: Planck 2018 best fit, Y = 0.24
_OMEGA_M = 0.3157967
_HYDROGEN_TODAY = 1.9091804e-7
_OPTICAL_DEPTH = 5.4509947e-14  # 3 h c^3 A / (32 pi k nu^2)
_LYMAN_ALPHA_COUPLING = 1.8044877e11 * 6.1165674e-11  # Hirata (2006) eq. 38, for J in 1e-21 erg/s/cm^2/Hz/sr

# ln T_gas and ln x_e in powers of ln((1 + z) / 25): fits to CAMB 2.0.5 with Recfast, good to 4e-5 and 1.3e-3.
_FIT_PIVOT = 25
_LN_GAS_K = (2.570721497, 1.942071142, -0.041902534, -0.019575053, -0.006166387, -0.000686537, 0.000205473)
_LN_ELECTRON_FRACTION = (-8.4391243, 0.1175815, 0.0261755, 0.0059317)

# Spin-exchange rates against temperature: with hydrogen in 1e-12 cm^3/s, with electrons in 1e-9 cm^3/s.
# fmt: off
HYDROGEN_RATES = {
    1: 0.138, 2: 0.143, 4: 0.271, 6: 0.660, 8: 1.47, 10: 2.88, 15: 9.10, 20: 17.8, 25: 27.3, 30: 36.7,
    40: 53.8, 50: 68.6, 60: 81.4, 70: 92.5, 80: 102, 90: 111, 100: 119, 200: 175, 300: 209, 500: 256,
    700: 291, 1000: 331, 2000: 427, 3000: 497, 5000: 603, 7000: 687, 10000: 787,
}
ELECTRON_RATES = {
    1: 0.239, 2: 0.337, 5: 0.530, 10: 0.746, 20: 1.05, 50: 1.63, 100: 2.26, 200: 3.11, 500: 4.59,
    1000: 5.92, 2000: 7.15, 3000: 7.71, 5000: 8.17, 7000: 8.32, 10000: 8.37, 15000: 8.29, 20000: 8.11,
}
# fmt: on


def rate_lines() -> np.ndarray:
    """Per whole kelvin, intercept and slope of the hydrogen rate and of the electron rate, in cm^3/s.

    ARES interpolates linearly and all its knots are whole kelvins, so this table is exact.
    """
    kelvin = np.arange(max(ELECTRON_RATES) + 2)
    columns = []
    for rates, unit in (HYDROGEN_RATES, 1e-12), (ELECTRON_RATES, 1e-9):
        rate = unit * np.interp(kelvin, list(rates), list(rates.values()))
        slope = np.diff(rate)
        columns += [rate[:-1] - slope * kelvin[:-1], slope]
    return np.stack(columns, axis=1).astype(np.float32)


# The rows of `background`.
REDSHIFT, UNHEATED_GAS_K, CMB_K, ELECTRON_FRACTION, COUPLING_PER_RATE, COUPLING_PER_J, SATURATED_K = range(7)


def background(frequency_mhz: np.ndarray) -> np.ndarray:
    """What each channel has whatever the parameters, (7, channels), in the rows that are named above."""
    stretch = LINE_MHZ / frequency_mhz  # 1 + z
    log_stretch = np.log(stretch / _FIT_PIVOT)
    hydrogen = _HYDROGEN_TODAY * stretch**3
    hubble = _HUBBLE_TODAY * np.sqrt(_OMEGA_M * stretch**3 + 1 - _OMEGA_M)
    rows = np.empty((SATURATED_K + 1, len(stretch)))
    rows[REDSHIFT] = stretch - 1
    rows[UNHEATED_GAS_K] = np.exp(np.polyval(_LN_GAS_K[::-1], log_stretch))
    rows[CMB_K] = CMB_TODAY_K * stretch
    rows[ELECTRON_FRACTION] = np.exp(np.polyval(_LN_ELECTRON_FRACTION[::-1], log_stretch))
    rows[COUPLING_PER_RATE] = hydrogen * _LINE_K / (_EINSTEIN_A * rows[CMB_K])  # x_c for a rate of 1 cm^3/s
    rows[COUPLING_PER_J] = _LYMAN_ALPHA_COUPLING / stretch  # x_alpha for J = 1
    rows[SATURATED_K] = _OPTICAL_DEPTH * hydrogen / (hubble * stretch)  # the signal of hot, coupled, neutral gas
    return rows
