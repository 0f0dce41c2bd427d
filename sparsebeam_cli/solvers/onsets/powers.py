"""The powers of independent sources at known places, of which there may be more than channels."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.matrices import diagonal, squared

_ROUNDS = 25
_LEAST = 1e-5  # of a bin's power, as uncorrelated noise: the arithmetic stays exact above it


class Powers(NamedTuple):
    sources: Real  # (F, K)
    noise: Real  # (F, K), all else that the best beam towards each source takes in
    whitener: Complex  # (F, M, M), of the model's CSM


def fit_powers(factor: Complex, columns: Complex, shapes: Complex, known: Complex) -> Powers:
    """Maximises the likelihood of the CSM Y Y^H, (F, M, R), by MacKay's rule.

    The model is the (F, M, K) columns and the (F, n, M, M) noise shapes, each with a power of its
    own in each bin, plus a `known` CSM.
    """
    n_bins, n_mics, count = columns.shape
    terms = np.concatenate([columns.mT[..., None] * columns.conj().mT[:, :, None], shapes], axis=1)
    csm = factor @ factor.conj().mT
    scale = diagonal(csm).real.mean(axis=1, keepdims=True) + 1e-100
    powers = scale / (diagonal(terms).real.mean(axis=2) * terms.shape[1])
    terms = np.ascontiguousarray(terms).reshape(n_bins, -1, n_mics**2).view(float)
    known = known + _LEAST * scale[..., None] * np.eye(n_mics)

    def model() -> Complex:
        return (powers[:, None] @ terms).view(complex).reshape(csm.shape) + known

    def along(matrices: Complex) -> Real:
        return np.vecdot(terms, matrices.reshape(n_bins, 1, -1).view(float))

    for _ in range(_ROUNDS):
        inverse = np.linalg.inv(model())
        powers = powers * along(inverse @ csm @ inverse).clip(min=0) / along(inverse)
    whitener, powers = np.linalg.inv(np.linalg.cholesky(model())), powers[:, :count]
    noise = 1 / squared(whitener @ columns).sum(axis=1) - powers
    return Powers(powers, noise.clip(min=0), whitener)
