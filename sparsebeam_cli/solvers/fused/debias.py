"""Undo a penalty's shrinkage, keeping the zeros and the fused groups that it found."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.fused.admm import quadratic_step
from sparsebeam_cli.solvers.fused.problem import FusedProblem, beam_power, energy
from sparsebeam_cli.solvers.fused.products import add_adjoint, product_norms, residual_of, row_norms
from sparsebeam_cli.solvers.fused.subproblem import restrict

_FUSED = 1e-4  # of the strongest cell: how far a row at zero may move


class Refit(NamedTuple):
    x: Real
    misfit: float  # |Y - A x|^2
    freedom: float  # the effective number of rows that were fitted


def refit(statement: FusedProblem, x: Real, noise_power: float, like: Real | None = None) -> Refit:
    """Least squares in which each row of K x may change by about its own size, or that in K `like`.

    Plain least squares on the support would set alike columns against each other.
    """
    like = x if like is None else like
    strength = row_norms(like)
    if not strength.any():
        return Refit(x, energy(statement.data), 0.0)
    problem = restrict(statement._replace(weights=np.sign(statement.weights)), strength > 0)
    local = x[problem.cells]
    sizes = product_norms(problem.rows, like[problem.cells])
    # The cells of a wide source share one value, and so they share one prior.
    spread = max(1.0, np.linalg.norm(statement.data) / strength.max())
    stiffness = 2 * noise_power / spread / (sizes + _FUSED * strength.max()) ** 2
    columns, mixer = quadratic_step(problem, stiffness, 1e-6)[2:]
    add_adjoint(columns, mixer @ residual_of(problem.transfer, problem.data, local), 1.0, local)
    residual = residual_of(problem.transfer, problem.data, local)
    x = np.zeros_like(x)
    x[problem.cells] = local
    freedom = mixer.shape[1] - np.einsum("fmm->", mixer).real / (2 * len(mixer))
    return Refit(x, energy(residual), freedom)


def sharpened(statement: FusedProblem, x: Real, pieces: list[Index], noise_power: float) -> Real:
    """TV smears a point source, or erases a weak one, and no reweighting brings it back.

    So a piece that one clear cell explains as well becomes that cell, or two where they explain it
    clearly better, and clear peaks of the residual become cells too.
    """
    transfer, data = statement[:2]
    x = x.copy()
    by_bin = x.view(complex).reshape(len(x), len(data), -1).swapaxes(0, 1)
    residual = residual_of(transfer, data, x)
    rarity = np.log(len(x)) + 2  # noise alone rarely gives a cell this many times its power
    for piece in [*(piece for piece in pieces if len(piece) > 1), None]:
        columns = transfer if piece is None else transfer[..., piece]
        rest = residual if piece is None else residual + columns @ by_bin[:, piece]
        best, shortest = None, energy(residual) + 0.5 * noise_power
        for cells, rows, left, gain in _one_cell_then_two(columns, rest):
            # The assumed noise holds the lost points; what they leave is the fairer measure.
            spare = data.shape[1] - 3 * (len(pieces) + len(cells))
            measured = energy(left) / spare if spare >= 6 else noise_power
            clear = rarity * np.clip(measured, 0.01 * noise_power, noise_power)
            length = energy(left) + (len(cells) - 1) * clear
            if gain > clear and length < shortest:
                best, shortest = (cells, rows, left), length
        if best:
            cells, rows, residual = best
            if piece is not None:
                x[piece], cells = 0, piece[cells]
            by_bin[:, cells] += rows
    return x


def _one_cell_then_two(
    columns: Complex, data: Complex
) -> Iterator[tuple[Index, Complex, Complex, float]]:
    """Matching pursuit: the cells, their rows, the residual, and what the last cell took of it."""
    cells, left = np.zeros(0, int), data
    for _ in range(2):
        cells, before = np.append(cells, beam_power(columns, left).argmax()), energy(left)
        chosen = columns[..., cells]
        gram = chosen.conj().mT @ chosen + 1e-12 * np.eye(len(cells))
        rows = np.linalg.solve(gram, chosen.conj().mT @ data)
        left = data - chosen @ rows
        yield cells, rows, left, before - energy(left)


def interpolated(statement: FusedProblem, fit: Refit, spots: list[Index], edges: Index) -> Refit:
    """Let the neighbours of small pieces join in, if that explains far more of the data.

    A point between cells is a sum with weak negative side lobes. The penalty drops those, and the
    few cells that are left then add up to a level that is too high.
    """
    if not spots or fit.misfit == 0:
        return fit
    transfer, data = statement[:2]
    sizes, strength = np.zeros(len(fit.x)), row_norms(fit.x)
    for cells in spots:
        sizes[cells] = strength[cells].max()
    for pair in (edges, edges[:, ::-1]):
        np.maximum.at(sizes, pair[:, 0], 0.3 * sizes[pair[:, 1]])
    cells, n_mics = np.flatnonzero(sizes), data.shape[1]
    columns = transfer[..., cells] * sizes[cells]
    gram = columns.conj().mT @ columns
    inverse = np.linalg.inv(
        gram + (fit.misfit / n_mics + 1e-9 * gram.real.max()) * np.eye(len(cells))
    )
    change = sizes[cells, None] * (inverse @ columns.conj().mT @ residual_of(transfer, data, fit.x))
    x = fit.x.copy()
    x.view(complex)[cells] += change.swapaxes(0, 1).reshape(len(cells), -1)
    misfit = energy(residual_of(transfer, data, x))
    freedom = max(float(np.vdot(inverse, gram).real) / len(gram), fit.freedom)
    # Fitting noise would leave the misfit for each spare microphone as it was.
    spare = n_mics - freedom
    if spare >= 6 and misfit / spare < 0.3 * fit.misfit / (n_mics - fit.freedom):
        return Refit(x, misfit, freedom)
    return fit
