"""The fused forms solve a band as a whole. benchmarks/whole_bands.py has more seeds."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.whole_bands import band, errors
from sparsebeam_cli.levels.regions import group_power
from sparsebeam_cli.physics import grids
from tests.block_sparse import PLANE, run
from tests.truth import SPEED_M_S, gaussian, monopoles, problem_of, ring, spiral, steps

pytestmark = pytest.mark.parametrize("name", ["power-fused-lasso", "fused-lasso"])

BINS_HZ = np.linspace(2240, 2820, 12)
SPOTS_M = np.array([[0.3, 0.2, 1], [-0.25, -0.3, 1]])
NEAR = [np.flatnonzero(np.linalg.norm(PLANE.points - each, axis=1) < 0.1) for each in SPOTS_M]


def heard(powers, noise=0.05):
    """Two points with these powers in each bin, (F, 2)."""
    rng = np.random.default_rng(1000)
    columns = np.array([monopoles(spiral(32), SPOTS_M, each) for each in BINS_HZ])
    signals = np.sqrt(powers)[..., None] * np.sign(gaussian(rng, len(BINS_HZ), 2, 60))
    data = columns @ signals + noise * gaussian(rng, len(BINS_HZ), 32, 60)
    return replace(problem_of(data, BINS_HZ, spiral(32), PLANE), is_band=True)


def n_solves(estimates):
    return len({each.diagnostics["mu_1"] for each in estimates})


@pytest.mark.parametrize("seed", range(1000, 1004))
def test_a_line_a_sloping_point_and_a_tone_keep_their_places_and_levels(name, seed):
    found = errors(*band(seed, in_phase=name == "fused-lasso"), name)
    assert max(found[:3]) < 1.5
    assert max(found[3:6]) < 0.04


def test_few_solves_give_each_bin_its_own_levels(name):
    powers = np.c_[np.linspace(1, 0.5, 12), np.linspace(0.2, 1, 12)]
    problem = heard(powers)
    estimates = run(problem, name)
    assert n_solves(estimates) <= 3
    assert all(each.diagnostics["converged"] for each in estimates)
    assert abs(10 * np.log10(group_power(problem, estimates, NEAR) / powers)).max() < 0.7


@pytest.mark.parametrize("index", [0, 3, 6])
def test_a_loud_tone_does_not_bury_a_source_of_the_other_bins(name, index):
    powers = np.c_[1e4 * (np.arange(12) == index), np.ones(12)]
    problem = heard(powers)
    tone, broad = group_power(problem, run(problem, name), NEAR).T
    assert 10 * np.log10(tone[index] / 1e4) == pytest.approx(0, abs=0.5)
    assert 10 * np.log10(np.delete(broad, index).mean()) == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_one_sounding_bin_among_silent_or_noisy_ones(name, noise):
    problem = heard(np.outer(np.arange(12) == 1, [1, 0]), noise)
    estimates = run(problem, name)
    assert group_power(problem, estimates, NEAR).sum(axis=0) == pytest.approx([1, 0], abs=0.1)
    assert len({frozenset(each.diagnostics) for each in estimates}) == 1


def test_a_given_mu_is_solved_in_every_bin(name):
    problem = heard(np.ones((12, 2))).select(slice(3))
    whole, apart = (run(replace(problem, is_band=each), name, mu_1="5%") for each in (True, False))
    np.testing.assert_array_equal([each.power for each in whole], [each.power for each in apart])


@pytest.mark.parametrize("seed", range(1000, 1003))
def test_a_ring_keeps_two_directions_apart_over_two_octaves(name, seed):
    """Each source sounds in half of the bins, as the harmonics of two voices do."""
    rng, grid = np.random.default_rng(seed), grids.directions(steps(0, 358, 2))
    bins_hz, cells = np.linspace(800, 3200, 49), (rng.integers(180) + np.array([0, 50])) % 180
    delays_s = -ring() @ grid.points[cells].T / SPEED_M_S
    powers = np.eye(2)[rng.integers(2, size=49)]
    signals = np.sqrt(powers)[..., None] * np.sign(gaussian(rng, 49, 2, 100))
    data = np.exp(-2j * np.pi * bins_hz[:, None, None] * delays_s) @ signals
    problem = problem_of(data + 0.1 * gaussian(rng, 49, 8, 100), bins_hz, ring(), grid)
    estimates = run(replace(problem, is_band=True), name)
    near = [np.arange(cell - 5, cell + 6) % 180 for cell in cells]
    found = group_power(problem, estimates, near).sum(axis=0)
    assert abs(10 * np.log10(found / powers.sum(axis=0))).max() < 0.5
    power = sum(each.power for each in estimates)
    for around in near:
        assert abs(np.average(np.arange(-10, 11, 2), weights=power[around])) < 2
