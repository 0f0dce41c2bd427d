"""Compiled products with A and K."""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.fused.compiled import compiled, inner
from sparsebeam_cli.solvers.fused.problem import Rows


@inner
def times(matrices: Complex, blocks: Complex) -> Complex:
    """(F, M, N) @ (F, N, R)."""
    n_bins, _, rank = blocks.shape
    product = np.empty((n_bins, matrices.shape[1], rank), np.complex128)
    for f in range(n_bins):
        if rank == 1:  # BLAS is several times faster when it is told that this is a vector
            np.dot(matrices[f], blocks[f].ravel(), product[f].ravel())
        else:
            np.dot(matrices[f], blocks[f], product[f])
    return product


@compiled
def residual_of(transfer: Complex, data: Complex, x: Real) -> Complex:
    """Y - A X, (F, M, R)."""
    n_bins, _, rank = data.shape
    blocks = np.empty((n_bins, len(x), rank), np.complex128)
    for f in range(n_bins):
        for n in range(len(x)):
            for r in range(rank):
                c = 2 * (f * rank + r)
                blocks[f, n, r] = complex(x[n, c], x[n, c + 1])
    residual = times(transfer, blocks)
    fitted, measured = residual.ravel(), data.ravel()
    for i in range(len(fitted)):
        fitted[i] = measured[i] - fitted[i]
    return residual


@compiled
def add_adjoint(transfer: Complex, residual: Complex, scale: float, total: Real) -> None:
    """Add scale A^H residual to `total`, (N, C)."""
    n_bins, n_mics, rank = residual.shape
    block = np.empty((n_mics, rank), np.complex128)
    conjugate = np.empty((len(total), rank), np.complex128)
    for f in range(n_bins):
        for m in range(n_mics):
            for r in range(rank):
                block[m, r] = complex(residual[f, m, r].real, -residual[f, m, r].imag)
        if rank == 1:
            np.dot(block.ravel(), transfer[f], conjugate.ravel())
        else:
            np.dot(transfer[f].T, block, conjugate)
        for n in range(len(total)):
            for r in range(rank):
                c = 2 * (f * rank + r)
                total[n, c] += scale * conjugate[n, r].real
                total[n, c + 1] -= scale * conjugate[n, r].imag


@compiled
def apply_rows(rows: Rows, x: Real, product: Real) -> None:
    """Write K x into `product`, (P, C)."""
    starts, cells, coefficients = rows
    for p in range(len(product)):
        for c in range(x.shape[1]):
            product[p, c] = 0.0
        for entry in range(starts[p], starts[p + 1]):
            cell, coefficient = cells[entry], coefficients[entry]
            for c in range(x.shape[1]):
                product[p, c] += coefficient * x[cell, c]


@compiled
def add_transposed(rows: Rows, values: Real, total: Real) -> None:
    """Add K^T values to `total`, (N, C)."""
    starts, cells, coefficients = rows
    for p in range(len(values)):
        for entry in range(starts[p], starts[p + 1]):
            cell, coefficient = cells[entry], coefficients[entry]
            for c in range(total.shape[1]):
                total[cell, c] += coefficient * values[p, c]


@compiled
def product_norms(rows: Rows, x: Real) -> Real:
    """The norm of each row of K x, (P,)."""
    starts, cells, coefficients = rows
    norms = np.zeros(len(starts) - 1, np.float64)
    for p in range(len(norms)):
        squared = 0.0
        for c in range(x.shape[1]):
            value = 0.0
            for entry in range(starts[p], starts[p + 1]):
                value += coefficients[entry] * x[cells[entry], c]
            squared += value * value
        norms[p] = np.sqrt(squared)
    return norms


@inner
def row_dot(left: Real, right: Real, p: int) -> float:
    total = 0.0
    for c in range(left.shape[1]):
        total += left[p, c] * right[p, c]
    return total


@compiled
def row_norms(rows: Real) -> Real:
    norms = np.zeros(len(rows), np.float64)
    for p in range(len(rows)):
        norms[p] = np.sqrt(row_dot(rows, rows, p))
    return norms
