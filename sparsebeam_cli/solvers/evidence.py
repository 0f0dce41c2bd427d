"""The cell powers and the noise that maximise the evidence: sparse Bayesian learning.

Rounds of two steps. A whitened beamformer scans the grid, and its significant peaks join a
working set; Fisher scoring then fits that set and the noise together. No source count is needed.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.evidence_fit import (
    NOISE_FLOOR,
    Fit,
    Mask,
    diagonal,
    field_score,
    improve,
    squared,
)

Use = Literal["never", "tested", "always"]

_SCAN_ENTRIES = 250_000  # of the transfer matrix at a time, so that the scan stays in the cache
_MOST_ROUNDS = 40
_STEPS_PER_ROUND = 2
_SIGNIFICANT = 3.0  # standard deviations
_FIRST_PEAKS = 8
_STEP_NATS = 0.05
_ROUND_NATS = 0.3
_QUIETEST_CHANNEL = 0.03  # of the median channel's noise; twin channels would else claim none


class Columns(Protocol):
    """The transfer matrices of F bins, too large to be held at once."""

    @property
    def norms(self) -> Real:
        """(N,), the same in every bin."""

    def whole(self, bins: Index) -> Complex:
        """(len(bins), M, N), in single precision."""

    def chosen(self, bins: Index, cells: Index) -> Complex:
        """(G, B, M, K) for bins (G, B) and cells (G, K)."""


class NoiseModel(NamedTuple):
    """What may be added to white noise. Arrays are (F, M, M)."""

    per_channel: Use = "never"
    correlated: Use = "never"
    field: Real | None = None
    known: Complex | None = None


class Evidence(NamedTuple):
    cells: list[Index]  # for each group
    powers: list[Real]
    variances: Real  # (G, B, M), uncorrelated noise
    field_level: Real  # (G, B)
    rounds: Index  # (G,)
    converged: Mask  # (G,)


def maximise(
    data: Complex,
    bins: Index,
    columns: Columns,
    edges: Index,
    allowed: Mask,
    noise: NoiseModel,
    n_snapshots: float,
    hints: Mask | None = None,
) -> Evidence:
    """Fit G groups side by side; the B bins of a row of `bins` share their cell powers.

    `data` is Y, (F, M, R), of unit mean channel power. `edges` joins neighbouring cells, and only
    `allowed` ones, (N,), are used. `hints`, (G, N), marks cells that are worth trying first.
    """
    n_groups = len(bins)
    fit = _noise_alone(data, bins, noise)
    result = Evidence(
        [np.empty(0, int)] * n_groups,
        [np.empty(0)] * n_groups,
        fit.variances,
        np.zeros(bins.shape),
        np.zeros(n_groups, int),
        np.zeros(n_groups, bool),
    )
    groups = np.arange(n_groups)
    settled, stalled = np.zeros((2, n_groups), bool)
    for round_ in range(_MOST_ROUNDS + 1):
        whitener, white_data, misfit = _whitened(fit)
        # A model that misses scatters like one fitted to fewer snapshots.
        worth = np.clip(data.shape[1] ** 2 / (misfit.mean(axis=1) + 1e-12), 1, n_snapshots)
        changed = np.zeros(len(groups), bool)
        if noise.per_channel != "never":
            changed = _reshape_channels(fit, worth, noise.per_channel)
            if changed.any():
                whitener, white_data, misfit = _whitened(fit)
        if noise.correlated == "tested" and round_:
            changed |= _admit_field(fit, worth)
        ratio, margin = _scan(whitener, white_data, misfit, bins[groups], columns, n_snapshots)
        ratio[:, ~allowed] = 0
        kept, new = _choose(fit, ratio, margin, edges)
        if hints is not None and not round_:
            new |= hints & allowed
        dropped = (fit.powers > 0).sum(axis=1) > kept.sum(axis=1)
        done = stalled | (settled & ~changed & ~new.any(axis=1) & ~dropped)
        for row in np.flatnonzero(done | (round_ == _MOST_ROUNDS)):
            _record(result, groups[row], fit, row, kept[row], round_, done[row])
        if done.all() or round_ == _MOST_ROUNDS:
            break
        if done.any():
            going = ~done
            groups, fit, kept, new = groups[going], fit.take(going), kept[going], new[going]
            worth, changed, dropped = worth[going], changed[going], dropped[going]
        before = fit.cost.copy()
        _regroup(fit, kept, new, bins[groups], columns)
        if dropped.any():
            _evaluate(fit, dropped)
        nat = np.sqrt(bins.shape[1]) / worth
        settled, _ = improve(fit, _STEP_NATS * nat, _STEPS_PER_ROUND)
        stalled = ~changed & (before - fit.cost < _ROUND_NATS * nat) & (round_ > 0)
    return result


def _noise_alone(data: Complex, bins: Index, noise: NoiseModel) -> Fit:
    shape, n_channels = bins.shape, data.shape[1]
    identity = np.zeros((*shape, n_channels, n_channels), complex) + np.eye(n_channels)
    fit = Fit(
        data=data[bins],
        known=None if noise.known is None else noise.known[bins],
        field=None if noise.field is None else noise.field[bins],
        field_on=np.full(len(bins), noise.correlated == "always"),
        channels=np.ones((*shape, n_channels)),
        levels=np.zeros((*shape, 2)) + np.array([1.0, 0.0]),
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
    if chosen.all():
        fit.evaluate()
    else:
        part = fit.take(chosen)
        part.evaluate()
        fit.put(np.flatnonzero(chosen), part)


def _whitened(fit: Fit) -> tuple[Complex, Complex, Real]:
    """W with W C W^H = I; W Y; and |W S W^H - I|^2, which is M^2 / L for a true model."""
    adjoint = fit.root.conj().mT
    white_data = adjoint @ fit.focused
    gram = white_data.conj().mT @ white_data
    misfit = np.vecdot(gram, gram).real.sum(axis=-1) - 2 * diagonal(gram).real.sum(axis=-1)
    return adjoint @ fit.inverse, white_data, misfit + adjoint.shape[-1]


def _reshape_channels(fit: Fit, worth: Real, use: Use) -> Mask:
    """Let the channels' noise differ as far as sampling cannot explain it; which groups changed."""
    ratio = np.vecdot(fit.focused, fit.focused).real / diagonal(fit.inverse).real
    logs = np.log(fit.channels * ratio + NOISE_FLOOR)
    logs = np.maximum(logs, np.median(logs, axis=-1, keepdims=True) + np.log(_QUIETEST_CHANNEL))
    logs -= logs.mean(axis=-1, keepdims=True)
    chance = (1 / worth + 0.65 / worth**2)[:, None, None]  # the variance of a sample power's log
    if use == "tested":
        chance = chance * (1 + _SIGNIFICANT * np.sqrt(2 / (logs.shape[-1] - 1)))
    spread = np.vecdot(logs, logs)[..., None] / (logs.shape[-1] - 1)
    logs *= 1 - chance / np.maximum(spread, chance)
    moved = np.mean((logs - np.log(fit.channels)) ** 2, axis=(1, 2))
    changed = moved > np.maximum(0.15**2, 1 / worth)
    if changed.any():
        fit.channels[changed] = np.exp(logs[changed])
        _evaluate(fit, changed)
    return changed


def _admit_field(fit: Fit, worth: Real) -> Mask:
    """Switch the correlated noise on where the residual calls for it; those groups."""
    if fit.field_on.all():
        return ~fit.field_on
    slope, information, _ = field_score(fit)
    score = (slope / np.sqrt(information)).sum(axis=1) * np.sqrt(worth / slope.shape[1])
    admitted = ~fit.field_on & (score > _SIGNIFICANT)
    fit.field_on |= admitted
    return admitted


def _scan(
    whitener: Complex,
    white_data: Complex,
    misfit: Real,
    bins: Index,
    columns: Columns,
    n_snapshots: float,
) -> tuple[Real, Real]:
    """Each cell's measured over its expected output, and the excess that counts; both (G, N).

    The evidence gains from a cell whose ratio is above 1.
    """
    n_groups, n_bins, n_channels, _ = whitener.shape
    filters = np.concatenate([whitener, white_data.conj().mT @ whitener], axis=-2)
    filters = filters.reshape(bins.size, -1, n_channels).astype(np.complex64)
    sums = np.zeros((3, n_groups, len(columns.norms)))
    strongest = np.empty(bins.size)
    for part in _parts(bins.size, n_channels * len(columns.norms)):
        outputs = (filters[part] @ columns.whole(bins.ravel()[part])).view(np.float32)
        expected, measured = _energy(outputs[:, :n_channels]), _energy(outputs[:, n_channels:])
        strongest[part] = (measured / expected).max(axis=1)
        if n_bins == 1:
            sums[0, part], sums[1, part] = expected, measured
        else:
            sums[:, 0] += [expected.sum(0), measured.sum(0), (expected.astype(float) ** 2).sum(0)]
    expected, measured, squares = sums
    useful_bins = 1.0 if n_bins == 1 else expected**2 / squares
    looks = n_snapshots * useful_bins
    chance = _SIGNIFICANT / np.sqrt(looks) + _SIGNIFICANT / looks
    unmodelled = misfit - n_channels**2 / n_snapshots - (strongest.reshape(bins.shape) - 1) ** 2
    scatter = unmodelled.clip(min=0).mean(axis=1, keepdims=True) / useful_bins
    margin = np.minimum(chance + np.minimum(2 * np.sqrt(scatter) / n_channels, 1), n_channels / 4)
    # A cell beside a source only moves that source, which needs less proof than a new one.
    openness = expected / columns.norms**2
    return measured / expected, margin * openness / openness.max(axis=1, keepdims=True)


def _parts(count: int, entries_each: int) -> Iterator[slice]:
    step = max(1, _SCAN_ENTRIES // entries_each)
    return (slice(start, start + step) for start in range(0, count, step))


def _energy(parts: Real) -> Real:
    """The squared norm of each complex column that is stored as real and imaginary parts."""
    both = np.einsum("bmn,bmn->bn", parts, parts)
    return both[:, ::2] + both[:, 1::2]


def _choose(fit: Fit, ratio: Real, margin: Real, edges: Index) -> tuple[Mask, Mask]:
    """Which cells stay, (G, K), and which join them, (G, N)."""
    rows = np.arange(len(ratio))[:, None]
    seen = np.vecdot(fit.columns, fit.inverse @ fit.columns, axis=-2).real.mean(axis=1) * fit.powers
    kept = seen > (1 - seen) * margin[rows, fit.cells] / 2  # the cell's own signal-to-noise ratio
    first, second = edges.T
    new = ratio > 1 + margin
    wanted = new.copy()
    new[rows, np.where(ratio[:, first] < ratio[:, second], first, second)] = False
    new[rows, fit.cells] &= ~(fit.powers > 0)
    room = _FIRST_PEAKS + kept.sum(axis=1) // 2
    for row in np.flatnonzero(new.sum(axis=1) > room):
        peaks = np.flatnonzero(new[row])
        new[row, peaks[np.argsort(-ratio[row, peaks], kind="stable")[room[row] :]]] = False
    return kept, new


def _regroup(fit: Fit, kept: Mask, new: Mask, bins: Index, columns: Columns) -> None:
    powers = np.zeros(new.shape)
    powers[np.nonzero(kept)[0], fit.cells[kept]] = fit.powers[kept]
    fit.cells, fit.real_cell = packed(new | (powers > 0))
    fit.powers = np.take_along_axis(powers, fit.cells, axis=1) * fit.real_cell
    fit.columns = columns.chosen(bins, fit.cells)


def packed(members: Mask) -> tuple[Index, Mask]:
    """The positions of each row's True entries, padded to one length, and which are no padding."""
    counts = members.sum(axis=1)
    real = np.arange(max(1, counts.max())) < counts[:, None]
    positions = np.zeros(real.shape, int)
    positions[real] = np.nonzero(members)[1]
    return positions, real


def _record(
    result: Evidence, group: int, fit: Fit, row: int, kept: Mask, rounds: int, converged: bool
) -> None:
    result.cells[group], result.powers[group] = fit.cells[row, kept], fit.powers[row, kept]
    result.variances[group] = fit.levels[row, :, :1] * fit.channels[row]
    result.field_level[group] = fit.levels[row, :, 1]
    result.rounds[group], result.converged[group] = rounds, converged
