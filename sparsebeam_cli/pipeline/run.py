"""A job as one solved frame after another, for the result file, `--live` and `iter_frames`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sparsebeam_cli.checks.geometry import check_fit
from sparsebeam_cli.checks.mirrors import check_mirror
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.datatypes import Grid, Index, Real, Source, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.results import FLOOR, UNEXPLAINED, LevelScale, SourceTable
from sparsebeam_cli.io.sources import Recording, StoredSpectra
from sparsebeam_cli.levels.holography import holography_axes
from sparsebeam_cli.pipeline.job import Job
from sparsebeam_cli.pipeline.maps import Piece, Recipe
from sparsebeam_cli.pipeline.moving.hint import looks_smeared, motion_hint
from sparsebeam_cli.pipeline.tasks import solve
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.activity import bins_done
from sparsebeam_cli.sources.rows import detail_columns
from sparsebeam_cli.sources.tracking import Tracker

# A stage's name, and the share of it that is done, or what tells that share at any time.
Progress = Callable[[str, float | Callable[[], float]], None]

_LEAKAGE_SHARE = 1e-3  # of the loudest bin: the Hann window's first side lobe
_MUCH = 0.25  # of the measured power
_LEFT_OUT = (
    "Much of the sound comes from outside the grid or the aperture, and is left off the map; "
    "widen them to see it.",
    f"{UNEXPLAINED}; it may come from many "
    "sides or from outside the grid, or the geometry or the channel order may be wrong.",
)


def no_progress(stage: str, share: object) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Frame:
    time_s: float  # its centre
    power: Real  # (F, *grid), as one frame of `Result.power`
    sources: SourceTable  # its rows of `Result.sources`


class Run:
    """`config` and `spectra` serve a caller who runs several methods on the same spectra."""

    def __init__(
        self,
        job: Job,
        workers: Workers,
        progress: Progress = no_progress,
        config: Config | None = None,
        spectra: Iterable[Spectra] | None = None,
    ) -> None:
        self.job, self.config = job, config or job.measurement.config
        self.scale = level_scale(job, self.config)
        self.columns = ["time_s", "frequency_hz", *job.grid.coordinates, "power", "level_db", "id"]
        self.columns += detail_columns(job.grid) + ["sound_power_db"] * bool(self.config.holography)
        self.columns += ["rpm", "order"] * bool(self.config.spectrum.orders)
        self._recipe = _recipe(job, self.config, self.scale)
        self._workers, self._progress = workers, progress
        if spectra is None:
            method, report = self.config.method, partial(progress, "spectra")
            progress("spectra", 0)
            spectra = job.measurement.frames(
                workers.jobs, report, method.wants_phases, method.wants_onsets
            )
        self._spectra = spectra
        frame_s = self.config.spectrum.frame_s or 1.0
        self._trackers: dict[int, Tracker] = defaultdict(partial(Tracker, job.grid, frame_s))
        self._loudest: Spectra | None = None
        self._strongest: tuple[int, Source] | None = None  # of that frame: its map, and its row
        self._is_smeared = False  # whether a map of that frame could be that of a moving source
        self._times_s: dict[int, float] = {}  # of the frames that are being solved
        self._warnings: Counter[str] = Counter()  # its | keeps the larger value
        self._powers = np.zeros(3)
        self._n_maps = self._n_unconverged = 0

    def frames(self, store: Callable[[Piece], None] | None = None) -> Iterator[Frame]:
        """One frame's maps may outgrow the memory: a `store` takes them in place of `power`."""
        job, plan, source = self.job, self.job.measurement.plan, self.job.measurement.source
        is_live = isinstance(source, Recording) and source.wait_for is not None
        if job.follower:
            pieces = job.follower.pieces(self._recipe, self._noted(), self._workers)
        else:
            pieces = solve(
                self._recipe, plan, self._noted(), job.background, self._workers, is_live
            )
        self._progress("maps", partial(self._share_done, bins_done()))
        maps: list[Real] = []
        sources: dict[int, list[list[Source]]] = defaultdict(list)
        for piece in pieces:
            if store:
                store(piece)
            else:
                maps.append(piece.datasets["power"].values)
            for index, by_map in enumerate(piece.sources, piece.frames.start):
                sources[index] += by_map
            self._tally(piece)
            if piece.maps.stop == len(plan.bands):
                power = np.concatenate(maps, axis=1) if maps else np.empty((len(sources), 0))
                for (index, by_map), own in zip(sources.items(), power, strict=True):
                    time_s = self._times_s.pop(index)
                    yield Frame(time_s, own, self._table(time_s, by_map))
                maps.clear()
                sources.clear()

    def remarks(self) -> list[str]:
        """The warnings about the frames so far."""
        job, config, loudest, powers = self.job, self.config, self._loudest, self._powers
        if loudest is None or not loudest.channel_power.any():
            return []
        sign_in_doubt = isinstance(job.measurement.source, StoredSpectra) or config.input.conjugate
        audible = _LEAKAGE_SHARE * loudest.channel_power.sum(axis=1).max()
        remarks = [warning for warning, power in self._warnings.items() if power >= audible]
        remarks += [
            text
            for power, text in zip(powers[1:], _LEFT_OUT, strict=True)
            if power > _MUCH * powers[0]
        ]
        fitted = Problem(loudest, job.grid, job.model, loudest.chance or job.background)
        mirror = None
        if self._strongest and not job.follower:  # whose maps are not those of these spectra
            band, row = self._strongest
            mirror = check_mirror(fitted.select(job.measurement.plan.bands[band].bins), row)
        if mirror:  # a wider grid would only show the image
            remarks = [each for each in remarks if each not in _LEFT_OUT] + [mirror]
        elif not job.follower and (sign_in_doubt or _LEFT_OUT[0] not in remarks):
            remarks += check_fit(fitted, may_be_conjugated=sign_in_doubt)
        if self._is_smeared or (not self._strongest and _LEFT_OUT[1] in remarks):
            remarks += motion_hint(job, loudest)
        if self._n_unconverged:
            remarks.append(
                f"{config.method.name} did not converge in {self._n_unconverged} of "
                f"{self._n_maps} maps; /diagnostics/converged marks them."
            )
        return remarks

    def _noted(self) -> Iterator[Spectra]:
        most = -np.inf
        for index, spectra in enumerate(self._spectra):
            self._times_s[index] = spectra.time_s
            if (power := spectra.channel_power.sum()) > most:
                most, self._loudest = power, spectra
            yield spectra

    def _tally(self, piece: Piece) -> None:
        converged = piece.datasets["diagnostics/converged"].values
        self._warnings |= Counter(piece.warnings)
        self._powers += piece.powers
        self._is_smeared |= any(
            map(looks_smeared, piece.sources[0], piece.datasets[FLOOR].values[0])
        )
        self._n_maps += converged.size
        self._n_unconverged += int(np.count_nonzero(~converged))

    def _share_done(self, earlier_bins: int) -> float:
        """By the bins, which move within a band; a cluster's workers tell only of whole maps."""
        plan = self.job.measurement.plan
        by_bins = 0.99 * (bins_done() - earlier_bins) / len(plan.frequency_hz)
        return max(by_bins, self._n_maps / len(plan.bands)) / len(plan.time_s)

    def _table(self, time_s: float, by_map: list[list[Source]]) -> SourceTable:
        plan, rows = self.job.measurement.plan, []
        if self._loudest and time_s == self._loudest.time_s:
            firsts = [(index, sources[0]) for index, sources in enumerate(by_map) if sources]
            self._strongest = max(firsts, key=lambda first: first[1].power, default=None)
        for index, sources in enumerate(by_map):
            identities: Iterable[int] = range(len(sources))
            if plan.framed and sources:
                identities = self._trackers[index].identify(time_s, sources)
            place = {"time_s": time_s, "frequency_hz": plan.bands[index].centre_hz}
            rows += [
                {**place, **each.coordinates, **each.details, "power": each.power, "id": number}
                for each, number in zip(sources, identities, strict=True)
                if number >= 0
            ]
        table = np.array(
            [tuple(row.get(name, np.nan) for name in self.columns) for row in rows],
            [(name, np.int64 if name == "id" else np.float64) for name in self.columns],
        )
        table["level_db"] = self.scale.level_db(table["power"])
        return table


def level_scale(job: Job, config: Config) -> LevelScale:
    unit, weighting = job.measurement.unit, config.spectrum.weighting
    decibel = "dB" if weighting == "Z" else f"dB({weighting})"
    if METHODS[config.method.name].kind == "pseudo":
        return LevelScale("1", 1.0, "dB, pseudo-spectrum")
    if unit != "Pa":
        return LevelScale(f"{unit}^2", 1.0, f"{decibel} re 1 {unit}")
    reference_pa = job.model.medium.reference_pressure_pa
    return LevelScale("Pa^2", reference_pa**2, f"{decibel} re {reference_pa * 1e6:g} uPa")


def _recipe(job: Job, config: Config, scale: LevelScale) -> Recipe:
    if config.holography and job.measurement.unit != "Pa":
        raise InputError(
            "Holography reports pascals and watts, and this input is not calibrated; "
            "set input.calibration."
        )
    if config.holography:
        holography_axes(config.holography, job.grid, [])  # which refuses plane waves
    if job.background and METHODS[config.method.name].background == "refused":
        raise InputError(
            f"{config.method.name} cannot take a background out; "
            "remove input.background, or choose another method."
        )
    return Recipe(
        config.method,
        job.grid,
        job.model,
        _region_cells(config, job.grid),
        config.holography,
        job.measurement.unit,
        scale.power_units,
        banded=config.spectrum.bands is not None,
    )


def _region_cells(config: Config, grid: Grid) -> dict[str, Index]:
    cells = {}
    for name, region in config.regions.items():
        try:
            cells[name] = region.cells(grid)
        except InputError as error:
            raise InputError(f"regions.{name}: {error}") from None
    return cells
