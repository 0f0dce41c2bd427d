"""Samples stored as one matrix, in either axis order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.recordings.layout import Layout
from sparsebeam_cli.io.sources import InputMetadata, Precision, Recording
from sparsebeam_cli.io.units import UNKNOWN_UNIT, sample_unit


def matrix_recording(
    samples: Any,
    name: str,
    metadata: InputMetadata,
    layout: Layout,
    take: Callable[[Any], Any] | None = None,
) -> Recording:
    """`take` stands in for indexing `samples`."""
    refuse_unless_matrix(samples, name)
    axis, take = layout.channel_axis_of(samples.shape), take or samples.__getitem__

    def read(start: int, stop: int, precision: Precision) -> Real:
        part = take(np.s_[start:stop]) if axis == 1 else take(np.s_[:, start:stop]).T
        return np.asarray(part, precision)

    if len(metadata.channel_units) not in (0, samples.shape[axis]):
        metadata = replace(metadata, channel_units=())
    return Recording(
        name,
        required_rate_hz(layout.sample_rate_hz, name),
        samples.shape[axis],
        samples.shape[1 - axis],
        metadata,
        read,
        full_scale=full_scale_of(samples.dtype),
    )


def metadata_with_units(kind: str, stated: Sequence[str | None]) -> InputMetadata:
    """`stated` holds one unit for all channels, one for each, or none."""
    units = tuple(map(sample_unit, stated))
    if len(set(units)) > 1:
        return InputMetadata(kind, UNKNOWN_UNIT, channel_units=units)
    return InputMetadata(kind, units[0] if units else UNKNOWN_UNIT)


def texts_of(value: Any) -> list[str]:
    items = [] if value is None else np.ravel(value).tolist()
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items
    ]


def required_rate_hz(rate_hz: float | None, name: str) -> float:
    if rate_hz is None:
        raise InputError(f"{name} states no sample rate; set input.sample_rate_hz.")
    return rate_hz


def full_scale_of(dtype: np.dtype) -> float | None:
    return float(np.iinfo(dtype).max) if dtype.kind == "i" else None


def refuse_unless_matrix(samples: Any, name: str) -> None:
    if samples.ndim != 2 or samples.dtype.kind not in "fiu":
        raise InputError(
            f"{name} holds {samples.dtype} of shape {samples.shape}; "
            "give real numbers of shape (samples, channels)."
        )
