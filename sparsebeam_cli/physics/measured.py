"""Transfer functions that were measured or computed for a list of places."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.physics.medium import Medium
from sparsebeam_cli.physics.model import Model
from sparsebeam_cli.physics.noise import PASSBAND_NODES, PASSBAND_WEIGHTS
from sparsebeam_cli.physics.phasors import Paths, phasors
from sparsebeam_cli.solvers.matrices import squared, unit_norm
from sparsebeam_cli.solvers.row_blocks import row_blocks

ALIKE = 0.5  # the squared overlap of columns between which one can interpolate: 0.8 radians rms
NO_PLACE_M = 1e-9  # between microphones whose positions nobody gave
_REACH = 2.5  # of a bin's passband, in its rms widths
_DENSE = 8  # stored frequencies in a passband, from which on it is summed and not interpolated
_STEADY = 0.8  # the overlap across a passband at which further modes hold under 1 % of the power
_MOST_MODES = 16
_KEPT_ENTRIES = 3_000_000


@dataclass(frozen=True, eq=False)
class Table:
    frequency_hz: Real  # (F,), ascending
    transfer: Complex  # (F, M, N), at any level and with any delay
    points: Real  # (N, 3), as `Grid.points`
    plane_waves: bool
    mics_m: Real
    reference_m: Real
    medium: Medium
    spread_hz: float  # the rms width of the run's bins

    def columns(self, frequency_hz: Real, cells: Index) -> Complex:
        """(F, M, K), with a mean square of 1. Past the table's ends, those at the ends."""
        columns = self.interpolated(frequency_hz, cells)
        for index in np.flatnonzero(self._is_dense(frequency_hz, self.spread_hz)).tolist():
            columns[index] = self._principal(float(frequency_hz[index]), cells)
        rms = np.sqrt(squared(columns).mean(axis=1))
        return columns * (self._turns(columns, frequency_hz, cells) / rms)[:, None]

    def modes(self, frequency_hz: Real, spread_hz: Real, cells: Index) -> Complex:
        """(F, n, M, K): a factor of the CSM that each place causes in a bin, its strongest mode
        first. A response that outlasts the block changes within the bin, and so has several.
        """
        nodes_hz = frequency_hz[:, None] + spread_hz[:, None] * PASSBAND_NODES
        samples = self.interpolated(nodes_hz.ravel(), cells) * np.sqrt(
            np.resize(PASSBAND_WEIGHTS, (nodes_hz.size, 1, 1))
        )
        modes = _modes(samples.reshape(*nodes_hz.shape, *samples.shape[1:]))
        if (is_dense := self._is_dense(frequency_hz, spread_hz)).any():
            more = min(_MOST_MODES, len(self.mics_m)) - modes.shape[1]
            modes = np.pad(modes, [(0, 0), (0, more), (0, 0), (0, 0)])
            for index in np.flatnonzero(is_dense).tolist():
                summed = _modes(self._in_a_bin(frequency_hz[index], spread_hz[index], cells))
                modes[index, : len(summed)] = summed
        return modes * self._turns(modes[:, 0], frequency_hz, cells)[:, None, None]

    def interpolated(self, frequency_hz: Real, cells: Index) -> Complex:
        """(F, M, K). In magnitude and phase, which is exact for delays between the microphones."""
        place = np.interp(frequency_hz, self.frequency_hz, np.arange(len(self.frequency_hz)))
        lower, share = place.astype(int), (place % 1)[:, None, None]
        below, above = (self._stored(each, cells) for each in (lower, np.ceil(place).astype(int)))
        turn = above * below.conj()
        shared = turn.sum(axis=1, keepdims=True)
        angle = np.angle(turn * shared.conj()) + np.angle(shared)
        return below * (1 - share + share * abs(above / below)) * np.exp(1j * share * angle)

    def covers(self, frequency_hz: Real) -> Mask:
        """A bin that holds a stored frequency, or lies between two that are close and alike."""
        stored_hz = self.frequency_hz
        upper = np.searchsorted(stored_hz, frequency_hz).clip(max=len(stored_hz) - 1)
        lower = (upper - 1).clip(min=0)
        nearest_hz = abs(stored_hz[[lower, upper]] - frequency_hz).min(axis=0)
        holds = nearest_hz <= np.maximum(self.spread_hz * 3**0.5 / 2, 1e-3 * frequency_hz)
        widest_hz = np.maximum(stored_hz[lower] * (2 ** (1 / 3) - 0.99), np.ptp(stored_hz) / 31)
        between = (stored_hz[lower] < frequency_hz) & (frequency_hz < stored_hz[upper])
        between &= ~holds & (stored_hz[upper] - stored_hz[lower] <= widest_hz)
        if between.any():
            between &= self._likeness(lower[between], upper[between]).mean() > ALIKE
        return holds | between

    def nearest(self, points: Real) -> Index:
        """The cell of each of (K, 3) points."""
        if len(points) * len(self.points) > 100_000:
            return np.asarray(self._tree.query(points)[1])
        return squared(points[:, None] - self.points).sum(axis=2).argmin(axis=1)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points)

    def _stored(self, rows: Index, cells: Index) -> Complex:
        mics = np.arange(len(self.mics_m))
        return self.transfer[np.ix_(rows, mics, cells)].astype(complex) + 1e-60  # none is zero

    def _passband(self, frequency_hz: Real | float, spread_hz: Real | float) -> Index:
        ends_hz = np.array([frequency_hz - _REACH * spread_hz, frequency_hz + _REACH * spread_hz])
        return np.searchsorted(self.frequency_hz, ends_hz)

    def _is_dense(self, frequency_hz: Real, spread_hz: Real | float) -> Mask:
        """The bins in which the responses change, and are stored finely enough to show how."""
        first, stop = self._passband(frequency_hz, spread_hz)
        if not (is_dense := stop - first >= _DENSE).any():
            return is_dense
        return is_dense & (self._likeness(first.clip(max=stop - 1), stop - 1) < _STEADY)

    def _likeness(self, rows: Index, other_rows: Index) -> Real:
        """The squared overlap of each pair of stored frequencies, as a mean over some places."""
        some = np.arange(0, len(self.points), 1 + len(self.points) // 32)
        one, other = (unit_norm(self._stored(each, some)).mT for each in (rows, other_rows))
        return squared(np.vecdot(one, other)).mean(axis=1)

    def _in_a_bin(self, frequency_hz: float, spread_hz: float, cells: Index) -> Complex:
        """The stored columns, as a bell-shaped passband weights them."""
        rows = np.arange(*self._passband(frequency_hz, spread_hz))
        weights = np.exp(-(((self.frequency_hz[rows] - frequency_hz) / spread_hz) ** 2) / 4)
        return self._stored(rows, cells) * weights[:, None, None]

    def _principal(self, frequency_hz: float, cells: Index) -> Complex:
        kept = self._kept_principals
        if frequency_hz in kept:
            return kept[frequency_hz][:, cells]
        principal = _modes(self._in_a_bin(frequency_hz, self.spread_hz, cells))[0]
        is_whole = np.array_equal(cells, np.arange(len(self.points)))
        if is_whole and len(kept) * principal.size < _KEPT_ENTRIES:
            kept[frequency_hz] = principal.copy()
        return principal

    @cached_property
    def _kept_principals(self) -> dict[float, Complex]:
        return {}

    def _turns(self, columns: Complex, frequency_hz: Real, cells: Index) -> Complex:
        """(F, K): what gives each place's loudest microphone the phase of free field."""
        loudest, delay_s = self._anchors[0][cells], self._anchors[1][cells]
        turns = phasors(frequency_hz, Paths(delay_s, np.ones(len(cells))))
        return turns * np.exp(-1j * np.angle(columns[:, loudest, np.arange(len(cells))]))

    @cached_property
    def _anchors(self) -> tuple[Index, Real]:
        some = self.transfer[:: 1 + len(self.transfer) // 256]
        loudest = abs(some).sum(axis=0).argmax(axis=0)
        if self.plane_waves:
            later_m = np.vecdot(self.reference_m - self.mics_m[loudest], self.points)
        else:
            later_m = np.linalg.norm(self.points - self.mics_m[loudest], axis=1)
            later_m -= np.linalg.norm(self.points - self.reference_m, axis=1)
        return loudest, later_m / self.medium.sound_speed_m_s

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def _modes(samples: Complex) -> Complex:
    """(..., n, M, K) orthogonal modes of (..., J, M, K) samples, of a mean square of 1 in all."""
    vectors, values, _ = np.linalg.svd(samples.swapaxes(-1, -3), full_matrices=False)
    values *= np.sqrt(samples.shape[-2] / np.vecdot(values, values))[..., None]
    return (vectors * values[..., None, :])[..., :_MOST_MODES].swapaxes(-1, -3)


@dataclass(frozen=True, eq=False)
class Measured(Model):
    """A level is the mean over the microphones. Any point stands for the nearest of the table's."""

    table: Table
    cells: Index

    def __post_init__(self) -> None:
        shared = "mics_m", "reference_m", "plane_waves", "medium"
        self.__dict__.update((name, getattr(self.table, name)) for name in shared)
        self.__dict__["points"] = self.table.points[self.cells]

    def columns(self, frequency_hz: Real, single: bool = False) -> Complex:
        shape = len(frequency_hz), len(self.mics_m), len(self.cells)
        columns = np.empty(shape, np.complex64 if single else np.complex128)
        for block in row_blocks(shape[0], shape[1] * shape[2]):
            columns[block] = self.table.columns(frequency_hz[block], self.cells)
        return columns

    def _columns_of(self, cells: Index, frequency_hz: Real, single: bool) -> Complex:
        return replace(self, cells=self.cells[cells]).columns(frequency_hz, single)

    def column_norms(self, frequency_hz: Real) -> Real:
        return np.full((len(frequency_hz), len(self.cells)), len(self.mics_m) ** 0.5)

    @property
    def reference_paths(self) -> Paths:
        return Paths(np.zeros(len(self.cells)), np.ones(len(self.cells)))

    def to_reference(self, frequency_hz: float) -> Complex:
        stored = self.table.interpolated(np.array([frequency_hz]), self.cells)[0]
        return np.vecdot(self.transfer(frequency_hz).T, stored.T) / len(stored)

    def diffuse_coherence(self, frequency_hz: Real) -> Real:
        if np.ptp(self.mics_m) > NO_PLACE_M * len(self.mics_m):
            return super().diffuse_coherence(frequency_hz)
        return np.tile(np.eye(len(self.mics_m)), (len(frequency_hz), 1, 1))

    def covers(self, frequency_hz: Real) -> Mask:
        return self.table.covers(frequency_hz)

    def at(self, points: Real) -> Self:
        return replace(self, cells=self.table.nearest(points))

    def at_positions(self, points_m: Real) -> Self:
        if not self.plane_waves:
            return self.at(points_m)
        offsets_m = points_m - self.mics_m.mean(axis=0)
        return self.at(offsets_m / np.linalg.norm(offsets_m, axis=1, keepdims=True))
