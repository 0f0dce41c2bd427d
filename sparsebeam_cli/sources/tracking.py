"""Which source of this frame is which source of the frames before."""

from dataclasses import dataclass

import numpy as np

from sparsebeam_cli.datatypes import Grid, Real, Source

_MEMORY_S = 5.0  # a pause in speech, or in a machine's cycle, ends no identity
_MEMORY_FRAMES = 4
_MOST_TRACKS = 256
_REACH_DEG = 30.0
_REACH_OF_GRID = 0.15  # as a share of the grid's diagonal
_NEW_VELOCITY_SHARE = 0.5


@dataclass
class _Track:
    identity: int
    point: Real  # a position, or a unit vector, which knows no seam at 360/0 degrees
    velocity: Real  # of `point`, per second
    time_s: float
    frame: int


class Tracker:
    """Matches each source to the nearest place where a known one is, or was heading."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        diagonal = float(np.linalg.norm(np.ptp(grid.points, axis=0)))
        self._reach = np.radians(_REACH_DEG) if grid.plane_waves else _REACH_OF_GRID * diagonal
        self._tracks: list[_Track] = []
        self._identities = 0
        self._frame = 0

    def identify(self, time_s: float, sources: list[Source]) -> list[int]:
        """An identity for each source, counted from 0. Frames must come in order of time."""
        self._frame += 1
        self._tracks = [
            track
            for track in self._tracks
            if time_s - track.time_s <= _MEMORY_S or self._frame - track.frame <= _MEMORY_FRAMES
        ]
        if not sources:
            return []
        points = self._grid.points_at(
            {n: np.array([s.coordinates[n] for s in sources]) for n in self._grid.coordinates}
        )
        matches = self._match(time_s, points)
        identities = []
        for row, point in enumerate(points):
            if row in matches:
                self._advance(track := matches[row], point, time_s)
            else:
                self._tracks.append(track := _Track(self._identities, point, 0 * point, time_s, 0))
                self._identities += 1
            track.frame = self._frame
            identities.append(track.identity)
        self._tracks = sorted(self._tracks, key=lambda track: track.frame)[-_MOST_TRACKS:]
        return identities

    def _match(self, time_s: float, points: Real) -> dict[int, _Track]:
        if not self._tracks:
            return {}
        last = np.array([track.point for track in self._tracks])
        travel = np.array([track.velocity * (time_s - track.time_s) for track in self._tracks])
        missed = np.array([self._frame - track.frame - 1 for track in self._tracks])
        # A source that paused may have stopped anywhere on its way; one that did not, went on.
        shares = np.where(missed > 0, np.linspace(0, 1, 5)[:, None], 1)
        expected = last + shares[..., None] * travel
        if self._grid.plane_waves:
            expected /= np.linalg.norm(expected, axis=-1, keepdims=True).clip(min=1e-12)
        distance = np.linalg.norm(points[:, None, None] - expected, axis=-1).min(axis=1)
        within_reach = distance <= self._reach + 1e-12
        # Of two that are about as near, the source that was heard last is the likelier.
        cost = distance + self._reach / 4 * (missed > 0)
        matches: dict[int, _Track] = {}
        taken = set()
        for row, column in sorted(np.argwhere(within_reach).tolist(), key=lambda at: cost[*at]):
            if row not in matches and column not in taken:
                matches[row] = self._tracks[column]
                taken.add(column)
        return matches

    @staticmethod
    def _advance(track: _Track, point: Real, time_s: float) -> None:
        if time_s > track.time_s:
            velocity = (point - track.point) / (time_s - track.time_s)
            track.velocity += _NEW_VELOCITY_SHARE * (velocity - track.velocity)
        track.point, track.time_s = point, time_s
