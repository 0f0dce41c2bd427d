"""The source table and the regions under the conditions of real measurements.

python -m benchmarks.field [standard|small|random]

docs/accuracy.md says how it scores. Seeds below 1000 are for tuning, and are never reported.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import logging
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import click
import numpy as np

from benchmarks import field_scenes as scenes
from sparsebeam_cli import localize
from tests.truth import SPEED_M_S

_FOUND_DB, _REGION_DB, _ABOVE_THE_MICROPHONES_DB = 3.0, 2.0, 1.5
_FOUND_DEG = 8.0


def score(scene, method="ibf"):
    """Counts, which add up over scenes."""
    started_s = time.process_time()
    result = localize(scene.samples, scene.config(method), jobs=1)
    counts = Counter(scenes=1, seconds=time.process_time() - started_s)
    layout, rows = scene.layout, result.sources
    if layout.far:
        truth = np.degrees(np.arctan2(layout.places[:, 1:2], layout.places[:, :1]))
        offsets = (rows["azimuth_deg"][:, None, None] - truth + 180) % 360 - 180
        errors, radius = rows["azimuth_error_deg"][:, None], _FOUND_DEG
    else:
        offsets = np.c_[rows["x_m"], rows["y_m"]][:, None] - layout.places[:, :2]
        errors = np.c_[rows["x_error_m"], rows["y_error_m"]]
        # A quarter of a wavelength, and more where the array is smaller than its distance.
        narrowness = max(1, layout.grid["z_m"] / np.ptp(layout.mics_m[:, 0]) / 1.1)
        radius = max(SPEED_M_S / np.mean(layout.range_hz) / 4 * narrowness, 0.0375)
    apart = np.linalg.norm(offsets, axis=2)
    unclaimed = set(range(len(rows)))
    for source, power in enumerate(scene.powers):
        counts["sources"] += 1
        with np.errstate(divide="ignore"):
            region_db = 10 * np.log10(result.regions[f"r{source}"].item() / power)
        counts["regions"] += abs(region_db) <= _REGION_DB
        near = [row for row in sorted(unclaimed) if apart[row, source] <= radius]
        if near:
            unclaimed.remove(row := near[0])
            error_db = 10 * np.log10(rows["power"][row] / power)
        if not near or abs(error_db) > _FOUND_DB:
            counts["missed"] += 1
            continue
        counts["place held"] += np.mean(abs(offsets[row, source]) <= 1.96 * errors[row])
        counts["level held"] += abs(error_db) <= 1.96 * rows["level_error_db"][row]
    counts["false"] += len(unclaimed)
    reported = np.r_[
        rows["power"], result.power.max(), *(r.item() for r in result.regions.values())
    ]
    loudest = scene.samples.var(axis=0).max() * 10 ** (_ABOVE_THE_MICROPHONES_DB / 10)
    counts["too loud"] += bool((reported > loudest).any())
    return counts


def rates(counts):
    found = max(counts["sources"] - counts["missed"], 1)
    of_sources = {key: counts[key] / counts["sources"] for key in ("missed", "false", "regions")}
    return of_sources | {key: counts[key] / found for key in ("place held", "level held")}


def cases(suite, seeds, conditions=scenes.CONDITIONS):
    """A function for each scene, which makes it."""
    if suite == "random":
        return [partial(scenes.random, seed) for seed in seeds]
    make, variants = {
        "standard": (scenes.standard, (1000, 2000, 5000)),
        "small": (scenes.small, ("spiral", "ring", "line")),
    }[suite]
    return [partial(make, s, (c,), v) for c, s, v in product(conditions, seeds, variants)]


def _scored(method, make):
    scene = make()
    layout, groups = scene.layout, list(scene.conditions)
    groups.append(f"{len(layout.mics_m)} microphones" + ", directions" * layout.far)
    groups += ["coherent"] * layout.coherent + ["with tones"] * any(layout.tones)
    groups += ["one snapshot"] * (len(scene.samples) == scenes.BLOCK_SIZE)
    return ["all", *groups], score(scene, method)


@click.command()
@click.argument("suite", type=click.Choice(["standard", "small", "random"]), default="standard")
@click.option("--seeds", default=10, show_default=True, help="Draws of each kind of scene.")
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--method", default="ibf", show_default=True)
@click.option("--condition", "conditions", multiple=True, default=scenes.CONDITIONS)
@click.option("--detail", is_flag=True, help="Also name each scene with a miss or a false row.")
def main(suite, seeds, first_seed, method, conditions, detail):
    logging.disable()
    makers = cases(suite, range(first_seed, first_seed + seeds), conditions)
    totals = defaultdict(Counter)
    with ProcessPoolExecutor() as pool:
        outcomes = pool.map(partial(_scored, method), makers)
        for make, (groups, counts) in zip(makers, outcomes, strict=True):
            for group in groups:
                totals[group].update(counts)
            if detail and (counts["missed"] or counts["false"]):
                print(make.args, groups[1:], counts["missed"], "missed", counts["false"], "false")
    print(
        "| Scenes | Sources | Missed | False rows | Regions within 2 dB | Place in its interval "
        f"| Level in its interval | Above the microphones | ms a scene |\n{'|---' * 9}|"
    )
    order = {name: index for index, name in enumerate([*scenes.CONDITIONS, "all"])}
    for group in sorted(totals, key=lambda name: (order.get(name, 99), len(name), name)):
        counts = totals[group]
        shares = " | ".join(f"{100 * share:.1f} %" for share in rates(counts).values())
        milliseconds = 1000 * counts["seconds"] / counts["scenes"]
        cells = [group, counts["sources"], shares, counts["too loud"], f"{milliseconds:.0f}"]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
