"""The source power and the regularisation that the data makes most probable (Antoni, Eq. 20)."""

import numpy as np
from numpy.typing import NDArray

from sparsebeam_cli.datatypes import Real

# ln(eta^2 / largest eigenvalue). At the upper end the sources explain 1e-4 of the noise.
_LOG_RANGE = np.linspace(np.log(1e-12), np.log(1e4), 38)
_NEWTON_STEPS = 3


def most_probable(
    eigenvalues: Real, energies: Real, most_eta2: float = np.inf
) -> tuple[Real, Real, NDArray[np.bool_]]:
    """alpha^2 and eta^2 of the model CSM alpha^2 (G G^H + eta^2 I), for each leading index.

    The last axis runs over the eigenvectors of G G^H: their eigenvalue, and the measured CSM's
    (positive) energy along them. eta^2 minimises
    sum ln(l + eta^2) + M ln mean(y / (l + eta^2)), and alpha^2 is that mean.
    The third result tells where eta^2 was cut down to `most_eta2` mean eigenvalues.
    """
    size = eigenvalues.shape[-1]
    largest = eigenvalues.max(axis=-1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
    relative = eigenvalues / largest
    # The cost can have several minima, so a coarse search comes before Newton's method.
    totals = relative[..., None, :] + np.exp(_LOG_RANGE)[:, None]
    costs = np.log(totals).sum(axis=-1) + size * np.log(
        np.vecdot(1 / totals, energies[..., None, :])
    )
    # Where G G^H is white, sources and noise look alike, and rounding must not choose.
    log_eta = _LOG_RANGE[(costs - 1e-9 * _LOG_RANGE).argmin(axis=-1)]
    for _ in range(_NEWTON_STEPS):
        share = 1 / (1 + relative * np.exp(-log_eta)[..., None])  # eta^2 / (l + eta^2)
        weights = energies * share
        weights *= size / weights.sum(axis=-1, keepdims=True)
        mean, square = np.vecdot(weights, share), np.vecdot(weights, share**2)
        slope = share.sum(axis=-1) - mean
        curvature = slope - np.vecdot(share, share) + 2 * square - mean**2 / size
        step = -slope / np.maximum(curvature, 2 * abs(slope) + 1e-12)
        log_eta = (log_eta + step).clip(_LOG_RANGE[0], _LOG_RANGE[-1])
    eta2 = largest[..., 0] * np.exp(log_eta)
    bound = most_eta2 * np.maximum(eigenvalues.sum(axis=-1), largest[..., 0]) / size
    bounded, eta2 = eta2 > bound, np.minimum(eta2, bound)
    return (energies / (eigenvalues + eta2[..., None])).sum(axis=-1) / size, eta2, bounded
