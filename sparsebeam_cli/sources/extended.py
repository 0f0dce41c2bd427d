"""Fitted points that are only samples of one source.

A few points radiate almost exactly as a line does, if they stand less than a beam apart. Such a
chain is one source, unless the data shows the gaps in it.
"""

import numpy as np

from sparsebeam_cli.datatypes import Complex, FittedPlaces, Grid, Index, Mask, Real
from sparsebeam_cli.fitting.places import cancelling
from sparsebeam_cli.physics.grids import neighbours, tangents
from sparsebeam_cli.physics.peaks import components
from sparsebeam_cli.solvers.likelihood.point_sets import SAME_PLACE
from sparsebeam_cli.solvers.matrices import squared

# These were set on the accuracy study's lines and points.
_EVEN = 10 ** (-6 / 10)  # the least ratio of the powers of one source's points
_HIDDEN_GAP = 6.0  # in units of the output that would just pass the test
_BLURRED = 0.8  # the overlap of points a quarter of a beam apart, which a halo can mimic
_COHERENT = 0.8
_TAPERED = 10 ** (-9 / 10)  # like _EVEN, along a line, whose ends the fit makes weaker
_ALONE = 1.3  # times the spacing of its points
_STRAIGHT = 0.13  # a point's distance from a line, over the line's length


def groups_of(places: FittedPlaces, csm: Complex, grid: Grid) -> list[Index]:
    """The points of each row, for the (K, K) CSM of their sound at the reference."""
    powers, overlaps = csm.diagonal().real, squared(places.overlaps)
    even = np.minimum.outer(powers, powers) > _EVEN * np.maximum.outer(powers, powers)
    adjacent = [np.isin(places.cells, [cell, *neighbours(grid, cell)]) for cell in places.cells]
    alike = even | np.array(adjacent, bool).reshape(even.shape)
    together = cancelling(places, csm) | alike & (overlaps > SAME_PLACE)
    together |= places.is_blurred & (overlaps > _BLURRED)
    together |= (places.coordinates[:, None] == places.coordinates).all(axis=2)  # in one cell
    coherent = abs(csm) > _COHERENT * np.sqrt(np.outer(powers, powers))
    coherent &= np.isfinite(places.gap_snr)
    # Chance seldom puts four points in a row, unless the grid is a line itself.
    fewest = 4 if len(tangents(grid, 0)) > 1 else 5
    for line in _lines(
        places.coordinates, powers, (places.gap_snr < _HIDDEN_GAP) | coherent, fewest
    ):
        together[line[0], line] = True
    return components(together)


def _lines(coordinates: Real, powers: Real, bridged: Mask, fewest: int) -> list[Index]:
    """Straight, unbroken chains that hold `fewest` even points, the loudest first."""
    first, last = np.triu_indices(len(powers), 1)
    spans, offsets = coordinates[last] - coordinates[first], coordinates - coordinates[first, None]
    squares = np.vecdot(spans, spans)[:, None] + 1e-100
    along = np.vecdot(offsets, spans[:, None]) / squares
    beside = np.vecdot(offsets, offsets) / squares - along**2
    on_it = (abs(along - 0.5) < 0.5 + 1e-9) & (beside < _STRAIGHT**2)
    on_it = on_it[on_it.sum(axis=1) >= fewest]
    lines: list[Index] = []
    taken = np.zeros(len(powers), bool)
    for members in on_it[np.argsort(-(on_it @ powers), kind="stable")]:
        line = np.flatnonzero(members)
        is_even = np.count_nonzero(powers[line] > _TAPERED * powers[line].max()) >= fewest
        # In a lattice of sources, every row has others as near as its own points are.
        others = ~members & (powers > _TAPERED * powers[line].max())
        apart = np.linalg.norm(coordinates[line, None] - coordinates, axis=2)
        spacing = apart[:, line].max() / (len(line) - 1)
        is_alone = np.mean(apart[:, others].min(axis=1, initial=np.inf) < _ALONE * spacing) <= 1 / 2
        is_unbroken = len(components(bridged[np.ix_(line, line)])) == 1
        if is_even and is_alone and is_unbroken and not taken[line].any():
            lines.append(line)
            taken |= members
    return lines
