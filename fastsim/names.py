"""Names as users spell them."""

import difflib
from collections.abc import Collection

from fastsim.errors import InputError


def unknown_name(name: str, names: Collection[str], kind: str) -> str:
    """What to tell a user who gave this name."""
    spellings = {known.casefold(): known for known in names}
    close = difflib.get_close_matches(name.strip().casefold(), spellings, n=1)
    cure = f"did you mean {spellings[close[0]]}?" if close else f"choose from {', '.join(names)}"
    return f"unknown {kind} {name!r}; {cure}"


def spelt_as(name: str, names: Collection[str]) -> str | None:
    """The entry of `names` that `name` spells in any letter case, if there is one."""
    return next((known for known in names if known.casefold() == name.strip().casefold()), None)


def known_name(name: str, names: Collection[str], kind: str) -> str:
    """As `spelt_as`, but raises InputError if there is none."""
    if (known := spelt_as(name, names)) is None:
        raise InputError(unknown_name(name, names, kind))
    return known
