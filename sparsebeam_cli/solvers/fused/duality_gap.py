"""The duality gap, which proves how near a solution is to the minimum.

For any residual r and dual u with 2 A^H r = K^T (weights * u) and |u_p| <= 1, no X has an
objective below 2 Re<r, Y> - |r|^2. The diagonal rows' duals are chosen to make the equation hold,
and r is scaled until the bounds do.
"""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.fused.compiled import compiled, inner
from sparsebeam_cli.solvers.fused.problem import FusedProblem, Rows, energy
from sparsebeam_cli.solvers.fused.products import add_adjoint, product_norms, row_dot, row_norms

_MOST_SWEEPS = 200


class GapCheck(NamedTuple):
    gap: float
    objective: float
    strength: Real  # (N,), the norm of each row of x
    load: Real  # (N,), the norm of each diagonal row's dual: past 1, the cell should not be zero
    need: Real  # (N,), the load, and a tenth of what the other rows pass through the cell


def first_gap_check(statement: FusedProblem) -> GapCheck:
    """On x = 0, which is the minimum if no cell is overloaded."""
    transfer, data, _, weights, _, _ = statement
    pull = np.zeros((transfer.shape[2], 2 * len(data) * data.shape[2]))
    add_adjoint(transfer, data, 2.0, pull)
    load = row_norms(pull) / np.maximum(weights[: len(pull)], 1e-100)
    gap = float(np.maximum.reduce(load) > 1)
    return GapCheck(gap, energy(data), np.zeros(len(pull)), load, load)


def certify(
    statement: FusedProblem,
    x: Real,
    dual: Real,
    residual: Complex,
    balanced: Complex,
    thorough: bool = True,
) -> GapCheck:
    """Judge `x`, whose residual is `residual`, by `dual` and a residual that `balanced` it.

    `dual` is completed in place.
    """
    transfer, data, rows, weights, ridge, _ = statement
    unbalanced = -2 * ridge * x if ridge else np.zeros(x.shape)
    add_adjoint(transfer, balanced, 2.0, unbalanced)
    norms = product_norms(rows, x)
    _subtract_flow(rows, weights, dual, unbalanced)
    if thorough and len(weights) > len(x):
        _shed_overloads(rows, weights, norms, dual, unbalanced)
    load, need = np.zeros(len(x)), np.zeros(len(x))
    worst, stray = _complete(rows, weights, unbalanced, dual, load, need)

    data_energy, strength = energy(data), norms[: len(x)]
    ridge_energy = ridge * energy(x) if ridge else 0.0
    objective = energy(residual) + ridge_energy + float(weights.dot(norms))
    overlap, squared = float(np.vdot(balanced, data).real), energy(balanced) + ridge_energy
    scale = 1 / worst if worst * overlap > squared else max(overlap, 0) / max(squared, 1e-300)
    # A cell without a weight has no dual to absorb rounding errors: they count against the bound.
    unproven = stray and stray * (float(strength.max()) + (data_energy / len(x)) ** 0.5)
    bound = max(scale * (2 * overlap - scale * squared - unproven), 0)
    gap = max(objective - bound, 0.0) / max(objective, 1e-9 * data_energy, 1e-300)
    return GapCheck(gap, objective, strength, load, need)


@compiled
def _subtract_flow(rows: Rows, weights: Real, dual: Real, unbalanced: Real) -> None:
    starts, cells, coefficients = rows
    for p in range(len(unbalanced), len(weights)):
        squared = row_dot(dual, dual, p)
        kept = 1 / np.sqrt(squared) if squared > 1 else 1.0
        for entry in range(starts[p], starts[p + 1]):
            if weights[cells[entry]] == 0:  # it could not take up the difference
                kept = 1.0
        for c in range(dual.shape[1]):
            dual[p, c] *= kept
        for entry in range(starts[p], starts[p + 1]):
            cell, coefficient = cells[entry], weights[p] * coefficients[entry]
            for c in range(dual.shape[1]):
                unbalanced[cell, c] -= coefficient * dual[p, c]


@compiled
def _complete(
    rows: Rows, weights: Real, unbalanced: Real, dual: Real, load: Real, need: Real
) -> tuple[float, float]:
    """Let the diagonal rows take the rest; return the largest dual and what none could take."""
    starts, cells, coefficients = rows
    worst = stray = 0.0
    for p in range(len(weights)):
        norm = 0.0
        if p >= len(load) and weights[p] > 0:
            norm = np.sqrt(row_dot(dual, dual, p))
            for entry in range(starts[p], starts[p + 1]):
                cell = cells[entry]
                if weights[cell] > 0:
                    need[cell] += 0.1 * norm * weights[p] * abs(coefficients[entry]) / weights[cell]
        elif weights[p] > 0:
            for c in range(dual.shape[1]):
                dual[p, c] = unbalanced[p, c] / weights[p]
            norm = load[p] = need[p] = np.sqrt(row_dot(dual, dual, p))
        elif p < len(load):
            stray += np.sqrt(row_dot(unbalanced, unbalanced, p))
        worst = norm if norm > worst else worst
    return worst, stray


@compiled
def _shed_overloads(rows: Rows, weights: Real, norms: Real, dual: Real, unbalanced: Real) -> None:
    """Among cells at zero the duals are free: pass each overload on to neighbours with room."""
    starts, cells, coefficients = rows
    n_cells, width = unbalanced.shape
    excess = np.zeros(n_cells, np.float64)  # the share of a cell's load that it has to shed
    free = np.zeros(len(weights), np.int64)
    n_free = 0
    for p in range(n_cells, len(weights)):
        free[n_free] = p
        usable = weights[p] > 0
        for entry in range(starts[p], starts[p + 1]):
            usable = usable and norms[cells[entry]] == 0 and weights[cells[entry]] > 0
        n_free += usable
    # A cell sheds a little more than it must, so that the sweeps end.
    margin = 0.0
    for n in range(n_cells):
        if norms[n] == 0 and weights[n] > 0:
            overload = _excess(unbalanced, weights[n], n)
            margin = overload if overload > margin else margin
    margin = 0.01 if margin > 0.01 else margin
    for n in range(n_cells):
        if norms[n] == 0 and weights[n] > 0:
            excess[n] = _excess(unbalanced, (1 - margin) * weights[n], n)
    moved = np.zeros((1, width), np.float64)
    before = np.inf
    for _ in range(_MOST_SWEEPS if n_free else 0):
        total = 0.0
        for n in range(n_cells):
            if excess[n] > margin + 1e-7:  # overloaded by more than rounding
                shed = weights[n] * excess[n] / (1 - excess[n])
                total += shed * shed
        if total == 0 or total > 0.98 * before:
            break
        before = total
        for k in range(n_free):
            p = free[k]
            curvature = pressure = 0.0
            for entry in range(starts[p], starts[p + 1]):
                curvature += coefficients[entry] ** 2
                pressure += excess[cells[entry]]
            if pressure == 0:
                continue
            for c in range(width):
                moved[0, c] = dual[p, c]
            for entry in range(starts[p], starts[p + 1]):
                rate = 1.9 * coefficients[entry] * excess[cells[entry]] / (curvature * weights[p])
                for c in range(width):
                    moved[0, c] += rate * unbalanced[cells[entry], c]
            squared = row_dot(moved, moved, np.int64(0))
            kept = 1 / np.sqrt(squared) if squared > 1 else 1.0
            for c in range(width):
                moved[0, c] = kept * moved[0, c] - dual[p, c]
                dual[p, c] += moved[0, c]
            for entry in range(starts[p], starts[p + 1]):
                cell = np.int64(cells[entry])  # as above, or `_excess` would compile twice
                for c in range(width):
                    unbalanced[cell, c] -= weights[p] * coefficients[entry] * moved[0, c]
                excess[cell] = _excess(unbalanced, (1 - margin) * weights[cell], cell)


@inner
def _excess(unbalanced: Real, bearable: float, n: int) -> float:
    squared = row_dot(unbalanced, unbalanced, n)
    return 1 - bearable / np.sqrt(squared) if squared > bearable * bearable else 0.0
