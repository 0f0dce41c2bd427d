"""Which neighbouring cells lie along a map's contours, and so probably share its value."""

import numpy as np
from scipy import sparse

from sparsebeam_cli.datatypes import Grid, Real

_CONTOUR = 0.12  # at this relative change per cell an edge counts a quarter as a contour
_SMOOTHINGS = 14  # a direction is judged over about two cells to each side


class Contours:
    """A grid's edges and its cells' diagonals: axis neighbours alone favour upright boxes."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        adjacent = sparse.csr_array(
            (np.ones(len(grid.edges)), tuple(grid.edges.T)), shape=(grid.size, grid.size)
        )
        adjacent = adjacent + adjacent.T
        ways = adjacent @ adjacent
        # Opposite corners of a square are no neighbours, but have two in common.
        corners = sparse.triu(ways - ways * adjacent, 1).tocoo()
        diagonals = np.stack([corners.row, corners.col], axis=1)[corners.data >= 2]
        self.edges = np.concatenate([grid.edges, diagonals])
        self.nearness = np.concatenate([np.ones(len(grid.edges)), np.full(len(diagonals), 0.7)])
        self._n_sides = len(grid.edges)
        offsets = np.subtract(*grid.points[self.edges.T])
        self._directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True).clip(min=1e-12)
        with_self = adjacent + 2 * sparse.eye_array(grid.size)
        self._mean = sparse.diags_array(1 / with_self.sum(axis=1)) @ with_self

    def along(self, power: Real) -> Real:
        """For each edge, from 1 where the map is locally level in its direction to 0 across it."""
        sides = self.edges[: self._n_sides]
        changes = np.subtract(*power[sides.T])[:, None] * self._directions[: self._n_sides]
        gradient = np.zeros((len(power), 3))
        for ends in sides.T:
            np.add.at(gradient, ends, changes / 2)
        # The structure tensor: unlike the gradient, it does not cancel on the crest of a ridge.
        local = np.column_stack(
            [np.einsum("ni,nj->nij", gradient, gradient).reshape(-1, 9), power**2]
        )
        for _ in range(_SMOOTHINGS):
            local = self._mean @ local
        local = local[self.edges[:, 0]] + local[self.edges[:, 1]]
        tensor = local[:, :9].reshape(-1, 3, 3)
        change = np.einsum("ei,eij,ej->e", self._directions, tensor, self._directions).clip(min=0)
        level = _CONTOUR**2 * (local[:, 9] + 1e-8 * power.max() ** 2) + 1e-300
        return (level / (level + change)) ** 2
