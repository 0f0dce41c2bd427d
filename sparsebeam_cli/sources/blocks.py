"""The rows of a map that draws extended sources as blocks, as the fused LASSO forms do."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, Grid, Index, Real, Source
from sparsebeam_cli.levels.regions import group_power
from sparsebeam_cli.physics.peaks import hills, places_of, poles, with_poles_gathered
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood.proposals import DYNAMIC_RANGE
from sparsebeam_cli.sources.rows import extended_row, moments, point_row

# These were set on the accuracy study's lines and patches, and on the paper's blocks.
_LISTED_RANGE = 10 ** (-22 / 10)  # hills are not tested one by one
_BESIDE_A_BLOCK = 10 ** (-16 / 10)  # of the sum of its cells, which in phase are far louder
_SHALLOW = 0.12  # along a line, a source that two cells share has a quarter of its power in each
_MOST_HILLS, _FEW_SPOTS = 48, 6
_BROAD_CELLS, _LONG_CELLS = 4.5, 7  # more than one or two points make of a hill
_FLAT = 0.8  # the cells' effective number over their number
_ONE_BEAM = 0.68  # the mean overlap within a strip that is as long as the beam is wide


def block_sources(
    problem: Problem, estimates: Sequence[Estimate], weights: Real
) -> list[Source] | None:
    """Each hill at its centroid, with the power of its summed field. None for a map of spots."""
    grid = problem.grid
    power = with_poles_gathered(grid, weights @ [each.power for each in estimates])
    groups = hills(grid, power, DYNAMIC_RANGE / 8 * power.max(), _SHALLOW)
    groups = sorted(groups, key=lambda cells: -power[cells].sum())[:_MOST_HILLS]
    masses = np.array([power[cells].sum() for cells in groups])
    centre_hz = float(np.average(problem.spectra.frequency_hz, weights=weights))
    bodies = [cells[power[cells] > _SHALLOW * power[cells[0]]] for cells in groups]
    is_block = np.array([_is_block(problem, power, cells, centre_hz) for cells in bodies], np.bool)
    spots = masses[~is_block]
    few_spots = np.count_nonzero(spots > _LISTED_RANGE * masses[:1]) <= _FEW_SPOTS
    if not is_block[masses > DYNAMIC_RANGE * masses[:1]].any() or not (
        few_spots or spots.sum() < masses.sum() / 10
    ):
        return None
    for pole, _ in poles(grid):
        groups = [np.union1d(c, pole) if np.isin(c, pole).any() else c for c in groups]
    levels = weights @ group_power(problem, estimates, groups)
    least = min(_BESIDE_A_BLOCK * masses[0], _LISTED_RANGE * levels.max())
    return [
        _row(grid, cells, power[cells], level, block)
        for cells, level, block in zip(groups, levels.tolist(), is_block, strict=True)
        if level > least
    ]


def _row(grid: Grid, cells: Index, shares: Real, level: float, is_block: bool) -> Source:
    places = places_of(grid, cells)
    if is_block:
        return extended_row(grid, places, shares, level)
    return point_row(grid, moments(grid, places, shares)[0], level)


def _is_block(problem: Problem, power: Real, cells: Index, centre_hz: float) -> bool:
    """Whether a hill has many cells, and is flat or wider than the beam."""
    shares, n_axes = power[cells] / power[cells].sum(), len(problem.grid.axes)
    count = 1 / float(shares @ shares)
    if count < _BROAD_CELLS:
        return False
    length = np.ptp(np.unravel_index(cells, problem.grid.shape), axis=1).max() + 1
    if count < n_axes * _BROAD_CELLS and length < _LONG_CELLS:
        return False
    columns: Complex = problem.model.transfer(centre_hz, cells)
    columns = columns * np.sqrt(shares) / np.linalg.norm(columns, axis=0)
    overlap = np.linalg.norm(columns @ columns.conj().T) ** 2
    return overlap < _ONE_BEAM or count > max(_FLAT * len(cells), 2 * _BROAD_CELLS * n_axes)
