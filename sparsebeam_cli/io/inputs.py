"""Opens a recording or stored spectra, knowing the format by its content."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.audio.raw import raw_recording
from sparsebeam_cli.io.audio.reader import audio_recording, is_mono_audio, joined_recording
from sparsebeam_cli.io.formats import file_format
from sparsebeam_cli.io.hdf5 import array_methods, reading
from sparsebeam_cli.io.hdf5.recording import hdf5_recording
from sparsebeam_cli.io.hdf5.spectra_file import read_spectra
from sparsebeam_cli.io.memory import GivenSpectra
from sparsebeam_cli.io.recordings.arrays import npy_recording, variables_recording
from sparsebeam_cli.io.recordings.layout import Layout
from sparsebeam_cli.io.recordings.matrix import matrix_recording, metadata_with_units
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
    source: Path | Sequence[Path] | np.ndarray | GivenSpectra | Recording,
    *,
    dataset: str | Sequence[str] | None = None,
    channel_axis: int | None = None,
    sample_rate_hz: float | None = None,
    raw: Mapping[str, Any] | None = None,
    start_s: float = 0.0,
    duration_s: float | None = None,
    n_channels_hint: int | None = None,
    name: str | None = None,
) -> Iterator[Input]:
    """Open a file, one mono file for each channel, or an array. Messages call it `name`."""
    if isinstance(source, Recording):  # a stream, which has applied these settings itself
        yield source
        return
    if isinstance(source, Sequence) and len(source) == 1:
        source = source[0]
    layout = Layout(dataset, channel_axis, sample_rate_hz, n_channels_hint)
    found: Input
    with ExitStack() as stack:
        if isinstance(source, np.ndarray):
            metadata = metadata_with_units("NumPy array", ())
            found = matrix_recording(source, name or "the array", metadata, layout)
        elif isinstance(source, GivenSpectra):
            found = source.stored()
        elif isinstance(source, Path):
            found = _file_input(source, name or str(source), layout, raw, stack)
        else:
            found = joined_recording([audio_recording(path, str(path)) for path in source])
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


def _file_input(
    path: Path, name: str, layout: Layout, raw: Mapping[str, Any] | None, stack: ExitStack
) -> Input:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{name} is not a regular file; pipe it to standard input, named -.")
    kind = file_format(path)
    if path.stat().st_size == 0:
        raise InputError(f"{name} is empty; check the program that wrote it.")
    if raw is not None:
        if kind not in ("other", "text"):  # quiet samples can pass for text
            raise InputError(f"{name} has a header of its own ({kind}); leave out input.raw.")
        return raw_recording(path, name, raw["format"], raw["channels"], layout.sample_rate_hz)
    match kind:
        case "HDF5":
            file = stack.enter_context(reading.open_hdf5(path))
            with reading.refusing_damage(name):
                return _hdf5_input(file, name, layout)
        case "NPY":
            return npy_recording(path, name, layout)
        case "NPZ" | "MAT":
            return variables_recording(path, name, layout, kind)
        case "TDMS":
            from sparsebeam_cli.io.recordings.tdms import tdms_recording

            return stack.enter_context(tdms_recording(path, name, layout))
        case "UFF":
            from sparsebeam_cli.io.recordings.uff import uff_recording

            return uff_recording(path, name, layout)
    return audio_recording(path, name)


def _hdf5_input(file: h5py.File, name: str, layout: Layout) -> Input:
    if layout.dataset is None:
        known = (
            read_spectra(file, name, layout.n_channels_hint)
            or array_methods.read_csm(file, name)
            or array_methods.read_time_series(file, name, layout)
        )
        if known:
            return known
        if reading.find(file, "power") is not None and reading.find(file, "provenance") is not None:
            raise InputError(f"{name} is a result; give its recording, or use sparsebeam rerun.")
    return hdf5_recording(file, name, layout)
