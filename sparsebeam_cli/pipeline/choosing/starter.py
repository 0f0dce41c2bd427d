"""The config that `init` prints: the user's keys, and the choices with their reasons."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from sparsebeam_cli.config.document import Document, read_document
from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.loading import load_config
from sparsebeam_cli.config.medium import build_medium
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.config.validation import validate
from sparsebeam_cli.physics.array_shape import array_shape
from sparsebeam_cli.pipeline.choosing import grids, sound
from sparsebeam_cli.pipeline.choosing.choices import Choice, Choices, choose
from sparsebeam_cli.pipeline.gathering import InputRef, spooled

_DEFAULTS: dict[str, dict[str, Any]] = {
    "input": {"exclude_channels": []},
    "array": {"reference": "centroid"},
    "medium": {"fluid": "air"},
}
# As comments, so that none of them outlasts a key that is set later.
_HINTS = {
    "input": {
        "calibration": "1.0  # Pa per stored unit: a number, a list or a file",
    },
    "array": {},
    "medium": {"temperature_c": "20  # or sound_speed_m_s; under water, set fluid: water"},
    "grid": {},
    "spectrum": {"frame_s": "0.25  # one map for each frame of time"},
}


def starter_config(given: InputRef | None, source: Path | None, overrides: Iterable[str]) -> str:
    overrides = list(overrides)
    config, choices = load_config(source, overrides).config, {}
    if config.leaves_choices:
        if given is not None:
            with spooled(given) as given:
                choices = choose(given, config)
        choices = choices or _without_a_recording(config)
    document = read_document(source, overrides)
    own = validate(Config, document).model_dump(mode="json", exclude_unset=True, exclude_none=True)
    _locate_files(own, document)
    lines = ["# A sparsebeam config. Paths are relative to this file."]
    for section in dict.fromkeys([*_HINTS, *choices, *own]):
        choice = choices.get(section, Choice({}, ""))
        keys = _DEFAULTS.get(section, {}) | own.get(section, {}) | choice.keys
        lines += [f"# {choice.reason}"] * bool(choice.reason)
        lines += [f"{section}:", *(f"  {line}" for line in _yaml_lines(keys))]
        hints = _HINTS.get(section, {}).items()
        lines += [f"  # {key}: {hint}" for key, hint in hints if key not in keys]
    return "\n".join(lines) + "\n"


def _without_a_recording(config: Config) -> Choices:
    """What the geometry alone suggests."""
    asked, choices = config.grid or GridSection(), {}
    if not config.array.positions:
        span = {"start": -0.5, "stop": 0.5, "step": 0.02}
        reason = "EDIT: x, y, z in metres, a row for each channel"
        choices["array"] = Choice({"positions": "mics.csv"}, reason)
        keys: dict[str, Any] = {"x_m": span, "y_m": dict(span), "z_m": 1.0}
        lower_hz, upper_hz = 500.0, 4000.0
    else:
        mics_m = np.array(config.array.positions)
        shape, medium = array_shape(mics_m), build_medium(config.medium, mics_m)
        # Up to half a wavelength between neighbours, which suits any sound.
        upper_hz = medium.sound_speed_m_s / (2 * shape.spacing_m or 1)
        lower_hz = sound.usable_hz(shape, medium.sound_speed_m_s)[0] if shape.spacing_m else 0
        front = grids.front_of(shape, mics_m, medium, asked)
        kind = "broadside" if shape.dimensions == 1 else "directions"
        keys = grids.direction_keys([], shape, front, np.radians(3), kind)
    if config.grid is None:
        reason = (
            "EDIT: where the sources may be; or delete it, and it is chosen from each recording"
        )
        choices["grid"] = Choice(keys, reason)
    if not (config.spectrum.range_hz or config.spectrum.frequencies_hz):
        keys = {"range_hz": [float(f"{each:.2g}") for each in (lower_hz, upper_hz)]}
        keys |= {} if config.spectrum.bands else {"bands": "total"}
        choices["spectrum"] = Choice(keys, "EDIT: where the sound is")
    return choices


def _locate_files(own: dict[str, Any], document: Document) -> None:
    """The config may be saved anywhere."""
    calibration = own.get("input", {}).get("calibration")
    for section, key in (
        (own.get("array"), "positions"),
        (own.get("grid"), "file"),
        (own.get("input"), "background"),
        (own.get("input"), "calibration"),
        (calibration, "recording"),
    ):
        if not isinstance(section, dict):
            continue
        value = section.get(key)
        if isinstance(value, str):
            section[key] = str(document.locate(value))
        elif key == "recording" and value:
            section[key] = [str(document.locate(name)) for name in value]


def _yaml_lines(keys: dict[str, Any]) -> list[str]:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.representer.sort_base_mapping_type_on_output = 2**20, False
    yaml.representer.ignore_aliases = lambda value: True
    # A last, nested entry keeps the section itself from being written on one line.
    yaml.dump(keys | {"": []}, text)
    return text.getvalue().splitlines()[:-1]
