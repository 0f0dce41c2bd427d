"""Fisher scoring of the evidence, ln det C + tr(C^-1 S), on a fixed set of cells.

C = A diag(powers) A^H + known + levels[0] diag(channels) + levels[1] field, and S = Y Y^H.
Axes: G groups that are fitted side by side, B bins that share a group's powers, K cells.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sparsebeam_cli.datatypes import Complex, Index, Real

Mask = NDArray[np.bool_]

NOISE_FLOOR = 1e-6  # of the mean channel power: keeps a noise-free CSM's model invertible
_RIDGE = 1e-10
_LEAST_NOISE_KEPT = 0.01  # in one step, as the cost is far from quadratic in the noise
_STEP_LENGTHS = (1.0, 0.5, 0.15, 0.03, 0.003)
_EXCHANGES = 4


@dataclass(eq=False)
class Fit:
    """The state of G fits. Groups with fewer than K cells are padded with zero powers."""

    data: Complex  # (G, B, M, R), Y, of unit mean channel power
    known: Complex | None  # (G, B, M, M), noise that is not fitted
    field: Real | None  # (G, B, M, M), the shape of spatially correlated noise
    field_on: Mask  # (G,)
    channels: Real  # (G, B, M), the shape of uncorrelated noise
    levels: Real  # (G, B, 2)
    cells: Index  # (G, K)
    real_cell: Mask  # (G, K), False for padding
    columns: Complex  # (G, B, M, K)
    powers: Real  # (G, K)
    root: Complex  # (G, B, M, M), the Cholesky factor of C
    inverse: Complex  # (G, B, M, M)
    focused: Complex  # (G, B, M, R), C^-1 Y
    cost: Real  # (G,)

    def take(self, groups: Index | Mask) -> Self:
        parts: dict[str, Any] = {part.name: getattr(self, part.name) for part in fields(self)}
        return type(self)(**{k: v if v is None else v[groups] for k, v in parts.items()})

    def put(self, groups: Index, other: Self) -> None:
        for name in ("channels", "levels", "powers", "root", "inverse", "focused", "cost"):
            getattr(self, name)[groups] = getattr(other, name)

    @property
    def variances(self) -> Real:
        """The uncorrelated noise in each channel, (G, B, M)."""
        return self.levels[..., :1] * self.channels

    def evaluate(self) -> None:
        """Bring the factors and the cost up to date with the parameters."""
        model = (self.columns * self.powers[:, None, None]) @ self.columns.conj().mT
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


def diagonal(matrices: NDArray[Any]) -> NDArray[Any]:
    """A writeable view of the diagonals."""
    return np.einsum("...ii->...i", matrices)


def squared(values: Complex) -> Real:
    return values.real**2 + values.imag**2


def field_score(fit: Fit) -> tuple[Real, Real, Complex]:
    """The cost's downhill slope along the field's level, its information, and C^-1 field."""
    assert fit.field is not None
    whitened = fit.inverse @ fit.field
    measured = np.vecdot(fit.focused, fit.field @ fit.focused).real.sum(axis=-1)
    information = (whitened * whitened.mT).real.sum(axis=(-2, -1))
    return measured - diagonal(whitened).real.sum(axis=-1), information, whitened


def improve(fit: Fit, tolerance: Real, most_steps: int) -> tuple[Mask, Index]:
    """Lower each cost until a step promises less than `tolerance`. Which settled; the steps."""
    settled, steps = np.ones(len(fit.cost), bool), np.zeros(len(fit.cost), int)
    groups, part = np.arange(len(fit.cost)), fit
    for _ in range(most_steps):
        powers, levels, promised = _scoring_step(part)
        going = promised > tolerance[groups]
        if not going.any():
            return settled, steps
        if not going.all():
            groups, part = groups[going], part.take(going)
            powers, levels, promised = powers[going], levels[going], promised[going]
        before = part.cost.copy()
        _backtrack(part, powers, levels, promised)
        steps[groups] += 1
        if part is not fit:
            fit.put(groups, part)
        going = before - part.cost > tolerance[groups]
        if not going.any():
            return settled, steps
        if not going.all():
            groups, part = groups[going], part.take(going)
    settled[groups] = False
    return settled, steps


def _backtrack(fit: Fit, powers: Real, levels: Real, promised: Real) -> None:
    """Move each group as far towards `powers` and `levels` as pays."""
    waiting = np.arange(len(fit.cost))
    for length in _STEP_LENGTHS:
        trial = fit.take(slice(None) if len(waiting) == len(fit.cost) else waiting)  # type: ignore[arg-type]
        trial.powers = trial.powers + length * (powers[waiting] - trial.powers)
        trial.levels = trial.levels + length * (levels[waiting] - trial.levels)
        trial.evaluate()
        wanted = np.minimum(0.3 * length * promised[waiting], 0.1 * fit.data.shape[1])
        better = trial.cost < fit.cost[waiting] - wanted
        fit.put(waiting[better], trial if better.all() else trial.take(better))
        waiting = waiting[~better]
        if not len(waiting):
            return


def _scoring_step(fit: Fit) -> tuple[Real, Real, Real]:
    """The non-negative minimiser of the cost's quadratic model, and the gain that it promises."""
    filters = fit.inverse @ fit.columns
    overlaps = fit.columns.conj().mT @ filters
    outputs = filters.mT @ fit.data.conj()
    slope = (np.vecdot(outputs, outputs).real - diagonal(overlaps).real).sum(axis=1)
    information = squared(overlaps).sum(axis=1)

    noise_slope = np.zeros_like(fit.levels)
    noise_information = np.zeros((*fit.levels.shape, 2)) + np.eye(2)
    cross = np.zeros((*fit.levels.shape, fit.powers.shape[1]))
    channels = fit.channels[..., None, :]
    surplus = np.vecdot(fit.focused, fit.focused).real - diagonal(fit.inverse).real
    noise_slope[..., 0] = np.vecdot(fit.channels, surplus)
    noise_information[..., :1, :1] = channels @ squared(fit.inverse) @ channels.mT
    cross[..., :1, :] = channels @ squared(filters)
    if fit.field is not None and fit.field_on.any():
        noise_slope[..., 1], noise_information[..., 1, 1], whitened = field_score(fit)
        mixed = np.vecdot(fit.channels, np.vecdot(fit.inverse, whitened).real)
        noise_information[..., 0, 1] = noise_information[..., 1, 0] = mixed
        cross[..., 1, :] = np.vecdot(filters, fit.field @ filters, axis=-2).real
    diagonal(noise_information)[...] *= 1 + 1e-6  # a diffuse field can be as good as white

    lowest = np.zeros_like(fit.levels)
    lowest[..., 0] = np.maximum(_LEAST_NOISE_KEPT * fit.levels[..., 0], NOISE_FLOOR)
    free = (fit.levels > lowest * 1.001) | (noise_slope > 0)
    free[..., 1] &= fit.field_on[:, None]
    held = np.zeros_like(fit.levels)
    # Each bin's noise is eliminated. A level that would leave its bound is held there.
    for _ in range(3):
        both = free[..., None] & free[..., None, :]
        covariance = np.linalg.inv(np.where(both, noise_information, np.eye(2))) * both
        response = covariance @ cross
        rest = noise_slope - np.vecdot(noise_information, held[..., None, :])
        base = held + np.vecdot(covariance, rest[..., None, :])
        flat_cross = cross.reshape(len(cross), 2 * cross.shape[1], -1)
        reduced = information - flat_cross.mT @ response.reshape(flat_cross.shape)
        diagonal(reduced)[...] += _RIDGE * diagonal(information)
        downhill = slope - (base[..., None] * cross).sum(axis=(1, 2))
        powers = _nonnegative_minimum(reduced, downhill, fit.powers, fit.real_cell)
        change = powers - fit.powers
        levels = fit.levels + base - np.vecdot(response, change[:, None, None])
        below = free & (levels < lowest)
        if not below.any():
            break
        free &= ~below
        held = np.where(below, lowest - fit.levels, held)
    levels = np.maximum(levels, lowest)
    noise_gain = (noise_slope * (levels - fit.levels)).sum(axis=(1, 2))
    return powers, levels, (np.vecdot(slope, change) + noise_gain) / 2


def _nonnegative_minimum(curvature: Real, downhill: Real, start: Real, usable: Mask) -> Real:
    """x >= 0 that minimises d^T curvature d / 2 - downhill^T d, with d = x - start; (G, K).

    Block pivoting. It can cycle, so after a few exchanges variables only leave.
    """
    scale = 1 / np.sqrt(abs(diagonal(curvature)))
    matrix = curvature * scale[:, None] * scale[..., None]
    target = (downhill + np.vecdot(curvature, start[:, None])) * scale
    identity = np.eye(start.shape[1])
    result, groups, free = np.zeros_like(start), np.arange(len(start)), usable
    exchanges = 0
    while len(groups):
        system = np.where(free[:, None] & free[..., None], matrix, identity)
        x = np.linalg.solve(system, (target * free)[..., None])[..., 0]
        result[groups] = x
        wrong = free & (x < 0)
        if exchanges < _EXCHANGES or exchanges % 4 == 3 < 12 - exchanges:
            wrong |= usable & ~free & (target - np.vecdot(matrix, x[:, None]) > 1e-9)
        exchanges += 1
        free, going = free ^ wrong, wrong.any(axis=1)
        if not going.all():
            groups, matrix, target = groups[going], matrix[going], target[going]
            free, usable = free[going], usable[going]
    return result * scale
