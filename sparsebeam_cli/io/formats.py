"""Which format a file is in, by its first bytes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import h5py

from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.io.files import decoded, opened

Format = Literal["HDF5", "MAT", "NPY", "NPZ", "TDMS", "UFF", "workbook", "audio", "text", "other"]

_SIGNATURES: dict[Format, bytes] = {
    "MAT": rb"MATLAB",
    "NPY": rb"\x93NUMPY",
    "NPZ": rb"PK\x03\x04.{26}[^\0]{1,200}\.npy",
    "TDMS": rb"TDSm",
    "UFF": rb"\s*    -1 *\r?\n +\d+[b\s]",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "audio": rb"RIF[FX]|RF64|riff|FORM....AIF|caff|\.snd|fLaC|OggS",
}
_CONTROL_CHARACTER = re.compile("[\0-\x08\x0e-\x19]")


def file_format(path: Path) -> Format:
    """Among the "other" files are the rarer kinds of audio, which only libsndfile knows."""
    with opened(path) as file:
        start = file.read(4096)
    if h5py.is_hdf5(path):
        return "HDF5"
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return name
    if not _CONTROL_CHARACTER.search(text := decoded(start)) and (
        text.count("\N{REPLACEMENT CHARACTER}") <= len(text) / 4
    ):
        return "text"
    return "MAT" if path.suffix.lower() == ".mat" else "other"  # version 4 has no signature


@contextmanager
def refusing_faults(name: object, kind: str) -> Iterator[None]:
    """Around a library's reader, which raises whatever its parsing runs into."""
    try:
        yield
    except (SparsebeamError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")[:100] or type(error).__name__
        raise InputError(
            f"{name} is not a valid {kind} ({cause}); get a whole copy, or export it again."
        ) from None
