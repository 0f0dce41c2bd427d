"""Reading from HDF5 files that others wrote: nothing outside the file, and nothing unwritten."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from sparsebeam_cli.datatypes import Index
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import folded_name
from sparsebeam_cli.limits import MAX_SPECTRA_BYTES, MAX_TABLE_BYTES, refuse_above

_MOST_LINKS = 64
_MOST_DEPTH = 8
_LAST_BUILT_IN_FILTER = 255


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    try:
        # Unlocked, so that a file which a viewer holds open can be read.
        file = h5py.File(path, "r", locking=False)
    except OSError:
        try:
            file = h5py.File(path, "r")  # this process has it open, with locking
        except OSError as error:
            fault = "is cut short" if "truncated" in str(error) else "is damaged or still open"
            raise InputError(f"The HDF5 file {path} {fault}; get a whole copy.") from None
    with file:
        yield file


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """h5py reports a broken structure as any of these errors, wherever it comes upon it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"The HDF5 file {name} is damaged ({error}); get a whole copy.") from None


def find(group: h5py.Group, path: str) -> Any:
    """The group or dataset at `path`, or None. Case, blanks and _ in names do not matter."""
    node = group.file if path.startswith("/") else group
    parts, n_links = path.split("/"), 0
    while parts:
        part = parts.pop(0)
        if part in ("", "."):
            continue
        key = _matching(node, part) if isinstance(node, h5py.Group) else None
        if key is None or n_links > _MOST_LINKS:
            return None
        link = node.get(key, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            raise _outside_error(group, path)
        if isinstance(link, h5py.SoftLink):
            # Followed here step by step, because HDF5 would open any other file on the way.
            parts, n_links = link.path.split("/") + parts, n_links + 1
            node = node.file if link.path.startswith("/") else node
        else:
            node = node[key]
    if isinstance(node, h5py.Dataset):
        if node.is_virtual or node.external:
            raise _outside_error(group, path)
        if any(code > _LAST_BUILT_IN_FILTER for code in filter_codes(node)):
            import hdf5plugin  # noqa: F401  (registers Blosc, Zstandard and others)
    return node


def find_dataset(group: h5py.Group, *paths: str) -> h5py.Dataset | None:
    """The first of `paths` that is a dataset."""
    nodes = (find(group, path) for path in paths)
    return next((node for node in nodes if isinstance(node, h5py.Dataset)), None)


def numeric_datasets(group: h5py.Group, depth: int = 0) -> dict[str, h5py.Dataset]:
    """All of real numbers, by path, in the order of their creation where the file records it."""
    found: dict[str, h5py.Dataset] = {}
    for key in group:
        if not isinstance(key, str) or not isinstance(group.get(key, getlink=True), h5py.HardLink):
            continue
        node = group[key]
        if isinstance(node, h5py.Group) and depth < _MOST_DEPTH and key != "#refs#":
            found |= numeric_datasets(node, depth + 1)
        elif isinstance(node, h5py.Dataset) and node.shape and node.dtype.kind in "fiu":
            found |= {} if _is_matlab_text(node) else {node.name: node}
    return found


def is_matlab(dataset: h5py.Dataset) -> bool:
    """MATLAB stores every array with its axes reversed."""
    return "MATLAB_class" in dataset.attrs


def filter_codes(dataset: h5py.Dataset) -> list[int]:
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]


def small_value(node: Any, *names: str) -> Any:
    """The first of `names` that `node` has as an attribute or holds as a dataset, or None."""
    if node is None:
        return None
    for name in names:
        if (key := _matching(node.attrs, name)) is not None:
            return node.attrs[key]
        dataset = find_dataset(node, name) if isinstance(node, h5py.Group) else None
        if dataset is not None:
            what = f"bytes in {describe(dataset)}"
            refuse_above(MAX_TABLE_BYTES, dataset.nbytes, what, "check the file")
            values = read(dataset, ())
            return "".join(map(chr, values.flat)) if _is_matlab_text(dataset) else values
    return None


def numbers(node: Any, *names: str) -> NDArray[np.float64] | None:
    value = small_value(node, *names)
    if value is None:
        return None
    try:
        values = np.asarray(value)
        return np.asarray(values.tolist() if values.dtype.names else values, float)
    except (TypeError, ValueError):
        raise InputError(f"{names[0]} in {describe(node)} is not a number; correct it.") from None


def positive_number(node: Any, *names: str) -> float | None:
    values = numbers(node, *names)
    if values is None:
        return None
    if values.size == 0 or not 0 < values.min() == values.max() < np.inf:
        raise InputError(f"{names[0]} in {describe(node)} is not one positive number; correct it.")
    return float(values.flat[0])


def text(node: Any, *names: str) -> str | None:
    value = small_value(node, *names)
    if value is None or np.size(value) != 1:
        return None
    item = np.asarray(value).item()
    return (item.decode(errors="replace") if isinstance(item, bytes) else str(item)).strip()


def read(dataset: h5py.Dataset, selection: Any) -> Any:
    """`dataset[selection]`, with MATLAB's pairs of fields as complex numbers."""
    try:
        values = dataset[selection]
    except OSError:
        raise InputError(
            f"{describe(dataset)} is damaged, or compressed in an unknown way; "
            "get a whole copy, or store it with gzip."
        ) from None
    if dataset.dtype.names == ("real", "imag"):
        return values["real"] + 1j * values["imag"]
    return values


def read_bins(dataset: h5py.Dataset, bins: Index, axis: int = 0) -> Any:
    """The ascending `bins` along `axis`, which becomes the first axis."""
    if dataset.dtype.kind not in "fiuc" and dataset.dtype.names != ("real", "imag"):
        raise InputError(f"{describe(dataset)} does not hold numbers; store it as complex.")
    size = 16 * len(bins) * dataset.size // dataset.shape[axis]
    refuse_above(MAX_SPECTRA_BYTES, size, "bytes of spectra", "choose fewer frequencies")
    runs = np.split(bins, np.flatnonzero(np.diff(bins) > 1) + 1)
    before = (slice(None),) * axis
    parts = [read(dataset, (*before, slice(run[0], run[-1] + 1))) for run in runs]
    return np.moveaxis(np.concatenate(parts, axis), axis, 0)


def written_length(dataset: h5py.Dataset, axis: int) -> int:
    """How far along `axis` every chunk was written. HDF5 reads the others as zeros."""
    length: int = dataset.shape[axis]
    if dataset.chunks is None:
        return length if dataset.id.get_storage_size() else 0
    counts = [-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True)]
    if dataset.id.get_num_chunks() >= math.prod(counts):
        return length
    offsets: list[int] = []
    dataset.id.chunk_iter(lambda chunk: offsets.append(chunk.chunk_offset[axis]))
    starts, written = np.unique(offsets, return_counts=True)
    step = dataset.chunks[axis]
    whole = (starts == step * np.arange(len(starts))) & (
        written == math.prod(counts) // counts[axis]
    )
    return int(step * np.cumprod(whole).sum())


def refuse_unwritten(dataset: h5py.Dataset) -> None:
    if written_length(dataset, 0) < dataset.shape[0] or dataset.size == 0:
        raise InputError(f"{describe(dataset)} was not written to its end; write it again.")


def describe(node: Any) -> str:
    return str(node.file.filename if node.name == "/" else f"{node.name} in {node.file.filename}")


def _is_matlab_text(dataset: h5py.Dataset) -> bool:
    return text(dataset, "MATLAB_class") == "char"


def _matching(names: Any, wanted: str) -> str | None:
    keys = [key for key in names if isinstance(key, str)]
    if wanted in keys:
        return wanted
    return next((key for key in keys if folded_name(key) == folded_name(wanted)), None)


def _outside_error(group: h5py.Group, path: str) -> InputError:
    return InputError(
        f"{path} in {group.file.filename} links to data in another file; "
        "give that file, or copy the data into this one."
    )
