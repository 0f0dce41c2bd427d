"""ADMM on the split z = K x, with a penalty of its own for each row."""

import numpy as np
from scipy.linalg import lapack

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.compiled import compiled
from sparsebeam_cli.solvers.envelope import envelope_offsets, factorise, solve_many
from sparsebeam_cli.solvers.products import (
    add_adjoint,
    apply_rows,
    residual_of,
    row_dot,
    row_norms,
)
from sparsebeam_cli.solvers.statement import Rows
from sparsebeam_cli.solvers.subproblem import Subproblem

_RELAXATION = 1.7
# Holds x near its last value where K has a null space, as in pure TV. Much less, and the rounding
# errors of Woodbury's identity keep the gap above 1e-6.
_PROXIMITY = 1e-2


def admm(problem: Subproblem, x: Real, dual: Real, size: float, iterations: int) -> Complex:
    """Improve `x` and `dual` in place; return the residual that balances that dual.

    `size` is the norm that a strong row of x is expected to have.
    """
    transfer, data, rows = problem[:3]
    split = np.empty_like(dual)
    apply_rows(rows, x, split)
    penalties = _penalties(rows, split, len(x), size)
    offsets, factor, gain = quadratic_step(problem, penalties, 2 * problem.ridge + _PROXIMITY)
    state = dual.copy()
    _iterate(transfer, gain, data, rows, offsets, factor, penalties, x, state, dual, iterations)
    dual += state / _RELAXATION
    residual = residual_of(transfer, data, x)
    x[(row_norms(state[: len(x)]) <= 1) & (problem.diagonal > 0)] = 0
    return residual


def quadratic_step(
    problem: Subproblem, stiffness: Real, shift: float
) -> tuple[Index, Real, Complex]:
    """Prepare to solve (2 A^H A + B) x = 2 A^H y + b, where B = shift I + K^T diag(stiffness) K.

    By Woodbury's identity x = B^-1 b + gain^H (y - A B^-1 b). Returns B's factor and the gain.
    """
    offsets = envelope_offsets(problem.rows, len(problem.cells), 1)
    factor = factorise(problem.rows, stiffness, np.zeros((len(stiffness), 1)), shift, offsets)
    gain = np.empty_like(problem.transfer)
    for f in range(len(gain)):
        matrix = problem.transfer[f]
        spread = matrix.T.copy()
        solve_many(offsets, factor, spread.view(float))
        coupling = spread.T @ matrix.conj().T
        coupling.ravel()[:: len(coupling) + 1] += 0.5
        np.matmul(lapack.zgetri(*lapack.zgetrf(coupling)[:2])[0], spread.T, out=gain[f])
    return offsets, factor, gain


@compiled
def _penalties(rows: Rows, split: Real, n_cells: int, size: float) -> Real:
    """Near the curvature of each row's norm, 1 / |z|: rows at zero are held there firmly."""
    starts, _, coefficients = rows
    penalties = np.zeros(len(split), np.float64)
    for p in range(len(split)):
        length = 0.0
        for entry in range(starts[p], starts[p + 1]):
            length += coefficients[entry] ** 2
        floor = (0.1 if p < n_cells else 0.05) * size * np.sqrt(length)
        penalties[p] = 1 / (np.sqrt(row_dot(split, split, p)) + floor) if length > 0 else 1.0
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
    state: Real,
    dual: Real,
    iterations: int,
) -> None:
    """The whole state is dual + penalty z: the dual is its projection on the unit ball."""
    starts, cells, coefficients = rows
    n_rows, width = state.shape
    shrink = np.zeros(n_rows, np.float64)
    force = np.zeros((len(x), width), np.float64)
    for iteration in range(iterations + 1):
        for p in range(n_rows):
            last, rate = 1 - _RELAXATION * (1 - shrink[p]), _RELAXATION * penalties[p]
            if iteration == 0:
                last, rate = 1.0, penalties[p]
            elif iteration == iterations:  # the dual for which x is exactly optimal
                for c in range(width):
                    dual[p, c] = (2 * shrink[p] - 1 - last / _RELAXATION) * state[p, c]
            for entry in range(starts[p], starts[p + 1]):
                cell, coefficient = cells[entry], rate * coefficients[entry]
                for c in range(width):
                    state[p, c] = last * state[p, c] + coefficient * x[cell, c]
                last = 1.0
            squared = row_dot(state, state, p)
            shrink[p] = 1 / np.sqrt(squared) if squared > 1 else 1.0
            for entry in range(starts[p], starts[p + 1]):
                cell, coefficient = cells[entry], (1 - 2 * shrink[p]) * coefficients[entry]
                for c in range(width):
                    force[cell, c] += coefficient * state[p, c]
        if iteration < iterations:
            flat_x, flat_force = x.ravel(), force.ravel()
            for i in range(len(flat_x)):
                flat_x[i], flat_force[i] = _PROXIMITY * flat_x[i] + flat_force[i], 0.0
            solve_many(offsets, factor, x)
            add_adjoint(gain, residual_of(transfer, data, x), 1.0, x)
