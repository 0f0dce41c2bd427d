"""Levels as colours: the scale, and cells, points and faces painted on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.views.sheet import Style, size_in
from sparsebeam_cli.views.space import Space, group_starts

Limits = tuple[float, float]  # dB: the floor and the top

PLANE_RANGE_DB = 20.0
CURVE_RANGE_DB = 30.0  # also for what holds many maps, whose levels vary more than one's

_GROUND = "#e4e7eb"
_SPARSE_CELLS_PER_INCH = 45  # so that one lit cell is still a dot that the eye finds
_SMOOTH_CELLS_PER_INCH = 130
_LEAST_RANGE_DB = 3.0  # less would make a ripple look like a source


@dataclass(frozen=True)
class Shading:
    limits_db: Limits
    sparse: bool = False
    see_through: bool = False  # a photo lies underneath
    signed: bool = False  # the levels are changes, and the limits lie either side of 0

    @property
    def colours(self) -> ScalarMappable:
        """Lightness falls evenly with level, so the map survives a grey print.

        A photo has every lightness, so over it hue tells the level, and the lowest fade out.
        """
        rising = np.linspace(0, 1, 256)
        table = colormaps["magma_r"](0.03 + 0.94 * rising)
        if self.signed:
            table = colormaps["coolwarm"](rising)
            table[:, 3] = 0.3 + 0.6 * abs(2 * rising - 1) if self.see_through else 1
        elif self.see_through:
            table = colormaps["turbo"](0.1 + 0.87 * rising)
            fading = np.minimum(rising / 0.15, 0.95) if self.sparse else np.minimum(rising**2, 0.8)
            table[:, 3] = fading
        clear = (0, 0, 0, 0)
        scale = ListedColormap(table).with_extremes(under=clear, bad=clear)
        return ScalarMappable(Normalize(*self.limits_db), scale)

    @property
    def keywords(self) -> Style:
        colours = self.colours
        return {"cmap": colours.cmap, "norm": colours.norm, "rasterized": True}


def limits_for(
    level_db: Real, usual_db: float, range_db: float | None = None, top_db: float | None = None
) -> Limits:
    """From the peak down by `usual_db`, or by what the levels span if that is less."""
    finite = level_db[np.isfinite(level_db)]
    if top_db is None:
        top_db = float(finite.max()) if finite.size else 0.0
    if range_db is None:
        span_db = 1.02 * (top_db - finite.min()) if finite.size == level_db.size else np.inf
        range_db = float(np.clip(span_db, _LEAST_RANGE_DB, usual_db))
    return top_db - range_db, top_db


def paint_cells(axes: Axes, across: Real, upward: Real, level_db: Real, shading: Shading) -> None:
    """`level_db` is (X, Y) between the edges `across` and `upward`.

    Cells too small to see are merged by their maximum, so no peak is lost between pixels.
    """
    per_inch = _SPARSE_CELLS_PER_INCH if shading.sparse else _SMOOTH_CELLS_PER_INCH
    edges = [across, upward]
    for axis, length_in in enumerate(size_in(axes)):
        count = level_db.shape[axis]
        groups = min(count, max(2, int(per_inch * length_in)))
        starts = np.arange(groups) * count // groups
        level_db = np.fmax.reduceat(level_db, starts, axis=axis)
        edges[axis] = edges[axis][np.r_[starts, count]]
    axes.pcolormesh(*edges, np.ma.masked_invalid(level_db.T), **shading.keywords)


def paint_smooth(axes: Axes, across: Real, upward: Real, level_db: Real, shading: Shading) -> None:
    """The same for even cells, interpolated."""
    axes.imshow(
        np.where(np.isneginf(level_db), shading.limits_db[0] - 20, level_db).T,
        extent=(across[0], across[-1], upward[0], upward[-1]),
        origin="lower",
        interpolation="nearest" if shading.signed else "bilinear",
        interpolation_stage="data",
        zorder=1,  # above the grid lines
        **shading.keywords,
    )


def paint_points(
    axes: Axes, space: Space, names: tuple[str, ...], level_db: Real, shading: Shading
) -> None:
    """A point list or a mesh, seen along the third axis with the loudest parts on top."""
    places = np.stack([space.coordinates[name] for name in names], axis=1)
    if polygons := [face for face in space.faces if len(face) > 2]:
        _paint_faces(axes, places, polygons, level_db, shading)
        return
    spacing_pt = 72 * np.sqrt(np.prod(size_in(axes)) / len(places))
    area = np.clip(0.8 * spacing_pt, 2.5, 11) ** 2
    if not shading.see_through:
        ground = places[group_starts(len(places), 100_000)]
        axes.scatter(ground[:, 0], ground[:, 1], area, _GROUND, linewidths=0, rasterized=True)
    lit = _lit(level_db, shading)
    axes.scatter(
        places[lit, 0], places[lit, 1], area, level_db[lit], linewidths=0, **shading.keywords
    )


def _paint_faces(
    axes: Axes, places: Real, faces: list[Any], level_db: Real, shading: Shading
) -> None:
    """Each point colours the parts of its faces that are nearest to it."""
    kites, owners = [], []
    for n_corners in sorted({len(face) for face in faces}):
        indices = np.array([face for face in faces if len(face) == n_corners])
        corners = places[indices]
        if not shading.see_through:
            ground: Style = {"facecolor": "#f5f6f8", "edgecolor": "#c9ced6", "linewidth": 0.3}
            axes.add_collection(PolyCollection(corners, rasterized=True, **ground), autolim=False)
        after, before = ((corners + np.roll(corners, turn, axis=1)) / 2 for turn in (-1, 1))
        centres = np.broadcast_to(corners.mean(axis=1, keepdims=True), corners.shape)
        kites.append(np.stack([corners, after, centres, before], axis=2).reshape(-1, 4, 2))
        owners.append(indices.ravel())
    levels = level_db[np.concatenate(owners)]
    lit = _lit(levels, shading)
    # The outline closes seams, and shows faces that are tiny or seen edge on.
    outline: Style = {"edgecolor": "face", "linewidth": 0 if shading.see_through else 0.9}
    painted = PolyCollection(np.concatenate(kites)[lit], **outline, **shading.keywords)
    painted.set_array(levels[lit])
    axes.add_collection(painted, autolim=False)


def _lit(level_db: Real, shading: Shading) -> Any:
    """The entries above the floor, loudest last."""
    above = np.flatnonzero(level_db >= shading.limits_db[0])
    return above[np.argsort(level_db[above], kind="stable")]
