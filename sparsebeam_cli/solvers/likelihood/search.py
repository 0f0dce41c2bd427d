"""How many sources there are: add the likeliest and refit, then drop those that fail the test."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Mask, Real
from sparsebeam_cli.solvers.likelihood import moves
from sparsebeam_cli.solvers.likelihood.coherent import fewest_points
from sparsebeam_cli.solvers.likelihood.model import UNCORRELATED, Data, Fit, Model
from sparsebeam_cli.solvers.likelihood.noise import reshaped_channels, without_idle_terms
from sparsebeam_cli.solvers.likelihood.proposals import Candidates, proposals
from sparsebeam_cli.solvers.likelihood.scoring import refine
from sparsebeam_cli.solvers.likelihood.selection import (
    FALSE_ALARM_NATS,
    Null,
    emission_surprises,
    measure_null,
    offset_surprises,
    saturated,
    scan,
)
from sparsebeam_cli.solvers.matrices import squared, squared_overlaps

_MOST_SOURCES = 24
_RESHAPINGS = 4
# These steer the search and not the test. They were set on the field benchmark.
_PATIENCE = 3  # failures in a row that end it
_PROMISING = 0.4  # of the surprise that is needed, for a source that others still hide
_MATTERS, _DECISIVE = 1.3, 10.0  # factors by which the noise in a beam falls
_NEIGHBOURS = 0.05  # an overlap
_AMPLE_CHANNELS = 40  # set on the accuracy study
_MOST_CANCELLED = 4.0  # the emitters' powers at the array, over that of their summed field


class Judged(NamedTuple):
    """A fit, and how it stands against what it leaves."""

    fit: Fit
    null: Null
    surprises: Real  # (K, J)
    beam_noise: Real  # (F,), that a beam towards a typical place takes in

    @classmethod
    def of(cls, fit: Fit, candidates: Candidates, may_cohere: bool = False) -> "Judged":
        outputs = scan(fit, candidates.sample)
        null = measure_null(fit, outputs)
        surprises = emission_surprises(fit, null, may_cohere)
        return cls(fit, null, surprises, np.median(1 / outputs.sensitivity, 1))


class Found(NamedTuple):
    fit: Fit
    null: Null
    rounds: int
    converged: bool


def find_sources(data: Data, candidates: Candidates) -> Found:
    start = _settled(Fit(data, moves.noise_alone(data, candidates.free.shape[1])))
    found = _pruned(*_grown(start, candidates), candidates)
    if (model := _coherent_rival(found.fit, candidates)) is None:
        return found
    rival = _pruned(*_grown(_settled(Fit(data, model)), candidates), candidates)
    if _cancels(rival.fit):
        return found
    repetition = min(np.r_[found.fit.repetition, rival.fit.repetition, 1].max(), len(data.scale))
    gain = _length(found.fit, candidates, repetition) - _length(rival.fit, candidates, repetition)
    # The wider search has had more chances to match a fixed error, so it must leave none,
    # or win by a margin that is larger the fewer channels there are.
    margin = candidates.needed_nats * (_AMPLE_CHANNELS / len(data.halo)) ** 2
    is_exact = rival.fit.error_energy.sum() < found.fit.error_energy.sum() / _DECISIVE
    is_exact |= np.all(rival.fit.weights > 1 / 2) or np.all(found.fit.weights == 1)
    return rival if gain > (0 if is_exact else margin) else found


def _coherent_rival(fit: Fit, candidates: Candidates) -> Model | None:
    """With the loudest signal made of several ideal points, if its wavefront is in doubt.

    It is where much of it is left, and where shapes and copies share it: they mimic each other.
    """
    model, data = fit.model, fit.data
    n_channels, count = fit.fields.shape[1:]
    replaced = np.ones(count, bool)
    if count and data.n_snapshots >= count + 1:
        signal = (data.scale @ model.powers).argmax()
        emitters, replaced = model.emits[:, signal], np.arange(count) == signal
        is_mixed = emitters.sum() > 1 and _shapes(fit, candidates)[emitters].any()
        if not is_mixed and fit.weights[:, signal].mean() > 1 / 2:
            return None
        waves = np.vecdot(fit.signals[:, None, signal], data.factor)
        noise = model.noise[:, UNCORRELATED] * n_channels / data.n_snapshots
    else:
        left, values, _ = np.linalg.svd(data.factor, full_matrices=False)
        waves, rest = left[..., 0] * values[:, :1], np.sum(values[:, 1:] ** 2, axis=1)
        if np.median(rest) > n_channels / 4:
            return None
        noise = rest / max(data.n_snapshots - 1, 1)
    share = noise / (np.vecdot(waves, waves).real + 1e-100)
    origins, offsets = fewest_points(data, candidates, waves, share)
    if len(origins) < 2:
        return None
    model = moves.without_emissions(model, model.emits & replaced)
    return moves.with_group(data, model, origins, offsets, candidates.free[origins], waves)


def _cancels(fit: Fit) -> bool:
    """Points that cancel at the array are no sources, but the derivatives of one."""
    model, columns = fit.model, fit.wavefronts.columns
    apart = squared(columns) @ (squared(model.mixing) * model.powers[:, None])
    together = squared(columns @ model.mixing) * model.powers[:, None]
    return bool(np.any(apart.sum(axis=(0, 1)) > _MOST_CANCELLED * together.sum(axis=(0, 1))))


def _grown(fit: Fit, candidates: Candidates) -> tuple[Fit, int]:
    """Sources hide one another, so the search goes on past some that fail the test alone. They
    stay if those that follow make up for them.
    """
    needed, data = candidates.needed_nats, fit.data
    judged = best = Judged.of(fit, candidates)
    owed, failures, rounds = 0.0, 0, 0
    while failures < _PATIENCE and rounds < 2 * _MOST_SOURCES:
        if not (tried := proposals(judged.fit, judged.null, candidates, _MOST_SOURCES)):
            break
        before, rounds = judged, rounds + 1
        is_copy = tried[0].signal < before.fit.model.emits.shape[1]
        if is_copy and (fit := _shaped(before.fit, as_one_look=True)) is not before.fit:
            judged = Judged.of(fit, candidates)
            best = judged if best is before else best
            continue
        model = moves.with_emissions(before.fit, tried, candidates)
        judged = Judged.of(_settled(Fit(data, model)), candidates)
        sources, signals, _ = np.transpose(tried)
        nats = judged.surprises[sources, signals]
        owed += needed - nats.max()
        if nats.max() > needed and (owed < 0 or _quieter(judged, best) > _DECISIVE):
            best, owed = judged, 0
        matters = candidates.wanted[model.origins[sources]] | (_quieter(judged, before) > _MATTERS)
        passes = matters & (nats > needed * (1 if is_copy or len(nats) > 1 else _PROMISING))
        failures = 0 if passes.mean() >= 1 / 2 else min(failures + len(nats), _PATIENCE)
    return _shaped(best.fit), rounds


def _pruned(fit: Fit, rounds: int, candidates: Candidates) -> Found:
    """Without the emissions and the shapes that fail the test, the weakest first."""
    data, converged = fit.data, None
    while True:
        if converged is None or not len(fit.model.origins):
            fit, converged = refine(Fit(data, fit.model, fit.wavefronts), thorough=True)
        excess = _shapes(fit, candidates) & (fit.model.emits @ saturated(fit))[:, None]
        if excess.any():
            fit, converged = (
                Fit(data, moves.with_offsets(fit.model, fit.model.free & ~excess)),
                None,
            )
            continue
        judged = Judged.of(fit, candidates)
        if (failing := _failing(judged, candidates.needed_nats)).any():
            fit, converged = _settled(Fit(data, moves.without_emissions(fit.model, failing))), None
            continue
        idle = _shapes(fit, candidates)
        if idle.any():
            nats = np.where(idle, offset_surprises(fit), np.inf)
            idle = (nats < FALSE_ALARM_NATS) & (nats <= nats.min(axis=1, keepdims=True).clip(1))
        if not idle.any():
            return Found(fit, judged.null, rounds, converged)
        fit, converged = Fit(data, moves.with_offsets(fit.model, fit.model.free & ~idle)), None


def _failing(judged: Judged, needed: float) -> Mask:
    """(K, J). Of neighbours only the weakest, since the others may pass without it."""
    columns = judged.fit.wavefronts.columns[-1]
    near = squared_overlaps(columns, columns) > _NEIGHBOURS
    rivals = np.where(near, judged.surprises.min(axis=1, initial=np.inf), np.inf)
    rivals = rivals.min(axis=1, initial=np.inf)[:, None]
    weakest = judged.surprises <= judged.surprises.min(axis=0, initial=np.inf)
    return (judged.surprises < needed) & (judged.surprises <= rivals) & weakest


def _settled(fit: Fit) -> Fit:
    for _ in range(_RESHAPINGS):
        before = refine(fit)[0]
        if (fit := reshaped_channels(before)) is before:
            break
    return without_idle_terms(fit)


def _shaped(fit: Fit, as_one_look: bool = False) -> Fit:
    """With each source's distance and directivity free where the data calls for them."""
    while not fit.model.free.all():
        nats = offset_surprises(fit, as_one_look) * ~fit.model.free
        admitted = (nats > FALSE_ALARM_NATS) & (nats > nats.max(axis=1, keepdims=True) / 4)
        if not admitted.any():
            break
        model = moves.with_offsets(fit.model, fit.model.free | admitted)
        fit = _settled(Fit(fit.data, model, fit.wavefronts))
    return fit


def _shapes(fit: Fit, candidates: Candidates) -> Mask:
    """(K, D): the offsets that are fitted because the data called for them."""
    return fit.model.free & ~candidates.free[fit.model.origins]


def _quieter(after: Judged, before: Judged) -> float:
    return float(np.median(before.beam_noise / after.beam_noise))


def _length(fit: Fit, candidates: Candidates, repetition: float) -> float:
    """Of the data's description by a fit, in nats, with each signal's error at its own variance."""
    n_snapshots, dof = fit.data.n_snapshots, fit.fields.shape[1] - 1
    excess = np.maximum(n_snapshots * fit.error_energy / dof * (fit.weights < 1), 1)
    misfit = n_snapshots * fit.cost(1 / excess).sum() + dof * np.log(excess).sum()
    per_emission = candidates.needed_nats + len(fit.variance) / repetition
    shapes = FALSE_ALARM_NATS * _shapes(fit, candidates).sum()
    return misfit / repetition + per_emission * fit.model.emits.sum() + shapes
