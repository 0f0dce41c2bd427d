"""Samples without a header, or behind one that libsndfile misreads."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import opened
from sparsebeam_cli.io.sources import InputMetadata, Precision, Recording

SAMPLE_BYTES = {
    **dict.fromkeys(("PCM_U8", "PCM_S8", "ULAW", "ALAW"), 1),
    **{"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8},
}
# libsndfile's names for ffmpeg's, without their le or be.
_SUBTYPES = {
    **{"u8": "PCM_U8", "s8": "PCM_S8", "mulaw": "ULAW", "alaw": "ALAW"},
    **{"s16": "PCM_16", "s24": "PCM_24", "s32": "PCM_32", "f32": "FLOAT", "f64": "DOUBLE"},
}


@dataclass(frozen=True)
class RawSamples:
    path: Path
    subtype: str
    big_endian: bool
    n_channels: int
    offset: int = 0

    @property
    def frame_bytes(self) -> int:
        return self.n_channels * SAMPLE_BYTES[self.subtype]

    def read(self, start: int, stop: int, precision: Precision) -> Real:
        with opened(self.path) as file:
            file.seek(self.offset + start * self.frame_bytes)
            content = io.BytesIO(file.read((stop - start) * self.frame_bytes))
        coding = (self.n_channels, self.subtype, "BIG" if self.big_endian else "LITTLE", "RAW")
        with soundfile.SoundFile(content, "r", 1, *coding) as sound:
            samples: Real = sound.read(stop - start, np.dtype(precision).name, always_2d=True)
        if len(samples) < stop - start:
            raise InputError(f"{self.path} shrank while it was read; wait until it is complete.")
        return samples


def subtype_of(coding: str) -> str:
    return _SUBTYPES[coding.removesuffix("le").removesuffix("be")]


def raw_recording(
    path: Path, name: str, coding: str, n_channels: int, rate_hz: float | None
) -> Recording:
    """`coding` is one of ffmpeg's names, such as s16le."""
    if rate_hz is None:
        raise InputError(f"{name} has no header to state its rate; set input.sample_rate_hz.")
    stored = RawSamples(path, subtype_of(coding), coding.endswith("be"), n_channels)
    n_samples, left_over = divmod(path.stat().st_size, stored.frame_bytes)
    damage = f"is cut short unless input.raw is wrong ({n_channels} channels of {coding})"
    metadata = InputMetadata(f"headerless PCM, {coding}", "FS")
    return Recording(
        name,
        rate_hz,
        n_channels,
        n_samples,
        metadata,
        stored.read,
        damage if left_over else None,
        1,
    )
