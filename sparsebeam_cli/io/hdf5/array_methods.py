"""The HDF5 files of the Array Methods benchmarks: CsmEss and TimeSeries."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.io.hdf5.recording import dataset_recording
from sparsebeam_cli.io.hdf5.spectra_file import checked_frequencies, checked_positions, power_unit
from sparsebeam_cli.io.recordings.layout import Layout
from sparsebeam_cli.io.sources import InputMetadata, OpenQuestion, Recording, StoredSpectra
from sparsebeam_cli.physics.medium import dry_air

Value = TypeVar("Value")

# The layout does not record it. Too few only widens the error bars; too many invents sources.
_ASSUMED_SNAPSHOTS = 200
# Writers disagree on which of these holds a value.
_HOLDERS = (
    *("CsmData", "CsmData/csmReal", "MeasurementData", "MetaData/ArrayAttributes"),
    *("MetaData/TestAttributes", "MetaData", "TestAttributes", "ArrayAttributes", "CsmBuild", "/"),
)
_PER_HERTZ = re.compile(r"\s*(/\s*hz|\*?hz\^?-1)", re.IGNORECASE)
_LEAST_BINS_OF_A_SPECTRUM = 32
_ZERO_CELSIUS_K = 273.15


def read_time_series(file: h5py.File, name: str, layout: Layout) -> Recording | None:
    """None if the file is in another layout."""
    samples = reading.find_dataset(file, "MicrophoneData/microphoneDataPa")
    if samples is None:
        return None
    if count := _stated(file, reading.positive_number, "microphoneCount"):
        layout = replace(layout, n_channels_hint=round(count))
    metadata = InputMetadata("Array Methods time series", "Pa", warnings=_unapplied(file, name))
    recording = dataset_recording(samples, name, metadata, layout, _holders(file))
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
    frequency_hz = checked_frequencies(_stated(file, reading.numbers, what), what, name)
    if (np.diff(frequency_hz) < 0).any():
        raise InputError(f"{what} in {name} is not ascending; sort the bins.")
    axis = _frequency_axis(real.shape, len(frequency_hz), _axes_reversed(file), name)
    reading.refuse_unwritten(real)
    reading.refuse_unwritten(imaginary)
    n_channels = real.shape[1]
    n_snapshots = max(_ASSUMED_SNAPSHOTS, n_channels)
    units = _stated(file, reading.text, "csmUnits") or "Pa^2"
    width_hz = 1.0
    warnings: list[str] = []
    if _is_density(file, name) or _PER_HERTZ.search(units):
        width_hz, warnings = _bin_width_hz(file, frequency_hz, name)
    sign = _stated(file, reading.numbers, "fftSign")
    negative_sign = sign is not None and bool((sign < 0).any())
    # Reversing the axes also swaps the two microphone indices, which conjugates.
    turn = -1j if negative_sign != (axis == 0 and _axes_reversed(file)) else 1j

    def read(bins: Index) -> Spectra:
        csm = reading.read_bins(real, bins, axis) + turn * reading.read_bins(imaginary, bins, axis)
        return Spectra(frequency_hz[bins], n_snapshots, stored_csm=csm * width_hz)

    if negative_sign:
        warnings.append(
            f"{name} has fftSign = -1, so its CSM was conjugated, but programs disagree on that "
            "sign; if the map is mirrored, set input.conjugate: true."
        )
    unit = power_unit(_PER_HERTZ.sub("", units), name)
    metadata = InputMetadata("Array Methods CSM", unit, warnings=tuple(warnings))
    metadata = _with_set_up(metadata, file, n_channels, name)
    return StoredSpectra(name, frequency_hz, n_channels, n_snapshots, metadata, read)


def _holders(file: h5py.File) -> list[Any]:
    return [node for path in _HOLDERS if (node := reading.find(file, path)) is not None]


def _stated(file: h5py.File, read: Callable[[Any, str], Value | None], key: str) -> Value | None:
    return next((value for node in _holders(file) if (value := read(node, key)) is not None), None)


def _with_set_up(
    metadata: InputMetadata, file: h5py.File, n_channels: int, name: str
) -> InputMetadata:
    positions_m = _stated(file, reading.numbers, "microphonePositionsM")
    if positions_m is not None and _axes_reversed(file):
        positions_m = positions_m.T
    mach, questions = _flow(file, name)
    return replace(
        metadata,
        positions_m=checked_positions(positions_m, n_channels, name),
        sound_speed_m_s=_sound_speed_m_s(file),
        mach=mach,
        questions=questions,
    )


def _sound_speed_m_s(file: h5py.File) -> float | None:
    if speed_m_s := _stated(file, reading.positive_number, "speedOfSoundMPerS"):
        return speed_m_s
    kelvin = _stated(file, reading.numbers, "staticTemperatureK")
    if kelvin is None or not kelvin.mean() > _ZERO_CELSIUS_K - 100:  # 0 stands for unknown
        return None
    return dry_air(float(kelvin.mean()) - _ZERO_CELSIUS_K).sound_speed_m_s


def _flow(file: h5py.File, name: str) -> tuple[tuple[float, ...] | None, tuple[OpenQuestion, ...]]:
    mach = _stated(file, reading.numbers, "machNumber")
    if mach is None or not mach.any():
        return None if mach is None else (0.0, 0.0, 0.0), ()
    if mach.size not in (1, 3) or not np.linalg.norm(mach) < 1:
        raise InputError(f"machNumber in {name} is not a subsonic vector (x, y, z); correct it.")
    questions = []
    if mach.size == 1:
        message = (
            f"{name} gives the Mach number {mach.item():g} without a direction; set medium.mach, "
            f"as in [{mach.item():g}, 0, 0] for flow towards +x."
        )
        questions.append(OpenQuestion(("medium.mach",), message))
    flow_type = _stated(file, reading.text, "flowType") or ""
    if re.search("open|jet|kevlar|hybrid|shear", flow_type.lower()):
        message = (
            f"{name} was measured from outside the flow ({flow_type}) and does not say where that "
            "ends; set medium.shear_layer, as in {z_m: 0.8}, or medium.mach: [0, 0, 0] for none."
        )
        questions.append(OpenQuestion(("medium.shear_layer", "medium.mach"), message))
    return tuple(mach.ravel().tolist()) if mach.size == 3 else None, tuple(questions)


def _axes_reversed(file: h5py.File) -> bool:
    """Column-major programs store every array transposed, and dataLayout (2, 3, 4) shows it."""
    layout = _stated(file, reading.numbers, "dataLayout")
    return layout is not None and layout.shape == (4, 3, 2)


def _frequency_axis(shape: tuple[int, ...], n_bins: int, axes_reversed: bool, name: str) -> int:
    for axis in (0, 2) if axes_reversed else (2, 0):
        if len(shape) == 3 and shape[axis] == n_bins and shape[2 - axis] == shape[1]:
            return axis
    raise InputError(
        f"csmReal in {name} has the shape {shape}; "
        f"store it as (microphones, microphones, {n_bins} frequencies)."
    )


def _is_density(file: h5py.File, name: str) -> bool:
    kind = _stated(file, reading.text, "spectrumType") or "narrowband"
    if re.search("psd|density", kind.lower()):
        return True
    if "narrow" not in kind.lower():
        raise InputError(
            f"{name} has the spectrumType {kind}, and a CSM that is summed over a band fits no "
            "single frequency; give the narrowband CSM or the time series, and set spectrum.bands."
        )
    return False


def _bin_width_hz(file: h5py.File, frequency_hz: Real, name: str) -> tuple[float, list[str]]:
    """With a warning where the frequencies may be a choice among narrower bins."""
    rate_hz = _stated(file, reading.positive_number, "sampleRateHz")
    block_size = _stated(file, reading.positive_number, "blockSizePts")
    if rate_hz and block_size:
        return rate_hz / block_size, []
    steps_hz = np.diff(frequency_hz)
    if len(steps_hz) < 2 or np.ptp(steps_hz) > 0.01 * steps_hz.mean():
        raise InputError(
            f"{name} holds a spectral density at chosen frequencies, so the bins' width is "
            "unknown; store it in Pa^2 as narrowband, or add sampleRateHz and blockSizePts."
        )
    width_hz = float(steps_hz.mean())
    doubt = (
        f"{name} holds a spectral density at only {len(frequency_hz)} frequencies, whose bins are "
        f"taken to be {width_hz:g} Hz wide; if they were narrower, the levels are too high."
    )
    return width_hz, [doubt] if len(frequency_hz) < _LEAST_BINS_OF_A_SPECTRUM else []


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
