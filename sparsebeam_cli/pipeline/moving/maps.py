"""The pieces of a result whose grid follows an object.

The fit gives the table and the regions, and the method chooses the map.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from sparsebeam_cli.datatypes import Band, Complex, Estimate, Index, Mask, Real, RowField, Spectra
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.fitting.moving.levels import delay_and_sum, emitted_levels
from sparsebeam_cli.fitting.moving.places import on_the_grid
from sparsebeam_cli.fitting.moving.scene import MovingScene
from sparsebeam_cli.fitting.moving.search import find_emitters
from sparsebeam_cli.fitting.moving.stretches import Passage
from sparsebeam_cli.physics.motion import Rotation, carried
from sparsebeam_cli.physics.peaks import components
from sparsebeam_cli.pipeline.maps import Piece, Recipe, chunks_between, describe_map, stacked_maps
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood.proposals import DYNAMIC_RANGE
from sparsebeam_cli.solvers.likelihood.selection import least_excess
from sparsebeam_cli.solvers.matrices import diagonal
from sparsebeam_cli.sources.rows import point_row
from sparsebeam_cli.sources.table import SourceTable
from sparsebeam_cli.sources.tones import with_whole_tones
from sparsebeam_cli.spectra.framing import frame_edges
from sparsebeam_cli.spectra.leakage import with_leakage
from sparsebeam_cli.spectra.plan import SpectrumPlan

_SHARED_OCTAVES, _SHARED_BINS = 1 / 3, 16  # of single bins that are searched together
_TONE_BINS = 3  # beside a map's own, by which a tone is told from noise
_WINDOW_SHARE = 0.15  # of a level's variance, as in `sources.points`
_MUCH = 0.5  # of the measured power
_STANDS = (
    "Much of the sound comes from sources that stand still, and is left off the moving map; "
    "a run without motion shows them."
)
_ARC = (
    "The sources form an arc around the axis, as one does if the speed is a little off or "
    "wanders; correct motion.rotation.rpm, or use a tacho."
)
_FEWEST_ON_AN_ARC = 3
_ASTRAY = (
    "Much of the sound is coherent, but neither moves as motion says nor stands still; check the "
    "speed, its sense, the centre and the geometry, and that the grid holds the sources."
)


@dataclass(frozen=True, eq=False)
class MovingMaps:
    scene: MovingScene
    plan: SpectrumPlan

    def passage(self, frames: slice, bins: Index) -> Passage:
        blocks, source = self.plan.blocks, self.scene.source
        assert blocks is not None
        edges = frame_edges(blocks, source.n_samples)
        edges = np.r_[edges[:-1][frames][0], edges[1:][frames][-1]]
        start_s, stop_s = source.start_s + edges / source.sample_rate_hz
        first, last = np.clip(bins[[0, -1]] + [-_TONE_BINS, _TONE_BINS], 1, (blocks.size - 1) // 2)
        return Passage(self.scene, blocks, np.arange(first, last + 1), (start_s, stop_s))

    def pieces(
        self, recipe: Recipe, frames: Iterable[Spectra], workers: Workers
    ) -> Iterator[Piece]:
        """`frames` are the spectra as the microphones hear them."""
        plan = self.plan
        firsts = list(range(len(plan.bands)))
        if not recipe.banded:
            octaves = np.log2(plan.bins + _SHARED_BINS / (2**_SHARED_OCTAVES - 1))
            numbers = (octaves - octaves[0]) // _SHARED_OCTAVES
            firsts = np.unique(numbers, return_index=True)[1].tolist()
        groups = chunks_between([*firsts, len(plan.bands)])
        parts = ((index, maps, heard) for index, heard in enumerate(frames) for maps in groups)
        # The samples stay in this process, and the compiled loops leave the interpreter free.
        with ThreadPoolExecutor(workers.jobs) as threads:
            mapper = threads.map if workers.jobs > 1 else map
            while some := list(islice(parts, 2 * workers.jobs)):
                yield from mapper(partial(self._piece, recipe), *zip(*some, strict=True))

    def _piece(self, recipe: Recipe, frame: int, maps: slice, heard: Spectra) -> Piece:
        plan, bands = self.plan, self.plan.bands[maps]
        chosen = slice(bands[0].bins.start, bands[-1].bins.stop)
        fit = _Fit(recipe, self.passage(slice(frame, frame + 1), plan.bins[chosen]), heard)
        described, rows, powers = [], [], np.zeros(3)
        for band in bands:
            band = replace(band, shares=band.shares * plan.weights[band.bins])
            problem = Problem(heard.select(band.bins), recipe.grid, recipe.model)
            own = plan.bins[band.bins] - fit.passage.bins[0]
            table, listed = fit.table(band, own)
            estimates = fit.estimates(own, listed)
            described.append(describe_map(recipe, problem, estimates, band.shares, table))
            rows.append(table.rows)
            powers[:2] += (
                band.shares @ problem.spectra.channel_power.mean(axis=1),
                table.outside_power,
            )
        loudest = heard.channel_power[chosen].sum(axis=1).max()
        shares = {_STANDS: fit.found.standing_share, _ASTRAY: fit.found.astray_share}
        warnings = {text: loudest for text, share in shares.items() if share > _MUCH}
        if fit.lies_on_an_arc():
            warnings[_ARC] = loudest
        datasets = stacked_maps(described, (1, len(bands)))
        return Piece(slice(frame, frame + 1), maps, datasets, [rows], warnings, powers)


class _Fit:
    """The moving sources of a passage. Powers are those at the reference."""

    def __init__(self, recipe: Recipe, passage: Passage, heard: Spectra) -> None:
        self.recipe, self.passage, self.found = recipe, passage, find_emitters(passage)
        self.levels = emitted_levels(passage, self.found.emitters)
        pairs = zip(self.found.emitters, self.found.covariances, strict=True)
        moving = [(emitter.place_m, covariance) for emitter, covariance in pairs if emitter.moves]
        self.places_m = np.array([each[0] for each in moving]).reshape(-1, 3)
        self.placed = [on_the_grid(passage, *each) for each in moving]
        self.ranges_m = self._ranges_m(self.places_m)
        self.frequency_hz = passage.bins * passage.bin_width_hz
        self.blank = Spectra(
            self.frequency_hz,
            passage.n_blocks,
            bin_width_hz=heard.bin_width_hz,
            snapshot_worth=heard.snapshot_worth,
            bin_worth=heard.bin_worth,
        )

    def _ranges_m(self, places_m: Real) -> Real:
        return np.linalg.norm(places_m - self.recipe.model.reference_m, axis=-1)

    def lies_on_an_arc(self) -> bool:
        """Whether some form a chain at one radius, too dense for the array to show its gaps."""
        rotation, beam_m = self.passage.scene.motion, self.passage.beam_m
        places_m = np.array([each.place_m for each in self.placed if each.inside])
        if not isinstance(rotation, Rotation) or len(places_m) < _FEWEST_ON_AN_ARC:
            return False
        radii_m = np.linalg.norm(np.cross(places_m - rotation.centre_m, rotation.axis), axis=1)
        linked = np.linalg.norm(places_m[:, None] - places_m, axis=2) < beam_m
        linked &= abs(radii_m[:, None] - radii_m) < beam_m / 5
        return max(map(len, components(linked))) >= _FEWEST_ON_AN_ARC

    @cached_property
    def _emitted(self) -> list[Spectra]:
        """Each source's power at 1 m, as the spectra of one channel."""
        powers = diagonal(self.levels.csm).T + self.levels.noise.T
        return [
            with_leakage(replace(self.blank, stored_csm=each[:, None, None])) for each in powers
        ]

    def table(self, band: Band, bins: Index) -> tuple[SourceTable, Mask]:
        """Of one map, and which of the sources it lists."""
        levels, weights, found = self.levels, band.shares, self.found
        n_looks = self.blank.select(bins).n_independent_bins
        by_bin, noise = diagonal(levels.csm).real[bins], weights @ levels.noise[bins]
        powers = weights @ by_bin

        def least(n_snapshots: float) -> float:
            return least_excess(1 / (1 / (n_snapshots * n_looks) + found.misfit), found.needed_nats)

        inside = np.array([each.inside for each in self.placed], bool)
        listed = inside & (powers > noise * list(map(least, levels.n_snapshots)))
        at_reference = powers / self.ranges_m**2
        faintest = DYNAMIC_RANGE * at_reference[listed].max(initial=0)
        rows = []
        for at in np.flatnonzero(listed & (at_reference > faintest)).tolist():
            variance = (
                1
                / (levels.n_snapshots[at] * n_looks)
                * (_WINDOW_SHARE + (1 + noise[at] / powers[at]) ** 2 - 1)
            )
            place_m, errors_m, *_ = self.placed[at]
            power = at_reference[at]
            row = point_row(self.recipe.grid, place_m, power, errors_m, power * np.sqrt(variance))
            row.details["distance_m"] = float(self.ranges_m[at])
            rows += with_whole_tones(
                self._emitted[at].select(bins), weights, [row], by_bin[:, [at]]
            )
        rows.sort(key=lambda row: -row.power)
        beam_noise = (
            weights @ levels.beam_noise[bins] / self._ranges_m(self.passage.scene.middle_m) ** 2
        )
        floor_power = max(least(self.blank.n_independent) * beam_noise, faintest)
        floor_power = min([floor_power, *(each.power for each in rows)])
        outside = (weights @ levels.heard[bins])[~inside].sum()
        return SourceTable(rows, float(floor_power), outside), listed

    def estimates(self, bins: Index, listed: Mask) -> list[Estimate]:
        recipe, levels = self.recipe, self.levels
        values, vectors = np.linalg.eigh(levels.csm[bins][:, listed][..., listed])
        factor = vectors * np.sqrt(values.clip(min=0))[:, None]
        if recipe.options.name == "clean-sc":
            return self._deconvolved(bins, listed, factor)
        wavenumbers = 2 * np.pi * self.frequency_hz[bins] / self.passage.scene.speed_m_s
        ranges_m = self.ranges_m[listed]
        factor = factor * (np.exp(-1j * np.outer(wavenumbers, ranges_m)) / ranges_m)[..., None]
        own_cells = np.array([each.cell for each in self.placed], int)[listed]
        cells, in_cell = np.unique(own_cells, return_inverse=True)
        rows = (np.arange(len(cells))[:, None] == in_cell) @ factor
        maps: Real = np.zeros((len(bins), recipe.grid.size))
        maps[:, cells] = np.vecdot(rows, rows).real
        if recipe.options.name == "cbf":
            maps = self._beams[bins]
        heard, residual = levels.heard[bins], levels.residual[bins]
        explained = heard[:, listed].sum(axis=1) / (heard.sum(axis=1) + residual + 1e-300)
        fixed = {"converged": float(self.found.converged), "iterations": float(self.found.rounds)}
        return [
            Estimate(power, fixed | {"explained": share, "noise_power": left}, RowField(cells, own))
            for power, own, share, left in zip(maps, rows, explained, residual, strict=True)
        ]

    @cached_property
    def _beams(self) -> Real:
        remove_diagonal = self.recipe.options.model_dump()["remove_diagonal"]
        return (
            delay_and_sum(self.passage, remove_diagonal)
            / self._ranges_m(self.recipe.grid.points) ** 2
        )

    def _deconvolved(self, bins: Index, listed: Mask, factor: Complex) -> list[Estimate]:
        """By the method itself, from the CSM of the sources halted where the object is nearest."""
        recipe, poses = self.recipe, self.passage.survey.poses
        pose = poses[self.passage.scene.ranges_m(poses)[:, 0].argmin()]
        points_m, places_m = carried(pose, recipe.grid.points), carried(pose, self.places_m[listed])
        frequency_hz = self.frequency_hz[bins]
        columns = recipe.model.at(places_m).transfer(frequency_hz) / self._ranges_m(places_m)
        fields = columns @ factor
        csm = fields @ fields.conj().mT
        diagonal(csm)[...] += self.levels.residual[bins, None]
        halted = replace(self.blank.select(bins), stored_csm=csm)
        problem = Problem(halted, recipe.grid, recipe.model.at(points_m))
        to_rest = (self._ranges_m(points_m) / self._ranges_m(recipe.grid.points)) ** 2
        estimates = METHODS[recipe.options.name].estimate(problem, recipe.options)
        return [replace(each, power=each.power * to_rest) for each in estimates]
