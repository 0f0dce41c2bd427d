"""All that the report's script shows, worked out here and cut down to a size that mail can carry.

For each choice of time and band there is one row of levels, in steps of `STEP_DB`: the cells of
each panel, the floor and the mean microphone, and then one value for each series (a region, say).
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from numpy.typing import NDArray

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.io.results import SourceTable
from sparsebeam_cli.views import marks, wording
from sparsebeam_cli.views.gathering import place_numbers
from sparsebeam_cli.views.map_panels import spot_text, where
from sparsebeam_cli.views.maps import has_spots
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.series import context_powers
from sparsebeam_cli.views.shading import CURVE_RANGE_DB, PLANE_RANGE_DB, Shading
from sparsebeam_cli.views.space import Space, cell_edges, group_starts
from sparsebeam_cli.views.spots import STEEPNESS, is_extended, spot_width, spots_on_points
from sparsebeam_cli.views.tables import cell_text, printable

MOST_LEVELS = 5_000_000
MOST_MAPS = 8000
MOST_SOURCES = 20_000
SILENT = -(2**15)
STEP_DB = 0.02  # rounding these steps to a tenth gives the tenth nearest to the true level

_MOST_CHOICES = 4000
_BANDS_KEPT_APART = 40  # frames are merged first, so that third octaves stay as they are
_MOST_CURVE_CELLS = 1500
_MOST_DRAWN_POINTS = 4000
_PLANE_SIDE = {True: 200, False: 500}  # by whether the map is sparse: its cells must be seen
_DASHES = {"-": "solid", "--": "dash", ":": "dot", "-.": "dashdot"}
_BEHIND_DEG = 1e9  # outside any camera's picture
_DEPTH = 1e-10  # of a map's peak: what lies below is left out


@dataclass(frozen=True, eq=False)
class Panel:
    names: tuple[str, ...]
    starts: list[Any] | None  # of the runs of cells that are merged; None for a list of points
    places: list[Real]  # along each name: the cells' centres, or the points' coordinates
    adds: bool = False  # merged cells hold their sum, as a spot does, and not their maximum

    @property
    def size(self) -> int:
        return math.prod(map(len, self.places)) if self.starts else len(self.places[0])

    def cells(self, space: Space, power: Real) -> Real:
        if self.starts is None:
            return power
        power = space.largest_along(power, self.names)
        for axis, starts in enumerate(self.starts):
            if len(starts) < power.shape[axis]:
                power = (np.add if self.adds else np.maximum).reduceat(power, starts, axis=axis)
        return power.ravel()


@dataclass(eq=False)
class ReportData:
    description: dict[str, Any]
    levels: NDArray[np.int16]  # (times, bands, values)
    sources: SourceTable
    reductions: list[str] = field(default_factory=list)


def report_data(whole: Selection, see_through: bool) -> ReportData:
    result, space = whole.result, whole.space
    reductions: list[str] = []
    views = [_panel(whole, names, reductions) for names in space.views if names]
    on_grid = replace(whole, space=space.grid)
    names = () if whole.is_one_map else space.grid.names
    profiles = [_panel(on_grid, (name,), [], as_cells=True) for name in names]
    series = result.regions if space.names else {wording.place_text(space.fixed): result.power}
    context = context_powers(result)
    powers = [np.nan_to_num(each) for each in (*context.values(), *series.values())]
    size = sum(panel.size for panel in views + profiles) + len(powers)
    times, bands = _choices(whole, max(4, min(MOST_MAPS, MOST_LEVELS // size)), reductions)
    levels = np.empty((len(times), len(bands), size), np.int16)
    for row, time in zip(levels, times, strict=True):
        for values, band in zip(row, bands, strict=True):
            values[:] = _levels(replace(time, bands=band.bands), views, profiles, powers)
    kept = _kept_sources(result.sources, reductions)
    colours = Shading((0, 16), whole.is_sparse, see_through).colours
    styles = marks.series_styles(list(series))
    description = {
        "label": wording.level_label(result.scale.label),
        "where": wording.joined(where(space.grid), spot_text(whole)),
        "spots": has_spots(whole) and {"width": spot_width(space), "steepness": STEEPNESS},
        "camera": space is not space.grid,
        "context": list(context),
        "sparse": whole.is_sparse,
        "circle": space.is_circle,
        "rangeDb": {"plane": PLANE_RANGE_DB, "curve": CURVE_RANGE_DB},
        "colours": [to_hex(each, keep_alpha=True) for each in colours.to_rgba(np.arange(17.0))],
        "sourceColours": marks.TRACK_COLOURS,
        "silent": SILENT,
        "stepDb": STEP_DB,
        "size": size,
        "views": [_describe(space, panel) for panel in views],
        "profiles": [_describe(space.grid, panel) for panel in profiles],
        "series": [
            {"name": printable(name), "colour": style["color"], "dash": _DASHES[style["linestyle"]]}
            for name, style in styles.items()
        ],
        "times": [_choice(each.time_s, wording.time_text(result, each.frames)) for each in times],
        "bands": [
            _choice(each.frequency_hz, wording.band_text(result, each.bands)) for each in bands
        ],
        "banded": result.band_edges_hz is not None,
        "sources": _source_table(result.sources[kept], whole, times, bands),
    }
    return ReportData(description, levels, result.sources[kept], list(dict.fromkeys(reductions)))


def _panel(
    whole: Selection, names: tuple[str, ...], reductions: list[str], as_cells: bool = False
) -> Panel:
    space = whole.space
    if space.scattered and not as_cells:
        if space.shape[0] <= _MOST_DRAWN_POINTS:
            return Panel(names, None, [space.coordinates[name] for name in names])
        reductions.append(
            f"The {space.shape[0]:,} points are sorted into cells; each shows its loudest point."
        )
    side = _PLANE_SIDE[whole.is_sparse]
    if len(names) == 2:
        n_maps = min(_BANDS_KEPT_APART + 1, len(whole.time_s) * len(whole.frequency_hz))
        side = min(side, int((MOST_LEVELS / 2 / n_maps / len(space.views)) ** 0.5))
    elif not as_cells:
        side = _MOST_CURVE_CELLS
    starts = [group_starts(len(space.axes[name]), side) for name in names]
    places: list[Real] = []
    adds = whole.is_sparse and len(names) == 2 and not space.scattered
    for name, firsts in zip(names, starts, strict=True):
        edges = cell_edges(space.axes[name])[np.r_[firsts, -1]]
        places.append((edges[1:] + edges[:-1]) / 2)
        if len(firsts) < len(space.axes[name]):
            reductions.append(
                f"Each cell shows the {'sum' if adds else 'loudest'} of {firsts[1]} grid steps "
                f"along {wording.name_and_unit(name)[0]}."
            )
    return Panel(names, starts, places, adds)


def _choices(
    whole: Selection, most_maps: int, reductions: list[str]
) -> tuple[list[Selection], list[Selection]]:
    """The entries of the two selectors. Where there are several, the whole comes first."""
    n_frames, n_bands = len(whole.time_s), len(whole.frequency_hz)
    room = max(most_maps // (n_frames + (n_frames > 1)) - 1, min(_BANDS_KEPT_APART, most_maps // 3))
    bands = whole.split_bands(group_starts(n_bands, min(room, _MOST_CHOICES)))
    room = most_maps // (len(bands) + (len(bands) > 1)) - 1
    times = whole.split_frames(group_starts(n_frames, min(room, _MOST_CHOICES)))
    if len(bands) < n_bands:
        run, last = len(bands[0].frequency_hz), len(bands[-1].frequency_hz)
        but = f", but the last run holds {last}" * (last < run)
        reductions.append(f"The {n_bands:,} frequencies are summed in runs of {run}{but}.")
    if len(times) < n_frames:
        reductions.append(
            f"The {n_frames:,} frames are averaged in runs of {len(times[0].time_s)}."
        )
    return [whole] * (len(times) > 1) + times, [whole] * (len(bands) > 1) + bands


def _levels(
    chosen: Selection, views: list[Panel], profiles: list[Panel], powers: list[Real]
) -> NDArray[np.int16]:
    space = chosen.space
    power = chosen.total(chosen.result.power).reshape(space.grid.shape)
    power = np.where(power < _DEPTH * power.max(), 0, power)
    shown = power if space is space.grid else chosen.map_power()
    if has_spots(chosen) and space.scattered:  # the script draws those of a regular grid
        shown = spots_on_points(space, power)
    parts = [panel.cells(space, shown) for panel in views]
    parts += [panel.cells(space.grid, power) for panel in profiles]
    parts += [chosen.total(each).ravel() for each in powers]
    steps = np.round(chosen.result.scale.level_db(np.concatenate(parts)) / STEP_DB)
    return np.fmax(steps, SILENT).clip(max=-SILENT - 1).astype(np.int16)


def _choice(centres: Real, text: str) -> dict[str, Any]:
    return {"text": text, "centre": (centres[0] + centres[-1]) / 2, "count": len(centres)}


def _describe(space: Space, panel: Panel) -> dict[str, Any]:
    outlines = space.outlines(panel.names).values()
    return {
        "names": panel.names,
        "labels": [*map(wording.axis_label, panel.names)],
        "places": [np.round(each, 9).tolist() for each in panel.places],
        "spans": space.frame(panel.names),
        "ends": [space.span(name) for name in panel.names],
        "wraps": space.wraps,
        "adds": panel.adds,
        "points": panel.starts is None,
        "size": panel.size,
        "regions": [[[*map(_with_gaps, each.values())] for each in copies] for copies in outlines],
    }


def _with_gaps(values: Real) -> list[float | None]:
    """JSON has no NaN, which marks what lies behind a camera."""
    return [None if math.isnan(each) else round(each, 6) for each in values.tolist()]


def _kept_sources(table: SourceTable, reductions: list[str]) -> Index:
    """Each map's loudest before any map's second, so that quiet bands keep theirs."""
    rows = np.arange(len(table))
    if len(table) <= MOST_SOURCES:
        return rows
    starts_map = np.r_[
        True, (np.diff(table["time_s"]) != 0) | (np.diff(table["frequency_hz"]) != 0)
    ]
    rank = rows - np.maximum.accumulate(rows * starts_map)
    reductions.append(
        f"The page and its download hold {MOST_SOURCES:,} of {len(table):,} sources, "
        "the loudest of each map first."
    )
    return np.sort(np.lexsort((-table["power"], rank))[:MOST_SOURCES])


def _source_table(
    table: SourceTable, whole: Selection, times: list[Selection], bands: list[Selection]
) -> dict[str, Any]:
    """`time` and `band` are the entries of the selectors that each row belongs to."""
    dull = {"power", *whole.space.fixed} | ({"time_s", "id"} if len(whole.time_s) == 1 else set())
    shown = [
        name
        for name in table.dtype.names or ()
        if name not in dull and np.isfinite(table[name]).any()
    ]

    def entries(firsts: list[float], column: str) -> list[int]:
        return (np.searchsorted(firsts, table[column], "right") - 1).tolist()

    headings = {name: wording.name_and_unit(name) for name in shown}
    cells = {name: [cell_text(name, value) for value in table[name].tolist()] for name in shown}
    if len(table) and whole.result.provenance.config.get("spectrum", {}).get("bands") == "total":
        headings["frequency_hz"] = ("band", "")
        cells["frequency_hz"] = [wording.band_text(whole.result, whole.bands)] * len(table)
    space, placed = whole.space, whole.space.placed(table)
    return {
        "complete": len(table) == len(whole.result.sources),
        "columns": shown,
        "headings": list(headings.values()),
        "cells": list(cells.values()),
        "places": {
            name: np.round(np.nan_to_num(placed[name], nan=_BEHIND_DEG), 4).tolist()
            for name in space.grid.names + space.names
        },
        "place": place_numbers(table, space.grid).tolist(),
        "extended": is_extended(table).tolist(),
        "time": entries([each.time_s[0] for each in times], "time_s"),
        "band": entries([each.frequency_hz[0] for each in bands], "frequency_hz"),
    }
