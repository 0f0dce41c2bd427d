"""The HDF5 files of the Array Methods benchmarks: CsmEss and TimeSeries."""

from dataclasses import replace

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.io.hdf5.matrix_recording import dataset_recording
from sparsebeam_cli.io.hdf5.spectra_file import (
    amplitude_unit,
    checked_frequencies,
    checked_positions,
)
from sparsebeam_cli.io.sources import InputMetadata, Recording, StoredSpectra

# The layout does not record it. Too few only widens the error bars; too many invents sources.
_ASSUMED_SNAPSHOTS = 200


def read_time_series(
    file: h5py.File, name: str, rate_hz: float | None, axis: int | None, hint: int | None
) -> Recording | None:
    """None if the file is in another layout."""
    samples = reading.find_dataset(file, "MicrophoneData/microphoneDataPa")
    if samples is None:
        return None
    count = reading.positive_number(
        reading.find(file, "MetaData/ArrayAttributes"), "microphoneCount"
    )
    metadata = InputMetadata("Array Methods time series", "Pa", warnings=_unapplied(file, name))
    hint = round(count) if count else hint
    recording = dataset_recording(samples, name, metadata, rate_hz, axis, hint)
    return replace(recording, metadata=_with_set_up(metadata, file, recording.n_channels, name))


def read_csm(file: h5py.File, name: str) -> StoredSpectra | None:
    """None if the file is in another layout."""
    real = reading.find_dataset(file, "CsmData/csmReal")
    if real is None:
        return None
    group = real.parent
    imaginary = reading.find_dataset(group, "csmImaginary", "csmImag")
    if imaginary is None or imaginary.shape != real.shape:
        raise InputError(f"{name} has no csmImaginary to match its csmReal; get a whole copy.")
    what = "binCenterFrequenciesHz"
    frequency_hz = checked_frequencies(reading.numbers(group, what), what, name)
    if (np.diff(frequency_hz) < 0).any():
        raise InputError(f"{what} in {name} is not ascending; sort the bins.")
    axis = _frequency_axis(real.shape, len(frequency_hz), _axes_reversed(file), name)
    reading.refuse_unwritten(real)
    reading.refuse_unwritten(imaginary)
    n_channels = real.shape[1]
    n_snapshots = max(_ASSUMED_SNAPSHOTS, n_channels)
    units = (reading.text(group, "csmUnits") or "Pa^2").lower().replace(" ", "")
    is_density = (reading.text(group, "spectrumType") or "").lower() == "psd" or units.endswith(
        "/hz"
    )
    scale = _bin_widths_hz(frequency_hz, name) if is_density else np.ones(len(frequency_hz))
    sign = reading.numbers(group, "fftSign")
    negative_sign = sign is not None and bool((sign < 0).any())
    # Reversing the axes also swaps the two microphone indices, which conjugates.
    turn = -1j if negative_sign != (axis == 0 and _axes_reversed(file)) else 1j

    def read(bins: Index) -> Spectra:
        csm = reading.read_bins(real, bins, axis) + turn * reading.read_bins(imaginary, bins, axis)
        return Spectra(frequency_hz[bins], n_snapshots, stored_csm=csm * scale[bins, None, None])

    doubt = (
        f"{name} has fftSign = -1, so its CSM was conjugated, but programs disagree on that sign; "
        "if the map is mirrored, set input.conjugate: true."
    )
    unit = amplitude_unit(units.removesuffix("/hz"))
    metadata = InputMetadata("Array Methods CSM", unit, warnings=(doubt,) if negative_sign else ())
    metadata = _with_set_up(metadata, file, n_channels, name)
    return StoredSpectra(name, frequency_hz, n_channels, n_snapshots, metadata, read)


def _with_set_up(
    metadata: InputMetadata, file: h5py.File, n_channels: int, name: str
) -> InputMetadata:
    positions_m = reading.numbers(
        reading.find(file, "MetaData/ArrayAttributes"), "microphonePositionsM"
    )
    if positions_m is not None and _axes_reversed(file):
        positions_m = positions_m.T
    measurement = reading.find(file, "MeasurementData")
    mach = reading.numbers(measurement, "machNumber")
    if mach is None:
        mach = reading.numbers(reading.find(file, "MetaData/TestAttributes"), "machNumber")
    if mach is not None and mach.size == 1 and not mach.any():
        mach = np.zeros(3)
    if mach is not None and (mach.size != 3 or not np.linalg.norm(mach) < 1):
        raise InputError(f"machNumber in {name} is not a subsonic vector (x, y, z); correct it.")
    return replace(
        metadata,
        positions_m=checked_positions(positions_m, n_channels, name),
        sound_speed_m_s=reading.positive_number(measurement, "speedOfSoundMPerS"),
        mach=None if mach is None else tuple(mach.ravel().tolist()),
    )


def _axes_reversed(file: h5py.File) -> bool:
    """Column-major programs store every array transposed, and dataLayout (2, 3, 4) shows it."""
    layout = reading.numbers(reading.find(file, "MetaData"), "dataLayout")
    return layout is not None and layout.shape == (4, 3, 2)


def _frequency_axis(shape: tuple[int, ...], n_bins: int, axes_reversed: bool, name: str) -> int:
    for axis in (0, 2) if axes_reversed else (2, 0):
        if len(shape) == 3 and shape[axis] == n_bins and shape[2 - axis] == shape[1]:
            return axis
    raise InputError(
        f"csmReal in {name} has the shape {shape}; "
        f"store it as (microphones, microphones, {n_bins} frequencies)."
    )


def _bin_widths_hz(frequency_hz: Real, name: str) -> Real:
    if len(frequency_hz) < 2:
        raise InputError(
            f"{name} holds a spectral density at one frequency, so the bin's width is unknown; "
            "store it in Pa^2, with spectrumType narrowband."
        )
    return np.asarray(np.gradient(frequency_hz))


def _unapplied(file: h5py.File, name: str) -> tuple[str, ...]:
    recipe = reading.find(file, "CsmBuild")
    for key, neutral in (("frfReal", 1), ("frfImaginary", 0), ("microphoneWeights", 1)):
        values = reading.numbers(recipe, key)
        if values is not None and not np.allclose(values, neutral):
            return (
                f"The corrections in /CsmBuild/{key} of {name} are not applied; "
                "give them as input.calibration, or use the CsmEss file.",
            )
    return ()
