"""The sources that some bins share: their places from a few of the bins, their levels from all."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, FittedBin, Index, Mask, Real, Spectra
from sparsebeam_cli.fitting.data import Noise, likelihood_data, passbands, spread_bins
from sparsebeam_cli.fitting.places import Sorted, sort_out
from sparsebeam_cli.fitting.starts import starts_for
from sparsebeam_cli.fitting.tabulated import sources_for
from sparsebeam_cli.fitting.wavefronts import Sources
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood import estimates, moves
from sparsebeam_cli.solvers.likelihood.model import Data, Fit, Model
from sparsebeam_cli.solvers.likelihood.point_sets import SAME_PLACE
from sparsebeam_cli.solvers.likelihood.proposals import Candidates
from sparsebeam_cli.solvers.likelihood.scoring import refine
from sparsebeam_cli.solvers.likelihood.search import Found, find_sources
from sparsebeam_cli.solvers.likelihood.selection import coherent_pairs, measure_null, scan
from sparsebeam_cli.solvers.matrices import diagonal, squared_overlaps
from sparsebeam_cli.solvers.row_blocks import row_blocks

# Bins times channels in the search. It sets the cost, and more gains little on the field benchmark.
_SEARCHED_ENTRIES, _SEARCHED_BINS = 480, (6, 32)
_FAINT_FACTOR = 32  # times as many where those show nothing: a sound that is 7.5 dB fainter
_SAMPLED_PLACES = 200  # to measure the scatter of the outputs within a tenth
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
    grid, n_bins, n_mics = (
        problem.grid,
        len(problem.spectra.frequency_hz),
        len(problem.model.mics_m),
    )
    allowed = np.ones(grid.size, bool) if allowed is None else allowed
    starts = starts_for(grid, problem.model, problem.spectra.frequency_hz[-1])

    def data_of(bins: slice | Index) -> tuple[Data, Sources]:
        part = problem.select(bins)
        sources = sources_for(grid, starts, *passbands(part.spectra))
        return likelihood_data(part, sources, noise), sources

    on_grid = np.flatnonzero(starts.cells >= 0)
    wanted = (starts.cells >= 0) & allowed[starts.cells]

    def search(searched: Index) -> tuple[Found, Sources, Candidates]:
        data, sources = data_of(searched)
        columns = starts.model.transfer(sources.frequency_hz, single=True)
        sample = columns[..., starts.sample(_SAMPLED_PLACES)].copy()
        free = sources.along_the_grid.copy()
        free[:, 2] |= (starts.cells < 0) & (not grid.plane_waves)  # at any distance
        candidates = Candidates(columns, sample, wanted, free, starts.n_beams)
        return find_sources(data, candidates, is_rough), sources, candidates

    searched = spread_bins(
        problem.spectra, int(np.clip(_SEARCHED_ENTRIES // n_mics, *_SEARCHED_BINS))
    )
    found, sources, candidates = search(searched)
    if not len(found.fit.model.origins) and n_bins >= 2 * len(searched):
        searched = spread_bins(problem.spectra, _FAINT_FACTOR * len(searched))
        found, sources, candidates = search(searched)
    is_tone = _loud_tones(problem.spectra)[searched]
    if is_tone.any() and not is_tone.all():
        # In its few bins, a tone from elsewhere can pass for the error of a faint noise.
        tones = search(searched[is_tone])[0].fit
        match = squared_overlaps(
            tones.wavefronts.columns[-1], found.fit.wavefronts.columns[is_tone][-1]
        )
        if not len(match) or np.any(match.max(axis=1, initial=0) < SAME_PLACE):
            rest = search(searched[~is_tone])[0].fit
            fit = Fit(found.fit.data, moves.joined(tones.model, rest.model, is_tone))
            found = found._replace(
                fit=fit, null=measure_null(fit, scan(fit, candidates.sample).ratios)
            )
    coherent = coherent_pairs(found.fit)
    kinds = sort_out(
        problem.model, sources, found, candidates.needed_nats, allowed, n_bins, coherent
    )
    some_cells = candidates.columns[..., on_grid[:: 1 + len(on_grid) // _SAMPLED_CELLS]]

    bins, amplitudes, noises = [], [], [np.zeros((0, n_mics, n_mics), complex)]
    for block in row_blocks(n_bins, 8 * n_mics**2):
        nearest = abs(np.arange(n_bins)[block, None] - searched).argmin(axis=1)
        fit = found.fit
        if not n_bins == len(searched) == len(nearest):
            fit = _levels(data_of(block)[0], fit, nearest)
        csm = estimates.source_csm(fit, coherent)
        bins += _fitted_bins(fit, csm, kinds, some_cells[nearest])
        rows = estimates.amplitudes(fit, csm)[:, kinds.listed]
        amplitudes.append(rows * np.sqrt(fit.data.scale)[:, None, None])
        if keep_noise:
            noises.append(estimates.noise_csm(fit, ~kinds.listed))
    stacked = np.concatenate(amplitudes), np.concatenate(noises)
    return BandFit(bins, *stacked, found.rounds, found.converged, found.fit.model, kinds)


def _loud_tones(spectra: Spectra) -> Mask:
    """The bins of tones, if these hold most of the power."""
    power = spectra.channel_power.sum(axis=1)
    is_tone = ~np.isnan(spectra.leakage.tone_hz) if spectra.leakage else power < 0
    return is_tone & (power[is_tone].sum() > power.sum() / 2)


def _levels(data: Data, searched: Fit, nearest: Index) -> Fit:
    """The same places in other bins, each of which starts as the `nearest` of those searched."""
    model = searched.model
    model = model._replace(
        free=np.zeros_like(model.free),
        mixing=model.mixing[nearest],
        powers=model.powers[nearest],
        noise=model.noise[nearest].clip(data.lower, data.upper),
    )
    return refine(Fit(data, model), thorough=True)[0]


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
