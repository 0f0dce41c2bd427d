"""Where the sources to listen to are, at each time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsebeam_cli.datatypes import Grid, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.pipeline.job import Job
from sparsebeam_cli.pipeline.run import Run
from sparsebeam_cli.sources.tracking import rows_to_confirm

_SAME = 0.9  # the mean overlap of two wavefronts from which a place is taken to mean a source
_INSEPARABLE = 0.99  # parting two such rows costs 20 dB of SNR, and they would share one sound


@dataclass(frozen=True, eq=False)
class Voice:
    name: str
    time_s: Real  # (T,), at which its place is known; a single one if it stands throughout
    points: Real  # (T, 3), as `Grid.points`

    def at(self, time_s: float) -> Real:
        return np.array([np.interp(time_s, self.time_s, each) for each in self.points.T])

    def is_heard(self, start_s: float, stop_s: float) -> bool:
        return len(self.time_s) == 1 or (self.time_s[0] < stop_s and start_s < self.time_s[-1])


def found_voices(run: Run) -> list[Voice]:
    """The sources of a run with one band, or its confirmed tracks, by their `id`."""
    grid, reference_m, n_frames = run.job.grid, run.job.model.reference_m, 0
    ways: dict[int, list[tuple[float, ...]]] = defaultdict(list)
    names: dict[int, str] = {}
    for frame in run.frames(store=lambda piece: None):
        n_frames += 1
        for row in frame.sources:
            point = grid.points_at({name: row[name] for name in grid.coordinates})
            if not grid.plane_waves and np.isfinite(row["distance_m"]):
                sight = point - reference_m
                point = reference_m + sight * row["distance_m"] / np.linalg.norm(sight)
            ways[row["id"]].append((frame.time_s, *point))
            place = ", ".join(f"{name} {row[name]:.4g}" for name in _free_axes(grid))
            names.setdefault(row["id"], f"id {row['id']}, first at {place}")
    needed = min(rows_to_confirm(run.config.spectrum.frame_s or 1), n_frames)
    kept = {key: np.array(way) for key, way in sorted(ways.items()) if len(way) >= needed}
    voices: list[Voice] = []
    for voice in (Voice(names[key], way[:, 0], way[:, 1:]) for key, way in kept.items()):
        if n_frames > 1 or all(_overlap(voice, each, run.job) < _INSEPARABLE for each in voices):
            voices.append(voice)
    return voices


def placed_voice(place: str, grid: Grid) -> Voice:
    """`place` holds the grid's coordinates; those that the grid fixes may be left out."""
    try:
        values = [float(each) for each in place.split(",")]
    except ValueError:
        values = []
    names = list(grid.coordinates) if len(values) == len(grid.coordinates) else _free_axes(grid)
    if len(values) != len(names) or not np.isfinite(values).all():
        raise InputError(
            f"--at {place!r} is no place on this grid; give numbers for {','.join(names)}."
        )
    given = dict(zip(names, values, strict=True))
    point = grid.points_at(
        {n: np.array([given.get(n, at[0])]) for n, at in grid.coordinates.items()}
    )
    return Voice(
        ", ".join(f"{name} {value:g}" for name, value in given.items()), np.zeros(1), point
    )


def others(placed: Sequence[Voice], found: Sequence[Voice], job: Job) -> list[Voice]:
    """Those `found` that no place stands for, which the filter must keep out."""
    left = list(found)
    for voice in placed:
        overlaps = [_overlap(voice, other, job) for other in left]
        if max(overlaps, default=0) > _SAME:
            del left[int(np.argmax(overlaps))]
    return left


def _overlap(standing: Voice, other: Voice, job: Job) -> float:
    """Of their wavefronts, squared: the mean over the band, and the median over time."""
    frequency_hz = job.measurement.plan.frequency_hz
    points = np.r_[standing.points, other.points[:: -(-len(other.points) // 32)]]
    columns = job.model.at(points).transfer(frequency_hz[:: -(-len(frequency_hz) // 16)])
    columns = columns / np.linalg.norm(columns, axis=1, keepdims=True)
    overlap = abs(np.sum(columns[..., :1].conj() * columns[..., 1:], axis=1)) ** 2
    return float(np.median(overlap.mean(axis=0)))


def _free_axes(grid: Grid) -> list[str]:
    return [name for name, values in grid.coordinates.items() if np.ptp(values)]
