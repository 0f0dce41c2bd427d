"""Grids from a list of points or a surface mesh."""

import math
from dataclasses import replace

import numpy as np

from sparsebeam_cli.datatypes import Grid, Index, Real
from sparsebeam_cli.errors import InputError

_CANDIDATES = 12
_FARTHEST_NEIGHBOUR = 4.0  # times the spacing there, so that separate parts stay separate
_CHUNK = 10_000


def point_list(points_m: Real, faces: list[list[int]] | None = None) -> Grid:
    """Neighbours are joined by the faces' sides; without faces, by nearness."""
    points_m = np.asarray(points_m, float)
    if faces:
        edges, cell_size = _from_faces(points_m, faces)
    elif len(points_m) > 1:
        edges, cell_size = _from_nearness(points_m)
    else:
        edges, cell_size = np.empty((0, 2), int), np.ones(1)
    coordinates = dict(zip(("x_m", "y_m", "z_m"), points_m.T.copy(), strict=True))
    axes = {"point": np.arange(len(points_m))}
    return Grid("points", axes, coordinates, edges, cell_size / cell_size.mean())  # type: ignore[arg-type]


def coordinate_list(coordinates: dict[str, Real]) -> Grid:
    """Directions, positions, or up to three coordinates of any other kind."""
    count = len(next(iter(coordinates.values())))
    grid = Grid("points", {}, coordinates, np.empty((0, 2), int), np.ones(count))
    ranks = np.array([np.unique(each, return_inverse=True)[1] for each in grid.points.T])
    # A full lattice has its neighbours along the axes, however unequal its steps are.
    is_lattice = not grid.plane_waves and math.prod((ranks.max(axis=1) + 1).tolist()) == count
    joined = point_list(ranks.T * 1.0 if is_lattice else grid.points)
    return replace(joined, coordinates=coordinates)


def _from_faces(points_m: Real, faces: list[list[int]]) -> tuple[Index, Real]:
    sides, cell_size = [], np.zeros(len(points_m))
    for n_corners in {len(face) for face in faces}:
        corners = np.array([face for face in faces if len(face) == n_corners])
        following = np.roll(corners, -1, axis=1)
        sides.append(np.stack([corners.ravel(), following.ravel()], axis=1))
        spokes = points_m[corners] - points_m[corners[:, :1]]
        twice_area = np.cross(spokes, np.roll(spokes, -1, axis=1)).sum(axis=1)
        size = np.linalg.norm(twice_area / 2 if n_corners > 2 else spokes[:, 1], axis=1)
        np.add.at(cell_size, corners, size[:, None] / n_corners)
    # A point on flat slivers only must still be able to hold a source.
    cell_size[cell_size == 0] = cell_size[cell_size > 0].min(initial=cell_size.max() or 1.0)
    return _each_once(np.concatenate(sides)), cell_size


def _from_nearness(points_m: Real) -> tuple[Index, Real]:
    """Gabriel's graph: two points are joined if the sphere between them holds no third.

    On a regular lattice that gives the axis neighbours, as on the other grids.
    """
    from scipy.spatial import KDTree

    count = min(_CANDIDATES, len(points_m) - 1)
    distance_m, near = KDTree(points_m).query(points_m, range(2, count + 2))
    if not distance_m.all():
        point = points_m[distance_m[:, 0].argmin()]
        raise InputError(f"The grid holds the point {point.tolist()} twice; list each point once.")
    joined = np.empty(near.shape, bool)
    dimensions = np.empty(len(points_m))
    for first in range(0, len(points_m), _CHUNK):
        rows = slice(first, first + _CHUNK)
        offsets = points_m[near[rows]] - points_m[rows, None]
        products = offsets @ offsets.mT
        # j lies in or on the sphere from the point to i where offset_j . (offset_j - offset_i) <= 0
        inside = distance_m[rows, None, :] ** 2 * (1 - 1e-6) <= products
        joined[rows] = inside.sum(axis=2) == 1
        spread = np.linalg.eigvalsh(offsets.mT @ offsets)
        dimensions[rows] = (spread > 0.1 * spread[:, -1:]).sum(axis=1)
    spacing_m = distance_m[:, :2].mean(axis=1) if count > 2 else distance_m[:, 0]
    joined &= distance_m <= _FARTHEST_NEIGHBOUR * spacing_m[:, None]
    joined[:, 0] = True
    rows_, columns = np.nonzero(joined)
    reach_m = (distance_m * joined).max(axis=1)
    edges = _each_once(np.stack([rows_, near[rows_, columns]], axis=1))
    return edges, (reach_m / reach_m.mean()) ** round(np.median(dimensions))


def _each_once(pairs: Index) -> Index:
    pairs = np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1).astype(np.int64)
    size = pairs.max(initial=0) + 1
    return np.stack(np.divmod(np.unique(pairs[:, 0] * size + pairs[:, 1]), size), axis=1)
