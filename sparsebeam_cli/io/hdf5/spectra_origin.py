"""What `sparsebeam csm` has already done to a recording, kept in the spectra file.

With it, the recording's config serves its spectra too, and nothing is applied twice.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import h5py

from sparsebeam_cli.io.results import file_kind, open_unlocked
from sparsebeam_cli.io.sources import OpenQuestion


@dataclass(frozen=True)
class SpectraOrigin:
    n_channels: int  # of the recording
    channels: list[int]  # those in the file
    calibration: list[float]  # of those in the file
    conjugate: bool
    start_s: float
    duration_s: float | None
    sound_speed_m_s: float | None
    mach: list[float] | None
    warnings: list[str]
    flow_questions: list[OpenQuestion] = field(default_factory=list)
    repairs: list[dict[str, Any]] | None = None  # that the recording showed; not yet made


def write_origin(file: h5py.File, origin: SpectraOrigin) -> None:
    file.create_dataset("origin", data=json.dumps(asdict(origin))).attrs["units"] = "1"


def read_origin(path: Path) -> SpectraOrigin | None:
    if file_kind(path) != "spectra":
        return None
    with open_unlocked(path) as file:
        return SpectraOrigin(**json.loads(file["origin"][()])) if "origin" in file else None
