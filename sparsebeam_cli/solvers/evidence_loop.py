"""Iterated Bayesian Focusing (Antoni, Le Magueresse and Leclere, Algorithms 1 and 3).

Axes: G groups that are iterated side by side, B bins that share a group's aperture, K live cells.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.evidence import packed
from sparsebeam_cli.solvers.evidence_scan import Columns
from sparsebeam_cli.solvers.matrices import squared
from sparsebeam_cli.solvers.regularisation import most_probable

# Eq. 18: the relative intensity tau^2, up to a factor, from chi^2 / (B L).
Intensity = Callable[[Real], Real]

_BLOCK_ENTRIES = 2_000_000
_KEPT_ENTRIES = 16_000_000
_LOADING = 1e-7  # of the mean channel power, so that a noise-free CSM has a finite likelihood
_DEAD = 1e-9  # of the strongest cell's power
# Relative change of the amplitudes. A Gaussian start creeps at first, and must not stop there.
_TOLERANCE, _TOLERANCE_NEAR_THE_END = 2e-3, 1e-2
_MOST_ITERATIONS = 500


class Band(NamedTuple):
    """What stays fixed. Arrays run over F bins, which `bins` arranges as (G, B)."""

    data: Complex  # (F, M, R), Y, of unit mean channel power
    whitener: Complex  # (F, M, M) or its diagonal (F, M); W N W^H = I for noise of unit mean power
    columns: Columns
    bins: Index


class Block(NamedTuple):
    """Some bins of every group, whitened and cut down to the span of the live cells."""

    part: slice  # of the B bins
    columns: Complex  # (G, b, M, K)
    projector: Complex  # (G, b, r, M)
    seen: Complex  # (G, b, r, K)
    data: Complex  # (G, b, r, R)
    rest: Real  # (G, b), the energy outside the span


class Posterior(NamedTuple):
    """Eqs. 20 and 21 for one block: X = gains * (A^H mixer Y)."""

    alpha2: Real  # (G, b)
    eta2: Real  # (G, b)
    bounded: Mask  # (G, b), where Eq. 20 asked for more than the bound on eta^2
    gains: Real  # (G, b, K)
    rows: Complex  # (G, b, K, R), X
    eigenvalues: Real  # (G, b, r)
    vectors: Complex  # (G, b, r, r)

    def mixer(self, block: Block) -> Complex:
        turned = self.vectors.conj().mT @ block.projector
        return turned.conj().mT @ (turned / (self.eigenvalues + self.eta2[..., None])[..., None])


def blocks(band: Band, cells: Index) -> Iterator[Block]:
    n_channels, n_cells = band.data.shape[1], cells.shape[1]
    step = max(1, _BLOCK_ENTRIES // (len(cells) * n_channels * max(n_cells, n_channels)))
    for start in range(0, band.bins.shape[1], step):
        part = slice(start, start + step)
        bins = band.bins[:, part]
        columns, whitener = band.columns.chosen(bins, cells), band.whitener[bins]
        if band.whitener.ndim == 2:
            seen, data = whitener[..., None] * columns, whitener[..., None] * band.data[bins]
            projector = whitener[..., None] * np.eye(n_channels)
        else:
            seen, data, projector = whitener @ columns, whitener @ band.data[bins], whitener
        rest = np.vecdot(data, data).real.sum(axis=-1)
        if n_cells < n_channels:
            basis, seen = np.linalg.qr(seen)
            adjoint = basis.conj().mT
            data, projector = adjoint @ data, adjoint @ projector
        rest -= np.vecdot(data, data).real.sum(axis=-1)
        yield Block(part, columns, projector, seen, data, rest.clip(min=0))


def posterior(
    block: Block, aperture: Real, merging: float | None = None, most_eta2: float = np.inf
) -> Posterior:
    """The MAP sources for a Gaussian prior whose variances are alpha^2 times `aperture`, (G, K).

    That prior shrinks a cell that is near the noise, and one that is much like its neighbours.
    Unless `merging` is None the first is undone, and so is the second but for that share of it.
    `most_eta2` bounds eta^2, in units of the mean eigenvalue.
    """
    aperture = aperture[:, None]
    seen_adjoint = block.seen.conj().mT
    gram = (block.seen * aperture[..., None, :]) @ seen_adjoint
    eigenvalues, vectors = np.linalg.eigh(gram)
    eigenvalues = eigenvalues.clip(min=0)
    adjoint = vectors.conj().mT
    data = adjoint @ block.data
    rank, n_channels = block.projector.shape[-2:]
    counts = np.append(np.ones(rank), n_channels - rank)
    rest = block.rest[..., None]
    alpha2, eta2, bounded = most_probable(
        np.concatenate([eigenvalues, np.zeros_like(rest)], axis=-1),
        np.concatenate([np.vecdot(data, data).real, rest], axis=-1) + _LOADING * counts,
        counts,
        most_eta2,
    )
    inverse = 1 / (eigenvalues + eta2[..., None])
    gains = np.broadcast_to(aperture, (*eta2.shape, aperture.shape[-1]))
    if merging is not None:
        weights = squared(adjoint @ block.seen)
        # The share of a unit source that comes out at its own cell, and at all cells together.
        own = (inverse[..., None, :] @ weights)[..., 0, :] * aperture
        passed = ((eigenvalues * inverse)[..., None, :] @ weights)[..., 0, :] / weights.sum(axis=-2)
        gains = aperture / np.sqrt(own + merging * (passed - own) + 1e-100)
    rows = gains[..., None] * (seen_adjoint @ (vectors @ (data * inverse[..., None])))
    return Posterior(alpha2, eta2, bounded, gains, rows, eigenvalues, vectors)


def iterate(
    band: Band, initial: Real, start: Real, intensity: Intensity, merging: float | None
) -> tuple[Real, Index, Mask]:
    """The final apertures (G, N), the iterations and which converged.

    `initial` (N,) is the user's aperture and `start` (G, N) the one to begin with. Both are for
    unit-norm columns, and have mean 1. Cells that die are dropped.
    """
    result = start.copy()
    iterations = np.zeros(len(start), int)
    groups = np.flatnonzero(start.any(axis=1))
    tolerance = _TOLERANCE if merging is None else _TOLERANCE_NEAR_THE_END
    norms = band.columns.norms**2
    while len(groups) and iterations.max() < _MOST_ITERATIONS:
        cells, live = packed(result[groups] > 0)
        aperture = np.take_along_axis(result[groups], cells, axis=1) * live
        prior, to_unit = np.where(live, initial[cells], 1), norms[cells]
        part = band._replace(bins=band.bins[groups])
        small = part.bins.size * band.data.shape[1] * cells.shape[1] <= _KEPT_ENTRIES
        kept = list(blocks(part, cells)) if small else None
        going = np.ones(len(groups), bool)
        # Repacking costs as much as an iteration, so it waits until half the work is saved.
        while (
            2 * going.sum() > len(groups)
            and 2 * live.sum(axis=1).max() > cells.shape[1] - 16
            and iterations.max() < _MOST_ITERATIONS
        ):
            power = np.zeros(cells.shape)
            for block in kept or blocks(part, cells):
                fit = posterior(block, aperture / to_unit, merging)
                power += (np.vecdot(fit.rows, fit.rows).real / fit.alpha2[..., None]).sum(axis=1)
            power *= to_unit / band.bins.shape[1]
            live = live & (power >= _DEAD * power.max(axis=1, keepdims=True))
            updated = prior * intensity(power / prior + 1e-100) * live
            updated *= len(initial) / updated.sum(axis=1, keepdims=True)
            change = np.sum((np.sqrt(updated) - np.sqrt(aperture)) ** 2, axis=1) / len(initial)
            aperture[going] = updated[going]
            iterations[groups] += going
            going &= change > tolerance**2
        rows, slots = np.nonzero(aperture)
        result[groups] = 0
        result[groups[rows], cells[rows, slots]] = aperture[rows, slots]
        groups = groups[going]
    converged = np.ones(len(start), bool)
    converged[groups] = False
    return result, iterations, converged
