"""The rows of a wide band heard by few microphones, such as talkers in a room.

One bin of such an array cannot tell a source from an echo, or two sources from one. Together the
bins can, if the sources are taken to be incoherent and the echoes to be diffuse.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparsebeam_cli.analysis.clusters import components, spread_cells
from sparsebeam_cli.analysis.detection import chance_level, loudest_bins
from sparsebeam_cli.analysis.offgrid import (
    Charts,
    cell_paths,
    paths_from,
    points_of,
    separations,
    signatures,
)
from sparsebeam_cli.analysis.point_fit import centre_frequency
from sparsebeam_cli.analysis.smear import smear_share
from sparsebeam_cli.datatypes import Index, Mask, Real, Source
from sparsebeam_cli.physics.noise import diffuse_modes
from sparsebeam_cli.physics.propagation import Paths, phasors
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.covariance_fit import NOISE_TERMS, CovarianceFit, Field, refine
from sparsebeam_cli.solvers.matrices import real_times
from sparsebeam_cli.solvers.row_blocks import row_blocks
from sparsebeam_cli.solvers.subspace_fit import Fit
from sparsebeam_cli.sources.rows import extended_row, point_row

_SPREAD_BINS, _LOUD_BINS = 80, 8
_TRIED_CELLS = 120
_MAIN_LOBE = 1.5  # radians of `signatures`
_CLOSE = 0.3  # two sources this near are rather one that is wide or moves
# Gains of log-likelihood in a mean bin, in units of the misfit that is left for each degree of
# freedom. Chance gives 0.5, an echo or a model's error about 1.5, a second talker about 10.
_ECHO, _LEAST_ECHO = 3.0, 1.6
_PLAIN_ECHO = 0.0015  # what an echo gains beyond chance, over the cube of the microphones
_SMALL_ARRAY, _LARGE_ARRAY = 16, 64
_MOST_CLEAN_POINTS, _CLEAN_MISFIT = 5, 0.02
LEAST_SNAPSHOTS = 4  # to tell coherent from incoherent
_FAINT, _OWN_SHARE = 0.02, 0.4
_WORTH_FITTING = 0.2  # of the gain that is needed, before anything has moved
_TONE, _TONE_SHARE = 40.0, 0.02  # the gain in one bin, and that bin's share of the band's power
_DOMINANT_SHARE = 0.15
_SMEAR = 2.0
_START_LEVELS = (0.1, 0.5)
_LEAST_START_DEG = 10.0
_FLAT = 0.01  # an array's height over its width


class RoomFit(NamedTuple):
    frequency_hz: Real  # of the whole band
    bins: Index  # those that were fitted
    charts: Charts
    fit: CovarianceFit
    is_source: Mask  # the others stay in the fit, to take up the microphones' errors


def suits_room_fit(problem: Problem, loudness: Real) -> bool:
    return _is_band(problem, loudness, 8, _SMALL_ARRAY)


def is_reverberant(problem: Problem, loudness: Real, fit: Fit) -> bool:
    """Whether the points that were fitted to a larger array's band stand for a room's echoes."""
    clean = len(fit.parameters) <= _MOST_CLEAN_POINTS and fit.unexplained < _CLEAN_MISFIT
    compact = problem.grid.kind == "directions"
    return compact and not clean and _is_band(problem, loudness, 0, _LARGE_ARRAY)


def _is_band(problem: Problem, loudness: Real, channels_if_narrow: int, if_wide: int) -> bool:
    frequency_hz, channels = problem.spectra.frequency_hz[loudness > 0], len(problem.model.mics_m)
    if len(frequency_hz) < (6 if channels <= 8 else 12):
        return False
    return channels <= (if_wide if frequency_hz[-1] > 1.8 * frequency_hz[0] else channels_if_narrow)


def room_fit(problem: Problem, loudness: Real, tops: Index, known: Any = None) -> RoomFit:
    """The sources within a beam of a map's `tops`. `known` may be the method's own fit of them."""
    frequency_hz = problem.spectra.frequency_hz
    if isinstance(known, RoomFit) and np.array_equal(known.frequency_hz, frequency_hz):
        return known
    bins = _fitted_bins(loudness)
    candidates = _candidates(problem, tops, centre_frequency(problem, loudness))
    charts, fit = _grow(problem, bins, loudness, candidates)
    return RoomFit(frequency_hz, bins, charts, fit, _are_sources(fit, loudness[bins]))


def room_rows(
    problem: Problem, weights: Real, loudness: Real, known: RoomFit
) -> tuple[list[Source], Paths]:
    """The rows, and the paths from them."""
    grid, centre_hz = problem.grid, centre_frequency(problem, loudness)
    charts, fit = known.charts, known.fit
    powers, variances = _powers(problem, weights, known.bins, fit, charts)
    scale = fit.dispersion / problem.spectra.bin_worth
    information = fit.scoring.information
    errors = charts.errors(np.linalg.inv(information / scale + 1e-9 * np.eye(len(information))))
    paths = paths_from(problem.model, points_of(grid, charts.places(fit.parameters)))
    places = _on_the_grid(problem, charts, fit.parameters)
    rows = []
    for group in components(separations(signatures(paths, centre_hz)) < _CLOSE):
        power, first = powers[group].sum() * known.is_source[group].any(), group[0]
        if power > 0 and len(group) == 1:
            power_error = np.sqrt(scale * variances[first])
            rows.append(point_row(grid, places[first], power, errors[first], power_error))
        elif power > 0:
            rows.append(extended_row(grid, places[group], powers[group], power))
    return rows, paths


def room_sources(problem: Problem, room: RoomFit) -> tuple[Real, Real]:
    """(K, 3) `Grid.points`, and the share of a mean bin's power that comes from each."""
    places = _on_the_grid(problem, room.charts, room.fit.parameters)[room.is_source]
    shares = room.fit.levels[:, NOISE_TERMS:].mean(axis=0)
    return points_of(problem.grid, places), shares[room.is_source]


def _fitted_bins(loudness: Real) -> Index:
    sounding = np.flatnonzero(loudness)
    spread = sounding[np.linspace(0, len(sounding) - 1, _SPREAD_BINS).round().astype(int)]
    return np.array(sorted({*spread.tolist(), *loudest_bins(loudness, _LOUD_BINS).tolist()}))


def _on_the_grid(problem: Problem, charts: Charts, offsets: Real) -> Real:
    places = charts.places(offsets)
    if _frees_elevation(problem):
        places[:, 1] = charts.origins[:, 1]
    return places


def _candidates(problem: Problem, tops: Index, centre_hz: float) -> Index:
    cells = np.r_[tops, spread_cells(problem.grid.size, _TRIED_CELLS)]
    distance = separations(signatures(cell_paths(problem.model, cells), centre_hz))
    return cells[distance[: len(tops)].min(axis=0) < _MAIN_LOBE]


def _grow(
    problem: Problem, bins: Index, loudness: Real, candidates: Index
) -> tuple[Charts, CovarianceFit]:
    """One source, then more for as long as each explains more than an echo would."""
    model, frequency_hz = problem.model, problem.spectra.frequency_hz[bins]
    field, channels = _field(problem, bins), len(model.mics_m)
    transfer = phasors(frequency_hz, cell_paths(model, candidates), single=True)
    transfer = real_times(field.modes, transfer)
    looks = len(bins) * problem.spectra.bin_worth
    chance = chance_level(0.5 * looks, 0.5 * looks, problem) / looks
    nothing = np.empty((len(bins), channels, 0, 1), complex)
    fit = CovarianceFit(field, nothing, np.empty(0), np.tile(_START_LEVELS, (len(bins), 1)))
    loud = loudness[bins] > _TONE_SHARE * loudness.sum()
    dominant = loudness[bins] > _DOMINANT_SHARE * loudness.sum()
    cells: list[int] = []
    while len(cells) < channels - 1:
        gains, levels = fit.gains(transfer)
        needed = max(chance, _echo_gain(channels, fit.dispersion))
        # Until the noise gives way, a bin gains no more than this even from its only source.
        whole = channels - 1 - np.log(channels)
        by_tones = np.maximum(
            gains[loud].max(axis=0, initial=0) / _TONE,
            bool(cells) * fit.dispersion * (gains[dominant].max(axis=0, initial=0) / whole - 0.5),
        )
        promise = np.maximum(gains.mean(axis=0) / needed, by_tones)
        best = promise.argmax()
        if cells and promise[best] < _WORTH_FITTING * fit.dispersion:
            break
        charts = _charts(problem, [*cells, candidates[best]])
        offsets = np.r_[fit.parameters.ravel(), _start(problem, charts)].reshape(charts.lower.shape)
        steer = partial(charts.steering, model, frequency_hz)
        trial = CovarianceFit(field, steer(offsets), offsets, np.c_[fit.levels, levels[:, best]])
        trial = refine(trial, steer, charts.lower, charts.upper, _folds(problem, charts))
        gained = (fit.costs - trial.costs) / trial.dispersion
        if cells and gained.mean() < needed and gained[loud].max(initial=0) < _TONE:
            break
        fit, cells = trial, [*cells, candidates[best]]
    return charts.select(np.arange(len(cells))), fit


def _are_sources(fit: CovarianceFit, loudness: Real) -> Mask:
    """Microphones that differ bend a loud source's wavefront alike in every bin, and a faint source
    can make up for part of that. Unlike a real one it adds no wavefront to the data.
    """
    powers = loudness @ fit.levels[:, NOISE_TERMS:]
    real = powers >= _FAINT * powers.sum()
    if fit.field.snapshots < LEAST_SNAPSHOTS:
        return np.ones_like(real)
    for source in np.flatnonzero(~real).tolist():
        real[source] = fit.own_share(source, loudness) > _OWN_SHARE
    return real


def _echo_gain(channels: int, dispersion: float) -> float:
    """A large array resolves single echoes. In few snapshots, the misfit is mostly chance."""
    if channels > _SMALL_ARRAY:
        return channels / 3
    return float(np.clip(0.5 + _PLAIN_ECHO * channels**3 / dispersion, _LEAST_ECHO, _ECHO))


def _powers(
    problem: Problem, weights: Real, bins: Index, fit: CovarianceFit, charts: Charts
) -> tuple[Real, Real]:
    """Each source's power over all bins, and its variance for one snapshot."""
    scale = weights * problem.spectra.channel_power.mean(axis=1)
    others = np.flatnonzero(scale * (np.bincount(bins, minlength=len(scale)) == 0))

    def totals(own: Index, fit: CovarianceFit) -> Real:
        levels = fit.levels[:, NOISE_TERMS:]
        return np.array([scale[own] @ levels, scale[own] ** 2 @ fit.level_variances()])

    def levels_of(own: Index) -> CovarianceFit:
        frequency_hz, fixed = problem.spectra.frequency_hz[own], fit.parameters[:, :0]
        steering = charts.steering(problem.model, frequency_hz, fit.parameters)[..., :1]
        levels = fit.levels[np.searchsorted(bins, own).clip(max=len(bins) - 1)]
        start = CovarianceFit(_field(problem, own), steering, fixed, levels)
        return refine(start, lambda _: steering, fixed, fixed)

    powers, variances = totals(bins, fit) + sum(
        totals(others[part], levels_of(others[part]))
        for part in row_blocks(len(others), fit.levels.shape[1] * len(problem.model.mics_m) ** 2)
    )
    return powers, variances


def _field(problem: Problem, bins: Index) -> Field:
    spectra, model = problem.spectra.select(bins), problem.model
    diffuse = diffuse_modes(model.mics_m, spectra.frequency_hz, model.medium.sound_speed_m_s)
    csm = spectra.csm / spectra.channel_power.mean(axis=1)[:, None, None]
    # The smear lies in about one mode, where it is as many times stronger as there are channels.
    doubt = _SMEAR * len(model.mics_m) * smear_share(problem)[bins]
    return Field.of(csm, *diffuse, doubt, spectra.n_independent)


def _frees_elevation(problem: Problem) -> bool:
    """A source off a circle of directions would be taken for two. A line array cannot tell."""
    grid, mics_m = problem.grid, problem.model.mics_m
    if grid.kind != "directions" or list(grid.axes) != ["azimuth_deg"]:
        return False
    extents_m = np.linalg.svd(mics_m - mics_m.mean(axis=0), compute_uv=False)
    return bool(extents_m[1] > 0.2 * extents_m[0])


def _charts(problem: Problem, cells: list[int]) -> Charts:
    charts = Charts.around(problem.grid, np.array(cells))
    return charts.with_any_elevation() if _frees_elevation(problem) else charts


def _folds(problem: Problem, charts: Charts) -> Real | float:
    """The offsets of the horizon, about which a flat, level array hears the same both ways."""
    extents_m = np.ptp(problem.model.mics_m, axis=0)
    if problem.grid.kind != "directions" or extents_m[2] > _FLAT * extents_m.max():
        return np.inf
    steps_deg = charts.steps[..., 1]
    folds = np.full_like(steps_deg, np.inf)
    return np.divide(-charts.origins[:, 1:], steps_deg, out=folds, where=steps_deg != 0)


def _start(problem: Problem, charts: Charts) -> Real:
    """The last source's offsets. In a flat array's own plane the elevation has no slope."""
    places = charts.origins.copy()
    if problem.grid.kind == "directions" and abs(places[-1, 1]) < _LEAST_START_DEG:
        places[-1, 1] = np.copysign(_LEAST_START_DEG, places[-1, 1])
    return charts.offsets_to(places)[-1]
