"""A problem as the evidence solver sees it, and what that solver finds in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.physics.noise import diffuse_coherence
from sparsebeam_cli.physics.propagation import Paths, Propagation, phasors
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.evidence import NoiseModel, Use, maximise
from sparsebeam_cli.solvers.evidence_fit import Mask, diagonal

# By the `noise` key: whether channels may differ, and whether a diffuse field is added.
_NOISE_TERMS: dict[str, tuple[Use, Use]] = {
    "auto": ("tested", "tested"),
    "white": ("never", "never"),
    "per-channel": ("always", "never"),
    "diffuse": ("never", "always"),
}


@dataclass(frozen=True, eq=False)
class Transfers:
    """The solvers' `Columns`."""

    model: Propagation
    frequency_hz: Real

    @property
    def norms(self) -> Real:
        return self.model.column_norms

    def whole(self, bins: Index) -> Complex:
        return self.model.transfer(self.frequency_hz[bins], single=True)

    def chosen(self, bins: Index, cells: Index) -> Complex:
        delay_s, gain = (part[:, cells].swapaxes(0, 1)[:, None] for part in self.model.paths)
        return phasors(1.0, Paths(self.frequency_hz[bins][..., None, None] * delay_s, gain))


class Scaled(NamedTuple):
    """Bins that are not silent, each scaled to unit mean channel power."""

    problem: Problem
    sounding: Index  # (F,), their places in the problem
    power: Real  # (F,), the scale
    data: Complex  # (F, M, R)
    transfers: Transfers


class Start(NamedTuple):
    powers: Real  # (G, N), at the reference, in units of the scale
    noise: Complex  # (F, M, M), or its diagonal (F, M)
    rounds: Index  # (G,)
    converged: Mask  # (G,)


def scaled(problem: Problem) -> Scaled:
    factor = problem.spectra.factor
    power = np.vecdot(factor, factor).real.mean(axis=1)
    sounding = np.flatnonzero(power > 1e-250)
    power = power[sounding]
    data = factor[sounding] / np.sqrt(power)[:, None, None]
    transfers = Transfers(problem.model, problem.spectra.frequency_hz[sounding])
    return Scaled(problem, sounding, power, data, transfers)


def evidence_start(given: Scaled, bins: Index, allowed: Mask, noise: str) -> Start:
    """Maximise the evidence for each row of `bins`, (G, B)."""
    problem = given.problem
    model = _noise_model(given, noise)
    fit = maximise(
        given.data,
        bins,
        given.transfers,
        problem.grid.edges,
        allowed,
        model,
        problem.spectra.n_independent,
    )
    powers = np.zeros((len(bins), problem.grid.size))
    for row, cells, values in zip(powers, fit.cells, fit.powers, strict=True):
        row[cells] = values
    variances = fit.variances.reshape(bins.size, -1)
    noise_csm = _noise_csm(model, variances, fit.field_level.ravel())
    return Start(powers, noise_csm, fit.rounds, fit.converged)


def _noise_model(given: Scaled, noise: str) -> NoiseModel:
    per_channel, correlated = _NOISE_TERMS[noise]
    model, background = given.problem.model, given.problem.background
    field = known = None
    if correlated != "never":
        speed_m_s = model.medium.sound_speed_m_s
        field = diffuse_coherence(model.mics_m, given.transfers.frequency_hz, speed_m_s)
    if background is not None:
        factor = background.factor[given.sounding]
        known = factor @ factor.conj().mT / given.power[:, None, None]
    return NoiseModel(per_channel, correlated, field, known)


def _noise_csm(model: NoiseModel, variances: Real, field_level: Real) -> Complex:
    if model.known is None and not field_level.any():
        return variances
    csm = np.zeros((*variances.shape, variances.shape[1]), complex)
    diagonal(csm)[...] = variances
    if model.known is not None:
        csm += model.known
    if model.field is not None:
        csm += field_level[:, None, None] * model.field
    return csm
