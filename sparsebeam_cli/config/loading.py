"""From a config file to a config that needs no other small file."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sparsebeam_cli.config.document import ConfigSource, Document, read_document
from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.medium import resolved_medium
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.config.sections import Array, Calibrator, Input
from sparsebeam_cli.config.validation import validate
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.digests import file_sha256
from sparsebeam_cli.io.tables.calibration import read_calibration, refuse_decibels
from sparsebeam_cli.io.tables.coordinates import Points
from sparsebeam_cli.io.tables.geometry import in_metres, read_geometry, read_points, size_doubt
from sparsebeam_cli.io.tables.table import to_number
from sparsebeam_cli.limits import MAX_CHANNELS, refuse_above

Placed = TypeVar("Placed", bound=GridSection)

_FASTEST_GAS_M_S = 1000.0


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    files: tuple[Path, ...] = ()  # all that it came from or names


def load_config(source: ConfigSource, overrides: Iterable[str] = ()) -> LoadedConfig:
    """Geometry, calibration and point files are replaced by their numbers."""
    document = read_document(source, overrides)
    config = validate(Config, document)
    if geometry := _geometry(config.array, document):
        _refuse_implausible_size(geometry, config)
    config = config.model_copy(
        update={
            "input": _with_files_read(config.input, document),
            "array": _in_metres(config.array, geometry),
            "motion": config.motion and config.motion.with_file_read(document),
            "grid": config.grid and with_points_read(config.grid, document),
        }
    )
    return LoadedConfig(config, tuple(document.files))


def with_positions_read(array: Array, document: Document) -> Array:
    return _in_metres(array, _geometry(array, document))


def _geometry(array: Array, document: Document) -> Points | None:
    if isinstance(array.positions, str):
        return read_geometry(document.locate(array.positions), array.units)
    if array.positions:
        return Points(np.array([[*row, 0.0][:3] for row in array.positions]), array.units)
    if array.units:
        place = document.place_of(("array", "units"))
        raise InputError(f"{place}: array.units is the unit of array.positions; give those too.")
    return None


def _in_metres(array: Array, geometry: Points | None) -> Array:
    if geometry is None:
        return array
    read = {"positions": in_metres(geometry).tolist(), "units": geometry.unit and "m"}
    return array.model_copy(update=read)


def _refuse_implausible_size(geometry: Points, config: Config) -> None:
    name = config.array.positions
    if not isinstance(name, str):
        refuse_above(MAX_CHANNELS, len(geometry.values), "rows in array.positions", "check them")
        if config.grid is not None and geometry.unit is None:
            return  # such a list is in metres by definition, and nothing is chosen from it
        name = "array.positions"
    # Arrays for infrasound really are large, and their frequencies show it.
    highest_hz = max(config.spectrum.frequencies_hz or config.spectrum.range_hz or [0])
    speed_m_s = resolved_medium(config.medium).sound_speed_m_s
    wavelength_m = speed_m_s / highest_hz if speed_m_s and highest_hz else 0.0
    is_liquid = (speed_m_s or 0) > _FASTEST_GAS_M_S
    if doubt := size_doubt(geometry, name, "water" if is_liquid else "air", wavelength_m):
        raise InputError(doubt)


def with_points_read(grid: Placed, document: Document) -> Placed:
    keys: dict[str, Any] = {"kind": grid.resolved_kind}
    if grid.file is not None and grid.resolved_kind == "measured":
        if not (path := document.locate(grid.file)).is_file():
            raise InputError(f"There is no file {path} of transfer functions; check the path.")
        keys |= {"file": str(path), "sha256": file_sha256(path)}
        if grid.sha256 not in (None, keys["sha256"]):
            raise InputError(
                f"{path} has changed since grid.sha256 was recorded; put the original back, "
                "or start a new run without that key."
            )
    elif grid.file is not None:
        points_m, faces = read_points(document.locate(grid.file))
        keys |= {"file": None, "points_m": points_m.tolist(), "faces": faces}
    return grid.model_copy(update=keys)


def _with_files_read(section: Input, document: Document) -> Input:
    calibration = section.calibration
    if isinstance(calibration, str):
        if math.isfinite(to_number(calibration)):
            raise InputError(
                f"{document.place_of(('input', 'calibration'))}: input.calibration is the text "
                f"{calibration!r}; write the number without quotes, with a decimal point."
            )
        calibration = read_calibration(document.locate(calibration)).tolist()
    elif isinstance(calibration, list):
        refuse_decibels(calibration, "input.calibration")
    elif isinstance(calibration, Calibrator):
        names = calibration.recording
        names = [names] if isinstance(names, str) else names
        paths = [str(document.locate(name)) for name in names]
        calibration = calibration.model_copy(update={"recording": paths})
    background = section.background and str(document.locate(section.background))
    return section.model_copy(update={"calibration": calibration, "background": background})
