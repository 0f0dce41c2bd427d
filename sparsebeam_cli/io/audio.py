"""Audio files, decoded by libsndfile."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.audio_length import SampleBytes, locate_samples
from sparsebeam_cli.io.files import opened
from sparsebeam_cli.io.sources import InputMetadata, Precision, Recording

_SAMPLE_BYTES = {
    **dict.fromkeys(("PCM_U8", "PCM_S8", "ULAW", "ALAW"), 1),
    **{"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8},
}
_CUT = "is cut short"
_UNKNOWN_LENGTH = 2**62
_COUNTING_BLOCK = 1024


def audio_recording(path: Path, name: str) -> Recording:
    decoder: Callable[[], Any] = partial(_decoder, path)
    try:
        with decoder() as sound:
            n_samples, n_channels, subtype = sound.frames, sound.channels, sound.subtype
            sample_rate_hz, kind = sound.samplerate, sound.format.replace("WAVEX", "WAV")
    except soundfile.LibsndfileError as error:
        cause = error.error_string.strip(". ").replace(". ", ": ")
        raise InputError(
            f"{name} is neither HDF5 nor audio that can be read ({cause}); "
            "export it again as WAV or HDF5."
        ) from None
    frame_bytes = n_channels * _SAMPLE_BYTES.get(subtype, 0)
    with opened(path) as file:
        stored = locate_samples(file, frame_bytes)
    damage = None
    if stored is None:
        n_samples, damage = _decodable_length(path, n_samples)
    else:
        damage = _damage(stored, frame_bytes, name)
        if frame_bytes and stored.endian and stored.present // frame_bytes != n_samples:
            n_samples = stored.present // frame_bytes
            layout = (sample_rate_hz, n_channels, subtype, stored.endian, "RAW")
            decoder = partial(_headerless_decoder, path, stored.offset, layout)
    return Recording(
        name,
        float(sample_rate_hz),
        n_channels,
        n_samples,
        InputMetadata(f"{kind}, {soundfile.available_subtypes().get(subtype, subtype)}", "FS"),
        partial(_read, decoder, name),
        damage,
        full_scale=1.0,
    )


def joined_recording(parts: Sequence[Recording]) -> Recording:
    """One recording from a mono one for each channel."""
    first = parts[0]
    for part in parts:
        if part.n_channels != 1:
            raise InputError(
                f"{part.name} has {part.n_channels} channels; "
                "give one multichannel file, or one mono file for each channel."
            )
        if part.sample_rate_hz != first.sample_rate_hz:
            raise InputError(
                f"{part.name} is sampled at {part.sample_rate_hz:g} Hz and {first.name} at "
                f"{first.sample_rate_hz:g} Hz; give the files of one recording."
            )
    shortest = min(parts, key=lambda part: part.n_samples)
    longest = max(parts, key=lambda part: part.n_samples)
    named = next((part for part in (shortest, *parts) if part.damage), None)
    if named is None and shortest.n_samples < longest.n_samples:
        named = replace(shortest, damage=f"is shorter than {longest.name}")

    def read(start: int, stop: int, precision: Precision) -> Real:
        return np.stack([part.read(start, stop, precision)[:, 0] for part in parts]).T

    return replace(
        first,
        name=named.name if named else f"{first.name} to {Path(parts[-1].name).name}",
        n_channels=len(parts),
        n_samples=shortest.n_samples,
        metadata=replace(first.metadata, format=f"mono files, {first.metadata.format}"),
        reader=read,
        damage=named.damage if named else None,
    )


def is_mono_audio(path: Path) -> bool:
    with suppress(InputError, soundfile.LibsndfileError):
        if path.is_file():
            with _decoder(path) as sound:
                return bool(sound.channels == 1)
    return False


def _damage(stored: SampleBytes, frame_bytes: int, name: str) -> str | None:
    if frame_bytes and stored.frame_bytes not in (None, frame_bytes):
        raise InputError(
            f"The header of {name} contradicts itself, with frames of both {stored.frame_bytes} "
            f"and {frame_bytes} bytes; export the file again."
        )
    if stored.declared is None or stored.declared == stored.present:
        return None
    return _CUT if stored.declared > stored.present else "has a header that hides part of its data"


def _decodable_length(path: Path, declared: int) -> tuple[int, str | None]:
    """A compressed file shows its true length only when it is decoded."""
    with suppress(soundfile.LibsndfileError), _decoder(path) as sound:
        if 0 < declared < _UNKNOWN_LENGTH:
            sound.seek(declared - 1)
            if len(sound.read(1)):
                return declared, None
    count = 0
    with suppress(soundfile.LibsndfileError), _decoder(path) as sound:
        while size := len(sound.read(_COUNTING_BLOCK, "float32")):
            count += size
    return count, _CUT if count < declared < _UNKNOWN_LENGTH else None


def _read(
    decoder: Callable[[], Any], name: str, start: int, stop: int, precision: Precision
) -> Real:
    # A decoder of its own for each read costs microseconds, and threads and forks share nothing.
    with suppress(soundfile.LibsndfileError), decoder() as sound:
        if start:
            sound.seek(start)
        samples: Real = sound.read(stop - start, np.dtype(precision).name, always_2d=True)
        if len(samples) == stop - start:
            return samples
    raise InputError(f"{name} cannot be decoded past sample {start:,}; get a whole copy.")


@contextmanager
def _decoder(path: Path) -> Iterator[soundfile.SoundFile]:
    # By descriptor, so that the content decides the format and any file name will do.
    with opened(path) as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
        yield sound


@contextmanager
def _headerless_decoder(
    path: Path, offset: int, layout: tuple[Any, ...]
) -> Iterator[soundfile.SoundFile]:
    with _FileTail(path, offset) as file, soundfile.SoundFile(file, "r", *layout) as sound:
        yield sound


class _FileTail(io.FileIO):
    """A file that seems to begin at `offset`."""

    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(path)
        self.offset = offset
        self.seek(0)

    def seek(self, position: int, whence: int = io.SEEK_SET, /) -> int:
        shift = self.offset if whence == io.SEEK_SET else 0
        return super().seek(position + shift, whence) - self.offset

    def tell(self) -> int:
        return super().tell() - self.offset
