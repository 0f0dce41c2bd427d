"""An object that moves before an array: when it is heard, how near it comes, and how fast."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Grid, Index, Real
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.physics.motion import Motion, carried, emission_time_s, states
from sparsebeam_cli.physics.peaks import spread_cells
from sparsebeam_cli.physics.propagation import Propagation

_SURVEYED_INSTANTS, _SURVEYED_CELLS = 256, 16
_NEAR = 2.0  # times its least distance: a source is then 6 dB down, and seen at 60 degrees


class Survey(NamedTuple):
    """The object in one frame."""

    poses: Real  # (T, 3, 4), at instants all over the frame
    machs: Real  # (T, 3, 4), which likewise give a place's velocity
    doppler: tuple[float, float]  # the least and the most factor on a frequency
    mach: float  # of the fastest place
    spread_s: float  # between the first and the last arrival of what the grid emits at once


@dataclass(frozen=True, eq=False)
class MovingScene:
    source: Recording
    columns: Index  # of the microphones in it
    gains: Real
    late_s: Real  # the skew of each
    grid: Grid
    model: Propagation  # of the object at rest
    motion: Motion

    @property
    def speed_m_s(self) -> float:
        return self.model.medium.sound_speed_m_s

    @cached_property
    def centre_m(self) -> Real:
        """The array's."""
        return self.model.mics_m.mean(axis=0)

    @cached_property
    def middle_m(self) -> Real:
        """The grid's."""
        return self.grid.points.mean(axis=0)

    @cached_property
    def outline_m(self) -> Real:
        """The grid's extreme points, and a few others."""
        reaches = self.grid.points @ np.array(list(product((-1.0, 0, 1), repeat=3))).T
        cells = np.r_[reaches.argmax(axis=0), spread_cells(self.grid.size, _SURVEYED_CELLS)]
        return self.grid.points[np.unique(cells)]

    def emitted_s(self, heard_s: Real) -> Real:
        """When the grid's middle emitted what the array's centre hears."""
        return emission_time_s(self.motion, self.middle_m, self.centre_m, heard_s, self.speed_m_s)

    def heard_s(self, emitted_s: Real) -> Real:
        return emitted_s + self.ranges_m(self.motion.poses(emitted_s))[:, 0] / self.speed_m_s

    def ranges_m(self, poses: Real, places_m: Real | None = None) -> Real:
        """(T, K), from the array's centre; by default of the grid's middle."""
        places_m = self.middle_m[None] if places_m is None else places_m
        return np.linalg.norm(carried(poses, places_m) - self.centre_m, axis=2)

    def survey(self, start_s: float, stop_s: float) -> Survey:
        # At steps that no speed of rotation falls in with.
        shares = np.r_[1, spread_cells(2**20, _SURVEYED_INSTANTS) / 2**20]
        moving = states(self.motion, start_s + shares * (stop_s - start_s), self.speed_m_s)
        positions_m, machs = carried(moving, self.outline_m).swapaxes(0, 1)
        mics_m = self.model.mics_m
        squares = np.vecdot(positions_m, positions_m)[..., None] + np.vecdot(mics_m, mics_m)
        lengths_m = np.sqrt((squares - 2 * positions_m @ mics_m.T).clip(min=1e-12))
        towards = (machs @ mics_m.T - np.vecdot(machs, positions_m)[..., None]) / lengths_m
        return Survey(
            moving[:, 0],
            moving[:, 1],
            (1 / (1 - min(towards.min(), 0)), 1 / (1 - np.clip(towards.max(), 0, 0.99))),
            float(np.linalg.norm(machs, axis=2).max()),
            float(np.ptp(lengths_m, axis=(1, 2)).max() / self.speed_m_s),
        )


def attention(ranges_m: Real, least_m: Real) -> Real:
    """The weight of a moment in a source's mean level: even while it is near, and then falling
    as the inverse of the variance that noise gives its power.
    """
    return np.minimum(_NEAR * least_m / ranges_m, 1) ** 4
