"""Faulty channels, from the recording to the result."""

import re
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, resample_poly

from benchmarks.channel_faults import judged, outcome, trials
from benchmarks.channel_scenes import RATE_HZ, random_scene, with_fault
from benchmarks.no_config import random_take
from sparsebeam_cli import load_result, localize
from sparsebeam_cli.config.loading import load_config
from sparsebeam_cli.pipeline.gathering import file_input
from sparsebeam_cli.pipeline.job import open_job
from tests.commands import succeed, write_config
from tests.truth import SPEED_M_S, add_noise, delayed, gaussian, monopoles, ring, spiral

AIRFOIL = Path(__file__).parents[2] / "configs/airfoil.yaml"
MICS_M = spiral(24)
SPAN = {"start": -0.4, "stop": 0.4, "step": 0.05}
CIRCLE = {"azimuth_deg": {"start": 0, "stop": 358, "step": 2}}


def take(mics_m=MICS_M, source_m=(0.2, 0.1, 1), band_hz=(0, 8000), seed=0, hiss=0.03):
    """A second of noise with an rms of 1 at the centroid."""
    rng = np.random.default_rng(seed)
    frequency_hz = np.fft.rfftfreq(RATE_HZ, 1 / RATE_HZ)
    inside = (frequency_hz >= band_hz[0]) & (frequency_hz <= band_hz[1])
    signal = np.fft.irfft(np.fft.rfft(rng.standard_normal(RATE_HZ)) * inside)
    distances_m = np.linalg.norm(mics_m - source_m, axis=1)
    samples = delayed(signal / signal.std(), distances_m / SPEED_M_S, RATE_HZ)
    samples *= np.linalg.norm(mics_m.mean(axis=0) - source_m) / distances_m
    return samples + hiss * rng.standard_normal(samples.shape)


def keys(mics_m=MICS_M, grid=None, spectrum=None, **more):
    return {
        "input": {"sample_rate_hz": RATE_HZ, **more},
        "array": {"positions": mics_m.tolist()},
        "grid": grid or {"x_m": SPAN, "y_m": SPAN, "z_m": 1},
        "spectrum": spectrum or {"block_size": 512, "range_hz": [1800, 2200], "bands": "total"},
        "method": {"name": "cbf"},
    }


def measured_mics_m(folder):
    return np.loadtxt(folder / "mics.csv", delimiter=",", skiprows=1)


@pytest.mark.parametrize("band_hz", [(0, 8000), (1800, 2200)])
@pytest.mark.parametrize("fault", ["gain", "inverted", "swapped", "deaf", "dropout"])
def test_the_map_of_a_faulty_take_is_that_of_the_sound_one(fault, band_hz):
    clean = take(band_hz=band_hz)
    faulty, channels, _ = with_fault(np.random.default_rng(1), clean, fault)
    right, result = localize(clean, keys()), localize(faulty, keys())
    (warning,) = result.warnings
    assert right.warnings == []
    assert all(f" {channel}" in warning for channel in channels)
    assert result.power.argmax() == right.power.argmax()
    assert result.level_db.max() == pytest.approx(right.level_db.max(), abs=0.1)


def test_a_bank_that_fails_half_way_is_left_out_unless_kept():
    samples = take()
    samples[RATE_HZ // 2 :, :8] = 0
    result = localize(samples, keys())
    assert result.provenance.channels.tolist() == list(range(8, 24))
    assert "first near 0.5" in result.warnings[0]
    assert len(localize(samples, keys(dead_channels="keep")).provenance.channels) == 24


def test_a_gap_between_the_excerpts_is_named():
    samples = np.tile(take(), (4, 1))
    samples[30_000:30_700, 5] = 0
    (warning,) = localize(samples, keys()).warnings
    assert warning.startswith("Channel 5 drops out")


def test_a_channel_that_crackles_is_named():
    samples = take()
    samples[4000:7000, 5] += 30 * np.random.default_rng(1).standard_normal(3000)
    assert judged(MICS_M, samples)[0][0].startswith("Channel 5 jumps in level")


def test_a_skewed_channel_is_named_with_its_delay():
    samples = take()
    samples[:, 7] = np.roll(samples[:, 7], 8)
    (warning,), factors, _ = judged(MICS_M, samples)
    assert warning.startswith("Channel 7 is skewed by +0.5 ms")
    assert np.flatnonzero(factors != 1).tolist() == [7]


@pytest.mark.parametrize(
    ("mics_m", "channels", "n_samples"),
    [(MICS_M, range(8, 16), 2), (ring(16, 0.2), range(8, 16), -20), (ring(4, 0.04), [2], 5)],
)
def test_a_late_bank_or_one_late_channel_of_four_is_shifted_back(mics_m, channels, n_samples):
    clean = take(mics_m)
    faulty = clean.copy()
    faulty[:, channels] = np.roll(clean[:, channels], n_samples, axis=0)
    right, result = localize(clean, keys(mics_m)), localize(faulty, keys(mics_m))
    (warning,) = set(result.warnings) - set(right.warnings)
    said_ms = float(re.search(r"skewed by (\S+) ms, and shifted back", warning)[1])
    assert said_ms == pytest.approx(1e3 * n_samples / RATE_HZ, rel=0.05)
    assert result.power == pytest.approx(right.power, abs=0.03 * right.power.max())


def test_a_spectra_file_is_shifted_back_as_its_recording_is(tmp_path):
    samples, wav, spectra = take(), tmp_path / "take.wav", tmp_path / "spectra.h5"
    samples[:, 12:] = np.roll(samples[:, 12:], 3, axis=0)
    soundfile.write(wav, samples, RATE_HZ, "FLOAT")
    config = write_config(tmp_path / "config.yaml", **keys())
    succeed("csm", wav, "-c", config, "-o", spectra)
    assert localize(spectra, config).power == pytest.approx(localize(wav, config).power)


@pytest.mark.parametrize("seed", [9, 174, 257, 273, 281, 318, 387, 428, 3426, 3466])
def test_a_clean_take_from_a_sparse_array_draws_no_warning(seed):
    scene = random_take(seed)
    assert judged(scene.mics_m, scene.samples, scene.rate_hz)[0] == []


def test_the_measured_airfoil_at_10_khz_is_a_poor_fit_only_if_shuffled(real_data):
    folder = real_data / "acoular-airfoil"
    band = "spectrum={frequencies_hz: [10000], bands: third-octave, block_size: 1024}"
    for order, is_poor in ((np.arange(56), False), (np.arange(56) * 9 % 56, True)):
        keys = [band, f"array.positions={measured_mics_m(folder)[order].tolist()}"]
        result = localize(folder / "example_data.h5", AIRFOIL, overrides=keys)
        assert ("fit is poor" in " ".join(result.warnings)) == is_poor


def test_shuffled_channels_of_a_small_ring_are_blamed_on_their_order():
    mics_m = ring(6, 0.045)
    (warning,), factors, _ = judged(mics_m, take(mics_m, (5, 8.7, 0))[:, [0, 3, 1, 4, 2, 5]])
    assert "channel order" in warning
    assert (factors == 1).all()


def test_repairs_can_be_switched_off():
    samples = take() * np.r_[3, -1, np.ones(22)]
    result = localize(samples, keys(repair_channels=False))
    assert (result.provenance.calibration == 1).all()
    assert [each[:9] for each in result.warnings] == ["Channel 1", "Channel 0"]
    assert "levelled" not in " ".join(result.warnings)


def test_reruns_spectra_files_and_backgrounds_get_the_factors_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gains = np.r_[3, -1, np.ones(22)]
    soundfile.write("take.wav", take() * gains, RATE_HZ, "FLOAT")
    sections = keys(spectrum={"block_size": 512, "frequencies_hz": [2000]}, calibration=2)
    config = write_config(tmp_path / "config.yaml", **sections)
    succeed("localize", "take.wav", "-c", config, "-o", "direct.h5")
    direct = load_result("direct.h5")
    assert direct.provenance.calibration == pytest.approx(2 / gains, rel=0.03)
    assert succeed("rerun", "direct.h5", "--check").stdout == "identical\n"
    succeed("csm", "take.wav", "-c", config, "-o", "once.h5")
    succeed("csm", "once.h5", "-c", config, "-o", "twice.h5")
    for name in ("once.h5", "twice.h5"):
        again = localize(name, config)
        assert again.provenance.calibration.tolist() == direct.provenance.calibration.tolist()
        assert again.power == pytest.approx(direct.power)
    corrected = localize("once.h5", config, overrides=[f"input.calibration={(2 / gains).tolist()}"])
    assert corrected.provenance.calibration.tolist() == (2 / gains).tolist()
    loaded = load_config(config, ["input.background=take.wav", "method.name=ibf"])
    with open_job(file_input(tmp_path / "take.wav"), loaded.config) as job:
        assert job.background.csm == pytest.approx(next(job.measurement.frames()).csm)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_users_own_spectra_are_repaired_under_either_sign_convention(tmp_path, sign):
    frequency_hz, rng = np.geomspace(500, 4000, 16), np.random.default_rng(0)
    fields = np.array([monopoles(MICS_M, (0.2, 0.1, 0.7), sign * each) for each in frequency_hz])
    snapshots = add_noise(rng, fields * gaussian(rng, 16, 1, 40), 20)
    for gains in (np.ones(24), np.r_[np.ones(23), -1]):
        with h5py.File(tmp_path / "own.h5", "w") as file:
            file["frequency_hz"], file["snapshots"] = frequency_hz, snapshots * gains[:, None]
        result = localize(tmp_path / "own.h5", keys() | {"input": {}, "spectrum": {}})
        assert result.provenance.calibration.tolist() == gains.tolist()


@pytest.mark.parametrize("n_samples", [4, 7, 300, 2100])
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_the_shortest_takes_and_any_scale_pass(n_samples, scale):
    spectrum = {"block_size": 4, "frequencies_hz": [4000]}
    result = localize(scale * take(hiss=0)[:n_samples], keys(spectrum=spectrum))
    assert result.provenance.calibration.tolist() == [1] * 24


def test_rates_on_random_scenes():
    results = Counter(
        (fault == "clean", result) for _, fault, result, _ in trials(range(200_000, 200_150))
    )
    assert results[True, "silent"] >= 148
    assert results[True, "wrong"] + results[False, "wrong"] <= 2


@pytest.mark.parametrize("fault", ["gain", "inverted", "swapped", "skewed", "deaf", "dropout"])
def test_most_faults_are_found_in_a_free_field(fault):
    found = 0
    for seed in range(300_000, 300_020):
        rng = np.random.default_rng(seed)
        mics_m, samples = random_scene(rng, "free", "white")
        faulty, channels, factor = with_fault(rng, samples, fault)
        found += outcome(mics_m, faulty, fault, channels, factor)[0] in ("repaired", "named")
    assert found >= 16


def test_a_band_aliases_only_if_its_sound_does():
    mics_m, band = ring(4, 0.06), {"block_size": 256, "range_hz": [500, 5000], "bands": "total"}
    assert localize(take(mics_m, (9, 1, 0)), keys(mics_m, CIRCLE, band)).warnings == []
    whistle = take(mics_m, (9, 1, 0), (4500, 4520))
    assert "aliasing" in localize(whistle, keys(mics_m, CIRCLE, band)).warnings[0]


def test_a_background_from_outside_the_grid_is_no_poor_fit(tmp_path):
    fan = [3 * take(source_m=(3, -1, 1), seed=seed) for seed in (1, 2)]
    soundfile.write(tmp_path / "fan.wav", fan[0], RATE_HZ, "FLOAT")

    def warnings(**more):
        sections = keys(**more) | {"method": {"name": "ibf"}}
        return " ".join(localize(take() + fan[1], sections).warnings)

    assert "from outside the grid" in warnings()
    with_background = warnings(background=str(tmp_path / "fan.wav"))
    assert "fit is poor" not in with_background
    assert "from outside the grid" not in with_background


@pytest.mark.parametrize("n_talkers", [1, 2, 3])
def test_the_loud_centre_of_a_measured_array_is_levelled(real_data, n_talkers):
    folder, rng = real_data / "r3vival-room-7mic", np.random.default_rng(n_talkers)
    responses = [resample_poly(soundfile.read(p)[0], 1, 3) for p in sorted(folder.glob("*.wav"))]
    for _ in range(4):
        samples = 0
        for index in rng.choice(6, n_talkers, replace=False):
            speech = np.convolve(rng.standard_normal(2 * RATE_HZ), 0.8 ** np.arange(40))
            samples = samples + fftconvolve(speech[:, None], responses[index], axes=0)
        (warning,), factors, _ = judged(measured_mics_m(folder), samples)
        levels_db = 20 * np.log10((samples * factors).std(axis=0))
        assert warning.startswith("Channel 6 is +")
        assert (factors[:6] == 1).all()
        assert levels_db[6] == pytest.approx(levels_db[:6].mean(), abs=1)


def test_measured_speech_on_four_microphones(real_data):
    mics_m = measured_mics_m(real_data / "respeaker-4mic-speech")
    band = {"block_size": 512, "range_hz": [1000, 4000], "bands": "total"}
    paths = sorted(real_data.glob("respeaker-4mic-speech/*/*.wav"))
    assert len(paths) == 6
    for path in paths:
        samples = soundfile.read(path)[0]
        assert localize(samples, keys(mics_m, CIRCLE, band)).warnings == []
        assert judged(mics_m, samples * [1, 1, -1, 1])[1].tolist() == [1, 1, -1, 1]


def test_the_measured_airfoil_and_sphere_are_left_alone(real_data):
    with h5py.File(real_data / "acoular-airfoil/example_data.h5") as file:
        airfoil = file["time_data"][()]
    responses = soundfile.read(real_data / "sofia-sphere/A2.wav")[0]
    sphere = fftconvolve(np.random.default_rng(0).standard_normal((20_000, 1)), responses, axes=0)
    for name, samples, rate_hz in (
        ("acoular-airfoil", airfoil, 51200),
        ("sofia-sphere", sphere, 44100),
    ):
        assert judged(measured_mics_m(real_data / name), samples, rate_hz)[0] == []
