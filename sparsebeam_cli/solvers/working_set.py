"""The block-sparse solver: ADMM finds the cells that matter, and Newton steps finish on them.

Each round solves on a working set, then judges the result by the whole problem's duality gap,
which also names the cells that the next round must take in.
"""

from math import log10

import numpy as np

from sparsebeam_cli.datatypes import Index
from sparsebeam_cli.solvers.admm import admm
from sparsebeam_cli.solvers.certificate import Verdict, certify
from sparsebeam_cli.solvers.envelope import envelope_offsets
from sparsebeam_cli.solvers.newton import newton
from sparsebeam_cli.solvers.newton_systems import RowSystem, SparseSystem
from sparsebeam_cli.solvers.products import residual_of
from sparsebeam_cli.solvers.statement import Solution, Statement, energy, regularised_inverse
from sparsebeam_cli.solvers.subproblem import Subproblem, gather_dual, restrict, scatter_dual

_MOST_ITERATIONS = 10_000
_MOST_STALLS = 3
_FIRST_CELLS = 200
_FIRST_ITERATIONS = 14
_NEAR_GAP = 0.1  # below this, the support is roughly known
_NEGLIGIBLE_NS = 6e5  # a Newton step this cheap is no dearer than another round of ADMM
_LONGEST_STEP_NS = 1e9  # which also keeps a step's matrices to some hundred megabytes


def solve(statement: Statement, tolerance: float, start: Solution | None = None) -> Solution:
    """Minimise until the relative gap is at most `tolerance`, or stops falling."""
    transfer, data = statement.transfer, statement.data
    n_bins, _, n_cells = transfer.shape
    width = 2 * n_bins * data.shape[2]
    if not statement.weights.any():
        return _least_squares(statement)
    if start is None:
        x, dual = np.zeros((n_cells, width)), np.zeros((len(statement.weights), width))
    else:
        x, dual = start.x.copy(), start.dual.copy()
    residual = data if start is None else residual_of(transfer, data, x)
    verdict = certify(statement, x, dual, residual, residual, thorough=False)
    working = unpenalised = statement.weights[:n_cells] == 0
    iterations = finishes = stalls = 0
    best = Solution(x, dual, verdict.gap, 0, verdict.objective)
    spent_ns, stride = 0.0, float(_FIRST_ITERATIONS)
    while verdict.gap > tolerance and iterations < _MOST_ITERATIONS and stalls < _MOST_STALLS:
        near = iterations > 0 and verdict.gap < _NEAR_GAP
        contained = near or iterations > 200
        contained = contained or (iterations > 0 and verdict.load[~working].max(initial=0) < 1.1)
        # Once Newton steps have begun the set only grows, so that the rounds must end.
        shrinks = not finishes and (near or (n_cells > _FIRST_CELLS and not contained))
        kept = (unpenalised if shrinks else working) | (verdict.strength > 0)
        working = _with_most_loaded(kept, verdict, 0.99 if near and not finishes else 0.8)
        problem = restrict(statement, working)
        local_x = x.take(problem.cells, axis=0)
        local_dual = np.zeros((len(problem.rows.starts) - 1, width))
        gather_dual(problem.target, problem.share, dual, local_dual)

        iteration_ns, step_ns, system = _costs(problem)
        # ADMM goes on until it has cost a fair share of the Newton steps that would end it all.
        digits = log10(verdict.gap / tolerance)
        worthwhile = step_ns < _NEGLIGIBLE_NS or spent_ns * digits > 0.7 * step_ns * (3 + digits)
        if step_ns < _LONGEST_STEP_NS and (finishes or (contained and worthwhile)):
            aim = 0.9 * tolerance / 3**stalls
            balanced, steps = newton(
                problem, system(problem), local_x, local_dual, verdict.gap, aim, stalls > 0
            )
            finishes, steps = finishes + 1, max(steps, 1)
        else:
            size = verdict.strength.max() or 0.15 * energy(data) ** 0.5
            steps = int(stride)
            balanced = admm(problem, local_x, local_dual, size, steps)
            spent_ns += (steps + 10) * iteration_ns
            stride = min(stride * 1.3, 100) if contained else stride
        iterations += steps

        if finishes and best.x is x:
            x, dual = x.copy(), dual.copy()
        x[problem.cells] = local_x
        scatter_dual(problem.target, problem.share, local_dual, dual)
        residual = residual_of(problem.transfer, data, local_x)
        verdict = certify(statement, x, dual, residual, balanced)
        # A finish that asks for no further cell, and yet falls short, has met rounding errors.
        stalls += (
            finishes > 0 and verdict.gap > tolerance and not (verdict.load[~working] > 1).any()
        )
        if best.x is x or verdict.gap < best.gap:
            best = Solution(x, dual, verdict.gap, 0, verdict.objective)
    return best._replace(iterations=iterations)


def _least_squares(statement: Statement) -> Solution:
    """Without a ridge there are many minima; this is the one of least norm."""
    left, singular, right = np.linalg.svd(statement.transfer, full_matrices=False)
    gains = singular * regularised_inverse(singular**2, statement.ridge)
    values = right.conj().mT @ (gains[..., None] * (left.conj().mT @ statement.data))
    x = np.ascontiguousarray(values.swapaxes(0, 1)).reshape(values.shape[1], -1).view(float)
    objective = energy(statement.data - statement.transfer @ values) + statement.ridge * energy(x)
    return Solution(x, np.zeros((len(statement.weights), x.shape[1])), 0.0, 0, objective)


def _with_most_loaded(kept: Index, verdict: Verdict, least_load: float) -> Index:
    """Neighbouring columns are alike and overload together, so take in only so many at a time."""
    need = verdict.load + 0.1 * verdict.traffic
    wanted = (need > least_load) & ~kept
    room = max(_FIRST_CELLS, int(np.count_nonzero(kept)))
    if np.count_nonzero(wanted) > room:
        wanted &= need >= np.partition(need[wanted], -room)[-room]
    return kept | wanted


def _costs(problem: Subproblem) -> tuple[float, float, type[SparseSystem | RowSystem]]:
    """Rough nanoseconds of an ADMM iteration and of a Newton step by the cheaper system."""
    n_bins, mics, rank = problem.data.shape
    cells, rows, width = len(problem.cells), len(problem.rows.starts) - 1, 2 * n_bins * rank
    band = int(envelope_offsets(problem.rows, cells, 1)[-1]) / max(cells, 1)
    iteration = (width + 4) * (cells * (mics / 5 + band / 3) + 4 * rows)
    sparse = width**3 * (cells * (band**2 / 12 + band * mics / 4 + mics**2 / 40) + mics**3 / 70)
    sparse += 18 * rows * width**2
    by_rows = 1e5 + rows**3 / 100 + n_bins * (cells**3 / 3 + rows**2 * (12 + rank / 3))
    return iteration, min(sparse, by_rows), SparseSystem if sparse < by_rows else RowSystem
