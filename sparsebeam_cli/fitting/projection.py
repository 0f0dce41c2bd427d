"""Where on the grid a fitted source appears: at the place that lies on its line of sight."""

from typing import Any, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Grid, Index, Mask, Real
from sparsebeam_cli.fitting.starts import Starts
from sparsebeam_cli.physics.grids import neighbours, tangents
from sparsebeam_cli.physics.measured import Measured
from sparsebeam_cli.physics.peaks import places_of

_FURTHEST_OFF = 1.2  # the chord of 74 degrees: so far above a circle, a source has no azimuth


class Projected(NamedTuple):
    coordinates: Real  # (K, P, C), the values of `Grid.coordinates`; they may lie past its ends
    bounded: Real  # (K, C), the first of those, within the ends
    cells: Index  # (K,), the nearest
    inside: Mask  # (K,), within a step of the grid
    off: Real  # (K,), how far the source is from that place, relative to its distance


def project(grid: Grid, starts: Starts, origins: Index, positions_m: Real) -> Projected:
    """`positions_m` is (K, P, 3): each source's, and then others close to it."""
    count, shape = len(origins), (positions_m.shape[1], len(grid.coordinates))
    every = Projected(
        np.zeros((count, *shape)),
        np.zeros((count, shape[1])),
        *(np.zeros(count, kind) for kind in (int, bool, float)),
    )
    for index, origin in enumerate(origins.tolist()):
        for values, value in zip(
            every, _one(grid, starts, origin, positions_m[index]), strict=True
        ):
            values[index] = value
    return every


def _one(grid: Grid, starts: Starts, origin: int, positions_m: Real) -> tuple[Any, ...]:
    if isinstance(starts.model, Measured):  # its sources are on the grid
        cell = starts.model.at_positions(positions_m[:1]).cells[0]
        place = places_of(grid, cell)
        return place + 0 * positions_m[:, :1], place, cell, True, 0.0
    sights = positions_m - starts.centre_m
    if grid.plane_waves:
        sights = sights / np.linalg.norm(sights, axis=1, keepdims=True)
    # A flat or straight array hears a source as it does its mirror image.
    normal = starts.shape.principal_axes[2]
    images = [sights, sights - 2 * np.outer(sights @ normal, normal)][
        : 1 + (starts.shape.dimensions < 3)
    ]
    if starts.shape.dimensions == 1:
        along = starts.shape.principal_axes[0]
        images = [sights, 2 * np.outer(sights @ along, along) - sights]
        images.sort(key=lambda each: -each[0] @ starts.directions[origin])
    onto = _directions if grid.plane_waves else _positions
    options = [(*onto(grid, starts, each, origin), each[0]) for each in images]
    coordinates, misses, sight = min(options, key=lambda option: max(option[1], 1))
    bounded = _bounded(grid, coordinates[0])
    point = grid.points_at(dict(zip(grid.coordinates, bounded, strict=True)))
    cell = np.vecdot(grid.points - point, grid.points - point).argmin()
    towards = point if grid.plane_waves else point - starts.centre_m
    off = np.linalg.norm(sight - towards) / (np.vecdot(sight, sight) * (towards @ towards)) ** 0.25
    return (
        coordinates,
        bounded,
        cell,
        misses <= 1 and not (grid.plane_waves and off > _FURTHEST_OFF),
        off,
    )


def _directions(grid: Grid, starts: Starts, sights: Real, origin: int) -> tuple[Real, float]:
    """The coordinates, and by how many steps they miss the grid. A fixed elevation misses none."""
    if grid.array_frame is not None:
        coordinates = np.degrees(np.arcsin((sights @ grid.array_frame[0]).clip(-1, 1)))[:, None]
    else:
        middle_deg = (
            grid.coordinates["azimuth_deg"].min() + grid.coordinates["azimuth_deg"].max()
        ) / 2
        azimuth_deg = np.degrees(np.arctan2(sights[:, 1], sights[:, 0]))
        first_deg = (azimuth_deg[0] - middle_deg + 180) % 360 - 180 + middle_deg
        azimuth_deg = first_deg + (azimuth_deg - azimuth_deg[0] + 180) % 360 - 180
        coordinates = np.c_[azimuth_deg, np.degrees(np.arcsin(sights[:, 2].clip(-1, 1)))]
    return coordinates, _steps_past_the_ends(grid, coordinates[0])


def _positions(grid: Grid, starts: Starts, sights_m: Real, origin: int) -> tuple[Real, float]:
    offsets_m = grid.points - starts.centre_m
    cell = max(int(starts.cells[origin]), 0)
    if grid.kind == "points":
        ranges_m = np.linalg.norm(offsets_m, axis=1)
        scale = ranges_m[cell] / np.linalg.norm(sights_m[0]) if starts.cells[origin] >= 0 else 1
        cell = int(np.linalg.norm(offsets_m - scale * sights_m[0], axis=1).argmin())
    along = tangents(grid, cell)
    off = np.eye(3) - along.T @ along
    # The multiple of the line of sight that comes nearest; 1 where the grid holds the whole line.
    damping = 1e-9 * np.vecdot(sights_m, sights_m)
    multiples = (sights_m @ off @ offsets_m[cell] + damping) / (
        np.vecdot(sights_m @ off, sights_m) + damping
    )
    from_cell_m = multiples.clip(min=0)[:, None] * sights_m - offsets_m[cell]
    coordinates = grid.points[cell] + from_cell_m - from_cell_m @ off
    # Beside a line, what the array cannot tell from it belongs to it.
    beside = (
        np.linalg.norm(from_cell_m[0] @ off) / np.linalg.norm(offsets_m[cell]) / starts.beam_rad
    )
    if grid.kind == "points":
        steps_m = grid.points[neighbours(grid, cell)] - grid.points[cell]
        step_m = np.linalg.norm(steps_m, axis=1).max(initial=1e-9)
        return coordinates, max(beside, np.linalg.norm(coordinates[0] - grid.points[cell]) / step_m)
    return coordinates, max(beside, _steps_past_the_ends(grid, coordinates[0]))


def _steps_past_the_ends(grid: Grid, coordinates: Real) -> float:
    excess = dict(
        zip(grid.coordinates, abs(coordinates - _bounded(grid, coordinates)), strict=True)
    )
    return max(
        (
            excess[name] / (axis[1] - axis[0])
            for name, axis in grid.axes.items()
            if len(axis) > 1 and not (grid.wraps and name == "azimuth_deg")
        ),
        default=0,
    )


def _bounded(grid: Grid, coordinates: Real) -> Real:
    if grid.kind == "points":
        return coordinates
    lower, upper = np.array([(each[0], each[-1]) for each in grid.coordinates.values()]).T
    if grid.wraps:
        return np.array(
            [(coordinates[0] - lower[0]) % 360 + lower[0], coordinates[1].clip(lower[1], upper[1])]
        )
    return coordinates.clip(lower, upper)
