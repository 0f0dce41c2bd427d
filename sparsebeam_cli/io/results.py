"""The result file as Python objects. docs/reference.md gives its layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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

    def maps(dataset: h5py.Dataset) -> Any:
        return dataset if on_disk and dataset.ndim > 2 else dataset[()]

    banded = "band_lower_hz" in file
    named = {"power", "time_s", "frequency_hz", "band_lower_hz", "band_upper_hz"}
    axes = {name: file[name][()] for name in _dims(file["power"])}
    others = {name: file[name] for name in file if name not in named | set(axes)}
    others |= {f"holography/{name}": each for name, each in file.get("holography", {}).items()}
    return Result(
        method=file.attrs["method"],
        grid_kind=file.attrs["grid_kind"],
        scale=read_scale(file),
        time_s=file["time_s"][()],
        frequency_hz=file["frequency_hz"][()],
        band_edges_hz=np.c_[file["band_lower_hz"], file["band_upper_hz"]] if banded else None,
        axes=axes,
        power=maps(file["power"]),
        sources=read_sources(file),
        regions={name: power[()] for name, power in region_datasets(file).items()},
        diagnostics={
            name: each[()].astype(each.attrs.get("dtype", each.dtype))
            for name, each in file["diagnostics"].items()
        },
        datasets={
            name: Dataset(maps(each), each.attrs["units"], _dims(each))
            for name, each in others.items()
            if isinstance(each, h5py.Dataset)
        },
        provenance=read_provenance(file),
    )


def _dims(dataset: h5py.Dataset) -> tuple[str, ...]:
    names = (dim[0].name.rpartition("/")[2] for dim in dataset.dims if len(dim))
    return tuple(name for name in names if name not in ("time_s", "frequency_hz"))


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
