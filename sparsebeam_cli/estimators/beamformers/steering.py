"""Steering vectors and the quadratic forms that every beamformer is made of."""

from itertools import product
from typing import Literal

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, FilterField, Real, Spectra
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import column_products

# Sarradj's formulations III, IV, I and II.
Steering = Literal["true-level", "true-location", "classic", "inverse"]

_BLOCK = 120_000  # entries worked on at once, so that they stay in the cache
TINY = 1e-300  # stands in for the zero of a silent bin in a division


def steer(problem: Problem, steering: Steering) -> tuple[Complex, Real]:
    """Steering vectors w = gains * vectors: single-precision (F, M, N), and (N,)."""
    model = problem.model
    transfer = model.transfer(problem.spectra.frequency_hz, single=True)
    n_mics = transfer.shape[1]
    if steering == "true-level":
        return transfer, 1 / model.column_norms**2
    if steering == "true-location":
        return transfer, 1 / (np.sqrt(n_mics) * model.column_norms)
    if not model.plane_waves:
        exponent = -1 if steering == "classic" else -2
        transfer = transfer * (model.paths.gain**exponent).astype(np.float32)
    return transfer, np.full(transfer.shape[2], 1 / n_mics)


def beam_power(matrices: Complex, vectors: Complex) -> Real:
    """v^H H v for Hermitian (F, M, M) and each column of single-precision (F, M, N)."""
    # Single precision has no room for the squares of very quiet or very loud signals.
    scale = np.abs(matrices).max(axis=(1, 2), initial=TINY)[:, None]
    # The real part of H is symmetric and the imaginary part antisymmetric. So their sum P holds
    # all of H, at half the arithmetic: v^H H v = Re((1 + j) v^H P v).
    packed = ((matrices.real + matrices.imag) / scale[..., None]).astype(np.float32)
    n_bins, n_mics, size = vectors.shape
    power = np.empty((n_bins, size))
    width = min(size, max(64, _BLOCK // n_mics))
    depth = max(1, _BLOCK // (n_mics * width))
    for first, start in product(range(0, n_bins, depth), range(0, size, width)):
        bins, cells = slice(first, first + depth), slice(start, start + width)
        block = vectors[bins, :, cells]
        mixed = (packed[bins] @ block.view(np.float32)).view(np.complex64)
        mixed *= np.complex64(1 + 1j)
        power[bins, cells] = column_products(mixed, block)
    return power * scale


def eigenmodes(spectra: Spectra) -> tuple[Real, Complex, Real]:
    """Each CSM's eigenvalues as ascending shares (F, M), its eigenvectors, and its trace (F, 1)."""
    values, modes = np.linalg.eigh(spectra.csm)
    # Roots and ratios would magnify what rounding leaves of a zero eigenvalue.
    values[values < 1e-12 * values[:, -1:]] = 0
    total = values.sum(axis=1, keepdims=True)
    return values / np.maximum(total, TINY), modes, total


def mode_power(problem: Problem, modes: Complex, weights: Real) -> Real:
    """sum_k weights[k] |modes[:, k]^H e|^2 for the unit steering vector e of each point, (F, N).

    A sum of squares stays accurate in a null, where `beam_power` would cancel to rounding noise.
    """
    transfer = problem.model.transfer(problem.spectra.frequency_hz, single=True)
    outputs = (modes.conj().mT * np.sqrt(weights)[..., None]).astype(np.complex64) @ transfer
    return column_products(outputs, outputs) / problem.model.column_norms**2


def without_diagonal(csm: Complex) -> Complex:
    return csm * (1 - np.eye(csm.shape[-1]))


def direct_estimates(
    problem: Problem, power: Real, field: FilterField | None = None, **own_diagnostics: Real
) -> list[Estimate]:
    """Estimates from maps (F, N). Each explains what one source at its peak would."""
    spectra, model = problem.spectra, problem.model
    peaks = power.argmax(axis=1)
    gain, delay_s = model.paths.gain[:, peaks].T, model.paths.delay_s[:, peaks].T
    columns = gain * np.exp(-2j * np.pi * spectra.frequency_hz[:, None] * delay_s)
    focused = np.vecdot(columns, (spectra.csm @ columns[..., None])[..., 0]).real
    whole = np.einsum("fmm->f", spectra.csm).real * model.column_norms[peaks] ** 2
    varying = {"explained": (focused / np.maximum(whole, TINY)).clip(0, 1), **own_diagnostics}
    rows = zip(*(values.tolist() for values in varying.values()), strict=True)
    fixed = {"converged": 1.0, "iterations": 0.0}
    return [
        Estimate(bin_power, fixed | dict(zip(varying, row, strict=True)), field)
        for bin_power, row in zip(power, rows, strict=True)
    ]
