"""Finding and opening a user's files, with a sentence for each way in which that fails."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.ordering import natural_key

# What counts as an input in a folder; compare in lower case.
INPUT_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".caf", ".au", ".ogg"}
    | {".h5", ".hdf5", ".hdf", ".mat", ".npy", ".npz", ".tdms", ".uff", ".uff58", ".unv"}
    | {".raw", ".pcm"}
)


def inputs_by_name(folder: Path) -> list[Path]:
    """The files in a folder whose names are those of inputs, in natural order."""
    return [
        path
        for path in sorted(folder.iterdir(), key=lambda path: natural_key(path.stem))
        if path.suffix.lower() in INPUT_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    ]


def folded_name(name: str) -> str:
    """The same for sampleRate, sample_rate and "Sample Rate", and for fs_hz and "fs [Hz]"."""
    return re.sub(r"[\s_()\[\]]", "", name.lower())


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"{path} does not exist; check its name and folder.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder; name a file in it.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the file.") from None


def decoded(content: bytes) -> str:
    """UTF-8 or UTF-16. What a code page adds to ASCII occurs only in names and titles."""
    return content.decode(json.detect_encoding(content), errors="replace")
