"""The fewest points, on the grid or between its cells, that make up one wavefront.

Any M cells fit a coherent field exactly, so on a small array the evidence has many optima. A few
points that fit it as well are no accident. The best few sets of each size are grown side by side.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.analysis.offgrid import Charts, points_of
from sparsebeam_cli.datatypes import Complex, Grid, Index, Real
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.evidence_fit import Mask, diagonal, squared
from sparsebeam_cli.solvers.evidence_scan import local_peaks, with_neighbours

_MOST_POINTS = 5
_KEPT_SETS, _TRIED_PEAKS = 8, 8
_STEPS = 5
_RIDGE = 1e-5  # of a column's energy, so that points gain nothing by cancelling one another
_LEAST_MISFIT, _MOST_MISFIT = 1e-5, 0.05  # shares of the wavefront's energy
_MOST_POWER = 2.5  # of the points alone, over that of their sum
_PROOF_NATS = 2.0
_MOST_CELLS = 0.75  # for each microphone, lest they fit any field
_LEFT_BY_CELLS = 3e-3  # of a point's energy


class Points(NamedTuple):
    positions: Real  # (K, 3), as in `Grid.points`
    fields: Complex  # (M, K), which add up to the wavefront but for the misfit
    misfit: float


class _Sets(NamedTuple):
    """H sets of K points."""

    cells: Index  # (H, K)
    offsets: Real  # (H, K, D), of `Charts`
    columns: Complex  # (H, M, K), of unit norm
    amplitudes: Complex  # (H, K)
    misfit: Real  # (H,)


def fewest_points(
    problem: Problem, frequency_hz: float, transfer: Complex, wave: Complex, allowed: Mask
) -> Points | None:
    """None unless they fit `wave`, (M,) of unit norm, better than chance would let them."""
    grid, n_channels = problem.grid, len(wave)
    unit = transfer / problem.model.column_norms.astype(np.float32)
    n_axes = max(1, int(Charts.around(grid, np.zeros(1, int)).steps.any(axis=2).sum()))
    # Each point is the best of so many beams, and is then moved within its beam.
    home = squared(wave.conj() @ unit).argmax()
    beams = grid.size / np.count_nonzero(squared(unit[:, home].conj() @ unit) > 0.5)
    price = np.log(beams) + n_axes / 2 * np.log(n_channels)
    sets, best, best_proof, misfit = None, None, -np.inf, 1.0
    for count in range(1, _MOST_POINTS + 1):
        room = n_channels - count * (1 + n_axes / 2)
        if room < 1 or room * np.log(misfit / _LEAST_MISFIT) < price:
            break
        cells, offsets = _grown(sets, grid, unit, wave, allowed)
        sets = _best(_refined(problem, frequency_hz, wave, cells, offsets))
        before, misfit = misfit, sets.misfit[0] + _LEAST_MISFIT
        # Minus the log of the chance that noise is fitted so well: by all points, and by the last.
        proof = -room * np.log(misfit) - count * price + lgamma(count + 1)
        if proof > best_proof or room * np.log(before / misfit) > price + n_axes / 2:
            best, best_proof = sets, max(proof, best_proof)
        elif before < _MOST_MISFIT:
            break
        if misfit > _MOST_MISFIT + (1 - count / (_MOST_POINTS + 1)) ** 2:
            break
    # In several snapshots noise is not coherent, so the wavefront is known to be sound.
    least_proof = _PROOF_NATS if problem.spectra.n_independent < 2 else -_PROOF_NATS
    if best is None or best.misfit[0] > _MOST_MISFIT or best_proof < least_proof:
        return None
    if squared(best.amplitudes[0]).sum() > _MOST_POWER:
        return None
    places = Charts.around(grid, best.cells[0]).places(best.offsets[0])
    return Points(points_of(grid, places), best.columns[0] * best.amplitudes[0], best.misfit[0])


def on_the_grid(points: Points, grid: Grid, transfer: Complex, allowed: Mask) -> Real | None:
    """Powers, (N,), of the few cells around each point that give its field; None if it has none."""
    powers = np.zeros(grid.size)
    n_channels, count = points.fields.shape
    most_cells = max(1, min(1 + len(grid.shape), int(_MOST_CELLS * n_channels / count)))
    for position, field in zip(points.positions, points.fields.T, strict=True):
        near = np.zeros((1, grid.size), bool)
        near[0, np.linalg.norm(grid.points - position, axis=1).argmin()] = True
        near = with_neighbours(with_neighbours(near, grid.edges), grid.edges)
        cells = np.flatnonzero(near[0] & allowed)
        if not len(cells):
            return None
        columns = transfer[:, cells].astype(complex)
        rest, left, chosen = columns, field, []
        for _ in range(min(len(cells), most_cells)):
            lengths = np.linalg.norm(rest, axis=0)
            # Of the cells that would help, the nearest: those further off would cancel others.
            gains = abs(left.conj() @ rest) / (lengths + 0.1 * np.linalg.norm(columns, axis=0))
            chosen.append(gains.argmax())
            along = rest[:, chosen[-1]] / (lengths[chosen[-1]] + 1e-100)
            rest = rest - np.outer(along, along.conj() @ rest)
            left = left - along * np.vdot(along, left)
            if squared(left).sum() < _LEFT_BY_CELLS * squared(field).sum():
                break
        np.add.at(powers, cells[chosen], squared(np.linalg.lstsq(columns[:, chosen], field)[0]))
    return powers


def _grown(
    sets: _Sets | None, grid: Grid, unit: Complex, wave: Complex, allowed: Mask
) -> tuple[Index, Real]:
    """Each set with each of the cells that would explain the most of what it leaves."""
    if sets is None:
        gains = squared(wave.conj() @ unit)[None]
    else:
        basis = np.linalg.qr(sets.columns).Q.conj().mT.astype(np.complex64)
        left = wave - (sets.columns @ sets.amplitudes[..., None])[..., 0]
        gains = squared(left.conj().astype(np.complex64) @ unit)
        gains /= 1.02 - squared(basis @ unit).sum(axis=1)
    gains = np.where(allowed, gains, -1)
    gains = np.where(local_peaks(gains, grid.edges), gains, -1)
    tried = min(_TRIED_PEAKS, grid.size)
    tops = np.argpartition(-gains, tried - 1, axis=1)[:, :tried]
    rows, slots = np.nonzero(np.take_along_axis(gains, tops, axis=1) >= 0)
    cells = tops[rows, slots, None]
    offsets = np.zeros((len(cells), 1, Charts.around(grid, cells[0]).lower.shape[1]))
    if sets is None:
        return cells, offsets
    return np.c_[sets.cells[rows], cells], np.concatenate([sets.offsets[rows], offsets], axis=1)


def _refined(
    problem: Problem, frequency_hz: float, wave: Complex, cells: Index, offsets: Real
) -> _Sets:
    """Gauss-Newton steps on the places, with the amplitudes eliminated."""
    distinct, repeats = np.unique(cells.ravel(), return_inverse=True)
    charts, shape = Charts.around(problem.grid, distinct).select(repeats), offsets.shape
    for step in range(_STEPS + 1):
        flat = offsets.reshape(-1, shape[2])
        steering = charts.steering(problem.model, np.array([frequency_hz]), flat)[0]
        steering = steering.reshape(len(wave), *shape[:2], -1).swapaxes(0, 1)
        steering = steering / np.linalg.norm(steering[..., :1], axis=1, keepdims=True)
        columns = steering[..., 0]
        gram = columns.conj().mT @ columns + _RIDGE * np.eye(shape[1])
        unmixer = np.linalg.solve(gram, columns.conj().mT)
        amplitudes = unmixer @ wave
        left = wave - (columns @ amplitudes[..., None])[..., 0]
        if step == _STEPS:
            break
        slopes = (steering[..., 1:] * amplitudes[:, None, :, None]).reshape(*left.shape, -1)
        slopes -= columns @ (unmixer @ slopes)
        curvature = (slopes.conj().mT @ slopes).real
        diagonal(curvature)[...] += 0.01 * diagonal(curvature) + 1e-9
        move = np.linalg.solve(curvature, (slopes.conj().mT @ left[..., None]).real)
        # The model is linear only while a point's wavefront turns by well under a radian.
        turn = np.linalg.norm(steering[..., 1:], axis=1) * abs(move.reshape(shape))
        move = move.reshape(shape) / np.maximum(turn / 0.7, 1)
        offsets = (offsets + move).clip(charts.lower.reshape(shape), charts.upper.reshape(shape))
    return _Sets(cells, offsets, columns, amplitudes, 1 - ((wave - left) @ wave.conj()).real)


def _best(sets: _Sets) -> _Sets:
    """The best few, the best first. Sets that have met at one optimum count once."""
    kept = np.unique(np.round(np.log(sets.misfit + 1e-12), 2), return_index=True)[1][:_KEPT_SETS]
    return _Sets._make(part[kept] for part in sets)
