"""Write a result file piece by piece, so that a long run needs no more memory than a short one."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Dataset, Grid
from sparsebeam_cli.io.hdf5.datasets import (
    add_axis,
    add_dataset,
    add_text,
    create,
    describe,
    units_in,
    write_block,
)
from sparsebeam_cli.io.results import FORMAT_VERSION, LevelScale, Provenance

_ROWS_PER_WRITE = 4096


def grid_datasets(grid: Grid) -> dict[str, Dataset]:
    datasets = {name: Dataset(axis.copy(), units_in(name)) for name, axis in grid.axes.items()}
    if grid.kind == "points":
        for name, values in grid.coordinates.items():
            datasets[name] = Dataset(values.copy(), units_in(name), ("point",))
    return datasets


def add_grid(file: h5py.File, grid: Grid) -> None:
    add_text(file.id, "grid_kind", grid.kind)
    add_axes(file, grid_datasets(grid))


def add_axes(file: h5py.File, datasets: Mapping[str, Dataset]) -> None:
    """Those without `dims` are the axes, and come before what lies along them."""
    for path, each in datasets.items():
        if each.dims:
            add_dataset(file, path, each.values, each.units, each.dims)
        else:
            add_axis(file, path, each.values, each.units)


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
    """The caller adds the axes first. Maps and sources follow in any number of pieces.

    A file without `time_s` is that of a stream, and grows with each frame.
    """

    def __init__(self, file: h5py.File, scale: LevelScale, source_columns: Sequence[str]) -> None:
        self._file = file
        self._scale = scale
        self._grows = "time_s" not in file
        if self._grows:
            times = create(file, "time_s", (0,), np.dtype(float), grows=True)
            describe(times, "s", [])
            h5py.h5ds.set_scale(times, b"time_s")
        self._time = file["time_s"].id
        self._shape = (len(file["time_s"]), len(file["frequency_hz"]))
        self._maps: dict[str, h5py.h5d.DatasetID] = {}
        self._columns = source_columns
        self._rows: list[Mapping[str, float]] = []
        self._table: dict[str, h5py.h5d.DatasetID] = {}
        self._n_written = 0

    def write_maps(self, frames: slice, bands: slice, maps: Mapping[str, Dataset]) -> None:
        """Each of `maps` is (frames, bands, ...), by its path in the file."""
        for path, piece in maps.items():
            if path not in self._maps:
                self._maps[path] = self._create_map(path, piece)
            if self._grows:
                self._maps[path].set_extent((frames.stop, *self._maps[path].shape[1:]))
            write_block(self._maps[path], (frames.start or 0, bands.start or 0), piece.values)

    def write_time(self, time_s: float) -> None:
        """Of the frame whose maps are now complete."""
        if self._grows:
            (count,) = self._time.shape
            self._time.set_extent((count + 1,))
            write_block(self._time, (count,), np.array([time_s]))

    def write_sources(self, rows: Sequence[Mapping[str, float]]) -> None:
        self._rows.extend(rows)
        if len(self._rows) >= _ROWS_PER_WRITE:
            self._flush_sources()

    def finish(self, method: str, provenance: Provenance) -> None:
        self._flush_sources()
        if self._grows:  # a frame may have failed half way
            for stored in self._maps.values():
                stored.set_extent(self._time.shape + stored.shape[1:])
        self._file["sources"].attrs["columns"] = " ".join(self._columns)
        add_axis(self._file, "sources/row", np.arange(self._n_written))
        units = {"power": self._scale.power_units, "level_db": self._scale.label}
        units["sound_power_db"] = self._scale.of_sound_power.label
        for name, column in self._table.items():
            describe(column, units.get(name, units_in(name)), ["sources/row"])
        self._file["power"].attrs["reference_power"] = self._scale.reference_power
        add_text(self._maps["power"], "level_units", self._scale.label)
        add_provenance(self._file, provenance)
        # Last, so that a file that was cut off is never taken for a result.
        self._file.attrs.update(method=method, kind="result", format_version=FORMAT_VERSION)

    def _create_map(self, path: str, piece: Dataset) -> h5py.h5d.DatasetID:
        group, _, name = path.partition("/")
        # A region's name may hold a slash, and HDF5 names cannot.
        escaped = re.sub("%(?=2[5F])", "%25", name).replace("/", "%2F")
        stored = create(
            self._file,
            f"{group}/{escaped}" if name else path,
            self._shape + piece.values.shape[2:],
            piece.values.dtype,
            self._grows,
        )
        if group == "regions":
            add_text(stored, "long_name", name)
        axes = [f"{group}/{dim}" if name else dim for dim in piece.dims]
        describe(stored, piece.units, ["time_s", "frequency_hz", *axes])
        return stored

    def _flush_sources(self) -> None:
        shape = (self._n_written + len(self._rows),)
        for name in self._columns:
            dtype = np.int64 if name == "id" else np.float64
            values = np.array([row.get(name, np.nan) for row in self._rows], dtype)
            if name in self._table:
                self._table[name].set_extent(shape)
            else:
                self._table[name] = create(self._file, f"sources/{name}", shape, values.dtype, True)
            write_block(self._table[name], (self._n_written,), values)
        self._n_written += len(self._rows)
        self._rows.clear()
