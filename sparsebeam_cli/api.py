"""The Python interface."""

import logging
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from sparsebeam_cli.config.document import ConfigSource
from sparsebeam_cli.config.loading import load_config
from sparsebeam_cli.io.results import Result, load_result
from sparsebeam_cli.pipeline.gathering import InputRef, gather_one, spooled
from sparsebeam_cli.pipeline.job import open_job
from sparsebeam_cli.pipeline.localize import localize_to_file, result_in_memory
from sparsebeam_cli.pipeline.workers import Workers, one_blas_thread

FileName = str | PathLike[str]


def localize(
    source: FileName | Sequence[FileName] | np.ndarray,
    config: ConfigSource = None,
    *,
    output: FileName | None = None,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    force: bool = False,
) -> Result:
    """Locate the sources in one recording or spectra file.

    `source` is a file, a list of mono files, or an array (samples, channels), whose rate goes in
    the config's `input.sample_rate_hz`. `config` is a YAML file or a dict of the same keys, and
    `overrides` are like the command's `--set`. Nothing is written unless `output` is given.
    If the config has no grid, what it leaves open is chosen from the recording, logged at the
    level INFO, and recorded in the result's config.
    Refused input raises `InputError`; warnings are logged and stand in `Result.warnings`.
    """
    loaded = load_config(config, overrides)
    if isinstance(source, np.ndarray):
        given = InputRef("the array", samples=source)
    else:
        names = [source] if isinstance(source, str | PathLike) else source
        given = gather_one([Path(name) for name in names])
    with one_blas_thread(), spooled(given) as given, Workers(jobs) as workers:
        if output is None:
            with open_job(given, loaded.config, workers.jobs) as job:
                result = result_in_memory(job, workers)
        else:
            localize_to_file(given, loaded, Path(output), workers, force)
            result = load_result(output)
    for warning in result.warnings:
        logging.getLogger("sparsebeam").warning(warning)
    return result
