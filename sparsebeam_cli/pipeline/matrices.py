"""Any method on a user's own transfer matrix."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sparsebeam_cli.config.document import read_document
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.config.validation import validate
from sparsebeam_cli.datatypes import Complex, Estimate, FilterField, Grid, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.memory import numbers
from sparsebeam_cli.io.sources import checked_spectra
from sparsebeam_cli.limits import MAX_CHANNELS, MAX_GRID_POINTS, MAX_TRANSFER_ENTRIES, refuse_above
from sparsebeam_cli.physics.matrix import column_grid, matrix_model
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.row_blocks import row_blocks

_Layout = tuple[Grid, Propagation, Real]  # with each column's rms, (F, N)

# A Monte Carlo study brings the same matrix again, and so keeps what the model has cached.
_latest_layout: list[tuple[object, _Layout]] = []
_MOST_KEPT_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Solved:
    """For the columns as they were given. Several matrices or data add a first axis, F."""

    method: str
    power: Real  # (N,), the mean of |x|^2 over the snapshots, or a pseudo-spectrum
    amplitude: Complex | None  # (N, L), x; None for a CSM, or a method that estimates powers
    diagnostics: dict[str, Any]  # converged, iterations, explained, then the method's own
    warnings: list[str]

    def __repr__(self) -> str:
        amplitude = None if self.amplitude is None else self.amplitude.shape
        return (
            f"<Solved by {self.method}: power {self.power.shape}, amplitude {amplitude}, "
            f"converged {np.all(self.diagnostics['converged'])}>"
        )

    def only_bin(self, only_snapshot: bool) -> Self:
        """Without the axes that the data did not have."""
        amplitude = self.amplitude
        if amplitude is not None:
            amplitude = amplitude[0, :, 0] if only_snapshot else amplitude[0]
        diagnostics = {name: values.item() for name, values in self.diagnostics.items()}
        return replace(self, power=self.power[0], amplitude=amplitude, diagnostics=diagnostics)


def method_options(name: str, keys: dict[str, Any]) -> Options:
    options = validate(Config, read_document({"method": keys | {"name": name}})).method
    # A diffuse field and a halo are shapes in space, which a matrix does not have.
    if getattr(options, "noise", None) == "diffuse":
        raise InputError("noise='diffuse' needs the microphones' positions; use localize.")
    if getattr(options, "noise", None) == "auto":
        return options.model_copy(update={"noise": "per-channel"})
    return options


def solve_matrices(transfer: Any, spectra: Spectra, edges: Any, options: Options) -> Solved:
    """Always with the axis F. The "frequencies" of `spectra` are 1 to F."""
    grid, model, rms = _layout(_checked_transfer(transfer, spectra), edges)
    method, n_bins = METHODS[options.name], len(spectra.frequency_hz)
    spectra = checked_spectra(spectra, lambda index: f"At index {index}, csm")
    if grid.kind == "points" and method.background == "fitted":
        # The likelihood would move sources between neighbours, whose places only a lattice tells.
        grid = replace(grid, edges=grid.edges[:0])
    whole = Problem(spectra, grid, model)
    size = len(model.mics_m) * grid.size
    estimates: list[Estimate] = []
    for bins in [slice(None)] if options.couples_bins else row_blocks(n_bins, size):
        estimates += method.estimate(whole.select(bins), options)
    power = np.array([each.power for each in estimates], float)
    amplitude = None
    if method.amplitudes and spectra.snapshots is not None:
        amplitude = _amplitudes(model, spectra, estimates) / rms[..., None]
    kinds = {"converged": bool, "iterations": int}
    diagnostics: dict[str, Any] = {
        name: np.array([each.diagnostics[name] for each in estimates], kinds.get(name, float))
        for name in estimates[0].diagnostics
    }
    warnings = list(dict.fromkeys(each.warning for each in estimates if each.warning))
    if n_unconverged := np.count_nonzero(~diagnostics["converged"]):
        warnings.append(f"{options.name} did not converge in {n_unconverged} of {n_bins} maps.")
    scale = 1 if method.kind == "pseudo" else rms
    return Solved(options.name, power / scale / scale, amplitude, diagnostics, warnings)


def _amplitudes(model: Propagation, spectra: Spectra, estimates: list[Estimate]) -> Complex:
    """(F, N, L), for the model's columns."""
    assert spectra.snapshots is not None
    shape = len(estimates), len(model.points), spectra.n_snapshots
    amplitudes, per_bin = np.zeros(shape, complex), (spectra.frequency_hz, spectra.snapshots)
    for x, each, number, data in zip(amplitudes, estimates, *per_bin, strict=True):
        if isinstance(field := each.field, FilterField):
            mixed = data if field.mixer is None else field.mixer @ data
            x[:] = field.gains[:, None] * (model.transfer(number).conj().T @ mixed)
        elif field is not None and each.fitted:  # between the columns, whose phases differ
            rows = np.linalg.lstsq(model.transfer(number, field.cells), data)[0]
            found = np.vecdot(rows, rows).real / spectra.n_snapshots + 1e-300
            x[field.cells] = rows * np.sqrt(each.power[field.cells] / found)[:, None]
        elif field is not None and spectra.n_snapshots == 1:
            x[field.cells] = field.rows
        elif field is not None:
            # The rows are any factor of the sources' CSM: take the one that fits the data best.
            heard = model.transfer(number, field.cells) @ field.rows
            left, _, right = np.linalg.svd(heard.conj().T @ data, full_matrices=False)
            x[field.cells] = field.rows @ left @ right * np.sqrt(spectra.n_snapshots)
    return amplitudes


def _checked_transfer(given: Any, spectra: Spectra) -> Complex:
    """(F, M, N), or (1, M, N) for all bins."""
    transfer = numbers(given, "transfer")
    if transfer.ndim not in (2, 3) or not transfer.size:
        raise InputError(
            f"transfer has the shape {transfer.shape}; give (microphones, columns), "
            "or (frequencies, microphones, columns)."
        )
    n_bins, n_mics = spectra.channel_power.shape
    if transfer.shape[-2] != n_mics:
        raise InputError(
            f"transfer has the shape {transfer.shape}, so {transfer.shape[-2]} microphones, but "
            f"the data has {n_mics}; in both, the microphones are the last axis but one."
        )
    if transfer.ndim == 3 and len(transfer) != n_bins:
        raise InputError(
            f"transfer has the shape {transfer.shape}, so {len(transfer)} frequencies, but the "
            f"data has {n_bins}; give it as (frequencies, microphones, snapshots)."
        )
    if n_mics < 2:
        raise InputError("transfer has one row, and one microphone locates nothing; give more.")
    fix = "give a smaller matrix"
    refuse_above(MAX_CHANNELS, n_mics, "rows of transfer", fix)
    refuse_above(MAX_GRID_POINTS, transfer.shape[-1], "columns of transfer", fix)
    refuse_above(MAX_TRANSFER_ENTRIES, n_mics * transfer.shape[-1], "entries of transfer", fix)
    return np.array(transfer, copy=None, ndmin=3)


def _checked_edges(given: Any, count: int) -> Any:
    if given is None:
        return None
    edges = numbers(given, "edges", int) if np.size(given) else np.empty((0, 2), int)
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise InputError(f"edges has the shape {edges.shape}; give pairs of columns, (edges, 2).")
    faulty = ((edges < 0) | (edges >= count)).any(axis=1) | (edges[:, 0] == edges[:, 1])
    if faulty.any():
        raise InputError(
            f"edges holds the pair {edges[faulty][0].tolist()}; "
            f"join two different columns, counted from 0 to {count - 1}."
        )
    return edges


def _layout(transfer: Complex, given_edges: Any) -> _Layout:
    edges = _checked_edges(given_edges, transfer.shape[2])
    is_kept = transfer.size <= _MOST_KEPT_ENTRIES
    key = is_kept and (transfer.shape, transfer.tobytes(), edges is None or edges.tobytes())
    for known, layout in _latest_layout:
        if known == key:
            return layout
    peak = abs(transfer).max(axis=1)
    if not peak.all():
        index, column = np.argwhere(peak == 0)[0]
        raise InputError(
            f"Column {column} of transfer{f'[{index}]' * (len(transfer) > 1)} is empty (all zero), "
            "so no microphone hears it; leave it out."
        )
    columns = transfer / peak[:, None]  # first, or the squares could overflow
    rms = np.linalg.norm(columns, axis=1) / np.sqrt(transfer.shape[1])
    grid = column_grid(transfer.shape[2], edges)
    layout = grid, matrix_model(columns / rms[:, None], grid), rms * peak
    if is_kept:
        _latest_layout[:] = [(key, layout)]
    return layout
