"""Grids of candidate sources, each with its neighbour graph."""

import numpy as np

from sparsebeam_cli.datatypes import Grid, GridKind, Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.array_shape import array_shape

Axis = float | Real  # a fixed value, or the values of a range

_SPANS = 0.3  # neighbours that spread less than this share in a direction do not span it


def positions(x_m: Axis, y_m: Axis, z_m: Axis) -> Grid:
    """Point sources on a line, in a plane or in a volume."""
    return _regular("positions", {"x_m": x_m, "y_m": y_m, "z_m": z_m})


def directions(azimuth_deg: Axis, elevation_deg: Axis = 0.0) -> Grid:
    """Plane waves. A full circle of azimuths wraps around, and holds no direction twice."""
    wraps = False
    if isinstance(azimuth_deg, np.ndarray) and len(azimuth_deg) > 2:
        step_deg = azimuth_deg[1] - azimuth_deg[0]
        azimuth_deg = azimuth_deg[azimuth_deg < azimuth_deg[0] + 360 - 1e-9]
        wraps = bool(azimuth_deg[-1] + step_deg > azimuth_deg[0] + 360 - 1e-9)
    values = {"azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}
    return _regular("directions", values, wraps=wraps)


def broadside(angle_deg: Axis, mics_m: Real) -> Grid:
    """Plane waves on a line array; angles are positive towards the last channel."""
    dimensions, principal_axes, *_ = array_shape(mics_m)
    if dimensions > 1:
        raise InputError(
            "A broadside grid needs microphones on one line, and these are not; "
            "use grid.kind: directions."
        )
    along = principal_axes[0] * np.sign(principal_axes[0] @ (mics_m[-1] - mics_m[0]))
    # The normal in which the array extends least, so that a bow disturbs no phase.
    frame = np.stack([along, principal_axes[2]])
    return _regular("broadside", {"angle_deg": angle_deg}, array_frame=frame)


def _regular(
    kind: GridKind, values: dict[str, Axis], wraps: bool = False, array_frame: Real | None = None
) -> Grid:
    axes = {name: axis for name, axis in values.items() if isinstance(axis, np.ndarray)}
    mesh = np.meshgrid(*(np.asarray(axis, float) for axis in values.values()), indexing="ij")
    coordinates = {name: spread.ravel() for name, spread in zip(values, mesh, strict=True)}
    cell_size = np.ones(mesh[0].size)
    if len(axes.get("elevation_deg", ())) > 1 and "azimuth_deg" in axes:
        half_step_deg = np.diff(axes["elevation_deg"][:2]) / 2
        lower, upper = (
            np.radians(np.clip(coordinates["elevation_deg"] + sign * half_step_deg, -90, 90))
            for sign in (-1, 1)
        )
        cell_size = np.sin(upper) - np.sin(lower)
    edges = _axis_neighbours(mesh[0].shape, wraps)
    return Grid(kind, axes, coordinates, edges, cell_size / cell_size.mean(), wraps, array_frame)


def _axis_neighbours(shape: tuple[int, ...], first_axis_wraps: bool) -> Index:
    index = np.arange(np.prod(shape)).reshape(shape)
    pairs = []
    for axis in range(len(shape)):
        along = np.moveaxis(index, axis, 0)
        pairs.append(np.stack([along[:-1].ravel(), along[1:].ravel()], axis=1))
    if first_axis_wraps:
        pairs.append(np.stack([index[-1].ravel(), index[0].ravel()], axis=1))
    return np.concatenate(pairs)


def neighbours(grid: Grid, cell: int) -> Index:
    return np.asarray(grid.edges[(grid.edges == cell).any(axis=1)].sum(axis=1) - cell)


def tangents(grid: Grid, cell: int) -> Real:
    """(D, 3): the orthogonal unit directions in which `Grid.points` go on from a cell."""
    if grid.kind == "points":
        towards = grid.points[neighbours(grid, cell)] - grid.points[cell]
        if grid.plane_waves:
            towards -= np.outer(towards @ grid.points[cell], grid.points[cell])
        towards /= np.linalg.norm(towards, axis=1, keepdims=True) + 1e-12
        variances, directions = np.linalg.eigh(towards.T @ towards)
        return directions.T[variances > _SPANS**2 * variances[-1]][::-1]
    ranges = [len(grid.axes.get(name, ())) > 1 for name in grid.coordinates]
    if grid.kind == "positions":
        return np.eye(3)[ranges]
    first = np.radians(next(iter(grid.coordinates.values()))[cell])
    if grid.array_frame is not None:
        return np.array([[np.cos(first), -np.sin(first)]])[ranges] @ grid.array_frame
    sideways = np.array([-np.sin(first), np.cos(first), 0])
    return np.array([sideways, np.cross(grid.points[cell], sideways)])[ranges]
