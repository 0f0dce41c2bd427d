from dataclasses import replace

import numpy as np
import pytest

from sparsebeam_cli.levels.regions import group_power
from sparsebeam_cli.physics import grids
from sparsebeam_cli.physics.noise import diffuse_coherence
from tests.estimators.test_focusing import (
    MICS_M,
    OFF_GRID_M,
    ON_GRID_M,
    PLANE,
    around,
    db,
    level_errors_db,
    pair,
    run,
)
from tests.truth import gaussian, line, monopoles, problem_of, ring, steps

SNAPSHOTS = 300


def noise_of(kind, rng, mics_m, frequency_hz):
    """(M, L) of unit mean power. The diffuse field is made of plane waves, not from its formula."""
    noise = gaussian(rng, len(mics_m), SNAPSHOTS)
    if kind == "per-channel":
        noise *= np.geomspace(0.1, 1, len(mics_m))[np.argsort(mics_m[:, 0] % 0.01), None]
    elif kind == "diffuse":
        towards = rng.standard_normal((SNAPSHOTS, 3, 40))
        towards /= np.linalg.norm(towards, axis=1, keepdims=True)
        waves = np.exp(2j * np.pi * frequency_hz / 343 * mics_m @ towards)
        noise = 0.1 * noise + np.vecdot(gaussian(rng, SNAPSHOTS, 1, 40), waves).T / np.sqrt(40)
    return noise / np.sqrt(np.mean(abs(noise) ** 2))


def test_the_diffuse_coherence_is_that_of_many_plane_waves():
    rng, mics_m = np.random.default_rng(0), ring(6, 0.1)
    noise = np.hstack([noise_of("diffuse", rng, mics_m, 900) for _ in range(20)])
    coherence = diffuse_coherence(mics_m, np.array([900.0]), 343)[0]
    np.testing.assert_allclose(noise @ noise.conj().T / noise.shape[1], coherence, atol=0.05)


@pytest.mark.parametrize("kind", ["white", "per-channel", "diffuse"])
@pytest.mark.parametrize(
    ("name", "told"), [("ibf", False), ("ibf", True), ("bbf", False), ("sbl", False)]
)
def test_a_source_below_the_noise_keeps_its_level(name, told, kind):
    rng, bins_hz = np.random.default_rng(1), [900, 1300, 2500]
    signals = np.sqrt(0.3) * gaussian(rng, 3, 1, SNAPSHOTS)
    noise = np.array([noise_of(kind, rng, MICS_M, each) for each in bins_hz])
    clean = np.array([monopoles(MICS_M, OFF_GRID_M[0], each) for each in bins_hz]) @ signals
    problem = problem_of(clean + noise, bins_hz, MICS_M, PLANE)
    estimates = run(name, problem, noise=kind if told else "auto")
    (cells,) = around(OFF_GRID_M[:1])
    found = group_power(problem, estimates, [cells])
    assert abs(db(found / np.mean(abs(signals) ** 2, axis=2))).max() < 1
    for estimate in estimates:
        assert np.delete(estimate.power, cells).sum() < 0.03
        assert abs(db(estimate.diagnostics["noise_power"])) < 0.5


@pytest.mark.parametrize("kind", ["white", "per-channel", "diffuse"])
def test_noise_alone_leaves_the_map_all_but_empty(kind):
    rng, bins_hz = np.random.default_rng(2), np.geomspace(300, 4000, 12)
    noise = [noise_of(kind, rng, MICS_M, each) for each in bins_hz]
    estimates = run("ibf", problem_of(noise, bins_hz, MICS_M, PLANE))
    assert max(each.power.sum() for each in estimates) < 0.1
    assert np.median([each.power.sum() for each in estimates]) < 0.01


@pytest.mark.parametrize("name", ["ibf", "bbf", "sbl"])
@pytest.mark.parametrize("snr_db", [5, 30])
@pytest.mark.parametrize("count", [2, 4, 8])
def test_a_small_array_s_low_source_is_not_taken_for_noise(name, snr_db, count):
    rng, mics_m, bins_hz = np.random.default_rng(3), ring(count, 0.032), np.geomspace(100, 800, 12)
    grid = grids.directions(steps(0, 180, 2))
    arrival = np.exp(2j * np.pi * np.outer(bins_hz, mics_m @ grid.points[33]) / 343)
    signals = gaussian(rng, 12, 1, SNAPSHOTS)
    noise = 10 ** (-snr_db / 20) * gaussian(rng, 12, count, SNAPSHOTS)
    problem = problem_of(arrival[..., None] * signals + noise, bins_hz, mics_m, grid)
    found = group_power(problem, run(name, problem), [np.arange(grid.size)])
    assert abs(db(found / np.mean(abs(signals) ** 2, axis=2))).max() < 0.7


@pytest.mark.parametrize("name", ["bf", "ibf", "bbf", "sbl"])
def test_what_the_background_holds_is_left_out_of_the_map(name):
    rng, bins_hz = np.random.default_rng(4), [1500, 2500]
    transfer = np.array([monopoles(MICS_M, OFF_GRID_M, each) for each in bins_hz])

    def recording(signals):
        noise = 0.3 * gaussian(rng, 2, 32, SNAPSHOTS)
        return problem_of(transfer @ signals + noise, bins_hz, MICS_M, PLANE)

    signals = [[1], [3]] * gaussian(rng, 2, 2, SNAPSHOTS)
    background = recording([[0], [3]] * gaussian(rng, 2, 2, SNAPSHOTS)).spectra
    problem = replace(recording(signals), background=background)
    found = group_power(problem, run(name, problem), around(OFF_GRID_M))
    assert abs(db(found[:, 0] / np.mean(abs(signals[:, 0]) ** 2, axis=1))).max() < 1
    assert found[:, 1].max() < 1.5  # of 9


def test_a_band_finds_a_source_that_no_few_bins_show():
    rng, mics_m, bins_hz = np.random.default_rng(5), ring(8, 0.1), np.linspace(1000, 4000, 2000)
    grid = grids.directions(steps(0, 355, 5))
    arrival = np.exp(2j * np.pi * np.outer(bins_hz, mics_m @ grid.points[20]) / 343)
    snapshots = 0.12 * arrival[..., None] * gaussian(rng, 2000, 1, 4) + gaussian(rng, 2000, 8, 4)
    estimates = run("bbf", problem_of(snapshots, bins_hz, mics_m, grid), noise="white")
    assert abs(sum(each.power for each in estimates).argmax() - 20) <= 1


@pytest.mark.parametrize("name", ["ibf", "bbf"])
@pytest.mark.parametrize("excess_db", [15, 35])
def test_one_very_noisy_channel_hides_no_source(name, excess_db):
    problem, signals = pair([2000, 2500], snapshots=30)
    noise = 10 ** (excess_db / 20) * gaussian(np.random.default_rng(6), 2, 30)
    problem.spectra.snapshots[:, 7] += noise
    assert abs(level_errors_db(problem, run(name, problem), ON_GRID_M, signals)).max() < 0.5


@pytest.mark.parametrize("name", ["ibf", "bbf", "sbl"])
@pytest.mark.parametrize(("x_m", "aperture"), [(0.7, "uniform"), (0.2, {"x_m": [-0.5, 0.05]})])
def test_a_louder_source_just_outside_is_noise(name, x_m, aperture):
    places_m = np.array([[x_m, 0.02, 1], OFF_GRID_M[0]])
    problem, signals = pair([1000, 1400, 1800], places_m)
    estimates = run(name, problem, aperture=aperture)
    assert abs(level_errors_db(problem, estimates, places_m[1:], signals[:, 1:])).max() < 1
    assert max(each.power.sum() for each in estimates) < 0.15
    assert all(each.fitted.outside_power > each.fitted.listed_power for each in estimates)


def test_a_louder_source_further_outside_leaves_no_speckle():
    places_m = np.array([[0.8, 0, 1], OFF_GRID_M[0]])
    problem, signals = pair([2600, 3000, 3400], places_m, snr_db=30)
    estimates = run("ibf", problem)
    assert abs(level_errors_db(problem, estimates, places_m[1:], signals[:, 1:])).max() < 1
    assert max(each.power.sum() for each in estimates) < 0.15


def test_a_source_within_a_step_of_the_rim_stays_whole():
    places_m = np.array([[0.53, 0, 1], OFF_GRID_M[0]])
    problem, signals = pair([2000], places_m, snr_db=30)
    estimates = run("ibf", problem)
    found = group_power(problem, estimates, around(places_m[:1], radius_m=0.3))
    assert abs(db(found / np.mean(abs(signals[0, 0]) ** 2))) < 1
    assert not estimates[0].fitted.outside_power


@pytest.mark.parametrize("kind", ["broadside", "directions"])
def test_a_wave_beside_a_sector_is_noise_and_a_mirror_image_is_not(kind):
    rng, mics_m = np.random.default_rng(7), line(16, 0.1)
    grid = grids.broadside(steps(0, 90, 1), mics_m)
    if kind == "directions":  # its added azimuths below 0 mirror those above
        grid = grids.directions(steps(0, 90, 1))
    sines = np.array([np.sin(np.radians(65)), -0.12])
    clean = np.exp(2j * np.pi * 1000 / 343 * np.outer(mics_m[:, 0], sines)) * [1, 2]
    snapshots = clean @ gaussian(rng, 2, SNAPSHOTS) + 0.1 * gaussian(rng, 16, SNAPSHOTS)
    (estimate,) = run("ibf", problem_of(snapshots, 1000, mics_m, grid))
    assert abs(db(estimate.fitted.outside_power / 4)) < 1
    assert grid.points[estimate.power.argmax(), 0] == pytest.approx(sines[0])
    assert abs(db(estimate.power.sum())) < 1
