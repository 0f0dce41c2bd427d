"""Many inputs to a folder of results. One that fails does not stop the rest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

from sparsebeam_cli.config.loading import LoadedConfig
from sparsebeam_cli.errors import InputError, SparsebeamError
from sparsebeam_cli.io.atomic import replacing_hdf5
from sparsebeam_cli.io.results import (
    Provenance,
    open_result,
    read_scale,
    read_warnings,
    source_pages,
)
from sparsebeam_cli.pipeline.gathering import STANDARD_INPUT, InputRef, spooled
from sparsebeam_cli.pipeline.job import open_job
from sparsebeam_cli.pipeline.localize import check_result_replaceable, write_result
from sparsebeam_cli.pipeline.naming import (
    plain_name,
    provenance_of,
    real_paths,
    result_path,
    tagged_name,
)
from sparsebeam_cli.pipeline.workers import WorkerLost, Workers


@dataclass(frozen=True)
class Outcome:
    name: str
    output: Path | None  # None if it failed
    status: Literal["done", "skipped", "failed"]
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)  # the source count and the strongest
    notes: list[str] = field(default_factory=list)  # such as what was chosen


@dataclass(frozen=True)
class _Order:
    given: InputRef
    loaded: LoadedConfig
    folder: Path  # as the user would write it
    absolute_folder: Path  # a cluster's workers have another working directory
    namesakes: frozenset[tuple[str, ...]]
    force: bool


def localize_batch(
    inputs: Sequence[InputRef], loaded: LoadedConfig, folder: Path, workers: Workers, force: bool
) -> Iterator[Outcome]:
    """One outcome for each input, in their order."""
    if any(given.name == str(STANDARD_INPUT) for given in inputs):
        raise InputError(
            "The input - is one WAV stream and cannot join a batch; "
            "for a list of files on standard input, use --files-from -."
        )
    all_inputs = {given.paths[0].resolve() for given in inputs}
    outputs = (folder / name(given) for given in inputs for name in (plain_name, tagged_name))
    if taken := next((path for path in outputs if path.resolve() in all_inputs), None):
        raise InputError(f"The output {taken} is an input of this run; choose another folder.")
    by_name = defaultdict(set)
    for given in inputs:
        by_name[plain_name(given).casefold()].add(real_paths(given.recorded_paths))
    shared = {name: frozenset(paths if len(paths) > 1 else ()) for name, paths in by_name.items()}
    orders = [
        _Order(
            given, loaded, folder, folder.absolute(), shared[plain_name(given).casefold()], force
        )
        for given in inputs
    ]
    n_done, alone = 0, False
    while n_done < len(orders):
        # A crash takes every running file with it, so the first of them is then tried alone.
        some = orders[n_done : n_done + 1] if alone else orders[n_done:]
        try:
            for outcome in workers.map(_fulfil, some, at_once=True):
                n_done += 1
                yield outcome
            alone = False
        except WorkerLost as error:
            if alone:
                n_done += 1
                yield Outcome(some[0].given.name, None, "failed", str(error))
            alone = not alone


def _fulfil(order: _Order) -> Outcome:
    name = order.given.name
    notes: list[str] = []
    try:
        with (
            result_path(order.given, order.absolute_folder, order.namesakes) as path,
            spooled(order.given) as given,
            open_job(given, order.loaded.config, say=notes.append) as job,
        ):
            output, earlier = order.folder / path.name, None if order.force else provenance_of(path)
            if earlier and _same_run(earlier, job.provenance(job.measurement.config, [])):
                with open_result(path) as file:
                    return Outcome(name, output, "skipped", None, *_digest(file))
            check_result_replaceable(path, order.given.paths + order.loaded.files, order.force)
            with replacing_hdf5(path) as file:
                write_result(file, job, Workers(jobs=1))
                return Outcome(name, output, "done", None, *_digest(file), notes)
    except SparsebeamError as error:
        return Outcome(name, None, "failed", str(error))
    except Exception as error:  # even a fault of ours must not cost the rest of the batch
        return Outcome(name, None, "failed", f"{type(error).__name__}: {error}")


def _same_run(one: Provenance, other: Provenance) -> bool:
    """Files count by their contents, wherever they lie now."""

    def essentials(run: Provenance) -> tuple[Any, ...]:
        config = run.config | {"input": run.config["input"] | {"background": None}}
        versions = run.versions["sparsebeam"], run.versions.get("method")
        return run.input_sha256, run.background_sha256, config, versions

    return essentials(one) == essentials(other)


def _digest(file: h5py.File) -> tuple[list[str], dict[str, Any]]:
    summary: dict[str, Any] = {"sources": len(file["sources/power"])}
    tops = [page[page["power"].argmax()] for page in source_pages(file) if len(page)]
    if tops:
        strongest = tops[np.argmax([row["power"] for row in tops])]
        names = strongest.dtype.names
        shown = names[len(file["time_s"]) == 1 : names.index("level_db") + 1]
        summary |= {name: float(strongest[name]) for name in shown if name != "power"}
        summary["level_units"] = read_scale(file).label
    return read_warnings(file), summary
