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
    if len(mics_m) > _MOST_CACHED_CHANNELS or len(frequency_hz) > _CACHED_BINS:
        return _modes(mics_m, frequency_hz, sound_speed_m_s)
    known, bins_hz = (
        _known_modes(mics_m.astype(float).tobytes(), sound_speed_m_s),
        frequency_hz.tolist(),
    )
    if new_hz := [one_hz for one_hz in bins_hz if one_hz not in known]:
        if len(known) + len(new_hz) > _CACHED_BINS:
            known.clear()
            new_hz = bins_hz
        found = _modes(mics_m, np.array(new_hz), sound_speed_m_s)
        known.update(zip(new_hz, zip(*found, strict=True), strict=True))
    values, modes = zip(*map(known.__getitem__, bins_hz), strict=True)
    return np.array(values), np.array(modes)


def _modes(mics_m: Real, frequency_hz: Real, sound_speed_m_s: float) -> tuple[Real, Real]:
    values, vectors = np.linalg.eigh(diffuse_coherence(mics_m, frequency_hz, sound_speed_m_s))
    return values.clip(min=0), np.ascontiguousarray(vectors.mT)


@lru_cache(maxsize=1)
def _known_modes(mics: bytes, sound_speed_m_s: float) -> dict[float, tuple[Real, Real]]:
    """One array's, by frequency: every frame and every file asks for the same again."""
    return {}
