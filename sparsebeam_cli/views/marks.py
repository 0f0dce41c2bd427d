"""Sources and regions, drawn over a picture."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import SourceTable
from sparsebeam_cli.views.sheet import INK, MUTED, Style, nudged, size_in
from sparsebeam_cli.views.space import Space
from sparsebeam_cli.views.wording import number, shortened

SOURCE_COLOUR = "#0087c4"
# Cool colours first: they stand out from the maps' warm ones.
PALETTE = ("#009e73", "#3b4cc0", "#8c6d31", "#d55e00", "#17becf", "#cc79a7", "#6b8e23", "#555555")
TRACK_COLOURS = (SOURCE_COLOUR, "#66c61c", "#7a8796", "#00d5d0", "#b8a600", "#9d8cff")
MOST_LABELS = 12
MOST_IN_A_PANEL = 3
FLOOR_LINE: Style = {"color": MUTED, "lw": 0.9, "linestyle": (0, (4, 3))}
MOST_REGIONS_NAMED = 4 * len(PALETTE)

_MOST_RINGS = 60
_MOST_LARGE_DOTS = 600
_LABEL_PT = np.array([26.0, 10.0])
_LABEL_OFFSETS_PT = np.array([[22, 13], [-22, 13], [22, -13], [-22, -13], [0, 18], [0, -18]])


def series_styles(names: Sequence[str]) -> dict[str, Style]:
    """A region looks the same in every picture."""
    dashes = cycle(["-", "--", ":", "-."])
    styles = ({"color": colour, "linestyle": dash} for dash in dashes for colour in PALETTE)
    return dict(zip(names, styles, strict=False))


def key_entries(space: Space, source_label: str) -> list[tuple[Artist, str]]:
    """The regions, and then the sources' ring if it has a label."""
    styles = series_styles(list(space.regions))
    entries = [(Line2D([], [], **style), shortened(name, 40)) for name, style in styles.items()]
    ring = Line2D([], [], ls="", marker="o", mfc="none", mec=SOURCE_COLOUR, mew=1.2)
    return [*entries[:MOST_REGIONS_NAMED], *[(ring, source_label)] * bool(source_label)]


def outline_grid(axes: Axes, space: Space, names: Sequence[str]) -> None:
    """Over a photo, so that what was not mapped is not taken for quiet."""
    across, upward = (np.array(space.span(name)) for name in names)
    axes.plot(across[[0, 1, 1, 0, 0]], upward[[0, 0, 1, 1, 0]], "w--", lw=0.7, gapcolor=INK)


def outline_regions(axes: Axes, space: Space, names: Sequence[str], width_pt: float) -> None:
    halo = [withStroke(linewidth=width_pt + 1, foreground="white")]
    styles = series_styles(list(space.regions))
    for label, outlines in space.outlines(names).items():
        for outline in outlines:
            axes.plot(*outline.values(), lw=width_pt, path_effects=halo, **styles[label])


def shade_regions(axes: Axes, space: Space, name: str) -> None:
    """Behind a curve."""
    styles, (low, high) = series_styles(list(space.regions)), space.span(name)
    for label, outlines in space.outlines([name]).items():
        for ends in (np.clip(outline[name], low, high) for outline in outlines):
            places = np.radians(np.linspace(ends[0], ends[1], 90)) if axes.name == "polar" else ends
            if np.ptp(ends):
                shade = {"color": styles[label]["color"], "alpha": 0.14, "lw": 0, "zorder": 0}
                axes.fill_between(places, *axes.get_ylim(), **shade)


def bracket_regions(axes: Axes, space: Space, name: str) -> None:
    """Along the left edge of a picture whose upward axis is `name`."""
    styles = series_styles(list(space.regions))
    for index, (label, outlines) in enumerate(space.outlines([name]).items()):
        edge = nudged(axes, axes.get_yaxis_transform(), 3 + 4.5 * (index % 4), 0)
        for outline in outlines:
            line = Line2D([0, 0], outline[name], lw=3, solid_capstyle="butt", **styles[label])
            line.set(transform=edge, path_effects=[withStroke(linewidth=4.5, foreground="white")])
            axes.add_artist(line)


def mark_places(
    axes: Axes, across: Real, upward: Real, colours: Any = SOURCE_COLOUR, area_pt2: float = 30
) -> None:
    """Rings, which hide no cell; small dots where rings would crowd."""
    # One mark for each point of the page is all that can be seen.
    spots = axes.transData.transform(np.c_[across, upward]) * 72 / axes.figure.dpi
    _, shown = np.unique(np.round(spots) @ [1, 1e6], return_index=True)
    across, upward, count = across[shown], upward[shown], len(shown)
    colours = colours if isinstance(colours, str) else colours[shown]
    if count <= _MOST_RINGS:
        ring: Style = {"facecolors": "none", "s": area_pt2, "zorder": 4}
        axes.scatter(across, upward, edgecolors="white", linewidths=1.8, **ring)
        axes.scatter(across, upward, edgecolors=colours, linewidths=1.0, **ring)
    elif count <= _MOST_LARGE_DOTS:
        axes.scatter(across, upward, 7, colours, edgecolors="white", linewidths=0.3, zorder=4)
    else:
        axes.scatter(across, upward, 2, colours, linewidths=0, rasterized=True, zorder=4)


def mark_extents(axes: Axes, sources: SourceTable, names: Sequence[str], upward: Real) -> None:
    """An extended source has a bar along each axis of the picture."""
    for index, name in enumerate(names):
        column = name.replace("_", "_extent_")
        if column not in (sources.dtype.names or ()):
            continue
        for source, height in zip(sources, upward, strict=True):
            if source[column] > 0:
                bar = np.full((2, 21), [[source[names[0]]], [height]])
                bar[index] += source[column] * np.linspace(-0.5, 0.5, 21)
                bar[0] = np.radians(bar[0]) if axes.name == "polar" else bar[0]
                axes.plot(*bar, color=SOURCE_COLOUR, lw=0.7, marker="+", markevery=20, zorder=3)


def label_levels(axes: Axes, across: Real, upward: Real, level_db: Real) -> None:
    """Loudest first, each on the first side of its mark that is free."""
    axes.apply_aspect()
    size_pt = 72 * np.array(size_in(axes))
    to_axes = axes.transData + axes.transAxes.inverted()
    marks_pt = to_axes.transform(np.c_[across, upward]) * size_pt
    taken = [(mark, np.full(2, 8.0)) for mark in marks_pt]
    for index in np.argsort(-level_db)[:MOST_LABELS]:
        for offset in _LABEL_OFFSETS_PT:
            centre = marks_pt[index] + offset
            inside = (abs(centre - size_pt / 2) <= (size_pt - _LABEL_PT) / 2).all()
            if inside and all((abs(centre - at) >= (_LABEL_PT + by) / 2).any() for at, by in taken):
                taken.append((centre, _LABEL_PT))
                axes.annotate(
                    number(level_db[index]),
                    (across[index], upward[index]),
                    tuple(offset),
                    textcoords="offset points",
                    ha="center",
                    va="center",
                    size=7.5,
                    color=INK,
                    bbox={"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.8},
                    zorder=5,
                )
                break
