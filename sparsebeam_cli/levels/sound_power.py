"""The monopoles that a map stands for, and the power of all of them or of some."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, Index, Mask, Radiators, Real, Source
from sparsebeam_cli.levels.regions import source_factor
from sparsebeam_cli.physics import radiation
from sparsebeam_cli.physics.dipoles import Dipoles
from sparsebeam_cli.physics.medium import USUAL_HUMIDITY_PERCENT, Medium
from sparsebeam_cli.physics.model import Model
from sparsebeam_cli.physics.peaks import places_of
from sparsebeam_cli.problem import Problem


class Monopoles(NamedTuple):
    """Those of one bin, S for each of K sources."""

    cells: Index  # (K,)
    coordinates: Real  # (K, 3), where the sources appear on the grid
    places_m: Real  # (S, K, 3)
    strengths: Complex  # (S, K, R), Pa m
    frequency_hz: float
    medium: Medium  # which absorbs

    def of(self, chosen: Mask | slice = slice(None)) -> tuple[Real, Complex, float, Medium]:
        """The arguments of `radiation`'s functions."""
        strengths = self.strengths[:, chosen].reshape(-1, self.strengths.shape[2])
        return self.places_m[:, chosen].reshape(-1, 3), strengths, self.frequency_hz, self.medium


def monopoles_of(problem: Problem, estimate: Estimate, bin: int) -> Monopoles:
    """As strong as they were before the air absorbed some of their sound."""
    frequency_hz, medium = float(problem.spectra.frequency_hz[bin]), problem.model.medium
    field, places, dipole_axis = estimate.radiators or Radiators(estimate.field)
    if dipole_axis is not None:
        assert isinstance(problem.model, Model)
        problem = replace(problem, model=Dipoles(problem.model, dipole_axis))
    factor = source_factor(problem, field, bin)
    coordinates = places.coordinates if places else places_of(problem.grid, factor.cells)
    points_m = coordinates if places is None or places.points is None else places.points
    places_m, strengths = problem.model.at(points_m).monopoles(frequency_hz)
    # A steering that does not absorb has carried the microphones' level to the reference.
    heard_at_m = problem.model.reference_m
    if medium.humidity_percent is None:
        heard_at_m = problem.model.mics_m.mean(axis=0)
        medium = replace(medium, humidity_percent=USUAL_HUMIDITY_PERCENT)
    delay_s = np.linalg.norm(points_m - heard_at_m, axis=1) / medium.sound_speed_m_s
    strengths = (strengths / medium.surviving(frequency_hz, delay_s))[..., None] * factor.rows
    return Monopoles(factor.cells, coordinates, places_m, strengths, frequency_hz, medium)


def region_power(monopoles: Monopoles, cells: Index) -> float:
    """In watts, as if the rest were silent."""
    return radiation.sound_power(*monopoles.of(np.isin(monopoles.cells, cells)))


def row_powers(monopoles: Monopoles, rows: Sequence[Source]) -> Real:
    """Likewise. Each source belongs to the row whose place, or extent, is nearest."""
    if not rows:
        return np.zeros(0)
    centres_m = np.array([[*row.coordinates.values()] for row in rows])
    extents_m = [[row.details.get(f"{axis}_extent_m", 0.0) for axis in "xyz"] for row in rows]
    offsets_m = abs(monopoles.coordinates[:, None] - centres_m)
    beyond_m = (offsets_m - np.nan_to_num(extents_m) / 2).clip(min=1e-3 * offsets_m)
    owners = np.vecdot(beyond_m, beyond_m).argmin(axis=1)
    return np.array([radiation.sound_power(*monopoles.of(owners == k)) for k in range(len(rows))])
