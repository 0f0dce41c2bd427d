"""One source before a random array, with nothing but the geometry: python -m benchmarks.no_config

Pure delays; none of the product's steering code. docs/choices.md says how it scores.
Seeds below 1000 are for tuning, and are never reported.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import logging
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import click
import numpy as np

from benchmarks.field_scenes import board
from sparsebeam_cli import localize
from tests.truth import SPEED_M_S, delayed, line, ring, spiral

FOUND_DEG, FOUND_DB = 4.0, 4.0


class Take(NamedTuple):
    shape: str
    sound: str
    mics_m: np.ndarray
    source_m: np.ndarray
    rate_hz: int
    samples: np.ndarray  # the source has the power 1 at the array's centroid, the origin


def log_uniform(rng, lower, upper):
    return float(np.exp(rng.uniform(np.log(lower), np.log(upper))))


def random_take(seed, mismatch=1.0):
    rng = np.random.default_rng(seed)
    shape, size_m = str(rng.choice(["board", "ring", "line", "spiral"])), log_uniform(rng, 0.1, 3)
    side, count = rng.choice([3, 4, 6]), rng.choice([4, 6, 8, 16])
    mics_m = {
        "board": board(side, size_m / (side - 1)),
        "ring": ring(count, size_m / 2),
        "line": line(count, size_m / (count - 1)),
        "spiral": spiral(rng.choice([16, 32, 64]), size_m),
    }[shape]
    mics_m = mics_m - mics_m.mean(axis=0)
    off_axis = np.arccos(rng.uniform(np.cos(np.radians(75 if shape == "ring" else 60)), 1))
    turn = rng.uniform(0, 2 * np.pi)
    sight = np.r_[np.sin(off_axis) * np.array([np.cos(turn), np.sin(turn)]), np.cos(off_axis)]
    source_m = log_uniform(rng, 0.4, 20) * sight

    # A narrow sound is drawn where it has one answer: below a regular array's grating lobes.
    rate_hz = int(rng.choice([16000, 16000, 48000]))
    spacing_m = np.median(np.sort(np.linalg.norm(mics_m[:, None] - mics_m, axis=2))[:, 1])
    highest_hz = min(SPEED_M_S / spacing_m * (2 if shape == "spiral" else 0.5), 0.35 * rate_hz)
    centre_hz = log_uniform(rng, min(SPEED_M_S / size_m / 2, highest_hz / 2), highest_hz)
    sound = str(rng.choice(["tone", "harmonics", "third octave", "octave", "pink", "white"]))
    frequency_hz = np.fft.rfftfreq(rate_hz, 1 / rate_hz)
    octaves = abs(np.log2(frequency_hz.clip(min=1e-3) / centre_hz))
    order = frequency_hz / round(centre_hz)
    amplitudes = {
        "tone": order == 1,
        "harmonics": np.isin(order, range(1, 6)) / order.clip(min=1),
        "third octave": octaves < 1 / 6,
        "octave": octaves < 1 / 2,
        "pink": (frequency_hz >= 50) / np.sqrt(frequency_hz.clip(min=1)),
        "white": frequency_hz > 0,
    }[sound]
    signal = np.fft.irfft(amplitudes * np.exp(2j * np.pi * rng.random(len(order))))
    true_m = mics_m + rng.normal(0, mismatch * size_m / 1000, mics_m.shape)
    distances_m = np.linalg.norm(true_m - source_m, axis=1)
    gains_db = rng.normal(0, mismatch * 0.5, len(mics_m))
    gains = np.linalg.norm(source_m) / distances_m * 10 ** (gains_db / 20)
    samples = delayed(signal / signal.std(), distances_m / SPEED_M_S, rate_hz) * gains
    samples += 10 ** (-rng.uniform(10, 40) / 20) * rng.standard_normal(samples.shape)
    return Take(shape, sound, mics_m, source_m, rate_hz, samples)


def errors_deg(rows, mics_m, source_m):
    """Between each row's line of sight and the source's. A line tells only the angle to itself."""
    if "angle_deg" in rows.dtype.names:
        sights = np.outer(np.sin(np.radians(rows["angle_deg"])), [1, 0, 0])
    elif "azimuth_deg" in rows.dtype.names:
        turn, rise = np.radians([rows["azimuth_deg"], rows["elevation_deg"]])
        sights = np.c_[np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)]
    else:
        sights = np.c_[rows["x_m"], rows["y_m"], rows["z_m"]]
        sights /= np.linalg.norm(sights, axis=1, keepdims=True)
    truth = source_m / np.linalg.norm(source_m)
    if not mics_m[:, 1:].any():
        return np.degrees(abs(np.arcsin(sights[:, 0]) - np.arcsin(truth[0])))
    return np.degrees(np.arccos((sights @ truth).clip(-1, 1)))


def score(seed, mismatch=1.0):
    """The take's groups, its counts, and a line on it."""
    take, started_s = random_take(seed, mismatch), time.process_time()
    config = {"input": {"sample_rate_hz": take.rate_hz}, "array": {"positions": take.mics_m}}
    result = localize(take.samples, config, jobs=1)
    seconds, rows = time.process_time() - started_s, result.sources
    apart_deg = errors_deg(rows, take.mics_m, take.source_m)
    error_db = 10 * np.log10(rows["power"][apart_deg <= FOUND_DEG].sum() + 1e-30)
    first_deg = apart_deg[rows["power"].argmax()] if len(rows) else np.inf
    counts = Counter(
        takes=1,
        right=int(first_deg <= FOUND_DEG and abs(error_db) <= FOUND_DB),
        others=int((apart_deg > FOUND_DEG).any()),
        warned=int(bool(result.warnings)),
        seconds=seconds,
    )
    text = (
        f"{seed}: {take.shape} of {len(take.mics_m)}, {np.ptp(take.mics_m[:, 0]):.2f} m, "
        f"{take.sound} from {take.source_m.round(2)} m at {take.rate_hz} Hz: {len(rows)} rows, "
        f"{first_deg:.1f} degrees, {error_db:.1f} dB, {seconds:.1f} s {result.warnings}"
    )
    return ["all", take.shape, take.sound], counts, text


@click.command()
@click.option("--seeds", default=200, show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--mismatch", default=1.0, help="A factor on the errors of gain and position.")
@click.option("--jobs", type=int, help="Cores to use.  [default: all]")
@click.option("--detail", is_flag=True, help="Also describe each take that is wrong or warned of.")
def main(seeds, first_seed, mismatch, jobs, detail):
    logging.disable()
    totals, draws = defaultdict(Counter), range(first_seed, first_seed + seeds)
    with ProcessPoolExecutor(jobs) as pool:
        for groups, counts, text in pool.map(partial(score, mismatch=mismatch), draws):
            for group in groups:
                totals[group].update(counts)
            if detail and (counts["warned"] or counts["others"] or not counts["right"]):
                print(text, flush=True)
    print("| Takes | Count | Right | With a row elsewhere | With a warning | Seconds a take |")
    print("|---" * 6 + "|")
    for group, counts in sorted(totals.items()):
        cells = [counts[key] for key in ("takes", "right", "others", "warned")]
        print(f"| {group} | {' | '.join(map(str, cells))} | {counts['seconds'] / cells[0]:.1f} |")


if __name__ == "__main__":
    main()
