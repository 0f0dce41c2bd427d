"""Surface meshes, through meshio."""

import contextlib
import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import opened
from sparsebeam_cli.io.tables.text import read_text
from sparsebeam_cli.limits import MAX_TABLE_BYTES, refuse_above

MESH_FORMATS = {
    **{".stl": "stl", ".obj": "obj", ".ply": "ply", ".off": "off", ".vtk": "vtk", ".vtu": "vtu"},
    **{".msh": "gmsh", ".inp": "abaqus", ".bdf": "nastran", ".nas": "nastran"},
}
_CORNERS = {"line": 2, "triangle": 3, "quad": 4, "polygon": None}
_LOCAL_SYSTEM = "has a local coordinate system"
# What moves nodes from their listed coordinates, and meshio passes over.
_PLACEMENTS = {
    "abaqus": {
        r"^\*instance\b.*(\n(?!\*[^*]).*)*?\n[^*\n]*[1-9]": "moves or turns an instance",
        r"^\*(system.*\n\s*[-+.\d]|nmap|ncopy|node *,.*system *= *[cs])": _LOCAL_SYSTEM,
        r"^\*(node|instance) *[,\n][\s\S]*^\*\1 *[,\n]": "has several parts or instances",
    },
    "nastran": {r"^grdset( *,[^,\n]*, *|[ *]{10,17})0*[1-9]": _LOCAL_SYSTEM},
}


def read_mesh(path: Path) -> tuple[Real, list[list[int]] | None]:
    """(N, 3) corners, and which of them each face has."""
    with opened(path):
        refuse_above(MAX_TABLE_BYTES, path.stat().st_size, f"bytes in {path}", "use a coarser mesh")
    kind = MESH_FORMATS[path.suffix.lower()]
    if kind in _PLACEMENTS:
        text = "\n".join(read_text(path).lower().splitlines())
        for pattern, fault in _PLACEMENTS[kind].items():
            if re.search(pattern, text, re.MULTILINE):
                raise _placement_error(path, fault)
    try:
        mesh = _parsed(path, kind)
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
        raise InputError(
            f"{path} is not a valid {kind.upper()} mesh, or not of a kind that can be read; "
            "export it again, as STL or OBJ."
        )
    if kind == "nastran" and np.any(mesh.point_data.get("nastran:ref", 0)):
        raise _placement_error(path, _LOCAL_SYSTEM)
    points_m = np.pad(points_m, ((0, 0), (0, 3 - points_m.shape[1])))
    cells = [corners for corners in cells if corners.shape[1] > 2] or cells
    if not cells:
        return points_m, None
    return _joined(points_m, cells)


def _parsed(path: Path, kind: str) -> Any:
    import meshio

    source: Any = str(path)
    if kind == "obj":
        # meshio wants one normal and one UV for each corner, where Blender has them by face.
        lines = read_text(path).splitlines()
        source = io.StringIO("\n".join(line for line in lines if re.match(r"\s*[vf]\s", line)))
    # The format's own reader, because meshio.read prints and exits on a faulty file.
    with contextlib.redirect_stderr(io.StringIO()), np.errstate(all="ignore"):
        return getattr(meshio, kind).read(source)


def _placement_error(path: Path, fault: str) -> InputError:
    return InputError(
        f"{path} {fault}, which would put the grid in the wrong place; "
        "export one mesh in global coordinates, or as STL."
    )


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
