"""The result file as Python objects. docs/reference.md gives its layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sparsebeam_cli.datatypes import Dataset, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5.datasets import read_rows
from sparsebeam_cli.physics.radiation import PICOWATT_W

FORMAT_VERSION = 1

SourceTable = NDArray[np.void]  # a structured array: table["x_m"], table[0]["level_db"]

FLOOR = "diagnostics/floor_power"  # results of 0.2.0 and earlier have none
UNEXPLAINED = "The microphones share a loud sound that no source on the grid explains"


@dataclass(frozen=True)
class LevelScale:
    """What `power` is measured in, and what 0 dB means."""

    power_units: str  # "Pa^2", "FS^2"; "1" for a pseudo-spectrum
    reference_power: float
    label: str  # "dB re 20 uPa", "dB(A) re 20 uPa", "dB re 1 FS", "dB, pseudo-spectrum"

    @property
    def of_sound_power(self) -> "LevelScale":
        """With the same frequency weighting."""
        return LevelScale("W", PICOWATT_W, f"{self.label.split()[0]} re 1 pW")

    def level_db(self, power: Any) -> Real:
        with np.errstate(divide="ignore"):
            return 10 * np.log10(np.asarray(power) / self.reference_power)


@dataclass(frozen=True, eq=False)
class Provenance:
    config: dict[str, Any]  # resolved: defaults, geometry and calibration are inside
    input_paths: list[str]  # absolute; "-" for standard input, "" for an array
    input_sha256: list[str]
    background_sha256: str  # "" without a background recording
    versions: dict[str, str]
    channels: NDArray[np.int64]  # those that were used, counted from 0
    positions_m: Real  # (M, 3), of those channels
    calibration: Real  # (M,), of those channels
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Result:
    method: str
    grid_kind: str
    scale: LevelScale
    time_s: Real  # (T,), frame centres
    frequency_hz: Real  # (F,), bin or band centres
    band_edges_hz: Real | None  # (F, 2), where bins were summed into bands
    axes: dict[str, Real]  # the grid's axes, in the order of `power`'s
    power: Real  # (T, F, *grid)
    sources: SourceTable
    regions: dict[str, Real]  # each (T, F)
    diagnostics: dict[str, NDArray[Any]]  # each (T, F)
    datasets: dict[str, Dataset]  # the rest, by path: "amplitude", "aperture", "holography/..."
    provenance: Provenance

    @property
    def level_db(self) -> Real:
        """`power` in the decibels that `scale.label` names; -inf where it is zero."""
        return self.scale.level_db(self.power)

    @property
    def amplitude(self) -> NDArray[np.complex128] | None:
        """Complex rms pressure at the reference, shaped as `power`, from a single snapshot."""
        return self.datasets["amplitude"].values if "amplitude" in self.datasets else None

    @property
    def warnings(self) -> list[str]:
        return self.provenance.warnings


def open_unlocked(path: Path) -> h5py.File:
    """For reading, whether another program or this one holds the file open."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError:
        return h5py.File(path, "r")  # HDF5 wants the same locking as xarray's open handle has


def file_kind(path: Path) -> str | None:
    """Which of sparsebeam's own files this is: "result", "spectra", "path", or None."""
    try:
        with open_unlocked(path) as file:
            kind = file.attrs.get("kind")
            return kind if isinstance(kind, str) and "format_version" in file.attrs else None
    except OSError:
        return None


@contextmanager
def open_result(path: str | PathLike[str]) -> Iterator[h5py.File]:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}; check the path.")
    if file_kind(path) != "result":
        raise InputError(f"{path} is not a sparsebeam result; `sparsebeam localize` writes one.")
    with open_unlocked(path) as file:
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later sparsebeam; upgrade to open it.")
        yield file


def load_result(path: str | PathLike[str]) -> Result:
    """Read a whole result file into memory."""
    with open_result(path) as file:
        return read_result(file)


def read_result(file: h5py.File, on_disk: bool = False) -> Result:
    """With `on_disk`, the maps stay HDF5 datasets, to be sliced while the file is open."""

    def read(stored: h5py.Dataset) -> Dataset:
        values = stored if on_disk and stored.ndim > 2 else stored[()]
        if h5py.check_string_dtype(stored.dtype):
            values = stored.asstr()[()].astype(str)
        elif "dtype" in stored.attrs:
            values = values.astype(stored.attrs["dtype"])
        dims = (dim[0].name.rpartition("/")[2] for dim in stored.dims if len(dim))
        return Dataset(values, stored.attrs["units"], tuple(dims))

    stored = {name: each for name, each in file.items() if isinstance(each, h5py.Dataset)}
    for group in ("diagnostics", "holography"):
        stored |= {f"{group}/{name}": each for name, each in file.get(group, {}).items()}
    stored |= {f"regions/{name}": each for name, each in region_datasets(file).items()}
    return assembled(
        file.attrs["method"],
        file.attrs["grid_kind"],
        read_scale(file),
        {path: read(each) for path, each in stored.items()},
        read_sources(file),
        read_provenance(file),
    )


def assembled(
    method: str,
    grid_kind: str,
    scale: LevelScale,
    datasets: dict[str, Dataset],
    sources: SourceTable,
    provenance: Provenance,
) -> Result:
    """`datasets` are by their paths in the file."""
    rest = {
        path: replace(each, dims=tuple(n for n in each.dims if n not in ("time_s", "frequency_hz")))
        for path, each in sorted(datasets.items())
    }

    def group(prefix: str) -> dict[str, Any]:
        paths = [path for path in rest if path.startswith(prefix)]
        return {path.removeprefix(prefix): rest.pop(path).values for path in paths}

    power, edges_hz = rest.pop("power"), group("band_")
    return Result(
        method=method,
        grid_kind=grid_kind,
        scale=scale,
        time_s=rest.pop("time_s").values,
        frequency_hz=rest.pop("frequency_hz").values,
        band_edges_hz=np.c_[edges_hz["lower_hz"], edges_hz["upper_hz"]] if edges_hz else None,
        axes={name: rest.pop(name).values for name in power.dims},
        power=power.values,
        sources=sources,
        regions=group("regions/"),
        diagnostics=group("diagnostics/"),
        datasets=rest,
        provenance=provenance,
    )


def read_scale(file: h5py.File) -> LevelScale:
    attributes = file["power"].attrs
    reference_power = float(attributes["reference_power"])
    return LevelScale(attributes["units"], reference_power, attributes["level_units"])


def region_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    return {each.attrs["long_name"]: each for each in file.get("regions", {}).values()}


def read_sources(file: h5py.File, rows: slice = slice(None)) -> SourceTable:
    group = file["sources"]
    columns = {name: read_rows(group, name, rows) for name in group.attrs["columns"].split()}
    table = np.empty(len(columns["power"]), [(name, each.dtype) for name, each in columns.items()])
    for name, values in columns.items():
        table[name] = values
    return table


def source_pages(file: h5py.File, rows_per_page: int = 4096) -> Iterator[SourceTable]:
    """The source table a piece at a time; an empty one is a single empty page."""
    for start in range(0, max(1, len(file["sources/power"])), rows_per_page):
        yield read_sources(file, slice(start, start + rows_per_page))


def read_provenance(file: h5py.File) -> Provenance:
    group = file["provenance"]
    return Provenance(
        config=json.loads(group["config"][()]),
        input_paths=_texts(group["input_path"]),
        input_sha256=_texts(group["input_sha256"]),
        background_sha256=group["background_sha256"].asstr()[()],
        versions=json.loads(group["versions"][()]),
        channels=group["channel"][()],
        positions_m=group["positions_m"][()],
        calibration=group["calibration"][()],
        warnings=read_warnings(file),
    )


def read_warnings(file: h5py.File) -> list[str]:
    return _texts(file["provenance/warnings"])


def _texts(dataset: h5py.Dataset) -> list[str]:
    return list(dataset.asstr(errors="surrogateescape")[()])
