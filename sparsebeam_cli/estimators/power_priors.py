"""One bin's power fit: with the penalties as given, or with weights chosen from the data."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sparsebeam_cli.datatypes import Estimate, Grid, Real
from sparsebeam_cli.estimators.contours import Contours
from sparsebeam_cli.estimators.mu import absolute
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.nonnegative import CovarianceFit, Penalty, fit_powers
from sparsebeam_cli.solvers.nonnegative_newton import interior_point

if TYPE_CHECKING:
    from sparsebeam_cli.estimators.power_fit import PowerFusedLasso

# Penalties, in standard deviations of what a finite average leaves in the misfit's slope.
_DETECTION = 3.0
_PILOT_FUSION = 0.03
_FUSION = 0.6
_PILOT_GAP = 0.03
# Loading of the misfit's weighting, in shares of the CSM's largest eigenvalue: for microphone
# mismatch, and for each share of a source that is lost by standing one cell away from it.
_LEAST_LOADING = 0.01
_LOADING_PER_LOSS = 2.5
_LOADING_PER_MISFIT = 5.0
_ROUGH_GAP = 0.3


def fit_bins(problem: Problem, options: "PowerFusedLasso") -> list[Estimate]:
    contours = Contours(problem.grid) if options.mu_tv == "auto" else None
    bins = range(len(problem.spectra.frequency_hz))
    return [_fit_bin(problem, index, options, contours) for index in bins]


def _fit_bin(
    problem: Problem, index: int, options: "PowerFusedLasso", contours: Contours | None
) -> Estimate:
    grid, model, spectra = problem.grid, problem.model, problem.spectra
    csm = spectra.csm[index].astype(complex)
    if not csm.any():
        return Estimate(np.zeros(grid.size), _diagnostics(True, 0, 0, 0, 0, 0))
    unit = np.linalg.norm(csm)
    csm /= unit
    n_noises = len(csm) if options.remove_diagonal else 0
    unit_columns = model.transfer(spectra.frequency_hz[index]) / model.column_norms
    plain = CovarianceFit(
        np.hstack([unit_columns, np.eye(len(csm), n_noises)]), csm, grid.edges, n_noises
    )
    solver = interior_point
    if options.solver == "osqp":
        from sparsebeam_cli.solvers.nonnegative_osqp import by_osqp as solver
    solve = partial(fit_powers, solve=solver)

    # From here up the map is zero.
    own_share = np.abs(unit_columns.T) ** 2 @ csm.diagonal().real if n_noises else 0
    largest = 2 * max((plain.focused[: grid.size] - own_share).max(), 0) * unit
    mu_1, mu_tv = absolute(options.mu_1, largest), absolute(options.mu_tv, largest)
    scatter = 2 / np.sqrt(spectra.n_independent)
    cell_weights = _above_noise(plain, scatter) if mu_1 is None else mu_1 / unit
    cell_weights = np.where(np.arange(grid.size + n_noises) < grid.size, cell_weights, 0)

    if contours is None:
        assert mu_tv is not None
        penalty = Penalty(cell_weights, np.full(len(grid.edges), mu_tv / unit))
        power, gap, iterations = solve(plain, penalty, options.tolerance)
    else:
        rough = solve(plain, Penalty(cell_weights, np.zeros(len(grid.edges))), _ROUGH_GAP)
        misfit = np.linalg.norm(plain.residual(rough.power))
        # Coherence and mismatch leave a misfit that no longer average removes.
        scatter = max(scatter, 2 * misfit / csm.trace().real)
        fit, to_power = _weighted(plain, grid, contours, misfit)
        cell_weights *= (fit.squared_norms / plain.squared_norms) ** 2 / to_power
        fusion = scatter * fit.focused[fit.edges].mean(axis=1).clip(min=0) * contours.nearness
        pilot = solve(
            fit, Penalty(cell_weights, _PILOT_FUSION * fusion), _PILOT_GAP, rough.power / to_power
        )
        fusion *= _FUSION * contours.along(pilot.power[: grid.size])
        penalty = Penalty(cell_weights, fusion)
        power, gap, iterations = solve(fit, penalty, options.tolerance, pilot.power)
        power, iterations = power * to_power, iterations + pilot.iterations

    explained = min(power[: grid.size].sum() / csm.trace().real, 1)
    diagnostics = _diagnostics(
        gap <= options.tolerance,
        iterations,
        explained,
        gap,
        penalty.cells.max() * unit if mu_1 is None else mu_1,
        penalty.edges.max(initial=0) * unit if mu_tv is None else mu_tv,
    )
    noise = power[grid.size :] * unit if n_noises else None
    return Estimate(power[: grid.size] * unit / model.column_norms**2, diagnostics, noise=noise)


def _diagnostics(*values: float) -> dict[str, float]:
    names = ("converged", "iterations", "explained", "gap", "mu_1", "mu_tv")
    return dict(zip(names, map(float, values), strict=True))


def _above_noise(fit: CovarianceFit, scatter: float) -> Real:
    """L1 weights that keep noise out of the map, and fade where the beamformer sees a source."""
    values = np.linalg.eigvalsh(fit.covariance)
    noise = values[(len(values) - 1) // 2]
    if noise < 1e-12:
        return np.zeros_like(fit.focused)
    weight = _DETECTION * scatter * noise
    return weight / (1 + ((fit.focused - noise).clip(min=0) / weight) ** 2)


def _weighted(
    fit: CovarianceFit, grid: Grid, contours: Contours, misfit: float
) -> tuple[CovarianceFit, Real]:
    """The fit with the CSM's strong components turned down, and what makes its q a power.

    Strong components scatter most, so this is nearer to maximum likelihood and resolves more.
    But it magnifies every error of the model, so a coarse grid gets little of it.
    Its q are densities, as cells on a sphere or a mesh differ in size.
    """
    some_edges = grid.edges[:: 1 + len(grid.edges) // 256]
    overlap = np.abs(np.vecdot(*fit.columns.T[some_edges.T])) ** 2
    loading = _LEAST_LOADING + _LOADING_PER_LOSS * (1 - overlap).sum() / max(len(overlap), 1)
    loading += _LOADING_PER_MISFIT * misfit**2
    values, modes = np.linalg.eigh(fit.covariance)
    weighting = (modes / np.sqrt(1 + values.clip(min=0) / (loading * values[-1]))).conj().T
    covariance = weighting @ fit.covariance @ weighting.conj().T
    norm = np.linalg.norm(covariance)
    sizes = np.append(grid.cell_size.clip(min=1e-3), np.ones(fit.n_kept))
    columns = weighting @ fit.columns * np.sqrt(sizes)
    return CovarianceFit(columns, covariance / norm, contours.edges, fit.n_kept), norm * sizes
