"""One input to one result file."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py

from sparsebeam_cli.config.loading import LoadedConfig
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.datatypes import Spectra
from sparsebeam_cli.io.atomic import check_replaceable, replacing_hdf5
from sparsebeam_cli.io.hdf5.datasets import add_axis, add_dataset
from sparsebeam_cli.io.results import Result, file_kind, read_result
from sparsebeam_cli.io.results_writer import ResultWriter, add_grid
from sparsebeam_cli.levels.holography import holography_axes
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.job import Job, open_job
from sparsebeam_cli.pipeline.run import Frame, Progress, Run, no_progress
from sparsebeam_cli.pipeline.workers import Workers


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
    run = Run(job, workers, progress, config, frames)
    add_axis(file, "time_s", job.measurement.plan.time_s)
    writer = result_writer(file, run)
    for _ in written(run, writer):
        pass
    writer.finish(run.config.method.name, job.provenance(run.config, run.remarks()))


def result_writer(file: h5py.File, run: Run) -> ResultWriter:
    _add_axes(file, run.job, run.config)
    return ResultWriter(file, run.scale, run.columns)


def written(run: Run, writer: ResultWriter) -> Iterator[Frame]:
    """The run's frames, each once the writer has it."""
    for frame in run.frames(
        lambda piece: writer.write_maps(piece.frames, piece.maps, piece.datasets)
    ):
        writer.write_time(frame.time_s)
        rows = frame.sources.tolist()
        writer.write_sources([dict(zip(run.columns, row, strict=True)) for row in rows])
        yield frame


def _add_axes(file: h5py.File, job: Job, config: Config) -> None:
    bands = job.measurement.plan.bands
    add_axis(file, "frequency_hz", [band.centre_hz for band in bands])
    if config.spectrum.bands:
        for edge in ("lower_hz", "upper_hz"):
            edges_hz = [getattr(band, edge) for band in bands]
            add_dataset(file, f"band_{edge}", edges_hz, "Hz", ["frequency_hz"])
    add_grid(file, job.grid)
    if config.holography:
        axes = holography_axes(config.holography, job.grid, list(config.regions))
        for name, (values, units) in axes.items():
            add_axis(file, f"holography/{name}", values, units)
