"""Before and after on one scale, their difference, and the change of each region and band."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import maximum_filter

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.views import marks, wording
from sparsebeam_cli.views.changes import Change, Changes
from sparsebeam_cli.views.changes_table import change_text
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.figure import add_warnings
from sparsebeam_cli.views.map_panels import add_key, panel_sizes, spot_text, where
from sparsebeam_cli.views.maps import LevelMap, draw_levels, draw_plane, level_map, name_axis
from sparsebeam_cli.views.photo import Backdrop, with_photo
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.series import frequency_axis
from sparsebeam_cli.views.shading import Limits, Shading
from sparsebeam_cli.views.sheet import INK, MUTED, WIDTH_IN, Sheet, Size, Style, house_style
from sparsebeam_cli.views.space import cell_edges

_GAP_IN = 1.2
_CHANGE = "after less before (dB)"
_LEAST_CHANGE_DB = 3.0  # of the scale, so that scatter does not look like a change
_RIM_PIXELS = 7


def draw_changes(
    before: Selection, after: Selection, changes: Changes, title: str | None, choices: Choices
) -> Figure:
    result = before.result
    with house_style():
        sheet = Sheet()
        sheet.line(wording.shortened(title or "Before and after", 70), 13, weight="bold")
        names = (wording.shortened(wording.recording_name(c.result), 40) for c in (before, after))
        sheet.line(wording.joined(", then ".join(names), f"method {result.method}"), color=MUTED)
        if before.space.names:
            _add_maps(sheet, before, after, changes, choices)
        _add_bands(sheet, before, changes)
        add_warnings(sheet, changes.warnings)
        return sheet.finish()


def _add_maps(
    sheet: Sheet, before: Selection, after: Selection, changes: Changes, choices: Choices
) -> None:
    before, photo = with_photo(before, choices.photo)
    space, view = before.space, before.space.views[0]
    maps = [level_map(each, choices.marked) for each in (before, replace(after, space=space))]
    lit = [each for each in maps if each.level_db.max() > -np.inf] or maps
    bottoms_db, tops_db = zip(*(each.limits_db() for each in lit), strict=True)
    top_db = max(tops_db)
    limits_db = top_db - choices.range_db if choices.range_db else min(bottoms_db), top_db
    detail = where(space.grid, space.grid.views[0]), spot_text(before), "both on one scale"
    sheet.heading(wording.band_text(before.result, before.bands), wording.joined(*detail))
    (size,) = panel_sizes(space, [view], ((WIDTH_IN - _GAP_IN) / 2, 3.4), photo)
    row = sheet.row([size] * 2, _GAP_IN, above_in=0.22, polar=space.is_circle)
    for axes, levels, name in zip(row, maps, ("Before", "After"), strict=True):
        colours = draw_levels(axes, levels, limits_db, photo=photo)
        axes.set_title(name, weight="bold", pad=22 if space.is_circle else 4)
        if colours:
            sheet.colour_bar(axes, colours, levels.label if axes is row[1] else "")
    add_key(sheet, before, choices, "source, level in dB")
    if len(view) == 2:
        axes = _add_plane_difference(sheet, maps, limits_db, size, photo)
    else:
        axes = _add_curve_difference(sheet, maps, limits_db, changes.sources)
    _list_sources(sheet, axes, changes.sources, space.grid.names)


def _difference(before_db: Real, after_db: Real, limits_db: Limits) -> Real:
    """A level below the scale counts as its bottom; NaN where both are."""
    change_db = np.fmax(after_db, limits_db[0]) - np.fmax(before_db, limits_db[0])
    return np.where(np.fmax(before_db, after_db) > limits_db[0], change_db, np.nan)


def _add_plane_difference(
    sheet: Sheet, maps: list[LevelMap], limits_db: Limits, size: Size, photo: Backdrop | None
) -> Axes:
    space, view = maps[0].space, maps[0].space.views[0]
    sources = None if maps[0].sources is None else maps[0].sources[:0]
    if space.scattered:
        change_db = _difference(maps[0].level_db, maps[1].level_db, limits_db)
        spots = {}
    else:
        (across, upward, before_db), (*_, after_db) = (each.plane(view) for each in maps)
        change_db = _difference(before_db, after_db, limits_db)
        if maps[0].sparse:  # a spot's rim is steep, so the least shift would show as a change
            louder_db = np.fmax(before_db, after_db)
            change_db[louder_db < maximum_filter(louder_db, _RIM_PIXELS) - 3] = np.nan
        spots = {view: (across, upward, change_db)}
    most_db = 1.001 * np.fmax.reduce(abs(change_db), axis=None, initial=_LEAST_CHANGE_DB)
    sheet.heading("Difference", "a level below the scale above counts as its bottom")
    (axes,) = sheet.row([size])
    levels = LevelMap(space, change_db, _CHANGE, sources=sources, spots=spots)
    shading = Shading((-most_db, most_db), see_through=bool(photo), signed=True)
    sheet.colour_bar(axes, draw_plane(axes, levels, shading, view, photo), _CHANGE)
    return axes


def _add_curve_difference(
    sheet: Sheet, maps: list[LevelMap], limits_db: Limits, sources: list[Change]
) -> Axes:
    """A sparse curve's sources stand for it, since one may move to the next cell."""
    space, (name,) = maps[0].space, maps[0].space.names
    sheet.heading("Difference", "a level below the scale above counts as its bottom")
    (axes,) = sheet.row([((WIDTH_IN - _GAP_IN) / 2, 2.4)])
    if maps[0].sparse:
        places, before_db, after_db = (
            np.array([each[key] for each in sources]) for key in (name, "before_db", "after_db")
        )
        change_db = _difference(before_db, after_db, limits_db)
        axes.vlines(places, 0, change_db, INK, lw=1.3)
        axes.plot(places, change_db, "o", color=INK, ms=3.5)
    else:
        order = np.argsort(space.coordinates[name])
        change_db = _difference(maps[0].level_db, maps[1].level_db, limits_db)
        axes.plot(space.coordinates[name][order], change_db[order], color=INK, lw=1.4)
    axes.set_xlim(space.span(name))
    name_axis(axes.xaxis, name)
    _dress(axes)
    return axes


def _list_sources(
    sheet: Sheet, beside: Axes, sources: list[Change], names: tuple[str, ...]
) -> None:
    place, shown = beside.get_position(original=True), sources[: marks.MOST_LABELS]
    columns = {
        wording.axis_label(name).replace(" from broadside", "").replace(" (", "\n("): [
            wording.number(each[name], ".3f" if name.endswith("_m") else ".1f") for each in shown
        ]
        for name in names
    }
    columns["source"] = [each["status"] for each in shown]
    columns["change\n(dB)"] = [*map(_with_error, shown)]
    right_in = place.x1 + 0.9
    for heading, cells in columns.items() if shown else ():
        right_in += 1.05 if heading.startswith("change") else 0.65
        sheet.text(right_in, place.y1, heading, ha="right", size=8, color=MUTED)
        for row, cell in enumerate(cells):
            sheet.text(right_in, place.y1 - 0.46 - 0.18 * row, cell, ha="right", va="baseline")
    bottom_in = place.y1 - 0.42 - 0.18 * len(shown)
    if len(sources) > len(shown):
        more = f"and {len(sources) - len(shown)} more"
        sheet.text(right_in, bottom_in, more, ha="right", size=8, color=MUTED)
    sheet.top_in = min(sheet.top_in, bottom_in - 0.25)


def _with_error(change: Change) -> str:
    text, error_db = change_text(change), change["change_error_db"]
    if text == "-":
        return "below the floor"
    return text.replace("-", "\N{MINUS SIGN}") + (
        "" if np.isnan(error_db) else f" ± {error_db:.2f}"
    )


def _add_bands(sheet: Sheet, chosen: Selection, changes: Changes) -> None:
    sheet.heading("Change by band", "bars are one standard error")
    (axes,) = sheet.row([(WIDTH_IN, 2.6)])
    places, styles = frequency_axis(axes, chosen), marks.series_styles(list(chosen.space.regions))
    if len(places) == 1:
        axes.set(xticks=[], xlabel=wording.band_text(chosen.result, chosen.bands))
    series: list[tuple[str, list[Change], Style]] = [
        (
            f"{wording.shortened(each['region'], 40)}: {_with_error(each)}"
            + " dB" * (change_text(each) != "-"),
            each["bands"],
            styles[each["region"]],
        )
        for each in changes.regions
        if each["region"] in styles
    ]
    series.append(("all listed sources", changes.bands, {"color": INK, "linestyle": ""}))
    edges, entries, has_bounds = cell_edges(places), [], False
    for index, (label, bands, style) in enumerate(series):
        aside = places + 0.3 * np.diff(edges) * ((index + 0.5) / len(series) - 0.5)
        values = {key: np.array([each[key] for each in bands]) for key in bands[0]}
        dots: Style = {"marker": "o", "ms": 3.5, **style}
        axes.errorbar(aside, values["change_db"], values["change_error_db"], lw=1.1, **dots)
        for key, arrow in (("change_at_most_db", "v"), ("change_at_least_db", "^")):
            axes.plot(aside, values[key], arrow, color=style["color"], mfc="none")
            has_bounds |= np.isfinite(values[key]).any()
        entries.append((Line2D([], [], **dots), label))
    bound = Line2D([], [], ls="", marker="v", color=MUTED, mfc="none")
    entries += [(bound, "a bound: one side is below the floor")] * bool(has_bounds)
    axes.set_xlim(edges[0], edges[-1])
    _dress(axes)
    sheet.legend(entries)


def _dress(axes: Axes) -> None:
    low_db, high_db = axes.get_ylim()
    axes.set(ylabel=_CHANGE, ylim=(min(low_db, -_LEAST_CHANGE_DB), max(high_db, _LEAST_CHANGE_DB)))
    axes.axhline(0, color=MUTED, lw=0.8)
    axes.grid(True)
