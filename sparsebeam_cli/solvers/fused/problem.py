"""The one problem that every block-sparse method states, and what its solvers return.

    minimise  sum_f |Y_f - A_f X_f|^2  +  ridge |X|^2  +  sum_p weight_p |(K X)_p|

X has a row for each of N cells, which holds that cell's R values in each of F bins, and |.| of a
row is its 2-norm. Solvers hold X as real numbers, (N, C) with C = 2 F R.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real

# A sparse real matrix K, (P, N), whose first N rows are diagonal: where each row starts, (P + 1,),
# and the entries' cells and coefficients. A named tuple takes longer to pass into compiled code,
# and the indices are uint32 so that it need not test them for being negative.
Rows = tuple[Index, Index, Real]


class FusedProblem(NamedTuple):
    transfer: Complex  # A, (F, M, N), with columns of norm 1
    data: Complex  # Y, (F, M, R)
    rows: Rows
    weights: Real  # (P,)
    ridge: float = 0.0
    order: Index | None = None  # of the cells, so that each row's cells lie close together


class Solution(NamedTuple):
    x: Real  # (N, C)
    dual: Real  # (P, C): 2 A^H (Y - A X) - 2 ridge X = K^T (weights * dual), rows of norm <= 1
    gap: float  # a proven bound on the objective's relative excess over its minimum
    iterations: int
    objective: float
    balanced: Complex | None = None  # the residual that the dual was made for, if not that of x

    @property
    def values(self) -> Complex:
        """X as complex numbers, (N, F R)."""
        return self.x.view(complex)


Solver = Callable[[FusedProblem, float, Solution | None], Solution]  # to a gap, from a start


def beam_power(transfer: Complex, data: Complex) -> Real:
    """The squared row norms of A^H Y, over all bins, (N,)."""
    beams = (data.conj().mT @ transfer).reshape(-1, transfer.shape[-1])
    return (beams.real**2 + beams.imag**2).sum(axis=0)


def energy(values: Real | Complex) -> float:
    return float(np.vdot(values, values).real)


@lru_cache(maxsize=4)
def identity(size: int, dtype: type) -> Real | Complex:
    """In LAPACK's order. It is shared, so nothing may write to it."""
    return np.eye(size, dtype=dtype, order="F")


def regularised_inverse(eigenvalues: Real, ridge: float) -> Real:
    """1 / (eigenvalue of A A^H + ridge), or 0 where A is blind."""
    seen = eigenvalues + ridge > 1e-12 * eigenvalues.max(axis=-1, keepdims=True)
    return seen / np.where(seen, eigenvalues + ridge, 1)
