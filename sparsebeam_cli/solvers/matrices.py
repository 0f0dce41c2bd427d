"""Products of stacked complex matrices, in real arithmetic where that is faster."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebeam_cli.datatypes import Complex, Real

_SMALL = 12  # rows, below which halving gains nothing
_BLOCK = 120_000  # entries worked on at once, so that they stay in the cache


def diagonal(matrices: NDArray[Any]) -> NDArray[Any]:
    """A writeable view of the diagonals."""
    return np.einsum("...ii->...i", matrices)


def squared(values: Complex | Real) -> Real:
    return values.real**2 + values.imag**2


def unit_norm(columns: Complex) -> Complex:
    """(..., M, K) columns, each scaled to a norm of 1."""
    return columns / np.linalg.norm(columns, axis=-2, keepdims=True)


def squared_overlaps(first: Complex, second: Complex) -> Real:
    """|a^H b|^2 / (|a|^2 |b|^2) for each column a of one matrix and b of the other."""
    return squared(unit_norm(first).conj().T @ unit_norm(second))


def whitener_of(csm: Complex) -> Complex:
    """The inverse of the lower Cholesky factor of each of (F, M, M) matrices."""
    return _inverted(np.linalg.cholesky(csm))


def _inverted(lower: Complex) -> Complex:
    """By halves, as NumPy's own inverse does not know that it is triangular."""
    if (half := lower.shape[1] // 2) <= _SMALL:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    first = inverse[:, :half, :half] = _inverted(lower[:, :half, :half])
    second = inverse[:, half:, half:] = _inverted(lower[:, half:, half:])
    inverse[:, half:, :half] = -(second @ lower[:, half:, :half]) @ first
    return inverse


def column_products(left: Complex, right: Complex) -> Real:
    """Re(l^H r) for each pair of columns of (..., M, N) arrays whose rows are contiguous."""
    both = np.einsum("...mn,...mn->...n", left.view(left.real.dtype), right.view(right.real.dtype))
    return both[..., ::2] + both[..., 1::2]


def quadratic_forms(matrices: Complex, vectors: Complex) -> Real:
    """v^H H v for Hermitian (F, M, M) and each column of (F, M, N), in the columns' precision."""
    # Single precision has no room for the squares of very quiet or very loud signals.
    scale = np.abs(matrices).max(axis=(1, 2), initial=1e-300)[:, None]
    # The real part of H is symmetric and the imaginary part antisymmetric. So their sum P holds
    # all of H, at half the arithmetic: v^H H v = Re((1 + j) v^H P v).
    packed = ((matrices.real + matrices.imag) / scale[..., None]).astype(vectors.real.dtype)
    n_bins, n_mics, size = vectors.shape
    power = np.empty((n_bins, size))
    width = min(size or 1, max(64, _BLOCK // n_mics))
    depth = max(1, _BLOCK // (n_mics * width))
    for first, start in product(range(0, n_bins, depth), range(0, size, width)):
        bins, cells = slice(first, first + depth), slice(start, start + width)
        block = vectors[bins, :, cells]
        mixed = (packed[bins] @ block.view(packed.dtype)).view(block.dtype)
        mixed *= 1 + 1j
        power[bins, cells] = column_products(mixed, block)
    return power * scale
