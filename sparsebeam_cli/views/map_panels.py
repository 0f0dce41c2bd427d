"""A map with its source list, and a panel for each band."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sparsebeam_cli.io.results import SourceTable
from sparsebeam_cli.views import marks, wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.maps import MOST_GATHERED, LevelMap, draw_levels, has_spots, level_map
from sparsebeam_cli.views.photo import Backdrop, with_photo
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.shading import Limits
from sparsebeam_cli.views.sheet import MUTED, WIDTH_IN, Sheet, Size
from sparsebeam_cli.views.space import Space, group_starts
from sparsebeam_cli.views.spots import is_extended, spot_width

MOST_PANELS = 32

_PANELS_OF_MERGED_BINS = 12
_GAP_IN = 0.75
_LIST_COLUMN_IN = 0.72


def add_map(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    chosen, photo = with_photo(chosen, choices.photo)
    result, grid, levels = chosen.result, chosen.space.grid, level_map(chosen, choices.marked)
    detail = wording.time_text(result, chosen.frames), where(grid), spot_text(chosen)
    floor = wording.floor_text(chosen.floor_db, len(chosen.frequency_hz))
    sheet.heading(wording.band_text(result, chosen.bands), wording.joined(*detail, floor))
    sources = chosen.sources[:0] if levels.sources is None else levels.sources
    listed = len(sources) > 0
    beside = listed and len(grid.views) == 1
    limits_db = levels.limits_db(choices.range_db, choices.top_db)
    room = (WIDTH_IN - 3.1 * beside, 4.6)
    (axes, *_) = add_views(sheet, levels, limits_db, room, photo)
    if beside:
        place = axes.get_position(original=True)
        gap_in = 1.0 if len(chosen.space.names) == 2 else 0.65
        _list_sources(sheet, sources, grid, place.x1 + gap_in, place.y1)
    label = "source, level in dB" + "; bars show its extent" * bool(is_extended(sources).any())
    add_key(sheet, chosen, choices, label, levels.floor_db > limits_db[0])
    if listed and not beside:
        _list_sources(sheet, sources, grid, 0, sheet.top_in - 0.05)


def add_views(
    sheet: Sheet, levels: LevelMap, limits_db: Limits, room: Size, photo: Backdrop | None = None
) -> list[Axes]:
    """One map, or a volume's three projections on one scale of length."""
    views = levels.space.views
    sizes = panel_sizes(levels.space, views, (room[0] - _GAP_IN * (len(views) - 1), room[1]), photo)
    row = sheet.row(sizes, _GAP_IN, polar=levels.space.is_circle)
    for axes, names in zip(row, views, strict=True):
        colours = draw_levels(axes, levels, limits_db, names, photo)
    if colours:
        sheet.colour_bar(row[-1], colours, levels.label, levels.floor_db)
    return row


def add_bands(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    chosen, photo = with_photo(chosen, choices.photo)
    result, space, count = chosen.result, chosen.space, len(chosen.frequency_hz)
    most = MOST_PANELS if count <= MOST_PANELS else _PANELS_OF_MERGED_BINS
    parts = chosen.split_bands(group_starts(count, most))
    kind = "Bands" if result.band_edges_hz is not None else "Frequencies"
    scale = f"{wording.level_label(result.scale.label)}, each on its own scale"
    sheet.heading(
        "Orders" if "order" in result.datasets else kind,
        wording.joined(
            scale if choices.top_db is None else wording.level_label(result.scale.label),
            wording.time_text(result, chosen.frames),
            where(space.grid, space.grid.views[0]),
            spot_text(chosen),
            "top right: the loudest source" * (choices.marked and len(chosen.sources) > 0),
        ),
    )
    columns = 2 if len(parts) in (1, 2, 4) else 3 if len(parts) <= 9 else 4
    gap_in = 0.95 if len(space.names) == 2 else 0.8
    room = ((WIDTH_IN + gap_in) / columns - gap_in, 3.4)
    (size,) = panel_sizes(space, space.views[:1], room, photo)
    has_floor, pad_pt = False, 22 if space.is_circle else 4
    for first in range(0, len(parts), columns):
        in_row = parts[first : first + columns]
        row = sheet.row([size] * len(in_row), gap_in, above_in=0.22, polar=space.is_circle)
        for index, (axes, part) in enumerate(zip(row, in_row, strict=True), first):
            levels = level_map(part, choices.marked)
            limits_db = levels.limits_db(choices.range_db, choices.top_db)
            colours = draw_levels(axes, levels, limits_db, photo=photo, small=True)
            has_floor |= levels.floor_db > limits_db[0]
            is_total = result.band_edges_hz is not None and len(result.frequency_hz) == 1
            title = (wording.band_text if is_total else wording.span_text)(result, part.bands)
            axes.set_title(title, weight="bold", pad=pad_pt)
            if levels.sources is not None and len(levels.sources):
                loudest = wording.level_text(levels.sources["level_db"].max())
                axes.set_title(loudest, loc="right", size=8, color=MUTED, pad=pad_pt)
            if colours and np.isfinite(levels.level_db).any():
                sheet.colour_bar(axes, colours, floor_db=levels.floor_db)
            if index > first:
                axes.set_ylabel("")
                axes.tick_params(labelleft=not colours)
            if index + columns < len(parts) or space.is_circle:
                axes.set_xlabel("")
        sheet.top_in += 0.25 if first + columns < len(parts) else 0
    label = "" if has_spots(chosen) else f"the {marks.MOST_IN_A_PANEL} loudest sources at most"
    add_key(sheet, chosen, choices, label, has_floor)


def add_key(
    sheet: Sheet, chosen: Selection, choices: Choices, source_label: str, has_floor: bool = False
) -> None:
    entries = marks.key_entries(chosen.space, source_label if len(chosen.sources) else "")
    floor = Line2D([], [], **marks.FLOOR_LINE), "floor"
    sheet.legend([*entries * choices.marked, *[floor] * bool(has_floor)])


def spot_text(chosen: Selection) -> str:
    if not has_spots(chosen):
        return ""
    return f"spots {wording.length_text(spot_width(chosen.space), chosen.space.names[0])} wide"


def where(space: Space, shown: tuple[str, ...] | None = None) -> str:
    """The coordinates that the picture's axes do not show."""
    hidden = [wording.name_and_unit(name)[0] for name in space.names if name not in (shown or ())]
    if shown is None:
        hidden = ["the third axis"] * (len(space.names) > 2)
    along = f"maximum along {' and '.join(hidden)}" if hidden else ""
    return wording.joined(wording.place_text(space.fixed), along)


def panel_sizes(
    space: Space, views: list[tuple[str, ...]], room: Size, photo: Backdrop | None
) -> list[Size]:
    """Side by side within `room`; planes in their true proportions."""
    if space.is_circle:
        return [(min(*room, 4.0),) * 2]
    if len(space.names) < 2:
        return [(room[0], min(0.65 * room[0], 3.0))]
    spans = [np.reshape(photo.extent, (2, 2))] if photo else [*map(space.frame, views)]
    lengths = np.ptp(spans, axis=2)
    inches = lengths * min(room[0] / lengths[:, 0].sum(), room[1] / lengths[:, 1].max())
    return [(width, height) for width, height in inches]


def _list_sources(
    sheet: Sheet, sources: SourceTable, space: Space, left_in: float, top_in: float
) -> None:
    shown = sources[: marks.MOST_LABELS]
    for index, column in enumerate(["level_db", *space.names], 1):
        is_small = column.endswith("_m") and np.ptp(space.span(column)) < 100
        decimals = 3 if is_small else 1
        cells = [wording.number(value, f".{decimals}f") for value in shown[column]]
        right_in = left_in + _LIST_COLUMN_IN * (index - 0.3)
        name, unit = wording.name_and_unit(column)
        sheet.text(right_in, top_in, f"{name}\n({unit})", ha="right", size=8, color=MUTED)
        sheet.text(right_in, top_in - 0.36, "\n".join(cells), ha="right", size=8.5, linespacing=1.5)
    bottom_in = top_in - 0.42 - 0.18 * len(shown)
    if len(sources) > len(shown):
        more = "at least " * (len(sources) == MOST_GATHERED) + f"{len(sources) - len(shown)} more"
        sheet.text(left_in, bottom_in, f"and {more}", size=8, color=MUTED)
    sheet.top_in = min(sheet.top_in, bottom_in - 0.25)
