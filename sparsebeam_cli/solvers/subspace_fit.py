"""Maximum-likelihood positions of a few sources, coherent or not: weighted subspace fitting.

Each strong eigenvector y_j of a CSM is A(positions) x_j plus an error of variance v_j in every
channel (Viberg and Ottersten, 1991). Here v_j is estimated from the misfit, and is never taken
below what the noise alone causes. Microphone mismatch and other model errors therefore lower
the weight of the loud eigenvectors, widen the error bars, and make no source significant.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.solvers.matrices import column_products, squared

# (K, D) parameters -> (F, M, K, 1 + D): each source's column, then its derivatives.
Steer = Callable[[Real], Complex]

_MOST_COLUMNS = 24
_MOST_STEPS = 30
LEAST_RIDGE = 1e-10  # keeps identical columns solvable
_EDGE_MARGIN = 0.4  # by which the largest singular value of noise seldom passes its limit
_NEAREST = 1e-3  # a column with less than this share outside the others' span is nothing new
_FINEST_VARIANCE = 1e-11  # of the strongest eigenvalue: what noise-free data is trusted to


@dataclass(frozen=True, eq=False)
class Subspace:
    columns: Complex  # (F, M, J): eigenvectors times the root of their eigenvalue, or zeros
    least_variance: Real  # (F, J)
    used: Real  # (F, J): 1, or 0 where a bin has fewer than J columns
    noise_power: Real  # (F,)
    first_noise: Real  # (F,): the variance that noise alone gives the first column
    # The prior that no source is much louder than the whole field. Without it two points would
    # close up, with huge opposite amplitudes, to mimic a feature of the misfit.
    ridge: Real | float = LEAST_RIDGE  # (F,), as a share of each column's squared norm

    @property
    def live_columns(self) -> float:
        """Their number, in which one that is weaker than its least variance counts in part."""
        powers = (abs(self.columns) ** 2).mean(axis=1)
        return float((powers / self.least_variance).clip(max=1).sum())


def signal_subspace(factor: Complex, n_independent: float) -> Subspace:
    """The eigenvectors of Y Y^H that stand above white noise, and at least the first.

    `factor` is (F, M, R), with orthogonal columns, strongest first.
    """
    _, channels, rank = factor.shape
    values = np.vecdot(factor.mT, factor.mT).real
    taken = np.arange(1, rank + 1)
    rows, snapshots = np.maximum(channels - taken, 1), np.maximum(n_independent - taken, 1)
    rest = np.cumsum(values[:, ::-1], axis=1)[:, ::-1] - values
    noise = rest * (n_independent / (rows * snapshots))
    noise = np.maximum(noise, _FINEST_VARIANCE * values[:, :1])
    # Marchenko and Pastur's upper edge for the eigenvalues of what is left.
    edge = (np.sqrt(rows + 1) + np.sqrt(snapshots + 1) + _EDGE_MARGIN) ** 2 / n_independent
    above = values > edge * noise
    above[:, 0] = True
    counts = np.cumprod(above[:, : min(_MOST_COLUMNS, channels - 1)], axis=1).sum(axis=1)
    used = (np.arange(counts.max()) < counts[:, None]).astype(float)
    noise_power = noise[np.arange(len(counts)), counts - 1]
    values = np.maximum(values[:, : used.shape[1]], 2 * noise_power[:, None])
    variance = noise_power[:, None] / n_independent / (1 - noise_power[:, None] / values) ** 2
    columns = factor[..., : used.shape[1]] * used[:, None]
    return Subspace(columns, variance, used, noise_power, variance[:, 0])


class Fit:
    """The best amplitudes for given parameters, and the likelihood's shape around them."""

    def __init__(self, subspace: Subspace, steer: Steer, parameters: Real) -> None:
        self.subspace, self.parameters = subspace, parameters
        steering = steer(parameters)
        bins, channels, count, _ = steering.shape
        self.transfer = np.ascontiguousarray(steering[..., 0])
        self._slopes = steering[..., 1:].reshape(bins, channels, -1)
        self._owner = np.repeat(np.arange(count), parameters.shape[1])
        adjoint = self.transfer.conj().mT
        gram = adjoint @ self.transfer
        self._ridge = np.diagonal(gram, axis1=1, axis2=2).real * np.reshape(subspace.ridge, (-1, 1))
        self.inverse_gram = np.linalg.inv(gram + self._ridge[..., None] * np.eye(count))
        self.unmixer = self.inverse_gram @ adjoint
        self.amplitudes = self.unmixer @ subspace.columns  # (F, K, J)
        self.residual = subspace.columns - self.transfer @ self.amplitudes
        self._misfit = np.vecdot(self.residual.mT, self.residual.mT).real
        self._misfit += (self._ridge[:, None] @ abs(self.amplitudes) ** 2)[:, 0]
        self.freedom = channels - count
        self.variance = np.maximum(self._misfit / self.freedom, subspace.least_variance)
        self.cost = float(self._column_costs(self._misfit).sum())

    @cached_property
    def gradient(self) -> Real:
        """Of the log-likelihood, (K D,)."""
        along_slopes = self._slopes.conj().mT @ self.residual
        return 2 * np.vecdot(self._weighted[:, self._owner], along_slopes).real.sum(axis=0)

    @cached_property
    def information(self) -> Real:
        """Fisher's, of the parameters when the amplitudes are unknown, (K D, K D)."""
        outside = self._slopes - self.transfer @ self._leaks
        information = 2 * ((self._slopes.conj().mT @ outside) * self._strengths).real.sum(axis=0)
        # A parameter that changes nothing (azimuth at a pole) gets a huge variance, not none.
        return information + np.diag(1e-9 + 1e-10 * information.diagonal())

    @property
    def significance(self) -> Real:
        """(K,): the log-likelihood lost without each source, once the others have moved."""
        return self.column_significance.sum(axis=(1, 2))

    @cached_property
    def column_significance(self) -> Real:
        """(K, F, J): each column's part in that."""
        spread = np.diagonal(self.inverse_gram, axis1=1, axis2=2).real
        lost = abs(self.amplitudes) ** 2 / spread[..., None]
        others = self._owner != np.arange(len(self.parameters))[:, None]
        leaks = self._leaks * others / spread[..., None]
        shared = self._weighted.conj() @ self.amplitudes[:, self._owner].mT
        pull = 2 * (leaks * shared).real.sum(axis=0)
        stiffness = np.einsum(
            "fka,fkb,fab->kab", leaks.conj() * spread[..., None], leaks, self._strengths
        )
        shift = np.linalg.solve(self.information + 2 * stiffness.real, pull[..., None])[..., 0]
        quadratic = (lost / self.variance[:, None]).sum(axis=(0, 2))
        remains = 1 - np.vecdot(pull, shift) / 2 / np.maximum(quadratic, 1e-300)
        misfit = self._misfit + (lost * remains.clip(0, 1)[:, None]).swapaxes(0, 1)
        return self._column_costs(misfit) - self._column_costs(self._misfit)

    def with_prior(self) -> Subspace:
        """The same data, with the ridge that this fit's misfit calls for."""
        first = self.subspace.columns[..., 0]
        ridge = self.variance[:, 0] / np.vecdot(first, first).real
        return replace(self.subspace, ridge=ridge.clip(min=LEAST_RIDGE))

    def lead_over(self, other: "Fit") -> float:
        """In log-likelihood, over a fit with no more sources."""
        return float(self._column_costs(other._misfit).sum()) - self.cost

    def plain_lead_over(self, other: "Fit") -> float:
        """The same if the other fit may not excuse its misfit as a larger variance."""
        return float(np.sum((other._misfit - self._misfit) / self.variance))

    @property
    def excess(self) -> float:
        """The misfit beyond what noise explains: no further source can gain much more."""
        subspace = self.subspace
        return float(np.vdot(subspace.used, self._misfit / subspace.least_variance - self.freedom))

    @property
    def unexplained(self) -> float:
        """The share of the columns' power that neither the sources nor the noise explain."""
        columns, noise = self.subspace.columns, self.subspace.least_variance * self.freedom
        beyond = np.vdot(self.subspace.used, self._misfit - noise)
        return float(beyond / np.vdot(columns, columns).real)

    @property
    def lost(self) -> float:
        """The same of the bins' strongest wavefronts alone, with no allowance but for noise."""
        first, left = self.subspace.columns[..., 0], self.residual[..., 0]
        noise = self.subspace.first_noise.sum() * self.freedom
        return float((np.vdot(left, left).real - noise) / np.vdot(first, first).real)

    @property
    def left_shares(self) -> Real:
        """(F,): what is left of each bin's strongest wavefront, noise and all."""
        first, left = self.subspace.columns[..., 0], self.residual[..., 0]
        return np.vecdot(left, left).real / np.vecdot(first, first).real

    @property
    def repeats(self) -> float:
        """In how many bins the strongest wavefront is off by the same factor in each channel."""
        left = self.residual[..., 0]
        fitted = self.subspace.columns[..., 0] - left
        scale = np.sqrt(np.vecdot(fitted, fitted).real * self.variance[:, 0]).clip(min=1e-300)
        errors = left * fitted.conj() / scale[:, None]
        return float(squared(errors.sum(axis=0)).sum() / max(squared(errors).sum(), 1e-300))

    def gains(self, bins: slice, candidates: Complex) -> tuple[Real, Real]:
        """For one more source with each of the (B, M, N) columns, summed over these bins:
        about what it gains if the others make room, and how much of its beam they cover.
        """
        channels, count = self.transfer.shape[1:]
        known = self.transfer[bins]
        if count + self._slopes.shape[2] <= channels // 2:
            known = np.concatenate([known, self._slopes[bins]], axis=2)
        basis = np.linalg.qr(known).Q
        residual = self.residual[bins] / np.sqrt(self.variance[bins])[:, None]
        inside = basis.conj().mT @ residual
        probes = np.concatenate([basis, residual - basis @ inside], axis=2)
        lengths = column_products(candidates, candidates)
        along = probes.conj().mT.astype(candidates.dtype) @ candidates
        known_parts, new_parts = along[:, : basis.shape[2]], along[:, basis.shape[2] :]
        shares = abs(known_parts) ** 2 / lengths[:, None]
        covered = shares[:, :count].sum(axis=1)
        gains = (abs(new_parts) ** 2).sum(axis=1) / (1 + _NEAREST - shares.sum(axis=1))
        if residual.shape[2] > 1:
            # No move of a point explains an incoherent neighbour, though it looks like its slope.
            unmoved = new_parts[:, 1:] + inside[..., 1:].conj().mT.astype(along.dtype) @ known_parts
            gains = np.maximum(gains, (abs(unmoved) ** 2).sum(axis=1) / (1 + _NEAREST - covered))
        return (gains / lengths).sum(axis=0), covered.sum(axis=0)

    def most_gain(self, gain: float) -> float:
        """What one of `gains` can come to, once the misfit that it removes lowers the variance."""
        return -self.freedom * float(np.log(max(1 - gain / self.freedom, 1e-9)))

    def power_variance(self, weights: Real, n_independent: float) -> Real:
        """(K,): the variance of each source's power, summed over the bins with `weights`."""
        spread = np.diagonal(self.inverse_gram, axis1=1, axis2=2).real
        noise = 2 * spread * (abs(self.amplitudes) ** 2 @ self.variance[..., None])[..., 0]
        noise += (spread * self.subspace.noise_power[:, None]) ** 2 / n_independent
        shared = self.amplitudes.conj() @ self.amplitudes[:, self._owner].mT
        slope = 2 * np.tensordot(weights, (self._leaks * shared).real, 1)
        return weights**2 @ noise + np.vecdot(slope, np.linalg.solve(self.information, slope.T).T)

    def _column_costs(self, misfit: Real) -> Real:
        variance = np.maximum(misfit / self.freedom, self.subspace.least_variance)
        return self.subspace.used * (self.freedom * np.log(variance) + misfit / variance)

    @cached_property
    def _leaks(self) -> Complex:
        """How much of each derivative the sources' own columns take up, (F, K, K D)."""
        return self.unmixer @ self._slopes

    @cached_property
    def _weighted(self) -> Complex:
        return self.amplitudes / self.variance[:, None]

    @cached_property
    def _strengths(self) -> Complex:
        return self._weighted[:, self._owner].conj() @ self.amplitudes[:, self._owner].mT


def refine(fit: Fit, steer: Steer, lower: Real, upper: Real, tolerance: float) -> Fit:
    """Levenberg-Marquardt within bounds, until a step would gain less than `tolerance`."""
    damping = 1e-3
    for _ in range(_MOST_STEPS):
        at, gradient = fit.parameters.ravel(), fit.gradient
        free = np.where(gradient > 0, at < upper.ravel(), at > lower.ravel())
        curvature = fit.information * np.outer(free, free)
        curvature += np.diag(damping * fit.information.diagonal() + 1e-2)
        step = np.linalg.solve(curvature, gradient * free)
        if step @ gradient < 2 * tolerance:
            break
        moved = (at + step).reshape(lower.shape).clip(lower, upper)
        trial = Fit(fit.subspace, steer, moved)
        if trial.cost < fit.cost:
            fit, damping = trial, damping / 10
        else:
            damping = max(10 * damping, 0.1)
    return fit
