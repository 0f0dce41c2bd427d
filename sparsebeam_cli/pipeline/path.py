"""One input to the solutions over a range of one mu, or a grid of two."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sparsebeam_cli.config.loading import LoadedConfig
from sparsebeam_cli.datatypes import Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.block_sparse.methods import (
    ElasticNet,
    Penalised,
    Tikhonov,
    unit_columns,
)
from sparsebeam_cli.estimators.mu import absolute, checked
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.io.atomic import check_replaceable, replacing_hdf5
from sparsebeam_cli.io.hdf5.datasets import add_axis, add_dataset
from sparsebeam_cli.io.results import FORMAT_VERSION, file_kind
from sparsebeam_cli.io.results_writer import add_grid, add_provenance
from sparsebeam_cli.limits import refuse_above
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.job import Job, open_job
from sparsebeam_cli.pipeline.localize import Progress, no_progress

Values = Sequence[float | str]

_MOST_MAP_ENTRIES = 25_000_000  # a path is held in memory, 40 bytes for each
_ONE_MU = [f"{share:.3g}%" for share in np.geomspace(0.1, 100, 40)]
_TWO_MUS = ["0.3%", "1%", "3%", "10%", "30%"]


def parse_values(key: str, text: str) -> Values:
    words = text.replace(",", " ").split()
    try:
        values = [checked(word if word.endswith("%") else float(word)) for word in words]
    except ValueError:
        values = []
    if not values:
        raise InputError(
            f"{text!r} is no list of values for {key}; "
            "write numbers or shares that are not negative, as in 0,0.1,1 or 1%,10%."
        )
    return values


def path_to_file(
    given: InputRef,
    loaded: LoadedConfig,
    output: Path,
    listed: Mapping[str, Values],
    force: bool = False,
    progress: Progress = no_progress,
) -> list[str]:
    """Returns the warnings."""
    config = loaded.config
    if config.spectrum.frame_s is not None:
        raise InputError("A path belongs to a single frame; leave out spectrum.frame_s.")
    if config.spectrum.orders:
        raise InputError("A path belongs to fixed frequencies; leave out spectrum.orders.")
    options, varied = _plan(config.method, listed)
    inputs = given.paths + loaded.files
    check_replaceable(output, inputs, lambda path: file_kind(path) == "path", force)
    with open_job(given, config) as job, replacing_hdf5(output) as file:
        n_maps = len(job.measurement.plan.frequency_hz) * prod(map(len, varied.values()))
        fix = "choose fewer frequencies or values of mu"
        refuse_above(_MOST_MAP_ENTRIES, n_maps * job.grid.size, "map values", fix)
        (spectra,) = job.measurement.frames()
        axes, maps = _sweep(job, spectra, options, varied, progress)
        _write(file, job, spectra, axes, maps)
        remarks = []
        if missed := np.count_nonzero(~maps["diagnostics/converged"]):
            remarks.append(f"{missed} solves did not converge; /diagnostics/converged marks them.")
        provenance = job.provenance(job.measurement.config, remarks)
        add_provenance(file, provenance)
        file.attrs.update(method=config.method.name, kind="path", format_version=FORMAT_VERSION)
    return provenance.warnings


def _plan(method: Options, listed: Mapping[str, Values]) -> tuple[Penalised, dict[str, Values]]:
    """The method, and the values of each mu that varies."""
    settings = {key: value for key, value in sorted(method) if key.startswith("mu_")}
    if isinstance(method, Tikhonov):
        method = ElasticNet(name=method.name, mu_1=0.0, mu_2=method.mu_2)
    if not isinstance(method, Penalised):
        raise InputError(
            f"{method.name} has no path; set method.name to lasso, weighted-lasso, tv, "
            "fused-lasso, elastic-net or tikhonov."
        )
    for key in listed.keys() - settings.keys():
        raise InputError(f"{method.name} has no {key}; give values for {' or '.join(settings)}.")
    keys = [key for key in settings if key in listed or settings[key] == "auto"] or list(settings)
    varied = {key: listed.get(key, _ONE_MU if len(keys) == 1 else _TWO_MUS) for key in keys}
    return method.model_copy(update=dict.fromkeys(keys, 1.0)), varied


def _sweep(
    job: Job, spectra: Spectra, options: Penalised, varied: dict[str, Values], progress: Progress
) -> tuple[dict[str, Real], dict[str, Any]]:
    """The mus' absolute values, and each dataset by its path, (F, *mus, ...)."""
    from sparsebeam_cli.estimators.block_sparse.fit import fit, full_scale

    prior, n_bins = options.penalties(job.grid), len(spectra.frequency_hz)

    def groups() -> Iterator[tuple[slice, Any, Any]]:
        for bins in options.groups(n_bins, job.model):
            yield bins, *unit_columns(job.model, spectra.frequency_hz[bins])

    axes = {}
    for key, values in varied.items():
        # One axis serves all bins, so a share refers to the bin with the largest scale.
        scale = max(full_scale(key, a, spectra.factor[bins], prior) for bins, a, _ in groups())
        axes[key] = np.unique([absolute(value, scale) or 0.0 for value in values])
    shape = tuple(map(len, axes.values()))
    maps: dict[str, Any] = {}
    for bins, transfer, to_pressure in groups():
        data, start = spectra.factor[bins], None
        for count, index in enumerate(_from_the_largest(shape), bins.start * prod(shape)):
            mus = {key: float(axes[key][i]) for key, i in zip(axes, index, strict=True)}
            fitted = fit(transfer, data, 1, prior, options.model_copy(update=mus), start)
            start = fitted.solution
            x = np.zeros((len(data), job.grid.size, data.shape[2]), complex)
            x[:, fitted.cells] = fitted.rows
            sizes = np.linalg.norm(x, axis=2)
            found = {
                "coefficient": sizes,
                "power": (sizes * abs(to_pressure)) ** 2,
                "dual": 2 * np.linalg.norm(transfer.conj().mT @ (data - transfer @ x), axis=2),
                "sparsity": np.count_nonzero(sizes, axis=1),
                "diagnostics/explained": fitted.explained,
                **({"amplitude": x[..., 0] * to_pressure} if spectra.n_snapshots == 1 else {}),
            }
            for name, kind in (("converged", bool), ("iterations", int), ("gap", float)):
                found[f"diagnostics/{name}"] = np.full(len(data), fitted.diagnostics[name], kind)
            for name, piece in found.items():
                if name not in maps:
                    maps[name] = np.zeros((n_bins, *shape, *piece.shape[1:]), piece.dtype)
                maps[name][bins, *index] = piece
            progress("path", (count + 1) * len(data) / (n_bins * prod(shape)))
    return axes, maps


def _from_the_largest(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Back and forth over the grid, so that each solve starts from a neighbour's solution."""
    for turn, outer in enumerate(reversed(list(np.ndindex(shape[:-1])))):
        for inner in range(shape[-1])[:: 1 if turn % 2 else -1]:
            yield *outer, inner


def _write(
    file: h5py.File, job: Job, spectra: Spectra, axes: dict[str, Real], maps: dict[str, Any]
) -> None:
    unit = job.measurement.unit
    add_axis(file, "frequency_hz", spectra.frequency_hz)
    for key, values in axes.items():
        add_axis(file, key, values, "1" if key == "mu_2" else unit)
    add_grid(file, job.grid)
    file.attrs.update(mu_axes=" ".join(axes), grid_axes=" ".join(job.grid.axes))
    units = {"power": f"{unit}^2", "amplitude": unit, "coefficient": unit, "dual": unit}
    for name, values in maps.items():
        dims = ["frequency_hz", *axes]
        if name in units:
            values = values.reshape(*values.shape[:-1], *job.grid.shape)
            dims += job.grid.axes
        add_dataset(file, name, values, units.get(name, "1"), dims)
