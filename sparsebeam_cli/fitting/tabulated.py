"""Wavefronts from a table of transfer functions, which knows none but its own places.

Where neighbours are alike, the fitter may lead a source from cell to cell, and between them its
wavefront is the nearest one's with a term that is linear in level and phase. Its row stays on
the grid.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Grid, Index, Mask, Real
from sparsebeam_cli.fitting.starts import Starts
from sparsebeam_cli.fitting.wavefronts import N_OFFSETS, Sources
from sparsebeam_cli.physics.grids import neighbours, tangents
from sparsebeam_cli.physics.measured import Measured, Table
from sparsebeam_cli.solvers.likelihood.model import Wavefronts
from sparsebeam_cli.solvers.matrices import unit_norm

_STEPS = 10.0  # of the grid, to one unit of an offset
_MOST_CHANGE = 1.0  # nepers from cell to cell; more is the flank of a notch


def sources_for(grid: Grid, starts: Starts, frequency_hz: Real, spread_hz: Real) -> Sources:
    kind = TabulatedSources if isinstance(starts.model, Measured) else Sources
    return kind(grid, starts, frequency_hz, spread_hz)


class _Cell(NamedTuple):
    steps: Real  # (3, 3), to the neighbours along each tangent; zero rows where there is none
    in_steps: Real  # (3, 3), its inverse
    modes: Complex  # (F, n, M)
    gradient: Complex  # (F, M, 3), of the first mode's logarithm, for each step


@dataclass(frozen=True, eq=False)
class TabulatedSources(Sources):
    _cells: dict[int, _Cell] = field(default_factory=dict)

    def __call__(
        self, origins: Index, offsets: Real, bins: Index | slice = slice(None)
    ) -> Wavefronts:
        if not len(origins):
            return super().__call__(origins, offsets, bins)
        cells, aside = self._nearest(origins, offsets[:, :3])
        first, now = self._stacked(origins, bins), self._stacked(cells, bins)
        aside = aside[:, None] @ now.in_steps
        moves = first.steps @ now.in_steps * _STEPS * (abs(aside) < 1)
        columns = now.modes[:, :, 0] * np.exp(np.vecdot(aside.clip(-1, 1)[:, None], now.gradient))
        # The same norm, and no jump in phase from one cell to the next.
        factor = np.linalg.norm(now.modes[:, :, 0], axis=2) / np.linalg.norm(columns, axis=2)
        factor = factor * np.exp(1j * np.angle(np.vecdot(columns, first.modes[:, :, 0])))
        columns, smear = columns * factor[..., None], now.modes[:, :, 1:]
        slopes = np.zeros((*columns.shape, N_OFFSETS), complex)
        slopes[..., :3] = now.gradient @ moves.mT[:, None] * columns[..., None]
        return Wavefronts(*map(np.moveaxis, (columns, slopes, smear), (0, 0, 0), (2, 2, 3)))

    @cached_property
    def along_the_grid(self) -> Mask:
        count = self._cell(self.grid.size // 2).steps.any(axis=1).sum()
        return np.tile(np.arange(N_OFFSETS) < count, (self.grid.size, 1))

    def positions(self, origins: Index, offsets: Real) -> Real:
        """The nearest cell's for the first of the offsets. No error follows from the others."""
        positions_m = np.full(offsets.shape, np.nan)
        if len(origins):
            cells, starts = self._nearest(origins, offsets[:, 0])[0], self.starts
            positions_m[:, 0] = starts.directions[cells] / starts.nearness[cells, None]
        return positions_m + self.starts.centre_m

    @property
    def _table(self) -> Table:
        assert isinstance(self.starts.model, Measured)
        return self.starts.model.table

    def _nearest(self, origins: Index, offsets: Real) -> tuple[Index, Real]:
        """The cells to which (K, 3) offsets lead, and how far beside them."""
        steps = np.array([self._cell(each).steps for each in origins.tolist()])
        points = self.grid.points[origins] + (_STEPS * offsets[:, None] @ steps)[:, 0]
        if self.grid.plane_waves:
            points /= np.linalg.norm(points, axis=1, keepdims=True)
        cells = self._table.nearest(points)
        return cells, points - self.grid.points[cells]

    def _stacked(self, cells: Index, bins: Index | slice) -> _Cell:
        """With the cells as a first axis."""
        steps, in_steps, *by_bin = map(np.array, zip(*map(self._cell, cells.tolist()), strict=True))
        return _Cell(steps, in_steps, *(each[:, bins] for each in by_bin))

    def _cell(self, cell: int) -> _Cell:
        if cell not in self._cells:
            modes = self._table.modes(self.frequency_hz, self.spread_hz, np.array([cell]))[..., 0]
            steps, gradient = np.zeros((3, 3)), np.zeros((*modes[:, 0].shape, 3), complex)
            if self.starts.is_smooth and len(beside := neighbours(self.grid, cell)):
                offsets = self.grid.points[beside] - self.grid.points[cell]
                along = tangents(self.grid, cell)
                steps[: len(along)] = along * abs(along @ offsets.T).max(axis=1, keepdims=True)
                own, others = modes[:, 0, :, None], self._table.columns(self.frequency_hz, beside)
                others *= np.exp(1j * np.angle(others.conj().mT @ own)).mT
                changes = np.log(unit_norm(others) / unit_norm(own))
                changes.real = changes.real.clip(-_MOST_CHANGE, _MOST_CHANGE)
                gradient = changes @ np.linalg.pinv(offsets @ np.linalg.pinv(steps)).T
            self._cells[cell] = _Cell(steps, np.linalg.pinv(steps), modes, gradient)
        return self._cells[cell]
