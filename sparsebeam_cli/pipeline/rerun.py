"""Repeat a run from its result's own record, and compare the two."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from sparsebeam_cli.config.loading import LoadedConfig, load_config
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.results import Provenance, open_result, read_sources
from sparsebeam_cli.pipeline.gathering import InputRef, file_input, gather_one

# Of each map's peak. Other BLAS kernels round differently, and iterative methods stop elsewhere.
TOLERANCE = 1e-3


def recorded_input(record: Provenance, moved: Sequence[Path]) -> InputRef:
    if moved:
        return gather_one(moved)
    paths = [Path(path) for path in record.input_paths]
    if record.input_paths[0] in ("-", ""):
        raise InputError("This run read a pipe or an array; name its recording with --input.")
    if missing := next((path for path in paths if not path.exists()), None):
        raise InputError(f"The input {missing} is no longer there; name it with --input.")
    return file_input(*paths)


def recorded_config(record: Provenance, background: Path | None) -> LoadedConfig:
    config = record.config
    if background is not None:
        config = config | {"input": config["input"] | {"background": str(background)}}
    loaded = load_config(config)
    if name := loaded.config.input.background:
        if not Path(name).is_file():
            raise InputError(f"The background {name} is not there; name it with --background.")
        refuse_if_changed(file_input(Path(name)), [record.background_sha256])
    return loaded


def refuse_if_changed(given: InputRef, recorded_sha256: list[str]) -> None:
    for path in given.paths:
        if not path.is_file():
            raise InputError(f"There is no file {path}; check the path.")
    if given.sha256 != recorded_sha256:
        raise InputError(
            f"{given.name} is not the file that this result was made from (its SHA-256 differs); "
            "name the original with --input, or start a new run with `sparsebeam localize`."
        )


@dataclass(frozen=True)
class Difference:
    of_peak: float  # the largest difference in any map, over that map's peak
    same_sources: bool

    @property
    def agrees(self) -> bool:
        return self.of_peak <= TOLERANCE and self.same_sources

    def __str__(self) -> str:
        if self.of_peak == 0 and self.same_sources:
            return "identical"
        verdict = "agrees" if self.agrees else "DIFFERS"
        sources = "the same sources" if self.same_sources else "other sources"
        return f"{verdict}: maps within {self.of_peak:.1e} of their peak, and {sources}"


def difference(original: Path, repeated: Path) -> Difference:
    with open_result(original) as one, open_result(repeated) as other:
        sources, again = read_sources(one), read_sources(other)
        same_sources = len(sources) == len(again) and bool(
            np.allclose(sources["level_db"], again["level_db"], rtol=0, atol=0.1)
        )
        return Difference(_map_difference(one["power"], other["power"]), same_sources)


def _map_difference(one: h5py.Dataset, other: h5py.Dataset) -> float:
    if one.shape != other.shape:
        return np.inf
    worst = 0.0
    for frame in range(len(one)):
        maps, again = (each[frame].reshape(one.shape[1], -1) for each in (one, other))
        peaks = np.maximum(maps, again).max(axis=1).clip(min=np.finfo(float).tiny)
        worst = np.maximum(worst, (abs(maps - again).max(axis=1) / peaks).max())
    return float(worst)
