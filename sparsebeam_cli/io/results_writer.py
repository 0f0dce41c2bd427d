"""Write a result file piece by piece, so that a long run needs no more memory than a short one."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from sparsebeam_cli.datatypes import Dataset, Grid
from sparsebeam_cli.io.results import FORMAT_VERSION, LevelScale, Provenance

_ROWS_PER_WRITE = 4096
_UNITS_BY_SUFFIX = {"m": "m", "deg": "degree", "s": "s", "hz": "Hz", "db": "dB"}


def units_in(name: str) -> str:
    """Names carry their units: x_m, azimuth_deg."""
    return _UNITS_BY_SUFFIX.get(name.rpartition("_")[2], "1")


def add_dataset(
    file: h5py.File, path: str, values: ArrayLike, units: str, dims: Sequence[str] = ()
) -> h5py.Dataset:
    """A dataset along the axes at the paths `dims`; text is stored as UTF-8."""
    dtype = h5py.string_dtype() if np.asarray(values).dtype.kind in "OSU" else None
    return _describe(file.create_dataset(path, data=values, dtype=dtype), units, dims)


def add_axis(file: h5py.File, path: str, values: ArrayLike, units: str | None = None) -> None:
    """A dimension scale, which xarray shows as a named coordinate."""
    name = path.rpartition("/")[2]
    add_dataset(file, path, values, units or units_in(name)).make_scale(name)


def add_grid(file: h5py.File, grid: Grid) -> None:
    file.attrs["grid_kind"] = grid.kind
    for name, values in grid.axes.items():
        add_axis(file, name, values)
    if grid.kind == "points":
        for name, values in grid.coordinates.items():
            add_dataset(file, name, values, "m", ["point"])


def _describe(dataset: h5py.Dataset, units: str, dims: Sequence[str]) -> h5py.Dataset:
    dataset.attrs["units"] = units
    for position, path in enumerate(dims):
        h5py.h5ds.attach_scale(dataset.id, h5py.h5d.open(dataset.id, f"/{path}".encode()), position)
    return dataset


def add_provenance(file: h5py.File, provenance: Provenance) -> None:
    def utf8(texts: Sequence[str]) -> Any:
        return np.array([text.encode(errors="surrogateescape") for text in texts], object)

    add_axis(file, "provenance/channel", provenance.channels)
    add_axis(file, "provenance/xyz", np.arange(3))
    add_axis(file, "provenance/input_path", utf8(provenance.input_paths))
    add_axis(file, "provenance/warnings", utf8(provenance.warnings))
    records: list[tuple[str, Any, str, list[str]]] = [
        ("config", json.dumps(provenance.config), "1", []),
        ("versions", json.dumps(provenance.versions), "1", []),
        ("input_sha256", utf8(provenance.input_sha256), "1", ["input_path"]),
        ("background_sha256", provenance.background_sha256, "1", []),
        ("positions_m", provenance.positions_m, "m", ["channel", "xyz"]),
        ("calibration", provenance.calibration, "per stored unit", ["channel"]),
    ]
    for name, values, units, dims in records:
        add_dataset(file, f"provenance/{name}", values, units, [f"provenance/{d}" for d in dims])


class ResultWriter:
    """The caller adds the axes first. Maps and sources follow in any number of pieces."""

    def __init__(self, file: h5py.File, scale: LevelScale, source_columns: Sequence[str]) -> None:
        self._file = file
        self._scale = scale
        self._shape = (len(file["time_s"]), len(file["frequency_hz"]))
        self._maps: dict[str, h5py.Dataset] = {}
        self._columns = source_columns
        self._rows: list[Mapping[str, float]] = []
        self._table: dict[str, h5py.Dataset] = {}

    def write_maps(self, frames: slice, bands: slice, maps: Mapping[str, Dataset]) -> None:
        """Each of `maps` is (frames, bands, ...), by its path in the file."""
        for path, piece in maps.items():
            if path not in self._maps:
                self._maps[path] = self._create_map(path, piece)
            stored = self._maps[path]
            stored[frames, bands] = piece.values.astype(stored.dtype, copy=False)

    def write_sources(self, rows: Sequence[Mapping[str, float]]) -> None:
        self._rows.extend(rows)
        if len(self._rows) >= _ROWS_PER_WRITE:
            self._flush_sources()

    def finish(self, method: str, provenance: Provenance) -> None:
        self._flush_sources()
        self._file["sources"].attrs["columns"] = " ".join(self._columns)
        add_axis(self._file, "sources/row", np.arange(len(self._table["power"])))
        units = {"power": self._scale.power_units, "level_db": self._scale.label}
        for name, column in self._table.items():
            _describe(column, units.get(name, units_in(name)), ["sources/row"])
        self._maps["power"].attrs["reference_power"] = self._scale.reference_power
        self._maps["power"].attrs["level_units"] = self._scale.label
        add_provenance(self._file, provenance)
        # Last, so that a file that was cut off is never taken for a result.
        self._file.attrs.update(method=method, kind="result", format_version=FORMAT_VERSION)

    def _create_map(self, path: str, piece: Dataset) -> h5py.Dataset:
        group, _, name = path.partition("/")
        is_flag = piece.values.dtype == bool
        # A region's name may hold a slash, and HDF5 names cannot.
        escaped = re.sub("%(?=2[5F])", "%25", name).replace("/", "%2F")
        stored = self._file.create_dataset(
            f"{group}/{escaped}" if name else path,
            self._shape + piece.values.shape[2:],
            np.int8 if is_flag else piece.values.dtype,
        )
        if is_flag:
            stored.attrs["dtype"] = "bool"  # the form of a flag that both of xarray's engines read
        if group == "regions":
            stored.attrs["long_name"] = name
        axes = [f"{group}/{dim}" if name else dim for dim in piece.dims]
        return _describe(stored, piece.units, ["time_s", "frequency_hz", *axes])

    def _flush_sources(self) -> None:
        for name in self._columns:
            dtype = np.int64 if name == "id" else np.float64
            values = np.array([row.get(name, np.nan) for row in self._rows], dtype)
            if name in self._table:
                column = self._table[name]
                column.resize(len(column) + len(values), axis=0)
                column[len(column) - len(values) :] = values
            else:
                self._table[name] = self._file.create_dataset(
                    f"sources/{name}", data=values, maxshape=(None,), chunks=(256,)
                )
        self._rows.clear()
