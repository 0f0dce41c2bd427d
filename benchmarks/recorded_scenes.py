"""The source table of random recordings, made by pure delays: false rows, misses and levels.

python -m benchmarks.recorded_scenes [SCENES [METHOD...]]
"""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

from sparsebeam_cli import localize
from tests.truth import SPEED_M_S, delayed, line, ring, spiral

BLOCK, SAMPLES = 1024, 24 * 1024
OWED_RANGE = 10 ** (-15 / 10)  # a source is owed a row if it is this near the map's strongest,
OWED_SNR, OWED_OVERLAP = 10, 0.5  # this far above the noise of a beam, and outside others' beams
SAME_OVERLAP = 0.8


def span(start, stop, step):
    return {"start": start, "stop": stop, "step": step}


class Scene(NamedTuple):
    title: str
    config: dict
    recording: np.ndarray
    places: list[dict]
    bin_powers: np.ndarray  # (K, all bins), at the centroid
    noise_power: float  # in one bin


def layout(rng):
    """Microphones, a grid, and the range of each coordinate in which sources stand."""
    kind = rng.choice(["plane", "plane", "line", "circle", "sphere"])
    if kind == "plane":
        mics_m = spiral(rng.choice([16, 32, 64]), rng.choice([0.5, 1.0]))
        grid = {"x_m": span(-0.5, 0.5, 0.05), "y_m": span(-0.5, 0.5, 0.05), "z_m": 1.0}
        return kind, mics_m, grid, {"x_m": (-0.45, 0.45), "y_m": (-0.45, 0.45)}
    if kind == "line":
        mics_m = line(rng.choice([4, 8, 16, 32]), 0.04)
        return kind, mics_m, {"angle_deg": span(-90, 90, 1)}, {"angle_deg": (-60, 60)}
    if kind == "circle":
        mics_m = ring(*[(4, 0.03), (6, 0.04), (8, 0.05), (16, 0.1), (24, 0.15)][rng.integers(5)])
        return kind, mics_m, {"azimuth_deg": span(0, 358, 2)}, {"azimuth_deg": (0, 360)}
    mics_m = rng.standard_normal((rng.choice([12, 32]), 3))
    mics_m *= 0.1 / np.linalg.norm(mics_m, axis=1, keepdims=True)
    grid = {"azimuth_deg": span(0, 350, 10), "elevation_deg": span(-90, 90, 10)}
    return kind, mics_m, grid, {"azimuth_deg": (0, 360), "elevation_deg": (-90, 90)}


def travel(mics_m, place):
    """Gains and delays against the centroid."""
    mics_m, centroid_m = mics_m - mics_m.mean(axis=0), mics_m.mean(axis=0)
    if "x_m" in place:
        source_m = np.array([place["x_m"], place["y_m"], 1]) - centroid_m
        ranges_m, range_m = np.linalg.norm(mics_m - source_m, axis=1), np.linalg.norm(source_m)
        return range_m / ranges_m, (ranges_m - range_m) / SPEED_M_S
    azimuth = np.radians(
        place["azimuth_deg"] if "azimuth_deg" in place else 90 - place["angle_deg"]
    )
    elevation = np.radians(place.get("elevation_deg", 0))
    towards = np.r_[np.cos(elevation) * np.r_[np.cos(azimuth), np.sin(azimuth)], np.sin(elevation)]
    return np.ones(len(mics_m)), -mics_m @ towards / SPEED_M_S


def overlap(mics_m, one, other, frequency_hz):
    """The squared correlation of two places' wavefronts."""
    a, b = (
        gains * np.exp(-2j * np.pi * frequency_hz * delays_s) / np.linalg.norm(gains)
        for gains, delays_s in (travel(mics_m, one), travel(mics_m, other))
    )
    return abs(np.vdot(a, b)) ** 2


def scene(seed):
    rng = np.random.default_rng(seed)
    kind, mics_m, grid, room = layout(rng)
    rate_hz = rng.choice([16000, 44100, 48000, 51200])
    centre_hz = rng.choice([250, 500, 1000, 2000] if np.ptp(mics_m) > 0.4 else [1000, 2000])
    frequency_hz = np.fft.rfftfreq(SAMPLES, 1 / rate_hz)
    near_hz = centre_hz * rng.uniform(0.8, 1.25)
    shape = rng.choice(["bin", "bins", "third-octave", "octave", "octave", "total", "total"])
    spectrum = {
        "bin": {"frequencies_hz": [near_hz]},
        "bins": {"range_hz": [near_hz - 4 * rate_hz / BLOCK, near_hz + 4 * rate_hz / BLOCK]},
        "total": {"range_hz": [centre_hz / 2.5, centre_hz * 2.0], "bands": "total"},
        "octave": {"frequencies_hz": [float(centre_hz)], "bands": "octave"},
        "third-octave": {"frequencies_hz": [max(near_hz, 500)], "bands": "third-octave"},
    }[shape]
    places, signals, sounds = [], [], []
    for level_db in np.r_[0, rng.uniform(-12, 0, rng.choice([0, 0, 1, 2]))][: len(mics_m) // 2]:
        sounds.append(str(rng.choice(["tone", "narrow", "white"])))
        lines = np.exp(2j * np.pi * rng.random(len(frequency_hz)))
        apart_hz = abs(frequency_hz - near_hz * (rng.uniform(0.9, 1.1) if places else 1))
        if sounds[-1] != "white":
            lines *= apart_hz <= (apart_hz.min() if sounds[-1] == "tone" else near_hz / 5)
        signal = np.fft.irfft(lines)
        signals.append(signal / signal.std() * 10 ** (level_db / 20))
        places.append({name: rng.uniform(*ends) for name, ends in room.items()})
    paths = [travel(mics_m, place) for place in places]
    recording = sum(g * delayed(s, d, rate_hz) for s, (g, d) in zip(signals, paths, strict=True))
    snr_db = rng.choice([0, 10, 20, 35, 50, np.inf])
    recording += 10 ** (-snr_db / 20) * rng.standard_normal(recording.shape)
    if quantised := rng.random() < 0.3:
        recording = np.round(recording * 2**11) / 2**11  # 16 bits, with 24 dB of headroom
    if mismatched := rng.random() < 0.3:
        recording *= 10 ** (rng.normal(0, 0.5, len(mics_m)) / 20)
    window = np.hanning(BLOCK + 1)[:-1]
    blocks = np.lib.stride_tricks.sliding_window_view(signals, BLOCK, axis=1)[:, :: BLOCK // 2]
    powers = 2 * np.mean(abs(np.fft.rfft(blocks * window)) ** 2, axis=1) / (BLOCK * window @ window)
    config = {
        "input": {"sample_rate_hz": int(rate_hz)},
        "array": {"positions": mics_m.tolist()},
        "grid": grid,
        "spectrum": spectrum,
    }
    title = f"{kind} {len(mics_m)}, {rate_hz} Hz, {shape} {near_hz:.0f}, {sounds}, {snr_db} dB"
    title += ", mismatched" * mismatched
    noise_power = (10 ** (-snr_db / 10) + quantised * 2.0**-22 / 12 + 1e-10) * 2 / BLOCK
    return Scene(title, config, recording, places, powers, noise_power)


def judge(scene, lower_hz, upper_hz, rows):
    """One map's counts, and the level errors of its owed sources. Rows are (place, power)."""
    mics_m = np.array(scene.config["array"]["positions"])
    width_hz = scene.config["input"]["sample_rate_hz"] / BLOCK
    bins_hz = np.arange(scene.bin_powers.shape[1]) * width_hz
    inside_hz = np.minimum(bins_hz + width_hz / 2, upper_hz)
    shares = (inside_hz - np.maximum(bins_hz - width_hz / 2, lower_hz)).clip(min=0) / width_hz
    powers = scene.bin_powers @ shares
    pitches_hz = scene.bin_powers @ (shares * bins_hz) / powers
    # What only leaks in from other bins is heard at a wrong frequency, and so at a wrong place.
    beside = abs(bins_hz - (lower_hz + upper_hz) / 2) < (upper_hz - lower_hz) / 2 + 6 * width_hz
    leaks = powers < 0.1 * scene.bin_powers[:, beside].max(axis=1)
    noise_power = scene.noise_power * shares.sum() / len(mics_m)
    counts, errors_db, left = Counter(maps=1), [], list(rows)
    for source in np.argsort(-powers):
        place, pitch_hz = scene.places[source], pitches_hz[source]
        rivals = [p for p, power in zip(scene.places, powers, strict=True) if power > noise_power]
        alone = sum(overlap(mics_m, place, p, pitch_hz) > OWED_OVERLAP for p in rivals) == 1
        owed = powers[source] > max(OWED_RANGE * powers.max(), OWED_SNR * noise_power)
        owed = owed and alone and not leaks[source]
        least = SAME_OVERLAP if owed else 0 if leaks[source] else 0.3
        found = next((r for r in left if overlap(mics_m, place, r[0], pitch_hz) > least), None)
        counts.update(owed=int(owed), missed=int(owed and not found))
        if found:
            left.remove(found)
            errors_db += [10 * np.log10(found[1] / powers[source])] if owed else []
    counts.update(false=len(left), off=sum(abs(error) > 1 for error in errors_db))
    return counts, errors_db


def score(scene, name):
    result = localize(scene.recording, scene.config | {"method": {"name": name}}, jobs=1)
    width_hz = scene.config["input"]["sample_rate_hz"] / BLOCK
    edges_hz = result.band_edges_hz
    if edges_hz is None:
        edges_hz = result.frequency_hz[:, None] + [-width_hz / 2, width_hz / 2]
    counts, errors_db = Counter(), []
    for frequency_hz, edges in zip(result.frequency_hz, edges_hz, strict=True):
        rows = result.sources[result.sources["frequency_hz"] == frequency_hz]
        rows = [({axis: row[axis] for axis in scene.places[0]}, row["power"]) for row in rows]
        own_counts, own_errors_db = judge(scene, *edges, rows)
        counts.update(own_counts)
        errors_db += own_errors_db
    return counts, errors_db


def main(count=100, *names):
    for name in names or ("ibf", "bbf", "cbf"):
        scores = [score(scene(seed), name) for seed in range(int(count))]
        counts = sum((counts for counts, _ in scores), Counter())
        median_db = np.median(np.abs([error for _, errors in scores for error in errors]))
        print(
            f"{name}: {counts['maps']} maps, {counts['false']} false rows; of {counts['owed']} "
            f"sources {counts['missed']} missed, {counts['off']} over 1 dB off, "
            f"median {median_db:.2f} dB"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
