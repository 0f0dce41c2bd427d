"""One input to one result file."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import h5py
import numpy as np

from sparsebeam_cli.checks.geometry import check_fit
from sparsebeam_cli.config.loading import LoadedConfig
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.datatypes import Grid, Index, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.atomic import check_replaceable, replacing_hdf5
from sparsebeam_cli.io.hdf5.datasets import add_axis, add_dataset
from sparsebeam_cli.io.results import UNEXPLAINED, LevelScale, Result, file_kind, read_result
from sparsebeam_cli.io.results_writer import ResultWriter, add_grid
from sparsebeam_cli.io.sources import StoredSpectra
from sparsebeam_cli.levels.holography import holography_axes
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.job import Job, open_job
from sparsebeam_cli.pipeline.maps import Piece, Recipe
from sparsebeam_cli.pipeline.tasks import solve
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.sources.rows import detail_columns
from sparsebeam_cli.sources.tracking import Tracker

Progress = Callable[[str, float], None]  # a stage's name, and the share of it that is done

_LEAKAGE_SHARE = 1e-3  # of the loudest bin: the Hann window's first side lobe
_MUCH = 0.25  # of the measured power
_LEFT_OUT = (
    "Much of the sound comes from outside the grid or the aperture, and is left off the map; "
    "widen them to see it.",
    f"{UNEXPLAINED}; it may come from many "
    "sides or from outside the grid, or the geometry or the channel order may be wrong.",
)


def no_progress(stage: str, share: float) -> None:
    pass


def check_result_replaceable(output: Path, inputs: Iterable[Path], force: bool) -> None:
    check_replaceable(output, inputs, lambda path: file_kind(path) == "result", force)


def localize_to_file(
    given: InputRef,
    loaded: LoadedConfig,
    output: Path,
    workers: Workers,
    force: bool = False,
    progress: Progress = no_progress,
) -> None:
    check_result_replaceable(output, given.paths + loaded.files, force)
    with open_job(given, loaded.config, workers.jobs) as job, replacing_hdf5(output) as file:
        write_result(file, job, workers, progress)


def result_in_memory(
    job: Job, workers: Workers, config: Config | None = None, frames: list[Spectra] | None = None
) -> Result:
    with h5py.File(io.BytesIO(), "w") as file:
        write_result(file, job, workers, no_progress, config, frames)
        return read_result(file)


def write_result(
    file: h5py.File,
    job: Job,
    workers: Workers,
    progress: Progress = no_progress,
    config: Config | None = None,
    frames: Iterable[Spectra] | None = None,
) -> None:
    """`config` and `frames` serve a caller who runs several methods on the same spectra."""
    config, plan, grid = config or job.measurement.config, job.measurement.plan, job.grid
    n_maps = len(plan.time_s) * len(plan.bands)
    scale = level_scale(job, config)
    recipe = _recipe(job, config, scale)
    _add_axes(file, job, config)
    columns = ["time_s", "frequency_hz", *grid.coordinates, "power", "level_db", "id"]
    writer = ResultWriter(file, scale, columns + detail_columns(grid))
    if frames is None:
        frames = job.measurement.frames(
            workers.jobs, partial(progress, "spectra"), config.method.wants_phases
        )
    loudest: list[Spectra] = []
    pieces = solve(recipe, plan, _noting_the_loudest(frames, loudest), job.background, workers)
    table = _SourceRows(job, scale)
    warnings: Counter[str] = Counter()  # its | keeps the larger value
    n_done, n_unconverged, powers = 0, 0, np.zeros(3)
    for _, run in groupby(pieces, key=lambda piece: piece.frames.start):
        for piece in run:
            writer.write_maps(piece.frames, piece.maps, piece.datasets)
            table.add(piece)
            warnings |= Counter(piece.warnings)
            powers += piece.powers
            converged = piece.datasets["diagnostics/converged"].values
            n_done += converged.size
            n_unconverged += int(np.count_nonzero(~converged))
            progress("maps", n_done / n_maps)
        writer.write_sources(table.take())
    sign_in_doubt = isinstance(job.measurement.source, StoredSpectra) or config.input.conjugate
    fitted = Problem(loudest[0], grid, job.model, job.background)
    audible = _LEAKAGE_SHARE * loudest[0].channel_power.sum(axis=1).max()
    remarks = [warning for warning, power in warnings.items() if power >= audible]
    remarks += [
        text for power, text in zip(powers[1:], _LEFT_OUT, strict=True) if power > _MUCH * powers[0]
    ]
    if sign_in_doubt or _LEFT_OUT[0] not in remarks:
        remarks += check_fit(fitted, may_be_conjugated=sign_in_doubt)
    if n_unconverged:
        remarks.append(
            f"{config.method.name} did not converge in {n_unconverged} of {n_maps} maps; "
            "/diagnostics/converged marks them."
        )
    writer.finish(config.method.name, job.provenance(config, remarks))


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


def _add_axes(file: h5py.File, job: Job, config: Config) -> None:
    bands = job.measurement.plan.bands
    add_axis(file, "time_s", job.measurement.plan.time_s)
    add_axis(file, "frequency_hz", [band.centre_hz for band in bands])
    if config.spectrum.bands:
        for edge in ("lower_hz", "upper_hz"):
            edges_hz = [getattr(band, edge) for band in bands]
            add_dataset(file, f"band_{edge}", edges_hz, "Hz", ["frequency_hz"])
    add_grid(file, job.grid)
    if config.holography:
        for name, (values, units) in holography_axes(config.holography, job.grid).items():
            add_axis(file, f"holography/{name}", values, units)


def _noting_the_loudest(frames: Iterable[Spectra], loudest: list[Spectra]) -> Iterator[Spectra]:
    most = -np.inf
    for spectra in frames:
        if (power := spectra.channel_power.sum()) > most:
            most, loudest[:] = power, [spectra]
        yield spectra


class _SourceRows:
    """Puts the pieces' sources in the table's order, and follows them from frame to frame."""

    def __init__(self, job: Job, scale: LevelScale) -> None:
        self._plan, self._grid, self._scale = job.measurement.plan, job.grid, scale
        self._trackers: dict[int, Tracker] = {}
        self._rows: list[dict[str, float]] = []

    def add(self, piece: Piece) -> None:
        for time_s, by_map in zip(self._plan.time_s[piece.frames], piece.sources, strict=True):
            for index, sources in enumerate(by_map, piece.maps.start):
                identities: Iterable[int] = range(len(sources))
                if len(self._plan.time_s) > 1:
                    if index not in self._trackers:
                        self._trackers[index] = Tracker(self._grid)
                    identities = self._trackers[index].identify(time_s, sources)
                place = {"time_s": time_s, "frequency_hz": self._plan.bands[index].centre_hz}
                self._rows += [
                    {**place, **each.coordinates, **each.details, "power": each.power, "id": number}
                    for each, number in zip(sources, identities, strict=True)
                ]

    def take(self) -> list[dict[str, float]]:
        rows, self._rows = sorted(self._rows, key=lambda row: row["time_s"]), []
        levels_db = self._scale.level_db([row["power"] for row in rows])
        for row, level_db in zip(rows, levels_db, strict=True):
            row["level_db"] = level_db
        return rows
