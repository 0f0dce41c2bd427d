"""A start for the fitter: the few ideal points that make up one wavefront.

Coherent sources bend each other's beams, so the best place for one of them alone may be none of
theirs. A beam search therefore keeps several sets of points alive as it adds to them.
"""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.likelihood.model import Data
from sparsebeam_cli.solvers.likelihood.proposals import Candidates
from sparsebeam_cli.solvers.matrices import diagonal, squared

# These steer the search and not the test. They were set on the accuracy study's coherent scenes.
_ENTRIES, _FEWEST_SETS = 192, 4  # sets times channels
_BRANCHES, _STEPS, _BINS = 3, 6, 3
_MOST_POINTS = 12
_MOST_OWED = 4.0  # times the surprise that one source needs
_LONGEST_STEP = 0.6  # of a wavefront, in radians rms
_SAME_PEAK = 0.6  # an overlap


class Sets(NamedTuple):
    origins: Index  # (B, K)
    offsets: Real  # (B, K, D)
    columns: Complex  # (B, F, M, K)
    misfits: Real  # (B,), the share of the wavefront that each leaves

    def take(self, chosen: Index) -> "Sets":
        return Sets(
            self.origins[chosen], self.offsets[chosen], self.columns[chosen], self.misfits[chosen]
        )


def fewest_points(
    data: Data, candidates: Candidates, waves: Complex, noise: Real
) -> tuple[Index, Real]:
    """The origins and offsets that describe (F, M) wavefronts most briefly; there may be none.

    `noise`, (F,), is the share of each that is known to be sampling noise.
    """
    n_channels = waves.shape[1]
    bins = np.sort(np.argsort(noise, kind="stable")[:_BINS])
    waves = waves[bins] / np.linalg.norm(waves[bins], axis=1, keepdims=True)
    least = max(noise[bins].mean(), data.lower.max(axis=1).min() / n_channels)
    nothing = np.zeros((1, 0), int), np.zeros((1, 0, candidates.free.shape[1]))
    sets = best = Sets(*nothing, np.zeros((1, *waves.shape, 0), complex), np.ones(1))
    shortest = length = used = 0.0
    while sets.origins.shape[1] < _MOST_POINTS and sets.misfits[0] > 2 * least:
        before, used = sets.misfits[0], used + 1 + candidates.free[0].sum() / 2
        if used > n_channels - 1 or length - shortest > _MOST_OWED * candidates.needed_nats:
            break
        sets = _fitted(data, candidates, bins, waves, _branched(sets, candidates, bins, waves))
        distinct = np.unique(np.log(sets.misfits + least / 10).round(2), return_index=True)[1]
        sets = sets.take(distinct[: max(_ENTRIES // n_channels, _FEWEST_SETS)])
        gain = (n_channels - used) * np.log(before / max(sets.misfits[0], least))
        length += np.log(candidates.n_beams) + 2 - gain
        if length < shortest:
            shortest, best = length, sets
    return best.origins[0], best.offsets[0]


def _branched(sets: Sets, candidates: Candidates, bins: Index, waves: Complex) -> Sets:
    """Each set with one more point, at each of the few places that would explain most."""
    columns = candidates.columns[bins]
    basis = np.linalg.qr(sets.columns).Q.astype(np.complex64)
    left = waves[..., None] - basis @ (basis.conj().mT @ waves[..., None])
    sizes = squared(columns).sum(axis=1)
    beside = (sizes - squared(basis.conj().mT @ columns).sum(axis=2)).clip(min=1e-3 * sizes)
    gains = (squared(left.conj().mT.astype(np.complex64) @ columns)[:, :, 0] / beside).sum(axis=1)
    gains *= np.where(candidates.wanted, 1, 0.5)
    unit, added = columns[-1] / np.sqrt(sizes[-1]), []
    for _ in range(_BRANCHES * (1 if sets.origins.size else 2)):
        added.append(gains.argmax(axis=1))
        gains *= squared(unit[:, added[-1]].conj().T @ unit) < _SAME_PEAK
    sets = sets.take(np.tile(np.arange(len(gains)), len(added)))
    origins = np.c_[sets.origins, np.concatenate(added)]
    return sets._replace(origins=origins, offsets=np.pad(sets.offsets, [(0, 0), (0, 1), (0, 0)]))


def _fitted(data: Data, candidates: Candidates, bins: Index, waves: Complex, sets: Sets) -> Sets:
    """Gauss-Newton steps on all sets at once, with the amplitudes projected out."""
    (n_sets, count), free = sets.origins.shape, candidates.free[sets.origins][..., :3]
    # As if the amplitudes had the variance of the wavefront, so that no points cancel for free.
    loading = sets.misfits.min() / waves.shape[1] / 10
    sets = sets._replace(misfits=np.full(n_sets, np.inf))
    offsets, step, length = sets.offsets, np.zeros_like(sets.offsets), np.ones(n_sets)
    for _ in range(_STEPS):
        flat = data.steering(sets.origins.ravel(), offsets.reshape(n_sets * count, -1), bins)
        columns, slopes = (
            np.moveaxis(each.reshape(*waves.shape, n_sets, count, -1), 2, 0) for each in flat[:2]
        )
        columns, slopes = columns[..., 0], slopes[..., :3] * free[:, None, None]
        gram = columns.conj().mT @ columns
        diagonal(gram)[...] *= 1 + loading
        unmixer = np.linalg.solve(gram, columns.conj().mT)
        amplitudes = unmixer @ waves[..., None]
        left = waves[..., None] - columns @ amplitudes
        misfits = np.vecdot(waves, left[..., 0]).real.mean(axis=1)
        jacobian = (slopes * amplitudes[:, :, None]).reshape(*left.shape[:3], -1)
        jacobian -= columns @ (unmixer @ jacobian)
        curvature = (jacobian.conj().mT @ jacobian).real.sum(axis=1)
        diagonal(curvature)[...] += 1e-4 * diagonal(curvature) + misfits[:, None] / 10
        downhill = (jacobian.conj().mT @ left).real.sum(axis=1)
        newton = np.linalg.solve(curvature, downhill).reshape(n_sets, count, 3)
        turn = np.linalg.norm(np.vecdot(newton[:, None], slopes[:, -1]), axis=1)
        turn = (turn / np.linalg.norm(columns[:, -1], axis=1)).max(axis=1)
        better = misfits < sets.misfits
        step[better, :, :3] = newton[better]
        length = np.where(better, 1 / np.maximum(turn / _LONGEST_STEP, 1), length / 3)
        if sets.columns.shape != columns.shape:
            sets = sets._replace(columns=columns)
        for kept, tried in zip(sets[1:], (offsets, columns, misfits), strict=True):
            kept[better] = tried[better]
        offsets = sets.offsets + length[:, None, None] * step
    return sets
