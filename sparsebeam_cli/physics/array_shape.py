"""The size and shape of an array."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real

# A towed array bows and a real plate warps; within this share they are still a line and a plane.
_MOST_BEND = 0.05


class ArrayShape(NamedTuple):
    dimensions: int  # 1 for a line, 2 for a plane, 3 for a volume
    principal_axes: Real  # (3, 3), by rows; the array extends most along the first
    aperture_m: float  # the largest distance between two microphones
    spacing_m: float  # the median distance to the nearest neighbour


def array_shape(mics_m: Real) -> ArrayShape:
    centred_m = mics_m - mics_m.mean(axis=0)
    squared_extents, axes = np.linalg.eigh(centred_m.T @ centred_m)
    dimensions = np.count_nonzero(squared_extents > _MOST_BEND**2 * squared_extents[-1])
    distances_m = np.sort(np.linalg.norm(mics_m[:, None] - mics_m, axis=-1), axis=1)
    spacing_m = np.sort(distances_m[:, min(1, len(mics_m) - 1)])[len(mics_m) // 2]
    return ArrayShape(int(dimensions), axes.T[::-1], float(distances_m.max()), float(spacing_m))
