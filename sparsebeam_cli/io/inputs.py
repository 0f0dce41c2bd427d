"""Opens a recording or stored spectra, knowing the format by its content."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.audio.reader import audio_recording, is_mono_audio, joined_recording
from sparsebeam_cli.io.files import opened
from sparsebeam_cli.io.hdf5 import array_methods, reading
from sparsebeam_cli.io.hdf5.matrix_recording import (
    array_recording,
    assumed_unit,
    dataset_recording,
    find_samples,
)
from sparsebeam_cli.io.hdf5.spectra_file import amplitude_unit, read_spectra
from sparsebeam_cli.io.sources import Input, InputMetadata, Recording, StoredSpectra
from sparsebeam_cli.limits import MAX_CHANNELS, refuse_above

__all__ = [
    "InputMetadata",
    "Recording",
    "StoredSpectra",
    "is_mono_audio",
    "open_input",
]


@contextmanager
def open_input(
    source: Path | Sequence[Path] | np.ndarray,
    *,
    dataset: str | None = None,
    channel_axis: int | None = None,
    sample_rate_hz: float | None = None,
    start_s: float = 0.0,
    duration_s: float | None = None,
    n_channels_hint: int | None = None,
    name: str | None = None,
) -> Iterator[Input]:
    """Open a file, one mono file for each channel, or an array. Messages call it `name`."""
    if isinstance(source, Sequence) and len(source) == 1:
        source = source[0]
    layout = (sample_rate_hz, channel_axis, n_channels_hint)
    found: Input
    with ExitStack() as stack:
        if isinstance(source, np.ndarray):
            found = array_recording(source, name or "the array", *layout)
        elif not isinstance(source, Path):
            found = joined_recording([audio_recording(path, str(path)) for path in source])
        elif _is_hdf5(source, name := name or str(source)):
            file = stack.enter_context(reading.open_hdf5(source))
            with reading.refusing_damage(name):
                found = _hdf5_input(file, name, dataset, *layout)
        else:
            found = audio_recording(source, name)
        fix = "check input.channel_axis, or store only the channels of the array"
        refuse_above(MAX_CHANNELS, found.n_channels, f"channels in {found.name}", fix)
        if isinstance(found, Recording):
            found = replace(found, sample_rate_hz=sample_rate_hz or found.sample_rate_hz)
            found = found.excerpt(start_s, duration_s)
        elif start_s or duration_s:
            raise InputError(
                f"{found.name} holds spectra, which have no time axis; "
                "leave out input.start_s and input.duration_s."
            )
        yield found


def _is_hdf5(path: Path, name: str) -> bool:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{name} is not a regular file; pipe it to standard input, named -.")
    with opened(path) as file:
        start = file.read(10)
    if not start:
        raise InputError(f"{name} is empty; check the program that wrote it.")
    if h5py.is_hdf5(path):
        return True
    if start.startswith(b"MATLAB"):
        raise InputError(f"{name} is in an older MATLAB format; save it with the option -v7.3.")
    return False


def _hdf5_input(
    file: h5py.File,
    name: str,
    dataset: str | None,
    rate_hz: float | None,
    axis: int | None,
    hint: int | None,
) -> Input:
    if dataset is None:
        known = (
            read_spectra(file, name)
            or array_methods.read_csm(file, name)
            or array_methods.read_time_series(file, name, rate_hz, axis, hint)
        )
        if known:
            return known
        if reading.find(file, "power") is not None and reading.find(file, "provenance") is not None:
            raise InputError(f"{name} is a result; give its recording, or use sparsebeam rerun.")
    samples = find_samples(file, dataset, name)
    kind = "MATLAB 7.3" if "MATLAB_class" in samples.attrs else "HDF5"
    unit = amplitude_unit(reading.text(samples, "units", "unit") or assumed_unit(samples))
    metadata = InputMetadata(f"{kind}, dataset {samples.name}", unit)
    return dataset_recording(samples, name, metadata, rate_hz, axis, hint)
