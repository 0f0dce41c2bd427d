"""A small dense quadratic program with total variation, by a primal-dual interior-point method.

    minimise  x^T H x / 2 - c^T x + sum_e w_e |x_i - x_j|  over x >= 0.

Its count of steps hardly depends on H's condition, which at low frequency stalls other methods.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from sparsebeam_cli.datatypes import Index, Mask, Real
from sparsebeam_cli.solvers.activity import count_step

_MOST_STEPS = 60
_STIFFEST = 1e9  # of a fused edge, relative to H; more would drown H in rounding


class Program(NamedTuple):
    hessian: Real  # H, (K, K)
    linear: Real  # c, (K,)
    edges: Index  # (E, 2), each pair once
    weights: Real  # w, (E,), positive

    def objective(self, x: Real) -> float:
        variation = self.weights @ np.abs(np.subtract(*x[self.edges.T]))
        return float(x @ (self.hessian @ x / 2 - self.linear) + variation)


class Point(NamedTuple):
    x: Real
    tension: Real  # the edges' multipliers, in shares of w from -1 to 1
    at_zero: Mask  # which x the bound holds
    fused: Mask  # which edges join equal values
    steps: int


def net_outflow(edges: Index, flow: Real, size: int) -> Real:
    """D^T flow, for the matrix D of differences x_i - x_j."""
    leaving, entering = (np.bincount(ends, flow, size) for ends in edges.T)
    return np.subtract(leaving, entering, dtype=float)


def interior_point(program: Program, accuracy: float) -> Point:
    """Mehrotra's method, until the objective is within about `accuracy`. Data of order 1."""
    hessian, linear, edges, weights = program
    size, n_edges = len(linear), len(edges)
    first, second = edges.T
    # Bounded: x, then each edge's rise and fall. Their slacks: z, w - v and w + v.
    own, rise, fall = slice(size), slice(size, size + n_edges), slice(size + n_edges, None)
    start = 1 / np.sqrt(hessian.sum())
    push = 0.1 * start * hessian.sum(axis=1)
    slack = np.concatenate([push, weights, weights])
    bounded = np.full(len(slack), start)
    curvature = hessian.diagonal()
    softest = 1 / (_STIFFEST * np.minimum(curvature[first], curvature[second]))
    matrix = np.empty_like(hessian, order="F")
    diagonal = np.einsum("ii->i", matrix)
    before = bounded, slack

    def direction(target: Real) -> tuple[Real, Real]:
        """Newton's step towards bounded * slack = target * slack, feasible."""
        wanted = target - bounded
        excess = (mismatch - wanted[rise] + wanted[fall]) * stiffness
        right = wanted[own] / ratio[own] - residual - net_outflow(edges, excess, size)
        step_x = dpotrs(matrix, right, lower=True)[0]
        step_v = (step_x[first] - step_x[second]) * stiffness + excess
        step_slack = np.concatenate([(wanted[own] - step_x) / ratio[own], -step_v, step_v])
        return wanted - ratio * step_slack, step_slack

    def reach(step_bounded: Real, step_slack: Real) -> float:
        return 1 / max(-(step_bounded / bounded).min(), -(step_slack / slack).min(), 1e-3)

    steps = 0
    while steps < _MOST_STEPS:
        count_step()
        x = bounded[own]
        pull = net_outflow(edges, (slack[fall] - slack[rise]) / 2, size)
        residual = hessian @ x - linear + pull - slack[own]
        mismatch = x[first] - x[second] - bounded[rise] + bounded[fall]
        gap = bounded @ slack
        if gap < accuracy and (np.abs(residual) @ x < accuracy or gap < 1e-3 * accuracy):
            break
        steps += 1
        ratio = bounded / slack
        stiffness = 1 / (ratio[rise] + ratio[fall] + softest)
        matrix[:] = hessian.T
        matrix[first, second] -= stiffness
        matrix[second, first] -= stiffness
        diagonal += 1 / ratio[own] + np.bincount(edges.ravel(), stiffness.repeat(2), size)
        diagonal += 1e-13 * curvature
        if dpotrf(matrix, lower=True, clean=False, overwrite_a=True)[1]:
            break
        step_bounded, step_slack = direction(0 * bounded)
        length = min(1, reach(step_bounded, step_slack))
        left = (bounded + length * step_bounded) @ (slack + length * step_slack) / gap
        centre = max(left**3, 1e-4) * gap / len(slack)
        # Mehrotra's corrected step can go round in circles; a plain centring step ends that.
        for target in (centre - step_bounded * step_slack, 0.3 * gap / len(slack)):
            step_bounded, step_slack = direction(target / slack)
            length = min(1, 0.995 * reach(step_bounded, step_slack))
            reached = bounded + length * step_bounded, slack + length * step_slack
            if reached[0] @ reached[1] < 0.9 * gap:
                break
        before, (bounded, slack) = (bounded, slack), reached
    # Tapia's indicator: of each pair, the one that vanishes shrinks faster.
    vanishes = bounded / before[0] < slack / before[1]
    tension = (slack[fall] - slack[rise]) / (2 * weights)
    return Point(bounded[own], tension, vanishes[own], vanishes[rise] & vanishes[fall], steps)
