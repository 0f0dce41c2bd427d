"""The likelihood of a band's CSMs, S_f = Y_f Y_f^H, for K sources whose places all bins share.

    C_f = B_f diag(p_f) B_f^H + N_f        B_f = A_f X_f        cost = ln det C_f + tr(C_f^-1 S_f)

A holds the sources' wavefronts, and X says which of J independent signals each source emits. N is
the sum of `NOISE_TERMS`, each at a level of its own in every bin.

No model is exact. A fixed error (unequal microphones, an early echo) bends a signal's wavefront
and does not average out. So what a signal leaves beside its wavefront gets a variance of its own,
and counts for no more than noise, however loud it is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.matrices import diagonal, squared, whitener_of

# Uncorrelated noise; a recording without the sources; a diffuse field; and the halo into which
# turbulence or a source's own size scatters a share of the sources' power.
NOISE_TERMS = UNCORRELATED, BACKGROUND, DIFFUSE, HALO = range(4)
PLACE = 3  # the first offsets of a source. The others are its directivity
USUAL_ERROR = 0.02  # of a wavefront's power: what microphones that differ by 1 dB and 5 degrees add
MOST_CANCELLED = 4.0  # points that cancel more are no sources, but the derivatives of one


class Wavefronts(NamedTuple):
    columns: Complex  # (F, M, K), A
    slopes: Complex  # (F, M, K, D), its derivatives along each source's offsets
    smear: Complex  # (F, n, M, K), the further modes that a bin's width gives each column


class Steering(Protocol):
    def __call__(self, origins: Index, offsets: Real, bins: Index | slice = ...) -> Wavefronts:
        """For sources at (K, D) offsets from some of the search's candidates."""


@dataclass(frozen=True, eq=False)
class Data:
    """Each bin is scaled to a mean channel power of 1."""

    factor: Complex  # (F, M, R), Y
    n_snapshots: float  # independent ones
    n_looks: float  # how many independent bins the F are worth
    n_eddies: float  # how often turbulence changes in the recording's time
    scale: Real  # (F,), each bin's power before it was scaled
    steering: Steering
    lower: Real  # (F, 4), bounds on the noise levels; a term is left out where both are zero
    upper: Real
    background: Complex | None  # (F, M, M)
    diffuse: Real  # (F, M, M)
    halo: Real  # (M, M), the coherence of the scattered sound
    bends: Real  # (M, M), the part of it that no change of a source's place takes up
    per_channel: bool  # whether uncorrelated noise may differ between the channels

    @cached_property
    def unshared(self) -> Real:
        """(F, M): each channel's power that the most coherent other channel does not share."""
        csm = self.factor @ self.factor.conj().mT
        power = diagonal(csm).real + self.lower[:, UNCORRELATED, None]
        shared = squared(csm) / power[:, None]
        diagonal(shared)[...] = 0
        return power - shared.max(axis=2)


class Model(NamedTuple):
    origins: Index  # (K,)
    offsets: Real  # (K, D)
    free: Mask  # (K, D), the offsets that are fitted; the others are zero
    emits: Mask  # (K, J), the entries of X that are fitted; the others are zero
    mixing: Complex  # (F, K, J), X, with columns of norm 1
    powers: Real  # (F, J), p
    noise: Real  # (F, 4)
    channels: Real  # (M,), the shape of the uncorrelated noise, of mean 1

    @property
    def source_csm(self) -> Complex:
        """X diag(p) X^H, (F, K, K)."""
        return (self.mixing * self.powers[:, None]) @ self.mixing.conj().mT


class Held(NamedTuple):
    """What follows from the sources, but stays as it is while the fitter moves them."""

    smear: Complex  # (F, M, n), a factor of the noise that the bins' width makes of them
    halo: Complex  # (F, M, M), at a level of 1
    order: Index  # (F, J), the signals, the loudest first
    sounding: Mask  # (F, J), in that order


class Fit:
    """A model set against the data, in a basis in which C is the identity.

    The basis starts with the signals' wavefronts, the loudest first. The Cholesky factor of the
    CSM then has independent entries of variance 1 / L (Bartlett), and below its diagonal column j
    holds what is coherent with signal j and has not its wavefront: that signal's error.
    """

    def __init__(
        self,
        data: Data,
        model: Model,
        wavefronts: Wavefronts | None = None,
        held: Held | None = None,
    ) -> None:
        self.data, self.model = data, model
        self.quadratics: dict[bytes, Any] = {}  # the fitter keeps its derivatives here
        self.wavefronts = wavefronts or data.steering(model.origins, model.offsets)
        fields = self.wavefronts.columns @ model.mixing
        csm = (fields * model.powers[:, None]) @ fields.conj().mT
        self._bins = np.arange(len(csm))[:, None]
        if held is None:
            modes = self.wavefronts.smear @ (model.mixing * np.sqrt(model.powers)[:, None])[:, None]
            modes = modes.swapaxes(1, 2).reshape(*csm.shape[:2], -1)
            loudness = model.powers * np.vecdot(fields.mT, fields.mT).real
            order = np.argsort(-loudness, axis=1, kind="stable")
            held = Held(modes, csm * data.halo, order, loudness[self._bins, order] > 0)
        self.held, self.ranks = held, held.order.argsort(axis=1)
        csm += held.smear @ held.smear.conj().mT
        diagonal(csm)[...] += model.noise[:, UNCORRELATED, None] * model.channels
        for term in NOISE_TERMS[1:]:
            if model.noise[:, term].any():
                csm += model.noise[:, term, None, None] * self.noise_shape(term)
        self.csm = csm
        self.whitener = whitener_of(csm)
        log_det = -2 * np.log(diagonal(self.whitener).real).sum(axis=1)
        if fields.shape[2]:
            ordered = self.whitener @ fields[self._bins, :, held.order].mT
            self.whitener = np.linalg.qr(ordered, "complete").Q.conj().mT @ self.whitener
        self.fields = self.whitener @ fields
        self.factor = self.whitener @ data.factor
        self.panel = _cholesky_panel(self.factor, fields.shape[2])  # (F, M, J)
        self.errors = np.tril(self.panel, -1) * held.sounding[:, None]
        self.error_energy = self.by_signal(np.vecdot(self.errors.mT, self.errors.mT).real)
        self._plain_cost = log_det + np.vecdot(self.factor, self.factor).real.sum(axis=1)

    def noise_shape(self, term: int) -> Complex | Real:
        """(F, M, M), of any term but the uncorrelated one."""
        shape = {BACKGROUND: self.data.background, DIFFUSE: self.data.diffuse}.get(term)
        return self.held.halo if shape is None else shape

    def by_signal(self, by_column: Any) -> Any:
        """(F, J) or (F, M, J) values in the order of the signals, from the order of the basis."""
        if by_column.ndim == 2:
            return by_column[self._bins, self.ranks]
        return by_column[self._bins, :, self.ranks].mT

    def cost(self, weights: Real) -> Real:
        """(F,), in nats for each snapshot, where the signals' errors have these (F, J) weights."""
        return self._plain_cost - np.vecdot(1 - weights, self.error_energy)

    @cached_property
    def sensitivity(self) -> Real:
        """b^H C^-1 b for each signal's wavefront, (F, J)."""
        return np.vecdot(self.fields.mT, self.fields.mT).real

    @cached_property
    def _whitened_csm(self) -> Complex:
        return self.factor @ self.factor.conj().mT

    @cached_property
    def variance(self) -> Real:
        """(F,): of an entry of the whitened CSM. 1 / L, or more if the noise is not as modelled."""
        count, n_snapshots = self.panel.shape[2], self.data.n_snapshots
        below = self.panel[:, count:]
        rest = self._whitened_csm[:, count:, count:] - below @ below.conj().mT
        size = rest.shape[1]
        level = diagonal(rest).real.mean(axis=1).clip(min=0.1)
        if size < 2 or min(n_snapshots, self.data.factor.shape[2]) < count + 1:
            return np.full(len(rest), 1 / n_snapshots)
        # Relative to its own level, which is still off while the noise is being fitted.
        scatter = (squared(rest).sum(axis=(1, 2)) / level**2 - size) / (size**2 - 1)
        return np.clip(scatter * (1 - count / n_snapshots), 1 / n_snapshots, 1)

    @cached_property
    def weights(self) -> Real:
        """(F, J): `variance` over that of each signal's error, and at most 1."""
        n_channels, count = self.panel.shape[1:]
        if min(self.data.n_snapshots, self.data.factor.shape[2]) < count + 1:
            return np.ones_like(self.error_energy)
        dof = n_channels - 1.0 - self.ranks
        by_chance = (dof + 2 * np.sqrt(dof) + 1) * self.variance[:, None]
        return by_chance / np.maximum(self.error_energy, by_chance)

    @cached_property
    def column_weights(self) -> Real:
        return self.weights[self._bins, self.held.order]

    @cached_property
    def residual(self) -> Complex:
        """The whitened S - C, (F, M, M), with the signals' errors scaled by their weights."""
        excess = 1 - self.column_weights
        residual = self._whitened_csm - (self.panel * excess[:, None]) @ self.panel.conj().mT
        diagonal(residual)[:, : excess.shape[1]] += excess * squared(diagonal(self._top))
        diagonal(residual)[...] -= 1
        return residual

    @cached_property
    def _mirrored(self) -> Complex:
        """(F, M, J): a signal is known only with the noise of its beam, and so that much of its
        error seems to be coherent with nothing.
        """
        noise = (1 - self.model.powers * self.sensitivity)[self._bins, self.held.order]
        return self.errors * np.sqrt(noise.clip(min=0) * (1 - self.column_weights))[:, None]

    @cached_property
    def unclaimed(self) -> Complex:
        """The `residual` without that."""
        return self.residual - self._mirrored @ self._mirrored.conj().mT

    @property
    def _top(self) -> Complex:
        return self.panel[:, : self.panel.shape[2]]

    @cached_property
    def cancellation(self) -> float:
        """The powers of a signal's sources at the array over that of their sum, where greatest."""
        model, columns = self.model, self.wavefronts.columns
        if model.emits.shape[0] == model.emits.shape[1]:
            return 1.0
        apart = np.vecdot(squared(columns).sum(axis=1)[:, None], squared(model.mixing).mT)
        together = squared(columns @ model.mixing).sum(axis=1)
        powers = self.data.scale[:, None] * model.powers + 1e-100
        return float(np.max(np.vecdot(powers.T, apart.T) / np.vecdot(powers.T, together.T)))

    @cached_property
    def loudness(self) -> Real:
        """(F, J): each signal's power in all channels together, in the data's own unit."""
        fields = self.wavefronts.columns @ self.model.mixing
        return self.data.scale[:, None] * self.model.powers * squared(fields).sum(axis=1)

    @cached_property
    def noise_csm(self) -> Complex:
        """C without the signals."""
        fields = self.wavefronts.columns @ self.model.mixing
        return self.csm - (fields * self.model.powers[:, None]) @ fields.conj().mT

    @cached_property
    def inverse(self) -> Complex:
        """Of C."""
        return self.whitener.conj().mT @ self.whitener

    def coloured(self, whitened: Complex) -> Complex:
        """(F, M, n) columns, back in the channels."""
        return self.csm @ (whitened.conj().mT @ self.whitener).conj().mT

    @cached_property
    def measured_waves(self) -> Complex:
        """(F, M, J): what the channels hold of each signal, as far as no louder one holds it."""
        return self.by_signal(self.coloured(self.panel))

    @cached_property
    def innovations(self) -> Real:
        """(F, J): the power of each signal that no louder one holds, over the model's."""
        expected = 1 - np.arange(self.panel.shape[2]) / self.data.n_snapshots
        mirrored = squared(self._mirrored[:, : len(expected)]).sum(axis=2)
        return self.by_signal((squared(diagonal(self._top)) - mirrored) / expected)

    @cached_property
    def errors_by_signal(self) -> Complex:
        return self.by_signal(self.errors)

    @cached_property
    def persistence(self) -> tuple[Real, Real]:
        """For each signal, (J,): by how much its error, summed over the bins, exceeds a sum of
        independent ones; and that error's share of its power.

        Gain errors repeat in every bin, so the bins are not independent evidence. An error that is
        smooth across the array moves a source most, so the halo's modes are also judged alone.
        """
        count, model = self.panel.shape[2], self.model
        fields = self.wavefronts.columns @ model.mixing
        signs = self.by_signal(np.sign(diagonal(self._top)))
        own = self.fields[self._bins, self.ranks, np.arange(count)]
        is_beside = np.arange(fields.shape[1])[:, None] >= count
        along = self.csm @ self.whitener[:, :count].conj().mT
        covariance = self.csm - along @ along.conj().mT
        amplitudes = np.sqrt(model.powers)
        shares = amplitudes * self.weights / diagonal(covariance).real.mean(axis=1)[:, None]
        phases = np.sign(fields) * (signs * np.sign(own).conj())[:, None]
        errors = self.coloured(self.errors_by_signal * is_beside) * phases.conj()
        summed = np.vecdot(shares.T[:, None], errors.T)  # (J, M)
        expected = shares**2 * self.variance[:, None] / self.weights
        excess = np.ones(count)
        for kernel, part in (
            (np.eye(len(summed.T)), summed),
            (self.data.bends, summed.imag * 2**0.5),
        ):
            by_chance = np.vecdot(phases.mT, ((covariance * kernel) @ phases).mT).real
            measured = np.vecdot(part, part @ kernel).real
            excess = np.maximum(excess, measured / ((expected * by_chance).sum(axis=0) + 1e-100))
        whole = np.sum(shares * amplitudes * np.linalg.norm(fields, axis=1), axis=0)
        return excess, np.vecdot(summed, summed).real / (whole**2 + 1e-100)

    @property
    def repetition(self) -> Real:
        return self.persistence[0]


def _cholesky_panel(factor: Complex, count: int) -> Complex:
    """The first `count` columns of the lower Cholesky factor of factor factor^H."""
    panel = np.zeros((*factor.shape[:2], count), complex)
    if count:
        signals = np.linalg.qr(factor[:, :count].conj().mT).Q
        panel[..., : signals.shape[2]] = factor @ signals
    return panel
