"""From the INPUT arguments to recordings: files, folders, mono files and pipes."""

import hashlib
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.io.atomic import scratch_file
from sparsebeam_cli.io.digests import file_sha256
from sparsebeam_cli.io.files import inputs_by_name
from sparsebeam_cli.io.inputs import is_mono_audio
from sparsebeam_cli.io.memory import GivenSpectra
from sparsebeam_cli.io.ordering import meant_order
from sparsebeam_cli.io.results import file_kind
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.io.tables.geometry import holds_only_a_geometry

STANDARD_INPUT = Path("-")
_SIDECAR_SUFFIXES = (".npy", ".npz", ".raw", ".pcm")  # beside mono files, they are no channels


@dataclass(frozen=True, eq=False)
class InputRef:
    """One recording or spectra file, not yet opened."""

    name: str  # as the user gave it
    paths: tuple[Path, ...] = ()  # absolute; one for each channel if there are several
    samples: np.ndarray | GivenSpectra | None = None  # in place of `paths`
    piped: bool = False  # `paths` is a temporary copy
    sha256_of: Callable[[Path], str] = file_sha256  # replaced where hashing has begun early
    stream: Recording | None = None  # in place of `paths`, and already open

    @property
    def stem(self) -> str:
        if self.piped:
            return "stdin"
        if len(self.paths) > 1:
            return self.paths[0].parent.name or "recording"
        return self.paths[0].stem

    @property
    def recorded_paths(self) -> list[str]:
        return ["-"] if self.piped else [str(path) for path in self.paths] or [""]

    @cached_property
    def sha256(self) -> list[str]:
        if isinstance(self.samples, GivenSpectra):
            return [self.samples.sha256()]
        if self.samples is not None:
            return [hashlib.sha256(np.ascontiguousarray(self.samples).data).hexdigest()]
        return list(map(self.sha256_of, self.paths))


def with_digests(inputs: Sequence[InputRef], known: dict[Path, str]) -> list[InputRef]:
    """The same inputs, of which those whose files are all `known` need no hashing."""
    return [
        replace(each, sha256_of={path: known[path] for path in each.paths}.__getitem__)
        if known.keys() >= set(each.paths)
        else each
        for each in inputs
    ]


def file_input(*paths: Path) -> InputRef:
    name = str(paths[0]) + (f" (and {len(paths) - 1} more channels)" if len(paths) > 1 else "")
    return InputRef(name, tuple(path.absolute() for path in paths))


def gather(arguments: Sequence[Path]) -> list[InputRef]:
    """One microphone locates nothing, so mono files that come together are one recording."""
    if len(arguments) > 1 and all(path.is_file() and is_mono_audio(path) for path in arguments):
        return [file_input(*map(Path, meant_order(list(map(str, arguments)))))]
    inputs = []
    for path in arguments:
        inputs += _in_folder(path) if path.is_dir() else [file_input(path)]
    return list({each.paths: each for each in inputs}.values())


def gather_one(arguments: Sequence[Path]) -> InputRef:
    inputs = gather(arguments)
    if len(inputs) != 1:
        raise InputError(f"This takes one recording, and got {len(inputs)}; name one of them.")
    return inputs[0]


def _in_folder(folder: Path) -> list[InputRef]:
    files = [path for path in inputs_by_name(folder) if file_kind(path) not in ("result", "path")]
    files = [path for path in files if not holds_only_a_geometry(path)]
    if not files:
        raise InputError(f"The folder {folder} holds no recordings; name the one that does.")
    channels = [path for path in files if path.suffix.lower() not in _SIDECAR_SUFFIXES]
    if len(channels) > 1 and all(map(is_mono_audio, channels)):
        return [replace(file_input(*channels), name=str(folder))]
    return [file_input(path) for path in files]


@contextmanager
def spooled(source: InputRef) -> Iterator[InputRef]:
    """A pipe is copied to a temporary file: its header cannot say how long it is."""
    is_stdin = source.name == str(STANDARD_INPUT)
    if not is_stdin and not (len(source.paths) == 1 and source.paths[0].is_fifo()):
        yield source
        return
    if is_stdin and sys.stdin.isatty():
        raise InputError("The input - is a WAV stream, and nothing is piped in; name a file.")
    with ExitStack() as stack:
        copy = stack.enter_context(scratch_file())
        stream = sys.stdin.buffer if is_stdin else stack.enter_context(source.paths[0].open("rb"))
        try:
            with copy.open("wb") as file:
                shutil.copyfileobj(stream, file, 2**20)
        except OSError as error:
            raise SparsebeamError(
                f"Cannot hold the piped input in {copy.parent.parent} ({error.strerror}); "
                "set TMPDIR to a folder with more space."
            ) from None
        yield InputRef("standard input" if is_stdin else source.name, (copy,), piped=True)
