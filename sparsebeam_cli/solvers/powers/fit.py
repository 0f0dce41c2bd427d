"""The fit of non-negative powers to a covariance matrix, certified by its duality gap.

    minimise  |S - A diag(q) A^H|_F^2 + sum_i l_i q_i + sum_e w_e |q_i - q_j|  over q >= 0.

Each round solves it for a few groups of cells, with one value to a group and zero elsewhere.
A maximum flow then either proves the result optimal, or shows which cells to add and which groups
to split (cut pursuit). Nothing of size M^2 x N is formed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.matrices import column_products, quadratic_forms
from sparsebeam_cli.solvers.powers.cuts import components, route
from sparsebeam_cli.solvers.powers.newton import Point, Program, interior_point, net_outflow

_MOST_ROUNDS = 200
_EXACT_FIT = 1e-6  # of |S|^2: the gap of a smaller objective is taken relative to this
_NEW_CELLS = 80  # that a round tries one by one, at least
_FEW_CELLS = 200  # up to here fused cells stay apart: that costs less than a round to split them


@dataclass(frozen=True, eq=False)
class CovarianceFit:
    columns: Complex  # A, (M, N), C order, none of them zero
    covariance: Complex  # S, (M, M), of unit Frobenius norm
    edges: Index  # (E, 2)
    n_kept: int = 0  # this many of the last columns take part in every round

    @cached_property
    def focused(self) -> Real:
        return self.focus(self.covariance)

    @cached_property
    def squared_norms(self) -> Real:
        return column_products(self.columns, self.columns)

    def focus(self, matrix: Complex) -> Real:
        """a^H matrix a for each column."""
        return quadratic_forms(matrix[None], self.columns[None])[0]

    def residual(self, power: Real) -> Complex:
        cells = np.flatnonzero(power)
        columns = self.columns[:, cells]
        return self.covariance - (columns * power[cells]) @ columns.conj().T


class Penalty(NamedTuple):
    cells: Real  # l, (N,)
    edges: Real  # w, (E,)


class PowerSolution(NamedTuple):
    power: Real  # q, (N,)
    gap: float
    iterations: int


def fit_powers(
    fit: CovarianceFit,
    penalty: Penalty,
    tolerance: float,
    start: Real | None = None,
    solve: Callable[[Program, float], Point] = interior_point,
) -> PowerSolution:
    """Solve to a relative gap of `tolerance`. `start` is a map that resembles the solution."""
    size = fit.columns.shape[1]
    edges, weights = fit.edges[penalty.edges > 0], penalty.edges[penalty.edges > 0]
    first, second = edges.T
    best = np.zeros(size) if start is None else start
    slope = 2 * fit.focus(fit.residual(best)) - penalty.cells
    level_edges = edges[best[first] == best[second]]
    groups = _regroup(fit, best > 0, level_edges, slope, np.zeros(size, bool))
    least, bound, steps, accuracy = np.inf, 0.0, 0, 1e-5
    for _ in range(_MOST_ROUNDS):
        program, link = _reduce(fit, penalty.cells, edges, weights, groups)
        point = solve(program, accuracy)
        steps += point.steps
        values = _tidied(program, point, np.bincount(groups + 1)[1:])
        objective = 1 + program.objective(values)
        stalled = objective >= least
        if not stalled:
            least, best = objective, np.append(values, 0)[groups]

        # Edges between equal values may carry any tension; the others keep the round's.
        alive = np.append(~point.at_zero, False)[groups]
        side = np.sign(groups[second] - groups[first])
        tension = side * np.append(point.tension, -1)[link]
        free = (side == 0) | np.append(point.fused, False)[link] | ~(alive[first] | alive[second])
        residual = fit.residual(np.append(point.x, 0)[groups])
        excess = 2 * fit.focus(residual) - penalty.cells
        excess -= net_outflow(edges, ~free * tension * weights, size)
        unrouted, rising = route(excess, edges[free], weights[free])
        bound = max(bound, _lower_bound(fit, residual, unrouted))
        scale = max(least, _EXACT_FIT)
        gap = max(least - bound, 0) / scale

        wanted = scale * max(1e-3 * gap**2, tolerance / 10)
        accuracy = min(accuracy / 10 if stalled else accuracy, wanted)
        if gap <= tolerance or accuracy < 1e-6 * tolerance * scale:
            break
        joined = edges[free & (rising[first] == rising[second])]
        n_alive_groups = len(np.unique(values))
        groups = _regroup(fit, alive, joined, excess, rising, n_alive_groups // 2)
    return PowerSolution(best, float(gap), steps)


def _lower_bound(fit: CovarianceFit, residual: Complex, unrouted: Real) -> float:
    """The dual objective at the residual, less the multiple of I that makes it feasible."""
    shift = max((unrouted / fit.squared_norms).max() / 2, 0)
    dual = residual - shift * np.eye(len(residual))
    return float(np.vdot(dual, 2 * fit.covariance - dual).real)


def _tidied(program: Program, point: Point, sizes: Index) -> Real:
    """The point with exact zeros and exact plateaus, which an iterate only approaches."""
    values = np.where(point.at_zero, 0, point.x)
    fused = program.edges[point.fused & ~point.at_zero[program.edges].any(axis=1)]
    plateau = components(fused, len(values))
    return (np.bincount(plateau, values * sizes) / np.bincount(plateau, sizes))[plateau]


def _regroup(
    fit: CovarianceFit, alive: Mask, joined: Index, excess: Real, rising: Mask, count: int = 0
) -> Index:
    """Each cell's group in the next round; -1 holds it at zero."""
    size, count = len(alive), max(count, _NEW_CELLS)
    first, second = fit.edges.T
    score = np.where(alive, -np.inf, excess / fit.squared_norms)
    is_peak = (score > 0) & (rising | ~rising.any())
    is_peak[np.where(score[first] < score[second], first, second)] = False
    steepest_first = np.argsort(-score, kind="stable")
    single = np.zeros(size, bool)
    single[steepest_first[:count]] = True
    single[steepest_first[is_peak[steepest_first]][:count]] = True
    single[alive] = alive.sum() - fit.n_kept <= _FEW_CELLS
    single[size - fit.n_kept :] = True
    chosen = alive | single | (rising & (len(joined) > 0))
    labels = components(joined[~(single[joined[:, 0]] | single[joined[:, 1]])], size)
    groups = np.full(size, -1)
    groups[chosen] = np.unique(labels[chosen], return_inverse=True)[1]
    return groups


def _reduce(
    fit: CovarianceFit, cell_weights: Real, edges: Index, weights: Real, groups: Index
) -> tuple[Program, Index]:
    """The problem in the groups' values, and each edge's place among its edges (or -1)."""
    n_groups = groups.max() + 1
    ends = groups[edges.T]
    lower, upper = np.minimum(*ends), np.maximum(*ends)
    between = (lower != upper) & (lower >= 0)
    link = np.full(len(edges), -1)
    pairs, link[between] = np.unique((lower * n_groups + upper)[between], return_inverse=True)
    linear = np.bincount(groups + 1, 2 * fit.focused - cell_weights)[1:].astype(float)
    linear -= np.bincount(upper + 1, weights * (lower < 0), n_groups + 1)[1:]
    group_edges = np.stack(np.divmod(pairs, n_groups), axis=1)
    group_weights = np.bincount(link[between], weights[between]).astype(float)
    return Program(2 * _gram(fit.columns, groups), linear, group_edges, group_weights), link


def _gram(columns: Complex, groups: Index) -> Real:
    """Inner products of the groups' matrices sum(a a^H). Only large groups form theirs."""
    sizes = np.bincount(groups + 1)[1:]
    is_large = sizes > max(4, len(columns) // 6)
    small, large = np.flatnonzero(~is_large), np.flatnonzero(is_large)
    cells = np.flatnonzero(np.append(~is_large, False)[groups])
    chosen = columns.take(cells[np.argsort(groups[cells], kind="stable")], axis=1)
    starts = np.cumsum(sizes[small]) - sizes[small]
    products = np.square((chosen.conj().T @ chosen).view(float))
    among_small = products[:, ::2] + products[:, 1::2]
    if len(cells) > len(small):
        among_small = np.add.reduceat(np.add.reduceat(among_small, starts, axis=1), starts)
    if not len(large):
        return among_small
    gram = np.empty((len(sizes), len(sizes)))
    gram[np.ix_(small, small)] = among_small
    matrices = np.empty((len(large), len(columns), len(columns)), complex)
    for group, matrix in zip(large, matrices, strict=True):
        members = columns[:, groups == group]
        np.matmul(members, members.conj().T, out=matrix)
        focused = column_products(matrix @ chosen, chosen)
        gram[group, small] = gram[small, group] = np.add.reduceat(focused, starts)
    flat = matrices.reshape(len(large), -1).view(float)
    gram[np.ix_(large, large)] = flat @ flat.T
    return gram
