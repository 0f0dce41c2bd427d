"""What the reconstructed sources radiate: field, directivity and sound power."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import LevelScale, Result
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.map_panels import add_views, where
from sparsebeam_cli.views.maps import LevelMap
from sparsebeam_cli.views.power import BY_REGION, TOTAL, region_powers
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.series import add_series
from sparsebeam_cli.views.shading import PLANE_RANGE_DB
from sparsebeam_cli.views.sheet import INK, WIDTH_IN, Sheet, Style
from sparsebeam_cli.views.space import LENGTHS, Space, group_starts, regular_space

_ROOM_IN = (WIDTH_IN, 3.2)
_ARROWS_PER_SIDE = 18
_LEAST_TOP_INDEX_DB = 6.0  # so that an even pattern does not look like one large lobe


def has_holography(result: Result) -> bool:
    return TOTAL in result.datasets


def add_holography(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    result = chosen.result
    decibel = result.scale.label.split()[0]  # with its weighting
    power_w = _stored(result, "sound_power")[()]
    powers = {"all sources": power_w}
    if BY_REGION in result.datasets:
        by_region = region_powers(_stored(result, "region"), result.datasets[BY_REGION].values)
        powers = by_region | powers  # in this order the regions keep their colours
    add_series(sheet, chosen, choices, "Sound power", powers, result.scale.of_sound_power)
    if "holography/pressure_squared" in result.datasets:
        field = _space(result, "pressure_squared", result.provenance.config["holography"])
        pressure = chosen.total(_stored(result, "pressure_squared"))
        title = "Sound pressure in the field"
        _add_field(sheet, chosen, choices, title, field, pressure, result.scale)
        flow = {name: chosen.total(_stored(result, f"intensity_{name[0]}")) for name in LENGTHS}
        size = np.linalg.norm([*flow.values()], axis=0)
        scale = LevelScale("W/m^2", 1e-12, f"{decibel} re 1 pW/m²")
        row = _add_field(sheet, chosen, choices, "Active intensity", field, size, scale)
        if len(field.names) == 2:
            directions = [flow[name] / np.where(size, size, 1) for name in field.names]
            _draw_arrows(row[0], field, directions)
    if "holography/directivity" in result.datasets:
        _add_directivity(sheet, chosen, choices, power_w)


def _stored(result: Result, name: str) -> Any:
    return result.datasets[f"holography/{name}"].values


def _space(result: Result, name: str, section: dict[str, Any]) -> Space:
    dims = result.datasets[f"holography/{name}"].dims  # field_x_m, far_azimuth_deg ...
    return regular_space({dim.partition("_")[2]: _stored(result, dim) for dim in dims}, section)


def _heading(sheet: Sheet, chosen: Selection, title: str, *details: str) -> None:
    band = wording.band_text(chosen.result, chosen.bands)
    time = wording.time_text(chosen.result, chosen.frames)
    sheet.heading(title, wording.joined(band, time, *details))


def _add_field(
    sheet: Sheet,
    chosen: Selection,
    choices: Choices,
    title: str,
    field: Space,
    values: Real,
    scale: LevelScale,
) -> list[Axes]:
    # On a source the field is infinite, and stored as NaN: it gets the top of the scale.
    on_source = np.isnan(values)
    level_db = scale.level_db(np.where(on_source, np.nan_to_num(values).max(), values))
    levels = LevelMap(field, level_db.reshape(field.shape), wording.level_label(scale.label))
    _heading(
        sheet, chosen, title, where(field), "cut off on the sources" if on_source.any() else ""
    )
    if field.names:
        return add_views(sheet, levels, levels.limits_db(choices.range_db), _ROOM_IN)
    text = wording.level_text(level_db.item(), levels.label)
    sheet.line("The point lies on a source." if on_source.any() else text, 10)
    return []


def _add_directivity(sheet: Sheet, chosen: Selection, choices: Choices, power_w: Real) -> None:
    """Each band and frame counts by the power that it radiates."""
    radiated = chosen.total(_stored(chosen.result, "directivity"), weights=power_w)
    index = LevelScale("1", 1.0, "directivity index (dB)")
    level_db = index.level_db(radiated / (chosen.total(power_w) or 1.0))
    levels = LevelMap(_space(chosen.result, "directivity", {}), level_db, index.label)
    top_db = max(level_db.max(), _LEAST_TOP_INDEX_DB)
    _heading(sheet, chosen, "Directivity")
    add_views(sheet, levels, (top_db - (choices.range_db or PLANE_RANGE_DB), top_db), _ROOM_IN)


def _draw_arrows(axes: Axes, field: Space, directions: Sequence[Real]) -> None:
    """The part of the intensity's direction that lies in the plane."""
    centres = [field.axes[name] for name in field.names]
    step = max(map(np.ptp, centres)) / _ARROWS_PER_SIDE
    across, upward = (group_starts(len(each), float(np.ptp(each) / step) + 1) for each in centres)
    right, up = (each.reshape(field.shape)[np.ix_(across, upward)].T for each in directions)
    style: Style = {
        "color": "white",
        "edgecolor": INK,
        "linewidth": 0.3,
        "width": 0.004,
        "pivot": "middle",
    }
    places = centres[0][across], centres[1][upward]
    axes.quiver(*places, right, up, angles="xy", scale_units="xy", scale=1.1 / step, **style)
