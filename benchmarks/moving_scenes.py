"""Recordings of moving sources by retarded times, with none of the product's code.

Each scene gives its samples in Pa, a config, and the true rows (x, y, level).
"""

from typing import NamedTuple

import numpy as np

SPEED_M_S, RATE_HZ = 343.0, 25_600
_FINE = 16  # times the sample rate, at which a signal is held for linear interpolation
_BEFORE_S = 0.4  # the sources sound this long before the recording starts


class Scene(NamedTuple):
    samples: np.ndarray
    config: dict
    truth: list


def spiral(count, radius_m):
    k = np.arange(count)
    flat = radius_m * np.sqrt((k + 0.5) / count) * np.exp(2.399963j * k)
    flat -= flat.mean()
    return np.c_[flat.real, flat.imag, 0 * k]


def ring(count, radius_m):
    angle = 2 * np.pi * np.arange(count) / count
    return radius_m * np.c_[np.cos(angle), np.sin(angle), 0 * angle]


def pascal(level_db):
    return 2e-5 * 10 ** (level_db / 20)


def band_edges_hz(centre_hz, octaves):
    exact_hz = 10 ** (round(10 * np.log10(centre_hz)) / 10)
    return exact_hz * 10 ** (np.array([-0.15, 0.15]) * octaves)


def noise(rng, seconds, level_db, band_hz, sounding_hz=(100, 10_000)):
    """A function of time: Gaussian noise that has that level within `band_hz`."""
    count = int((seconds + _BEFORE_S) * RATE_HZ) // 512 * 512 + 1024
    frequency_hz = np.fft.rfftfreq(count, 1 / RATE_HZ)
    spectrum = np.fft.rfft(rng.normal(size=count))
    spectrum *= (frequency_hz > sounding_hz[0]) & (frequency_hz < sounding_hz[1])
    inside = (frequency_hz >= band_hz[0]) & (frequency_hz < band_hz[1])
    spectrum *= pascal(level_db) / np.fft.irfft(spectrum * inside).std()
    fine = np.fft.irfft(spectrum, count * _FINE) * _FINE
    time_s = np.arange(len(fine)) / RATE_HZ / _FINE - _BEFORE_S
    return lambda at_s: np.interp(at_s, time_s, fine)


def tone(frequency_hz, level_db, phase_rad=0.0):
    return lambda t: 2**0.5 * pascal(level_db) * np.cos(2 * np.pi * frequency_hz * t + phase_rad)


def heard(signal, path, mics_m, seconds, at_rest_m, pattern=None):
    """(samples, M), of a monopole on `path(t)` whose `signal(t)` is what the origin would hear
    if it stood at `at_rest_m`. `pattern(t, directions)` is a directivity.
    """
    time_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    emitted_s = np.arange(-_BEFORE_S, seconds, 2 / RATE_HZ)
    place_m = path(emitted_s)
    mach = np.gradient(place_m, emitted_s, axis=0) / SPEED_M_S
    channels = []
    for mic_m in mics_m:
        distance_m = np.linalg.norm(mic_m - place_m, axis=1)
        direction = (mic_m - place_m) / distance_m[:, None]
        gain = np.linalg.norm(at_rest_m) / distance_m / (1 - np.sum(mach * direction, 1)) ** 2
        gain *= pattern(emitted_s, direction) if pattern else 1
        retarded_s = np.interp(time_s, emitted_s + distance_m / SPEED_M_S, emitted_s)
        channels.append(signal(retarded_s) * np.interp(retarded_s, emitted_s, gain))
    return np.transpose(channels)


def standing(place_m):
    return lambda t: np.tile(np.array(place_m, float), (len(t), 1))


def circling(place_m, turns):
    """Anticlockwise about the z axis; `turns(t)` is 0 when it is at `place_m`."""

    def path(t):
        flat = complex(*place_m[:2]) * np.exp(2j * np.pi * turns(t))
        return np.c_[flat.real, flat.imag, place_m[2] + 0 * t]

    return path


def pulses(turns, seconds, per_turn=1):
    """5 V for a tenth of each interval, from each whole number of `turns` on."""
    return 5.0 * (turns(np.arange(round(seconds * RATE_HZ)) / RATE_HZ) * per_turn % 1 < 0.1)


def span(start, stop, step):
    return {"start": start, "stop": stop, "step": step}


def _config(mics_m, grid, spectrum, **sections):
    own = {"sample_rate_hz": RATE_HZ, "calibration": 1.0} | sections.pop("input", {})
    array = {"positions": mics_m.tolist(), "reference": [0, 0, 0]}
    return {"input": own, "array": array, "grid": grid, "spectrum": spectrum} | sections


def _with_hiss(rng, samples, snr_db=20):
    return samples + samples.std() * 10 ** (-snr_db / 20) * rng.normal(size=samples.shape)


FAN_GRID = {"x_m": span(-0.4, 0.4, 0.02), "y_m": span(-0.4, 0.4, 0.02), "z_m": 1.0}


def fan(seed, seconds=1.0, wander=0.0, on_a_ring=False, beside_db=None, snr_db=20, signals=None):
    """Sources of 70 and 62 dB on a fan of 0.3 m radius at 1300 rpm, 1 m from 40 microphones."""
    rng, band_hz = np.random.default_rng(seed), band_edges_hz(4000, 1 / 3)
    mics_m = ring(40, 0.45) if on_a_ring else spiral(40, 0.5)
    zero_s, wander_hz = rng.uniform(0, 0.04) * bool(wander), rng.uniform(0.7, 2)

    def turns(t):
        swing_s = wander * np.sin(2 * np.pi * wander_hz * (t - zero_s)) / (2 * np.pi * wander_hz)
        return 1300 / 60 * (t - zero_s + swing_s)

    angles = rng.uniform(0, 2 * np.pi) + np.array([0, rng.uniform(0.9, 2 * np.pi - 0.9)])
    flat_m = np.array([0.3, rng.uniform(0.15, 0.3)]) * np.exp(1j * angles)
    truth = [(each.real, each.imag, db) for each, db in zip(flat_m, (70, 62), strict=True)]
    signals = signals or [noise(rng, seconds, row[2], band_hz) for row in truth]
    samples = sum(
        heard(signal, circling([x, y, 1], turns), mics_m, seconds, [x, y, 1])
        for signal, (x, y, _) in zip(signals, truth, strict=True)
    )
    if beside_db:
        flat_m = rng.uniform(0.33, 0.5) * np.exp(2j * np.pi * rng.random())
        place_m, signal = [flat_m.real, flat_m.imag, 1], noise(rng, seconds, beside_db, band_hz)
        samples += heard(signal, standing(place_m), mics_m, seconds, place_m)
    samples, rotation = _with_hiss(rng, samples, snr_db), {"centre_m": [0, 0, 1], "axis": [0, 0, 1]}
    config = _config(
        mics_m,
        FAN_GRID,
        {"frequencies_hz": [4000], "bands": "third-octave", "block_size": 512},
        motion={"rotation": rotation | ({} if wander else {"rpm": 1300})},
        input={"tacho": {"channel": 40}} if wander else {},
    )
    return Scene(np.c_[samples, pulses(turns, seconds)] if wander else samples, config, truth)


def pass_by(seed, seconds=1.2, snr_db=20, signals=None):
    """Sources of 80, 75 and 70 dB on a vehicle at 80 km/h, 7.5 m from a 2 m array of 48."""
    rng, band_hz, mics_m = np.random.default_rng(seed), band_edges_hz(2000, 1), spiral(48, 1.0)
    x_m = rng.permutation([-1.4, 0, 1.4]) + rng.uniform(-0.3, 0.3, 3)
    truth = list(zip(x_m, rng.uniform(-0.6, 0.6, 3), (80, 75, 70), strict=True))
    signals = signals or [noise(rng, seconds, row[2], band_hz) for row in truth]
    speed_m_s, at_s = 80 / 3.6, seconds / 2

    def driving(x, y):
        return lambda t: np.c_[x + speed_m_s * (t - at_s), y + 0 * t, 7.5 + 0 * t]

    samples = sum(
        heard(signal, driving(x, y), mics_m, seconds, [x, y, 7.5])
        for signal, (x, y, _) in zip(signals, truth, strict=True)
    )
    config = _config(
        mics_m,
        {"x_m": span(-2.5, 2.5, 0.1), "y_m": span(-1, 1, 0.1), "z_m": 7.5},
        {"frequencies_hz": [2000], "bands": "octave", "block_size": 512},
        motion={"velocity_m_s": [speed_m_s, 0, 0], "at_s": at_s},
    )
    return Scene(_with_hiss(rng, samples, snr_db), config, truth)


def run_up(seed, seconds=6.0, orders=(24, 57), frame_s=0.5):
    """Two orders from two places, from 600 to 3000 rpm, in noise from a third.

    The truth is (x, y, a function of the rpm): the first order grows by 10 dB.
    """
    rng, mics_m = np.random.default_rng(seed), spiral(40, 0.5)
    zero = rng.random()

    def turns(t):
        return 10 * t + 20 * t**2 / seconds - zero

    def order(number, level_db):
        def signal(t):
            amplitude = 2**0.5 * pascal(level_db(600 + 2400 * t / seconds))
            return amplitude * np.cos(2 * np.pi * number * turns(t))

        return signal

    levels = [lambda rpm: 62 + (rpm - 600) / 240, lambda rpm: 64 + 0 * rpm]
    places_m = np.c_[rng.uniform(-0.3, 0.3, (3, 2)), np.ones(3)]
    signals = [*map(order, orders, levels), noise(rng, seconds, 60, (100, 10_000))]
    samples = sum(
        heard(signal, standing(place_m), mics_m, seconds, place_m)
        for signal, place_m in zip(signals, places_m, strict=True)
    )
    spectrum = {"orders": list(orders), "frame_s": frame_s}
    config = _config(mics_m, FAN_GRID, spectrum, input={"tacho": {"channel": 40}})
    truth = [(x, y, level) for (x, y, _), level in zip(places_m, levels, strict=False)]
    return Scene(np.c_[_with_hiss(rng, samples), pulses(turns, seconds)], config, truth)


def faint_part(seed, seconds=2.0):
    """50 dB, with an accelerometer, 0.1 m from 70 dB. Its signal is the last channel."""
    rng, band_hz, mics_m = np.random.default_rng(seed), band_edges_hz(4000, 1 / 3), spiral(40, 0.5)
    part = complex(*rng.uniform(-0.2, 0.2, 2))
    flat_m = [part, part + 0.1 * np.exp(2j * np.pi * rng.random())]
    places_m = [[each.real, each.imag, 1] for each in flat_m]
    signals = [noise(rng, seconds, level_db, band_hz) for level_db in (50, 70)]
    samples = sum(
        heard(signal, standing(place_m), mics_m, seconds, place_m)
        for signal, place_m in zip(signals, places_m, strict=True)
    )
    shaking = _with_hiss(rng, 300 * signals[0](np.arange(len(samples)) / RATE_HZ), 30)
    spectrum = {"frequencies_hz": [4000], "bands": "third-octave", "block_size": 512}
    config = _config(mics_m, FAN_GRID, spectrum, input={"reference_channel": 40})
    return Scene(np.c_[_with_hiss(rng, samples), shaking], config, [(part.real, part.imag, 50)])


def errors(rows, truth):
    """For each true source, its distance in metres and its decibels from the nearest row."""
    found = []
    for x_m, y_m, level_db in truth if len(rows) else ():
        apart_m = np.hypot(rows["x_m"] - x_m, rows["y_m"] - y_m)
        found.append((apart_m.min(), rows["level_db"][apart_m.argmin()] - level_db))
    return np.array(found or [(np.inf, np.inf)])
