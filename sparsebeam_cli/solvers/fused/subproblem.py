"""The problem on a working set of cells, with all the others held at zero."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.fused.compiled import compiled
from sparsebeam_cli.solvers.fused.problem import FusedProblem, Rows
from sparsebeam_cli.solvers.fused.products import row_dot


class Subproblem(NamedTuple):
    """The weights are inside `rows`, so the penalty is the plain sum of the rows' norms."""

    transfer: Complex
    data: Complex
    rows: Rows
    ridge: float
    cells: Index  # which of the statement's cells these are
    diagonal: Real  # the first rows' coefficients
    n_rows: int
    target: Index  # for each of the statement's rows: which row here holds it, or -1
    share: Real  # and which signed part of that row it is


def restrict(statement: FusedProblem, working: Mask) -> Subproblem:
    transfer, data, all_rows, weights, ridge, order = statement
    cells = working.nonzero()[0] if order is None else order[working[order]]
    rows, target, share = restricted_rows(all_rows, weights, cells, len(working))
    if order is not None or len(cells) < len(working):
        transfer = transfer.take(cells, axis=2)
    starts, _, coefficients = rows
    diagonal = coefficients[: len(cells)]
    return Subproblem(transfer, data, rows, ridge, cells, diagonal, len(starts) - 1, target, share)


@compiled
def restricted_rows(
    rows: Rows, weights: Real, chosen: Index, n_cells: int
) -> tuple[Rows, Index, Real]:
    """A row that keeps only one of its cells is added to that cell's diagonal row."""
    starts, cells, coefficients = rows
    place = np.zeros(n_cells, np.int64)  # counted from 1
    new_starts = np.zeros(len(starts), np.uint32)
    new_cells = np.zeros(len(cells), np.uint32)
    new_coefficients = np.zeros(len(cells), np.float64)
    target = np.zeros(len(weights), np.int64)
    share = np.zeros(len(weights), np.float64)
    for i in range(len(chosen)):
        place[chosen[i]] = new_starts[i + 1] = i + 1
        new_cells[i] = i
    n_rows = len(chosen)
    for p in range(len(weights)):
        begin = end = np.int64(new_starts[n_rows])
        cell, coefficient = -1, 0.0
        for entry in range(starts[p], starts[p + 1]):
            if place[cells[entry]] and weights[p] > 0:
                if cell >= 0:
                    new_cells[end], new_coefficients[end] = cell, coefficient
                    end += 1
                cell, coefficient = place[cells[entry]] - 1, weights[p] * coefficients[entry]
        if end > begin:
            new_cells[end], new_coefficients[end] = cell, coefficient
            target[p], share[p] = n_rows, 1.0
            n_rows += 1
            new_starts[n_rows] = end + 1
        else:
            target[p], share[p] = cell, coefficient
            if cell >= 0:
                new_coefficients[cell] += abs(coefficient)
    for p in range(len(weights)):
        if 0 <= target[p] < len(chosen):
            share[p] /= new_coefficients[target[p]]
    end = np.int64(new_starts[n_rows])
    return (new_starts[: n_rows + 1], new_cells[:end], new_coefficients[:end]), target, share


@compiled
def gather_dual(target: Index, share: Real, dual: Real, n_rows: int) -> Real:
    """The subproblem's dual, from the statement's."""
    local = np.zeros((n_rows, dual.shape[1]), np.float64)
    for p in range(len(target)):
        if target[p] >= 0:
            for c in range(dual.shape[1]):
                local[target[p], c] += share[p] * dual[p, c]
    return local


@compiled
def scatter_cells(cells: Index, local: Real, x: Real) -> None:
    for i in range(len(cells)):
        for c in range(x.shape[1]):
            x[cells[i], c] = local[i, c]


@compiled
def scatter_dual(target: Index, share: Real, before: Real, after: Real, dual: Real) -> None:
    """Rows that were added together keep their differences, unless they are at their bound.

    Those differences are what keeps the cells outside the working set from overloading.
    """
    for p in range(len(target)):
        row, sign = target[p], 1.0 if share[p] > 0 else -1.0
        if row < 0:
            continue
        room = 1 - row_dot(after, after, row)
        kept = 0.0 if room < 0.01 else 1.0 if room > 0.1 else 10 * room
        for c in range(dual.shape[1]):
            dual[p, c] = sign * after[row, c] + kept * (dual[p, c] - sign * before[row, c])
