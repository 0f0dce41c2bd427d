"""One input to one result file."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from sparsebeam_cli.config.loading import LoadedConfig
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.datatypes import Dataset, Spectra
from sparsebeam_cli.io.atomic import check_replaceable, replacing_hdf5
from sparsebeam_cli.io.hdf5.datasets import add_axis
from sparsebeam_cli.io.results import Result, assembled, file_kind
from sparsebeam_cli.io.results_writer import ResultWriter, add_axes, add_grid, grid_datasets
from sparsebeam_cli.levels.holography import holography_axes
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.job import Job, open_job
from sparsebeam_cli.pipeline.maps import Piece
from sparsebeam_cli.pipeline.moving.orders import OrderMaps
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
    """What `write_result` would store, without the file, which takes longer than a small run.

    `config` and `frames` serve a caller who runs several methods on the same spectra.
    """
    run, time_s = Run(job, workers, no_progress, config, frames), job.measurement.plan.time_s
    datasets = _axes(job, run.config) | grid_datasets(job.grid) | {"time_s": Dataset(time_s, "s")}

    def store(piece: Piece) -> None:
        for path, part in piece.datasets.items():
            if path not in datasets:
                shape = len(time_s), len(job.measurement.plan.bands), *part.values.shape[2:]
                datasets[path] = replace(part, values=np.zeros(shape, part.values.dtype))
            datasets[path].values[piece.frames, piece.maps] = part.values

    sources = np.concatenate([frame.sources for frame in run.frames(store)])
    provenance = job.provenance(run.config, run.remarks())
    return assembled(
        run.config.method.name, job.grid.kind, run.scale, datasets, sources, provenance
    )


def write_result(
    file: h5py.File, job: Job, workers: Workers, progress: Progress = no_progress
) -> None:
    run = Run(job, workers, progress)
    add_axis(file, "time_s", job.measurement.plan.time_s)
    writer = result_writer(file, run)
    for _ in written(run, writer):
        pass
    writer.finish(run.config.method.name, job.provenance(run.config, run.remarks()))


def result_writer(file: h5py.File, run: Run) -> ResultWriter:
    add_axes(file, _axes(run.job, run.config))
    add_grid(file, run.job.grid)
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


def _axes(job: Job, config: Config) -> dict[str, Dataset]:
    """What is known before the run, but for time and the grid, by path."""
    bands = job.measurement.plan.bands
    axes = {"frequency_hz": Dataset(np.array([band.centre_hz for band in bands]), "Hz")}
    if config.spectrum.bands:
        for edge in ("lower_hz", "upper_hz"):
            edges_hz = np.array([getattr(band, edge) for band in bands])
            axes[f"band_{edge}"] = Dataset(edges_hz, "Hz", ("frequency_hz",))
    if isinstance(orders := job.follower, OrderMaps):
        axes["order"] = Dataset(np.array(orders.tracking.orders, float), "1", ("frequency_hz",))
        axes["rpm"] = Dataset(orders.rpm, "1/min", ("time_s",))
    if config.holography:
        own = holography_axes(config.holography, job.grid, list(config.regions))
        for name, (values, units) in own.items():
            axes[f"holography/{name}"] = Dataset(np.array(values), units)
    return axes
