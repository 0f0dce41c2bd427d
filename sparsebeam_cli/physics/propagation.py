"""How a source at each grid point reaches the microphones. Time factor exp(+j omega t)."""

import pickle
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics import flow
from sparsebeam_cli.physics.medium import Medium, ShearLayer

_CACHE_BYTES = 48 * 2**20
_BLOCK = 16_000  # entries worked on at once, so that temporaries stay in the cache
_RUN = 12
_CIRCLE = np.exp(2j * np.pi * np.arange(2048) / 2048)


class Paths(NamedTuple):
    """A unit source gives gain * exp(-j omega delay_s) at each receiver; (receivers, N)."""

    delay_s: Real
    gain: Real


def travel(receivers_m: Real, points: Real, medium: Medium, plane_waves: bool) -> Paths:
    """Paths from N positions (gain 1/r) or from N directions (gain 1, no delay at the origin).

    In flow a direction is where a far source stands, not the normal of its wave fronts.
    """
    mach = np.array(medium.mach, float)
    flows = mach.any()
    if flows:
        _check_flow(mach, medium.shear_layer, plane_waves)
    if plane_waves:
        slowness = flow.convected_slowness(points.T, mach) if flows else -points.T
        delay_s = receivers_m @ slowness / medium.sound_speed_m_s
        return Paths(delay_s, np.ones_like(delay_s))
    if not flows:
        length_m: Real = np.zeros((len(receivers_m), len(points)))
        gain: Real = np.empty_like(length_m)  # scratch until the end: fresh memory is slow to touch
        for receiver_axis, point_axis in zip(receivers_m.T, points.T.copy(), strict=True):
            np.subtract(receiver_axis[:, None], point_axis, out=gain)
            length_m += np.square(gain, out=gain)
        np.reciprocal(np.sqrt(length_m, out=length_m), out=gain)
    elif medium.shear_layer is None:
        length_m, gain = flow.convected(receivers_m.T[..., None] - points.T[:, None], mach)
    else:
        normal = np.array(medium.shear_layer.normal) / np.linalg.norm(medium.shear_layer.normal)
        height_m = (receivers_m - medium.shear_layer.point_m) @ normal
        offset_m = receivers_m.T[..., None] - points.T[:, None]
        length_m, gain = flow.through_layer(offset_m, height_m[:, None], mach, normal)
    length_m /= medium.sound_speed_m_s
    return Paths(length_m, gain)


def _check_flow(mach: Real, layer: ShearLayer | None, plane_waves: bool) -> None:
    if mach @ mach >= 1:
        raise InputError(
            "medium.mach is supersonic; give the flow's velocity divided by the sound speed."
        )
    if layer is not None and plane_waves:
        raise InputError(
            "A shear layer bends each ray by where its source is, which a grid of directions does "
            "not say; use grid.kind: positions."
        )
    if layer is not None and abs(mach @ layer.normal) > 1e-9:
        raise InputError(
            "The flow crosses medium.shear_layer; give a medium.mach that is parallel to it."
        )


def phasors(frequency_hz: float | Real, paths: Paths, single: bool = False) -> Complex:
    """gain * exp(-j omega delay), with the axes of `frequency_hz` in front."""
    bins_hz = np.ravel(frequency_hz)
    delay_s, gain = paths.delay_s.ravel(), paths.gain.ravel()
    result = np.empty((len(bins_hz), len(delay_s)), np.complex64 if single else np.complex128)
    turns = _single_turns if single else _double_turns
    # Along evenly spaced bins one product leads to the next. Runs are short, as its error adds up.
    run = _RUN if result.size > _BLOCK and _evenly_spaced(bins_hz) else 1
    width = max(256, _BLOCK // max(1, len(bins_hz[::run])))
    for start in range(0, len(delay_s), width):
        part = slice(start, start + width)
        block = result[:, part]
        turns(-bins_hz[::run, None] * delay_s[part], gain[part], block[::run])
        if run > 1:
            step: Complex = np.empty(block.shape[1], complex)
            spacing_hz = (bins_hz[-1] - bins_hz[0]) / (len(bins_hz) - 1)
            _double_turns(-spacing_hz * delay_s[part], 1.0, step)
            step = step.astype(result.dtype, copy=False)
            for offset in range(1, min(run, len(bins_hz))):
                np.multiply(block[offset - 1 : -1 : run], step, out=block[offset::run])
    return result.reshape(np.shape(frequency_hz) + paths.delay_s.shape)


def _evenly_spaced(bins_hz: Real) -> bool:
    return len(bins_hz) > 2 and bool(np.ptp(np.diff(bins_hz)) <= 1e-15 * bins_hz.max())


def _single_turns(cycles: Real, gain: Real | float, out: Complex) -> None:
    """out = gain * exp(2 pi j cycles). Overwrites `cycles`."""
    cycles -= np.rint(cycles)  # in double precision, so that single precision loses only 1e-7
    phase, gain = cycles.astype(np.float32), np.asarray(gain, np.float32)
    phase *= np.float32(2 * np.pi)
    np.multiply(np.cos(phase), gain, out=out.real)
    np.multiply(np.sin(phase), gain, out=out.imag)


def _double_turns(cycles: Real, gain: Real | float, out: Complex) -> None:
    """The same to 1e-15, by a table and a short series: NumPy's own sine takes thrice as long."""
    cycles *= len(_CIRCLE)
    nearest = np.rint(cycles)
    phase = (cycles - nearest) * (2 * np.pi / len(_CIRCLE))
    squared = phase * phase
    np.multiply(1 + squared * (squared * (1 / 24) - 0.5), gain, out=out.real)
    np.multiply(phase * (1 - squared * (1 / 6)), gain, out=out.imag)
    out *= _CIRCLE.take(nearest.astype(np.intp) & (len(_CIRCLE) - 1))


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
        delay_s -= self.reference_paths.delay_s
        gain /= self.reference_paths.gain
        return Paths(delay_s, gain)

    @cached_property
    def column_norms(self) -> Real:
        """The norm of each column of `transfer`, which no frequency changes, (N,)."""
        return np.sqrt(np.einsum("mn,mn->n", self.paths.gain, self.paths.gain))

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
            self._transfers.add(key, transfer)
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
    def _transfers(self) -> "_Kept":
        return _Kept()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker recomputes the cached matrices faster than it would receive them.
        fields = (self.mics_m, self.reference_m, self.points, self.plane_waves, self.medium)
        return _received, (pickle.dumps(fields),)


class _Kept:
    """The latest matrix, and the first of those that are asked for again, as by every frame.

    To keep a matrix in fresh memory takes as long as to compute it, so a single pass keeps none.
    """

    def __init__(self) -> None:
        self._latest: dict[Any, Complex] = {}
        self._repeated: dict[Any, Complex] = {}
        self._seen: set[int] = set()
        self._bytes = 0

    def get(self, key: Any) -> Complex | None:
        return self._repeated.get(key, self._latest.get(key))

    def add(self, key: Any, matrix: Complex) -> None:
        if hash(key) in self._seen and self._bytes + matrix.nbytes <= _CACHE_BYTES:
            self._repeated[key] = matrix
            self._bytes += matrix.nbytes
        elif matrix.nbytes <= _CACHE_BYTES:
            self._latest = {key: matrix}
        self._seen.add(hash(key))


@lru_cache(maxsize=1)
def _received(fields: bytes) -> Propagation:
    """The tasks of a run bring the same model, so a worker keeps it with what it has cached."""
    return Propagation(*pickle.loads(fields))
