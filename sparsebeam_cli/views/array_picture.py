"""An array with its channel numbers, and its resolution and side lobes against frequency."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.array_shape import array_shape
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.array_pattern import pattern
from sparsebeam_cli.views.figure import add_warnings
from sparsebeam_cli.views.map_panels import panel_sizes
from sparsebeam_cli.views.marks import PALETTE, SOURCE_COLOUR
from sparsebeam_cli.views.sheet import MUTED, WIDTH_IN, Sheet, house_style
from sparsebeam_cli.views.space import LENGTHS, Space

_GAP_IN = 0.8
_N_FREQUENCIES = 40
# Of the aperture, by the array's dimensions. The work grows with their square.
_MOST_WAVELENGTHS = {1: 500, 2: 40, 3: 16}


def draw_array(mics_m: Real, title: str, speed_m_s: float, warnings: list[str]) -> Figure:
    shape = array_shape(mics_m)
    if not shape.aperture_m:
        raise InputError("The geometry has no two different positions; check the file.")
    spacings = shape.aperture_m / (shape.spacing_m or shape.aperture_m / len(mics_m))
    most = min(3 * spacings, _MOST_WAVELENGTHS[shape.dimensions])
    wavelengths_m = shape.aperture_m / np.geomspace(0.5, most, _N_FREQUENCIES)
    narrowest, widest, side_lobe_db = np.transpose([pattern(mics_m, w) for w in wavelengths_m])
    frequency_hz = speed_m_s / wavelengths_m
    with house_style():
        sheet = Sheet()
        sheet.line(wording.shortened(title, 70), 13, weight="bold")
        sizes = f"{shape.aperture_m:.3g} m across", f"{shape.spacing_m:.3g} m between neighbours"
        sheet.line(wording.joined(f"{len(mics_m)} microphones", *sizes), 8.5, color=MUTED)
        _add_positions(sheet, mics_m)
        wave = "along the array's shortest axis" if shape.dimensions == 3 else "square on"
        sheet.heading(
            "Resolution and side lobes",
            wording.joined(f"delay-and-sum, of a distant source {wave}", f"{speed_m_s:g} m/s"),
        )
        widths, lobes = sheet.row([((WIDTH_IN - _GAP_IN) / 2, 2.6)] * 2, _GAP_IN)
        widths.plot(frequency_hz, narrowest, color=PALETTE[1], label="narrowest cut")
        if not np.allclose(narrowest, widest, rtol=0.05, equal_nan=True):
            widths.plot(frequency_hz, widest, "--", color=PALETTE[1], label="widest cut")
            widths.legend()
        widths.set(yscale="log", ylabel="beam width at half power (°)")
        lobes.plot(frequency_hz, side_lobe_db, color=PALETTE[3])
        lobes.set(ylim=(-30, 1), ylabel="highest side lobe (dB re main lobe)")
        for axes in (widths, lobes):
            axes.set(xscale="log", xlim=frequency_hz[[0, -1]], xlabel="frequency (Hz)")
            axes.grid(True)
        for axis in (widths.xaxis, widths.yaxis, lobes.xaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
        add_warnings(sheet, warnings)
        return sheet.finish()


def _add_positions(sheet: Sheet, mics_m: Real) -> None:
    """On the two longest axes. An array that extends along the third too is cut in halves."""
    extents_m = np.ptp(mics_m, axis=0)
    *shown, depth = np.argsort(-extents_m, kind="stable")
    space = Space({LENGTHS[axis]: mics_m[:, axis] for axis in sorted(shown)}, scattered=True)
    parts = {"": np.arange(len(mics_m))}
    if extents_m[depth] > 0.05 * extents_m.max():
        middle_m = round(mics_m[:, depth].mean(), 3)
        near, cut = mics_m[:, depth] >= middle_m, wording.place_text({LENGTHS[depth]: middle_m})
        parts = {cut.replace("=", "≥"): parts[""][near], cut.replace("=", "<"): parts[""][~near]}
    sheet.heading("Channels", "counted from 0, in the order of the file")
    room = WIDTH_IN - _GAP_IN * (len(parts) - 1), 5.5
    row = sheet.row(panel_sizes(space, space.views * len(parts), room, None), _GAP_IN, 0.2)
    (xlim, ylim), (xlabel, ylabel) = space.frame(space.names), map(wording.axis_label, space.names)
    for axes, (title, channels) in zip(row, parts.items(), strict=True):
        axes.set(xlim=xlim, ylim=ylim, xlabel=xlabel, ylabel=ylabel, title=title)
        _number(axes, mics_m[:, sorted(shown)][channels], channels)


def _number(axes: Axes, places_m: Real, channels: Index) -> None:
    """Microphones that hide each other share a label."""
    axes.grid(True)
    axes.plot(*places_m.T, "o", ms=3.5, color=SOURCE_COLOUR)
    pixels = np.round(axes.transData.transform(places_m) / 2)
    _, groups = np.unique(pixels @ [1, 1j], return_inverse=True)
    for group in np.unique(groups):
        here = channels[groups == group]
        axes.annotate(
            ", ".join(map(str, here[:3])) + "…" * (len(here) > 3),
            places_m[groups == group][0],
            (0, 3.5),
            textcoords="offset points",
            ha="center",
            size=7.5 if len(places_m) <= 128 else 4.5,
        )
