"""From a config file to a config that needs no other small file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from sparsebeam_cli.config.document import ConfigSource, Document, read_document
from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.config.sections import Array, Calibrator, Input
from sparsebeam_cli.config.validation import validate
from sparsebeam_cli.io.tables.calibration import read_calibration
from sparsebeam_cli.io.tables.geometry import read_points, read_positions

Placed = TypeVar("Placed", bound=GridSection)


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    files: tuple[Path, ...] = ()  # all that it came from or names


def load_config(source: ConfigSource, overrides: Iterable[str] = ()) -> LoadedConfig:
    """Geometry, calibration and point files are replaced by their numbers."""
    document = read_document(source, overrides)
    config = validate(Config, document)
    config = config.model_copy(
        update={
            "input": _with_files_read(config.input, document),
            "array": with_positions_read(config.array, document),
            "grid": config.grid and with_points_read(config.grid, document),
        }
    )
    return LoadedConfig(config, tuple(document.files))


def with_positions_read(array: Array, document: Document) -> Array:
    if isinstance(array.positions, str):
        positions = read_positions(document.locate(array.positions)).tolist()
    else:
        positions = array.positions and [[*row, 0.0][:3] for row in array.positions]
    return array.model_copy(update={"positions": positions})


def with_points_read(grid: Placed, document: Document) -> Placed:
    keys: dict[str, Any] = {"kind": grid.resolved_kind}
    if grid.file is not None:
        points_m, faces = read_points(document.locate(grid.file))
        keys |= {"file": None, "points_m": points_m.tolist(), "faces": faces}
    return grid.model_copy(update=keys)


def _with_files_read(section: Input, document: Document) -> Input:
    calibration = section.calibration
    if isinstance(calibration, str):
        calibration = read_calibration(document.locate(calibration)).tolist()
    elif isinstance(calibration, Calibrator):
        names = calibration.recording
        names = [names] if isinstance(names, str) else names
        paths = [str(document.locate(name)) for name in names]
        calibration = calibration.model_copy(update={"recording": paths})
    background = section.background and str(document.locate(section.background))
    return section.model_copy(update={"calibration": calibration, "background": background})
