"""How a rigid object moves. Its places are named by where they are when it stands as the grid says.

All times are those of emission, counted from the recording's first sample.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sparsebeam_cli.datatypes import Real

FASTEST_MACH = 0.95  # towards 1 the Doppler shift, and with it the work, has no bound
_STEP_S = 1e-6  # for the velocity by a central difference


class Course:
    """Values against time: a cubic spline through those given, and straight on past its ends.

    The spline itself goes on for `reach_s` before the first time and after the last.
    """

    def __init__(self, time_s: Real, values: Real, reach_s: tuple[float, float] = (0, 0)) -> None:
        from scipy.interpolate import CubicSpline

        self._spline = CubicSpline(time_s, values)
        self.known_s = time_s[[0, -1]]
        self._ends_s = time_s[0] - reach_s[0], time_s[-1] + reach_s[1]

    def __call__(self, time_s: Real) -> Real:
        within_s = np.clip(time_s, *self._ends_s)
        return self._spline(within_s) + (self._spline(within_s, 1).T * (time_s - within_s).T).T

    def rate(self, time_s: Real) -> Real:
        return self._spline(np.clip(time_s, *self._ends_s), 1)


class Curve(Protocol):
    def __call__(self, time_s: Real) -> Real: ...

    def rate(self, time_s: Real) -> Real:
        """The derivative, per second."""


@dataclass(frozen=True, eq=False)
class Steady:
    """The `Curve` that is zero at `at_s`, and has one slope."""

    slope: Real
    at_s: float = 0.0

    def __call__(self, time_s: Real) -> Real:
        return np.multiply.outer(time_s - self.at_s, self.slope)

    def rate(self, time_s: Real) -> Real:
        return np.multiply.outer(np.ones_like(time_s), self.slope)


@dataclass(frozen=True, eq=False)
class Rotation:
    centre_m: Real  # (3,)
    axis: Real  # (3,), of length 1
    angle_rad: Curve  # right-handed

    def poses(self, time_s: Real) -> Real:
        """(T, 3, 4): a place x is then at pose @ (x, 1)."""
        angle_rad = self.angle_rad(time_s)[:, None, None]
        cross = np.cross(np.eye(3), self.axis)
        turns = np.eye(3) + np.sin(angle_rad) * cross + (1 - np.cos(angle_rad)) * (cross @ cross)
        return np.dstack([turns, self.centre_m - turns @ self.centre_m])


@dataclass(frozen=True, eq=False)
class Translation:
    shift_m: Curve  # (T, 3)

    def poses(self, time_s: Real) -> Real:
        return np.dstack([np.tile(np.eye(3), (len(time_s), 1, 1)), self.shift_m(time_s)])


Motion = Rotation | Translation
AT_REST = Translation(Steady(np.zeros(3)))


def states(motion: Motion, time_s: Real, sound_speed_m_s: float) -> Real:
    """(T, 2, 3, 4): the poses, and what likewise gives a place's velocity in Mach."""
    before, after = motion.poses(time_s - _STEP_S), motion.poses(time_s + _STEP_S)
    return np.stack([(before + after) / 2, (after - before) / (2 * _STEP_S * sound_speed_m_s)], 1)


def carried(poses: Real, places_m: Real) -> Real:
    """(..., K, 3): where (K, 3) places are in the poses (..., 3, 4)."""
    return places_m @ poses[..., :3].mT + poses[..., None, :, 3]


def emission_time_s(
    motion: Motion, place_m: Real, receiver_m: Real, heard_s: Real, sound_speed_m_s: float
) -> Real:
    """When a subsonic place emitted what the receiver hears at `heard_s`, by Newton's method."""
    time_s = np.array(heard_s, float)
    for _ in range(50):
        position_m, mach = carried(states(motion, time_s, sound_speed_m_s), place_m[None]).swapaxes(
            0, 1
        )[:, :, 0]
        distance_m = np.linalg.norm(receiver_m - position_m, axis=1)
        towards = np.vecdot(receiver_m - position_m, mach) / distance_m.clip(min=1e-12)
        late_s = time_s + distance_m / sound_speed_m_s - heard_s
        time_s -= late_s / (1 - towards).clip(min=0.5)
        if abs(late_s).max() < 1e-7:
            break
    return time_s
