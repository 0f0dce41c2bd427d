"""Maximum-likelihood positions of incoherent sources, shared by many bins, in a noise field.

Each bin's CSM is C = white I + diffuse G + sum_k p_k a_k a_k^H with levels of its own. That is
far fewer unknowns than a subspace fit has, which is what a handful of microphones can afford.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.matrices import column_products, diagonal, in_basis, real_times, squared
from sparsebeam_cli.solvers.subspace_fit import Steer

NOISE_TERMS = 2  # white and diffuse, ahead of the sources in `levels`
_LEAST_WHITE = 3e-3  # of the mean channel power: no microphone is matched better than that
_MOST_STEPS = 12
_LEAST_REACH = 0.5  # of a step from a fold
_SETTLED = 0.05  # gain of a step in a mean bin, in units of the dispersion


@dataclass(frozen=True, eq=False)
class Field:
    """The data in the modes of G, in which the noise is diagonal."""

    modes: Real  # (F, M, M), as rows
    diffuse: Real  # (F, M), the eigenvalues of G
    csm: Complex  # (F, M, M), each of mean channel power 1, plus `doubt`
    doubt: Real  # (F,): white noise in data and model alike, to hide finer detail
    snapshots: float

    @classmethod
    def of(cls, csm: Complex, diffuse: Real, modes: Real, doubt: Real, snapshots: float) -> Self:
        csm = in_basis(modes, csm)
        diagonal(csm)[...] += doubt[:, None]
        return cls(modes, diffuse, csm, doubt, snapshots)

    @cached_property
    def noise_shapes(self) -> Real:
        """(F, NOISE_TERMS, M)."""
        return np.stack([np.ones_like(self.diffuse), self.diffuse], axis=1)


class Scoring(NamedTuple):
    level_step: Real  # (F, Q), which takes no level below zero
    level_slopes: Real  # (F, Q, K D): what the levels give up as the parameters move
    information: Real  # (K D, K D) of the parameters, with the levels eliminated
    score: Real  # (K D,)


class CovarianceFit:
    """The likelihood of one snapshot in each bin at these levels and parameters, and its shape."""

    def __init__(self, field: Field, steering: Complex, parameters: Real, levels: Real) -> None:
        self.field, self.parameters, self.levels = field, parameters, levels
        bins, channels, count, width = steering.shape
        # The sources' columns, then their derivatives; each belongs to its `_owner`.
        columns = [steering[..., 0], steering[..., 1:].reshape(bins, channels, -1)]
        self._columns = real_times(field.modes, np.concatenate(columns, axis=2))
        self._owner = np.concatenate([np.arange(count), np.arange(count).repeat(width - 1)])
        noise = (
            levels[:, 1:2] * field.diffuse + (levels[:, 0] + _LEAST_WHITE + field.doubt)[:, None]
        )
        self._inverse = np.zeros_like(field.csm)
        diagonal(self._inverse)[...] = 1 / noise
        log_det = np.log(noise).sum(axis=1)
        for source in range(count):  # Sherman and Morrison
            column, level = self._columns[..., source], levels[:, NOISE_TERMS + source]
            image = (self._inverse @ column[..., None])[..., 0] if source else column / noise
            growth = 1 + level * np.vecdot(column, image).real
            self._inverse -= (image * (level / growth)[:, None])[..., None] * image.conj()[:, None]
            log_det += np.log(growth)
        self._ratio = self._inverse @ field.csm
        self._traces = np.einsum("fmm->f", self._ratio).real
        self.costs = self._traces + log_det

    @cached_property
    def dispersion(self) -> float:
        """The misfit for each degree of freedom: 1 / snapshots if the model is right, else more."""
        ratio = self._ratio
        misfit = np.einsum("fmn,fnm->", ratio, ratio).real - 2 * self._traces.sum()
        misfit += self.field.diffuse.size
        freedom = max(ratio.size - self.levels.size, len(self.levels))
        # The doubt itself does not scatter.
        return max(float(misfit / freedom), 0.5 / self.field.snapshots)

    @cached_property
    def _surplus(self) -> Complex:
        """C^-1 (S - C) C^-1: the likelihood's slope along each entry of C."""
        return self._ratio @ self._inverse - self._inverse

    @cached_property
    def _normal_equations(self) -> tuple[Real, Real]:
        """Fisher's information (F, P, P) and the score (F, P): levels first, then parameters."""
        columns, owner, shapes = self._columns, self._owner, self.field.noise_shapes
        # A column u of the source a changes C by weight (u a^H + a u^H) / 2.
        weights = 2 * self.levels[:, NOISE_TERMS + owner]
        weights[:, : len(self.parameters)] = 1
        images = self._inverse @ columns
        gram = columns.conj().mT @ images
        owned = gram[:, owner]
        pairs = (owned * owned.mT + owned[..., owner] * gram.mT).real
        mixed = shapes @ (images[..., owner].conj() * images).real * weights[:, None]
        noise, sources = slice(NOISE_TERMS), slice(NOISE_TERMS, None)
        score = np.empty((len(columns), NOISE_TERMS + len(owner)))
        information = np.empty((*score.shape, score.shape[1]))
        information[:, noise, noise] = shapes @ squared(self._inverse) @ shapes.mT
        information[:, noise, sources], information[:, sources, noise] = mixed, mixed.mT
        information[:, sources, sources] = pairs * (weights[:, None] * weights[..., None] / 2)
        score[:, noise] = np.vecdot(shapes, diagonal(self._surplus).real[:, None])
        pulls = np.vecdot(columns.mT[:, owner], (self._surplus @ columns).mT)
        score[:, sources] = weights * pulls.real
        return information, score

    @cached_property
    def scoring(self) -> Scoring:
        information, score = self._normal_equations
        size = self.levels.shape[1]
        own, mixed = information[:, :size, :size], information[:, :size, size:]
        held = (self.levels <= 0) & (score[:, :size] < 0)
        for _ in range(2):
            system = np.concatenate([own, score[:, :size, None], mixed], axis=2)
            stiffness = diagonal(own) * np.where(held, 1e8, 1e-6)
            diagonal(system[..., :size])[...] += stiffness
            system[..., size] -= held * stiffness * self.levels
            solved = _eliminated(system)
            below = (self.levels + solved[..., 0] < 0) & ~held
            if not below.any():
                break
            held |= below
        taken = (mixed.mT @ solved).sum(axis=0)
        return Scoring(
            solved[..., 0],
            solved[..., 1:],
            information[:, size:, size:].sum(axis=0) - taken[:, 1:],
            score[:, size:].sum(axis=0) - taken[:, 0],
        )

    def level_variances(self) -> Real:
        """(F, K) for one snapshot, about the level that each source had, not its long-run mean."""
        size = self.levels.shape[1]
        own = self._normal_equations[0][:, :size, :size] * (1 + 1e-6 * np.eye(size))
        system = np.concatenate([own, np.broadcast_to(np.eye(size), own.shape)], axis=2)
        variances = diagonal(_eliminated(system)) - self.levels**2
        return variances[:, NOISE_TERMS:].clip(min=0)

    def eigenvalues(self, bins: Index) -> tuple[Real, Real]:
        """Of the measured and of the fitted CSMs, ascending."""
        fitted = 1 / np.linalg.eigvalsh(self._inverse[bins])[:, ::-1]
        return np.linalg.eigvalsh(self.field.csm[bins]), fitted

    def own_share(self, source: int, weights: Real) -> float:
        """How much of a source's power the data holds outside the wavefronts of louder ones.

        About 1 if it is incoherent with them, and 0 if it stands for an error in those wavefronts.
        """
        levels = self.levels[:, NOISE_TERMS:]
        louder = np.count_nonzero(levels > levels[:, source, None], axis=1)
        values, vectors = np.linalg.eigh(self.field.csm)
        rest = np.arange(values.shape[1])[::-1] >= louder[:, None]
        along = squared(self._columns[:, None, :, source].conj() @ vectors)[:, 0] * rest
        lengths = along.sum(axis=1)
        found = np.vecdot(along, values) / lengths.clip(min=1e-300)
        floor = (np.vecdot(rest, values) - found) / (rest.sum(axis=1) - 1).clip(min=1)
        return float(
            weights @ (found - floor) / max(weights @ (levels[:, source] * lengths), 1e-300)
        )

    def gains(self, candidates: Complex) -> tuple[Real, Real]:
        """For one more source with each of the (F, M, N) columns, given in the field's modes, all
        else held: what it gains in each bin and its level there, both (F, N).
        """
        lengths, along = (
            column_products(candidates, matrix.astype(candidates.dtype) @ candidates)
            for matrix in (self._inverse, self._surplus)
        )
        excess = (along / lengths).clip(min=0)
        return excess - np.log1p(excess), excess / lengths


def _eliminated(system: Real) -> Real:
    """A^-1 B of each [A B], (F, Q, Q + R), with A positive definite.

    For many tiny systems, Gauss and Jordan's steps on all at once beat a LAPACK call for each.
    """
    rows = system.transpose(1, 2, 0).copy()
    for pivot in range(len(rows)):
        row = rows[pivot, pivot + 1 :] / rows[pivot, pivot]
        rows[:, pivot + 1 :] -= rows[:, pivot, None] * row
        rows[pivot, pivot + 1 :] = row
    return np.ascontiguousarray(rows[:, len(rows) :].transpose(2, 0, 1))


def refine(
    fit: CovarianceFit, steer: Steer, lower: Real, upper: Real, folds: Real | float = np.inf
) -> CovarianceFit:
    """Fisher scoring within bounds. The model is symmetric about each parameter's value in `folds`.

    The information vanishes there though the curvature does not, and plain steps would overshoot.
    """
    length = 1.0
    for _ in range(_MOST_STEPS):
        level_step, level_slopes, information, score = fit.scoring
        at = fit.parameters.ravel()
        free = np.where(score > 0, at < upper.ravel(), at > lower.ravel())
        bend = abs(score) / (abs(fit.parameters - folds).ravel() + _LEAST_REACH)
        damping = np.diag(1e-3 * information.diagonal() + 1e-2 * fit.dispersion + bend)
        step = np.linalg.solve(information * np.outer(free, free) + damping, score * free)
        moved = (at + length * step).reshape(lower.shape).clip(lower, upper)
        levels = fit.levels + length * level_step - level_slopes @ (moved.ravel() - at)
        trial = CovarianceFit(fit.field, steer(moved), moved, levels.clip(min=0))
        gain = (fit.costs - trial.costs).sum() / len(levels)
        fit, length = (trial, min(1.0, 2 * length)) if gain > 0 else (fit, length / 3)
        if abs(gain) < _SETTLED * fit.dispersion:
            break
    return fit
