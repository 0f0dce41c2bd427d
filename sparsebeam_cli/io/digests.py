"""SHA-256 of files. It imports no numerics, so hashing can start before they load."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_BLOCK_BYTES = 2**22  # large, since the thread waits for the interpreter after each block


def file_sha256(path: Path) -> str:
    digest, block = hashlib.sha256(), memoryview(bytearray(_BLOCK_BYTES))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(block):
            digest.update(block[:size])
    return digest.hexdigest()


def start_hashing(path: Path) -> Callable[[], str]:
    """Hash on another core, and return a function that waits for the digest."""
    digests = []

    def work() -> None:
        with suppress(OSError):  # whoever opens the file as a recording reports that
            digests.append(file_sha256(path))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()

    def wait() -> str:
        thread.join()
        return digests[0] if digests else file_sha256(path)

    return wait
