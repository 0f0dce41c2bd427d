"""One map in one pair of axes: a curve, a polar plot or a plane of colours."""

from dataclasses import dataclass, field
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
from sparsebeam_cli.views.gathering import gathered
from sparsebeam_cli.views.photo import Backdrop
from sparsebeam_cli.views.selection import Selection, Span, select
from sparsebeam_cli.views.shading import (
    CURVE_RANGE_DB,
    PLANE_RANGE_DB,
    Limits,
    Shading,
    limits_for,
    paint_cells,
    paint_points,
    paint_smooth,
)
from sparsebeam_cli.views.sheet import MUTED, size_in
from sparsebeam_cli.views.space import Space, cell_edges
from sparsebeam_cli.views.spots import spot_width, spots_on_plane, spots_on_points
from sparsebeam_cli.views.wording import axis_label, level_label, level_text, number

_CURVE = "#5f187f"
_HEADROOM = 0.12  # of the range, for the labels above a curve
MOST_GATHERED = 100

Plane = tuple[Real, Real, Real]  # the cells' edges across and upward, and their levels (X, Y)


@dataclass(frozen=True, eq=False)
class LevelMap:
    space: Space
    level_db: Real  # shaped as `space`
    label: str  # of the levels
    sparse: bool = False
    sources: SourceTable | None = None  # the loudest first; None: mark neither them nor regions
    floor_db: float = np.nan  # of a single map
    spots: dict[tuple[str, ...], Plane] = field(default_factory=dict)  # by view

    def plane(self, names: tuple[str, ...]) -> Plane:
        if self.spots:
            return self.spots[names]
        across, upward = (cell_edges(self.space.axes[name]) for name in names)
        return across, upward, self.space.largest_along(self.level_db, names)

    def limits_db(self, range_db: float | None = None, top_db: float | None = None) -> Limits:
        """A sparse map's scale reaches down to its quietest source."""
        is_curve = len(self.space.names) < 2
        drawn = [level_db for *_, level_db in self.spots.values()] or [self.level_db]
        levels = np.concatenate([each.ravel() for each in drawn])
        usual_db = CURVE_RANGE_DB if is_curve else PLANE_RANGE_DB
        if self.sources is not None and len(self.sources):
            listed_db = self.sources["level_db"][: marks.MOST_LABELS]
            levels = np.r_[levels, listed_db] if is_curve else levels
            if self.sparse:
                usual_db = np.clip(levels.max() - listed_db.min() + 6, usual_db, 2 * usual_db)
        return limits_for(levels, usual_db, range_db, top_db)


def level_map(chosen: Selection, marked: bool = True) -> LevelMap:
    space, scale, power, spots = chosen.space, chosen.result.scale, chosen.map_power(), {}
    if has_spots(chosen) and space.scattered:
        power = spots_on_points(space, power)
    elif has_spots(chosen):
        for names in space.views:
            across, upward, spread = spots_on_plane(space, names, power, chosen.sources)
            spots[names] = across, upward, scale.level_db(spread)
    return LevelMap(
        space,
        scale.level_db(power),
        level_label(scale.label),
        chosen.is_sparse,
        _sources(chosen) if marked else None,
        chosen.floor_db if chosen.is_one_map else np.nan,
        spots,
    )


def has_spots(chosen: Selection) -> bool:
    return chosen.is_sparse and len(chosen.space.names) > 1


def _sources(chosen: Selection) -> SourceTable:
    if chosen.is_one_map:
        return chosen.sources
    space, scale = chosen.space, chosen.result.scale
    rows = chosen.sources[[*(chosen.result.sources.dtype.names or ())]]
    return space.placed(gathered(rows, space.grid, scale, len(chosen.time_s), MOST_GATHERED))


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
    photo: Backdrop | None = None,
    small: bool = False,
) -> ScalarMappable | None:
    """`names` is one of the space's views. A `small` panel has fewer and lighter marks."""
    names = names or levels.space.views[0]
    shown_db = levels.plane(names)[2] if levels.spots else levels.level_db
    if not names or not (shown_db >= limits_db[0]).any():
        note = "below the scale" if names else level_text(levels.level_db.max(), levels.label)
        note = note if np.isfinite(levels.level_db).any() else "nothing found"
        axes.text(0.5, 0.5, note, transform=axes.transAxes, ha="center", va="center", color=MUTED)
    if len(names) == 2:
        shading = Shading(limits_db, levels.sparse, bool(photo))
        return draw_plane(axes, levels, shading, names, photo, small)
    if names:
        _draw_curve(axes, levels, limits_db, names[0], small)
    else:
        axes.set(xticks=[], yticks=[])
    return None


def name_axis(axis: Axis, name: str) -> None:
    """The label, and for angles the ticks that a protractor has."""
    axis.set_label_text(axis_label(name))
    is_wide_angle = name.endswith("_deg") and np.ptp(axis.get_view_interval()) > 100
    steps = [1, 1.5, 3, 4.5, 6, 9, 10] if is_wide_angle else [1, 2, 5, 10]
    axis.set_major_locator(MaxNLocator("auto", steps=steps, min_n_ticks=1))


def draw_plane(
    axes: Axes,
    levels: LevelMap,
    shading: Shading,
    names: tuple[str, ...],
    photo: Backdrop | None = None,
    small: bool = False,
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
    if space is space.grid:
        name_axis(axes.xaxis, across)
        name_axis(axes.yaxis, upward)
    else:
        axes.set(xticks=[], yticks=[])
    if space.scattered:
        paint_points(axes, space, names, levels.level_db, shading)
    else:
        paint = paint_smooth if levels.spots or photo else paint_cells
        paint(axes, *levels.plane(names), shading)
    if levels.sources is not None:
        if photo and space is space.grid:
            marks.outline_grid(axes, space, names)
        marks.outline_regions(axes, space, names, 0.7 if small else 1.2)
        sources = _worth_marking(levels.sources, shading.limits_db, small)
        if not levels.sparse:
            _mark(axes, sources, names, sources[upward], small)
        elif not small:  # a panel's spots are marks enough
            spot_pt = 72 * size_in(axes)[0] * spot_width(space) / abs(np.ptp(axes.get_xlim()))
            _mark(axes, sources, names, sources[upward], ring_pt=min(1.5 * spot_pt, 30))
    return shading.colours


def _draw_curve(axes: Axes, levels: LevelMap, limits_db: Limits, name: str, small: bool) -> None:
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
    if levels.floor_db > floor_db:
        around = np.linspace(*axes.get_xlim(), 181)
        axes.plot(around, np.full(len(around), levels.floor_db), **marks.FLOOR_LINE)
    if levels.sources is not None:
        marks.shade_regions(axes, space, name)
        sources = _worth_marking(levels.sources, limits_db, small)
        rim_db = top_db + _HEADROOM / 2 * (top_db - floor_db)
        _mark(axes, sources, (name,), sources["level_db"].clip(max=rim_db), small)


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


def _worth_marking(sources: SourceTable, limits_db: Limits, small: bool) -> SourceTable:
    most = marks.MOST_IN_A_PANEL if small else marks.MOST_LABELS
    return sources[sources["level_db"] >= limits_db[0]][:most]


def _mark(
    axes: Axes,
    sources: SourceTable,
    names: tuple[str, ...],
    upward: Real,
    small: bool = False,
    ring_pt: float = 8,
) -> None:
    across = np.radians(sources[names[0]]) if axes.name == "polar" else sources[names[0]]
    marks.mark_places(axes, across, upward, area_pt2=16 if small else ring_pt**2)
    if not small:
        marks.mark_extents(axes, sources, names, upward)
        marks.label_levels(axes, across, upward, sources["level_db"])
