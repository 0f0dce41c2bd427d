"""What the reconstructed sources radiate: field, directivity and sound power."""

import numpy as np
from matplotlib.axes import Axes

from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.io.results import LevelScale, Result
from sparsebeam_cli.views import wording
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.map_panels import add_views, where
from sparsebeam_cli.views.maps import LevelMap
from sparsebeam_cli.views.selection import Selection
from sparsebeam_cli.views.series import add_series
from sparsebeam_cli.views.sheet import INK, WIDTH_IN, Sheet, Style
from sparsebeam_cli.views.space import LENGTHS, Space, group_starts, regular_space

_ARROWS_PER_SIDE = 18


def has_holography(result: Result) -> bool:
    return "holography/sound_power" in result.datasets


def add_holography(sheet: Sheet, chosen: Selection, choices: Choices) -> None:
    result = chosen.result
    stored = {path.removeprefix("holography/"): each for path, each in result.datasets.items()}
    decibel = result.scale.label.split()[0]  # with its weighting
    over = wording.band_text(result, chosen.bands), wording.time_text(result, chosen.frames)

    def add_levels(title: str, space: Space, values: Real, scale: LevelScale) -> list[Axes]:
        level_db = scale.level_db(values).reshape(space.shape)
        levels = LevelMap(space, level_db, wording.level_label(scale.label))
        sheet.heading(title, wording.joined(*over, where(space)))
        return add_views(sheet, levels, levels.limits_db(choices.range_db), (WIDTH_IN, 3.2))

    def space_along(quantity: str, section: dict[str, object]) -> Space:
        axes = {dim.partition("_")[2]: stored[dim].values[()] for dim in stored[quantity].dims}
        return regular_space(axes, section)

    power_w = stored["sound_power"].values[()]
    watts = LevelScale("W", 1e-12, f"{decibel} re 1 pW")
    add_series(sheet, chosen, choices, "Sound power", {"all sources": power_w}, watts)
    if "pressure_squared" in stored:
        field = space_along("pressure_squared", result.provenance.config["holography"])
        pressure = chosen.total(stored["pressure_squared"].values)
        add_levels("Sound pressure in the field", field, pressure, result.scale)
        flow = {name: chosen.total(stored[f"intensity_{name[0]}"].values) for name in LENGTHS}
        size = np.linalg.norm([*flow.values()], axis=0)
        scale = LevelScale("W/m^2", 1e-12, f"{decibel} re 1 pW/m²")
        row = add_levels("Active intensity", field, size, scale)
        if len(field.names) == 2:
            _draw_arrows(
                row[0], field, [flow[name] / np.where(size, size, 1) for name in field.names]
            )
    if "directivity" in stored:
        # Each band and frame counts by the power that it radiates.
        radiated = chosen.total(stored["directivity"].values, weights=power_w)
        factor = radiated / (chosen.total(power_w) or 1.0)
        index = LevelScale("1", 1.0, "directivity index (dB)")
        add_levels("Directivity", space_along("directivity", {}), factor, index)


def _draw_arrows(axes: Axes, field: Space, directions: list[Real]) -> None:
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
