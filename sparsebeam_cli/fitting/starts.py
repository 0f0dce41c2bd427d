"""Where the search for sources starts: the grid, and all other directions, a beam apart or so."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Grid, Index, Real
from sparsebeam_cli.physics.array_shape import ArrayShape, array_shape
from sparsebeam_cli.physics.measured import ALIKE, Measured
from sparsebeam_cli.physics.medium import TOUCHING_M
from sparsebeam_cli.physics.peaks import spread_cells
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.solvers.matrices import squared, unit_norm

# Wavefronts that differ by d radians rms overlap by exp(-d^2). Between starts that are this far
# apart nine sources in ten keep two thirds of their output, and are within the fitter's reach.
_SPACING_RAD = 1.1
_BEAM_RAD = 1.9  # Rayleigh's limit
_FEWEST_STEPS = 16  # across all directions, for an array that is small against the wavelength
_MOST_DIRECTIONS = 2500
_PROBING_MICS = 64
_PROBED_CELLS = 32
FAR = 1e6  # apertures, from where a wave is plane


class Starts(NamedTuple):
    centre_m: Real  # (3,), the array's
    shape: ArrayShape
    directions: Real  # (N, 3), from there
    nearness: Real  # (N,), one over the distance, in 1/m
    cells: Index  # (N,), -1 for those that are not on the grid
    n_beams: float  # on the grid
    beam_rad: float  # the angle between two
    model: Propagation  # for these places
    charts: dict[int, Any]  # for `Sources` to keep what it works out for each place
    is_smooth: bool = True  # whether the wavefronts between the places are known

    def sample(self, count: int) -> Index:
        """At most so many of the places, spread over all of them."""
        return np.unique(spread_cells(len(self.cells), count))


def starts_for(grid: Grid, model: Propagation, frequency_hz: float) -> Starts:
    """For a band that ends at this frequency."""
    thirds = np.ceil(3 * np.log2(frequency_hz))  # so that neighbouring bins share theirs
    return _starts(grid, model, 2 ** (thirds / 3))


@lru_cache(maxsize=16)
def _starts(grid: Grid, model: Propagation, frequency_hz: float) -> Starts:
    centre_m, shape = model.mics_m.mean(axis=0), array_shape(model.mics_m)
    mics_m, far_m = model.mics_m - centre_m, FAR * shape.aperture_m
    cells_m = far_m * grid.points if grid.plane_waves else grid.points - centre_m
    ranges_m = np.linalg.norm(cells_m, axis=1).clip(min=1e-3 * shape.aperture_m)
    if isinstance(model, Measured):
        n_beams, is_smooth = _resolution(grid, model, frequency_hz)
        every = cells_m / ranges_m[:, None], 1 / ranges_m, np.arange(grid.size)
        return Starts(centre_m, shape, *every, n_beams, 0.0, model, {}, is_smooth)
    medium = model.medium
    wavenumber = 2 * np.pi * frequency_hz / medium.sound_speed_m_s
    spread_rad = 2 * wavenumber * np.sqrt(np.mean((mics_m @ shape.principal_axes[0]) ** 2))
    # Along a line, starts are few, and a grating lobe on one would beat a source between two.
    spacing_rad = min(_SPACING_RAD * min(shape.dimensions, 2) / 2, spread_rad / _FEWEST_STEPS)
    around = _around(shape, cells_m / ranges_m[:, None], spread_rad / spacing_rad)
    places_m = np.r_[cells_m, around * max(np.median(ranges_m), shape.aperture_m)]

    # Each place's wavefront, in the three coordinates in which the wavefronts differ most.
    probes_m = mics_m[np.linspace(0, len(mics_m) - 1, min(len(mics_m), _PROBING_MICS)).astype(int)]
    # An echo is what the microphones' images hear.
    echoes_m = [(probes_m + centre_m) * each.signs + each.shift_m for each in medium.images]
    probes_m = np.vstack([probes_m, *(each - centre_m for each in echoes_m)])
    paths_m = np.array([np.linalg.norm(places_m - each, axis=1) for each in probes_m])
    phases = (paths_m - paths_m.mean(axis=0)) * (wavenumber / np.sqrt(len(probes_m)))
    phases = np.linalg.eigh(np.cov(phases)).eigenvectors[:, -3:].T @ phases
    # In a reflector a wavefront has no slope that could lead out of it.
    is_clear = np.ones(len(places_m), bool)
    for plane in medium.reflectors:
        points = places_m / far_m if grid.plane_waves else places_m + centre_m
        clear = plane.heights(points, grid.plane_waves) > TOUCHING_M
        is_clear &= clear | ((np.arange(len(clear)) < grid.size) & ~clear[: grid.size].any())
    # Of each box, the grid's cell that is nearest to the middle, or else such a direction.
    boxes, off_centre = _boxes(phases / spacing_rad)
    kept = np.lexsort([off_centre, np.arange(len(boxes)) >= grid.size])
    kept = kept[is_clear[kept]]
    kept = np.sort(kept[np.unique(boxes[kept], return_index=True)[1]])
    n_beams = len(np.unique(_boxes(phases[:, : grid.size] / _BEAM_RAD)[0]))
    ranges_m = np.linalg.norm(places_m[kept], axis=1).clip(min=1e-3 * shape.aperture_m)
    return Starts(
        centre_m,
        shape,
        places_m[kept] / ranges_m[:, None],
        1 / ranges_m,
        np.where(kept < grid.size, kept, -1),
        n_beams,
        2 * _BEAM_RAD / spread_rad,
        model.at_positions(places_m[kept] + centre_m),
        {},
    )


def _resolution(grid: Grid, model: Measured, frequency_hz: float) -> tuple[float, bool]:
    """How many of a table's places can be told apart, and whether neighbours are alike."""
    columns = unit_norm(model.transfer(frequency_hz * np.array([0.5, 0.7, 0.9]), single=True))
    some = np.unique(spread_cells(grid.size, _PROBED_CELLS))
    n_alike = (squared(columns[..., some].conj().mT @ columns).mean(axis=0) > ALIKE).sum(axis=1)
    overlaps = squared(np.vecdot(columns.mT[:, grid.edges[:, 0]], columns.mT[:, grid.edges[:, 1]]))
    return grid.size * float(np.mean(1 / n_alike)), overlaps.sum() > ALIKE * overlaps.size


def _boxes(coordinates: Real) -> tuple[Index, Real]:
    """A number for the unit box that each of (3, N) points lies in, and how far from its middle."""
    coordinates = coordinates - np.median(coordinates, axis=1, keepdims=True)
    indices = np.rint(coordinates).astype(np.int64)
    numbers = 2 ** (21 * np.arange(len(indices))) @ indices
    return numbers, np.linalg.norm(coordinates - indices, axis=0)


def _around(shape: ArrayShape, towards_grid: Real, n_steps: float) -> Real:
    """Directions, about `n_steps` across, of which the array can tell any two apart."""
    along, across, normal = shape.principal_axes
    if shape.dimensions == 1:
        sideways = towards_grid - np.outer(towards_grid @ along, along)
        side = sideways[np.linalg.norm(sideways, axis=1).argmax()] + 1e-9 * across
        cosines = np.linspace(-0.999, 0.999, min(round(2 * n_steps), _MOST_DIRECTIONS))
        return np.outer(cosines, along) + np.outer(
            np.sqrt(1 - cosines**2), side / np.linalg.norm(side)
        )
    count = min(round(n_steps**2 * (1 if shape.dimensions == 2 else 3)), _MOST_DIRECTIONS)
    shares, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    heights = 1 - 2 * shares
    if shape.dimensions == 2:  # evenly in the array's plane, and on the grid's side of it
        heights = np.copysign(np.sqrt(shares), np.mean(towards_grid @ normal) + 1e-9 * normal.sum())
    flat = np.sqrt(1 - heights**2)
    return np.c_[flat * np.cos(turn), flat * np.sin(turn), heights] @ shape.principal_axes
