"""Which cells of the grid would raise the evidence: the peaks of a whitened beamformer."""

from typing import NamedTuple, Protocol

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.evidence_fit import Fit
from sparsebeam_cli.solvers.matrices import column_products, diagonal

SIGNIFICANT = 3.0  # standard deviations

_SCAN_ENTRIES = 120_000  # of the transfer matrix at a time, so that the scan stays in the cache
_FIRST_MARGIN = 1.5
_FIRST_PEAKS = 8
_SAMPLES = 16


class Columns(Protocol):
    """The transfer matrices of F bins, too large to be held at once."""

    @property
    def norms(self) -> Real:
        """(N,), the same in every bin."""

    def whole(self, bins: Index) -> Complex:
        """(len(bins), M, N), in single precision."""

    def chosen(self, bins: Index, cells: Index) -> Complex:
        """(G, B, M, K) for bins (G, B) and cells (G, K)."""


class Search(NamedTuple):
    """Where sources are sought."""

    columns: Columns
    edges: Index  # (E, 2), neighbouring cells
    allowed: Mask  # (N,)


class Residual(NamedTuple):
    whitener: Complex  # (G, B, M, M), W with W C W^H = I
    data: Complex  # (G, B, M, R), W Y
    misfit: Real  # (G, B), |W S W^H - I|^2, which is M^2 / L if the model is right
    noise_power: Real  # (G, B), that which is fitted, in a mean channel


def residual_of(fit: Fit) -> Residual:
    adjoint = fit.root.conj().mT
    data = adjoint @ fit.focused
    gram = data.conj().mT @ data
    misfit = np.vecdot(gram, gram).real.sum(axis=-1) - 2 * diagonal(gram).real.sum(axis=-1)
    noise_power = fit.variances.mean(axis=-1) + fit.levels[..., 1]
    return Residual(adjoint @ fit.inverse, data, misfit + adjoint.shape[-1], noise_power)


def scan(residual: Residual, bins: Index, search: Search, n_snapshots: float) -> tuple[Real, Real]:
    """Each cell's measured over its expected output, and the excess that counts; both (G, N).

    The evidence gains from any cell whose ratio is above 1, but so it does by chance.
    """
    n_channels = residual.whitener.shape[-1]
    expected, measured, useful_bins, strongest = _outputs(residual, bins, search.columns)
    looks = n_snapshots * useful_bins
    chance = SIGNIFICANT / np.sqrt(looks) + SIGNIFICANT / looks
    # What no cell can explain, such as microphone mismatch, scatters the ratio as well.
    unmodelled = residual.misfit - n_channels**2 / n_snapshots - (strongest - 1) ** 2
    scatter = unmodelled.clip(min=0).mean(axis=1, keepdims=True) / useful_bins
    # Each of k equal sources has the ratio M / k at first. They must not hide one another, so
    # little is asked for while most of the sound counts as noise.
    most = np.minimum(_FIRST_MARGIN / residual.noise_power.mean(axis=1)[:, None], n_channels / 4)
    margin = np.minimum(chance + np.minimum(2 * np.sqrt(scatter) / n_channels, 1), most)
    # A cell beside a source only moves that source, which needs less proof than a new one.
    openness = expected / search.columns.norms**2
    openness /= openness.max(axis=1, keepdims=True)
    return measured / expected * search.allowed, margin * openness


def _outputs(
    residual: Residual, bins: Index, columns: Columns
) -> tuple[Real, Real, Real | float, Real]:
    """a^H C^-1 a and a^H C^-1 S C^-1 a summed over each group's bins, the number of bins that
    count in those sums, all (G, N), and each bin's highest ratio.
    """
    n_channels, n_cells = residual.whitener.shape[-1], len(columns.norms)
    filters = residual.data.conj().mT @ residual.whitener
    rank = filters.shape[-2]
    is_white = (residual.whitener == np.eye(n_channels)).all()  # so every fit begins
    if not is_white:
        filters = np.concatenate([filters, residual.whitener], axis=-2)
    filters = filters.reshape(bins.size, -1, n_channels).astype(np.complex64)
    sums = np.zeros((3, len(bins), n_cells))
    strongest = np.empty(bins.size)
    step = min(bins.size, max(1, _SCAN_ENTRIES // (n_channels * n_cells)))
    buffer = np.empty((step, filters.shape[1], n_cells), np.complex64)
    for start in range(0, bins.size, step):
        part = slice(start, start + step)
        transfer = columns.whole(bins.ravel()[part])
        outputs = np.matmul(filters[part], transfer, out=buffer[: len(transfer)])
        measured = column_products(outputs[:, :rank], outputs[:, :rank])
        expected = np.broadcast_to(columns.norms**2, measured.shape)
        if not is_white:
            expected = column_products(outputs[:, rank:], outputs[:, rank:])
        strongest[part] = (measured / expected).max(axis=1)
        if bins.shape[1] == 1:
            sums[0, part], sums[1, part] = expected, measured
        else:
            terms = (expected, measured, expected**2)
            sums[:, 0] += [term.sum(axis=0, dtype=float) for term in terms]
    useful_bins = 1.0 if bins.shape[1] == 1 else sums[0] ** 2 / sums[2]
    return sums[0], sums[1], useful_bins, strongest.reshape(bins.shape)


def choose(fit: Fit, ratio: Real, margin: Real, edges: Index) -> tuple[Mask, Mask]:
    """Which of the fit's cells stay, (G, K), and which cells join them, (G, N)."""
    rows = np.arange(len(ratio))[:, None]
    seen = np.vecdot(fit.columns.mT, (fit.inverse @ fit.columns).mT).real.mean(axis=1) * fit.powers
    kept = seen > (1 - seen) * margin[rows, fit.cells] / 2  # the cell's own signal-to-noise ratio
    wanted = ratio > 1 + margin
    wanted[rows, fit.cells] &= fit.powers == 0
    peaks = wanted & local_peaks(ratio, edges)
    room = _FIRST_PEAKS + kept.sum(axis=1) // 2
    for row in np.flatnonzero(peaks.sum(axis=1) > room):
        cells = np.flatnonzero(peaks[row])
        peaks[row, cells[np.argsort(-ratio[row, cells], kind="stable")[room[row] :]]] = False
    support = np.zeros_like(wanted)
    support[np.nonzero(kept)[0], fit.cells[kept]] = True
    peaks |= with_neighbours(support, edges) & wanted
    # A broad hill may hide several sources. Samples of its slopes save rounds in finding them.
    mass = np.cumsum(wanted * (ratio - 1) ** 2, axis=1)
    marks = np.rint(mass * (min(_SAMPLES, fit.data.shape[2]) / (mass[:, -1:] + 1e-100)))
    return kept, peaks | (np.diff(marks, axis=1, prepend=0) > 0)


def local_peaks(values: Real, edges: Index) -> Mask:
    """The cells, (G, N), that are higher than those next to them."""
    peaks, (first, second) = np.ones(values.shape, bool), edges.T
    lower = np.where(values[:, first] < values[:, second], first, second)
    peaks[np.arange(len(values))[:, None], lower] = False
    return peaks


def with_neighbours(members: Mask, edges: Index) -> Mask:
    """These cells, (G, N), and those next to them."""
    grown = members.copy()
    rows, touched = np.nonzero(members[:, edges[:, 0]] | members[:, edges[:, 1]])
    grown[rows[:, None], edges[touched]] = True
    return grown
