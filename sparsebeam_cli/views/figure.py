"""A result as one figure: the pictures that suit it, from the top down."""

import textwrap
from collections.abc import Callable, Sequence

from matplotlib.figure import Figure

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.results import Result
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.holography import add_holography, has_holography
from sparsebeam_cli.views.map_panels import MOST_PANELS, add_bands, add_map
from sparsebeam_cli.views.orders import add_orders
from sparsebeam_cli.views.selection import Selection, Span, select
from sparsebeam_cli.views.series import add_regions, add_series, context_powers
from sparsebeam_cli.views.sheet import MUTED, Sheet, house_style
from sparsebeam_cli.views.sweeps import add_frequency, add_time
from sparsebeam_cli.views.tables import printable

PICTURES: dict[str, Callable[[Sheet, Selection, Choices], None]] = {
    "map": add_map,
    "bands": add_bands,
    "frequency": add_frequency,
    "time": add_time,
    "orders": add_orders,
    "regions": add_regions,
    "holography": add_holography,
}

_MOST_WARNINGS = 4
_MOST_CURVE_PANELS = 6
_MOST_BIN_PANELS = 12


def draw_result(
    result: Result,
    kinds: Sequence[str] = (),
    *,
    time_s: Span | None = None,
    band_hz: Span | None = None,
    title: str | None = None,
    choices: Choices | None = None,
) -> Figure:
    """`kinds` are keys of `PICTURES`; without any, the result decides."""
    chosen, choices = select(result, time_s, band_hz), choices or Choices()
    kinds = list(dict.fromkeys(kinds)) or _suitable_kinds(chosen)
    _check_kinds(chosen, kinds)
    if choices.photo:
        choices.photo.under(chosen)  # refuses one that does not fit, whatever is drawn
    with house_style():
        sheet = Sheet()
        sheet.line(
            wording.shortened(title or wording.recording_name(result), 70), 13, weight="bold"
        )
        microphones = f"{len(result.provenance.channels)} microphones"
        sheet.line(wording.joined(f"method {result.method}", microphones), 8.5, color=MUTED)
        for kind in kinds:
            is_one_point = kind == "map" and not chosen.space.names
            (_add_point if is_one_point else PICTURES[kind])(sheet, chosen, choices)
        add_warnings(sheet, result.warnings)
        return sheet.finish()


def _suitable_kinds(chosen: Selection) -> list[str]:
    result, n_axes, n_bands = chosen.result, len(chosen.space.names), len(chosen.frequency_hz)
    kinds = ["map"]
    if "order" in result.datasets:
        kinds = ["bands" if n_axes and n_bands > 1 else "map"] + ["orders"] * (
            len(chosen.time_s) > 1
        )
    elif n_axes and len(chosen.time_s) > 1:
        kinds = ["time"] if n_axes == 1 else ["map", "time"]
    elif n_axes and n_bands > 1:
        most = MOST_PANELS if result.band_edges_hz is not None else _MOST_BIN_PANELS
        kinds.append(
            "bands" if n_bands <= (most if n_axes > 1 else _MOST_CURVE_PANELS) else "frequency"
        )
    return kinds + ["regions"] * bool(result.regions) + ["holography"] * has_holography(result)


def _check_kinds(chosen: Selection, kinds: Sequence[str]) -> None:
    result = chosen.result
    lacks = {
        "regions": not result.regions and "no regions; add regions to the config",
        "holography": not has_holography(result) and "no holography; add it to the config",
        "orders": "order" not in result.datasets and "no orders; set spectrum.orders",
        "time": len(result.time_s) == 1 and "a single frame; set spectrum.frame_s",
        "frequency": len(result.frequency_hz) == 1 and "a single map; choose more frequencies",
    }
    for kind in kinds:
        if kind not in PICTURES:
            raise InputError(f"There is no picture {kind!r}; choose from {', '.join(PICTURES)}.")
        if lack := lacks.get(kind):
            raise InputError(f"The result has {lack} and localize again.")
        if kind in ("bands", "frequency", "time") and not chosen.space.names:
            raise InputError("The grid is one point; --kind map draws its spectrum and history.")


def _add_point(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    powers = {wording.place_text(chosen.space.fixed): chosen.result.power}
    title, result = "Level from one grid point", chosen.result
    add_series(sheet, chosen, choices, title, powers, result.scale, context_powers(result))


def add_warnings(sheet: Sheet, warnings: Sequence[str]) -> None:
    """A figure travels without the terminal that showed them."""
    lines = [f"Warning: {printable(warning)}" for warning in warnings[:_MOST_WARNINGS]]
    if len(warnings) > _MOST_WARNINGS:
        lines.append(f"`sparsebeam info` lists all {len(warnings)} warnings.")
    sheet.top_in -= 0.1
    for line in lines:
        sheet.line(textwrap.fill(line, 150, max_lines=3), 7.5, color="#9a5b00")
