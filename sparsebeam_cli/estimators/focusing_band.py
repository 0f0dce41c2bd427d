"""What a band's shared evidence gets wrong, since it gives all sources the same spectrum."""

import numpy as np

from sparsebeam_cli.analysis.offgrid import cell_paths, paths_from, signatures
from sparsebeam_cli.analysis.point_fit import centre_frequency
from sparsebeam_cli.analysis.room_fit import RoomFit, room_fit, room_sources, suits_room_fit
from sparsebeam_cli.datatypes import Mask, Real
from sparsebeam_cli.estimators.focusing_start import Scaled, Start, evidence_start
from sparsebeam_cli.solvers.covariance_fit import NOISE_TERMS
from sparsebeam_cli.solvers.evidence_loop import Band, blocks, posterior
from sparsebeam_cli.solvers.matrices import diagonal

_MOST_TONES = 32
_FAINTEST_TONE, _TONE_AMONG_ECHOES = 0.02, 0.6  # of its bin's power
_STANDS_OUT = 2.5  # from what the model misses in any bin
_MOST_TOPS = 16
# In radians of `signatures`.
_SMEAR = 0.6
_ON_A_CELL = 0.1


def mended(
    given: Scaled, band: Band, start: Start, allowed: Mask, noise: str
) -> tuple[Real, RoomFit | None]:
    """The shared cell powers, (N,), as a start for every bin; and the talkers, if fitted."""
    loudness = given.problem.spectra.channel_power.sum(axis=1)
    # The talkers' fit knows white and diffuse noise only.
    plain = noise in ("auto", "diffuse") and given.problem.background is None and not start.outside
    in_a_room = plain and suits_room_fit(given.problem, loudness)
    faintest = _TONE_AMONG_ECHOES if in_a_room else _FAINTEST_TONE
    powers = start.powers[0] + _tones(given, band, start.powers[0], allowed, noise, faintest)
    if not (in_a_room and powers.any()):
        return powers, None
    gathered, room = _gathered(given, powers, allowed, loudness)
    # Where the cells explain nearly all, and a few talkers much less, the cells are no echoes.
    left = np.mean(start.noise if start.noise.ndim == 2 else diagonal(start.noise)).real
    left_by_talkers = room.fit.levels[:, :NOISE_TERMS].sum(axis=1).mean()
    return powers if 3 * left < min(left_by_talkers, 0.15) else gathered, room


def _tones(
    given: Scaled, band: Band, powers: Real, allowed: Mask, noise: str, faintest: float
) -> Real:
    """Sources in so few bins that the band outvotes them. Those bins are fitted alone."""
    cells = np.flatnonzero(powers) if powers.any() else np.zeros(1, int)
    n_bins, n_channels, _ = given.data.shape
    unexplained, strongest = np.zeros((2, n_bins))
    for block in blocks(band, cells[None]):
        fit = posterior(block, powers[None, cells])
        residual = given.data[block.part] - (block.columns @ fit.rows)[0]
        gram = residual.conj().mT @ residual / n_channels
        unexplained[block.part] = np.einsum("frr->f", gram).real
        strongest[block.part] = np.linalg.norm(gram, axis=(1, 2))
    like_noise = min(2 / n_channels + 2 / given.problem.spectra.n_independent, 0.8)
    least = max(faintest, _STANDS_OUT * np.sort(strongest)[n_bins // 4])
    bins = np.flatnonzero(strongest > np.maximum(np.sqrt(like_noise) * unexplained, least))
    bins = np.sort(bins[np.argsort(-strongest[bins], kind="stable")[:_MOST_TONES]])
    if not len(bins):
        return np.zeros_like(powers)
    own = evidence_start(given, bins[:, None], allowed, noise).powers
    return (own * (own > strongest[bins, None] / 20)).sum(axis=0) / n_bins


def _gathered(given: Scaled, powers: Real, allowed: Mask, loudness: Real) -> tuple[Real, RoomFit]:
    """Echoes smear a talker over the wide beam of a small array. Gather that smear again.

    The talkers are those of the source table's fit, in which each has a spectrum of its own.
    """
    problem = given.problem
    grid, model, centre_hz = problem.grid, problem.model, centre_frequency(problem, loudness)
    cells = np.flatnonzero(powers)
    tops = cells[np.argsort(-powers[cells], kind="stable")[:_MOST_TOPS]]
    room = room_fit(problem, loudness, tops)
    points, shares = room_sources(problem, room)
    distances = np.linalg.norm(grid.points - points[:, None], axis=-1)
    homes = np.where(allowed, distances, np.inf).argmin(axis=1)
    talkers = signatures(paths_from(model, points), centre_hz)
    offsets = signatures(cell_paths(model, np.r_[homes, cells]), centre_hz) - talkers[:, None]
    apart = np.linalg.norm(offsets, axis=-1)
    # On a coarse grid one cell cannot stand for a talker, and the cells around it stay.
    housed, apart = apart.diagonal() < _ON_A_CELL, apart[:, len(homes) :]
    smeared = housed[apart.argmin(axis=0)] & (apart.min(axis=0) < _SMEAR)
    result = powers.copy()
    result[cells[smeared]] = 0
    np.add.at(result, homes[housed], shares[housed])
    return result, room
