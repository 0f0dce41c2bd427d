import numpy as np
import pytest

from sparsebeam_cli.estimators.block_sparse.penalties import on_differences
from sparsebeam_cli.physics import grids
from sparsebeam_cli.solvers.fused import working_set
from sparsebeam_cli.solvers.fused.duality_gap import certify
from sparsebeam_cli.solvers.fused.problem import FusedProblem
from sparsebeam_cli.solvers.fused.products import residual_of
from tests.block_sparse import axis_differences, objective, point_columns, run
from tests.truth import add_noise, gaussian, problem_of, spiral, steps

GRID = grids.positions(steps(-0.5, 0.5, 0.05), steps(-0.5, 0.5, 0.05), 1.0)
DIFFERENCES = axis_differences(GRID.shape)


def stated(rng, mu_1, mu_tv, rank=1, frequency_hz=2000):
    """The statement, and its objective as a function."""
    columns = point_columns(spiral(24), GRID.points, frequency_hz)
    data = add_noise(rng, columns[:, rng.choice(GRID.size, 4)] @ gaussian(rng, 4, rank), 20)
    prior = on_differences(GRID, 1, with_cells=True)
    weights = mu_1 * prior.sparsity + mu_tv * prior.fusion
    terms = [(mu_1, np.eye(GRID.size)), (mu_tv, DIFFERENCES)]
    statement = FusedProblem(columns[None], data[None], prior.rows, weights)
    return statement, lambda x: objective(columns, data, terms, x.view(complex))


@pytest.mark.parametrize("seed", range(20))
def test_any_problem_is_solved_and_no_gap_understates(seed):
    rng = np.random.default_rng(seed)
    mu_1, mu_tv = 10 ** rng.uniform(-3.5, 0.5, 2) * [seed % 5 != 0, seed % 5 != 1]
    statement, value = stated(rng, mu_1, mu_tv, rng.choice([1, 1, 2]), 10 ** rng.uniform(2, 3.8))
    exact = working_set.solve(statement, 1e-6)
    assert exact.gap <= 1e-6
    assert exact.objective == pytest.approx(value(exact.x))
    rough = working_set.solve(statement, 0.1)
    assert 1 - value(exact.x) / value(rough.x) <= rough.gap + 1e-12


@pytest.mark.parametrize("mu_1", [0, 0.1])
def test_a_wrong_answer_gets_no_certificate(mu_1):
    statement, value = stated(np.random.default_rng(0), mu_1, 0.05)
    exact = working_set.solve(statement, 1e-6)
    for x in (0 * exact.x, 0.9 * exact.x, np.roll(exact.x, 1, axis=0)):
        residual = residual_of(statement.transfer, statement.data, x)
        for dual in (exact.dual.copy(), 0 * exact.dual):
            gap = certify(statement, x, dual, residual, residual).gap
            assert gap >= 1 - value(exact.x) / value(x) > 1e-4


def test_admm_alone_reaches_the_minimum(monkeypatch):
    statement, value = stated(np.random.default_rng(1), 0.5, 0.2, rank=8)
    finished = working_set.solve(statement, 1e-6)
    monkeypatch.setattr(working_set, "_MOST_STEP_BYTES", 0)
    alone = working_set.solve(statement, 1e-6)
    assert alone.gap <= 1e-6
    assert value(alone.x) == pytest.approx(value(finished.x), rel=1e-6)


def test_a_solution_as_the_start_leaves_nothing_to_do():
    statement, _ = stated(np.random.default_rng(2), 0.2, 0.1)
    assert working_set.solve(statement, 1e-5, working_set.solve(statement, 1e-6)).iterations == 0


def test_a_solve_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(working_set, "_MOST_ITERATIONS", 1)
    assert working_set.solve(stated(np.random.default_rng(3), 0.02, 0.02)[0], 1e-6).gap > 1e-4


def three_off_grid_points(seed, side):
    rng, axis_m = np.random.default_rng(seed), np.linspace(-0.5, 0.5, side)
    columns = point_columns(spiral(), np.c_[rng.uniform(-0.4, 0.4, (3, 2)), np.ones(3)], 2000)
    data = add_noise(rng, columns * [1, 0.5, 0.25] @ gaussian(rng, 3, 3), 30)
    return problem_of(data, 2000, spiral(), grids.positions(axis_m, axis_m, 1.0))


@pytest.mark.parametrize("seed", range(2))
def test_the_working_set_does_not_circle_among_the_beams_of_a_fine_grid(seed):
    (estimate,) = run(three_off_grid_points(seed, 150), "lasso", mu_1="0.5%", tolerance=1e-2)
    assert estimate.diagnostics["converged"]
    assert estimate.diagnostics["iterations"] < 150


@pytest.mark.parametrize("seed", range(2))
def test_pure_tv_of_several_snapshots_needs_few_iterations_on_a_plane(seed):
    (estimate,) = run(three_off_grid_points(seed, 41), "tv")
    assert estimate.diagnostics["converged"]
    assert estimate.diagnostics["iterations"] < 1100
