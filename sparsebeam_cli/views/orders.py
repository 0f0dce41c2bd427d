"""A run-up: the level of each order against the speed."""

import numpy as np
from matplotlib.lines import Line2D

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.views import marks, wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.shading import CURVE_RANGE_DB, Shading, limits_for, paint_cells
from sparsebeam_cli.views.sheet import WIDTH_IN, Sheet
from sparsebeam_cli.views.space import cell_edges, group_starts

_MOST_CURVES = 6
_ROW_IN = 0.22


def add_orders(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    """A curve for each of the loudest orders; where there are more, also a row for each."""
    result = chosen.result
    rpm = result.datasets["rpm"].values[chosen.frames]
    names = [f"order {each:g}" for each in result.datasets["order"].values[chosen.bands]]
    power, label = _listed_power(chosen), wording.level_label(result.scale.label)
    level_db, styles = result.scale.level_db(power), marks.series_styles(names)
    loudest = np.sort(np.argsort(-power.sum(axis=0), kind="stable")[:_MOST_CURVES])
    loudest = loudest[power[:, loudest].any(axis=0)]
    left_out = f"curves for {len(loudest)} of {len(names)}" * (len(loudest) < len(names))
    sheet.heading("Level against speed", wording.joined("the sum of each map's sources", left_out))
    (axes,) = sheet.row([(WIDTH_IN, 2.6)])
    for at in loudest:
        axes.plot(rpm, level_db[:, at], lw=1.4, marker="o", ms=3.5, **styles[names[at]])
    axes.set(xlabel="speed (rpm)", ylabel=label)
    axes.grid(True)
    sheet.legend([(Line2D([], [], **styles[names[at]]), names[at]) for at in loudest])
    if len(names) > _MOST_CURVES and np.ptp(rpm):
        rising, rows = rpm.argsort(), np.arange(len(names), dtype=float)
        (axes,) = sheet.row([(WIDTH_IN - 0.6, min(_ROW_IN * len(names), 4))])
        limits_db = limits_for(level_db, CURVE_RANGE_DB, choices.range_db, choices.top_db)
        shading = Shading(limits_db)
        paint_cells(axes, cell_edges(rpm[rising]), cell_edges(rows), level_db[rising], shading)
        named = group_starts(len(names), 16)
        axes.set_yticks(named, [names[at].removeprefix("order ") for at in named])
        axes.set(xlabel="speed (rpm)", ylabel="order")
        sheet.colour_bar(axes, shading.colours, label)


def _listed_power(chosen: Selection) -> Real:
    """(T, F)."""
    rows, power = chosen.sources, np.zeros((len(chosen.time_s), len(chosen.frequency_hz)))
    frames = np.searchsorted(chosen.time_s, rows["time_s"])
    np.add.at(
        power, (frames, np.searchsorted(chosen.frequency_hz, rows["frequency_hz"])), rows["power"]
    )
    return power
