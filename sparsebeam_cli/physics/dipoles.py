"""Dipoles, each as two close monopoles in opposite phase, so that they serve any other model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.physics.model import Derived, Model

# Between the two, as the time that sound takes: 0.07 mm in air. The pair's pattern is within
# 0.1 % of a dipole's up to 100 kHz, and rounding leaves three digits of its power at 1 Hz.
_APART_S = 2e-7


@dataclass(frozen=True, eq=False)
class Dipoles(Derived):
    """A level is what a dipole causes on its axis, at the reference's distance."""

    axis: Real  # (3,), of length 1

    def columns(self, frequency_hz: Real, single: bool = False) -> Complex:
        # Single precision has no digits left for the difference.
        columns, behind = (self.displaced(each, frequency_hz, False) for each in self._poles)
        columns -= behind
        columns *= self._strengths(frequency_hz)[:, None]
        return columns.astype(np.complex64) if single else columns

    def monopoles(self, frequency_hz: float) -> tuple[Real, Complex]:
        strengths = self._strengths(np.array([frequency_hz]))[0] / self.to_reference(frequency_hz)
        return self.points + self._offsets_m[:, None], np.outer([1, -1], strengths)

    def _strengths(self, frequency_hz: Real) -> Complex:
        """(F, N): of each pole, against a monopole of the same level. 1 / (d (jk + 1 / r))."""
        nearness_hz = self.medium.sound_speed_m_s * self.reference_paths.gain
        return np.asarray(1 / (_APART_S * (2j * np.pi * frequency_hz[:, None] + nearness_hz)))

    @property
    def _offsets_m(self) -> Real:
        return np.outer([0.5, -0.5], self.axis) * (_APART_S * self.medium.sound_speed_m_s)

    @cached_property
    def _poles(self) -> list[Model]:
        return [self.inner.at(self.points + offset_m) for offset_m in self._offsets_m]
