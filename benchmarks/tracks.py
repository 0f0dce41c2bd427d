"""Do talkers keep their ids? python -m benchmarks.tracks

The measured sets are read from the folder that SPARSEBEAM_REAL_DATA names.
"""

import logging
from collections import Counter
from functools import partial

import click
import numpy as np

from benchmarks import talker_scenes, talkers
from sparsebeam_cli.datatypes import Source
from sparsebeam_cli.physics import grids
from sparsebeam_cli.sources.tracking import Tracker, rows_to_confirm


def score(rows, truth_deg, frame_s):
    """A switch: the row nearest to a talker has another id than it had the last time."""
    apart_deg = abs((rows["azimuth_deg"][:, None] - truth_deg + 180) % 360 - 180)
    counts, owners = Counter(talkers=len(truth_deg)), set()
    for own in apart_deg.T:
        near = np.flatnonzero(own <= talkers.FOUND_DEG)
        near = near[np.lexsort((own[near], rows["time_s"][near]))]
        ids = rows["id"][near[np.unique(rows["time_s"][near], return_index=True)[1]]]
        counts.update(rows=len(ids), switches=np.count_nonzero(np.diff(ids)))
        if len(ids):
            counts["shared"] += (main_id := np.bincount(ids).argmax()) in owners
            owners.add(main_id)
    confirmed = np.flatnonzero(np.bincount(rows["id"]) >= rows_to_confirm(frame_s))
    counts["other tracks"] = len(set(confirmed) - owners)
    return counts


def crossing_is_kept(seed):
    """Rows of two sources that cross at 10 to 40 degrees/s each, and are one within 10 degrees."""
    rng = np.random.default_rng(seed)
    tracker, ids = Tracker(grids.directions(np.arange(0.0, 360, 2)), 0.25), []
    speeds, meeting_deg = rng.uniform(10, 40, 2) * [1, -1], rng.uniform(0, 360)
    for time_s in np.arange(-3, 3, 0.25) + rng.uniform(0, 0.25):
        ways_deg = speeds * time_s
        ways_deg = ways_deg if np.ptp(ways_deg) > 10 else ways_deg.mean(keepdims=True)
        places = (meeting_deg + rng.normal(ways_deg, 1.5)) % 360
        rows = [Source({"azimuth_deg": at, "elevation_deg": 0}, 1) for at in places]
        ids.append(tracker.identify(time_s, rows))
    return ids[0] == ids[-1]


def scenes(first_seed, seeds):
    takes = sorted((talker_scenes.data_folder() / "respeaker-4mic-speech").glob("*/*.wav"))
    draws = [(seed, 1 + seed % 3) for seed in range(first_seed, first_seed + seeds)]
    return {"respeaker": [partial(talker_scenes.respeaker, path) for path in takes]} | {
        make.__name__: [partial(make, *draw) for draw in draws]
        for make in (talker_scenes.r3vival, talker_scenes.simulated)
    }


@click.command()
@click.option("--seeds", default=6, show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--frame-s", default=0.25, show_default=True)
def main(seeds, first_seed, frame_s):
    logging.disable()
    for name, makers in scenes(first_seed, seeds).items():
        total = Counter()
        for make in makers:
            scene = make()
            rows = talkers.rows_of(scene, frame_s=frame_s)
            total.update(score(rows, scene.azimuths_deg, frame_s))
        print(name, ", ".join(f"{count} {what}" for what, count in total.items()))
    print(sum(map(crossing_is_kept, range(first_seed, first_seed + 100))), "of 100 crossings kept")


if __name__ == "__main__":
    main()
