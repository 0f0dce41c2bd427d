"""The block-sparse solver against general cone solvers and against celer."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from benchmarks.timing import Comparison, timed
from sparsebeam_cli.estimators.block_sparse.auto import Mus, weighted
from sparsebeam_cli.estimators.block_sparse.penalties import on_cells, on_differences
from sparsebeam_cli.solvers.fused.problem import FusedProblem
from sparsebeam_cli.solvers.fused.working_set import solve
from tests.block_sparse import (
    HALF_WAVE_HZ,
    PLANE,
    cvxpy_problem,
    figure_6,
    in_phase_line,
    line_columns,
    objective,
    observed,
    point_columns,
    run,
)
from tests.truth import add_noise, line, spiral

TOLERANCE = 1e-6
CONFIG = Path(__file__).parents[1] / "configs/block_sparse/fine.yaml"


def _figure_6_problems(count=32):
    rng = np.random.default_rng(0)
    return [observed(rng, figure_6(rng)) for _ in range(count)]


def _terms(grid, mu_1, mu_tv):
    from scipy import sparse

    cells = sparse.eye_array(grid.size, format="csr")
    return [(mu_1, cells), (mu_tv, cells[grid.edges[:, 0]] - cells[grid.edges[:, 1]])]


def _ours(columns, data, grid, mu_1, mu_tv, repeats):
    """Seconds, and the objective as computed outside the solver."""
    prior = on_differences(grid, 1, with_cells=True) if mu_tv else on_cells(grid)
    unweighted = FusedProblem(columns[None], data[None], prior.rows, prior.sparsity)
    statement = weighted(unweighted, prior, Mus(mu_1, mu_tv, 0))
    seconds, solution = timed(lambda: solve(statement, TOLERANCE), repeats)
    return seconds, objective(columns, data, _terms(grid, mu_1, mu_tv), solution.values)


def _cone_solvers(columns, data, terms, names=("CLARABEL", "ECOS"), repeats=3):
    """The own solve time of the faster one when asked for the same gap, and its objective."""
    settings = {"CLARABEL": {"tol_gap_rel": TOLERANCE}, "ECOS": {"reltol": TOLERANCE}}
    problem, _ = cvxpy_problem(columns, data, terms)
    runs = []
    for name in names:
        seconds = []
        for _ in range(repeats):
            value = problem.solve(name, warm_start=False, **settings[name])
            seconds.append(problem.solver_stats.solve_time)
        runs.append((statistics.median(seconds), value))
    return min(runs)


def _compared(job, peer, pairs):
    (ours_s, ours), (peer_s, theirs) = np.transpose(pairs, (1, 2, 0))
    difference = abs(ours / theirs - 1).max()
    if difference > 2e-6:
        raise AssertionError(f"{job}: the objectives differ by {difference:.1e}")
    agreement = f"objectives within {difference:.0e}"
    return Comparison(job, peer, np.median(ours_s), np.median(peer_s), agreement)


def fused_line():
    pairs = []
    for problem in _figure_6_problems():
        columns, data, grid = line_columns(), problem.spectra.factor[0], problem.grid
        ours = _ours(columns, data, grid, 1.0, 1.0, repeats=21)
        pairs.append((ours, _cone_solvers(columns, data, _terms(grid, 1.0, 1.0))))
    return _compared("Fused LASSO, 20 x 181", "Clarabel or ECOS, own solve time", pairs)


def fused_plane():
    problem, _ = in_phase_line(np.random.default_rng(0), n_snapshots=1)
    columns, data = point_columns(spiral(), PLANE.points, 2000), problem.spectra.factor[0]
    mu = 0.05 * 2 * abs(columns.conj().T @ data).max()
    ours = _ours(columns, data, PLANE, mu, mu, repeats=9)
    theirs = _cone_solvers(columns, data, _terms(PLANE, mu, mu), ["CLARABEL"], repeats=1)
    return _compared("Fused LASSO, 64 x 41 x 41", "Clarabel, own solve time", [(ours, theirs)])


def lasso():
    from celer import GroupLasso

    columns, pairs = line_columns(), []
    parts = [np.vstack([columns.real, columns.imag]), np.vstack([-columns.imag, columns.real])]
    design = np.asfortranarray(np.stack(parts, axis=2).reshape(40, -1))
    for problem in _figure_6_problems():
        data = problem.spectra.factor[0]
        ours = _ours(columns, data, problem.grid, 1.0, 0.0, repeats=21)
        # celer's objective is ours over 80, and its tolerance is a share of |y|^2 / 40.
        tolerance = TOLERANCE * ours[1] / (2 * np.linalg.norm(data) ** 2)
        peer = GroupLasso(groups=2, alpha=1 / 80, tol=tolerance, fit_intercept=False)
        target = np.concatenate([data.real, data.imag])[:, 0]
        seconds, _ = timed(lambda peer=peer, target=target: peer.fit(design, target), repeats=3)
        x = peer.coef_.view(complex)[:, None]
        pairs.append((ours, (seconds, objective(columns, data, _terms(problem.grid, 1, 0), x))))
    return _compared("LASSO, 20 x 181", "celer", pairs)


def many_frequencies(count=4000, sampled=20):
    """The peer solves a sample of the bins, and its time is scaled up to all of them."""
    rng, bins_hz = np.random.default_rng(0), np.linspace(0.5, 1, count) * HALF_WAVE_HZ
    data = [
        add_noise(rng, line_columns(frequency_hz=one_hz) @ figure_6(rng)[:, None], 20)
        for one_hz in bins_hz
    ]
    with tempfile.TemporaryDirectory() as folder:
        spectra, result = Path(folder, "spectra.h5"), Path(folder, "result.h5")
        with h5py.File(spectra, "w") as file:
            file["frequency_hz"], file["snapshots"], file["positions_m"] = bins_hz, data, line()
        command = [sys.executable, "-m", "sparsebeam_cli", "localize", spectra, "-c", CONFIG]
        command += ["--set", "method.mu_1=1", "--set", "method.mu_tv=1", "-j", "1", "-o", result]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True), 3)
        with h5py.File(result) as file:
            x = np.sqrt(20) * file["amplitude"][0]
    pairs, terms = [], _terms(_figure_6_problems(1)[0].grid, 1.0, 1.0)
    for f in range(0, count, count // sampled):
        columns = line_columns(frequency_hz=bins_hz[f])
        peer_s, value = _cone_solvers(columns, data[f], terms, repeats=1)
        ours = objective(columns, data[f], terms, x[f][:, None])
        pairs.append(((seconds, ours), (count * peer_s, value)))
    job = f"Fused LASSO, {count} frequencies, whole command, one core"
    return _compared(job, f"Clarabel or ECOS, own solve time, from {sampled} bins", pairs)


def _auto_cost(job, problems, mu):
    """The ratio should stay above 1."""

    def each(**keys):
        return [run(problem, "fused-lasso", **keys)[0] for problem in problems]

    auto_s, estimates = timed(each)
    single_s, _ = timed(lambda: each(mu_1=mu, mu_tv=mu))
    gap = max(estimate.diagnostics["gap"] for estimate in estimates)
    agreement = f"{auto_s / single_s:.1f} single solves; gap at most {gap:.0e}"
    count = len(problems)
    return Comparison(job, "10 single solves", auto_s / count, 10 * single_s / count, agreement)


def auto_line():
    return _auto_cost("`mu: auto`, 20 x 181", _figure_6_problems(), 1.0)


def auto_plane():
    problems = [in_phase_line(np.random.default_rng(seed), 1)[0] for seed in range(3)]
    return _auto_cost("`mu: auto`, 64 x 41 x 41", problems, "5%")


JOBS = {
    "fused-line": fused_line,
    "fused-frequencies": many_frequencies,
    "fused-plane": fused_plane,
    "lasso": lasso,
    "auto-line": auto_line,
    "auto-plane": auto_plane,
}
