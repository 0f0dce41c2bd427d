"""Whether more points explain more of a signal's wavefront than they could of a fixed error.

Fitted to a white error, a set leaves a share of it that has a beta distribution. The surprise of
that share must pay for every place that could have been chosen, and for one false alarm in a
hundred maps. A real error is not white, so it counts for fewer values than it has.
"""

from math import lgamma

import numpy as np

from sparsebeam_cli.datatypes import Complex
from sparsebeam_cli.solvers.likelihood.model import USUAL_ERROR
from sparsebeam_cli.solvers.likelihood.point_sets import Measured, Sets
from sparsebeam_cli.solvers.likelihood.proposals import Candidates
from sparsebeam_cli.solvers.likelihood.selection import FALSE_ALARM_NATS
from sparsebeam_cli.solvers.matrices import squared

_ECHOES = 24  # the values that an error of echoes is worth; set on the random field scenes
_NEAR_NATS = 3.0  # beside another, a point can take any slope; set on arrays with unequal gains


def margin(new: Sets, old: Sets, measured: Measured, candidates: Candidates) -> float:
    """In nats, for two single sets: above zero, the new one passes against the old."""
    looks = _looks(new, old, measured)
    if (left := spare(new, measured, looks)) <= 0:
        return -np.inf
    noise = measured.noise.mean()
    before, after = np.maximum(
        [*old.misfits, *new.misfits], noise * left / looks / measured.size / 2
    )
    nats = share_surprise(after / before, left, spare(old, measured, looks) - left)
    echoes = max(1 - max(USUAL_ERROR, noise) / after, 0)
    nats /= max(_concentration(new, measured, candidates), 1 + echoes * left / _ECHOES)
    # The larger an error is beyond the usual, the less likely it was.
    price = np.log(max(after, USUAL_ERROR) / max(before, USUAL_ERROR)) / 2
    if old.origins.size:
        nats /= 1 + _impropriety(old, measured)
        n_searches = 2 * (1 + measured.others.shape[2])
        price += np.log(n_searches) + _NEAR_NATS * max(new.nearest - old.nearest, 0)
    elif measured.is_proven:  # then no wavefront at all is as unlikely again
        price *= 2
    return nats - max(price + FALSE_ALARM_NATS + _choices(new, old, candidates), 0)


def spare(points: Sets, measured: Measured, looks: float) -> float:
    """The complex values of so many waves that a set's amplitudes and offsets leave."""
    return looks * (measured.size - points.origins.size) - points.free.sum() / 2


def share_surprise(share: float, n_left: float, n_fitted: float) -> float:
    """In nats: that fitting `n_fitted` complex values of a white error leaves only this share of
    it in the `n_left` others. It is Chernoff's bound for the beta distribution.
    """
    n_fitted = max(n_fitted, 1e-9)
    expected = n_left / (n_left + n_fitted)
    if not 0 < share < expected:
        return 0.0
    return n_left * np.log(expected / share) + n_fitted * np.log((1 - expected) / (1 - share))


def _choices(new: Sets, old: Sets, candidates: Candidates) -> float:
    """The logarithm of the number of ways to choose the further places and shapes."""

    def nats(points: Sets) -> float:
        outside = np.count_nonzero(~candidates.wanted[points.origins])
        shapes = np.count_nonzero(points.free & ~candidates.free[points.origins])
        places = points.origins.size * np.log(candidates.n_beams)
        places -= outside * np.log(max(candidates.wanted.mean(), 1e-3))
        return places + shapes * FALSE_ALARM_NATS / 2

    more = max(new.origins.size - old.origins.size, 0)  # in any order; and any such number is tried
    return nats(new) - nats(old) - lgamma(more + 1) + 2 * np.log(max(more - 1, 1))


def _looks(new: Sets, old: Sets, measured: Measured) -> float:
    """How many bins count. A fixed error repeats in all, and so does its match with a pattern that
    hardly changes. Parts of the old error that stand far above the new one count each.
    """
    counts, grams = [1.0], []
    for patterns in (old.left[0], old.left[0] - new.left[0]):
        relative = _relative(patterns, measured)
        grams.append(gram := relative @ relative.conj().T)
        sizes = gram.diagonal().real
        by_chance = (sizes.sum() ** 2 - sizes @ sizes) / measured.size
        counts.append(
            sizes.sum() ** 2 / max(squared(gram).sum() - by_chance, sizes @ sizes, 1e-100)
        )
    parts = np.linalg.eigvalsh(grams[0]).clip(min=1e-100)
    level = 4 * max(new.misfits[0], measured.noise.mean())  # the largest part of as many white ones
    return max(*counts, (1 - level / parts).clip(min=0).sum())


def _concentration(points: Sets, measured: Measured, candidates: Candidates) -> float:
    """By how much the beams that hold most of what a set leaves exceed those of a white error."""
    columns, left = measured.filters @ candidates.sample[measured.bins], points.left[0, :, None]
    outputs = squared(left.conj() @ columns)[:, 0] / (squared(columns).sum(axis=1) + 1e-100)
    outputs *= measured.size / (squared(left).sum(axis=2) + 1e-100)
    return float(np.sum(outputs**2) / (2 * outputs.sum() + 1e-100))


def _impropriety(points: Sets, measured: Measured) -> float:
    """1 for an error in the gains alone or the phases alone, which has half as many values."""
    relative = _relative(points.left[0], measured)
    share = abs(np.sum(relative**2)) ** 2 / (squared(relative).sum() ** 2 + 1e-100)
    return max(share * measured.size - 2, 0) / max(measured.size - 2, 1)


def _relative(patterns: Complex, measured: Measured) -> Complex:
    """Without the waves' phases, so that an error in a channel's gain is the same in every bin."""
    return patterns * np.sign(measured.waves).conj()
