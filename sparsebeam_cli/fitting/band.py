"""The sources that some bins share, by the likelihood."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, FittedBin, FittedPlaces, Index, Mask, Real
from sparsebeam_cli.fitting.placing import placed
from sparsebeam_cli.fitting.starts import Starts, starts_for
from sparsebeam_cli.fitting.wavefronts import Sources
from sparsebeam_cli.physics.noise import diffuse_coherence, halo_coherence
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood import estimates
from sparsebeam_cli.solvers.likelihood.model import BACKGROUND, DIFFUSE, HALO, UNCORRELATED, Data, Fit
from sparsebeam_cli.solvers.likelihood.scoring import SIGNIFICANT, refine
from sparsebeam_cli.solvers.likelihood.search import DYNAMIC_RANGE, Candidates, Found, find_sources
from sparsebeam_cli.solvers.likelihood.selection import main_signals
from sparsebeam_cli.solvers.matrices import diagonal, squared
from sparsebeam_cli.solvers.row_blocks import row_blocks

Noise = Literal["auto", "white", "per-channel", "diffuse"]

# Of a mean channel's power. No array is known this well, and the arithmetic stays exact above it.
_LEAST_NOISE = 1e-5
# Bins times channels, for the places. More gained nothing on the field benchmark.
_SEARCHED_ENTRIES, _FEWEST_BINS, _MOST_BINS = 600, 6, 96
import os
_MOST_HALO = float(os.environ.get("HALO", 0.2))
_PROBE = 1e-5


class BandFit(NamedTuple):
    bins: list[FittedBin]
    amplitudes: Complex  # (F, K, R), a factor of each bin's `csm`
    explained: Real  # (F,), the share of the measured power that the sources on the grid hold
    rounds: int
    converged: bool
    noise_csm: Complex  # (F, M, M) if asked for; it includes the sources outside the grid


def fit_band(problem: Problem, noise: Noise = "auto", allowed: Mask | None = None, keep_noise: bool = False) -> BandFit:
    """For bins that are not silent. Sources that are not `allowed` cells count as outside."""
    spectra, grid = problem.spectra, problem.grid
    scale = spectra.channel_power.mean(axis=1)
    starts = starts_for(grid, problem.model, spectra.frequency_hz[-1])
    searched = _searched_bins(scale, len(problem.model.mics_m))
    data, sources = likelihood_data(problem.select(searched), starts, noise)
    wanted = (starts.cells >= 0) & (True if allowed is None else allowed[starts.cells])
    columns = starts.model.transfer(sources.frequency_hz, single=True)
    candidates = Candidates(columns, wanted, sources.along_the_grid, starts.n_beams)
    found = find_sources(data, candidates)
    places, listed = _places(problem, sources, found, candidates.needed_nats, allowed)
    some_cells = columns[..., np.flatnonzero(wanted)[:: 1 + int(wanted.sum()) // 16]]

    bins, amplitudes, explained, noises = [], [], [], []
    for block in row_blocks(len(scale), 8 * columns.shape[1] ** 2):
        fit, nearest = found.fit, abs(np.arange(len(scale))[block, None] - searched).argmin(axis=1)
        if len(searched) < len(scale) or len(nearest) < len(scale):
            fit = _levels(likelihood_data(problem.select(block), starts, noise)[0], fit, nearest)
        seen = fit.whitener @ some_cells[nearest]
        beam_noise = np.median(1 / np.vecdot(seen.mT, seen.mT).real, axis=1)
        csm, variances = estimates.source_csm(fit), estimates.power_variances(fit)
        heard = (csm * (fit.wavefronts.columns.mT @ fit.wavefronts.columns.conj())).real / seen.shape[1]
        noise_power = diagonal(fit.csm).real.mean(axis=1) - heard.sum(axis=(1, 2))
        outside = heard[:, ~listed][..., ~listed].sum(axis=(1, 2))
        for index, power in enumerate(scale[block].tolist()):
            bins.append(
                FittedBin(
                    places,
                    power * csm[index][np.ix_(listed, listed)],
                    power**2 * variances[index, listed],
                    power * beam_noise[index],
                    power * max(noise_power[index], 0),
                    power * outside[index],
                )
            )
        amplitudes.append(estimates.amplitudes(fit)[:, listed] * np.sqrt(scale[block, None, None]))
        explained.append(heard[:, listed][..., listed].sum(axis=(1, 2)).clip(0, 1))
        noises.append(estimates.noise_csm(fit, ~listed) if keep_noise else np.zeros((0, 0, 0)))
    return BandFit(bins, np.concatenate(amplitudes), np.concatenate(explained), found.rounds, found.converged, np.concatenate(noises))


def likelihood_data(problem: Problem, starts: Starts, noise: Noise) -> tuple[Data, Sources]:
    spectra, model = problem.spectra, problem.model
    scale, frequency_hz = spectra.channel_power.mean(axis=1), spectra.frequency_hz
    lower, upper = np.zeros((2, len(scale), 4))
    lower[:, UNCORRELATED], upper[:, UNCORRELATED] = _LEAST_NOISE, np.inf
    upper[:, DIFFUSE] = np.inf if noise in ("auto", "diffuse") else 0
    upper[:, HALO] = _MOST_HALO if noise == "auto" else 0
    # The rms width of a bell-shaped window's passband.
    spread_hz = np.full(len(scale), (spectra.bin_width_hz or 0) / (2 * np.sqrt(np.pi) * spectra.bin_worth))
    if spectra.leakage:
        is_tone = ~np.isnan(spectra.leakage.tone_hz)
        frequency_hz, spread_hz = np.where(is_tone, spectra.leakage.tone_hz, frequency_hz), spread_hz * ~is_tone
        lower[:, UNCORRELATED] += ~is_tone * np.minimum(spectra.leakage.power / scale, 1)
    background = None
    if problem.background is not None:
        factor = problem.background.factor.astype(complex)
        background = factor @ factor.conj().mT / scale[:, None, None]
        chance = np.sqrt(1 / spectra.n_independent + 1 / problem.background.n_independent)
        upper[:, BACKGROUND] = 1 + SIGNIFICANT * chance
    sources = Sources(problem.grid, starts, frequency_hz, spread_hz)
    diffuse = diffuse_coherence(model.mics_m, frequency_hz, model.medium.sound_speed_m_s)
    factor = spectra.factor.astype(complex) / np.sqrt(scale)[:, None, None]
    span = 1 + np.ptp(spectra.frequency_hz) / (spectra.bin_width_hz or 1e-9)
    n_looks = min(len(scale), max(1, span * spectra.bin_worth))
    per_channel = noise in ("auto", "per-channel")
    halo = halo_coherence(model.mics_m)
    basis = np.linalg.svd(model.mics_m - model.mics_m.mean(0), full_matrices=False).U[:, :starts.shape.dimensions]
    off = np.eye(len(halo)) - basis @ basis.T
    bends = off @ halo @ off
    return Data(factor, spectra.n_independent, n_looks, scale, sources, lower, upper, background, diffuse, halo, bends, per_channel), sources


def _searched_bins(power: Real, n_mics: int) -> Index:
    """Evenly spaced, each the one in its stretch that stands highest above its neighbours."""
    count = int(np.clip(_SEARCHED_ENTRIES // n_mics, _FEWEST_BINS, _MOST_BINS))
    if len(power) <= count:
        return np.arange(len(power))
    return np.array([part[power[part].argmax()] for part in np.array_split(np.arange(len(power)), count)])


def _levels(data: Data, searched: Fit, nearest: Index) -> Fit:
    """The same places in other bins, each of which starts as the `nearest` of those searched."""
    model = searched.model
    model = model._replace(
        free=np.zeros_like(model.free),
        mixing=model.mixing[nearest],
        powers=model.powers[nearest],
        noise=model.noise[nearest].clip(data.lower, data.upper),
    )
    return refine(Fit(data, model), 0.05, 30)[0]


def _places(problem: Problem, sources: Sources, found: Found, needed_nats: float, allowed: Mask | None) -> tuple[FittedPlaces, Mask]:
    """Of the sources on the grid, and which those are."""
    fit, grid = found.fit, problem.grid
    model, count = fit.model, len(fit.model.origins)
    misfit = max(1 / found.null.own.n_band - 1 / (problem.spectra.n_independent * len(model.powers)), 0)
    common = misfit, needed_nats, len(problem.spectra.frequency_hz)
    if not count:
        none, square = np.zeros(0), np.zeros((0, 0))
        coordinates = np.zeros((0, len(grid.coordinates)))
        return FittedPlaces(coordinates, coordinates, none, none.astype(int), square + 0j, square, none, none, *common), none > 0
    covariance, shared_variance = estimates.shared_errors(fit)
    probes = model.offsets[:, None, :3] + _PROBE * np.eye(4, 3, -1)
    positions_m = sources.positions(model.origins, probes)
    on = placed(grid, sources.starts, model.origins, positions_m)
    slopes = (on.coordinates[:, 1:] - on.coordinates[:, :1]) / _PROBE
    errors = np.sqrt(np.einsum("kac,kab,kbc->kc", slopes, covariance[:, :3, :3], slopes).clip(min=0))
    ranges_m = np.linalg.norm(positions_m - problem.model.reference_m, axis=2)
    relative = np.log(ranges_m[:, 1:] / ranges_m[:, :1]) / _PROBE
    range_variance = np.einsum("ka,kab,kb->k", relative, covariance[:, :3, :3], relative)
    listed = on.on_the_grid & (True if allowed is None else allowed[on.cells])
    powers = fit.data.scale @ diagonal(model.source_csm).real
    on_grid = grid.points_at(dict(zip(grid.coordinates, on.bounded.T, strict=True)))
    sights = positions_m[:, 0] - sources.starts.centre_m
    if grid.plane_waves:
        sights /= np.linalg.norm(sights, axis=1, keepdims=True)
    else:
        on_grid = on_grid - sources.starts.centre_m
    lengths = np.linalg.norm([sights, on_grid], axis=2)
    off = np.linalg.norm(sights - on_grid, axis=1) / np.sqrt(lengths.prod(axis=0))
    copies = estimates.coherence(fit) > 0.1 + 3 / fit.data.n_snapshots
    listed &= ~(copies & (powers[:, None] < powers) & (off[:, None] > off + 0.5)).any(axis=1)
    listed &= powers > DYNAMIC_RANGE * powers[listed].max(initial=0)
    unit = fit.wavefronts.columns / np.linalg.norm(fit.wavefronts.columns, axis=1, keepdims=True)
    overlaps = (unit.conj().mT @ unit).mean(axis=0)
    pairs = np.ix_(listed, listed)
    places = FittedPlaces(
        on.bounded[listed],
        errors[listed],
        ranges_m[listed, 0],
        on.cells[listed],
        overlaps[pairs],
        np.zeros((count, count))[pairs],
        shared_variance[listed],
        fit.repetition[main_signals(fit)][listed],
        *common,
    )
    return places, listed
