import pickle

import numpy as np

from sparsebeam_cli.datatypes import Source
from sparsebeam_cli.physics import grids
from sparsebeam_cli.sources.tracking import Tracker
from tests.truth import steps

CIRCLE = grids.directions(steps(0, 360, 2))


def follow(frames, tracker=None):
    """The identities of frames of azimuths, a quarter of a second apart."""
    tracker = tracker or Tracker(CIRCLE, 0.25)
    return [
        tracker.identify(
            frame / 4, [Source({"azimuth_deg": a % 360, "elevation_deg": 0}, 1) for a in azimuths]
        )
        for frame, azimuths in enumerate(frames)
    ]


def test_identity_survives_the_seam_and_a_change_of_rank():
    frames = [[340 + 5 * frame, 120][:: (-1) ** frame] for frame in range(10)]
    assert follow(frames) == [[0, 1], [1, 0]] * 5


def test_a_talker_who_walks_on_during_a_pause_is_the_same_talker():
    frames = [[] if 8 <= frame < 16 else [7 * frame] for frame in range(20)]
    assert {identity for frame in follow(frames) for identity in frame} == {0}


def test_talkers_who_take_turns_keep_their_identities():
    assert follow([[180]] * 4 + [[]] * 4 + [[215]] * 4 + [[181]]) == [[0]] * 4 + [[]] * 4 + [
        [1]
    ] * 4 + [[0]]


def test_crossing_sources_keep_their_ways():
    assert follow([[6 * frame, 123 - 6 * frame] for frame in range(20)]) == [[0, 1]] * 20


def test_a_source_elsewhere_or_much_later_is_new():
    assert follow([[10], [100], [10]]) == [[0], [1], [0]]
    assert follow([[10], *[[]] * 100, [10]])[-1] == [1]


def test_memory_does_not_grow_with_time():
    def size_after(count):
        tracker = Tracker(CIRCLE, 0.25)
        follow(np.random.default_rng(0).uniform(0, 360, (count, 2)), tracker)
        return len(pickle.dumps(tracker._tracks))

    assert size_after(1000) < 2 * size_after(100)


def test_a_motionless_talker_keeps_one_id_through_scatter_pauses_and_echoes():
    rng = np.random.default_rng(0)
    frames = [
        [180 + 2 * rng.standard_normal(), *rng.uniform(220, 500, int(rng.random() < 0.3))]
        for _ in range(200)
    ]
    frames[50:110] = [[]] * 60
    assert {frame[0] for frame in follow(frames) if frame} == {0}


def test_a_row_counts_by_its_error():
    def identity_of(error_deg):
        tracker = Tracker(CIRCLE, 0.25)
        follow([[100]] * 8, tracker)
        row = Source({"azimuth_deg": 130, "elevation_deg": 0}, 1, {"azimuth_error_deg": error_deg})
        return tracker.identify(2, [row])

    assert (identity_of(1), identity_of(20)) == ([1], [0])
