"""The spectra file: /frequency_hz, /snapshots or /csm, and optionally /positions_m."""

import re
from dataclasses import replace

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.io.sources import InputMetadata, StoredSpectra
from sparsebeam_cli.io.units import amplitude_unit

FORMAT_VERSION = 1


def write_spectra(file: h5py.File, spectra: Spectra, positions_m: Real | None, unit: str) -> None:
    file.attrs.update(format_version=FORMAT_VERSION, kind="spectra")
    file["frequency_hz"] = spectra.frequency_hz
    frequency = file["frequency_hz"]
    frequency.attrs["units"] = "Hz"
    frequency.make_scale("frequency_hz")
    if spectra.bin_width_hz is not None:
        frequency.attrs["bin_width_hz"] = spectra.bin_width_hz
    if spectra.snapshots is not None:
        values = file.create_dataset("snapshots", data=spectra.snapshots)
    else:
        values = file.create_dataset("csm", data=spectra.csm)
    values.dims[0].attach_scale(frequency)
    values.attrs.update(
        units=unit if spectra.snapshots is not None else f"{unit}^2",
        n_snapshots=spectra.n_snapshots,
        snapshot_worth=spectra.snapshot_worth,
        bin_worth=spectra.bin_worth,
        time_s=spectra.time_s,
    )
    if positions_m is not None:
        file.create_dataset("positions_m", data=positions_m).attrs["units"] = "m"


def read_spectra(file: h5py.File, name: str, n_channels_hint: int | None) -> StoredSpectra | None:
    """None if the file is in another layout."""
    snapshots = reading.find_dataset(file, "snapshots")
    values = reading.find_dataset(file, "snapshots", "csm")
    if values is None:
        return None
    if (reading.positive_number(file, "format_version") or 1) > FORMAT_VERSION:
        raise InputError(f"{name} was written by a later version of sparsebeam; upgrade to it.")
    frequency_hz = checked_frequencies(reading.numbers(file, "frequency_hz"), "/frequency_hz", name)
    positions_m = reading.numbers(file, "positions_m")
    if positions_m is not None and reading.is_matlab(values):
        positions_m = positions_m.T
    hint = n_channels_hint if positions_m is None else max(positions_m.shape, default=0)
    axes = _stored_axes(values, len(frequency_hz), snapshots is not None, hint, name)
    reading.refuse_unwritten(values)
    shape = (1,) * (3 - values.ndim) + values.shape
    n_channels = shape[axes[1]]
    n_snapshots = _count_snapshots(values, name) if snapshots is None else shape[axes[2]]
    time_s = reading.numbers(values, "time_s")
    blank = Spectra(
        frequency_hz,
        n_snapshots,
        time_s=0.0 if time_s is None else float(time_s.flat[0]),
        bin_width_hz=reading.positive_number(reading.find(file, "frequency_hz"), "bin_width_hz"),
        snapshot_worth=reading.positive_number(values, "snapshot_worth") or 1.0,
        bin_worth=reading.positive_number(values, "bin_worth") or 1.0,
    )
    order = np.argsort(frequency_hz)

    def read(bins: Index) -> Spectra:
        rows, back = np.unique(order[bins], return_inverse=True)
        if values.ndim == 3:
            stored = reading.read_bins(values, rows, axes[0])
        else:
            stored = np.moveaxis(reading.read(values, ()).reshape(shape), axes[0], 0)[rows]
        chosen = np.asarray((stored if axes[1] < axes[2] else stored.mT)[back], complex)
        spectra = replace(blank, frequency_hz=frequency_hz[order[bins]])
        if snapshots is None:
            return replace(spectra, stored_csm=chosen)
        return replace(spectra, snapshots=chosen)

    metadata = InputMetadata(
        f"spectra file, {'CSMs' if snapshots is None else 'snapshots'}",
        power_unit(
            reading.text(file if reading.is_matlab(values) else values, "units") or "Pa", name
        ),
        checked_positions(positions_m, n_channels, name),
    )
    return StoredSpectra(
        name,
        frequency_hz[order],
        n_channels,
        n_snapshots,
        metadata,
        read,
        blank.bin_width_hz,
        blank.time_s,
    )


def power_unit(stated: str, name: str) -> str:
    """The amplitude's unit, of spectra that must hold the power in each bin."""
    if re.search("db|hz", stated.lower()):
        raise InputError(f"The spectra in {name} are in {stated}; store them in Pa^2 in each bin.")
    return amplitude_unit(stated)


def checked_frequencies(values: Real | None, what: str, name: str) -> Real:
    if values is None:
        raise InputError(f"{name} has no {what}; add the frequency of each bin.")
    values = values.ravel()
    if not (np.isfinite(values) & (values >= 0)).all() or len(np.unique(values)) < len(values):
        raise InputError(
            f"{what} in {name} holds a negative, repeated or missing frequency; "
            "store a one-sided spectrum, each bin once."
        )
    return values


def checked_positions(values: Real | None, n_channels: int, name: str) -> Real | None:
    if values is None:
        return None
    for positions_m in (values, values.T):
        if positions_m.shape in ((n_channels, 3), (n_channels, 2)):
            return np.pad(positions_m, ((0, 0), (0, 3 - positions_m.shape[1])))
    raise InputError(
        f"{name} has {n_channels} channels, but its positions have the shape {values.shape}; "
        f"store them as ({n_channels}, 3)."
    )


def _stored_axes(
    values: h5py.Dataset, n_bins: int, as_snapshots: bool, n_channels: int | None, name: str
) -> tuple[int, int, int]:
    """Where the file has the frequencies, the microphones, and the snapshots or CSM columns."""
    shape: tuple[int, ...] = values.shape or ()
    orders = [(0, 1, 2)]
    if reading.is_matlab(values):
        shape = (1,) * (3 - len(shape)) + shape  # MATLAB drops trailing axes of length 1
        # In MATLAB's terms (M, M, F) or (F, M, M); (F, M, L), (M, L, F) or (L, M, F).
        orders = [(2, 1, 0), (0, 2, 1), (0, 1, 2)] if as_snapshots else [(0, 2, 1), (2, 1, 0)]
    fitting = [
        (bins, mics, last)
        for bins, mics, last in orders
        if len(shape) == 3
        and shape[bins] == n_bins
        and (as_snapshots or shape[mics] == shape[last])
    ]
    if as_snapshots and len(fitting) > 1:
        fitting = [axes for axes in fitting if shape[axes[1]] == n_channels]
    if len(fitting) == 1 or (fitting and not as_snapshots):
        return fitting[0]
    last_axis = "snapshots" if as_snapshots else "microphones"
    raise InputError(
        f"{values.name} in {name} has the shape {shape[::-1] if len(orders) > 1 else shape}; "
        f"store it as ({n_bins} frequencies, microphones, {last_axis})."
    )


def _count_snapshots(csm: h5py.Dataset, name: str) -> int:
    count = reading.positive_number(csm, "n_snapshots") or reading.positive_number(
        csm.file, "n_snapshots"
    )
    if count is None:
        raise InputError(
            f"/csm in {name} has no attribute n_snapshots; set it to the number of blocks averaged."
        )
    return max(1, round(count))
