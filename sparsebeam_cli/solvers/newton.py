"""Newton steps along the central path: about ten, however alike the columns of A are."""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers import cones
from sparsebeam_cli.solvers.certificate import Verdict
from sparsebeam_cli.solvers.newton_systems import RowSystem, SparseSystem, solve_refined
from sparsebeam_cli.solvers.products import (
    add_adjoint,
    add_transposed,
    apply_rows,
    residual_of,
    row_norms,
)
from sparsebeam_cli.solvers.statement import energy
from sparsebeam_cli.solvers.subproblem import Subproblem

_MOST_STEPS = 60


def newton(
    system: SparseSystem | RowSystem,
    x: Real,
    dual: Real,
    start: Verdict,
    tolerance: float,
    careful: bool,
) -> tuple[Complex, int]:
    """Improve `x` and `dual` in place from the verdict `start` to `tolerance`.

    Returns the residual that balances the dual, and the number of steps. `careful` steps cost
    several times more, and withstand the rounding errors that a very heavy TV term brings.
    """
    transfer, data, rows, ridge = system.problem[:4]
    n_rows = len(dual)
    vectors = np.zeros((3, *x.shape))
    heads, tails = np.zeros((cones.N_HEADS, n_rows)), np.zeros((cones.N_TAILS, *dual.shape))
    force, stiffness, relief = vectors[cones.FORCE], heads[cones.STIFFNESS], tails[cones.RELIEF]

    # Step back from the cones' surfaces, where a warm start would jam.
    setback = 0.5 if careful else max(0.003, 0.3 * start.gap**1.5)
    vectors[cones.X] = x
    apply_rows(rows, x, relief)
    heads[cones.PRIMAL] = row_norms(relief) * (1 + setback) + 3 * setback * start.objective / n_rows
    np.multiply(dual.T, (1 - setback) / np.maximum(row_norms(dual), 1), out=tails[cones.DUAL].T)

    def reach() -> float:
        if careful:
            force[:] = solve_refined(system, stiffness, relief, force)
        else:
            system.solve(force)
        return cones.direction(rows, vectors, heads, tails)

    imbalance, length, steps = (1e4 if careful else 5 * setback), 0.0, 0
    while True:
        objective, complementarity = cones.advance(
            transfer, data, rows, ridge, length, vectors, heads, tails
        )
        allowed = tolerance * objective
        if steps == _MOST_STEPS or (complementarity <= allowed and imbalance <= tolerance):
            break
        if not (complementarity > 0 and system.factorise(stiffness, relief)):
            break
        # Going far below the tolerance would only stiffen the system.
        goal = max((1 - min(1.0, reach())) ** 3 * complementarity, 0.1 * allowed)
        cones.correct(rows, goal / n_rows, vectors, heads, tails)
        length = min(1.0, 0.98 * reach())
        if length < 1e-6:  # rounding has taken over
            break
        imbalance *= 1 - min(length, 0.999)
        steps += 1

    x[:] = vectors[cones.X]
    residual = residual_of(transfer, data, x)
    dual[:] = tails[cones.DUAL]
    if careful:
        residual = _rebalance(system, x, dual, residual)
    _snap_to_zero(system.problem, x, dual, objective)
    return residual, steps


def _snap_to_zero(problem: Subproblem, x: Real, dual: Real, objective: float) -> None:
    """A cell whose dual has room to spare is zero at the minimum, but only tiny on the path.

    As many become zero as can without passing `objective`, for which the gap is proven.
    """
    transfer, data, rows, ridge = problem[:4]
    room = problem.diagonal * (1 - row_norms(dual[: len(x)]))
    strength, product = row_norms(x), np.empty_like(dual)
    for share in (100, 3, 0.1, 1e-3, 1e-5, 1e-7):
        if share * ridge > 0.5:  # the ridge's pull is part of the load, which would pass 1
            continue
        snapped = x * (strength >= share * room)[:, None]
        apply_rows(rows, snapped, product)
        misfit = energy(residual_of(transfer, data, snapped))
        if misfit + row_norms(product).sum() + (ridge and ridge * energy(snapped)) <= objective:
            x[:] = snapped
            return


def _rebalance(system: SparseSystem | RowSystem, x: Real, dual: Real, residual: Complex) -> Complex:
    """Stiff rows leave rounding errors in the dual, which a milder system removes."""
    transfer, _, rows, ridge = system.problem[:4]
    starts, _, coefficients = rows
    lengths = np.add.reduceat(coefficients**2, starts[:-1])
    stiffness = 1e5 * (1 - row_norms(dual)).clip(min=1e-3) / np.where(lengths > 0, lengths, 1)
    product, relief = np.zeros((2, *dual.shape))
    for _ in range(2 if system.factorise(stiffness, relief) else 0):
        imbalance = -2 * ridge * x
        add_adjoint(transfer, residual, 2.0, imbalance)
        add_transposed(rows, -dual, imbalance)
        change = solve_refined(system, stiffness, relief, imbalance)
        apply_rows(rows, change, product)
        dual += stiffness[:, None] * product
        residual = residual_of(transfer, residual, change)
    return residual
