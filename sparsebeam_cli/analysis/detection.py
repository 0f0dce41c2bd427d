"""Whether the spectra hold a source at all, or only noise."""

from functools import lru_cache

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.physics.propagation import Paths, phasors
from sparsebeam_cli.problem import Problem

_DIFFUSE_TO_WHITE = np.r_[0, np.geomspace(0.03, 3e4, 13)][:, None]
_FIRST_BINS = 6  # most maps are decided by their few loudest bins
_MOST_BINS = 256
_FURTHER_SOURCE = 3.0  # log-likelihood that fitting one more direction gains on noise
_MOST_SNAPSHOTS = 200  # no real background follows its model more closely than this many show


def chance_level(mean: float, variance: float, problem: Problem) -> float:
    """What a sum of log-likelihood gains exceeds somewhere on the grid in 1 % of noisy maps."""
    # Bernstein's bound is loose by about as much as neighbouring grid points are alike.
    surprise = min(max(np.log(problem.grid.size) - 0.5, 4.5), 9.0)
    return float(mean + np.sqrt(2 * variance * surprise) + surprise)


def loudest_bins(loudness: Real, count: int) -> Index:
    """At most `count` bins, in ascending order, none of them silent."""
    bins = np.argsort(-loudness, kind="stable")[:count]
    return np.sort(bins[loudness[bins] > 0])


def stands_out(problem: Problem, loudness: Real, paths: Paths) -> bool:
    """Whether the first few of these sources explain more than chance does on noise alone.

    The noise may be white, different in each channel, or diffuse.
    """
    for count in (_FIRST_BINS, _MOST_BINS):
        bins = loudest_bins(loudness, count)
        gains = _likelihood_gains(problem, bins, paths) * problem.spectra.bin_worth
        looks = max(1.0, len(bins) * problem.spectra.bin_worth)
        sources = np.arange(1, len(gains) + 1)
        # In one bin the gain is half a chi-square of one degree, or zero half of the time.
        chance = chance_level(0.25 * looks, 0.32 * looks, problem)
        if (gains > chance + (sources - 1) * (_FURTHER_SOURCE + 0.25 * looks)).any():
            return True
        if len(loudness) <= count:
            break
    return False


def _likelihood_gains(problem: Problem, bins: Index, paths: Paths) -> Real:
    """For the first 1, 2, ... sources, over whichever kind of noise leaves them less."""
    spectra = problem.spectra.select(bins)
    channels = len(problem.model.mics_m)
    csm = spectra.csm / spectra.channel_power.sum(axis=1)[:, None, None]
    own_levels = np.diagonal(csm, axis1=1, axis2=2).real + 1e-12
    whiteners = np.stack(
        [np.eye(channels) / np.sqrt(own_levels)[..., None], diffuse_whitener(problem, bins, csm)]
    )
    whitened = whiteners @ csm @ whiteners.mT
    transfer = phasors(spectra.frequency_hz, paths)[..., : channels - 1]
    basis = np.linalg.qr(whiteners @ transfer).Q
    along = np.vecdot(basis, whitened @ basis, axis=-2).real
    share = np.cumsum(along, axis=-1) / np.einsum("nfmm->nf", whitened).real[..., None]
    even = np.arange(1, share.shape[-1] + 1) / channels
    share = share.clip(even, 1 - 1e-12)
    gains = even * np.log(even / share) + (1 - even) * np.log((1 - even) / (1 - share))
    return channels * min(spectra.n_independent, _MOST_SNAPSHOTS) * gains.sum(axis=1).min(axis=0)


def diffuse_whitener(problem: Problem, bins: Index, csm: Complex) -> Real:
    """(F, M, M), for the mix of white and diffuse noise that comes nearest to each CSM."""
    mics = problem.model.mics_m.astype(float).tobytes()
    waves_per_m = problem.spectra.frequency_hz[bins] / problem.model.medium.sound_speed_m_s
    values, modes = map(np.array, zip(*(_diffuse_modes(mics, w) for w in waves_per_m), strict=True))
    measured = np.vecdot(modes, modes @ csm.real).clip(min=1e-12)
    variances = 1 + _DIFFUSE_TO_WHITE * values[:, None]
    cost = np.log(variances).mean(axis=2) + np.log((measured[:, None] / variances).mean(axis=2))
    return modes / np.sqrt(variances[np.arange(len(bins)), cost.argmin(axis=1)])[..., None]


@lru_cache(maxsize=_MOST_BINS)
def _diffuse_modes(mics: bytes, waves_per_m: float) -> tuple[Real, Real]:
    """Eigenvalues and eigenvectors (rows) of sinc(k d), which every frame asks for again."""
    mics_m = np.frombuffer(mics).reshape(-1, 3)
    distance_m = np.linalg.norm(mics_m[:, None] - mics_m, axis=2)
    values, vectors = np.linalg.eigh(np.sinc(2 * waves_per_m * distance_m))
    return values.clip(min=0), vectors.T
