"""Random recordings for the channel checks, made by pure delays, and faults to put in them."""

from itertools import product

import numpy as np
from scipy.special import eval_legendre, spherical_jn, spherical_yn

from tests.truth import SPEED_M_S, line, ring, spiral

RATE_HZ, SAMPLES = 16000, 8192
FREQUENCY_HZ = np.fft.rfftfreq(SAMPLES, 1 / RATE_HZ)
CONDITIONS = ("free", "several", "coherent", "floor", "room", "near", "dipole", "flow", "sphere")
SIGNALS = ("white", "speech", "octave", "third", "tone", "harmonics")
FAULTS = ("gain", "inverted", "swapped", "skewed", "deaf", "dropout", "shuffled")


def random_array(rng, on_sphere=False):
    if on_sphere:
        count = rng.choice([4, 8, 19, 32])
        if count == 8:
            return ring(8, rng.uniform(0.04, 0.1))
        height = (2 * np.arange(count) + 1) / count - 1
        turn, flat = np.arange(count) * 2.399963, np.sqrt(1 - height**2)
        return rng.uniform(0.04, 0.1) * np.c_[flat * np.cos(turn), flat * np.sin(turn), height]
    side = np.arange(4) * rng.uniform(0.03, 0.08)
    mics_m = (
        ring(4, rng.uniform(0.03, 0.06)),
        ring(rng.choice([6, 8, 16]), rng.uniform(0.04, 0.2)),
        line(rng.choice([4, 8, 16]), rng.uniform(0.03, 0.1)),
        np.array([[x, y, 0] for x in side for y in side]),
        spiral(rng.choice([12, 24, 48, 64]), rng.uniform(0.3, 1.2)),
        rng.uniform(-0.1, 0.1, (rng.integers(5, 13), 3)),
    )[rng.integers(6)]
    return mics_m - mics_m.mean(axis=0)


def random_spectrum(rng, kind, centre_hz):
    """Of a signal with a mean square of 1."""
    octaves = abs(np.log2(FREQUENCY_HZ.clip(min=1) / centre_hz))
    if kind in ("tone", "harmonics"):
        first = round(centre_hz * SAMPLES / RATE_HZ / (1 if kind == "tone" else 4))
        shape = np.zeros(len(octaves))
        shape[first::first][: 1 if kind == "tone" else 6] = 1
    elif kind == "speech":
        shape = (FREQUENCY_HZ > 120) / np.hypot(1, FREQUENCY_HZ / 500)
    else:
        shape = octaves < {"white": np.inf, "octave": 1 / 2, "third": 1 / 6}[kind]
    signal = np.fft.irfft(shape * np.exp(2j * np.pi * rng.random(len(shape))))
    if kind == "speech":
        signal *= np.sin(np.pi * (np.arange(SAMPLES) / SAMPLES * 3 + rng.random())) ** 2
    return np.fft.rfft(signal / signal.std())


def _monopole(mics_m, place_m):
    distance_m = np.linalg.norm(mics_m - place_m, axis=1)
    phase = np.outer(-2 * np.pi * FREQUENCY_HZ / SPEED_M_S, distance_m).astype(np.float32)
    return (np.cos(phase) + 1j * np.sin(phase)) / distance_m.astype(np.float32)


def _on_a_sphere(mics_m, place_m):
    radius_m = np.linalg.norm(mics_m[0])
    ka = (2 * np.pi * FREQUENCY_HZ[::16] / SPEED_M_S * radius_m).clip(min=0.01)[:, None]
    order = np.arange(25)
    slope = spherical_jn(order, ka, True) - 1j * spherical_yn(order, ka, True)
    cosine = mics_m @ place_m / radius_m / np.linalg.norm(place_m)
    modes = (2 * order + 1) * 1j ** (order - 1) / (ka**2 * slope)
    coarse = modes @ eval_legendre(order[:, None], cosine)
    return np.array([np.interp(FREQUENCY_HZ, FREQUENCY_HZ[::16], each) for each in coarse.T]).T


def _response(rng, condition, mics_m, size_m):
    direction = rng.normal(size=3)
    direction[2] = abs(direction[2]) + 0.2
    direction /= np.linalg.norm(direction)
    place_m = direction * (size_m + 10 ** rng.uniform(-0.4, 0.8))
    if condition == "sphere":
        return _on_a_sphere(mics_m, place_m)
    if condition == "near":
        place_m = rng.choice(mics_m) + direction * 10 ** rng.uniform(-2, -0.8)
    response = _monopole(mics_m, place_m)
    if condition == "dipole":
        rays = mics_m - place_m
        response *= rays @ rng.normal(size=3) / np.linalg.norm(rays, axis=1)
    if condition == "floor":
        floor_m = min(place_m[1], mics_m[:, 1].min()) - rng.uniform(0.05, 1)
        response += 0.95 * _monopole(mics_m, place_m * [1, -1, 1] + [0, 2 * floor_m, 0])
    if condition == "room":
        low_m = np.minimum(place_m, -size_m / 2) - rng.uniform(0.3, 2, 3)
        high_m = np.maximum(place_m, size_m / 2) + rng.uniform(0.3, 2, 3)
        reflection = rng.uniform(0.5, 0.85)
        for walls in map(np.array, product((-1, 0, 1), repeat=3)):
            if walls.any():
                image_m = np.where(walls, 2 * np.where(walls < 0, low_m, high_m) - place_m, place_m)
                response += reflection ** abs(walls).sum() * _monopole(mics_m, image_m)
    return response


def random_scene(rng, condition, signal):
    """Positions and samples. Half of the scenes have 1 dB, 5 degrees and 1 mm rms of mismatch."""
    mics_m = random_array(rng, condition == "sphere")
    count, size_m = len(mics_m), np.ptp(mics_m, axis=0).max()
    mismatch = rng.integers(2)
    true_m = mics_m + mismatch * (condition != "sphere") * rng.normal(0, 6e-4, mics_m.shape)
    centre_hz = 10 ** rng.uniform(2.7, 3.7)
    n_sources = rng.integers(2, 4) if condition in ("several", "coherent") else 1
    n_sources += condition in ("room", "near") and rng.random() < 0.3
    spectra, spectrum = 0, random_spectrum(rng, signal, centre_hz)
    for index in range(n_sources):
        if condition != "coherent":
            spectrum = random_spectrum(rng, signal, centre_hz * rng.uniform(0.9, 1.1))
        far = index and condition == "near"
        response = _response(rng, "free" if far else condition, true_m, size_m)
        level = 10 ** rng.uniform(-0.4, 0) / np.median(abs(response))
        spectra = spectra + level * spectrum[:, None] * response
    errors = 0.115 * rng.normal(size=count) + 0.087j * rng.normal(size=count)
    samples = np.fft.irfft(spectra * np.exp(mismatch * errors), axis=0)
    noise_db = rng.uniform(-40, -10) + np.zeros(count)
    if condition == "flow":
        noise_db = rng.uniform(-15, 5) + rng.uniform(0, 10, count)
    noise = 10 ** (noise_db / 20) * rng.standard_normal(samples.shape)
    return mics_m, samples / np.median(samples.std(axis=0)) + noise


def with_fault(rng, samples, fault):
    """The faulty samples, the channels concerned, and the factor that would undo a gain."""
    samples, count = samples.copy(), samples.shape[1]
    n_faulty = 2 if fault == "swapped" else 1 + (count >= 12) * rng.integers(3)
    channels, factor = rng.choice(count, n_faulty, replace=False), -1.0
    if fault == "gain":
        factor = 10 ** (rng.choice([-1, 1]) * rng.uniform(6, 15) / 20)
    if fault in ("gain", "inverted"):
        samples[:, channels] /= factor
    elif fault == "swapped":
        samples[:, channels] = samples[:, channels[::-1]]
    elif fault == "skewed":
        samples[:, channels] = np.roll(samples[:, channels], rng.choice([-8, -2, 1, 3, 20]), axis=0)
    elif fault == "deaf":
        level = samples.std() * 10 ** rng.uniform(-0.5, 1)
        samples[:, channels] = level * rng.standard_normal((len(samples), n_faulty))
    elif fault == "dropout":
        gap = samples[rng.integers(SAMPLES // 2) :][: rng.integers(SAMPLES // 5, SAMPLES // 2)]
        gap[:, channels] = rng.choice([0, 0.01]) * rng.standard_normal((len(gap), n_faulty))
    else:
        order = rng.permutation(count)
        samples, channels = samples[:, order], np.flatnonzero(order != np.arange(count))
    return samples, set(channels.tolist()), factor
