"""The block-sparse solver: ADMM finds the cells that matter, and Newton steps finish on them.

Each round solves on a working set, then judges the result by the whole problem's duality gap,
which also names the cells that the next round must take in.
"""

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.solvers.admm import admm
from sparsebeam_cli.solvers.certificate import certify
from sparsebeam_cli.solvers.envelope import envelope_offsets
from sparsebeam_cli.solvers.newton import newton
from sparsebeam_cli.solvers.newton_systems import RowSystem, SparseSystem
from sparsebeam_cli.solvers.products import residual_of
from sparsebeam_cli.solvers.statement import Solution, Statement, row_norms
from sparsebeam_cli.solvers.subproblem import Subproblem, gather_dual, restrict, scatter_dual

_MOST_ITERATIONS = 10_000
_MOST_FINISHES = 8
T = dict(traffic=0.1, first=200, its=20, near=0.9, near2=0.97, settle=0.05, rent=0.2, log=False, size=0.3, grow=1.3)


def solve(statement: Statement, tolerance: float, start: Solution | None = None) -> Solution:
    """Minimise until the relative gap is at most `tolerance`, or stops falling."""
    transfer, data = statement.transfer, statement.data
    n_bins, _, n_cells = transfer.shape
    width = 2 * n_bins * data.shape[2]
    if start is None:
        x, dual = np.zeros((n_cells, width)), np.zeros((len(statement.weights), width))
    else:
        x, dual = start.x.copy(), start.dual.copy()
    residual = residual_of(transfer, data, x) if start else data
    gap, load, traffic = certify(statement, x, dual, residual, np.vdot(residual, residual).real, 0)
    free = statement.weights[:n_cells] == 0
    iterations = finishes = 0
    spent, stride = 0.0, T['its']
    working = free
    while gap > tolerance and iterations < _MOST_ITERATIONS and finishes < _MOST_FINISHES:
        strength = row_norms(x)
        kept = (working if finishes else free) | (strength > 0)
        settled = iterations > 0 and (gap < T['settle'] or iterations > 200)
        working = _with_most_loaded(kept, load + T['traffic'] * traffic, T['near2'] if settled and not finishes else T['near'])
        problem = restrict(statement, working)
        local_x = x[problem.cells]
        local_dual = np.zeros((len(problem.rows.starts) - 1, width))
        gather_dual(problem.target, problem.share, dual, local_dual)

        iteration_cost, step_cost, system = _costs(problem)
        if finishes or (settled and spent >= T['rent'] * 8 * step_cost):
            balanced, steps = newton(problem, system(problem), local_x, local_dual, tolerance / 2)
            finishes += 1
        else:
            size = strength.max() or T['size'] * np.linalg.norm(data)
            steps = int(stride)
            balanced = admm(problem, local_x, local_dual, size, steps)
            spent += (steps + 10) * iteration_cost
            stride = min(stride * T['grow'], 100) if settled else stride
        iterations += steps

        x[problem.cells] = local_x
        scatter_dual(problem.target, problem.share, local_dual, dual)
        residual = residual_of(problem.transfer, data, local_x)
        gap, load, traffic = certify(statement, x, dual, balanced, np.vdot(residual, residual).real, 200)
        if T['log']: print('N' if finishes else 'A', len(local_x), len(local_dual), steps, '%.1e'%gap, x.any(1).sum(), 'out %.3f'%load[~working].max(initial=0), system.__name__)
    return Solution(x, dual, gap, iterations)


def _with_most_loaded(kept: Index, load: Real, least_load: float) -> Index:
    """Neighbouring columns are alike and overload together, so take in only so many at a time."""
    wanted = (load > least_load) & ~kept
    room = max(T['first'], np.count_nonzero(kept))
    if np.count_nonzero(wanted) > room:
        wanted &= load >= np.partition(load[wanted], -room)[-room]
    return kept | wanted


def _costs(problem: Subproblem) -> tuple[float, float, type[SparseSystem | RowSystem]]:
    """Of an ADMM iteration and a Newton step, in operations at the speed of BLAS; and its system."""
    n_bins, n_mics, rank = problem.data.shape
    n_cells, n_rows, width = len(problem.cells), len(problem.rows.starts) - 1, 2 * n_bins * rank
    band = envelope_offsets(problem.rows, n_cells, 1)[-1] / n_cells
    iteration = (width + 4) * (n_cells * (8 * n_mics + 16 * band) + 150 * n_rows)
    sparse = width**3 * (n_cells * (4 * band**2 + 8 * band * n_mics + n_mics**2) + n_mics**3 / 2)
    by_rows = 2e6 + n_rows**3 / 2 + n_bins * (12 * n_cells**3 + n_rows**2 * (8 * rank + 500))
    step = min(sparse, by_rows) + 3 * iteration
    return iteration, step, SparseSystem if sparse < by_rows else RowSystem
