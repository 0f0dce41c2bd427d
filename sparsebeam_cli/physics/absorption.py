"""Sound that the air takes up on its way."""

from dataclasses import dataclass
from functools import cached_property

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.physics.free_field import direct_sound
from sparsebeam_cli.physics.model import Derived
from sparsebeam_cli.solvers.row_blocks import row_blocks


@dataclass(frozen=True, eq=False)
class Absorbed(Derived):
    """A level stays that at the reference, so only the way beyond it counts."""

    def columns(self, frequency_hz: Real, single: bool = False) -> Complex:
        columns = self.inner.columns(frequency_hz, single)
        for bins in row_blocks(len(columns), self._delay_s.size):
            columns[bins] *= self.medium.surviving(frequency_hz[bins], self._delay_s)
        return columns

    @cached_property
    def _delay_s(self) -> Real:
        return direct_sound(self).paths.delay_s
