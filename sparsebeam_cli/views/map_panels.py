"""A map with its source list, and a panel for each band."""

import numpy as np
from matplotlib.axes import Axes

from sparsebeam_cli.io.results import SourceTable
from sparsebeam_cli.views import marks, wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.maps import LevelMap, draw_levels, level_map
from sparsebeam_cli.views.photo import Photo
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.shading import Limits
from sparsebeam_cli.views.sheet import MUTED, WIDTH_IN, Sheet, Size
from sparsebeam_cli.views.space import Space, group_starts

MOST_PANELS = 32

_PANELS_OF_MERGED_BINS = 12
_GAP_IN = 0.75
_LIST_COLUMN_IN = 0.72


def add_map(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    result, levels = chosen.result, level_map(chosen, choices.marked)
    detail = wording.joined(wording.time_text(result, chosen.frames), where(chosen.space))
    sheet.heading(wording.band_text(result, chosen.bands), detail)
    listed = choices.marked and chosen.is_one_map and len(chosen.sources) > 0
    beside = listed and len(chosen.space.views) == 1
    limits_db = levels.limits_db(choices.range_db, choices.top_db)
    room = (WIDTH_IN - 3.1 * beside, 4.6)
    (axes, *_) = add_views(sheet, levels, limits_db, room, choices.photo)
    if beside:
        place = axes.get_position(original=True)
        gap_in = 1.0 if len(chosen.space.names) == 2 else 0.65
        _list_sources(sheet, chosen.sources, chosen.space, place.x1 + gap_in, place.y1)
    add_key(sheet, chosen, choices, _source_label(chosen))
    if listed and not beside:
        _list_sources(sheet, chosen.sources, chosen.space, 0, sheet.top_in - 0.05)


def add_views(
    sheet: Sheet, levels: LevelMap, limits_db: Limits, room: Size, photo: Photo | None = None
) -> list[Axes]:
    """One map, or a volume's three projections on one scale of length."""
    views = levels.space.views
    sizes = panel_sizes(levels.space, views, (room[0] - _GAP_IN * (len(views) - 1), room[1]), photo)
    row = sheet.row(sizes, _GAP_IN, polar=levels.space.is_circle)
    for axes, names in zip(row, views, strict=True):
        colours = draw_levels(axes, levels, limits_db, names, photo)
    if colours:
        sheet.colour_bar(row[-1], colours, levels.label)
    return row


def add_bands(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    result, space, count = chosen.result, chosen.space, len(chosen.frequency_hz)
    most = MOST_PANELS if count <= MOST_PANELS else _PANELS_OF_MERGED_BINS
    parts = chosen.split_bands(group_starts(count, most))
    scale = f"{wording.level_label(result.scale.label)}, each on its own scale"
    sheet.heading(
        "Bands" if result.band_edges_hz is not None else "Frequencies",
        wording.joined(
            scale if choices.top_db is None else wording.level_label(result.scale.label),
            wording.time_text(result, chosen.frames),
            where(space, space.views[0]),
        ),
    )
    columns = 2 if len(parts) in (1, 2, 4) else 3 if len(parts) <= 9 else 4
    gap_in = 0.95 if len(space.names) == 2 else 0.8
    room = ((WIDTH_IN + gap_in) / columns - gap_in, 3.4)
    (size,) = panel_sizes(space, space.views[:1], room, choices.photo)
    for first in range(0, len(parts), columns):
        in_row = parts[first : first + columns]
        row = sheet.row([size] * len(in_row), gap_in, above_in=0.22, polar=space.is_circle)
        for index, (axes, part) in enumerate(zip(row, in_row, strict=True), first):
            levels = level_map(part, choices.marked)
            limits_db = levels.limits_db(choices.range_db, choices.top_db)
            colours = draw_levels(axes, levels, limits_db, photo=choices.photo)
            is_total = result.band_edges_hz is not None and len(result.frequency_hz) == 1
            title = (wording.band_text if is_total else wording.span_text)(result, part.bands)
            axes.set_title(title, weight="bold", pad=22 if space.is_circle else 4)
            if colours and np.isfinite(levels.level_db).any():
                sheet.colour_bar(axes, colours)
            if index > first:
                axes.set_ylabel("")
                axes.tick_params(labelleft=not colours)
            if index + columns < len(parts) or space.is_circle:
                axes.set_xlabel("")
        sheet.top_in += 0.25 if first + columns < len(parts) else 0
    add_key(sheet, chosen, choices, _source_label(chosen if len(parts) < count else parts[0]))


def add_key(sheet: Sheet, chosen: Selection, choices: Choices, source_label: str) -> None:
    if choices.marked:
        sheet.legend(marks.key_entries(chosen.space, source_label if len(chosen.sources) else ""))


def _source_label(chosen: Selection) -> str:
    if chosen.is_one_map:
        extents = [name for name in chosen.sources.dtype.names or () if "_extent_" in name]
        has_bars = any((chosen.sources[name] > 0).any() for name in extents)
        return "source, level in dB" + "; bars show its extent" * has_bars
    part = "bin" if chosen.result.band_edges_hz is None else "band"
    return f"source in a single {'frame' if len(chosen.time_s) > 1 else part}"


def where(space: Space, shown: tuple[str, ...] | None = None) -> str:
    """The coordinates that the picture's axes do not show."""
    hidden = [wording.name_and_unit(name)[0] for name in space.names if name not in (shown or ())]
    if shown is None:
        hidden = ["the third axis"] * (len(space.names) > 2)
    along = f"maximum along {' and '.join(hidden)}" if hidden else ""
    return wording.joined(wording.place_text(space.fixed), along)


def panel_sizes(
    space: Space, views: list[tuple[str, ...]], room: Size, photo: Photo | None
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
        sheet.text(left_in, bottom_in, f"and {len(sources) - len(shown)} more", size=8, color=MUTED)
    sheet.top_in = min(sheet.top_in, bottom_in - 0.25)
