"""ADMM on the split z = K x, with a penalty of its own for each row."""

import numpy as np
from scipy.linalg import lapack

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.compiled import compiled
from sparsebeam_cli.solvers.envelope import envelope_offsets, factorise, solve_many
from sparsebeam_cli.solvers.products import (
    add_adjoint,
    add_transposed,
    apply_rows,
    residual_of,
    row_dot,
)
from sparsebeam_cli.solvers.statement import Rows
from sparsebeam_cli.solvers.subproblem import Subproblem

_RELAXATION = 1.7
_PROXIMITY = 1e-6  # holds x near its last value where K has a null space, as in pure TV
T = dict(k1=1.0, k2=1.0, f1=0.1, f2=0.1)


def admm(problem: Subproblem, x: Real, dual: Real, size: float, iterations: int) -> Complex:
    """Improve `x` and `dual` in place; return the residual that balances that dual.

    `size` is the norm that a strong row of x is expected to have.
    """
    transfer, rows = problem.transfer, problem.rows
    split = np.empty_like(dual)
    apply_rows(rows, x, split)
    penalties = _penalties(rows, split, len(x), size, T['k1'], T['k2'], T['f1'], T['f2'])
    offsets, factor, gain = quadratic_step(problem, penalties, 2 * problem.ridge + _PROXIMITY)
    return _iterate(
        transfer, gain, problem.data, rows, offsets, factor, penalties, x, split, dual, iterations
    )


def quadratic_step(problem: Subproblem, stiffness: Real, shift: float) -> tuple[Index, Real, Complex]:
    """Prepare to solve (2 A^H A + B) x = 2 A^H y + b, where B = shift I + K^T diag(stiffness) K.

    By Woodbury's identity x = B^-1 b + gain^H (y - A B^-1 b). Returns B's factor and the gain.
    """
    offsets = envelope_offsets(problem.rows, len(problem.cells), 1)
    factor = factorise(problem.rows, stiffness, np.zeros((len(stiffness), 1)), shift, offsets)
    gain = np.empty_like(problem.transfer)
    for f, matrix in enumerate(problem.transfer):
        spread = matrix.T.copy()
        solve_many(offsets, factor, spread.view(float))
        coupling = spread.T @ matrix.conj().T
        coupling.flat[:: len(coupling) + 1] += 0.5
        gain[f] = lapack.zgetri(*lapack.zgetrf(coupling)[:2])[0] @ spread.T
    return offsets, factor, gain


@compiled
def _penalties(rows: Rows, split: Real, n_cells: int, size: float, k1, k2, f1, f2) -> Real:
    """Near the curvature of each row's norm, 1 / |z|: rows at zero are held there firmly."""
    starts, _, coefficients = rows
    penalties = np.zeros(len(split), np.float64)
    for p in range(len(split)):
        length = 0.0
        for entry in range(starts[p], starts[p + 1]):
            length += coefficients[entry] ** 2
        k, f = (k1, f1) if p < n_cells else (k2, f2)
        floor = f * size * np.sqrt(length)
        penalties[p] = k / (np.sqrt(row_dot(split, split, p)) + floor) if length > 0 else 1.0
    return penalties


@compiled
def _iterate(
    transfer: Complex,
    gain: Complex,
    data: Complex,
    rows: Rows,
    offsets: Index,
    factor: Real,
    penalties: Real,
    x: Real,
    split: Real,
    dual: Real,
    iterations: int,
) -> Complex:
    n_rows, width = dual.shape
    pull, product = np.zeros((n_rows, width), np.float64), np.zeros((n_rows, width), np.float64)
    for p in range(n_rows):
        for c in range(width):
            pull[p, c] = penalties[p] * split[p, c] - dual[p, c]
    for _ in range(iterations):
        for n in range(len(x)):
            for c in range(width):
                x[n, c] *= _PROXIMITY
        add_transposed(rows, pull, x)
        solve_many(offsets, factor, x)
        add_adjoint(gain, residual_of(transfer, data, x), 1.0, x)
        apply_rows(rows, x, product)
        for p in range(n_rows):
            penalty, squared = penalties[p], 0.0
            for c in range(width):
                # The dual that x is optimal for; the relaxed step heads for it and beyond.
                balanced = penalty * product[p, c] - pull[p, c]
                step = _RELAXATION * balanced + (1 - _RELAXATION) * dual[p, c]
                product[p, c] = balanced
                split[p, c] = step + pull[p, c] + dual[p, c]
                squared += split[p, c] ** 2
            kept = 1 / np.sqrt(squared) if squared > 1 else 1.0
            for c in range(width):
                dual[p, c] = kept * split[p, c]
                pull[p, c] = split[p, c] - 2 * dual[p, c]
    residual = residual_of(transfer, data, x)
    for n in range(len(x)):
        if row_dot(split, split, n) <= 1 and rows.coefficients[n] > 0:
            for c in range(width):
                x[n, c] = 0.0
    for p in range(n_rows):
        for c in range(width):
            dual[p, c] = product[p, c]
    return residual
