"""With numbers for its mus, each method is the minimiser of the paper's objective."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from sparsebeam_cli.datatypes import Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics import grids
from tests.block_sparse import (
    HALF_WAVE_HZ,
    axis_differences,
    coefficients,
    cvxpy_problem,
    figure_6,
    line_columns,
    line_problem,
    objective,
    observed,
    point_columns,
    run,
)
from tests.truth import add_noise, gaussian, line, problem_of, ring, spiral, steps

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def scene(rng, dimensions, n_snapshots, frequency_hz=HALF_WAVE_HZ):
    """A problem with a block and a point in it, and its unit columns."""
    if dimensions == 1:
        angles_deg = steps(-90, 90, 3)
        columns = line_columns(angles_deg, 12, frequency_hz)
    else:
        depth_m = steps(0.5, 0.7, 0.1) if dimensions == 3 else 0.6
        grid = grids.positions(steps(-0.2, 0.2, 0.1), steps(-0.35, 0.35, 0.1), depth_m)
        columns = point_columns(spiral(24), grid.points, frequency_hz)
    x = np.zeros((columns.shape[1], n_snapshots), complex)
    x[10:16], x[30] = gaussian(rng, 1, n_snapshots), 2 * gaussian(rng, n_snapshots)
    data = add_noise(rng, columns @ x, 20)
    if dimensions == 1:
        return line_problem(data, angles_deg, frequency_hz), columns
    return problem_of(data, frequency_hz, spiral(24), grid), columns


def excess_over_clarabel(problem, columns, name, keys, cells=None, differences=None):
    pytest.importorskip("cvxpy")
    (estimate,) = run(problem, name, **keys)
    found = estimate.diagnostics
    if differences is None:
        differences = axis_differences(problem.grid.shape, keys.get("order", 1))
    cells = np.eye(problem.grid.size) if cells is None else cells
    terms = [(found.get("mu_1", 0), cells), (found.get("mu_tv", 0), differences)]
    data, mu_2 = problem.spectra.factor[0], found.get("mu_2", 0)
    peer, _ = cvxpy_problem(columns, data, terms, mu_2)
    least = peer.solve("CLARABEL")
    excess = objective(columns, data, terms, coefficients(problem, estimate), mu_2) / least - 1
    assert excess / (1 + excess) <= found["gap"] + 1e-7, "the gap is no bound"
    return excess, found


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("n_snapshots", [1, 3])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("lasso", {"mu_1": 0.3}),
        ("tv", {"mu_tv": 0.3}),
        ("tv", {"mu_tv": 0.5, "order": 2}),
        ("tv", {"mu_tv": 0.5, "order": 4}),
        ("fused-lasso", {"mu_1": 0.3, "mu_tv": 0.2}),
        ("fused-lasso", {"mu_1": 0.1, "mu_tv": 0.2, "order": 3}),
        ("elastic-net", {"mu_1": 0.3, "mu_2": 0.5}),
    ],
)
def test_each_method_reaches_clarabels_objective(name, keys, n_snapshots, dimensions):
    problem, columns = scene(np.random.default_rng(1), dimensions, n_snapshots)
    excess, found = excess_over_clarabel(problem, columns, name, keys)
    assert abs(excess) < 2e-6
    assert found["converged"]


@pytest.mark.parametrize("seed", range(12))
def test_fused_lasso_reaches_it_on_random_problems(seed):
    rng = np.random.default_rng(seed)
    problem, columns = scene(rng, 1 + seed % 3, rng.choice([1, 1, 2]), 10 ** rng.uniform(1.7, 3.6))
    keys = {key: f"{10 ** rng.uniform(-2, 1.7):f}%" for key in ("mu_1", "mu_tv")}
    excess, found = excess_over_clarabel(problem, columns, "fused-lasso", keys)
    assert abs(excess) < 2e-6
    assert found["converged"]


def test_fused_lasso_reaches_it_on_a_csm_of_full_rank():
    problem, columns = scene(np.random.default_rng(2), 1, 40)
    excess, _ = excess_over_clarabel(problem, columns, "fused-lasso", {"mu_1": 0.2, "mu_tv": 0.2})
    assert abs(excess) < 2e-6


@pytest.mark.parametrize("form", ["list", "table", "with zeros", "matrix", "paper's fused"])
def test_weighted_lasso_takes_weights_or_a_matrix(form):
    rng = np.random.default_rng(3)
    problem, columns = scene(rng, 2, 2)
    size = problem.grid.size
    weights = rng.uniform(0.5, 2, size) * (np.arange(size) % 9 > 0 if form == "with zeros" else 1)
    matrix, given = np.diag(weights), weights
    if form == "table":
        given = weights.reshape(problem.grid.shape)
    elif form == "matrix":
        matrix = given = rng.standard_normal((size - 3, size))
    elif form == "paper's fused":
        matrix = given = np.vstack([axis_differences(problem.grid.shape), -0.5 * np.eye(size)])
    keys = {"mu_1": 0.2, "weights": given.tolist()}
    excess, found = excess_over_clarabel(problem, columns, "weighted-lasso", keys, matrix)
    assert abs(excess) < 2e-6
    assert found["converged"]


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1.0] * 5, "5 for 181 grid points"), ([-1.0] * 181, "negative"), ([[1.0], []], "differ")],
)
def test_weights_that_do_not_fit_are_refused(weights, cause):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=cause):
        run(observed(rng, figure_6(rng)), "weighted-lasso", weights=weights)


@pytest.mark.parametrize("order", [1, 2])
def test_tv_joins_the_ends_of_a_circle(order):
    grid, mics_m = grids.directions(steps(0, 350, 10)), ring(8, 0.1)
    columns = np.exp(2j * np.pi * 1500 / 343 * mics_m @ grid.points.T) / np.sqrt(8)
    data = add_noise(np.random.default_rng(0), columns[:, [-2, -1, 0, 1]].sum(1)[:, None], 20)
    around = np.linalg.matrix_power(np.roll(np.eye(36), 1, axis=1) - np.eye(36), order)
    problem, keys = problem_of(data, 1500, mics_m, grid), {"mu_tv": 0.3, "order": order}
    excess, _ = excess_over_clarabel(problem, columns, "tv", keys, differences=around)
    assert abs(excess) < 2e-6


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_list_of_points_is_penalised_along_its_graph(order):
    problem, columns = scene(np.random.default_rng(4), 2, 1)
    shuffle = np.random.default_rng(4).permutation(problem.grid.size)
    grid = replace(
        problem.grid,
        kind="points",
        axes={"point": np.arange(len(shuffle))},
        coordinates={name: values[shuffle] for name, values in problem.grid.coordinates.items()},
        edges=np.argsort(shuffle)[problem.grid.edges],
    )
    first = axis_differences(problem.grid.shape)[:, shuffle]
    matrix = [first, first.T @ first, first @ first.T @ first][order - 1]
    listed = problem_of(problem.spectra.snapshots, HALF_WAVE_HZ, spiral(24), grid)
    keys = {"mu_tv": "5%", "order": order}
    excess, _ = excess_over_clarabel(listed, columns[:, shuffle], "tv", keys, differences=matrix)
    assert abs(excess) < 2e-6


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("mu_tv", [1.0, "10%", "auto"])
def test_trends_are_certified_on_a_fine_grid(order, mu_tv):
    rng = np.random.default_rng(order)
    (estimate,) = run(observed(rng, figure_6(rng)), "tv", order=order, mu_tv=mu_tv)
    assert estimate.diagnostics["gap"] <= 1e-6


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize(
    ("name", "keys"), [("least-squares", {}), ("tikhonov", {"mu_2": 0.7}), ("lasso", {"mu_1": 0})]
)
def test_minimum_norm_is_the_closed_form(name, keys, dimensions):
    problem, columns = scene(np.random.default_rng(5), dimensions, 3)
    gram = columns @ columns.conj().T + keys.get("mu_2", 0) * np.eye(len(columns))
    x = columns.conj().T @ np.linalg.solve(gram, problem.spectra.factor[0])
    expected = np.sum(abs(x) ** 2, axis=1) / problem.column_norms[0] ** 2
    np.testing.assert_allclose(run(problem, name, **keys)[0].power, expected, rtol=1e-6)


@pytest.mark.parametrize("keys", [{"mu_1": 1, "mu_tv": 1}, {}])
def test_turning_the_phase_turns_the_answer_and_nothing_else(keys):
    rng = np.random.default_rng(6)
    problem = observed(rng, figure_6(rng))
    turned = line_problem(np.exp(0.7j) * problem.spectra.snapshots[0])
    one, other = (coefficients(p, run(p, "fused-lasso", **keys)[0]) for p in (problem, turned))
    np.testing.assert_allclose(other, np.exp(0.7j) * one, atol=1e-6)


def test_a_csm_gives_the_map_of_its_snapshots():
    problem, _ = scene(np.random.default_rng(7), 2, 5)
    spectra = Spectra(problem.spectra.frequency_hz, 5, stored_csm=problem.spectra.csm)
    one, other = (
        run(each, "fused-lasso", mu_1=0.2, mu_tv=0.1)[0].power
        for each in (problem, replace(problem, spectra=spectra))
    )
    np.testing.assert_allclose(other, one, atol=1e-3 * one.max())


def test_100_percent_is_where_the_lasso_vanishes_and_tv_turns_flat():
    rng = np.random.default_rng(8)
    problem = observed(rng, figure_6(rng))
    assert not run(problem, "lasso", mu_1="100.1%")[0].power.any()
    assert run(problem, "lasso", mu_1="99%")[0].power.any()
    for order in (1, 2):
        flat, bent = (
            np.diff(
                coefficients(problem, run(problem, "tv", mu_tv=mu, order=order)[0])[:, 0], order
            )
            for mu in ("101%", "90%")
        )
        assert abs(flat).max() < 0.01 * abs(bent).max()


def test_the_lasso_path_bends_where_the_paper_draws_it():
    """Fig. 1: three sources are left at mu = 0.3, two at 1 and one at 1.7."""
    angles_deg = steps(-90, 90, 5)
    data = line_columns(np.array([-5, 0, 20])) @ np.array([[1], [0.6j], [0.2]])
    for mu_1, expected_deg in ((0.3, [-5, 0, 20]), (1, [-5, 0]), (1.7, [-5])):
        (estimate,) = run(line_problem(data, angles_deg), "lasso", mu_1=mu_1)
        assert angles_deg[estimate.power > 0].tolist() == expected_deg


def test_broadband_is_one_problem_over_all_bins():
    cp = pytest.importorskip("cvxpy")
    rng, angles_deg, bins_hz = np.random.default_rng(9), steps(-90, 90, 5), [900.0, 1300.0, 1700.0]
    columns = [line_columns(angles_deg, 10, one_hz) for one_hz in bins_hz]
    data = [add_noise(rng, each[:, [12, 13, 25]] @ gaussian(rng, 3, 1), 15) for each in columns]
    problem = line_problem(np.array(data), angles_deg, bins_hz)
    estimates = run(problem, "fused-lasso", mu_1=0.5, mu_tv=0.2, broadband=True)
    assert len({tuple(np.flatnonzero(each.power)) for each in estimates}) == 1

    x = cp.Variable((37, 3), complex=True)
    misfit = sum(cp.sum_squares(data[f][:, 0] - columns[f] @ x[:, f]) for f in range(3))
    penalty = 0.5 * cp.sum(cp.norm(x, 2, axis=1)) + 0.2 * cp.sum(cp.norm(cp.diff(x), 2, axis=1))
    least = cp.Problem(cp.Minimize(misfit + penalty)).solve("CLARABEL")
    x.value = np.hstack([coefficients(problem, each) for each in estimates])
    assert (misfit + penalty).value == pytest.approx(least, rel=2e-6)


@pytest.mark.parametrize(
    ("name", "keys", "n_snapshots"),
    [("tv", {}, 1), ("fused-lasso", {"mu_1": 0.3}, 1), ("fused-lasso", {"mu_1": 0.3}, 2)],
)
def test_osqp_reaches_the_minimum_of_the_complex_problem(name, keys, n_snapshots):
    problem, columns = scene(np.random.default_rng(10), 1, n_snapshots)
    keys = {**keys, "mu_tv": 0.3, "solver": "osqp"}
    excess, found = excess_over_clarabel(problem, columns, name, keys)
    assert excess < 1.1e-6
    assert found["converged"]


def test_osqp_reports_its_true_gap_when_it_is_cut_short(monkeypatch):
    monkeypatch.setattr("sparsebeam_cli.solvers.fused.osqp._MOST_ROUNDS", 2)
    problem, columns = scene(np.random.default_rng(10), 1, 1)
    excess, found = excess_over_clarabel(problem, columns, "tv", {"mu_tv": 0.3, "solver": "osqp"})
    assert found["gap"] == pytest.approx(excess, rel=0.05)
    assert not found["converged"]


def test_osqp_refuses_a_problem_that_would_take_hours():
    grid = grids.positions(steps(-0.5, 0.5, 0.025), steps(-0.5, 0.5, 0.025), 1.0)
    problem = problem_of(gaussian(np.random.default_rng(0), 32, 40), 2000, spiral(32), grid)
    with pytest.raises(InputError, match="solver: admm"):
        run(problem, "fused-lasso", mu_1=1, mu_tv=1, solver="osqp")


@pytest.mark.parametrize("mu", [-1, "10", "ten%", "-5%", True, float("nan")])
def test_a_mu_that_means_nothing_is_refused(mu):
    grid = grids.broadside(steps(-90, 90, 30), line(4))
    with pytest.raises(ValidationError, match="auto, a share"):
        run(problem_of(np.ones((4, 1)), 1000, line(4), grid), "lasso", mu_1=mu)
