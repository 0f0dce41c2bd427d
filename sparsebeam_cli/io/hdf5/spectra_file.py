"""The spectra file: /frequency_hz, /snapshots or /csm, and optionally /positions_m."""

from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.io.sources import InputMetadata, StoredSpectra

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


def read_spectra(file: h5py.File, name: str) -> StoredSpectra | None:
    """None if the file is in another layout."""
    snapshots = reading.find_dataset(file, "snapshots")
    values = reading.find_dataset(file, "snapshots", "csm")
    if values is None:
        return None
    if (reading.positive_number(file, "format_version") or 1) > FORMAT_VERSION:
        raise InputError(f"{name} was written by a later version of sparsebeam; upgrade to it.")
    frequency_hz = checked_frequencies(reading.numbers(file, "frequency_hz"), "/frequency_hz", name)
    _check_shape(values, len(frequency_hz), snapshots is not None, name)
    reading.refuse_unwritten(values)
    n_snapshots = _count_snapshots(values, name) if snapshots is None else values.shape[2]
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
        chosen = np.asarray(reading.read_bins(values, rows)[back], complex)
        spectra = replace(blank, frequency_hz=frequency_hz[order[bins]])
        if snapshots is None:
            return replace(spectra, stored_csm=chosen)
        return replace(spectra, snapshots=chosen)

    metadata = InputMetadata(
        f"spectra file, {'CSMs' if snapshots is None else 'snapshots'}",
        amplitude_unit(reading.text(values, "units") or "Pa"),
        checked_positions(reading.numbers(file, "positions_m"), values.shape[1], name),
    )
    return StoredSpectra(
        name,
        frequency_hz[order],
        values.shape[1],
        n_snapshots,
        metadata,
        read,
        blank.bin_width_hz,
        blank.time_s,
    )


def amplitude_unit(units: str) -> str:
    """The unit of an amplitude, from the name of it or of its square."""
    unit = units.rstrip("^*2² ")
    return "Pa" if unit.lower() in ("pa", "pascal", "pascals", "n/m") else unit or "unit"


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


def _check_shape(values: Any, n_bins: int, as_snapshots: bool, name: str) -> None:
    shape: tuple[int, ...] = values.shape or ()
    if len(shape) != 3 or shape[0] != n_bins or not (as_snapshots or shape[1] == shape[2]):
        last_axis = "snapshots" if as_snapshots else "microphones"
        raise InputError(
            f"{values.name} in {name} has the shape {shape}; "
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
