"""Several methods' maps side by side, on one scale."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.results import Result
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.map_panels import add_key, panel_sizes, spot_text
from sparsebeam_cli.views.maps import LevelMap, draw_levels, level_map
from sparsebeam_cli.views.selection import select
from sparsebeam_cli.views.shading import Limits
from sparsebeam_cli.views.sheet import MUTED, WIDTH_IN, Sheet, house_style

_GAP_IN = 1.0
_BELOW_EACH_PEAK_DB = 15.0
_RANGES_DB = (25.0, 40.0)  # the narrowest and the widest that are chosen unasked


def draw_comparison(results: Sequence[Result], choices: Choices) -> Figure:
    """Bands are summed and frames averaged. A pseudo-spectrum keeps a scale of its own."""
    chosen = select(results[0])
    space, maps = chosen.space, [level_map(select(result), choices.marked) for result in results]
    is_pseudo = [METHODS[result.method].kind == "pseudo" for result in results]
    with_levels = [each for each, pseudo in zip(maps, is_pseudo, strict=True) if not pseudo]
    columns = 2 if len(maps) in (1, 2, 4) else 3
    room = ((WIDTH_IN + _GAP_IN) / columns - _GAP_IN, 3.4)
    (size,) = panel_sizes(space, space.views[:1], room, None)
    with house_style():
        sheet = Sheet()
        sheet.line(wording.shortened(wording.recording_name(results[0]), 70), 13, weight="bold")
        is_one_band = results[0].band_edges_hz is not None and len(chosen.frequency_hz) == 1
        span = (wording.band_text if is_one_band else wording.span_text)(results[0], chosen.bands)
        sheet.line(wording.joined(span, "levels on one scale"), 8.5, color=MUTED)
        for index, (result, levels) in enumerate(zip(results, maps, strict=True)):
            column = index % columns
            if column == 0:
                sizes = [size] * min(columns, len(maps) - index)
                row = sheet.row(sizes, _GAP_IN, above_in=0.25, polar=space.is_circle)
            axes = row[column]
            if is_pseudo[index]:
                limits_db = levels.limits_db(choices.range_db)
            else:
                limits_db = _common_limits(with_levels, choices)
            colours = draw_levels(axes, levels, limits_db)
            axes.set_title(result.method, weight="bold", pad=22 if space.is_circle else 4)
            if colours:
                axes.set_title(spot_text(select(result)), loc="right", size=8, color=MUTED)
                sheet.colour_bar(axes, colours, levels.label)
                if column:
                    axes.set_ylabel("")
                    axes.tick_params(labelleft=False)
        add_key(sheet, chosen, choices, "listed source, with its level")
        return sheet.finish()


def _common_limits(maps: Sequence[LevelMap], choices: Choices) -> Limits:
    """A map that spreads a source over many cells peaks lower, and must still be seen."""
    lit = [each for each in maps if each.level_db.max() > -np.inf] or maps
    tops_db = [each.limits_db()[1] for each in lit]
    range_db = float(np.clip(np.ptp(tops_db) + _BELOW_EACH_PEAK_DB, *_RANGES_DB))
    return max(tops_db) - (choices.range_db or range_db), max(tops_db)
