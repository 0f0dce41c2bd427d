"""Datasets with units and named axes.

By h5py's low-level calls: a result has some forty small datasets, and the high-level ones take
three times as long over each.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5ds, h5p, h5s, h5t
from numpy.typing import ArrayLike, NDArray

_TEXT = h5py.string_dtype()
_CHUNK_ROWS = 256
_UNITS_BY_SUFFIX = {"m": "m", "deg": "degree", "s": "s", "hz": "Hz", "db": "dB"}


def units_in(name: str) -> str:
    """Names carry their units: x_m, azimuth_deg."""
    return _UNITS_BY_SUFFIX.get(name.rpartition("_")[2], "1")


def add_dataset(
    file: h5py.File, path: str, values: ArrayLike, units: str, dims: Sequence[str] = ()
) -> h5d.DatasetID:
    """A dataset along the axes at the paths `dims`; text is stored as UTF-8."""
    array = np.asarray(values, order="C")
    dtype = _TEXT if array.dtype.kind in "OSU" else array.dtype
    dataset = create(file, path, array.shape, dtype)
    dataset.write(h5s.ALL, h5s.ALL, array.astype(dtype, copy=False), _types(dtype)[1])
    describe(dataset, units, dims)
    return dataset


def add_axis(file: h5py.File, path: str, values: ArrayLike, units: str | None = None) -> None:
    """A dimension scale, which xarray shows as a named coordinate."""
    name = path.rpartition("/")[2]
    h5ds.set_scale(add_dataset(file, path, values, units or units_in(name)), name.encode())


def create(
    file: h5py.File, path: str, shape: tuple[int, ...], dtype: np.dtype, grows: bool = False
) -> h5d.DatasetID:
    """`path` is a name, or a group and a name. A dataset `grows` along its first axis."""
    group = path.rpartition("/")[0]
    if group and not file.id.links.exists(group.encode()):
        file.create_group(group)
    space = h5s.create_simple(shape, (h5s.UNLIMITED, *shape[1:]) if grows else None)
    layout, link = _properties(_chunk(shape) if grows else None, path.isascii())
    dataset = h5d.create(file.id, path.encode(), _types(dtype)[0], space, layout, link)
    if dtype.kind == "b":
        add_text(dataset, "dtype", "bool")
    return dataset


def describe(dataset: h5d.DatasetID, units: str, dims: Sequence[str]) -> None:
    add_text(dataset, "units", units)
    for position, path in enumerate(dims):
        h5ds.attach_scale(dataset, h5d.open(dataset, f"/{path}".encode()), position)


def add_text(node: Any, name: str, text: str) -> None:
    """An attribute of the file, group or dataset whose identifier is `node`."""
    stored, in_memory = _types(_TEXT)
    attribute = h5a.create(node, name.encode(), stored, h5s.create(h5s.SCALAR))
    attribute.write(np.array(text, _TEXT), in_memory)


def write_block(dataset: h5d.DatasetID, start: tuple[int, ...], values: NDArray[Any]) -> None:
    """`start` counts along the first axes, and the others are written whole."""
    if values.size:
        space = dataset.get_space()
        space.select_hyperslab(start + (0,) * (values.ndim - len(start)), values.shape)
        memory = h5s.create_simple(values.shape)
        dataset.write(memory, space, np.ascontiguousarray(values), _types(values.dtype)[1])


def read_rows(group: h5py.Group, name: str, rows: slice) -> NDArray[Any]:
    """Successive rows of a dataset of numbers with one axis."""
    dataset = h5d.open(group.id, name.encode())
    space = dataset.get_space()
    chosen = range(space.shape[0])[rows]
    values = np.empty(len(chosen), dataset.dtype)
    if len(chosen):
        space.select_hyperslab((chosen.start,), values.shape)
        dataset.read(h5s.create_simple(values.shape), space, values, _types(values.dtype)[1])
    return values


@cache
def _types(dtype: np.dtype) -> tuple[h5t.TypeID, h5t.TypeID]:
    """In the file, and in memory. Both of xarray's engines read a flag as a marked int8."""
    dtype = np.dtype(np.int8) if dtype.kind == "b" else dtype
    return h5t.py_create(dtype, logical=True), h5t.py_create(dtype)


def _chunk(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Several small rows, or else one map."""
    n_rows = _CHUNK_ROWS // int(np.prod(shape[1:]))
    return (n_rows, *shape[1:]) if n_rows else (1, 1 if len(shape) > 2 else shape[1], *shape[2:])


@cache
def _properties(chunk: tuple[int, ...] | None, is_ascii: bool) -> tuple[h5p.PropID, h5p.PropID]:
    layout, link = h5p.create(h5p.DATASET_CREATE), h5p.create(h5p.LINK_CREATE)
    layout.set_obj_track_times(False)  # so that a run gives the same bytes again
    if chunk:
        layout.set_chunk(chunk)
    link.set_char_encoding(h5t.CSET_ASCII if is_ascii else h5t.CSET_UTF8)
    return layout, link
