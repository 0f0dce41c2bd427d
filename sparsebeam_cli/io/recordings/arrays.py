"""Recordings in NumPy's files, and in MATLAB's before version 7.3."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from posixpath import basename, dirname
from typing import Any

import numpy as np

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import folded_name
from sparsebeam_cli.io.formats import Format, refusing_faults
from sparsebeam_cli.io.recordings.channels import Channel, channels_recording, refuse_unless_vector
from sparsebeam_cli.io.recordings.layout import UNIT_NAMES, Layout, find_samples, stated_rate_hz
from sparsebeam_cli.io.recordings.matrix import matrix_recording, metadata_with_units, texts_of
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.io.variables import Variables, read_variables


def npy_recording(path: Path, name: str, layout: Layout) -> Recording:
    def mapped() -> Any:
        with refusing_faults(name, "NPY file of numbers"):
            return np.load(path, mmap_mode="r")

    def take(part: Any) -> np.ndarray:
        return np.array(mapped()[part])  # mapped anew, so that what was read leaves memory

    return matrix_recording(mapped(), name, metadata_with_units("NPY", ()), layout, take)


def variables_recording(path: Path, name: str, layout: Layout, kind: Format) -> Recording:
    variables = read_variables(path, kind)
    spectra = [key for key, each in variables.items() if each.dtype.kind == "c" and each.ndim > 1]
    if spectra and layout.dataset is None:
        how = "with the option -v7.3" if kind == "MAT" else "with h5py"
        raise InputError(
            f"{spectra[0]} in {name} is complex, and spectra are read from HDF5 alone; save csm, "
            f"frequency_hz and n_snapshots {how}, or name real samples in input.dataset."
        )
    shapes = {key: each.shape for key, each in variables.items() if each.dtype.kind in "fiu"}
    keys = find_samples(shapes, layout, name, keeps_order=kind == "NPZ")

    def rate_hz(key: str) -> float | None:
        lookups = [partial(_beside, variables, scope) for scope in _scopes(key)]
        return layout.sample_rate_hz or stated_rate_hz(lookups, name)

    def units(key: str) -> list[str]:
        stated = (_beside(variables, scope, *UNIT_NAMES) for scope in _scopes(key))
        return texts_of(next((each for each in stated if each is not None), None))

    if len(keys) == 1:
        metadata = metadata_with_units(f"{kind}, variable {keys[0]}", units(keys[0]))
        layout = replace(layout, sample_rate_hz=rate_hz(keys[0]))
        return matrix_recording(variables[keys[0]], name, metadata, layout)
    channels = []
    for key in keys:
        refuse_unless_vector(shapes[key], key, name)
        values, stated = variables[key].ravel(), set(units(key))
        unit = stated.pop() if len(stated) == 1 else None
        channels.append(
            Channel(key, len(values), values.dtype, values.__getitem__, rate_hz(key), unit)
        )
    return channels_recording(channels, name, f"{kind}, a variable for each channel", layout)


def _scopes(key: str) -> list[str]:
    """The structs that hold a variable, from the innermost to the file itself."""
    return [dirname(key), *_scopes(dirname(key))] if key else []


def _beside(variables: Variables, scope: str, *names: str) -> np.ndarray | None:
    held = {
        folded_name(basename(key)): variables[key] for key in variables if dirname(key) == scope
    }
    return next((held[name] for name in map(folded_name, names) if name in held), None)
