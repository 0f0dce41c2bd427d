"""A problem as the evidence solver sees it, and what that solver finds in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.physics.noise import diffuse_coherence
from sparsebeam_cli.physics.propagation import Paths, Propagation, phasors
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.evidence import Evidence, NoiseModel, Use, maximise
from sparsebeam_cli.solvers.evidence_scan import Search
from sparsebeam_cli.solvers.matrices import diagonal

# By the `noise` key: whether channels may differ, and whether a diffuse field is added.
_NOISE_TERMS: dict[str, tuple[Use, Use]] = {
    "auto": ("tested", "tested"),
    "white": ("never", "never"),
    "per-channel": ("always", "never"),
    "diffuse": ("never", "always"),
}
_SAMPLED_BINS = 48  # evenly spaced, to find a shared aperture's cells
_FITTED_ENTRIES = 4e6  # of the CSMs
_HELD_ENTRIES = 8e6  # of the transfer matrices
_MOST_HINTS = 32


@dataclass(frozen=True, eq=False)
class Transfers:
    """The solvers' `Columns`."""

    model: Propagation
    frequency_hz: Real

    @property
    def norms(self) -> Real:
        return self.model.column_norms

    def whole(self, bins: Index) -> Complex:
        if self._all is None:
            return self.model.transfer(self.frequency_hz[bins], single=True)
        return self._all[bins[0], None] if len(bins) == 1 else self._all[bins]

    def chosen(self, bins: Index, cells: Index) -> Complex:
        if len(bins) == 1:
            return self.model.transfer(self.frequency_hz[bins], cells[0])
        delay_s, gain = (part[:, cells].swapaxes(0, 1)[:, None] for part in self.model.paths)
        return phasors(1.0, Paths(self.frequency_hz[bins][..., None, None] * delay_s, gain))

    @cached_property
    def _all(self) -> Complex | None:
        if (len(self.frequency_hz) - 1) * self.model.paths.gain.size > _HELD_ENTRIES:
            return None
        return self.model.transfer(self.frequency_hz, single=True)


class Scaled(NamedTuple):
    """The bins that are not silent, each scaled to unit mean channel power."""

    problem: Problem
    sounding: Index  # (F,), their places in the problem
    power: Real  # (F,), the scale
    data: Complex  # (F, M, R)
    transfers: Transfers


class Start(NamedTuple):
    powers: Real  # (G, N), at the reference, in units of the scale
    noise: Complex | Real  # (G B, M, M), or its diagonal (G B, M)
    rounds: Index  # (G,)
    converged: Mask  # (G,)
    outside: Sequence[int] = ()  # the groups whose noise holds sources outside the grid


def scaled(problem: Problem) -> Scaled:
    factor = problem.spectra.factor
    power = np.vecdot(factor, factor).real.mean(axis=1)
    sounding = np.flatnonzero(power > np.finfo(power.dtype).tiny)
    power = power[sounding].astype(float)
    data = factor[sounding] / np.sqrt(power)[:, None, None]
    transfers = Transfers(problem.model, problem.spectra.frequency_hz[sounding])
    return Scaled(problem, sounding, power, data, transfers)


def white_start(given: Scaled, bins: Index) -> Start:
    """No source, and white noise."""
    powers = np.zeros((len(bins), given.problem.grid.size))
    rounds = np.zeros(len(bins), int)
    return Start(powers, np.ones(given.data.shape[:2]), rounds, rounds == 0)


def evidence_start(given: Scaled, bins: Index, allowed: Mask, noise: str) -> Start:
    """Maximise the evidence for each row of `bins`, (G, B)."""
    n_bins = bins.shape[1]
    stride = int(np.ceil(n_bins / _SAMPLED_BINS))
    fit = _fit(given, bins[:, ::stride], allowed, noise)
    finest = int(np.ceil(n_bins * given.data.shape[1] ** 2 / _FITTED_ENTRIES))
    if finest < stride and not fit.powers.any():  # a faint source may show in all bins together
        stride, fit = finest, _fit(given, bins[:, ::finest], allowed, noise)
    # The noise's shape changes slowly with frequency, and Eq. 20 finds its level in every bin.
    nearest = np.minimum((np.arange(n_bins) + stride // 2) // stride, fit.field_level.shape[1] - 1)
    variances = fit.variances[:, nearest].reshape(bins.size, -1)
    noise_csm = _noise_csm(given, bins.ravel(), variances, fit.field_level[:, nearest].ravel())
    return Start(fit.powers, noise_csm, fit.rounds, fit.converged)


def _fit(given: Scaled, bins: Index, allowed: Mask, noise: str) -> Evidence:
    problem, used = given.problem, bins.ravel()
    per_channel, correlated = _NOISE_TERMS[noise]
    field = None if correlated == "never" else _diffuse(given, used)
    transfers = Transfers(problem.model, given.transfers.frequency_hz[used])
    return maximise(
        given.data[used],
        np.arange(bins.size).reshape(bins.shape),
        Search(transfers, problem.grid.edges, allowed),
        NoiseModel(per_channel, correlated, field, _background(given, used)),
        problem.spectra.n_independent,
        _hints(given, bins),
    )


def _hints(given: Scaled, bins: Index) -> Mask | None:
    """The cells that sounded one frame earlier."""
    previous = given.problem.previous
    if not previous:
        return None
    hints = np.array([previous[bin].power > 0 for bin in given.sounding[bins[:, 0]]])
    return hints & (hints.sum(axis=1, keepdims=True) <= _MOST_HINTS)


def _diffuse(given: Scaled, bins: Index) -> Real:
    model, frequency_hz = given.problem.model, given.transfers.frequency_hz[bins]
    return diffuse_coherence(model.mics_m, frequency_hz, model.medium.sound_speed_m_s)


def _background(given: Scaled, bins: Index) -> Complex | None:
    if given.problem.background is None:
        return None
    factor = given.problem.background.factor[given.sounding[bins]].astype(complex)
    known = factor @ factor.conj().mT / given.power[bins, None, None]
    # A background that is louder than the recording cannot all be in the recording.
    return known / np.maximum(diagonal(known).real.mean(axis=1), 1)[:, None, None]


def _noise_csm(given: Scaled, bins: Index, variances: Real, field_level: Real) -> Complex | Real:
    csm: Complex | Real | None = _background(given, bins)
    if field_level.any():
        field = field_level[:, None, None] * _diffuse(given, bins)
        csm = field if csm is None else csm + field
    if csm is None:
        return variances
    diagonal(csm)[...] += variances
    return csm
