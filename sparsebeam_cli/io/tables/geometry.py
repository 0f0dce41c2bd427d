"""Positions of microphones and of candidate sources, in metres."""

import contextlib
import json
import re
from pathlib import Path

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.formats import file_format
from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.io.tables.acoular_xml import is_xml, pos_attributes, xml_notes
from sparsebeam_cli.io.tables.channel_order import refuse_unless_ascending
from sparsebeam_cli.io.tables.coordinates import Points, coordinates
from sparsebeam_cli.io.tables.lengths import METRES, stated_units, unit_in_name
from sparsebeam_cli.io.tables.meshes import MESH_FORMATS, read_mesh
from sparsebeam_cli.io.tables.numbers import parse_table
from sparsebeam_cli.io.tables.stored_points import stored_points
from sparsebeam_cli.io.tables.text import read_text
from sparsebeam_cli.limits import (
    MAX_CHANNEL_TABLE_BYTES,
    MAX_CHANNELS,
    MAX_GRID_POINTS,
    MAX_TABLE_BYTES,
    refuse_above,
)
from sparsebeam_cli.physics.array_shape import array_shape

_JSON_KEY = re.compile(r"(microphones|mics|positions|points)(_[a-z]+)?", re.IGNORECASE)
_ARRAY_FORMATS = ("NPY", "NPZ", "MAT", "HDF5")
_LEAST_APERTURE_M = 0.005
# Towed and moored arrays really are hundreds of metres long.
_MOST_SPACING_M = {"air": 2.5, "water": 40.0}


def read_geometry(path: Path, units: str | None = None) -> Points:
    """`units` is for a file that does not state its own."""
    points = _listed_points(path, are_channels=True)
    fix = "check the file, or give a list of points as grid.file"
    refuse_above(MAX_CHANNELS, len(points.values), f"microphones in {path}", fix)
    if units and points.unit and METRES[units] != METRES[points.unit]:
        raise InputError(
            f"{path} is in {points.unit} by its own account, but array.units is {units}; "
            "correct one of them."
        )
    return points._replace(unit=points.unit or units)


def read_points(path: Path) -> tuple[Real, list[list[int]] | None]:
    """(N, 3) points, and the corners of each face if the file is a surface mesh."""
    if path.suffix.lower() in MESH_FORMATS:
        points_m, faces = read_mesh(path)
    else:
        points_m, faces = in_metres(_listed_points(path, are_channels=False)), None
    refuse_above(MAX_GRID_POINTS, len(points_m), f"points in {path}", "use a coarser mesh")
    return points_m, faces


def in_metres(points: Points) -> Real:
    return points.values * METRES[points.unit or "m"]


def size_doubt(
    geometry: Points, name: str, fluid: str = "air", wavelength_m: float = 0.0
) -> str | None:
    """A sentence if the size suggests a wrong unit. `wavelength_m` is the shortest in use."""
    shape = array_shape(in_metres(geometry))
    if 0 < shape.aperture_m < _LEAST_APERTURE_M and geometry.unit != "m":
        return (
            f"The array in {name} is only {1000 * shape.aperture_m:.2g} mm across, so its unit "
            "looks wrong; correct that, or if the size is right, give metres and array.units: m."
        )
    if geometry.unit is None and shape.spacing_m > max(_MOST_SPACING_M[fluid], 2 * wavelength_m):
        return (
            f"The array in {name} is {shape.aperture_m:.0f} m across with {shape.spacing_m:.0f} m "
            "between neighbours, so its positions look like millimetres or centimetres; name the "
            "unit in array.units (mm, cm or m) or in the header, as in x_mm."
        )
    return None


def holds_only_a_geometry(path: Path) -> bool:
    """Whether a small file that is named like a recording, such as mics.npy, holds positions."""
    with contextlib.suppress(InputError):
        kind, size = file_format(path), path.stat().st_size
        is_matlab = kind == "HDF5" and path.suffix.lower() == ".mat" and not _has_spectra(path)
        if (kind in ("NPY", "NPZ", "MAT") or is_matlab) and size <= 32 * MAX_CHANNELS:
            return len(read_geometry(path).values) > 1
    return False


def _has_spectra(path: Path) -> bool:
    with reading.open_hdf5(path) as file:
        return "frequency_hz" in file


def _listed_points(path: Path, are_channels: bool) -> Points:
    most_bytes = MAX_CHANNEL_TABLE_BYTES if are_channels else MAX_TABLE_BYTES
    if path.is_file() and (kind := file_format(path)) in _ARRAY_FORMATS:
        return stored_points(path, kind, most_bytes)
    text = read_text(path, most_bytes)
    if is_xml(text):
        values, names = pos_attributes(text, path, ("x", "y", "z"))
        if are_channels:
            refuse_unless_ascending(names, path, "the Name attributes", "remove those")
        return Points(values, _single_unit(stated_units(xml_notes(text)), path))
    if re.match(r"\s*(\{|\[\s*[\[{])", text):
        return _json_points(text, path)
    return coordinates(parse_table(text, path, one_column_likely=False), are_channels)


def _single_unit(units: set[str], path: Path) -> str | None:
    if len(units) > 1:
        raise InputError(f"{path} names several units; keep the one of its positions.")
    return min(units, default=None)


def _json_points(text: str, path: Path) -> Points:
    with contextlib.suppress(ValueError, TypeError, StopIteration, RecursionError, OverflowError):
        content, unit = json.loads(text), None
        if isinstance(content, dict):
            key = next(filter(_JSON_KEY.fullmatch, content))
            stated = [str(content[each]) for each in content if each.lower() in ("unit", "units")]
            content, unit = (
                content[key],
                next(filter(None, map(unit_in_name, [key, *stated])), None),
            )
        values = np.array(content, float)
        if values.shape[1:] in ((2,), (3,)) and np.isfinite(values).all():
            return Points(np.pad(values, ((0, 0), (0, 3 - values.shape[1]))), unit)
    raise InputError(
        f"{path} is not valid JSON with a list of [x, y, z]; "
        'write one, alone or under the key "microphones".'
    )
