"""Real quadratic programs by OSQP, without its habits of printing and of swallowing Ctrl-C."""

import contextlib
import io
from typing import Any, NamedTuple

import numpy as np
import osqp
from scipy import sparse

from sparsebeam_cli.datatypes import Real


class QuadraticSolution(NamedTuple):
    x: Real
    multipliers: Real  # of the constraints: positive at an upper bound, negative at a lower one
    iterations: int


def solve_quadratic(
    hessian: Any,
    linear: Real,
    constraints: Any,
    lower: Real,
    upper: Real,
    accuracy: float = 1e-8,
    max_iterations: int = 20_000,
) -> QuadraticSolution:
    """Minimise x^T hessian x / 2 + linear^T x with lower <= constraints x <= upper.

    `accuracy` is also an absolute bound, so scale the data to order 1. OSQP's "solved" is no
    certificate: judge the result by its duality gap.
    """
    solver = osqp.OSQP()
    with contextlib.redirect_stdout(io.StringIO()):  # it prints despite verbose=False
        solver.setup(
            sparse.csc_matrix(sparse.triu(hessian)),
            linear,
            sparse.csc_matrix(constraints),
            lower,
            upper,
            eps_abs=accuracy,
            eps_rel=accuracy,
            max_iter=max_iterations,
            polishing=True,
            verbose=False,
        )
        result = solver.solve(raise_error=False)
    if result.info.status == "interrupted":
        raise KeyboardInterrupt
    return QuadraticSolution(np.nan_to_num(result.x), np.nan_to_num(result.y), result.info.iter)
