"""Spectra of the tones that keep pace with a shaft: a transform along its angle, not the time.

An order's frequency follows the speed. So each short stretch of time is a bin at a frequency of
its own, and those of a frame make up one band.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparsebeam_cli.datatypes import Band, Complex, Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.physics.motion import Course
from sparsebeam_cli.solvers.row_blocks import row_blocks
from sparsebeam_cli.spectra.blocks import Blocks

_TURNS = 4  # of a Hann block, which then holds nothing of the other whole and half orders
_HOPS = 4  # in a block
_WIDTH = 0.64  # of the frequencies that a block sweeps: a bin this wide has their rms spread
# The most by which the wavefronts of a bin's blocks differ across the array. At 0.1 a frame of the
# run-up benchmark is left with single snapshots, and low orders get false rows.
_SMEAR_RAD = 0.5
_ANGLES_PER_S = 200


@dataclass(frozen=True, eq=False)
class OrderTracking:
    source: Recording
    angle_rad: Course
    orders: Sequence[float]  # ascending
    edges_s: Real  # (T + 1,), of the frames
    travel_s: float  # from the sources to the array, so long ago the shaft had the angle heard

    def _turns(self, time_s: Real) -> Real:
        return abs(self.angle_rad(time_s - self.travel_s) - self._first_rad) / (2 * np.pi)

    @cached_property
    def _first_rad(self) -> Real:
        return self.angle_rad(self.edges_s[:1] - self.travel_s)

    @cached_property
    def _length(self) -> int:
        """Of a block, in turns: so long that it parts the orders."""
        return max(_TURNS, int(np.ceil(2 / np.diff([0, *self.orders]).min() - 1e-9)))

    @cached_property
    def _known_turns(self) -> Real:
        """From the first pulse to the last: a high order needs the angle better than a guess."""
        return self._turns(np.clip(self.angle_rad.known_s + self.travel_s, *self.edges_s[[0, -1]]))

    @cached_property
    def _clock(self) -> tuple[Real, Real]:
        """Turns, and the times at which they are complete."""
        time_s = np.linspace(
            self.edges_s[0], self.edges_s[-1], int(self.source.duration_s * _ANGLES_PER_S) + 2
        )
        turns = self._turns(time_s)
        if (count := np.ptp(self._known_turns)) < self._length:
            raise InputError(
                f"The shaft makes {count:.3g} whole turns in {self.source.name}, and these orders "
                f"take {self._length}; use a longer recording."
            )
        return turns, time_s

    def _blocks(self, frame: int) -> tuple[Real, Real]:
        """The middle of each block in turns, and its share of the time."""
        half, (turns, time_s) = self._length / 2, self._clock
        hop = self._length / _HOPS
        own = np.interp(self.edges_s[frame : frame + 2], time_s, turns)
        earliest, latest = self._known_turns + np.array([half, -half])
        first, last = own.clip(earliest - hop / 2, latest + hop / 2)
        bounds = np.linspace(first, last, max(round((last - first) / hop), 1) + 1)
        shares = np.diff(np.interp(np.r_[own[0], bounds[1:-1], own[1]], turns, time_s))
        return ((bounds[:-1] + bounds[1:]) / 2).clip(earliest, latest), shares / shares.sum()

    def _speed_hz(self, middles: Real) -> Real:
        return abs(self.angle_rad.rate(np.interp(middles, *self._clock) - self.travel_s)) / (
            2 * np.pi
        )

    @cached_property
    def speeds_hz(self) -> Real:
        """(T, 2): each frame's mean speed, and its highest."""
        every = map(self._blocks, range(len(self.edges_s) - 1))
        speeds = [(self._speed_hz(middles), shares) for middles, shares in every]
        return np.array([(each @ shares, each.max()) for each, shares in speeds])

    def bands(
        self, frame: int, columns: Index, gains: Real, across_s: float
    ) -> list[tuple[Spectra, Band]]:
        """Of each order. Sound takes `across_s` to cross the array."""
        middles, shares = self._blocks(frame)
        speed_hz = self._speed_hz(middles)
        rising = speed_hz.argsort(kind="stable")
        amplitudes = (
            np.array([self._transform(each)[:, columns] for each in middles[rising]]) * gains
        )
        sweep_hz = np.mean(abs(self._speed_hz(middles + 0.5) - self._speed_hz(middles - 0.5)))
        width_hz = _WIDTH * self._length * sweep_hz
        return [
            _band(
                order * speed_hz[rising],
                order * width_hz,
                amplitudes[:, at],
                shares[rising],
                across_s,
            )
            for at, order in enumerate(self.orders)
        ]

    def _transform(self, middle: float) -> Complex:
        """(O, channels): the rms amplitude of each order in one block."""
        source = self.source
        ends_s = np.interp(middle + np.array([-0.5, 0.5]) * self._length, *self._clock)
        first, stop = ((ends_s - source.start_s) * source.sample_rate_hz).astype(int).tolist()
        sums, total = np.zeros((len(self.orders), source.n_channels), complex), 0.0
        for rows in row_blocks(stop - first, source.n_channels):
            start, end = first + rows.start, min(first + rows.stop, stop, source.n_samples)
            time_s = source.start_s + np.arange(start, end) / source.sample_rate_hz
            turns = self._turns(time_s) - middle
            window = np.cos(np.pi * turns / self._length) ** 2
            window *= abs(self.angle_rad.rate(time_s - self.travel_s))
            phases, samples = 2 * np.pi * np.outer(self.orders, turns), source.read(start, end)
            sums += (window * np.cos(phases)) @ samples - 1j * ((window * np.sin(phases)) @ samples)
            total += window.sum()
        return sums * (np.sqrt(2) / total)


def _band(
    frequency_hz: Real, width_hz: float, amplitudes: Complex, shares: Real, across_s: float
) -> tuple[Spectra, Band]:
    """From (L, M) blocks of rising frequency. Those at nearly one speed are one bin's snapshots."""
    count = 1 + int(np.ptp(frequency_hz) * np.pi * across_s / (2 * _SMEAR_RAD))
    size = max(len(shares) // count, 1)
    groups = np.array_split(np.arange(len(shares)), len(shares) // size)
    weights = np.array([shares[each].sum() for each in groups])
    bins_hz = np.array([frequency_hz[each] @ shares[each] for each in groups]) / weights
    if size == 1:
        spectra = Spectra(bins_hz, 1, amplitudes[..., None])
    else:
        csm = [(amplitudes[each].T * shares[each]) @ amplitudes[each].conj() for each in groups]
        worth = Blocks(48, 48 // _HOPS, "hann", 48 + 48 // _HOPS * (size - 1)).snapshot_worth
        spectra = Spectra(bins_hz, size, None, csm / weights[:, None, None], snapshot_worth=worth)
    width_hz = np.hypot(width_hz, np.mean([np.ptp(frequency_hz[each]) for each in groups]))
    spectra = replace(spectra, bin_width_hz=float(width_hz) or None)
    return spectra, Band(
        weights @ bins_hz, frequency_hz[0], frequency_hz[-1], slice(0, len(groups)), weights
    )
