"""The power that a group of grid points causes at the reference."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.datatypes import Estimate, FilterField, Index, Real, RowField
from sparsebeam_cli.problem import Problem


def source_factor(problem: Problem, estimates: Sequence[Estimate], bin: int) -> RowField:
    """X of one bin, however the method stored it. The sources' CSM is X X^H."""
    field = estimates[bin].field
    assert field is not None, "this method estimates no amplitudes"
    if isinstance(field, RowField):
        return field
    cells = np.flatnonzero(field.gains)
    data = problem.spectra.factor[bin]
    mixed = data if field.mixer is None else field.mixer @ data
    transfer = problem.model.transfer(problem.spectra.frequency_hz[bin])
    focused = (mixed.conj().T @ transfer).conj().T
    return RowField(cells, field.gains[cells, None] * focused[cells])


def group_power(problem: Problem, estimates: Sequence[Estimate], groups: Sequence[Index]) -> Real:
    """(F, G): the mean-square pressure that each group of cells causes at the reference."""
    power = np.zeros((len(estimates), len(groups)))
    members = np.zeros((len(groups), problem.grid.size))
    for row, cells in zip(members, groups, strict=True):
        row[cells] = 1
    for bin, estimate in enumerate(estimates):
        field = estimate.field
        if field is None:
            power[bin] = members @ estimate.power
        elif isinstance(field, FilterField) and field.blurs:
            peaks = np.array([cells[estimate.power[cells].argmax()] for cells in groups], int)
            spread = np.vecdot(members, point_spread(problem, field, bin, peaks))
            np.divide(members @ estimate.power, spread, out=power[bin], where=spread > 0)
        else:
            factor = source_factor(problem, estimates, bin)
            summed = members[:, factor.cells] @ factor.rows
            power[bin] = np.vecdot(summed, summed).real
    return power


def point_spread(problem: Problem, field: FilterField, bin: int, cells: Index) -> Real:
    """(K, N): the maps that a filter makes of unit sources at `cells`."""
    transfer = problem.model.transfer(problem.spectra.frequency_hz[bin], single=True)
    sources = transfer[:, cells]
    mixed = sources if field.mixer is None else (field.mixer @ sources).astype(sources.dtype)
    spread = abs(mixed.conj().T @ transfer) ** 2
    if field.diagonal_removed:
        squares = problem.model.paths.gain**2
        spread = (spread - squares[:, cells].T @ squares).clip(min=0)
        spread *= len(squares) / (len(squares) - 1)
    return spread * field.gains**2
