"""Which source of this frame is which source of the frames before.

Each track has two Kalman filters, one for standing and one for moving at a steady speed, mixed by
the second-order generalised pseudo-Bayes rule (GPB2). Rows go to tracks by global nearest
neighbour. Places are unit vectors, which know no seam and no pole, or positions in units of the
grid's size; so all lengths below are radians, or the like.
"""

from dataclasses import dataclass, fields

import numpy as np

from sparsebeam_cli.datatypes import Grid, Index, Real, Source
from sparsebeam_cli.sources.rows import detail_columns

_DIAGONAL = np.pi  # a grid of positions counts as half a circle of directions
# Typical of people in a room; checked on the talkers of `python -m benchmarks.tracks`.
_SCATTER = np.radians(2.5)  # of a row from frame to frame, beyond its stated error
# Floor and ceiling lift a row by this many of its errors, in frames without an onset.
_LIFT_ERRORS, _MOST_LIFT_DEG = 5.0, 10.0
_TAILS = 4  # degrees of freedom of Student's t: an echo can throw a row far off
_SWAY = np.radians(1.0) ** 2  # variance that a standing source gains in a second
_SPEED = np.radians(30.0)  # rms, per second, of a source that has just appeared or set off
_TURNING = np.radians(12.0) ** 2  # variance that a moving source's velocity gains in a second
_STEADY_S = 20.0  # how long a source keeps standing, or moving
_BIRTHS = 0.1  # density of new sources, against that of a track which is always heard
_SWING_DB = 6.0  # of speech, from one frame to the next
TAIL = 0.03  # of a row's power: what blocks of half a frame carry into the next one
_SPILL = 0.005  # likewise, for the usual blocks of a thirtieth of a frame or less
_MEMORY_S = (5.0, 60.0)  # the pause that ends a tentative and a confirmed track
_MEMORY_FRAMES = 4
_MOST_TRACKS = 256
_CONFIRMING_S = 0.6  # longer than an impact and its echoes

_PLACE, _VELOCITY = np.diag([1.0, 1, 1, 0, 0, 0]), np.diag([0.0, 0, 0, 1, 1, 1])
_TRAVEL = np.eye(6, k=3)


def rows_to_confirm(frame_s: float) -> int:
    """In how many frames a source must have been heard for its track to be listed."""
    return max(2, int(np.ceil(_CONFIRMING_S / frame_s - 1e-6)))


@dataclass
class _Tracks:
    """K tracks as they were last heard. The second axis is standing, moving."""

    identity: Index  # (K,)
    time_s: Real  # (K,)
    n_rows: Real  # (K,)
    power: Real  # (K,)
    weight: Real  # (K, 2)
    state: Real  # (K, 2, 6), place and velocity
    covariance: Real  # (K, 2, 6, 6)

    def select(self, chosen: Index) -> "_Tracks":
        return _Tracks(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def joined(self, other: "_Tracks") -> "_Tracks":
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self))
        return _Tracks(*map(np.concatenate, pairs))


class Tracker:
    def __init__(self, grid: Grid, frame_s: float) -> None:
        self._grid, self._frame_s = grid, frame_s
        diagonal = 0 if grid.plane_waves else np.linalg.norm(np.ptp(grid.points, axis=0))
        self._scale = _DIAGONAL / diagonal if diagonal else 1.0
        columns = detail_columns(grid)
        self._axes = [name for name in grid.coordinates if name.replace("_", "_error_") in columns]
        self._n_identities = 0
        self._tracks = self._born(0, np.zeros((0, 3)), np.zeros((0, 3, 3)), np.zeros(0))

    def identify(self, time_s: float, sources: list[Source]) -> list[int]:
        """An identity for each source, counted from 0, or -1 for the spill of the frame before.

        Frames must come in order of time.
        """
        if not sources:
            return []
        tracks = self._remembered(time_s)
        places, noise = self._measured(sources)
        weight, state, covariance = _predicted(tracks, time_s)
        # Axes: row, track, model then, model now.
        miss = places[:, None, None, None] - state[..., :3]
        spread = covariance[..., :3, :3] + noise[:, None, None, None]
        inverse = np.linalg.inv(spread)
        distance = np.vecdot(miss, (inverse @ miss[..., None])[..., 0])
        n_axes = len(self._axes)
        volume = np.sqrt(2 * np.pi * np.linalg.eigvalsh(spread)[..., 3 - n_axes :]).prod(axis=-1)
        density = weight * (1 + distance / _TAILS) ** (-(_TAILS + n_axes) / 2) / volume
        # A track that has been heard often is likelier to be heard than one that was an echo.
        heard = tracks.n_rows / (tracks.n_rows + rows_to_confirm(self._frame_s))
        odds = density.sum(axis=(2, 3)) * heard / _BIRTHS
        power = np.array([row.power for row in sources])
        just_heard = time_s - tracks.time_s < 1.5 * self._frame_s
        is_tail = just_heard & (power[:, None] < TAIL * tracks.power)
        is_spill = (is_tail & (odds > 1) & (power[:, None] < _SPILL * tracks.power)).any(axis=1)
        odds[is_spill] = 0
        # The level chooses between rows that the place allows, and never rules one out.
        change_db = 10 * np.log10((power[:, None] + 1e-300) / (tracks.power + 1e-300))
        rows, matched = _assigned(1 + (odds * ~is_tail - 1) / (1 + (change_db / _SWING_DB) ** 2))

        gain = np.matmul(covariance[matched][..., :3], inverse[rows, matched])
        state = state[matched] + (gain @ miss[rows, matched][..., None])[..., 0]
        covariance = covariance[matched] - gain @ covariance[matched][..., :3, :]
        merged = _merged(density[rows, matched], state, covariance)
        tracks.weight[matched], tracks.state[matched], tracks.covariance[matched] = merged
        tracks.time_s[matched], tracks.power[matched] = time_s, power[rows]
        tracks.n_rows[matched] += 1

        identities = np.full(len(sources), -1)
        # What rings on into a pause has its source's id, but tells nothing of where that is now.
        is_tail[:, matched] = False
        for row in np.flatnonzero((odds * is_tail > 1).any(axis=1)):
            identities[row] = tracks.identity[(odds * is_tail)[row].argmax()]
        identities[rows] = tracks.identity[matched]
        new = (identities < 0) & ~is_spill
        born = self._born(time_s, places[new], noise[new], power[new])
        identities[new] = born.identity
        self._tracks = tracks.joined(born)
        return identities.tolist()

    def _remembered(self, time_s: float) -> _Tracks:
        tracks = self._tracks
        confirmed = tracks.n_rows >= rows_to_confirm(self._frame_s)
        memory_s = np.maximum(np.take(_MEMORY_S, confirmed), _MEMORY_FRAMES * self._frame_s)
        kept = time_s - tracks.time_s <= memory_s
        # Two tracks that stand in one place would take its rows in turn: the less heard one ends,
        # unless both were heard at once.
        place, stands = tracks.state[:, 0, :3], kept & (tracks.weight[:, 0] > 0.5)
        twins = np.linalg.norm(place[:, None] - place, axis=-1) < 2 * _SCATTER
        twins &= (tracks.n_rows[:, None] < tracks.n_rows) & (
            tracks.time_s[:, None] != tracks.time_s
        )
        kept &= ~(stands & (twins & stands).any(axis=1))
        chosen = np.flatnonzero(kept)
        return tracks.select(chosen[np.argsort(-tracks.time_s[chosen], stable=True)[:_MOST_TRACKS]])

    def _measured(self, sources: list[Source]) -> tuple[Real, Real]:
        """The rows' places, (R, 3), and their covariances, from their errors and extents."""
        grid, step = self._grid, 1e-4
        at = {
            name: np.array([row.coordinates[name] for row in sources]) for name in grid.coordinates
        }
        places = grid.points_at(at) * self._scale
        noise = np.tile(_SCATTER**2 * np.eye(3), (len(sources), 1, 1))
        for name in self._axes:
            slope = (grid.points_at(at | {name: at[name] + step}) * self._scale - places) / step
            error, extent = np.nan_to_num(
                [
                    [row.details.get(name.replace("_", what), 0) for row in sources]
                    for what in ("_error_", "_extent_")
                ],
                posinf=1e6,
            )
            if name == "elevation_deg":
                error = np.hypot(error, np.minimum(_LIFT_ERRORS * error, _MOST_LIFT_DEG))
            shift = slope * np.sqrt(error**2 + extent**2 / 12)[:, None]
            shift /= np.linalg.norm(shift, axis=1, keepdims=True).clip(min=1)
            noise += shift[:, :, None] * shift[:, None]
            if grid.plane_waves:  # a wide error bends with the sphere
                bend = places * np.vecdot(shift, shift)[:, None]
                noise += bend[:, :, None] * bend[:, None]
        return places, noise

    def _born(self, time_s: float, places: Real, noise: Real, power: Real) -> _Tracks:
        count = len(places)
        state, covariance = np.zeros((count, 2, 6)), np.zeros((count, 2, 6, 6))
        state[..., :3], covariance[..., :3, :3] = places[:, None], noise[:, None]
        covariance[:, 1] += _SPEED**2 * _VELOCITY
        identity = self._n_identities + np.arange(count)
        self._n_identities += count
        times_s, weight = np.full(count, float(time_s)), np.full((count, 2), 0.5)
        return _Tracks(identity, times_s, np.ones(count), power, weight, state, covariance)


def _predicted(tracks: _Tracks, time_s: float) -> tuple[Real, Real, Real]:
    """Weight, state and covariance for each track, its model then and its model now."""
    gap_s = (time_s - tracks.time_s)[:, None, None]
    switch = (1 - np.exp(-2 * gap_s / _STEADY_S)) / 2
    weight = tracks.weight[..., None] * np.where(np.eye(2), 1 - switch, switch)
    # A source that has stopped or set off did so at any time in the gap: half way, on average.
    moved_s = (gap_s * np.array([[0, 0.5], [0.5, 1]]))[..., None, None]
    moves = np.array([0.0, 1])[:, None, None]
    step = _PLACE + moved_s * _TRAVEL + moves * _VELOCITY
    before = np.repeat(tracks.covariance[:, :, None], 2, axis=2)
    before[:, 0, 1] += _SPEED**2 * _VELOCITY
    covariance = step @ before @ step.mT + _SWAY * gap_s[..., None, None] * _PLACE
    covariance += _TURNING * (
        moved_s**3 / 3 * _PLACE
        + moves * (moved_s**2 / 2 * (_TRAVEL + _TRAVEL.T) + moved_s * _VELOCITY)
    )
    way = tracks.state[:, 1, 3:] * gap_s[:, 0]
    covariance[:, 1, 0, :3, :3] += way[:, :, None] * way[:, None] / 12
    return weight, (step @ tracks.state[:, :, None, :, None])[..., 0], covariance


def _merged(density: Real, state: Real, covariance: Real) -> tuple[Real, Real, Real]:
    """One Gaussian for each model now, with the moments of those for the models then."""
    density = density + 1e-300
    weight = density.sum(axis=1)
    shares = (density / weight[:, None])[..., None]
    mean = (shares * state).sum(axis=1)
    apart = state - mean[:, None]
    covariance = (shares[..., None] * (covariance + apart[..., None] * apart[..., None, :])).sum(1)
    return weight / weight.sum(axis=1, keepdims=True), mean, covariance


def _assigned(odds: Real) -> tuple[Index, Index]:
    """The likeliest pairs of a row and a track, from their odds against a new source."""
    rows = np.flatnonzero((odds > 1).any(axis=1))
    tracks = odds[rows].argmax(axis=1) if len(rows) else rows
    if len(set(tracks.tolist())) < len(tracks):
        from scipy.optimize import linear_sum_assignment  # slow to load, and seldom needed

        rows, tracks = linear_sum_assignment(np.log(odds.clip(min=1)), maximize=True)
    likely = odds[rows, tracks] > 1
    return rows[likely], tracks[likely]
