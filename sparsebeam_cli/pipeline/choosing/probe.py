"""Where the loudest sources are, in direction and distance, before there is a grid.

Delay-and-sum on the channels' coherence, so that no gain and no noisy channel passes for a near
source. A place is four numbers: its direction on the array's principal axes, and its nearness
R / (R + r) for an array of radius R, which is 0 for a plane wave.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real, Spectra
from sparsebeam_cli.fitting.data import passbands
from sparsebeam_cli.fitting.starts import FAR
from sparsebeam_cli.physics.array_shape import ArrayShape
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.solvers.matrices import squared
from sparsebeam_cli.solvers.row_blocks import row_blocks

_MOST_SOURCES = 4
_WEAKEST = 0.1  # of the first source's output; the grid's margin has to hold weaker ones
_NEAREST = 0.85  # a sixth of the array's radius
_SPACING_RAD = 0.9  # as between the fitter's starts
_CURVING = 0.4  # how far nearness moves a wavefront, against a turn of as many radians
# Places times channels times bins: what a search aims at, and what one bin may take.
_SEARCHED_ENTRIES, _MOST_ENTRIES = 4e6, 4e7
_CLIMBERS, _STEPS = 32, 8
# The rms errors of a good array: of its gains, its phases, and its positions against its size.
_GAIN_DB, _PHASE_RAD, _MISPLACED = 1.0, 0.01, 1e-3
# Near a ring's axis all distances fit about as well, and few sources stand inside an array.
_INSIDE_NATS = np.log(100)


class Sighting(NamedTuple):
    direction: Real  # (3,), from the array's centre
    distance_m: float
    output: float  # the share of the coherence that its wavefront explains
    plane_output: float  # the same for the best plane wave near it
    level_fit: float  # the share of the variance of the channels' levels that its 1 / r explains
    level_nats: float  # how much likelier it makes them, for microphones that differ by _GAIN_DB


@dataclass(frozen=True, eq=False)
class _Beams:
    model: Propagation
    dimensions: int
    axes: Real  # the last one that a flat or straight array uses points to the sources' side
    radius_m: float
    spread_m: float  # rms, along the array's longest axis
    frequency_hz: Real

    def step(self, n_bins: int) -> float:
        """Between directions, for the lowest `n_bins`."""
        wavenumber = 2 * np.pi * self.frequency_hz[n_bins - 1] / self.model.medium.sound_speed_m_s
        return float(min(_SPACING_RAD / (wavenumber * self.spread_m), 0.2))

    def lattice_size(self, step: float) -> float:
        n_directions = (2 / step, np.pi / step**2, 4 * np.pi / step**2)[self.dimensions - 1]
        return n_directions * (1 + _CURVING / step)

    def lattice(self, step: float) -> Real:
        count = round(self.lattice_size(step) / (1 + _CURVING / step))
        share, turn = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
        height = 1 - 2 * share if self.dimensions == 3 else np.sqrt(share)
        flat = np.sqrt(1 - height**2)
        around = np.c_[flat * np.cos(turn), flat * np.sin(turn), height]
        if self.dimensions == 1:
            around = np.outer(2 * share - 1, [1, 0, 0])
        nearness = np.linspace(0, _NEAREST, 2 + int(_CURVING / step))
        return self.bounded(np.c_[np.tile(around, (len(nearness), 1)), nearness.repeat(count)])

    def bounded(self, places: Real) -> Real:
        places, seen = places.copy(), slice(self.dimensions)
        length = np.linalg.norm(places[..., seen], axis=-1, keepdims=True)
        places[..., seen] /= length if self.dimensions == 3 else np.maximum(length, 1)
        if self.dimensions < 3:
            places[..., self.dimensions] = np.sqrt(1 - np.minimum(length[..., 0], 1) ** 2)
        places[..., 3] = places[..., 3].clip(0.5 / FAR, _NEAREST)
        return places

    def phases(self, places: Real, n_bins: int) -> Complex:
        """Unit wavefronts, (n_bins, M, N)."""
        offsets_m = places[:, :3] @ self.axes * self.radius_m * (1 / places[:, 3:] - 1)
        model = self.model.at_positions(self.model.mics_m.mean(axis=0) + offsets_m)
        columns = model.transfer(self.frequency_hz[:n_bins], np.arange(len(places)), single=True)
        return columns * (columns.shape[1] ** -0.5 / (abs(columns) + 1e-30))

    def outputs(self, fields: Complex, places: Real) -> Real:
        blocks = row_blocks(len(places), fields[..., 0].size)
        beams = (fields.conj().mT @ self.phases(places[each], len(fields)) for each in blocks)
        return np.nan_to_num(np.concatenate([squared(each).sum(axis=(0, 1)) for each in beams]))

    def loss_nats(self, fields: Complex, kept: float) -> float:
        """How unlikely it is that a good array's own errors leave only this share of an output."""
        wavenumber = 2 * np.pi * self.frequency_hz / self.model.medium.sound_speed_m_s
        mean_square = squared(fields).sum(axis=(1, 2)) @ wavenumber**2
        variance = mean_square * (2 * self.radius_m * _MISPLACED) ** 2 + _PHASE_RAD**2
        return float(fields.shape[1] * (1 - kept) / (2 * variance))

    def climb(self, fields: Complex, places: Real, n_steps: int, curved: bool = True) -> Real:
        """A pattern search from each place; the best one comes first."""
        moves = [(0, -1, 1) if axis < self.dimensions else (0,) for axis in range(3)]
        pattern = np.array(list(product(*moves, (0, -1, 1) if curved else (0,))), float)
        pattern[:, 3] /= 2 * _CURVING
        steps, rows = np.full(len(places), self.step(len(fields)) / 2), np.arange(len(places))
        for _ in range(n_steps):
            tried = self.bounded(places[:, None] + steps[:, None, None] * pattern)
            outputs = self.outputs(fields, tried.reshape(-1, 4)).reshape(len(places), -1)
            best = outputs.argmax(axis=1)
            places, steps = tried[rows, best], np.where(best, steps, steps / 2)
        return places[np.argsort(-outputs.max(axis=1), kind="stable")]


def find_sightings(
    spectra: Spectra, model: Propagation, shape: ArrayShape, front: Real
) -> list[Sighting]:
    """The loudest first. `front` is the side on which a flat or straight array has its sources."""
    axes = shape.principal_axes.copy()
    if shape.dimensions < 3:
        axes[shape.dimensions] = front
    spread_m = float((model.mics_m @ axes[0]).std())
    beams = _Beams(
        model, shape.dimensions, axes, shape.aperture_m / 2, spread_m, passbands(spectra)[0]
    )
    fields, n_bins = _fields(spectra), len(spectra.frequency_hz)
    levels = np.log(spectra.channel_power.sum(axis=0) + 1e-300)
    found: list[Sighting] = []
    while len(found) < min(_MOST_SOURCES, fields.shape[1] // 2):
        if found and squared(fields).sum() < _WEAKEST * found[0].output:
            break
        place = _loudest(beams, fields)
        # From inside a ring, the same delays belong to a plane wave that is nearer to its axis.
        radii = 1 / place[0, 3] - 1
        starts = place * np.outer([1, radii / np.hypot(radii, 1)], [1, 1, 1, 0])
        plane = beams.climb(fields, beams.bounded(starts), 2 * _STEPS, curved=False)[:1]
        output, plane_output = beams.outputs(fields, np.r_[place, plane]).tolist()
        if found and output < _WEAKEST * found[0].output:
            break
        centre_m, sight = model.mics_m.mean(axis=0), place[0, :3] @ axes
        sight_m = sight * beams.radius_m * (1 / place[0, 3] - 1)
        sight_m = model.medium.in_front(centre_m + sight_m) - centre_m  # not its mirror image
        distance_m = float(np.linalg.norm(sight_m))
        direction = sight_m / distance_m
        offsets_m = model.mics_m - centre_m - sight_m
        left = levels + np.log(np.vecdot(offsets_m, offsets_m))
        level_fit = float(1 - left.var() / (levels.var() + 1e-12))
        nats = len(levels) * float(levels.var()) * level_fit / (2 * (_GAIN_DB / 4.343) ** 2)
        found.append(Sighting(direction, distance_m, output, plane_output, level_fit, nats))
        nats += beams.loss_nats(fields, plane_output / (output or 1))
        if radii < 1 and nats < _INSIDE_NATS:
            found[-1] = Sighting(plane[0, :3] @ axes, np.inf, plane_output, plane_output, 0, 0)
        # As in CLEAN-SC, all that is coherent with the source goes with it.
        signal = fields.conj().mT @ beams.phases(place, n_bins)
        signal /= np.linalg.norm(signal, axis=1, keepdims=True) + 1e-30
        fields = fields - fields @ signal @ signal.conj().mT
    return found


def _fields(spectra: Spectra) -> Complex:
    """The leading eigenvectors of the coherence, above the rest: (F, M, K), of norm 1 in all."""
    rms = np.sqrt(spectra.channel_power) + 1e-150
    values, vectors = np.linalg.eigh(spectra.csm / rms[:, :, None] / rms[:, None])
    count = min(_MOST_SOURCES, values.shape[1] // 2)
    excess = (values[:, -count:] - values[:, -count - 1, None]).clip(min=0)
    excess *= spectra.frequency_hz[:, None]  # long waves are coherent whatever the sources
    fields = vectors[..., -count:] * np.sqrt(excess / (excess.sum() or 1))[:, None]
    return fields.astype(np.complex64)


def _loudest(beams: _Beams, fields: Complex) -> Real:
    """(1, 4). All places are tried at the lowest bins, and the best are followed upwards."""
    n_mics, frequency_hz = fields.shape[1], beams.frequency_hz
    n_bins = len(fields)
    while (
        n_bins > 1 and n_bins * n_mics * beams.lattice_size(beams.step(n_bins)) > _SEARCHED_ENTRIES
    ):
        n_bins -= 1
    step = beams.step(n_bins)
    while n_mics * beams.lattice_size(step) > _MOST_ENTRIES:
        step *= 1.1
    places = beams.lattice(step)
    places = places[np.argsort(-beams.outputs(fields[:n_bins], places), kind="stable")[:_CLIMBERS]]
    while True:
        places = beams.climb(fields[:n_bins], places, _STEPS)
        if n_bins == len(fields):
            return beams.climb(fields, places[:1], 4 * _STEPS)
        # A higher bin also tells grating lobes apart, so it is asked before any place is dropped.
        n_bins = max(n_bins + 1, int(np.searchsorted(frequency_hz, 2 * frequency_hz[n_bins - 1])))
        order = np.argsort(-beams.outputs(fields[:n_bins], places), kind="stable")
        places = places[order[: max(len(places) // 2, 4)]]
