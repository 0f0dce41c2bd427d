"""The rows of a sparse map. Spots are refitted as points; a map with blocks is read as it is."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.analysis.clusters import components, hills, poles, with_poles_gathered
from sparsebeam_cli.analysis.coherent_band import is_coherent, may_be_coherent
from sparsebeam_cli.analysis.detection import count_above_noise
from sparsebeam_cli.analysis.offgrid import Charts, cell_paths, places_of, separations, signatures
from sparsebeam_cli.analysis.point_fit import PointFit, centre_frequency, most_points
from sparsebeam_cli.analysis.point_groups import fitted_rows
from sparsebeam_cli.analysis.room_fit import (
    RoomFit,
    is_reverberant,
    room_fit,
    room_rows,
    suits_room_fit,
)
from sparsebeam_cli.analysis.whitened import Whitened
from sparsebeam_cli.datatypes import Complex, Estimate, Index, Real, Source
from sparsebeam_cli.levels.regions import group_power
from sparsebeam_cli.physics.propagation import Paths
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.subspace_fit import Fit
from sparsebeam_cli.sources.rows import extended_row, moments, point_row

_RANGE = 10 ** (-27 / 10)  # microphones and their positions are seldom known well enough for more
_UNTESTED_RANGE = 10 ** (-22 / 10)  # for hills that are read off the map
_BESIDE_A_BLOCK = 10 ** (-16 / 10)
_FAINTEST_CELL = _RANGE / 8
_SHALLOW = 0.12  # along a line, a source that two cells share has a quarter of its power in each
_MOST_HILLS, _FEW_SPOTS = 48, 6
_BROAD_CELLS, _LONG_CELLS = 4.5, 7
_EXPLAINED, _LOST = 0.9, 0.5  # shares of the measured power
_MANY_SNAPSHOTS = 8
_FLAT = 0.8  # the cells' effective number over their number
# Distances are in radians of `signatures`.
_BROAD = 0.45  # rms radius of a strip that is about as long as the beam is wide
_COVERED = 1.3
_SAME_SEED, _SAME_SPOT = 0.15, 0.4


def sparse_sources(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, power: Real
) -> list[Source]:
    loudness = weights * problem.spectra.channel_power.sum(axis=1)
    power = with_poles_gathered(problem.grid, power)
    faintest = _FAINTEST_CELL * power.max()
    groups = hills(problem.grid, power, faintest, _SHALLOW)
    masses = [float(power[cells].sum()) for cells in groups]
    order = sorted(range(len(groups)), key=masses.__getitem__, reverse=True)[:_MOST_HILLS]
    order = [index for index in order if masses[index] > _RANGE / 2 * masses[order[0]]]
    groups, masses = [groups[index] for index in order], [masses[index] for index in order]
    centre_hz = centre_frequency(problem, loudness)
    bodies = [cells[power[cells] > _SHALLOW * power[cells[0]]] for cells in groups]

    def points() -> PointFit:
        data = Whitened.by(_noise(problem, estimates), problem.spectra)
        seeds = _seeds(problem, power, bodies, centre_hz)
        return PointFit(problem, data, loudness, power > faintest, *seeds)

    def talkers() -> RoomFit:
        tops = np.array([cells[0] for cells in groups])
        return room_fit(problem, loudness, tops, estimates[loudness.argmax()].state)

    fit: PointFit | RoomFit
    if suits_room_fit(problem, loudness):
        fit = talkers()
        if may_be_coherent(problem, loudness, fit) and is_coherent(coherent := points()):
            fit = coherent
    else:
        radii = [_block_radius(problem, power, cells, centre_hz) for cells in bodies]
        if _is_blocky(masses, radii):
            if not _hills_stand_out(problem, estimates, loudness, power, bodies, radii, centre_hz):
                return []
            return _hill_rows(problem, estimates, weights, power, groups, radii, centre_hz)
        fit = points()
        if is_reverberant(problem, loudness, fit.fit):
            fit = talkers()
        elif _is_a_surface(problem, estimates, loudness, fit.fit):
            cells = np.flatnonzero(power)
            (level,) = weights @ group_power(problem, estimates, [cells])
            return [extended_row(problem.grid, places_of(problem.grid, cells), power[cells], level)]
    if isinstance(fit, RoomFit):
        rows, paths = room_rows(problem, weights, loudness, fit)
    else:
        rows, paths = fitted_rows(fit, weights), fit.paths
    if not (rows and _stand_out(problem, estimates, loudness, paths, fitted=True)):
        return []
    least = _RANGE * max(row.power for row in rows)
    return [row for row in rows if row.power > least]


def _stand_out(
    problem: Problem, estimates: Sequence[Estimate], loudness: Real, paths: Paths, fitted: bool
) -> bool:
    """From ordinary noise, or else from the method's own, which may hold sound from elsewhere."""
    if count_above_noise(problem, loudness, paths, fitted):
        return True
    whitener = Whitened.by(_noise(problem, estimates), problem.spectra).whitener
    return (
        whitener.ndim == 3
        and count_above_noise(problem, loudness, paths, fitted, whitener=whitener) > 0
    )


def _is_a_surface(
    problem: Problem, estimates: Sequence[Estimate], loudness: Real, fit: Fit
) -> bool:
    """Whether the field is one coherent wave that the map's cells explain and no few points do."""
    coherent = fit.subspace.used.shape[1] == 1 and problem.spectra.n_independent >= _MANY_SNAPSHOTS
    return coherent and fit.unexplained > _LOST and _explained(estimates, loudness) > _EXPLAINED


def _explained(estimates: Sequence[Estimate], loudness: Real) -> float:
    shares = [each.diagnostics.get("explained", 0.0) for each in estimates]
    return float(loudness.dot(shares) / loudness.sum())


def _is_blocky(masses: list[float], radii: list[float]) -> bool:
    """Whether the map draws its extended sources as blocks, rather than as beads."""
    spots = [mass for mass, radius in zip(masses, radii, strict=True) if not radius]
    few_spots = sum(mass > _UNTESTED_RANGE * masses[0] for mass in spots) <= _FEW_SPOTS
    return any(radii) and (few_spots or sum(spots) < sum(masses) / 10)


def _block_radius(problem: Problem, power: Real, cells: Index, centre_hz: float) -> float:
    """A hill's rms radius, or 0 if it is a spot: no more than one or two points make of it, or
    narrower than the beam and without a flat top.
    """
    if len(cells) < _BROAD_CELLS:
        return 0.0
    shares = power[cells]
    shares /= shares.sum()
    count = 1 / float(shares.dot(shares))
    if count < _BROAD_CELLS:
        return 0.0
    if count < len(problem.grid.axes) * _BROAD_CELLS:
        length = np.ptp(np.unravel_index(cells, problem.grid.shape), axis=1).max() + 1
        if length < _LONG_CELLS:
            return 0.0
    signature = signatures(cell_paths(problem.model, cells), centre_hz)
    offsets = signature - shares.dot(signature)
    radius = float(shares.dot(np.vecdot(offsets, offsets))) ** 0.5
    plateau = count > max(_FLAT * len(cells), 2 * _BROAD_CELLS * len(problem.grid.axes))
    return radius if radius > _BROAD or plateau else 0.0


def _hills_stand_out(
    problem: Problem,
    estimates: Sequence[Estimate],
    loudness: Real,
    power: Real,
    bodies: list[Index],
    radii: list[float],
    centre_hz: float,
) -> bool:
    model = problem.model
    beams = sum((1 + 2 * radius) ** len(problem.grid.axes) for radius in radii)
    # Noise is not explained by a few beams, so most maps need no closer test.
    if _explained(estimates, loudness) >= _EXPLAINED and beams <= 0.75 * len(model.mics_m):
        return True
    cover = _cover(problem, np.concatenate(bodies), power, centre_hz)
    return _stand_out(problem, estimates, loudness, cell_paths(model, cover), fitted=False)


def _hill_rows(
    problem: Problem,
    estimates: Sequence[Estimate],
    weights: Real,
    power: Real,
    groups: list[Index],
    radii: list[float],
    centre_hz: float,
) -> list[Source]:
    """Each hill at its centroid, with the power of its summed field."""
    grid = problem.grid
    if radii.count(0) > 1:
        tops, spots = np.array([cells[0] for cells in groups]), np.equal(radii, 0)
        near = separations(signatures(cell_paths(problem.model, tops), centre_hz)) < _SAME_SPOT
        joined = components(near & spots & spots[:, None])
        groups = [np.concatenate([groups[index] for index in part]) for part in joined]
        radii = [radii[part[0]] for part in joined]
    for pole, _ in poles(grid):
        groups = [np.union1d(c, pole) if np.isin(c, pole).any() else c for c in groups]
    rows, shares = [], [power[cells] for cells in groups]
    levels = weights.dot(group_power(problem, estimates, groups)).tolist()
    for cells, own, radius, level in zip(groups, shares, radii, levels, strict=True):
        places = places_of(grid, cells)
        if radius:
            rows.append(extended_row(grid, places, own, level))
        else:
            rows.append(point_row(grid, moments(grid, places, own)[0], level))
    # An in-phase block is far louder than its cells together, and must not hide what stands out.
    least = _BESIDE_A_BLOCK * max(own.sum() for own in shares)
    least = min(least, _UNTESTED_RANGE * max(levels))
    return [row for row in rows if row.power > least]


def _cover(problem: Problem, cells: Index, power: Real, centre_hz: float) -> Index:
    """A few of the cells, the strongest first, whose beams together take in all of them."""
    cells = cells[np.argsort(-power[cells], kind="stable")]
    signature = signatures(cell_paths(problem.model, cells), centre_hz)
    chosen: list[int] = []
    while len(cells) and len(chosen) < _MOST_HILLS:
        chosen.append(cells[0])
        offsets = signature - signature[0]
        far = np.vecdot(offsets, offsets) > _COVERED**2
        cells, signature = cells[far], signature[far]
    return np.array(chosen)


def _seeds(
    problem: Problem, power: Real, spots: list[Index], centre_hz: float
) -> tuple[Charts, Real]:
    """The centroids of the strongest spots; a spot that is longer than the beam gives several."""
    grid = problem.grid
    tops: list[int] = []
    centres: list[Real] = []
    for cells in spots:
        leaders = _cover(problem, cells, power, centre_hz) if len(cells) > 2 else cells[:1]
        places = places_of(grid, cells if len(leaders) == 1 else leaders)
        centres += [moments(grid, places, power[cells])[0]] if len(leaders) == 1 else list(places)
        tops += list(leaders)
    signature = signatures(cell_paths(problem.model, np.array(tops)), centre_hz)
    repeated = np.tril(separations(signature) < _SAME_SEED, -1).any(axis=1)
    kept = np.flatnonzero(~repeated)[: most_points(problem)]
    charts = Charts.around(grid, np.array(tops)[kept])
    return charts, charts.offsets_to(np.array(centres)[kept])


def _noise(problem: Problem, estimates: Sequence[Estimate]) -> Complex:
    """The shape of each bin's noise: (F, M, M), or its diagonal (F, M).

    No channel or mode is trusted far more than the others just because its noise came out as zero.
    """
    channels = len(problem.model.mics_m)
    fitted = [np.ones(channels) if each.noise is None else each.noise for each in estimates]
    if all(noise.ndim == 1 for noise in fitted):
        levels = np.array(fitted).real
        mean = levels.mean(axis=1, keepdims=True)
        return (levels / np.where(mean > 0, mean, 1)).clip(min=0.1)
    noise = np.array([np.diag(noise) if noise.ndim == 1 else noise for noise in fitted], complex)
    mean = np.einsum("fmm->f", noise).real[:, None, None] / channels
    return noise / np.where(mean > 0, mean, 1) + 0.01 * np.eye(channels)
