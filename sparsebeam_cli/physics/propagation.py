"""How a source at each grid point reaches the microphones. Time factor exp(+j omega t)."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.physics.medium import Medium

_CACHE_BYTES = 32 * 2**20


class Paths(NamedTuple):
    """A unit source gives gain * exp(-j omega delay_s) at each receiver; (receivers, N)."""

    delay_s: Real
    gain: Real


def travel(receivers_m: Real, points: Real, medium: Medium, plane_waves: bool) -> Paths:
    """Paths from N positions (gain 1/r) or from N directions (gain 1, no delay at the origin)."""
    if plane_waves:
        delay_s = -(receivers_m @ points.T) / medium.sound_speed_m_s
        return Paths(delay_s, np.ones_like(delay_s))
    offsets_m = (receivers_m[:, axis, None] - points[:, axis] for axis in range(3))
    distance_m = np.sqrt(sum(offset**2 for offset in offsets_m))
    return Paths(distance_m / medium.sound_speed_m_s, 1 / distance_m)


def phasors(frequency_hz: float | Real, paths: Paths, single: bool = False) -> Complex:
    """gain * exp(-j omega delay), with the axes of `frequency_hz` in front."""
    cycles = np.multiply.outer(-np.asarray(frequency_hz), paths.delay_s)
    cycles -= np.rint(cycles)  # in double precision, so that single precision loses only 1e-7
    real_type = np.float32 if single else np.float64
    phase = np.multiply(cycles, 2 * np.pi, dtype=real_type)
    gain = paths.gain.astype(real_type, copy=False)
    result = np.empty(phase.shape, np.complex64 if single else np.complex128)
    np.multiply(np.cos(phase), gain, out=result.real)
    np.multiply(np.sin(phase), gain, out=result.imag)
    return result


@dataclass(frozen=True, eq=False)
class Propagation:
    mics_m: Real  # (M, 3)
    reference_m: Real  # (3,)
    points: Real  # (N, 3), as `Grid.points`
    plane_waves: bool
    medium: Medium = field(default_factory=Medium)

    @cached_property
    def reference_paths(self) -> Paths:
        """From each point to the reference, (N,)."""
        delay_s, gain = travel(self.reference_m[None], self.points, self.medium, self.plane_waves)
        return Paths(delay_s[0], gain[0])

    @cached_property
    def paths(self) -> Paths:
        """From each point to each microphone, relative to the reference, (M, N)."""
        delay_s, gain = travel(self.mics_m, self.points, self.medium, self.plane_waves)
        return Paths(delay_s - self.reference_paths.delay_s, gain / self.reference_paths.gain)

    @cached_property
    def column_norms(self) -> Real:
        """The norm of each column of `transfer`, which no frequency changes, (N,)."""
        return np.linalg.norm(self.paths.gain, axis=0)

    def transfer(
        self, frequency_hz: float | Real, cells: Index | None = None, single: bool = False
    ) -> Complex:
        """A[m, n]: pressure at microphone m when point n causes 1 at the reference.

        (M, N) for one frequency and (F, M, N) for several; only the columns `cells` if given.
        `single` gives complex64, several times faster. The result may be shared: it is read-only.
        """
        if cells is not None:
            delay_s, gain = self.paths
            return phasors(frequency_hz, Paths(delay_s[:, cells], gain[:, cells]), single)
        key = (np.shape(frequency_hz), np.asarray(frequency_hz, float).tobytes(), single)
        transfer = self._transfers.get(key)
        if transfer is None:
            transfer = phasors(frequency_hz, self.paths, single)
            transfer.flags.writeable = False
            # Every frame asks for the same bins again, in the same order: keep the first ones.
            if (len(self._transfers) + 1) * transfer.nbytes <= _CACHE_BYTES:
                self._transfers[key] = transfer
        return transfer

    def to_reference(self, frequency_hz: float) -> Complex:
        """Pressure at the reference from a unit source, (N,): exp(-jk r0) / r0, or 1."""
        if self.plane_waves:
            return np.ones(len(self.points), complex)
        return phasors(frequency_hz, self.reference_paths)

    def at(self, points: Real) -> Self:
        """The same array and medium, for other source points."""
        return replace(self, points=points)

    @cached_property
    def _transfers(self) -> dict[Any, Complex]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker recomputes the cached matrices faster than it would receive them.
        fields = (self.mics_m, self.reference_m, self.points, self.plane_waves, self.medium)
        return type(self), fields
