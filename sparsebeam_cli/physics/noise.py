"""Shapes of the noise CSM."""

from functools import lru_cache

import numpy as np

from sparsebeam_cli.datatypes import Real

_CACHED_BINS, _MOST_CACHED_CHANNELS = 512, 90


def diffuse_coherence(mics_m: Real, frequency_hz: Real, sound_speed_m_s: float) -> Real:
    """sin(k d) / (k d), (F, M, M): equal, uncorrelated plane waves from all directions."""
    distance_m = np.linalg.norm(mics_m[:, None] - mics_m, axis=-1)
    return np.sinc(np.multiply.outer(2 * frequency_hz / sound_speed_m_s, distance_m))


def diffuse_modes(mics_m: Real, frequency_hz: Real, sound_speed_m_s: float) -> tuple[Real, Real]:
    """The eigenvalues (F, M) and eigenvectors (F, M, M), as rows, of `diffuse_coherence`."""
    mics = mics_m.astype(float).tobytes()
    modes_at = _modes_at if len(mics_m) <= _MOST_CACHED_CHANNELS else _modes_at.__wrapped__
    found = (modes_at(mics, one_hz, sound_speed_m_s) for one_hz in frequency_hz.tolist())
    values, modes = zip(*found, strict=True)
    return np.array(values), np.array(modes)


@lru_cache(maxsize=_CACHED_BINS)  # every frame and every file asks for the same again
def _modes_at(mics: bytes, frequency_hz: float, sound_speed_m_s: float) -> tuple[Real, Real]:
    mics_m = np.frombuffer(mics).reshape(-1, 3)
    (coherence,) = diffuse_coherence(mics_m, np.array([frequency_hz]), sound_speed_m_s)
    values, vectors = np.linalg.eigh(coherence)
    return values.clip(min=0), np.ascontiguousarray(vectors.T)
