"""Spectra of the sound as it is emitted, over a whole frame: of fitted sources, and of a grid.

Powers are those at 1 m, of a source at rest.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.fitting.moving.scene import attention
from sparsebeam_cli.fitting.moving.separation import Emitter, Parted, separability
from sparsebeam_cli.fitting.moving.stretches import Passage
from sparsebeam_cli.solvers.matrices import diagonal, squared
from sparsebeam_cli.solvers.moving_focus import focus
from sparsebeam_cli.solvers.row_blocks import row_blocks

_PROBED_BINS = 6  # between which the sources' overlaps are interpolated


class Levels(NamedTuple):
    """For the K emitters that move."""

    csm: Complex  # (F, K, K), without the noise
    noise: Real  # (F, K), that was in each power
    n_snapshots: Real  # (K,), independent ones
    residual: Real  # (F,), what all emitters leave in a mean microphone, Pa^2
    heard: Real  # (F, K), what each causes there
    beam_noise: Real  # (F,), that a lone source in the grid's middle would take in


def emitted_levels(passage: Passage, emitters: list[Emitter]) -> Levels:
    """Each block counts by the source's `attention`, and by how well the array then parts it."""
    scene, blocks, n_bins = passage.scene, passage.fine_blocks, len(passage.bins)
    moving = [each for each in emitters if each.moves]
    sources = np.array([each.parameters for each in moving]).reshape(-1, 6)
    count, n_mics = len(moving), len(scene.columns)
    places_m = np.r_[sources[:, :3], scene.middle_m[None]]
    least_m = scene.ranges_m(passage.survey.poses, places_m).min(axis=0)
    probed = np.unique(np.linspace(0, n_bins - 1, _PROBED_BINS).round().astype(int))
    wavenumbers = 2 * np.pi * passage.bins[probed] * passage.bin_width_hz / scene.speed_m_s
    between = np.array([np.interp(range(n_bins), probed, each) for each in np.eye(len(probed))]).T
    products, sums = np.zeros((n_bins, count, count), complex), np.zeros((4, n_bins, count))
    residual, beam_noise, middle_weight = np.zeros(n_bins), np.zeros(n_bins), 0.0
    for run, stretch in passage.stretches():
        parted = Parted(stretch)
        parted.part(emitters)
        left = passage.channel_power(stretch, parted.residual) * n_mics / (n_mics - len(emitters))
        residual += left * len(run) / passage.n_blocks
        centres = stretch.core.start + np.arange(len(run)) * blocks.hop + blocks.size // 2
        instants = stretch.moving.select(centres)
        ranges_m = scene.ranges_m(instants.states[:, 0], places_m)
        near = attention(ranges_m, least_m)
        beam_noise += left * (near[:, -1] @ ranges_m[:, -1] ** 2) / n_mics
        middle_weight += near[:, -1].sum()
        if not moving:
            continue
        norms, distinct = separability(instants, sources, wavenumbers)
        distinct = np.tensordot(between, distinct, 1)
        weights = distinct * near[:, :-1]
        analytic = np.array([parted.signals[each] for each in moving]) * stretch.carrier(
            stretch.time_s
        )
        spectra = passage.block_spectra(analytic[:, stretch.core], blocks).T * np.sqrt(weights)
        products += spectra.mT @ spectra.conj()
        noise = left[:, None, None] / (distinct * norms)
        sums += np.sum([weights, weights**2, weights * noise, weights * norms / n_mics], axis=2)
    total, squares, noise, gains = sums
    csm = products / np.sqrt(total[:, None] * total[..., None])
    measured = diagonal(csm).real.copy()
    powers = (measured - noise / total).clip(min=0)
    kept = np.sqrt(powers / (measured + 1e-300))
    n_snapshots = np.mean(total**2 / squares, axis=0) * passage.blocks.snapshot_worth
    return Levels(
        csm * kept[:, None] * kept[..., None],
        noise / total,
        n_snapshots.clip(min=1),
        residual,
        powers * gains / total,
        beam_noise / middle_weight,
    )


def delay_and_sum(passage: Passage, remove_diagonal: bool) -> Real:
    """(F, N): the true-level beamformer that follows each grid point."""
    scene, n_mics = passage.scene, len(passage.scene.columns)
    points_m, fine = scene.grid.points, passage.fine_blocks
    # A beam need only be sampled so often that nothing is folded into the bins.
    least, most = passage.survey.doppler
    lower_hz, upper_hz, skirt_hz = passage.band
    first_hz, last_hz = passage.bins[[0, -1]] * passage.bin_width_hz
    reach_hz = max(upper_hz / least - first_hz, last_hz - lower_hz / most) + skirt_hz
    size = 4 * fft.next_fast_len(int(reach_hz / passage.bin_width_hz / 4) + 1)
    blocks = replace(fine, size=size, hop=max(size * fine.hop // fine.size, 1))
    step_s = 1 / (size * passage.bin_width_hz)
    power, total = np.zeros((len(points_m), len(passage.bins))), np.zeros(len(points_m))
    least_m = np.concatenate(
        [
            scene.ranges_m(passage.survey.poses, points_m[rows]).min(axis=0)
            for rows in row_blocks(len(points_m), len(passage.survey.poses))
        ]
    )
    for run, stretch in passage.stretches():
        time_s = stretch.time_s[stretch.core.start] + step_s * np.arange(blocks.span(len(run)))
        instants, carrier = stretch.emitting(scene, time_s), stretch.carrier(time_s)
        signals, poses = (
            stretch.in_band(stretch.signals),
            scene.motion.poses(passage.block_times_s(run)),
        )
        whole = np.mean(squared(signals[:, stretch.heard_core])) + 1e-300
        shape = passage.channel_power(stretch, signals) / whole
        signals = _twice_as_dense(signals)
        instants = instants._replace(
            samples=2 * instants.samples, samples_per_m=2 * instants.samples_per_m
        )
        for rows in row_blocks(len(points_m), len(time_s)):
            beams = focus(signals, instants, np.c_[points_m[rows], 0 * points_m[rows]], True)
            spectra = passage.block_spectra(beams.signals * carrier, blocks)
            weights = attention(scene.ranges_m(poses, points_m[rows]), least_m[rows]).T
            sums = (weights[:, None] @ squared(spectra))[:, 0]
            if remove_diagonal:  # with the spectrum that the microphones hear
                sums -= np.outer(weights.sum(axis=1) * beams.own_signal_power, shape)
            power[rows] += sums
            total[rows] += weights.sum(axis=1)
    return power.T.clip(min=0) / total * (n_mics / (n_mics - remove_diagonal))


def _twice_as_dense(signals: Complex) -> Complex:
    """The nearest sample then loses under 0.06 dB, even at the edge of a wide band."""
    lower, upper = np.array_split(fft.fft(signals), 2, axis=1)
    return 2 * fft.ifft(np.c_[lower, np.zeros_like(signals), upper], overwrite_x=True)
