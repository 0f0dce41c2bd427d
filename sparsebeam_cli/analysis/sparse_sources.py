"""The rows of a sparse map: its broad hills as they are, and its narrow ones refitted as points."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.analysis.clusters import hills
from sparsebeam_cli.analysis.detection import count_above_noise
from sparsebeam_cli.analysis.levels import group_power
from sparsebeam_cli.analysis.offgrid import Charts, cell_paths, places_of, separations, signatures
from sparsebeam_cli.analysis.point_fit import PointFit, centre_frequency, most_points
from sparsebeam_cli.analysis.point_groups import fitted_rows
from sparsebeam_cli.analysis.room_fit import room_rows, suits_room_fit
from sparsebeam_cli.analysis.rows import extended_row, moments
from sparsebeam_cli.analysis.whitened import Whitened
from sparsebeam_cli.datatypes import Complex, Estimate, Index, Real, Source
from sparsebeam_cli.physics.propagation import Paths
from sparsebeam_cli.problem import Problem

_RANGE = 10 ** (-27 / 10)  # microphones and their positions are seldom known well enough for more
_FAINTEST_CELL = _RANGE / 8
_SHALLOW = 0.12  # along a line, a source that two cells share has a quarter of its power in each
_MOST_POINTS = 32
_BROAD = 0.45  # rms radius, in radians of `signatures`: a strip about as long as the beam is wide
_BROAD_CELLS, _LONG_CELLS = 4.5, 7
_COVERED = 1.3
_SAME_SEED = 0.15


def sparse_sources(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, power: Real
) -> list[Source]:
    loudness = weights * problem.spectra.channel_power.sum(axis=1)
    groups = hills(problem.grid, power, _FAINTEST_CELL * power.max(), _SHALLOW)
    masses = np.array([power[cells].sum() for cells in groups])
    count = min(np.count_nonzero(masses > _RANGE / 2 * masses.max()), 4 * _MOST_POINTS)
    groups = [groups[index] for index in np.argsort(-masses)[:count]]
    if suits_room_fit(problem, loudness):
        tops = np.array([cells[0] for cells in groups[:_MOST_POINTS]])
        rows, paths = room_rows(problem, weights, loudness, tops)
    else:
        rows, paths = _blocks_and_points(problem, estimates, weights, power, groups)
    if not rows or not count_above_noise(problem, loudness, paths):
        return []
    least = _RANGE * max(row.power for row in rows)
    return [row for row in rows if row.power > least]


def _blocks_and_points(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, power: Real, groups: list[Index]
) -> tuple[list[Source], Paths]:
    """The rows, and paths from places that take in all of their sound."""
    grid, model = problem.grid, problem.model
    loudness = weights * problem.spectra.channel_power.sum(axis=1)
    centre_hz = centre_frequency(problem, loudness)
    blocks: list[Index] = []
    spots: list[Index] = []
    for cells in groups:
        (blocks if _is_broad(problem, power, cells, centre_hz) else spots).append(cells)
    rows, tested = [], []
    if blocks:
        levels = weights @ group_power(problem, estimates, blocks)
        for cells, level in zip(blocks, levels, strict=True):
            rows.append(extended_row(grid, places_of(grid, cells), power[cells], level))
        tested.append(cell_paths(model, _cover(problem, np.concatenate(blocks), power, centre_hz)))
    if spots:
        charts, offsets = _seeds(problem, power, spots, centre_hz)
        data = Whitened.by(_noise(problem, estimates, power, blocks), problem.spectra)
        fit = PointFit(problem, data, loudness, charts, offsets)
        rows += fitted_rows(fit, weights)
        tested.append(fit.paths)
    return rows, Paths(*(np.concatenate(parts, axis=1) for parts in zip(*tested, strict=True)))


def _is_broad(problem: Problem, power: Real, cells: Index, centre_hz: float) -> bool:
    """Whether a hill is wider than the beam, and than one or two points between cells make it."""
    if len(cells) < _BROAD_CELLS:
        return False
    cells = cells[power[cells] > _SHALLOW * power[cells[0]]]
    shares = power[cells] / power[cells].sum()
    count, axes = 1 / (shares @ shares), len(problem.grid.axes)
    if count < _BROAD_CELLS:
        return False
    if count < axes * _BROAD_CELLS:
        length = np.ptp(np.unravel_index(cells, problem.grid.shape), axis=1).max() + 1
        if length < _LONG_CELLS:
            return False
    signature = signatures(cell_paths(problem.model, cells), centre_hz)
    offsets = signature - shares @ signature
    return bool(shares @ np.vecdot(offsets, offsets) > _BROAD**2)


def _cover(problem: Problem, cells: Index, power: Real, centre_hz: float) -> Index:
    """A few of the cells, the strongest first, whose beams together take in all of them."""
    cells = cells[np.argsort(-power[cells], kind="stable")]
    signature = signatures(cell_paths(problem.model, cells), centre_hz)
    chosen: list[int] = []
    while len(cells) and len(chosen) < _MOST_POINTS:
        chosen.append(cells[0])
        offsets = signature - signature[0]
        far = np.vecdot(offsets, offsets) > _COVERED**2
        cells, signature = cells[far], signature[far]
    return np.array(chosen)


def _seeds(
    problem: Problem, power: Real, spots: list[Index], centre_hz: float
) -> tuple[Charts, Real]:
    """The centroids of the strongest spots; a spot that is longer than the beam gives several."""
    grid, tops, centres = problem.grid, [], []
    for cells in spots:
        cells = cells[power[cells] > _SHALLOW * power[cells[0]]]
        leaders = _cover(problem, cells, power, centre_hz) if len(cells) > 2 else cells[:1]
        places = places_of(grid, cells if len(leaders) == 1 else leaders)
        centres += [moments(grid, places, power[cells])[0]] if len(leaders) == 1 else list(places)
        tops += list(leaders)
    near = (
        separations(signatures(cell_paths(problem.model, np.array(tops)), centre_hz)) < _SAME_SEED
    )
    kept = np.flatnonzero(~np.tril(near, -1).any(axis=1))[: most_points(problem)]
    charts = Charts.around(grid, np.array(tops)[kept])
    return charts, charts.offsets_to(np.array(centres)[kept])


def _noise(
    problem: Problem, estimates: Sequence[Estimate], power: Real, blocks: list[Index]
) -> Complex:
    """The shape of each bin's noise, (F, M) or (F, M, M). To the points, the blocks are noise."""
    channels = len(problem.model.mics_m)
    fitted = [np.ones(channels) if e.noise is None else e.noise for e in estimates]
    if not blocks and all(noise.ndim == 1 for noise in fitted):
        levels = np.array(fitted).real
        mean = levels.mean(axis=1, keepdims=True)
        # No channel is trusted much more than the others just because its noise was fitted as zero.
        return (levels / np.where(mean > 0, mean, 1)).clip(min=0.1)
    noise = np.array([np.diag(noise) if noise.ndim == 1 else noise for noise in fitted], complex)
    mean = np.einsum("fmm->f", noise).real[:, None, None] / channels
    noise = noise / np.where(mean > 0, mean, 1) + 0.01 * np.eye(channels)
    if blocks:
        cells = np.concatenate(blocks)
        shares = power[cells] / power.sum() / problem.model.column_norms[cells] ** 2 * channels
        for matrix, frequency_hz in zip(noise, problem.spectra.frequency_hz, strict=True):
            transfer = problem.model.transfer(frequency_hz, cells)
            matrix += (transfer * (shares / _RANGE)) @ transfer.conj().T
    return noise
