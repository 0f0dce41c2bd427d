"""Shapes of the noise CSM."""

import numpy as np

from sparsebeam_cli.datatypes import Real

# Gauss and Hermite's three points, for the mean over a bin's bell-shaped passband of rms width 1.
PASSBAND_NODES, PASSBAND_WEIGHTS = np.sqrt(3) * np.array([0, -1, 1]), np.array([4, 1, 1]) / 6


def diffuse_coherence(mics_m: Real, frequency_hz: Real, sound_speed_m_s: float) -> Real:
    """sin(k d) / (k d), (F, M, M): equal, uncorrelated plane waves from all directions."""
    distance_m = np.linalg.norm(mics_m[:, None] - mics_m, axis=-1)
    return np.sinc(np.multiply.outer(2 * frequency_hz / sound_speed_m_s, distance_m))


def halo_coherence(mics_m: Real) -> tuple[Real, Real]:
    """(M, M): of the changes that scatter a wavefront, without the part that all microphones share;
    and also without those that only tilt it.

    They are correlated over the array's rms radius, so the halo is a few beams wide.
    """
    offsets_m = mics_m - mics_m.mean(axis=0)
    squares = np.sum((offsets_m[:, None] - offsets_m) ** 2, axis=-1)
    coherence = np.exp(-2 * squares / squares.mean())
    axes, extents, _ = np.linalg.svd(offsets_m, full_matrices=False)
    tilts = axes[:, extents > 1e-6 * extents[0]]
    uneven = np.eye(len(mics_m)) - 1 / len(mics_m)
    bent = uneven - tilts @ tilts.T
    return uneven @ coherence @ uneven, bent @ coherence @ bent
