"""The table has a row for each source of each map. Here the rows of one place become one source."""

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.io.results import LevelScale, SourceTable
from sparsebeam_cli.views.space import Space
from sparsebeam_cli.views.spots import spot_width


def place_numbers(rows: SourceTable, space: Space, most: int | None = None) -> Index:
    """For each row, from 0; -1 beyond `most` places. Two rows of one map never share a number.

    The loudest row that is left gathers the nearest of each map within half a spot (on a curve,
    a cell or a hundredth of its length), twice that row's error and a quarter of its extent.
    """
    numbers = np.full(len(rows), -1)
    _, maps = np.unique(rows["time_s"] + 1j * rows["frequency_hz"], return_inverse=True)
    reach = _radius(space) + 2 * _size(rows, space, "error") + _size(rows, space, "extent") / 4
    left, number = np.argsort(-rows["power"], kind="stable"), 0
    while len(left) and number != most:
        offsets = [_offsets(space, name, rows[name][left]) for name in space.names]
        distance = np.linalg.norm([np.zeros(len(left)), *offsets], axis=0)
        near = np.flatnonzero(~(distance > reach[left]))
        near = near[np.argsort(distance[near], kind="stable")]
        near = near[np.unique(maps[left[near]], return_index=True)[1]]
        numbers[left[near]] = number
        left, number = np.delete(left, near), number + 1
    return numbers


def merged(rows: SourceTable, space: Space) -> SourceTable:
    """One row, at the centre of power of `rows`, with the sum of their powers."""
    rows = rows[np.argsort(-rows["power"])]
    row, shares = rows[:1].copy(), rows["power"] / rows["power"].sum()
    for name in space.names:
        row[name] += shares @ _offsets(space, name, rows[name])
    row["power"] = rows["power"].sum()
    return row


def gathered(
    rows: SourceTable, space: Space, scale: LevelScale, n_frames: int, most: int
) -> SourceTable:
    """Summed over bands and averaged over frames, as the map is; the loudest first."""
    numbers = place_numbers(rows, space, most)
    places = [merged(rows[numbers == each], space) for each in range(numbers.max(initial=-1) + 1)]
    sources = np.concatenate([rows[:0], *places])
    sources["power"] /= n_frames
    sources["level_db"] = scale.level_db(sources["power"])
    return sources[np.argsort(-sources["power"], kind="stable")]


def _radius(space: Space) -> float:
    if len(space.names) > 1:
        return spot_width(space) / 2
    return sum(float(max(np.ptp(x) / 100, x[1] - x[0])) for x in space.axes.values())


def _size(rows: SourceTable, space: Space, what: str) -> Real:
    columns = {name.replace("_", f"_{what}_") for name in space.names} & {*(rows.dtype.names or ())}
    parts = [np.zeros(len(rows)), *(rows[name] for name in sorted(columns))]
    return np.linalg.norm(np.nan_to_num(parts, posinf=0), axis=0)


def _offsets(space: Space, name: str, values: Real) -> Real:
    """From the first value; azimuths the short way round."""
    offsets = values - values[0]
    return (offsets + 180) % 360 - 180 if name == "azimuth_deg" else offsets
