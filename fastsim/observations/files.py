"""Which reader a file needs."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from fastsim.errors import InputError
from fastsim.observations.columns import Table, array_columns

_SPREADSHEET = "a spreadsheet"
_OTHER_SUFFIXES = dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods", ".numbers"], _SPREADSHEET) | {
    ".json": "JSON",
    ".mat": "a MATLAB file",
    ".sav": "an IDL save file",
    ".pkl": "a pickle",
    ".pickle": "a pickle",
    ".pt": "a torch file",
    ".docx": "a Word document",
    ".html": "a web page",
}
_OTHER_STARTS = {
    b"\xd0\xcf\x11\xe0": _SPREADSHEET,
    b"PAR1": "a Parquet file",
    b"ARROW1": "a Feather file",
    b"CDF\x01": "a netCDF 3 file",
    b"CDF\x02": "a netCDF 3 file",
    b"#ASDF": "an ASDF file",
    b"%PDF": "a PDF",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"\x1f\x8b": "compressed with gzip",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
}
_WIDE_TEXT_STARTS = (b"\xff\xfe", b"\xfe\xff")
_READ = "text, ECSV, FITS, VOTable, HDF5, .npy or .npz"


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Turn what goes wrong in reading and understanding a user's table into one InputError that names it."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else "it is damaged or truncated"
        raise InputError(f"{source}: {cause}") from None
    except (EOFError, BadZipFile, zlib.error):
        raise InputError(f"{source}: it is damaged or truncated") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{source}{',' if str(error).startswith('line ') else ':'} {error}") from None


def _astropy_reader(name: str) -> Callable[[Path], Table]:
    from fastsim.observations import astropy_files

    return getattr(astropy_files, f"read_{name}")


def _reader(path: Path) -> Callable[[Path], Table]:
    from fastsim.observations import array_files, text

    with path.open("rb") as file:
        start, suffix = file.read(1024), path.suffix.lower()
    if start.startswith(b"SIMPLE  =") or path.name.lower().endswith((".fits.gz", ".fit.gz")):
        return _astropy_reader("fits")
    if start.startswith(b"# %ECSV"):
        return _astropy_reader("ecsv")
    if b"<VOTABLE" in start:
        return _astropy_reader("votable")
    other = _OTHER_SUFFIXES.get(suffix) or next((v for key, v in _OTHER_STARTS.items() if start.startswith(key)), None)
    if other:
        cure = "unpack it first" if other.startswith("compressed") else f"save it as {_READ}"
        raise ValueError(f"this is {other}, which is not read; {'save it as CSV' if other == _SPREADSHEET else cure}")
    if start.startswith(b"\x93NUMPY"):
        return array_files.read_npy
    if start.startswith(b"PK\x03\x04"):
        return array_files.read_npz
    if b"\x89HDF\r\n" in start:
        return array_files.read_hdf5
    if suffix in (".fits", ".npy", ".npz", ".h5", ".hdf5"):
        raise ValueError(f"it is damaged, or not the {suffix} file that its name says")
    if b"\0" not in start or start.startswith(_WIDE_TEXT_STARTS):
        return text.read_text_table
    if suffix == ".dat":
        return array_files.read_binary_spectra
    raise ValueError(f"this is a binary format that is not read, or UTF-16 text; save it as UTF-8 {_READ}")


def read_table(source: Any) -> Table:
    """The table in a file of any format that is read, or in a mapping, table or array. Call it inside `naming`."""
    table = (
        _reader(Path(source))(Path(source)) if isinstance(source, str | os.PathLike) else Table(array_columns(source))
    )
    if not table.columns:
        raise ValueError("it holds no arrays of numbers")
    return table
