"""The rounds of the non-negative fit solved by OSQP, as plain quadratic programs."""

import numpy as np
from scipy import sparse

from sparsebeam_cli.solvers.powers.newton import Point, Program
from sparsebeam_cli.solvers.quadratic import solve_quadratic


def by_osqp(program: Program, accuracy: float) -> Point:
    """Each difference is split into a rise and a fall, which are not negative."""
    hessian, linear, edges, weights = program
    size, n_edges = len(linear), len(edges)
    rows = np.arange(n_edges).repeat(2)
    signs = np.tile([1.0, -1.0], n_edges)
    differences = sparse.csr_array((signs, (rows, edges.ravel())), shape=(n_edges, size))
    identity = sparse.eye_array(n_edges)
    n_bounded = size + 2 * n_edges
    values, multipliers, steps = solve_quadratic(
        sparse.block_diag([hessian, sparse.csr_array((2 * n_edges, 2 * n_edges))]),
        np.concatenate([-linear, weights, weights]),
        sparse.vstack(
            [sparse.eye_array(n_bounded), sparse.hstack([differences, -identity, identity])]
        ),
        np.zeros(n_bounded + n_edges),
        np.concatenate([np.full(n_bounded, np.inf), np.zeros(n_edges)]),
        accuracy=max(accuracy / 10, 1e-13),
    )
    vanishes = values <= np.maximum(-multipliers[:n_bounded], 0)
    fused = vanishes[size : size + n_edges] & vanishes[size + n_edges :]
    tension = (multipliers[n_bounded:] / weights).clip(-1, 1)
    return Point(values[:size].clip(min=0), tension, vanishes[:size], fused, steps)
