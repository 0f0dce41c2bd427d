"""`mu: auto`. benchmarks/block_sparse_accuracy.py runs the same scenes with more seeds."""

import tracemalloc

import h5py
import numpy as np
import pytest

from sparsebeam_cli import localize
from sparsebeam_cli.physics import grids
from tests.block_sparse import (
    ANGLES_DEG,
    PLANE,
    amplitude_error,
    best_fixed_error,
    figure_3,
    figure_6,
    in_phase_line,
    line_columns,
    line_problem,
    observed,
    point_columns,
    random_scene,
    run,
)
from tests.commands import ROOT
from tests.truth import add_noise, gaussian, monopoles, problem_of, ring, spiral, steps


def test_figure_6_comes_out_within_15_percent():
    rng = np.random.default_rng(100)
    truths = [figure_6(rng) for _ in range(50)]
    errors = [amplitude_error(observed(rng, x), x) for x in truths]
    assert np.median(errors) <= 0.15


@pytest.mark.parametrize("snr_db", [40, 300])
def test_figure_3_keeps_its_two_points_beside_the_block(snr_db):
    rng = np.random.default_rng(1003)
    truths = [figure_3(rng) for _ in range(20)]
    # Either point, lost or smeared, would leave an error of 0.1 or more.
    errors = [amplitude_error(observed(rng, x, snr_db), x) for x in truths]
    assert np.mean(np.array(errors) < 0.05) >= 0.85


def test_auto_is_near_the_best_fixed_mu_on_random_scenes():
    rng, ratios = np.random.default_rng(101), []
    for _ in range(15):
        x = random_scene(rng)
        problem = observed(rng, x)
        ratios.append(amplitude_error(problem, x) / best_fixed_error(problem, x, count=5))
    assert np.median(ratios) <= 1.5


@pytest.mark.parametrize("seed", range(3))
def test_a_line_in_phase_stays_thin_and_even(seed):
    problem, on_line = in_phase_line(np.random.default_rng(seed))
    (estimate,) = run(problem, "fused-lasso")
    along = estimate.power[on_line]
    assert along.std() / along.mean() <= 0.3
    assert along.sum() >= 0.85 * estimate.power.sum()
    assert estimate.diagnostics["converged"]


def test_a_patch_in_phase_keeps_its_outline():
    inside = (abs(PLANE.points[:, 0] - 0.1) < 0.11) & (abs(PLANE.points[:, 1]) < 0.16)
    rng = np.random.default_rng(0)
    pattern = point_columns(spiral(), PLANE.points[inside], 3000).sum(axis=1, keepdims=True)
    problem = problem_of(add_noise(rng, pattern * gaussian(rng, 1, 100), 20), 3000, spiral(), PLANE)
    power = run(problem, "fused-lasso")[0].power
    assert np.array_equal(power > 0.25 * power.max(), inside)


@pytest.mark.parametrize("name", ["fused-lasso", "tv"])
@pytest.mark.parametrize("steps_m", [(0.01, 0.01), (0.01, 0.025)])
def test_a_grid_far_finer_than_the_beam_keeps_a_patch_and_its_level(name, steps_m):
    grid = grids.positions(*(steps(-0.4, 0.4, step_m) for step_m in steps_m), 1.0)
    inside = (abs(grid.points[:, :2] - [0.1, -0.05]) < [0.155, 0.205]).all(axis=1)
    rng = np.random.default_rng(1004)
    pattern = point_columns(spiral(), grid.points[inside], 2000).sum(axis=1, keepdims=True)
    data = add_noise(rng, pattern * np.sign(gaussian(rng, 1, 100)), 20)
    assert amplitude_error(problem_of(data, 2000, spiral(), grid), inside, name) < 0.3


def test_a_coarse_grid_wraps_around_with_the_directions():
    grid, mics_m = grids.directions(steps(0, 358, 2), steps(-40, 40, 2)), ring(16, 0.2)
    rng = np.random.default_rng(1005)
    wave = np.exp(2j * np.pi * 1000 / 343 * mics_m[:, :1])  # from azimuth 0
    data = add_noise(rng, wave * gaussian(rng, 1, 100), 20)
    (estimate,) = run(problem_of(data, 1000, mics_m, grid), "tv")
    mean = estimate.power @ grid.points
    assert abs(np.degrees(np.arctan2(mean[1], mean[0]))) < 2
    assert estimate.diagnostics["converged"]


@pytest.mark.parametrize("name", ["fused-lasso", "lasso"])
@pytest.mark.parametrize(("n_snapshots", "snr_db"), [(1, 30), (6, 20), (100, 5), (100, 300)])
@pytest.mark.parametrize(("n_mics", "frequency_hz"), [(16, 1500), (128, 4000)])
def test_point_sources_keep_their_place_and_level(name, n_snapshots, snr_db, n_mics, frequency_hz):
    rng = np.random.default_rng(1)
    places_m, rms = np.array([[0.2, 0.1, 1], [-0.26, -0.19, 1]]), np.array([1, 0.5])
    signals = gaussian(rng, 2, n_snapshots)
    signals *= (rms / np.sqrt(np.mean(abs(signals) ** 2, axis=1)))[:, None]
    data = add_noise(rng, monopoles(spiral(n_mics), places_m, frequency_hz) @ signals, snr_db)
    (estimate,) = run(problem_of(data, frequency_hz, spiral(n_mics), PLANE), name)
    points_m = PLANE.points[estimate.field.cells]
    for place_m, true_rms in zip(places_m, rms, strict=True):
        near = np.linalg.norm(points_m - place_m, axis=1) < 0.15
        power = estimate.power[estimate.field.cells[near]]
        assert np.linalg.norm(power @ points_m[near] / power.sum() - place_m) < 0.025
        found_rms = np.linalg.norm(estimate.field.rows[near].sum(axis=0))
        assert 20 * np.log10(found_rms / true_rms) == pytest.approx(0, abs=0.7)


@pytest.mark.parametrize("name", ["fused-lasso", "lasso"])
def test_a_point_between_coarse_cells_keeps_its_level(name):
    rng, grid = np.random.default_rng(0), grids.positions(*2 * [steps(-0.5, 0.5, 0.05)], 1.0)
    clean = monopoles(spiral(32), [0.22, -0.13, 1], 4400) * np.sign(gaussian(rng, 1, 100))
    (estimate,) = run(problem_of(add_noise(rng, clean, 30), 4400, spiral(32), grid), name)
    level_db = 20 * np.log10(np.linalg.norm(estimate.field.rows.sum(axis=0)))
    assert level_db == pytest.approx(0, abs=0.5)


def test_four_microphones_find_a_direction():
    mics_m, grid, rng = ring(4, 0.04), grids.directions(steps(0, 358, 2)), np.random.default_rng(2)
    wave = np.exp(2j * np.pi * 2000 / 343 * mics_m @ grid.points[35])[:, None]
    data = add_noise(rng, wave * np.sign(gaussian(rng, 1, 50)), 20)
    power = run(problem_of(data, 2000, mics_m, grid), "fused-lasso")[0].power
    assert power.argmax() == 35
    assert 10 * np.log10(power.max()) == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("name", ["fused-lasso", "lasso", "tv", "elastic-net", "tikhonov"])
def test_the_choice_is_free_of_scale_and_is_recorded(name):
    rng = np.random.default_rng(3)
    data = observed(rng, figure_6(rng)).spectra.snapshots[0]
    small, large = (run(line_problem(scale * data), name)[0] for scale in (1e-6, 1e6))
    np.testing.assert_allclose(large.power, 1e24 * small.power, atol=1e-4 * large.power.max())
    for key in (key for key in small.diagnostics if key.startswith("mu_")):
        growth = 1 if key == "mu_2" else 1e12
        assert 0 < large.diagnostics[key] == pytest.approx(growth * small.diagnostics[key], 1e-4)
    assert name == "tikhonov" or small.diagnostics["refitted"]


def test_noise_alone_is_not_fitted():
    rng = np.random.default_rng(6)
    fits = [run(line_problem(gaussian(rng, 20, 1)), "fused-lasso")[0] for _ in range(20)]
    assert np.mean([fit.diagnostics["explained"] for fit in fits]) < 0.2


def test_a_bin_of_white_noise_is_not_solved_at_all():
    data = gaussian(np.random.default_rng(7), 32, 100)
    (estimate,) = run(problem_of(data, 2000, spiral(32), PLANE), "fused-lasso")
    assert estimate.diagnostics["iterations"] == 0
    assert not estimate.power.any()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("n_mics", "n_snapshots"), [(4, 200), (6, 1), (6, 200), (8, 200)])
def test_a_small_array_does_not_take_its_sources_for_noise(n_mics, n_snapshots, seed):
    rng, angles_deg = np.random.default_rng(seed), np.array([-30, 14])
    signals = np.sign(gaussian(rng, 2, n_snapshots)) * [[1], [0.56]]
    data = add_noise(rng, line_columns(angles_deg, n_mics) @ signals, 40)
    (estimate,) = run(line_problem(data), "fused-lasso")
    for angle_deg, amplitude in zip(angles_deg, (1, 0.56), strict=True):
        near = abs(ANGLES_DEG[estimate.field.cells] - angle_deg) <= 2
        found = np.sqrt(n_mics) * np.linalg.norm(estimate.field.rows[near].sum(axis=0))
        assert found == pytest.approx(amplitude, rel=0.1)


def test_a_mu_that_is_given_stays_beside_one_that_is_auto():
    rng = np.random.default_rng(4)
    problem = observed(rng, figure_6(rng))
    for key, other in (("mu_1", "mu_tv"), ("mu_tv", "mu_1")):
        found = run(problem, "fused-lasso", **{key: 0.5})[0].diagnostics
        assert found[key] == 0.5
        assert found[other] > 0


def test_tv_on_a_plane_is_certified_without_newton_steps(monkeypatch):
    monkeypatch.setattr("sparsebeam_cli.solvers.fused.working_set._MOST_STEP_BYTES", 0)
    rng, line_m = np.random.default_rng(8), np.linspace([-0.25, 0.1, 1], [0.25, 0.1, 1], 51)
    data = add_noise(rng, monopoles(spiral(), line_m, 2000) @ gaussian(rng, 51, 200), 20)
    found = run(problem_of(data, 2000, spiral(), PLANE), "tv")[0].diagnostics
    assert found["converged"]
    assert found["iterations"] < 2000


def test_a_large_grid_needs_little_memory():
    rng, grid = np.random.default_rng(5), grids.positions(*2 * [steps(-0.5, 0.5, 0.01)], 1.0)
    clean = monopoles(spiral(), [[0.1, 0.2, 1], [-0.2, 0, 1]], 4000) @ gaussian(rng, 2, 100)
    problem = problem_of(add_noise(rng, clean, 20), 4000, spiral(), grid)
    run(observed(rng, figure_6(rng)), "fused-lasso")  # compiling is no part of it
    tracemalloc.start()
    (estimate,) = run(problem, "fused-lasso")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimate.diagnostics["converged"]
    assert peak_bytes < 300e6


def test_the_airfoils_strongest_points_lie_on_its_edge(real_data):
    folder = real_data / "acoular-airfoil"
    overrides = [
        "method={name: fused-lasso}",
        f"array.positions={folder / 'mics.csv'}",
        f"input.calibration={folder / 'example_calib.xml'}",
    ]
    config = ROOT / "configs/airfoil.yaml"
    result = localize(folder / "example_data.h5", config, overrides=overrides, jobs=1)
    power = result.power[0, 0]
    x_m = result.axes["x_m"][np.nonzero(power > 0.5 * power.max())[0]]
    assert abs(x_m + 0.25).max() < 0.021
    assert result.diagnostics["converged"].all()


def test_the_towed_arrays_arrivals_lie_in_their_sector(real_data, tmp_path):
    folder = real_data / "mapex2000-towed-array"
    measured = np.load(folder / "snapshots.npz")
    with h5py.File(tmp_path / "towed.h5", "w") as file:
        file["frequency_hz"] = measured["frequencies_hz"]
        file["snapshots"] = measured["pressure"][..., None]
    config = {
        "input": {"exclude_channels": [10, 112]},
        "array": {"positions": str(folder / "mics.csv")},
        "medium": {"fluid": "water", "sound_speed_m_s": 1520},
        "grid": {"kind": "broadside", "angle_deg": {"start": -90, "stop": 90, "step": 0.25}},
        "spectrum": {"range_hz": [250, 370]},
        "method": {"name": "lasso"},
    }
    result = localize(tmp_path / "towed.h5", config, jobs=1)
    from_endfire_deg, power = 90 - result.axes["angle_deg"], result.power[0]
    inside = (from_endfire_deg >= 5) & (from_endfire_deg <= 30)
    assert inside[power.argmax(axis=1)].all()
    assert power[:, inside].sum() > 0.9 * power.sum()
    assert result.diagnostics["converged"].all()
