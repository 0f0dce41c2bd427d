"""Positions of microphones and of candidate sources, in metres."""

import contextlib
import io
import json
import re
from pathlib import Path

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import opened, read_text
from sparsebeam_cli.io.tables.acoular_xml import is_xml, pos_attributes
from sparsebeam_cli.io.tables.coordinates import coordinates_m
from sparsebeam_cli.io.tables.numbers import parse_table
from sparsebeam_cli.limits import MAX_CHANNELS, MAX_GRID_POINTS, MAX_TABLE_BYTES, refuse_above

_JSON_KEYS = ("microphones", "mics", "positions", "positions_m", "points")
_MESH_FORMATS = {
    **{".stl": "stl", ".obj": "obj", ".ply": "ply", ".off": "off", ".vtk": "vtk", ".vtu": "vtu"},
    **{".msh": "gmsh", ".inp": "abaqus", ".bdf": "nastran", ".nas": "nastran"},
}
_CORNERS = {"line": 2, "triangle": 3, "quad": 4, "polygon": None}


def read_positions(path: Path) -> Real:
    """(M, 3), from Acoular XML, a table or JSON."""
    positions_m = _listed_points(path)
    refuse_above(MAX_CHANNELS, len(positions_m), f"microphones in {path}", "check the file")
    return positions_m


def read_points(path: Path) -> tuple[Real, list[list[int]] | None]:
    """(N, 3) points, and the corners of each face if the file is a surface mesh."""
    is_mesh = path.suffix.lower() in _MESH_FORMATS
    points_m, faces = _mesh(path) if is_mesh else (_listed_points(path), None)
    refuse_above(MAX_GRID_POINTS, len(points_m), f"points in {path}", "use a coarser mesh")
    return points_m, faces


def _listed_points(path: Path) -> Real:
    text = read_text(path)
    if is_xml(text):
        return pos_attributes(text, path, ("x", "y", "z"))
    if re.match(r"\s*(\{|\[\s*[\[{])", text):
        return _json_points(text, path)
    return coordinates_m(parse_table(text, path, one_column_likely=False))


def _json_points(text: str, path: Path) -> Real:
    with contextlib.suppress(ValueError, TypeError, StopIteration, RecursionError, OverflowError):
        content = json.loads(text)
        if isinstance(content, dict):
            content = next(value for key, value in content.items() if key.lower() in _JSON_KEYS)
        points_m = np.array(content, float)
        if points_m.shape[1:] in ((2,), (3,)) and np.isfinite(points_m).all():
            return np.pad(points_m, ((0, 0), (0, 3 - points_m.shape[1])))
    raise InputError(
        f"{path} is not valid JSON with a list of [x, y, z]; "
        'write one, alone or under the key "microphones".'
    )


def _mesh(path: Path) -> tuple[Real, list[list[int]] | None]:
    import meshio

    with opened(path):
        refuse_above(MAX_TABLE_BYTES, path.stat().st_size, f"bytes in {path}", "use a coarser mesh")
    kind = _MESH_FORMATS[path.suffix.lower()]
    try:
        # The format's own reader, because meshio.read prints and exits on a faulty file.
        with contextlib.redirect_stderr(io.StringIO()), np.errstate(all="ignore"):
            mesh = getattr(meshio, kind).read(str(path))
        points_m = np.asarray(mesh.points, float)[:, :3]
        cells = [
            np.asarray(block.data)[:, : _CORNERS[shape]]
            for block in mesh.cells
            if (shape := block.type.rstrip("0123456789")) in _CORNERS and len(block.data)
        ]
        valid = all(corners.min() >= 0 and corners.max() < len(points_m) for corners in cells)
    except Exception:  # meshio's readers raise whatever their parsing runs into
        valid = False
    if not (valid and len(points_m) and np.isfinite(points_m).all()):
        raise InputError(f"{path} is not a valid {kind.upper()} mesh; export it again.")
    points_m = np.pad(points_m, ((0, 0), (0, 3 - points_m.shape[1])))
    cells = [corners for corners in cells if corners.shape[1] > 2] or cells
    if not cells:
        return points_m, None
    return _joined(points_m, cells)


def _joined(points_m: Real, cells: list[np.ndarray]) -> tuple[Real, list[list[int]]]:
    """Each corner once, in the file's order: STL repeats it for every face that shares it."""
    used = np.unique(np.concatenate([corners.ravel() for corners in cells]))
    tolerance_m = 1e-7 * np.ptp(points_m, axis=0).max() or 1.0
    places = np.rint((points_m[used] - points_m.min(axis=0)) / tolerance_m)
    _, first, place = np.unique(places, axis=0, return_index=True, return_inverse=True)
    renumbered = np.zeros(len(points_m), int)
    renumbered[used] = np.argsort(np.argsort(first))[place.ravel()]
    faces = [face for corners in cells for face in renumbered[corners].tolist()]
    return points_m[used[np.sort(first)]], faces
