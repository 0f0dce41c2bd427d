"""The truth that `simulate` writes beside its output, as JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.atomic import replacing
from sparsebeam_cli.io.tables.text import read_text

_KIND = "sparsebeam truth"


@dataclass(frozen=True)
class TrueSource:
    """Powers are those realised at the reference, in Pa^2: one for each of the truth's bins."""

    coordinates: dict[str, list[float]]  # of its K points
    power: list[float]  # of the points' summed field
    point_power: list[list[float]]  # (F, K)
    # A recording has one power for all of it, which is spread evenly over these:
    band_hz: list[float] | None = None  # a tone's has no width
    active_s: list[float] | None = None


@dataclass(frozen=True)
class Truth:
    sources: list[TrueSource]
    frequency_hz: list[float] | None  # None for a recording
    noise_power: list[float]  # in each channel
    reference_m: list[float]
    full_scale_pa: float = 1.0  # the recording's `input.calibration`
    duration_s: float | None = None  # of the recording


def truth_path(simulated: Path) -> Path:
    return simulated.with_name(f"{simulated.name}.truth.json")


def write_truth(path: Path, truth: Truth) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps({"kind": _KIND, **asdict(truth)}) + "\n")


def read_truth(path: Path) -> Truth:
    try:
        content = json.loads(read_text(path))
        if content.pop("kind") == _KIND:
            sources = [TrueSource(**each) for each in content.pop("sources")]
            return Truth(sources, **content)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{path} is not a truth file; `sparsebeam simulate` writes one.")


def is_truth(path: Path) -> bool:
    try:
        read_truth(path)
    except InputError:
        return False
    return True
