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

_FEWER = 0.75  # where both kinds of source do as well, their numbers of cells differ by less


def radiators_of(
    problem: Problem, fit: BandFit, cells: Index, loop: Callable[[Problem], Iterable[Estimate]]
) -> list[Radiators]:
    """For each bin. `cells` are those that the fit's points count towards."""
    model, centre_m = problem.model, problem.model.mics_m.mean(axis=0)
    ranges_m = np.linalg.norm(problem.grid.points - centre_m, axis=1)
    powers = squared(fit.amplitudes).sum(axis=(0, 2))
    range_m = ranges_m[cells[powers.argmax()]] if len(cells) else ranges_m.min()
    if np.linalg.norm(model.mics_m - centre_m, axis=1).max() <= range_m:
        return [Radiators(RowField(cells, rows), fit.bins[0].places) for rows in fit.amplitudes]
    found = list(loop(problem))
    # Monopoles in a plane have no null in it, as a source has that pushes towards the array.
    facing = (centre_m - problem.grid.points[ranges_m.argmin()]) / (ranges_m.min() or 1)
    faces = (model.mics_m @ facing).min() > (problem.grid.points @ facing).max()
    if faces and isinstance(model, Model) and not isinstance(model, Dipoles):
        rival = list(loop(replace(problem, model=Dipoles(model, facing))))
        if _is_simpler(problem, rival, found):
            return [Radiators(each.field, dipole_axis=facing) for each in rival]
    return [Radiators(each.field) for each in found]


def _is_simpler(problem: Problem, rival: list[Estimate], found: list[Estimate]) -> bool:
    """Whether it has clearly fewer cells, and describes the field in fewer nats, as one look."""
    counts, lengths = [], []
    for estimates in (rival, found):
        left = np.array([1 - each.diagnostics["explained"] for each in estimates])
        counts.append(np.count_nonzero(estimates[0].power))
        misfit = len(problem.model.mics_m) * np.log(left.clip(min=1e-9)).mean()
        lengths.append(misfit + counts[-1] * (np.log(problem.grid.size) + 2))
    return bool(counts[0] <= _FEWER * counts[1] and lengths[0] < lengths[1])
