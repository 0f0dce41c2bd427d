"""A source's wavefront: its place, and what a real source adds to an ideal one.

A source has six offsets from the place where it started. Three move it: first along the grid,
then off it. The others are its directivity, as the gradient of its amplitude with the direction
of radiation, which is exact for a dipole. Each offset counts about one radian or one whole.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Grid, Index, Mask, Real
from sparsebeam_cli.fitting.starts import FAR, Starts
from sparsebeam_cli.physics.grids import tangents
from sparsebeam_cli.physics.noise import PASSBAND_NODES, PASSBAND_WEIGHTS
from sparsebeam_cli.solvers.likelihood.model import Wavefronts
from sparsebeam_cli.solvers.matrices import squared

N_OFFSETS = 6
# A place and three beside it. Derivatives must hold for any propagation, so none is written out.
PROBES = 1e-5 * np.eye(4, 3, -1)
_NEAREST = 4.0  # times its first nearness
_MOST_GROWTH = 2.0  # nepers, of a wavefront that is carried on from beside a null


class _Chart(NamedTuple):
    """A place is (u, s), a direction and one over the distance. Planes are linear in it."""

    steps: Real  # (3, 4), of (u, s) for each offset
    frame: Real  # (3, 3), two directions across the line of sight, and that line


@dataclass(frozen=True, eq=False)
class Sources:
    """The likelihood's `Steering`, for the bins at `frequency_hz`."""

    grid: Grid
    starts: Starts
    frequency_hz: Real
    spread_hz: Real  # the rms width of each bin; 0 where its sound has one frequency

    def __call__(
        self, origins: Index, offsets: Real, bins: Index | slice = slice(None)
    ) -> Wavefronts:
        bins_hz, widths_hz = self.frequency_hz[bins], self.spread_hz[bins]
        n_bins, count, n_mics = len(bins_hz), len(origins), len(self.starts.model.mics_m)
        if not count:
            shapes = (n_mics, 0), (n_mics, 0, N_OFFSETS), (0, n_mics, 0)
            return Wavefronts(*(np.zeros((n_bins, *each), complex) for each in shapes))
        # Past infinity, or past a flat array's horizon, a wavefront goes on as it did before.
        probes = offsets[:, None, :3] + PROBES
        places_m, inward_m, excess = self._placed(origins, probes)
        model = self.starts.model.at_positions(
            np.r_[places_m, inward_m].reshape(-1, 3) if excess.any() else places_m.reshape(-1, 3)
        )
        columns = model.transfer(bins_hz).reshape(n_bins, n_mics, -1, 4)
        centre = columns[:, :, :count, 0]
        onward: Complex | Real = np.ones((1, 1, 1))
        if excess.any():
            growth = _growth(columns[:, :, :count], columns[:, :, count:], excess)
            columns, onward = columns[:, :, :count] * growth, growth[..., 0]
        tilts = self._tilts(origins, places_m[:, 0])
        pattern = 1 + np.vecdot(tilts, offsets[:, 3:])
        mean, modes = centre, np.zeros((n_bins, 0, n_mics, count), complex)
        kept = np.ones((n_bins, 1, 1))  # of the slopes, by the mean over the bin
        if widths_hz.any():
            nodes_hz = bins_hz[:, None] + widths_hz[:, None] * PASSBAND_NODES[1:]
            mean, modes = _smeared(centre, model.transfer(nodes_hz, 4 * np.arange(count)))
            kept = np.minimum(abs(mean) / (abs(centre) + 1e-30), 1)
        slopes = np.empty((n_bins, n_mics, count, N_OFFSETS), complex)
        moved = columns[..., 1:] - columns[..., :1]
        np.multiply(moved, (kept * (pattern / PROBES[1, 0]))[..., None], out=slopes[..., :3])
        np.multiply((mean * onward)[..., None], tilts, out=slopes[..., 3:])
        factor = pattern * onward
        return Wavefronts(mean * factor, slopes, modes * factor[:, None])

    @cached_property
    def along_the_grid(self) -> Mask:
        """(N, 6): for each start, the offsets that are always fitted."""
        counts = np.full(len(self.starts.cells), min(self.starts.shape.dimensions, 2))
        counts[self.starts.cells >= 0] = len(tangents(self.grid, 0))
        if self._turns and self.starts.shape.dimensions > 1:  # few sources lie at its one elevation
            counts[:] = 2
        return np.arange(N_OFFSETS) < counts[:, None]

    def positions(self, origins: Index, offsets: Real) -> Real:
        """For (K, P, 3) offsets, in metres. A plane wave's source is very far away."""
        if not len(origins):
            return offsets
        return self.starts.model.medium.in_front(self._placed(origins, offsets)[0])

    def _placed(self, origins: Index, offsets: Real) -> tuple[Real, Real, Real]:
        """For (K, P, 3) offsets: the nearest possible positions, others a little further inside
        what is possible, and how many times as far outside the offsets lie.
        """
        starts = self.starts
        steps = np.array([self._chart(origin).steps for origin in origins.tolist()])
        moved = offsets[..., 1:] @ steps[:, 1:] if self._turns else offsets @ steps
        directions = starts.directions[origins, None] + moved[..., :3]
        nearness = starts.nearness[origins, None] + moved[..., 3]
        if self._turns:
            turned = (directions[..., 0] + 1j * directions[..., 1]) * np.exp(1j * offsets[..., 0])
            directions = np.stack([turned.real, turned.imag, directions[..., 2]], axis=-1)
        least, unit = 1 / (FAR * starts.shape.aperture_m), self._nearness_unit(origins)[:, None]
        beyond = np.zeros((2, *nearness.shape))
        beyond[0] = (least - nearness).clip(min=0) / unit
        radius = np.ones_like(nearness)
        if self._folds:
            normal = starts.shape.principal_axes[2]
            heights = directions @ normal
            flat = directions - heights[..., None] * normal
            radius = np.linalg.norm(flat, axis=-1).clip(min=1e-12)
            beyond[1] = (radius - 1).clip(min=0)
        excess = beyond.sum(axis=0)
        inward = beyond / np.maximum(excess, 1e-100) * 1e-2
        placed = []
        for back in (0 * inward, inward)[: 1 + bool(excess.any())]:
            if self._folds:
                within = np.minimum(radius, 1) - back[1]
                rise = np.copysign(np.sqrt(1 - within**2), heights + 1e-9 * self._side)
                directions = flat * (within / radius)[..., None] + rise[..., None] * normal
            near = nearness.clip(least, _NEAREST * unit) + back[0] * unit
            placed.append(starts.centre_m + directions / near[..., None])
        return placed[0], placed[-1], excess * 1e2

    @cached_property
    def _turns(self) -> bool:
        """Whether the grid is a circle of azimuths, along which the first offset leads."""
        return (
            self.grid.kind == "directions"
            and len(tangents(self.grid, 0)) == 1
            and len(self.grid.axes.get("azimuth_deg", ())) > 1
        )

    @cached_property
    def _folds(self) -> bool:
        """A flat array hears a direction only by its part in the array's plane."""
        return self.grid.plane_waves and self.starts.shape.dimensions == 2

    @cached_property
    def _side(self) -> float:
        return float(np.sign(self.starts.directions[-1] @ self.starts.shape.principal_axes[2]))

    def _nearness_unit(self, origins: Index) -> Real:
        if self.grid.plane_waves:
            return np.full(len(origins), 1 / (_NEAREST * self.starts.shape.aperture_m))
        return self.starts.nearness[origins]

    def _chart(self, origin: int) -> _Chart:
        if origin not in self.starts.charts:
            sight, cell = self.starts.directions[origin], self.starts.cells[origin]
            axes = self.starts.shape.principal_axes
            frame = _orthonormal(np.r_[sight[None], axes])[[1, 2, 0]]
            across = axes[:2] if self._folds else frame[:2]
            along = (
                tangents(self.grid, cell) if cell >= 0 else across[: self.starts.shape.dimensions]
            )
            if self._turns:
                along = np.cross([0, 0, 1], sight)[None]
            moves = np.c_[
                along @ across.T, -(along @ sight) * (cell >= 0 and not self.grid.plane_waves)
            ]
            moves = _orthonormal(
                np.r_[
                    moves, np.eye(3)[[0, 1, 2] if self.grid.plane_waves or cell < 0 else [2, 0, 1]]
                ]
            )
            unit = self._nearness_unit(np.array([origin]))
            self.starts.charts[origin] = _Chart(
                np.c_[moves[:, :2] @ across, moves[:, 2] * unit], frame
            )
        return self.starts.charts[origin]

    @cached_property
    def _listeners_m(self) -> Real:
        return np.r_[self.starts.model.mics_m, self.starts.centre_m[None]]

    def _tilts(self, origins: Index, places_m: Real) -> Real:
        """(M, K, 3): how the direction towards each microphone differs from that to the centre."""
        outward = self._listeners_m[:, None] - places_m
        outward /= np.linalg.norm(outward, axis=2, keepdims=True)
        frames = np.array([self._chart(origin).frame for origin in origins.tolist()])
        turns = np.vecdot((outward[:-1] - outward[-1])[:, :, None], frames)
        return turns / np.sqrt(np.mean(turns**2, axis=(0, 2)) + 1e-20)[:, None]


def _growth(columns: Complex, inward: Complex, excess: Real) -> Complex:
    """(columns / inward)^excess, by real functions, which are several times faster."""
    ratio = (columns + 1e-30) / (inward + 1e-30)
    size = np.exp((excess / 2 * np.log(squared(ratio))).clip(-_MOST_GROWTH, _MOST_GROWTH))
    phase = excess * np.angle(ratio)
    ratio.real, ratio.imag = size * np.cos(phase), size * np.sin(phase)
    return ratio


def _smeared(centre: Complex, beside: Complex) -> tuple[Complex, Complex]:
    """The mean of (F, M, K) columns over their bins, and two further modes, (F, 2, M, K).

    `beside` are the columns at the other two nodes. The phase that all microphones share goes.
    """
    shared = np.sign(np.vecdot(beside.mT, centre.mT[:, None]))
    below, above = (beside * shared[:, :, None]).swapaxes(0, 1)
    bend = above + below - 2 * centre
    modes = np.stack([(above - below) * 12**-0.5, bend * 18**-0.5], axis=1)
    return centre + PASSBAND_WEIGHTS[1] * bend, modes


def _orthonormal(rows: Real) -> Real:
    """Gram and Schmidt's three rows, without those that the earlier ones nearly span."""
    basis = np.zeros((0, 3))
    for row in rows:
        rest = row - row @ basis.T @ basis
        if len(basis) < 3 and (length := np.linalg.norm(rest)) > 1e-3:
            basis = np.r_[basis, rest[None] / length]
    return basis
