"""Tables of recordings, whose bins hold the frequencies beside them too."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.recorded_scenes import scene, score, span, travel
from sparsebeam_cli import localize
from tests.truth import delayed, line, ring, spiral

RATE_HZ, SAMPLES = 48000, 24000
PLANE = {"x_m": span(-0.5, 0.5, 0.05), "y_m": span(-0.5, 0.5, 0.05), "z_m": 1.0}
PLACE = {"x_m": 0.312, "y_m": -0.13}


def sound(lower_hz, upper_hz):
    """Of mean square 1, with a flat spectrum; a tone if both ends are the same."""
    frequency_hz = np.fft.rfftfreq(SAMPLES, 1 / RATE_HZ)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(len(frequency_hz)))
    signal = np.fft.irfft(phases * (abs(frequency_hz.clip(lower_hz, upper_hz) - frequency_hz) < 1))
    return signal / signal.std()


def rows_of(signal, spectrum, name="ibf", noise=0.01, mics_m=None, grid=PLANE, place=PLACE):
    mics_m = spiral(32) if mics_m is None else mics_m
    gains, delays_s = travel(mics_m, place)
    recording = gains * delayed(signal, delays_s, RATE_HZ)
    recording += noise * np.random.default_rng(1).standard_normal(recording.shape)
    config = {
        "input": {"sample_rate_hz": RATE_HZ},
        "array": {"positions": mics_m.tolist()},
        "grid": grid,
        "spectrum": spectrum,
        "method": {"name": name},
    }
    return localize(recording, config, jobs=1).sources


@pytest.mark.parametrize("name", ["ibf", "bbf"])
@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("ends_hz", [(1010, 1010), (496, 496), (900, 1400)])
def test_a_tone_or_a_band_of_noise_is_one_point(name, noise, ends_hz):
    (row,) = rows_of(sound(*ends_hz), {"range_hz": [300, 1700], "bands": "total"}, name, noise)
    assert [row["x_m"], row["y_m"]] == pytest.approx(list(PLACE.values()), abs=0.004)
    assert 10 * np.log10(row["power"]) == pytest.approx(0, abs=0.2)
    assert np.isnan(row["x_extent_m"])


@pytest.mark.parametrize("name", ["ibf", "bbf"])
def test_low_octaves_have_no_row_towards_the_axis(name):
    rows = rows_of(sound(0, RATE_HZ), {"range_hz": [250, 500], "bands": "octave"}, name)
    assert rows["x_m"] == pytest.approx([PLACE["x_m"]] * 2, abs=0.01)


@pytest.mark.parametrize("block_size", [128, 256, 1024])
def test_a_block_that_is_short_for_the_array_keeps_the_level(block_size):
    spectrum = {"block_size": block_size, "range_hz": [3000, 4000], "bands": "total"}
    grid, place = {"angle_deg": span(-90, 90, 1)}, {"angle_deg": 20.4}
    (row,) = rows_of(sound(0, RATE_HZ), spectrum, mics_m=line(32, 0.04), grid=grid, place=place)
    assert row["angle_deg"] == pytest.approx(20.4, abs=0.2)
    bins_hz = np.fft.rfftfreq(block_size, 1 / RATE_HZ)
    share = np.count_nonzero((bins_hz >= 3000) & (bins_hz <= 4000)) * 2 / block_size
    assert 10 * np.log10(row["power"] / share) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(("name", "seeds"), [("ibf", range(12)), ("bbf", range(12, 30))])
def test_random_recordings_have_the_right_rows(name, seeds):
    counts = sum((score(scene(seed), name)[0] for seed in seeds), Counter())
    assert counts["owed"] >= len(seeds)
    assert (counts["false"], counts["missed"], counts["off"]) == (0, 0, 0)


def test_a_small_mismatched_ring_keeps_two_opposite_sources():
    rng, mics_m = np.random.default_rng(3), ring(8, 0.05)
    gains = 10 ** rng.normal(0, 0.025, 8)
    recording = 0.03 * rng.standard_normal((16000, 8))
    for azimuth_deg, rms in ((77, 1), (250, 0.5)):
        delays_s = travel(mics_m, {"azimuth_deg": azimuth_deg})[1]
        recording += gains * delayed(rms * rng.standard_normal(16000), delays_s, 16000)
    config = {
        "input": {"sample_rate_hz": 16000},
        "array": {"positions": mics_m.tolist()},
        "grid": {"azimuth_deg": span(0, 358, 2)},
        "spectrum": {"block_size": 256, "frequencies_hz": [750]},
    }
    rows = localize(recording, config, jobs=1).sources
    assert rows["azimuth_deg"] == pytest.approx([77, 250], abs=2)
