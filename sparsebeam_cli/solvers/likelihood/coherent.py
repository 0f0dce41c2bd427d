"""Which sources emit a signal: one, or several whose fields add up to its wavefront."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Mask, Real
from sparsebeam_cli.solvers.likelihood import moves
from sparsebeam_cli.solvers.likelihood.model import Fit, Model
from sparsebeam_cli.solvers.likelihood.point_sets import (
    Measured,
    Sets,
    growing,
    measure,
    set_of,
    shrunk,
)
from sparsebeam_cli.solvers.likelihood.proposals import DYNAMIC_RANGE, Candidates
from sparsebeam_cli.solvers.likelihood.selection import FALSE_ALARM_NATS, surprise
from sparsebeam_cli.solvers.likelihood.set_selection import margin, spare
from sparsebeam_cli.solvers.matrices import squared

# These steer the search and not the test. They were set on the accuracy study's coherent scenes.
_SET_ENTRIES, _FEWEST_SETS = 96, 4  # sets times channels
_BIN_ENTRIES, _MOST_BINS = 64, 4  # bins times channels, where more would only repeat the error
_FIXED = 3.0  # an error over what sampling leaves
_CROWDED = 0.5  # an overlap
_MOST_POINTS, _MOST_OUTSIDE = 12, 2
_PATIENCE = 0.6, 4.0  # in surprises that a source needs; and more, times the squared misfit


class _Doubt(NamedTuple):
    signals: Mask  # (J,); one, unless nothing tells them apart
    waves: Complex  # (F, M)
    noise: Complex  # (F, M, M), their sampling covariance
    n_bins: int  # to search in
    is_loudest: bool  # of all, or of those that are mapped; only it gets the wide search


def regrouped(fit: Fit, candidates: Candidates, beam_noise: Real) -> Model | None:
    """With several points for each signal whose wavefront calls for them; None if none does."""
    model, data, replaced, groups = fit.model, fit.data, np.zeros_like(fit.model.emits), []
    fields = fit.wavefronts.columns @ model.mixing
    for doubt in _doubts(fit, candidates, beam_noise):
        others = fields[..., ~doubt.signals]
        measured = measure(data, doubt.waves, others, doubt.noise, doubt.n_bins)
        if group := _group(model, doubt, measured, candidates):
            replaced |= model.emits & doubt.signals
            groups.append((group, doubt.waves, others))
    model = moves.without_emissions(model, replaced)
    for group, waves, others in groups:
        points = group.origins[0], group.offsets[0], group.free[0]
        model = moves.with_group(data, model, *points, waves, others)
    return model if groups else None


def _doubts(fit: Fit, candidates: Candidates, beam_noise: Real) -> Iterator[_Doubt]:
    data, model, (n_channels, count) = fit.data, fit.model, fit.fields.shape[1:]
    if not count or data.n_snapshots < count + 1:
        # In more bins than this search would use, the fit has the better evidence.
        if not count or data.n_looks <= _MOST_BINS:
            left, values, _ = np.linalg.svd(data.factor, full_matrices=False)
            rest = np.sum(values[:, 1:] ** 2, axis=1) / n_channels
            noise = np.multiply.outer(rest / max(data.n_snapshots - 1, 1), np.eye(n_channels))
            if np.median(rest) < 1 / 4:
                waves = left[..., 0] * values[:, :1]
                yield _Doubt(np.ones(count, bool), waves, noise, _MOST_BINS, True)
        return
    powers = fit.loudness
    errors = squared(fit.errors_by_signal[:, count:]).mean(axis=1) / fit.variance[:, None]
    is_fixed = np.vecdot(powers.T, np.log(errors.T / _FIXED + 1e-100)) > 0
    is_mapped = candidates.wanted[model.origins] @ model.emits
    doubted = is_mapped & (is_fixed | _shows_a_copy(fit, candidates, beam_noise))
    # A shape can stand in for a second point.
    is_shaped = (model.free & ~candidates.free[model.origins]).any(axis=1) @ model.emits
    loudest = [powers.sum(axis=0).argmax(), (powers.sum(axis=0) * is_mapped).argmax()]
    doubted[loudest] |= ((errors > _FIXED).any(axis=0) | is_shaped)[loudest]
    smear = fit.held.smear
    for signal in np.flatnonzero(doubted):
        n_bins = min(_BIN_ENTRIES // n_channels, _MOST_BINS) if is_fixed[signal] else 2 * _MOST_BINS
        # Where a spectrum slopes within a bin, the smear does not average out.
        noise = fit.noise_csm * fit.variance[:, None, None] + smear @ smear.conj().mT
        waves = fit.measured_waves[..., signal]
        yield _Doubt(np.arange(count) == signal, waves, noise, n_bins, signal in loudest)


def _shows_a_copy(fit: Fit, candidates: Candidates, beam_noise: Real) -> Mask:
    """(J,): whether a beam holds more of a signal's error than sampling would leave in it."""
    filters = (fit.errors_by_signal.conj().mT @ fit.whitener).astype(np.complex64)
    outputs = squared(filters @ candidates.columns) * (beam_noise / fit.variance)[:, None, None]
    ratios = outputs.mean(axis=0)[:, candidates.wanted].max(axis=1, initial=0)
    return surprise(ratios, fit.data.n_looks) > candidates.needed_nats


def _group(model: Model, doubt: _Doubt, measured: Measured, candidates: Candidates) -> Sets | None:
    present = best = set_of(measured, model, model.emits @ doubt.signals)
    nothing = set_of(measured, model, np.zeros(len(model.origins), bool))
    if doubt.signals.sum() != 1:  # those that it has were never tested as one wavefront
        best = _from_scratch(nothing, None, measured, candidates, _PATIENCE)
        return best if best.origins.size > 1 and best.misfits < present.misfits else None
    is_shaped = _n_shapes(present, candidates) > 0
    hides_some, is_astray = present.misfits[0] > DYNAMIC_RANGE, present.misfits[0] > 1 / 2
    if hides_some and (is_shaped or not doubt.is_loudest):
        best = _fewest(present, growing(measured, candidates, present, 1), measured, candidates)
    is_open = (is_shaped or hides_some) and not _is_exact(present, measured)
    if is_open and (doubt.is_loudest or is_astray):
        patience = _PATIENCE if doubt.is_loudest else (0, 0)
        rival = _from_scratch(nothing, present, measured, candidates, patience)
        best = _better(rival, best, measured, candidates)
    has_moved = is_astray and best.misfits[0] < present.misfits[0] / 2
    return best if best.origins.size > 1 or has_moved else None


def _from_scratch(
    nothing: Sets,
    single: Sets | None,
    measured: Measured,
    candidates: Candidates,
    patience: tuple[float, float],
) -> Sets:
    """The fewest ideal points; or shaped ones, where ideal ones crowd as they do around a dipole.

    `single` is the one source that the signal has, if it has one.
    """

    def may_beat_it(sets: Sets) -> bool:
        is_short = not single or sets.origins.shape[1] <= 1 + _n_shapes(single, candidates)
        return is_short or not single or sets.misfits[0] < single.misfits[0]

    def searched(starts: Candidates) -> Sets:
        larger = growing(
            measured, starts, nothing, max(_SET_ENTRIES // measured.size, _FEWEST_SETS)
        )
        first = next(larger).take([0]) if single else nothing
        best = _fewest(first, takewhile(may_beat_it, larger), measured, candidates, patience)
        while best.origins.size > 2:
            fewer = shrunk(measured, best).take([0])
            if not fewer.is_sound[0] or margin(best, fewer, measured, candidates) > 0:
                break
            best = fewer
        return best

    ideal = searched(candidates)
    if ideal.origins.size < 3 or ideal.nearest < _CROWDED:
        return ideal
    shaped = searched(candidates._replace(free=np.ones_like(candidates.free)))
    return _better(ideal, shaped, measured, candidates) if shaped.nearest < _CROWDED else ideal


def _better(first: Sets, second: Sets, measured: Measured, candidates: Candidates) -> Sets:
    simple, rich = sorted([first, second], key=lambda each: -spare(each, measured, 1))
    return rich if margin(rich, simple, measured, candidates) > 0 else simple


def _n_shapes(points: Sets, candidates: Candidates) -> int:
    return int(np.count_nonzero(points.free & ~candidates.free[points.origins]))


def _is_exact(points: Sets, measured: Measured) -> bool:
    """Whether it leaves hardly more than sampling does."""
    return bool(points.misfits[0] < 1.5 * measured.noise.mean())


def _fewest(
    best: Sets,
    larger: Iterator[Sets],
    measured: Measured,
    candidates: Candidates,
    patience: tuple[float, float] = (0, 0),
) -> Sets:
    """The set that no larger one beats. Points hide one another, so it looks past a few."""
    last, n_bins = best, len(measured.bins)
    while (
        last.origins.size < _MOST_POINTS
        and spare(last, measured, n_bins) > n_bins
        and not _is_exact(last, measured)
        and np.count_nonzero(~candidates.wanted[last.origins]) < _MOST_OUTSIDE
        and (sets := next(larger, None))
    ):
        last = sets.take([int(sets.is_sound.argmax())])
        nats = margin(last, best, measured, candidates)
        owed = candidates.needed_nats * (patience[0] + patience[1] * best.misfits[0] ** 2)
        if nats > 0 and last.is_sound[0]:
            best = last
        elif nats + FALSE_ALARM_NATS + np.log(2) < -owed:
            break
    return best
