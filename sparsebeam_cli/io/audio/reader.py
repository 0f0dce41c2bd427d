"""Audio files: whatever libsndfile knows, with a length that is checked against the file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.audio.length import SampleBytes, locate_samples
from sparsebeam_cli.io.audio.raw import SAMPLE_BYTES, RawSamples
from sparsebeam_cli.io.files import opened
from sparsebeam_cli.io.formats import file_format
from sparsebeam_cli.io.sources import InputMetadata, OpenQuestion, Precision, Recording

_HIDES = "has a header that hides part of its data"
_CUT = "is cut short"
_UNKNOWN_LENGTH = 2**62
_COUNTING_BLOCK = 1024
_UNRECOGNISED_FORMAT = 1  # libsndfile's code
# Where Vorbis's loudspeaker order puts each channel of a WAV file.
_VORBIS_PLACES = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 5, 3, 4],
    7: [0, 2, 1, 6, 5, 3, 4],
    8: [0, 2, 1, 7, 5, 6, 3, 4],
}


def audio_recording(path: Path, name: str) -> Recording:
    try:
        with _decoder(path) as sound:
            n_samples, n_channels, subtype = sound.frames, sound.channels, sound.subtype
            sample_rate_hz, kind = sound.samplerate, sound.format.replace("WAVEX", "WAV")
    except soundfile.LibsndfileError as error:
        raise _not_audio(path, name, error) from None
    frame_bytes = n_channels * SAMPLE_BYTES.get(subtype, 0)
    with opened(path) as file:
        stored = locate_samples(file, frame_bytes)
    reader: Callable[[int, int, Precision], Real] = partial(_decode, path, name)
    if stored is None:
        n_samples, damage = _decodable_length(path, n_samples)
    else:
        damage = _damage(stored, frame_bytes, name)
        # libsndfile takes the floats in an extensible W64 for integers, and it stops at the
        # length in any header, a placeholder too.
        misread = stored.is_float and subtype == "PCM_32"
        if misread:
            subtype = "FLOAT"
        n_present = stored.present // frame_bytes if frame_bytes else n_samples
        if stored.byte_order and (misread or n_present > n_samples):
            raw = RawSamples(path, subtype, stored.byte_order == ">", n_channels, stored.offset)
            n_samples, reader = n_present, raw.read
        elif n_present > n_samples + 1:
            raise InputError(f"{name} {_HIDES}; convert it to 16-bit or 24-bit WAV.")
        n_samples = min(n_samples, n_present)
    metadata = InputMetadata(
        f"{kind}, {soundfile.available_subtypes().get(subtype, subtype)}",
        "FS",
        questions=_ogg_order(name, n_channels) if kind == "OGG" else (),
    )
    return Recording(
        name, float(sample_rate_hz), n_channels, n_samples, metadata, reader, damage, full_scale=1.0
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


def _not_audio(path: Path, name: str, error: soundfile.LibsndfileError) -> InputError:
    kind = file_format(path)
    if kind in ("text", "workbook"):
        what = "text" if kind == "text" else "a workbook or an archive"
        return InputError(
            f"{name} is {what}, not a recording; give audio, HDF5, MAT, NPY, NPZ, TDMS or UFF "
            "(a geometry goes in array.positions)."
        )
    if kind == "other" and error.code == _UNRECOGNISED_FORMAT:
        return InputError(
            f"{name} is neither audio with a header nor HDF5, MAT, NPY, NPZ, TDMS or UFF; for "
            "headerless PCM set input.raw, as in {format: s16le, channels: 4}, and "
            "input.sample_rate_hz, and convert anything else to WAV."
        )
    cause = error.error_string.strip(". ").replace(". ", ": ")
    return InputError(f"{name} is not audio that can be read ({cause}); export it again as WAV.")


def _ogg_order(name: str, n_channels: int) -> tuple[OpenQuestion, ...]:
    if n_channels not in _VORBIS_PLACES:
        return ()
    message = (
        f"The channel order of {name} cannot be known, since some programs reorder {n_channels} "
        "channels for Ogg; give the original WAV, or set input.channels: "
        f"{list(range(n_channels))} if sox wrote it, {_VORBIS_PLACES[n_channels]} if ffmpeg's "
        "Vorbis encoder did."
    )
    return (OpenQuestion(("input.channels",), message),)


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


class _Decoder(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Keeps `read` from seeking, which fails at the end of a FLAC stream of unknown length."""
        return False


@contextmanager
def _decoder(path: Path) -> Iterator[soundfile.SoundFile]:
    # By descriptor, so that the content decides the format and any file name will do.
    with opened(path) as file:
        # A first sample of -1 looks like the start of an MPEG frame, so there the name must agree.
        if file.raw.read(1) == b"\xff" and path.suffix.lower() not in (".mp3", ".mp2"):
            raise soundfile.LibsndfileError(_UNRECOGNISED_FORMAT)
        file.raw.seek(0, 0)
        with _Decoder(file.fileno(), closefd=False) as sound:
            yield sound
