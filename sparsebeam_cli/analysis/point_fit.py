"""Point sources, refined off the grid, of which the data keeps as many as it supports."""

import numpy as np

from sparsebeam_cli.analysis.clusters import components
from sparsebeam_cli.analysis.detection import chance_level, loudest_bins
from sparsebeam_cli.analysis.offgrid import (
    Charts,
    paths_from,
    points_of,
    separations,
    signatures,
)
from sparsebeam_cli.analysis.rows import extended_row, point_row
from sparsebeam_cli.datatypes import Complex, Index, Real, Source, Spectra
from sparsebeam_cli.physics.propagation import Paths, phasors
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.subspace_fit import Fit, refine, signal_subspace

_FITTED_BINS = 48
_LEVEL_BINS = 64  # at a time
_ROUGH, _FINE = 3.0, 0.05  # log-likelihood left ungained; 0.05 is a third of a standard error
# Separations, in radians of `signatures`.
_UNRESOLVED = 2.2
_SAME_PLACE = 0.1
_EVEN = 10 ** (-7 / 10)  # least ratio of neighbouring powers along an extended source


class PointFit:
    """`noise` is each bin's noise CSM, (F, M, M), or its diagonal, (F, M); its scale is free."""

    def __init__(
        self,
        problem: Problem,
        weights: Real,
        loudness: Real,
        noise: Complex,
        centre_hz: float,
        charts: Charts,
        offsets: Real,
    ) -> None:
        self._problem, self._weights, self._noise = problem, weights, noise
        self._centre_hz, self._charts = centre_hz, charts
        self._bins = loudest_bins(loudness, _FITTED_BINS)
        self._spectra = problem.spectra.select(self._bins)
        self._whitener = _whitener(noise[self._bins])
        factor = _orthogonal_factor(self._spectra, self._whitener)
        self._subspace = signal_subspace(factor, self._spectra.n_independent)
        self._fit = Fit(self._subspace, self._steer, offsets)
        self._prune()

    @property
    def paths(self) -> Paths:
        return paths_from(self._problem.model, points_of(self._problem.grid, self._places))

    def rows(self) -> list[Source]:
        grid, places, paths = self._problem.grid, self._places, self.paths
        source_csm = self._source_csm(paths)
        powers = source_csm.diagonal().real
        errors, power_errors = self._standard_errors(powers)
        rows = []
        for group in self._groups(paths, source_csm) if len(places) > 1 else [np.array([0])]:
            power, first = source_csm[group][:, group].sum().real, group[0]
            if power <= 0:
                continue
            if len(group) == 1:
                rows.append(
                    point_row(grid, places[first], power, errors[first], power_errors[first])
                )
            else:
                rows.append(extended_row(grid, places[group], powers[group].clip(min=0), power))
        return rows

    @property
    def _places(self) -> Real:
        return self._charts.places(self._fit.parameters)

    def _steer(self, offsets: Real) -> Complex:
        steering = self._charts.steering(self._problem.model, self._spectra.frequency_hz, offsets)
        flat = steering.reshape(*steering.shape[:2], -1)
        return _whiten(self._whitener, flat).reshape(steering.shape)

    def _prune(self) -> None:
        worth = self._spectra.bin_worth if len(self._bins) > 1 else 1.0
        columns = max(1.0, self._subspace.used.sum() * worth)
        chance = chance_level(columns, columns, self._problem) / worth
        # Chance fits of the noise are dropped before any step is spent on them.
        for tolerance, least in ((np.inf, chance / 2), (_ROUGH, chance), (_FINE, chance)):
            while True:
                if np.isfinite(tolerance):
                    bounds = self._charts.lower, self._charts.upper
                    self._fit = refine(self._fit, self._steer, *bounds, tolerance)
                kept = self._survivors(least)
                if len(kept) == len(self._fit.parameters):
                    break
                self._charts = self._charts.select(kept)
                self._fit = Fit(self._subspace, self._steer, self._fit.parameters[kept])

    def _survivors(self, least: float) -> Index:
        """Neighbours can stand in for each other, so of those only the weakest goes at a time."""
        count = len(self._fit.parameters)
        significance = self._fit.significance() if count > 1 else np.array([np.inf])
        doubtful = np.flatnonzero(significance < least)
        if not len(doubtful):
            return np.arange(count)
        inverse = abs(self._fit.inverse_gram) ** 2
        own = np.sqrt(np.diagonal(inverse, axis1=1, axis2=2))
        overlap = (inverse / own[:, None] / own[..., None]).mean(axis=0)
        dropped = np.zeros(count, bool)
        for source in doubtful[np.argsort(significance[doubtful])][: count - 1]:
            dropped[source] = overlap[source] @ dropped < 0.2
        return np.flatnonzero(~dropped)

    def _source_csm(self, paths: Paths) -> Complex:
        """(K, K): the sources' CSM at the reference, less the noise's part, summed over the bins."""
        channels, count = paths.gain.shape
        total = np.zeros((count, count), complex)
        for start in range(0, len(self._weights), _LEVEL_BINS):
            part = slice(start, start + _LEVEL_BINS)
            spectra, whitener = self._problem.spectra.select(part), _whitener(self._noise[part])
            transfer = _whiten(whitener, phasors(spectra.frequency_hz, paths))
            csm = _whiten(whitener, _whiten(whitener, spectra.csm).conj().mT)
            gram = transfer.conj().mT @ transfer
            focused = transfer.conj().mT @ csm @ transfer
            inverse = np.linalg.inv(gram * (1 + 1e-9 * np.eye(count)))
            whole = np.einsum("fmm->f", csm).real
            noise = (whole - np.einsum("fkl,flk->f", inverse, focused).real) / (channels - count)
            # Where the array cannot tell sources apart, a ridge keeps the misfit from swelling them.
            ridge = (noise / np.maximum(whole, 1e-300)).clip(min=0) / 8 + 1e-9
            inverse = np.linalg.inv(gram * (1 + ridge[:, None, None] * np.eye(count)))
            unmixed = inverse @ (focused - noise[:, None, None] * gram) @ inverse
            total += np.tensordot(self._weights[part], unmixed, 1)
        return total

    def _standard_errors(self, powers: Real) -> tuple[Real, Real]:
        """Of the coordinates, (K, C), and of the powers, (K,)."""
        fit, steps = self._fit, self._charts.steps
        count, axes, _ = steps.shape
        worth = self._spectra.bin_worth if len(self._bins) > 1 else 1.0
        covariance = np.linalg.inv(fit.information * worth).reshape(count, axes, count, axes)
        errors = np.sqrt(abs(np.einsum("kac,kakb,kbc->kc", steps, covariance, steps)))
        weights = self._weights[self._bins]
        variance = fit.power_variance(weights, self._spectra.n_independent) / worth
        # The bins that were not fitted are taken to be no more certain than those that were.
        fitted = weights @ np.vecdot(fit.amplitudes, fit.amplitudes).real
        scale = np.maximum(powers / np.maximum(fitted, 1e-300), 1)
        return errors, np.sqrt(abs(variance)) * scale

    def _groups(self, paths: Paths, source_csm: Complex) -> list[Index]:
        """Points that only sample one extended source belong together."""
        distance = separations(signatures(paths, self._centre_hz))
        powers = source_csm.diagonal().real.clip(min=1e-300)
        even = np.minimum.outer(powers, powers) > _EVEN * np.maximum.outer(powers, powers)
        linked = np.triu((distance < _UNRESOLVED) & even, 1)
        first, second = np.nonzero(linked)
        if len(first) > 1:
            linked[first, second] = self._bridged(first, second)
        chains = np.zeros_like(linked)
        for group in components(linked):
            chains[group[0], group] = len(group) > 2
        return components(chains | (distance < _SAME_PLACE))

    def _bridged(self, first: Index, second: Index) -> Index:
        """For each pair: may the space between the two radiate as they do, for all the data shows?"""
        fit, model, grid = self._fit, self._problem.model, self._problem.grid
        frequency_hz = self._spectra.frequency_hz
        points = points_of(grid, self._places)
        middles = (points[first] + points[second]) / 2
        if grid.plane_waves:
            middles /= np.linalg.norm(middles, axis=1, keepdims=True).clip(min=1e-12)
        between = _whiten(self._whitener, phasors(frequency_hz, paths_from(model, middles)))
        between -= fit.transfer @ (fit.unmixer @ between)
        lengths = np.vecdot(between, between, axis=1).real.clip(min=1e-300)
        csm = _whiten(self._whitener, _whiten(self._whitener, self._spectra.csm).conj().mT)
        noise = self._subspace.noise_power[:, None]
        found = np.vecdot(between, csm @ between, axis=1).real / lengths / noise - 1
        powers = np.vecdot(fit.amplitudes, fit.amplitudes).real
        expected = np.minimum(powers[:, first], powers[:, second]) / 2 * lengths / noise
        doubt = 4 / np.sqrt(self._spectra.n_independent * len(frequency_hz))
        unseen = expected.mean(axis=0) < 3 * (found.mean(axis=0).clip(min=0) + doubt)
        # In-phase points at the right spacing radiate exactly as the surface between them would.
        strengths = (
            fit.amplitudes / phasors(frequency_hz, model.at(points).reference_paths)[..., None]
        )
        if grid.plane_waves:
            strengths = fit.amplitudes
        cross = np.vecdot(strengths[:, first], strengths[:, second]).real.sum(axis=0)
        own = np.vecdot(strengths, strengths).real.sum(axis=0)
        return unseen | (cross > 0.8 * np.sqrt(own[first] * own[second]))


def _whitener(noise: Complex) -> Complex:
    if noise.ndim == 2:
        return 1 / np.sqrt(noise.real)
    return np.linalg.inv(np.linalg.cholesky(noise))


def _whiten(whitener: Complex, columns: Complex) -> Complex:
    return whitener[..., None] * columns if whitener.ndim == 2 else whitener @ columns


def _orthogonal_factor(spectra: Spectra, whitener: Complex) -> Complex:
    """Y with Y Y^H the whitened CSM: orthogonal columns, strongest first."""
    if spectra.snapshots is not None and spectra.n_snapshots < whitener.shape[1]:
        factor = _whiten(whitener, spectra.factor)
        if spectra.n_snapshots == 1:
            return factor
        return factor @ np.linalg.eigh(factor.conj().mT @ factor).eigenvectors[..., ::-1]
    csm = _whiten(whitener, _whiten(whitener, spectra.csm).conj().mT)
    return Spectra(spectra.frequency_hz, spectra.n_snapshots, stored_csm=csm).factor
