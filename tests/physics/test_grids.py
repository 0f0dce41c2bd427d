import numpy as np
import pytest

from sparsebeam_cli.physics import grids
from sparsebeam_cli.settings import Range
from tests.truth import line, steps


def test_a_range_includes_both_ends_as_round_numbers():
    values = Range(start=-0.6, stop=0, step=0.01).values
    assert (len(values), values[35], values[-1]) == (61, -0.25, 0)
    assert Range(start=0, stop=1, step=0.3).values.tolist() == [0, 0.3, 0.6, 0.9]


def test_a_volume_joins_exactly_its_axis_neighbours():
    grid = grids.positions(steps(0, 3, 1), steps(0, 2, 1), steps(0, 1, 1))
    one_step = np.argwhere(np.triu(abs(grid.points[:, None] - grid.points).sum(axis=2) == 1))
    assert sorted(grid.edges.tolist()) == one_step.tolist()
    assert grid.points.reshape(*grid.shape, 3)[3, 1, 0].tolist() == [3, 1, 0]


@pytest.mark.parametrize(
    ("azimuth_deg", "size", "n_edges"),
    [
        (steps(0, 350, 10), 36, 36),
        (steps(0, 360, 10), 36, 36),
        (steps(-180, 180, 10), 36, 36),
        (steps(0, 340, 10), 35, 34),
    ],
)
def test_only_a_full_circle_wraps(azimuth_deg, size, n_edges):
    grid = grids.directions(azimuth_deg)
    assert (grid.size, len(grid.edges)) == (size, n_edges)
    cosines = np.vecdot(*grid.points[grid.edges.T])
    np.testing.assert_allclose(cosines, np.cos(np.radians(10)))


def test_cell_sizes_on_a_sphere_are_solid_angles():
    grid = grids.directions(steps(0, 355, 5), steps(-90, 90, 5))
    assert np.mean(grid.cell_size * grid.points[:, 2] ** 2) == pytest.approx(1 / 3, rel=0.01)
    assert grid.cell_size.min() > 0


@pytest.mark.parametrize("order", [1, -1])
def test_broadside_angles_are_positive_towards_the_last_channel(order):
    along = np.array([0.6, 0, 0.8])
    grid = grids.broadside(np.array([30.0]), (line(4)[:, :1] * along)[::order])
    assert grid.points[0] @ along == pytest.approx(0.5 * order)
