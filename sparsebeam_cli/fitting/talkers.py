"""Sources that are sparse in time, in a room: talkers, knocks, calls.

Their CSM merges them, and mixes them with their echoes. So their places come from their onsets,
and only their levels from the CSM. What the CSM's own fit has found elsewhere stays beside them if
it goes on in the lulls, or is too loud for an echo.
"""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.datatypes import (
    Complex,
    FittedBin,
    FittedPlaces,
    Mask,
    Onsets,
    Real,
)
from sparsebeam_cli.fitting.band import BandFit
from sparsebeam_cli.fitting.data import likelihood_data, passbands, pauses
from sparsebeam_cli.fitting.onsets import Located, locate, on_the_grid, reverberation
from sparsebeam_cli.fitting.starts import Starts, starts_for
from sparsebeam_cli.fitting.tabulated import sources_for
from sparsebeam_cli.fitting.wavefronts import Sources
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood.model import BACKGROUND, DIFFUSE, Data
from sparsebeam_cli.solvers.matrices import squared, unit_norm
from sparsebeam_cli.solvers.onsets.powers import Powers, fit_powers
from sparsebeam_cli.solvers.row_blocks import row_blocks

_MOST_BINS = 160  # that are searched
_LEAST_NOISE = 1e-4  # of a bin's power
# These were set on the talkers' benchmark.
_SAME_SOURCE = 0.8  # a squared overlap, in the mean over the bins
_CLEAR_IN_LULLS = 2.0  # times all else that a steady source's beam takes in there
_ABOVE_ECHOES = 6.0  # times what it takes in of the sound that comes and goes
_DYING = 0.25  # of the power before a frame: what an RT60 of 0.8 s leaves in a quarter of a second
_ECHO_PATTERNS = 32  # how many independent errors the echoes give a level across a band


def with_talkers(problem: Problem, fit: BandFit, allowed: Mask) -> BandFit:
    """`fit` itself, where it is exact, or the sound is steady, or no place owns any onsets."""
    spectra, n_bins, n_mics = problem.spectra, len(fit.bins), len(problem.model.mics_m)
    if not pauses(spectra) or _is_exact(fit, n_mics):
        return fit
    starts = starts_for(problem.grid, problem.model, spectra.frequency_hz[-1])
    searched = problem.select(slice(None, None, -(-n_bins // _MOST_BINS)))
    (data, sources), onsets = _data_of(searched, starts), searched.spectra.onsets
    assert onsets is not None
    talkers = locate(onsets, sources, data.diffuse)
    columns = sources(talkers.origins, talkers.offsets).columns
    is_new = _above_background(data, columns)
    if not is_new.any() and not _dies_away(onsets):
        return fit
    talkers = talkers.select(is_new)
    others = _others(data, onsets.lulls, columns[..., is_new], fit)
    origins = np.r_[talkers.origins, fit.model.origins[others]]
    offsets = np.r_[talkers.offsets, fit.model.offsets[others]]
    columns = sources(origins, offsets).columns
    places, listed = _places(sources, columns, talkers, fit, others, allowed)

    bins, amplitudes = [], []
    for block in row_blocks(n_bins, n_mics**2):
        if not len(fit.bins[block]) == len(columns) == n_bins:
            data, sources = _data_of(problem.select(block), starts)
            columns = sources(origins, offsets).columns
        own, rows = _fitted_bins(data, columns, places, listed, fit.bins[block])
        bins += own
        amplitudes.append(rows)
    return fit._replace(bins=bins, amplitudes=np.concatenate(amplitudes))


def outlast_reverberation(problem: Problem, points: Real) -> Mask:
    """For (K, 3) peaks of a map: all, unless the frame holds the end of an earlier sound."""
    onsets, frequency_hz = problem.spectra.onsets, passbands(problem.spectra)[0]
    if onsets is None or not _dies_away(onsets) or not pauses(problem.spectra):
        return np.ones(len(points), bool)
    starts = starts_for(problem.grid, problem.model, frequency_hz[-1])
    columns = problem.model.at(points).transfer(frequency_hz)
    return _are_no_echoes(_data_of(problem, starts)[0], onsets.lulls, columns)


def _data_of(problem: Problem, starts: Starts) -> tuple[Data, Sources]:
    frequency_hz = passbands(problem.spectra)[0]
    sources = sources_for(problem.grid, starts, frequency_hz, 0 * frequency_hz)
    return likelihood_data(problem, sources), sources


def _dies_away(onsets: Onsets) -> bool:
    """Whether a frame is far quieter than what came before, and no block rises in most bins."""
    return bool(np.median(onsets.left) < _DYING and not np.median(onsets.novelty, axis=0).any())


def _is_exact(fit: BandFit, n_mics: int) -> bool:
    """Whether it needs no diffuse field, is neither empty nor full, and lists no faint source."""
    if fit.model.noise[:, DIFFUSE].any() or not 0 < len(fit.model.origins) < n_mics - 1:
        return False
    powers = np.sum([each.csm.diagonal().real for each in fit.bins], axis=0)
    return bool(np.all(powers > _ABOVE_ECHOES * sum(each.beam_noise for each in fit.bins)))


def _powers(data: Data, factor: Complex, columns: Complex) -> Powers:
    """In white and diffuse noise, or else in the background and a room's sound."""
    white = np.eye(data.diffuse.shape[1], dtype=complex)[None]
    if data.background is None:
        return fit_powers(factor, columns, (white, data.diffuse), _LEAST_NOISE)
    shapes = data.background + _LEAST_NOISE * white, reverberation(data.diffuse)
    return fit_powers(factor, columns, shapes, 1.0)


def _above_background(data: Data, columns: Complex) -> Mask:
    """(K,): whether a source has more power than the background's own scatter could leave there."""
    if data.background is None:
        return np.ones(columns.shape[2], bool)
    loading = _LEAST_NOISE * np.eye(columns.shape[1])
    there = 1 / np.vecdot(columns.mT, np.linalg.solve(data.background + loading, columns).mT).real
    powers = _powers(data, data.factor, columns).sources
    return np.asarray(powers.sum(axis=0) > (data.upper[:, BACKGROUND] - 1) @ there)


def _others(data: Data, lulls: Complex, talkers: Complex, fit: BandFit) -> Mask:
    """Those of the fit's sources that are neither one of the (F, M, K) `talkers` nor an echo."""
    columns = data.steering(fit.model.origins, fit.model.offsets).columns
    overlaps = squared(unit_norm(columns).conj().mT @ unit_norm(talkers)).mean(axis=0)
    others = (fit.kinds.listed | fit.kinds.outside) & (
        overlaps.max(axis=1, initial=0) < _SAME_SOURCE
    )
    if others.any():
        columns = np.concatenate([columns[..., others], talkers], axis=2)
        others[others] = _are_no_echoes(data, lulls, columns)[: others.sum()]
    return others


def _are_no_echoes(data: Data, lulls: Complex, columns: Complex) -> Mask:
    """(K,): the sources that go on in the lulls, or are too loud for an echo."""
    lulls = lulls / np.sqrt(lulls.shape[2] * data.scale)[:, None, None]
    whole, quiet = _powers(data, data.factor, columns), _powers(data, lulls, columns)
    powers = whole.sources

    def holds(margins: Real) -> Mask:  # in the bins where each source is loud
        return np.asarray(np.vecdot(powers.T, margins.T) > 0)

    is_steady = holds(quiet.sources - powers / 2)
    is_steady &= holds(quiet.sources - _CLEAR_IN_LULLS * quiet.noise)
    return is_steady | holds(powers - _ABOVE_ECHOES * (whole.noise - quiet.noise))


def _places(
    sources: Sources, columns: Complex, talkers: Located, fit: BandFit, others: Mask, allowed: Mask
) -> tuple[FittedPlaces, Mask]:
    """Of the talkers and then the `others`, as far as they are on the grid; and which are."""
    on = on_the_grid(talkers, sources)
    inside, before, kept = on.inside & allowed[on.cells], fit.kinds.places, others[fit.kinds.listed]
    listed = np.r_[inside, fit.kinds.listed[others]]
    unit, count = unit_norm(columns[..., listed]), int(listed.sum())
    joined = {
        name: np.r_[getattr(on, name)[inside], getattr(before, name)[kept]]
        for name in ("coordinates", "errors", "distance_m", "cells", "points")
    }
    places = replace(
        before,
        **joined,
        overlaps=(unit.conj().mT @ unit).mean(axis=0),
        gap_snr=np.full((count, count), np.inf),
        shared_variance=np.zeros(count),
        repetition=np.full(count, max(before.n_bins / _ECHO_PATTERNS, 1)),
        by_onsets=True,
    )
    return places, listed


def _fitted_bins(
    data: Data, columns: Complex, places: FittedPlaces, listed: Mask, before: list[FittedBin]
) -> tuple[list[FittedBin], Complex]:
    """And the amplitudes of the sources that are `listed`."""
    fit = _powers(data, data.factor, columns)
    left, _, right = np.linalg.svd(fit.means[:, listed], full_matrices=False)
    courses = left @ right  # as independent as the model takes them to be
    powers, noise = (each[:, listed] * data.scale[:, None] for each in (fit.sources, fit.noise))
    rows = courses * np.sqrt(powers / (squared(courses).sum(axis=2) + 1e-100))[..., None]
    # An echo interferes with the direct sound alike in all snapshots, so they count as one.
    errors = np.sqrt(noise) * np.sqrt(noise + 2 * powers)
    heard = fit.sources * squared(columns).mean(axis=1)
    totals = data.scale * [
        (1 - heard.sum(axis=1)).clip(min=0),
        heard[:, listed].sum(axis=1),
        heard[:, ~listed].sum(axis=1),
    ]
    beam_noise = [each.beam_noise for each in before]
    per_bin = zip(rows @ rows.conj().mT, errors, beam_noise, *totals.tolist(), strict=True)
    return [FittedBin(places, *each) for each in per_bin], rows
