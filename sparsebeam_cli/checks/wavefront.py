"""The one spherical wave that fits some fields best, from wherever it comes.

The channels are judged before there is a grid, and a source outside the grid serves as well as
one inside, so the run's propagation model is not used.
"""

from functools import cached_property

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real

_NEIGHBOURS = 4
_DIRECTIONS = 300  # 12 degrees apart: a radian between microphones 1.5 wavelengths apart
_CURVATURES = (0.0, 0.5, 1.1)  # times the array's radius: far, near, and among the microphones
_MOST_CURVATURE = 4.0
_MOST_SLOWNESS = 1.5  # round a rigid sphere, long waves take 3/2 of the free field's time
_LAGS = 257
_LAGS_PER_RAD = 4  # of the longest path at the highest bin, half of them on each side
_STEPS = 4
_LEVEL_SCATTER = 0.35  # 3 dB; a channel that is much further off, as by its gain, does not pull


class Wavefronts:
    """Lengths are in radii of the array. A wave is its direction (3) and its curvature (1)."""

    def __init__(self, mics_m: Real, frequency_hz: Real, sound_speed_m_s: float) -> None:
        centred_m = mics_m - mics_m.mean(axis=0)
        radius_m = np.linalg.norm(centred_m, axis=1).max()
        self.mics = centred_m / radius_m
        self.radius_s = radius_m / sound_speed_m_s
        self.wavenumber = 2 * np.pi * frequency_hz * self.radius_s
        self.apart = np.linalg.norm(self.mics[:, None] - self.mics, axis=-1)

    def fit(self, fields: Complex) -> tuple[Real, Real]:
        """Path lengths and amplitudes, each (H, M), for H sets of fields (H, F, M) of size 1.

        Neighbours' phases are fitted first, since their differences have wide lobes. The levels
        count too: on a small array, phases alone mistake a room's echoes for a near source.
        """
        first, second = self._pairs
        size = np.median(abs(fields), axis=1)
        fields = fields / np.maximum(abs(fields), 1)
        crossed = fields[..., first] * fields[..., second].conj()
        waves = np.r_[self._search(crossed), self._from_delays(fields)[None]]  # (3, H, 4)
        for step in range(2 * _STEPS):
            path, slopes, distance = self._paths(waves)
            level, counts = _level_errors(size, distance)
            # distance = 1 + curvature * path
            level_slopes = slopes * waves[..., None, 3:]
            level_slopes[..., 3] += path
            level_slopes /= distance[..., None]
            level_slopes -= level_slopes.mean(axis=-2, keepdims=True)
            if step < _STEPS:
                left = crossed * self.advance(path[..., first] - path[..., second])
                slopes = slopes[..., first, :] - slopes[..., second, :]
            else:
                left = aligned(fields * self.advance(path))
                slopes = slopes - slopes.mean(axis=-2, keepdims=True)
            # What is a quarter period off, as a faulty channel may be, does not pull.
            weight = left.real.clip(min=0) * self.wavenumber[:, None] / len(self.wavenumber)
            normal = slopes.mT @ (slopes * (self.wavenumber @ weight)[..., None])
            normal += level_slopes.mT @ (level_slopes * counts[..., None])
            pull = slopes.mT @ (weight * left.imag).sum(axis=-2)[..., None]
            pull += level_slopes.mT @ (counts * level)[..., None]
            damping = 1e-4 * np.trace(normal, axis1=-2, axis2=-1)[..., None, None] + 1e-12
            waves = waves - np.linalg.solve(normal + damping * np.eye(4), pull)[..., 0]
            slowness = np.linalg.norm(waves[..., :3], axis=-1, keepdims=True)
            waves[..., :3] /= np.maximum(slowness / _MOST_SLOWNESS, 1)
            waves[..., 3] = waves[..., 3].clip(0, _MOST_CURVATURE)
        path, distance = self._lengths(waves)
        level, counts = _level_errors(size, distance)
        agreement = aligned(fields * self.advance(path)).real.mean(axis=-2)
        better = (2 * agreement - counts * level**2).sum(axis=-1).argmax(axis=0), range(len(size))
        return path[better], 1 / distance[better]

    def advance(self, path: Real) -> Complex:
        """(..., F, M): what undoes the paths (..., M)."""
        phase = (self.wavenumber[:, None] * path[..., None, :]).astype(np.float32)
        return np.cos(phase) + 1j * np.sin(phase)

    @property
    def on_a_sphere(self) -> bool:
        """Microphones at about one distance from their centre may lie on a body."""
        return bool(np.linalg.norm(self.mics, axis=1).min() > 0.8)

    def tilt(self, values: Real) -> tuple[Real, float]:
        """The even change across the array that fits `values` (M,), and the variance about it."""
        terms = np.c_[np.ones(len(values)), self.mics]
        slopes, _, rank, _ = np.linalg.lstsq(terms, values, rcond=0.01)
        fitted = terms @ slopes
        return fitted, float(((values - fitted) ** 2).sum() / max(len(values) - rank, 1))

    @cached_property
    def _pairs(self) -> tuple[Index, Index]:
        nearest = np.argsort(self.apart, axis=1, kind="stable")[:, 1 : _NEIGHBOURS + 1]
        joined = np.zeros(self.apart.shape, bool)
        np.put_along_axis(joined, nearest, True, axis=1)
        first, second = np.nonzero(np.triu(joined | joined.T))
        return first, second

    def _search(self, crossed: Complex) -> Real:
        """The best far and the best near one of `_starts`, by the pairs' cross-correlations."""
        waves, lags, entries = self._starts
        correlations = (crossed.mT.astype(np.complex64) @ self.advance(lags)).real
        scores = [each.ravel().take(entries).sum(axis=0) for each in correlations]
        far, near = np.split(np.array(scores), [_DIRECTIONS], axis=1)
        return waves[np.array([far.argmax(axis=1), _DIRECTIONS + near.argmax(axis=1)])]

    def _from_delays(self, fields: Complex) -> Real:
        """The wave that fits the channels' delays: on a sparse array it lies between the starts.

        Squared, the law of `_lengths` is linear in the wave, also for paths p that count from one
        microphone: 2 p = curvature (m^2 - p^2) - 2 direction . m + a constant.
        """
        heard = abs(fields).sum(axis=1) > 0
        middle = np.where(heard, self.apart.max(axis=1), np.inf).argmin(axis=1)
        longest = 1.1 * self.apart[middle].max()
        lags = np.linspace(
            -longest, longest, int(_LAGS_PER_RAD * self.wavenumber[-1] * longest) + 17
        )
        crossed = fields * fields[range(len(fields)), :, middle, None].conj()
        path = lags[abs(crossed.mT.astype(np.complex64) @ self.advance(lags)).argmax(axis=-1)]
        terms = np.ones((*path.shape, 5))
        terms[..., :3], terms[..., 3] = -2 * self.mics, (self.mics**2).sum(axis=1) - path**2
        weighted = terms = terms * heard[..., None]
        for _ in range(_STEPS):  # a faulty channel's weight falls
            normal = weighted.mT @ terms + 1e-6 * np.eye(5)
            solved = np.linalg.solve(normal, weighted.mT @ (2 * path[..., None]))
            left = (terms @ solved - 2 * path[..., None]) ** 2
            weighted = terms / (1 + left / (4 * np.median(left, axis=1, keepdims=True) + 1e-6))
        waves = solved[:, :4, 0] / np.sqrt((1 + solved[:, 3] * solved[:, 4]).clip(min=1e-2))
        waves[:, 3] = waves[:, 3].clip(0, _MOST_CURVATURE)
        return waves

    @cached_property
    def _starts(self) -> tuple[Real, Real, Index]:
        """Waves, and where each pair's path difference lies in a table of pairs by lags."""
        count = np.arange(_DIRECTIONS)
        height, turn = (2 * count + 1) / _DIRECTIONS - 1, count * np.pi * (3 - np.sqrt(5))
        flat = np.sqrt(1 - height**2)
        around = np.c_[flat * np.cos(turn), flat * np.sin(turn), height]
        waves = np.vstack([np.c_[around, np.full(_DIRECTIONS, each)] for each in _CURVATURES])
        first, second = self._pairs
        longest = self.apart[first, second].max()
        path = self._lengths(waves.astype(np.float32))[0].T * np.float32((_LAGS // 2) / longest)
        entries = (path[first] - path[second] + (_LAGS / 2)).astype(np.intp).clip(0, _LAGS - 1)
        entries += _LAGS * np.arange(len(first))[:, None]
        return waves, np.linspace(-longest, longest, _LAGS), entries

    def _lengths(self, waves: Real) -> tuple[Real, Real]:
        """The path beyond the centre's, and the distance over the centre's, each (H, M)."""
        mics, curvature = self.mics.astype(waves.dtype), waves[..., 3:]
        excess = curvature * (mics**2).sum(axis=1) - 2 * waves[..., :3] @ mics.T
        distance = np.sqrt((1 + curvature * excess).clip(min=1e-4))
        return excess / (1 + distance), distance

    def _paths(self, waves: Real) -> tuple[Real, Real, Real]:
        """`_lengths`, with the paths' derivatives (H, M, 4) between them."""
        path, distance = self._lengths(waves)
        slopes = np.empty((*path.shape, 4))
        slopes[..., :3] = -self.mics
        slopes[..., 3] = ((self.mics**2).sum(axis=1) - path**2) / 2
        return path, slopes / distance[..., None], distance


def _level_errors(size: Real, distance: Real) -> tuple[Real, Real]:
    """In nepers against the median, and the weight of each."""
    level = np.log(size * distance + 1e-30)
    level -= np.sort(level, axis=-1)[..., level.shape[-1] // 2, None]
    return level, 1 / (1 + (level / _LEVEL_SCATTER) ** 2)


def aligned(fields: Complex) -> Complex:
    """Each bin turned so that most of its channels have the phase 0."""
    for weight in (1.0, None):
        total = (fields * (weight or fields.real.clip(min=0))).sum(axis=-1, keepdims=True)
        fields = fields * (total.conj() / (abs(total) + 1e-12))
    return fields
