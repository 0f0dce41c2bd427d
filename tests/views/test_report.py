import sys
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from sparsebeam_cli import load_result
from sparsebeam_cli.views import report_data
from sparsebeam_cli.views.selection import select
from tests.commands import refusal, succeed
from tests.views.browser import opened, point_at, rows, settled
from tests.views.results import (
    AWKWARD_NAMES,
    CIRCLE,
    GRIDS,
    PLANE,
    first_place,
    pascals_squared,
    steps,
    write_result,
)


def test_selectors_hover_tables_and_downloads(tab, tmp_path):
    lit = [(0, 0, {"x_m": -0.5, "y_m": 0.2}, 50), (1, 1, {"x_m": 0.5, "y_m": 0.8}, 61.23)]
    power = np.full((2, 2, 21, 11), pascals_squared(30))
    power[1, 1, 3, 9] = pascals_squared(47.46)  # x = -0.7, y = 0.9
    regions = {
        "right": ({"x_m": [0.3, 0.6]}, pascals_squared([[20, 20], [20, 61]])),
        "left": ({"x_m": [-0.6, -0.4]}, pascals_squared([[50, 20], [20, 20]])),
    }
    contents = {"n_frames": 2, "frequency_hz": [500, 2000], "regions": regions, "method": "cbf"}
    result = write_result(tmp_path / "r.h5", PLANE, lit, power=power.reshape(2, 2, -1), **contents)
    with opened(tab, result) as page:
        assert [row[:2] for row in rows(page, "regions")] == [["right", "58.0"], ["left", "47.0"]]
        assert len(rows(page, "sources")) == 2
        outline = "chart => chart.data.find(trace => trace.name === 'left').x"
        assert set(page.eval_on_selector("#maps > div", outline)) == {-0.6, -0.4}

        page.select_option("#band", label="2 kHz")
        page.mouse.click(*point_at(settled(page), "#time-sweep", 0.75, 0.4))
        page.wait_for_selector("#map-detail:has-text('frame at 0.75 s')")
        assert rows(settled(page), "sources") == [
            ["0.750", "2000.0", "0.5000", "0.8000", "61.23", "0"]
        ]
        assert [row[:2] for row in rows(page, "regions")] == [["right", "61.0"], ["left", "20.0"]]

        point_at(page, "#maps", 3.5 / 21, 9.5 / 11)
        hover = page.locator("#maps .hovertext").text_content().replace("\N{MINUS SIGN}", "-")
        assert hover == "47.5 dB re 20 µPax (m): -0.7y (m): 0.9"
        box = page.locator("#maps .nsewdrag").bounding_box()
        assert box["width"] / box["height"] == pytest.approx(2.1 / 1.1, rel=0.01)

        for table in ("sources", "regions", "ranking"):
            with page.expect_download() as download:
                page.click(f"button[data-table={table}]")
            exported = succeed("export", result, "--table", table).stdout
            assert download.value.path().read_text() == exported


def test_names_stay_text_and_folders_stay_private(tab, tmp_path):
    regions = {name: ({"x_m": [0, 1]}, 1e-4) for name in AWKWARD_NAMES}
    contents = {"recording": "/secret project/<img src=x>$title.wav", "warnings": AWKWARD_NAMES}
    result = write_result(
        tmp_path / "r.h5", PLANE, frequency_hz=[1, 2], regions=regions, **contents
    )
    with opened(tab, result) as page:
        assert page.title() == page.text_content("h1") == "<img src=x>$title.wav"
        for place in ("#warnings li", "#regions td:first-child", "#key span", ".legendtext"):
            assert sorted(page.locator(place).all_text_contents()) == sorted(AWKWARD_NAMES)
        assert not page.locator("img, b").count()
        assert "ab" * 32 in page.text_content("#provenance")
        assert "secret project" not in page.content()


@pytest.mark.parametrize("grid", ["circle", "broadside", "volume", "cloud", "one point"])
def test_every_kind_of_grid_shows_its_level_and_its_silence(tab, tmp_path, grid):
    lit = [(0, 1, first_place(GRIDS[grid]), 60)]
    result = write_result(tmp_path / "r.h5", GRIDS[grid], lit, n_frames=2, frequency_hz=[1, 2])
    loudest = """charts => charts.map(chart => {
        const map = chart.data.find(trace => trace.name === "map");
        return Math.max(...(map.z ?? map.customdata ?? map.marker.color).flat());
    })"""
    with opened(tab, result) as page:
        levels_db = page.eval_on_selector_all("#maps > div", loudest)
        if grid == "one point":
            assert rows(page, "regions")[0][1] == "57.0"
        else:
            assert levels_db == pytest.approx([56.99] * max(1, len(levels_db)), abs=0.02)
        page.select_option("#time", index=2)
        assert "no source" in settled(page).text_content("#source-detail")


def test_the_photo_is_not_mirrored(tab, tmp_path):
    photo = np.full((50, 100), 255, np.uint8)
    photo[:25, :50] = 0
    Image.fromarray(photo).save(tmp_path / "photo.png")
    options = ["--photo", tmp_path / "photo.png", "--photo-extent", 1, -1, 0, 1]
    result = write_result(tmp_path / "r.h5", PLANE, [(0, 0, {"x_m": -0.5, "y_m": 0.2}, 60)])
    with opened(tab, result, *options) as page:
        shot = page.screenshot(clip=page.locator("#maps .nsewdrag").bounding_box())
    grey = np.asarray(Image.open(BytesIO(shot)).convert("L").resize((20, 10), Image.NEAREST))
    assert grey[2, 5] < 120 < 240 < min(grey[2, 15], grey[7, 5])
    assert grey[7:9, 14:16].min() < 120  # x = -0.5 is on the right


def test_a_large_result_is_reduced_rightly_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(report_data, "MOST_MAPS", 300)
    monkeypatch.setattr(report_data, "MOST_SOURCES", 150)
    lit = [
        (frame, 0, {"azimuth_deg": azimuth_deg}, 80 - frame / 10 - azimuth_deg / 90)
        for frame in range(100)
        for azimuth_deg in (0, 90)
    ]
    contents = {"n_frames": 100, "frequency_hz": range(1, 81), "regions": {"all": ({}, 4e-6)}}
    result = write_result(tmp_path / "r.h5", CIRCLE, lit, **contents)
    data = report_data.report_data(select(load_result(result)), see_through=False)
    assert data.levels.shape[0] * data.levels.shape[1] <= 300
    assert np.count_nonzero(data.sources["azimuth_deg"] == 0) == 100  # each frame's loudest
    region_db = data.levels[:, 1:, -1] * report_data.STEP_DB
    np.testing.assert_allclose(region_db, 43.01, atol=0.02)  # two bins of 40 dB, in any frames
    succeed("report", result)
    page = result.with_suffix(".html").read_text(encoding="utf-8")
    for words in ("80 frequencies are summed", "100 frames are averaged", "150 of 200 sources"):
        assert words in page


def test_a_fine_grid_keeps_its_peak_in_its_place(tmp_path):
    grid = {"x_m": steps(0, 1, 0.001), "y_m": steps(0, 0.5, 0.001), "z_m": 1}
    result = write_result(tmp_path / "r.h5", grid, [(0, 0, {"x_m": 0.877, "y_m": 0.123}, 60)])
    data = report_data.report_data(select(load_result(result)), see_through=False)
    x_m, y_m = data.description["views"][0]["places"]
    column, row = np.unravel_index(data.levels.argmax(), (len(x_m), len(y_m)))
    assert (x_m[column], y_m[row]) == pytest.approx((0.877, 0.123), abs=0.003)
    assert data.levels.max() * report_data.STEP_DB == pytest.approx(60)
    assert data.levels.size <= 200**2 and len(data.reductions) == 2


def test_without_plotly_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    assert "pip install plotly" in refusal("report", write_result(tmp_path / "r.h5", PLANE))
