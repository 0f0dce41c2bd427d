import runpy
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks import focusing_paper as paper
from sparsebeam_cli import localize
from sparsebeam_cli.datatypes import Spectra
from sparsebeam_cli.estimators.bayesian.methods import Bbf, Ibf, bbf
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.levels.regions import group_power, source_factor
from sparsebeam_cli.physics import grids
from tests.commands import ROOT
from tests.truth import add_noise, delayed, gaussian, line, monopoles, problem_of, spiral, steps

MICS_M = spiral(32)
PLANE = grids.positions(steps(-0.5, 0.5, 0.05), steps(-0.5, 0.5, 0.05), 1.0)
ON_GRID_M = np.array([[-0.2, 0.1, 1], [0.25, -0.15, 1]])
OFF_GRID_M = ON_GRID_M + np.array([0.017, -0.022, 0])
POWER_LAW = {"prior": "generalized-gaussian"}
VARIANTS = [
    ("bf", {}),
    ("ibf", {}),
    ("ibf", {"start": "gaussian"}),
    ("ibf", {**POWER_LAW, "p": 0.0}),
    ("ibf", {**POWER_LAW, "p": 1.0, "noise": "per-channel"}),
    ("bbf", {}),
    ("bbf", {"start": "gaussian", "noise": "diffuse"}),
    ("sbl", {}),
    ("sbl", {"broadband": True}),
]


def run(name, problem, **settings):
    return METHODS[name].function(problem, METHODS[name].options(name=name, **settings))


def db(ratio):
    return 10 * np.log10(np.asarray(ratio) + 1e-30)


def around(places_m, grid=PLANE, radius_m=0.13):
    return [np.flatnonzero(np.linalg.norm(grid.points - at, axis=1) < radius_m) for at in places_m]


def pair(bins_hz=(2500,), places_m=ON_GRID_M, snapshots=100, snr_db=20, coherent=False, seed=0):
    """Two sources 10 dB apart, and the (F, 2, L) signals that they cause at the centroid."""
    rng = np.random.default_rng(seed)
    signals = [[1], [0.316]] * gaussian(rng, len(bins_hz), 1 if coherent else 2, snapshots)
    clean = np.array([monopoles(MICS_M, places_m, each) for each in bins_hz]) @ signals
    return problem_of(add_noise(rng, clean, snr_db), bins_hz, MICS_M, PLANE), signals


def level_errors_db(problem, estimates, places_m, signals):
    return db(
        group_power(problem, estimates, around(places_m)) / np.mean(abs(signals) ** 2, axis=2)
    )


def test_the_paper_s_weak_monopole_is_found_at_low_frequency():
    assert np.mean(paper.two_monopoles(100, 200, 0.06)[:, 1] < 4) >= 0.5
    assert np.mean(paper.two_monopoles(300, 200, 0.06)[:, 1] < 4) >= 0.95


def test_the_paper_s_monopoles_are_right_at_10_khz():
    assert paper.two_monopoles(10000, 200, 0).max() < 1


def test_bbf_has_the_paper_s_four_monopoles_in_all_1991_bins():
    errors_db = paper.four_monopoles(bbf, Bbf(name="bbf"))[0]
    assert errors_db.shape == (1991, 4)
    assert np.mean(errors_db < 3) >= 0.99


def test_bbf_as_printed_has_them_too():
    errors_db, iterations, _ = paper.four_monopoles(bbf, Bbf(name="bbf", **paper.AS_PRINTED), 200)
    assert np.mean(errors_db < 3) >= 0.99
    assert iterations < 20


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("name", ["ibf", "bbf", "sbl"])
def test_pure_delays_give_the_place_and_the_level(name, scale):
    rate_hz, place_m = 16000, ON_GRID_M[0]
    tone = scale * np.sqrt(2) * np.cos(2 * np.pi * 2000 * np.arange(4096) / rate_hz)
    distance_m = np.linalg.norm(MICS_M - place_m, axis=1)
    gain = np.linalg.norm(MICS_M.mean(axis=0) - place_m) / distance_m
    axis_m = {"start": -0.5, "stop": 0.5, "step": 0.05}
    config = {
        "input": {"sample_rate_hz": rate_hz},
        "array": {"positions": MICS_M.tolist()},
        "grid": {"kind": "positions", "x_m": axis_m, "y_m": axis_m, "z_m": 1},
        "spectrum": {"block_size": 256, "range_hz": [1900, 2100], "bands": "total"},
        "method": {"name": name},
    }
    result = localize(gain * delayed(tone, distance_m / 343, rate_hz), config, jobs=1)
    power = result.power.ravel()
    np.testing.assert_allclose(PLANE.points[power.argmax()], place_m, atol=1e-9)
    assert abs(db(power.max() / scale**2)) < 0.6  # the window's side bins point beside the source
    assert abs(db(result.sources["power"] / scale**2)) == pytest.approx([0], abs=0.2)
    assert result.diagnostics["converged"].all()
    assert result.datasets["aperture"].values.mean() == pytest.approx(1)


def test_bf_is_the_tikhonov_solution_for_its_regularisation():
    problem, _ = pair([800])
    (estimate,) = run("bf", problem, noise="white", aperture="hann")
    transfer = monopoles(MICS_M, PLANE.points, 800)
    prior = estimate.maps["aperture"] / np.linalg.norm(transfer, axis=0) ** 2
    gram, eta2 = transfer * prior @ transfer.conj().T, estimate.diagnostics["regularisation"]
    snapshots = problem.spectra.snapshots[0]
    sources = (transfer * prior).conj().T @ np.linalg.solve(gram + eta2 * np.eye(32), snapshots)
    np.testing.assert_allclose(estimate.power, np.mean(abs(sources) ** 2, axis=1), rtol=1e-6)
    rows = source_factor(problem, estimate.field, 0).rows
    np.testing.assert_allclose(np.vecdot(rows, rows).real, estimate.power, rtol=1e-6)
    noise_power = np.mean(abs(snapshots) ** 2) / 101
    assert abs(db(estimate.diagnostics["noise_power"] / noise_power)) < 1


def test_p_of_one_solves_a_lasso():
    problem, _ = pair([1500], OFF_GRID_M, snapshots=20)
    (estimate,) = run("ibf", problem, **POWER_LAW, p=1.0, noise="white")
    transfer, field = (
        monopoles(MICS_M, PLANE.points, 1500),
        source_factor(problem, estimate.field, 0),
    )
    residual = problem.spectra.factor[0] - transfer[:, field.cells] @ field.rows
    pull = np.linalg.norm(transfer.conj().T @ residual, axis=1) / np.linalg.norm(transfer, axis=0)
    support = estimate.power > estimate.power.max() / 100
    np.testing.assert_allclose(pull[support], pull.max(), rtol=0.05)


def test_smaller_p_is_sparser_and_p_of_two_is_bf():
    problem, _ = pair([1200], OFF_GRID_M)
    maps = [run("ibf", problem, **POWER_LAW, p=p)[0].power for p in (0.0, 1.0, 1.5, 2.0)]
    counts = [np.count_nonzero(each > each.max() / 1e3) for each in maps]
    assert counts == sorted(set(counts))
    np.testing.assert_allclose(maps[-1], run("bf", problem)[0].power, rtol=1e-6)


def test_a_and_b_hold_the_aperture_open():
    problem, _ = pair([1200], snapshots=4)
    settings = ({}, {"b": 1.0}, {"b": 1.0, "a": 30.0})
    least = [run("ibf", problem, **each)[0].maps["aperture"].min() for each in settings]
    assert least[0] == 0 < least[1] < least[2] / 2


@pytest.mark.parametrize("settings", [{"p": 1.0}, {**POWER_LAW, "b": 1.0}, {**POWER_LAW, "p": 2.5}])
def test_keys_that_do_not_fit_the_prior_are_refused(settings):
    with pytest.raises(ValidationError):
        Ibf(name="ibf", **settings)


@pytest.mark.parametrize("name", ["ibf", "bbf", "sbl"])
@pytest.mark.parametrize("snr_db", [20, 200])
@pytest.mark.parametrize("coherent", [False, True])
def test_sources_between_grid_points_keep_their_levels(name, snr_db, coherent):
    problem, signals = pair([1500, 2500, 3500], OFF_GRID_M, snr_db=snr_db, coherent=coherent)
    estimates = run(name, problem)
    assert abs(level_errors_db(problem, estimates, OFF_GRID_M, signals)).max() < 1
    assert all(each.diagnostics["converged"] for each in estimates)
    assert all(0.98 < each.diagnostics["explained"] <= 1 for each in estimates)


@pytest.mark.parametrize("name", ["ibf", "sbl"])
def test_one_snapshot_gives_complex_amplitudes(name):
    problem, signals = pair(snapshots=1, snr_db=30)
    field = source_factor(problem, run(name, problem)[0].field, 0)
    amplitudes = [field.rows[np.isin(field.cells, cells)].sum() for cells in around(ON_GRID_M)]
    np.testing.assert_allclose(amplitudes, signals[0, :, 0], atol=0.03 * abs(signals).max())


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_a_csm_gives_the_map_of_its_snapshots(name, settings):
    problem, _ = pair([2000, 2500], snapshots=8)
    spectra = problem.spectra
    stored = replace(problem, spectra=Spectra(spectra.frequency_hz, 8, stored_csm=spectra.csm))
    maps = [np.array([e.power for e in run(name, each, **settings)]) for each in (problem, stored)]
    np.testing.assert_allclose(*maps, atol=1e-3 * maps[0].max())


def hard_problem(case):
    bins_hz = [300, 2500]
    problem, _ = pair(bins_hz, OFF_GRID_M, snr_db=20 if case == "twin channels" else 400)
    csm, mics_m = problem.spectra.csm.copy(), MICS_M.copy()
    if case == "rank one":
        csm = pair(bins_hz, OFF_GRID_M, snr_db=400, coherent=True)[0].spectra.csm
    elif case == "twin channels":
        csm[:, 1], csm[:, :, 1] = csm[:, 0], csm[:, :, 0]
        csm[:, 1, 1] = csm[:, 0, 0]
    elif case == "dead channel":
        csm[:, 5] = csm[:, :, 5] = 0
    elif case == "one channel":
        csm[:, 1:] = csm[:, :, 1:] = 0
    elif case == "indefinite":
        csm -= 1e-3 * np.eye(32)
    elif case == "identity":
        csm[:] = np.eye(32)
    model = replace(problem.model, mics_m=mics_m)
    return replace(problem, spectra=Spectra(np.array(bins_hz, float), 100, None, csm), model=model)


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
@pytest.mark.parametrize(
    "case",
    [
        "noise-free",
        "rank one",
        "twin channels",
        "dead channel",
        "one channel",
        "indefinite",
        "identity",
    ],
)
def test_singular_csms_give_finite_maps(name, settings, case):
    estimates = run(name, hard_problem(case), **settings)
    for estimate in estimates:
        assert np.isfinite([*estimate.power, *estimate.diagnostics.values()]).all()
        assert estimate.power.min() >= 0
        assert estimate.diagnostics["converged"]
    if case not in ("one channel", "identity"):
        assert estimates[1].power.argmax() in around(OFF_GRID_M)[0]


def test_bf_says_so_when_it_takes_everything_for_noise():
    mics_m, grid = line(16, 0.1), grids.directions(np.degrees(np.arccos(steps(0.99, -0.99, -0.02))))
    arrival = np.exp(1j * np.pi * np.arange(16) * grid.points[30, 0])  # here G G^H is nearly white
    rng = np.random.default_rng(0)
    snapshots = add_noise(rng, np.outer(arrival, gaussian(rng, 400)), 10)
    (estimate,) = run("bf", problem_of(snapshots, 1715, mics_m, grid), noise="white")
    assert "for noise" in estimate.warning
    assert estimate.power.argmax() == 30
    assert run("bf", pair([800])[0])[0].warning is None


@pytest.mark.parametrize(("name", "settings"), [("bbf", {}), ("sbl", {"broadband": True})])
def test_a_tone_is_not_outvoted_by_the_other_bins(name, settings):
    rng, bins_hz = np.random.default_rng(0), np.linspace(2000, 3000, 200)
    signals = gaussian(rng, 200, 2, 50)
    signals[np.arange(200) != 101, 1] = 0
    clean = np.array([monopoles(MICS_M, ON_GRID_M, each) for each in bins_hz]) @ signals
    problem = problem_of(add_noise(rng, clean, 20), bins_hz, MICS_M, PLANE)
    estimates = run(name, problem, **settings)
    found = group_power(problem, estimates, around(ON_GRID_M))
    assert abs(db(found[101] / np.mean(abs(signals[101]) ** 2, axis=1))).max() < 0.5
    assert np.delete(found[:, 1], 101).max() < 0.01


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_the_poles_of_a_sphere_are_not_favoured(name, settings):
    rng = np.random.default_rng(0)
    mics_m = rng.uniform(-0.2, 0.2, (16, 3))
    grid = grids.directions(steps(0, 350, 10), steps(-90, 90, 10))
    towards = np.array([[0, 0, 1], [0, 1, 0]])
    signals = gaussian(rng, 1, 2, 200)
    clean = np.exp(2j * np.pi * 1200 / 343 * (mics_m - mics_m.mean(axis=0)) @ towards.T) @ signals
    problem = problem_of(add_noise(rng, clean, 20), 1200, mics_m, grid)
    found = group_power(problem, run(name, problem, **settings), around(towards, grid, 0.4))
    assert abs(db(found / np.mean(abs(signals) ** 2, axis=2))).max() < 1.5


@pytest.mark.parametrize("width_deg", [20, 40])
def test_one_snapshot_of_a_wide_source_is_not_taken_for_noise(width_deg):
    mics_m = line(20, 0.1)
    grid = grids.broadside(steps(-90, 90, 1), mics_m)
    angle_deg = grid.axes["angle_deg"]
    sines = np.sin(np.radians(angle_deg[abs(angle_deg) <= width_deg / 2]))
    field = np.exp(1j * np.pi * np.outer(np.arange(20), sines)).sum(axis=1)
    snapshots = add_noise(np.random.default_rng(0), np.tile(field[:, None], (10, 1, 1)), 20)
    for estimate in run("ibf", problem_of(snapshots, [1715] * 10, mics_m, grid)):
        assert estimate.diagnostics["explained"] > 0.95
        assert estimate.power[abs(angle_deg) > width_deg / 2 + 4].sum() < estimate.power.sum() / 50


def test_a_small_array_s_many_sources_are_not_taken_for_echoes():
    rng, mics_m, bins_hz = np.random.default_rng(0), spiral(16, 0.5), np.linspace(1500, 4000, 40)
    places_m = np.array([(x, y, 1) for x in (-0.3, -0.1, 0.1, 0.3) for y in (-0.2, 0, 0.2)])
    signals = 10 ** rng.uniform(-0.5, 0, (12, 1)) * gaussian(rng, 40, 12, 50)
    clean = np.array([monopoles(mics_m, places_m, each) for each in bins_hz]) @ signals
    problem = problem_of(add_noise(rng, clean, 20), bins_hz, mics_m, PLANE)
    found = group_power(problem, run("bbf", problem), around(places_m, radius_m=0.08))
    assert abs(db(found.mean(axis=0) / np.mean(abs(signals) ** 2, axis=(0, 2)))).max() < 2


def test_the_paper_s_figures_can_be_redrawn():
    script = runpy.run_path(str(ROOT / "configs/focusing/redraw.py"))
    x_m, level_db = script["two_monopoles"]().axes[-1].lines[0].get_data()
    np.testing.assert_allclose(x_m[level_db > 60], [-0.05, 0.1])
    assert len(script["load_scene"](script["HERE"] / "four-monopoles-scene.yaml")[0].sources) == 4
