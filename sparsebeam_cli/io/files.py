"""Opening a user's file, with a sentence for each way in which that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.limits import MAX_TABLE_BYTES, refuse_above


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
