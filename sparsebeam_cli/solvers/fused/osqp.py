"""The block-sparse problem by OSQP, as a cross-check.

OSQP knows no cones, so each modulus becomes a polygon, and a longer row's norm a tree of moduli.
That is another problem, and the gap says how far its solution is from this one's minimum.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sparsebeam_cli.limits import refuse_above
from sparsebeam_cli.solvers.fused.duality_gap import certify
from sparsebeam_cli.solvers.fused.problem import FusedProblem, Solution
from sparsebeam_cli.solvers.fused.products import residual_of, row_norms
from sparsebeam_cli.solvers.fused.working_set import solve
from sparsebeam_cli.solvers.quadratic import solve_quadratic

_SIDES = 24
_MOST_ENTRIES = 3_000_000


def solve_polygons(statement: FusedProblem, tolerance: float, start: Solution | None) -> Solution:
    transfer, data, rows, weights, ridge, _ = statement
    n_bins, _, n_cells = transfer.shape
    width = 2 * n_bins * data.shape[2]
    used = np.flatnonzero(weights)
    refuse_above(
        _MOST_ENTRIES,
        4 * _SIDES * len(used) * (width - 1) + 2 * width * transfer[0].size,
        "matrix entries for OSQP",
        "use method.solver: admm, or fewer grid points or snapshots",
    )
    exact = solve(statement, min(tolerance, 1e-6), start)  # for its bound on the minimum
    if not len(used):
        return exact

    # A polygon has a direction. Turning the data first makes the answer turn with it.
    unit = np.linalg.norm(data) * np.sign(data.flat[abs(data).argmax()])
    operator = sparse.csr_array(rows[::-1])[used]
    polygons = _polygons(sparse.kron(operator, sparse.eye_array(width), "csr"), len(used))
    model = _real_model(statement)
    n_data, n_x = model.shape
    n_bounds = polygons.shape[1] - n_x
    # The unknowns are x, the moduli, whose last ones bound whole rows, and the residual.
    constraints = sparse.block_array(
        [
            [polygons, None],
            [
                sparse.hstack([model, sparse.csr_array((n_data, n_bounds))]),
                sparse.eye_array(n_data),
            ],
        ]
    )
    curvature = np.concatenate([np.full(n_x, 2 * ridge), np.zeros(n_bounds), np.full(n_data, 2.0)])
    linear = np.zeros(len(curvature))
    linear[-n_data - len(used) : -n_data] = weights[used] / abs(unit)
    measured = (data / unit).ravel().view(float)
    found = solve_quadratic(
        sparse.diags_array(curvature),
        linear,
        constraints,
        np.concatenate([np.full(polygons.shape[0], -np.inf), measured]),
        np.concatenate([np.zeros(polygons.shape[0]), measured]),
        accuracy=1e-6,
        max_iterations=5000,
    )
    x = (found.x[:n_x].reshape(n_cells, width).view(complex) * unit).view(float)
    x[row_norms(x) < 1e-4 * row_norms(x).max()] = 0
    residual = residual_of(transfer, data, x)
    objective = certify(statement, x, exact.dual.copy(), residual, residual, False).objective
    gap = 1 - exact.objective * (1 - exact.gap) / objective
    return Solution(x, exact.dual, gap, found.iterations, objective)


def _polygons(values: Any, n_rows: int) -> Any:
    """Constraints `<= 0` on x and the moduli; `values` gives each row's real values from x."""
    angles = 2 * np.pi * np.arange(_SIDES) / _SIDES
    normals = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    n_x, width = values.shape[1], values.shape[0] // n_rows
    n_moduli = n_rows * (width - 1)
    # Nodes 0 to width - 1 of a row's tree are its values, and node width + k joins 2k and 2k + 1.
    by_node = values[np.arange(n_rows * width).reshape(n_rows, width).T.ravel()]
    nodes = sparse.block_diag([by_node, sparse.eye_array(n_moduli)], "csr")
    joins = np.arange(width - 1)[:, None] * n_rows
    first = (2 * joins + np.arange(n_rows)).ravel()
    moduli = sparse.eye_array(n_moduli, n_x + n_moduli, k=n_x)
    sides = (cos * nodes[first] + sin * nodes[first + n_rows] - moduli for cos, sin in normals)
    return sparse.vstack(list(sides))


def _real_model(statement: FusedProblem) -> Any:
    """The real matrix that turns x, flattened, into A X, flattened."""
    n_bins, _, rank = statement.data.shape
    blocks = []
    for f, matrix in enumerate(statement.transfer):
        spread = sparse.kron(matrix, sparse.eye_array(rank, n_bins * rank, k=f * rank))
        blocks.append(
            sparse.kron(spread.real, np.eye(2)) + sparse.kron(spread.imag, [[0, -1], [1, 0]])
        )
    return sparse.vstack(blocks)
