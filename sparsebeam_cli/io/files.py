"""Finding and opening a user's files, with a sentence for each way in which that fails."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.limits import MAX_TABLE_BYTES, refuse_above

# What counts as an input in a folder; compare in lower case.
INPUT_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".caf", ".au", ".ogg"}
    | {".h5", ".hdf5", ".hdf", ".mat"}
)


def inputs_by_name(folder: Path) -> list[Path]:
    """The files in a folder whose names are those of inputs, in natural order."""
    return [
        path
        for path in sorted(folder.iterdir(), key=natural_order)
        if path.suffix.lower() in INPUT_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    ]


def natural_order(path: Path) -> list[str | int]:
    parts = re.split(r"([0-9]+)", path.stem.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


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


def read_text(path: Path) -> str:
    """The text of a geometry, calibration or other table."""
    with opened(path) as file:
        size = path.stat().st_size
        refuse_above(MAX_TABLE_BYTES, size, f"bytes in {path}", "check that it is the right file")
        content = file.read(MAX_TABLE_BYTES)
    if b"\0" in content:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV or text in UTF-8.")
    return content.decode("utf-8-sig", errors="replace")  # only names and titles go beyond ASCII
