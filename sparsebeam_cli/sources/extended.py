"""Fitted points that are only samples of one source.

A few points radiate almost exactly as a line or a patch does, if they stand less than a beam apart.
Such a chain is one source, unless the data shows the gaps in it.
"""

import numpy as np

from sparsebeam_cli.datatypes import Complex, FittedPlaces, Grid, Index, Real
from sparsebeam_cli.physics.peaks import components, points_of
from sparsebeam_cli.physics.grids import tangents
from sparsebeam_cli.solvers.matrices import squared

_EVEN = 10 ** (-8 / 10)  # the least ratio of two neighbours' powers
_HIDDEN_GAP = 6.0  # in units of the output that would just pass the test
_SAME_PLACE = 0.96  # two even points whose wavefronts overlap so are one short or moving source
_CROWD = 8  # so many points without gaps are one source, whatever their shape
_STRAIGHT = 0.12  # a line's width over its length
_IN_PHASE = 0.8  # the real part of a coherence
_CANCELLING = 0.5  # of the power that two points would have if they were incoherent


def groups_of(grid: Grid, places: FittedPlaces, csm: Complex) -> list[Index]:
    """The points of each row, for the (K, K) CSM of their sound at the reference."""
    powers, points = csm.diagonal().real, points_of(grid, places.coordinates)
    n_axes = len(tangents(grid, 0))
    even = np.minimum.outer(powers, powers) > _EVEN * np.maximum.outer(powers, powers)
    coherence = csm / np.sqrt(np.outer(powers, powers) + 1e-300)
    in_phase = (coherence.real > _IN_PHASE) & (squared(places.overlaps) > 0.1)
    chained = even & ((places.gap_snr < _HIDDEN_GAP) | in_phase)
    # Points that cancel at the array have levels that nobody measured.
    together = 2 * (csm * places.overlaps.T).real < (_CANCELLING - 1) * np.add.outer(powers, powers)
    together |= even & (squared(places.overlaps) > _SAME_PLACE)
    for chain in components(chained):
        together[chain[0], chain] |= len(chain) >= _CROWD or _is_line(points[chain], powers[chain], n_axes)
    return components(together)


def _is_line(points: Real, powers: Real, n_axes: int) -> bool:
    """Chance seldom puts four points in a row, unless the grid is a line itself."""
    if len(points) < (4 if n_axes > 1 else 5):
        return False
    offsets = (points - np.average(points, 0, powers)) * np.sqrt(powers)[:, None]
    length, width, _ = np.linalg.svd(offsets, compute_uv=False)
    return n_axes == 1 or width < _STRAIGHT * length
