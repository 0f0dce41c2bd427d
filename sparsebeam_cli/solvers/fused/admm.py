"""ADMM on the split z = K x, with a penalty of its own for each row."""

import numpy as np
from scipy.linalg import blas, lapack

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.fused.compiled import compiled
from sparsebeam_cli.solvers.fused.envelope import (
    backward_many,
    envelope_offsets,
    factorise,
    forward_many,
    solve_many,
)
from sparsebeam_cli.solvers.fused.problem import Rows, identity
from sparsebeam_cli.solvers.fused.products import (
    add_adjoint,
    product_norms,
    residual_of,
    row_dot,
    times,
)
from sparsebeam_cli.solvers.fused.subproblem import Subproblem

_RELAXATION = 1.7
# Holds x near its last value where K has a null space, as in pure TV. Much less, and the rounding
# errors of Woodbury's identity keep the gap above 1e-6.
_PROXIMITY = 1e-2


def admm(problem: Subproblem, x: Real, dual: Real, size: float, iterations: int) -> Complex:
    """Improve `x` and `dual` in place; return the residual that balances that dual.

    `size` is the norm that a strong row of x is expected to have.
    """
    transfer, data, rows = problem[:3]
    penalties = _penalties(rows, product_norms(rows, x), dual, len(x), size)
    step = quadratic_step(problem, penalties, 2 * problem.ridge + _PROXIMITY)
    state = dual.copy()
    _iterate(transfer, data, rows, *step, penalties, x, state, dual, iterations)
    residual = residual_of(transfer, data, x)
    _conclude(problem.diagonal, state, x, dual)
    return residual


def quadratic_step(
    problem: Subproblem, stiffness: Real, shift: float
) -> tuple[Index, Real, Complex, Complex]:
    """Prepare to solve (2 A^H A + B) x = 2 A^H y + b, where B = shift I + K^T diag(stiffness) K.

    By Woodbury's identity x = B^-1 b + spread^H mixer (y - A B^-1 b), with spread = A B^-1 and
    mixer = (A B^-1 A^H + I / 2)^-1. Returns B's offsets and factor, and those two.
    """
    offsets = envelope_offsets(problem.rows, len(problem.cells), 1)
    factor = factorise(problem.rows, stiffness, np.zeros((len(stiffness), 1)), shift, offsets)
    n_bins, n_mics, _ = problem.transfer.shape
    spread, mixer = np.empty_like(problem.transfer), np.empty((n_bins, n_mics, n_mics), complex)
    columns = np.empty((len(problem.cells), n_mics), complex)
    for f in range(n_bins):
        forward_many(offsets, factor, problem.transfer[f].T.copy().view(float), columns.view(float))
        coupling = blas.zherk(1.0, columns.T, 0.5, identity(n_mics, complex), 0, 1)
        root = lapack.ztrtri(lapack.zpotrf(coupling, 1, 1, 1)[0], 1, 0, 1)[0]
        np.matmul(root.conj().T, root, out=mixer[f])
        backward_many(offsets, factor, columns.view(float))
        spread[f] = columns.T
    return offsets, factor, spread, mixer


@compiled
def _penalties(rows: Rows, norms: Real, dual: Real, n_cells: int, size: float) -> Real:
    """Near the curvature of each row's norm, 1 / |z|: rows at zero are held there firmly.

    A row whose dual has room to spare will stay zero, and is held the more firmly.
    """
    starts, _, coefficients = rows
    penalties = np.zeros(len(norms), np.float64)
    for p in range(len(norms)):
        length = 0.0
        for entry in range(starts[p], starts[p + 1]):
            length += coefficients[entry] ** 2
        load = np.sqrt(row_dot(dual, dual, p))
        room = 1 - load if 0 < load < 1 else 0.0
        floor = (0.1 if p < n_cells else 0.025) * size * np.sqrt(length) / (1 + 20 * room)
        penalties[p] = 0.5 / (norms[p] + floor) if length > 0 else 1.0
    return penalties


@compiled
def _iterate(
    transfer: Complex,
    data: Complex,
    rows: Rows,
    offsets: Index,
    factor: Real,
    spread: Complex,
    mixer: Complex,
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
    flat_x, flat_force = x.ravel(), force.ravel()
    for iteration in range(iterations + 1):
        if iteration == iterations:  # the dual for which x is exactly optimal
            for p in range(n_rows):
                for c in range(width):
                    dual[p, c] = (shrink[p] - 1 / _RELAXATION) * state[p, c]
        # Three short loops, in which no row waits for a root and a division.
        for p in range(n_rows):
            last, rate = 1 - _RELAXATION * (1 - shrink[p]), _RELAXATION * penalties[p]
            if iteration == 0:
                last, rate = 1.0, penalties[p]
            for entry in range(starts[p], starts[p + 1]):
                cell, coefficient = cells[entry], rate * coefficients[entry]
                for c in range(width):
                    state[p, c] = last * state[p, c] + coefficient * x[cell, c]
                last = 1.0
            shrink[p] = row_dot(state, state, p)
        if iteration == iterations:
            return
        for p in range(n_rows):
            shrink[p] = 1 / np.sqrt(shrink[p] if shrink[p] > 1 else 1.0)
        for i in range(len(flat_x)):
            flat_force[i] = _PROXIMITY * flat_x[i]
        for p in range(n_rows):
            for entry in range(starts[p], starts[p + 1]):
                cell, coefficient = cells[entry], (1 - 2 * shrink[p]) * coefficients[entry]
                for c in range(width):
                    force[cell, c] += coefficient * state[p, c]
        solve_many(offsets, factor, force, x)
        add_adjoint(spread, times(mixer, residual_of(transfer, data, x)), 1.0, x)


@compiled
def _conclude(diagonal: Real, state: Real, x: Real, dual: Real) -> None:
    """Complete the dual, and zero the cells whose own rows were shrunk to nothing."""
    for p in range(len(state)):
        shrunk = p < len(x) and diagonal[p] > 0 and row_dot(state, state, p) <= 1
        for c in range(state.shape[1]):
            dual[p, c] += state[p, c] / _RELAXATION
            if shrunk:
                x[p, c] = 0.0
