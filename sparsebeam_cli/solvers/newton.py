"""Newton steps along the central path: about ten, however alike the columns of A are."""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers import cones
from sparsebeam_cli.solvers.newton_systems import RowSystem, SparseSystem
from sparsebeam_cli.solvers.products import add_adjoint, add_transposed, apply_rows, residual_of
from sparsebeam_cli.solvers.statement import row_norms
from sparsebeam_cli.solvers.subproblem import Subproblem

_MOST_STEPS = 50
T = dict(back=0.01, frac=0.99, power=3, mu=0.01, imb=30)


def newton(
    problem: Subproblem, system: SparseSystem | RowSystem, x: Real, dual: Real, tolerance: float
) -> tuple[Complex, int]:
    """Improve `x` and `dual` in place; return the residual that balances it, and the steps."""
    transfer, data, rows, ridge = problem[:4]
    n_rows = len(dual)
    heads, tails = np.empty((9, n_rows)), np.empty((8, *dual.shape))
    stiffness, relief = heads[cones.STIFFNESS], tails[cones.RELIEF]
    split, step, row_force = tails[cones.PRIMAL], tails[cones.STEP], tails[cones.CHANGE]
    residual = residual_of(transfer, data, x)

    # Step back from the cones' surfaces, where a warm start would jam.
    apply_rows(rows, x, split)
    norms = row_norms(split)
    objective = np.vdot(residual, residual).real + norms.sum()
    heads[cones.PRIMAL] = norms * (1 + T['back']) + T['mu'] * objective / n_rows
    tails[cones.DUAL] = dual * ((1 - T['back']) / np.maximum(row_norms(dual), 1))[:, None]

    def head_for_target() -> tuple[Real, float]:
        change = gradient.copy()
        add_transposed(rows, row_force, change)
        system.solve(change)
        apply_rows(rows, change, step)
        return change, cones.direction(heads, tails)

    imbalance, steps = 1.0, 0
    while steps < _MOST_STEPS:
        complementarity = cones.linearise(heads, tails)
        if not complementarity > tolerance * objective and not imbalance > T['imb']*tolerance:
            break
        system.factorise(stiffness, relief)
        gradient = -2 * ridge * x
        add_adjoint(transfer, residual, 2.0, gradient)
        reach = min(1.0, head_for_target()[1])
        cones.correct((1 - reach) ** T['power'] * complementarity / n_rows, heads, tails)
        change, reach = head_for_target()
        length = min(1.0, T['frac'] * reach)
        if not (length > 1e-3 and np.vdot(change, change) < np.inf):  # rounding has taken over
            break
        cones.advance(length, change, x, heads, tails)
        apply_rows(rows, x, split)
        residual = residual_of(transfer, data, x)
        imbalance *= 1 - length
        steps += 1
        if steps % 3 == 0:
            objective = np.vdot(residual, residual).real + heads[cones.PRIMAL].sum()
            objective += ridge * np.vdot(x, x)

    dual[:] = tails[cones.DUAL]
    # A row whose dual has room to spare is zero at the minimum, but is only tiny on the path.
    room = rows.coefficients[: len(x)] * (1 - row_norms(dual[: len(x)]))
    x[row_norms(x) < 0.01 * room] = 0
    return residual, steps
