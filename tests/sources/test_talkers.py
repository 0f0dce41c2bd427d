"""Wide bands heard by a few microphones."""

import numpy as np
import pytest

from benchmarks.source_table import table
from sparsebeam_cli import localize
from sparsebeam_cli.physics import grids
from tests.truth import SPEED_M_S, add_noise, gaussian, problem_of, ring, steps

RATE_HZ, FRAME = 16000, 4000
CIRCLE = {"kind": "directions", "azimuth_deg": {"start": 0, "stop": 360, "step": 2}}
DOME = CIRCLE | {"elevation_deg": {"start": 0, "stop": 90, "step": 5}}
FRAMED = {
    "input": {"sample_rate_hz": RATE_HZ},
    "array": {"positions": ring().tolist()},
    "grid": CIRCLE,
    "spectrum": {"block_size": 512, "range_hz": [300, 4000], "bands": "total", "frame_s": 0.25},
}
# One azimuth for each frame, through 360/0; None is a pause.
WALK_DEG = [341.3, 347.1, 352.9, 358.6, None, None, None, 16.2, 22.4, 27.7, 33.1, None, None]


def apart_deg(one, other):
    return abs((np.asarray(one) - other + 180) % 360 - 180)


def towards(azimuth_deg):
    return np.array([np.cos(np.radians(azimuth_deg)), np.sin(np.radians(azimuth_deg)), 0])


def syllable(rng):
    """Noise with the falling spectrum of speech, which ends 40 ms before its frame does."""
    count = FRAME - 640
    slope = 1 / np.hypot(1, np.fft.rfftfreq(count, 1 / RATE_HZ) / 500)
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(count)) * slope, count) * np.hanning(count)


def walking_talker(rt60_s):
    pra = pytest.importorskip("pyroomacoustics")
    rng, size_m, centre_m = np.random.default_rng(0), [6, 5, 3], np.array([3.2, 2.3, 1.3])
    absorption, order = pra.inverse_sabine(rt60_s, size_m) if rt60_s else (1.0, 0)
    room = pra.ShoeBox(
        size_m, fs=RATE_HZ, materials=pra.Material(absorption), max_order=min(order, 25)
    )
    room.add_microphone_array((ring() + centre_m).T)
    for frame, azimuth_deg in enumerate(WALK_DEG):
        if azimuth_deg is not None:
            place_m = centre_m + 1.3 * towards(azimuth_deg)
            room.add_source(place_m, signal=syllable(rng), delay=frame * FRAME / RATE_HZ)
    room.simulate()
    samples = np.pad(room.mic_array.signals.T, ((0, 3 * FRAME), (0, 0)))[: FRAME * len(WALK_DEG)]
    return samples + samples.std() / 30 * rng.standard_normal(samples.shape)


@pytest.mark.parametrize(("rt60_s", "tolerance_deg"), [(0, 1), (0.3, 3)])
def test_a_talker_who_walks_and_pauses_is_followed(rt60_s, tolerance_deg):
    samples = walking_talker(rt60_s)
    talking = [frame for frame, azimuth_deg in enumerate(WALK_DEG) if azimuth_deg is not None]
    for name in ("bbf", "ibf", "srp-phat"):
        rows = localize(samples, FRAMED | {"method": {"name": name}}, jobs=1).sources
        assert (rows["time_s"] // 0.25).tolist() == talking
        assert apart_deg(rows["azimuth_deg"], [WALK_DEG[f] for f in talking]).max() < tolerance_deg
        assert not rows["id"].any()


@pytest.mark.parametrize(("mics_m", "tolerance_deg"), [(ring(4, 0.032), 12), (ring(24, 0.15), 3)])
def test_two_voices_in_a_room_are_two_rows(mics_m, tolerance_deg):
    pra = pytest.importorskip("pyroomacoustics")
    rng, centre_m = np.random.default_rng(0), np.array([2.7, 2.3, 1.1])
    time_s, absorption = np.arange(2 * RATE_HZ) / RATE_HZ, pra.inverse_sabine(0.4, [6, 5, 3])[0]
    room = pra.ShoeBox([6, 5, 3], fs=RATE_HZ, materials=pra.Material(absorption), max_order=10)
    room.add_microphone_array((mics_m + centre_m).T)
    for azimuth_deg, pitch_hz in ((10, 160), (130, 120)):
        turn = (
            2 * np.pi * np.cumsum(pitch_hz * (1 + 0.1 * np.sin(14 * time_s + pitch_hz))) / RATE_HZ
        )
        voice = sum(np.cos(order * turn + rng.uniform(0, 6)) / order for order in range(1, 30))
        voice *= np.sin(17 * time_s + pitch_hz).clip(min=0)
        room.add_source(centre_m + 1.7 * towards(azimuth_deg), signal=voice)
    room.simulate()
    config = FRAMED | {
        "array": {"positions": mics_m.tolist()},
        "spectrum": {"block_size": 512, "range_hz": [500, 3500], "bands": "total"},
        "method": {"name": "bbf"},
    }
    rows = localize(room.mic_array.signals.T, config, jobs=1).sources
    assert np.sort(rows["azimuth_deg"]) == pytest.approx([10, 130], abs=tolerance_deg)
    assert np.ptp(rows["level_db"]) < 4


def test_a_talker_who_moves_within_a_frame_is_one_row():
    rng, count = np.random.default_rng(2), 4 * FRAME
    time_s, speed_deg_s = np.arange(count) / RATE_HZ, 40
    finely = np.fft.irfft(np.fft.rfft(rng.standard_normal(count)), 16 * count)
    turn = np.radians(340 + speed_deg_s * time_s)
    heard_s = time_s + ring()[:, :2] @ [np.cos(turn), np.sin(turn)] / SPEED_M_S
    samples = np.interp(heard_s, np.arange(16 * count) / 16 / RATE_HZ, finely).T
    samples += samples.std() / 100 * rng.standard_normal(samples.shape)
    rows = localize(samples, FRAMED | {"method": {"name": "bbf"}}, jobs=1).sources
    assert rows["id"].tolist() == [0] * 4
    assert apart_deg(rows["azimuth_deg"], 340 + speed_deg_s * rows["time_s"]).max() < 1


def band(sources, bins=80, snapshots=40):
    """Plane waves from (azimuth, rms in each bin) pairs; the problem, and each one's power."""
    rng, frequency_hz = np.random.default_rng(1), np.linspace(400, 4000, bins)
    clean, powers = 0, []
    for azimuth_deg, rms in sources:
        signal = np.reshape(rms, (-1, 1, 1)) * gaussian(rng, bins, 1, snapshots)
        leads = np.outer(frequency_hz, ring() @ towards(azimuth_deg) / SPEED_M_S)
        clean = clean + np.exp(2j * np.pi * leads)[..., None] * signal
        powers.append(np.mean(abs(signal) ** 2) * bins)
    grid = grids.directions(steps(0, 360, 2))
    return problem_of(add_noise(rng, clean, 20), frequency_hz, ring(), grid), np.array(powers)


@pytest.mark.parametrize(
    ("bins", "sources"),
    [
        (80, [(100.7, 1), (131.2, 0.5), (280.4, 0.15)]),
        (300, [(359.2, 1), (200.5, 4 * (np.arange(300) == 151))]),
    ],
    ids=["three over 16 dB", "noise and a tone"],
)
def test_several_sources_have_their_directions_and_levels(bins, sources):
    problem, powers = band(sources, bins)
    rows = table(problem, "bbf")
    found_deg = [row.coordinates["azimuth_deg"] for row in rows]
    assert apart_deg(found_deg, [azimuth_deg for azimuth_deg, _ in sources]).max() < 1.5
    assert abs(10 * np.log10([row.power for row in rows] / powers)).max() < 0.5


@pytest.mark.parametrize("grid", [CIRCLE, DOME], ids=["circle", "dome"])
@pytest.mark.parametrize(
    ("pattern", "truth_deg", "tolerance_deg"),
    [("*/a180e19_3_*", [180], 5), ("*/a180e19_a224e34_3_*", [180, 224], 12)],
)
def test_measured_talkers(real_data, grid, pattern, truth_deg, tolerance_deg):
    folder = real_data / "respeaker-4mic-speech"
    config = {
        "array": {"positions": str(folder / "mics.csv")},
        "grid": grid,
        "spectrum": {"block_size": 512, "range_hz": [1000, 4000], "bands": "total"},
        "method": {"name": "bbf"},
    }
    paths = sorted(folder.glob(pattern))
    assert len(paths) > 1
    for path in paths:
        found_deg = np.sort(localize(path, config, jobs=1).sources["azimuth_deg"])
        assert found_deg == pytest.approx(truth_deg, abs=tolerance_deg)


@pytest.mark.parametrize("name", ["ibf", "bbf", "cbf", "srp-phat"])
def test_the_kinect_talker_has_no_side_lobes(real_data, name):
    folder = real_data / "kinect-linear4"
    config = {
        "array": {"positions": str(folder / "mics.csv")},
        "grid": {"kind": "broadside", "angle_deg": {"start": -90, "stop": 90, "step": 1}},
        "spectrum": {"range_hz": [1000, 4000], "bands": "total"},
        "method": {"name": name},
    }
    rows = localize(folder / "U1001_1M.wav", config, jobs=1).sources
    assert rows["angle_deg"] == pytest.approx([15.15], abs=1)
