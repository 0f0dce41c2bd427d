import tracemalloc

import numpy as np
import pytest

from benchmarks.incoherent_line import PLANE, incoherent_line, unevenness_and_share
from sparsebeam_cli import localize
from sparsebeam_cli.estimators.deconvolution.power_fit import (
    Cmf,
    Damas,
    PowerFusedLasso,
    cmf,
    damas,
    power_fused_lasso,
)
from sparsebeam_cli.physics import grids
from sparsebeam_cli.solvers.powers import fit as nonnegative
from tests.truth import (
    SPEED_M_S,
    add_noise,
    delayed,
    gaussian,
    line,
    monopoles,
    problem_of,
    spiral,
    steps,
)


def small_problem(seed, n_snapshots):
    """A random problem on a line or a plane of grid points, and its unit columns."""
    rng = np.random.default_rng(seed)
    mics_m = spiral(rng.integers(5, 11))
    across_m = steps(-0.3, 0.3, 0.1) if seed % 2 else 0.1
    grid = grids.positions(steps(-0.4, 0.4, 0.1 if seed % 2 else 0.02), across_m, 0.7)
    frequency_hz = rng.choice([200, 800, 2500])
    columns = monopoles(mics_m, grid.points, frequency_hz)
    clean = columns[:, 12:20] @ gaussian(rng, 8, n_snapshots)
    snapshots = add_noise(rng, clean, 10) * 10.0 ** rng.integers(-3, 4)
    return problem_of(snapshots, frequency_hz, mics_m, grid), columns


def objective_and_optimum(problem, columns, estimate):
    cvxpy = pytest.importorskip("cvxpy")
    unit = np.linalg.norm(problem.spectra.csm[0])
    norms = np.linalg.norm(columns, axis=0)
    outer = np.einsum("in,jn->ijn", columns / norms, columns.conj() / norms)
    atoms = np.vstack([part.reshape(-1, len(norms)) for part in (outer.real, outer.imag)])
    csm = problem.spectra.csm[0] / unit
    diagonal = np.zeros((len(atoms), len(csm)))
    diagonal[np.arange(len(csm)) * (len(csm) + 1), np.arange(len(csm))] = (
        "noise_power" in estimate.diagnostics
    )
    q, noise = cvxpy.Variable(len(norms), nonneg=True), cvxpy.Variable(len(csm))
    first, second = problem.grid.edges.T
    objective = (
        cvxpy.sum_squares(np.r_[csm.real.ravel(), csm.imag.ravel()] - atoms @ q - diagonal @ noise)
        + estimate.diagnostics["mu_1"] / unit * cvxpy.sum(q)
        + estimate.diagnostics["mu_tv"] / unit * cvxpy.norm1(q[first] - q[second])
    )
    tight = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-9, "tol_feas": 1e-10}
    least = -0.2 * csm.diagonal().real
    optimum = cvxpy.Problem(cvxpy.Minimize(objective), [noise >= least]).solve("CLARABEL", **tight)
    q.value = estimate.power * norms**2 / unit
    noise.value = np.maximum(csm.diagonal().real - abs(columns / norms) ** 2 @ q.value, least)
    return objective.value, optimum


@pytest.mark.parametrize("solver", ["newton", "osqp"])
@pytest.mark.parametrize("seed", range(8))
def test_the_objective_is_clarabels(seed, solver):
    problem, columns = small_problem(seed, n_snapshots=1 if seed % 4 < 2 else 30)
    mu_1, mu_tv = [("5%", "2%"), ("0.1%", "0.1%"), (0, "30%"), ("2%", 0), ("1%", "0.01%")][seed % 5]
    options = PowerFusedLasso(mu_1=mu_1, mu_tv=mu_tv, solver=solver, remove_diagonal=seed != 5)
    (estimate,) = power_fused_lasso(problem, options)
    objective, optimum = objective_and_optimum(problem, columns, estimate)
    assert estimate.diagnostics["converged"]
    assert objective == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize("seed", range(4))
def test_groups_of_cells_reach_the_same_optimum(seed, monkeypatch):
    monkeypatch.setattr(nonnegative, "_FEW_CELLS", 0)
    monkeypatch.setattr(nonnegative, "_NEW_CELLS", 2)
    problem, columns = small_problem(seed, 30)
    (estimate,) = power_fused_lasso(problem, PowerFusedLasso(mu_1="1%", mu_tv="3%"))
    objective, optimum = objective_and_optimum(problem, columns, estimate)
    assert objective == pytest.approx(optimum, rel=2e-6)


def test_a_solve_that_stops_early_is_flagged_and_its_gap_is_a_bound(monkeypatch):
    monkeypatch.setattr(nonnegative, "_MOST_ROUNDS", 2)
    monkeypatch.setattr(nonnegative, "_NEW_CELLS", 2)
    problem, columns = small_problem(1, 30)
    (estimate,) = power_fused_lasso(problem, PowerFusedLasso(mu_1="1%", mu_tv="1%"))
    objective, optimum = objective_and_optimum(problem, columns, estimate)
    assert not estimate.diagnostics["converged"]
    assert 1e-5 < 1 - optimum / objective <= estimate.diagnostics["gap"]


def test_the_map_vanishes_at_a_mu_1_of_100_percent():
    problem, _ = small_problem(3, 30)
    below, above = (
        power_fused_lasso(problem, PowerFusedLasso(mu_1=share, mu_tv=0))[0].power
        for share in ("98%", "102%")
    )
    assert below.any()
    assert not above.any()


def test_damas_is_where_gauss_seidel_sweeps_end():
    rng, mics_m = np.random.default_rng(0), spiral(24)
    grid = grids.positions(steps(-0.4, 0.4, 0.1), steps(-0.4, 0.4, 0.1), 1.0)
    clean = monopoles(mics_m, [[0.12, 0.2, 1], [-0.2, 0, 1]], 3000) @ gaussian(rng, 2, 50)
    problem = problem_of(add_noise(rng, clean, 10), 3000, mics_m, grid)
    columns = monopoles(mics_m, grid.points, 3000)
    weights = columns / np.linalg.norm(columns, axis=0) ** 2
    dirty = np.sum(weights.conj() * (problem.spectra.csm[0] @ weights), axis=0).real
    spread, swept = abs(weights.conj().T @ columns) ** 2, np.zeros(grid.size)
    for cell in np.tile(np.arange(grid.size), 100):
        swept[cell] = max(0, swept[cell] + dirty[cell] - spread[cell] @ swept)
    (estimate,) = damas(problem, Damas(remove_diagonal=False))
    np.testing.assert_allclose(estimate.power, swept, atol=1e-4)


def test_cmf_returns_exact_powers_and_each_channels_noise():
    mics_m = spiral(24)
    cells, power, noise = [300, 905, 1400], np.array([1, 0.1, 0.01]), np.linspace(0.5, 5, 24)
    factor = np.c_[monopoles(mics_m, PLANE.points[cells], 3000) * power**0.5, np.diag(noise**0.5)]
    (estimate,) = cmf(problem_of(factor * 27**0.5, 3000, mics_m, PLANE), Cmf())
    assert estimate.diagnostics["converged"]
    np.testing.assert_allclose(estimate.power[cells], power, rtol=1e-3)
    np.testing.assert_allclose(estimate.diagnostics["noise_power"], noise.mean(), rtol=1e-3)


def test_cmf_on_few_microphones_claims_little_more_than_they_measured():
    mics_m = line(4, 0.1)
    snapshots = gaussian(np.random.default_rng(0), 4, 1000)
    problem = problem_of(snapshots, 3000, mics_m, grids.broadside(steps(-90, 90, 1), mics_m))
    assert cmf(problem, Cmf())[0].power.sum() < 1.25


@pytest.mark.parametrize("seed", range(5))
def test_an_incoherent_line_comes_out_even_and_thin(seed):
    (estimate,) = power_fused_lasso(incoherent_line(seed), PowerFusedLasso())
    unevenness, share = unevenness_and_share(estimate.power)
    assert estimate.diagnostics["converged"]
    assert unevenness <= 0.2
    assert share >= 0.85
    assert 10 * np.log10(estimate.power.sum() / 21) == pytest.approx(0, abs=0.5)


def test_channel_noise_as_loud_as_the_line_stays_out_of_the_map():
    (estimate,) = power_fused_lasso(incoherent_line(0, snr_db=0), PowerFusedLasso())
    near = estimate.power.reshape(PLANE.shape)[8:33, 17:24].sum()
    assert 10 * np.log10(near / 21) == pytest.approx(0, abs=0.7)
    assert near >= 0.9 * estimate.power.sum()
    assert estimate.diagnostics["noise_power"] == pytest.approx(21, rel=0.2)


@pytest.mark.parametrize("frequency_hz", [1000, 2000, 4000])
def test_point_sources_keep_their_levels(frequency_hz):
    rng, places_m = np.random.default_rng(1), np.array([[-0.213, 0.11, 1], [0.24, -0.163, 1]])
    signals = np.array([[1], [0.2]]) * gaussian(rng, 2, 200)
    snapshots = add_noise(rng, monopoles(spiral(), places_m, frequency_hz) @ signals, 20)
    (estimate,) = power_fused_lasso(
        problem_of(snapshots, frequency_hz, spiral(), PLANE), PowerFusedLasso()
    )
    near = np.linalg.norm(PLANE.points[:, None] - places_m, axis=2) < 0.12
    error_db = 10 * np.log10(estimate.power @ near / np.mean(abs(signals) ** 2, axis=1))
    assert abs(error_db).max() < 1


def test_incoherent_blocks_of_directions_come_out_flat():
    rng, mics_m, angle_deg = np.random.default_rng(0), line(20, 0.1), steps(-90, 90, 1)
    amplitude = 1.0 * (abs(angle_deg + 20) <= 7) + 0.6 * (abs(angle_deg - 25) <= 10)
    columns = np.exp(
        2j * np.pi * 1715 / SPEED_M_S * np.outer(mics_m[:, 0], np.sin(np.radians(angle_deg)))
    )
    snapshots = add_noise(rng, columns * amplitude @ gaussian(rng, 181, 200), 20)
    problem = problem_of(snapshots, 1715, mics_m, grids.broadside(angle_deg, mics_m))
    (estimate,) = power_fused_lasso(problem, PowerFusedLasso())
    error = np.linalg.norm(np.sqrt(estimate.power) - amplitude) / np.linalg.norm(amplitude)
    assert error < 0.2


def test_a_large_grid_needs_little_memory():
    fine_m = steps(-0.5, 0.5, 0.01)
    problem = incoherent_line(0, grids.positions(fine_m, fine_m, 1.0))
    tracemalloc.start()
    (estimate,) = power_fused_lasso(problem, PowerFusedLasso())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimate.diagnostics["converged"]
    assert peak_bytes < 300e6


@pytest.mark.parametrize("n_snapshots", [30, 200])
def test_auto_keeps_the_total_power_of_a_patch(n_snapshots):
    rng = np.random.default_rng(0)
    patch_m = PLANE.points[(abs(PLANE.points[:, :2]) < 0.13).all(axis=1)]
    clean = monopoles(spiral(), patch_m, 2000) @ gaussian(rng, len(patch_m), n_snapshots)
    problem = problem_of(add_noise(rng, clean, 20), 2000, spiral(), PLANE)
    (estimate,) = power_fused_lasso(problem, PowerFusedLasso())
    fitted = estimate.power @ problem.column_norms[0] ** 2
    assert 10 * np.log10(fitted * n_snapshots / np.sum(abs(clean) ** 2)) == pytest.approx(
        0, abs=0.3
    )


def test_cmf_converges_where_plain_predictor_corrector_steps_cycle():
    rng, mics_m = np.random.default_rng(0), spiral(32)
    range_m = np.linalg.norm(mics_m - [0.1, 0.2, 1], axis=1)
    samples = delayed(rng.normal(size=32000), range_m / SPEED_M_S, 16000) / range_m
    config = {
        "input": {"sample_rate_hz": 16000},
        "array": {"positions": mics_m},
        "grid": {"points_m": np.c_[rng.uniform(-0.4, 0.4, (600, 2)), np.ones(600)]},
        "spectrum": {"range_hz": [1500, 2000], "block_size": 128, "frame_s": 0.5},
        "method": "cmf",
    }
    assert localize(samples[:16000], config, jobs=1).diagnostics["converged"].all()
