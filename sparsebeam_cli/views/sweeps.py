"""Position against frequency, and against time with the sources' tracks."""

from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import SourceTable
from sparsebeam_cli.views import marks, wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.map_panels import add_key, where
from sparsebeam_cli.views.maps import name_axis
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.series import frequency_axis
from sparsebeam_cli.views.shading import (
    CURVE_RANGE_DB,
    PLANE_RANGE_DB,
    Shading,
    limits_for,
    paint_cells,
)
from sparsebeam_cli.views.sheet import WIDTH_IN, Sheet
from sparsebeam_cli.views.space import cell_edges

_MOST_MARKED_COLUMNS = 150  # of a sparse map: beyond that, marks would only cover its cells


def add_frequency(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    result = chosen.result
    title = f"{_subject(chosen)} against frequency"
    sheet.heading(title, wording.joined(wording.time_text(result, chosen.frames), _where(chosen)))
    marked = False
    runs = chosen.by_band(result.power)
    for axes, name, level_db, shading in _panels(sheet, chosen, choices, runs):
        places = frequency_axis(axes, chosen)
        _paint(axes, chosen, name, cell_edges(places), level_db, shading, choices)
        if marked := choices.marked and not _is_crowded(chosen, len(places)):
            sources = _on_scale(chosen, shading, choices)
            across = places[np.searchsorted(chosen.frequency_hz, sources["frequency_hz"])]
            marks.mark_places(axes, across, sources[name])
    add_key(sheet, chosen, choices, "source" if marked else "")


def add_time(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    result = chosen.result
    title = f"{_subject(chosen)} against time"
    sheet.heading(title, wording.joined(wording.band_text(result, chosen.bands), _where(chosen)))
    edges_s = cell_edges(result.time_s)[chosen.frames.start : chosen.frames.stop + 1]
    one_band = len(chosen.frequency_hz) == 1
    marked = choices.marked and (one_band or not _is_crowded(chosen, len(edges_s)))
    runs = chosen.by_frame(result.power)
    for axes, name, level_db, shading in _panels(sheet, chosen, choices, runs):
        axes.set_xlabel("time (s)")
        _paint(axes, chosen, name, edges_s, level_db, shading, choices)
        if marked and one_band:
            _draw_tracks(axes, chosen, name)
        elif marked:
            sources = _on_scale(chosen, shading, choices)
            marks.mark_places(axes, sources["time_s"], sources[name])
    key = "source, coloured by track" if one_band else "source in a single band or bin"
    add_key(sheet, chosen, choices, key if marked else "")


def _panels(
    sheet: Sheet, chosen: Selection, choices: Choices, runs: Iterable[Real]
) -> Iterator[tuple[Axes, str, Real, Shading]]:
    """One for each axis of the grid, with its levels (columns, cells along the axis)."""
    space, scale = chosen.space, chosen.result.scale
    profiles = [
        [space.largest_along(run.reshape(-1, *space.shape), [name]) for name in space.names]
        for run in runs
    ]
    for name, pieces in zip(space.names, zip(*profiles, strict=True), strict=True):
        level_db, label = scale.level_db(np.concatenate(pieces)), wording.level_label(scale.label)
        if choices.normalise:
            level_db -= np.nan_to_num(level_db.max(axis=1, keepdims=True), neginf=0)
            label = "dB re each column's peak"
        top_db = None if choices.normalise else choices.top_db
        usual_db = PLANE_RANGE_DB if choices.normalise else CURVE_RANGE_DB
        shading = Shading(
            limits_for(level_db, usual_db, choices.range_db, top_db), chosen.is_sparse
        )
        (axes,) = sheet.row([(WIDTH_IN, 3.8 if len(space.names) == 1 else 2.1)])
        sheet.colour_bar(axes, shading.colours, label)
        yield axes, name, level_db, shading


def _paint(
    axes: Axes,
    chosen: Selection,
    name: str,
    edges: Real,
    level_db: Real,
    shading: Shading,
    choices: Choices,
) -> None:
    upward = cell_edges(chosen.space.axes[name])
    axes.set(xlim=edges[[0, -1]], ylim=upward[[0, -1]], autoscale_on=False)
    name_axis(axes.yaxis, name)
    paint_cells(axes, edges, upward, level_db, shading)
    if choices.marked:
        marks.bracket_regions(axes, chosen.space, name)


def _draw_tracks(axes: Axes, chosen: Selection, name: str) -> None:
    """Lines join a source from one frame to the next, but not over a pause or across the seam."""
    sources = chosen.sources[np.lexsort((chosen.sources["time_s"], chosen.sources["id"]))]
    palette = to_rgba_array(marks.TRACK_COLOURS)
    colours = palette[sources["id"] % len(palette)]
    places = np.c_[sources["time_s"], sources[name]]
    frames = np.searchsorted(chosen.time_s, sources["time_s"])
    joined = (np.diff(sources["id"]) == 0) & (np.diff(frames) == 1)
    if name == "azimuth_deg":
        joined &= abs(np.diff(sources[name])) < 180
    if len(chosen.time_s) <= 2 * _MOST_MARKED_COLUMNS:
        steps = np.stack([places[:-1], places[1:]], axis=1)[joined]
        axes.add_collection(LineCollection(list(steps), colors=colours[1:][joined], lw=1, zorder=3))
    marks.mark_places(axes, sources["time_s"], sources[name], colours)


def _on_scale(chosen: Selection, shading: Shading, choices: Choices) -> SourceTable:
    floor_db = -np.inf if choices.normalise else shading.limits_db[0]
    return chosen.sources[chosen.sources["level_db"] >= floor_db]


def _is_crowded(chosen: Selection, n_columns: int) -> bool:
    is_narrow = n_columns > _MOST_MARKED_COLUMNS
    return (is_narrow and chosen.is_sparse) or len(chosen.sources) > 10 * max(n_columns, 30)


def _subject(chosen: Selection) -> str:
    return "Direction" if chosen.space.names[0].endswith("_deg") else "Position"


def _where(chosen: Selection) -> str:
    space = chosen.space
    if len(space.names) == 1:
        return where(space)
    return wording.joined(wording.place_text(space.fixed), "maximum along the axes not shown")
