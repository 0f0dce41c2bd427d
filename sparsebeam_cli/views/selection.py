"""Some frames and bands of a result. Powers are summed over bands and averaged over frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.results import Result, SourceTable
from sparsebeam_cli.views.space import Space, cell_edges, space_of

Span = tuple[float, float]

_VALUES_PER_READ = 2**21  # a result may be larger than the memory


@dataclass(frozen=True, eq=False)
class Selection:
    result: Result
    space: Space
    frames: slice
    bands: slice

    @property
    def time_s(self) -> Real:
        return self.result.time_s[self.frames]

    @property
    def frequency_hz(self) -> Real:
        return self.result.frequency_hz[self.bands]

    @property
    def is_one_map(self) -> bool:
        return len(self.time_s) == len(self.frequency_hz) == 1

    @property
    def is_sparse(self) -> bool:
        return self.result.method in METHODS and METHODS[self.result.method].kind == "sparse"

    @cached_property
    def sources(self) -> SourceTable:
        table = self.result.sources
        chosen = np.ones(len(table), bool)
        for name, values in (("time_s", self.time_s), ("frequency_hz", self.frequency_hz)):
            chosen &= (table[name] >= values[0]) & (table[name] <= values[-1])
        return self.space.placed(table[chosen])

    @property
    def floor_db(self) -> float:
        """The floors, summed and averaged as the maps are; NaN where the result has none."""
        floors = self.result.diagnostics.get("floor_power")
        power = 0 if floors is None else self.total(floors).item()
        return float(self.result.scale.level_db(power)) if power > 0 else np.nan

    def map_power(self) -> Real:
        """Shaped as `space`."""
        power = self.total(self.result.power).reshape(self.space.grid.shape)
        is_camera = self.space is not self.space.grid
        return self.space.seen(power, self.sources if self.is_sparse and is_camera else None)

    def split_frames(self, starts: Iterable[Any]) -> list[Self]:
        return [replace(self, frames=run) for run in _runs(self.frames, starts)]

    def split_bands(self, starts: Iterable[Any]) -> list[Self]:
        return [replace(self, bands=run) for run in _runs(self.bands, starts)]

    def total(self, values: Any, weights: Real | None = None) -> Real:
        """The one map of `values` (T, F, ...), each times its entry of `weights` (T, F)."""
        total = np.zeros(values.shape[2:])
        for frames in _pieces(self.frames, len(self.frequency_hz) * total.size):
            for bands in _pieces(self.bands, total.size):
                piece = values[frames, bands]
                shares = np.ones(piece.shape[:2]) if weights is None else weights[frames, bands]
                total += np.tensordot(shares, piece)
        return total / len(self.time_s)

    def by_frame(self, values: Any) -> Iterator[Real]:
        """Runs of frames (t, ...) of `values` (T, F, ...)."""
        size = prod(values.shape[2:])
        for frames in _pieces(self.frames, len(self.frequency_hz) * size):
            pieces = (np.nansum(values[frames, bands], 1) for bands in _pieces(self.bands, size))
            yield sum(pieces, np.zeros(1))

    def by_band(self, values: Any) -> Iterator[Real]:
        """Runs of bands (f, ...) of `values` (T, F, ...)."""
        size = prod(values.shape[2:])
        for bands in _pieces(self.bands, size):
            runs = _pieces(self.frames, (bands.stop - bands.start) * size)
            pieces = (np.nansum(values[frames, bands], 0) for frames in runs)
            yield sum(pieces, np.zeros(1)) / len(self.time_s)


def select(result: Result, time_s: Span | None = None, band_hz: Span | None = None) -> Selection:
    """A span takes the centres inside it; one with equal ends takes the nearest."""
    frame_s = result.provenance.config.get("spectrum", {}).get("frame_s")
    half_s = frame_s / 2 if frame_s else np.inf
    frames = _between(result.time_s, result.time_s[[0, -1]] + [-half_s, half_s], time_s, "s")
    if result.band_edges_hz is not None:
        limits_hz = result.band_edges_hz[[0, -1], [0, 1]]
    else:
        ends_hz, edges_hz = result.frequency_hz[[0, -1]], cell_edges(result.frequency_hz)
        limits_hz = ends_hz * [0.9, 1.1] if len(edges_hz) == 2 else edges_hz[[0, -1]]
    bands = _between(result.frequency_hz, limits_hz, band_hz, "Hz")
    return Selection(result, space_of(result), frames, bands)


def _between(centres: Real, limits: Real, span: Span | None, unit: str) -> slice:
    if span is None:
        return slice(0, len(centres))
    low, high = sorted(span)
    inside = np.flatnonzero((centres >= low) & (centres <= high))
    if len(inside):
        return slice(int(inside[0]), int(inside[-1]) + 1)
    if not (limits[0] <= high and low <= limits[1]):
        asked, held = (
            " to ".join(dict.fromkeys(f"{end:g}" for end in ends))
            for ends in ((low, high), centres[[0, -1]])
        )
        raise InputError(f"The result has no map at {asked} {unit}; choose from {held} {unit}.")
    nearest = int(np.abs(centres - (low + high) / 2).argmin())
    return slice(nearest, nearest + 1)


def _runs(whole: slice, starts: Iterable[Any]) -> list[slice]:
    firsts = [whole.start + int(start) for start in starts]
    return list(map(slice, firsts, [*firsts[1:], whole.stop]))


def _pieces(whole: slice, values_each: int) -> list[slice]:
    return _runs(whole, range(0, whole.stop - whole.start, max(1, _VALUES_PER_READ // values_each)))
