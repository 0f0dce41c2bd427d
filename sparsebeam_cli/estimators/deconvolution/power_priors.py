"""The power fit of a bin or a pool, with the penalties as given or as chosen from the data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, Real
from sparsebeam_cli.estimators.deconvolution.contours import Contours
from sparsebeam_cli.estimators.deconvolution.pools import Pool, pools
from sparsebeam_cli.estimators.mu import absolute
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import squared
from sparsebeam_cli.solvers.powers.fit import CovarianceFit, Penalty, PowerSolution, fit_powers
from sparsebeam_cli.solvers.powers.newton import Point, Program, interior_point

if TYPE_CHECKING:
    from sparsebeam_cli.estimators.deconvolution.power_fit import PowerFusedLasso

# A channel's fitted noise may be negative by this share of its power. That is the same as removing
# the diagonal, but few microphones cannot then claim far more power than they have measured.
_PEDESTAL = 0.2
# Penalties, in standard deviations of what a finite average leaves in the misfit's slope.
_DETECTION = 4.0  # which one of some hundred beams seldom reaches
_PILOT_FUSION = 0.03
_FUSION = 10.0  # where the pilot's map is level
# The gaps at which the two preparatory solves stop.
_ROUGH_GAP = 0.3
_PILOT_GAP = 0.03
# Loading of the misfit's weighting, in shares of the CSM's largest eigenvalue: at least, for each
# share of a source that is lost one cell away from it, and for each share of |S|^2 left unfitted.
_LEAST_LOADING = 0.01
_LOADING_PER_LOSS = 1.6
_LOADING_PER_MISFIT = 4.0


def fit_bins(problem: Problem, options: "PowerFusedLasso") -> list[Estimate]:
    contours = Contours(problem.grid) if options.mu_tv == "auto" else None
    bins = range(len(problem.spectra.frequency_hz))
    singles = (Pool(problem.select(slice(index, index + 1))) for index in bins)
    estimates = []
    for pool in pools(problem) if problem.is_band and options.couples_bands else singles:
        power, diagnostics = _fit_pool(pool, options, contours)
        maps = pool.split(power) / pool.problem.column_norms**2
        estimates += [Estimate(each, diagnostics) for each in maps]
    return estimates


def _fit_pool(
    pool: Pool, options: "PowerFusedLasso", contours: Contours | None
) -> tuple[Real, dict[str, float]]:
    """The powers of the unit columns, and the diagnostics."""
    grid, csm = pool.problem.grid, pool.csm
    channel_power = csm.diagonal().real.clip(min=0)
    if not channel_power.any():
        noise_power = {"noise_power": 0.0} if options.remove_diagonal else {}
        return np.zeros(grid.size), _diagnostics(True, 0, 0, 0, 0, 0) | noise_power
    # Each channel's noise is one more column.
    n_noises = len(csm) if options.remove_diagonal else 0
    pedestal = _PEDESTAL * channel_power * (options.remove_diagonal and contours is None)
    unit = np.linalg.norm(csm + np.diag(pedestal))
    columns = np.hstack([pool.columns, np.eye(len(csm), n_noises)])
    fit = CovarianceFit(columns, (csm + np.diag(pedestal)) / unit, grid.edges, n_noises)

    on_diagonal = np.stack([pedestal, channel_power * options.remove_diagonal])
    from_pedestal, from_diagonal = on_diagonal @ squared(pool.columns)
    focused = fit.focused[: grid.size] * unit - from_pedestal
    largest = 2 * max((focused - from_diagonal).max(), 0)  # from this mu_1 up the map is zero
    mu_1, mu_tv = absolute(options.mu_1, largest), absolute(options.mu_tv, largest)
    scatter = 2 / np.sqrt(pool.n_independent)
    cell_weights = np.zeros(grid.size + n_noises)
    cell_weights[: grid.size] = _above_noise(csm, focused, scatter) if mu_1 is None else mu_1

    solve = partial(fit_powers, solve=_solver(options.solver))
    if contours is None:
        assert mu_tv is not None
        penalty = Penalty(cell_weights / unit, np.full(len(grid.edges), mu_tv / unit))
        power, gap, iterations = solve(fit, penalty, options.tolerance)
    else:
        (power, gap, iterations), penalty = _fit_adaptively(
            fit, cell_weights / unit, scatter, contours, pool.smear, solve, options.tolerance
        )
    sources, noise = np.split(power * unit, [grid.size])
    diagnostics = _diagnostics(
        gap <= options.tolerance,
        iterations,
        min(sources.sum() / channel_power.sum(), 1),
        gap,
        cell_weights.max(),
        penalty.edges.max(initial=0) * unit if mu_tv is None else mu_tv,
    )
    if n_noises:
        diagnostics["noise_power"] = float((noise - pedestal).clip(min=0).mean())
    return sources, diagnostics


def _solver(name: str) -> Callable[[Program, float], Point]:
    if name == "newton":
        return interior_point
    from sparsebeam_cli.solvers.powers.osqp import by_osqp

    return by_osqp


def _fit_adaptively(
    smeared: CovarianceFit,
    cell_weights: Real,
    scatter: float,
    contours: Contours,
    smear: Callable[[Real], Complex],
    solve: Callable[..., PowerSolution],
    tolerance: float,
) -> tuple[PowerSolution, Penalty]:
    """Three solves: to learn how well the model holds, where the contours run, and the map.

    The last fuses firmly along the contours and hardly across them, so edges keep their height.
    """
    size = contours.grid.size
    rough = solve(smeared, Penalty(cell_weights, np.zeros(len(smeared.edges))), _ROUGH_GAP)
    plain = replace(smeared, covariance=smeared.covariance - smear(rough.power[:size]))
    misfit = float(np.linalg.norm(smeared.residual(rough.power)))
    # Coherence and mismatch leave a misfit that no longer average removes.
    scatter = max(scatter, 2 * misfit / plain.covariance.trace().real)
    fit, to_power = _weighted(plain, contours, misfit)
    cell_weights = cell_weights * (fit.squared_norms / plain.squared_norms) ** 2 / to_power
    fusion = scatter * fit.focused[fit.edges].mean(axis=1).clip(min=0) * contours.nearness
    penalty = Penalty(cell_weights, _PILOT_FUSION * fusion)
    pilot = solve(fit, penalty, _PILOT_GAP, rough.power / to_power)
    fusion *= _FUSION * contours.along(pilot.power[:size])
    penalty = Penalty(cell_weights, fusion)
    final = solve(fit, penalty, tolerance, pilot.power)
    iterations = rough.iterations + pilot.iterations + final.iterations
    return PowerSolution(_rescaled(plain, final.power * to_power), final.gap, iterations), penalty


def _rescaled(plain: CovarianceFit, power: Real) -> Real:
    """The map times the factor that fits best: penalties and weighting both read a little low.

    A source between grid points fits best when too loud, so the measured power caps the factor.
    """
    is_source = np.arange(len(power)) < len(power) - plain.n_kept
    if power[is_source].sum() < 1e-9:
        return power
    fitted, left = plain.covariance - plain.residual(power * is_source), plain.residual(power)
    shortfalls = [np.vdot(fitted, left) / np.vdot(fitted, fitted), left.trace() / fitted.trace()]
    return power * (1 + is_source * np.real(shortfalls).min().clip(-0.5, 0.5))


def _diagnostics(*values: float) -> dict[str, float]:
    names = ("converged", "iterations", "explained", "gap", "mu_1", "mu_tv")
    return dict(zip(names, map(float, values), strict=True))


def _above_noise(csm: Complex, focused: Real, scatter: float) -> Real:
    """L1 weights that keep noise out of the map, and fade where the beamformer sees a source."""
    values = np.linalg.eigvalsh(csm)
    noise = values[(len(values) - 1) // 2]
    if noise < 1e-12 * values[-1]:
        return np.zeros_like(focused)
    # Few snapshots spread the noise's eigenvalues, and a typical beam also takes in side lobes.
    noise = max(noise, min(np.median(focused), values.mean()))
    weight = _DETECTION * scatter * noise
    return weight / (1 + ((focused - noise).clip(min=0) / weight) ** 2)


def _weighted(fit: CovarianceFit, contours: Contours, misfit: float) -> tuple[CovarianceFit, Real]:
    """The fit with the CSM's strong components turned down, and what makes its q a power.

    Strong components scatter most, so this is nearer to maximum likelihood and resolves more.
    But it magnifies every error of the model, so a coarse grid gets little of it.
    Its q are densities, as cells on a sphere or a mesh differ in size.
    """
    grid = contours.grid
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
