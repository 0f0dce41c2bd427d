"""How many sources there are: add the likeliest and refit, then drop those that fail the test."""

import os
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Mask, Real
from sparsebeam_cli.solvers.likelihood import moves
from sparsebeam_cli.solvers.likelihood.model import Data, Fit
from sparsebeam_cli.solvers.likelihood.noise import reshaped_channels, without_idle_terms
from sparsebeam_cli.solvers.likelihood.scoring import refine
from sparsebeam_cli.solvers.likelihood.selection import (
    FALSE_ALARM_NATS,
    Null,
    Outputs,
    emission_surprises,
    measure_null,
    offset_surprises,
    scan,
    surprise,
)
from sparsebeam_cli.solvers.matrices import diagonal, squared

DEBUG = os.environ.get("SBDEBUG")
DYNAMIC_RANGE = 10 ** (-27 / 10)
_MOST_SOURCES = 32
_PATIENCE = int(os.environ.get("PAT", 3))
_DECISIVE = 10.0
_PROMISING = float(os.environ.get("PROM", 0.4))


class Candidates(NamedTuple):
    """Where a source may start: N places that cover all directions about evenly."""

    columns: Complex  # (F, M, N), in single precision
    wanted: Mask  # (N,), the places that are mapped
    free: Mask  # (N, D), the offsets that are always fitted
    n_beams: float  # how many of the wanted places the array tells apart

    @property
    def needed_nats(self) -> float:
        """The surprise that chance reaches at any of those places in one map of a hundred."""
        return float(FALSE_ALARM_NATS + np.log(self.n_beams))


class Judged(NamedTuple):
    """A fit, and what it leaves."""

    fit: Fit
    outputs: Outputs
    null: Null
    surprises: Real  # (K, J)

    @classmethod
    def of(cls, fit: Fit, candidates: Candidates) -> "Judged":
        outputs = scan(fit, candidates.columns)
        null = measure_null(fit, outputs)
        return cls(fit, outputs, null, emission_surprises(fit, null))


class Found(NamedTuple):
    fit: Fit
    null: Null
    rounds: int
    converged: bool


def find_sources(data: Data, candidates: Candidates) -> Found:
    """A source's distance and directivity can mimic a coherent neighbour, and the reverse. Where
    both are in play, a second search without the first stands against the one with them.
    """
    start = settled(Fit(data, moves.noise_alone(data, candidates.free.shape[1])))
    found = _pruned(*_grown(start, candidates, _MOST_SOURCES, shapes=True), candidates)
    model = found.fit.model
    shaped = (model.free & ~candidates.free[model.origins]).sum(axis=1)
    in_doubt = (model.emits.sum(axis=0) > 1) | (found.fit.weights.mean(axis=0) < 1 / 2) | (data.n_snapshots < 2)
    if not model.emits[shaped > 0][:, in_doubt].any():
        return found
    most = min(len(model.origins) + shaped.sum(), _MOST_SOURCES)
    rival = _pruned(*_grown(start, candidates, most, shapes=False), candidates)
    repetition = min(max(found.fit.repetition.max(), rival.fit.repetition.max(initial=1)), len(data.scale))
    if DEBUG:
        print("lengths", [_length(each.fit, candidates, repetition) for each in (found, rival)])
    return min(found, rival, key=lambda each: _length(each.fit, candidates, repetition))


def _length(fit: Fit, candidates: Candidates, repetition: float) -> float:
    """Of the data's description by a fit, in nats, with each signal's error at its own variance."""
    model, n_snapshots = fit.model, fit.data.n_snapshots
    dof = fit.fields.shape[1] - 1
    excess = np.maximum(n_snapshots * fit.error_energy / dof, 1) if n_snapshots >= 2 else np.ones_like(fit.weights)
    misfit = n_snapshots * fit.cost(1 / excess).sum() + dof * np.log(excess).sum()
    n_shapes = np.count_nonzero(model.free & ~candidates.free[model.origins])
    per_emission = candidates.needed_nats + len(fit.variance) / repetition
    return misfit / repetition + per_emission * model.emits.sum() + FALSE_ALARM_NATS * n_shapes


def _pruned(fit: Fit, rounds: int, candidates: Candidates) -> Found:
    data = fit.data
    while True:
        fit, converged = refine(Fit(data, fit.model, fit.wavefronts), thorough=True)
        judged = Judged.of(fit, candidates)
        if DEBUG:
            _show("prune", judged, None, candidates.needed_nats)
        if judged.surprises.min(initial=np.inf) < candidates.needed_nats:
            weakest = np.unravel_index(judged.surprises.argmin(), judged.surprises.shape)
            fit = settled(Fit(data, moves.without_emission(fit.model, *weakest)))
            continue
        idle = fit.model.free & ~candidates.free[fit.model.origins]
        if idle.any():
            nats = offset_surprises(fit)
            nats = np.where(idle & (nats < FALSE_ALARM_NATS), nats, np.inf)
            idle = np.isfinite(nats) & (nats <= np.maximum(nats.min(axis=1, keepdims=True), 1))
        if not idle.any():
            return Found(fit, judged.null, rounds, converged)
        fit = Fit(data, moves.with_offsets(fit.model, fit.model.free & ~idle))


def _grown(fit: Fit, candidates: Candidates, most: int, shapes: bool) -> tuple[Fit, int]:
    """Sources hide one another, so the search goes on past some that fail the test alone. They
    stay if those that follow make up for them.
    """
    needed = candidates.needed_nats
    judged = best = Judged.of(fit, candidates)
    owed, failures, rounds = 0.0, 0, 0
    while failures < _PATIENCE and rounds < 2 * most:
        if (move := _likeliest(judged, candidates, most)) is None:
            break
        (source, signal, place), before, rounds = move, judged, rounds + 1
        is_copy = signal < before.fit.model.emits.shape[1]
        if is_copy and shapes and (fit := _shaped(before.fit, as_one_look=True)) is not before.fit:
            judged = Judged.of(fit, candidates)
            best = judged if best is before else best
            continue
        model = moves.with_emission(before.fit, source, signal, place, candidates.free, candidates.columns)
        judged = Judged.of(settled(Fit(fit.data, model)), candidates)
        nats = judged.surprises[source, signal]
        if DEBUG:
            _show("add", judged, (source, signal), needed)
        owed += needed - nats
        if nats > needed and (owed < 0 or _quieter(judged, best) > _DECISIVE):
            best, owed = judged, 0
        matters = candidates.wanted[model.origins[source]] or _quieter(judged, before) > float(os.environ.get("MAT", 1.3))
        passes = nats > needed * (1 if is_copy else _PROMISING)
        failures = 0 if passes and matters else failures + 1
    return _shaped(best.fit) if shapes else best.fit, rounds


def _quieter(after: Judged, before: Judged) -> float:
    """By what factor the noise in a typical beam has fallen."""
    return float(np.median(after.outputs.sensitivity / before.outputs.sensitivity))


def _show(what, judged, at, needed):
    np.set_printoptions(precision=3, suppress=True, linewidth=150)
    fit, _, null, nats = judged
    m = fit.model
    print(
        what,
        at,
        f"nats {nats[at] if at else nats.min(initial=99):.1f} of {needed:.1f} n_own {null.own.n_band:.1f}/{null.own.n_bins.mean():.1f} 1/var {1 / fit.variance.mean():.1f}",
        "noise",
        (10 * np.log10(m.noise.mean(0) + 1e-9)).round(0),
        "1/w",
        (1 / fit.weights.mean(0)).round(1),
        "rep",
        fit.repetition.round(1),
    )
    if DEBUG == "2":
        pw = (squared(m.mixing) * m.powers[:, None]).mean(0)
        for k, p in enumerate(
            fit.data.steering.positions(m.origins, m.offsets[:, None, :3])[:, 0]
            if len(m.origins)
            else []
        ):
            r = np.linalg.norm(p)
            print(
                "    ",
                np.array(
                    [
                        np.degrees(np.arctan2(p[1], p[0])) % 360,
                        np.degrees(np.arcsin(p[2] / r)),
                        min(r, 99),
                    ]
                ).round(1)
                if fit.data.steering.grid.plane_waves
                else p,
                m.free[k].astype(int),
                {
                    int(j): (
                        round(float(10 * np.log10(pw[k, j] + 1e-9)), 1),
                        round(float(nats[k, j]), 1),
                    )
                    for j in np.flatnonzero(m.emits[k])
                },
            )


def settled(fit: Fit, thorough: bool = False) -> Fit:
    for _ in range(4):
        before = refine(fit, thorough)[0]
        if (fit := reshaped_channels(before)) is before:
            break
    return without_idle_terms(fit)


def _shaped(fit: Fit, as_one_look: bool = False) -> Fit:
    """Free each source's distance and directivity where the data calls for them."""
    while not fit.model.free.all():
        nats = offset_surprises(fit, as_one_look) * ~fit.model.free
        admitted = (nats > FALSE_ALARM_NATS) & (nats > nats.max(axis=1, keepdims=True) / 4)
        if not admitted.any():
            break
        model = moves.with_offsets(fit.model, fit.model.free | admitted)
        fit = settled(Fit(fit.data, model, fit.wavefronts))
    return fit


def _likeliest(judged: Judged, candidates: Candidates, most: int) -> tuple[int, int, int] | None:
    """The source and the signal, either of which may be new, and a new source's candidate place.

    None if noise alone would give as much.
    """
    fit, outputs, null, _ = judged
    model, data = fit.model, fit.data
    n_bins, n_channels, _ = data.factor.shape
    n_sources, n_signals = model.emits.shape
    known = scan(fit, fit.wavefronts.columns.astype(np.complex64))
    own, copies, sensitivity = (
        np.concatenate(pair, -1) for pair in zip(known, outputs, strict=True)
    )
    ratios = [*(copies / null.error_levels[..., None]), own]
    tests = [*null.copies, null.own]
    nats = np.array(
        [test._replace(dof=np.inf).surprise(each) for test, each in zip(tests, ratios, strict=True)]
    )
    # Whatever lies outside must do twice as well, so that no alias of a mapped place is preferred.
    nats[:, n_sources:] *= np.where(candidates.wanted, 1, 0.5)
    nats[:, :n_sources] *= 2 * ~np.c_[model.emits, model.emits[:, model.emits.sum(0) == 1].any(1)].T
    if n_sources >= min(n_channels - 1, most):
        nats[:, n_sources:] = 0
    if n_signals >= min(n_channels - 1, most):
        nats[-1] = 0
    if data.n_snapshots < n_signals + 1:  # too few to tell what is coherent with what
        nats[:-1] = 0
    places = nats.argmax(axis=1)
    kinds = np.arange(len(places))
    of_copies, of_own = copies[kinds[:-1], :, places[:-1]], own[None, :, places[-1]]
    above_noise, n_each = (
        np.r_[of_copies / fit.variance, of_own],
        np.r_[np.ones(n_signals), data.n_snapshots],
    )
    by_chance = np.maximum(
        surprise(above_noise.mean(axis=1), n_each * data.n_looks),
        surprise(above_noise.max(axis=1), n_each) - np.log(n_bins),
    )
    worth_a_trial = by_chance > 0.7 * candidates.needed_nats
    worth_a_trial[-1] |= of_own.mean() > 2 or surprise(np.array(2.0), data.n_snapshots * data.n_looks) < candidates.needed_nats
    powers = np.r_[of_copies, (of_own - 1).clip(min=0)] / sensitivity[:, places].T @ data.scale
    found = data.scale @ diagonal(model.source_csm).real
    worth_a_trial &= powers > DYNAMIC_RANGE / 4 * found[candidates.wanted[model.origins]].max(
        initial=0
    )
    ranks = nats[kinds, places] * worth_a_trial
    if not ranks.any():
        return None
    signal = int(ranks.argmax())
    return min(int(places[signal]), n_sources), signal, int(places[signal]) - n_sources
