"""Where the values of a map lie, and how they are brought down to a picture's axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.io.results import Result, SourceTable
from sparsebeam_cli.physics.regions import Region

LENGTHS = ("x_m", "y_m", "z_m")

_COORDINATES = (*LENGTHS, "azimuth_deg", "elevation_deg", "angle_deg")
_FLAT = 1e-6  # of a point list's size: a coordinate that varies less is constant
_MOST_STEPS = 200
_NARROWEST = 0.15  # a picture's short side, as a share of its long one


@dataclass(frozen=True, eq=False)
class Space:
    """A regular grid or a point list, without the coordinates that do not vary."""

    coordinates: dict[str, Real]  # a regular grid's axes, or one value for each point
    fixed: dict[str, float] = field(default_factory=dict)
    scattered: bool = False
    faces: Sequence[Sequence[int]] = ()
    regions: dict[str, Region] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.coordinates)

    @property
    def grid(self) -> "Space":
        """The result's own space, which a camera's is not."""
        return self

    @cached_property
    def tree(self) -> Any:
        """Of a point list, to find neighbours."""
        from scipy.spatial import KDTree

        return KDTree(np.stack([*self.coordinates.values()], axis=1))

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = tuple(map(len, self.coordinates.values()))
        return lengths[:1] if self.scattered else lengths

    @property
    def views(self) -> list[tuple[str, ...]]:
        """The axes of each picture, across and then upward: a volume takes three."""
        return list(combinations(self.names, min(2, len(self.names))))

    @property
    def wraps(self) -> bool:
        azimuth_deg = self.coordinates.get("azimuth_deg", np.zeros(1))
        return len(azimuth_deg) > 2 and bool(np.ptp(cell_edges(azimuth_deg)) > 360 - 1e-6)

    @property
    def is_circle(self) -> bool:
        return self.wraps and len(self.names) == 1

    @cached_property
    def axes(self) -> dict[str, Real]:
        """The centres of the cells along each coordinate; a point list is cut into even steps."""
        if not self.scattered:
            return self.coordinates
        axes = {}
        for name, values in self.coordinates.items():
            distinct = len(np.unique(np.round(values / np.ptp(values) / _FLAT)))
            spaced = len(values) ** (1 / min(2, len(self.names)))
            steps = distinct if distinct <= 3 * spaced else round(spaced)
            axes[name] = np.linspace(values.min(), values.max(), min(max(steps, 2), _MOST_STEPS))
        return axes

    def span(self, name: str) -> tuple[float, float]:
        """From the first cell's outer edge to the last's."""
        values = self.coordinates[name]
        if not self.scattered:
            return tuple(cell_edges(values)[[0, -1]])
        margin = 0.05 * max(np.ptp(each) for each in self.coordinates.values())
        return values.min() - margin, values.max() + margin

    def frame(self, names: Sequence[str]) -> list[tuple[float, float]]:
        """A picture's limits. A narrow strip gets margins, since it is never stretched."""
        spans = [self.span(name) for name in names]
        least = _NARROWEST * max(high - low for low, high in spans)
        margins = [max(0, least - (high - low)) / 2 for low, high in spans]
        return [(low - by, high + by) for (low, high), by in zip(spans, margins, strict=True)]

    def on_axis(self, name: str, values: Real) -> Real:
        """Azimuths in the last half cell of a full circle belong before its first cell."""
        if name != "azimuth_deg" or not self.wraps:
            return values
        first_deg = self.span(name)[0]
        return (values - first_deg) % 360 + first_deg

    def placed(self, rows: SourceTable) -> SourceTable:
        """With a column for each of `names`, as it is drawn."""
        rows = rows.copy()
        for name in self.names:
            rows[name] = self.on_axis(name, rows[name])
        return rows

    def seen(self, power: Real, sparse_rows: SourceTable | None) -> Real:
        """A map on `grid`, in this space."""
        return power

    def largest_along(self, maps: Real, names: Sequence[str]) -> Real:
        """Maps (..., *shape) on the cells of `axes` for each of `names`, by their maximum."""
        if not self.scattered:
            others = [i - len(self.names) for i, n in enumerate(self.names) if n not in names]
            return maps.max(axis=tuple(others))
        if len(names) == 1:
            along = self.coordinates[names[0]]
            order = np.argsort(along)
            starts = np.searchsorted(along[order], cell_edges(self.axes[names[0]])[:-1])
            return np.maximum.reduceat(maps[..., order], starts, axis=-1)
        cells = [np.searchsorted(cell_edges(self.axes[n]), self.coordinates[n]) - 1 for n in names]
        largest = np.zeros(maps.shape[:-1] + tuple(len(self.axes[name]) for name in names))
        in_each_map: Any = (..., *cells)
        np.maximum.at(largest, in_each_map, maps)
        return largest

    def outlines(self, names: Sequence[str]) -> dict[str, list[dict[str, Real]]]:
        """Each region's outline on these axes, and its copies beyond the seam of a full circle.

        A region that these axes do not bound has none.
        """
        spans = {name: np.array(self.span(name)) for name in names}
        turns = (-360, 0, 360) if self.wraps and "azimuth_deg" in names else (0,)
        outlines: dict[str, list[dict[str, Real]]] = {}
        for label, region in self.regions.items():
            outline = region.outline(spans)
            if region.circle and "azimuth_deg" in names and len(names) == 2:
                # A rim around a pole runs through every azimuth, and must not jump back.
                rim_deg = np.unwrap(outline["azimuth_deg"], period=360)
                astray = np.round((rim_deg.mean() - spans["azimuth_deg"].mean()) / 360)
                outline["azimuth_deg"] = rim_deg - 360 * astray
            bounded = not all(np.isin(outline[name], spans[name]).all() for name in names)
            outlines[label] = [
                {name: outline[name] + turn * (name == "azimuth_deg") for name in names}
                for turn in turns
                if bounded
            ]
        return outlines


def cell_edges(centres: Real) -> Real:
    """Half way between neighbours, and as far beyond the ends."""
    half_steps = np.diff(centres) / 2 if len(centres) > 1 else np.full(1, 0.5)
    inner = (centres[1:] + centres[:-1]) / 2
    return np.r_[centres[0] - half_steps[0], inner, centres[-1] + half_steps[-1]]


def group_starts(count: int, most_groups: float) -> Index:
    """Where equal runs of neighbours begin, so that there are no more than `most_groups`."""
    return np.arange(0, count, -(-count // max(1, int(most_groups))))


def regular_space(axes: dict[str, Real], section: dict[str, Any], **more: Any) -> Space:
    """`section` is the part of the config that placed the grid: it has the fixed coordinates."""
    given = section | {name: float(axis[0]) for name, axis in axes.items() if len(axis) == 1}
    fixed = {name: given[name] for name in _COORDINATES if np.isscalar(given.get(name))}
    return Space({name: axis for name, axis in axes.items() if len(axis) > 1}, fixed, **more)


def space_of(result: Result) -> Space:
    config = result.provenance.config
    regions = {name: Region(**config["regions"][name]) for name in result.regions}
    if result.grid_kind != "points":
        level = {"elevation_deg": 0.0} if result.grid_kind == "directions" else {}
        return regular_space(result.axes, level | config["grid"], regions=regions)
    columns = result.sources.dtype.names or ()
    names = columns[columns.index("frequency_hz") + 1 : columns.index("power")]
    points = {name: np.asarray(result.datasets[name].values) for name in names}
    size = max(np.ptp(values) for values in points.values())
    varying = {name: values for name, values in points.items() if np.ptp(values) > _FLAT * size}
    fixed = {name: float(values[0]) for name, values in points.items() if name not in varying}
    return Space(varying, fixed, bool(varying), config["grid"].get("faces") or (), regions)
