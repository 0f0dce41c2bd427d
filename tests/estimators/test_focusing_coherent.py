import numpy as np
import pytest

from sparsebeam_cli.levels.regions import group_power
from sparsebeam_cli.physics import grids
from sparsebeam_cli.sources.table import source_table
from tests.estimators.test_focusing import PLANE, around, db, run
from tests.truth import add_noise, gaussian, line, monopoles, problem_of, spiral, steps


def assert_only(problem, groups, levels_db, tolerance_db):
    estimates = run("ibf", problem)
    found_db = db(group_power(problem, estimates, groups)[0])
    np.testing.assert_allclose(found_db, levels_db, atol=tolerance_db)
    assert np.delete(estimates[0].power, np.concatenate(groups)).sum() < 0.02


def one_signal(rng, snapshots):
    return np.exp(2j * np.pi * rng.uniform(size=(1, snapshots)))


@pytest.mark.parametrize("snapshots", [1, 100])
@pytest.mark.parametrize("seed", range(4))
def test_four_microphones_show_two_sources_in_phase(seed, snapshots):
    rng, mics_m = np.random.default_rng(seed), line(4, 0.05)
    mics_m -= mics_m.mean(axis=0)
    angles_deg, axis_deg = np.array([-20.3, 30.4]), steps(-90, 90, 1)
    waves = np.exp(2j * np.pi * 3400 / 343 * np.outer(mics_m[:, 0], np.sin(np.radians(angles_deg))))
    data = add_noise(rng, waves.sum(axis=1, keepdims=True) * one_signal(rng, snapshots), 30)
    problem = problem_of(data, 3400, mics_m, grids.broadside(axis_deg, mics_m))
    assert_only(problem, [np.flatnonzero(abs(axis_deg - at) < 3) for at in angles_deg], 0, 0.7)


@pytest.mark.parametrize(("snapshots", "snr_db"), [(1, 400), (1, 35), (50, 20)])
@pytest.mark.parametrize("seed", range(8))
def test_three_coherent_sources_between_cells_leave_no_false_cells(seed, snapshots, snr_db):
    rng = np.random.default_rng(seed)
    mics_m = np.c_[rng.uniform(-0.4, 0.4, (12, 2)), np.zeros(12)]
    places_m = np.array([[-0.3, -0.25, 1], [0.3, -0.2, 1], [0, 0.3, 1]])
    places_m[:, :2] += rng.uniform(-0.1, 0.1, (3, 2))
    levels_db = np.array([0, -5, -10])
    gains = 10 ** (levels_db / 20) * one_signal(rng, 3)[0]
    clean = (monopoles(mics_m, places_m, 4000) @ gains)[:, None] * one_signal(rng, snapshots)
    problem = problem_of(add_noise(rng, clean, snr_db), 4000, mics_m, PLANE)
    assert_only(problem, around(places_m), levels_db, 2.5)


def test_one_snapshot_of_noise_seldom_lists_a_source():
    mics_m, bins_hz = line(6, 0.05), np.linspace(1000, 3400, 60)
    noise = gaussian(np.random.default_rng(0), 60, 6, 1)
    problem = problem_of(noise, bins_hz, mics_m, grids.broadside(steps(-90, 90, 1), mics_m))
    tables = [
        source_table(problem.select(slice(bin, bin + 1)), [estimate], np.ones(1), "sparse").rows
        for bin, estimate in enumerate(run("ibf", problem))
    ]
    assert sum(map(bool, tables)) <= 3


def test_weak_coherent_sources_are_not_given_up_for_a_simpler_map():
    rng, mics_m = np.random.default_rng(1), spiral(24)
    places_m = np.array([[x, y, 1] for x in (-0.35, 0, 0.35) for y in (-0.35, 0, 0.35)])[:7]
    levels_db = np.r_[0, np.full(6, -21)]
    gains = 10 ** (levels_db / 20) * one_signal(rng, 7)[0]
    clean = (monopoles(mics_m, places_m, 3000) @ gains)[:, None] * one_signal(rng, 100)
    problem = problem_of(add_noise(rng, clean, 30), 3000, mics_m, PLANE)
    assert_only(problem, around(places_m), levels_db, 2)
