"""What a file holds, as rows of a name and a text."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.formats import file_format
from sparsebeam_cli.io.hdf5.transfers import holds_transfers, read_transfers
from sparsebeam_cli.io.inputs import Recording, open_input
from sparsebeam_cli.io.results import (
    file_kind,
    open_result,
    read_provenance,
    read_scale,
    region_datasets,
)
from sparsebeam_cli.io.tables.calibration import NotFactorsError, read_calibration
from sparsebeam_cli.io.tables.geometry import (
    holds_only_a_geometry,
    in_metres,
    read_geometry,
    read_points,
    size_doubt,
)
from sparsebeam_cli.io.tables.meshes import MESH_FORMATS
from sparsebeam_cli.limits import MAX_CHANNEL_TABLE_BYTES, MAX_CHANNELS
from sparsebeam_cli.physics.array_shape import array_shape
from sparsebeam_cli.pipeline.gathering import InputRef, gather_one, spooled

Rows = Iterator[tuple[str, str]]

_UNITS = {"Pa": "Pa", "FS": "full scale, uncalibrated", "unit": "unknown, uncalibrated"}


def describe(path: Path, dataset: str | None, sample_rate_hz: float | None) -> Rows:
    kind = file_format(path) if path.is_file() and path.stat().st_size else None
    if kind and path.suffix.lower() in MESH_FORMATS:
        yield from _points(path)
    elif kind == "HDF5" and file_kind(path) == "result":
        yield from _result(path)
    elif kind == "HDF5" and file_kind(path) == "path":
        yield "kind", "solution path; `sparsebeam plot` draws it"
    elif kind == "HDF5" and holds_transfers(path):
        yield from _transfers(path)
    elif kind in ("text", "workbook") or (kind and holds_only_a_geometry(path)):
        yield from _table(path)
    else:
        with spooled(gather_one([path])) as given:
            yield from _input(given, dataset, sample_rate_hz)


def _table(path: Path) -> Rows:
    try:
        geometry = read_geometry(path)
    except InputError as as_geometry:
        yield from _other_table(path, as_geometry)
        return
    yield "kind", "geometry"
    yield "microphones", str(len(geometry.values))
    yield "unit", geometry.unit or "not stated, so taken as m"
    yield from _geometry(in_metres(geometry))
    if doubt := size_doubt(geometry, str(path)):
        yield "warning", doubt


def _other_table(path: Path, as_geometry: InputError) -> Rows:
    if path.stat().st_size > MAX_CHANNEL_TABLE_BYTES:
        raise InputError(
            f"{path} is too large for a geometry or a calibration, and no table is read as a "
            "recording; give a list of points as grid.file, and save samples as WAV or NPY."
        )
    with suppress(InputError):
        if len(read_points(path)[0]) > MAX_CHANNELS:
            yield from _points(path)
            return
    try:
        factors = read_calibration(path)
    except InputError as as_calibration:
        cause = as_calibration if isinstance(as_calibration, NotFactorsError) else as_geometry
        raise InputError(f"Not a recording, a geometry or a calibration: {cause}") from None
    yield "kind", "calibration"
    yield "factors", f"{len(factors)}, from {factors.min():g} to {factors.max():g}"


def _points(path: Path) -> Rows:
    points_m, faces = read_points(path)
    yield "kind", f"{'surface mesh' if faces else 'list of points'}, for grid.file"
    yield "points", str(len(points_m))
    if faces:
        yield "faces", str(len(faces))
    for axis, values_m in zip("xyz", points_m.T, strict=True):
        yield axis, f"{values_m.min():g} to {values_m.max():g} m"


def _transfers(path: Path) -> Rows:
    frequency_hz, transfer, coordinates, _ = read_transfers(path)
    yield "kind", "transfer functions, for a grid of kind: measured"
    yield "microphones", str(transfer.shape[1])
    yield "places", str(transfer.shape[2])
    yield "frequencies", f"{len(frequency_hz)}, from {frequency_hz[0]:g} to {frequency_hz[-1]:g} Hz"
    for name, values in coordinates.items():
        yield name, f"{values.min():g} to {values.max():g}"


def _geometry(positions_m: Real) -> Rows:
    shape = array_shape(positions_m)
    yield "shape", ("point", "line", "plane", "volume")[shape.dimensions]
    yield "aperture", f"{shape.aperture_m:.3f} m"
    yield "spacing", f"{shape.spacing_m:.3f} m (median, to the nearest neighbour)"
    yield "centroid", "({:z.3f}, {:z.3f}, {:z.3f}) m".format(*positions_m.mean(axis=0))


def _input(given: InputRef, dataset: str | None, sample_rate_hz: float | None) -> Rows:
    with open_input(
        given.paths, name=given.name, dataset=dataset, sample_rate_hz=sample_rate_hz
    ) as source:
        stored = source.metadata
        yield "kind", "recording" if isinstance(source, Recording) else "spectra"
        yield "format", stored.format
        yield "channels", str(source.n_channels)
        if isinstance(source, Recording):
            yield "sample rate", f"{source.sample_rate_hz:g} Hz"
            yield "duration", f"{source.duration_s:g} s ({source.n_samples} samples)"
        else:
            yield "frequency_hz", _span(source.frequency_hz)
            yield "snapshots", str(source.n_snapshots)
        if stored.channel_names:
            yield "names", ", ".join(stored.channel_names)
        yield "unit", ", ".join(stored.channel_units) or _UNITS.get(stored.unit, stored.unit)
        if stored.positions_m is not None:
            yield from _geometry(stored.positions_m)
        if stored.sound_speed_m_s:
            yield "sound speed", f"{stored.sound_speed_m_s:g} m/s"
        if stored.mach and any(stored.mach):
            yield "Mach number", "({:g}, {:g}, {:g})".format(*stored.mach)
        yield from (("warning", warning) for warning in stored.warnings)
        yield from (("needs", question.message) for question in stored.questions)


def _result(path: Path) -> Rows:
    with open_result(path) as file:
        record = read_provenance(file)
        yield "kind", f"result, format version {file.attrs['format_version']}"
        yield "method", file.attrs["method"]
        yield "levels", read_scale(file).label
        yield "grid", file.attrs["grid_kind"]
        for dimension in file["power"].dims:
            yield dimension[0].name[1:], _span(dimension[0][()])
        yield "sources", str(len(file["sources/power"]))
        yield from (("region", name) for name in region_datasets(file))
        converged = file["diagnostics/converged"][()]
        yield "converged", f"{np.count_nonzero(converged)} of {converged.size} maps"
    yield "channels", str(len(record.channels))
    for name, digest in zip(record.input_paths, record.input_sha256, strict=True):
        yield "input", f"{name or 'an array'} (SHA-256 {digest})"
    yield "written by", f"sparsebeam {record.versions['sparsebeam']}"
    yield from (("warning", warning) for warning in record.warnings)


def _span(values: Real) -> str:
    if len(values) == 1:
        return f"{values[0]:g}"
    return f"{len(values)} values from {values[0]:g} to {values[-1]:g}"
