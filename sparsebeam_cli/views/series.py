"""Levels without a place: spectra, histories and rankings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import LevelScale
from sparsebeam_cli.views import marks, wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.sheet import WIDTH_IN, Sheet, Style, size_in
from sparsebeam_cli.views.space import cell_edges, group_starts

_RANGE_DB = 50.0
_MOST_DOTTED = 60
_BAR_IN = 0.26


def add_regions(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    add_series(sheet, chosen, choices, "Regions", chosen.result.regions, chosen.result.scale)


def add_series(
    sheet: Sheet,
    chosen: Selection,
    choices: Choices,
    title: str,
    powers: Mapping[str, Any],
    scale: LevelScale,
) -> None:
    """`powers` are (T, F), by name. What varies is drawn; the key ranks them by their totals."""
    result, label = chosen.result, wording.level_label(scale.label)
    totals_db = {name: scale.level_db(chosen.total(each)).item() for name, each in powers.items()}
    ranked = sorted(totals_db, key=lambda name: -totals_db[name])[: marks.MOST_REGIONS_NAMED]
    styles = marks.series_styles(list(powers))
    over = wording.band_text(result, chosen.bands), wording.time_text(result, chosen.frames)
    left_out = f"the {len(ranked)} loudest of {len(powers)}" if len(ranked) < len(powers) else ""
    sheet.heading(title, wording.joined(*over, left_out))
    if chosen.is_one_map and len(ranked) == 1:
        total = wording.level_text(totals_db[ranked[0]], label)
        sheet.line(f"{wording.shortened(ranked[0], 60)}: {total}", 10)
        return
    if chosen.is_one_map:
        _add_ranking(sheet, {name: totals_db[name] for name in ranked}, styles, label, choices)
        return
    for runs, values in ((chosen.by_band, chosen.frequency_hz), (chosen.by_frame, chosen.time_s)):
        if len(values) == 1:
            continue
        (axes,) = sheet.row([(WIDTH_IN, 2.6)])
        places = frequency_axis(axes, chosen) if runs == chosen.by_band else values
        curves = [scale.level_db(np.concatenate([*runs(powers[n])]).ravel()) for n in ranked]
        floor_db, top_db = _limits(np.array(curves), choices)
        dots: Style = {"marker": "o", "ms": 3.5} if len(places) <= _MOST_DOTTED else {}
        for name, level_db in reversed([*zip(ranked, curves, strict=True)]):
            # Silence is drawn as a fall out of the picture, so a lone peak keeps its line.
            shown_db = np.fmax(level_db, floor_db - 0.05 * (top_db - floor_db))
            axes.plot(places, shown_db, lw=1.4 if dots else 0.9, **dots, **styles[name])
        axes.set(xlim=cell_edges(places)[[0, -1]], ylim=(floor_db, top_db), ylabel=label)
        axes.set_xlabel(axes.get_xlabel() or "time (s)")
        axes.grid(True)
    sheet.legend(
        [
            (
                Line2D([], [], **styles[n]),
                f"{wording.shortened(n, 40)}: {wording.level_text(totals_db[n])}",
            )
            for n in ranked
        ]
    )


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
        axes.text(1.13, row, wording.level_text(level_db), ha="right", **beside)
        axes.text(1.16, row, wording.shortened(name, 40), **beside)
    axes.set(xlim=(floor_db, top_db), ylim=(len(totals_db) - 0.3, -0.7), yticks=[], xlabel=label)
    axes.grid(True, axis="x")


def _limits(level_db: Real, choices: Choices, margin_db: float = 3) -> tuple[float, float]:
    finite = level_db[np.isfinite(level_db)]
    peak_db, least_db = (finite.max(), finite.min()) if finite.size else (0.0, -_RANGE_DB)
    return max(least_db - margin_db, peak_db - (choices.range_db or _RANGE_DB)), peak_db + 3
