"""From a block-sparse method's settings and one bin, or one band, to a certified solution."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.estimators.block_sparse.auto import AutoFit, Mus, choose, weighted
from sparsebeam_cli.estimators.block_sparse.penalties import Penalties
from sparsebeam_cli.estimators.mu import absolute
from sparsebeam_cli.solvers.fused.problem import FusedProblem, Solution
from sparsebeam_cli.solvers.fused.products import residual_of, row_norms
from sparsebeam_cli.solvers.fused.signal_part import signal_part
from sparsebeam_cli.solvers.fused.working_set import solve

if TYPE_CHECKING:
    from sparsebeam_cli.estimators.block_sparse.methods import Penalised


class Fitted(NamedTuple):
    cells: Index  # (K,), those that are not zero
    rows: Complex  # (F, K, R), the coefficients of the unit columns
    explained: Real  # (F,)
    diagnostics: dict[str, float]
    solution: Solution | None = None
    chosen: AutoFit | None = None


def fit(
    transfer: Complex,
    data: Complex,
    n_independent: float,
    prior: Penalties,
    options: "Penalised",
    start: Solution | None = None,
) -> Fitted:
    settings = options.mus
    automatic = "auto" in settings.values()
    n_bins, _, rank = data.shape
    total = _energies(data)
    columns = _signal(transfer, data, n_independent) if automatic else _without_empty_columns(data)
    if not np.count_nonzero(columns):
        diagnostics = dict.fromkeys(["iterations", "gap", *settings], 0.0) | {"converged": 1.0}
        diagnostics |= {"reweightings": 0.0, "refitted": 0.0} if automatic else {}
        return Fitted(
            np.zeros(0, int), np.zeros((n_bins, 0, rank), complex), 0 * total, diagnostics
        )

    mus = Mus(*(_value(key, settings.get(key, 0.0), transfer, data, prior) for key in Mus._fields))
    solver = solve
    if options.solver == "osqp":
        from sparsebeam_cli.solvers.fused.osqp import solve_polygons as solver
    statement = FusedProblem(transfer, columns, prior.rows, prior.sparsity, 0.0, prior.cell_order)
    if automatic:
        chosen = choose(statement, prior, mus, options.tolerance, solver)
        mus, solution, x = chosen.mus, chosen.solution, chosen.refit.x
        record = {"reweightings": float(chosen.reweightings), "refitted": 1.0}
    else:
        solution = solver(weighted(statement, prior, mus), options.tolerance, start)
        x, record, chosen = solution.x, {}, None

    cells = row_norms(x).nonzero()[0]
    rows = np.zeros((n_bins, len(cells), rank), complex)
    found = x.take(cells, axis=0).view(complex).reshape(len(cells), n_bins, columns.shape[2])
    rows[..., : columns.shape[2]] = found.swapaxes(0, 1)
    explained = _energies(columns) - _energies(residual_of(transfer, columns, x))
    diagnostics = {
        "converged": float(solution.gap <= options.tolerance),
        "iterations": float(solution.iterations),
        "gap": solution.gap,
        **{key: getattr(mus, key) for key in settings},
        **record,
    }
    return Fitted(cells, rows, explained / (total + (total == 0)), diagnostics, solution, chosen)


def _energies(values: Complex) -> Real:
    """Of each bin, (F,)."""
    flat = values.reshape(len(values), -1)
    return np.vecdot(flat, flat).real


def _value(
    key: str, setting: float | str, transfer: Complex, data: Complex, prior: Penalties
) -> float | None:
    if isinstance(setting, str) and setting != "auto":
        return absolute(setting, full_scale(key, transfer, data, prior))
    return absolute(setting, 1.0)


def full_scale(key: str, transfer: Complex, data: Complex, prior: Penalties) -> float:
    """What 100% of a mu is."""
    if key == "mu_2":
        return float(np.linalg.eigvalsh(transfer @ transfer.conj().mT).max())
    return prior.full_scale(transfer, data)


def _without_empty_columns(data: Complex) -> Complex:
    """A CSM of low rank ends in columns of rounding error, which would only cost time."""
    if data.shape[2] > 1:
        energy = np.sum(abs(data) ** 2, axis=(0, 1))
        data = data[..., : np.flatnonzero(energy >= 1e-14 * energy.max())[-1] + 1]
    return np.array(data, complex, order="C")


def _signal(transfer: Complex, data: Complex, n_independent: float) -> Complex:
    parts = [signal_part(*one, n_independent) for one in zip(transfer, data, strict=True)]
    signal = np.zeros((*data.shape[:2], max(part.shape[1] for part in parts)), complex)
    for padded, part in zip(signal, parts, strict=True):
        padded[:, : part.shape[1]] = part
    return signal
