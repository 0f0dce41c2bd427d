"""Many inputs to a folder of results. One that fails does not stop the rest."""

import hashlib
import os
from collections import Counter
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
    read_provenance,
    read_scale,
    read_warnings,
    source_pages,
)
from sparsebeam_cli.pipeline.gathering import STANDARD_INPUT, InputRef, spooled
from sparsebeam_cli.pipeline.job import open_job
from sparsebeam_cli.pipeline.localize import check_result_replaceable, write_result
from sparsebeam_cli.pipeline.workers import WorkerLost, Workers


@dataclass(frozen=True)
class Outcome:
    name: str
    output: Path
    status: Literal["done", "skipped", "failed"]
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)  # the source count and the strongest


@dataclass(frozen=True)
class _Order:
    given: InputRef
    loaded: LoadedConfig
    output: Path  # as the user would write it
    absolute_output: Path  # a cluster's workers have another working directory
    force: bool


def _result_name(given: InputRef, tagged: bool = False) -> str:
    """The tag stands for the input's whole path."""
    tag = hashlib.sha256(os.fsencode(given.paths[0].resolve())).hexdigest()[:8]
    return f"{given.stem[:200]}{f'-{tag}' if tagged else ''}.result.h5"


def result_paths(inputs: Sequence[InputRef], folder: Path) -> list[Path]:
    """Inputs of the same name never share a result, within one batch or across several."""
    names = Counter(_result_name(given).casefold() for given in inputs)
    paths = []
    for given in inputs:
        plain, tagged = folder / _result_name(given), folder / _result_name(given, tagged=True)
        earlier = _provenance_of(plain)
        if earlier is None:
            plain_is_free = names[plain.name.casefold()] == 1 and not tagged.exists()
        else:
            plain_is_free = _real(earlier.input_paths) == _real(given.recorded_paths)
        paths.append(plain if plain_is_free else tagged)
    return paths


def localize_batch(
    inputs: Sequence[InputRef], loaded: LoadedConfig, folder: Path, workers: Workers, force: bool
) -> Iterator[Outcome]:
    """One outcome for each input, in their order."""
    if any(given.name == str(STANDARD_INPUT) for given in inputs):
        raise InputError(
            "The input - is one WAV stream and cannot join a batch; "
            "for a list of files on standard input, use --files-from -."
        )
    outputs = result_paths(inputs, folder)
    all_inputs = {given.paths[0].resolve() for given in inputs}
    if taken := next((path for path in outputs if path.resolve() in all_inputs), None):
        raise InputError(f"The output {taken} is an input of this run; choose another folder.")
    orders = [
        _Order(given, loaded, output, output.absolute(), force)
        for given, output in zip(inputs, outputs, strict=True)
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
                yield Outcome(some[0].given.name, some[0].output, "failed", str(error))
            alone = not alone


def _fulfil(order: _Order) -> Outcome:
    name, path = order.given.name, order.absolute_output
    try:
        check_result_replaceable(path, order.given.paths + order.loaded.files, order.force)
        with spooled(order.given) as given, open_job(given, order.loaded.config) as job:
            earlier = None if order.force else _provenance_of(path)
            if earlier and _same_run(earlier, job.provenance(job.measurement.config, [])):
                with open_result(path) as file:
                    return Outcome(name, order.output, "skipped", None, *_digest(file))
            with replacing_hdf5(path) as file:
                write_result(file, job, Workers(jobs=1))
                return Outcome(name, order.output, "done", None, *_digest(file))
    except SparsebeamError as error:
        return Outcome(name, order.output, "failed", str(error))
    except Exception as error:  # even a fault of ours must not cost the rest of the batch
        return Outcome(name, order.output, "failed", f"{type(error).__name__}: {error}")


def _real(paths: list[str]) -> list[str]:
    return [os.path.realpath(path) for path in paths]


def _provenance_of(path: Path) -> Provenance | None:
    try:
        with open_result(path) as file:
            return read_provenance(file)
    except (InputError, OSError, KeyError):
        return None


def _same_run(one: Provenance, other: Provenance) -> bool:
    return (
        (one.input_sha256, one.background_sha256) == (other.input_sha256, other.background_sha256)
        and one.config == other.config
        and one.versions["sparsebeam"] == other.versions["sparsebeam"]
    )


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
