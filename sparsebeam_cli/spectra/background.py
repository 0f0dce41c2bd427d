"""Spectra less a background, for the methods that have no model of the noise."""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood.scoring import SIGNIFICANT
from sparsebeam_cli.solvers.matrices import diagonal


def without_background(problem: Problem) -> Problem:
    """S - B, in the modes in which S exceeds B by more than both scatter. That keeps it a CSM."""
    spectra, background = problem.spectra, problem.background
    if background is None:
        return problem
    known = background.csm.astype(complex)
    n_mics = known.shape[1]
    # Few snapshots leave the weak modes of B unknown; loading both keeps those from counting.
    loading = diagonal(known).real.mean(axis=1) * n_mics / (n_mics + background.n_independent)
    loading += 1e-12 * spectra.channel_power.mean(axis=1) + 1e-200
    root = np.linalg.cholesky(known + loading[:, None, None] * np.eye(n_mics))
    whitener = np.linalg.inv(root)
    excess, modes = np.linalg.eigh(whitener @ (spectra.csm - known) @ whitener.conj().mT)
    share = np.vecdot(modes.mT, (whitener @ known @ whitener.conj().mT @ modes).mT).real
    chance = np.sqrt(1 / spectra.n_independent + 1 / background.n_independent)
    modes = root @ modes
    csm = (
        modes * (excess * (excess > SIGNIFICANT * chance * abs(share)))[:, None]
    ) @ modes.conj().mT
    return replace(
        problem, spectra=replace(spectra, snapshots=None, stored_csm=csm), background=None
    )
