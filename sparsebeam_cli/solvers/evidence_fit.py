"""Fisher scoring of the evidence, ln det C + tr(C^-1 S), on a fixed set of cells.

C = A diag(powers) A^H + known + levels[0] diag(channels) + levels[1] field, and S = Y Y^H.
Axes: G groups that are fitted side by side, B bins that share a group's powers, K cells.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.matrices import diagonal, real_times, squared

# Of the mean channel power. With less, far cells are spent on what a grid's step leaves unfitted.
NOISE_FLOOR = 3e-4
_RIDGE = 1e-10
_STEP_LENGTHS = (1.0, 0.5, 0.15, 0.03, 0.003)
_FEW_LEVELS = 0.1  # of a band's noise levels: so few may simply be clipped
_OVERSHOOTS = np.array([[1.0], [2.0], [5.0], [20.0]])


@dataclass(eq=False)
class Fit:
    """The state of G fits. Groups with fewer than K cells are padded with zero powers."""

    data: Complex  # (G, B, M, R), Y, of unit mean channel power
    known: Complex | None  # (G, B, M, M), noise that is not fitted
    field: Real | None  # (G, B, M, M), the shape of spatially correlated noise
    field_on: Mask  # (G,)
    channels: Real  # (G, B, M), the shape of uncorrelated noise
    levels: Real  # (G, B, 2)
    least_kept: Real  # (G,), of the white level in one step
    cells: Index  # (G, K)
    real_cell: Mask  # (G, K), False for padding
    columns: Complex  # (G, B, M, K)
    powers: Real  # (G, K)
    root: Complex  # (G, B, M, M), the Cholesky factor of C
    inverse: Complex  # (G, B, M, M)
    focused: Complex  # (G, B, M, R), C^-1 Y
    cost: Real  # (G,)

    def take(self, groups: Index) -> Self:
        """These groups, in ascending order. If that is all of them, no array is copied."""
        if len(groups) == len(self.cost):
            return replace(self)
        parts: dict[str, Any] = {part.name: getattr(self, part.name) for part in fields(self)}
        parts = {name: part if part is None else part[groups] for name, part in parts.items()}
        return type(self)(**parts)

    def put(self, groups: Index, other: Self, rows: Mask | slice = slice(None)) -> None:
        """Give these groups the parameters and factors of those rows of `other`."""
        for name in ("levels", "powers", "root", "inverse", "focused", "cost"):
            if len(groups) == len(self.cost):
                setattr(self, name, getattr(other, name))
            else:
                getattr(self, name)[groups] = getattr(other, name)[rows]

    @property
    def variances(self) -> Real:
        """The uncorrelated noise in each channel, (G, B, M)."""
        return self.levels[..., :1] * self.channels

    def through_field(self, vectors: Complex) -> Complex:
        assert self.field is not None
        return real_times(self.field, vectors)

    def evaluate(self) -> None:
        """Bring the factors and the cost up to date with the parameters."""
        model: Any = (self.columns * self.powers[:, None, None]) @ self.columns.conj().mT
        diagonal(model)[...] += self.variances
        if self.known is not None:
            model += self.known
        if self.field is not None and self.field_on.any():
            model += self.levels[..., 1, None, None] * self.field
        self.root = np.linalg.cholesky(model)
        self.inverse = np.linalg.inv(model)
        self.focused = self.inverse @ self.data
        log_det = 2 * np.log(diagonal(self.root).real).sum(axis=(1, 2))
        self.cost = log_det + np.vecdot(self.data, self.focused).real.sum(axis=(1, 2))


def concentration(data: Complex) -> Real:
    """The summed squared shares of the CSM's eigenvalues: 1 if coherent, 1 / M for noise."""
    gram = data.conj().mT @ data
    return np.vecdot(gram, gram).real.sum(axis=-1) / data.shape[-2] ** 2


def noise_score(fit: Fit, with_field: bool) -> tuple[Real, Real]:
    """The cost's downhill slope along the two noise levels, (G, B, 2), and their information."""
    slope = np.zeros_like(fit.levels)
    information = np.zeros((*slope.shape, 2)) + np.eye(2)
    channels = fit.channels[..., None, :]
    surplus = np.vecdot(fit.focused, fit.focused).real - diagonal(fit.inverse).real
    slope[..., 0] = np.vecdot(fit.channels, surplus)
    information[..., :1, :1] = channels @ squared(fit.inverse) @ channels.mT
    if with_field:
        whitened = fit.through_field(fit.inverse)
        measured = np.vecdot(fit.focused, fit.through_field(fit.focused)).real.sum(axis=-1)
        slope[..., 1] = measured - diagonal(whitened).real.sum(axis=-1)
        information[..., 1, 1] = np.einsum("...ij,...ji->...", whitened, whitened).real
        mixed = np.vecdot(fit.channels, np.vecdot(fit.inverse.mT, whitened.mT).real)
        information[..., 0, 1] = information[..., 1, 0] = mixed
    diagonal(information)[...] *= 1 + 1e-6  # a diffuse field can be as good as white
    return slope, information


def improve(fit: Fit, tolerance: Real, most_steps: int) -> Mask:
    """Lower each cost until a step gains less than `tolerance`; the groups that got that far."""
    going = np.isfinite(tolerance)
    for _ in range(most_steps):
        if not going.any():
            break
        groups = np.flatnonzero(going)
        powers, levels, promised = _scoring_step(fit.take(groups))
        before, worth_it = fit.cost.copy(), promised > tolerance[groups]
        _backtrack(fit, groups[worth_it], powers[worth_it], levels[worth_it], promised[worth_it])
        going = before - fit.cost > tolerance
    return ~going


def _backtrack(fit: Fit, groups: Index, powers: Real, levels: Real, promised: Real) -> None:
    """Move each of these groups as far towards its `powers` and `levels` as pays."""
    waiting = np.arange(len(groups))
    for length in _STEP_LENGTHS:
        if not len(waiting):
            return
        trial = fit.take(groups[waiting])
        trial.powers = trial.powers + length * (powers[waiting] - trial.powers)
        trial.levels = trial.levels + length * (levels[waiting] - trial.levels)
        trial.evaluate()
        wanted = np.minimum(0.3 * length * promised[waiting], 0.1 * fit.data.shape[1])
        better = trial.cost < fit.cost[groups[waiting]] - wanted
        fit.put(groups[waiting[better]], trial, better)
        waiting = waiting[~better]


def _scoring_step(fit: Fit) -> tuple[Real, Real, Real]:
    """The non-negative minimiser of the cost's quadratic model, and the gain that it promises."""
    filters = fit.inverse @ fit.columns
    overlaps = fit.columns.conj().mT @ filters
    outputs = filters.mT @ fit.data.conj()
    slope = (np.vecdot(outputs, outputs).real - diagonal(overlaps).real).sum(axis=1)
    information = squared(overlaps).sum(axis=1)

    with_field = bool(fit.field_on.any())
    noise_slope, noise_information = noise_score(fit, with_field)
    cross = np.zeros((*fit.levels.shape, fit.powers.shape[1]))
    cross[..., :1, :] = fit.channels[..., None, :] @ squared(filters)
    if with_field:
        cross[..., 1, :] = np.vecdot(filters.mT, fit.through_field(filters).mT).real

    lowest = np.zeros_like(fit.levels)
    lowest[..., 0] = np.maximum(fit.least_kept[:, None] * fit.levels[..., 0], NOISE_FLOOR)
    free = (fit.levels > lowest * 1.001) | (noise_slope > 0)
    free[..., 1] &= fit.field_on[:, None]
    held, usable = np.zeros_like(fit.levels), fit.real_cell
    # Each bin's noise is eliminated. A level that would leave its bound is held there.
    for _ in range(2):
        both = free[..., None] & free[..., None, :]
        covariance = np.linalg.inv(np.where(both, noise_information, np.eye(2))) * both
        response = covariance @ cross
        rest = noise_slope - np.vecdot(noise_information, held[..., None, :])
        base = held + np.vecdot(covariance, rest[..., None, :])
        flat_cross = cross.reshape(len(cross), 2 * cross.shape[1], -1)
        reduced = information - flat_cross.mT @ response.reshape(flat_cross.shape)
        diagonal(reduced)[...] += _RIDGE * diagonal(information)
        downhill = slope - (base[..., None] * cross).sum(axis=(1, 2))
        powers = _nonnegative_descent(reduced, downhill, fit.powers, usable)
        change = powers - fit.powers
        levels = fit.levels + base - np.vecdot(response, change[:, None, None])
        below = free & (levels < lowest)
        if below.mean(axis=(1, 2)).max() < _FEW_LEVELS:
            break
        free, usable = free & ~below, (powers > 0) | (fit.powers > 0)
        held = np.where(below, lowest - fit.levels, held)
    levels = np.maximum(levels, lowest)
    noise_gain = (noise_slope * (levels - fit.levels)).sum(axis=(1, 2))
    return powers, levels, (np.vecdot(slope, change) + noise_gain) / 2


def _nonnegative_descent(curvature: Real, downhill: Real, start: Real, usable: Mask) -> Real:
    """x >= 0 near the minimum of d^T curvature d / 2 - downhill^T d, with d = x - start; (G, K).

    An active-set method that never climbs. Variables that have left get one more chance.
    """
    scale = 1 / np.sqrt(abs(diagonal(curvature)))
    matrix = curvature * scale[:, None] * scale[..., None]
    x, free, spare = start / scale, usable, usable
    target = downhill * scale + np.vecdot(matrix, x[:, None])
    result, groups, identity = np.zeros_like(x), np.arange(len(x)), np.eye(x.shape[1])
    while len(groups):
        system = np.where(free[:, None] & free[..., None], matrix, identity)
        step = np.linalg.solve(system, (target * free)[..., None])[..., 0] - x
        blocking = x + step < 0
        reach = np.divide(x, -step, out=np.full_like(x, np.inf), where=blocking)
        # Going some way past the first bound, where that pays, drops several variables at once.
        lengths = np.minimum(reach.min(axis=1)[:, None, None] * _OVERSHOOTS, 1)
        trials = np.maximum(x[:, None] + lengths * step[:, None], 0)
        best = np.vecdot(trials, trials @ matrix / 2 - target[:, None]).argmin(axis=1)
        rows = np.arange(len(x))
        free = free & (reach > lengths[rows, best])
        result[groups] = x = trials[rows, best] * free
        going = blocking.any(axis=1)
        if going.all():
            continue
        back = spare & ~free & ~going[:, None] & (target - np.vecdot(matrix, x[:, None]) > 1e-9)
        free, spare, going = free | back, spare & going[:, None], going | back.any(axis=1)
        groups, matrix, target, x = groups[going], matrix[going], target[going], x[going]
        free, spare = free[going], spare[going]
    return result * scale
