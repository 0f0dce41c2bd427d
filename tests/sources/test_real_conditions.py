"""What a measurement adds to an ideal scene. Recordings are made by pure delays."""

from collections import Counter

import numpy as np
import pytest
import soundfile

from benchmarks import field, field_scenes
from sparsebeam_cli import localize
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.results import UNEXPLAINED
from tests.truth import SPEED_M_S, delayed, ring, spiral

RATE_HZ = 16000
TIME_S = np.arange(2 * RATE_HZ) / RATE_HZ
AXIS = {"start": -0.4, "stop": 0.4, "step": 0.02}
PLANE, CIRCLE = {"x_m": AXIS, "y_m": AXIS, "z_m": 1}, {"azimuth_deg": field_scenes.span(0, 358, 2)}
DOME = CIRCLE | {"elevation_deg": field_scenes.span(0, 80, 10)}
THIRD = {"frequencies_hz": [4000], "bands": "third-octave", "block_size": 512}
SPEECH = {"range_hz": [800, 3000], "bands": "total", "block_size": 256}
SPIRAL_M, RING_M = spiral(40) - spiral(40).mean(axis=0), ring(4, 0.045)


def noise(rng, lower_hz=0, upper_hz=RATE_HZ):
    """Of mean square 1."""
    frequency_hz = np.fft.rfftfreq(len(TIME_S), 1 / RATE_HZ)
    lines = (lower_hz < frequency_hz) & (frequency_hz < upper_hz)
    signal = np.fft.irfft(lines * np.exp(2j * np.pi * rng.random(len(lines))))
    return signal / signal.std()


def tone(frequency_hz):
    return np.sqrt(2) * np.cos(2 * np.pi * frequency_hz * TIME_S)


def from_point(signal, place_m):
    ranges_m = np.linalg.norm(SPIRAL_M - place_m, axis=1)
    return delayed(signal, ranges_m / SPEED_M_S, RATE_HZ) * np.linalg.norm(place_m) / ranges_m


def from_direction(signal, mics_m, azimuth_deg, elevation_deg=0, late_s=0):
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    unit = np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)])
    return delayed(signal, late_s - mics_m @ unit / SPEED_M_S, RATE_HZ)


def run(samples, mics_m, grid, spectrum, hiss=0.01, background=None, **sections):
    samples = samples + hiss * np.random.default_rng(99).standard_normal(samples.shape)
    config = {
        "input": {"sample_rate_hz": RATE_HZ, "background": background},
        "array": {"positions": mics_m.tolist()},
        "grid": grid,
        "spectrum": spectrum,
    }
    return localize(samples, config | sections, jobs=1)


def db(power):
    return 10 * np.log10(power)


def test_the_rates_on_the_field_benchmark():
    counts = sum(
        (
            field.score(field_scenes.standard(500, (condition,), 2000))
            for condition in ("depth", "mismatch", "room", "directive", "interferer", "turbulence")
        ),
        Counter(),
    )
    assert counts["sources"] == 18
    assert counts["missed"] + counts["false"] <= 1


@pytest.mark.parametrize("z_m", [0.82, 1.25])
def test_a_source_off_the_plane_is_one_row_at_its_distance(z_m):
    place_m = np.array([0.15, -0.1, z_m])
    samples = from_point(noise(np.random.default_rng(0), 3700, 4300), place_m)
    (row,) = run(samples, SPIRAL_M, PLANE, THIRD).sources
    assert row["distance_m"] == pytest.approx(np.linalg.norm(place_m), abs=0.005)
    assert [row["x_m"], row["y_m"]] == pytest.approx(place_m[:2] / z_m, abs=0.005)
    assert db(row["power"]) == pytest.approx(0, abs=0.3)


def test_a_dipole_in_the_plane_is_one_row_and_no_louder_than_the_microphones():
    signal = noise(np.random.default_rng(0), 3700, 4300)
    samples = from_point(signal, [-0.128, 0.06, 1]) - from_point(signal, [-0.132, 0.06, 1])
    samples /= samples.std()
    result = run(samples, SPIRAL_M, PLANE, THIRD)
    (row,) = result.sources
    assert [row["x_m"], row["y_m"]] == pytest.approx([-0.13, 0.06], abs=0.01)
    assert max(row["power"], result.power.max()) < samples.var(axis=0).max()


@pytest.fixture
def talker_and_fan(tmp_path):
    rng, mics_m = np.random.default_rng(0), ring(8, 0.05)
    fan, earlier = (2 * from_direction(noise(rng), mics_m, 140) for _ in range(2))
    earlier += 0.01 * rng.standard_normal(earlier.shape)
    soundfile.write(tmp_path / "fan.wav", earlier, RATE_HZ, "FLOAT")
    samples = fan + from_direction(noise(rng), mics_m, 100)
    return lambda **keys: run(
        samples, mics_m, CIRCLE, SPEECH, background=str(tmp_path / "fan.wav"), **keys
    )


@pytest.mark.parametrize("name", ["ibf", "bbf", "cbf", "clean-sc", "cmf"])
def test_the_background_has_no_row(talker_and_fan, name):
    (row,) = talker_and_fan(method={"name": name}).sources
    assert row["azimuth_deg"] == pytest.approx(100, abs=3)
    assert db(row["power"] * 8000 / 2250) == pytest.approx(0, abs=1)


def test_a_method_that_cannot_use_a_background_refuses_it(talker_and_fan):
    with pytest.raises(InputError, match="background"):
        talker_and_fan(method={"name": "srp-phat"})


@pytest.mark.parametrize(("faint", "error"), [(0, 0.4), (0.06, 1)])
def test_a_tone_on_unequal_microphones_is_first_and_has_no_phantom(faint, error):
    late_s = error * np.array([0, 50e-6, -40e-6, 50e-6])
    samples = from_direction(tone(1000), RING_M, 225, 60, late_s)
    samples *= 1 + error * np.array([0, -0.3, -0.2, 0.2])
    samples += faint * from_direction(noise(np.random.default_rng(0)), RING_M, 40, 50)
    first, *others = run(samples, RING_M, DOME, SPEECH, method={"name": "bbf"}).sources
    assert first["azimuth_deg"] == pytest.approx(225, abs=25)
    assert db(first["power"] / samples.var()) == pytest.approx(0, abs=1.5)
    assert [row["azimuth_deg"] for row in others] == pytest.approx([40] * len(others), abs=5)


def test_more_sources_than_the_array_can_hold_are_said_to_be_unexplained():
    rng = np.random.default_rng(0)
    samples = sum(from_direction(noise(rng), RING_M, each) for each in (20, 110, 200, 290))
    assert any(UNEXPLAINED in each for each in run(samples, RING_M, CIRCLE, SPEECH).warnings)


@pytest.mark.parametrize(
    ("frequency_hz", "spectrum"),
    [
        (1010, {"range_hz": [800, 1200]}),
        (63, {"frequencies_hz": [63], "bands": "third-octave"}),
    ],
)
def test_a_tone_is_one_row_at_its_own_frequency_and_level(frequency_hz, spectrum):
    result = run(from_point(tone(frequency_hz), [-0.3, 0.2, 1]), SPIRAL_M, PLANE, spectrum)
    (row,) = result.sources
    assert row["tone_hz"] == pytest.approx(frequency_hz, abs=0.5)
    assert db(row["power"]) == pytest.approx(0, abs=0.5)
    assert not any(UNEXPLAINED in each for each in result.warnings)


@pytest.mark.parametrize("name", ["ibf", "cbf", "clean-sc", "power-fused-lasso"])
def test_an_empty_region_is_below_the_floor(name):
    samples = from_point(noise(np.random.default_rng(0), 3700, 4300), [-0.2, 0, 1])
    regions = {"source": {"x_m": [-0.3, -0.1]}, "empty": {"x_m": [0.2, 0.4]}}
    result = run(samples, SPIRAL_M, PLANE, THIRD, hiss=1, regions=regions, method={"name": name})
    assert db(result.regions["source"].item()) == pytest.approx(0, abs=1)
    assert np.isnan(result.regions["empty"].item())
    assert -35 < db(result.diagnostics["floor_power"].item()) < -15
