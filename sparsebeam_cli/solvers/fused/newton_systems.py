"""Two ways to solve Newton's equations (2 A^H A + 2 ridge + K^T H K) change = force.

Each row's block H_p = stiffness_p I - relief_p relief_p^T couples all the columns of X.
"""

import numpy as np
from scipy.linalg import blas, lapack

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.solvers.fused.compiled import compiled
from sparsebeam_cli.solvers.fused.envelope import (
    DIAGONAL_LIFT,
    backward,
    envelope_offsets,
    factorise,
    forward,
    forward_many,
)
from sparsebeam_cli.solvers.fused.problem import identity
from sparsebeam_cli.solvers.fused.products import (
    add_adjoint,
    add_transposed,
    apply_rows,
    residual_of,
)
from sparsebeam_cli.solvers.fused.subproblem import Subproblem

_SHIFT = 1e-9  # K has a null space in pure TV. The next step mends what this spoils.
_MOST_REFINEMENTS = 30


class SparseSystem:
    """Factor the sparse part and add A by Woodbury's identity. Best for one snapshot."""

    def __init__(self, problem: Subproblem) -> None:
        n_bins, n_mics, rank = problem.data.shape
        n_cells, width = len(problem.cells), 2 * n_bins * rank
        self.problem = problem
        self.offsets = envelope_offsets(problem.rows, n_cells, width)
        # What each real unknown adds to the real and imaginary parts of A X.
        response = np.zeros((n_cells, width // 2, 2, width // 2, n_mics), complex)
        for column in range(width // 2):
            columns = problem.transfer[column // rank].T
            response[:, column, 0, column], response[:, column, 1, column] = columns, 1j * columns
        self.response = response.view(float).reshape(n_cells * width, -1)
        self.whitened = np.empty_like(self.response)
        self.identity = identity(self.response.shape[1], float)

    def factorise(self, stiffness: Real, relief: Real) -> bool:
        """Returns whether rounding has left the system definite."""
        shift = 2 * self.problem.ridge + _SHIFT
        self.factor = factorise(self.problem.rows, stiffness, relief, shift, self.offsets)
        forward_many(self.offsets, self.factor, self.response, self.whitened)
        coupling = blas.dsyrk(1.0, self.whitened.T, 0.5, self.identity, 0, 1)
        lower, failed = lapack.dpotrf(coupling, 1, 0, 1)
        self.coupling = lower.T
        return not failed

    def solve(self, force: Real) -> None:
        """Replace `force` by the change that it causes."""
        _woodbury(self.offsets, self.factor, self.whitened, self.coupling, force.ravel())


@compiled
def _woodbury(offsets: Index, factor: Real, whitened: Real, upper: Real, vector: Real) -> None:
    forward(offsets, factor, vector)
    size = len(upper)
    small = np.zeros(size, np.float64)
    for i in range(len(vector)):
        for j in range(size):
            small[j] += whitened[i, j] * vector[i]
    for i in range(size):
        small[i] /= upper[i, i]
        for j in range(np.uint64(i + 1), np.uint64(size)):
            small[j] -= upper[i, j] * small[i]
    for i in range(size - 1, -1, -1):
        total = 0.0
        for j in range(np.uint64(i + 1), np.uint64(size)):
            total += upper[i, j] * small[j]
        small[i] = (small[i] - total) / upper[i, i]
    for i in range(len(vector)):
        total = 0.0
        for j in range(size):
            total += whitened[i, j] * small[j]
        vector[i] -= total
    backward(offsets, factor, vector)


class RowSystem:
    """Invert the part that all columns share, and add the reliefs by Woodbury's identity.

    Its cost hardly grows with the number of columns, so it is best for many snapshots.
    """

    def __init__(self, problem: Subproblem) -> None:
        self.problem = problem
        self.curvature = 2 * problem.transfer.conj().mT @ problem.transfer
        self.curvature += (2 * problem.ridge + _SHIFT) * np.eye(len(problem.cells))
        self.matrix = self._times_rows(np.eye(len(problem.cells)))

    def factorise(self, stiffness: Real, relief: Real) -> bool:
        """Returns whether rounding has left the system definite."""
        shared = np.zeros(self.curvature.shape[1:])
        add_transposed(self.problem.rows, stiffness[:, None] * self.matrix, shared)
        shared.flat[:: len(shared) + 1] *= DIAGONAL_LIFT
        self.inverse = self.curvature + shared
        for matrix in self.inverse:
            lower, failed = lapack.zpotrf(matrix, 1)
            if failed:
                return False
            matrix[:] = lapack.zpotri(lower, 1, 1)[0]
            matrix += matrix.conj().T
            matrix.flat[:: len(matrix) + 1] /= 2
        self.relief = relief
        coupling = np.eye(len(relief))
        for inverse, part in zip(self.inverse, self._by_bin(relief), strict=True):
            half = self._times_rows(inverse.view(float)).view(complex)
            between = self._times_rows(half.T.copy().view(float)).view(complex)
            between *= part @ part.conj().T
            coupling -= between.real
        for lift in (0, 1e-6, 1e-3, 1, 1e3):  # a stiffer system still serves `solve_refined`
            coupling.flat[:: len(coupling) + 1] += lift
            self.coupling, failed = lapack.dpotrf(coupling.T, 1, 0)
            if not failed:
                break
        return not failed

    def solve(self, force: Real) -> None:
        """Replace `force` by the change that it causes."""
        along = np.vecdot(self._times_rows(self._shared_solve(force)), self.relief)
        along = lapack.dpotrs(self.coupling, along, 1)[0]
        add_transposed(self.problem.rows, along[:, None] * self.relief, force)
        force[:] = self._shared_solve(force)

    def _shared_solve(self, force: Real) -> Real:
        change = np.empty_like(force)
        self._by_bin(change)[...] = self.inverse @ self._by_bin(force)
        return change

    def _by_bin(self, values: Real) -> Real:
        return values.view(complex).reshape(len(values), len(self.curvature), -1).swapaxes(0, 1)

    def _times_rows(self, values: Real) -> Real:
        product = np.empty((self.problem.n_rows, values.shape[1]))
        apply_rows(self.problem.rows, values, product)
        return product


def solve_refined(
    system: SparseSystem | RowSystem, stiffness: Real, relief: Real, force: Real
) -> Real:
    """The change that `force` causes, by conjugate gradients that `system` only preconditions."""
    transfer, data, rows, ridge = system.problem[:4]
    change, direction, left = np.zeros_like(force), np.zeros_like(force), force.copy()
    product, silence = np.empty_like(relief), np.zeros_like(data)
    first = before = np.inf
    for iteration in range(_MOST_REFINEMENTS):
        guess = left.copy()
        system.solve(guess)
        size = float(np.vdot(guess, left))
        first = size if iteration == 0 else first
        if not 1e-14 * first < size < 1e6 * first:
            break
        direction, before = guess + size / before * direction, size
        apply_rows(rows, direction, product)
        product[:] = stiffness[:, None] * product - relief * np.vecdot(relief, product)[:, None]
        response = 2 * ridge * direction
        add_transposed(rows, product, response)
        add_adjoint(transfer, residual_of(transfer, silence, direction), -2.0, response)
        curvature = np.vdot(direction, response)
        if not curvature > 0:
            break
        change += size / curvature * direction
        left -= size / curvature * response
    return change
