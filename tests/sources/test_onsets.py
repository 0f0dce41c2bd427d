"""Sources that are sparse in time, in whole recordings."""

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

from benchmarks import talker_scenes as scenes
from benchmarks.talkers import CIRCLE, rows_of, score
from sparsebeam_cli import localize
from sparsebeam_cli.solvers.onsets.powers import fit_powers
from sparsebeam_cli.spectra.blocks import Blocks
from sparsebeam_cli.spectra.onsets import OnsetKeeper
from tests.truth import SPEED_M_S, delayed, gaussian, ring

RATE_HZ, COUNT = scenes.RATE_HZ, scenes.SECONDS * scenes.RATE_HZ
SPECTRUM = {"block_size": 512, "range_hz": list(scenes.RANGE_HZ), "bands": "total"}


def heard(signals, mics_m, rt60_s=0.4):
    """By azimuth, from 1.3 m."""
    centre_m, samples = np.array([3.1, 2.3, 1.2]), 0
    for azimuth_deg, signal in signals.items():
        sight = np.array([np.cos(np.radians(azimuth_deg)), np.sin(np.radians(azimuth_deg)), 0])
        if rt60_s:
            room = np.array([6, 5, 3.0]), rt60_s, centre_m + 1.3 * sight, centre_m + mics_m
            samples += fftconvolve(signal[:, None], scenes.room_responses(*room), axes=0)
        else:
            samples += delayed(signal, -mics_m @ sight / SPEED_M_S, RATE_HZ)
    return samples + 0.02 * np.random.default_rng(0).standard_normal(samples.shape)


def result_of(samples, mics_m, **sections):
    config = {"array": {"positions": mics_m.tolist()}, "grid": CIRCLE, "spectrum": SPECTRUM}
    sections["input"] = {"sample_rate_hz": RATE_HZ} | sections.get("input", {})
    return localize(samples, config | sections, jobs=1)


def azimuths(result):
    return np.sort(result.sources["azimuth_deg"])


def test_random_rooms_have_the_right_rows_within_their_errors():
    drawn = [scenes.simulated(seed, 1 + seed % 3, scenes.syllables) for seed in range(900, 912)]
    counts = [score(scene, rows_of(scene, "ibf"))[0] for scene in drawn]
    total = sum(counts[1:], counts[0])
    assert total["missed"] + total["false"] <= 1
    for column in ("azimuth_deg", "elevation_deg", "level_db"):
        assert total[column, "held"] >= 0.8 * total[column]


def test_measured_talkers_need_only_the_geometry(real_data):
    folder = real_data / "respeaker-4mic-speech"
    paths = sorted(folder.glob("*/*.wav"))
    assert paths
    for path in paths:
        result = localize(path, {"array": {"positions": str(folder / "mics.csv")}}, jobs=1)
        assert azimuths(result) == pytest.approx(scenes.respeaker(path).azimuths_deg, abs=8)
        assert not result.provenance.warnings


def test_more_talkers_than_microphones_agree_in_table_map_and_regions():
    rng, places_deg = np.random.default_rng(0), [20, 90, 160, 230, 300]
    voices = {at: scenes.syllables(rng) for at in places_deg}
    regions = {str(at): {"azimuth_deg": [at - 20, at + 20]} for at in places_deg}
    result = result_of(heard(voices, ring(4, 0.04), 0), ring(4, 0.04), regions=regions)
    rows = np.sort(result.sources, order="azimuth_deg")
    assert rows["azimuth_deg"] == pytest.approx(places_deg, abs=2)
    assert rows["level_db"] == pytest.approx([*map(scenes.level_db, voices.values())], abs=1.5)
    assert result.power[result.power > 0] == pytest.approx(rows["power"])
    assert [result.regions[name].item() for name in regions] == pytest.approx(rows["power"])


@pytest.mark.parametrize("starts_s", [0, 1.2])
def test_continuous_noises_are_fitted_as_without_onsets(monkeypatch, starts_s):
    rng, is_on = np.random.default_rng(0), np.arange(COUNT) >= starts_s * RATE_HZ
    noises = {at: rms * is_on * rng.standard_normal(COUNT) for at, rms in ((20, 1), (140, 0.8))}
    samples = heard(noises, ring())[:COUNT]
    power = result_of(samples, ring()).power
    monkeypatch.setattr(OnsetKeeper, "kept", lambda self: None)
    assert np.count_nonzero(power) == 2
    assert np.array_equal(power, result_of(samples, ring()).power)


def test_steady_noises_stay_beside_a_talker_unless_they_are_background(tmp_path):
    rng = np.random.default_rng(0)

    def fans():
        return {at: rms * rng.standard_normal(COUNT) for at, rms in ((140, 0.6), (250, 0.3))}

    samples = heard({20: scenes.syllables(rng)} | fans(), ring(), 0.2)[:COUNT]
    assert azimuths(result_of(samples, ring())) == pytest.approx([20, 140, 250], abs=3)
    soundfile.write(quiet := tmp_path / "fans.wav", heard(fans(), ring(), 0.2), RATE_HZ, "FLOAT")
    soundfile.write(take := tmp_path / "take.wav", samples, RATE_HZ, "FLOAT")
    result = result_of(take, ring(), input={"background": str(quiet)})
    assert azimuths(result) == pytest.approx([20], abs=3)


def test_a_talker_who_says_little_is_found_in_a_long_recording():
    rng = np.random.default_rng(0)
    samples = np.tile(heard({20: scenes.syllables(rng)}, ring(4, 0.04)), (15, 1))
    remark = heard({200: scenes.syllables(rng)[: 2 * RATE_HZ]}, ring(4, 0.04))
    samples[40 * RATE_HZ :][: len(remark)] += remark
    assert azimuths(result_of(samples, ring(4, 0.04))) == pytest.approx([20, 200], abs=5)


def test_the_kept_blocks_are_bounded_and_do_not_depend_on_the_segments():
    parts = np.random.default_rng(0).standard_normal((20, 2, 3000, 2))
    parts[:, :, 1234] *= 10

    def kept(length):
        keeper = OnsetKeeper(Blocks(512, 256, "hann", 0), 40)
        for first in range(0, 3000, length):
            keeper.add(parts[:, :, first : first + length], first, 3000)
        return keeper.kept()

    whole = kept(3000)
    assert whole.snapshots.shape == (20, 2, 512)
    assert np.array_equal(whole.snapshots, kept(77).snapshots)
    surest = whole.snapshots[..., whole.novelty.sum(axis=0).argmax()]
    assert np.array_equal(surest.real, parts[:, 0, 1234])


def test_the_powers_of_an_exact_model_are_recovered():
    rng = np.random.default_rng(0)
    columns, powers = gaussian(rng, 3, 4, 5), rng.uniform(0.5, 2, (3, 5))
    white = np.tile(np.eye(4, dtype=complex), (3, 1, 1))
    factor = np.linalg.cholesky((columns * powers[:, None]) @ columns.conj().mT + white)
    fitted = fit_powers(factor, columns, (white, 0 * white.real), 1e-4)
    assert fitted.sources == pytest.approx(powers, rel=0.05)
