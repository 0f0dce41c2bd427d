"""Bands that few microphones hear from coherent sources, such as loudspeakers with one signal.

The fit for rooms takes its sources to be incoherent, and misplaces or misses these.
"""

import numpy as np

from sparsebeam_cli.analysis.detection import loudest_bins, shares_left
from sparsebeam_cli.analysis.point_fit import PointFit
from sparsebeam_cli.analysis.room_fit import LEAST_SNAPSHOTS, RoomFit
from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.physics.propagation import Paths
from sparsebeam_cli.problem import Problem

_LOUD_BINS = 8
_SURPLUS = 0.02  # of the power
_SECOND_WAVE = 4.0
_UNLIKE_ECHOES = 15.0  # measured rooms give up to 11, and coherent sources mostly over 50


def may_be_coherent(problem: Problem, loudness: Real, room: RoomFit) -> bool:
    """Whether the loud bins hold one wavefront, where the fit has needed several."""
    if problem.spectra.n_independent < LEAST_SNAPSHOTS:
        return False
    loud = loudest_bins(loudness[room.bins], _LOUD_BINS)
    measured, fitted = (
        values / values.sum(axis=1, keepdims=True) for values in room.fit.eigenvalues(loud)
    )
    surplus = measured[:, -1] - fitted[:, -1] - _SECOND_WAVE * measured[:, -2]
    return bool(np.average(surplus, weights=loudness[room.bins[loud]]) > _SURPLUS)


def is_coherent(points: PointFit) -> bool:
    """Whether the further points explain far more of what the loudest leaves than of echoes."""
    spectra, (delay_s, gain) = points.data.spectra, points.paths
    order = np.argsort(-(abs(points.fit.amplitudes) ** 2).sum(axis=(0, 2)))
    paths = Paths(delay_s[:, order], gain[:, order])
    waves = np.linalg.eigh(spectra.csm).eigenvectors[..., -1:]
    shares = shares_left(points.problem, spectra.frequency_hz, waves @ waves.conj().mT, paths)
    left, of_echoes = spectra.channel_power.sum(axis=1) @ shares
    return bool(_UNLIKE_ECHOES * left[-1] * of_echoes[0] < left[0] * of_echoes[-1])
