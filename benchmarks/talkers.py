"""Talkers in rooms, measured and simulated: python -m benchmarks.talkers

The measured sets are read from the folder that SPARSEBEAM_REAL_DATA names.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import logging
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import click
import numpy as np
import soundfile
from scipy.signal import fftconvolve, resample_poly

from benchmarks.field_scenes import span
from sparsebeam_cli import localize
from tests.truth import line, ring

RATE_HZ, SECONDS, FOUND_DEG = 16000, 4, 10
CIRCLE = {"azimuth_deg": span(0, 358, 2)}


def data_folder():
    return Path(os.environ["SPARSEBEAM_REAL_DATA"])


def speech(rng):
    """The Kinect's talker, at another speed and time."""
    samples = soundfile.read(data_folder() / "kinect-linear4/U1001_1M_16k_b16_c1.wav")[0]
    samples = resample_poly(samples[:: rng.choice([1, -1])], rng.integers(16, 26), 20)
    samples = np.resize(np.roll(samples, rng.integers(len(samples))), SECONDS * RATE_HZ)
    return samples / samples.std()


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


def r3vival(seed, count):
    """Speech through measured room responses, with the microphones as unequal as they are."""
    rng, responses = np.random.default_rng([seed, count]), r3vival_responses()
    azimuths_deg = rng.choice(list(responses), count, replace=False)
    samples = sum(fftconvolve(speech(rng)[:, None], responses[a], axes=0) for a in azimuths_deg)
    return samples, str(data_folder() / "r3vival-room-7mic/mics.csv"), CIRCLE, azimuths_deg


def simulated(seed, count):
    """A ring or a line of 4 to 8, in a room with an RT60 of 0.2 to 0.8 s."""
    import pyroomacoustics as pra

    rng = np.random.default_rng([seed, count, 1])
    n_mics, is_line = rng.choice([4, 6, 8]), rng.random() < 0.3
    mics_m = line(n_mics, 0.04) if is_line else ring(n_mics, rng.uniform(0.035, 0.06))
    size_m = rng.uniform([5, 4.5, 2.6], [8, 6, 3.4])
    centre_m = np.r_[size_m[:2] / 2 + rng.uniform(-0.4, 0.4, 2), 1.2]
    absorption = pra.inverse_sabine(rng.uniform(0.2, 0.8), size_m)[0]
    room = pra.ShoeBox(size_m, fs=RATE_HZ, materials=pra.Material(absorption), max_order=12)
    room.add_microphone_array((mics_m - mics_m.mean(axis=0) + centre_m).T)
    slots_deg = np.array([45, 90, 135]) if is_line else rng.uniform(0, 360) + np.arange(0, 360, 60)
    azimuths_deg = (rng.choice(slots_deg, count, replace=False) + rng.uniform(-6, 6, count)) % 360
    for turn in np.radians(azimuths_deg):
        offset_m = np.r_[rng.uniform(1, 1.7) * np.array([np.cos(turn), np.sin(turn)]), 0.15]
        room.add_source(centre_m + offset_m, signal=speech(rng))
    room.simulate()
    samples = room.mic_array.signals.T
    samples = samples + samples.std() / 30 * rng.standard_normal(samples.shape)
    grid = {"azimuth_deg": span(0, 180, 2)} if is_line else CIRCLE
    return samples, mics_m.tolist(), grid, azimuths_deg


def respeaker(path):
    azimuths_deg = np.array(re.findall(r"a(\d+)e\d+_", path.name), float)
    return soundfile.read(path)[0], str(path.parents[1] / "mics.csv"), CIRCLE, azimuths_deg


def score(make, method="bbf", range_hz=(500, 4000)):
    samples, positions, grid, truth_deg = make()
    config = {
        "input": {"sample_rate_hz": RATE_HZ},
        "array": {"positions": positions},
        "grid": grid,
        "spectrum": {"block_size": 512, "range_hz": list(range_hz), "bands": "total"},
        "method": {"name": method},
    }
    rows = localize(samples, config, jobs=1).sources
    apart_deg = abs((rows["azimuth_deg"][:, None] - truth_deg + 180) % 360 - 180)
    nearest_deg = apart_deg.min(axis=0, initial=180)
    found = np.flatnonzero(nearest_deg <= FOUND_DEG)
    errors_deg = [rows["azimuth_error_deg"][apart_deg[:, talker].argmin()] for talker in found]
    return Counter(
        talkers=len(truth_deg),
        missed=len(truth_deg) - len(found),
        false=len(rows) - len(found),
        held=int(np.sum(nearest_deg[found] <= 1.96 * np.array(errors_deg))),
    ), nearest_deg[found].max(initial=0)


@click.command()
@click.option("--seeds", default=40, show_default=True, help="Draws for each number of talkers.")
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--method", default="bbf", show_default=True)
def main(seeds, first_seed, method):
    logging.disable()
    draws = range(first_seed, first_seed + seeds)
    sets = {
        f"{make.__name__}, {count}": [partial(make, seed, count) for seed in draws]
        for make in (r3vival, simulated)
        for count in (1, 2, 3)
    }
    takes = sorted((data_folder() / "respeaker-4mic-speech").glob("*/*.wav"))
    sets["respeaker"] = [partial(respeaker, path) for path in takes]
    print("| Set | Talkers | Missed | False rows | In its interval | Largest error, degrees |")
    print("|---" * 6 + "|")
    with ProcessPoolExecutor() as pool:
        for name, makers in sets.items():
            counts, worst_deg = zip(*pool.map(partial(score, method=method), makers), strict=True)
            total = sum(counts, Counter())
            cells = [total[key] for key in ("talkers", "missed", "false", "held")]
            print(f"| {name} | {' | '.join(map(str, cells))} | {max(worst_deg):.1f} |")


if __name__ == "__main__":
    main()
