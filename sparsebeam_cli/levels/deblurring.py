"""Levels of groups of cells in a map that a point-spread function has smeared."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.datatypes import FilterField, Index, Mask, Real
from sparsebeam_cli.estimators.beamformers.steering import without_diagonal
from sparsebeam_cli.physics.peaks import points_of, summits
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import quadratic_forms

_MOST_PEAKS, _EXACT_PEAKS = 10, 2
_FAINTEST_PEAK = 3e-3
_ABOVE_SPECKLE = 4.0  # standard deviations, which one of some hundred beams seldom reaches
_SKIRT = 0.15  # sums end at this share of the top, above the side lobes


def deblurred_power(problem: Problem, fields: Sequence[FilterField], members: Real) -> Real:
    """(F, G) for groups given as (G, N) zeros and ones: map sums over point-spread sums.

    The beams of the highest peaks are taken out first and credited to the group that holds the
    peak. Otherwise a loud source's skirt and side lobes would count towards its neighbours.
    """
    beams = _Beams(problem, fields)
    power = beams.map()
    bins = np.arange(len(power))
    cells = np.empty((len(power), 0), int)
    spreads = np.empty((len(power), 0, power.shape[1]))
    levels: Real = np.empty(cells.shape)
    left = power
    faintest = _FAINTEST_PEAK * (power * beams.fairness).max(axis=1)
    in_use = np.empty(cells.shape, bool)
    for _ in range(min(_MOST_PEAKS, len(problem.model.mics_m) - 1)):
        scores = left * beams.fairness
        peak = scores.argmax(axis=1)
        wanted = (scores[bins, peak] > faintest) & (cells != peak[:, None]).all(axis=1)
        if not wanted.any():
            break
        spread = beams.spread(scores, peak, exact=cells.shape[1] < _EXACT_PEAKS)
        cells, in_use = np.c_[cells, peak], np.c_[in_use, wanted]
        spreads = np.concatenate([spreads, spread[:, None]], axis=1)
        levels = _levels_at(power, spreads, cells, in_use)
        left = power - (levels[:, None] @ spreads)[:, 0]
    # Without its diagonal a map scatters about zero, so its negative part measures that scatter.
    below = left.clip(max=0)
    speckle = np.sqrt(np.vecdot(below, below) / np.count_nonzero(below, axis=1).clip(min=1))
    least = _ABOVE_SPECKLE * speckle[:, None] * beams.diagonal_removed
    credited = np.einsum("gfk,fk->fg", members[:, cells], levels * (levels > least))
    for group, inside in enumerate(members > 0):
        own = (power * inside).clip(min=0)
        spread = beams.spread(own, own.argmax(axis=1)) * inside
        rest = np.vecdot(left, own > np.maximum(_SKIRT * own.max(axis=1, keepdims=True), least))
        whole = np.vecdot(spread, spread > _SKIRT * spread.max(axis=1, keepdims=True))
        credited[:, group] += rest / np.where(whole > 0, whole, np.inf)
    return credited.clip(min=0)


def _levels_at(power: Real, spreads: Real, cells: Index, in_use: Mask) -> Real:
    """The sources at `cells`, (F, K), whose beams add up to the map's values there."""
    identity = np.eye(cells.shape[1])
    heights = np.take_along_axis(power, cells, axis=1)
    overlaps = np.take_along_axis(spreads, cells[:, None], axis=2).mT
    for _ in range(2):
        both = in_use[:, None] & in_use[..., None]
        system = np.where(both, overlaps * (1 + 1e-6 * identity), identity)
        levels = np.linalg.solve(system, (heights * in_use)[..., None])[..., 0]
        in_use = levels > 0
    return levels.clip(min=0)


class _Beams:
    """The filters of some bins, which are all of one kind."""

    def __init__(self, problem: Problem, fields: Sequence[FilterField]) -> None:
        self._problem = problem
        self.diagonal_removed = fields[0].diagonal_removed
        self._plain = all(field.mixer is None for field in fields)
        self._squared_gains = np.array([field.gains for field in fields]) ** 2
        frequency_hz, channels = problem.spectra.frequency_hz, len(problem.model.mics_m)
        # A mixer may amplify what single precision rounds.
        self._filters = transfer = problem.model.transfer(frequency_hz, single=self._plain)
        response = problem.column_norms**2
        if not self._plain:
            mixers = np.array([np.eye(channels) if f.mixer is None else f.mixer for f in fields])
            self._filters = mixers.conj().mT @ transfer
            response = abs(np.vecdot(self._filters.mT, transfer.mT))
        # The map times this peaks at a lone source, not on its side that is far from the array.
        scale = self._squared_gains * response
        self.fairness = 1 / np.where(scale > 0, scale, np.inf)

    def map(self) -> Real:
        """(F, N), negative where a removed diagonal leaves it so."""
        csm = self._problem.spectra.csm
        if self.diagonal_removed:
            csm = without_diagonal(csm)
        if self._plain:
            return quadratic_forms(csm, self._filters) * self._squared_gains
        return np.vecdot(self._filters.mT, (csm @ self._filters).mT).real * self._squared_gains

    def spread(self, maps: Real, cells: Index, exact: bool = False) -> Real:
        """(F, N): the map of a unit source at each bin's peak, which is near one of `cells`."""
        grid = self._problem.grid
        places = summits(grid, maps, cells)
        spread = self._spread_from(places)
        if not exact:
            return spread
        # On a coarse grid a summit is a little off, as it is for a source whose place is known.
        fair = spread * self.fairness
        # A filter that suppresses the source, as one of the background, leaves it no such peak.
        has_peak = (fair.argmax(axis=1) == cells)[:, None]
        return self._spread_from(places + has_peak * (places - summits(grid, fair, cells)))

    def _spread_from(self, places: Real) -> Real:
        model, frequency_hz = self._problem.model, self._problem.spectra.frequency_hz
        transfer = model.at(points_of(self._problem.grid, places)).transfer(frequency_hz)
        columns = np.einsum("fmf->fm", transfer)[:, None]
        spread = abs(columns.conj().astype(self._filters.dtype) @ self._filters)[:, 0] ** 2
        if self.diagonal_removed:
            spread = spread - (abs(columns) ** 2 @ model.magnitudes(frequency_hz) ** 2)[:, 0]
        return spread * self._squared_gains
