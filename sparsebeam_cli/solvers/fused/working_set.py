"""The block-sparse solver: ADMM finds the cells that matter, and Newton steps finish on them.

Each round solves on a working set, then judges the result by the whole problem's duality gap,
which also names the cells that the next round must take in.
"""

from itertools import cycle
from math import inf, log10

import numpy as np

from sparsebeam_cli.datatypes import Complex, Mask, Real
from sparsebeam_cli.solvers.activity import count_step
from sparsebeam_cli.solvers.fused.admm import admm
from sparsebeam_cli.solvers.fused.duality_gap import certify, first_gap_check
from sparsebeam_cli.solvers.fused.envelope import envelope_offsets
from sparsebeam_cli.solvers.fused.newton import newton
from sparsebeam_cli.solvers.fused.newton_systems import RowSystem, SparseSystem
from sparsebeam_cli.solvers.fused.problem import FusedProblem, Solution, energy, regularised_inverse
from sparsebeam_cli.solvers.fused.products import residual_of
from sparsebeam_cli.solvers.fused.subproblem import (
    Subproblem,
    gather_dual,
    restrict,
    scatter_cells,
    scatter_dual,
)

System = type[SparseSystem | RowSystem]

_MOST_ITERATIONS = 10_000
_MOST_STALLS = 2
_FIRST_CELLS = 200
_FIRST_ITERATIONS = 12
_SIDE_LOBE = 0.2  # of the highest load
_NEAR_GAP = 0.1  # below this, the support is roughly known
_NEGLIGIBLE_NS = 6e5  # a Newton step this cheap is no dearer than another round of ADMM
_MOST_STEP_BYTES = 400e6
_COSTLY = 2e5  # entries of A times those of Y


def solve(statement: FusedProblem, tolerance: float, start: Solution | None = None) -> Solution:
    """Minimise until the relative gap is at most `tolerance`, or stops falling."""
    if not np.count_nonzero(statement.weights):
        return _least_squares(statement)
    rounds = _Rounds(statement, start)
    spent_ns, stride = 0.0, float(_FIRST_ITERATIONS)
    attempts: list[Solution] = []  # after each run of Newton steps
    stalls, stepped = 0, False
    while rounds.check.gap > tolerance and rounds.iterations < _MOST_ITERATIONS:
        count_step()
        stalled = stepped and not rounds.widen(0.8 ** len(attempts))
        contained = stepped or rounds.choose_cells()
        problem = restrict(statement, rounds.working)
        iteration_ns, step_ns, system = _costs(problem)
        # ADMM goes on until it has cost a fair share of the Newton steps that would end it all.
        digits = log10(rounds.check.gap / tolerance)
        worthwhile = step_ns < _NEGLIGIBLE_NS or spent_ns * digits > 0.7 * step_ns * (3 + digits)
        stalls, stepped = stalls + stalled, stalled or (contained and worthwhile)
        if stepped:
            # Where more cells do not help, rounding errors are the cause.
            careful = stalls > 0 or len(attempts) >= 3
            rounds.step(problem, system, 0.9 * tolerance / 3**stalls, careful)
            attempts.append(rounds.solution())
            if stalls == _MOST_STALLS:
                break
        else:
            rounds.iterate(problem, int(stride))
            spent_ns += (stride + 10) * iteration_ns
            stride = min(stride * 1.3, 100) if contained else stride
    if rounds.check.gap <= tolerance:
        return rounds.solution()
    best = min([*attempts, rounds.solution()], key=lambda each: each.gap)
    return best._replace(iterations=rounds.iterations)


class _Rounds:
    """The solution so far, its gap check, and the working set."""

    def __init__(self, statement: FusedProblem, start: Solution | None) -> None:
        transfer, data, _, weights, _, _ = self.statement = statement
        n_bins, _, n_cells = transfer.shape
        self.working = self.unpenalised = weights[:n_cells] == 0
        self.iterations, self.narrowed = 0, False
        # In pure TV each ADMM penalty on the fused rows damps other errors, so they are cycled.
        self.rho_factors = cycle((1, 10, 100, 1000))
        if start is None:
            width = 2 * n_bins * data.shape[2]
            self.x, self.dual = np.zeros((n_cells, width)), np.zeros((len(weights), width))
            self.check, self.balanced = first_gap_check(statement), data
        else:
            self.x, self.dual = start.x.copy(), start.dual.copy()
            residual = residual_of(transfer, data, self.x)
            self.balanced = residual if start.balanced is None else start.balanced
            self.check = certify(statement, self.x, self.dual, residual, self.balanced, False)

    def solution(self) -> Solution:
        gap, objective = self.check[:2]
        return Solution(self.x, self.dual, gap, self.iterations, objective, self.balanced)

    def choose_cells(self) -> bool:
        """Returns whether the last working set seems to have held the whole support."""
        check = self.check
        near = self.iterations > 0 and check.gap < _NEAR_GAP
        contained = near or self.iterations > 200
        if self.iterations and not contained:
            contained = check.load[~self.working].max(initial=0) < 1.1
        # Once the set has shrunk to the support it only grows, or it would never come to rest.
        shrinks = not self.narrowed and (near or (len(self.x) > _FIRST_CELLS and not contained))
        self.narrowed |= near
        kept = (self.unpenalised if shrinks else self.working) | (check.strength > 0)
        if self.iterations and not near:  # ADMM calls many of several alike cells zero too soon
            kept |= self.working & (check.load > 0.9)
        least_load = 0.98 if near else 0.8
        if not self.iterations:  # side lobes, which the first round will explain
            least_load = max(least_load, _SIDE_LOBE * np.maximum.reduce(check.load * ~kept))
        self.take_in(kept, least_load)
        return contained

    def widen(self, least_load: float) -> bool:
        """After Newton steps that did not suffice. Returns whether any cell has joined."""
        self.x, self.dual, self.narrowed = self.x.copy(), self.dual.copy(), True
        before = np.count_nonzero(self.working)
        self.take_in(self.working, least_load)
        return bool(np.count_nonzero(self.working) > before)

    def take_in(self, kept: Mask, least_load: float) -> None:
        """Neighbouring columns are alike and overload together, so only so many join at a time."""
        need = self.check.need
        wanted = (need > least_load) & ~kept
        if len(kept) > _FIRST_CELLS:
            room = max(_FIRST_CELLS, int(np.count_nonzero(kept)))
            if np.count_nonzero(wanted) > room:
                wanted = _highest_and_a_sample(np.where(wanted, need - least_load, 0), room)
        self.working = kept | wanted

    def iterate(self, problem: Subproblem, iterations: int) -> None:
        x, dual = self._part(problem)
        size = np.maximum.reduce(self.check.strength) or 0.15 * energy(problem.data) ** 0.5
        if self.narrowed and self.unpenalised.all():
            size /= next(self.rho_factors)
        self._accept(problem, x, dual, admm(problem, x, dual, size, iterations), iterations)

    def step(self, problem: Subproblem, system: System, tolerance: float, careful: bool) -> None:
        x, dual = self._part(problem)
        # Where the factors are most of a step's cost, it pays to get more out of each.
        corrections = 3 * (problem.transfer.size * problem.data.size > _COSTLY and not careful)
        balanced, steps = newton(
            system(problem), x, dual, self.check, tolerance, careful, corrections
        )
        self._accept(problem, x, dual, balanced, steps)

    def _part(self, problem: Subproblem) -> tuple[Real, Real]:
        self.gathered = gather_dual(problem.target, problem.share, self.dual, problem.n_rows)
        return self.x.take(problem.cells, axis=0), self.gathered.copy()

    def _accept(
        self, problem: Subproblem, x: Real, dual: Real, balanced: Complex, iterations: int
    ) -> None:
        scatter_cells(problem.cells, x, self.x)
        scatter_dual(problem.target, problem.share, self.gathered, dual, self.dual)
        residual = residual_of(problem.transfer, problem.data, x)
        self.check = certify(self.statement, self.x, self.dual, residual, balanced)
        self.balanced = balanced
        self.iterations += iterations


def _highest_and_a_sample(excess: Real, count: int) -> Mask:
    """A mask of up to `count` cells. On a fine grid the highest ones all lie in one beam."""
    half = count // 2
    chosen = excess >= np.partition(excess, -half)[-half]
    mass = np.cumsum(excess**2 * ~chosen)
    chosen[np.searchsorted(mass, (np.arange(half) + 0.5) * (mass[-1] / half))] = True
    return chosen


def _least_squares(statement: FusedProblem) -> Solution:
    """Without a ridge there are many minima; this is the one of least norm."""
    left, singular, right = np.linalg.svd(statement.transfer, full_matrices=False)
    gains = singular * regularised_inverse(singular**2, statement.ridge)
    values = right.conj().mT @ (gains[..., None] * (left.conj().mT @ statement.data))
    x = np.ascontiguousarray(values.swapaxes(0, 1)).reshape(values.shape[1], -1).view(float)
    objective = energy(statement.data - statement.transfer @ values) + statement.ridge * energy(x)
    return Solution(x, np.zeros((len(statement.weights), x.shape[1])), 0.0, 0, objective)


def _costs(problem: Subproblem) -> tuple[float, float, System]:
    """Rough nanoseconds of an ADMM iteration and of a Newton step by the cheaper system."""
    n_bins, mics, rank = problem.data.shape
    cells, rows, width = len(problem.cells), problem.n_rows, 2 * n_bins * rank
    band = int(envelope_offsets(problem.rows, cells, 1)[-1]) / max(cells, 1)
    iteration = (width + 4) * (cells * (mics / 5 + band / 3) + 4 * rows)
    sparse = width**3 * (cells * (band**2 / 12 + band * mics / 4 + mics**2 / 40) + mics**3 / 70)
    sparse += 18 * rows * width**2
    by_rows = 1e5 + rows**3 / 100 + n_bins * (cells**3 / 3 + rows**2 * (12 + rank / 3))
    if 8 * cells * width**2 * (2 * mics + band) > _MOST_STEP_BYTES:
        sparse = inf
    if 56 * rows**2 + 32 * n_bins * cells**2 > _MOST_STEP_BYTES:
        by_rows = inf
    return iteration, min(sparse, by_rows), SparseSystem if sparse < by_rows else RowSystem
