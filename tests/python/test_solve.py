"""`solve` on a user's own matrix."""

import cvxpy as cp
import numpy as np
import pytest

from sparsebeam_cli import InputError, Spectra, localize, solve
from sparsebeam_cli.estimators.registry import METHODS
from tests.block_sparse import HALF_WAVE_HZ, figure_6, line_columns, point_columns
from tests.truth import SPEED_M_S, gaussian, line, spiral

COLUMNS = line_columns(n_mics=8)
CELLS = [70, 120]


def scene(n_snapshots=20, seed=0):
    rng = np.random.default_rng(seed)
    x = gaussian(rng, 2, n_snapshots) * [[1], [0.7]]
    return x, COLUMNS[:, CELLS] @ x + 0.01 * gaussian(rng, 8, n_snapshots)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_follows_the_scale_of_each_column(name):
    snapshots, sizes = scene()[1], 10.0 ** np.random.default_rng(1).uniform(-40, 40, 181)
    plain, scaled = (solve(each, snapshots, method=name) for each in (COLUMNS, COLUMNS * sizes))
    assert min(abs(plain.power.argmax() - np.array(CELLS))) <= (10 if name == "tv" else 2)
    undone = scaled.power * (1 if METHODS[name].kind == "pseudo" else sizes**2)
    assert undone == pytest.approx(plain.power, abs=1e-3 * plain.power.max())
    assert (plain.amplitude is not None) == METHODS[name].amplitudes
    if plain.amplitude is not None:
        assert np.mean(abs(plain.amplitude) ** 2, axis=1) == pytest.approx(plain.power)


@pytest.mark.parametrize("name", ["ibf", "lasso"])
@pytest.mark.parametrize("n_snapshots", [1, 5, 20])
def test_the_amplitudes_are_the_sources_own(name, n_snapshots):
    (x, snapshots), gains = scene(n_snapshots), gaussian(np.random.default_rng(1), 181)
    amplitude = solve(COLUMNS * gains, snapshots, method=name).amplitude * gains[:, None]
    heard = np.array([COLUMNS[:, c - 5 : c + 6] @ amplitude[c - 5 : c + 6] for c in CELLS])
    assert heard == pytest.approx(COLUMNS.T[CELLS, :, None] * x[:, None], abs=0.02)


@pytest.mark.parametrize("n_snapshots", [1, 3])
@pytest.mark.parametrize("closed", [False, True])
def test_the_fused_lasso_is_within_2e_6_of_clarabel(n_snapshots, closed):
    rng = np.random.default_rng(0)
    columns = line_columns() * np.exp(0.01j * np.arange(181))
    data = np.outer(columns @ figure_6(rng), gaussian(rng, n_snapshots))
    data += 0.1 * gaussian(rng, *data.shape)
    edges = np.c_[np.arange(181), np.roll(np.arange(181), -1)][: 180 + closed]
    x, root = cp.Variable((181, n_snapshots), complex=True), np.sqrt(n_snapshots)
    cost = cp.sum_squares(data / root - columns @ x) + 0.3 * cp.sum(cp.norm(x, axis=1))
    cost += 2 * cp.sum(cp.norm(x[edges[:, 0]] - x[edges[:, 1]], axis=1))
    best = cp.Problem(cp.Minimize(cost)).solve("CLARABEL")
    keys = {"mu_1": 0.3, "mu_tv": 2, "edges": edges if closed else None}
    x.value = solve(columns, data, method="fused-lasso", **keys).amplitude / root
    assert cost.value == pytest.approx(best, rel=2e-6)


@pytest.mark.parametrize("name", ["cbf", "clean-sc", "cmf", "lasso"])
def test_it_gives_the_map_of_localize(name):
    snapshots, grid = scene()[1], {"angle_deg": {"start": -90, "stop": 90, "step": 1}}
    config = {"grid": grid, "method": name, "medium": {"sound_speed_m_s": SPEED_M_S}}
    (whole,) = localize(Spectra(HALF_WAVE_HZ, snapshots, positions_m=line(8)), config).power[0]
    power = solve(COLUMNS * 8**0.5, snapshots, method=name).power
    assert power == pytest.approx(whole, abs=1e-3 * whole.max())


@pytest.mark.parametrize("neighbours", ["none", "lattice", "mesh"])
def test_the_default_finds_points_on_a_plane(neighbours):
    index, rng = np.arange(21 * 15).reshape(21, 15), np.random.default_rng(0)
    points_m = np.c_[index.ravel() // 15 * 0.04, index.ravel() % 15 * 0.04, np.ones(index.size)]
    columns = point_columns(spiral(24), points_m - [0.4, 0.3, 0], 2000)
    pairs = [
        (index[1:], index[:-1]),
        (index[:, 1:], index[:, :-1]),
        (index[1:, 1:], index[:-1, :-1]),
    ]
    pairs = pairs[: {"none": 0, "lattice": 2, "mesh": 3}[neighbours]]
    edges = [edge for a, b in pairs for edge in zip(a.ravel(), b.ravel(), strict=True)]
    data = columns[:, [50, 160, 270]] @ gaussian(rng, 3, 30) + 0.02 * gaussian(rng, 24, 30)
    assert np.flatnonzero(solve(columns, data, edges=edges).power).tolist() == [50, 160, 270]


def test_the_default_recovers_a_sparse_vector_through_a_random_matrix():
    rng = np.random.default_rng(0)
    matrix, x = rng.standard_normal((24, 200)), np.zeros(200)
    x[[3, 77, 150]] = 2, -1, 1.5
    solved = solve(matrix, matrix @ x + 0.01 * rng.standard_normal(24))
    assert solved.amplitude == pytest.approx(x, abs=0.02)


def test_axes_follow_the_data():
    data = np.array([scene(seed=seed)[1] for seed in range(3)])
    together, alone = solve(COLUMNS, data), solve(COLUMNS, data[2])
    assert together.amplitude.shape == (3, 181, 20)
    assert together.power[2] == pytest.approx(alone.power)
    assert together.diagnostics["converged"].tolist() == [True] * 3
    assert repr(alone) == "<Solved by ibf: power (181,), amplitude (181, 20), converged True>"
    reversed_ = solve([COLUMNS, COLUMNS, COLUMNS[:, ::-1]], data, method="cbf").power
    assert reversed_[2, ::-1] == pytest.approx(solve(COLUMNS, data[2], method="cbf").power, 1e-4)
    from_csm = solve(COLUMNS, csm=data[2] @ data[2].conj().T / 20, n_snapshots=20)
    assert from_csm.power == pytest.approx(alone.power)
    assert from_csm.amplitude is None
    assert not solve(COLUMNS, 0 * data[0]).power.any()


def test_a_matrix_that_is_changed_in_place_is_seen():
    columns, snapshots = COLUMNS.copy(), scene()[1]
    solve(columns, snapshots)
    columns[:] = COLUMNS[:, ::-1]
    assert np.flatnonzero(solve(columns, snapshots).power).tolist() == [60, 110]


DATA = scene()[1]


@pytest.mark.parametrize(
    ("arguments", "keys", "cause"),
    [
        ((COLUMNS.T, DATA), {}, "181 microphones, but the data has 8"),
        ((COLUMNS, DATA.T), {}, "8 microphones, but the data has 20"),
        ((COLUMNS[0], DATA), {}, r"transfer has the shape \(181,\)"),
        (([COLUMNS] * 2, DATA), {}, "2 frequencies, but the data has 1"),
        ((COLUMNS, DATA[:, :0]), {}, r"snapshots has the shape \(8, 0\)"),
        ((COLUMNS * np.r_[1, np.nan, np.ones(179)], DATA), {}, r"transfer\[0, 1\] is NaN"),
        ((COLUMNS, DATA + np.inf), {}, r"snapshots\[0, 0\] is NaN or infinite"),
        ((COLUMNS * (np.arange(181) != 7), DATA), {}, "Column 7 of transfer is empty"),
        (("A", DATA), {}, "transfer is no array of numbers"),
        ((COLUMNS,), {}, "either snapshots, or csm"),
        ((COLUMNS,), {"csm": np.eye(8)}, "n_snapshots is None"),
        ((COLUMNS,), {"csm": np.tri(8), "n_snapshots": 9}, "not Hermitian"),
        ((COLUMNS,), {"csm": 1 - np.eye(8), "n_snapshots": 9}, "diagonal of csm is zero"),
        ((COLUMNS, DATA), {"edges": [[0, 181]]}, r"pair \[0, 181\]"),
        ((COLUMNS, DATA), {"edges": [[0, 1.5]]}, "whole numbers"),
        ((COLUMNS, DATA), {"method": "laso"}, "did you mean lasso"),
        ((COLUMNS, DATA), {"mu_1": 1}, "ibf does not use method.mu_1"),
        ((COLUMNS, DATA), {"noise": "diffuse"}, "positions"),
    ],
)
def test_refusals_name_the_cause(arguments, keys, cause):
    with pytest.raises(InputError, match=cause):
        solve(*arguments, **keys)
