"""Maps whose peaks mark the sources but whose heights are no levels: MUSIC and SRP-PHAT."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sparsebeam_cli.datatypes import Complex, Estimate, Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.beamformers.steering import (
    TINY,
    direct_estimates,
    eigenmodes,
    mode_power,
    steer,
)
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import quadratic_forms

_DEEPEST_NULL = 1e-8  # caps MUSIC's peaks, whose height would otherwise be set by rounding
_NOISE_SPREAD = 2.0  # real noise is not equally strong in all channels


class Music(Options):
    name: Literal["music"] = "music"
    n_sources: Literal["auto"] | Annotated[int, Field(ge=1)] = "auto"
    normalize: bool = True  # each bin's peak is 1, so that no bin outvotes the rest of a band


class SrpPhat(Options):
    name: Literal["srp-phat"] = "srp-phat"

    @property
    def wants_phases(self) -> bool:
        return True

    @property
    def wants_onsets(self) -> bool:
        """Phases alone do not tell a room's dying sound from a source."""
        return True


def music(problem: Problem, options: Music) -> list[Estimate]:
    """Schmidt's 1 / |E^H e|^2, for the noise eigenvectors E and unit steering vectors e."""
    shares, modes, total = eigenmodes(problem.spectra)
    n_mics = shares.shape[1]
    if options.n_sources == "auto":
        counts = _count_sources(shares[:, ::-1], problem.spectra.n_independent)
    elif options.n_sources < n_mics:
        # Eigenvectors of a zero eigenvalue are arbitrary, and so are no sources.
        counts = np.count_nonzero(shares, axis=1).clip(max=options.n_sources)
    else:
        raise InputError(
            f"music cannot find {options.n_sources} sources with {n_mics} microphones; "
            f"set method.n_sources to {n_mics - 1} or less."
        )
    is_noise = np.arange(n_mics) < n_mics - counts[:, None]
    spectrum = 1 / (mode_power(problem, modes, is_noise.astype(float)) + _DEEPEST_NULL)
    if options.normalize:
        spectrum /= spectrum.max(axis=1, keepdims=True)
    return direct_estimates(problem, spectrum * (total > 0), n_sources=counts.astype(float))


def _count_sources(strongest_first: Real, n_snapshots: float) -> Index:
    """How many eigenvalues (F, M) stand above the noise, which the median one measures."""
    rank, depth = sorted([strongest_first.shape[1], int(n_snapshots)])
    noise = np.maximum(strongest_first[:, rank // 2], 1e-6 * strongest_first[:, 0])
    largest_of_noise = (1 + np.sqrt(rank / depth)) ** 2  # Marchenko and Pastur's edge
    stands_out = strongest_first > _NOISE_SPREAD * largest_of_noise * noise[:, None]
    return stands_out.sum(axis=1).clip(min=1)


def srp_phat(problem: Problem, options: SrpPhat) -> list[Estimate]:
    """Steered response power of the phases alone: 1 where all channels agree on a point."""
    spectra = problem.spectra
    if spectra.phase_csm is not None:
        phases = spectra.phase_csm
    elif spectra.snapshots is None:  # a stored CSM no longer has the blocks' own phases
        phases = _unit_modulus(spectra.csm)
    else:
        whitened = _unit_modulus(spectra.snapshots)
        phases = whitened @ whitened.conj().mT / spectra.n_snapshots
    vectors, gains = steer(problem, "classic")
    return direct_estimates(problem, np.maximum(quadratic_forms(phases, vectors) * gains**2, 0))


def _unit_modulus(values: Complex) -> Complex:
    values = values.astype(complex, copy=False)
    return values * (1 / np.maximum(np.abs(values), TINY))
