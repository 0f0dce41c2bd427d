"""What to try next: the outputs that stand out most from what a fit leaves."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import Fit
from sparsebeam_cli.solvers.likelihood.selection import FALSE_ALARM_NATS, Null, scan, surprise
from sparsebeam_cli.solvers.matrices import diagonal, squared, unit_norm

# Microphones and their positions are seldom known well enough for a source that is further down.
DYNAMIC_RANGE = 10 ** (-27 / 10)
_KEPT_AT_A_START = 0.7  # of a source's output, at the nearest candidate
_APART = 0.05  # the largest overlap of sources that are tried together
_SHORTLIST, _MOST_AT_ONCE = 256, 6


class Candidates(NamedTuple):
    """Where a source may start: N places that cover all directions about evenly."""

    columns: Complex  # (F, M, N), in single precision
    sample: Complex  # some of them, to measure the outputs' scatter on
    wanted: Mask  # (N,), the places that are mapped
    free: Mask  # (N, D), the offsets that are always fitted
    n_beams: float  # how many of the wanted places the array tells apart

    @property
    def needed_nats(self) -> float:
        """The surprise that chance reaches at any of those places in one map of a hundred."""
        return float(FALSE_ALARM_NATS + np.log(self.n_beams))


class Proposal(NamedTuple):
    """A source emits a signal. Either is new if its number is the next one."""

    source: int
    signal: int
    origin: int  # of a new source, among the candidates


def proposals(fit: Fit, null: Null, candidates: Candidates, most: int) -> list[Proposal]:
    """The likeliest, with others that are as plain and far from it; none if chance gives as much.

    There are at most `most` sources, and as many signals.
    """
    model, data = fit.model, fit.data
    n_sources, n_signals = model.emits.shape
    room = min(data.factor.shape[1] - 1, most) - np.array(model.emits.shape)
    columns = np.concatenate([fit.wavefronts.columns, candidates.columns], 2, dtype=np.complex64)
    own, copies, sensitivity = scan(fit, columns)
    ratios = [*(copies / null.error_levels[..., None]), own]
    tests = (each._replace(dof=np.inf) for each in (*null.copies, null.own))
    nats = np.array([test.surprise(each) for test, each in zip(tests, ratios, strict=True)])
    # What lies outside must do twice as well as a mapped place, which may be its alias; and a
    # new source twice as well as one that is there.
    nats[:, n_sources:] *= np.where(candidates.wanted, 1, 0.5) * (room[0] > 0)
    has_its_own = model.emits[:, model.emits.sum(axis=0) == 1].any(axis=1)
    nats[:, :n_sources] *= 2 * ~np.c_[model.emits, has_its_own].T
    nats[-1] *= room[1] > 0
    nats[:-1] *= data.n_snapshots >= n_signals + 1  # else nothing tells what is coherent with what

    places = nats.argmax(axis=1)
    of_copies, of_own = copies[np.arange(n_signals), :, places[:-1]], own[None, :, places[-1]]
    by_chance = np.r_[
        _by_chance(fit, of_copies / fit.variance, 1), _by_chance(fit, of_own, data.n_snapshots)
    ]
    needed = _KEPT_AT_A_START * candidates.needed_nats
    worth_a_trial = by_chance > needed
    # In few snapshots a source can show only once the noise is refitted without it.
    worth_a_trial[-1] |= surprise(np.array(2.0), data.n_snapshots * data.n_looks) < needed
    powers = np.r_[of_copies, (of_own - 1).clip(min=0)] / sensitivity[:, places].T @ data.scale
    found = (data.scale @ diagonal(model.source_csm).real)[candidates.wanted[model.origins]]
    worth_a_trial &= powers > DYNAMIC_RANGE / 4 * found.max(initial=0)
    ranks = nats.max(axis=1) * worth_a_trial
    if not ranks.any():
        return []
    signal = int(ranks.argmax())
    if places[signal] < n_sources or signal < n_signals:
        source = min(int(places[signal]), n_sources)
        return [Proposal(source, signal, int(places[signal]) - n_sources)]
    shortlist = np.argsort(-nats[-1, n_sources:], kind="stable")[:_SHORTLIST]
    rivals = shortlist[nats[-1, n_sources + shortlist] > ranks[-1] / 4]
    # Doubling at most, so that a few sources are found one by one and many in a few rounds.
    count = max(min(n_signals - 1, *room, _MOST_AT_ONCE), 1)
    origins = rivals[_apart(fit, candidates.columns[-1][:, rivals], count)].tolist()
    return [Proposal(n_sources + k, n_signals + k, each) for k, each in enumerate(origins)]


def _by_chance(fit: Fit, ratios: Real, n_each: float) -> Real:
    """The surprise of (K, F) outputs if the model were exact."""
    in_a_bin = surprise(ratios.max(axis=1), n_each) - np.log(ratios.shape[1])
    return np.maximum(surprise(ratios.mean(axis=1), n_each * fit.data.n_looks), in_a_bin)


def _apart(fit: Fit, columns: Complex, count: int) -> list[int]:
    """The first of (M, n) columns of the last bin, and each next that overlaps with none before."""
    unit = unit_norm(fit.whitener[-1] @ columns)
    chosen, left = [0], np.ones(len(unit.T), bool)
    while len(chosen) < count:
        left &= squared(unit[:, chosen[-1]].conj() @ unit) < _APART
        if not left.any():
            break
        chosen.append(int(left.argmax()))
    return chosen
