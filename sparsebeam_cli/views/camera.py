"""A pinhole camera at the centre of the array, and a grid as it sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.recfunctions import append_fields

from sparsebeam_cli.datatypes import Real, unit_vectors
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.results import SourceTable
from sparsebeam_cli.physics.array_shape import array_shape
from sparsebeam_cli.views.space import LENGTHS, Space, cell_edges
from sparsebeam_cli.views.spots import lit_cells

Extent = tuple[float, float, float, float]  # a map's coordinates at left, right, bottom, top

_ANGLES = ("azimuth_deg", "elevation_deg")
_PICTURE = ("right_deg", "up_deg")  # tangents, scaled to be degrees in the picture's middle
_CELLS_ACROSS = 200
_STEPS_PER_EDGE = 16  # a region's straight edge is a curve in the picture


@dataclass(frozen=True, eq=False, kw_only=True)
class CameraSpace(Space):
    """The picture's plane, for a grid of directions."""

    directions: Space
    frame_axes: Real  # (3, 3), by rows: right, up, forward

    @property
    def grid(self) -> Space:
        return self.directions

    def projected(self, azimuth_deg: Real, elevation_deg: Real) -> Real:
        """(2, ...); NaN behind the camera."""
        local = np.inner(self.frame_axes, unit_vectors(azimuth_deg, elevation_deg))
        return np.degrees(local[:2] / np.where(local[2] > 1e-3, local[2], np.nan))

    def placed(self, rows: SourceTable) -> SourceTable:
        rows = self.grid.placed(rows)
        places = self.projected(*(rows[name] for name in _ANGLES))
        return np.asarray(append_fields(rows, _PICTURE, list(places), usemask=False))

    def seen(self, power: Real, sparse_rows: SourceTable | None) -> Real:
        """A sparse map's cells keep their powers; a beam's map is interpolated."""
        from scipy.ndimage import map_coordinates

        if sparse_rows is not None:
            places, powers = lit_cells(self.grid, _ANGLES, power, sparse_rows)
            right, up = self.projected(*places)
            edges = [cell_edges(self.axes[name]) for name in _PICTURE]
            return np.histogram2d(right, up, edges, weights=powers)[0]
        right, up = np.radians(np.meshgrid(*self.axes.values(), indexing="ij"))
        x, y, z = np.tensordot(self.frame_axes.T, [right, up, np.ones_like(up)], 1)
        azimuth_deg, elevation_deg = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        first_deg = self.grid.span(_ANGLES[0])[0]
        angles = (azimuth_deg - first_deg) % 360 + first_deg, elevation_deg
        cells, inside = [], np.ones(up.shape, bool)
        for angle, axis in zip(angles, self.grid.axes.values(), strict=True):
            cells.append((angle - axis[0]) / (axis[1] - axis[0]))
            inside &= (cells[-1] >= -0.5) & (cells[-1] <= len(axis) - 0.5)
        padded = np.pad(power, [(1, 1), (0, 0)], "wrap" if self.grid.wraps else "edge")
        return inside * map_coordinates(padded, [cells[0] + 1, cells[1]], order=1, mode="nearest")

    def outlines(self, names: Sequence[str]) -> dict[str, list[dict[str, Real]]]:
        outlines: dict[str, list[dict[str, Real]]] = {}
        for label, copies in self.grid.outlines(_ANGLES).items():
            outlines[label] = []
            for corners in copies[:1]:
                count = len(corners[_ANGLES[0]])
                along = np.linspace(0, count - 1, _STEPS_PER_EDGE * (count - 1) + 1)
                angles = (np.interp(along, np.arange(count), corners[name]) for name in _ANGLES)
                outlines[label].append(dict(zip(_PICTURE, self.projected(*angles), strict=True)))
        return outlines


def camera_view(
    space: Space, mics_m: Real, fov_deg: float, height_share: float
) -> tuple[Space, Extent]:
    """The space to draw in, and the photo's edges in it. `fov_deg` spans the photo's width."""
    half = np.tan(np.radians(fov_deg / 2)) * np.array([1, height_share])
    if space.names == _ANGLES:
        right, up = np.degrees(half)
        counts = np.maximum(2, np.round(_CELLS_ACROSS * half / half.max()).astype(int))
        centres = {
            name: np.linspace(-end, end, 2 * count + 1)[1::2]
            for name, end, count in zip(_PICTURE, (right, up), counts, strict=True)
        }
        frame_axes = _upright(_facing(space, mics_m))
        view = CameraSpace(centres, regions=space.regions, directions=space, frame_axes=frame_axes)
        return view, (-right, right, -up, up)
    centre_m = mics_m.mean(axis=0)
    across, upward = map(LENGTHS.index, space.names)
    normal = 3 - across - upward
    distance_m = space.fixed[LENGTHS[normal]] - centre_m[normal]
    if abs(distance_m) < 1e-6:
        raise InputError(
            "The array stands in the grid's plane, so its camera sees that edge on; "
            "place the photo with --photo-extent."
        )
    rightwards = _upright(np.sign(distance_m) * np.eye(3)[normal])[0, across]
    right, up = abs(distance_m) * half * [rightwards, 1]
    middle, height = centre_m[[across, upward]]
    return space, (middle - right, middle + right, height - up, height + up)


def _facing(space: Space, mics_m: Real) -> Real:
    """Along a flat array's normal if the grid lies to that side; else at the grid's middle."""
    azimuth_deg, elevation_deg = np.meshgrid(*space.axes.values())
    if space.wraps:
        middle = np.array([0, 0, np.sign(np.round(elevation_deg.mean(), 6))])
    else:
        middle = unit_vectors(azimuth_deg.mean(), elevation_deg.mean())
    shape = array_shape(mics_m)
    normal = shape.principal_axes[2]
    if shape.dimensions == 2 and abs(normal @ middle) > 0.5**0.5:
        return normal * np.sign(normal @ middle)
    return middle if middle.any() else np.array([1.0, 0, 0])


def _upright(forward: Real) -> Real:
    """Up is +z, or +y for a camera that looks along z."""
    right = np.cross(forward, [0, 1, 0] if abs(forward[2]) > 0.99 else [0, 0, 1])
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(right, forward), forward])
