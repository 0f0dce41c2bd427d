"""Files that appear whole or not at all, and never take the place of a user's own."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sparsebeam_cli.errors import InputError, SparsebeamError

if TYPE_CHECKING:
    import h5py

_unfinished: set[Path] = set()


def check_replaceable(
    path: Path, inputs: Iterable[Path], is_ours: Callable[[Path], bool], force: bool
) -> None:
    """Refuse an output that is an input, or, without `force`, one that is read-only or foreign."""
    if not path.exists():
        return
    # Standard input may be redirected from the very file.
    if any(each.exists() and path.samefile(each) for each in (*inputs, Path("/dev/stdin"))):
        raise InputError(f"The output {path} is an input of this run; choose another name.")
    if not path.is_file():
        raise InputError(f"The output {path} is not a regular file; name a file.")
    if not force and not is_ours(path):
        raise InputError(
            f"{path} exists and is not this command's own output; "
            "choose another name, or replace it with --force."
        )
    # A rename would replace it all the same. The mode is asked too, since root may write anything.
    if not force and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only; choose another name, or replace it with --force.")


@contextmanager
def removed_afterwards(path: Path) -> Iterator[None]:
    """However the block ends, a signal included."""
    _unfinished.add(path)
    try:
        yield
    finally:
        _unfinished.discard(path)
        with suppress(OSError):
            path.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends without an error."""
    target = path.resolve()  # through a link, not over it
    partial = target.with_name(f".{target.name[:48]}.{os.urandom(4).hex()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _unfinished.add(partial)
        partial.touch(exist_ok=False)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)  # a private result stays private
            if os.name == "nt":
                target.chmod(0o666)  # or Windows refuses to replace a read-only file
        partial.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
        raise SparsebeamError(
            f"Cannot write {path} ({cause}); free some space or choose another place."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()
        _unfinished.discard(partial)


@contextmanager
def scratch_file() -> Iterator[Path]:
    """A path in a private temporary folder, which is removed however the run ends."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="sparsebeam-") as folder:
        _unfinished.add(Path(folder))
        yield Path(folder, "scratch")
    _unfinished.discard(Path(folder))


def discard_unfinished() -> None:
    """For a process that stops at once."""
    for path in list(_unfinished):
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)  # they are the parent's


@contextmanager
def replacing_hdf5(path: Path) -> Iterator["h5py.File"]:
    """`replacing`, for an HDF5 file."""
    import h5py

    # With either of its buffers on, HDF5 crashes on a full disk instead of reporting it.
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0.0)
    access.set_file_locking(False, True)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_V110)
    with replacing(path) as partial:
        file = h5py.File(h5py.h5f.create(os.fsencode(partial), h5py.h5f.ACC_TRUNC, fapl=access))
        try:
            yield file
            file.close()
        except RuntimeError as error:
            if "errno" not in str(error):
                raise
            raise OSError(int(str(error).split("errno = ")[1].split(",")[0]), "") from error
        finally:
            with suppress(OSError, RuntimeError):
                file.close()
