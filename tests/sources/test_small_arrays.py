"""Coherent sources and mismatched microphones, which few channels can barely tell from noise."""

import numpy as np
import pytest

from benchmarks.recorded_scenes import span, travel
from benchmarks.source_table import coherent_three, ring_noise, table
from sparsebeam_cli import localize
from sparsebeam_cli.physics import grids
from tests.truth import SPEED_M_S, add_noise, delayed, gaussian, line, problem_of, ring, steps

RATE_HZ, SAMPLES = 16000, 16000
CIRCLE, FAN = {"azimuth_deg": span(0, 358, 2)}, {"angle_deg": span(-90, 90, 1)}
SPHERE = {"azimuth_deg": span(0, 350, 10), "elevation_deg": span(-90, 90, 10)}


def sound(rng, lower_hz, upper_hz):
    """Of mean square 1; a tone if both ends are the same."""
    frequency_hz = np.fft.rfftfreq(SAMPLES, 1 / RATE_HZ)
    inside = (frequency_hz >= lower_hz) & (frequency_hz <= upper_hz)
    signal = np.fft.irfft(inside * np.exp(2j * np.pi * rng.random(len(inside))))
    return signal / signal.std()


def band_rows(rng, mics_m, grid, sources, range_hz, name, mismatch_db=0.0):
    """`sources` are (place, signal) pairs."""
    recording = sum(delayed(signal, travel(mics_m, at)[1], RATE_HZ) for at, signal in sources)
    recording += 0.01 * rng.standard_normal(recording.shape)
    recording *= 10 ** (rng.normal(0, mismatch_db, len(mics_m)) / 20)
    config = {
        "input": {"sample_rate_hz": RATE_HZ},
        "array": {"positions": mics_m.tolist()},
        "grid": grid,
        "spectrum": {"block_size": 512, "range_hz": range_hz, "bands": "total"},
        "method": {"name": name},
    }
    return localize(recording, config, jobs=1).sources


def ball(rng):
    mics_m = rng.standard_normal((12, 3))
    return 0.1 * mics_m / np.linalg.norm(mics_m, axis=1, keepdims=True)


@pytest.mark.parametrize("range_hz", [[900, 1300], [700, 2400]], ids=["narrow", "wide"])
def test_mismatched_microphones_add_no_row_to_a_band(range_hz):
    place = {"azimuth_deg": 113.0, "elevation_deg": 24.0}
    for rng in map(np.random.default_rng, range(10)):
        sources = [(place, sound(rng, *range_hz))]
        (row,) = band_rows(rng, ball(rng), SPHERE, sources, range_hz, "bbf", mismatch_db=0.7)
        assert [row[name] for name in place] == pytest.approx(list(place.values()), abs=3)
        assert 10 * np.log10(row["power"]) == pytest.approx(0, abs=0.7)


@pytest.mark.parametrize("range_hz", [[1900, 2400], [1200, 2400]], ids=["narrow", "wide"])
def test_mismatched_microphones_keep_a_faint_source(range_hz):
    for rng in map(np.random.default_rng, range(3)):
        sources = [
            ({"azimuth_deg": azimuth_deg, "elevation_deg": 24.0}, rms * sound(rng, *range_hz))
            for azimuth_deg, rms in ((113, 1), (250, 0.1))
        ]
        rows = band_rows(rng, ball(rng), SPHERE, sources, range_hz, "bbf", mismatch_db=0.5)
        assert rows["azimuth_deg"] == pytest.approx([113, 250], abs=5)


def test_mismatched_microphones_keep_a_faint_tone_in_a_narrow_band():
    for rng in map(np.random.default_rng, range(3)):
        sources = [
            ({"azimuth_deg": 50.0}, sound(rng, 1600, 1700)),
            ({"azimuth_deg": 165.0}, 0.08 * sound(rng, 1906, 1906)),
        ]
        rows = band_rows(rng, ring(10, 0.08), CIRCLE, sources, [1550, 2000], "ibf", mismatch_db=0.5)
        assert rows["azimuth_deg"] == pytest.approx([50, 165], abs=3)


@pytest.mark.parametrize("name", ["bbf", "cbf"])
def test_a_mismatched_line_does_not_take_a_low_sound_for_a_diffuse_field(name):
    for rng in map(np.random.default_rng, range(5)):
        sources = [({"angle_deg": 34.0}, sound(rng, 170, 220))]
        (row,) = band_rows(rng, line(12, 0.04), FAN, sources, [100, 500], name, mismatch_db=0.7)
        assert row["angle_deg"] == pytest.approx(34, abs=3)


@pytest.mark.parametrize("ends_hz", [(1711, 1711), (1600, 1800)], ids=["tone", "noise"])
@pytest.mark.parametrize("mics_m", [ring(4, 0.04), ring(6, 0.08)], ids=["4", "6"])
def test_two_loudspeakers_with_one_signal_are_two_rows_in_a_band(mics_m, ends_hz):
    for rng in map(np.random.default_rng, range(4)):
        signal = sound(rng, *ends_hz)
        later = 0.7 * delayed(signal, rng.uniform(0, 1e-3, 1), RATE_HZ)[:, 0]
        sources = [({"azimuth_deg": 50.0}, signal), ({"azimuth_deg": 165.0}, later)]
        rows = band_rows(rng, mics_m, CIRCLE, sources, [1550, 1850], "ibf")
        assert rows["azimuth_deg"] == pytest.approx([50, 165], abs=3)
        assert 10 * np.log10(rows["power"]) == pytest.approx([0, -3.1], abs=0.5)


@pytest.mark.parametrize(("snapshots", "snr_db"), [(1, 60), (30, 30)])
def test_three_coherent_sources_on_six_microphones_have_their_rows(snapshots, snr_db):
    mics_m, angles_deg, amplitudes = line(6, 0.05), np.r_[-46.9, 55.7, 21.8], np.r_[1, 0.8, 0.6]
    waves = np.exp(2j * np.pi * 2400 / SPEED_M_S * mics_m[:, :1] * np.sin(np.radians(angles_deg)))
    grid = grids.broadside(steps(-90, 90, 1), mics_m)
    for rng in map(np.random.default_rng, range(8)):
        wave = waves @ (amplitudes * np.exp(2j * np.pi * rng.random(3)))
        noisy = add_noise(rng, np.outer(wave, gaussian(rng, snapshots)), snr_db)
        rows = table(problem_of(noisy, 2400, mics_m, grid))
        assert [row.coordinates["angle_deg"] for row in rows] == pytest.approx(angles_deg, abs=2)


@pytest.mark.parametrize("snapshots", [1, 4])
def test_delay_and_sum_does_not_take_three_coherent_sources_for_noise(snapshots):
    listed = [coherent_three(seed, "cbf", snapshots)[1] for seed in range(40)]
    assert min(listed) > 0


@pytest.mark.parametrize("diffuse", [False, True])
def test_one_snapshot_of_noise_seldom_lists_a_source(diffuse):
    assert sum(bool(ring_noise(seed, "cbf", diffuse)) for seed in range(300)) < 0.02 * 300


@pytest.mark.parametrize("count", [4, 6, 8])
def test_a_small_ring_s_unequal_gains_do_not_split_a_tone(count):
    dome = {"azimuth_deg": span(0, 355, 5), "elevation_deg": span(0, 90, 5)}
    for rng in map(np.random.default_rng, range(8)):
        place = {"azimuth_deg": rng.uniform(10, 350), "elevation_deg": rng.uniform(20, 60)}
        sources = [(place, sound(rng, 1000, 1000))]
        (row,) = band_rows(rng, ring(count, 0.08), dome, sources, [940, 1060], "ibf", 0.5)
        assert [row[name] for name in place] == pytest.approx(list(place.values()), abs=2)
