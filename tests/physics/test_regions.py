import numpy as np
import pytest
from matplotlib.path import Path
from pydantic import ValidationError

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics import grids
from sparsebeam_cli.physics.regions import Region
from tests.truth import steps

PLANE = grids.positions(steps(-0.6, 0, 0.01), steps(-0.3, 0.3, 0.01), -0.68)
CIRCLE = grids.directions(steps(0, 360, 2))
SPHERE = grids.directions(steps(-180, 180, 5), steps(-90, 90, 5))


def cells(grid, **keys):
    return Region.model_validate(keys).cells(grid)


def test_a_box_includes_its_edges_and_leaves_other_axes_unbounded():
    assert len(cells(PLANE, x_m=[-0.3, -0.2], y_m=[-0.15, 0.15])) == 11 * 31
    assert len(cells(PLANE, x_m=[-0.2, -0.3])) == 11 * 61


@pytest.mark.parametrize("sector", [[350, 10], [-10, 10], [350, 370]])
def test_a_sector_passes_through_north(sector):
    found = CIRCLE.coordinates["azimuth_deg"][cells(CIRCLE, azimuth_deg=sector)]
    assert found.tolist() == [0, 2, 4, 6, 8, 10, 350, 352, 354, 356, 358]


def test_a_whole_turn_holds_every_direction():
    assert len(cells(CIRCLE, azimuth_deg=[0, 360])) == CIRCLE.size


def test_a_disc_holds_gauss_count_of_lattice_points():
    assert len(cells(PLANE, circle={"x_m": -0.3, "y_m": 0, "radius_m": 0.1})) == 317


def test_a_cone_is_round_on_the_sphere():
    found = cells(SPHERE, circle={"azimuth_deg": 180, "elevation_deg": 80, "radius_deg": 22})
    axis = np.array([-np.cos(np.radians(80)), 0, np.sin(np.radians(80))])
    assert found.tolist() == np.flatnonzero(SPHERE.points @ axis > np.cos(np.radians(22))).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_polygons_agree_with_matplotlib(seed):
    rng = np.random.default_rng(seed)
    turns = np.sort(rng.uniform(0, 2 * np.pi, 7))[:: (-1) ** seed]
    corners = rng.uniform(0.05, 0.3, 7) * np.exp(1j * turns) - 0.3
    found = cells(PLANE, polygon={"x_m": corners.real.tolist(), "y_m": corners.imag.tolist()})
    inside = Path(np.c_[corners.real, corners.imag]).contains_points(PLANE.points[:, :2])
    assert found.tolist() == np.flatnonzero(inside).tolist()


def test_a_polygon_includes_its_edges_also_through_the_seam():
    square = {"azimuth_deg": [170, -170, -170, 170, 170], "elevation_deg": [0, 0, 20, 20, 0]}
    box = cells(SPHERE, azimuth_deg=[170, -170], elevation_deg=[0, 20])
    assert len(box) == 25
    assert cells(SPHERE, polygon=square).tolist() == box.tolist()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"x_m": [1, 2]}, "no point of the grid"),
        ({"z_m": [0, 1]}, "z_m -0.68"),
        ({"azimuth_deg": [0, 10]}, "names azimuth_deg"),
        ({"circle": {"azimuth_deg": 0, "radius_deg": 10}}, "names azimuth_deg"),
    ],
)
def test_a_region_off_the_grid_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        cells(PLANE, **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"circle": {"x_m": 0, "radius_deg": 3}},
        {"circle": {"radius_m": 1}},
        {"polygon": {"x_m": [0, 1, 2], "y_m": [0, 1, 2, 3]}},
    ],
)
def test_malformed_shapes_are_refused(keys):
    with pytest.raises(ValidationError, match="write a"):
        Region.model_validate(keys)


def test_outlines_are_closed_and_lie_on_the_shape():
    box = Region(x_m=[-0.3, -0.2]).outline(PLANE.axes)
    assert box["x_m"].tolist() == [-0.3, -0.2, -0.2, -0.3, -0.3]
    assert box["y_m"].tolist() == [-0.3, -0.3, 0.3, 0.3, -0.3]
    cone = {"circle": {"azimuth_deg": 300, "elevation_deg": 40, "radius_deg": 15}}
    rim = Region.model_validate(cone).outline(SPHERE.axes)
    axis = SPHERE.points_at({"azimuth_deg": 300, "elevation_deg": 40})
    assert SPHERE.points_at(rim) @ axis == pytest.approx(np.cos(np.radians(15)))
    assert rim["azimuth_deg"].max() < 0
