"""The Python interface."""

import logging
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsebeam_cli.config.document import ConfigSource
from sparsebeam_cli.config.loading import load_config
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.memory import GivenSpectra, numbered_spectra
from sparsebeam_cli.pipeline.gathering import InputRef, gather_one, spooled
from sparsebeam_cli.pipeline.job import open_job
from sparsebeam_cli.pipeline.localize import localize_to_file, result_in_memory
from sparsebeam_cli.pipeline.matrices import Solved, method_options, solve_matrices
from sparsebeam_cli.pipeline.workers import Workers, one_blas_thread
from sparsebeam_cli.views.result import Result, load_result

FileName = str | PathLike[str]


def localize(
    source: FileName | Sequence[FileName] | np.ndarray | GivenSpectra,
    config: ConfigSource = None,
    *,
    output: FileName | None = None,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    force: bool = False,
) -> Result:
    """Locate the sources in one recording or spectra file.

    `source` is a file, a list of mono files, `Spectra`, or an array (samples, channels), whose
    rate goes in the config's `input.sample_rate_hz`. `config` is a YAML file or a dict of the same
    keys, and `overrides` are like the command's `--set`. Nothing is written without `output`.
    If the config has no grid, what it leaves open is chosen from the recording, logged at the
    level INFO, and recorded in the result's config.
    Refused input raises `InputError`; warnings are logged and stand in `Result.warnings`.
    """
    loaded = load_config(config, overrides)
    with one_blas_thread(), spooled(_input(source)) as given, Workers(jobs) as workers:
        if output is None:
            with open_job(given, loaded.config, workers.jobs) as job:
                result = Result(**vars(result_in_memory(job, workers)))
        else:
            localize_to_file(given, loaded, Path(output), workers, force)
            result = load_result(output)
    for warning in result.warnings:
        logging.getLogger("sparsebeam").warning(warning)
    return result


def solve(
    transfer: ArrayLike,
    snapshots: ArrayLike | None = None,
    *,
    csm: ArrayLike | None = None,
    n_snapshots: int | None = None,
    method: str = "ibf",
    edges: ArrayLike | None = None,
    **options: Any,
) -> Solved:
    """Estimate x in snapshots = transfer @ x + noise, for your own matrix.

    `transfer` is (M, N) or (F, M, N), and `snapshots` (M, L) or (F, M, L); or give `csm`, (M, M)
    or (F, M, M), with `n_snapshots`. `edges`, (E, 2), are the pairs of neighbouring columns, by
    default a chain. `options` are the method's keys. Penalties act on columns scaled to a norm
    of 1, and the returned `power` and `amplitude` are for the columns as given.
    """
    spectra = numbered_spectra(snapshots, csm, n_snapshots)
    with one_blas_thread():
        solved = solve_matrices(transfer, spectra, edges, method_options(method, options))
    for warning in solved.warnings:
        logging.getLogger("sparsebeam").warning(warning)
    n_axes = np.asarray(snapshots if csm is None else csm).ndim
    return solved if n_axes == 3 else solved.only_bin(only_snapshot=n_axes == 1)


def _input(source: Any) -> InputRef:
    if isinstance(source, GivenSpectra):
        return InputRef("the spectra", samples=source)
    if isinstance(source, np.ndarray):
        return InputRef("the array", samples=source)
    names = [source] if isinstance(source, str | PathLike) else source
    names = list(names) if isinstance(names, Iterable) else [names]
    if not all(isinstance(each, str | PathLike) for each in names):
        raise InputError(
            f"localize cannot read this {type(source).__name__}; give a path, a list of paths, "
            "Spectra, or a NumPy array (samples, channels)."
        )
    return gather_one([Path(name) for name in names])
