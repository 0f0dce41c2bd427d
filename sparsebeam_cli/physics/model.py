"""What every `Propagation` has in common. A model only says how to compute its `columns`."""

import pickle
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.physics.medium import Medium
from sparsebeam_cli.physics.noise import diffuse_coherence
from sparsebeam_cli.physics.phasors import Paths, phasors
from sparsebeam_cli.solvers.matrices import column_products
from sparsebeam_cli.solvers.row_blocks import row_blocks

_CACHE_BYTES = 48 * 2**20


class Model(ABC):
    """Subclasses are frozen dataclasses. `Propagation` says what the public methods return."""

    mics_m: Real
    reference_m: Real
    points: Real
    plane_waves: bool
    medium: Medium

    @abstractmethod
    def columns(self, frequency_hz: Real, single: bool = False) -> Complex:
        """A, (F, M, N), newly computed."""

    @property
    @abstractmethod
    def reference_paths(self) -> Paths:
        """Of the direct sound from a monopole at each point to the reference, (N,)."""

    @abstractmethod
    def at(self, points: Real) -> Self: ...

    @abstractmethod
    def at_positions(self, points_m: Real) -> Self: ...

    def transfer(
        self, frequency_hz: float | Real, cells: Index | None = None, single: bool = False
    ) -> Complex:
        bins_hz, shape = np.ravel(frequency_hz).astype(float), np.shape(frequency_hz)
        if cells is not None:
            transfer = self._columns_of(cells, bins_hz, single)
        elif (kept := self._kept.get(key := (bins_hz.tobytes(), single))) is not None:
            transfer = kept
        else:
            transfer = self.columns(bins_hz, single)
            transfer.flags.writeable = False
            self._kept.add(key, transfer)
        return transfer.reshape(shape + transfer.shape[1:])

    def _columns_of(self, cells: Index, frequency_hz: Real, single: bool) -> Complex:
        return self.at(self.points[cells]).columns(frequency_hz, single)

    def magnitudes(self, frequency_hz: Real) -> Real:
        return abs(self.transfer(frequency_hz, single=True))

    def column_norms(self, frequency_hz: Real) -> Real:
        if (norms := self._kept_norms.get(key := frequency_hz.tobytes())) is None:
            norms = np.empty((len(frequency_hz), len(self.points)))
            for block in row_blocks(len(self.points), len(frequency_hz) * len(self.mics_m)):
                norms[:, block] = self.at(self.points[block])._new_norms(frequency_hz)
            norms.flags.writeable = False
            self._kept_norms.add(key, norms)
        return norms

    def _new_norms(self, frequency_hz: Real) -> Real:
        columns = self.columns(frequency_hz, single=True)
        return np.sqrt(column_products(columns, columns))

    def to_reference(self, frequency_hz: float) -> Complex:
        if self.plane_waves:
            return np.ones(len(self.points), complex)
        return phasors(frequency_hz, self.reference_paths)

    def monopoles(self, frequency_hz: float) -> tuple[Real, Complex]:
        return self.points[None], 1 / self.to_reference(frequency_hz)[None]

    def diffuse_coherence(self, frequency_hz: Real) -> Real:
        return diffuse_coherence(self.mics_m, frequency_hz, self.medium.sound_speed_m_s)

    def covers(self, frequency_hz: Real) -> Mask:
        return np.ones(len(frequency_hz), bool)

    @cached_property
    def _kept(self) -> "_Kept":
        return _Kept()

    @cached_property
    def _kept_norms(self) -> "_Kept":
        return _Kept()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker recomputes the cached matrices faster than it would receive them.
        values = [getattr(self, each.name) for each in fields(self)]  # type: ignore[arg-type]
        return _received, (pickle.dumps((type(self), values)),)


@dataclass(frozen=True, eq=False)
class Derived(Model):
    """A model that adds one effect to another."""

    inner: Model

    def __post_init__(self) -> None:
        shared = "mics_m", "reference_m", "points", "plane_waves", "medium"
        self.__dict__.update((name, getattr(self.inner, name)) for name in shared)

    @property
    def reference_paths(self) -> Paths:
        return self.inner.reference_paths

    def at(self, points: Real) -> Self:
        return replace(self, inner=self.inner.at(points))

    def at_positions(self, points_m: Real) -> Self:
        return replace(self, inner=self.inner.at_positions(points_m))

    def diffuse_coherence(self, frequency_hz: Real) -> Real:
        return self.inner.diffuse_coherence(frequency_hz)

    def displaced(
        self, other: Model, frequency_hz: Real, single: bool, later_s: Real | float = 0.0
    ) -> Complex:
        """The columns of this model's sources if they stood, as strong, at `other`'s points."""
        here, there = self.reference_paths, other.reference_paths
        detour = Paths(there.delay_s - here.delay_s + later_s, there.gain / here.gain)
        at_reference = phasors(frequency_hz, detour, single)
        if self.medium.humidity_percent is not None:
            at_reference *= self.medium.surviving(frequency_hz, detour.delay_s)
        columns = other.columns(frequency_hz, single)
        columns *= at_reference[:, None]
        return columns


class _Kept:
    """The latest matrix, and the first of those that are asked for again, as by every frame.

    To keep a matrix in fresh memory takes as long as to compute it, so a single pass keeps none.
    """

    def __init__(self) -> None:
        self._latest: dict[Any, Any] = {}
        self._repeated: dict[Any, Any] = {}
        self._seen: set[int] = set()
        self._bytes = 0

    def get(self, key: Any) -> Any:
        return self._repeated.get(key, self._latest.get(key))

    def add(self, key: Any, matrix: Complex | Real) -> None:
        if hash(key) in self._seen and self._bytes + matrix.nbytes <= _CACHE_BYTES:
            self._repeated[key] = matrix
            self._bytes += matrix.nbytes
        elif matrix.nbytes <= _CACHE_BYTES:
            self._latest = {key: matrix}
        self._seen.add(hash(key))


@lru_cache(maxsize=1)
def _received(packed: bytes) -> Model:
    """The tasks of a run bring the same model, so a worker keeps it with what it has cached."""
    kind, values = pickle.loads(packed)
    model: Model = kind(*values)
    return model
