"""Where the search starts, and what is expected of a source that starts there."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.fitting.moving.separation import Emitter
from sparsebeam_cli.fitting.moving.stretches import Passage
from sparsebeam_cli.fitting.starts import starts_for
from sparsebeam_cli.physics.grids import tangents
from sparsebeam_cli.physics.motion import carried

_SPACING = 0.37  # beams, at which a source keeps three quarters of its output at some candidate
_OFF_THE_GRID = 0.1  # of its distance: the standard deviation of a source's depth


class Candidates(NamedTuple):
    kinds: list[tuple[bool, Real]]  # whether they move, and their (N, 3) places
    n_beams: float  # on the grid


def candidates_for(passage: Passage) -> Candidates:
    """Those that move cover the grid and as much again around it; the others all directions."""
    scene, top_hz = passage.scene, passage.bins[-1] * passage.bin_width_hz
    points_m, spacing_m = scene.grid.points, min(_SPACING * passage.beam_m, passage.range_m / 8)
    around_m = _thinned(2 * points_m - scene.middle_m, spacing_m)
    machs = np.linalg.norm(carried(passage.survey.machs, around_m), axis=2).max(axis=0)
    moving_m = _thinned(np.r_[points_m, around_m[machs < 1.01 * passage.survey.mach]], spacing_m)
    standing_m = starts_for(scene.grid, scene.model, top_hz).model.points
    n_beams = len(_thinned(points_m, passage.beam_m))
    return Candidates([(True, moving_m), (False, standing_m)], n_beams)


def _thinned(points_m: Real, spacing_m: float) -> Real:
    """In each box of that size, the point that is nearest to its centre."""
    scaled = (points_m - points_m[0]) / spacing_m
    boxes = np.rint(scaled)
    order = np.linalg.norm(scaled - boxes, axis=1).argsort(kind="stable")
    numbers = boxes[order].astype(np.int64) @ 2 ** (21 * np.arange(3))
    return points_m[order[np.unique(numbers, return_index=True)[1]]]


def emitter_at(passage: Passage, place_m: Real, moves: bool) -> Emitter:
    """It may go anywhere, but if it moves it is likely to stay near the grid's surface."""
    scene, precision = passage.scene, np.eye(6)
    range_m = np.linalg.norm(place_m - scene.centre_m)
    if moves:
        range_m = scene.ranges_m(passage.survey.poses, place_m[None]).min()
        along = tangents(
            scene.grid, int(np.linalg.norm(scene.grid.points - place_m, axis=1).argmin())
        )
        precision[:3, :3] += (np.eye(3) - along.T @ along) / _OFF_THE_GRID**2
    start, scales = np.r_[place_m, 0, 0, 0], np.repeat([range_m, 1.0], 3)
    return Emitter(start, moves, start, precision / np.outer(scales, scales), scales)
