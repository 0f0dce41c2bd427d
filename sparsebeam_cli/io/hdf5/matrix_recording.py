"""Samples stored as a matrix: an HDF5 dataset in either axis order, or a NumPy array."""

import math
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5 import reading
from sparsebeam_cli.io.sources import InputMetadata, Precision, Recording, channel_axis_of

_RATE_NAMES = (
    *("sample_freq", "sampleRateHz", "sample_rate_hz", "sample_rate", "samplerate"),
    *("sampling_rate", "sampling_frequency", "fs"),
)
_MOST_CACHE_BYTES = 2**31
_MOST_NAMES_LISTED = 5


def array_recording(
    samples: np.ndarray, name: str, rate_hz: float | None, axis: int | None, hint: int | None
) -> Recording:
    _refuse_unless_matrix(samples, name)
    axis = channel_axis_of(samples.shape, axis, hint)
    metadata = InputMetadata("NumPy array", assumed_unit(samples))
    n_samples = samples.shape[1 - axis]
    return _recording(samples, samples.__getitem__, name, metadata, rate_hz, axis, n_samples)


def dataset_recording(
    dataset: h5py.Dataset,
    name: str,
    metadata: InputMetadata,
    rate_hz: float | None,
    axis: int | None,
    hint: int | None,
) -> Recording:
    _refuse_unless_matrix(dataset, f"{dataset.name} in {name}")
    axis = channel_axis_of(dataset.shape, axis, hint)
    for node in (dataset, dataset.parent, dataset.file):
        rate_hz = rate_hz or reading.positive_number(node, *_RATE_NAMES)
    n_samples = reading.written_length(dataset, 1 - axis)
    cached = _with_chunk_cache(dataset, axis)
    return _recording(
        cached, lambda part: reading.read(cached, part), name, metadata, rate_hz, axis, n_samples
    )


def find_samples(file: h5py.File, path: str | None, name: str) -> h5py.Dataset:
    """The dataset at `path`; without one Acoular's, or the only one that can hold samples."""
    dataset = reading.find_dataset(file, path or "time_data")
    if dataset is not None:
        return dataset
    candidates: list[str] = []

    def note(key: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and _is_matrix(node) and min(node.shape) > 1:
            candidates.append(f"/{key}")

    file.visititems(note)
    if path is None and len(candidates) == 1:
        return find_samples(file, candidates[0], name)
    fault = f"has no dataset {path}" if path else "is in no known layout"
    if not candidates:
        raise InputError(
            f"{name} {fault}, and holds no matrix of samples and channels; "
            "give a recording or a spectra file, with its data in the file itself."
        )
    listed = ", ".join(candidates[:_MOST_NAMES_LISTED])
    raise InputError(f"{name} {fault}; set input.dataset to the one with the samples ({listed}).")


def assumed_unit(samples: Any) -> str:
    """Floating point is taken for pascals, as in Acoular; integers are a converter's counts."""
    return "Pa" if samples.dtype.kind == "f" else "unit"


def _is_matrix(samples: Any) -> bool:
    return bool(samples.ndim == 2 and samples.dtype.kind in "fiu")


def _refuse_unless_matrix(samples: Any, name: str) -> None:
    if not _is_matrix(samples):
        raise InputError(
            f"{name} holds {samples.dtype} of shape {samples.shape}; "
            "give real numbers of shape (samples, channels)."
        )


def _recording(
    samples: Any,
    take: Callable[[Any], Any],
    name: str,
    metadata: InputMetadata,
    rate_hz: float | None,
    axis: int,
    n_samples: int,
) -> Recording:
    if rate_hz is None:
        raise InputError(f"{name} states no sample rate; set input.sample_rate_hz.")

    def read(start: int, stop: int, precision: Precision) -> Real:
        part = take(np.s_[start:stop]) if axis == 1 else take(np.s_[:, start:stop]).T
        return np.asarray(part, precision)

    damage = "was not written to its end" if n_samples < samples.shape[1 - axis] else None
    full_scale = float(np.iinfo(samples.dtype).max) if samples.dtype.kind == "i" else None
    n_channels = samples.shape[axis]
    return Recording(name, rate_hz, n_channels, n_samples, metadata, read, damage, full_scale)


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
