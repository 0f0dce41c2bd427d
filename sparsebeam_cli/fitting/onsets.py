"""Sets a band's onsets and a grid before the search for the places that own them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Onsets, Real
from sparsebeam_cli.fitting.places import TOLD_DISTANCE
from sparsebeam_cli.fitting.projection import Projected, project
from sparsebeam_cli.fitting.starts import FAR
from sparsebeam_cli.fitting.wavefronts import N_OFFSETS, PROBES, Sources
from sparsebeam_cli.physics.peaks import points_of
from sparsebeam_cli.solvers.onsets.places import Cells, choose, evidence, proven, refine
from sparsebeam_cli.solvers.row_blocks import row_blocks

# Of the reverberation, as uncorrelated noise, which also stands for unequal microphones. On the
# talkers' benchmark, less suits the simulated rooms and more the measured one.
_WHITE = 0.1
# On an elevation's error, there too: to a flat array, floor and ceiling both come from above.
_LIFT = 1.5


class Located(NamedTuple):
    origins: Index  # (K,), among the starts
    offsets: Real  # (K, D)
    covariance: Real  # (K, D, D)

    def select(self, kept: Index | Mask) -> "Located":
        return Located(self.origins[kept], self.offsets[kept], self.covariance[kept])


def reverberation(diffuse: Real) -> Real:
    """Its shape in a real room, from the coherence of a diffuse field, (F, M, M)."""
    return diffuse + _WHITE * np.eye(diffuse.shape[1])


def locate(onsets: Onsets, sources: Sources, diffuse: Real) -> Located:
    model, n_mics, count = sources.starts.model, diffuse.shape[1], len(sources.starts.cells)
    root = np.linalg.cholesky(reverberation(diffuse))
    whitener = np.linalg.inv(root).astype(np.complex64)
    cells = Cells.of(whitener @ onsets.snapshots, onsets.novelty)

    def candidates() -> Iterator[Complex]:
        for bins in row_blocks(len(whitener), n_mics * count):
            yield from whitener[bins] @ model.transfer(sources.frequency_hz[bins], single=True)

    def steering(offsets: Real) -> tuple[Complex, Complex]:
        columns, slopes, _ = sources(found.origins, offsets)
        whitened = whitener @ slopes.reshape(*slopes.shape[:2], -1)
        return whitener @ columns, whitened.reshape(slopes.shape)

    origins = choose(evidence(cells, candidates(), count))
    found = Located(origins, *(np.zeros((len(origins), *[N_OFFSETS] * n)) for n in (1, 2)))
    while len(found.origins):
        free = _free(sources, found.origins)
        offsets, covariance, nats = refine(cells, steering, found.offsets, free)
        found = Located(found.origins, offsets, covariance).select(proven(nats))
        if len(found.origins) == len(offsets):
            break
    return found


def _free(sources: Sources, origins: Index) -> Mask:
    """(K, D): the offsets along the grid, and any that changes the distance above all."""
    probed_m = sources.positions(origins, np.tile(PROBES, (len(origins), 1, 1)))
    sights = probed_m - sources.starts.centre_m
    sights /= np.linalg.norm(sights, axis=2, keepdims=True)
    free = sources.along_the_grid[origins]
    free[:, :3] |= np.linalg.norm(sights[:, 1:] - sights[:, :1], axis=2) < PROBES[1, 0] / 2**0.5
    return free


class OnGrid(NamedTuple):
    """As in `FittedPlaces`."""

    coordinates: Real
    errors: Real
    distance_m: Real
    cells: Index
    points: Real
    inside: Mask


def on_the_grid(found: Located, sources: Sources) -> OnGrid:
    # Two standard errors each way, since an elevation is far from linear near the horizon.
    values, axes = np.linalg.eigh(found.covariance[:, :3, :3])
    steps = 2 * (axes * np.sqrt(values.clip(min=0))[:, None]).mT
    steps = np.hstack([0 * steps[:, :1], steps, -steps])

    def probed(reach: float) -> tuple[Projected, Real]:
        positions_m = sources.positions(found.origins, found.offsets[:, None, :3] + reach * steps)
        return project(sources.grid, sources.starts, found.origins, positions_m), positions_m

    on, positions_m = probed(1)
    errors = _errors(on.coordinates)
    if "elevation_deg" in sources.grid.axes and sources.starts.shape.dimensions == 2:
        errors[:, 1] = _errors(probed(_LIFT)[0].coordinates)[:, 1]
    ranges_m = np.linalg.norm(positions_m - sources.starts.model.reference_m, axis=2)
    is_told = _errors(np.log(ranges_m)) < TOLD_DISTANCE
    is_told &= ranges_m[:, 0] < FAR / 2 * sources.starts.shape.aperture_m
    distance_m = np.where(is_told, ranges_m[:, 0], np.nan)
    is_off = is_told[:, None] & (not sources.grid.plane_waves)
    points = np.where(is_off, positions_m[:, 0], points_of(sources.grid, on.bounded))
    return OnGrid(on.bounded, errors, distance_m, on.cells, points, on.inside)


def _errors(values: Real) -> Real:
    changes = abs(values[:, 1:] - values[:, :1]) / 2
    return np.asarray(np.linalg.norm(np.maximum(changes[:, :3], changes[:, 3:]), axis=1))
