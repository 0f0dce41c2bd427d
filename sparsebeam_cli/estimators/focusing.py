"""Bayesian focusing, its iterated and broadband forms, and sparse Bayesian learning."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, FilterField, Index, Real, RowField
from sparsebeam_cli.estimators.apertures import initial_aperture
from sparsebeam_cli.estimators.focusing_band import mended
from sparsebeam_cli.estimators.focusing_options import Bbf, Bf, Ibf, Sbl
from sparsebeam_cli.estimators.focusing_start import (
    Scaled,
    Start,
    evidence_start,
    scaled,
    white_start,
)
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.evidence import packed
from sparsebeam_cli.solvers.evidence_fit import Mask, diagonal
from sparsebeam_cli.solvers.evidence_loop import Band, blocks, iterate, posterior

__all__ = ["Bbf", "Bf", "Ibf", "Sbl", "bbf", "bf", "ibf", "sbl"]

# How hard the loop merges cells that the evidence keeps apart. At 1, the paper's rule, it asks
# for as much proof as one snapshot would, and bends weak sources towards strong ones.
_MERGING = 1 / 8
_MOST_ETA2 = 10.0  # mean eigenvalues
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
        start = evidence_start(given, bins, initial > 0, options.noise)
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
        estimates[given.sounding[bin]] = estimate
    return estimates


def _lens_of_evidence(given: Scaled, band: Band, start: Start, initial: Real, options: Bf) -> _Lens:
    powers, state = start.powers, None
    if band.bins.shape[1] > 1:
        powers, state = mended(given, band, powers[0], initial > 0, options.noise)
    apertures = np.atleast_2d(powers) * given.transfers.norms**2
    apertures /= apertures.mean(axis=1, keepdims=True).clip(min=1e-100)
    return _Lens(apertures, start.rounds, start.converged, unshrink=True, blurs=False, state=state)


def _unit_noise(noise: Complex) -> tuple[Complex, Complex]:
    """The noise scaled to unit mean power, and what whitens it."""
    if noise.ndim == 2:
        noise = noise / noise.mean(axis=1, keepdims=True)
        return noise, 1 / np.sqrt(noise)
    noise = noise / diagonal(noise).real.mean(axis=1)[:, None, None]
    return noise, np.linalg.inv(np.linalg.cholesky(noise))


def _silence(problem: Problem) -> Estimate:
    nothing = np.zeros(problem.grid.size)
    field = RowField(np.empty(0, int), np.empty((0, problem.spectra.factor.shape[2]), complex))
    return Estimate(nothing, _diagnostics(True, 0, 0, 0, 0), field, {"aperture": nothing})


def _diagnostics(*values: float) -> dict[str, float]:
    names = ("converged", "iterations", "explained", "noise_power", "regularisation")
    return dict(zip(names, map(float, values), strict=True))


def _estimates(
    given: Scaled, band: Band, noise: Complex, lens: _Lens
) -> Iterator[tuple[int, Estimate]]:
    cells, live = packed(lens.apertures > 0)
    variances = np.take_along_axis(lens.apertures, cells, axis=1) * live
    variances /= given.transfers.norms[cells] ** 2
    n_channels, n_points = given.data.shape[1], lens.apertures.shape[1]
    as_filter = lens.blurs or cells.shape[1] > 4 * n_channels
    merging, most_eta2 = 1.0 if lens.unshrink else None, _MOST_ETA2 if lens.blurs else np.inf
    for block in blocks(band, cells):
        fit = posterior(block, variances, merging, most_eta2)
        bins = band.bins[:, block.part]
        residual = given.data[bins] - block.columns @ fit.rows
        explained = 1 - np.vecdot(residual, residual).real.mean(axis=-1)
        powers = np.vecdot(fit.rows, fit.rows).real * given.power[bins][..., None]
        noise_power = fit.alpha2 * fit.eta2 * given.power[bins]
        mixers = fit.mixer(block) if as_filter else None
        for at, bin in np.ndenumerate(bins):
            group = at[0]
            own, count = cells[group, live[group]], live[group].sum()
            power = np.bincount(own, powers[at][:count], n_points).astype(float)
            field: RowField | FilterField
            if mixers is None:
                field = RowField(own, fit.rows[at][:count] * np.sqrt(given.power[bin]))
            else:
                gains = np.bincount(own, fit.gains[at][:count], n_points).astype(float)
                field = FilterField(gains, mixers[at], lens.blurs)
            diagnostics = _diagnostics(
                lens.converged[group],
                lens.iterations[group],
                max(0, explained[at]),
                noise_power[at],
                fit.eta2[at],
            )
            maps = {"aperture": lens.apertures[group]}
            warning = _ALL_NOISE if fit.bounded[at] else None
            fitted_noise = noise[bin] * noise_power[at]
            yield bin, Estimate(power, diagnostics, field, maps, fitted_noise, warning, lens.state)
