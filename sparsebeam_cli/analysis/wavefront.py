"""The fewest points, on the grid or between its cells, that make up one wavefront.

Any M cells fit a coherent field exactly, so on a small array the evidence has many optima. A few
points that fit it as well are no accident. The best few sets of each size are grown side by side.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.analysis.offgrid import Charts, points_of
from sparsebeam_cli.datatypes import Complex, Grid, Index, Mask, Real
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.evidence_scan import local_peaks
from sparsebeam_cli.solvers.matrices import diagonal, squared

FEW_CHANNELS = 24  # on more, a search that adds one point at a time does as well
_MOST_POINTS = 5
_KEPT_SETS, _KEPT_IN_A_VOLUME, _TRIED_PEAKS = 8, 24, 8
_STEPS = 5
_RIDGE = 1e-5  # of a column's energy, so that points gain nothing by cancelling one another
_LEAST_MISFIT, _MOST_MISFIT = 1e-5, 0.05  # shares of the wavefront's energy
_MOST_POWER = 2.5  # of the points alone, over that of their sum


class Points(NamedTuple):
    charts: Charts
    offsets: Real  # (K, D)
    fields: Complex  # (M, K), which add up to the wavefront but for the misfit
    misfit: float
    least_misfit: float  # below which a better fit proves nothing
    room: float  # the complex degrees of freedom that are left
    price: float  # the log-likelihood that chance gains from the choice of a point's place
    best_proof: float = -np.inf  # against noise alone, by these points or by fewer

    @property
    def positions(self) -> Real:
        """(K, 3), as in `Grid.points`."""
        return points_of(self.charts.grid, self.charts.places(self.offsets))

    def proof(self, count: int = 0, misfit: float = 1.0) -> float:
        """Minus the log of the chance that the further points fit so well what `count` points
        leave, the share `misfit`, if that is noise.
        """
        further = max(len(self.offsets) - count, 0)
        gain = self.room * np.log(misfit / (self.misfit + self.least_misfit))
        return float(gain - further * self.price + lgamma(further + 1))


class _Sets(NamedTuple):
    """H sets of K points."""

    cells: Index  # (H, K)
    offsets: Real  # (H, K, D), of `Charts`
    columns: Complex  # (H, M, K), of unit norm
    amplitudes: Complex  # (H, K)
    misfit: Real  # (H,)


def main_wave(factor: Complex) -> tuple[Complex, Real]:
    """The strongest wavefront of Y Y^H, of unit norm, and the share of the power in each."""
    vectors, values, _ = np.linalg.svd(factor, full_matrices=False)
    return vectors[:, 0], (values / np.linalg.norm(values)) ** 2


def fewest_points(
    problem: Problem,
    frequency_hz: float,
    wave: Complex,
    allowed: Mask,
    doubt: float = 0.0,
    most: int = _MOST_POINTS,
) -> Points | None:
    """None unless they fit `wave`, (M,) of unit norm, closely. Each starts at an `allowed` cell.

    No fit is taken to leave less than the share `doubt`.
    """
    grid, n_channels, least = problem.grid, len(wave), _LEAST_MISFIT + doubt
    transfer = problem.model.transfer(frequency_hz, single=True)
    unit = transfer / problem.model.column_norms.astype(np.float32)
    n_axes = max(1, int(Charts.around(grid, np.zeros(1, int)).steps.any(axis=2).sum()))
    # Each point is the best of so many beams, and is then moved within its beam.
    home = squared(wave.conj() @ unit).argmax()
    beams = grid.size / np.count_nonzero(squared(unit[:, home].conj() @ unit) > 0.5)
    price = np.log(beams) + n_axes / 2 * np.log(n_channels)
    breadth = _KEPT_IN_A_VOLUME if n_axes > 2 else _KEPT_SETS
    sets, best, best_proof, misfit = None, None, -np.inf, 1.0
    for count in range(1, min(most, _MOST_POINTS) + 1):
        room = n_channels - count * (1 + n_axes / 2)
        if room < 1 or room * np.log(misfit / least) < price:
            break
        cells, offsets = _grown(sets, grid, unit, wave, allowed)
        sets = _best(_refined(problem, frequency_hz, wave, cells, offsets), breadth)
        before, misfit = misfit, sets.misfit[0] + least
        charts, fields = Charts.around(grid, sets.cells[0]), sets.columns[0] * sets.amplitudes[0]
        points = Points(charts, sets.offsets[0], fields, sets.misfit[0], least, room, price)
        if points.proof() > best_proof or points.proof(count - 1, before) > n_axes / 2:
            best, best_proof = points, max(points.proof(), best_proof)
        elif before < _MOST_MISFIT + doubt:
            break
        if sets.misfit[0] > _MOST_MISFIT + (1 - count / (_MOST_POINTS + 1)) ** 2:
            break
    if best is None or best.misfit > _MOST_MISFIT or squared(best.fields).sum() > _MOST_POWER:
        return None
    return best._replace(best_proof=best_proof)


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


def _best(sets: _Sets, count: int) -> _Sets:
    """The best few, the best first. Sets that have met at one optimum count once."""
    kept = np.unique(np.round(np.log(sets.misfit + 1e-12), 2), return_index=True)[1][:count]
    return _Sets._make(part[kept] for part in sets)
