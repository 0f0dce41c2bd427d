"""Parts of a grid: boxes, angular sectors, circles and polygons."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from sparsebeam_cli.datatypes import Grid, Index, Mask, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.settings import Positive, Section

Bounds = Annotated[list[float], Field(min_length=2, max_length=2)]
Corners = Annotated[list[float], Field(min_length=3)]

_LENGTHS = {"x_m", "y_m", "z_m"}
_ROUNDING = 1e-7  # metres or degrees: a grid point this near to an edge is on it
_OUTLINE_POINTS = 65


class Circle(Section):
    """A centre and a radius: a disc with two lengths, a ball with three, a cone with angles."""

    x_m: float | None = None
    y_m: float | None = None
    z_m: float | None = None
    azimuth_deg: float | None = None
    elevation_deg: float | None = None
    radius_m: Positive | None = None
    radius_deg: Positive | None = None

    @model_validator(mode="after")
    def _centre_fits_radius(self) -> Self:
        lengths = self.radius_m and not self.radius_deg and set(self.centre) <= _LENGTHS
        angles = self.radius_deg and not self.radius_m and not set(self.centre) & _LENGTHS
        if not ((lengths and self.centre) or (angles and self.azimuth_deg is not None)):
            raise ValueError(
                "write a circle as {x_m, y_m, radius_m} or {azimuth_deg, elevation_deg, radius_deg}"
            )
        return self

    @property
    def centre(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True, exclude={"radius_m", "radius_deg"})

    def holds(self, grid: Grid) -> Mask:
        if self.radius_deg:
            centre = {name: np.full(grid.size, value) for name, value in self.centre.items()}
            chord = np.linalg.norm(grid.points - grid.points_at(grid.coordinates | centre), axis=1)
            distance = np.degrees(2 * np.arcsin(np.minimum(chord / 2, 1)))
        else:
            offsets = [grid.coordinates[name] - value for name, value in self.centre.items()]
            distance = np.linalg.norm(offsets, axis=0)
        return distance <= (self.radius_m or self.radius_deg or 0) + _ROUNDING

    def rim(self, first: str, second: str) -> tuple[Real, Real]:
        turn = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS)
        if self.radius_m:
            return (
                self.centre[first] + self.radius_m * np.cos(turn),
                self.centre[second] + self.radius_m * np.sin(turn),
            )
        radius, tilt = np.radians([self.radius_deg or 0, self.centre[second]])
        ahead = np.cos(tilt) * np.cos(radius) - np.sin(tilt) * np.sin(radius) * np.sin(turn)
        up = np.sin(tilt) * np.cos(radius) + np.cos(tilt) * np.sin(radius) * np.sin(turn)
        aside = np.arctan2(np.sin(radius) * np.cos(turn), ahead)
        return self.centre[first] + np.degrees(aside), np.degrees(np.arcsin(up.clip(-1, 1)))


class Polygon(Section):
    """The corners, in order, as one list for each of two axes."""

    x_m: Corners | None = None
    y_m: Corners | None = None
    z_m: Corners | None = None
    azimuth_deg: Corners | None = None
    elevation_deg: Corners | None = None

    @model_validator(mode="after")
    def _two_equal_lists(self) -> Self:
        lengths = [len(values) for values in self.corners.values()]
        if len(lengths) != 2 or lengths[0] != lengths[1]:
            raise ValueError(
                "write a polygon as two equally long lists, such as {x_m: [...], y_m: [...]}"
            )
        return self

    @property
    def corners(self) -> dict[str, Real]:
        corners = {name: np.array(values) for name, values in _given(self).items()}
        if "azimuth_deg" in corners:
            corners["azimuth_deg"] = np.unwrap(corners["azimuth_deg"], period=360)
        return corners

    def holds(self, grid: Grid) -> Mask:
        (first, across), (second, upward) = self.corners.items()
        corners = across + 1j * upward
        points = _onwards(first, grid.coordinates[first], across.min())
        points = points + 1j * grid.coordinates[second]
        inside, on_edge = np.zeros((2, grid.size), bool)
        for start, end in zip(corners, np.roll(corners, -1), strict=True):
            if start == end:
                continue
            # In the edge's own frame it runs from 0 to 1 along the real axis.
            local = (points - start) / (end - start)
            on_edge |= abs(local - local.real.clip(0, 1)) * abs(end - start) <= _ROUNDING
            spans = (start.imag > points.imag) != (end.imag > points.imag)
            inside ^= spans & ((local.imag > 0) == (end.imag > start.imag))
        return inside | on_edge


class Region(Section):
    """The grid points that meet every condition given. An axis that is left out is unbounded."""

    x_m: Bounds | None = None
    y_m: Bounds | None = None
    z_m: Bounds | None = None
    azimuth_deg: Bounds | None = None  # anticlockwise from the first to the second
    elevation_deg: Bounds | None = None
    angle_deg: Bounds | None = None
    circle: Circle | None = None
    polygon: Polygon | None = None

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if self.circle and self.polygon:
            raise ValueError("give a circle or a polygon, not both")
        return self

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """Lowest and highest value by axis; a sector through 360/0 ends above 360."""
        bounds = {}
        for name, values in _given(self).items():
            if name == "azimuth_deg" and values[1] < values[0]:
                bounds[name] = (values[0], values[0] + (values[1] - values[0]) % 360)
            elif isinstance(values, list):
                bounds[name] = (min(values), max(values))
        return bounds

    def cells(self, grid: Grid) -> Index:
        """The grid points inside, edges included."""
        for name in self._extents():
            if name not in grid.coordinates:
                raise InputError(
                    f"A region names {name}, which this grid lacks; "
                    f"use {' or '.join(grid.coordinates)}."
                )
        shape = self.circle or self.polygon
        inside = shape.holds(grid) if shape else np.ones(grid.size, bool)
        for name, (low, high) in self.bounds.items():
            values = _onwards(name, grid.coordinates[name], low)
            inside &= (values >= low - _ROUNDING) & (values <= high + _ROUNDING)
        if not inside.any():
            spans = ", ".join(
                f"{name} {values.min():g} to {values.max():g}"
                for name, values in grid.coordinates.items()
            )
            raise InputError(
                f"A region holds no point of the grid ({spans}); move or widen the region."
            )
        return np.flatnonzero(inside)

    def outline(self, grid_axes: dict[str, Real]) -> dict[str, Real]:
        """A closed outline over a picture's axes; over one axis, just its two ends.

        Azimuths run on without a jump, so they may leave the axis by up to a turn.
        """
        names = list(grid_axes)[:2]
        if self.polygon and set(names) == set(self.polygon.corners):
            outline = {name: np.r_[c, c[0]] for name, c in self.polygon.corners.items()}
        elif self.circle and len(names) == 2 and set(names) <= set(self.circle.centre):
            ordered = [name for name in self.circle.centre if name in names]
            outline = dict(zip(ordered, self.circle.rim(*ordered), strict=True))
        else:
            extents = self._extents()
            ends = [np.array(extents.get(name, grid_axes[name][[0, -1]])) for name in names]
            orders = ([0, 1, 1, 0, 0], [0, 0, 1, 1, 0]) if len(names) == 2 else ([0, 1],)
            outline = {n: end[order] for n, end, order in zip(names, ends, orders, strict=False)}
        if "azimuth_deg" in outline:
            middle_deg = (outline["azimuth_deg"].min() + outline["azimuth_deg"].max()) / 2
            turns = np.round((middle_deg - grid_axes["azimuth_deg"].mean()) / 360)
            outline["azimuth_deg"] = outline["azimuth_deg"] - 360 * turns
        return {name: outline[name] for name in names}

    def _extents(self) -> dict[str, tuple[float, float]]:
        """The bounding box on every axis that the region names."""
        extents = {}
        if self.circle:
            radius = self.circle.radius_m or self.circle.radius_deg or 0
            extents = {name: (at - radius, at + radius) for name, at in self.circle.centre.items()}
        if self.polygon:
            extents = {name: (c.min(), c.max()) for name, c in self.polygon.corners.items()}
        return extents | self.bounds


def _given(section: Section) -> dict[str, Any]:
    return section.model_dump(exclude_none=True)


def _onwards(name: str, values: Real, start: float) -> Real:
    """Azimuths as the turn that begins at `start`; any other axis as it is."""
    if name != "azimuth_deg":
        return values
    return (values - start + _ROUNDING) % 360 + start - _ROUNDING
