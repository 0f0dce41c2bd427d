"""Talkers in measured and simulated rooms, made without the product's code.

The measured sets are read from the folder that SPARSEBEAM_REAL_DATA names.
"""

import io
import os
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import fftconvolve, periodogram, resample_poly

from tests.truth import SPEED_M_S, line, ring

RATE_HZ, SECONDS, RANGE_HZ = 16000, 4, (500, 4000)
_FINER = 16  # echoes are placed between the samples
_WORDS = (
    "please bring the second microphone over here before we start measuring that noisy gearbox "
    "yesterday nobody could hear a word because six people kept talking about their holidays"
)


class Scene(NamedTuple):
    samples: np.ndarray
    mics_m: np.ndarray
    azimuths_deg: np.ndarray
    elevations_deg: np.ndarray
    levels_db: np.ndarray | None = None  # of the direct sound in RANGE_HZ


def data_folder():
    return Path(os.environ["SPARSEBEAM_REAL_DATA"])


def _looped(rng, samples):
    samples = np.resize(np.roll(samples, rng.integers(len(samples))), SECONDS * RATE_HZ)
    return samples / samples.std()


def speech(rng):
    """The Kinect's talker, at another speed and time, and backwards in half of the draws."""
    samples = soundfile.read(data_folder() / "kinect-linear4/U1001_1M_16k_b16_c1.wav")[0]
    return _looped(rng, resample_poly(samples[:: rng.choice([1, -1])], rng.integers(16, 26), 20))


def espeak(rng):
    """Words without a pause, from the program espeak-ng."""
    voice = f"en+{rng.choice(['m1', 'm3', 'm7', 'f1', 'f2', 'f4'])}"
    words = " ".join(rng.choice(_WORDS.split(), 14))
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", str(rng.integers(140, 190)), words]
    samples, rate_hz = soundfile.read(io.BytesIO(subprocess.check_output(command)))
    return _looped(rng, resample_poly(samples, RATE_HZ, rate_hz))


def syllables(rng):
    """Voiced and hissed bursts of 0.1 to 0.3 s with random formants, and gaps between them."""
    pitch_hz, parts = rng.uniform(100, 230), []
    while sum(map(len, parts)) < SECONDS * RATE_HZ:
        count = int(rng.uniform(0.1, 0.3) * RATE_HZ)
        cycles = np.cumsum(pitch_hz * np.linspace(*rng.uniform(0.85, 1.15, 2), count)) / RATE_HZ
        sound = np.diff(cycles // 1, prepend=0) + 0.01 * rng.standard_normal(count)
        sound = sound if rng.random() < 0.8 else 0.05 * rng.standard_normal(count)
        frequency_hz = np.fft.rfftfreq(count, 1 / RATE_HZ)
        formants_hz = rng.uniform([300, 900, 2200], [800, 2200, 3400])[:, None]
        shape = np.sum(1 / formants_hz / (1 + 1j * (frequency_hz - formants_hz) / 100), axis=0)
        parts.append(np.fft.irfft(np.fft.rfft(sound) * shape, count) * np.hanning(count) ** 0.5)
        parts.append(np.zeros(int(rng.exponential(0.12) * RATE_HZ)))
    return _looped(rng, np.concatenate(parts))


VOICES = {"kinect": speech, "syllables": syllables, "espeak": espeak}


def room_responses(size_m, rt60_s, source_m, mics_m):
    """(samples, M), by Allen and Berkley's images and Sabine's absorption, for 0.6 of the RT60."""
    absorption = 0.161 / (2 * np.sum(1 / size_m) * rt60_s)
    reach_m, axes = 0.6 * rt60_s * SPEED_M_S, []
    for length_m, at_m in zip(size_m, source_m, strict=True):
        walls = np.arange(-int(reach_m / length_m) - 1, int(reach_m / length_m) + 2)
        axes.append((walls * length_m + np.where(walls % 2, length_m - at_m, at_m), abs(walls)))
    gains = (1 - absorption) ** (sum(np.ix_(*(walls for _, walls in axes))) / 2)
    count, responses = int(0.6 * rt60_s * RATE_HZ) * _FINER, []
    for mic_m in mics_m:
        squares = ((images_m - at_m) ** 2 for (images_m, _), at_m in zip(axes, mic_m, strict=True))
        paths_m = np.sqrt(sum(np.ix_(*squares))).ravel()
        taps = np.rint(paths_m * (RATE_HZ * _FINER / SPEED_M_S)).astype(int)
        responses.append(np.bincount(taps, gains.ravel() / paths_m, count)[:count])
    responses = resample_poly(np.transpose(responses), 1, _FINER) * _FINER
    # Images that all have one sign pile up at 0 Hz.
    return responses - fftconvolve(responses, np.hanning(321)[:, None] / 160, "same", axes=0)


def fan(rng):
    """A steady noise that falls by 3 dB in an octave, 0 to 10 dB below a voice."""
    spectrum = np.fft.rfft(rng.standard_normal(SECONDS * RATE_HZ))
    pink = np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 200 * SECONDS))
    return _looped(rng, pink) * 10 ** rng.uniform(-0.5, 0)


def level_db(samples):
    frequency_hz, density = periodogram(samples, RATE_HZ)
    return 10 * np.log10(density[np.digitize(frequency_hz, RANGE_HZ) == 1].sum() / SECONDS)


def simulated(seed, count, voice=speech, last=None):
    """A ring or a line of 4 to 8, in a room with an RT60 of 0.2 to 0.8 s, at 30 dB SNR.

    The `last` source may have another signal than a voice.
    """
    rng = np.random.default_rng([seed, count, 1])
    n_mics, is_line = rng.choice([4, 6, 8]), rng.random() < 0.3
    mics_m = line(n_mics, 0.04) if is_line else ring(n_mics, rng.uniform(0.035, 0.06))
    mics_m = mics_m - mics_m.mean(axis=0)
    size_m, rt60_s = rng.uniform([5, 4.5, 2.6], [8, 6, 3.4]), rng.uniform(0.2, 0.8)
    centre_m = np.r_[size_m[:2] / 2 + rng.uniform(-0.4, 0.4, 2), 1.2]
    slots_deg = np.array([45, 90, 135]) if is_line else rng.uniform(0, 360) + np.arange(0, 360, 60)
    turns = np.radians(rng.choice(slots_deg, count, replace=False) + rng.uniform(-6, 6, count))
    rises = np.radians(rng.uniform(0, 8 if is_line else 30, count))
    sights = np.c_[np.cos(turns) * np.cos(rises), np.sin(turns) * np.cos(rises), np.sin(rises)]
    samples, levels_db, signals = 0, [], [voice] * (count - 1) + [last or voice]
    for offset_m, make in zip(sights * rng.uniform(1, 1.7, (count, 1)), signals, strict=True):
        signal = make(rng)
        levels_db.append(level_db(signal / np.linalg.norm(offset_m)))
        responses = room_responses(size_m, rt60_s, centre_m + offset_m, centre_m + mics_m)
        samples = samples + fftconvolve(signal[:, None], responses, axes=0)[: SECONDS * RATE_HZ]
    samples = samples + samples.std() / 30 * rng.standard_normal(samples.shape)
    if is_line:  # it hears only the angle from its axis
        turns, rises = np.arccos(sights[:, 0]), 0 * rises
    return Scene(samples, mics_m, np.degrees(turns) % 360, np.degrees(rises), np.array(levels_db))


def _geometry(name):
    return np.loadtxt(data_folder() / name / "mics.csv", delimiter=",", skiprows=1)[:, -3:]


@cache
def r3vival_responses():
    """By azimuth; the files count clockwise."""
    paths = sorted((data_folder() / "r3vival-room-7mic").glob("*.wav"))
    return {
        -int(re.search(r"_S(\d+)", path.name)[1]) % 360: resample_poly(
            soundfile.read(path)[0], 1, 3
        )
        for path in paths
    }


def r3vival(seed, count, voice=speech):
    """Through measured room responses, with the microphones as unequal as they are."""
    rng, responses = np.random.default_rng([seed, count]), r3vival_responses()
    azimuths_deg = rng.choice(list(responses), count, replace=False)
    samples = sum(fftconvolve(voice(rng)[:, None], responses[a], axes=0) for a in azimuths_deg)
    return Scene(samples, _geometry("r3vival-room-7mic"), azimuths_deg, np.full(count, 3.0))


def respeaker(path):
    angles_deg = np.array(re.findall(r"a(\d+)e(\d+)_", path.name), float)
    return Scene(soundfile.read(path)[0], _geometry("respeaker-4mic-speech"), *angles_deg.T)
