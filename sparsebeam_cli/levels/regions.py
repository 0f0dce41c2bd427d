"""The power that a group of grid points causes at the reference."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.datatypes import Estimate, FilterField, Index, Real, RowField
from sparsebeam_cli.levels.deblurring import deblurred_power
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.row_blocks import row_blocks


def source_factor(problem: Problem, field: RowField | FilterField | None, bin: int) -> RowField:
    """X of one bin, however the method stored it. The sources' CSM is X X^H."""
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
    members = np.zeros((len(groups), problem.grid.size))
    for group, cells in enumerate(groups):
        members[group][cells] = 1
    power = np.zeros((len(estimates), len(groups)))
    blurred = {}
    for bin, estimate in enumerate(estimates):
        field = estimate.field
        if field is None:
            power[bin] = members @ estimate.power
        elif isinstance(field, FilterField) and field.blurs:
            blurred[bin] = field
        else:
            factor = source_factor(problem, field, bin)
            summed = members.take(factor.cells, axis=1).dot(factor.rows)
            power[bin] = np.vecdot(summed, summed).real
    for block in row_blocks(
        len(blurred), len(problem.model.mics_m) * (problem.grid.size + len(blurred))
    ):
        bins = list(blurred)[block]
        part = Problem(problem.spectra.select(np.array(bins)), problem.grid, problem.model)
        power[bins] = deblurred_power(part, [blurred[bin] for bin in bins], members)
    return power
