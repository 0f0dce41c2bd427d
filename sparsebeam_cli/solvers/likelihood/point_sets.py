"""Sets of points whose summed field matches a measured wavefront, by least squares.

Coherent sources bend each other's beams, so the best place for one of them alone may be none of
theirs. A beam search therefore keeps several sets alive as it adds a point to each.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import (
    MOST_CANCELLED,
    USUAL_ERROR,
    Data,
    Model,
    Steering,
)
from sparsebeam_cli.solvers.likelihood.proposals import Candidates
from sparsebeam_cli.solvers.matrices import (
    diagonal,
    squared,
    squared_overlaps,
    unit_norm,
    whitener_of,
)

SAME_PLACE = 0.96  # the squared overlap of wavefronts that differ by a tenth of Rayleigh's limit

# These steer the search and not the test. They were set on the accuracy study's coherent scenes.
_BRANCHES, _STEPS, _LEAST_GAIN_NATS = 3, 8, 0.3
_LONGEST_STEP_RAD = 0.6  # rms change of a wavefront
_SAME_PEAK, _TAKEN = 0.6, 0.7  # overlaps
_CLEAR = 1 / 30  # the least SNR of a bin that is used, over the best one's


class Measured(NamedTuple):
    """A signal's wavefront in a few bins."""

    steering: Steering
    bins: Index  # (F,)
    filters: Complex  # (F, M, M); they whiten its error, and take out the other signals' wavefronts
    waves: Complex  # (F, M), filtered. Their norm is 1, and was 1 before
    others: Complex  # (F, M, n), an orthonormal basis of the other signals' wavefronts
    noise: Real  # (F,), the share of a wave that is known to be sampling noise
    is_proven: bool  # whether snapshots show that it is a signal's

    @property
    def size(self) -> int:
        """The complex values of a wave."""
        return self.others.shape[1] - self.others.shape[2]


def measure(data: Data, waves: Complex, others: Complex, noise: Complex, most: int) -> Measured:
    """In the middle of each of `most` clear stretches. `noise`, (F, M, M), is the waves' own."""
    n_channels, energy = len(waves.T), np.vecdot(waves, waves).real + 1e-100
    shares = (diagonal(noise).real.sum(axis=1) / energy).clip(min=1e-6)
    clear = np.flatnonzero(_CLEAR * shares <= shares.min())
    count = max(min(len(clear), (n_channels - others.shape[2]) // 2, most), 1)
    stretches = np.array_split(clear, count)
    bins = np.array([at[abs(at - np.average(at, 0, 1 / shares[at])).argmin()] for at in stretches])
    waves = waves[bins, :, None] / np.sqrt(energy[bins, None, None])
    noise, others = noise[bins] / energy[bins, None, None], others[bins]
    error = noise + USUAL_ERROR / 4 / n_channels * np.eye(n_channels)
    filters = whitener_of(error)
    basis = np.linalg.qr(filters @ others).Q
    filters = filters - basis @ (basis.conj().mT @ filters)
    filters /= np.linalg.norm(filters @ waves, axis=1, keepdims=True) + 1e-100
    shares = np.vecdot(filters, filters @ noise).real.sum(axis=1).clip(min=1e-6)
    parts = filters, (filters @ waves)[..., 0], np.linalg.qr(others).Q, shares
    return Measured(data.steering, bins, *parts, is_proven=data.n_snapshots >= 2)


class Sets(NamedTuple):
    """B sets of K points."""

    origins: Index  # (B, K)
    offsets: Real  # (B, K, D)
    free: Mask  # (B, K, D)
    columns: Complex  # (B, F, M, K)
    is_sound: Mask  # (B,), whether its points could be sources
    left: Complex  # (B, F, M), of the waves

    @property
    def misfits(self) -> Real:
        return np.vecdot(self.left, self.left).real.mean(axis=1)

    @property
    def nearest(self) -> float:
        """The largest overlap of two points of the first set."""
        columns = self.columns[0, -1] + 1e-30
        return float(np.triu(squared_overlaps(columns, columns), 1).max(initial=0))

    def take(self, chosen: Index | list[int] | slice) -> "Sets":
        return Sets._make(each[chosen] for each in self)


def set_of(measured: Measured, model: Model, sources: Mask) -> Sets:
    """One set, of a model's sources as they stand."""
    origins, offsets = model.origins[None, sources], model.offsets[None, sources]
    columns = measured.filters @ measured.steering(origins[0], offsets[0], measured.bins).columns
    left = _projected(columns[None], measured.waves[None, ..., None], 1e-6)[1][..., 0]
    return Sets(origins, offsets, model.free[None, sources], columns[None], np.ones(1, bool), left)


def growing(measured: Measured, candidates: Candidates, sets: Sets, width: int) -> Iterator[Sets]:
    """The best `width` sets of one more point, then of two more, and so on; the best first."""
    columns = measured.filters.astype(np.complex64) @ candidates.columns[measured.bins]
    while True:
        count = _BRANCHES * (1 if sets.origins.size else 2) if width > 1 else 1
        added = _likeliest(sets, columns, candidates.wanted, count)
        parents = sets.take(np.tile(np.arange(len(sets.left)), count))
        origins = np.c_[parents.origins, added]
        offsets = np.pad(parents.offsets, [(0, 0), (0, 1), (0, 0)])
        free = np.concatenate([parents.free, candidates.free[added, None]], axis=1)
        sets = _fitted(measured, parents.misfits.min(), origins, offsets, free)
        sets = sets.take(slice(width))
        yield sets


def shrunk(measured: Measured, points: Sets) -> Sets:
    """The set without each of its points in turn, refitted; the best first."""
    count = points.origins.size
    kept = np.nonzero(~np.eye(count, dtype=bool))[1].reshape(count, -1)
    return _fitted(measured, points.misfits[0], *(each[0, kept] for each in points[:3]))


def _likeliest(sets: Sets, columns: Complex, wanted: Mask, count: int) -> Index:
    """(count B,): for each set, the few distinct candidates that would explain most."""
    basis = np.linalg.qr(sets.columns).Q.astype(np.complex64)
    sizes = squared(columns).sum(axis=1) + 1e-30
    beside = (sizes - squared(basis.conj().mT @ columns).sum(axis=2)).clip(min=1e-3 * sizes)
    beams = sets.left.swapaxes(0, 1).conj().astype(np.complex64) @ columns
    gains = (squared(beams).swapaxes(0, 1) / beside).sum(axis=1) * np.where(wanted, 1, 0.5)
    added = [gains.argmax(axis=1)]
    while len(added) < count:
        overlaps = squared(columns[-1][:, added[-1]].conj().T @ columns[-1])
        gains *= overlaps < _SAME_PEAK * sizes[-1] * sizes[-1, added[-1], None]
        added.append(gains.argmax(axis=1))
    return np.concatenate(added)


def _projected(columns: Complex, targets: Complex, loading: float) -> tuple[Complex, Complex]:
    """The amplitudes that match the targets, and what they leave."""
    gram = columns.conj().mT @ columns
    diagonal(gram)[...] = diagonal(gram) * (1 + loading) + 1e-30
    amplitudes = np.linalg.inv(gram) @ (columns.conj().mT @ targets)
    return amplitudes, targets - columns @ amplitudes


def _fitted(measured: Measured, misfit: float, origins: Index, offsets: Real, free: Mask) -> Sets:
    """By Gauss-Newton steps on all sets at once; the distinct ones, the best first.

    The amplitudes are projected out. They are loaded by the `misfit` so far, so that no points
    cancel for free.
    """
    (n_sets, count, depth), waves = offsets.shape, measured.waves
    moving = np.flatnonzero(free.any(axis=(0, 1)))
    targets = np.broadcast_to(waves[..., None], (n_sets, *waves.shape, 1))
    best, costs = None, np.full(n_sets, np.inf)
    step, length = np.zeros((n_sets, count, len(moving))), np.ones(n_sets)
    for _ in range(_STEPS):
        flat = measured.steering(origins.ravel(), offsets.reshape(-1, depth), measured.bins)
        slopes = flat.slopes[..., moving] * free.reshape(-1, depth)[:, moving]
        plain, slopes = (
            np.moveaxis(each.reshape(*waves.shape, n_sets, -1), 2, 0)
            for each in (flat.columns, slopes)
        )
        columns, slopes = measured.filters @ plain, measured.filters @ slopes
        amplitudes, left = _projected(
            columns, np.concatenate([targets, slopes], axis=3), misfit / measured.size / 10
        )
        is_sound = _is_sound(plain, amplitudes[..., 0], measured.others)
        tried = Sets(origins, offsets, free, columns, is_sound, left[..., 0])
        new_costs = np.log(np.mean(np.vecdot(waves, tried.left).real + measured.noise / 10, axis=1))
        best, gains = best or tried, costs - new_costs
        better, costs = gains > 0, np.minimum(costs, new_costs)
        for kept, new in zip(best, tried, strict=True):
            kept[better] = new[better]
        if not step.size or abs(gains).max() * measured.size < _LEAST_GAIN_NATS:
            break
        jacobian = left[..., 1:] * np.repeat(amplitudes[..., 0], len(moving), axis=2)[:, :, None]
        step[better] = _newton_step(tried, jacobian).reshape(step.shape)[better]
        moved = np.vecdot(step[:, None], slopes[:, -1].reshape(n_sets, -1, *step.shape[1:]))
        turn = np.sqrt(squared(moved).sum(axis=1) / (squared(columns[:, -1]).sum(axis=1) + 1e-30))
        length = np.where(better, 1 / np.maximum(turn.max(1) / _LONGEST_STEP_RAD, 1), length / 3)
        offsets = best.offsets.copy()
        offsets[..., moving] += length[:, None, None] * step
    assert best
    return best.take(np.unique(costs.round(2), return_index=True)[1])


def _is_sound(columns: Complex, amplitudes: Complex, others: Complex) -> Mask:
    """(B,). Points that coincide, or cancel at the array, are the derivatives of one source. A
    point at another signal's place is that signal's, which is partly coherent with this one.
    """
    apart = np.vecdot(squared(columns).sum(axis=2), squared(amplitudes)).mean(axis=1)
    unit = unit_norm(columns[:, -1] + 1e-30)
    coincide = np.triu(squared(unit.conj().mT @ unit), 1).max(axis=(1, 2)) > SAME_PLACE
    is_taken = squared(others[-1].conj().T @ unit).sum(axis=1).max(axis=1) > _TAKEN
    return (apart < MOST_CANCELLED) & ~coincide & ~is_taken


def _newton_step(sets: Sets, jacobian: Complex) -> Real:
    """(B, K D), for a Jacobian of (B, F, M, K D)."""
    n_sets, n_bins = jacobian.shape[:2]
    jacobian = jacobian.reshape(n_sets, -1, jacobian.shape[3])
    curvature = (jacobian.conj().mT @ jacobian).real
    diagonal(curvature)[...] += 1e-4 * diagonal(curvature) + n_bins * sets.misfits[:, None] / 30
    downhill = (jacobian.conj().mT @ sets.left.reshape(n_sets, -1, 1)).real
    return np.linalg.solve(curvature + 1e-30 * np.eye(len(curvature.T)), downhill)[..., 0]
