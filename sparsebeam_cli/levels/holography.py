"""The sound field and the sound power of the reconstructed sources."""

import math
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from sparsebeam_cli.datatypes import Complex, Dataset, Estimate, Grid, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.levels.regions import source_factor
from sparsebeam_cli.limits import MAX_GRID_POINTS, refuse_above
from sparsebeam_cli.physics import grids, radiation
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


def holography_axes(settings: Holography, grid: Grid) -> dict[str, tuple[Real, str]]:
    """The values and units of the axes that `radiate` names. Refuses what cannot radiate."""
    if grid.plane_waves:
        raise InputError(
            "Holography needs sources at a known distance, and plane waves have none; "
            "use grid.kind: positions or points."
        )
    axes: dict[str, tuple[Real, str]] = {}
    if field_grid := settings.field_grid:
        axes |= {f"field_{name}": (values, "m") for name, values in field_grid.axes.items()}
    if settings.directivity:
        angles = settings.direction_grid.axes.values()
        axes |= {name: (a, "degree") for name, a in zip(_DIRECTION_AXES, angles, strict=True)}
    return axes


def radiate(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, settings: Holography
) -> dict[str, Dataset]:
    """What the sources of one map radiate, summed over its bins with `weights`."""
    medium, frequencies_hz = problem.model.medium, problem.spectra.frequency_hz
    if any(medium.mach):
        raise InputError("Holography holds in still air only; remove holography or medium.mach.")
    monopoles = [_monopoles(problem, estimates, bin) for bin in range(len(estimates))]
    normal = _baffle_normal(problem) if settings.baffle else np.zeros(3)
    # In a baffle the same monopoles make the same field, in half of the space.
    power_w = (0.5 if settings.baffle else 1) * sum(
        weight * radiation.sound_power(*sources, frequency_hz, medium)
        for weight, sources, frequency_hz in zip(weights, monopoles, frequencies_hz, strict=True)
    )
    results = {"sound_power": Dataset(np.array(power_w), "W")}
    if field_grid := settings.field_grid:
        results |= _field(problem, monopoles, weights, field_grid, normal)
    if settings.directivity:
        directions = settings.direction_grid
        pattern = sum(
            weight * radiation.radiant_intensity(directions.points, *sources, frequency_hz, medium)
            for weight, sources, frequency_hz in zip(
                weights, monopoles, frequencies_hz, strict=True
            )
        )
        factor = pattern * (directions.points @ normal > -1e-9) * 4 * np.pi / (power_w or np.inf)
        results["directivity"] = Dataset(factor.reshape(directions.shape), "1", _DIRECTION_AXES)
    return results


def _monopoles(problem: Problem, estimates: Sequence[Estimate], bin: int) -> tuple[Real, Complex]:
    """Positions (K, 3) and strengths (K, R)."""
    estimate = estimates[bin]
    factor = source_factor(problem, estimate.monopoles or estimate.field, bin)
    to_reference = problem.model.to_reference(problem.spectra.frequency_hz[bin])
    return problem.grid.points[factor.cells], factor.rows / to_reference[factor.cells, None]


def _field(
    problem: Problem,
    monopoles: list[tuple[Real, Complex]],
    weights: Real,
    field_grid: Grid,
    normal: Real,
) -> dict[str, Dataset]:
    """Zero behind a baffle, and NaN on a source, where a monopole's field is infinite."""
    receivers_m = field_grid.points
    squares = np.zeros((4, field_grid.size))  # pressure, then the velocity's x, y and z
    intensity = np.zeros((3, field_grid.size))
    amplitudes = np.zeros((4, field_grid.size), complex)
    has_phase = problem.spectra.n_snapshots == 1 and len(weights) == 1
    for weight, (sources_m, strengths), frequency_hz in zip(
        weights, monopoles, problem.spectra.frequency_hz, strict=True
    ):
        for block in row_blocks(field_grid.size, max(strengths.shape)):
            pressure, velocity = radiation.near_field(
                receivers_m[block], sources_m, strengths, frequency_hz, problem.model.medium
            )
            both = np.concatenate([pressure[None], velocity])
            squares[:, block] += weight * np.vecdot(both, both).real
            intensity[:, block] += weight * np.vecdot(velocity, pressure).real
            if has_phase:
                amplitudes[:, block] = np.sqrt(weight) * both.sum(axis=2)
    in_front = (receivers_m - problem.grid.points[0]) @ normal > -radiation.TOUCHING_M
    dims = tuple(f"field_{name}" for name in field_grid.axes)

    def dataset(values: Real | Complex, units: str) -> Dataset:
        return Dataset((values * in_front).reshape(field_grid.shape), units, dims)

    results = {"pressure_squared": dataset(squares[0], "Pa^2")}
    if has_phase:
        results["pressure"] = dataset(amplitudes[0], "Pa")
    for row, axis in enumerate("xyz"):
        results[f"velocity_{axis}_squared"] = dataset(squares[1 + row], "m^2/s^2")
        results[f"intensity_{axis}"] = dataset(intensity[row], "W/m^2")
        if has_phase:
            results[f"velocity_{axis}"] = dataset(amplitudes[1 + row], "m/s")
    return results


def _baffle_normal(problem: Problem) -> Real:
    """Of the grid's plane, towards the array. A line or a point lies in the plane facing it."""
    offsets_m = problem.grid.points - problem.grid.points[0]
    variances, directions = np.linalg.eigh(offsets_m.T @ offsets_m)
    unspanned = directions[:, variances <= 1e-6 * variances[-1]]
    normal = unspanned @ ((problem.model.mics_m.mean(axis=0) - problem.grid.points[0]) @ unspanned)
    if np.linalg.norm(normal) < radiation.TOUCHING_M:
        raise InputError(
            "A baffle needs a flat grid with the array in front of it; "
            "use a plane grid or set holography.baffle: false."
        )
    return normal / np.linalg.norm(normal)
