"""The two kinds of input, whatever file they come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.errors import InputError

Precision = type[np.floating[Any]]

# Text files and single precision round the two triangles apart by far less than this.
_HERMITIAN_TOLERANCE = 1e-3


class OpenQuestion(NamedTuple):
    """What a file leaves open and must not be guessed: one of the config's `keys` settles it."""

    keys: Sequence[str]
    message: str


@dataclass(frozen=True, eq=False)
class InputMetadata:
    format: str
    unit: str  # "Pa", "FS" (full scale), "unit" (not stated), or the file's own
    positions_m: Real | None = None
    sound_speed_m_s: float | None = None
    mach: tuple[float, ...] | None = None
    warnings: tuple[str, ...] = ()
    channel_names: tuple[str, ...] = ()
    channel_units: tuple[str, ...] = ()  # only where they differ
    questions: tuple[OpenQuestion, ...] = ()


@dataclass(frozen=True, eq=False)
class Recording:
    """Samples that stay in their file until they are read."""

    name: str
    sample_rate_hz: float
    n_channels: int
    n_samples: int
    metadata: InputMetadata
    reader: Callable[[int, int, Precision], Real]  # counts from the file's first sample
    damage: str | None = None  # why the file's own account of its length is not to be trusted
    full_scale: float | None = None  # the magnitude at which the stored numbers clip
    first_sample: int = 0
    # Of a stream, whose `n_samples` are only its beginning: forgets what lies before the first
    # argument, waits until it is as long as the second or has ended, and returns its length.
    wait_for: Callable[[int, int], int] | None = None

    @property
    def start_s(self) -> float:
        return self.first_sample / self.sample_rate_hz

    @property
    def duration_s(self) -> float:
        return self.n_samples / self.sample_rate_hz

    def read(self, start: int, stop: int, precision: Precision = np.float64) -> Real:
        """(stop - start, M), not to be written to. Several threads may read at once."""
        return self.reader(self.first_sample + start, self.first_sample + stop, precision)

    def clips_at(self, magnitude: Any) -> Any:
        """Whether samples of that size are at full scale. Floating point can go beyond it."""
        if self.full_scale is None:
            return np.zeros(np.shape(magnitude), bool)
        return abs(magnitude / self.full_scale - 1) < 2**-14

    def excerpt(self, start_s: float, duration_s: float | None) -> Self:
        """The part that the user asked for, which must really be there."""
        first = round(min(start_s * self.sample_rate_hz, self.n_samples))
        count = self.n_samples - first
        wanted = count if duration_s is None else duration_s * self.sample_rate_hz
        length = f"{np.floor(self.duration_s * 1e6) / 1e6:.6f}".rstrip("0").rstrip(".") + " s"
        if self.damage and (duration_s is None or wanted > count + 0.5):
            raise InputError(
                f"{self.name} {self.damage}, and really holds {length}; "
                "get a whole copy, or set input.duration_s to use no more than that."
            )
        if self.n_samples == 0:
            raise InputError(f"{self.name} holds no samples; record or export it again.")
        if count == 0:
            raise InputError(
                f"input.start_s is {start_s:g} s, but {self.name} lasts only {length}; lower it."
            )
        if wanted > count + 0.5:
            raise InputError(
                f"input.duration_s reaches to {start_s + (duration_s or 0):g} s, but {self.name} "
                f"lasts only {length}; lower it, or leave it out to read to the end."
            )
        return replace(self, first_sample=first, n_samples=min(count, round(wanted)))


@dataclass(frozen=True, eq=False)
class StoredSpectra:
    """Snapshots or CSMs that stay in their file until some bins are read."""

    name: str
    frequency_hz: Real  # (F,), ascending
    n_channels: int
    n_snapshots: int
    metadata: InputMetadata
    reader: Callable[[Index], Spectra]
    bin_width_hz: float | None = None
    time_s: float = 0.0

    def read(self, bins: Index, channels: Index) -> Spectra:
        """The ascending `bins` of `channels`, refused unless they are valid spectra."""
        spectra = self.reader(bins)
        if spectra.snapshots is not None:
            spectra = replace(spectra, snapshots=spectra.snapshots[:, channels])
        else:
            spectra = replace(spectra, stored_csm=spectra.csm[:, channels[:, None], channels])
        return checked_spectra(
            spectra, lambda at: f"At {spectra.frequency_hz[at]:g} Hz, {self.name}"
        )


def checked_spectra(spectra: Spectra, subject: Callable[[int], str]) -> Spectra:
    """With CSMs exactly Hermitian, or refused. `subject` names a bin at a sentence's start."""

    def refuse(faulty: Any, fault: str) -> None:
        if faulty.any():
            raise InputError(f"{subject(faulty.argmax())} {fault}.")

    values = spectra.csm if spectra.snapshots is None else spectra.snapshots
    refuse(~np.isfinite(values).all(axis=(1, 2)), _NOT_FINITE)
    if spectra.snapshots is not None:
        return spectra
    mirrored = values.conj().mT
    tolerance = _HERMITIAN_TOLERANCE * abs(values).max(axis=(1, 2))
    refuse(abs(values - mirrored).max(axis=(1, 2)) > tolerance, _NOT_HERMITIAN)
    refuse(np.diagonal(values, axis1=1, axis2=2).real.min(axis=1) < -tolerance, _NEGATIVE)
    return replace(spectra, stored_csm=(values + mirrored) / 2)


_NOT_FINITE = "holds NaN or infinite values; leave out that frequency or the channels concerned"
_NOT_HERMITIAN = (
    "holds a CSM that is not Hermitian; store both triangles of mean(X_i conj(X_j)), "
    "with the axes (frequency, microphone, microphone)"
)
_NEGATIVE = "holds a CSM with negative power on its diagonal; store mean(X_i conj(X_j))"

Input = Recording | StoredSpectra
