"""The simplest account of what lies within one beam.

Far below the resolution limit the data fixes only a few moments of the source distribution. Many
sets of cells share those, and the evidence is as high for one as for another. If two cells do as
well as a larger set, they are the answer that a sparse prior stands for. No small change leads
there from the larger set, so pairs are tried exhaustively.
"""

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.solvers.evidence_fit import Fit
from sparsebeam_cli.solvers.evidence_scan import Search, with_neighbours
from sparsebeam_cli.solvers.matrices import squared

_ONE_BEAM = 0.5  # squared cosine of two columns
_NATS_FOR_A_CELL = 2.5
_MOST_PARTNERS = 256


def simplified(
    fit: Fit, row: int, bins: Index, search: Search, n_snapshots: float
) -> tuple[Index, Real]:
    """A single bin's cells and powers, with a pair in the strongest beam if that will do."""
    live = fit.powers[row] > 0
    cells, powers, columns = (
        fit.cells[row, live],
        fit.powers[row, live],
        fit.columns[row, 0][:, live],
    )
    if len(cells) < 2:
        return cells, powers
    unit = columns / search.columns.norms[cells]
    in_beam = squared(unit[:, powers.argmax()].conj() @ unit) > _ONE_BEAM
    allowance = _NATS_FOR_A_CELL * (in_beam.sum() - 2) / n_snapshots
    fields = columns[:, in_beam] * np.sqrt(powers[in_beam])
    shares = np.linalg.eigvalsh(fields.conj().T @ fit.inverse[row, 0] @ fields)
    # Two cells give two eigenvalues, so the others would be lost whichever two are taken.
    if len(shares) < 2 or shares[:-2] @ shares[:-2] / 2 > allowance:
        return cells, powers

    near = np.zeros((1, len(search.allowed)), bool)
    near[0, cells[in_beam]] = True
    near = with_neighbours(with_neighbours(near, search.edges), search.edges)[0] & search.allowed
    others = np.flatnonzero(search.allowed & ~near)
    tried = np.r_[np.flatnonzero(near), others[:: 1 + len(others) // _MOST_PARTNERS]]
    whitener = fit.root[row, 0].conj().T @ fit.inverse[row, 0]
    data, fields = whitener @ fit.data[row, 0], whitener @ fields
    identity, cluster = np.eye(len(data)), fields @ fields.conj().T
    target = data @ data.conj().T - identity + cluster
    seen = whitener @ search.columns.chosen(bins[None], tried[None])[0, 0]
    lengths = np.vecdot(seen.T, seen.T).real
    seen /= np.sqrt(lengths)

    # To second order the cost is half the squared misfit, so each pair is a 2 x 2 least squares.
    along = np.vecdot(seen.T, (target @ seen).T).real
    own = along[: near.sum(), None]
    overlap = squared(seen[:, : len(own)].conj().T @ seen)
    determinant = np.maximum(1 - overlap**2, 1e-9)
    first, second = (own - overlap * along) / determinant, (along - overlap * own) / determinant
    gains = np.where((first > 0) & (second > 0), first * own + second * along, -np.inf)
    best = np.unravel_index(gains.argmax(), gains.shape)
    pair = np.array(best)
    shares = np.array([first[best], second[best]])
    if not np.isfinite(gains[best]) or pair[0] == pair[1]:
        return cells, powers
    # The verdict is the exact cost's: in few snapshots the second order is a poor guide.
    model = identity - cluster + (seen[:, pair] * shares) @ seen[:, pair].conj().T
    change = np.linalg.slogdet(model)[1] + np.vdot(data, np.linalg.solve(model, data) - data).real
    if not change < allowance:
        return cells, powers
    return np.r_[cells[~in_beam], tried[pair]], np.r_[powers[~in_beam], shares / lengths[pair]]
