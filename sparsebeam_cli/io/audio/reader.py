"""Audio files: whatever libsndfile knows, with a length that is checked against the file."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.audio.length import SampleBytes, locate_samples
from sparsebeam_cli.io.files import opened
from sparsebeam_cli.io.sources import InputMetadata, Precision, Recording

_SAMPLE_BYTES = {
    **dict.fromkeys(("PCM_U8", "PCM_S8", "ULAW", "ALAW"), 1),
    **{"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8},
}
_HIDES = "has a header that hides part of its data"
_CUT = "is cut short"
_UNKNOWN_LENGTH = 2**62
_COUNTING_BLOCK = 1024


def audio_recording(path: Path, name: str) -> Recording:
    try:
        with _decoder(path) as sound:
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
    reader = partial(_decode, path, name)
    if stored is None:
        n_samples, damage = _decodable_length(path, n_samples)
    else:
        damage = _damage(stored, frame_bytes, name)
        if frame_bytes and stored.byte_order and stored.present // frame_bytes > n_samples:
            n_samples = stored.present // frame_bytes
            reader = partial(_decode_past_the_header, path, stored, subtype, n_channels)
        elif frame_bytes and stored.present // frame_bytes > n_samples + 1:
            raise InputError(f"{name} {_HIDES}; convert it to 16-bit or 24-bit WAV.")
        elif frame_bytes:
            n_samples = min(n_samples, stored.present // frame_bytes)
    return Recording(
        name,
        float(sample_rate_hz),
        n_channels,
        n_samples,
        InputMetadata(f"{kind}, {soundfile.available_subtypes().get(subtype, subtype)}", "FS"),
        reader,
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
    if (stored.declared or 0) < 0:
        raise InputError(f"{name} has a broken header, as W64 from a pipe has; send WAV instead.")
    if stored.declared is None or stored.declared == stored.present:
        return None
    return _CUT if stored.declared > stored.present else _HIDES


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


def _decode(path: Path, name: str, start: int, stop: int, precision: Precision) -> Real:
    # A decoder of its own for each read costs microseconds, and threads and forks share nothing.
    with suppress(soundfile.LibsndfileError), _decoder(path) as sound:
        if start:
            sound.seek(start)
        samples: Real = sound.read(stop - start, np.dtype(precision).name, always_2d=True)
        if len(samples) == stop - start:
            return samples
    raise InputError(f"{name} cannot be decoded past sample {start:,}; get a whole copy.")


def _decode_past_the_header(
    path: Path,
    stored: SampleBytes,
    subtype: str,
    n_channels: int,
    start: int,
    stop: int,
    precision: Precision,
) -> Real:
    """As raw samples: libsndfile stops at the length in the header, a placeholder too."""
    frame_bytes = n_channels * _SAMPLE_BYTES[subtype]
    with opened(path) as file:
        file.seek(stored.offset + start * frame_bytes)
        content = io.BytesIO(file.read((stop - start) * frame_bytes))
    endian = "LITTLE" if stored.byte_order == "<" else "BIG"
    with soundfile.SoundFile(content, "r", 1, n_channels, subtype, endian, "RAW") as sound:
        samples: Real = sound.read(stop - start, np.dtype(precision).name, always_2d=True)
    if len(samples) < stop - start:
        raise InputError(f"{path} shrank while it was read; wait until it is complete.")
    return samples


class _Decoder(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Keeps `read` from seeking, which fails at the end of a FLAC stream of unknown length."""
        return False


@contextmanager
def _decoder(path: Path) -> Iterator[soundfile.SoundFile]:
    # By descriptor, so that the content decides the format and any file name will do.
    with opened(path) as file, _Decoder(file.fileno(), closefd=False) as sound:
        yield sound
