"""Several methods' maps side by side, on one scale."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from sparsebeam_cli.estimators.table import METHODS
from sparsebeam_cli.io.results import Result
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.map_panels import _sizes, add_key
from sparsebeam_cli.views.maps import LevelMap, draw_levels, level_map
from sparsebeam_cli.views.selection import select
from sparsebeam_cli.views.shading import Limits
from sparsebeam_cli.views.sheet import MUTED, WIDTH_IN, Sheet, house_style

_GAP_IN = 1.0
_WIDEST_RANGE_DB = 40.0


def draw_comparison(results: Sequence[Result]) -> Figure:
    """Bands are summed and frames averaged. A pseudo-spectrum keeps a scale of its own."""
    chosen = select(results[0])
    space, maps = chosen.space, [level_map(select(result)) for result in results]
    is_pseudo = [METHODS[result.method].kind == "pseudo" for result in results]
    with_levels = [each for each, pseudo in zip(maps, is_pseudo, strict=True) if not pseudo]
    columns = 2 if len(maps) in (1, 2, 4) else 3
    room = ((WIDTH_IN + _GAP_IN) / columns - _GAP_IN, 3.4)
    (size,) = _sizes(space, space.views[:1], room, None)
    with house_style():
        sheet = Sheet()
        sheet.line(wording.shortened(wording.recording_name(results[0]), 70), 13, weight="bold")
        span = wording.span_text(results[0], chosen.bands)
        sheet.line(wording.joined(span, "levels on one scale"), 8.5, color=MUTED)
        for index, (result, levels) in enumerate(zip(results, maps, strict=True)):
            column = index % columns
            if column == 0:
                sizes = [size] * min(columns, len(maps) - index)
                row = sheet.row(sizes, _GAP_IN, above_in=0.25, polar=space.is_circle)
            axes = row[column]
            limits_db = _common_limits([levels] if is_pseudo[index] else with_levels)
            colours = draw_levels(axes, levels, limits_db)
            axes.set_title(result.method, weight="bold", pad=22 if space.is_circle else 4)
            if colours:
                sheet.colour_bar(axes, colours, levels.label)
                if column:
                    axes.set_ylabel("")
                    axes.tick_params(labelleft=False)
        add_key(sheet, chosen, Choices(), "listed source, with its level")
        return sheet.finish()


def _common_limits(maps: Sequence[LevelMap]) -> Limits:
    """Wide enough for each map's own range; an empty map has none."""
    lit = [each for each in maps if each.level_db.max() > -float("inf")] or maps
    floors_db, tops_db = zip(*(each.limits_db() for each in lit), strict=True)
    return max(min(floors_db), max(tops_db) - _WIDEST_RANGE_DB), max(tops_db)
