"""From recordings on disk to third-octave cbf maps: whole processes, ours and Acoular's."""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import soundfile

from benchmarks.timing import Comparison, run
from tests.truth import SPEED_M_S, delayed, spiral

RATE_HZ = 51200
MICS_M = spiral()
SPAN_M = {"start": -0.5, "stop": 0.5, "step": 0.025}


def write_recording(path, duration_s, seed=0):
    """Two noise sources 1 m from the array; the same two seconds, over and over."""
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, 0.01, (2 * RATE_HZ, len(MICS_M)))
    for rms in (0.1, 0.05):
        distance_m = np.linalg.norm(MICS_M - [*rng.uniform(-0.4, 0.4, 2), 1], axis=1)
        signal = rng.normal(0, rms, len(samples))
        samples += delayed(signal, distance_m / SPEED_M_S, RATE_HZ) / distance_m
    starts = range(0, duration_s * RATE_HZ, len(samples))
    if path.suffix == ".wav":
        with soundfile.SoundFile(path, "w", RATE_HZ, len(MICS_M), "PCM_24") as file:
            for _ in starts:
                file.write(samples)
        return
    with h5py.File(path, "w") as file:
        shape = (duration_s * RATE_HZ, len(MICS_M))
        dataset = file.create_dataset("time_data", shape, "f4", chunks=(256, len(MICS_M)))
        dataset.attrs["sample_freq"] = float(RATE_HZ)
        for start in starts:
            dataset[start : start + len(samples)] = samples


def ours(folder, inputs, band_numbers, repeats=3):
    """The best of some runs, and the maps (files, bands, points)."""
    lowest_hz, highest_hz = (10 ** (band_numbers[at] / 10) for at in (0, -1))
    config = {
        "array": {"positions": MICS_M.tolist()},
        "grid": {"kind": "positions", "x_m": SPAN_M, "y_m": SPAN_M, "z_m": 1},
        "spectrum": {"range_hz": [0.95 * lowest_hz, 1.05 * highest_hz], "bands": "third-octave"},
        "method": {"name": "cbf"},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    runs = []
    for repeat in range(repeats):
        out = folder / (f"results-{repeat}" if len(inputs) > 1 else "result.h5")
        command = ("-m", "sparsebeam_cli", "localize", *inputs, "-c", folder / "config.yaml")
        runs.append(run(*command, "-o", out))
    maps = []
    for path in sorted(out.glob("*.h5")) if out.is_dir() else [out]:
        with h5py.File(path) as result:
            maps.append(result["power"][0].reshape(len(band_numbers), -1))
    return *min(runs), np.array(maps)


def acoulars(folder, inputs, band_numbers):
    settings = {
        "inputs": list(map(str, inputs)),
        "centres_hz": [10 ** (number / 10) for number in band_numbers],
        "mics_m": MICS_M.tolist(),
        "output": str(folder / "acoular.npy"),
    }
    (folder / "acoular.json").write_text(json.dumps(settings))
    # Acoular spreads its numba loops over the cores only if the BLAS has one thread.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    environment["PYTHONWARNINGS"] = "ignore"  # about the files that it leaves open
    script = Path(__file__).with_name("acoular_bands.py")
    return *run(script, folder / "acoular.json", environment=environment), np.load(
        settings["output"]
    )


def compare(job, suffix, n_files, duration_s, band_numbers):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = [folder / f"take-{seed:02}{suffix}" for seed in range(n_files)]
        for seed, path in enumerate(inputs):
            write_recording(path, duration_s, seed)
        write_recording(folder / "short.h5", 2)
        acoulars(folder, [folder / "short.h5"], band_numbers)  # fills its compile cache
        ours_s, ours_mb, maps = ours(folder, inputs, band_numbers)
        peer_s, peer_mb, peer_maps = acoulars(folder, inputs, band_numbers)
    # Acoular's Hann window is the symmetric one, so the two cannot agree to the last digit.
    difference = (abs(maps - peer_maps).max(axis=2) / peer_maps.max(axis=2)).max()
    if difference > 0.01:
        raise AssertionError(f"The maps differ by {difference:.2g} of their peak.")
    agreement = (
        f"maps within {difference:.1e} of the peak; {ours_mb:.0f} MB against {peer_mb:.0f} MB"
    )
    return Comparison(job, "Acoular", ours_s, peer_s, agreement)


ONE_TO_EIGHT_KHZ = range(30, 40)
JOBS = {
    "long-hdf5": partial(
        compare, "64 channels x 60 s, HDF5, to 10 cbf bands", ".h5", 1, 60, ONE_TO_EIGHT_KHZ
    ),
    "long-wav": partial(
        compare, "64 channels x 60 s, 24-bit WAV, to 10 cbf bands", ".wav", 1, 60, ONE_TO_EIGHT_KHZ
    ),
    "many-files": partial(
        compare, "50 files of 64 channels x 2 s, 3 cbf bands", ".h5", 50, 2, range(33, 36)
    ),
}


def growth():
    """Our time and memory for one minute and for ten."""
    for duration_s in (60, 600):
        with tempfile.TemporaryDirectory() as name:
            path = Path(name) / "take.h5"
            write_recording(path, duration_s)
            seconds, megabytes, _ = ours(path.parent, [path], ONE_TO_EIGHT_KHZ, repeats=1)
        print(f"64 channels x {duration_s} s: {seconds:.2f} s, {megabytes:.0f} MB")
