"""Every few cells of a grid that is far finer than the beam, and the way back to all of them."""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.estimators.block_sparse.penalties import (
    Penalties,
    on_differences,
    runs_along_axes,
)
from sparsebeam_cli.solvers.fused.problem import FusedProblem

_FEWEST_CELLS = 8  # along an axis


class CoarseGrid:
    """For the same mus, a smooth map has the same objective here as on the fine grid."""

    def __init__(self, statement: FusedProblem, fine: Penalties, steps: Index) -> None:
        self.fine, grid = fine, fine.grid
        self._kept = [
            np.arange((n - 1) % step // 2, n, step)
            for n, step in zip(grid.shape, steps, strict=True)
        ]
        cells = np.ravel_multi_index(np.ix_(*self._kept), grid.shape).ravel()
        grid = replace(
            grid,
            axes={
                name: grid.axes[name][kept]
                for name, kept in zip(grid.axes, self._kept, strict=True)
            },
            coordinates={name: values[cells] for name, values in grid.coordinates.items()},
            cell_size=grid.cell_size[cells],
        )
        grid = replace(grid, edges=runs_along_axes(grid, 2))
        penalties = on_differences(grid, 1, with_cells=bool(fine.sparsity.any()))
        lengths = steps @ (np.diff(np.unravel_index(grid.edges, grid.shape))[..., 0] != 0)
        self.penalties = replace(penalties, fusion=np.append(np.zeros(grid.size), 1 / lengths))
        self.statement = statement._replace(
            transfer=statement.transfer.take(cells, axis=2),
            rows=penalties.rows,
            weights=penalties.sparsity,
            order=penalties.cell_order,
        )

    def refined(self, x: Real) -> Real:
        """Rows for the fine grid with the same sum, by linear interpolation."""
        x = x.reshape(*map(len, self._kept), -1)
        for axis, (kept, count) in enumerate(zip(self._kept, self.fine.grid.shape, strict=True)):
            period = count if self.fine.grid.wraps and axis == 0 else None
            hats = np.array(
                [np.interp(range(count), kept, one, period=period) for one in np.eye(len(kept))]
            )
            x = np.moveaxis(np.tensordot(hats * len(kept) / count, x, (0, axis)), 0, axis)
        return np.ascontiguousarray(x).reshape(self.fine.grid.size, -1)


def coarse_grid(
    statement: FusedProblem, fine: Penalties, most_contrast: float
) -> CoarseGrid | None:
    """With neighbouring columns at most that far apart. Only for first differences, in 2D or 3D."""
    shape = fine.grid.shape
    if fine.order != 1 or len(shape) < 2 or min(shape) < 2:
        return None
    # Along the lines through the grid's middle, in the highest bin.
    columns = statement.transfer[-1].T.reshape(*shape, -1)
    steps = np.ones(len(shape), int)
    for axis, count in enumerate(shape):
        line = columns[
            tuple(slice(None) if other == axis else n // 2 for other, n in enumerate(shape))
        ]
        contrast = np.median(np.linalg.norm(np.diff(line, axis=0), axis=1))
        steps[axis] = max(1, min(most_contrast / (contrast + 1e-9), count / _FEWEST_CELLS))
    return CoarseGrid(statement, fine, steps) if steps.max() > 1 else None
