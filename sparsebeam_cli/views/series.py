"""Levels without a place: spectra, histories and rankings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import LevelScale, Result
from sparsebeam_cli.views import marks, wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.sheet import MUTED, WIDTH_IN, Sheet, Style, size_in
from sparsebeam_cli.views.space import cell_edges, group_starts

_RANGE_DB = 50.0
_MOST_DOTTED = 60
_BAR_IN = 0.26
MEAN_MICROPHONE, FLOOR = "mean microphone", "floor"
_CONTEXT_STYLES: dict[str, Style] = {
    MEAN_MICROPHONE: {"color": "#aab2bd", "lw": 3, "zorder": 1.8},
    FLOOR: marks.FLOOR_LINE,
}


def context_powers(result: Result) -> dict[str, Real]:
    """What a level is read against, (T, F). Old results and pseudo-spectra have neither."""
    names = {MEAN_MICROPHONE: "measured_power", FLOOR: "floor_power"}
    if result.scale.power_units == "1":
        return {}
    return {key: result.diagnostics[n] for key, n in names.items() if n in result.diagnostics}


def add_regions(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    result = chosen.result
    context = context_powers(result)
    add_series(sheet, chosen, choices, "Regions", result.regions, result.scale, context)


def add_series(
    sheet: Sheet,
    chosen: Selection,
    choices: Choices,
    title: str,
    powers: Mapping[str, Any],
    scale: LevelScale,
    context: Mapping[str, Real] | None = None,
) -> None:
    """`powers` are (T, F), by name. What varies is drawn; the key ranks them by their totals."""
    result, label = chosen.result, wording.level_label(scale.label)
    context = context or {}
    totals_db, context_db = (
        {name: scale.level_db(chosen.total(np.nan_to_num(power))).item() for name, power in pairs}
        for pairs in (powers.items(), context.items())
    )
    context_db = {name: level_db for name, level_db in context_db.items() if level_db > -np.inf}
    ranked = sorted(totals_db, key=lambda name: -totals_db[name])[: marks.MOST_REGIONS_NAMED]
    styles = marks.series_styles(list(powers))
    over = wording.band_text(result, chosen.bands), wording.time_text(result, chosen.frames)
    left_out = f"the {len(ranked)} loudest of {len(powers)}" if len(ranked) < len(powers) else ""
    against = [f"{name} {wording.level_text(level_db)}" for name, level_db in context_db.items()]
    sheet.heading(title, wording.joined(*over, left_out, *against * chosen.is_one_map))
    if chosen.is_one_map and len(ranked) == 1:
        total = wording.level_text(totals_db[ranked[0]], label)
        sheet.line(f"{wording.shortened(ranked[0], 60)}: {total}", 10)
        return
    if chosen.is_one_map:
        _add_ranking(sheet, {name: totals_db[name] for name in ranked}, styles, label, choices)
        return
    has_gaps = False
    for runs, values in ((chosen.by_band, chosen.frequency_hz), (chosen.by_frame, chosen.time_s)):
        if len(values) == 1:
            continue
        (axes,) = sheet.row([(WIDTH_IN, 2.6)])
        places = frequency_axis(axes, chosen) if runs == chosen.by_band else values
        curves, behind = (
            {name: scale.level_db(np.concatenate([*runs(group[name])]).ravel()) for name in names}
            for group, names in ((powers, ranked), (context, context_db))
        )
        every_db = np.array([*curves.values(), *behind.values()])
        limits_db = _limits(every_db, choices)
        axes.set(xlim=cell_edges(places)[[0, -1]], ylim=limits_db, ylabel=label)
        axes.set_xlabel(axes.get_xlabel() or "time (s)")
        axes.grid(True)
        for name, level_db in behind.items():
            axes.plot(places, level_db, **_CONTEXT_STYLES[name])
        for name, level_db in reversed(curves.items()):
            _draw_with_gaps(axes, places, level_db, styles[name])
        has_gaps |= bool(np.isinf([*curves.values()]).any())
        if np.isinf([*curves.values()]).all():
            axes.text(0.5, 0.5, "below the floor", transform=axes.transAxes, ha="center", c=MUTED)
        if np.isinf(every_db).all():
            axes.set_yticks([])
    totals = {n: f"{wording.shortened(n, 40)}: {wording.level_text(totals_db[n])}" for n in ranked}
    sheet.legend(
        [(Line2D([], [], **styles[name]), text) for name, text in totals.items()]
        + [(Line2D([], [], **_CONTEXT_STYLES[name]), name) for name in context_db]
        + [(Line2D([], [], ls=""), "no point: below the floor")] * has_gaps
    )


def _draw_with_gaps(axes: Axes, places: Real, level_db: Real, style: Style) -> None:
    """Where there are too many places for dots, a level between two gaps still gets one."""
    known, few = np.isfinite(level_db), len(places) <= _MOST_DOTTED
    alone = known & ~np.r_[False, known[:-1]] & ~np.r_[known[1:], False]
    dots: Style = {"marker": "o", "ms": 3.5, "markevery": known if few else alone}
    axes.plot(places, level_db, lw=1.4 if few else 0.9, **dots, **style)


def frequency_axis(axes: Axes, chosen: Selection) -> Real:
    """Where each map stands: at its frequency if they are evenly spaced, else side by side."""
    frequency_hz = chosen.frequency_hz
    kind = chosen.result.provenance.config.get("spectrum", {}).get("bands")
    axes.set_xlabel(f"{kind} band (Hz)" if kind else "frequency (Hz)")
    steps_hz = np.diff(frequency_hz)
    if not kind and len(steps_hz) > 8 and np.ptp(steps_hz) < 0.01 * steps_hz[0]:
        return frequency_hz
    named = group_starts(len(frequency_hz), size_in(axes)[0] / 0.45)
    axes.set_xticks(named, [f"{each:.5g}" for each in frequency_hz[named]])
    return np.arange(len(frequency_hz), dtype=float)


def _add_ranking(
    sheet: Sheet,
    totals_db: dict[str, float],
    styles: dict[str, Style],
    label: str,
    choices: Choices,
) -> None:
    (axes,) = sheet.row([(0.64 * WIDTH_IN, _BAR_IN * (len(totals_db) + 0.4))])
    floor_db, top_db = _limits(np.array([*totals_db.values()]), choices, margin_db=10)
    for row, (name, level_db) in enumerate(totals_db.items()):
        axes.barh(row, max(level_db - floor_db, 0), 0.62, floor_db, color=styles[name]["color"])
        beside: Style = {"transform": axes.get_yaxis_transform(), "va": "center"}
        axes.text(1.2, row, wording.level_text(level_db), ha="right", **beside)
        axes.text(1.23, row, wording.shortened(name, 40), **beside)
    axes.set(xlim=(floor_db, top_db), ylim=(len(totals_db) - 0.3, -0.7), yticks=[], xlabel=label)
    axes.grid(True, axis="x")
    if max(totals_db.values()) == -np.inf:
        axes.set_xticks([])


def _limits(level_db: Real, choices: Choices, margin_db: float = 3) -> tuple[float, float]:
    finite = level_db[np.isfinite(level_db)]
    peak_db, least_db = (finite.max(), finite.min()) if finite.size else (0.0, -_RANGE_DB)
    return max(least_db - margin_db, peak_db - (choices.range_db or _RANGE_DB)), peak_db + 3
