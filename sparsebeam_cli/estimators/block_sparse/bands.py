"""A band's bins share their sources, so `auto` solves a few, and only refits the others.

A refit keeps the zeros and blocks of the solved bins, and takes its amplitudes from its own data.
Where that leaves a source unexplained, such as a tone, the bin is solved too.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Estimate, Real
from sparsebeam_cli.estimators.block_sparse.columns import estimate_of, unit_columns
from sparsebeam_cli.estimators.block_sparse.fit import fit
from sparsebeam_cli.estimators.block_sparse.penalties import Penalties
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.fused.debias import refit
from sparsebeam_cli.solvers.fused.problem import FusedProblem, beam_power, energy
from sparsebeam_cli.solvers.fused.products import residual_of, row_norms
from sparsebeam_cli.solvers.fused.signal_part import signal_part
from sparsebeam_cli.solvers.fused.subproblem import restricted_rows

if TYPE_CHECKING:
    from sparsebeam_cli.estimators.block_sparse.methods import Penalised

# benchmarks/whole_bands.py compares the result with a solve of each bin.
_WIDEST = 1.35  # the ratio of frequencies that share blocks: a third octave and its edge bins
_FIRST_SCANS = 2
_STRAY = 3.0  # a refit's residual may have a beam this much stronger than a solved bin's


class _Scan(NamedTuple):
    """What a solved bin tells the others. All but `energy` is for a signal of energy 1."""

    diagnostics: dict[str, float]
    shape: Real  # (N, any), rows that are as large as the sources, and as flat
    energy: float = 0.0
    noise_power: float = 0.0
    stray: float = 0.0  # the power of the strongest beam in its residual


def fit_by_scans(problem: Problem, options: "Penalised") -> list[Estimate]:
    prior, frequency_hz = options.penalties(problem.grid), problem.spectra.frequency_hz
    spans = np.log(frequency_hz / frequency_hz[0]) / np.log(_WIDEST)
    parts = (spans * np.ceil(spans[-1]) / (spans[-1] + 1e-9)).astype(int)
    bins = [problem.select(slice(index, index + 1)) for index in range(len(parts))]
    estimates: dict[int, Estimate] = {}
    for part in np.unique(parts):
        pending, scans = np.flatnonzero(parts == part), []
        chosen = np.unique(
            np.quantile(pending, (np.arange(_FIRST_SCANS) + 0.5) / _FIRST_SCANS, method="nearest")
        )
        while len(chosen):
            for index in chosen:
                estimates[index], scan = _solved(bins[index], prior, options)
                scans.append(scan)
            blocks, excess = _Blocks(prior, scans), np.zeros(len(bins))
            for index in np.setdiff1d(pending, chosen):
                estimates[index], excess[index] = blocks.refitted(bins[index])
            pending = np.flatnonzero(excess > _STRAY)
            # The scans grow in number, so that unlike bins are not refitted again and again.
            chosen = pending[np.argsort(-excess[pending], kind="stable")[: (len(scans) + 1) // 2]]
    return [estimates[index] for index in range(len(bins))]


def _solved(one: Problem, prior: Penalties, options: "Penalised") -> tuple[Estimate, _Scan]:
    spectra = one.spectra
    transfer, to_pressure = unit_columns(one.model, spectra.frequency_hz)
    fitted = fit(transfer, spectra.factor, spectra.n_independent, prior, options)
    diagnostics = fitted.diagnostics | {"explained": fitted.explained[0]}
    pressures = fitted.rows[0] * to_pressure[0, fitted.cells, None]
    estimate = estimate_of(one.grid, fitted.cells, pressures, diagnostics)
    if (chosen := fitted.chosen) is None:  # nothing but noise
        return estimate, _Scan(diagnostics, np.zeros((one.grid.size, 1)))
    signal = _signal(one, transfer[0])
    size, noise_power = energy(signal), chosen.noise**2
    stray = max(
        beam_power(transfer, residual_of(transfer, signal, chosen.refit.x)).max(), noise_power
    )
    # Reweighting drops weak parts that one bin is unsure of, and that the others may hold.
    shape = np.hstack([chosen.refit.x, chosen.unweighted]) / size**0.5
    return estimate, _Scan(diagnostics, shape, size, noise_power / size, stray / size)


class _Blocks:
    """The cells on which some solved bins have sources, and the differences among them."""

    def __init__(self, prior: Penalties, scans: list[_Scan]) -> None:
        shape = np.hstack([scan.shape for scan in scans]) / len(scans) ** 0.5
        order = np.arange(len(shape)) if prior.cell_order is None else prior.cell_order
        self.cells = order[row_norms(shape)[order] > 0]
        weights = prior.sparsity + prior.fusion
        self.rows = restricted_rows(prior.rows, weights, self.cells, len(shape))[0]
        self.shape, self.scans = shape[self.cells], scans
        self.noise_power = float(np.mean([scan.noise_power for scan in scans]))
        self.diagnostics = max(scans, key=lambda scan: scan.energy).diagnostics

    def refitted(self, one: Problem) -> tuple[Estimate, float]:
        """The estimate, and the strongest beam in its residual over that of a solved bin."""
        spectra, ascending = one.spectra, np.argsort(self.cells)
        everywhere = one.model.transfer(spectra.frequency_hz[0], single=True)
        everywhere = everywhere * (1 / one.column_norms).astype(np.float32)
        signal = _signal(one, everywhere)
        pressures = np.zeros((len(self.cells), spectra.factor.shape[2]), complex)
        explained = excess = 0.0
        if size := energy(signal):
            transfer, to_pressure = unit_columns(one.model, spectra.frequency_hz, self.cells)
            weights = np.ones(len(self.rows[0]) - 1)
            statement = FusedProblem(transfer, signal / size**0.5, self.rows, weights)
            nothing = np.zeros((len(self.cells), 2 * signal.shape[2]))
            x, misfit, _ = refit(statement, nothing, self.noise_power, self.shape)
            pressures[:, : signal.shape[2]] = size**0.5 * to_pressure.T * x.view(complex)
            explained = size * (1 - misfit) / energy(spectra.factor)
            residual = statement.data - transfer @ x.view(complex)
            stray = float(beam_power(everywhere, residual.astype(np.complex64)).max())
            # A louder bin must not hide a source in its greater share of the residual.
            usual = max(scan.stray * min(scan.energy / size, 1) for scan in self.scans)
            excess = stray / usual if usual else np.inf
        diagnostics = self.diagnostics | {"explained": explained}
        return estimate_of(
            one.grid, self.cells[ascending], pressures[ascending], diagnostics
        ), excess


def _signal(one: Problem, transfer: Complex) -> Complex:
    """(1, M, R), as the solver takes it."""
    part = signal_part(transfer, one.spectra.factor[0], one.spectra.n_independent)
    return np.ascontiguousarray(part[None], complex)
