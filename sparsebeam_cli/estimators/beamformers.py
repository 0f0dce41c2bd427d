"""Beamformers: delay-and-sum, functional beamforming and minimum variance."""

from typing import Literal

import numpy as np

from sparsebeam_cli.datatypes import Estimate, FilterField
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.estimators.steering import (
    Steering,
    beam_power,
    peak_diagnostics,
    steer,
    without_diagonal,
)
from sparsebeam_cli.problem import Problem


class Cbf(Options):
    name: Literal["cbf"] = "cbf"
    remove_diagonal: bool = False
    steering: Steering = "true-level"


def cbf(problem: Problem, options: Cbf) -> list[Estimate]:
    """Delay-and-sum: w^H S w at each grid point."""
    csm = problem.spectra.csm
    vectors, gains = steer(problem, options.steering)
    if options.remove_diagonal:
        csm = without_diagonal(csm) * (csm.shape[1] / (csm.shape[1] - 1))
    power = np.maximum(beam_power(csm, vectors) * gains**2, 0)
    if options.steering != "true-location":
        gains = problem.model.column_norms**-2
    field = FilterField(gains, blurs=True, diagonal_removed=options.remove_diagonal)
    return [
        Estimate(row, diagnostics, field)
        for row, diagnostics in zip(power, peak_diagnostics(problem, power), strict=True)
    ]
