"""The source table of one map."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.datatypes import Estimate, Grid, Real, Source
from sparsebeam_cli.estimators.table import MapKind
from sparsebeam_cli.problem import Problem


def detail_columns(grid: Grid) -> list[str]:
    """The keys that `Source.details` may have on this grid."""
    names = list(grid.coordinates) if grid.kind == "points" else list(grid.axes)
    columns = [name.replace("_", f"_{what}_") for what in ("error", "extent") for name in names]
    return ["level_error_db", *columns]


def find_sources(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, kind: MapKind
) -> list[Source]:
    """The sources of the map sum(weights[f] * estimates[f].power), strongest first."""
    power = weights @ np.array([estimate.power for estimate in estimates])
    first, second = problem.grid.edges.T
    is_peak = power > power.max() / 10
    is_peak[np.where(power[first] < power[second], first, second)] = False
    peaks = sorted(np.flatnonzero(is_peak), key=lambda cell: -power[cell])[:10]
    return [
        Source({n: float(v[cell]) for n, v in problem.grid.coordinates.items()}, float(power[cell]))
        for cell in peaks
    ]
