import numpy as np
import pytest

from sparsebeam_cli import load_result
from sparsebeam_cli.views.figure import draw_result
from sparsebeam_cli.views.maps import level_map
from sparsebeam_cli.views.selection import select
from tests.views.results import GRIDS, PLANE, lattice, pascals_squared, steps, write_result

FINE = {"x_m": steps(0, 0.6, 0.01), "y_m": steps(0, 0.6, 0.01), "z_m": 1}


def drawn(path):
    """The pixels' centres and levels of a result's map, and the figure's words."""
    figure = draw_result(load_result(path), ["map"])
    (image,) = figure.axes[0].images
    level_db, (left, right, bottom, top) = image.get_array().T, image.get_extent()
    x, y = (
        np.linspace(*ends, 2 * count + 1)[1::2]
        for ends, count in zip([(left, right), (bottom, top)], level_db.shape, strict=True)
    )
    return x, y, level_db, " ".join(text.get_text() for text in figure.texts + figure.axes[0].texts)


def test_a_spot_has_its_sources_place_and_summed_level_and_the_stated_width(tmp_path):
    lit = [(0, band, {"x_m": 0.204, "y_m": 0.396}, 60) for band in range(4)]
    contents = {"frequency_hz": [1, 2, 3, 4], "diagnostics": {"floor_power": pascals_squared(30)}}
    x, y, level_db, words = drawn(write_result(tmp_path / "r.h5", FINE, lit, **contents))
    columns, lines = np.nonzero(level_db > 66.02 - 3.01)
    assert level_db.max() == pytest.approx(66.02, abs=0.01)
    assert (x[columns].mean(), y[lines].mean()) == pytest.approx((0.204, 0.396), abs=0.001)
    assert np.ptp(x[columns]) == pytest.approx(0.03, abs=0.002)
    assert "spots 3 cm wide" in words and "floors together 36.0 dB" in words
    assert words.count("66.0") == 2  # one label and one row, not four


def test_a_source_shared_among_neighbours_keeps_its_level(tmp_path):
    power = np.zeros((61, 61))
    power[30:32, 30:32] = pascals_squared(70) / 4
    points = {"points_m": lattice(np.arange(61) / 100, np.arange(61) / 100, [1.0])}
    for grid in (FINE, points):
        result = load_result(write_result(tmp_path / "r.h5", grid, power=power.reshape(1, 1, -1)))
        assert level_map(select(result)).limits_db()[1] == pytest.approx(70, abs=0.4)


def test_a_spot_crosses_the_seam_of_a_full_circle_but_not_a_planes_edge(tmp_path):
    for grid, place, wraps in [
        (GRIDS["sphere"], {"azimuth_deg": -180, "elevation_deg": 0}, True),
        (PLANE, {"x_m": -1, "y_m": 0.5}, False),
    ]:
        level_db = drawn(write_result(tmp_path / "r.h5", grid, [(0, 0, place, 60)]))[2]
        assert (level_db[-1].max() > 50) == wraps


def test_close_sources_of_one_map_stay_two(tmp_path):
    places = {60: {"x_m": 0.3, "y_m": 0.3}, 50: {"x_m": 0.31, "y_m": 0.3}}
    lit = [(0, band, place, level_db) for band in (0, 1) for level_db, place in places.items()]
    result = load_result(write_result(tmp_path / "r.h5", FINE, lit, frequency_hz=[1, 2]))
    assert level_map(select(result)).sources["level_db"] == pytest.approx([63.01, 53.01], abs=0.01)


def test_a_spectrum_has_the_floor_the_mean_microphone_and_gaps(tmp_path):
    regions = {"fan": ({}, [[pascals_squared(60), np.nan]])}
    diagnostics = {"floor_power": pascals_squared(40), "measured_power": pascals_squared(63)}
    contents = {"frequency_hz": [1, 2], "regions": regions, "diagnostics": diagnostics}
    result = load_result(write_result(tmp_path / "r.h5", PLANE, **contents))
    curves = [line.get_ydata() for line in draw_result(result, ["regions"]).axes[0].lines]
    np.testing.assert_allclose(curves, [[63, 63], [40, 40], [60, -np.inf]])


def test_a_region_over_a_pole_has_a_rim_at_every_azimuth_and_no_jump(tmp_path):
    cone = {"circle": {"azimuth_deg": 170, "elevation_deg": 80, "radius_deg": 25}}
    result = write_result(tmp_path / "r.h5", GRIDS["sphere"], regions={"top": (cone, 1.0)})
    rims = [line.get_xdata() for line in draw_result(load_result(result), ["map"]).axes[0].lines]
    assert max(abs(np.diff(rim)).max() for rim in rims) < 30
    assert np.histogram(np.concatenate(rims), np.arange(-180, 181, 30))[0].all()
