"""A bin of a recording holds the frequencies beside its own too.

Their wavefronts differ from the bin's, so one source fills several modes of the CSM, and a tone
seems to stand elsewhere in each bin that it reaches. Further points would fit that well.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sparsebeam_cli.analysis.whitened import Whitened
from sparsebeam_cli.datatypes import Complex, Real, Spectra
from sparsebeam_cli.physics.propagation import Paths, phasors
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.subspace_fit import Fit, Subspace

# For each term of a wavefront's series in frequency, the offset that it must allow for, in
# units of `spread_hz`. The slope's is generous, since a tone may lie some bins away.
_OFFSETS = np.array([0, 3.0, 1.5, 1.2])
_NEIGHBOURS = np.arange(-12, 13)[:, None]
_FAR_LEAKAGE = 1e-6
_ELSEWHERE = 3e-3  # the share of the smear that the terms miss, as the places are not exact


def spread_hz(spectra: Spectra) -> float:
    """The rms width of a bin, for a bell-shaped window; 0 if the spectra are not a recording's."""
    return (spectra.bin_width_hz or 0.0) / (2 * np.sqrt(np.pi) * spectra.bin_worth)


def nearby_most(spectra: Spectra, values: Real, reach: float = 4) -> Real:
    """For (F, K) values: the largest in each bin's neighbourhood, fading as leakage does.

    It counts half at `reach` times the `spread_hz`.
    """
    frequency_hz = spectra.frequency_hz
    beside = (np.arange(len(values)) + _NEIGHBOURS).clip(0, len(values) - 1)
    apart = (frequency_hz[beside] - frequency_hz) / spread_hz(spectra)
    return (values[beside] / (1 + (apart[..., None] / reach) ** 4)).max(axis=0)


def above_leakage(subspace: Subspace, loudness: Real) -> Subspace:
    """Trusts no bin so far below the loudest that it may hold a distant tone's wavefront."""
    first = subspace.columns[..., 0]
    least = _FAR_LEAKAGE * np.vecdot(first, first).real * loudness.max() / loudness
    return replace(subspace, least_variance=np.maximum(subspace.least_variance, least[:, None]))


def smear_share(problem: Problem) -> Real:
    """(F,): about the most of each bin's power that has another wavefront than the bin's."""
    spectra, model = problem.spectra, problem.model
    if not spread_hz(spectra):
        return np.zeros(len(spectra.frequency_hz))
    power = spectra.channel_power.mean(axis=1, keepdims=True)
    cells = slice(None, None, 1 + problem.grid.size // 61)
    turn = 2 * np.pi * spread_hz(spectra) * model.paths.delay_s[:, cells].std(axis=0).max()
    smear = turn**2 * nearby_most(spectra, power) + _FAR_LEAKAGE * power.max()
    return (smear / np.where(power > 0, power, np.inf))[:, 0]


def focused_share(spectra: Spectra, paths: Paths) -> Real:
    """(K,): the share of each source's power that has the bin's own wavefront."""
    turns = _turns(spectra, paths)
    shares = paths.gain**2 / np.vecdot(paths.gain.mT, paths.gain.mT)
    coherence = np.exp(-((turns[:, None] - turns) ** 2) / 2)
    return np.einsum("mk,nk,mnk->k", shares, shares, coherence)


@dataclass(frozen=True, eq=False)
class Smear:
    """A whitener that takes the smear of known sources for noise."""

    modes: Complex  # (F, M, C), orthonormal
    cuts: Real  # (F, C), the share of each mode's amplitude that is taken out
    least_variance: Real  # (F, 1)

    @classmethod
    def of(cls, data: Whitened, paths: Paths, fit: Fit) -> Self:
        """For the fit's sources, from which `paths` lead."""
        spectra, orders = data.spectra, np.arange(len(_OFFSETS))
        terms = (_turns(spectra, paths)[..., None] * _OFFSETS) ** orders
        terms /= orders.clip(min=1).cumprod()
        powers = nearby_most(spectra, np.vecdot(fit.amplitudes, fit.amplitudes).real)
        fields = phasors(spectra.frequency_hz, paths) * np.sqrt(powers)[:, None]
        series = (fields[..., None] * terms).reshape(*fields.shape[:2], -1)
        series = data.apply(series).reshape(*fields.shape, -1).transpose(0, 2, 3, 1)
        own, rest = series[:, :, :1], series[:, :, 1:]  # (F, K, terms, M)
        along = np.vecdot(own, rest) / np.vecdot(own, own).real.clip(min=1e-300)
        rest = rest - own * along[..., None]
        columns = rest.reshape(len(rest), -1, rest.shape[3]).mT
        smear = (abs(rest[:, :, 0] / _OFFSETS[1]) ** 2).sum(axis=(1, 2))[:, None]
        noise = fit.subspace.least_variance.min(axis=1, keepdims=True)
        least = np.maximum(_ELSEWHERE * smear, noise)
        felt = (np.vecdot(columns.mT, columns.mT).real > least / 4).any(axis=0)
        modes, sizes, _ = np.linalg.svd(columns[..., felt], full_matrices=False)
        # Taking out more than the rest of the misfit calls for would take the sources with it.
        residual = fit.residual[..., :1]
        whole = np.vecdot(residual.mT, residual.mT).real
        along = abs(modes.conj().mT @ residual)[..., 0] ** 2
        variance = np.maximum(smear / 2, least)
        for _ in range(4):
            left = whole - (along * sizes**2 / (sizes**2 + variance)).sum(axis=1, keepdims=True)
            variance = np.maximum(np.minimum(left / fit.freedom, smear / 2), least)
        return cls(modes, 1 - np.sqrt(variance / (variance + sizes**2)), variance)

    def apply(self, columns: Complex, bins: slice = slice(None)) -> Complex:
        """To (F, M, K), whose precision it keeps."""
        modes = self.modes[bins]
        along = (modes * self.cuts[bins, None]).conj().mT.astype(columns.dtype) @ columns
        return columns - modes.astype(columns.dtype) @ along

    def hidden_in(self, subspace: Subspace) -> Subspace:
        least = np.maximum(subspace.least_variance, self.least_variance)
        return replace(subspace, columns=self.apply(subspace.columns), least_variance=least)


def _turns(spectra: Spectra, paths: Paths) -> Real:
    """(M, K): by how many radians a wavefront differs at one `spread_hz` from the bin."""
    shares = paths.gain**2 / np.vecdot(paths.gain.mT, paths.gain.mT)
    delays_s = paths.delay_s - np.vecdot(shares.mT, paths.delay_s.mT)
    return 2 * np.pi * spread_hz(spectra) * delays_s
