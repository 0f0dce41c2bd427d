"""Which file in a folder of results belongs to an input."""

import glob
import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.claims import claimed
from sparsebeam_cli.io.results import Provenance, open_result, read_provenance
from sparsebeam_cli.pipeline.gathering import InputRef

_ENDING = ".result.h5"
_TAG_DIGITS = 8


def plain_name(given: InputRef) -> str:
    return given.stem[:200] + _ENDING


def tagged_name(given: InputRef) -> str:
    """The tag stands for the input's whole path."""
    tag = hashlib.sha256(os.fsencode(given.paths[0].resolve())).hexdigest()[:_TAG_DIGITS]
    return f"{given.stem[:200]}-{tag}{_ENDING}"


def real_paths(paths: list[str]) -> tuple[str, ...]:
    return tuple(path if path == "-" else os.path.realpath(path) for path in paths)


def provenance_of(path: Path) -> Provenance | None:
    try:
        with open_result(path) as file:
            return read_provenance(file)
    except (InputError, OSError, KeyError):
        return None


@contextmanager
def result_path(
    given: InputRef, folder: Path, namesakes: Collection[tuple[str, ...]] = ()
) -> Iterator[Path]:
    """A name that holds no other input's result, and that no other run takes meanwhile.

    `namesakes` are the `real_paths` of the batch's other inputs of the same name.
    """
    plain, tagged = folder / plain_name(given), folder / tagged_name(given)
    own = real_paths(given.recorded_paths)

    def is_own(path: Path) -> bool:
        """Made from this file, or from its original if the folder is a copy."""
        if (earlier := provenance_of(path)) is None:
            return False
        made_from = real_paths(earlier.input_paths)
        if made_from == own or made_from in namesakes:
            return made_from == own
        return all(map(Path.is_file, given.paths)) and earlier.input_sha256 == given.sha256

    def is_free(path: Path) -> bool:
        return is_own(path) or provenance_of(path) is None

    def copied() -> Iterator[Path]:
        pattern = f"{glob.escape(given.stem[:200])}-{'[0-9a-f]' * _TAG_DIGITS}{_ENDING}"
        yield from filter(is_own, sorted(folder.glob(pattern)))

    first = [plain] if is_own(plain) or not (namesakes or tagged.exists()) else []
    earlier = [tagged] if tagged.exists() else copied()
    stem = tagged.name.removesuffix(_ENDING)
    numbered = (folder / f"{stem}-{number}{_ENDING}" for number in count(2))
    for path in chain(first, earlier, [tagged], numbered):
        with claimed(path) as held:
            if held and is_free(path):  # asked now, since a run may just have ended
                yield path
                return


@contextmanager
def named_result(path: Path) -> Iterator[Path]:
    """The name that the user chose, unless another run is writing to it."""
    with claimed(path) as held:
        if not held:
            raise InputError(f"Another run is writing {path}; wait for it, or choose another name.")
        yield path
