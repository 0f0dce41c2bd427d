"""Rows from the point sources that the likelihood has fitted."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.datatypes import FittedBin, Real, Source, Spectra
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood.selection import least_excess
from sparsebeam_cli.solvers.matrices import diagonal
from sparsebeam_cli.sources.extended import groups_of
from sparsebeam_cli.sources.rows import extended_row, point_row
from sparsebeam_cli.sources.tones import with_whole_tones

# Of a band level's own variance, what sets Welch's estimate apart from the recording's exact level:
# by the window in time, and by the band's two edges. Simulated for Hann's window and half overlap.
_WINDOW_SHARE, _EDGE_SHARE = 0.15, 0.45


def fitted_sources(problem: Problem, bins: Sequence[FittedBin], weights: Real) -> list[Source]:
    grid, places = problem.grid, bins[0].places
    csms = np.array([each.csm for each in bins])
    csm = np.tensordot(weights, csms, 1)
    powers = csm.diagonal().real
    power_errors = np.array([each.errors for each in bins])
    unit = np.r_[powers, power_errors.ravel()].max(initial=1e-300)  # their squares could overflow
    variances = weights**2 @ (power_errors / unit) ** 2
    variances *= np.minimum(places.repetition, len(bins))
    variances += abs(places.shared_variance) * (powers / unit) ** 2
    variances += _window_variance(problem.spectra, weights[:, None] * diagonal(csms).real / unit)
    least = fitted_floor(problem.spectra, bins, weights) if len(bins) < places.n_bins else 0
    gains = problem.column_norms[:, places.cells] ** 2 / len(problem.model.mics_m)
    rows, heard = [], np.zeros((len(bins), 0))
    for group in groups_of(places, csm, grid):
        per_bin, first = csms[:, group][..., group].sum(axis=(1, 2)).real, group[0]
        if (power := weights @ per_bin) <= least:
            continue
        if len(group) > 1:
            row = extended_row(grid, places.coordinates[group], powers[group], power)
        else:
            errors = places.errors[first], unit * np.sqrt(variances[first])
            row = point_row(grid, places.coordinates[first], power, *errors)
        row.details["distance_m"] = float(np.average(places.distance_m[group], 0, powers[group]))
        rows.append(row)
        heard = np.c_[heard, per_bin * gains[:, first]]
    return with_whole_tones(problem.spectra, weights, rows, heard)


def fitted_floor(spectra: Spectra, bins: Sequence[FittedBin], weights: Real) -> float:
    """The power with which a source would just pass the test."""
    places = bins[0].places
    n_snapshots = spectra.n_independent * spectra.n_independent_bins
    excess = least_excess(1 / (1 / n_snapshots + places.misfit), places.needed_nats)
    return excess * float(weights @ [each.beam_noise for each in bins])


def _window_variance(spectra: Spectra, powers: Real) -> Real:
    """(K,), from (F, K) powers: windowed blocks weight a random signal's parts unevenly."""
    if spectra.leakage is None:
        return np.zeros(powers.shape[1])
    share = _WINDOW_SHARE + _EDGE_SHARE / len(powers)
    n_effective = spectra.n_independent * spectra.n_independent_bins / len(powers)
    return share * np.isnan(spectra.leakage.tone_hz) @ powers**2 / n_effective
