"""Peaks and hills of a map on any grid, through its neighbour graph."""

from itertools import accumulate, pairwise, product
from operator import itemgetter

import numpy as np

from sparsebeam_cli.datatypes import Grid, Index, Mask, Real


def peaks(grid: Grid, power: Real, least: float, most: int) -> Index:
    """The `most` highest local maxima above `least`, highest first. A flat top may give several."""
    first, second = grid.edges.T
    is_peak = power > least
    is_peak[np.where(power[first] < power[second], first, second)] = False
    for pole, beside in poles(grid):
        # Its cells are one direction. The one that faces the highest neighbour stands for it.
        facing = power[beside].argmax()
        is_peak[pole] = False
        is_peak[pole[facing]] = power[pole].max() > max(least, power[beside[facing]])
    cells = np.flatnonzero(is_peak)
    cells = cells[np.argsort(-power[cells], kind="stable")[:most]]
    if len(grid.axes) < 2:
        return cells
    # The graph has no diagonal edges, so a slanting ridge holds false peaks.
    indices = np.array(np.unravel_index(cells, grid.shape))
    touching = abs(indices[:, :, None] - indices[:, None]).max(axis=0) <= 1
    return cells[~np.tril(touching, -1).any(axis=1)]


def spread_cells(size: int, count: int) -> Index:
    """Golden-ratio steps through `size` cells, which no row length of a grid falls in with."""
    return (np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 * size).astype(int)


def poles(grid: Grid) -> list[tuple[Index, Index]]:
    """The cells of each pole that a grid of directions holds, and those of the ring beside it."""
    elevations_deg = grid.axes.get("elevation_deg")
    if elevations_deg is None or len(grid.axes) < 2 or len(elevations_deg) < 2:
        return []
    cells = np.arange(grid.size).reshape(grid.shape)
    ends = [(end, inner) for end, inner in ((0, 1), (-1, -2)) if is_pole(elevations_deg[end])]
    return [(cells[:, end], cells[:, inner]) for end, inner in ends]


def with_poles_gathered(grid: Grid, power: Real) -> Real:
    """The map with all of each pole's power in one of its cells."""
    power = power.copy()
    for pole, beside in poles(grid):
        power[pole] = power[pole].sum() * (pole == pole[power[beside].argmax()])
    return power


def is_pole(elevation_deg: float) -> bool:
    return abs(abs(elevation_deg) - 90) < 1e-6


def hills(grid: Grid, power: Real, least: float, shallow: float = 0.3) -> list[Index]:
    """The cells above `least`, split at deep valleys only. Each hill starts with its top.

    Two hills are one where the pass between them reaches the share `shallow` of the lower top.
    """
    (cells,) = (power > least).nonzero()
    cells = cells[(-power[cells]).argsort(kind="stable")]
    top: Index = np.arange(len(cells))
    rank = np.full(grid.size, grid.size)
    rank[cells] = top
    first, second = rank[_touching(grid, cells)]
    lower = np.maximum(first, second)
    joined = lower < grid.size
    higher, lower = np.minimum(first, second)[joined], lower[joined]
    np.minimum.at(top, lower, higher)
    top = _roots(top)
    ends = np.array([lower, top[higher], top[lower]])
    if passes := ends.T[ends[1] != ends[2]].tolist():
        height, parent = power[cells], np.arange(len(cells))
        for saddle, one, other in sorted(passes, key=itemgetter(0)):
            one, other = sorted((_root(parent, one), _root(parent, other)))
            if height[saddle] >= shallow * height[other]:
                parent[other] = one
        top = _roots(parent)[top]
    return _split_by(top, cells)


def _touching(grid: Grid, cells: Index) -> Index:
    """(2, E) pairs that include all of these cells' neighbours, also the diagonal ones."""
    if len(grid.axes) < 2:
        return grid.edges.T
    # Of each two opposite steps one is enough.
    steps = np.array(list(product((-1, 0, 1), repeat=len(grid.axes)))[: 3 ** len(grid.axes) // 2])
    indices = np.array(np.unravel_index(cells, grid.shape))[..., None] + steps.T[:, None]
    if grid.wraps:
        indices[0] %= grid.shape[0]
    beside = np.ravel_multi_index(tuple(indices), grid.shape, mode="clip")
    return np.stack([np.repeat(cells, len(steps)), beside.ravel()])


def components(linked: Mask) -> list[Index]:
    """The connected parts of a small graph, given as a (K, K) matrix of links either way."""
    reached = linked | linked.T | np.eye(len(linked), dtype=bool)
    for _ in range(len(linked).bit_length()):
        reached = reached @ reached
    return [np.flatnonzero(row) for node, row in enumerate(reached) if row.argmax() == node]


def _split_by(labels: Index, members: Index) -> list[Index]:
    members = members[labels.argsort(kind="stable")]
    sizes = np.bincount(labels)
    cuts = accumulate(sizes[sizes.nonzero()].tolist(), initial=0)
    return [members[start:stop] for start, stop in pairwise(cuts)]


def _root(parent: Index, node: int) -> int:
    while parent[node] != node:
        node = parent[node]
    return node


def _roots(parent: Index) -> Index:
    for _ in range(len(parent).bit_length()):
        parent = parent[parent]
    return parent


def places_of(grid: Grid, cells: Index) -> Real:
    """(K, C): the values of `Grid.coordinates` at these cells."""
    return np.array([values[cells] for values in grid.coordinates.values()]).T


def summits(grid: Grid, maps: Real, cells: Index) -> Real:
    """(K, C): the top of a bell through a peak of each of K maps and its neighbours."""
    places = places_of(grid, cells)
    rows, stride = np.arange(len(cells)), grid.size
    heights = maps[rows, cells].clip(min=1e-300)
    for name, axis in grid.axes.items() if grid.kind != "points" else ():
        stride //= len(axis)
        if len(axis) > 2:
            index = cells // stride % len(axis)
            beside = (index + np.array([[-1], [1]])) % len(axis)
            neighbours = cells + (beside - index) * stride
            inner = (beside[0] < beside[1]) | (grid.wraps and name == "azimuth_deg")
            for side, end in enumerate((0, len(axis) - 1)):
                if grid.wraps and name == "elevation_deg" and is_pole(axis[end]):
                    across = (neighbours[1 - side] + grid.shape[0] // 2 * len(axis)) % grid.size
                    neighbours[side] = np.where(index == end, across, neighbours[side])
                    inner |= index == end
            before, after = np.log(heights / maps[rows, neighbours].clip(0.01 * heights, heights))
            shift = inner * (before - after) / (before + after + 1e-12) / 2
            places[:, list(grid.coordinates).index(name)] += shift * (axis[1] - axis[0])
    return places


def points_of(grid: Grid, places: Real) -> Real:
    """`Grid.points` of (K, C) coordinates."""
    return grid.points_at(dict(zip(grid.coordinates, places.T, strict=True)))
