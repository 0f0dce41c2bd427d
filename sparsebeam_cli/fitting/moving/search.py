"""Which sources sound in a band: add the likeliest and refit all, then drop those that fail.

The test is that of `solvers.likelihood.selection`. Sources that stand still compete with those
that move, since each kind looks like a ring or a streak of the other.
"""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.fitting.moving.candidates import candidates_for, emitter_at
from sparsebeam_cli.fitting.moving.excerpt import Excerpt
from sparsebeam_cli.fitting.moving.separation import Emitter
from sparsebeam_cli.fitting.moving.stretches import Passage
from sparsebeam_cli.solvers.likelihood.proposals import DYNAMIC_RANGE
from sparsebeam_cli.solvers.likelihood.selection import FALSE_ALARM_NATS, surprise

_MOST_SOURCES = 24
_PATIENCE = 3  # failures in a row that end the search
_GLANCE, _LOOK = (
    80,
    400,
)  # instants in a map of the candidates: while that shows a source, and after
_MOST_PASSES = 12
_ROUGHLY_RAD, _EXACTLY_RAD = 0.05, 0.01  # rms changes of a wavefront, below which it is settled
_KEPT_AT_A_START = 0.5  # of a source's output, at the worst candidate
# A source on the axis, or on a slow object, fits both ways, and then counts as moving.
_STANDING_MARGIN = 1.05


class Found(NamedTuple):
    emitters: list[Emitter]  # the loudest first
    covariances: list[Real]  # each (3, 3), of a place
    misfit: float  # the variance of a beam's relative output that sampling does not explain
    needed_nats: float
    standing_share: float  # of the measured power
    astray_share: float  # of it, that the microphones share and no emitter explains
    rounds: int
    converged: bool


class _Scan(NamedTuple):
    """Of the residual, at the candidates of one kind."""

    best: Real  # (3,)
    power: float  # that it would explain
    ratio: float  # of its output to what the microphones' own power gives
    level: float  # the typical such ratio
    variance: float  # of the ratios about that
    n_independent: float  # of the instants
    usual_variance: float  # the same, were it not for a few high peaks


def find_emitters(passage: Passage) -> Found:
    excerpt, candidates = Excerpt(passage), candidates_for(passage)
    needed = FALSE_ALARM_NATS + np.log(candidates.n_beams)
    emitters: list[Emitter] = []
    rounds = failures = 0

    def scans() -> dict[bool, _Scan]:
        return {moves: _scan(excerpt, each, moves, n_instants) for moves, each in candidates.kinds}

    n_instants = _GLANCE
    null = scans()
    while failures < _PATIENCE and len(emitters) < min(_MOST_SOURCES, excerpt.n_mics - 1):
        if (emitter := _likeliest(excerpt, null, emitters, needed)) is None:
            if n_instants == _LOOK:
                break
            n_instants = _LOOK
            null = scans()
            continue
        emitters.append(emitter)
        rounds += 1
        _settle(excerpt, emitters, _ROUGHLY_RAD)
        null = scans()
        # Sources hide one another, so those that are yet to be found are not held against it.
        usual = {moves: each._replace(variance=each.usual_variance) for moves, each in null.items()}
        failures = 0 if _surprises(excerpt, emitters, usual)[-1] > needed else failures + 1
        n_instants = _LOOK if failures else n_instants
    while True:
        emitters.sort(key=lambda each: -excerpt.power[each])
        nats = _surprises(excerpt, emitters, null)
        if (nats > needed).all():
            break
        excerpt.put_back(emitters.pop(int(nats.argmin())))
        _settle(excerpt, emitters, np.inf)
    converged = _settle(excerpt, emitters, _EXACTLY_RAD)
    misfit = max(max(each.variance for each in null.values()) - 1 / null[True].n_independent, 0)
    covariances = [
        excerpt.covariance(each, misfit) / share
        for each, share in zip(emitters, excerpt.distinctness(emitters), strict=True)
    ]
    standing = sum(excerpt.power[each] for each in emitters if not each.moves)
    shares = standing / excerpt.measured_power, excerpt.shared_power() / excerpt.measured_power
    return Found(emitters, covariances, misfit, needed, *shares, rounds, converged)


def _scan(excerpt: Excerpt, places_m: Real, moves: bool, n_instants: int) -> _Scan:
    power, own = excerpt.scan(places_m, moves, n_instants)
    ratios, best = power / own, (power - own).argmax()
    level = max(float(np.median(ratios)), 1)
    # Only the upper half counts, since a source that is taken out leaves a hole.
    variance = 2 * np.mean((ratios / level - 1).clip(min=0) ** 2)
    usual = max(np.quantile(ratios, 0.84) / level - 1, 0)
    n_independent = 1 / (1 / n_instants + 1 / excerpt.n_independent)
    return _Scan(
        places_m[best], (power - own)[best], ratios[best], level, variance, n_independent, usual**2
    )


def _likeliest(
    excerpt: Excerpt, scans: dict[bool, _Scan], found: list[Emitter], needed: float
) -> Emitter | None:
    """None if chance gives as much, or if it is too faint beside those found."""
    best_power = max(each.power for each in scans.values())
    least = _KEPT_AT_A_START * max(_faintest(excerpt, found), best_power)
    tried = [
        emitter_at(excerpt.passage, scan.best, moves)
        for moves, scan in scans.items()
        if scan.power > least and surprise(np.array(scan.ratio), scan.n_independent) > 0.7 * needed
    ]
    for emitter in tried if len(tried) > 1 else ():
        excerpt.refine(emitter)
    return max(
        tried,
        key=lambda each: excerpt.power.get(each, 0) * (_STANDING_MARGIN if each.moves else 1),
        default=None,
    )


def _settle(excerpt: Excerpt, emitters: list[Emitter], tolerance_rad: float) -> bool:
    """Each in turn moves to where it explains most of what the others leave, the last first."""
    restless = emitters[-1:] + emitters[:-1]
    for _ in range(_MOST_PASSES):
        moved_rad = {}
        for emitter in restless:
            excerpt.put_back(emitter)
            moved_rad[emitter] = excerpt.refine(emitter)
            if not emitter.moves:  # its place matters only by the power that an error leaves
                moved_rad[emitter] *= (excerpt.power[emitter] / excerpt.measured_power) ** 0.5 / 2
            excerpt.take(emitter)
        if max(moved_rad.values(), default=0) < tolerance_rad:
            return True
        restless = [each for each in restless if moved_rad[each] > tolerance_rad / 4]
    return False


def _surprises(excerpt: Excerpt, emitters: list[Emitter], null: dict[bool, _Scan]) -> Real:
    """(K,), in nats."""
    level = max(each.level for each in null.values())
    variance = max(1 / null[True].n_independent, *(each.variance for each in null.values()))
    gained = np.array([excerpt.power[each] for each in emitters]) * excerpt.distinctness(emitters)
    gained *= gained > _faintest(excerpt, emitters)
    return surprise((1 + gained / list(map(excerpt.noise, emitters))) / level, 1 / variance)


def _faintest(excerpt: Excerpt, emitters: list[Emitter]) -> float:
    """The power below which one is taken for the error of another. Little of what stands still
    gathers in a beam that moves.
    """
    heard = [excerpt.power[each] * (1 if each.moves else DYNAMIC_RANGE) for each in emitters]
    return DYNAMIC_RANGE * max(heard, default=0)
