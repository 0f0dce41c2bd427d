"""SHA-256 of files. It imports no numerics, so hashing can start before they load."""

import hashlib
import mmap
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_BLOCK_BYTES = 2**18
_THREAD_BLOCK_BYTES = 2**23  # large, since a thread waits for the interpreter after each block


def file_sha256(path: Path) -> str:
    digest = _sha256_unless(path, bytearray(_BLOCK_BYTES), given_up=lambda: False)
    assert digest is not None
    return digest


class HashingAhead:
    """Hashes files in their order on another core, while this one loads the program."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._digests: dict[Path, str] = {}
        self._stopped = False
        self._thread = threading.Thread(target=self._work, args=(paths,), daemon=True)
        self._thread.start()

    def stop(self) -> dict[Path, str]:
        """The digests so far, by absolute path."""
        self._stopped = True
        self._thread.join()
        return self._digests

    def sha256(self, path: Path) -> str:
        """Waits for all the files."""
        self._thread.join()
        return self._digests.get(path) or file_sha256(path)

    def _work(self, paths: Iterable[Path]) -> None:
        buffer = mmap.mmap(-1, _THREAD_BLOCK_BYTES)  # takes up only what a file fills of it
        with buffer, suppress(OSError):  # whoever opens a file as a recording reports that
            for path in filter(Path.is_file, paths):  # a pipe can be read only once
                if (digest := _sha256_unless(path, buffer, lambda: self._stopped)) is None:
                    return
                self._digests[path.absolute()] = digest


def _sha256_unless(
    path: Path, buffer: bytearray | mmap.mmap, given_up: Callable[[], bool]
) -> str | None:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file, memoryview(buffer) as block:
        while size := file.readinto(block):
            if given_up():
                return None
            digest.update(block[:size])
    return digest.hexdigest()
