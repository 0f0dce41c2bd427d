"""Sound fields from closed forms and pure time delays, with none of the product's steering code."""

import numpy as np

from sparsebeam_cli.datatypes import Spectra
from sparsebeam_cli.physics.free_field import FreeField
from sparsebeam_cli.problem import Problem

SPEED_M_S = 343.0


def spiral(count=64, aperture_m=1.0):
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radius = aperture_m / 2 * np.sqrt((np.arange(count) + 0.5) / count)
    return np.c_[radius * np.cos(turn), radius * np.sin(turn), np.zeros(count)]


def line(count=20, spacing_m=0.1):
    return np.c_[np.arange(count) * spacing_m, np.zeros((count, 2))]


def ring(count=8, radius_m=0.05):
    turn = 2 * np.pi * np.arange(count) / count
    return np.c_[radius_m * np.cos(turn), radius_m * np.sin(turn), np.zeros(count)]


def steps(start, stop, step):
    return np.linspace(start, stop, round((stop - start) / step) + 1)


def gaussian(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def monopoles(mics_m, sources_m, frequency_hz):
    """(M, K) pressures of monopoles that each cause 1 at the array's centroid."""
    sources_m = np.atleast_2d(sources_m)
    r = np.linalg.norm(mics_m[:, None] - sources_m, axis=-1)
    r0 = np.linalg.norm(mics_m.mean(axis=0) - sources_m, axis=-1)
    return r0 / r * np.exp(-2j * np.pi * frequency_hz / SPEED_M_S * (r - r0))


def add_noise(rng, clean, snr_db):
    noise_rms = np.sqrt(np.mean(abs(clean) ** 2) / 10 ** (snr_db / 10))
    return clean + noise_rms * gaussian(rng, *clean.shape)


def delayed(signal, delays_s, sample_rate_hz):
    """(samples, M): a periodic signal as it arrives after each delay."""
    frequency_hz = np.fft.rfftfreq(len(signal), 1 / sample_rate_hz)
    turns = np.exp(-2j * np.pi * np.outer(frequency_hz, delays_s))
    return np.fft.irfft(np.fft.rfft(signal)[:, None] * turns, len(signal), axis=0)


def problem_of(snapshots, frequency_hz, mics_m, grid, reference_m=None):
    """A Problem from (M, L) snapshots at one frequency, or (F, M, L) at several."""
    snapshots = np.asarray(snapshots, complex)
    snapshots = snapshots.reshape(-1, *snapshots.shape[-2:])
    spectra = Spectra(np.atleast_1d(frequency_hz).astype(float), snapshots.shape[2], snapshots)
    reference_m = mics_m.mean(axis=0) if reference_m is None else np.asarray(reference_m, float)
    return Problem(spectra, grid, FreeField(mics_m, reference_m, grid.points, grid.plane_waves))
