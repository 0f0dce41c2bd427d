"""The operator K of each prior: a diagonal, then differences over the grid or a user's matrix."""

from dataclasses import dataclass
from functools import cached_property, reduce
from math import comb
from typing import Any

import numpy as np

from sparsebeam_cli.datatypes import Complex, Grid, Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.solvers.fused.problem import Rows, beam_power


@dataclass(frozen=True, eq=False)
class Penalties:
    """K = [I; D]. `sparsity` and `fusion` weight its rows, (P,), before mu_1 and mu_tv do."""

    grid: Grid
    rows: Rows
    sparsity: Real
    fusion: Real
    order: int = 0  # of the differences in D; 0 if it holds none

    @cached_property
    def cell_order(self) -> Index | None:
        """An order of the cells in which neighbours lie close, if the grid's own is not one."""
        grid = self.grid
        if len(self.sparsity) == grid.size:
            return None
        if grid.kind == "points":
            from scipy.sparse.csgraph import reverse_cuthill_mckee

            graph = self._matrix.T @ self._matrix
            return reverse_cuthill_mckee(graph.tocsr(), symmetric_mode=True).astype(np.int64)
        longest_first = np.argsort([-length for length in grid.shape], kind="stable")
        if (np.diff(longest_first) > 0).all():
            return None
        return np.arange(grid.size).reshape(grid.shape).transpose(longest_first).ravel()

    def full_scale(self, transfer: Complex, data: Complex) -> float:
        """A mu from which every penalised row is zero: the least one, unless D has loops."""
        size = self.grid.size
        if self.sparsity[:size].any():
            weighted = self.sparsity[:size] > 0
            if not weighted.all():
                data = _unexplained(transfer[..., ~weighted], data)
            pull = np.sqrt(beam_power(transfer, data))
            return 2 * float((pull[weighted] / self.sparsity[:size][weighted]).max())
        n_rows = len(self.sparsity) - size
        if n_rows == 0:
            return 0.0
        pull = 2 * transfer.conj().mT @ _unexplained(transfer @ self._null_space, data)
        pull = pull.swapaxes(0, 1).reshape(size, -1).view(float)
        factor, kept = self._least_flow
        flow = factor.solve(np.vstack([np.zeros((n_rows, pull.shape[1])), pull[kept]]))
        return float(np.linalg.norm(flow[:n_rows], axis=1).max())

    @cached_property
    def _matrix(self) -> Any:
        from scipy import sparse

        starts, cells, coefficients = self.rows
        shape = (len(starts) - 1, self.grid.size)
        return sparse.csr_array((coefficients, cells, starts), shape)[self.grid.size :]

    @cached_property
    def _null_space(self) -> Real:
        """The maps that D does not penalise, (N, any)."""
        from scipy.linalg import null_space
        from scipy.sparse.csgraph import connected_components

        grid = self.grid
        if self.order == 0:
            return null_space(self._matrix.toarray())
        if grid.kind == "points":
            count, labels = connected_components(self._matrix.T @ self._matrix)
            return np.eye(count)[labels]
        degrees = [min(self.order, length) - 1 for length in grid.shape]
        if grid.wraps:
            degrees[0] = 0
        polynomials = (
            np.polynomial.legendre.legvander(np.linspace(-1, 1, length), degree)
            for length, degree in zip(grid.shape, degrees, strict=True)
        )
        return reduce(np.kron, polynomials)

    @cached_property
    def _least_flow(self) -> tuple[Any, Index]:
        """Factors the least v with D^T v = g, less the equations that the others imply."""
        from scipy import linalg, sparse
        from scipy.sparse.linalg import splu

        free = self._null_space
        implied = (
            linalg.qr(free.T, mode="r", pivoting=True)[1][: free.shape[1]] if free.size else []
        )
        kept = np.setdiff1d(np.arange(self.grid.size), implied)
        matrix = self._matrix[:, kept]
        blocks = [[sparse.eye_array(matrix.shape[0]), matrix], [matrix.T, None]]
        return splu(sparse.block_array(blocks, format="csc")), kept


def _unexplained(columns: Complex, data: Complex) -> Complex:
    return data - columns @ (np.linalg.pinv(columns, rcond=1e-10) @ data)


def on_cells(grid: Grid, weights: list[float] | list[list[float]] | None = None) -> Penalties:
    """The L1 term: of the cells, each with its weight, or of the rows of a matrix."""
    size = grid.size
    if weights is None:
        return Penalties(grid, _below_diagonal(size), np.ones(size), np.zeros(size))
    if len({np.size(row) for row in weights}) > 1:
        raise InputError("The rows of method.weights differ in length; give each the same number.")
    table = np.array(weights, float)
    if table.shape in ((size,), (size, 1), (1, size), grid.shape):
        if table.min() < 0:
            raise InputError("method.weights has a negative weight; give weights of 0 or more.")
        return Penalties(grid, _below_diagonal(size), table.ravel(), np.zeros(size))
    if table.ndim != 2 or table.shape[1] != size:
        raise InputError(
            f"method.weights is {' x '.join(map(str, table.shape))} for {size} grid points; "
            f"give one weight for each point, or a matrix with {size} columns."
        )
    counts = np.count_nonzero(table, axis=1)
    diagonal = abs(table[counts == 1]).sum(axis=0)
    table = table[counts > 1]
    rows = _below_diagonal(size, counts[counts > 1], table.nonzero()[1], table[table != 0])
    sparsity = np.concatenate([diagonal, np.ones(len(table))])
    return Penalties(grid, rows, sparsity, np.zeros_like(sparsity))


def on_differences(grid: Grid, order: int, with_cells: bool) -> Penalties:
    """The TV term, on differences of the given order, and the plain L1 term if `with_cells`."""
    if grid.kind == "points" and order > 1:
        rows = _below_diagonal(grid.size, *_graph_differences(grid, order))
    else:
        runs = grid.edges if order == 1 else runs_along_axes(grid, order + 1)
        stencil = [(-1.0) ** (order - k) * comb(order, k) for k in range(order + 1)]
        counts = np.full(len(runs), order + 1)
        rows = _below_diagonal(grid.size, counts, runs.ravel(), np.tile(stencil, len(runs)))
    fusion = (np.arange(len(rows[0]) - 1) >= grid.size).astype(float)
    return Penalties(grid, rows, (1 - fusion) * with_cells, fusion, order)


def runs_along_axes(grid: Grid, length: int) -> Index:
    """Every `length` successive cells along an axis, (any, length)."""
    index = np.arange(grid.size).reshape(grid.shape)
    runs = [np.empty((0, length), int)]
    for axis, count in enumerate(grid.shape):
        if count >= length:
            firsts = np.arange(count if grid.wraps and axis == 0 else count - length + 1)
            steps = (firsts[:, None] + np.arange(length)) % count
            runs.append(np.moveaxis(index, axis, -1)[..., steps].reshape(-1, length))
    return np.concatenate(runs)


def _graph_differences(grid: Grid, order: int) -> tuple[Index, Index, Real]:
    """Without axes, differences alternate between the edges and the points: D, D^T D, D D^T D."""
    first = on_differences(grid, 1, with_cells=False)._matrix
    matrix = first
    for step in range(1, order):
        matrix = (first.T if step % 2 else first) @ matrix
    matrix = matrix.tocsr()
    matrix.eliminate_zeros()
    return np.diff(matrix.indptr), matrix.indices, matrix.data


def _below_diagonal(size: int, counts: Any = (), cells: Any = (), coefficients: Any = ()) -> Rows:
    starts = np.concatenate([[0], np.ones(size), counts]).cumsum().astype(np.uint32)
    return (
        starts,
        np.concatenate([np.arange(size), cells]).astype(np.uint32),
        np.concatenate([np.ones(size), coefficients]),
    )
