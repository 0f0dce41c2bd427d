"""The sound field and the sound power of the reconstructed sources."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from sparsebeam_cli.datatypes import (
    Complex,
    Dataset,
    Estimate,
    Grid,
    Index,
    Mask,
    Real,
    Source,
)
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.levels.sound_power import Monopoles, monopoles_of, region_power, row_powers
from sparsebeam_cli.limits import MAX_GRID_POINTS, refuse_above
from sparsebeam_cli.physics import grids, radiation
from sparsebeam_cli.physics.medium import TOUCHING_M
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.settings import AxisSpec, Range, Section, axis_values
from sparsebeam_cli.solvers.row_blocks import row_blocks

_DIRECTION_AXES = ("far_azimuth_deg", "far_elevation_deg")


class Holography(Section):
    """Sound power; the field at `x_m`, `y_m`, `z_m` if they are given; directivity if asked for."""

    x_m: AxisSpec | None = None
    y_m: AxisSpec | None = None
    z_m: AxisSpec | None = None
    baffle: bool = False  # the grid lies in a rigid plane, and sound goes to the array's side only
    directivity: bool = False
    directivity_step_deg: Annotated[float, Field(ge=0.5, le=90)] = 5.0

    @model_validator(mode="after")
    def _whole_points(self) -> Self:
        if len({axis is None for axis in (self.x_m, self.y_m, self.z_m)}) > 1:
            raise ValueError("give all of x_m, y_m and z_m for the field points, or none of them")
        return self

    @property
    def field_grid(self) -> Grid | None:
        if self.x_m is None or self.y_m is None or self.z_m is None:
            return None
        axes = (self.x_m, self.y_m, self.z_m)
        count = math.prod(axis.count for axis in axes if isinstance(axis, Range))
        refuse_above(MAX_GRID_POINTS, count, "field points", "use larger steps in holography")
        return grids.positions(*map(axis_values, axes))

    @property
    def direction_grid(self) -> Grid:
        steps = round(180 / self.directivity_step_deg)
        return grids.directions(np.linspace(0, 360, 2 * steps + 1), np.linspace(-90, 90, steps + 1))


def holography_axes(
    settings: Holography, grid: Grid, regions: Sequence[str]
) -> dict[str, tuple[Any, str]]:
    """The values and units of the axes that `Radiation` names. Refuses what cannot radiate."""
    if grid.plane_waves:
        raise InputError(
            "Holography needs sources at a known distance, and plane waves have none; "
            "use grid.kind: positions or points."
        )
    axes: dict[str, tuple[Any, str]] = {"region": (regions, "1")} if regions else {}
    if field_grid := settings.field_grid:
        axes |= {f"field_{name}": (values, "m") for name, values in field_grid.axes.items()}
    if settings.directivity:
        angles = settings.direction_grid.axes.values()
        axes |= {name: (a, "degree") for name, a in zip(_DIRECTION_AXES, angles, strict=True)}
    return axes


class Radiation:
    """What the sources of one map radiate, summed over its bins with `weights`."""

    def __init__(
        self, problem: Problem, estimates: Sequence[Estimate], weights: Real, settings: Holography
    ) -> None:
        if any(problem.model.medium.mach):
            raise InputError(
                "Holography holds in still air only; remove holography or medium.mach."
            )
        self._problem, self._weights, self._settings = problem, weights, settings
        self._bins = [monopoles_of(problem, each, bin) for bin, each in enumerate(estimates)]
        self._walls = _walls(problem, settings.baffle)
        # In a baffle the same monopoles make the same field, in half of the space.
        self._power_weights = weights * (0.5 if settings.baffle else 1)

    def datasets(self) -> dict[str, Dataset]:
        settings = self._settings
        power_w = self._power_weights @ [radiation.sound_power(*each.of()) for each in self._bins]
        results = {"sound_power": Dataset(np.array(power_w), "W")}
        if field_grid := settings.field_grid:
            has_phase = self._problem.spectra.n_snapshots == 1 and len(self._bins) == 1
            in_front = self._in_front(field_grid)
            results |= _field(self._bins, self._weights, field_grid, in_front, has_phase)
        if settings.directivity:
            directions = settings.direction_grid
            pattern = sum(
                weight * radiation.radiant_intensity(directions.points, *each.of())
                for weight, each in zip(self._weights, self._bins, strict=True)
            )
            factor = pattern * self._in_front(directions) * 4 * np.pi / (power_w or np.inf)
            results["directivity"] = Dataset(factor.reshape(directions.shape), "1", _DIRECTION_AXES)
        return results

    def of_regions(self, regions: Sequence[Index], floors: Real) -> Dataset:
        """NaN below the power of a monopole in the region that has the level of its floor."""
        powers = [[region_power(each, cells) for cells in regions] for each in self._bins]
        power_w, model = self._power_weights @ powers, self._problem.model
        ranges_m = np.linalg.norm(self._problem.grid.points - model.reference_m, axis=1)
        spheres_m2 = [4 * np.pi * ranges_m[cells].min() ** 2 for cells in regions]
        floors_w = floors * spheres_m2 / (model.medium.density_kg_m3 * model.medium.sound_speed_m_s)
        return Dataset(np.where(power_w > floors_w, power_w, np.nan), "W", ("region",))

    def with_powers(self, rows: Sequence[Source]) -> list[Source]:
        power_w = self._power_weights @ [row_powers(each, rows) for each in self._bins]
        if (leakage := self._problem.spectra.leakage) and len(self._bins) == 1:
            # As a tone's level does, its power stands for all of it.
            power_w /= [leakage.tone_share[0] if "tone_hz" in row.details else 1 for row in rows]
        levels_db = 10 * np.log10(np.where(power_w > 0, power_w, np.nan) / radiation.PICOWATT_W)
        return [
            replace(row, details=row.details | {"sound_power_db": level_db})
            for row, level_db in zip(rows, levels_db.tolist(), strict=True)
        ]

    def _in_front(self, grid: Grid) -> Mask:
        in_front = np.ones(grid.size, bool)
        for point_m, normal in self._walls:
            in_front &= (grid.points - (0 if grid.plane_waves else point_m)) @ normal > -TOUCHING_M
        return in_front


def _field(
    bins: list[Monopoles], weights: Real, field_grid: Grid, in_front: Mask, has_phase: bool
) -> dict[str, Dataset]:
    """Zero behind a baffle or a reflector, and NaN on a source, where the field is infinite."""
    receivers_m = field_grid.points
    squares = np.zeros((4, field_grid.size))  # pressure, then the velocity's x, y and z
    intensity = np.zeros((3, field_grid.size))
    amplitudes = np.zeros((4, field_grid.size), complex)
    for weight, monopoles in zip(weights, bins, strict=True):
        sources = monopoles.of()
        width = max(sources[1].shape) * (1 + len(monopoles.medium.images))
        for block in row_blocks(field_grid.size, width):
            pressure, velocity = radiation.near_field(receivers_m[block], *sources)
            both = np.concatenate([pressure[None], velocity])
            squares[:, block] += weight * np.vecdot(both, both).real
            intensity[:, block] += weight * np.vecdot(velocity, pressure).real
            if has_phase:
                amplitudes[:, block] = np.sqrt(weight) * both.sum(axis=2)
    dims = tuple(f"field_{name}" for name in field_grid.axes)

    def dataset(values: Real | Complex, units: str) -> Dataset:
        return Dataset(np.where(in_front, values, 0).reshape(field_grid.shape), units, dims)

    results = {"pressure_squared": dataset(squares[0], "Pa^2")}
    if has_phase:
        results["pressure"] = dataset(amplitudes[0], "Pa")
    for row, axis in enumerate("xyz"):
        results[f"velocity_{axis}_squared"] = dataset(squares[1 + row], "m^2/s^2")
        results[f"intensity_{axis}"] = dataset(intensity[row], "W/m^2")
        if has_phase:
            results[f"velocity_{axis}"] = dataset(amplitudes[1 + row], "m/s")
    return results


def _walls(problem: Problem, baffle: bool) -> list[tuple[Real, Real]]:
    """A point of each plane behind which there is no sound, and its normal towards the sound."""
    walls, points_m = [], problem.grid.points
    for plane in problem.model.medium.reflectors:
        side = plane.side or np.sign(points_m[:, plane.axis].mean() - plane.at_m)
        walls.append((plane.at_m * np.eye(3)[plane.axis], side * np.eye(3)[plane.axis]))
    if baffle:
        normal = _baffle_normal(problem)
        if any(abs(normal @ other) > 1e-3 for _, other in walls):
            raise InputError(
                "A baffle must stand at right angles to every reflector; for sources in a "
                "reflector, set holography.baffle: false."
            )
        walls.append((points_m[0], normal))
    return walls


def _baffle_normal(problem: Problem) -> Real:
    """Of the grid's plane, towards the array. A line or a point lies in the plane facing it."""
    offsets_m = problem.grid.points - problem.grid.points[0]
    variances, directions = np.linalg.eigh(offsets_m.T @ offsets_m)
    unspanned = directions[:, variances <= 1e-6 * variances[-1]]
    normal = unspanned @ ((problem.model.mics_m.mean(axis=0) - problem.grid.points[0]) @ unspanned)
    if np.linalg.norm(normal) < TOUCHING_M:
        raise InputError(
            "A baffle needs a flat grid with the array in front of it; "
            "use a plane grid or set holography.baffle: false."
        )
    return normal / np.linalg.norm(normal)
