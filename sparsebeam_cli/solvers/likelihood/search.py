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
BAL=int(os.environ.get('BAL',1)); CLEAR=float(os.environ.get('CLEAR',10))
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
    fit, rounds = _grow(Fit(data, moves.noise_alone(data, candidates.free.shape[1])), candidates)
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


def _grow(fit: Fit, candidates: Candidates) -> tuple[Fit, int]:
    """Sources hide one another, so the search goes on past some that fail the test alone. They
    stay if those that follow make up for them.
    """
    needed = candidates.needed_nats
    best = settled(fit)
    judged, failures, rounds, shaped = Judged.of(best, candidates), 0, 0, None
    owed, base = 0, judged.outputs.sensitivity
    while rounds < 2 * _MOST_SOURCES:
        if failures == _PATIENCE or (move := _likeliest(judged, candidates)) is None:
            if best is shaped or (shaped := _with_needed_offsets(best)) is best:
                break
            best, judged, failures = shaped, Judged.of(shaped, candidates), _PATIENCE - 1
            owed, base = 0, judged.outputs.sensitivity
            continue
        (source, signal, place), fit, before = move, judged.fit, judged
        rounds += 1
        is_copy = signal < fit.model.emits.shape[1]
        if is_copy and (grown := _with_needed_offsets(fit, 3 * FALSE_ALARM_NATS, True)) is not fit:
            judged, best = Judged.of(grown, candidates), grown if best is fit else best
            continue
        model = moves.with_emission(fit, source, signal, place, candidates.free, candidates.columns)
        grown = _split_or_shaped(fit, model, signal, candidates) if is_copy else settled(Fit(fit.data, model))
        judged = Judged.of(grown, candidates)
        if grown.model.emits.sum() == fit.model.emits.sum():
            best = judged.fit if best is fit else best
            continue
        nats = judged.surprises[source, signal]
        if DEBUG:
            _show("add", judged, (source, signal), needed)
        owed = owed + needed - nats
        gain = np.median(judged.outputs.sensitivity / base)
        if nats > needed and (fit is best or (owed < 0 and BAL) or gain > CLEAR):
            best, owed, base = grown, 0, judged.outputs.sensitivity
        clears = np.median(judged.outputs.sensitivity / before.outputs.sensitivity) > float(os.environ.get("MAT", 1.3))
        matters = clears or candidates.wanted[grown.model.origins[source]]
        passes = nats > needed * (1 if is_copy else _PROMISING)
        failures = 0 if passes and matters else failures + 1
    return best, rounds


def _split_or_shaped(fit: Fit, model, signal: int, candidates: Candidates) -> Fit:
    """With a copy of a signal, unless it is beside a source that does as well by its own shape."""
    split = Fit(fit.data, model)
    unit = split.wavefronts.columns[-1] / np.linalg.norm(split.wavefronts.columns[-1], axis=0)
    is_new = len(model.origins) > len(fit.model.origins)
    beside = (
        (squared(unit[:, -1].conj() @ unit[:, :-1]) > 0.02) & fit.model.emits[:, signal]
        if is_new
        else np.zeros(1, bool)
    )
    if not beside.any():
        return settled(split)
    free = model.free.copy()
    free[:-1][beside] = candidates.free[fit.model.origins[beside]]
    split = settled(Fit(fit.data, moves.with_offsets(model, free)), True)
    if fit.model.free[beside].all():
        shaped = fit
    else:
        shaped = settled(
            Fit(fit.data, moves.with_offsets(fit.model, fit.model.free | beside[:, None])), True
        )
    weights = split.weights
    nats = (
        (shaped.cost(weights) - split.cost(weights)).sum()
        / split.variance.mean()
        / split.repetition[signal]
    )
    if DEBUG:
        print("split gains", nats)
    return split if nats > candidates.needed_nats or shaped is fit else shaped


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


def _with_needed_offsets(fit: Fit, needed: float = FALSE_ALARM_NATS, once: bool = False) -> Fit:
    """Free each source's distance and directivity where the data calls for them."""
    while not fit.model.free.all():
        nats = offset_surprises(fit, once) * ~fit.model.free
        admitted = (nats > needed) & (nats > nats.max(axis=1, keepdims=True) / 4)
        if not admitted.any():
            break
        model = moves.with_offsets(fit.model, fit.model.free | admitted)
        fit = settled(Fit(fit.data, model, fit.wavefronts))
    return fit


def _likeliest(judged: Judged, candidates: Candidates) -> tuple[int, int, int] | None:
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
    if n_sources >= min(n_channels - 1, _MOST_SOURCES):
        nats[:, n_sources:] = 0
    if n_signals >= min(n_channels - 1, _MOST_SOURCES):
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
