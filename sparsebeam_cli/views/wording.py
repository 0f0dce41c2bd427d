"""Names, units and numbers as a reader sees them."""

import math
from collections.abc import Mapping
from pathlib import PurePath

from sparsebeam_cli.io.results import Result
from sparsebeam_cli.views.tables import printable

_UNITS = {"m": "m", "deg": "°", "s": "s", "hz": "Hz", "db": "dB"}
_NAMES = {"angle": "angle from broadside"}


def name_and_unit(column: str) -> tuple[str, str]:
    """("x error", "m") for x_error_m."""
    name, _, suffix = column.rpartition("_")
    if suffix not in _UNITS:
        return column.replace("_", " "), ""
    return name.replace("_", " "), _UNITS[suffix]


def axis_label(column: str) -> str:
    name, unit = name_and_unit(column)
    return f"{_NAMES.get(name, name)} ({unit})"


def level_label(label: str) -> str:
    return label.replace("uPa", "µPa")


def number(value: float, form: str = ".1f") -> str:
    return f"{value:z{form}}".replace("-", "\N{MINUS SIGN}")


def level_text(level_db: float, label: str = "dB") -> str:
    return f"{number(level_db)} {label}" if level_db > -math.inf else "below the floor"


def place_text(coordinates: Mapping[str, float]) -> str:
    parts = ((*name_and_unit(column), value) for column, value in coordinates.items())
    return ", ".join(
        f"{name} = {number(value, 'g')} {unit}".replace(" °", "°") for name, unit, value in parts
    )


def length_text(value: float, column: str) -> str:
    """In the unit of that column."""
    if column.endswith("_deg"):
        return f"{value:g}°"
    return f"{100 * value:g} cm" if value < 1 else f"{value:g} m"


def floor_text(floor_db: float, n_bands: int) -> str:
    if math.isnan(floor_db):
        return ""
    return f"{'floor' if n_bands == 1 else 'floors together'} {level_text(floor_db)}"


def frequency_text(frequency_hz: float) -> str:
    return f"{frequency_hz / 1000:.5g} kHz" if frequency_hz >= 1000 else f"{frequency_hz:.5g} Hz"


def band_text(result: Result, bands: slice) -> str:
    """Such as "2 kHz third-octave band" or "1 kHz to 4 kHz, sum of 7 third-octave bands"."""
    if "order" in result.datasets:
        return span_text(result, bands)
    centres_hz = result.frequency_hz[bands]
    kind = result.provenance.config.get("spectrum", {}).get("bands")
    if kind == "total" and result.band_edges_hz is not None:
        edges_hz = result.band_edges_hz[0]
        digits = 3 if edges_hz[1] > 1.1 * edges_hz[0] else 5
        return " to ".join(frequency_text(float(f"{edge:.{digits}g}")) for edge in edges_hz)
    if len(centres_hz) == 1:
        return frequency_text(centres_hz[0]) + (f" {kind} band" if kind else "")
    what = f"{kind} bands" if kind else "frequencies"
    return f"{span_text(result, bands)}, sum of {len(centres_hz)} {what}"


def span_text(result: Result, bands: slice) -> str:
    if "order" in result.datasets:
        ends = dict.fromkeys(result.datasets["order"].values[bands][[0, -1]].tolist())
        return f"order{'s' * (len(ends) > 1)} " + " to ".join(f"{each:g}" for each in ends)
    ends_hz = dict.fromkeys(result.frequency_hz[bands][[0, -1]].tolist())
    return " to ".join(map(frequency_text, ends_hz))


def time_text(result: Result, frames: slice) -> str:
    """Nothing, where the recording was not cut into frames."""
    times_s = result.time_s[frames]
    if len(result.time_s) == 1:
        return ""
    if len(times_s) == 1:
        return f"frame at {times_s[0]:.7g} s"
    return f"{times_s[0]:.7g} s to {times_s[-1]:.7g} s, mean of {len(times_s)} frames"


def input_name(path: str) -> str:
    return printable({"": "Array of samples", "-": "Standard input"}.get(path, PurePath(path).name))


def recording_name(result: Result) -> str:
    first, *others = result.provenance.input_paths or [""]
    return input_name(first) + (f" and {len(others)} more files" if others else "")


def shortened(text: str, most: int) -> str:
    """Users' text on one line. It keeps both ends, since names often differ in the last part."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def joined(*parts: str) -> str:
    return "  ·  ".join(filter(None, parts))
