"""The block-sparse problem by OSQP, as a cross-check.

OSQP knows no cones, so each modulus becomes a polygon, and a longer row's norm a tree of moduli.
Each round adds sides at the phases that the last one found, until the polygons are round enough
where it matters.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.limits import refuse_above
from sparsebeam_cli.solvers.fused.duality_gap import certify
from sparsebeam_cli.solvers.fused.problem import FusedProblem, Solution
from sparsebeam_cli.solvers.fused.products import residual_of, row_norms
from sparsebeam_cli.solvers.fused.working_set import solve
from sparsebeam_cli.solvers.quadratic import solve_quadratic

_FIRST_SIDES = 8
_MOST_ROUNDS = 100
_ROUND_ITERATIONS = 1000
# Of a mean weight over the strongest cell. OSQP's own scaling and rho stall near a gap of 1e-3.
_RHO = 15.0
_MOST_ENTRIES = 3_000_000
_MOST_WORK = 2 * _MOST_ENTRIES  # entries times rounds: a large problem gets few, and is flagged


def solve_polygons(statement: FusedProblem, tolerance: float, start: Solution | None) -> Solution:
    transfer, data, rows, weights, _, _ = statement
    n_bins, _, n_cells = transfer.shape
    width = 2 * n_bins * data.shape[2]
    used = np.flatnonzero(weights)
    entries = 100 * len(used) * (width - 1) + 2 * width * transfer[0].size
    refuse_above(
        _MOST_ENTRIES,
        entries,
        "matrix entries for OSQP",
        "use method.solver: admm, or fewer grid points or snapshots",
    )
    exact = solve(statement, max(tolerance / 100, 1e-10), start)  # for its bound on the minimum
    if not (len(used) and exact.x.any()):
        return exact

    # A polygon has a direction. Turning the data first makes the answer turn with it.
    unit = np.linalg.norm(data) * np.sign(data.flat[abs(data).argmax()])
    values = sparse.kron(sparse.csr_array(rows[::-1])[used], sparse.eye_array(width), "csr")
    scaled = statement._replace(data=data / unit, weights=weights[used] / abs(unit))
    rho, iterations = _RHO * weights[used].mean() / row_norms(exact.x).max(), 0
    for found, steps in islice(
        _rounds(scaled, values, rho), min(_MOST_ROUNDS, _MOST_WORK // entries)
    ):
        iterations += steps
        x = (found.reshape(n_cells, width).view(complex) * unit).view(float)
        x[row_norms(x) < 0.1 * tolerance * row_norms(x).max()] = 0
        residual = residual_of(transfer, data, x)
        objective = certify(statement, x, exact.dual.copy(), residual, residual, False).objective
        gap = max(1 - exact.objective * (1 - exact.gap) / objective, 0)
        if gap <= tolerance:
            break
    return Solution(x, exact.dual, gap, iterations, objective)


def _rounds(statement: FusedProblem, values: Any, rho: float) -> Iterator[tuple[Real, int]]:
    """Ever better x, flattened, with OSQP's iterations. `values` gives the rows' values from x."""
    weights, measured = statement.weights, statement.data.ravel().view(float)
    pairs, moduli = _trees(values, len(weights))
    n_x, n_moduli, n_data = values.shape[1], moduli.shape[0], len(measured)
    # The unknowns are x, the moduli, whose last ones bound whole rows, and the residual.
    curvature = np.repeat([2 * statement.ridge, 0.0, 2.0], [n_x, n_moduli, n_data])
    linear = np.pad(weights, (n_x + n_moduli - len(weights), n_data))
    model = sparse.hstack([_real_model(statement), sparse.csr_array((n_data, n_moduli))])
    owners = np.arange(n_moduli).repeat(_FIRST_SIDES)
    normals = np.exp(2j * np.pi * np.arange(len(owners)) / _FIRST_SIDES)
    start = None
    while True:
        sides = (sparse.diags_array(normals.conj()) @ pairs[owners]).real - moduli[owners]
        found = solve_quadratic(
            sparse.diags_array(curvature),
            linear,
            sparse.block_array([[model, sparse.eye_array(n_data)], [sides, None]]),
            np.append(measured, np.full(len(owners), -np.inf)),
            np.append(measured, np.zeros(len(owners))),
            accuracy=1e-10,
            max_iterations=_ROUND_ITERATIONS,
            start=start,
            rho=rho,
        )
        yield found.x[:n_x], found.iterations
        reached, covered = pairs @ found.x[:-n_data], np.zeros(n_moduli)
        np.maximum.at(covered, owners, (reached[owners] * normals.conj()).real)
        outside = np.flatnonzero(abs(reached) - covered > 1e-8 * abs(reached).max())
        owners, normals = np.append(owners, outside), np.append(normals, np.sign(reached[outside]))
        start = found._replace(multipliers=np.pad(found.multipliers, (0, len(outside))))


def _trees(values: Any, n_rows: int) -> tuple[Any, Any]:
    """From x and the moduli: the two parts of each modulus as a complex number, and itself."""
    width = values.shape[0] // n_rows
    n_moduli = n_rows * (width - 1)
    # Nodes 0 to width - 1 of a row's tree are its values, and node width + k joins 2k and 2k + 1.
    by_node = values[np.arange(n_rows * width).reshape(n_rows, width).T.ravel()]
    nodes = sparse.block_diag([by_node, sparse.eye_array(n_moduli)], "csr")
    joins = np.arange(width - 1)[:, None] * n_rows
    first = (2 * joins + np.arange(n_rows)).ravel()
    return nodes[first] + 1j * nodes[first + n_rows], nodes[-n_moduli:]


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
