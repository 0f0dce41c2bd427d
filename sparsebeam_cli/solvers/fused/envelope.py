"""Cholesky factors of K^T H K, stored by their envelope.

Each row is kept from its first non-zero to the diagonal, so a circle or a ragged set of cells costs
little more than a band. Row i fills values[offsets[i]:offsets[i + 1]] and ends in 1 / L[i, i].
"""

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.solvers.fused.compiled import compiled, inner
from sparsebeam_cli.solvers.fused.problem import Rows

# Fused rows grow 1e14 times stiffer than free ones, and rounding would cost the definiteness.
DIAGONAL_LIFT = 1 + 1e-14


@compiled
def envelope_offsets(rows: Rows, n_cells: int, width: int) -> Index:
    """The layout of K^T H K, where each cell has `width` unknowns."""
    starts, cells, _ = rows
    reach = np.zeros(n_cells, np.int64)
    for p in range(n_cells, len(starts) - 1):
        for one in range(starts[p], starts[p + 1]):
            for other in range(starts[p], starts[p + 1]):
                apart = np.int64(cells[one]) - np.int64(cells[other])
                if apart > reach[cells[one]]:
                    reach[cells[one]] = apart
    offsets = np.zeros(n_cells * width + 1, np.int64)
    for i in range(n_cells * width):
        offsets[i + 1] = offsets[i] + reach[i // width] * width + i % width + 1
    return offsets


@compiled
def factorise(rows: Rows, stiffness: Real, relief: Real, shift: float, offsets: Index) -> Real:
    """The factor of shift I + K^T H K, with blocks H_p = stiffness_p I - relief_p relief_p^T."""
    starts, cells, coefficients = rows
    width = relief.shape[1]
    values = np.zeros(offsets[-1], np.float64)
    for p in range(len(stiffness)):
        for one in range(starts[p], starts[p + 1]):
            for other in range(starts[p], starts[p + 1]):
                if cells[other] > cells[one]:
                    continue
                product = coefficients[one] * coefficients[other]
                for a in range(width):
                    i = cells[one] * width + a
                    block = offsets[i + 1] - 1 - i + cells[other] * width
                    values[block + a] += product * stiffness[p]
                    for b in range(a + 1 if one == other else width):
                        values[block + b] -= product * relief[p, a] * relief[p, b]
    for i in range(len(offsets) - 1):
        base = offsets[i + 1] - 1 - i  # column j of this row is at base + j
        first = offsets[i] - base
        for j in range(first, i):
            above = offsets[j + 1] - 1 - j
            shared = first if first > offsets[j] - above else offsets[j] - above
            total = _dot(values, base + shared, values, above + shared, j - shared)
            values[base + j] = (values[base + j] - total) * values[above + j]
        diagonal = values[base + i] * DIAGONAL_LIFT + shift
        pivot = diagonal - _dot(values, offsets[i], values, offsets[i], i - first)
        values[base + i] = 1 / np.sqrt(pivot if pivot > 1e-15 * diagonal else diagonal)
    return values


@inner
def forward(offsets: Index, values: Real, vector: Real) -> None:
    """Replace `vector` by L^-1 vector."""
    for i in range(len(vector)):
        length = offsets[i + 1] - offsets[i] - 1
        total = _dot(values, offsets[i], vector, i - length, length)
        vector[i] = (vector[i] - total) * values[offsets[i] + length]


@inner
def backward(offsets: Index, values: Real, vector: Real) -> None:
    """Replace `vector` by L^-T vector."""
    for i in range(len(vector) - 1, -1, -1):
        length = offsets[i + 1] - offsets[i] - 1
        solved = vector[i] * values[offsets[i] + length]
        vector[i] = solved
        row, first = np.uint64(offsets[i]), np.uint64(i - length)
        for j in range(np.uint64(length)):
            vector[first + j] -= values[row + j] * solved


@compiled
def forward_many(offsets: Index, values: Real, given: Real, columns: Real) -> None:
    """Write L^-1 given into `columns`, which is another array."""
    for c in range(columns.shape[1] if len(columns) else 0):
        columns[0, c] = values[0] * given[0, c]
    # Several rows at a time save stores: up to three near ones, then the others in fours.
    for i in range(1, len(columns)):
        base = offsets[i + 1] - 1 - i
        first, inverse = offsets[i] - base, values[base + i]
        near = i - (i - first) % 4
        j0, j1, j2 = i - 1, (i - 2 if i > 1 else 0), (i - 3 if i > 2 else 0)
        v0 = inverse * values[base + j0] if i - 1 >= near else 0.0
        v1 = inverse * values[base + j1] if i - 2 >= near else 0.0
        v2 = inverse * values[base + j2] if i - 3 >= near else 0.0
        for c in range(columns.shape[1]):
            known = v0 * columns[j0, c] + v1 * columns[j1, c] + v2 * columns[j2, c]
            columns[i, c] = inverse * given[i, c] - known
        for j in range(first, near, 4):
            v0, v1 = inverse * values[base + j], inverse * values[base + j + 1]
            v2, v3 = inverse * values[base + j + 2], inverse * values[base + j + 3]
            for c in range(columns.shape[1]):
                known = v0 * columns[j, c] + v1 * columns[j + 1, c]
                columns[i, c] -= known + v2 * columns[j + 2, c] + v3 * columns[j + 3, c]


@compiled
def backward_many(offsets: Index, values: Real, columns: Real) -> None:
    """Replace `columns` by L^-T columns."""
    for top in range(len(columns) - 1, -1, -4):
        bottom, first = (top - 3 if top > 3 else 0), top
        for i in range(top, bottom - 1, -1):
            base = offsets[i + 1] - 1 - i
            start, inverse = offsets[i] - base, values[base + i]
            first = start if start < first else first
            for c in range(columns.shape[1]):
                columns[i, c] *= inverse
            for j in range(start if start > bottom else bottom, i):
                value = values[base + j]
                for c in range(columns.shape[1]):
                    columns[j, c] -= value * columns[i, c]
        for j in range(first, bottom):  # the four rows together, which saves stores
            v0, v1 = _entry(offsets, values, top, j), _entry(offsets, values, top - 1, j)
            v2, v3 = _entry(offsets, values, top - 2, j), _entry(offsets, values, top - 3, j)
            for c in range(columns.shape[1]):
                near = v0 * columns[top, c] + v1 * columns[top - 1, c]
                columns[j, c] -= near + v2 * columns[top - 2, c] + v3 * columns[top - 3, c]


@inner
def _entry(offsets: Index, values: Real, i: int, j: int) -> float:
    """L[i, j], for j < i."""
    place = offsets[i + 1] - 1 - i + j
    return values[place] if place >= offsets[i] else 0.0


@inner
def solve_many(offsets: Index, values: Real, given: Real, columns: Real) -> None:
    """Write (L L^T)^-1 given into `columns`, which is another array."""
    size, count = columns.shape
    if count > 4 or len(values) < 6 * size:
        forward_many(offsets, values, given, columns)
        backward_many(offsets, values, columns)
        return
    vector = np.zeros(size, np.float64)  # here the band fills a vector unit, not the columns
    for c in range(count):
        for i in range(size):
            vector[i] = given[i, c]
        forward(offsets, values, vector)
        backward(offsets, values, vector)
        for i in range(size):
            columns[i, c] = vector[i]


@inner
def _dot(left: Real, left_start: int, right: Real, right_start: int, length: int) -> float:
    # Unsigned indices cannot wrap around, which lets the loop use vector units.
    one, other = np.uint64(left_start), np.uint64(right_start)
    total = 0.0
    for j in range(np.uint64(length)):
        total += left[one + j] * right[other + j]
    return total
