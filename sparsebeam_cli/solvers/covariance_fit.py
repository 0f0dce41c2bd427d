"""Maximum-likelihood positions of incoherent sources, shared by many bins, in a noise field.

Each bin's CSM is C = white I + diffuse G + sum_k p_k a_k a_k^H with levels of its own. That is
far fewer unknowns than a subspace fit has, which is what a handful of microphones can afford.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.subspace_fit import Steer

NOISE_TERMS = 2  # white and diffuse, ahead of the sources in `levels`
_LEAST_WHITE = 3e-3  # of the mean channel power: no microphone is matched better than that
_MOST_STEPS = 12
_SETTLED = 0.05  # gain of a step in a mean bin, in units of the dispersion


@dataclass(frozen=True, eq=False)
class Field:
    csm: Complex  # (F, M, M), each of mean channel power 1, plus `doubt`
    diffuse: Real  # (F, M, M)
    doubt: Real  # (F,): white noise in data and model alike, to hide finer detail
    snapshots: float


class Scoring(NamedTuple):
    level_step: Real  # (F, Q), which takes no level below zero
    level_slopes: Real  # (F, Q, K D): what the levels give up as the parameters move
    information: Real  # (K D, K D) of the parameters, with the levels eliminated
    score: Real  # (K D,)


class CovarianceFit:
    """The likelihood of one snapshot in each bin at these levels and parameters, and its shape."""

    def __init__(self, field: Field, steering: Complex, parameters: Real, levels: Real) -> None:
        self.field, self.parameters, self.levels = field, parameters, levels
        self._steering = steering
        transfer, identity = steering[..., 0], np.eye(steering.shape[1])
        model = (transfer * levels[:, None, NOISE_TERMS:]) @ transfer.conj().mT
        white = levels[:, 0] + _LEAST_WHITE + field.doubt
        model += white[:, None, None] * identity + levels[:, 1:2, None] * field.diffuse
        self.whitener = np.linalg.inv(np.linalg.cholesky(model))
        self.whitened = self.whitener @ field.csm @ self.whitener.conj().mT
        roots = np.diagonal(self.whitener, axis1=1, axis2=2).real
        self.costs = np.einsum("fmm->f", self.whitened).real - 2 * np.log(roots).sum(axis=1)
        self._misfit = (self.whitened - identity).reshape(len(levels), -1).view(float)

    @cached_property
    def dispersion(self) -> float:
        """The misfit for each degree of freedom: 1 / snapshots if the model is right, else more."""
        freedom = max(self._misfit.size / 2 - self.levels.size, len(self.levels))
        misfit = float(np.vdot(self._misfit, self._misfit) / freedom)
        return max(misfit, 0.5 / self.field.snapshots)  # the doubt itself does not scatter

    @cached_property
    def _normal_equations(self) -> tuple[Real, Real]:
        """Fisher's information (F, P, P) and the score (F, P): levels first, then parameters."""
        bins, channels, count, width = self._steering.shape
        vectors = (self.whitener @ self._steering.reshape(bins, channels, -1)).mT
        vectors = vectors.reshape(bins, count, width, channels)
        products = vectors[..., None] * vectors[:, :, :1, None].conj()
        moves = products[:, :, 1:] * self.levels[:, NOISE_TERMS:, None, None, None]
        adjoint = self.whitener.conj().mT
        noise = (self.whitener @ adjoint, self.whitener @ self.field.diffuse @ adjoint)
        parts = (*noise, products[:, :, 0], moves + moves.conj().mT)
        terms = np.concatenate([p.reshape(bins, -1, channels**2) for p in parts], axis=1).view(
            float
        )
        return terms @ terms.mT, (terms @ self._misfit[..., None])[..., 0]

    @cached_property
    def scoring(self) -> Scoring:
        information, score = self._normal_equations
        size = self.levels.shape[1]
        own, mixed = information[:, :size, :size], information[:, :size, size:]
        diagonal = np.diagonal(own, axis1=1, axis2=2)
        held = (self.levels <= 0) & (score[:, :size] < 0)
        for _ in range(2):
            stiffness = diagonal * np.where(held, 1e8, 1e-6)
            right = np.concatenate(
                [(score[:, :size] - held * stiffness * self.levels)[..., None], mixed], axis=2
            )
            solved = np.linalg.solve(own + stiffness[..., None] * np.eye(size), right)
            held = held | (self.levels + solved[..., 0] < 0)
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
        inverse = np.linalg.inv(
            self._normal_equations[0][:, :size, :size] * (1 + 1e-6 * np.eye(size))
        )
        variances = np.diagonal(inverse, axis1=1, axis2=2) - self.levels**2
        return variances[:, NOISE_TERMS:].clip(min=0)

    def gains(self, candidates: Complex) -> tuple[Real, Real]:
        """For one more source with each of the (F, M, N) columns, all else held: what it gains
        in each bin and its level there, both (F, N).
        """
        vectors = self.whitener.astype(candidates.dtype) @ candidates
        lengths = (abs(vectors) ** 2).sum(axis=1)
        along = (vectors.conj() * (self.whitened.astype(vectors.dtype) @ vectors)).real.sum(axis=1)
        excess = (along / lengths - 1).clip(min=0)
        return excess - np.log1p(excess), excess / lengths


def refine(fit: CovarianceFit, steer: Steer, lower: Real, upper: Real) -> CovarianceFit:
    """Fisher scoring within bounds."""
    length = 1.0
    for _ in range(_MOST_STEPS):
        level_step, level_slopes, information, score = fit.scoring
        at = fit.parameters.ravel()
        free = np.where(score > 0, at < upper.ravel(), at > lower.ravel())
        damping = np.diag(1e-3 * information.diagonal() + 1e-2 * fit.dispersion)
        step = np.linalg.solve(information * np.outer(free, free) + damping, score * free)
        moved = (at + length * step).reshape(lower.shape).clip(lower, upper)
        levels = fit.levels + length * level_step - level_slopes @ (moved.ravel() - at)
        trial = CovarianceFit(fit.field, steer(moved), moved, levels.clip(min=0))
        gain = np.mean(fit.costs - trial.costs)
        fit, length = (trial, min(1.0, 2 * length)) if gain > 0 else (fit, length / 3)
        if abs(gain) < _SETTLED * fit.dispersion:
            break
    return fit
