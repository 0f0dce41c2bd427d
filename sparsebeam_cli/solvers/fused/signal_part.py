"""The part of many snapshots that is not white noise."""

import numpy as np

from sparsebeam_cli.datatypes import Complex
from sparsebeam_cli.solvers.fused.problem import beam_power

_FEWEST_SNAPSHOTS = 16  # with fewer, the eigenvalues of several sources can pass for noise
_WEAKEST_COMPONENT = 1e-3  # of the strongest one's power


def signal_part(transfer: Complex, data: Complex, n_independent: float) -> Complex:
    """A factor of the CSM's components that rise above white noise, less that noise."""
    n_mics, rank = data.shape
    if rank == 1:
        return data
    powers, directions = np.linalg.eigh(data.conj().T @ data)
    powers, directions = powers[::-1].clip(min=0), directions[:, ::-1]
    # White noise of power 1 has no eigenvalue much past this (Marchenko and Pastur).
    edge = (1 + np.sqrt(n_mics / n_independent)) ** 2 * (
        1 + n_independent**-0.5 / n_mics ** (1 / 6)
    )
    mean_of_rest = powers[::-1].cumsum()[::-1] / (n_mics - np.arange(rank))
    noisy = np.flatnonzero(powers <= edge * mean_of_rest)
    noise = mean_of_rest[noisy[0]] if n_independent >= _FEWEST_SNAPSHOTS and len(noisy) else 0.0
    if noise and noisy[0] == 0:
        # Many equal sources have such eigenvalues too, but they would stand out in a beam.
        rarity = (np.log(n_mics) + 3) / n_independent
        if beam_power(transfer, data).max() < noise * (1 + np.sqrt(2 * rarity) + rarity):
            return np.zeros((n_mics, 1), complex)
        noise = 0.0
    count = max(1, np.count_nonzero(powers > max(edge * noise, _WEAKEST_COMPONENT * powers[0])))
    return data @ (directions[:, :count] * np.sqrt(1 - noise / powers[:count].clip(min=1e-300)))
