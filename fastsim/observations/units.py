"""Units as people write them, and arrays that carry a unit or a mask. Only an unusual unit loads astropy."""

import re
from typing import Any

import numpy as np

from fastsim.errors import InputError

PURE = "1"  # the unit of a pure number

# Spellings that are read in any letter case, each with its standard unit and the factor that leads there.
# No radio spectrum is in millihertz, megakelvin or megajansky, so the case of the m can be ignored.
_USUAL = {
    **{"hz": ("MHz", 1e-6), "khz": ("MHz", 1e-3), "mhz": ("MHz", 1.0), "ghz": ("MHz", 1e3)},
    **{"k": ("K", 1.0), "kelvin": ("K", 1.0), "mk": ("K", 1e-3), "millikelvin": ("K", 1e-3), "uk": ("K", 1e-6)},
    **{"jy": ("mJy", 1e3), "jansky": ("mJy", 1e3), "mjy": ("mJy", 1.0), "ujy": ("mJy", 1e-3), "kjy": ("mJy", 1e6)},
    **{"millijansky": ("mJy", 1.0), "microjansky": ("mJy", 1e-3), "microjy": ("mJy", 1e-3), "mujy": ("mJy", 1e-3)},
    **{"m2": ("m2", 1.0), "km2": ("m2", 1e6), "m2/k": ("m2/K", 1.0), "m2k-1": ("m2/K", 1.0), "k/jy": ("K/Jy", 1.0)},
    **dict.fromkeys(["", "1", "-", "none", "unitless", "dimensionless", "normalised", "normalized"], (PURE, 1.0)),
    **{"%": (PURE, 0.01), "percent": (PURE, 0.01)},
}
_BRACKETS = re.compile(r"\[([^\[\]]*)\]|\(([^()]*)\)")
_PER_BEAM = re.compile(r"/(beam|bm)|beam-1")  # for a point source, Jy/beam is Jy
_CAMEL_HUMP = re.compile(r"(?<=[A-Za-z][a-z])(?=[A-Z])")
# The ends of names, as the product spells its own.
_NAMED_UNITS = {"_per_mhz": "1/MHz", "_mhz": "MHz", "_khz": "kHz", "_k": "K", "_mjy": "mJy", "_kms": "km/s"}
_NAMED_UNITS |= {"_deg": "deg", "_mpc": "Mpc", "hours": "h"}


def _usual(unit: str) -> tuple[str, float] | None:
    plain = re.sub(r"[\s^*{}$\\]", "", unit.lower()).translate(str.maketrans("\u00b5\u03bc\u00b2", "uu2"))
    return _USUAL.get(_PER_BEAM.sub("", plain))


def is_usual(unit: str) -> bool:
    """Whether the text is one of the units that spectra and telescope tables usually have."""
    return _usual(unit) is not None


def _by_astropy(values: Any, unit: Any, wanted: str) -> Any:
    from astropy import units

    laws = units.spectral() if wanted == "MHz" else units.temperature()
    try:
        return units.Unit(unit).to(wanted, values, laws)
    except (ValueError, TypeError):
        target = "a pure number" if wanted == PURE else wanted
        raise ValueError(f"is in {unit}, which cannot be converted to {target}") from None


def converted(values: Any, unit: str, wanted: str) -> Any:
    """`values`, which are in the `unit` that a file states, in the `wanted` one. Raises ValueError if none can be."""
    ours, theirs = _usual(wanted), _usual(unit)
    if ours and theirs and ours[0] == theirs[0]:
        return values if ours == theirs else values * (theirs[1] / ours[1])
    if ours and theirs:
        raise ValueError(f"is in {unit}, which cannot be converted to {'a pure number' if wanted == PURE else wanted}")
    return values if unit == wanted else _by_astropy(values, unit, wanted)


def measures(unit: str, wanted: str) -> bool:
    """Whether the two units are of one kind."""
    try:
        converted(1.0, unit, wanted)
    except ValueError:
        return False
    return True


def _is_unit(text: str) -> bool:
    if is_usual(text):
        return True
    from astropy import units

    return not isinstance(units.Unit(text, parse_strict="silent"), units.UnrecognizedUnit)


def _unit_among_words(heading: str) -> str | None:
    """As in flux_mJy, fluxJy, Freq M Hz or "area in m2 per K"."""
    if glued := re.search(r"(?<=[A-Za-z])m(K|Jy)(?![a-z])|(?<![A-Za-z])[mM][ _](K|k)(?![A-Za-z])", heading):
        return f"m{glued[1] or 'K'} or {glued[1] or 'K'}"  # spectrumK, or TmK: the m may belong to either
    text = _CAMEL_HUMP.sub(" ", heading).lower().replace("\u00b5", "u").replace("\u03bc", "u").replace("^", "")
    text = re.sub(r"(?<![a-z])([kmgu])[ _](jy|hz)(?![a-z])", r"\1\2", text)
    text = re.sub(r"[ _]per[ _]|(?<=m2)[ _](?=k(?![a-z]))| */ *", "/", text)
    for word in reversed(re.findall(r"(?:k?m2|[a-z]+)(?:/[a-z]+2?)*", text)):
        first, _, rest = word.partition("/")
        if first in _USUAL and _USUAL[first][0] != PURE:
            return word
        if rest in _USUAL and _USUAL[rest][0] != PURE:  # as in T/mK
            return rest
    return None


def unit_in(heading: str) -> str | None:
    """The unit that a heading states, in brackets or as a word. It may be one that nothing can convert."""
    brackets = [(found[1] or found[2] or "", found[1] is not None) for found in _BRACKETS.finditer(heading)]
    brackets = [(text.strip(), is_square) for text, is_square in brackets if not text.isdigit()]  # flux[2]
    if stated := next((text for text, _ in reversed(brackets) if _is_unit(text)), None):
        return stated
    # Round brackets often hold a remark, and square ones hardly ever.
    return _unit_among_words(heading) or next((text for text, is_square in brackets if is_square and text), None)


def without_brackets(heading: str) -> str:
    return _BRACKETS.sub("", heading).strip()


def unit_of_name(name: str) -> str:
    """That of one of the product's own settings or arguments, such as channel_khz."""
    return next((unit for end, unit in _NAMED_UNITS.items() if name.endswith(end)), PURE)


def unit_of_array(values: Any) -> Any:
    """That of a Quantity, a table's column or another library's array; None for plain numbers."""
    unit = getattr(values.data if hasattr(values, "sharedmask") else values, "unit", None)  # np.ma hides it
    unit = getattr(values, "unit", None) if unit is None else unit
    return getattr(values, "units", None) if unit is None else unit


def plain_numbers(values: Any, name: str, unit: str | None = None) -> Any:
    """The same values with no unit or mask, which NumPy would drop: converted to `unit`, and NaN where masked.

    `unit` defaults to the one that `name` ends with. Lists may hold such arrays.
    """
    if type(values) is np.ndarray or isinstance(values, float | int):
        return values
    if isinstance(values, list | tuple):
        return [plain_numbers(each, name, unit) for each in values]
    own, wanted = unit_of_array(values), unit or unit_of_name(name)
    if hasattr(values, "filled") and values.dtype.kind in "fiub":  # asking np.ma would take the time to import it
        mask, values = values.mask, np.asarray(getattr(values, "unmasked", values))
        values = np.where(mask, np.nan, values.astype(np.result_type(values.dtype, np.float32)))
    if own is None or str(own) == wanted:
        return values if own is None else np.asarray(values)
    try:
        return (converted if isinstance(own, str) else _by_astropy)(np.asarray(values), own, wanted)
    except ValueError as error:
        raise InputError(f"{name} {error}") from None
