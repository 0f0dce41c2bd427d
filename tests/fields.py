"""Pressures from closed forms, (F, M), and recordings of them. None of the product's code is used.

Each field is that of a source whose level is 1, in the meaning that docs/propagation.md gives it.
"""

import numpy as np
from scipy.special import eval_legendre, spherical_jn, spherical_yn

from sparsebeam_cli import localize
from tests.truth import SPEED_M_S, gaussian

IMPEDANCE = 1.204 * SPEED_M_S


def span(start, stop, step):
    return {"start": start, "stop": stop, "step": step}


def towards(azimuth_deg, elevation_deg=0.0):
    azimuth, elevation = np.radians(np.broadcast_arrays(azimuth_deg, elevation_deg))
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=-1)


def degrees_off(rows, directions):
    """(rows, directions)."""
    cosines = towards(rows["azimuth_deg"], rows["elevation_deg"]) @ np.atleast_2d(directions).T
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


def ball(count=32, radius_m=0.042):
    heights, turn = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * 137.5078
    return radius_m * towards(turn, np.degrees(np.arcsin(heights)))


def wavenumbers(frequency_hz):
    return 2 * np.pi * np.reshape(frequency_hz, (-1, 1)) / SPEED_M_S


def green(mics_m, source_m, frequency_hz, db_m=0.0):
    distance_m = np.linalg.norm(mics_m - source_m, axis=1)
    loss = 10 ** (-np.reshape(db_m, (-1, 1)) * distance_m / 20)
    return np.exp(-1j * wavenumbers(frequency_hz) * distance_m) * loss / distance_m


def monopole(mics_m, source_m, frequency_hz, images=(), db_m=0.0):
    """`images` are pairs of a position and a reflection."""
    sources = [(source_m, 1), *images]
    field = sum(gain * green(mics_m, place_m, frequency_hz, db_m) for place_m, gain in sources)
    return field / green(mics_m.mean(axis=0)[None], source_m, frequency_hz, db_m)


def dipole(mics_m, source_m, frequency_hz, axis, reference_m=None):
    offsets_m, k = mics_m - source_m, wavenumbers(frequency_hz)
    distance_m = np.linalg.norm(offsets_m, axis=1)
    range_m = reference_m or np.linalg.norm(mics_m.mean(axis=0) - source_m)
    cosines = offsets_m @ axis / distance_m / np.linalg.norm(axis)
    on_axis = (1j * k + 1 / range_m) * np.exp(-1j * k * range_m) / range_m
    return green(mics_m, source_m, frequency_hz) * (1j * k + 1 / distance_m) * cosines / on_axis


def on_a_sphere(mics_m, source, frequency_hz, is_far=True, order=45):
    """The incident and the scattered wave, term by term, for a sphere about the origin."""
    radius_m, range_m = np.linalg.norm(mics_m[0]), np.linalg.norm(source)
    k, n = wavenumbers(frequency_hz), np.arange(order)

    def outgoing(x, derivative=False):
        return spherical_jn(n, x, derivative) - 1j * spherical_yn(n, x, derivative)

    ka, kr = k * radius_m, k * range_m
    radial = spherical_jn(n, ka) - spherical_jn(n, ka, True) / outgoing(ka, True) * outgoing(ka)
    incident = 1j**n if is_far else -1j * kr * np.exp(1j * kr) * outgoing(kr)
    cosines = mics_m @ source / radius_m / range_m
    return ((2 * n + 1) * incident * radial) @ eval_legendre(n[:, None], cosines)


def pascal(level_db):
    return 2e-5 * 10 ** (np.asarray(level_db) / 20)


def recording(sources, band_hz, seed=0, rate_hz=16000, seconds=1.0, snr_db=30):
    """Independent noises, each given as its level and its field as a function of frequency."""
    rng, count = np.random.default_rng(seed), round(rate_hz * seconds)
    frequency_hz = np.fft.rfftfreq(count, 1 / rate_hz)
    inside, samples = (frequency_hz >= band_hz[0]) & (frequency_hz <= band_hz[1]), 0
    for level_db, field in sources:
        signal = gaussian(rng, inside.sum())
        signal *= pascal(level_db) * count / np.linalg.norm(signal) / np.sqrt(2)
        heard = signal[:, None] * field(frequency_hz[inside])
        spectrum = np.zeros((len(frequency_hz), heard.shape[1]), complex)
        spectrum[inside] = heard
        samples = samples + np.fft.irfft(spectrum, count, axis=0)
    return samples + samples.std() * 10 ** (-snr_db / 20) * rng.standard_normal(samples.shape)


def in_a_band(sources, centre_hz, mics_m, seed=0, rate_hz=16000, seconds=1.0, **sections):
    """The result for noises that lie well inside one third octave."""
    samples = recording(sources, (0.93 * centre_hz, 1.07 * centre_hz), seed, rate_hz, seconds)
    block_size = max(512, 2 ** int(np.log2(rate_hz / centre_hz * 60)))
    config = {
        "input": {"sample_rate_hz": rate_hz, "calibration": 1},
        "array": {"positions": mics_m} | sections.pop("array", {}),
        "spectrum": {
            "frequencies_hz": [centre_hz],
            "bands": "third-octave",
            "block_size": block_size,
        },
    }
    return localize(samples, config | sections, jobs=1)
