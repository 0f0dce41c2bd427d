"""Products of stacked complex matrices, in real arithmetic where that is faster."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebeam_cli.datatypes import Complex, Real


def diagonal(matrices: NDArray[Any]) -> NDArray[Any]:
    """A writeable view of the diagonals."""
    return np.einsum("...ii->...i", matrices)


def squared(values: Complex) -> Real:
    return values.real**2 + values.imag**2


def real_times(matrices: Real, columns: Complex) -> Complex:
    """matrices @ columns in real arithmetic, and in the columns' precision."""
    parts = np.ascontiguousarray(columns).view(columns.real.dtype)
    return (matrices.astype(parts.dtype, copy=False) @ parts).view(columns.dtype)


def in_basis(rows: Real, csm: Complex) -> Complex:
    """rows @ csm @ rows^T."""
    return real_times(rows, real_times(rows, csm).mT).conj()


def column_products(left: Complex, right: Complex) -> Real:
    """Re(l^H r) for each pair of columns of (..., M, N) arrays whose rows are contiguous."""
    both = np.einsum("...mn,...mn->...n", left.view(left.real.dtype), right.view(right.real.dtype))
    return both[..., ::2] + both[..., 1::2]
