"""Steering vectors and the quadratic forms that every beamformer is made of."""

from typing import Literal

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.problem import Problem

# Sarradj's formulations III, IV, I and II.
Steering = Literal["true-level", "true-location", "classic", "inverse"]


def steer(problem: Problem, steering: Steering) -> tuple[Complex, Real]:
    """Steering vectors w = gains * vectors: single-precision (F, M, N), and (N,)."""
    model = problem.model
    transfer = model.transfer(problem.spectra.frequency_hz, single=True)
    n_mics = transfer.shape[1]
    if steering == "true-level":
        return transfer, model.column_norms**-2
    if steering == "true-location":
        return transfer, 1 / (np.sqrt(n_mics) * model.column_norms)
    if not model.plane_waves:
        exponent = -1 if steering == "classic" else -2
        transfer = transfer * (model.paths.gain**exponent).astype(np.float32)
    return transfer, np.full(transfer.shape[2], 1 / n_mics)


def beam_power(matrices: Complex, vectors: Complex) -> Real:
    """v^H H v for Hermitian (F, M, M) and each column of (F, M, N), in the vectors' precision."""
    # Single precision has no room for the squares of very quiet or very loud signals.
    scale = np.abs(matrices).max(axis=(1, 2), initial=1e-300)[:, None]
    product = (matrices / scale[..., None]).astype(vectors.dtype) @ vectors
    real_type = vectors.real.dtype
    parts = np.einsum("fmn,fmn->fn", product.view(real_type), vectors.view(real_type))
    return (parts[:, ::2] + parts[:, 1::2]) * scale


def without_diagonal(csm: Complex) -> Complex:
    return csm * (1 - np.eye(csm.shape[-1]))


def peak_diagnostics(problem: Problem, power: Real) -> list[dict[str, float]]:
    """Diagnostics of a direct method: it explains what one source at the map's peak would."""
    spectra = problem.spectra
    peaks = power.argmax(axis=1)
    transfer = problem.model.transfer(spectra.frequency_hz, single=True)
    columns = transfer[np.arange(len(peaks)), :, peaks] / problem.model.column_norms[peaks, None]
    focused = np.vecdot(columns, (spectra.csm @ columns[..., None])[..., 0]).real
    shares = focused / np.maximum(spectra.channel_power.sum(axis=1), 1e-300)
    return [
        {"converged": True, "iterations": 0, "explained": share}
        for share in shares.clip(0, 1).tolist()
    ]
