"""Steering vectors and the quadratic forms that every beamformer is made of."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Literal

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, FilterField, Real, Spectra
from sparsebeam_cli.physics.free_field import FreeField
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import column_products

# Sarradj's formulations III, IV, I and II.
Steering = Literal["true-level", "true-location", "classic", "inverse"]

TINY = 1e-300  # stands in for the zero of a silent bin in a division


def steer(problem: Problem, steering: Steering) -> tuple[Complex, Real]:
    """Steering vectors w = gains * vectors: single-precision (F, M, N), and (F, N)."""
    model, frequency_hz = problem.model, problem.spectra.frequency_hz
    transfer = model.transfer(frequency_hz, single=True)
    n_mics = transfer.shape[1]
    if steering == "true-level":
        return transfer, 1 / problem.column_norms**2
    if steering == "true-location":
        return transfer, 1 / (np.sqrt(n_mics) * problem.column_norms)
    magnitudes = model.magnitudes(frequency_hz)
    if (magnitudes != 1).any():
        transfer = transfer * (magnitudes ** (-1 if steering == "classic" else -2)).astype(
            np.float32
        )
    return transfer, np.full(transfer.shape[::2], 1 / n_mics)


def eigenmodes(spectra: Spectra) -> tuple[Real, Complex, Real]:
    """Each CSM's eigenvalues as ascending shares (F, M), its eigenvectors, and its trace (F, 1)."""
    values, modes = np.linalg.eigh(spectra.csm)
    # Roots and ratios would magnify what rounding leaves of a zero eigenvalue.
    values[values < 1e-12 * values[:, -1:]] = 0
    total = values.sum(axis=1, keepdims=True)
    return values / np.maximum(total, TINY), modes, total


def mode_power(problem: Problem, modes: Complex, weights: Real) -> Real:
    """sum_k weights[k] |modes[:, k]^H e|^2 for the unit steering vector e of each point, (F, N).

    A sum of squares stays accurate in a null, where `quadratic_forms` would cancel to noise.
    """
    transfer = problem.model.transfer(problem.spectra.frequency_hz, single=True)
    outputs = (modes.conj().mT * np.sqrt(weights)[..., None]).astype(np.complex64) @ transfer
    return column_products(outputs, outputs) / problem.column_norms**2


def without_diagonal(csm: Complex) -> Complex:
    return csm * (1 - np.eye(csm.shape[-1]))


def with_fairness(problem: Problem, estimates: list[Estimate]) -> list[Estimate]:
    """A map of levels peaks where a source is hardly heard, as where its echo cancels it."""
    if isinstance(problem.model, FreeField):
        return estimates
    gains = problem.column_norms**2 / len(problem.model.mics_m)
    return [replace(each, fairness=gain) for each, gain in zip(estimates, gains, strict=True)]


def direct_estimates(
    problem: Problem, power: Real, fields: Sequence[FilterField] = (), **own_diagnostics: Real
) -> list[Estimate]:
    """Estimates from maps (F, N). Each explains what one source at its peak would."""
    spectra, model = problem.spectra, problem.model
    transfer = model.transfer(spectra.frequency_hz, single=True)
    columns = transfer[np.arange(len(power)), :, power.argmax(axis=1)]
    focused = np.vecdot(columns, (spectra.csm @ columns[..., None])[..., 0]).real
    whole = np.einsum("fmm->f", spectra.csm).real * np.vecdot(columns, columns).real
    varying = {"explained": (focused / np.maximum(whole, TINY)).clip(0, 1), **own_diagnostics}
    rows = zip(*(values.tolist() for values in varying.values()), strict=True)
    fixed = {"converged": 1.0, "iterations": 0.0}
    return [
        Estimate(bin_power, fixed | dict(zip(varying, row, strict=True)), field)
        for bin_power, row, field in zip_longest(power, rows, fields)
    ]
