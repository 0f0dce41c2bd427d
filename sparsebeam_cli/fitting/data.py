"""A band's spectra and noise, as the likelihood takes them."""

from typing import Literal

import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.physics.noise import halo_coherence
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood.model import (
    BACKGROUND,
    DIFFUSE,
    HALO,
    NOISE_TERMS,
    UNCORRELATED,
    Data,
    Steering,
)
from sparsebeam_cli.solvers.likelihood.scoring import SIGNIFICANT
from sparsebeam_cli.solvers.matrices import squared

Noise = Literal["auto", "white", "per-channel", "diffuse"]

# Of a mean channel's power. No array is known this well, and the arithmetic stays exact above it.
_LEAST_NOISE = 1e-5
# Of a source's power. With more, the halo hides weak neighbours on the field benchmark.
_MOST_HALO = 0.2
_EDDY_S = 0.1  # in which air at a few metres a second crosses an array
_FEWEST_LOOKS = 8  # independent bins; in fewer, the fixed error of an echo passes for a place
_CHOSEN_LOW = 0.5  # standard deviations of a block's power, which a lull shares with its neighbours


def likelihood_data(problem: Problem, steering: Steering, noise: Noise = "auto") -> Data:
    """For bins that are not silent."""
    spectra, model = problem.spectra, problem.model
    scale = spectra.channel_power.mean(axis=1)
    lower, upper = np.zeros((2, len(scale), len(NOISE_TERMS)))
    lower[:, UNCORRELATED], upper[:, UNCORRELATED] = _LEAST_NOISE, np.inf
    upper[:, DIFFUSE] = np.inf if noise in ("auto", "diffuse") else 0
    upper[:, HALO] = _MOST_HALO if noise == "auto" else 0
    if spectra.leakage:  # it has the wavefront of another frequency, and a beam gathers all of it
        share = np.isnan(spectra.leakage.tone_hz) * spectra.leakage.power / scale
        lower[:, UNCORRELATED] += share * len(model.mics_m) ** share.clip(max=1)
    duration_s = spectra.n_independent * spectra.bin_worth / (spectra.bin_width_hz or 1e-9)
    background = None
    if problem.background is not None:
        factor = problem.background.factor.astype(complex)
        background = factor @ factor.conj().mT / scale[:, None, None]
        chance = np.sqrt(1 / spectra.n_independent + 1 / problem.background.n_independent)
        # Never less than was measured, or a source at its place could stand in for it.
        lower[:, BACKGROUND], upper[:, BACKGROUND] = 1, 1 + SIGNIFICANT * chance
    return Data(
        spectra.factor.astype(complex) / np.sqrt(scale)[:, None, None],
        spectra.n_independent,
        spectra.n_independent_bins,
        min(spectra.n_independent, max(duration_s / _EDDY_S, 1)),
        scale,
        steering,
        lower,
        upper,
        background,
        model.diffuse_coherence(passbands(spectra)[0]),
        *halo_coherence(model.mics_m),
        per_channel=noise in ("auto", "per-channel"),
    )


def passbands(spectra: Spectra) -> tuple[Real, Real]:
    """The mean and the rms width of the frequencies in each bin, for a bell-shaped window."""
    spread_hz = (spectra.bin_width_hz or 0) / (2 * np.sqrt(np.pi) * spectra.bin_worth)
    tone_hz = spectra.leakage.tone_hz if spectra.leakage else spectra.frequency_hz * np.nan
    is_tone = ~np.isnan(tone_hz)
    return np.where(is_tone, tone_hz, spectra.frequency_hz), spread_hz * ~is_tone


def spread_bins(spectra: Spectra, count: int) -> Index:
    """At most `count`: the loudest of each of as many stretches, so that no tone is passed over."""
    power = spectra.channel_power.sum(axis=1)
    stretches = np.array_split(np.arange(len(power)), min(count, len(power)))
    return np.array([each[power[each].argmax()] for each in stretches])


def pauses(spectra: Spectra) -> bool:
    """Whether the lulls are quieter than those of a steady sound, which chance alone chooses."""
    if spectra.onsets is None or spectra.n_independent_bins < _FEWEST_LOOKS:
        return False
    lulls = spectra.onsets.lulls
    shares = squared(lulls).mean(axis=(1, 2)) / spectra.channel_power.mean(axis=1)
    scatters = _CHOSEN_LOW + SIGNIFICANT / np.sqrt(lulls.shape[2])
    return bool(shares.mean() < 1 - scatters / np.sqrt(spectra.n_independent_bins))
