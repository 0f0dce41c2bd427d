"""The row-by-row algebra of a primal-dual interior-point step.

Row p's norm is bounded by t_p, so (t, z) lies in a second-order cone, and so does its dual (1, -u).
Nesterov and Todd's scaling maps both to one point, from which Mehrotra's step is taken. A vector
of a cone is held as a head, (P,), and a tail, (P, C).
"""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.fused.compiled import compiled, inner
from sparsebeam_cli.solvers.fused.problem import Rows
from sparsebeam_cli.solvers.fused.products import (
    add_adjoint,
    add_transposed,
    apply_rows,
    residual_of,
    row_dot,
)

# What `vectors`, `heads` and `tails` hold. Three arrays pass into compiled code faster than twenty.
X, GRADIENT, FORCE = range(3)
PRIMAL, SCALING, POINT, TARGET, STEP, CHANGE = range(6)
DUAL, RELIEF = 6, 7  # tails only
PRIMAL_ROOM, DUAL_ROOM, STIFFNESS = 6, 7, 8  # heads only
N_HEADS, N_TAILS = 9, 8


@compiled
def enter(norms: Real, dual: Real, setback: float, margin: float, heads: Real, tails: Real) -> None:
    """Start inside the cones of rows with these `norms`: a warm start would jam on the surfaces."""
    for p in range(len(norms)):
        heads[PRIMAL, p] = norms[p] * (1 + setback) + margin
        squared = row_dot(dual, dual, p)
        kept = (1 - setback) / np.sqrt(squared if squared > 1 else 1.0)
        for c in range(dual.shape[1]):
            tails[DUAL, p, c] = kept * dual[p, c]


@compiled
def advance(
    transfer: Complex,
    data: Complex,
    rows: Rows,
    ridge: float,
    length: float,
    vectors: Real,
    heads: Real,
    tails: Real,
) -> tuple[float, float]:
    """Take the last step, scale the cones, and set the force that aims at no complementarity.

    Returns the objective and the complementarity.
    """
    x, gradient, force = vectors[X], vectors[GRADIENT], vectors[FORCE]
    objective = complementarity = 0.0
    for n in range(len(x)):
        for c in range(x.shape[1]):
            x[n, c] += length * force[n, c]
            gradient[n, c] = -2 * ridge * x[n, c]
            objective += ridge * x[n, c] * x[n, c]
    residual = residual_of(transfer, data, x)
    for value in residual.ravel():
        objective += value.real * value.real + value.imag * value.imag
    add_adjoint(transfer, residual, 2.0, gradient)

    z, u, w, point, target = tails[PRIMAL], tails[DUAL], tails[SCALING], tails[POINT], tails[TARGET]
    relief, row_force = tails[RELIEF], tails[CHANGE]
    apply_rows(rows, x, z)
    # Short loops, so that several rows wait for their roots and divisions at once.
    for p in range(len(z)):
        t = heads[PRIMAL, p] = heads[PRIMAL, p] + length * heads[CHANGE, p]
        zz = uu = zu = 0.0
        for c in range(z.shape[1]):
            dual = u[p, c] = u[p, c] + length * tails[CHANGE, p, c]
            zz, uu, zu = zz + z[p, c] * z[p, c], uu + dual * dual, zu + z[p, c] * dual
        heads[PRIMAL_ROOM, p], heads[DUAL_ROOM, p] = np.sqrt(t * t - zz), np.sqrt(1 - uu)
        heads[POINT, p] = t - zu
        objective += t
        complementarity += t - zu
    for p in range(len(z)):
        t, primal_room, dual_room = heads[PRIMAL, p], heads[PRIMAL_ROOM, p], heads[DUAL_ROOM, p]
        per_both = 1 / (primal_room * dual_room)
        gamma = np.sqrt(0.5 + 0.5 * heads[POINT, p] * per_both)
        heads[SCALING, p] = (t * dual_room + primal_room) * per_both * 0.5 / gamma
        heads[POINT, p], heads[TARGET, p] = gamma, -gamma
        heads[STIFFNESS, p] = dual_room * dual_room * per_both
    for p in range(len(z)):
        t, w0, gamma = heads[PRIMAL, p], heads[SCALING, p], heads[POINT, p]
        stiffness, per_dual = heads[STIFFNESS, p], 1 / heads[DUAL_ROOM, p]
        per_primal, mixed = stiffness * per_dual, 0.5 / (gamma * (w0 + 1))
        half, softness = mixed * (w0 + 1), 2 / (2 * w0 * w0 - 1)
        radial = np.sqrt(stiffness * softness)
        for c in range(z.shape[1]):
            primal, dual = z[p, c] * per_primal, u[p, c] * per_dual
            w[p, c] = (primal + dual) * half
            relief[p, c], row_force[p, c] = radial * w[p, c], -w0 * softness * w[p, c]
            point[p, c] = ((gamma + per_dual) * primal - (gamma + t * per_primal) * dual) * mixed
            target[p, c] = -point[p, c]
        if not 0 < stiffness < np.inf:  # rounding has left the cone
            complementarity = np.nan
    _gather_force(rows, row_force, gradient, force)
    return objective, complementarity


@compiled
def direction(rows: Rows, vectors: Real, heads: Real, tails: Real) -> float:
    """Complete the change of x, now in vectors[FORCE], to a step; return how far it can go."""
    w, point, target, step = tails[SCALING], tails[POINT], tails[TARGET], tails[STEP]
    dual_change = tails[CHANGE]
    apply_rows(rows, vectors[FORCE], step)
    steepest = 1e-9
    for p in range(len(w)):
        w0, gamma, per_primal = heads[SCALING, p], heads[POINT, p], 1 / heads[PRIMAL_ROOM, p]
        along, target_along = row_dot(w, step, p) * per_primal, row_dot(w, target, p)
        dt = (w0 * heads[TARGET, p] - target_along + 2 * w0 * along) / (2 * w0 * w0 - 1)
        a0 = w0 * dt - along
        b0 = heads[TARGET, p] - a0
        turn = along / (1 + w0) - dt
        dual_turn = (target_along - along - turn * (w0 * w0 - 1)) / (1 + w0) - b0
        point_a = point_b = aa = bb = 0.0
        for c in range(w.shape[1]):
            a = step[p, c] * per_primal + turn * w[p, c]
            b = target[p, c] - a
            step[p, c] = a
            dual_change[p, c] = -heads[DUAL_ROOM, p] * (b + dual_turn * w[p, c])
            point_a, point_b = point_a + point[p, c] * a, point_b + point[p, c] * b
            aa, bb = aa + a * a, bb + b * b
        heads[STEP, p], heads[CHANGE, p] = a0, dt * heads[PRIMAL_ROOM, p]
        for mean, determinant in (
            (gamma * a0 - point_a, a0 * a0 - aa),
            (gamma * b0 - point_b, b0 * b0 - bb),
        ):
            descent = np.sqrt(abs(mean * mean - determinant)) - mean
            if not descent < np.inf:
                return 0.0
            steepest = descent if descent > steepest else steepest
    return 1 / steepest


@compiled
def correct(rows: Rows, goal: float, vectors: Real, heads: Real, tails: Real) -> None:
    """Aim at complementarity `goal`, allowing for the curvature that the last step met."""
    w, point, target, step = tails[SCALING], tails[POINT], tails[TARGET], tails[STEP]
    u, row_force = tails[DUAL], tails[CHANGE]
    for p in range(len(w)):
        w0, gamma, a0 = heads[SCALING, p], heads[POINT, p], heads[STEP, p]
        dual_room, b0 = heads[DUAL_ROOM, p], heads[TARGET, p] - a0
        wanted = goal / (heads[PRIMAL_ROOM, p] * dual_room) - a0 * b0
        across = 0.0
        for c in range(w.shape[1]):
            a = step[p, c]
            b = target[p, c] - a
            wanted -= a * b
            target[p, c] = -(a0 * b + b0 * a)
            across += point[p, c] * target[p, c]
        head, along, per_gamma = gamma * wanted - across, 0.0, 1 / gamma
        for c in range(w.shape[1]):
            target[p, c] = (target[p, c] - head * point[p, c]) * per_gamma - point[p, c]
            along += w[p, c] * target[p, c]
        head -= gamma
        heads[TARGET, p] = head
        turn = along / (1 + w0) - head + 2 * w0 * (w0 * head - along) / (2 * w0 * w0 - 1)
        for c in range(w.shape[1]):
            row_force[p, c] = dual_room * (target[p, c] + turn * w[p, c]) - u[p, c]
    _gather_force(rows, row_force, vectors[GRADIENT], vectors[FORCE])


@inner
def _gather_force(rows: Rows, row_force: Real, gradient: Real, force: Real) -> None:
    for n in range(len(force)):
        for c in range(force.shape[1]):
            force[n, c] = gradient[n, c]
    add_transposed(rows, row_force, force)
