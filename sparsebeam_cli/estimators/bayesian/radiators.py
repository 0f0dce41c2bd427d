"""What holography radiates of a fit of point sources. `python -m benchmarks.sound_power` shows why.

From afar, the fitted points themselves: they stand between the cells and off the plane, and sound
from elsewhere is not among them. An array that spans more than a right angle sees the sources'
directivity and near field, which a few points only mimic. There the paper's loop finds the cells.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from sparsebeam_cli.datatypes import Estimate, Index, Radiators, RowField
from sparsebeam_cli.fitting.band import BandFit
from sparsebeam_cli.physics.dipoles import Dipoles
from sparsebeam_cli.physics.model import Model
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import squared


def radiators_of(
    problem: Problem, fit: BandFit, cells: Index, loop: Callable[[Problem], Iterable[Estimate]]
) -> list[Radiators]:
    """For each bin. `cells` are those that the fit's points count towards."""
    model, points_m = problem.model, fit.bins[0].places.points
    assert points_m is not None
    centre_m = model.mics_m.mean(axis=0)
    ranges_m = np.linalg.norm(problem.grid.points - centre_m, axis=1)
    cell = cells[squared(fit.amplitudes).sum(axis=(0, 2)).argmax()] if len(cells) else None
    range_m = ranges_m.min() if cell is None else ranges_m[cell]
    if np.linalg.norm(model.mics_m - centre_m, axis=1).max() <= range_m:
        return [Radiators(RowField(cells, rows), points_m) for rows in fit.amplitudes]
    found, axis = list(loop(problem)), None
    # Monopoles in a plane have no null in it, as a source has that pushes towards the array.
    facing = (centre_m - problem.grid.points[ranges_m.argmin()]) / (ranges_m.min() or 1)
    faces = (model.mics_m @ facing).min() > (problem.grid.points @ facing).max()
    if faces and isinstance(model, Model) and not isinstance(model, Dipoles):
        rival = list(loop(replace(problem, model=Dipoles(model, facing))))
        if _length(problem, rival) < _length(problem, found):
            found, axis = rival, facing
    return [Radiators(each.field, dipole_axis=axis) for each in found]


def _length(problem: Problem, estimates: list[Estimate]) -> float:
    """Of a description of the field by cells, in nats. A fixed error makes all bins one look."""
    left = np.mean([np.log(max(1 - each.diagnostics["explained"], 1e-9)) for each in estimates])
    n_cells = np.count_nonzero(estimates[0].power)
    return float(len(problem.model.mics_m) * left + n_cells * (np.log(problem.grid.size) + 2))
