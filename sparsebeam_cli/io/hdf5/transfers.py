"""Transfer functions for a list of places: a SOFA file (AES69), or plain HDF5."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import folded_name
from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.limits import MAX_TRANSFER_FILE_BYTES, refuse_above
from sparsebeam_cli.solvers.row_blocks import row_blocks

_LENGTHS = ("x_m", "y_m", "z_m")
_ANGLES = ("azimuth_deg", "elevation_deg")
_DISTANCES = ("distance_m", "radius_m", "range_m")
_ONE_DISTANCE = 1.1  # the largest ratio of distances at which places are just directions
_SHORTEST_FFT = 1024


class Transfers(NamedTuple):
    frequency_hz: Real  # (F,), ascending
    transfer: Complex  # (F, M, N)
    coordinates: dict[str, Real]  # each (N,)
    mics_m: Real | None  # (M, 3)


def holds_transfers(path: Path) -> bool:
    with reading.open_hdf5(path) as file, reading.refusing_damage(str(path)):
        return reading.find_dataset(file, "Data.IR", "Data.Real", "transfer") is not None


def read_transfers(path: Path) -> Transfers:
    """Of a place that the file holds twice, as it may a pole, the first is kept."""
    if not h5py.is_hdf5(path):
        raise InputError(
            f"{path} is neither SOFA nor HDF5; give transfer functions in one of them."
        )
    with reading.open_hdf5(path) as file, reading.refusing_damage(str(path)):
        is_sofa = reading.find_dataset(file, "SourcePosition") is not None
        frequency_hz, transfer, coordinates, mics_m = _sofa(file) if is_sofa else _plain(file)
    if not all(np.isfinite(each).all() for each in (frequency_hz, transfer, *coordinates.values())):
        raise InputError(f"{path} holds NaN or infinite values; store numbers throughout.")
    if frequency_hz.min() < 0 or len(np.unique(frequency_hz)) < len(frequency_hz):
        raise InputError(f"{path} has a frequency twice or below zero; store each once, in Hz.")
    if not (heard := transfer.any(axis=(0, 1))).all():
        raise InputError(f"Place {heard.argmin()} of {path} holds only zeros; leave it out.")
    if (np.diff(frequency_hz) < 0).any():
        frequency_hz, transfer = np.sort(frequency_hz), transfer[frequency_hz.argsort()]
    places = np.stack([*coordinates.values()], axis=1)
    if "azimuth_deg" in coordinates:
        places = _cartesian(np.c_[places, np.ones(len(places))])
    first = np.sort(np.unique(places.round(9) + 0.0, axis=0, return_index=True)[1])
    if len(first) < len(places):
        transfer, coordinates = transfer[..., first], {k: v[first] for k, v in coordinates.items()}
    if mics_m is not None:  # a template's defaults are no positions
        distinct_m = np.unique(mics_m[np.isfinite(mics_m).all(axis=1)], axis=0)
        mics_m = mics_m if len(distinct_m) == len(mics_m) == transfer.shape[1] else None
    return Transfers(frequency_hz, transfer, coordinates, mics_m)


def _plain(file: h5py.File) -> Transfers:
    frequency_hz = reading.numbers(file, "frequency_hz")
    dataset = reading.find_dataset(file, "transfer")
    if frequency_hz is None or dataset is None:
        raise InputError(
            f"{file.filename} holds no transfer functions; store /frequency_hz (F), /transfer "
            "(F, M, N) and coordinates (N) such as /azimuth_deg, or give a SOFA file."
        )
    transfer = _whole(dataset).T if reading.is_matlab(dataset) else _whole(dataset)
    known = {folded_name(name): name for name in (*_LENGTHS, *_ANGLES, *_DISTANCES)}
    stored: dict[str, Real] = {}
    for path, each in reading.numeric_datasets(file).items():
        name = known.get(folded_name(path[1:]), path[1:].lower())
        if name.isidentifier() and name.endswith(("_m", "_deg")) and each.size in each.shape:
            stored[name] = _whole(each).ravel().astype(float)
    count = max(map(len, stored.values()), default=0)
    if not count or {len(each) for each in stored.values()} - {1, count}:
        raise InputError(
            f"{file.filename} does not say where each place is; store coordinates of one length, "
            "such as /azimuth_deg, or /x_m, /y_m and /z_m."
        )
    if transfer.ndim != 3 or transfer.shape[::2] != (frequency_hz.size, count):
        raise InputError(
            f"/transfer in {file.filename} has the shape {transfer.shape}, with "
            f"{frequency_hz.size} frequencies and {count} places; store it as "
            "(frequencies, microphones, places)."
        )
    stored = {name: np.broadcast_to(each, count) for name, each in stored.items()}
    mics_m = reading.numbers(file, "positions_m")
    if mics_m is not None:
        mics_m = mics_m.T if reading.is_matlab(dataset) else mics_m
        mics_m = mics_m if mics_m.shape[1:] == (3,) else None
    coordinates = _coordinates(stored, file.filename)
    transfer = transfer.astype(np.complex64, copy=False)
    return Transfers(frequency_hz.ravel(), transfer, coordinates, mics_m)


def _coordinates(stored: dict[str, Real], name: str) -> dict[str, Real]:
    """Directions, positions, or else the file's own, such as range_m and depth_m."""
    zeros = 0 * next(iter(stored.values()))
    if "azimuth_deg" in stored:
        angles = {key: stored.get(key, zeros) for key in _ANGLES}
        distance_m = next((stored[key] for key in _DISTANCES if key in stored), 1 + zeros)
        if distance_m.max() > _ONE_DISTANCE * distance_m.min():
            places_m = _cartesian(np.stack([*angles.values(), distance_m], axis=1))
            return dict(zip(_LENGTHS, places_m.T.round(9) + 0.0, strict=True))
        return angles
    if stored.keys() <= set(_LENGTHS) or stored.keys() >= set(_LENGTHS):
        return {key: stored.get(key, zeros) for key in _LENGTHS}
    if len(stored) > 3:
        raise InputError(f"{name} has the coordinates {', '.join(stored)}; keep three at most.")
    # The source table has a distance_m of its own. A range runs across a picture.
    named = {"range_m" if key == "distance_m" else key: each for key, each in stored.items()}
    return dict(sorted(named.items(), key=lambda pair: pair[0] != "range_m"))


def _sofa(file: h5py.File) -> Transfers:
    """Places are taken into the listener's frame, in which the receivers are given."""
    responses, real, imaginary = (
        reading.find_dataset(file, f"Data.{name}") for name in ("IR", "Real", "Imag")
    )
    frequency_hz: Any = reading.numbers(file, "N") if responses is None else None
    if responses is not None and responses.ndim == 3:
        frequency_hz, transfer = _spectra(file, _whole(responses))
    elif real and imaginary and np.shape(frequency_hz) == real.shape[2:] == imaginary.shape[2:]:
        transfer = (_whole(real) + 1j * _whole(imaginary)).T.astype(np.complex64)
    else:
        raise InputError(
            f"{file.filename} holds SOFA data of the type {reading.text(file, 'DataType')}; "
            "convert it to FIR or TF, with one emitter."
        )
    count = transfer.shape[2]
    source_m, listener_m, ahead, up = (
        _vectors(file, name, count, usual)
        for name, usual in (
            ("SourcePosition", (0, 0, 0)),
            ("ListenerPosition", (0, 0, 0)),
            ("ListenerView", (1, 0, 0)),
            ("ListenerUp", (0, 0, 1)),
        )
    )
    left = np.cross(up, ahead)
    axes = np.stack([ahead, left, np.cross(ahead, left)], axis=1)
    axes /= np.linalg.norm(axes, axis=2, keepdims=True).clip(min=1e-30)
    x_m, y_m, z_m = places_m = np.vecdot(axes, (source_m - listener_m)[:, None]).T
    distance_m = np.linalg.norm(places_m, axis=0)
    coordinates = dict(zip(_LENGTHS, places_m.round(9) + 0.0, strict=True))
    if distance_m.max() <= _ONE_DISTANCE * distance_m.min():
        angles = np.degrees([np.arctan2(y_m, x_m), np.arctan2(z_m, np.hypot(x_m, y_m))]).round(6)
        stored = reading.numbers(file, "SourcePosition")
        if _is_spherical(file, "SourcePosition") and stored is not None and stored[:, 0].min() >= 0:
            angles[0] %= 360
        coordinates = dict(zip(_ANGLES, angles + 0.0, strict=True))
    mics_m: Real | None = reading.numbers(file, "ReceiverPosition")
    if mics_m is None or mics_m.shape[:2] != (transfer.shape[1], 3):
        return Transfers(frequency_hz, transfer, coordinates, None)
    mics_m = np.atleast_3d(mics_m)[..., 0]
    mics_m = _cartesian(mics_m) if _is_spherical(file, "ReceiverPosition") else mics_m
    return Transfers(frequency_hz, transfer, coordinates, mics_m)


def _spectra(file: h5py.File, responses: Real) -> tuple[Real, Complex]:
    """Of (N, M, taps) responses, at twice the density that would hold them."""
    rate_hz = reading.positive_number(file, "Data.SamplingRate")
    delays = reading.numbers(file, "Data.Delay")
    delays = np.zeros((1, 1)) if delays is None else np.atleast_2d(delays)
    fits = all(each in (1, size) for each, size in zip(delays.shape, responses.shape, strict=False))
    if rate_hz is None or delays.ndim > 2 or not fits or not np.isfinite(delays).all():
        raise InputError(
            f"{file.filename} lacks Data.SamplingRate, or its Data.Delay does not fit Data.IR; "
            "write it again with a SOFA library."
        )
    delays = np.broadcast_to(delays, responses.shape[:2])
    length = max(2 * (responses.shape[2] + np.ptp(delays, axis=1).max()), _SHORTEST_FFT)
    length = 2 ** math.ceil(math.log2(length))
    _refuse_too_large(4 * length * delays.size)
    cycles = np.fft.rfftfreq(length)
    transfer = np.empty((len(cycles), *delays.shape[::-1]), np.complex64)
    for places in row_blocks(len(responses), len(cycles) * responses.shape[1]):
        spectra = np.fft.rfft(responses[places], length)
        if delays.any():
            spectra *= np.exp(-2j * np.pi * cycles * delays[places, :, None])
        transfer[..., places] = spectra.T
    return cycles * rate_hz, transfer


def _vectors(file: h5py.File, name: str, count: int, usual: tuple[int, int, int]) -> Real:
    """(N, 3), cartesian."""
    values = reading.numbers(file, name)
    if values is None:
        return np.tile(np.array(usual, float), (count, 1))
    if values.shape not in ((1, 3), (count, 3)):
        raise InputError(
            f"{name} in {file.filename} has the shape {values.shape}, for {count} measurements; "
            "give three numbers for each."
        )
    typed = "ListenerView" if name == "ListenerUp" else name  # the two share their type
    return np.broadcast_to(_cartesian(values) if _is_spherical(file, typed) else values, (count, 3))


def _is_spherical(file: h5py.File, name: str) -> bool:
    kind = reading.text(reading.find_dataset(file, name), "Type")
    return kind.lower() == "spherical" if kind else name == "SourcePosition"


def _cartesian(spherical: Real) -> Real:
    """From rows of azimuth and elevation in degrees, and distance."""
    azimuth, elevation = np.radians(spherical[:, :2].T)
    flat = np.cos(elevation)
    directions = np.c_[flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)]
    return directions * spherical[:, 2:]


def _whole(dataset: h5py.Dataset) -> Any:
    if not dataset.shape or (
        dataset.dtype.kind not in "fiuc" and dataset.dtype.names != ("real", "imag")
    ):
        raise InputError(f"{reading.describe(dataset)} is no array of numbers; store it as one.")
    _refuse_too_large(dataset.nbytes)
    reading.refuse_unwritten(dataset)
    return np.asarray(reading.read(dataset, ()))


def _refuse_too_large(size: int) -> None:
    fix = "store fewer places or frequencies, or shorter responses"
    refuse_above(MAX_TRANSFER_FILE_BYTES, size, "bytes of transfer functions", fix)
