"""Bayesian focusing, its iterated and broadband forms, and sparse Bayesian learning."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, FilterField, Index, Mask, Real, RowField
from sparsebeam_cli.estimators.bayesian.apertures import initial_aperture
from sparsebeam_cli.estimators.bayesian.options import Bbf, Bf, Ibf, Sbl
from sparsebeam_cli.estimators.focusing_band import mended
from sparsebeam_cli.estimators.focusing_outside import guarded_start
from sparsebeam_cli.estimators.focusing_start import Scaled, Start, scaled, white_start
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.evidence import packed
from sparsebeam_cli.solvers.evidence_loop import Band, blocks, iterate, posterior
from sparsebeam_cli.solvers.matrices import diagonal

__all__ = ["Bbf", "Bf", "Ibf", "Sbl", "bbf", "bf", "ibf", "sbl"]

# How hard the loop merges cells that the evidence keeps apart. At 1, the paper's rule, it asks
# for as much proof as one snapshot would, and bends weak sources towards strong ones.
_MERGING = 1 / 8
_DIAGNOSTICS = ("converged", "iterations", "explained", "noise_power", "regularisation")
_MOST_ETA2 = 10.0  # mean eigenvalues
_OUTSIDE = (
    "At some frequencies much of the sound seems to come from outside the grid or the aperture, "
    "and is left off the map; widen them to see it."
)
_ALL_NOISE = (
    "Bayesian focusing takes nearly all of the sound for noise at some frequencies, where its map "
    "is merely a beamformer's; use method.name: ibf, or a smaller grid or method.aperture."
)


class _Lens(NamedTuple):
    """The final apertures of G groups, and how they are to be applied."""

    apertures: Real  # (G, N), of mean 1, or zero where nothing was found
    iterations: Index
    converged: Mask
    unshrink: bool
    blurs: bool
    state: Any = None  # a fit that the source table can reuse


def bf(problem: Problem, options: Bf) -> list[Estimate]:
    """One Gaussian prior with the user's aperture, regularised by Eq. 20."""
    return _focus(problem, options)


def ibf(problem: Problem, options: Ibf) -> list[Estimate]:
    """Algorithm 1: each estimate of the sources is the next aperture."""
    return _focus(problem, options)


def bbf(problem: Problem, options: Bbf) -> list[Estimate]:
    """Algorithm 3: one aperture for all bins, and a regularisation for each."""
    return _focus(problem, options)


def sbl(problem: Problem, options: Sbl) -> list[Estimate]:
    """The aperture that maximises the evidence."""
    return _focus(problem, options)


def _focus(problem: Problem, options: Bf) -> list[Estimate]:
    initial = initial_aperture(options.aperture, problem.grid)
    given = scaled(problem)
    estimates = [_silence(problem)] * len(problem.spectra.frequency_hz)
    if not len(given.sounding):
        return estimates
    bins = np.arange(len(given.sounding)).reshape((1, -1) if options.couples_bins else (-1, 1))
    looks = bins.shape[1] * problem.spectra.n_independent
    from_evidence = isinstance(options, Sbl) or (
        isinstance(options, Ibf) and options.start == "evidence" and options.empties_cells(looks)
    )
    if from_evidence or options.noise != "white" or problem.background is not None:
        start = guarded_start(given, bins, initial > 0, options.noise)
    else:
        start = white_start(given, bins)
    noise, whitener = _unit_noise(start.noise)
    band = Band(given.data, whitener, given.transfers, bins)
    if from_evidence:
        lens = _lens_of_evidence(given, band, start, initial, options)
    else:
        at_once = np.zeros(len(bins), int), np.ones(len(bins), bool)
        lens = _Lens(np.tile(initial, (len(bins), 1)), *at_once, unshrink=False, blurs=True)
    if isinstance(options, Ibf):
        merging = max(_MERGING / bins.shape[1], 1 / looks) if from_evidence else None
        intensity = options.intensity(looks)
        apertures, iterations, settled = iterate(band, initial, lens.apertures, intensity, merging)
        lens = lens._replace(
            apertures=apertures,
            iterations=iterations,
            converged=lens.converged & settled,
            blurs=options.blurs(looks),
        )
    for bin, estimate in _estimates(given, band, noise, lens):
        outside = bin // bins.shape[1] in start.outside
        estimates[given.sounding[bin]] = (
            replace(estimate, warning=_OUTSIDE) if outside else estimate
        )
    return estimates


def _lens_of_evidence(given: Scaled, band: Band, start: Start, initial: Real, options: Bf) -> _Lens:
    powers, state = start.powers, None
    if band.bins.shape[1] > 1:
        powers, state = mended(given, band, start, initial > 0, options.noise)
    apertures = np.atleast_2d(powers) * given.transfers.norms**2
    apertures /= apertures.mean(axis=1, keepdims=True).clip(min=1e-100)
    return _Lens(apertures, start.rounds, start.converged, unshrink=True, blurs=False, state=state)


def _unit_noise(noise: Complex | Real) -> tuple[Complex, Any]:
    """The noise scaled to unit mean power, and what whitens it."""
    if noise.ndim == 2:
        noise = noise / noise.mean(axis=1, keepdims=True)
        return noise, 1 / np.sqrt(noise)
    noise = noise / diagonal(noise).real.mean(axis=1)[:, None, None]
    return noise, np.linalg.inv(np.linalg.cholesky(noise))


def _silence(problem: Problem) -> Estimate:
    nothing = np.zeros(problem.grid.size)
    field = RowField(np.empty(0, int), np.empty((0, problem.spectra.factor.shape[2]), complex))
    diagnostics = dict.fromkeys(_DIAGNOSTICS, 0.0) | {"converged": 1.0}
    return Estimate(nothing, diagnostics, field, {"aperture": nothing})


def _estimates(
    given: Scaled, band: Band, noise: Complex, lens: _Lens
) -> Iterator[tuple[int, Estimate]]:
    """Eq. 21 with the final apertures, for each of the band's bins."""
    cells, live = packed(lens.apertures > 0)
    variances = np.take_along_axis(lens.apertures, cells, axis=1) * live
    variances /= given.transfers.norms[cells] ** 2
    own_cells = [row[real] for row, real in zip(cells, live, strict=True)]
    groups, slots = np.nonzero(live)
    as_filter = lens.blurs or cells.shape[1] > 4 * given.data.shape[1]  # then the smaller form
    merging, most_eta2 = 1.0 if lens.unshrink else None, _MOST_ETA2 if lens.blurs else np.inf

    def on_the_grid(values: Real) -> Real:
        spread = np.zeros((*values.shape[:2], lens.apertures.shape[1]))
        spread[groups, :, cells[live]] = values[groups, :, slots]
        return spread

    for block in blocks(band, cells):
        fit, bins = posterior(block, variances, merging, most_eta2), band.bins[:, block.part]
        residual = given.data[bins] - block.columns @ fit.rows
        explained = (1 - np.vecdot(residual, residual).real.mean(axis=-1)).clip(min=0)
        noise_power = fit.alpha2 * fit.eta2 * given.power[bins]
        values = (
            lens.converged[:, None],
            lens.iterations[:, None],
            explained,
            noise_power,
            fit.eta2,
        )
        table = np.stack(np.broadcast_arrays(*values), axis=-1).tolist()
        rows = fit.rows * np.sqrt(given.power[bins])[..., None, None]
        powers = on_the_grid(np.vecdot(rows, rows).real)
        filters = (on_the_grid(fit.gains), fit.mixer(block)) if as_filter else None
        for at, bin in np.ndenumerate(bins):
            own = own_cells[at[0]]
            estimate = Estimate(
                powers[at],
                dict(zip(_DIAGNOSTICS, table[at[0]][at[1]], strict=True)),
                RowField(own, rows[at][: len(own)])
                if filters is None
                else FilterField(filters[0][at], filters[1][at], lens.blurs),
                {"aperture": lens.apertures[at[0]]},
                noise[bin] * noise_power[at],
                _ALL_NOISE if fit.bounded[at] else None,
                lens.state,
            )
            yield int(bin), estimate
