"""Shapes of the noise CSM."""

import numpy as np

from sparsebeam_cli.datatypes import Real


def diffuse_coherence(mics_m: Real, frequency_hz: Real, sound_speed_m_s: float) -> Real:
    """sin(k d) / (k d), (F, M, M): equal, uncorrelated plane waves from all directions."""
    distance_m = np.linalg.norm(mics_m[:, None] - mics_m, axis=-1)
    return np.sinc(np.multiply.outer(2 * frequency_hz / sound_speed_m_s, distance_m))
