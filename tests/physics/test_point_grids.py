import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics import grids
from sparsebeam_cli.physics.point_grids import point_list
from tests.truth import ring, spiral, steps


def pairs(grid):
    return {frozenset(edge) for edge in grid.edges.tolist()}


def count_parts(grid):
    graph = coo_array((np.ones(len(grid.edges)), grid.edges.T), (grid.size, grid.size))
    return connected_components(graph, directed=False)[0]


@pytest.mark.parametrize(
    ("y_m", "z_m"),
    [
        (0, 1),
        (steps(0, 0.5, 0.1), 1),
        (steps(0, 1, 0.25), 1),
        (steps(0, 0.3, 0.1), steps(1, 1.3, 0.1)),
    ],
)
def test_a_lattice_gets_its_axis_neighbours(y_m, z_m):
    regular = grids.positions(steps(0, 0.6, 0.1), y_m, z_m)
    listed = point_list(regular.points)
    assert pairs(listed) == pairs(regular)
    assert_allclose(listed.cell_size, 1, atol=0.1)


def test_rings_close_clouds_connect_and_separate_parts_stay_apart():
    assert pairs(point_list(ring(9))) == {frozenset((at, (at + 1) % 9)) for at in range(9)}
    for seed in range(10):
        cloud_m = np.random.default_rng(seed).uniform(0, 1, (300, 3)) * [1, 1, seed % 2]
        assert count_parts(point_list(cloud_m)) == 1
    assert count_parts(point_list(np.r_[ring(6), ring(6) + 1])) == 2


def test_dense_parts_of_a_surface_get_small_cells():
    sizes = point_list(np.r_[spiral(200, 1), spiral(200, 2) + np.array([9, 0, 0])]).cell_size
    assert sizes[200:].mean() / sizes[:200].mean() == pytest.approx(4, rel=0.01)


def test_a_mesh_gives_its_sides_and_shares_out_its_area():
    points_m = [[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0], [5, 0, 0]]
    grid = point_list(points_m, [[0, 1, 2, 3], [1, 4, 2]])
    assert grid.edges.tolist() == [[0, 1], [0, 3], [1, 2], [1, 4], [2, 3], [2, 4]]
    assert_allclose(grid.cell_size, np.array([1, 2, 2, 1, 1]) / 1.4)


def test_one_point_is_a_grid_and_a_repeated_one_is_refused():
    assert point_list([[0, 0, 1]]).shape == (1,)
    with pytest.raises(InputError, match="twice"):
        point_list([[0, 0, 1], [0, 1, 1], [0, 0, 1]])
