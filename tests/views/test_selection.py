import numpy as np
import pytest

from sparsebeam_cli.io.results import open_result, read_result
from sparsebeam_cli.views import selection
from sparsebeam_cli.views.space import Space
from tests.views.results import CIRCLE, write_result


@pytest.mark.parametrize("values_per_read", [1, 72 * 2, 72 * 11, 10**6])
def test_sums_do_not_depend_on_the_size_of_a_read(tmp_path, monkeypatch, values_per_read):
    monkeypatch.setattr(selection, "_VALUES_PER_READ", values_per_read)
    power = np.random.default_rng(0).random((9, 7, 72))
    path = write_result(
        tmp_path / "r.h5", CIRCLE, n_frames=9, frequency_hz=range(1, 8), power=power
    )
    inside = power[1:8, 1:6]
    with open_result(path) as file:
        result = read_result(file, on_disk=True)
        chosen = selection.select(result, time_s=(0.5, 4), band_hz=(2, 6))
        np.testing.assert_allclose(chosen.total(result.power), inside.sum(axis=1).mean(axis=0))
        np.testing.assert_allclose(np.vstack([*chosen.by_frame(result.power)]), inside.sum(axis=1))
        np.testing.assert_allclose(np.vstack([*chosen.by_band(result.power)]), inside.mean(axis=0))


@pytest.mark.parametrize("names", [("x_m",), ("y_m", "z_m")])
@pytest.mark.parametrize("seed", range(5))
def test_a_lit_point_lands_in_the_cell_that_holds_it(names, seed):
    rng = np.random.default_rng(seed)
    points = {name: rng.normal(size=400) for name in ("x_m", "y_m", "z_m")}
    space = Space(points, scattered=True)
    for lit in [rng.integers(400), points[names[0]].argmin(), points[names[-1]].argmax()]:
        cells = space.largest_along(np.eye(400)[lit], names)
        assert cells[tuple(abs(space.axes[n] - points[n][lit]).argmin() for n in names)] == 1
