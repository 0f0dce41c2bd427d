"""Pure TV has no zeros to skip, but is mostly flat: here each plateau is one unknown."""

import numpy as np
from scipy import sparse

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.solvers.fused.problem import FusedProblem, Solution, Solver
from sparsebeam_cli.solvers.fused.products import row_norms
from sparsebeam_cli.solvers.powers.cuts import components

_FLAT = 1e-2  # of the strongest cell: a smaller step lies within a plateau


def solve_on_plateaus(
    solver: Solver, edges: Index, statement: FusedProblem, tolerance: float, start: Solution | None
) -> Solution:
    """The minimum among the maps that are flat where `start` is. Its dual is that of the plateaus.

    The statement's rows are the cells, without weights, and then the differences along `edges`.
    """
    assert start is not None
    labels = _plateaus(start.x, edges)
    heights = np.bincount(labels) ** -0.5
    basis = sparse.csr_array((heights[labels], (np.arange(len(labels)), labels)))  # orthonormal
    size = len(heights)
    ends = np.sort(labels[edges], axis=1)
    between = ends[:, 0] < ends[:, 1]
    codes, link = np.unique(ends[between] @ [size, 1], return_inverse=True)
    pairs = np.stack(np.divmod(codes, size), axis=1)
    rows = (
        np.append(np.arange(size), size + 2 * np.arange(len(pairs) + 1)).astype(np.uint32),
        np.append(np.arange(size), pairs).astype(np.uint32),
        np.append(heights, heights[pairs] * [-1, 1]),
    )
    weights = np.bincount(size + link, statement.weights[len(labels) :][between], size).astype(
        float
    )
    transfer = np.array([matrix @ basis for matrix in statement.transfer], order="C")
    start = start._replace(x=basis.T @ start.x, dual=np.zeros((len(weights), start.x.shape[1])))
    solution = solver(FusedProblem(transfer, statement.data, rows, weights), tolerance, start)
    return solution._replace(x=basis @ solution.x)


def _plateaus(x: Real, edges: Index) -> Index:
    """Numbered by their last cells, so that a wide one lengthens only its own row of a factor."""
    steps = row_norms(x[edges[:, 0]] - x[edges[:, 1]])
    labels = components(edges[steps <= _FLAT * row_norms(x).max()], len(x))
    last = np.zeros(labels.max() + 1, int)
    np.maximum.at(last, labels, np.arange(len(x)))
    return np.unique(last[labels], return_inverse=True)[1]
