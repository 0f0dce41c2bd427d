"""Scenes of the block-sparse paper, and its objective written out for CVXPY."""

import numpy as np

from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.physics import grids
from tests.truth import SPEED_M_S, add_noise, gaussian, line, problem_of, spiral, steps

ANGLES_DEG = steps(-90, 90, 1)
HALF_WAVE_HZ = SPEED_M_S / 0.2  # for `line`, whose spacing is 0.1 m
PLANE = grids.positions(steps(-0.5, 0.5, 0.025), steps(-0.5, 0.5, 0.025), 1.0)


def run(problem, name, **keys):
    method = METHODS[name]
    return method.function(problem, method.options.model_validate({"name": name, **keys}))


def line_columns(angles_deg=ANGLES_DEG, n_mics=20, frequency_hz=HALF_WAVE_HZ):
    """Eq. 1."""
    phase = np.outer(np.arange(n_mics), np.sin(np.radians(angles_deg)))
    return np.exp(1j * np.pi * frequency_hz / HALF_WAVE_HZ * phase) / np.sqrt(n_mics)


def line_problem(data, angles_deg=ANGLES_DEG, frequency_hz=HALF_WAVE_HZ):
    mics_m = line(data.shape[-2])
    return problem_of(data, frequency_hz, mics_m, grids.broadside(angles_deg, mics_m), mics_m[0])


def point_columns(mics_m, points_m, frequency_hz):
    r = np.linalg.norm(mics_m[:, None] - points_m, axis=-1)
    columns = np.exp(-2j * np.pi * frequency_hz / SPEED_M_S * r) / r
    return columns / np.linalg.norm(columns, axis=0)


def blocks(rng, spans):
    """Amplitudes over ANGLES_DEG from (first angle, last angle, amplitude), in random phases."""
    x = np.zeros(len(ANGLES_DEG), complex)
    for first, last, amplitude in spans:
        x[first + 90 : last + 91] = amplitude * np.exp(2j * np.pi * rng.random())
    return x


def figure_6(rng):
    return blocks(rng, [(-30, -20, 0.5), (0, 20, 1)])


def figure_3(rng):
    return blocks(rng, [(-30, -30, 0.708), (-20, -20, 0.5), (0, 20, 1)])


def random_scene(rng):
    """One to three sources, each a point or a block, at least 5 degrees apart."""
    while True:
        firsts = np.sort(rng.integers(-60, 50, rng.integers(1, 4)))
        lasts = firsts + rng.integers(3, 25, len(firsts)) * (rng.random(len(firsts)) < 0.7)
        if (firsts[1:] >= lasts[:-1] + 5).all():
            return blocks(rng, zip(firsts, lasts, rng.uniform(0.3, 1, len(firsts)), strict=True))


def observed(rng, x, snr_db=20):
    return line_problem(add_noise(rng, line_columns() @ x[:, None], snr_db))


def amplitude_error(problem, x, name="fused-lasso", **keys):
    (estimate,) = run(problem, name, **keys)
    assert estimate.diagnostics["converged"]
    found = np.linalg.norm(coefficients(problem, estimate), axis=1)
    return np.linalg.norm(found - abs(x)) / np.linalg.norm(x)


def best_fixed_error(problem, x, count=8):
    """The least error on a grid of both mus, found by knowing the truth."""
    return min(
        amplitude_error(problem, x, mu_1=f"{mu_1:f}%", mu_tv=f"{mu_tv:f}%", tolerance=1e-4)
        for mu_1 in np.geomspace(0.1, 30, count)
        for mu_tv in [0, *np.geomspace(0.3, 100, count - 1)]
    )


def in_phase_line(rng, n_snapshots=200):
    """A 0.5 m line on PLANE at 2 kHz and 20 dB SNR, and which cells it covers."""
    on_line = (abs(PLANE.points[:, 0]) < 0.26) & (abs(PLANE.points[:, 1]) < 0.01)
    pattern = point_columns(spiral(), PLANE.points[on_line], 2000).sum(axis=1, keepdims=True)
    data = add_noise(rng, pattern * gaussian(rng, 1, n_snapshots), 20)
    return problem_of(data, 2000, spiral(), PLANE), on_line


def cvxpy_problem(columns, data, terms, mu_2=0.0):
    """For `terms` of (mu, matrix); also its variable, (N, 2 R): real parts, then imaginary."""
    import cvxpy as cp

    rank = data.shape[1]
    x = cp.Variable((columns.shape[1], 2 * rank))
    real, imag = x[:, :rank], x[:, rank:]
    objective = cp.sum_squares(data.real - columns.real @ real + columns.imag @ imag)
    objective += cp.sum_squares(data.imag - columns.imag @ real - columns.real @ imag)
    objective += sum(mu * cp.sum(cp.norm(matrix @ x, 2, axis=1)) for mu, matrix in terms if mu)
    if mu_2:
        objective += mu_2 * cp.sum_squares(x)
    return cp.Problem(cp.Minimize(objective)), x


def objective(columns, data, terms, x, mu_2=0.0):
    penalty = sum(mu * np.linalg.norm(matrix @ x, axis=1).sum() for mu, matrix in terms)
    return np.linalg.norm(data - columns @ x) ** 2 + penalty + mu_2 * np.linalg.norm(x) ** 2


def coefficients(problem, estimate, bin_index=0):
    """X for unit columns, (N, R), from an estimate's pressures at the reference."""
    x = np.zeros((problem.grid.size, estimate.field.rows.shape[1]), complex)
    x[estimate.field.cells] = estimate.field.rows
    mics_m, points = problem.model.mics_m, problem.grid.points
    if problem.grid.plane_waves:
        return x * np.sqrt(len(mics_m))
    r = np.linalg.norm(mics_m[:, None] - points, axis=-1)
    r0 = np.linalg.norm(problem.model.reference_m - points, axis=-1)
    turn = np.exp(2j * np.pi * problem.spectra.frequency_hz[bin_index] / SPEED_M_S * r0)
    return x * (r0 * turn * np.linalg.norm(1 / r, axis=0))[:, None]


def axis_differences(shape, order=1):
    cells = np.eye(np.prod(shape)).reshape(*shape, -1)
    parts = (np.diff(cells, order, axis) for axis in range(len(shape)))
    return np.vstack([part.reshape(-1, cells.shape[-1]) for part in parts])
