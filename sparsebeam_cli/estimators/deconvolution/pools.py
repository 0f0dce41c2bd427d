"""Neighbouring bins of a band, moved to one frequency so that one solve serves them all.

Each channel's phase is turned so that the loudest cell looks the same in every bin. That keeps the
channels' noise on the diagonal, but smears other cells along the line to that one, as averaging
over a band does in radio astronomy. A first map then tells what to put back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import column_products, squared, unit_norm

# Between a pool's bins. benchmarks/whole_bands.py compares the result with a solve of each bin.
_WIDEST = 1.35  # the ratio of frequencies: a third octave with the bins on its edges
_LOUDEST = 4.0  # the ratio of powers: a tone would bury the weak sources of the other bins
_LEAST_OVERLAP = 0.5  # of a mean cell's wavefronts in the first bin and in the last
_SAMPLED_CELLS = 64
_LOADING = 0.03  # of the filters, as a share of the map's CSM: it bounds what mismatch can do


@dataclass(frozen=True, eq=False)
class Pool:
    problem: Problem

    @property
    def n_independent(self) -> float:
        return self.problem.spectra.n_independent * self.problem.spectra.n_independent_bins

    @cached_property
    def columns(self) -> Complex:
        """Of the middle bin, with norm 1, (M, N)."""
        problem, middle = self.problem, self._n_bins // 2
        norms = problem.column_norms[middle]
        return problem.model.transfer(problem.spectra.frequency_hz[middle]) / norms

    @cached_property
    def csm(self) -> Complex:
        """The mean of the turned bins, (M, M)."""
        return self._turned_csms.mean(axis=0)

    def smear(self, power: Real) -> Complex:
        """What the turns add to `csm`, (M, M), to judge by a map that was fitted to it."""
        cells = np.flatnonzero(power)
        if self._n_bins == 1 or not len(cells):
            return np.zeros_like(self.csm)
        columns, power = self.columns.take(cells, axis=1), power[cells]
        filters = _filters(columns, power)
        shares = _over_their_mean(
            [column_products(csm @ filters, filters) for csm in self._turned_csms]
        )
        models = (
            _csm(self._turned_columns(index, cells), power * own)
            for index, own in enumerate(shares)
        )
        return sum(models) / self._n_bins - _csm(columns, power)

    def split(self, power: Real) -> Real:
        """A map for each bin, (F, N), whose mean is this one. Each cell has its own spectrum."""
        maps = np.tile(power, (self._n_bins, 1))
        if self._n_bins > 1 and len(cells := np.flatnonzero(power)):
            heard = []
            for index, csm in enumerate(self._turned_csms):
                filters = _filters(self._turned_columns(index, cells), power[cells])
                heard.append(column_products(csm @ filters, filters))
            maps[:, cells] *= _over_their_mean(heard)
        return maps

    def holds_together(self) -> bool:
        spectra, size = self.problem.spectra, self.problem.grid.size
        loudness = spectra.channel_power.sum(axis=1)
        if self._n_bins == 1:
            return True
        if spectra.frequency_hz[-1] > _WIDEST * spectra.frequency_hz[0]:
            return False
        if loudness.max() >= _LOUDEST * loudness.min():
            return False
        # Steps of the golden ratio fall on no row or column of a grid more than on the others.
        cells = (np.arange(_SAMPLED_CELLS) * (5**0.5 - 1) / 2 % 1 * size).astype(int)
        first, last = (self._turned_columns(index, cells) for index in (0, -1))
        return bool(squared(np.vecdot(first.T, last.T)).mean() >= _LEAST_OVERLAP)

    @property
    def _n_bins(self) -> int:
        return len(self.problem.spectra.frequency_hz)

    @cached_property
    def _turns(self) -> Complex:
        """(F, M), of modulus 1."""
        spectra, middle = self.problem.spectra, self._n_bins // 2
        if self._n_bins == 1:
            return np.ones((1, len(self.columns)), complex)
        loudest = column_products(spectra.csm[middle] @ self.columns, self.columns).argmax()
        phases = np.angle(self.problem.model.transfer(spectra.frequency_hz, np.array([loudest])))
        return np.exp(1j * (phases[middle] - phases))[..., 0]

    @cached_property
    def _turned_csms(self) -> Complex:
        return self._turns[..., None] * self.problem.spectra.csm * self._turns.conj()[:, None]

    def _turned_columns(self, index: int, cells: Index) -> Complex:
        transfer = self.problem.model.transfer(self.problem.spectra.frequency_hz[index], cells)
        return np.ascontiguousarray(self._turns[index, :, None] * unit_norm(transfer))


def pools(problem: Problem) -> Iterator[Pool]:
    """Runs of bins, halved until they are alike enough."""
    whole, half = Pool(problem), len(problem.spectra.frequency_hz) // 2
    if whole.holds_together():
        yield whole
    else:
        yield from pools(problem.select(slice(half)))
        yield from pools(problem.select(slice(half, None)))


def _csm(columns: Complex, power: Real) -> Complex:
    return (columns * power) @ columns.conj().T


def _filters(columns: Complex, power: Real) -> Complex:
    """For each cell of a map, one that hears it and turns the others down, (M, K)."""
    model = _csm(columns, power)
    filters = np.linalg.inv(model + _LOADING * np.linalg.norm(model) * np.eye(len(model))) @ columns
    return filters / np.sqrt(column_products(columns, filters))


def _over_their_mean(heard: list[Real]) -> Real:
    powers = np.clip(heard, 1e-12 * np.abs(heard).max(), None)
    return powers / powers.mean(axis=0)
