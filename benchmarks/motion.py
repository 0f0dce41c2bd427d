"""The figures of docs/motion.md. `python -m benchmarks.motion [--seeds 10] [--first-seed 6000]`"""

import argparse
import logging

import numpy as np

from benchmarks import moving_scenes as scenes
from sparsebeam_cli import localize

SCENES = {
    "fan": scenes.fan,
    "fan, tacho, speed wanders by 5 %": lambda seed: scenes.fan(seed, wander=0.05),
    "fan, ring array": lambda seed: scenes.fan(seed, on_a_ring=True),
    "fan, 70 dB stand beside it": lambda seed: scenes.fan(seed, beside_db=70),
    "pass-by": scenes.pass_by,
    "faint part, by its accelerometer": scenes.faint_part,
}


def mapped(scene, *overrides):
    return localize(scene.samples, scene.config, overrides=overrides, jobs=1)


def of_one_map(scene, *overrides):
    """Whether the number of rows is right, and the largest errors in mm and dB."""
    rows = mapped(scene, *overrides).sources
    worst_m, worst_db = abs(scenes.errors(rows, scene.truth)).max(axis=0)
    return len(rows) == len(scene.truth), 1000 * worst_m, worst_db


def of_a_run_up(seed):
    scene = scenes.run_up(seed)
    result, errors = mapped(scene), []
    orders, speeds_rpm = result.datasets["order"].values, result.datasets["rpm"].values
    for order, (x_m, y_m, level_db) in zip(orders, scene.truth, strict=True):
        for rpm in speeds_rpm:
            rows = result.sources[
                (result.sources["order"] == order) & (result.sources["rpm"] == rpm)
            ]
            errors += list(scenes.errors(rows, [(x_m, y_m, level_db(rpm))]))
    worst_m, worst_db = np.abs(errors).max(axis=0)
    return len(result.sources) == len(errors), 1000 * worst_m, worst_db


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=6000)
    asked = parser.parse_args()
    logging.getLogger("sparsebeam").setLevel(logging.ERROR)
    trials = {name: lambda seed, make=make: of_one_map(make(seed)) for name, make in SCENES.items()}
    trials["fan, ring array, sbl"] = lambda seed: of_one_map(
        scenes.fan(seed, on_a_ring=True), "method={name: sbl, broadband: true}"
    )
    trials["run-up, every frame"] = of_a_run_up
    print(
        "| Scene | Right number of rows | Worst place (mm) | Worst level (dB) |\n|---|---|---|---|"
    )
    for name, trial in trials.items():
        seeds = range(asked.first_seed, asked.first_seed + asked.seeds)
        right, mm, db = np.transpose([trial(seed) for seed in seeds])
        print(
            f"| {name} | {right.sum():.0f} of {len(right)} | {mm.max():.1f} | {db.max():.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
