"""Where in a file of named arrays the samples are, and what the user says about them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from posixpath import basename, dirname
from typing import Any

import numpy as np

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.files import folded_name
from sparsebeam_cli.io.ordering import is_alphabetical, meant_order, natural_key, without_numbers

Shapes = Mapping[str, tuple[int, ...]]  # of the arrays of real numbers, in the file's order
Lookup = Callable[..., Any]  # the value under the first of some names that is there, or None

UNIT_NAMES = ("units", "unit", "unit_string")
_RATE_NAMES = (
    *("sample_freq", "sample_rate_hz", "sample_rate", "sample_frequency", "sampling_rate"),
    *("sampling_rate_hz", "sampling_frequency", "sampling_freq", "fs", "fs_hz", "sr", "rate"),
)
_STEP_NAMES = ("dt", "dt_s", "sample_interval")
_TIME_NAMES = ("time", "time_s", "times", "t", "t_s", "timestamps")
_GEOMETRY_NAME = re.compile(r"(mic(rophone)?s?_?)?(pos|coord|geom|xyz).*|mics?(_m)?", re.IGNORECASE)
_LEAST_DERIVED_RATE_HZ = 200  # below it, times are likelier to be milliseconds or counts
_MOST_NAMES_LISTED = 5


@dataclass(frozen=True)
class Layout:
    """The config's `input` keys that say how to read a file."""

    dataset: str | Sequence[str] | None = None
    channel_axis: int | None = None
    sample_rate_hz: float | None = None
    n_channels_hint: int | None = None  # the rows of the geometry

    def channel_axis_of(self, shape: tuple[int, ...]) -> int:
        """Which axis of a matrix of samples counts the channels: failing all else, the shorter."""
        if self.channel_axis is not None:
            return self.channel_axis
        if self.n_channels_hint in shape and shape[0] != shape[1]:
            return shape.index(self.n_channels_hint)
        return int(shape[1] <= shape[0])


def find_samples(shapes: Shapes, layout: Layout, name: str, keeps_order: bool) -> list[str]:
    """One matrix, or a vector for each channel. `keeps_order`: the format records an order."""
    wanted = layout.dataset
    if wanted is not None and not isinstance(wanted, str):
        return [_named(shapes, each, name) for each in wanted]
    inside = dict(shapes)
    if wanted is not None and (prefix := _folded(wanted)):
        inside = {path: shapes[path] for path in shapes if _folded(path).startswith(f"{prefix}/")}
        if not inside:
            return [_named(shapes, wanted, name)]
    candidates = _candidates(inside)
    if not candidates:
        raise InputError(
            f"{name} holds neither a matrix of real samples nor a vector for each channel; "
            "give a recording or a spectra file, with its data in the file itself."
        )
    if len(candidates) > 1:
        listed = _listed([each[0] if len(each) == 1 else dirname(each[0]) for each in candidates])
        raise InputError(
            f"{name} is in no known layout; set input.dataset to the one with the samples "
            f"({listed})."
        )
    (paths,) = candidates
    if len(paths) == 1 or keeps_order or not is_alphabetical(paths):
        return meant_order(paths)
    families = Counter(map(without_numbers, paths))
    if len(families) == len(paths):
        raise InputError(
            f"{name} does not tell the order of its channels ({_listed(paths)}); "
            "list them in the geometry's order as input.dataset."
        )
    # The microphones first, and then a tacho or the like.
    return sorted(paths, key=lambda path: (-families[without_numbers(path)], natural_key(path)))


def stated_rate_hz(lookups: Sequence[Lookup], name: str) -> float | None:
    """From a rate, a time step or a vector of times. `lookups` go from the samples outwards."""
    for lookup in lookups:
        if (stated := lookup(*_RATE_NAMES)) is not None:
            rates_hz = _numbers(stated)
            if not (rates_hz.size and 0 < rates_hz.min() == rates_hz.max() < np.inf):
                raise InputError(
                    f"The sample rate in {name} is not one positive number; "
                    "set input.sample_rate_hz."
                )
            return float(rates_hz[0])
    for lookup in lookups:
        steps_s = _numbers(lookup(*_STEP_NAMES))
        if not steps_s.size:
            steps_s = np.diff(_numbers(lookup(*_TIME_NAMES)))
        step_s = float(steps_s.mean()) if steps_s.size else 0.0
        if 0 < step_s < 1 / _LEAST_DERIVED_RATE_HZ and np.ptp(steps_s) < step_s / 2:
            return rate_of_step_hz(step_s)
    return None


def rate_of_step_hz(step_s: float) -> float:
    """The roundest rate that a time step, stored with six digits, can stand for."""
    rounded = (float(f"{1 / step_s:.{digits}g}") for digits in range(1, 8))
    return next(rate_hz for rate_hz in rounded if abs(rate_hz * step_s - 1) < 5e-6)


def _numbers(value: Any) -> np.ndarray:
    try:
        return np.asarray([] if value is None else value, float).ravel()
    except (TypeError, ValueError):
        return np.empty(0)


def _candidates(shapes: Shapes) -> list[list[str]]:
    sizes = {path: math.prod(shape) for path, shape in shapes.items()}
    matrices = [path for path, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    matrices = [
        path
        for path in matrices
        if min(shapes[path]) > 3 or not _GEOMETRY_NAME.fullmatch(basename(path))
    ] or matrices
    groups: dict[str, list[str]] = {}
    for path, shape in shapes.items():
        is_vector = 1 < sizes[path] == max(shape, default=0)
        if is_vector and folded_name(basename(path)) not in map(folded_name, _TIME_NAMES):
            groups.setdefault(dirname(path), []).append(path)
    alike = [_of_usual_length(paths, sizes) for paths in groups.values()]
    longest = max((sizes[paths[0]] for paths in alike), default=0)
    alike = [paths for paths in alike if sizes[paths[0]] * 10 > longest]
    # Failing a group of channels, each may have a group of its own.
    sets = [paths for paths in alike if len(paths) > 1] or [[paths[0] for paths in alike]]
    largest_matrix = max(map(sizes.__getitem__, matrices), default=0)
    sets = [paths for paths in sets if len(paths) > 1 and len(paths) * longest > largest_matrix]
    return sets + [[path] for path in matrices if not sets or 2 * max(shapes[path]) > longest]


def _of_usual_length(paths: list[str], sizes: Mapping[str, int]) -> list[str]:
    """With those that are named alike or nearly as long: a cut channel must not vanish."""
    counts = Counter(sizes[path] for path in paths)
    usual = max(counts, key=lambda size: size * counts[size])
    patterns = {without_numbers(path) for path in paths if sizes[path] == usual}
    return [
        path
        for path in paths
        if without_numbers(path) in patterns or usual / 2 < sizes[path] < 2 * usual
    ]


def _named(shapes: Shapes, wanted: str, name: str) -> str:
    exact = [path for path in shapes if path.strip("/") == wanted.strip("/")]
    folded = [path for path in shapes if _folded(path) == _folded(wanted)]
    ending = [path for path in shapes if _folded(path).endswith(f"/{_folded(wanted)}")]
    if len(found := exact or folded or ending) == 1:
        return found[0]
    largest = sorted(shapes, key=lambda path: -math.prod(shapes[path]))
    raise InputError(
        f"{name} has no dataset {wanted} of real numbers; "
        f"set input.dataset to the one with the samples ({_listed(largest)})."
    )


def _folded(path: str) -> str:
    return path.strip("/ ").lower()


def _listed(paths: Sequence[str]) -> str:
    return ", ".join([*paths[:_MOST_NAMES_LISTED], *["..."] * (len(paths) > _MOST_NAMES_LISTED)])
