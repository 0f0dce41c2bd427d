"""Keeps the blocks of a frame in which sound sets in, and those in which it pauses.

In a room, the direct sound is alone only where a bin has just become louder. Memory is bounded: a
long frame is cut into stretches, and each gives one block.
"""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Onsets, Real
from sparsebeam_cli.spectra.blocks import Blocks

_KEPT_VALUES = 2**21
_KEPT_BLOCKS = (16, 512)  # the fewest and the most; between them, as many as hold _KEPT_VALUES
_LULL_BLOCKS = 8  # lengths of a block, in which a talker pauses once: 0.26 s for blocks of 32 ms
_MARGIN = 2.0  # on the power of the blocks before, which stands for the reverberation


class _Best:
    """In each of `count` stretches, the values of the block with the highest score."""

    def __init__(self, n_blocks: int, count: int) -> None:
        self._stretches = count / n_blocks
        self._scores: dict[int, float] = {}
        self.values: dict[int, tuple[Real, ...]] = {}

    def offer(self, first: int, scores: Real, *values: Real) -> None:
        """The last but one axis of each of the `values` runs over the blocks from `first` on."""
        stretches = ((first + np.arange(len(scores))) * self._stretches).astype(int)
        order = np.lexsort((-scores, stretches))
        for block in order[np.flatnonzero(np.diff(stretches, prepend=-1))].tolist():
            if scores[block] > self._scores.get(stretch := int(stretches[block]), -np.inf):
                self._scores[stretch] = scores[block]
                self.values[stretch] = tuple(each[..., block, :].copy() for each in values)

    def stacked(self, index: int) -> Real:
        return np.stack([each[index] for each in self.values.values()], axis=-1)


class OnsetKeeper:
    """Is shown the blocks of one frame after another. A frame may be started again."""

    def __init__(self, blocks: Blocks, block_values: int) -> None:
        self._most = int(np.clip(_KEPT_VALUES // block_values, *_KEPT_BLOCKS))
        self._lulls_per_block = blocks.hop / (_LULL_BLOCKS * blocks.size)
        # Blocks that overlap the present one by more than half would share its onset.
        half = blocks.size / 2 / blocks.hop
        self._lags = range(max(round(half), 1), max(round(3 * half), 2) + 1)
        self._before_frame: Real | None = None

    def add(self, parts: Real, first: int, n_blocks: int) -> None:
        """`parts`, (F, real and imaginary, L, M), are those from `first` on, of `n_blocks`."""
        if not first:
            n_lulls = min(max(round(n_blocks * self._lulls_per_block), 1), self._most // 2)
            self._onsets = _Best(n_blocks, min(self._most, n_blocks))
            self._lulls, self._past = _Best(n_blocks, n_lulls), self._before_frame
            self._mean_power = np.zeros(len(parts))
        with np.errstate(all="ignore"):  # samples that overflow are dealt with afterwards
            power = np.einsum("fclm,fclm->fl", parts, parts).astype(float) + 1e-300
            novelty = self._novelty(power)
            self._mean_power += power.sum(axis=1) / n_blocks
            # A lull is chosen by its neighbours, or a steady noise would read low in it.
            level = np.pad(np.log(power).mean(axis=0), 1, "reflect")
            self._lulls.offer(first, -(level[:-2] + level[2:]), parts)
            self._onsets.offer(first, novelty.sum(axis=0), parts, novelty[..., None])

    def _novelty(self, power: Real) -> Real:
        padded, count, depth = np.r_[power[:1], power, power[-1:]], power.shape[1], self._lags[-1]
        smooth = (padded[:-2] + 2 * power + padded[2:]) / 4  # a harmonic glides into the next bin
        unknown = np.full((len(power), depth), np.inf)
        past = np.c_[unknown if self._past is None else self._past, smooth]
        self._past = past[:, -depth:].copy()
        before = np.mean([past[:, depth - lag :][:, :count] for lag in self._lags], axis=0)
        return (1 - _MARGIN * before / power).clip(min=0)

    def kept(self) -> Onsets:
        """Ends the frame."""
        before, self._before_frame = self._before_frame, self._past
        left = self._mean_power + np.inf if before is None else self._mean_power / before[:, -1]
        snapshots, lulls = (_complex(each.stacked(0)) for each in (self._onsets, self._lulls))
        return Onsets(snapshots, self._onsets.stacked(1)[:, 0], lulls, left)


def _complex(parts: Real) -> Complex:
    return parts[:, 0].astype(float) + 1j * parts[:, 1]
