"""A second search in bins that hold one wavefront: one snapshot, or sources that are coherent.

Cells all over the grid can mimic such a field, and the evidence, which adds the cells one peak at
a time, may end among them. A few points, or else one compact patch, are the likelier cause.
"""

from typing import Any

import numpy as np

from sparsebeam_cli.analysis.wavefront import FEW_CHANNELS, Points, fewest_points, main_wave
from sparsebeam_cli.datatypes import Complex, Grid, Mask, Real
from sparsebeam_cli.estimators.focusing_start import Scaled, Start, evidence_start
from sparsebeam_cli.solvers.evidence_fit import NOISE_FLOOR, concentration
from sparsebeam_cli.solvers.evidence_scan import with_neighbours
from sparsebeam_cli.solvers.matrices import diagonal, squared

_COHERENT = 0.7  # of `concentration`
_SECOND_WAVE = 4.0  # times the median of the CSM's further eigenvalues
_LEAST_CHANNELS = 4
_MOST_CELLS = 0.75  # for each microphone, lest they fit any field
_LEFT_BY_CELLS = 3e-3  # of a point's energy
_PROOF_NATS = 2.0
_SAME_BEAM = 0.5  # squared cosine of two columns
_STRAY = 0.01  # of the measured power
_LEAST_OWNED = 0.1  # of a point's power
_MOST_LEFT = 0.1  # of the measured power, by a patch
_SPECKLE = 0.6  # cells for each microphone
_PATCH_ROUNDS, _PATCH_BLUR, _PATCH_NOISE = 8, 3, 0.01
_PATCH_EDGE, _LARGEST_PATCH = 0.01, 0.3  # of its highest variance; of the grid


def searched_again(given: Scaled, start: Start, allowed: Mask, noise: str) -> Start:
    """`start` of single bins, changed in place where a simpler cause fits."""
    n_channels = given.data.shape[1]
    if given.problem.background is not None or n_channels < _LEAST_CHANNELS:
        return start
    for bin in np.flatnonzero(concentration(given.data) > _COHERENT).tolist():
        n_cells = np.count_nonzero(start.powers[bin])
        if n_channels > FEW_CHANNELS and n_cells <= _SPECKLE * n_channels:
            continue
        wave, shares = main_wave(given.data[bin])
        further = np.sort(shares[2:])[len(shares) // 2 - 1] if len(shares) > 2 else 0
        if shares[1:2].sum() > _SECOND_WAVE * further + NOISE_FLOOR:
            continue
        if n_channels > FEW_CHANNELS:
            _try_patch(given, start, bin, wave, allowed, noise)
        else:
            _try_points(given, start, bin, wave, shares[0], allowed)
    return start


def _try_points(
    given: Scaled, start: Start, bin: int, wave: Complex, share: float, allowed: Mask
) -> None:
    """`wave`, of unit norm, holds that `share` of the bin's power."""
    n_channels, n_cells = len(wave), np.count_nonzero(start.powers[bin])
    explained = _own_noise(start, bin).mean() < 2 * (1 - share) + _STRAY
    if n_cells <= n_channels // 2 and explained:
        return
    points = fewest_points(given.problem, given.transfers.frequency_hz[bin], wave, allowed)
    # In several snapshots noise is not coherent, so the wavefront is known to be sound.
    least_proof = _PROOF_NATS if given.problem.spectra.n_independent < 2 else -_PROOF_NATS
    if points is None or points.best_proof < least_proof:
        return
    transfer = given.transfers.whole(np.array([bin]))[0]
    exact = points.misfit < NOISE_FLOOR and n_cells >= n_channels  # so many cells prove nothing
    if not exact and _shows(start.powers[bin], transfer, points):
        return
    powers = _on_the_grid(points, given.problem.grid, transfer, allowed)
    if powers is not None:
        start.powers[bin], start.converged[bin] = powers * share * n_channels, True
        _set_noise(start, bin, np.full(n_channels, 1 - share + points.misfit + NOISE_FLOOR))


def _on_the_grid(points: Points, grid: Grid, transfer: Complex, allowed: Mask) -> Real | None:
    """Powers, (N,), of the few cells around each point that give its field; None if it has none."""
    powers = np.zeros(grid.size)
    n_channels, count = points.fields.shape
    most_cells = max(1, min(1 + len(grid.shape), int(_MOST_CELLS * n_channels / count)))
    for position, field in zip(points.positions, points.fields.T, strict=True):
        near = np.zeros((1, grid.size), bool)
        near[0, np.linalg.norm(grid.points - position, axis=1).argmin()] = True
        near = with_neighbours(with_neighbours(near, grid.edges), grid.edges)
        cells = np.flatnonzero(near[0] & allowed)
        if not len(cells):
            return None
        columns = transfer[:, cells].astype(complex)
        rest, left, chosen = columns, field, []
        for _ in range(min(len(cells), most_cells)):
            lengths = np.linalg.norm(rest, axis=0)
            # Of the cells that would help, the nearest: those further off would cancel others.
            gains = abs(left.conj() @ rest) / (lengths + 0.1 * np.linalg.norm(columns, axis=0))
            chosen.append(gains.argmax())
            along = rest[:, chosen[-1]] / (lengths[chosen[-1]] + 1e-100)
            rest = rest - np.outer(along, along.conj() @ rest)
            left = left - along * np.vdot(along, left)
            if squared(left).sum() < _LEFT_BY_CELLS * squared(field).sum():
                break
        np.add.at(powers, cells[chosen], squared(np.linalg.lstsq(columns[:, chosen], field)[0]))
    return powers


def _shows(powers: Real, transfer: Complex, points: Points) -> bool:
    """Whether the map has cells of each point's own, and elsewhere little but what they leave."""
    columns = transfer[:, powers > 0]
    lengths, of_points = squared(columns).sum(axis=0), squared(points.fields).sum(axis=0)
    overlaps = squared(points.fields.conj().T @ columns) / lengths / of_points[:, None]
    shares = lengths * powers[powers > 0] / len(columns)
    in_beam = overlaps.max(axis=0) > _SAME_BEAM
    owned = np.bincount(overlaps.argmax(axis=0), shares * in_beam, len(of_points))
    stray = shares @ ~in_beam
    return bool((owned > _LEAST_OWNED * of_points).all() and stray < _STRAY + 2 * points.misfit)


def _try_patch(
    given: Scaled, start: Start, bin: int, wave: Complex, allowed: Mask, noise: str
) -> None:
    variances = _in_phase_aperture(given, bin, wave, allowed)
    patch = (variances > _PATCH_EDGE * variances.max()) & allowed
    if patch.sum() > _LARGEST_PATCH * allowed.sum():
        return
    again = evidence_start(given, np.array([[bin]]), patch, noise)
    stray = (start.powers[bin] * ~patch) @ given.transfers.norms**2 / len(wave)
    # Weak sources beside the patch would now be noise of their own power; speckle would not.
    if _own_noise(again, 0).mean() < min(stray / 2, _MOST_LEFT):
        start.powers[bin], start.converged[bin] = again.powers[0], again.converged[0]
        _set_noise(start, bin, _own_noise(again, 0))


def _in_phase_aperture(given: Scaled, bin: int, wave: Complex, allowed: Mask) -> Real:
    """Variances, (N,), by the evidence's fixed point for small patches that each move in phase."""
    from scipy.sparse import csr_array, diags_array

    model, edges = given.problem.model, given.problem.grid.edges
    n_channels, n_cells = given.data.shape[1], len(allowed)
    links = csr_array(
        (np.ones(edges.size), (edges.ravel(), edges[:, ::-1].ravel())), (n_cells,) * 2
    )
    degree = links.sum(axis=1)
    blur = (links + diags_array(1 + degree.max() - degree)) / (1 + degree.max())

    def blurred(values: Any) -> Any:
        for _ in range(_PATCH_BLUR):
            values = blur @ values
        return values

    columns = given.transfers.whole(np.array([bin]))[0]
    columns = blurred((columns * model.to_reference(given.transfers.frequency_hz[bin])).T).T
    columns = (columns / np.linalg.norm(columns, axis=0)).astype(np.complex64)
    heights = allowed * (n_channels / allowed.sum())
    for _ in range(_PATCH_ROUNDS):
        csm = (columns * heights.astype(np.float32)) @ columns.conj().T
        filters = np.linalg.inv(csm + _PATCH_NOISE * np.eye(n_channels, dtype=np.float32)) @ columns
        measured = n_channels * squared(wave.conj() @ filters)
        heights *= measured / np.vecdot(columns.T, filters.T).real
        heights[heights < 1e-12] = 0  # subnormal numbers are slow
    return blurred(heights)


def _own_noise(start: Start, bin: int) -> Real:
    return start.noise[bin] if start.noise.ndim == 2 else diagonal(start.noise[bin]).real


def _set_noise(start: Start, bin: int, variances: Real) -> None:
    start.noise[bin] = variances if start.noise.ndim == 2 else np.diag(variances)
