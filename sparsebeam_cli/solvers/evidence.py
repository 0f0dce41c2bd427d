"""The cell powers and the noise that maximise the evidence: sparse Bayesian learning.

Rounds of two steps. A whitened beamformer scans the grid, and its significant peaks join a
working set; Fisher scoring then fits that set and the noise together. No source count is needed.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.evidence_fit import (
    NOISE_FLOOR,
    Fit,
    concentration,
    improve,
    noise_score,
)
from sparsebeam_cli.solvers.evidence_pair import simplified
from sparsebeam_cli.solvers.evidence_scan import SIGNIFICANT, Search, choose, residual_of, scan
from sparsebeam_cli.solvers.matrices import diagonal, squared

Use = Literal["never", "tested", "always"]

_MOST_ROUNDS = 60
_RESHAPING_ROUNDS = 12  # in few snapshots the channels' noise can swing for ever
_STEPS_PER_ROUND = 2
# Gains of log-evidence that are not worth another step or round.
_STEP_NATS = 0.05
_ROUND_NATS = 0.3
# Nor is this share of the misfit: a grid cannot fit sources between its points any better.
_ROUND_MISFIT = 0.05
_LARGEST_MISFIT = 10.0
# Of the noise in one step, as the cost is far from quadratic in it. Any M cells fit a coherent
# field exactly, so on a small array the noise falls slowly, and the true cells can win first.
_LEAST_KEPT, _LEAST_KEPT_IF_COHERENT = 0.01, 0.5
_FEW_CHANNELS, _COHERENT = 16, 0.95
_QUIETEST_CHANNEL = 0.03  # of the median channel's noise; twin channels would else claim none
_MOST_LEVERAGE = 2.5
_LEAST_RESHAPING = 0.15  # rms change of the channels' log noise


class NoiseModel(NamedTuple):
    """What may be added to white noise. Arrays are (F, M, M)."""

    per_channel: Use = "never"
    correlated: Use = "never"
    field: Real | None = None  # the shape of the correlated noise
    known: Complex | None = None  # noise that is not fitted


class Evidence(NamedTuple):
    powers: Real  # (G, N)
    variances: Real  # (G, B, M), the uncorrelated noise
    field_level: Real  # (G, B)
    rounds: Index  # (G,)
    converged: Mask  # (G,)


def maximise(
    data: Complex,
    bins: Index,
    search: Search,
    noise: NoiseModel,
    n_snapshots: float,
    hints: Mask | None = None,
) -> Evidence:
    """Fit G groups side by side; the B bins in a row of `bins` share their cell powers.

    G or B is 1. `data` is Y, (F, M, R), of unit mean channel power. `hints`, (G, N), marks cells
    that are worth trying at once.
    """
    n_groups, n_channels = len(bins), data.shape[1]
    fit, groups = _noise_alone(data, bins, noise), np.arange(n_groups)
    result = Evidence(
        np.zeros((n_groups, len(search.allowed))),
        fit.variances,
        np.zeros(bins.shape),
        np.zeros(n_groups, int),
        np.zeros(n_groups, bool),
    )
    settled, ceiling = np.zeros(n_groups, bool), _most_own_noise(fit.data)
    for round_ in range(1, _MOST_ROUNDS + 1):
        residual = residual_of(fit)
        changed = np.zeros(len(groups), bool)
        if noise.per_channel != "never" and round_ <= _RESHAPING_ROUNDS:
            changed = _reshape_channels(
                fit, ceiling[groups], residual.misfit, n_snapshots, noise.per_channel
            )
        if changed.any():
            residual = residual_of(fit)
        worth = _worth(residual.misfit, n_channels, n_snapshots)
        # The cells go first, since at low frequency a diffuse field looks much like one source.
        if noise.correlated == "tested" and round_ > 1:
            changed |= _admit_field(fit, worth)
        ratio, margin = scan(residual, bins[groups], search, n_snapshots)
        kept, new = choose(fit, ratio, margin, search.edges)
        if hints is not None and round_ == 1:
            new |= hints & search.allowed
        dropped = np.count_nonzero((fit.powers > 0) & ~kept, axis=1) > 0
        idle = settled & ~changed & ~dropped & ~new.any(axis=1)
        before = fit.cost.copy()
        _regroup(fit, kept, new, bins[groups], search)
        _evaluate(fit, dropped)
        nat = np.sqrt(bins.shape[1]) / worth
        settled = improve(fit, np.where(idle, np.inf, _STEP_NATS * nat), _STEPS_PER_ROUND)
        excess = (residual.misfit - n_channels**2 / n_snapshots).mean(axis=1)
        excess = bins.shape[1] * excess.clip(0, _LARGEST_MISFIT)
        enough = _ROUND_NATS * nat + _ROUND_MISFIT * excess
        done = ~changed & (before - fit.cost < enough) & (round_ > 1)
        result.rounds[groups], result.converged[groups] = round_, done
        for row in np.flatnonzero(done | (round_ == _MOST_ROUNDS)).tolist():
            _record(result, groups[row], fit, row, bins, search, n_snapshots)
        if done.all():
            break
        groups, fit, settled = groups[~done], fit.take(np.flatnonzero(~done)), settled[~done]
    return result


def packed(members: Mask) -> tuple[Index, Mask]:
    """The positions of each row's True entries, padded to one length, and which are no padding."""
    counts = members.sum(axis=1)
    real = np.arange(max(1, counts.max())) < counts[:, None]
    positions = np.zeros(real.shape, int)
    positions[real] = np.nonzero(members)[1]
    return positions, real


def _noise_alone(data: Complex, bins: Index, noise: NoiseModel) -> Fit:
    shape, n_channels = bins.shape, data.shape[1]
    identity: Any = np.zeros((*shape, n_channels, n_channels), complex) + np.eye(n_channels)
    least_kept = np.full(len(bins), _LEAST_KEPT)
    if shape[1] == 1 and n_channels <= _FEW_CHANNELS:
        least_kept[concentration(data[bins[:, 0]]) > _COHERENT] = _LEAST_KEPT_IF_COHERENT
    fit = Fit(
        data=data[bins],
        known=None if noise.known is None else noise.known[bins],
        field=None if noise.field is None else noise.field[bins],
        field_on=np.full(len(bins), noise.correlated == "always"),
        channels=np.ones((*shape, n_channels)),
        levels=np.zeros((*shape, 2)) + np.array([1.0, 0.0]),
        least_kept=least_kept,
        cells=np.empty((len(bins), 0), int),
        real_cell=np.empty((len(bins), 0), bool),
        columns=np.empty((*shape, n_channels, 0), complex),
        powers=np.empty((len(bins), 0)),
        root=identity,
        inverse=identity.copy(),
        focused=data[bins],
        cost=np.full(len(bins), float(shape[1] * n_channels)),
    )
    if fit.known is not None:
        fit.levels[..., 0] = np.maximum(1 - diagonal(fit.known).real.mean(axis=-1), 0.01)
        fit.evaluate()
    return fit


def _evaluate(fit: Fit, chosen: Mask) -> None:
    if chosen.any():
        groups = np.flatnonzero(chosen)
        part = fit.take(groups)
        part.evaluate()
        fit.put(groups, part)


def _worth(misfit: Real, n_channels: int, n_snapshots: float) -> Real:
    """A model that misses scatters like a true one that is fitted to this many snapshots."""
    return np.maximum(n_channels**2 / misfit.mean(axis=1).clip(min=n_channels**2 / n_snapshots), 1)


def _most_own_noise(data: Complex) -> Real:
    """Twice each channel's power that the most coherent other channel does not share."""
    csm = data @ data.conj().mT
    power = diagonal(csm).real + NOISE_FLOOR
    shared = squared(csm) / power[..., None, :]
    diagonal(shared)[...] = 0
    return 2 * (power - shared.max(axis=-1)).clip(min=0)


def _reshape_channels(fit: Fit, ceiling: Real, misfit: Real, n_snapshots: float, use: Use) -> Mask:
    """Let the channels' noise differ as far as sampling cannot explain it; which groups changed."""
    expected = diagonal(fit.inverse).real
    # Where sources or a field share a channel's output, its own noise must move all the more.
    leverage = expected / np.vecdot(squared(fit.inverse), fit.variances[..., None, :])
    leverage = np.minimum(leverage, _MOST_LEVERAGE)
    ratio = np.vecdot(fit.focused, fit.focused).real / expected
    worth = _worth(misfit - np.vecdot(ratio - 1, ratio - 1), ratio.shape[-1], n_snapshots)
    # The ceiling keeps a narrow beam, which meets few microphones, from passing for their noise.
    logs = np.log(np.minimum(fit.variances * ratio**leverage, ceiling) + NOISE_FLOOR)
    freedom = logs.shape[-1] - 1
    median = np.sort(logs)[..., (freedom + 1) // 2, None]
    logs = np.maximum(logs, median + np.log(_QUIETEST_CHANNEL))
    typical = logs.mean(axis=-1, keepdims=True)
    logs -= typical
    chance = (1 / worth + 0.65 / worth**2)[:, None, None]  # the variance of a sample power's log
    chance = chance * leverage.mean(axis=-1, keepdims=True)
    if use == "tested":
        chance = chance * (1 + SIGNIFICANT * np.sqrt(2 / freedom))
    logs *= 1 - chance / np.maximum(np.vecdot(logs, logs)[..., None] / freedom, chance)
    moved = np.mean((logs - np.log(fit.channels)) ** 2, axis=(1, 2))
    changed = moved > np.maximum(_LEAST_RESHAPING**2, 1 / worth)
    fit.channels[changed] = np.exp(logs[changed])
    fit.levels[changed, :, :1] = np.sqrt(fit.levels[..., :1] * np.exp(typical))[changed]
    _evaluate(fit, changed)
    return changed


def _admit_field(fit: Fit, worth: Real) -> Mask:
    """Switch the correlated noise on where the residual calls for it; those groups."""
    if fit.field_on.all():
        return ~fit.field_on
    slope, information = noise_score(fit, with_field=True)
    like_white = information[..., 0, 1] / information[..., 0, 0]
    distinct = information[..., 1, 1] - like_white * information[..., 0, 1]
    scores = (slope[..., 1] - like_white * slope[..., 0]) / np.sqrt(distinct)
    score = scores.sum(axis=1) * np.sqrt(worth / scores.shape[1])
    admitted = ~fit.field_on & (score > SIGNIFICANT)
    fit.field_on |= admitted
    return admitted


def _regroup(fit: Fit, kept: Mask, new: Mask, bins: Index, search: Search) -> None:
    powers = np.zeros(new.shape)
    powers[np.nonzero(kept)[0], fit.cells[kept]] = fit.powers[kept]
    fit.cells, fit.real_cell = packed(new | (powers > 0))
    fit.powers = np.take_along_axis(powers, fit.cells, axis=1) * fit.real_cell
    fit.columns = search.columns.chosen(bins, fit.cells)


def _record(
    result: Evidence, group: int, fit: Fit, row: int, bins: Index, search: Search, snapshots: float
) -> None:
    cells, powers = fit.cells[row], fit.powers[row]
    if bins.shape[1] == 1:
        cells, powers = simplified(fit, row, bins[group], search, snapshots)
    np.add.at(result.powers[group], cells, powers)
    result.variances[group] = fit.levels[row, :, :1] * fit.channels[row]
    result.field_level[group] = fit.levels[row, :, 1]
