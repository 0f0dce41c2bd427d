"""Sound from just outside the grid or the aperture.

The cells on the rim can mimic it, but only by cancelling one another at levels far above anything
that was measured; from further out, it takes speckle all over the grid. Where either shows, the
grid is widened, and what lies outside counts as noise.
"""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.datatypes import Grid, Index, Mask, Real
from sparsebeam_cli.estimators.focusing_coherent import searched_again
from sparsebeam_cli.estimators.focusing_start import Scaled, Start, Transfers, evidence_start
from sparsebeam_cli.physics import grids
from sparsebeam_cli.solvers.evidence_fit import concentration
from sparsebeam_cli.solvers.evidence_scan import with_neighbours
from sparsebeam_cli.solvers.row_blocks import row_blocks

_MOST_IN_ALL, _MOST_ON_THE_RIM = 1.5, 0.3  # times the measured power
_LEAST_OUTSIDE = 0.1  # to be the cause of speckle
_MOST_CELLS = 1.1  # for each microphone
_MOST_ADDED = 12  # points at each end of an axis


def guarded_start(given: Scaled, bins: Index, allowed: Mask, noise: str) -> Start:
    """`evidence_start`, with the sources that lie outside moved into the noise."""
    start, problem = evidence_start(given, bins, allowed, noise), given.problem
    if bins.shape[1] == 1:
        start = searched_again(given, start, allowed, noise)
    n_channels = given.data.shape[1]
    shares = start.powers * given.transfers.norms**2 / n_channels
    cancelling = shares.sum(axis=1) > _MOST_IN_ALL
    # One wave that takes more cells than there are microphones comes from none of them.
    speckled = np.count_nonzero(shares, axis=1) > _MOST_CELLS * n_channels + 4
    speckled[speckled] = concentration(given.data[bins[speckled]]).mean(axis=1) > 0.5
    if not (cancelling | speckled).any():
        return start
    rim = _rim(problem.grid, allowed)
    cancelling &= shares @ rim > _MOST_ON_THE_RIM
    groups = np.flatnonzero(cancelling | speckled)
    if not len(groups):
        return start
    grid, inner = _widened(problem.grid, problem.model.mics_m)
    model = problem.model.at(grid.points)
    wide = given._replace(
        problem=replace(problem, grid=grid, model=model, previous=None),
        transfers=Transfers(model, given.transfers.frequency_hz),
    )
    usable = np.ones(grid.size, bool)
    if grid.plane_waves:
        usable = _no_mirror_images(grid.points, inner[allowed], rim[allowed], model.mics_m)
    again = evidence_start(wide, bins[groups], usable, noise)
    inside = np.bincount(inner[allowed], minlength=grid.size) > 0
    beyond = again.powers * ~inside
    # A source within a step of the rim is shared with it, and is better kept whole on the map.
    apart = (
        beyond.any(axis=1) & ~with_neighbours(inside[None], grid.edges)[0, beyond.argmax(axis=1)]
    )
    apart &= cancelling[groups] | (beyond @ model.column_norms**2 > _LEAST_OUTSIDE * n_channels)
    if not apart.any():
        return start
    groups, beyond = groups[apart], beyond[apart]
    start.powers[groups] = again.powers[apart][:, inner] * allowed
    start.converged[groups] = again.converged[apart]
    cells = np.flatnonzero(beyond.any(axis=0))
    columns = model.transfer(given.transfers.frequency_hz[bins[groups]], cells)
    outside = (columns * beyond[:, None, None, cells]) @ columns.conj().mT
    csm, refitted = (
        (each if each.ndim == 3 else each[..., None] * np.eye(n_channels))
        .astype(complex)
        .reshape(-1, *outside.shape[1:])
        for each in (start.noise, again.noise)
    )
    csm[groups] = outside + refitted[apart]
    return start._replace(noise=csm.reshape(-1, n_channels, n_channels), outside=groups.tolist())


def _rim(grid: Grid, allowed: Mask) -> Mask:
    rim = with_neighbours(~allowed[None], grid.edges)[0]
    for name, axis in _open_axes(grid).items():
        rim |= np.isin(grid.coordinates[name], axis[[0, -1]])
    return rim


def _no_mirror_images(directions: Real, inner: Index, rim: Mask, mics_m: Real) -> Mask:
    """The inner directions, and those that sound most like the rim, not like a place within it."""
    seen = directions @ np.linalg.qr(mics_m - mics_m.mean(axis=0)).R.T
    usable = np.empty(len(seen), bool)
    halves = np.vecdot(seen[inner], seen[inner]) / 2
    for part in row_blocks(len(seen), len(inner)):
        usable[part] = rim[(seen[part] @ seen[inner].T - halves).argmax(axis=1)]
    usable[inner] = True
    return usable


def _open_axes(grid: Grid) -> dict[str, Real]:
    closed = ("point", "azimuth_deg") if grid.wraps else ("point",)
    return {name: axis for name, axis in grid.axes.items() if len(axis) > 1 and name not in closed}


def _widened(grid: Grid, mics_m: Real) -> tuple[Grid, Index]:
    """The grid with ever coarser points around it, and where its own points stand in that."""
    if grid.kind == "points":
        return grid, np.arange(grid.size)
    axes, window = dict(grid.axes), dict.fromkeys(grid.axes, slice(None))
    for name, axis in _open_axes(grid).items():
        count = min(_MOST_ADDED, len(axis))
        # Uneven numbers, so that no added point falls on a microphone or on the reference.
        reach = np.cumsum(np.linspace(axis[1] - axis[0], np.ptp(axis) / count * np.pi / 1.5, count))
        reach *= np.exp(1) / 2.7
        before, after = (axis[0] - reach)[::-1], axis[-1] + reach
        if name == "azimuth_deg":
            before, after = (end[abs(end - axis[[0, -1]].mean()) < 180] for end in (before, after))
        elif name.endswith("_deg"):
            before, after = (end[abs(end) <= 90] for end in (before, after))
        axes[name] = np.r_[before, axis, after]
        window[name] = slice(len(before), len(before) + len(axis))
    values = {name: float(values[0]) for name, values in grid.coordinates.items()} | axes
    if grid.kind == "broadside":
        wide = grids.broadside(values["angle_deg"], mics_m)
    else:
        wide = (grids.positions if grid.kind == "positions" else grids.directions)(**values)
    return wide, np.arange(wide.size).reshape(wide.shape)[tuple(window.values())].ravel()
