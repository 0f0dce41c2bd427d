"""Samples in an HDF5 file: one matrix in either axis order, or a dataset for each channel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import h5py

from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.io.recordings.channels import Channel, channels_recording, refuse_unless_vector
from sparsebeam_cli.io.recordings.layout import (
    UNIT_NAMES,
    Layout,
    Lookup,
    find_samples,
    stated_rate_hz,
)
from sparsebeam_cli.io.recordings.matrix import (
    matrix_recording,
    metadata_with_units,
    refuse_unless_matrix,
    texts_of,
)
from sparsebeam_cli.io.sources import InputMetadata, Recording

_MOST_CACHE_BYTES = 2**31
_UNWRITTEN = "was not written to its end"


def hdf5_recording(file: h5py.File, name: str, layout: Layout) -> Recording:
    datasets = _sample_datasets(file, name, layout)
    kind = "MATLAB 7.3" if reading.is_matlab(datasets[0]) else "HDF5"
    if len(datasets) > 1:
        stated = cache(reading.small_value)  # the channels ask the same of their groups
        channels = [_channel(dataset, name, layout, stated) for dataset in datasets]
        return channels_recording(channels, name, f"{kind}, a dataset for each channel", layout)
    (samples,) = datasets
    is_acoular = samples.name == "/time_data" and "sample_freq" in samples.attrs
    units = _units(samples) or (["Pa"] if is_acoular and samples.dtype.kind == "f" else [])
    metadata = metadata_with_units(f"{kind}, dataset {samples.name}", units)
    return dataset_recording(samples, name, metadata, layout)


def dataset_recording(
    dataset: h5py.Dataset,
    name: str,
    metadata: InputMetadata,
    layout: Layout,
    rate_holders: Sequence[Any] = (),
) -> Recording:
    """`rate_holders` are further groups that may state the rate."""
    refuse_unless_matrix(dataset, f"{dataset.name} in {name}")
    axis = layout.channel_axis_of(dataset.shape)
    rate_hz = layout.sample_rate_hz or _rate_hz([*_outwards(dataset), *rate_holders], name)
    n_written = reading.written_length(dataset, 1 - axis)
    cached = _with_chunk_cache(dataset, axis)
    layout = replace(layout, sample_rate_hz=rate_hz)
    recording = matrix_recording(cached, name, metadata, layout, partial(reading.read, cached))
    if n_written < recording.n_samples:
        return replace(recording, n_samples=n_written, damage=_UNWRITTEN)
    return recording


def _sample_datasets(file: h5py.File, name: str, layout: Layout) -> list[h5py.Dataset]:
    if isinstance(layout.dataset, str | None):
        named = reading.find_dataset(file, layout.dataset or "time_data")
        if named is not None:
            return [named]
    shapes = {path: each.shape for path, each in reading.numeric_datasets(file).items()}
    paths = find_samples(shapes, layout, name, keeps_order=False)
    return [reading.find(file, path) for path in paths]


def _channel(dataset: h5py.Dataset, name: str, layout: Layout, stated: Lookup) -> Channel:
    refuse_unless_vector(dataset.shape, dataset.name, name)
    axis = dataset.shape.index(dataset.size)
    n_written, units = reading.written_length(dataset, axis), set(_units(dataset, stated))
    return Channel(
        dataset.name,
        n_written,
        dataset.dtype,
        lambda part: reading.read(dataset, (*[0] * axis, part)),
        layout.sample_rate_hz or _rate_hz(list(_outwards(dataset)), name, stated),
        units.pop() if len(units) == 1 else None,
        damage=_UNWRITTEN if n_written < dataset.size else None,
    )


def _outwards(node: Any) -> Iterator[Any]:
    yield node
    if node.name != "/":
        yield from _outwards(node.parent)


def _rate_hz(nodes: Sequence[Any], name: str, stated: Lookup = reading.small_value) -> float | None:
    return stated_rate_hz([partial(stated, node) for node in nodes], name)


def _units(dataset: h5py.Dataset, stated: Lookup = reading.small_value) -> list[str]:
    if "scale_factor" in dataset.attrs:  # netCDF's packing: the unit is not that of these numbers
        return [""]
    units = (stated(node, *UNIT_NAMES) for node in _outwards(dataset))
    return texts_of(next((each for each in units if each is not None), None))


def _with_chunk_cache(dataset: h5py.Dataset, axis: int) -> h5py.Dataset:
    """Reopened with room for the chunks that neighbouring reads share, to inflate each once.

    Plain chunks of whole rows are read fastest with no cache at all.
    """
    access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
    if reading.filter_codes(dataset):
        n_chunks = 3 * -(-dataset.shape[axis] // dataset.chunks[axis])
        size = n_chunks * math.prod(dataset.chunks) * dataset.dtype.itemsize
        access.set_chunk_cache(100_003, min(max(size, 2**23), _MOST_CACHE_BYTES), 0.0)
    elif axis == 1 and dataset.chunks and dataset.chunks[1] == dataset.shape[1]:
        access.set_chunk_cache(0, 0, 0.0)
    else:
        return dataset
    file_id, path = dataset.file.id, dataset.name.encode()
    dataset.id.close()  # an open dataset keeps the cache that it has
    return h5py.Dataset(h5py.h5d.open(file_id, path, access))
