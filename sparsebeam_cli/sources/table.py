"""The source table of one map, its floor, and what it leaves out."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Estimate, FittedBin, MapKind, Real, Source, Spectra
from sparsebeam_cli.fitting.band import fit_band
from sparsebeam_cli.fitting.talkers import outlast_reverberation
from sparsebeam_cli.physics.peaks import points_of
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood.proposals import DYNAMIC_RANGE
from sparsebeam_cli.solvers.likelihood.selection import FALSE_ALARM_NATS, least_excess
from sparsebeam_cli.solvers.matrices import diagonal, squared
from sparsebeam_cli.sources.beam_peaks import beam_sources
from sparsebeam_cli.sources.blocks import block_sources
from sparsebeam_cli.sources.points import fitted_floor, fitted_sources
from sparsebeam_cli.spectra.background import without_background

_MOST_LEFT = 0.1  # a map that explains all but this in a few blocks is no picture of noise


class SourceTable(NamedTuple):
    """Powers are those of the whole map; the last two are in a mean channel."""

    rows: list[Source]  # the strongest first
    floor_power: float  # below it, a source cannot be told from noise and the model's own error
    outside_power: float = 0.0  # from sources that are not on the grid
    unexplained_power: float = 0.0  # that the microphones share, where the map has no source


def source_table(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, kind: MapKind
) -> SourceTable:
    """Of the map sum(weights[f] * estimates[f].power)."""
    sounding = problem.spectra.sounding
    if not weights[sounding].any():
        return SourceTable([], 0.0)
    if len(sounding) < len(weights):
        estimates = [estimates[index] for index in sounding]
        problem, weights = problem.select(sounding), weights[sounding]
    if kind == "sparse":
        rows, floor_power, outside = _sparse(problem, estimates, weights)
    else:
        (rows, floor_power), outside = beam_sources(problem, estimates, weights, kind), 0.0
        if rows:
            points = points_of(problem.grid, np.array([[*at.coordinates.values()] for at in rows]))
            rows = list(compress(rows, outlast_reverberation(problem, points)))
    rows.sort(key=lambda source: -source.power)
    unexplained = 0.0
    # A fit holds fewer sources than there are microphones, so a full one may lack some.
    is_full = not rows or len(rows) >= max(len(problem.model.mics_m) - 1, 3)
    if is_full and not any(each.fitted and each.fitted.places.by_onsets for each in estimates):
        spectra = without_background(problem).spectra
        left = weights @ spectra.channel_power.mean(axis=1) - sum(each.power for each in rows)
        unexplained = max(float(min(weights @ _shared_power(spectra), left)) - outside, 0)
    if rows:
        floor_power = min(max(floor_power, DYNAMIC_RANGE * rows[0].power), rows[-1].power)
    return SourceTable(rows, floor_power, outside, unexplained)


def _sparse(
    problem: Problem, estimates: Sequence[Estimate], weights: Real
) -> tuple[list[Source], float, float]:
    is_lit = any(each.power.any() for each in estimates)
    blocks = is_lit and not estimates[0].fitted and block_sources(problem, estimates, weights)
    loudness = weights * problem.spectra.channel_power.sum(axis=1)
    left = 1 - np.array([each.diagnostics.get("explained", 0.0) for each in estimates])
    if blocks and left @ loudness < _MOST_LEFT * loudness.sum():
        return blocks, _floor_in(problem, left * loudness), 0.0
    bins = _own_fit(estimates) or fit_band(problem, is_rough=bool(blocks)).bins
    rows = fitted_sources(problem, bins, weights) if is_lit else []
    outside_power = float(weights @ [each.outside_power for each in bins])
    return rows and (blocks or rows), fitted_floor(problem.spectra, bins, weights), outside_power


def _floor_in(problem: Problem, noise: Real) -> float:
    """For white noise of this (F,) power in all channels together, and as many beams as those."""
    spectra, n_mics = problem.spectra, len(problem.model.mics_m)
    n_effective = spectra.n_independent * spectra.n_independent_bins
    excess = least_excess(n_effective, FALSE_ALARM_NATS + np.log(n_mics))
    return excess * float(noise @ (1 / np.mean(problem.column_norms**2, axis=1))) / n_mics


def _own_fit(estimates: Sequence[Estimate]) -> list[FittedBin]:
    """The method's fit, if it has one that all bins of the map share."""
    bins = [each.fitted for each in estimates if each.fitted]
    shared = len(bins) == len(estimates) and all(each.places is bins[0].places for each in bins)
    return bins if shared else []


def _shared_power(spectra: Spectra) -> Real:
    """(F,): the rms cross-spectrum between two microphones, less what chance gives it."""
    scale = spectra.channel_power.mean(axis=1) + 1e-300
    power = spectra.channel_power / scale[:, None]
    excess = squared(spectra.csm / scale[:, None, None])
    excess -= power[:, None] * power[..., None] / spectra.n_independent
    diagonal(excess)[...] = 0
    leaked = spectra.leakage.power if spectra.leakage else 0  # a tone's row stands in its own bin
    return (scale * np.sqrt(excess.mean(axis=(1, 2)).clip(min=0)) - leaked).clip(min=0)
