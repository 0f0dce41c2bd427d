"""Whether the spectra hold a source at all, or only noise."""

import numpy as np

from sparsebeam_cli.analysis.wavefront import fewest_points, main_wave
from sparsebeam_cli.datatypes import Complex, Index, Real, Spectra
from sparsebeam_cli.physics.noise import diffuse_coherence, diffuse_modes
from sparsebeam_cli.physics.propagation import Paths, phasors
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.matrices import diagonal, in_basis, real_times

_DIFFUSE_TO_WHITE = np.r_[0, np.geomspace(0.03, 3e4, 13)][:, None]
_MOST_BINS, _MOST_ENTRIES = 256, 2**18
_SMALL_ARRAY = 16
# The gain in every bin that a room's reverberation gives by itself, against the microphones.
_UNEVEN_FIELD = (4, 8, 24), (0.45, 1.25, 2.0)
_BY_FEW_BINS = 2.5  # the same for a small array's loudest bins, which may well share one echo
_FEW_BINS, _FEW_LOOKS, _FEW_MODES = 6, 3, 24
_TONE = 0.8  # of a map's power, in three neighbouring bins
_MANY_LOOKS = 16
_UNLIKE_DIFFUSE = 8.0  # by this factor, less must be left of the data than of a diffuse field
_LEAST_DIFFUSE_REST = 0.05  # with less outside its main wave, a diffuse field is one wave too
_ONE_WAVE_NATS = 7.0
# Noise passes this in under 1 % of snapshots. `Points.price` errs on the safe side with each axis.
_PROOF_NATS, _AXIS_NATS = 7.0, 2.0
_SAME_SOURCE = 0.9  # cosine of two columns
_FURTHER_SOURCE = 3.0  # log-likelihood that fitting one more direction gains on noise


def chance_level(mean: float, variance: float, problem: Problem) -> float:
    """What a sum of log-likelihood gains exceeds somewhere on the grid in 1 % of noisy maps."""
    # Bernstein's bound is loose by about as much as neighbouring grid points are alike.
    surprise = min(max(np.log(problem.grid.size) - 0.5, 4.5), 9.0)
    return float(mean + np.sqrt(2 * variance * surprise) + surprise)


def loudest_bins(loudness: Real, count: int) -> Index:
    """At most `count` bins, in ascending order, none of them silent."""
    bins = np.argsort(-loudness, kind="stable")[:count]
    return np.sort(bins[loudness[bins] > 0])


def telling_bins(problem: Problem, most: int) -> int:
    """How many bins to look at first: `most` for 8 microphones, and fewer the more there are."""
    return max(1 + most // 8, min(most, 8 * most // len(problem.model.mics_m)))


def count_above_noise(
    problem: Problem,
    loudness: Real,
    paths: Paths,
    fitted: bool,
    least_bins: int = 6,
    whitener: Complex | Real | None = None,
) -> int:
    """How many of these sources, from the first on, explain more than chance does on noise.

    The noise may be white, different in each channel, diffuse, or what `whitener`, (F, M, M), makes
    white. Most maps are decided by their few loudest bins; the others are consulted before the
    answer is none. Places that are read off a map, and not `fitted`, explain less.
    """
    channels, first = len(problem.model.mics_m), telling_bins(problem, least_bins)
    # To a few microphones, one look at a diffuse field is just like some roughly placed waves.
    glimpse = not fitted and len(loudness) * problem.spectra.n_independent < _FEW_LOOKS
    glimpse &= channels <= _FEW_MODES
    last = max(first + 1, min(_MOST_BINS, _MOST_ENTRIES // channels**2))
    for most in (first, last):
        bins = loudest_bins(loudness, most)
        looks = max(1.0, len(bins) * problem.spectra.bin_worth)
        gains = _likelihood_gains(problem, bins, paths, whitener, not glimpse) * looks
        # In one bin a gain is half a chi-square of one degree, or zero half of the time.
        few = most < min(len(loudness), last) and channels <= _SMALL_ARRAY
        uneven = (_BY_FEW_BINS if few else np.interp(channels, *_UNEVEN_FIELD)) * (looks - 1)
        chance = chance_level(0.25 * looks, 0.32 * looks, problem) + uneven
        # In few snapshots, many sources may be significant together though none is alone.
        further = _FURTHER_SOURCE + 0.25 * looks + uneven
        if (np.cumsum(gains - further) > chance - further).any():
            return 1 + int(np.cumsum(gains - chance).argmax())
        if len(loudness) <= most:
            break
    if count := _count_to_fill(problem, loudest_bins(loudness, first), paths):
        return count
    # The rough places that a small array gives to coherent sources explain too little of them.
    bin = int(loudness.argmax())
    if (
        channels > _SMALL_ARRAY
        or loudness[max(bin - 1, 0) : bin + 2].sum() <= _TONE * loudness.sum()
    ):
        return 0
    spectra = problem.spectra.select(slice(bin, bin + 1))
    if spectra.n_independent < 2:
        return _count_in_one_look(problem, spectra, paths)
    return int(_is_one_wave(problem, spectra))


def shares_left(problem: Problem, frequency_hz: Real, csm: Complex, paths: Paths) -> Real:
    """(2, F, K): what the first 1, 2, ... sources leave of each CSM, and of a diffuse field."""
    model = problem.model
    basis = np.linalg.qr(phasors(frequency_hz, paths)[..., : len(model.mics_m) // 2]).Q
    fields = np.array(
        [csm, diffuse_coherence(model.mics_m, frequency_hz, model.medium.sound_speed_m_s)]
    )
    taken = np.vecdot(basis.mT, (fields @ basis).mT).real.cumsum(axis=-1)
    return (1 - taken / diagonal(fields).real.sum(axis=-1, keepdims=True)).clip(min=1e-6)


def _count_to_fill(problem: Problem, bins: Index, paths: Paths) -> int:
    """How many sources it takes to leave far less than they would of a diffuse field; or 0.

    The likelihood misses that where the little that is left is uneven, as a mismatch is.
    """
    spectra = problem.spectra.select(bins)
    if len(bins) * spectra.bin_worth * spectra.n_independent < _MANY_LOOKS:
        return 0
    left, left_of_diffuse = shares_left(problem, spectra.frequency_hz, spectra.csm, paths)
    ratio = _UNLIKE_DIFFUSE / (1 if len(problem.model.mics_m) <= _SMALL_ARRAY else 2)
    filled = (ratio * left < left_of_diffuse).mean(axis=0) > 0.5
    return int(filled.any() * (1 + filled.argmax()))


def _is_one_wave(problem: Problem, spectra: Spectra) -> bool:
    """Whether the channels of one bin are more coherent than any noise is in its snapshots."""
    factor, channels = spectra.factor[0], len(problem.model.mics_m)
    levels = np.linalg.norm(factor, axis=1, keepdims=True)
    if np.count_nonzero(levels) <= channels / 2:
        return False
    rest = main_wave(factor / np.where(levels > 0, levels, 1))[1][1:].sum()
    rest_of_diffuse = 1 - _modes(problem, spectra)[0][0, -1] / channels
    ratio = max(_UNLIKE_DIFFUSE, np.exp(_ONE_WAVE_NATS / (spectra.n_independent - 1)))
    return bool(rest_of_diffuse > max(_LEAST_DIFFUSE_REST, ratio * rest))


def _count_in_one_look(problem: Problem, spectra: Spectra, paths: Paths) -> int:
    """How many of the sources, at least 1, are among a few points that make up the one snapshot
    of one bin; 0 if noise could be fitted as well.
    """
    wave, (frequency_hz,) = main_wave(spectra.factor[0])[0], spectra.frequency_hz
    everywhere = np.ones(problem.grid.size, bool)
    points = fewest_points(problem, frequency_hz, wave, everywhere, most=1 + len(wave) // 3)
    if points is None:
        return 0
    # The proof is against white noise, and a diffuse field may do better than that.
    values, modes = _modes(problem, spectra)
    measured = abs(modes @ wave) ** 2
    levels = _diffuse_levels(values, measured)
    lead = -np.log(levels).sum() - len(wave) * np.log((measured / levels).sum())
    if points.best_proof - lead < _PROOF_NATS - _AXIS_NATS * min(len(problem.grid.axes), 3):
        return 0
    listed, found = (
        columns / np.linalg.norm(columns, axis=0)
        for columns in (phasors(frequency_hz, paths), points.fields)
    )
    return max(1, int(np.cumprod(abs(listed.conj().T @ found).max(axis=1) > _SAME_SOURCE).sum()))


def _modes(problem: Problem, spectra: Spectra) -> tuple[Real, Real]:
    model = problem.model
    return diffuse_modes(model.mics_m, spectra.frequency_hz, model.medium.sound_speed_m_s)


def _likelihood_gains(
    problem: Problem, bins: Index, paths: Paths, whitener: Complex | Real | None, diffuse: bool
) -> Real:
    """What each further source adds in a mean bin, with the best kind of noise before and after."""
    spectra = problem.spectra.select(bins)
    channels, snapshots = len(problem.model.mics_m), spectra.n_independent
    csm, powers = spectra.csm.astype(complex, copy=False), spectra.channel_power
    transfer = phasors(spectra.frequency_hz, paths)[..., : channels - 1]
    # A few snapshots do not show each channel's own level, but the sources' interference.
    own_levels = powers / powers.sum(axis=1, keepdims=True) + 2 / (channels * snapshots)
    values, modes = _modes(problem, spectra)
    in_modes = in_basis(modes, csm)
    mode_levels = _diffuse_levels(values, diagonal(in_modes).real / powers.sum(axis=1)[:, None])
    # For each kind of noise: the CSM and the sources in a basis where it is diagonal, and that.
    kinds = [(csm, transfer, own_levels), (in_modes, real_times(modes, transfer), mode_levels)]
    if whitener is not None:  # triangular
        scales = abs(diagonal(whitener[bins]))
        turn = whitener[bins] / scales[..., None]
        kinds.append((turn @ csm @ turn.conj().mT, turn @ transfer, scales**-2))
    whitened, seen, levels = map(np.array, zip(*kinds, strict=True))
    whole = (diagonal(whitened).real / levels).sum(axis=2)
    scales = 1 / np.sqrt(levels * whole[..., None])
    whitened *= scales[..., None] * scales[..., None, :]
    gains, unevenness = _nested_gains(whitened, np.linalg.qr(scales[..., None] * seen).Q)
    empty = (np.log(levels).sum(axis=2) + channels * np.log(whole)).mean(axis=1)
    empty[0] += channels / (2 * snapshots + 4)  # what fitting each channel's level gains by chance
    if not diffuse:
        empty[1] = np.inf
    costs = empty[:, None] - np.cumsum(gains, axis=1)
    best = costs.min(axis=0)
    # A dying echo, or a misfit, is as uneven as the noise of fewer snapshots, and counts as that.
    uneven = np.choose(costs.argmin(axis=0), unevenness)
    room = channels - np.arange(1, len(best) + 1)
    worth = (room - uneven + 1e-9) / np.maximum(room * uneven - 1, 1e-12)
    # Echoes are told from sources by a band. In a single bin, all coherent sound is a source.
    least = np.sqrt(snapshots) if len(problem.spectra.frequency_hz) < _FEW_BINS else 1
    return worth.clip(least, snapshots) * (np.append(empty.min(), best[:-1]) - best)


def _nested_gains(csm: Complex, basis: Complex) -> tuple[Real, Real]:
    """For CSMs (..., F, M, M) of unit trace in white noise, and the first 1, 2, ... K columns of
    an orthonormal basis: the log-likelihood that the last column adds to one snapshot, and the
    squared norm of the rest over its squared trace. Both are (..., K), means over F.
    """
    images = csm @ basis
    inner = basis.conj().mT @ images
    along = np.diagonal(inner, axis1=-2, axis2=-1).real
    rest = (1 - np.cumsum(along, axis=-1)).clip(min=1e-12)
    room = csm.shape[-1] - np.arange(1, along.shape[-1] + 1)
    contrast = (along * room / rest).clip(min=1)
    gains = (room + 1) * np.log((room + contrast) / (room + 1)) - np.log(contrast)
    squares = np.vecdot(csm, csm).real.sum(axis=-1, keepdims=True)
    squares = squares - 2 * np.cumsum(np.vecdot(images.mT, images.mT).real, axis=-1)
    squares += np.diagonal((abs(inner) ** 2).cumsum(axis=-2).cumsum(axis=-1), axis1=-2, axis2=-1)
    return gains.mean(axis=-2), (squares / rest**2).clip(0, 1).mean(axis=-2)


def _diffuse_levels(values: Real, measured: Real) -> Real:
    """The mix of white noise and a diffuse field's `values` that is nearest `measured`, (F, M)."""
    variances = 1 + _DIFFUSE_TO_WHITE * values[:, None]
    ratios = measured.clip(min=1e-12)[:, None] / variances
    cost = np.log(variances).sum(axis=2) + values.shape[1] * np.log(ratios.sum(axis=2))
    return variances[np.arange(len(values)), cost.argmin(axis=1)]
