"""Newton steps along the central path: about ten, however alike the columns of A are."""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.activity import count_step
from sparsebeam_cli.solvers.fused import cones
from sparsebeam_cli.solvers.fused.compiled import compiled
from sparsebeam_cli.solvers.fused.duality_gap import GapCheck
from sparsebeam_cli.solvers.fused.newton_systems import RowSystem, SparseSystem, solve_refined
from sparsebeam_cli.solvers.fused.problem import energy
from sparsebeam_cli.solvers.fused.products import (
    add_adjoint,
    add_transposed,
    apply_rows,
    product_norms,
    residual_of,
    row_dot,
    row_norms,
)
from sparsebeam_cli.solvers.fused.subproblem import Subproblem

_MOST_STEPS = 60


def newton(
    system: SparseSystem | RowSystem,
    x: Real,
    dual: Real,
    start: GapCheck,
    tolerance: float,
    careful: bool,
    corrections: int,
) -> tuple[Complex, int]:
    """Improve `x` and `dual` in place from the gap check `start` to `tolerance`.

    Returns the residual that balances the dual, and the number of steps. `careful` steps cost
    several times more, and withstand the rounding errors that a very heavy TV term brings.
    Up to so many further `corrections` lengthen a step, each for the price of a solve.
    """
    transfer, data, rows, ridge = system.problem[:4]
    n_rows = len(dual)
    vectors = np.zeros((3, *x.shape))
    heads, tails = np.zeros((cones.N_HEADS, n_rows)), np.zeros((cones.N_TAILS, *dual.shape))
    force, stiffness, relief = vectors[cones.FORCE], heads[cones.STIFFNESS], tails[cones.RELIEF]

    setback = 0.5 if careful else max(0.005, 0.3 * start.gap**1.5)
    vectors[cones.X] = x
    margin = 3 * setback * start.objective / n_rows
    cones.enter(product_norms(rows, x), dual, setback, margin, heads, tails)

    def reach() -> float:
        if careful:
            force[:] = solve_refined(system, stiffness, relief, force)
        else:
            system.solve(force)
        return cones.direction(rows, vectors, heads, tails)

    def corrected_length(goal: float) -> float:
        cones.correct(rows, goal / n_rows, vectors, heads, tails)
        return min(1.0, 0.98 * reach())

    imbalance, length, steps = (1e4 if careful else 5 * setback), 0.0, 0
    while True:
        count_step()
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
        length = corrected_length(goal)
        for _ in range(corrections):
            if length > 0.97:
                break
            shorter = force.copy(), heads[cones.CHANGE].copy(), tails[cones.CHANGE].copy()
            if (longer := corrected_length(goal)) <= length:
                force[:], heads[cones.CHANGE], tails[cones.CHANGE] = shorter
                break
            length = longer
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
    snapped = np.empty_like(x)
    for share in (100.0, 3.0, 0.1, 1e-3, 1e-5, 1e-7):
        if share * ridge > 0.5:  # the ridge's pull is part of the load, which would pass 1
            continue
        _keep_cells(problem.diagonal, dual, share, x, snapped)
        penalty = np.add.reduce(product_norms(rows, snapped)) + (ridge and ridge * energy(snapped))
        if energy(residual_of(transfer, data, snapped)) + penalty <= objective:
            x[:] = snapped
            return


@compiled
def _keep_cells(diagonal: Real, dual: Real, share: float, x: Real, kept: Real) -> None:
    """Copy those that are at least `share` of the room which their dual has left."""
    for n in range(len(x)):
        room = diagonal[n] * (1 - np.sqrt(row_dot(dual, dual, n)))
        stays = np.sqrt(row_dot(x, x, n)) >= share * room
        for c in range(x.shape[1]):
            kept[n, c] = x[n, c] if stays else 0.0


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
