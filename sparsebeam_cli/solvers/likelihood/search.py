"""How many sources there are: add the likeliest and refit, then drop those that fail the test."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Mask, Real
from sparsebeam_cli.solvers.activity import count_step
from sparsebeam_cli.solvers.likelihood import moves
from sparsebeam_cli.solvers.likelihood.coherent import regrouped
from sparsebeam_cli.solvers.likelihood.estimates import source_csm
from sparsebeam_cli.solvers.likelihood.model import Data, Fit
from sparsebeam_cli.solvers.likelihood.noise import (
    reshaped_channels,
    with_called_terms,
    with_error_floor,
    without_idle_terms,
)
from sparsebeam_cli.solvers.likelihood.proposals import Candidates, proposals
from sparsebeam_cli.solvers.likelihood.scoring import refine
from sparsebeam_cli.solvers.likelihood.selection import (
    FALSE_ALARM_NATS,
    Scatter,
    coherent_pairs,
    measure_null,
    offset_surprises,
    scan,
    signal_surprises,
)
from sparsebeam_cli.solvers.matrices import diagonal, squared_overlaps

_MOST_SOURCES = 24
_RESHAPINGS = 4
# These steer the search and not the test. They were set on the field benchmark.
_PATIENCE = 3  # failures in a row that end it
_PROMISING = 0.4  # of the surprise that is needed, for a source that others still hide
_MATTERS, _DECISIVE = 1.3, 10.0  # factors by which the noise in a beam falls
_OWN_SHARE = 0.02  # what an echo keeps to itself if it is a 25th of a Hann block late
_NEIGHBOURS = 0.05  # an overlap


class Judged(NamedTuple):
    """A fit, and how it stands against what it leaves."""

    fit: Fit
    null: Scatter
    surprises: Real  # (J,)
    beam_noise: Real  # (F,), that a beam towards a typical place takes in

    @classmethod
    def of(cls, fit: Fit, candidates: Candidates, may_cohere: bool = False) -> "Judged":
        outputs = scan(fit, candidates.sample)
        null = measure_null(fit, outputs.ratios)
        surprises = signal_surprises(fit, null, may_cohere)
        return cls(fit, null, surprises, np.median(1 / outputs.sensitivity, 1))


class Found(NamedTuple):
    fit: Fit
    null: Scatter
    rounds: int
    converged: bool


def find_sources(
    data: Data, candidates: Candidates, suffices: Callable[[Fit], bool] = lambda fit: False
) -> Found:
    """Where the first independent points that pass are a fit that `suffices`, it ends there."""
    start = Fit(data, moves.noise_alone(data, candidates.free.shape[1]))
    judged, rounds, is_enough = _grown(start, candidates, suffices)
    if is_enough:
        judged = _pruned(judged, candidates)
        return Found(judged.fit, judged.null, rounds, True)
    # The loudest signal may fail only because one point does not make up its wavefront.
    judged = _pruned(judged, candidates, keep_loudest=True)
    if (is_copy := _copies(judged.fit) & candidates.wanted[judged.fit.model.origins]).any():
        judged = _without(judged.fit, is_copy, candidates)
    fit = _shaped(with_error_floor(judged.fit))
    if model := regrouped(fit, candidates, judged.beam_noise):
        judged, more, _ = _grown(Fit(data, model), candidates, suffices)
        fit, rounds = _shaped(with_error_floor(_pruned(judged, candidates).fit)), rounds + more
    judged, converged = _polished(fit, candidates)
    return Found(judged.fit, judged.null, rounds, converged)


def _grown(
    fit: Fit, candidates: Candidates, suffices: Callable[[Fit], bool]
) -> tuple[Judged, int, bool]:
    """With more sources, each with a signal of its own; the rounds; and whether that `suffices`.

    Sources hide one another, so the search goes on past some that fail the test alone. They stay
    if those that follow make up for them.
    """
    needed, data = candidates.needed_nats, fit.data
    judged = best = Judged.of(_settled(fit), candidates)
    owed, failures, rounds = 0.0, 0, 0
    while failures < _PATIENCE:
        count_step()
        room = min(data.factor.shape[1] - 1, _MOST_SOURCES) - len(judged.fit.model.origins)
        fit = moves.released(judged.fit)
        if room < 1 or not (proposed := proposals(fit, judged.null, candidates, room)):
            break
        before, rounds = judged, rounds + 1
        model = moves.with_sources(fit.model, proposed, candidates)
        fit = _settled(Fit(data, model))
        if data.n_snapshots < fit.model.powers.shape[1] + 1:  # a wrong shape would pass for sources
            fit = _shaped(fit)
        judged = Judged.of(fit, candidates)
        nats = judged.surprises[-len(proposed.origins) :]
        # One of several that stands at a side lobe hides the true source in its error.
        is_astray = (judged.surprises < needed) & (fit.weights.mean(axis=0) < 1 / 2)
        is_astray[: len(is_astray) - len(nats) + 1] = False
        if is_astray.any():
            judged = _without(judged.fit, is_astray, candidates)
        owed += needed - nats.max()
        if nats.max() > needed and (owed < 0 or _quieter(judged, best) > _DECISIVE):
            best, owed = judged, 0
        matters = candidates.wanted[proposed.origins] | (_quieter(judged, before) > _MATTERS)
        passes = matters & (nats > needed * (1 if len(nats) > 1 else _PROMISING))
        failures = 0 if passes.mean() >= 1 / 2 else failures + (1 if passes.any() else len(nats))
        if judged is not best and len(best.surprises) and suffices(best.fit):
            break
    return best, rounds, rounds > 0 and suffices(judged.fit)


def _pruned(judged: Judged, candidates: Candidates, keep_loudest: bool = False) -> Judged:
    """Without the signals that fail the test. Of neighbours, the weakest goes first."""
    while len(nats := judged.surprises.copy()):
        fit, model = judged.fit, judged.fit.model
        if keep_loudest:
            nats[fit.loudness.sum(axis=0).argmax()] = np.inf
        fields = fit.wavefronts.columns[-1] @ model.mixing[-1]
        rivals = np.where(squared_overlaps(fields, fields) > _NEIGHBOURS, nats, np.inf).min(axis=1)
        if not (failing := (nats < candidates.needed_nats) & (nats <= rivals)).any():
            break
        judged = _without(fit, failing, candidates)
    return judged


def _copies(fit: Fit) -> Mask:
    """Sources with next to no signal of their own. They belong to a louder one's wavefront."""
    own, whole = fit.model.source_csm, source_csm(fit, coherent_pairs(fit))
    return np.asarray(fit.data.scale @ diagonal(own - _OWN_SHARE * whole).real < 0)


def _without(fit: Fit, signals: Mask, candidates: Candidates) -> Judged:
    model = moves.without_emissions(fit.model, fit.model.emits & signals)
    return Judged.of(_settled(Fit(fit.data, model)), candidates)


def _polished(fit: Fit, candidates: Candidates) -> tuple[Judged, bool]:
    """Refined until all its signals and shapes pass the test; and whether that converged."""
    while True:
        fit, converged = refine(Fit(fit.data, fit.model, fit.wavefronts), thorough=True)
        judged = _pruned(Judged.of(fit, candidates), candidates)
        if judged.fit is not fit:
            fit = judged.fit
        elif (idle := _idle_shapes(fit, candidates)).any():
            fit = Fit(fit.data, moves.with_offsets(fit.model, fit.model.free & ~idle))
        else:
            return judged, converged


def _idle_shapes(fit: Fit, candidates: Candidates) -> Mask:
    """(K, D): the offsets that the data once called for and no longer does."""
    shapes = fit.model.free & ~candidates.free[fit.model.origins] & _is_alone(fit)
    if not shapes.any():
        return shapes
    nats = np.where(shapes, offset_surprises(fit), np.inf)
    return (nats < FALSE_ALARM_NATS) & (nats <= nats.min(axis=1, keepdims=True).clip(1))


def _settled(fit: Fit) -> Fit:
    for _ in range(_RESHAPINGS):
        before = refine(fit)[0]
        if (fit := with_called_terms(reshaped_channels(before))) is before:
            break
    return without_idle_terms(fit)


def _shaped(fit: Fit) -> Fit:
    """With each source's distance and directivity free where the data calls for them."""
    while (fixed := ~fit.model.free & _is_alone(fit)).any():
        nats = offset_surprises(fit) * fixed
        admitted = (nats > FALSE_ALARM_NATS) & (nats > nats.max(axis=1, keepdims=True) / 4)
        if not admitted.any():
            break
        model = moves.with_offsets(fit.model, fit.model.free | admitted)
        fit = _settled(Fit(fit.data, model, fit.wavefronts))
    return fit


def _is_alone(fit: Fit) -> Mask:
    """(K, 1): the sources that are no point of a group, whose shapes `regrouped` has chosen."""
    return ~(fit.model.emits @ (fit.model.emits.sum(axis=0) > 1))[:, None]


def _quieter(after: Judged, before: Judged) -> float:
    return float(np.median(before.beam_noise / after.beam_noise))
