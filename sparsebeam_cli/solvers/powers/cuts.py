"""Graph steps of the non-negative fit: which cells hang together, and which want to rise."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, maximum_flow

from sparsebeam_cli.datatypes import Index, Mask, Real

_QUANTA = 2**30 - 1  # SciPy's flows are 32-bit integers


def components(edges: Index, size: int) -> Index:
    if not len(edges):
        return np.arange(size)
    graph = csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(size, size))
    return connected_components(graph, directed=False)[1]


def route(excess: Real, edges: Index, capacity: Real) -> tuple[Real, Mask]:
    """Pass the cells' positive excess along the edges to cells with negative excess.

    Returns each cell's excess afterwards, and the cells behind the bottleneck: the set whose
    excess surpasses the capacity of its boundary by the most.
    """
    if not len(edges):
        return excess, excess > 0
    both_ways = np.concatenate([edges, edges[:, ::-1]])
    room = np.tile(capacity, 2)
    for _ in range(2):  # the second pass routes what the first one's integers have rounded away
        # No cell passes on more than its edges carry, nor an edge more than all cells have.
        most = min(np.bincount(both_ways[:, 0], room).max(), excess.clip(min=0).sum())
        if most < 1e-30:
            return excess, np.zeros(len(excess), bool)
        flow, behind = _maximum_flow(excess, both_ways, room, 1.01 * most)
        excess, room = excess - np.bincount(both_ways[:, 0], flow, len(excess)), room - flow
        if behind.any():
            break
    return excess, behind


def _maximum_flow(excess: Real, arcs: Index, room: Real, most: float) -> tuple[Real, Mask]:
    """The net flow along each arc, and the cells behind the bottleneck."""
    size, quantum = len(excess), most / _QUANTA
    source, sink, cells = size, size + 1, np.arange(size)
    supply = np.floor(excess.clip(-most, most) / quantum)
    tails = np.concatenate([arcs[:, 0], np.where(supply > 0, source, cells)], dtype=np.int32)
    heads = np.concatenate([arcs[:, 1], np.where(supply > 0, cells, sink)], dtype=np.int32)
    amounts = np.concatenate([room.clip(0, most) / quantum, np.abs(supply)]).astype(np.int32)
    network = csr_array((amounts, (tails, heads)), shape=(size + 2, size + 2))
    flow = maximum_flow(network, source, sink).flow
    behind = np.zeros(size + 2, bool)
    behind[breadth_first_order(network > flow, source, return_predecessors=False)] = True
    return quantum * flow[arcs[:, 0], arcs[:, 1]], behind[:size]
