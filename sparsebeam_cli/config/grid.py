"""The `grid:` section. A scene's sources are placed with the same keys."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sparsebeam_cli.datatypes import Grid, Real
from sparsebeam_cli.limits import MAX_GRID_POINTS, MAX_TRANSFER_ENTRIES, refuse_above
from sparsebeam_cli.physics import grids
from sparsebeam_cli.settings import AxisSpec, Range, Section, Vector, axis_values

Kind = Literal["positions", "directions", "broadside", "points", "measured"]

_KEYS: dict[Kind, tuple[str, ...]] = {
    "positions": ("x_m", "y_m", "z_m"),
    "directions": ("azimuth_deg", "elevation_deg"),
    "broadside": ("angle_deg",),
    "points": ("file", "points_m", "faces"),
    "measured": ("file", "sha256"),
}
_REQUIRED = {
    "positions": ("x_m", "y_m", "z_m"),
    "directions": ("azimuth_deg",),
    "broadside": ("angle_deg",),
}


class GridSection(Section):
    kind: Kind | None = None
    x_m: AxisSpec | None = None
    y_m: AxisSpec | None = None
    z_m: AxisSpec | None = None
    azimuth_deg: AxisSpec | None = None
    elevation_deg: AxisSpec | None = None
    angle_deg: AxisSpec | None = None
    file: str | None = None
    points_m: Annotated[list[Vector], Field(min_length=1)] | None = None
    faces: list[list[Annotated[int, Field(ge=0)]]] | None = None
    sha256: str | None = None  # of a measured grid's file, which a result cannot hold itself
    dipole_axis: Vector | None = None

    @property
    def resolved_kind(self) -> Kind:
        """`kind`, or the one that the keys imply."""
        if self.kind is None and (self.file or "").lower().endswith(".sofa"):
            return "measured"
        implied = (kind for kind, keys in _KEYS.items() if self._given(keys))
        return self.kind or next(implied, "positions")

    @property
    def missing(self) -> str | None:
        """The first of the keys that its kind needs and that are not given."""
        needed = _REQUIRED.get(self.resolved_kind, ())
        return next((key for key in needed if getattr(self, key) is None), None)

    def _given(self, keys: tuple[str, ...]) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}

    @property
    def _own_keys(self) -> tuple[str, ...]:
        return _KEYS[self.resolved_kind]

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        kind = self.resolved_kind
        for other, keys in _KEYS.items():
            if stray := [key for key in self._given(keys) if key not in self._own_keys]:
                raise ValueError(
                    f"{stray[0]} belongs to kind: {other}, not to kind: {kind}, "
                    f"which takes {', '.join(_KEYS[kind])}"
                )
        if kind == "points" and (self.file is None) == (self.points_m is None):
            raise ValueError("give either file or points_m")
        if kind == "measured" and self.file is None:
            raise ValueError("file is missing; name a SOFA or HDF5 file of transfer functions")
        if self.dipole_axis and kind not in ("positions", "points"):
            raise ValueError(f"dipole_axis needs kind: positions or points, not kind: {kind}")
        if self.dipole_axis and not np.linalg.norm(self.dipole_axis):
            raise ValueError("dipole_axis has no length; give a direction, such as [0, 0, 1]")
        if self.faces and max(max(face, default=0) for face in self.faces) >= self.size:
            raise ValueError("faces name a point that points_m lacks; count the points from 0")
        for key, axis in self._given(("elevation_deg", "angle_deg")).items():
            if np.abs(axis_values(axis)).max() > 90:
                raise ValueError(f"keep {key} between -90 and 90")
        return self

    @property
    def size(self) -> int:
        if self.points_m is not None:
            return len(self.points_m)
        axes = self._given(_KEYS[self.resolved_kind]).values()
        return math.prod(axis.count for axis in axes if isinstance(axis, Range))

    def build(self, mics_m: Real) -> Grid:
        """Of any kind but `measured`, whose grid comes with its model."""
        coarser = "use a larger step or a smaller grid"
        refuse_above(MAX_GRID_POINTS, self.size, "grid points", coarser)
        entries = self.size * len(mics_m)
        refuse_above(MAX_TRANSFER_ENTRIES, entries, "channels times grid points", coarser)
        kind = self.resolved_kind
        if kind == "points":
            from sparsebeam_cli.physics.point_grids import point_list

            return point_list(np.array(self.points_m, float), self.faces)
        axes = {key: axis_values(axis) for key, axis in self._given(_KEYS[kind]).items()}
        if kind == "broadside":
            return grids.broadside(axes["angle_deg"], mics_m)
        return grids.positions(**axes) if kind == "positions" else grids.directions(**axes)
