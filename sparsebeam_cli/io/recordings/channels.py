"""Samples stored as a vector for each channel."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.ordering import numbers_ascend
from sparsebeam_cli.io.recordings.layout import Layout
from sparsebeam_cli.io.recordings.matrix import full_scale_of, metadata_with_units, required_rate_hz
from sparsebeam_cli.io.sources import Precision, Recording

_MOST_SKEW_SAMPLES = 0.01


@dataclass(frozen=True, eq=False)
class Channel:
    name: str
    n_samples: int
    dtype: np.dtype
    take: Callable[[slice], Any]
    sample_rate_hz: float | None
    unit: str | None
    start_s: float = 0.0
    damage: str | None = None


def channels_recording(
    stored: Sequence[Channel], name: str, kind: str, layout: Layout
) -> Recording:
    """Of the channels that share the commonest sample rate."""
    rates_hz = Counter(each.sample_rate_hz for each in stored if each.sample_rate_hz)
    rate_hz = max(rates_hz, key=rates_hz.__getitem__, default=None)
    channels = [each for each in stored if each.sample_rate_hz in (rate_hz, None)]
    warnings = []
    if others := [each.name for each in stored if each not in channels]:
        warnings.append(
            f"{', '.join(others)} in {name}: not sampled at {rate_hz:g} Hz like the rest, so left "
            "out and not counted among the channels."
        )
    names = tuple(each.name for each in channels)
    if not numbers_ascend(names) and isinstance(layout.dataset, str | None):
        warnings.append(
            f"The channels of {name} are taken in the order stored ({', '.join(names)}), which is "
            "not that of their numbers; if the geometry has another, set input.channels."
        )
    rate_hz = required_rate_hz(layout.sample_rate_hz or rate_hz, name)
    first, last = (pick(channels, key=lambda each: each.start_s) for pick in (min, max))
    if (skew_s := last.start_s - first.start_s) * rate_hz > _MOST_SKEW_SAMPLES:
        raise InputError(
            f"{last.name} in {name} starts {skew_s:g} s after {first.name}; "
            "export the channels of one measurement, over the same stretch of time."
        )
    shortest, longest = (pick(channels, key=lambda each: each.n_samples) for pick in (min, max))
    damage = next((each.damage for each in channels if each.damage), None)
    if damage is None and shortest.n_samples < longest.n_samples:
        damage = f"has fewer samples in {shortest.name} than in {longest.name}"

    def read(start: int, stop: int, precision: Precision) -> Real:
        rows = [np.ravel(each.take(slice(start, stop))) for each in channels]
        return np.array(rows, precision).T

    metadata = metadata_with_units(kind, [each.unit for each in channels])
    metadata = replace(metadata, channel_names=names, warnings=tuple(warnings))
    full_scale = full_scale_of(np.result_type(*{each.dtype for each in channels}))
    return Recording(
        name, rate_hz, len(channels), shortest.n_samples, metadata, read, damage, full_scale
    )


def refuse_unless_vector(shape: tuple[int, ...], path: str, name: str) -> None:
    if np.prod(shape) != max(shape, default=0):
        raise InputError(
            f"{path} in {name} has the shape {shape}, so it is not one channel; "
            "give input.dataset one matrix, or a list of vectors."
        )
