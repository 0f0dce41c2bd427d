"""One task: from the spectra of a few frames and bands to their maps, levels and sources."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from operator import mul
from typing import Any

import numpy as np

from sparsebeam_cli.datatypes import Band, Dataset, Estimate, Grid, Index, Real, Source, Spectra
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.results import FLOOR
from sparsebeam_cli.levels.holography import Holography, Radiation
from sparsebeam_cli.levels.regions import group_power, source_factor
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.sources.table import SourceTable, source_table
from sparsebeam_cli.spectra.background import without_background

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@dataclass(frozen=True, eq=False)
class Recipe:
    """What all tasks of a run share."""

    options: Options
    grid: Grid
    model: Propagation
    regions: dict[str, Index]
    holography: Holography | None
    unit: str  # of pressure
    power_units: str
    banded: bool


@dataclass(frozen=True, eq=False)
class BandGroup:
    """Neighbouring maps that are solved together."""

    maps: slice  # along the result's frequency axis
    bins: slice  # of the chosen frequencies
    bands: list[Band]  # their bins count from `bins.start`, and their shares hold the weighting
    chunks: list[slice]  # the bins of each call of the method, counted likewise


@dataclass(frozen=True, eq=False)
class Task:
    recipe: Recipe
    group: BandGroup
    first_frame: int
    frames: list[Spectra]  # the group's bins
    background: Spectra | None


@dataclass(frozen=True, eq=False)
class Piece:
    """A task's part of the result."""

    frames: slice
    maps: slice
    datasets: dict[str, Dataset]  # each (frames, maps, ...), by its path in the file
    sources: list[list[list[Source]]]  # by frame, then by map
    warnings: dict[str, float]  # each with the power of the loudest bin that raised it
    powers: Real  # of a mean channel: measured, from outside the grid, and unexplained


def chunks_between(boundaries: Iterable[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(sorted(set(boundaries)))]


def solve_task(task: Task, mapper: Mapper = map) -> Piece:
    """`mapper` may spread the method's calls over workers."""
    recipe, group, method = task.recipe, task.group, METHODS[task.recipe.options.name]
    described = []
    sources: list[list[list[Source]]] = []
    warnings: dict[str, float] = {}
    powers = np.zeros(3)
    for spectra in task.frames:
        background = spectra.chance or task.background
        flags = recipe.banded, recipe.holography is not None
        mapped = problem = Problem(spectra, recipe.grid, recipe.model, background, *flags)
        if method.background == "subtracted":
            mapped = without_background(problem)
        chunks = map(mapped.select, group.chunks)
        estimates = list(chain.from_iterable(mapper(partial(_estimate, recipe.options), chunks)))
        for index, each in enumerate(estimates):
            if each.warning:
                power = spectra.channel_power[index].sum()
                warnings[each.warning] = max(power, warnings.get(each.warning, 0.0))
        sources.append([])
        for band in group.bands:
            own, weights = estimates[band.bins], band.shares
            table = source_table(problem.select(band.bins), own, weights, method.kind)
            part, rows = mapped.select(band.bins), table.rows
            described.append(describe_map(recipe, part, own, weights, table))
            if recipe.holography:
                radiation = Radiation(part, own, weights, recipe.holography)
                described[-1] |= _radiated(recipe, radiation, described[-1])
                rows = radiation.with_powers(rows)
            sources[-1].append(rows)
            measured = weights @ spectra.channel_power[band.bins].mean(axis=1)
            powers += measured, table.outside_power, table.unexplained_power
    shape = (len(task.frames), len(group.bands))
    frames = slice(task.first_frame, task.first_frame + len(task.frames))
    return Piece(frames, group.maps, stacked_maps(described, shape), sources, warnings, powers)


def _estimate(options: Options, problem: Problem) -> list[Estimate]:
    return METHODS[options.name].estimate(problem, options)


def describe_map(
    recipe: Recipe,
    problem: Problem,
    estimates: Sequence[Estimate],
    weights: Real,
    table: SourceTable,
) -> dict[str, Dataset]:
    """All that is stored for one map."""
    grid = recipe.grid

    def on_grid(values: Any, units: str) -> Dataset:
        return Dataset(values.reshape(grid.shape), units, tuple(grid.axes))

    power = weights.dot([each.power for each in estimates])
    datasets = {"power": on_grid(power, recipe.power_units)}
    one_snapshot = problem.spectra.snapshots is not None and problem.spectra.n_snapshots == 1
    if one_snapshot and not recipe.banded and METHODS[recipe.options.name].amplitudes:
        field = source_factor(problem, estimates[0].field, 0)
        amplitude = np.zeros(grid.size, complex)
        amplitude[field.cells] = np.sqrt(weights[0]) * field.rows.sum(axis=1)
        datasets["amplitude"] = on_grid(amplitude, recipe.unit)
    for name in estimates[0].maps or ():
        mean = sum(each.maps[name] for each in estimates if each.maps) / len(estimates)
        datasets[name] = on_grid(mean, "1")
    if recipe.regions:
        levels = weights @ group_power(problem, estimates, list(recipe.regions.values()))
        levels = np.where((levels < 0.99 * table.floor_power) | (levels == 0), np.nan, levels)
        for name, level in zip(recipe.regions, levels, strict=True):
            datasets[f"regions/{name}"] = Dataset(level, recipe.power_units)
    for name, value in _band_diagnostics(problem.spectra, estimates, weights).items():
        units = {"noise_power": f"{recipe.unit}^2"}.get(name, "1")
        datasets[f"diagnostics/{name}"] = Dataset(value, units)
    datasets[FLOOR] = Dataset(np.array(table.floor_power), recipe.power_units)
    measured = weights @ problem.spectra.channel_power.mean(axis=1)
    datasets["diagnostics/measured_power"] = Dataset(np.array(measured), f"{recipe.unit}^2")
    return datasets


def _radiated(
    recipe: Recipe, radiation: Radiation, described: dict[str, Dataset]
) -> dict[str, Dataset]:
    datasets = radiation.datasets()
    if recipe.regions:  # one whose level is below the floor may still radiate elsewhere
        is_faint = np.isnan([described[f"regions/{name}"].values for name in recipe.regions])
        floors = is_faint * described[FLOOR].values
        datasets["region_sound_power"] = radiation.of_regions([*recipe.regions.values()], floors)
    return {f"holography/{name}": each for name, each in datasets.items()}


def _band_diagnostics(
    spectra: Spectra, estimates: Sequence[Estimate], weights: Real
) -> dict[str, Any]:
    """A band is as good as its worst bin; its noise adds up; the rest is weighted by power."""
    shares = [1.0]
    if len(estimates) > 1:
        loudness = weights * spectra.channel_power.sum(axis=1)
        shares = (loudness / (loudness.sum() or 1.0)).tolist()
    merged: dict[str, Any] = {}
    for name in estimates[0].diagnostics:
        values = [each.diagnostics[name] for each in estimates]
        if name == "converged":
            merged[name] = np.bool_(all(values))
        elif name == "iterations":
            merged[name] = np.int64(max(values))
        elif name == "gap":
            merged[name] = np.float64(max(values))
        else:
            factors = weights.tolist() if name == "noise_power" else shares
            merged[name] = float(sum(map(mul, factors, values)))
    return merged


def stacked_maps(maps: list[dict[str, Dataset]], shape: tuple[int, int]) -> dict[str, Dataset]:
    stacked = {}
    for path, first in maps[0].items():
        values = np.array([each[path].values for each in maps])
        stacked[path] = replace(first, values=values.reshape(shape + values.shape[1:]))
    return stacked
