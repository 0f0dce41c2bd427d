"""A user's own transfer matrices, which know neither places nor frequencies."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sparsebeam_cli.datatypes import Complex, Grid, Index, Real
from sparsebeam_cli.physics.grids import positions
from sparsebeam_cli.physics.measured import NO_PLACE_M, Measured, Table
from sparsebeam_cli.physics.medium import AIR

_LEAST = 1e-15  # of a column's rms: some methods divide by an entry


@dataclass(frozen=True, eq=False)
class _Matrices(Table):
    """The "frequency" f stands for the f-th matrix, whose columns keep their phases."""

    def columns(self, frequency_hz: Real, cells: Index) -> Complex:
        rows = np.rint(frequency_hz).astype(int).clip(1, len(self.transfer)) - 1
        return self.transfer.take(cells, axis=2)[rows]

    interpolated = columns

    def modes(self, frequency_hz: Real, spread_hz: Real, cells: Index) -> Complex:
        return self.columns(frequency_hz, cells)[:, None]


def matrix_model(columns: Complex, grid: Grid) -> Measured:
    """For (F, M, N) columns with a mean square of 1, at the frequencies 1 to F."""
    n_bins, n_mics, _ = columns.shape
    mics_m = np.outer(np.arange(n_mics, dtype=float), [0, 0, NO_PLACE_M])
    place = grid.points, False, mics_m, np.zeros(3), AIR
    table = _Matrices(np.arange(n_bins) + 1.0, np.where(columns, columns, _LEAST), *place, 0.0)
    return Measured(table, np.arange(grid.size))


def column_grid(count: int, edges: Index | None) -> Grid:
    """A chain, or the lattice that the `edges` form; else points with those neighbours."""
    chain = _lattice([count])
    if edges is None:
        return chain
    edges = np.unique(np.sort(edges, axis=1), axis=0)
    strides = [*np.unique(edges[:, 1] - edges[:, 0]).tolist(), count]
    shape = [outer // inner for inner, outer in pairwise(strides)][::-1]
    if 1 <= len(shape) <= 3 and math.prod(shape) == count:
        lattice = _lattice(shape)
        if np.array_equal(np.unique(lattice.edges, axis=0), edges):
            return lattice
    return replace(chain, kind="points", axes={"point": np.arange(count, dtype=float)}, edges=edges)


def _lattice(shape: list[int]) -> Grid:
    x, y, z = [np.arange(length) + 1.0 for length in shape] + [1.0] * (3 - len(shape))
    return positions(x, y, z)
