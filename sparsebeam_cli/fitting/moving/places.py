"""Where on the grid the moving sources appear."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.fitting.moving.stretches import Passage
from sparsebeam_cli.physics.grids import tangents


class Placed(NamedTuple):
    place_m: Real  # (3,), on the grid
    errors_m: Real  # (3,), standard errors
    cell: int
    inside: bool  # within a step of the grid


def on_the_grid(passage: Passage, place_m: Real, covariance: Real) -> Placed:
    """Where the line of sight meets the grid."""
    grid, sight = passage.scene.grid, passage.sight(place_m)

    def nearest(place_m: Real) -> int:
        return int(np.linalg.norm(grid.points - place_m, axis=1).argmin())

    cell = nearest(place_m)
    along = tangents(grid, cell)
    off = np.eye(3) - along.T @ along
    onto = np.eye(3) - np.outer(sight, sight @ off) / (sight @ off @ sight + 1e-2) * 1.01
    met_m = grid.points[cell] + onto @ (place_m - grid.points[cell])
    cell = nearest(met_m)
    ends_m = grid.points[grid.edges[(grid.edges == cell).any(axis=1)]]
    step_m = np.linalg.norm(ends_m[:, 0] - ends_m[:, 1], axis=1).max(initial=0)
    from_cell_m = met_m - grid.points[cell]
    beside_m, onto = off @ from_cell_m, along.T @ along @ onto
    # Beside a line, what the array cannot tell from it belongs to it.
    inside = np.linalg.norm(from_cell_m - beside_m) <= step_m + 1e-9
    inside &= np.linalg.norm(beside_m) <= passage.beam_m
    errors_m = np.sqrt(abs((onto @ covariance @ onto.T).diagonal()))
    on_m = met_m - beside_m
    if grid.kind == "positions":
        on_m = on_m.clip(grid.points.min(axis=0), grid.points.max(axis=0))
    return Placed(on_m, errors_m, cell, bool(inside))
