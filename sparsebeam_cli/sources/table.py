"""The source table of one map."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.analysis.beam_peaks import beam_sources
from sparsebeam_cli.datatypes import Estimate, Real, Source
from sparsebeam_cli.estimators.registry import MapKind
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.sources.rows import detail_columns

__all__ = ["detail_columns", "find_sources"]


def find_sources(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, kind: MapKind
) -> list[Source]:
    """The sources of the map sum(weights[f] * estimates[f].power), strongest first."""
    maps = np.array([estimate.power for estimate in estimates])
    power = weights @ maps
    if not (power.max() > 0 and (weights @ problem.spectra.channel_power).max() > 0):
        return []
    if kind == "sparse":
        from sparsebeam_cli.analysis.sparse_sources import sparse_sources  # slow to import

        sources = sparse_sources(problem, estimates, weights, power)
    else:
        sources = beam_sources(problem, estimates, weights, maps, pseudo=kind == "pseudo")
    return sorted(sources, key=lambda source: -source.power)
