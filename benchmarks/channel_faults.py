"""How often the channel checks find a fault, and how often they harm or blame a sound channel.

    python -m benchmarks.channel_faults [FIRST_SEED [SCENES]]

The constants were set on seeds below 110,000. Each scene is judged clean and with one fault.
"""

import re
import sys
from collections import Counter, defaultdict

import numpy as np

from benchmarks.channel_scenes import CONDITIONS, FAULTS, RATE_HZ, SIGNALS, random_scene, with_fault
from sparsebeam_cli.config.loading import load_config
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.measurement import open_measurement
from sparsebeam_cli.pipeline.repairing import repaired, repairs_of

WORDS = {
    "gain": "dB off",
    "inverted": "inverted",
    "swapped": "swapped|channel order",
    "skewed": "skewed",
    "deaf": "none of the sound|dead",
    "dropout": "silent|jumps? in level",
    "shuffled": "channel order",
}


def judged(mics_m, samples, rate_hz=RATE_HZ):
    """The warnings, each channel's factor (0 if left out), and its position and its skew."""
    keys = {"input": {"sample_rate_hz": rate_hz}, "array": {"positions": mics_m.tolist()}}
    with open_measurement(InputRef("scene", samples=samples), load_config(keys).config) as opened:
        after = repaired(opened, repairs_of(opened))
    late_s = np.zeros(len(mics_m)) if after.late_s is None else after.late_s
    return after.warnings, after.calibration * after.check.alive, np.c_[after.positions_m, late_s]


def outcome(mics_m, samples, fault=None, channels=(), factor=1.0):
    """One of "wrong" (a harmful change), "repaired", "named", "other warning" and "silent"."""
    warnings, factors, places = judged(mics_m, samples)
    moved = set(np.flatnonzero((places[:, :3] != mics_m).any(axis=1)).tolist())
    changed = moved | set(np.flatnonzero((factors != 1) | (places[:, 3] != 0)).tolist())
    scaled = factors[(factors != 0) & (factors != 1)] / factor
    # Mismatch is levelled with the fault, so 3 dB is no error.
    right = ((scaled > 0.7) & (scaled < 1.42)).all() and (
        fault in ("gain", "inverted") or not len(scaled)
    )
    if changed - set(channels) or not right or (moved and fault not in ("swapped", "shuffled")):
        return "wrong", warnings
    if changed and changed == set(channels):
        return "repaired", warnings
    if fault and re.search(WORDS[fault], " ".join(warnings)):
        return "named", warnings
    return ("other warning" if warnings else "silent"), warnings


def trials(seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        condition, signal, fault = (str(rng.choice(each)) for each in (CONDITIONS, SIGNALS, FAULTS))
        mics_m, samples = random_scene(rng, condition, signal)
        scene = seed, condition, signal, len(mics_m)
        yield scene, "clean", *outcome(mics_m, samples)
        faulty, channels, factor = with_fault(rng, samples, fault)
        yield scene, fault, *outcome(mics_m, faulty, fault, channels, factor)


def main(first=110_000, count=2000):
    tally = defaultdict(Counter)
    for (_, condition, signal, n_mics), fault, result, _ in trials(range(first, first + count)):
        tally[fault, "all"][result] += 1
        if signal in ("white", "speech") and condition in ("free", "floor", "room", "several"):
            tally[fault, "broadband, 4" if n_mics == 4 else "broadband, 5 to 64"][result] += 1
    results = ("repaired", "named", "other warning", "silent", "wrong")
    print("| Fault | Scenes | Count |", " | ".join(results), "|")
    for (fault, scenes), counts in sorted(tally.items()):
        cells = " | ".join(str(counts[each]) for each in results)
        print(f"| {fault} | {scenes} | {counts.total()} | {cells} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
