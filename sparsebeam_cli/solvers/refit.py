"""Undo a penalty's shrinkage, keeping the zeros and the fused groups that it found."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.solvers.admm import quadratic_step
from sparsebeam_cli.solvers.products import add_adjoint, apply_rows, residual_of
from sparsebeam_cli.solvers.statement import Statement, row_norms
from sparsebeam_cli.solvers.subproblem import restrict

T = dict(prior=1.0, floor=1e-4)


class Refit(NamedTuple):
    x: Real
    misfit: float  # |Y - A x|^2
    freedom: float  # the effective number of rows that were fitted


def refit(statement: Statement, x: Real, noise_power: float) -> Refit:
    """Least squares in which each row of K x may change by about its own size.

    Plain least squares on the support would set alike columns against each other.
    """
    strength = row_norms(x)
    if not strength.any():
        return Refit(x, np.vdot(statement.data, statement.data).real, 0.0)
    problem = restrict(statement._replace(weights=np.sign(statement.weights)), strength > 0)
    local = x[problem.cells]
    split = np.empty((len(problem.rows.starts) - 1, x.shape[1]))
    apply_rows(problem.rows, local, split)
    spread = max(1.0, np.linalg.norm(statement.data) / strength.max())
    stiffness = 2 * T['prior'] * noise_power / spread / (row_norms(split) + T['floor'] * strength.max()) ** 2
    gain = quadratic_step(problem, stiffness, 1e-6)[2]
    add_adjoint(gain, residual_of(problem.transfer, problem.data, local), 1.0, local)
    residual = residual_of(problem.transfer, problem.data, local)
    x = np.zeros_like(x)
    x[problem.cells] = local
    freedom = np.vdot(gain, problem.transfer).real / len(gain)
    return Refit(x, np.vdot(residual, residual).real, freedom)
