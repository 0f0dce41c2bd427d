"""Graph steps of the non-negative fit: which cells hang together, and which want to rise."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, maximum_flow

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.solvers.nonnegative_newton import Mask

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
    size = len(excess)
    source, sink = size, size + 1
    # No cell passes on more than its edges carry, so larger amounts need not be represented.
    most = 1.01 * np.bincount(edges.ravel(), capacity.repeat(2), size).max()
    quantum = most / _QUANTA
    supply = np.floor(excess.clip(-most, most) / quantum)
    cells = np.arange(size)
    tails = np.concatenate([*edges.T, np.where(supply > 0, source, cells)])
    heads = np.concatenate([*edges.T[::-1], np.where(supply > 0, cells, sink)])
    amounts = np.concatenate([np.tile(capacity // quantum, 2), np.abs(supply)]).astype(np.int32)
    network = csr_array(
        (amounts, (tails.astype(np.int32), heads.astype(np.int32))), shape=(size + 2, size + 2)
    )
    flow = maximum_flow(network, source, sink).flow
    passed_on = flow[source:].toarray().sum(axis=0)[:size]
    behind = np.zeros(size + 2, bool)
    behind[breadth_first_order(network > flow, source, return_predecessors=False)] = True
    return excess - quantum * passed_on, behind[:size]
