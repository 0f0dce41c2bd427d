"""One map in one pair of axes: a curve, a polar plot or a plane of colours."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.projections.polar import PolarAxes
from matplotlib.ticker import MaxNLocator

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import Result, SourceTable
from sparsebeam_cli.views import marks
from sparsebeam_cli.views.photo import Photo
from sparsebeam_cli.views.selection import Selection, Span, select
from sparsebeam_cli.views.shading import (
    CURVE_RANGE_DB,
    PLANE_RANGE_DB,
    Limits,
    Shading,
    limits_for,
    paint_cells,
    paint_points,
)
from sparsebeam_cli.views.sheet import MUTED
from sparsebeam_cli.views.space import Space, cell_edges
from sparsebeam_cli.views.wording import axis_label, level_label, level_text, number

_CURVE = "#5f187f"
_HEADROOM = 0.12  # of the range, for the labels above a curve


@dataclass(frozen=True, eq=False)
class LevelMap:
    space: Space
    level_db: Real  # shaped as `space`
    label: str  # of the levels
    sparse: bool = False
    sources: SourceTable | None = None  # None: mark neither sources nor regions
    pooled: bool = (
        False  # the sources are those of several maps, so their levels are not this one's
    )

    def limits_db(self, range_db: float | None = None, top_db: float | None = None) -> Limits:
        """A sparse map's scale reaches down to the cells of its quietest source."""
        is_curve = len(self.space.names) < 2
        levels, usual_db = self.level_db.ravel(), CURVE_RANGE_DB if is_curve else PLANE_RANGE_DB
        if self.sparse and self.pooled:
            usual_db = CURVE_RANGE_DB
        elif self.sources is not None and len(self.sources) and not self.pooled:
            listed_db = self.sources["level_db"]
            levels = np.r_[levels, listed_db] if is_curve else levels
            if self.sparse:
                usual_db = np.clip(levels.max() - listed_db.min() + 6, usual_db, 2 * usual_db)
        return limits_for(levels, usual_db, range_db, top_db)


def level_map(chosen: Selection, marked: bool = True) -> LevelMap:
    result = chosen.result
    return LevelMap(
        chosen.space,
        result.scale.level_db(chosen.total(result.power)).reshape(chosen.space.shape),
        level_label(result.scale.label),
        chosen.is_sparse,
        chosen.sources if marked else None,
        not chosen.is_one_map,
    )


def draw_map(
    axes: Axes,
    result: Result,
    limits_db: Limits | None = None,
    *,
    time_s: Span | None = None,
    band_hz: Span | None = None,
    marked: bool = True,
) -> ScalarMappable | None:
    """Draw the sum over the chosen bands and the mean over the chosen frames; all by default.

    Returns the colours for a colour bar, or None for a curve. A volume is seen along z.
    """
    levels = level_map(select(result, time_s, band_hz), marked)
    return draw_levels(axes, levels, limits_db or levels.limits_db())


def draw_levels(
    axes: Axes,
    levels: LevelMap,
    limits_db: Limits,
    names: tuple[str, ...] | None = None,
    photo: Photo | None = None,
) -> ScalarMappable | None:
    """`names` is one of the space's views."""
    names = names or levels.space.views[0]
    if not names or not (levels.level_db >= limits_db[0]).any():
        note = "below the scale" if names else level_text(levels.level_db.max(), levels.label)
        note = note if np.isfinite(levels.level_db).any() else "nothing found"
        axes.text(0.5, 0.5, note, transform=axes.transAxes, ha="center", va="center", color=MUTED)
    if len(names) == 2:
        return _draw_plane(
            axes, levels, Shading(limits_db, levels.sparse, bool(photo)), names, photo
        )
    if names:
        _draw_curve(axes, levels, limits_db, names[0])
    else:
        axes.set(xticks=[], yticks=[])
    return None


def name_axis(axis: Axis, name: str) -> None:
    """The label, and for angles the ticks that a protractor has."""
    axis.set_label_text(axis_label(name))
    is_wide_angle = name.endswith("_deg") and np.ptp(axis.get_view_interval()) > 100
    steps = [1, 1.5, 3, 4.5, 6, 9, 10] if is_wide_angle else [1, 2, 5, 10]
    axis.set_major_locator(MaxNLocator("auto", steps=steps, min_n_ticks=1))


def _draw_plane(
    axes: Axes, levels: LevelMap, shading: Shading, names: tuple[str, ...], photo: Photo | None
) -> ScalarMappable:
    space, (across, upward) = levels.space, names
    if photo:
        photo.draw(axes)
    else:
        xlim, ylim = space.frame(names)
        axes.set(xlim=xlim, ylim=ylim)
        axes.grid(True, color="#eef0f3")
    axes.set_aspect("equal")
    axes.set_autoscale_on(False)
    name_axis(axes.xaxis, across)
    name_axis(axes.yaxis, upward)
    if space.scattered:
        paint_points(axes, space, names, levels.level_db, shading)
    else:
        edges = cell_edges(space.axes[across]), cell_edges(space.axes[upward])
        paint_cells(axes, *edges, space.largest_along(levels.level_db, names), shading)
    if levels.sources is not None:
        marks.outline_regions(axes, space, names)
        sources = _worth_marking(levels.sources, levels.pooled, shading.limits_db)
        _mark(axes, sources, names, sources[upward], levels.pooled)
    return shading.colours


def _draw_curve(axes: Axes, levels: LevelMap, limits_db: Limits, name: str) -> None:
    space, (floor_db, top_db) = levels.space, limits_db
    order = np.argsort(space.coordinates[name])
    places, level_db = space.coordinates[name][order], np.fmax(levels.level_db[order], floor_db)
    axes.set_ylim(floor_db, top_db + _HEADROOM * (top_db - floor_db))
    axes.grid(True)
    if axes.name == "polar":
        places, level_db = np.radians(np.r_[places, places[0] + 360]), np.r_[level_db, level_db[0]]
        _dress_polar(axes, levels)
    else:
        axes.set(xlim=space.span(name), ylabel=levels.label)
        axes.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        name_axis(axes.xaxis, name)
    axes.set_autoscale_on(False)
    if levels.sparse:
        lit = level_db > floor_db
        axes.vlines(
            places[lit], floor_db, level_db[lit], _CURVE, lw=1.3, rasterized=lit.sum() > 2000
        )
        axes.plot(places[lit], level_db[lit], ".", color=_CURVE, ms=3.5)
    else:
        axes.fill_between(places, floor_db, level_db, color=_CURVE, alpha=0.12, lw=0)
        axes.plot(places, level_db, color=_CURVE, lw=1.4)
    if levels.sources is not None:
        marks.shade_regions(axes, space, name)
        sources = _worth_marking(levels.sources, levels.pooled, limits_db)
        rim_db = np.full(len(sources), top_db + _HEADROOM / 2 * (top_db - floor_db))
        upward = rim_db if levels.pooled else sources["level_db"].clip(floor_db, rim_db)
        _mark(axes, sources, (name,), upward, levels.pooled)


def _dress_polar(axes: Axes, levels: LevelMap) -> None:
    """+x is to the right and +y up. The level's numbers stand where the map is quietest."""
    azimuth_deg = levels.space.axes["azimuth_deg"]
    ticks_deg = range(0, 360, 30)
    signed = azimuth_deg[0] < 0
    names = [f"{number(tick - 360 * (signed and tick > 180), '.0f')}°" for tick in ticks_deg]
    axes.set_xticks(np.radians(ticks_deg), names)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], prune="lower"))
    axes.tick_params("y", labelcolor=MUTED, labelsize=7)
    spokes_deg = np.add(ticks_deg, 15)
    near = abs((azimuth_deg - spokes_deg[:, None] + 180) % 360 - 180) <= 25
    loudest_db = np.where(near, levels.level_db, -np.inf).max(axis=1)
    cast(PolarAxes, axes).set_rlabel_position(spokes_deg[loudest_db.argmin()])
    axes.set_xlabel(f"azimuth; radius in {levels.label}")


def _worth_marking(sources: SourceTable, pooled: bool, limits_db: Limits) -> SourceTable:
    """All of one map's; of many maps', those within the picture's range of the loudest."""
    if not pooled or not len(sources):
        return sources
    return sources[sources["level_db"] >= sources["level_db"].max() - np.ptp(limits_db)]


def _mark(
    axes: Axes, sources: SourceTable, names: tuple[str, ...], upward: Real, pooled: bool
) -> None:
    across = np.radians(sources[names[0]]) if axes.name == "polar" else sources[names[0]]
    marks.mark_places(axes, across, upward, large=not pooled)
    if not pooled:
        marks.mark_extents(axes, sources, names, upward)
        marks.label_levels(axes, across, upward, sources["level_db"])
