"""The table of blurred maps and pseudo-spectra."""

import numpy as np
import pytest

from benchmarks.source_table import GRID, MICS_M, table
from sparsebeam_cli.physics import grids
from tests.truth import SPEED_M_S, add_noise, gaussian, line, monopoles, problem_of, ring, steps

SOURCES_M = np.array([[-0.212, 0.013, 1], [0.187, 0.141, 1], [0.04, -0.29, 1]])


@pytest.mark.parametrize("name", ["cbf", "bf", "functional", "mvdr", "music", "srp-phat"])
def test_one_source_has_one_row_whatever_its_side_lobes(name):
    rng = np.random.default_rng(0)
    clean = monopoles(MICS_M, SOURCES_M[0], 5000) @ gaussian(rng, 1, 200)
    (row,) = table(problem_of(add_noise(rng, clean, 30), 5000, MICS_M, GRID), name)
    assert list(row.coordinates.values()) == pytest.approx(SOURCES_M[0], abs=0.008)


@pytest.mark.parametrize("name", ["cbf", "bf"])
@pytest.mark.parametrize("coherent", [False, True])
def test_weaker_sources_are_kept_with_their_levels(name, coherent):
    rng = np.random.default_rng(1)
    signals = [[1], [0.6], [0.4]] * gaussian(rng, 1 if coherent else 3, 200)
    clean = monopoles(MICS_M, SOURCES_M, 3000) @ signals
    rows = table(problem_of(add_noise(rng, clean, 20), 3000, MICS_M, GRID), name)
    places_m = np.array([list(row.coordinates.values()) for row in rows])
    assert places_m == pytest.approx(SOURCES_M, abs=0.025)
    ratios = [row.power for row in rows] / np.mean(abs(signals) ** 2, axis=1)
    assert abs(10 * np.log10(ratios)).max() < (2.5 if coherent else 0.7)


def test_a_grating_lobe_is_no_second_source():
    rng, mics_m = np.random.default_rng(2), line(12, 0.2)
    transfer = np.exp(2j * np.pi * 1500 / SPEED_M_S * mics_m[:, :1] * np.sin(np.radians(30)))
    grid = grids.broadside(steps(-90, 90, 1), mics_m)
    snapshots = add_noise(rng, transfer @ gaussian(rng, 1, 50), 20)
    assert len(table(problem_of(snapshots, 1500, mics_m, grid), "cbf")) == 1


def test_a_source_far_below_the_noise_is_listed():
    rng = np.random.default_rng(3)
    clean = monopoles(MICS_M, SOURCES_M[0], 3000) @ gaussian(rng, 1, 400)
    (row,) = table(problem_of(add_noise(rng, clean, -20), 3000, MICS_M, GRID), "cbf")
    assert list(row.coordinates.values()) == pytest.approx(SOURCES_M[0], abs=0.03)


@pytest.mark.parametrize("frequency_hz", [100, 500, 2000])
def test_a_clear_source_is_not_taken_for_a_diffuse_field_by_a_tiny_array(frequency_hz):
    rng, mics_m = np.random.default_rng(4), ring(4, 0.032)
    transfer = np.exp(2j * np.pi * frequency_hz / SPEED_M_S * mics_m[:, 1:2])
    snapshots = add_noise(rng, transfer @ gaussian(rng, 1, 200), 20)
    grid = grids.directions(steps(0, 360, 2))
    (row,) = table(problem_of(snapshots, frequency_hz, mics_m, grid), "cbf")
    assert row.coordinates["azimuth_deg"] == pytest.approx(90, abs=10)


@pytest.mark.parametrize("name", ["cbf", "srp-phat", "music", "ibf"])
@pytest.mark.parametrize("elevation_deg", [90, 88, 84, -87])
def test_a_source_at_or_near_a_pole_has_one_row(name, elevation_deg):
    rng = np.random.default_rng(5)
    mics_m, grid = (
        rng.uniform(-0.1, 0.1, (24, 3)),
        grids.directions(steps(0, 350, 10), steps(-90, 90, 10)),
    )
    towards = grid.points_at({"azimuth_deg": 203, "elevation_deg": elevation_deg})
    clean = np.exp(2j * np.pi * 2500 / SPEED_M_S * mics_m @ towards)[:, None] * gaussian(rng, 100)
    (row,) = table(problem_of(add_noise(rng, clean, 20), 2500, mics_m, grid), name)
    assert abs(row.coordinates["elevation_deg"]) <= 90
    assert grid.points_at(row.coordinates) @ towards > np.cos(
        np.radians(0.3 if name == "ibf" else 3)
    )


@pytest.mark.parametrize(("channels", "snapshots"), [(6, 30), (8, 1), (12, 1)])
@pytest.mark.parametrize("seed", range(5))
def test_loud_coherent_sources_are_no_noise_to_a_small_array(channels, snapshots, seed):
    rng, mics_m = np.random.default_rng(seed), ring(channels, 0.08)
    grid = grids.directions(steps(0, 360, 2))
    towards = grid.points_at({"azimuth_deg": np.r_[48, 156], "elevation_deg": np.zeros(2)})
    transfer = np.exp(2j * np.pi * 2000 / SPEED_M_S * mics_m @ towards.T)
    clean = transfer @ [[1], [0.5 * np.exp(1j * seed)]] * gaussian(rng, snapshots)
    rows = table(problem_of(add_noise(rng, clean, 30), 2000, mics_m, grid), "cbf")
    assert rows[0].coordinates["azimuth_deg"] == pytest.approx(48, abs=10)
