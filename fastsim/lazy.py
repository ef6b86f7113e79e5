"""Public names that are imported on first use, so that commands start quickly."""

import sys
from collections.abc import Callable

import lazy_loader


def lazy_names(package: str, file: str) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from the stub beside its `__init__.py`."""
    find, listing, names = lazy_loader.attach_stub(package, file)

    def find_once(name: str) -> object:
        # Looking a name up again would add a tenth to the quickest calls.
        setattr(sys.modules[package], name, value := find(name))
        return value

    return find_once, listing, names
