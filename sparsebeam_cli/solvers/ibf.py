"""Iterated Bayesian Focusing as Antoni, Le Magueresse and Leclere print it.

Algorithm 3 shares one aperture between B bins, and is Algorithm 1 where B is 1.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.activity import count_step
from sparsebeam_cli.solvers.regularisation import most_probable

# For some cells: the columns G, (b, M, K), and the CSM's factor Y, (b, M, R), a few bins at a time.
# Both are whitened by the noise.
Bins = Callable[[Index], Iterable[tuple[Complex, Complex]]]

_LOADING = 1e-7  # of the mean channel power, so that a noise-free CSM has a finite likelihood
_DEAD = 1e-9  # of the strongest cell's power; such a cell never comes back, and is dropped
_TOLERANCE = 2e-3  # relative change of the amplitudes; the loop creeps at first
_MOST_ITERATIONS = 500


class Posterior(NamedTuple):
    """For b bins. The sources' factor is X = aperture * (G^H mixer Y)."""

    alpha2: Real  # (b,)
    eta2: Real  # (b,)
    bounded: Mask  # (b,), where Eq. 20 asked for more than the bound on eta^2
    mixer: Complex  # (b, M, M)
    rows: Complex  # (b, K, R), X


def posterior(
    columns: Complex, data: Complex, aperture: Real, most_eta2: float = np.inf
) -> Posterior:
    """Eqs. 20 and 21: the most probable sources, if their variances are alpha^2 times `aperture`.

    `most_eta2` bounds eta^2, in units of the mean eigenvalue.
    """
    adjoint = columns.conj().mT
    eigenvalues, vectors = np.linalg.eigh((columns * aperture) @ adjoint)
    eigenvalues, projected = eigenvalues.clip(min=0), vectors.conj().mT @ data
    energies = np.vecdot(projected, projected).real + _LOADING
    alpha2, eta2, bounded = most_probable(eigenvalues, energies, most_eta2)
    mixer = (vectors / (eigenvalues + eta2[:, None])[:, None]) @ vectors.conj().mT
    return Posterior(alpha2, eta2, bounded, mixer, aperture[:, None] * (adjoint @ (mixer @ data)))


def iterate(bins: Bins, initial: Real, intensity: Callable[[Real], Real]) -> tuple[Real, int, bool]:
    """The final aperture, the number of iterations, and whether they converged.

    `initial` is the user's aperture, (N,), of mean 1. `intensity` is Eq. 22 or 23: the relative
    intensity tau^2, up to a factor, from chi^2 / (B L).
    """
    aperture = initial
    for iteration in range(1, _MOST_ITERATIONS + 1):
        count_step()
        cells = np.flatnonzero(aperture)
        powers = []
        for columns, data in bins(cells):
            fit = posterior(columns, data, aperture[cells])
            powers.append(np.vecdot(fit.rows, fit.rows).real / fit.alpha2[:, None])
        power = np.concatenate(powers).mean(axis=0)
        updated = np.zeros_like(initial)
        updated[cells] = initial[cells] * intensity(power / initial[cells] + 1e-100)  # Eq. 18
        updated[cells[power < _DEAD * power.max()]] = 0
        updated /= updated.mean()  # not in the paper; without it weak sources are lost
        change = np.mean((np.sqrt(updated) - np.sqrt(aperture)) ** 2)
        aperture = updated
        if change < _TOLERANCE**2:
            return aperture, iteration, True
    return aperture, _MOST_ITERATIONS, False
