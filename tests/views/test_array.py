import numpy as np
import pytest

from sparsebeam_cli.views.array_pattern import pattern
from sparsebeam_cli.views.array_picture import draw_array
from tests.commands import refusal, succeed

LINE_M = np.outer(np.arange(32) * 0.1, [0.6, 0, 0.8])
TURN = np.arange(48) * np.pi / 24


def test_a_line_has_the_pattern_of_the_textbooks():
    narrowest_deg, widest_deg, side_lobe_db = pattern(LINE_M, 0.2)
    assert narrowest_deg == widest_deg == pytest.approx(np.degrees(0.886 * 0.2 / 3.2), rel=0.01)
    assert side_lobe_db == pytest.approx(-13.2, abs=0.1)
    assert pattern(LINE_M, 0.09).side_lobe_db == pytest.approx(0, abs=0.1)  # a grating lobe
    assert np.isnan(pattern(LINE_M, 100)).all()


def test_a_rings_pattern_is_bessels_function_and_an_ellipse_has_two_widths():
    """J0(x)^2 is a half at x = 1.1264, and its first side lobe is at -7.9 dB."""
    ellipse_m = np.c_[np.cos(TURN), 0 * TURN, 0.5 * np.sin(TURN)]
    widths_deg = 2 * np.degrees(np.arcsin(1.1264 * 0.3 / (2 * np.pi * np.array([1, 0.5]))))
    assert pattern(ellipse_m, 0.3) == pytest.approx([*widths_deg, -7.9], rel=0.01)


def test_each_number_stands_at_its_microphone():
    mics_m = np.array([[0, 0, 0], [1, 0, 0], [0, 0.8, 0], [0.2, 0.3, 0.5]])
    upper, lower, *_ = draw_array(mics_m, "", 343, []).axes
    numbers = [{each.get_text(): tuple(each.xy) for each in axes.texts} for axes in (upper, lower)]
    assert numbers == [{"3": (0.2, 0.3)}, {"0": (0, 0), "1": (1, 0), "2": (0, 0.8)}]


def test_plot_takes_a_geometry_file(tmp_path):
    np.savetxt(tmp_path / "mics.csv", LINE_M[:4], delimiter=",")
    succeed("plot", tmp_path / "mics.csv", "--sound-speed-m-s", 1500, "-o", tmp_path / "a.svg")
    assert "1500 m/s" in (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert "one picture" in refusal("plot", tmp_path / "mics.csv", "--band", 1000)
    assert "positive" in refusal("plot", tmp_path / "mics.csv", "--sound-speed-m-s", 0)
