"""Sound between a source and microphones that turn together, through air that does not."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.physics.free_field import FreeField
from sparsebeam_cli.physics.phasors import Paths

_NEWTON_STEPS = 5


@dataclass(frozen=True, eq=False)
class TurningFrame(FreeField):
    """The microphones trail the object by `lag_s`. Levels are those of a source at rest."""

    centre_m: Real = field(kw_only=True)
    axis: Real = field(kw_only=True)
    speed_rad_s: float = field(kw_only=True)
    lag_s: float = field(kw_only=True)

    @cached_property
    def paths(self) -> Paths:
        first = np.linalg.svd(self.axis[None]).Vh[1]
        across = first + 1j * np.cross(self.axis, first)
        mics_m, points_m = self.mics_m - self.centre_m, self.points - self.centre_m
        products = np.outer((mics_m @ across).conj(), points_m @ across)
        fixed = np.add.outer(np.vecdot(mics_m, mics_m), np.vecdot(points_m, points_m))
        fixed -= 2 * np.outer(mics_m @ self.axis, points_m @ self.axis)
        speed_m_s = self.medium.sound_speed_m_s
        delay_s = np.sqrt(fixed - 2 * products.real) / speed_m_s
        for _ in range(_NEWTON_STEPS):  # while the sound travels, the microphone moves on
            turned = products * np.exp(-1j * self.speed_rad_s * (delay_s - self.lag_s))
            length_m = np.sqrt(fixed - 2 * turned.real)
            slowing = (1 + self.speed_rad_s * turned.imag / (length_m * speed_m_s)).clip(min=0.3)
            delay_s -= (delay_s - length_m / speed_m_s) / slowing
        at_rest = self.reference_paths
        return Paths(delay_s - at_rest.delay_s, 1 / (length_m * slowing**2 * at_rest.gain))
