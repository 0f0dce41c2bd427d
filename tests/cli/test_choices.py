"""With no grid in the config, the choices come from the recording."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from ruamel.yaml import YAML

from benchmarks import no_config
from sparsebeam_cli import load_result, localize
from tests.commands import refusal, sources_of, succeed
from tests.truth import SPEED_M_S, delayed, line, ring, spiral

RATE_HZ = 16000
TAKE = ("take.wav", "--array", "mics.csv")
TIME_S = np.arange(RATE_HZ // 2) / RATE_HZ
NOISE = 0.05 * np.random.default_rng(0).standard_normal(len(TIME_S))


def tone(frequency_hz):
    return 0.05 * 2**0.5 * np.sin(2 * np.pi * frequency_hz * TIME_S)


def heard(signal, mics_m, source_m, speed_m_s=SPEED_M_S):
    distances_m = np.linalg.norm(mics_m - source_m, axis=1)
    gains = np.linalg.norm(mics_m.mean(axis=0) - source_m) / distances_m
    return gains * delayed(signal, (distances_m - distances_m.min()) / speed_m_s, RATE_HZ)


def far(azimuth_deg, elevation_deg):
    turn, rise = np.radians([azimuth_deg, elevation_deg])
    return 1e4 * np.r_[np.cos(rise) * np.array([np.cos(turn), np.sin(turn)]), np.sin(rise)]


def save(samples, mics_m, name="take.wav"):
    hiss = 5e-4 * np.random.default_rng(1).standard_normal(samples.shape)
    soundfile.write(name, samples + hiss, RATE_HZ, "FLOAT")
    np.savetxt("mics.csv", mics_m, delimiter=",")


def loudest(*arguments):
    return max(sources_of(*arguments, "-j", 1), key=lambda row: row["power"])


def printed(*arguments, stdin=None):
    return YAML(typ="safe").load(succeed("init", *arguments, stdin=stdin).stdout)


def real_data(name):
    if "SPARSEBEAM_REAL_DATA" not in os.environ:
        pytest.skip("SPARSEBEAM_REAL_DATA is not set")
    return Path(os.environ["SPARSEBEAM_REAL_DATA"], name)


@pytest.mark.parametrize(
    ("signal", "azimuth_deg", "elevation_deg"), [(NOISE, 40, 85), (tone(1000), 60, 10)]
)
def test_a_ring_finds_a_sound_overhead_or_below_its_best_range(
    here, signal, azimuth_deg, elevation_deg
):
    save(heard(signal, ring(), far(azimuth_deg, elevation_deg)), ring())
    (row,) = sources_of(*TAKE, "-j", 1)
    found = row["azimuth_deg"], row["elevation_deg"]
    assert found == pytest.approx((azimuth_deg, elevation_deg), abs=1)
    assert row["power"] == pytest.approx(0.05**2, rel=0.2)


@pytest.mark.parametrize("axes", [[0, 1, 2], [0, 2, 1]])
def test_a_near_source_gets_a_plane_at_its_distance(here, axes):
    mics_m, source_m = spiral(16, 0.8)[:, axes], np.array([0.5, -0.2, 0.7])[axes]
    save(heard(tone(2010), mics_m, source_m), mics_m)
    row = loudest(*TAKE)
    assert [row["x_m"], row["y_m"], row["z_m"]] == pytest.approx(source_m, abs=0.01)


def test_the_choices_are_said_printed_recorded_and_repeated(here):
    save(heard(tone(1000), ring(), far(60, 30)), ring())
    said = succeed("localize", *TAKE, "-o", "r.h5", "-j", 1).stderr.splitlines()
    assert [each.split(":")[0] for each in said] == [
        f"Chose the {section}" for section in ("spectrum", "grid", "method")
    ]
    recorded, config = load_result("r.h5").provenance.config, printed(*TAKE)
    for section in ("grid", "spectrum", "method"):
        assert config[section].items() <= recorded[section].items()
    again = succeed("rerun", "r.h5", "--check", "-j", 1)
    assert "identical" in again.output and "Chose" not in again.output
    from_python = localize("take.wav", {"array": {"positions": "mics.csv"}}, jobs=1)
    assert from_python.provenance.config == recorded


def test_the_users_keys_win(here):
    mics_m = spiral(16, 0.8)
    save(heard(NOISE, mics_m, [0.2, 0.1, -0.7]), mics_m)
    keys = ["grid.z_m=-0.7", "spectrum.frequencies_hz=[2000]", "spectrum.block_size=256"]
    options = [part for key in [*keys, "method=cbf"] for part in ("--set", key)]
    config, row = printed(*TAKE, *options), loudest(*TAKE, *options)
    assert config["spectrum"] == {"block_size": 256, "frequencies_hz": [2000]}
    assert config["method"] == {"name": "cbf"}
    assert [row["x_m"], row["y_m"], row["z_m"]] == pytest.approx([0.2, 0.1, -0.7], abs=0.02)


def test_the_users_bands_are_laid_over_the_sound(here):
    save(heard(tone(1000), ring(), far(60, 30)), ring())
    row = loudest(*TAKE, "--set", "spectrum.bands=third-octave")
    assert (row["frequency_hz"], row["azimuth_deg"]) == pytest.approx((1000, 60), abs=1)


def test_a_config_with_a_grid_is_left_as_it_is(record, config):
    outcome = succeed("localize", record(), "-c", config, "--set", "spectrum={}", "-o", "r.h5")
    assert "Chose" not in outcome.stderr and len(load_result("r.h5").frequency_hz) == 511


def test_nothing_printed_outlasts_a_later_key(here):
    mics_m = line(8, 0.25)
    save(heard(NOISE, mics_m, far(60, 0), 1500), mics_m)
    (here / "c.yaml").write_text(succeed("init", *TAKE).stdout)
    row = loudest("take.wav", "-c", "c.yaml", "--set", "medium.fluid=water")
    assert row["angle_deg"] == pytest.approx(30, abs=1)


def test_init_takes_mono_files_folders_pipes_and_raw_samples(here):
    save(heard(tone(1000), ring(4), far(60, 30)), ring(4))
    expected, samples = printed(*TAKE), soundfile.read("take.wav")[0]
    (here / "mono").mkdir()
    for index, channel in enumerate(samples.T):
        soundfile.write(f"mono/{index}.wav", channel, RATE_HZ, "FLOAT")
    for inputs in (["mono"], sorted(here.glob("mono/*")), ["-"]):
        assert printed(*inputs, *TAKE[1:], stdin=Path("take.wav").read_bytes()) == expected
    samples.astype("<f4").tofile("take.raw")
    layout = "input={raw: {format: f32le, channels: 4}, sample_rate_hz: 16000}"
    (here / "c.yaml").write_text(succeed("init", "take.raw", *TAKE[1:], "--set", layout).stdout)
    assert loudest("take.raw", "-c", "c.yaml")["azimuth_deg"] == pytest.approx(60, abs=1)


def test_a_batch_chooses_for_each_recording_and_resumes(here):
    for frequency_hz in (800, 2400):
        save(heard(tone(frequency_hz), ring(), far(60, 30)), ring(), f"{frequency_hz}.wav")
    command = "localize", "800.wav", "2400.wav", "--array", "mics.csv", "-j", 1
    outcome = succeed(*command, "--json")
    rows = [json.loads(each)["sources"][0] for each in outcome.stdout.splitlines()]
    assert [row["frequency_hz"] for row in rows] == pytest.approx([800, 2400], rel=0.05)
    assert "2400.wav: Chose the grid" in outcome.stderr
    assert succeed(*command).stdout.count("skipped") == 2


def test_a_short_sound_in_a_long_recording_is_not_passed_over(here):
    samples = np.zeros((30 * RATE_HZ, 4))
    burst = heard(tone(1500), ring(4), far(200, 30))[:400] * np.hanning(400)[:, None]
    samples[301_000:301_400] = 10 * burst
    save(samples, ring(4))
    lower_hz, upper_hz = printed(*TAKE)["spectrum"]["range_hz"]
    assert 1000 < lower_hz < 1500 < upper_hz < 2000


@pytest.mark.parametrize(
    ("range_hz", "word"),
    [([2000, 3000], "Warning: Most of the power"), ([900, 1100], None)],
)
def test_a_range_that_misses_the_sound_draws_a_word(here, range_hz, word):
    save(heard(tone(1000), ring(), far(60, 0)), ring())
    keys = "grid.azimuth_deg={start: 0, stop: 350, step: 10}", f"spectrum.range_hz={range_hz}"
    options = [part for key in (*keys, "method=cbf") for part in ("--set", key)]
    said = succeed("localize", *TAKE, *options).stderr
    assert (word in said and "near 1000 Hz" in said) if word else "power" not in said


def test_a_part_of_a_wide_sound_draws_a_word_but_no_warning(here):
    save(heard(NOISE, ring(), far(60, 30)), ring())
    said = succeed("localize", *TAKE, "--set", "spectrum.range_hz=[1000, 3000]", "-j", 1).stderr
    assert "Most of the power (7" in said and "Warning" not in said


def test_without_a_geometry_the_option_is_named(record):
    assert "--array" in refusal("localize", record())


@pytest.mark.parametrize("seed", [1, 5, 8, 12, 21, 63])
def test_random_takes_on_exact_arrays_are_right(seed):
    _, counts, text = no_config.score(seed, mismatch=0)
    assert counts["right"], text


def test_the_measured_airfoils_distance():
    folder = real_data("acoular-airfoil")
    grid = printed(folder / "example_data.h5", "--array", folder / "array_56.xml")["grid"]
    assert grid["z_m"] == pytest.approx(0.68, rel=0.1)


def test_the_measured_talkers(here):
    folder = real_data("respeaker-4mic-speech")
    take = folder / "50cm/a180e19_a224e34_3_1a9b2d80.wav"
    rows = sources_of(take, "--array", folder / "mics.csv", "-j", 1)
    assert sorted(row["azimuth_deg"] for row in rows[:2]) == pytest.approx([180, 224], abs=4)
    folder = real_data("kinect-linear4")
    row = loudest(folder / "U1001_1M.wav", "--array", folder / "mics.csv")
    assert row["angle_deg"] == pytest.approx(15.15, abs=2)


@pytest.mark.parametrize("seed", [247, 256, 379, 383])
def test_low_sounds_close_to_four_microphones(seed):
    assert no_config.score(seed)[1]["right"]


def test_a_batch_says_the_same_note_once(here):
    mics_m = ring(8, 0.05)
    names = [f"{azimuth_deg}.wav" for azimuth_deg in (10, 20, 30)]
    for name in names:
        save(heard(NOISE, mics_m, far(int(name[:2]), 30)), mics_m, name)
    narrow = "--set", "spectrum.range_hz=[1000, 1500]"
    said = succeed("localize", *names, "--array", "mics.csv", *narrow, "-j", 1).stderr
    assert said.count("wav: Most of the power") == 1
    assert "outside the range in 3 of the files" in said


def test_a_dipole_axis_alone_gets_a_plane(here):
    save(heard(NOISE, spiral(16), (0.2, 0.1, 1)), spiral(16))
    row = loudest(*TAKE, "--set", "grid.dipole_axis=[0, 0, 1]")
    assert [row["x_m"], row["y_m"], row["z_m"]] == pytest.approx([0.2, 0.1, 1], abs=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_a_far_source_on_a_rings_axis_is_not_put_into_the_ring(here, seed):
    mics_m = ring(6, 0.5)
    true_m = mics_m + np.random.default_rng(seed).normal(0, 1e-3, mics_m.shape)
    save(heard(NOISE, true_m, (0.1, 0.15, 5)), mics_m)
    row = loudest(*TAKE)
    assert row["elevation_deg"] == pytest.approx(87.9, abs=0.5)
    assert 10 * np.log10(row["power"] / NOISE.var()) == pytest.approx(0, abs=1.5)
