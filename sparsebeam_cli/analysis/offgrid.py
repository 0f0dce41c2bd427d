"""Places between the grid points, and how sound from them reaches the array."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sparsebeam_cli.analysis.clusters import is_pole
from sparsebeam_cli.datatypes import Complex, Grid, Index, Real
from sparsebeam_cli.physics.propagation import Paths, Propagation, phasors, travel

_PROBE = 1e-5  # grid steps, for derivatives: they must hold in flow too, so none is written out
_ELEVATION_STEP_DEG = 5.0
_FLAT = 0.3  # neighbours that spread less than this share in a direction do not span it


@dataclass(frozen=True, eq=False)
class Charts:
    """Local axes around K grid points. Offsets, (K, D), count grid steps along them."""

    grid: Grid
    cells: Index
    origins: Real  # (K, C), the C values of `Grid.coordinates`
    steps: Real  # (K, D, C)
    lower: Real  # (K, D), the offsets at which the grid ends
    upper: Real

    @classmethod
    def around(cls, grid: Grid, cells: Index) -> Self:
        origins = places_of(grid, cells)
        if grid.kind == "points":
            steps = np.array([_tangents(grid, cell) for cell in cells])
            reach = np.ones(steps.shape[:2])
            return cls(grid, cells, origins, steps, -reach, reach)
        axes = {name: axis for name, axis in grid.axes.items() if len(axis) > 1}
        steps = np.zeros((len(cells), max(1, len(axes)), origins.shape[1]))
        lower, upper = np.zeros((2, *steps.shape[:2]))
        for row, (name, axis) in enumerate(axes.items()):
            column, step = list(grid.coordinates).index(name), axis[1] - axis[0]
            steps[:, row, column] = step
            lower[:, row] = (axis[0] - origins[:, column]) / step
            upper[:, row] = (axis[-1] - origins[:, column]) / step
            if grid.wraps and name == "azimuth_deg":
                lower[:, row], upper[:, row] = -len(axis), len(axis)
            if grid.wraps and name == "elevation_deg":  # at a pole, the way on leads over it
                lower[:, row] -= is_pole(axis[0]) * (len(axis) - 1)
                upper[:, row] += is_pole(axis[-1]) * (len(axis) - 1)
        return cls(grid, cells, origins, steps, lower, upper)

    def select(self, kept: Index) -> Self:
        arrays = ("cells", "origins", "steps", "lower", "upper")
        return replace(self, **{name: getattr(self, name)[kept] for name in arrays})

    def including(self, cell: int) -> Self:
        return self.around(self.grid, np.append(self.cells, cell))

    def with_any_elevation(self) -> Self:
        """For a grid of one elevation, on which real sources seldom lie."""
        step = np.broadcast_to([[0.0, _ELEVATION_STEP_DEG]], (len(self.cells), 1, 2))
        lower, upper = ((end - self.origins[:, 1]) / _ELEVATION_STEP_DEG for end in (-90, 90))
        steps = np.concatenate([self.steps, step], axis=1)
        return replace(
            self, steps=steps, lower=np.c_[self.lower, lower], upper=np.c_[self.upper, upper]
        )

    def errors(self, covariance: Real) -> Real:
        """(K, C) standard errors of the coordinates, from the offsets' (K D, K D) covariance."""
        blocks = covariance.reshape(*self.lower.shape, *self.lower.shape)
        errors = np.sqrt(abs(np.einsum("kac,kakb,kbc->kc", self.steps, blocks, self.steps)))
        # In a flat array's plane, or along a line array, the slope vanishes; the grid still ends.
        spans = ((self.upper - self.lower)[:, None] @ abs(self.steps))[:, 0]
        return np.minimum(errors, spans / 2)

    def places(self, offsets: Real) -> Real:
        """(K, C) coordinates."""
        return self.origins + (offsets[:, None] @ self.steps)[:, 0]

    def offsets_to(self, places: Real) -> Real:
        """The offsets that come nearest to (K, C) coordinates."""
        along = (self.steps @ (places - self.origins)[..., None])[..., 0]
        lengths = np.vecdot(self.steps, self.steps)
        return (along / np.where(lengths > 0, lengths, 1)).clip(self.lower, self.upper)

    def steering(self, model: Propagation, frequency_hz: Real, offsets: Real) -> Complex:
        """(F, M, K, 1 + D): each place's column of the transfer matrix, then its derivatives."""
        places = self.places(offsets)[:, None]
        probes = np.concatenate([places, places + _PROBE * self.steps], axis=1)
        paths = paths_from(model, points_of(self.grid, probes.reshape(-1, probes.shape[2])))
        delay_s, gain = (part.reshape(-1, *probes.shape[:2]) for part in paths)
        columns = phasors(frequency_hz, Paths(delay_s[..., :1], gain[..., :1]))
        turn = np.multiply.outer(-2j * np.pi * frequency_hz, delay_s - delay_s[..., :1])
        factors = (turn + (gain / gain[..., :1] - 1)) * (1 / _PROBE)
        factors[..., 0] = 1
        return columns * factors


def places_of(grid: Grid, cells: Index) -> Real:
    """(K, C): the values of `Grid.coordinates` at these cells."""
    return np.array([values[cells] for values in grid.coordinates.values()]).T


def summits(grid: Grid, maps: Real, cells: Index) -> Real:
    """(K, C): the top of a bell through a peak of each of K maps and its neighbours."""
    places = places_of(grid, cells)
    rows, stride = np.arange(len(cells)), grid.size
    heights = maps[rows, cells].clip(min=1e-300)
    for name, axis in grid.axes.items() if grid.kind != "points" else ():
        stride //= len(axis)
        if len(axis) > 2:
            index = cells // stride % len(axis)
            beside = (index + np.array([[-1], [1]])) % len(axis)
            neighbours = cells + (beside - index) * stride
            inner = (beside[0] < beside[1]) | (grid.wraps and name == "azimuth_deg")
            for side, end in enumerate((0, len(axis) - 1)):
                if grid.wraps and name == "elevation_deg" and is_pole(axis[end]):
                    across = (neighbours[1 - side] + grid.shape[0] // 2 * len(axis)) % grid.size
                    neighbours[side] = np.where(index == end, across, neighbours[side])
                    inner |= index == end
            before, after = np.log(heights / maps[rows, neighbours].clip(0.01 * heights, heights))
            shift = inner * (before - after) / (before + after + 1e-12) / 2
            places[:, list(grid.coordinates).index(name)] += shift * (axis[1] - axis[0])
    return places


def cell_paths(model: Propagation, cells: Index) -> Paths:
    return Paths(model.paths.delay_s.take(cells, axis=1), model.paths.gain.take(cells, axis=1))


def points_of(grid: Grid, places: Real) -> Real:
    """`Grid.points` of (K, C) coordinates."""
    return grid.points_at(dict(zip(grid.coordinates, places.T, strict=True)))


def paths_from(model: Propagation, points: Real) -> Paths:
    """`model.at(points).paths` in one call, which counts when the points are few."""
    receivers_m = np.concatenate([model.mics_m, model.reference_m[None]])
    delay_s, gain = travel(receivers_m, points, model.medium, model.plane_waves)
    return Paths(delay_s[:-1] - delay_s[-1], gain[:-1] / gain[-1])


def signatures(paths: Paths, frequency_hz: float) -> Real:
    """(K, 2M) vectors whose distance d is the rms difference of two sources' wavefronts.

    In radians: their beams overlap by about exp(-d^2), and 1.9 is Rayleigh's limit. It is one
    measure of "near" for every kind of grid, array and frequency.
    """
    channels, count = paths.gain.shape
    parts = np.array([2 * np.pi * frequency_hz * paths.delay_s, np.log(paths.gain)])
    parts -= np.add.reduce(parts, axis=1, keepdims=True) / channels
    return parts.reshape(-1, count).T / channels**0.5


def separations(signature: Real) -> Real:
    """(K, K) distances between signatures."""
    products = signature @ signature.T
    squares = products.diagonal()
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))


def _tangents(grid: Grid, cell: int) -> Real:
    """(3, 3): the directions in which a listed point has neighbours, as long as these are far."""
    neighbours = grid.edges[(grid.edges == cell).any(axis=1)].sum(axis=1) - cell
    offsets_m = grid.points[neighbours] - grid.points[cell]
    variances, directions = np.linalg.eigh(offsets_m.T @ offsets_m)
    spanned = variances > _FLAT**2 * variances[-1]
    reach_m = abs(offsets_m @ directions).max(axis=0, initial=0)
    return (directions * reach_m * spanned).T[::-1]
