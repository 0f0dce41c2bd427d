"""The powers of independent sources at known places, of which there may be more than channels."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.matrices import diagonal, squared

_ROUNDS = 20
_TINY = 1e-12  # of a bin's power, which is about 1


class Powers(NamedTuple):
    sources: Real  # (F, K)
    noise: Real  # (F, K), all else that the best beam towards each source takes in
    means: Complex  # (F, K, R), the posterior mean of the sources' amplitudes


def fit_powers(
    factor: Complex, columns: Complex, shapes: tuple[Complex, Real], least: float
) -> Powers:
    """Maximises the likelihood of the CSM Y Y^H, (F, M, R), by MacKay's rule.

    The model is the (F, M, K) columns and two (F, M, M) noise shapes, each with a power of its own
    in each bin. The first shape is positive definite, and has the power `least` or more.
    """
    # In this basis both shapes are diagonal, so that only K x K matrices are inverted.
    whitener = np.linalg.inv(np.linalg.cholesky(shapes[0]))
    second, modes = np.linalg.eigh(whitener @ shapes[1] @ whitener.conj().mT)
    basis = modes.conj().mT @ whitener
    diagonals = np.stack([np.ones_like(second), second.clip(min=_TINY)], axis=1)
    share = 1 / (columns.shape[2] + 2)
    powers, levels = share / squared(columns).mean(axis=1), np.full((len(basis), 2), share)
    factor, columns = basis @ factor, basis @ columns
    for _ in range(_ROUNDS):
        levels[:, 0] = levels[:, 0].clip(min=least)
        weights = 1 / (levels[:, None] @ diagonals).mT
        beams = columns * weights
        gram = beams.conj().mT @ columns
        precision = gram.copy()
        diagonal(precision)[...] += 1 / powers
        posterior = np.linalg.inv(precision)
        filters = beams @ posterior
        means = filters.conj().mT @ factor
        determined = np.vecdot(gram, posterior).real.clip(_TINY, 1)
        noise = powers * (1 / determined - 1)
        powers = np.vecdot(means, means).real / determined + _TINY
        left = weights * (factor - columns @ means)
        expected = weights[..., 0] - np.vecdot(beams, filters).real
        levels *= np.vecdot(diagonals, np.vecdot(left, left).real[:, None])
        levels /= np.vecdot(diagonals, expected.clip(min=_TINY)[:, None])
    return Powers(powers, noise, means)
