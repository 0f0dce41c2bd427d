import numpy as np
import pytest

from sparsebeam_cli import localize
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.bayesian.apertures import initial_aperture
from sparsebeam_cli.physics import grids
from tests.estimators.test_focusing import PLANE, pair, run
from tests.truth import ring, steps


def test_hann_is_a_window_over_each_open_axis():
    grid = grids.positions(steps(0, 1, 0.25), steps(0, 1, 0.5), 1.0)
    expected = np.outer(np.hanning(7)[1:-1], np.hanning(5)[1:-1]).ravel()
    np.testing.assert_allclose(initial_aperture("hann", grid), expected / expected.mean())
    np.testing.assert_allclose(initial_aperture("hann", grids.directions(steps(0, 350, 10))), 1)


def test_a_sphere_is_weighted_by_solid_angle():
    grid = grids.directions(steps(0, 350, 10), steps(-85, 85, 10))
    aperture = initial_aperture("uniform", grid)
    assert aperture[grid.coordinates["elevation_deg"] > 30].sum() == pytest.approx(grid.size / 4)


@pytest.mark.parametrize("name", ["bf", "ibf", "bbf", "sbl"])
def test_a_region_confines_the_sources(name):
    estimates = run(name, pair([2000, 2500])[0], aperture={"x_m": [0.0, 0.5]})
    for estimate in estimates:
        assert estimate.power.any()
        assert not estimate.power[PLANE.points[:, 0] < -0.01].any()


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1.0] * 5, "5 weights"), ([[1.0, 1]] * 3, "2 x 3"), ([-3.0] * 6, "negative"), ([], "0 w")],
)
def test_weights_that_do_not_fit_are_refused(weights, cause):
    with pytest.raises(InputError, match=cause):
        initial_aperture(weights, grids.positions(steps(0, 1, 1), steps(0, 1, 0.5), 1.0))


def test_a_file_of_weights_is_used_and_kept_in_the_record(tmp_path):
    path = tmp_path / "weights.csv"
    path.write_text("weight\n1\n0\n3\n0\n")
    config = {
        "input": {"sample_rate_hz": 8000},
        "array": {"positions": ring().tolist()},
        "grid": {"kind": "directions", "azimuth_deg": {"start": 0, "stop": 270, "step": 90}},
        "spectrum": {"block_size": 64, "frequencies_hz": [1000]},
        "method": {"name": "bf", "aperture": str(path)},
    }
    result = localize(np.random.default_rng(0).standard_normal((640, 8)), config, jobs=1)
    np.testing.assert_allclose(result.datasets["aperture"].values.ravel(), [1, 0, 3, 0])
    assert np.ravel(result.provenance.config["method"]["aperture"]).tolist() == [1, 0, 3, 0]
