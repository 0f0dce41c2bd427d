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
from sparsebeam_cli.solvers.likelihood.wavefront_test import margin, spare
from sparsebeam_cli.solvers.matrices import squared

# These steer the search and not the test. They were set on the accuracy study's coherent scenes.
_SET_ENTRIES, _FEWEST_SETS = 96, 4  # sets times channels
_BIN_ENTRIES, _MOST_BINS = 64, 4  # bins times channels, where more would only repeat the error
_FIXED = 3.0  # an error over what sampling leaves
_MOST_POINTS, _MOST_OUTSIDE = 12, 2
_PATIENCE = 0.6, 4.0  # in surprises that a source needs; and more, times the squared misfit


class _Doubt(NamedTuple):
    signals: Mask  # (J,); one, unless nothing tells them apart
    waves: Complex  # (F, M)
    noise: Complex  # (F, M, M), their sampling covariance
    n_bins: int  # to search in
    from_scratch: bool  # or only beside the sources that it has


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
    own, is_one = model.emits @ doubt.signals, doubt.signals.sum() == 1
    present = best = set_of(measured, model, own)
    n_shapes = np.count_nonzero(present.free & ~candidates.free[present.origins])
    hides_none = present.misfits[0] < DYNAMIC_RANGE
    if is_one and not hides_none and (n_shapes or not doubt.from_scratch):
        best = _fewest(present, growing(measured, candidates, present, 1), measured, candidates)
    is_astray = is_one and present.misfits[0] > 1 / 2
    if (
        (doubt.from_scratch or is_astray)
        and (n_shapes or not hides_none)
        and not _is_exact(present, measured)
    ):
        start = set_of(measured, model, np.zeros_like(own))
        width = max(_SET_ENTRIES // measured.size, _FEWEST_SETS)
        larger = growing(measured, candidates, start, width)
        start = next(larger).take([0]) if is_one else start
        if is_one:  # more points than it has shapes must at least do better than it does
            larger = takewhile(
                lambda sets: (
                    sets.origins.shape[1] <= 1 + n_shapes or sets.misfits[0] < present.misfits[0]
                ),
                larger,
            )
        ideal = _fewest(
            start, larger, measured, candidates, _PATIENCE if doubt.from_scratch else (0, 0)
        )
        while ideal.origins.size > 2:
            fewer = shrunk(measured, ideal).take([0])
            if not fewer.is_sound[0] or margin(ideal, fewer, measured, candidates) > 0:
                break
            ideal = fewer
        if not is_one:  # those that it has were never tested as one wavefront
            return ideal if ideal.origins.size > 1 and ideal.misfits < present.misfits else None
        simple, rich = sorted([ideal, best], key=lambda each: -spare(each, measured, 1))
        best = rich if margin(rich, simple, measured, candidates) > 0 else simple
    is_new = best.origins.size > 1 or (is_astray and best.misfits[0] < present.misfits[0] / 2)
    return best if best is not present and is_new else None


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
