"""Bayesian focusing, its iterated and broadband forms, and sparse Bayesian learning."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from sparsebeam_cli.datatypes import (
    Complex,
    Estimate,
    FilterField,
    Index,
    Radiators,
    Real,
    RowField,
)
from sparsebeam_cli.estimators.bayesian.apertures import initial_aperture
from sparsebeam_cli.estimators.bayesian.options import Bbf, Bf, Ibf, Sbl
from sparsebeam_cli.estimators.bayesian.radiators import radiators_of
from sparsebeam_cli.fitting.band import fit_band
from sparsebeam_cli.fitting.places import cancelling
from sparsebeam_cli.fitting.talkers import with_talkers
from sparsebeam_cli.physics.peaks import components
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.ibf import iterate, posterior
from sparsebeam_cli.solvers.matrices import diagonal, squared
from sparsebeam_cli.solvers.row_blocks import row_blocks

__all__ = ["Bbf", "Bf", "Ibf", "Sbl", "bbf", "bf", "ibf", "sbl"]

_DIAGNOSTICS = ("converged", "iterations", "explained", "noise_power", "regularisation")
_MOST_ETA2 = 10.0  # mean eigenvalues: nine tenths of the sound is then noise
_RADIATING_P = 1 / 3  # of 0 to 1, the best on the benchmark of sound power
_ALL_NOISE = (
    "Bayesian focusing takes nearly all of the sound for noise at some frequencies, where its map "
    "is merely a beamformer's; use method.name: ibf, or a smaller grid or method.aperture."
)


def bf(problem: Problem, options: Bf) -> list[Estimate]:
    """Eq. 21 in each bin, for a Gaussian prior with the user's aperture and Eq. 20's eta^2."""
    return _by_groups(problem, partial(_focus, options), together=False)


def ibf(problem: Problem, options: Ibf) -> list[Estimate]:
    """By default `sbl`, with the sources' places shared by the bins of a band.

    That aperture is the one which Algorithm 1 seeks and can miss: the loop asks of every source
    the proof of a single snapshot. With `start: gaussian`, or a prior that empties no cell, this
    is Algorithm 1 in each bin.
    """
    if options.maximises_evidence(problem.spectra.n_independent):
        return _by_groups(problem, partial(_evidence, options), together=problem.is_band)
    return _by_groups(problem, partial(_focus, options), together=False)


def bbf(problem: Problem, options: Bbf) -> list[Estimate]:
    """As `ibf`, but all bins share their places, in one map or not. The loop is Algorithm 3."""
    n_snapshots = len(problem.spectra.frequency_hz) * problem.spectra.n_independent
    solve = _evidence if options.maximises_evidence(n_snapshots) else _focus
    return _by_groups(problem, partial(solve, options), together=True)


def sbl(problem: Problem, options: Sbl) -> list[Estimate]:
    """The point sources and the noise that maximise the evidence, each at its nearest cell."""
    return _by_groups(problem, partial(_evidence, options), together=options.broadband)


def _by_groups(
    problem: Problem, solve: Callable[[Problem], Iterator[Estimate]], together: bool
) -> list[Estimate]:
    nothing = np.zeros(problem.grid.size)
    field = RowField(np.empty(0, int), np.empty((0, problem.spectra.factor.shape[2]), complex))
    diagnostics = dict.fromkeys(_DIAGNOSTICS, 0.0) | {"converged": 1.0}
    silence = Estimate(nothing, diagnostics, field, {"aperture": nothing})
    estimates, sounding = [silence] * len(problem.spectra.frequency_hz), problem.spectra.sounding
    for bins in [sounding] if together and len(sounding) else sounding[:, None]:
        for index, estimate in zip(bins, solve(problem.select(bins)), strict=True):
            estimates[index] = estimate
    return estimates


def _evidence(options: Bf, problem: Problem) -> Iterator[Estimate]:
    grid = problem.grid
    allowed = initial_aperture(options.aperture, grid) > 0
    fit = fit_band(problem, options.noise, allowed)
    fit = with_talkers(problem, fit, allowed) if options.wants_onsets else fit
    places = fit.bins[0].places
    cells = places.cells.copy()
    for group in components(cancelling(places, np.sum([each.csm for each in fit.bins], axis=0))):
        cells[group] = cells[group[0]]
    cells, in_cell = np.unique(cells, return_inverse=True)
    rows = (np.arange(len(cells))[:, None] == in_cell) @ fit.amplitudes
    powers = np.zeros((len(rows), grid.size))
    powers[:, cells] = np.vecdot(rows, rows).real
    radiators: Sequence[Radiators | None] = [None] * len(rows)
    if problem.radiates:
        loop = Ibf(
            name="ibf",
            aperture=options.aperture,
            noise=options.noise,
            prior="generalized-gaussian",
            p=_RADIATING_P,
        )
        radiators = radiators_of(problem, fit, cells[in_cell], partial(_focus, loop))
    measured = problem.spectra.channel_power.mean(axis=1)
    per_bin = zip(fit.bins, rows, powers, problem.column_norms, radiators, measured, strict=True)
    for fitted, own, power, norms, radiating, whole in per_bin:
        explained = min(fitted.listed_power / whole, 1)
        variances = power * norms**2
        alpha2 = variances.mean() or np.inf
        values = (
            fit.converged,
            fit.rounds,
            explained,
            fitted.noise_power,
            fitted.noise_power / alpha2,
        )
        diagnostics = dict(zip(_DIAGNOSTICS, map(float, values), strict=True))
        maps = {"aperture": variances / alpha2}
        yield Estimate(power, diagnostics, RowField(cells, own), maps, None, radiating, fitted)


def _focus(options: Bf, problem: Problem) -> Iterator[Estimate]:
    """The paper's estimate, for columns of unit norm and bins of unit mean channel power."""
    spectra, model, norms = problem.spectra, problem.model, problem.column_norms
    aperture = initial_aperture(options.aperture, problem.grid)
    power = spectra.channel_power.mean(axis=1)
    data = spectra.factor / np.sqrt(power)[:, None, None]
    whitener: Complex = np.tile(np.eye(data.shape[1], dtype=complex), (len(data), 1, 1))
    # A near field that no few points explain is the source's own, and must not count as noise.
    is_white = options.noise == "white" or (options.noise == "auto" and problem.radiates)
    if not is_white or problem.background is not None:
        noise = fit_band(problem, options.noise, aperture > 0, keep_noise=True).noise_csm
        noise /= diagonal(noise).real.mean(axis=1)[:, None, None]
        whitener = np.linalg.inv(np.linalg.cholesky(noise))

    @lru_cache(maxsize=1)
    def whitened(start: int, stop: int, cell_bytes: bytes) -> tuple[Complex, Complex]:
        block, cells = slice(start, stop), np.frombuffer(cell_bytes, int)
        columns = model.transfer(spectra.frequency_hz[block], cells) / norms[block, None, cells]
        return whitener[block] @ columns, whitener[block] @ data[block]

    def bins(cells: Index) -> Iterator[tuple[Complex, Complex]]:
        for block in row_blocks(len(data), data.shape[1] * max(len(cells), data.shape[1])):
            yield whitened(block.start, block.stop, cells.tobytes())

    iterations, converged, blurs = 0, True, True
    if isinstance(options, Ibf):
        n_snapshots = len(data) * spectra.n_independent
        aperture, iterations, converged = iterate(bins, aperture, options.intensity(n_snapshots))
        blurs = options.blurs(n_snapshots)
    cells = np.flatnonzero(aperture)
    fits = (
        posterior(*each, aperture[cells], _MOST_ETA2 if blurs else np.inf) for each in bins(cells)
    )
    per_bin = (each for fit in fits for each in zip(*fit, strict=True))
    for index, (alpha2, eta2, bounded, mixer, rows) in enumerate(per_bin):
        mixer = whitener[index].conj().T @ mixer @ whitener[index]
        # Y - G X is eta^2 N mixer Y.
        residual = eta2 * np.linalg.solve(
            whitener[index].conj().T @ whitener[index], mixer @ data[index]
        )
        explained = max(1 - squared(residual).sum() / len(residual), 0)
        values = converged, iterations, explained, alpha2 * eta2 * power[index], eta2
        rows = rows * np.sqrt(power[index]) / norms[index, cells, None]
        powers: Real = np.zeros(len(aperture))
        powers[cells] = np.vecdot(rows, rows).real
        is_smaller = not blurs and len(cells) <= 4 * len(mixer)
        yield Estimate(
            powers,
            dict(zip(_DIAGNOSTICS, map(float, values), strict=True)),
            RowField(cells, rows)
            if is_smaller
            else FilterField(aperture / norms[index] ** 2, mixer, blurs),
            {"aperture": aperture},
            _ALL_NOISE if bounded else None,
        )
