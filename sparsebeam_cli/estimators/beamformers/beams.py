"""Beamformers: delay-and-sum, functional beamforming and minimum variance."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sparsebeam_cli.datatypes import Estimate, FilterField
from sparsebeam_cli.estimators.beamformers.steering import (
    Steering,
    direct_estimates,
    eigenmodes,
    mode_power,
    steer,
    with_fairness,
    without_diagonal,
)
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.settings import Positive
from sparsebeam_cli.solvers.matrices import quadratic_forms


class Cbf(Options):
    name: Literal["cbf"] = "cbf"
    remove_diagonal: bool = False
    steering: Steering = "true-level"


class Functional(Options):
    name: Literal["functional"] = "functional"
    exponent: Annotated[float, Field(ge=1, le=1000)] = 8.0


class Mvdr(Options):
    name: Literal["mvdr"] = "mvdr"
    loading: Positive = 0.1  # added to the CSM's diagonal, in mean channel powers


def cbf(problem: Problem, options: Cbf) -> list[Estimate]:
    """Delay-and-sum: w^H S w at each grid point."""
    csm = problem.spectra.csm
    vectors, gains = steer(problem, options.steering)
    if options.remove_diagonal:
        csm = without_diagonal(csm) * (csm.shape[1] / (csm.shape[1] - 1))
    power = np.maximum(quadratic_forms(csm, vectors) * gains**2, 0)
    estimates = direct_estimates(problem, power, _delay_and_sum(problem))
    return with_fairness(problem, estimates) if options.steering == "true-level" else estimates


def functional(problem: Problem, options: Functional) -> list[Estimate]:
    """Dougherty's (e^H S^(1/nu) e)^nu for unit steering vectors e: lower side lobes as nu grows."""
    shares, modes, total = eigenmodes(problem.spectra)
    root = mode_power(problem, modes, shares ** (1 / options.exponent))
    power = total * root**options.exponent / problem.column_norms**2
    return with_fairness(problem, direct_estimates(problem, power, _delay_and_sum(problem)))


def mvdr(problem: Problem, options: Mvdr) -> list[Estimate]:
    """Capon's 1 / (a^H (S + loading I)^-1 a)."""
    shares, modes, total = eigenmodes(problem.spectra)
    floor = options.loading / shares.shape[1]
    inverse = mode_power(problem, modes, floor / (shares + floor))
    power = total * floor / (inverse * problem.column_norms**2)
    return with_fairness(problem, direct_estimates(problem, power, _delay_and_sum(problem)))


def _delay_and_sum(problem: Problem) -> list[FilterField]:
    """Regions are integrated on the true-level beamformer, whose point spread is known.

    Its diagonal is removed, or the channels' own noise would count as every region's sound.
    """
    gains = 1 / problem.column_norms**2
    return [FilterField(each, blurs=True, diagonal_removed=True) for each in gains]
