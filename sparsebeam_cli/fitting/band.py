"""The sources that some bins share: their places from a few of the bins, their levels from all."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, FittedBin, Index, Mask, Real
from sparsebeam_cli.fitting.data import Noise
from sparsebeam_cli.fitting.places import Sorted, sort_out
from sparsebeam_cli.fitting.searching import BandSearch
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood import estimates
from sparsebeam_cli.solvers.likelihood.model import Data, Fit, Model
from sparsebeam_cli.solvers.likelihood.scoring import refine
from sparsebeam_cli.solvers.likelihood.selection import coherent_pairs
from sparsebeam_cli.solvers.matrices import diagonal
from sparsebeam_cli.solvers.row_blocks import row_blocks

_SAMPLED_CELLS = 16  # for the noise in a typical beam


class BandFit(NamedTuple):
    bins: list[FittedBin]
    amplitudes: Complex  # (F, K, R), a factor of each bin's `csm`
    noise_csm: Complex  # (F, M, M) if asked for; it includes the sources that are not on the grid
    rounds: int
    converged: bool
    model: Model  # of the bins that were searched
    kinds: Sorted


def fit_band(
    problem: Problem,
    noise: Noise = "auto",
    allowed: Mask | None = None,
    keep_noise: bool = False,
    is_rough: bool = False,
) -> BandFit:
    """For bins that are not silent. Sources in cells that are not `allowed` count as outside.

    One that `is_rough` only tells whether there are any, and the floor.
    """
    n_bins, n_mics = len(problem.spectra.frequency_hz), len(problem.model.mics_m)
    allowed = np.ones(problem.grid.size, bool) if allowed is None else allowed
    search = BandSearch(problem, noise, allowed, is_rough)
    searched, found, sources, candidates = search.run()
    coherent = coherent_pairs(found.fit)
    kinds = sort_out(
        problem.model, sources, found, candidates.needed_nats, allowed, n_bins, coherent
    )
    on_grid = np.flatnonzero(search.starts.cells >= 0)
    some_cells = candidates.columns[..., on_grid[:: 1 + len(on_grid) // _SAMPLED_CELLS]]

    bins, amplitudes, noises = [], [], [np.zeros((0, n_mics, n_mics), complex)]
    for block in row_blocks(n_bins, 8 * n_mics**2):
        nearest = abs(np.arange(n_bins)[block, None] - searched).argmin(axis=1)
        fit = found.fit
        if not n_bins == len(searched) == len(nearest):
            fit = _levels(search.data_of(block)[0], fit, nearest, not search.suffices(fit))
        csm = estimates.source_csm(fit, coherent)
        bins += _fitted_bins(fit, csm, kinds, some_cells[nearest])
        rows = estimates.amplitudes(fit, csm)[:, kinds.listed]
        amplitudes.append(rows * np.sqrt(fit.data.scale)[:, None, None])
        if keep_noise:
            noises.append(estimates.noise_csm(fit, ~kinds.listed))
    stacked = np.concatenate(amplitudes), np.concatenate(noises)
    return BandFit(bins, *stacked, found.rounds, found.converged, found.fit.model, kinds)


def _levels(data: Data, searched: Fit, nearest: Index, thorough: bool) -> Fit:
    """The same places in other bins, each of which starts as the `nearest` of those searched."""
    model = searched.model
    model = model._replace(
        free=np.zeros_like(model.free),
        mixing=model.mixing[nearest],
        powers=model.powers[nearest],
        noise=model.noise[nearest].clip(data.lower, data.upper),
    )
    return refine(Fit(data, model), thorough)[0]


def _fitted_bins(fit: Fit, csm: Complex, kinds: Sorted, some_cells: Complex) -> list[FittedBin]:
    columns, scale = fit.wavefronts.columns, fit.data.scale
    seen = fit.whitener @ some_cells
    heard = (csm * (columns.mT @ columns.conj())).real / columns.shape[1]

    def power_of(sources: Mask) -> Real:
        return heard[:, sources][..., sources].sum(axis=(1, 2))

    noise = diagonal(fit.csm).real.mean(axis=1) - heard.sum(axis=(1, 2))
    beam_noise = np.median(1 / np.vecdot(seen.mT, seen.mT).real, axis=1)
    powers = scale * [
        beam_noise,
        noise.clip(min=0),
        power_of(kinds.listed),
        power_of(kinds.outside),
    ]
    csm = csm[:, kinds.listed][..., kinds.listed] * scale[:, None, None]
    errors = np.sqrt(abs(estimates.power_variances(fit)[:, kinds.listed])) * scale[:, None]
    per_bin = zip(csm, errors, *powers.tolist(), strict=True)
    return [FittedBin(kinds.places, *each) for each in per_bin]
