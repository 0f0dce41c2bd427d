"""A sparse map as spots. A place shows the sum of the spots that cover it.

The kernel's peak is 1, not its area, so a spot has the level that the table gives its source.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Mask, Real
from sparsebeam_cli.io.results import SourceTable
from sparsebeam_cli.views.space import Space, cell_edges

STEEPNESS = 6  # a source that is shared among four neighbours then loses under 0.4 dB
_PIXELS_PER_SPOT = 24
_DEPTH = 1e-10  # of the peak; the transforms' rounding lies further down


class Spots(NamedTuple):
    across: Real  # the pixels' edges
    upward: Real
    power: Real  # (X, Y)


def spot_width(space: Space) -> float:
    """Between the half-power points: a twentieth of the map, or on a coarse grid two cells."""
    side = max(np.ptp(space.span(name)) for name in space.names)
    step = min(axis[1] - axis[0] for axis in space.axes.values())
    return float(f"{np.clip(2 * step, side / 20, side / 10):.2g}")


def kernel(distance: Real, width: float) -> Real:
    return 0.5 ** ((2 * distance / width) ** STEEPNESS)


def is_extended(rows: SourceTable) -> Mask:
    extents = [rows[name] > 0 for name in rows.dtype.names or () if "_extent_" in name]
    return np.any([np.zeros(len(rows), bool), *extents], axis=0)


def lit_cells(
    space: Space, names: tuple[str, ...], power: Real, rows: SourceTable
) -> tuple[list[Real], Real]:
    """The places and powers of a plane's lit cells; one with a point source stands at its place."""
    rows = rows[~is_extended(rows)]
    edges = [cell_edges(space.axes[name]) for name in names]

    def by_cell(weights: Real) -> Real:
        return np.histogram2d(rows[names[0]], rows[names[1]], edges, weights=weights)[0]

    lit = np.nonzero(power > 0)
    listed = by_cell(rows["power"])[lit]
    places = []
    for name, cells in zip(names, lit, strict=True):
        moment, centres = by_cell(rows["power"] * rows[name])[lit], space.axes[name][cells]
        places.append(np.divide(moment, listed, out=centres.astype(float), where=listed > 0))
    return places, power[lit]


def spots_on_plane(space: Space, names: tuple[str, ...], power: Real, rows: SourceTable) -> Spots:
    """`power` is shaped as `space`, and `names` is one of its views."""
    width = spot_width(space)
    places, powers = lit_cells(space, names, space.largest_along(power, names), rows)
    edges, offsets, deposits = [], [], []
    for name, place in zip(names, places, strict=True):
        low, high = space.span(name)
        count = max(2, round((high - low) / width * _PIXELS_PER_SPOT))
        edges.append(np.linspace(low, high, count + 1))
        # Without padding the convolution is circular, as a full turn of azimuths is.
        padded = count + _PIXELS_PER_SPOT * 2 * (name != "azimuth_deg" or not space.wraps)
        offsets.append(np.fft.fftfreq(padded) * padded * (high - low) / count)
        # Shared between the two nearest pixels, a spot stands on its exact place.
        pixel, beyond = np.divmod((place - low) / (high - low) * count - 0.5, 1)
        deposits.append(
            [(pixel.astype(int), 1 - beyond), ((pixel.astype(int) + 1) % padded, beyond)]
        )
    shape = kernel(np.hypot(offsets[0][:, None], offsets[1]), width)
    points = np.zeros(shape.shape)
    for (columns, across), (lines, upward) in product(*deposits):
        np.add.at(points, (columns, lines), powers * across * upward)
    spread = np.fft.irfft2(np.fft.rfft2(points) * np.fft.rfft2(shape), shape.shape)
    spread = spread[: len(edges[0]) - 1, : len(edges[1]) - 1]
    return Spots(edges[0], edges[1], np.where(spread > _DEPTH * spread.max(), spread, 0))


def spots_on_points(space: Space, power: Real) -> Real:
    """The same on the points of a list or a mesh."""
    width, spread = spot_width(space), np.zeros(len(power))
    points = space.tree.data
    for lit in np.flatnonzero(power > _DEPTH * power.max()):
        near = space.tree.query_ball_point(points[lit], width)
        distance = np.linalg.norm(points[near] - points[lit], axis=1)
        spread[near] += power[lit] * kernel(distance, width)
    return np.where(spread > _DEPTH * spread.max(), spread, 0)
