"""The duality gap, which proves how near a solution is to the minimum.

For any residual r and dual u with 2 A^H r = K^T (weights * u) and |u_p| <= 1, no X has an
objective below 2 Re<r, Y> - |r|^2. The diagonal rows' duals are chosen to make the equation hold,
and r is scaled until the bounds do.
"""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.compiled import compiled
from sparsebeam_cli.solvers.products import add_adjoint, apply_rows, row_dot
from sparsebeam_cli.solvers.statement import Rows, Statement

_MARGIN = 0.99  # an overloaded cell sheds a little more than it must, so that the sweeps end


def certify(
    statement: Statement, x: Real, dual: Real, residual: Complex, misfit: float, sweeps: int
) -> tuple[float, Real]:
    """The relative gap of `x`, and the load on each cell: past 1, it should not be zero.

    `misfit` is |Y - A x|^2; `residual` may belong to a nearby point. `dual` is completed in place.
    """
    ridge, data_energy = statement.ridge, np.vdot(statement.data, statement.data).real
    unbalanced = -2 * ridge * x
    add_adjoint(statement.transfer, residual, 2.0, unbalanced)
    penalty, worst, unproven, load, traffic = _balance(statement.rows, statement.weights, x, dual, unbalanced, sweeps, (data_energy / len(x)) ** 0.5)
    energy = ridge * np.vdot(x, x) if ridge else 0.0
    objective = misfit + energy + penalty
    overlap = np.vdot(residual, statement.data).real
    squared = np.vdot(residual, residual).real + energy
    scale = 1 / worst if worst * overlap > squared else max(overlap, 0) / max(squared, 1e-300)
    bound = scale * (2 * overlap - scale * squared - unproven)
    negligible = 1e-9 * data_energy + 1e-300
    return max(objective - max(bound, 0), 0) / max(objective, negligible), load, traffic


@compiled
def _balance(
    rows: Rows, weights: Real, x: Real, dual: Real, unbalanced: Real, sweeps: int, typical: float
) -> tuple[float, float, float, Real]:
    starts, cells, coefficients = rows
    n_cells, width = x.shape
    product = np.zeros((len(weights), width), np.float64)
    apply_rows(rows, x, product)
    norms = np.zeros(len(weights), np.float64)
    penalty, absorbing = 0.0, True
    for p in range(len(weights)):
        norms[p] = np.sqrt(row_dot(product, product, p))
        penalty += weights[p] * norms[p]
        absorbing = absorbing and (p >= n_cells or weights[p] > 0)
    for p in range(n_cells, len(weights)):
        squared = row_dot(dual, dual, p)
        if squared > 1 and absorbing:
            for c in range(width):
                dual[p, c] /= np.sqrt(squared)
        for entry in range(starts[p], starts[p + 1]):
            for c in range(width):
                unbalanced[cells[entry], c] -= weights[p] * coefficients[entry] * dual[p, c]
    if sweeps and len(weights) > n_cells:
        _shed_overloads(rows, weights, norms, dual, unbalanced, sweeps)
    load, traffic = np.zeros(n_cells, np.float64), np.zeros(n_cells, np.float64)
    worst = unproven = 0.0
    for p in range(len(weights)):
        if p < n_cells and weights[p] == 0:  # nothing can take this up; it is rounding error
            unproven += np.sqrt(row_dot(unbalanced, unbalanced, p)) * (norms[p] + typical)
        elif p < n_cells:
            for c in range(width):
                dual[p, c] = unbalanced[p, c] / weights[p]
        if weights[p] > 0:
            norm = np.sqrt(row_dot(dual, dual, p))
            worst = norm if norm > worst else worst
            if p < n_cells:
                load[p] = norm
                continue
            for entry in range(starts[p], starts[p + 1]):
                cell = cells[entry]
                if weights[cell] > 0:
                    traffic[cell] += norm * weights[p] * abs(coefficients[entry]) / weights[cell]
    return penalty, worst, unproven, load, traffic


@compiled
def _shed_overloads(rows: Rows, weights: Real, norms: Real, dual: Real, unbalanced: Real, sweeps: int) -> None:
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
    for n in range(n_cells):
        if norms[n] == 0:
            excess[n] = _excess(unbalanced, weights, n)
    moved = np.zeros((1, width), np.float64)
    before = np.inf
    for _ in range(sweeps if n_free else 0):
        total = 0.0
        for n in range(n_cells):
            if excess[n] > 1 - _MARGIN:
                total += (weights[n] * excess[n] / (1 - excess[n])) ** 2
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
                for c in range(width):
                    unbalanced[cells[entry], c] -= weights[p] * coefficients[entry] * moved[0, c]
                excess[cells[entry]] = _excess(unbalanced, weights, cells[entry])


@compiled
def _excess(unbalanced: Real, weights: Real, n: int) -> float:
    squared, bearable = row_dot(unbalanced, unbalanced, n), _MARGIN * weights[n]
    return 1 - bearable / np.sqrt(squared) if squared > bearable**2 else 0.0
