"""The named arrays in a NumPy or MATLAB file. Nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sparsebeam_cli.io.formats import Format, refusing_faults
from sparsebeam_cli.limits import MAX_LOADED_BYTES, refuse_above

Variables = dict[str, np.ndarray]  # the field of a struct is "struct/field"


def read_variables(path: Path, kind: Format, most_bytes: float = math.inf) -> Variables:
    """Those of no more than `most_bytes`."""
    with refusing_faults(path, f"{kind} file of numbers"):
        if kind == "NPY":
            values = np.load(path, mmap_mode="r")
            return dict(_flattened(path.stem, values)) if values.nbytes <= most_bytes else {}
        loaded = (_from_npz if kind == "NPZ" else _from_mat)(path, most_bytes)
        return dict(pair for name, value in loaded.items() for pair in _flattened(name, value))


def _from_npz(path: Path, most_bytes: float) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        sizes = {each.filename.removesuffix(".npy"): each.file_size for each in archive.infolist()}
    loaded = {}
    with np.load(path) as file:
        for name in _within(sizes, most_bytes, path):
            with suppress(ValueError):  # pickled objects, such as a dict of notes
                loaded[name] = file[name]
    return loaded


def _from_mat(path: Path, most_bytes: float) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    with path.open("rb") as file:
        sizes = {name: 8 * math.prod(shape) for name, shape, _ in whosmat(file)}
        names = _within(sizes, most_bytes, path)
        loaded = loadmat(file, variable_names=names, simplify_cells=True)
    return {name: loaded[name] for name in names if not name.startswith("__")}


def _within(sizes: dict[str, int], most_bytes: float, path: Path) -> list[str]:
    names = [name for name, size in sizes.items() if size <= most_bytes]
    fix = "save it as HDF5, NPY or with MATLAB's option -v7.3, which are streamed"
    refuse_above(MAX_LOADED_BYTES, sum(map(sizes.__getitem__, names)), f"bytes in {path}", fix)
    return names


def _flattened(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    elif isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        cells = value if isinstance(value, list) else list(value.flat)
        is_text = all(isinstance(cell, str) for cell in cells)
        value = np.array(cells, str) if is_text else dict(enumerate(cells, 1))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(f"{name}/{key}", inner)
    else:
        yield name, np.asarray(value)
