"""Names that one run holds against all others. The system frees them however the run ends."""

import errno
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sparsebeam_cli.io.atomic import removed_afterwards

_RETRY_S = 0.02


@contextmanager
def claimed(path: Path, wait: bool = False) -> Iterator[bool]:
    """Yields False if another run holds `path`, and True too where nothing can be locked."""
    target = path.resolve()
    name = hashlib.sha256(os.fsencode(target.name.casefold())).hexdigest()[:16]
    marker = target.with_name(f".{name}.claim")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        while (descriptor := _lock(marker)) is None and wait:
            time.sleep(_RETRY_S)
    except OSError:  # a folder that cannot be written, which whoever writes will report
        descriptor = -1
    if descriptor is None or descriptor < 0:
        yield descriptor is not None
        return
    try:
        with removed_afterwards(marker):
            yield True
    finally:
        os.close(descriptor)


def _lock(marker: Path) -> int | None:
    if sys.platform == "win32":
        with suppress(FileExistsError):
            return os.open(marker, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        return None
    import fcntl

    while True:
        descriptor = os.open(marker, os.O_CREAT | os.O_RDWR, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                return descriptor  # a file system without locks
            os.close(descriptor)
            return None
        # Its last holder may have removed the file since it was opened here.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), marker.stat()):
                return descriptor
        os.close(descriptor)
