"""The source table of one map, and its floor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Estimate, FittedBin, Real, Source
from sparsebeam_cli.estimators.registry import MapKind
from sparsebeam_cli.fitting.band import fit_band
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.sources.beam_peaks import beam_sources
from sparsebeam_cli.sources.blocks import block_sources
from sparsebeam_cli.sources.points import fitted_floor, fitted_sources


class SourceTable(NamedTuple):
    rows: list[Source]  # the strongest first
    floor_power: float  # below it, a source cannot be told from noise and the model's own error
    warning: str | None = None


def source_table(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, kind: MapKind
) -> SourceTable:
    """Of the map sum(weights[f] * estimates[f].power)."""
    sounding = problem.spectra.sounding
    if not weights[sounding].any():
        return SourceTable([], 0.0)
    if len(sounding) < len(weights):
        estimates = [estimates[index] for index in sounding]
        problem, weights = problem.select(sounding), weights[sounding]
    if kind == "sparse":
        bins = _fitted_bins(problem, estimates)
        floor_power = fitted_floor(problem.spectra, bins, weights)
        rows = None if estimates[0].fitted else block_sources(problem, estimates, weights, bins)
        if rows is None:
            rows = fitted_sources(problem, bins, weights)
    else:
        rows, floor_power = beam_sources(problem, estimates, weights, pseudo=kind == "pseudo")
    rows.sort(key=lambda source: -source.power)
    return SourceTable(rows, floor_power)


def _fitted_bins(problem: Problem, estimates: Sequence[Estimate]) -> list[FittedBin]:
    """The method's own fit, if all bins of the map share one."""
    bins = [each.fitted for each in estimates if each.fitted]
    if len(bins) == len(estimates) and all(each.places is bins[0].places for each in bins):
        return bins
    return fit_band(problem).bins
