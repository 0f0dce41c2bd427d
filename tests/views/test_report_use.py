"""What a reader does with a report."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from tests.views.browser import DESKTOP, opened, point_at, rows, settled
from tests.views.results import CIRCLE, GRIDS, PLANE, pascals_squared, write_result

FAN, GEARBOX = {"x_m": -0.53, "y_m": 0.24}, {"x_m": 0.5, "y_m": 0.8}
BANDS_HZ = [round(100 * 2 ** (band / 3)) for band in range(24)]
MAP = "#maps > div"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """The fan has 68 dB in each of four bands, so 74.0 dB in all."""
    details = ["x_error_m", "y_error_m", "x_extent_m", "y_extent_m", "distance_m", "tone_hz"]
    lit = [(0, band, FAN, 68) for band in range(4)]
    lit += [(0, 5, GEARBOX | dict.fromkeys(details, 0.001), 69)]
    return write_result(
        tmp_path_factory.mktemp("machine") / "machine.h5",
        PLANE,
        lit,
        frequency_hz=BANDS_HZ,
        spectrum={"bands": "third-octave"},
        regions={"quiet": ({"x_m": [0.8, 1]}, np.nan)},
        diagnostics={"floor_power": pascals_squared(30), "measured_power": pascals_squared(70)},
    )


def talkers(tmp_path, grid):
    """A pause, and then a frame 40 dB below the first."""
    name = next(iter(grid))
    lit = [(0, 0, {name: 30}, 90), (2, 0, {name: 60}, 50), (2, 0, {name: 10}, 35)]
    return write_result(tmp_path / "r.h5", grid, lit, n_frames=3, spectrum={"bands": "total"})


def hover_text(page, chart, right, up):
    page.mouse.move(0, 0)
    page.wait_for_selector(f"{chart} .hoverlayer > g", state="detached")
    point_at(page, chart, right, up)
    return page.locator(f"{chart} .hoverlayer > g").first.text_content()


def layout(page, path, chart=MAP):
    return page.eval_on_selector(chart, f"chart => chart.layout.{path}")


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def double_click(page, x, y):
    """Again, if a busy machine left too long between the two clicks for them to count as one."""
    page.eval_on_selector(MAP, "chart => chart.on('plotly_doubleclick', () => chart.twice = true)")
    for _ in range(20):
        page.mouse.dblclick(x, y)
        if page.eval_on_selector(MAP, "chart => chart.twice"):
            return


def wait_for_range(page, path, expected):
    for _ in range(100):
        if layout(page, f"{path}.range") == pytest.approx(expected, abs=0.05):
            return
        page.wait_for_timeout(50)
    pytest.fail(f"{path} shows {layout(page, f'{path}.range')}, not {expected}")


def test_a_summed_map_is_hovered_zoomed_and_come_back_to(tab, machine):
    with opened(tab, machine) as page:
        for place, level in ((FAN, "74.0 dB"), (GEARBOX, "69.0 dB")):
            shares = (place["x_m"] + 1.05) / 2.1, (place["y_m"] + 0.05) / 1.1
            assert hover_text(page, "#maps", *shares).startswith(level)
        assert "2 sources, in 5 rows" in page.text_content("#source-detail")
        assert "A ring marks a source" in page.text_content("#marks")
        assert "126 Hz" not in page.locator("#band-sweep .xtick").all_text_contents()
        assert "126 Hz" in hover_text(page, "#band-sweep", 1.5 / 24, 5.5 / 21)

        drag(page, point_at(page, "#maps", 0.1, 0.1), point_at(page, "#maps", 0.5, 0.5))
        close_up = layout(page, "xaxis.range")
        assert np.ptp(close_up) < 1
        page.select_option("#band", index=2)
        settled(page).select_option("#range", label="10 dB")
        settled(page).set_viewport_size({"width": 1000, "height": 1500})
        page.wait_for_timeout(100)
        assert layout(settled(page), "xaxis.range") == pytest.approx(close_up, abs=0.01)
        page.set_viewport_size(DESKTOP)

        page.goto("about:blank")
        page.go_back(wait_until="commit")
        page.wait_for_selector("#map-detail:has-text('126 Hz')")
        assert page.input_value("#band-slider") == "2"
        assert page.input_value("#band").startswith("126 Hz")
        page.goto("about:blank")


def test_a_table_fits_silence_has_no_level_and_all_goes_on_paper_and_slides(tab, machine):
    with opened(tab, machine) as page:
        hidden_px = "box => box.scrollWidth - box.clientWidth"
        assert page.eval_on_selector("#source-section .scrolls", hidden_px) == 0
        assert rows(page, "regions")[0][:2] == ["quiet", "below the floor"]
        assert layout(page, "yaxis.range", "#band-series") == pytest.approx([27, 73], abs=0.1)
        text = hover_text(page, "#band-series", 0.5, 0.5)
        assert "quiet : below the floor" in text and "mean microphone : 70.0 dB" in text

        page.select_option("#band", index=1)
        settled(page).evaluate(
            """() => { const save = Plotly.downloadImage;
            Plotly.downloadImage = (figure, form) => save(window.slide = figure, form); }"""
        )
        page.hover(MAP)
        with page.expect_download() as download:
            page.click("#maps [data-title='Download the picture']")
        assert Image.open(download.value.path()).size == (1920, 1080)
        slide = page.evaluate("slide.layout")
        assert slide["title"]["text"] == "run.wav"
        assert "100 Hz third-octave band" in slide["title"]["subtitle"]["text"]
        assert slide["coloraxis"]["colorbar"]["title"]["text"] == "dB re 20 µPa"

        page.pdf(format="A4")
        assert page.locator("#provenance details td").first.is_visible()
        # A printer lays the page out anew, but runs no script for the new width.
        page.evaluate("window.onresize = null")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1000})  # A4 less its margins
        edges = "all => all.map(each => each.getBoundingClientRect().right)"
        rightmost = max(page.eval_on_selector_all(".main-svg, table", edges))
        page.emulate_media(media="null")
        page.set_viewport_size(DESKTOP)
        assert 600 < rightmost <= 688


def test_on_a_phone_the_map_fills_the_width_and_a_swipe_scrolls(chromium, machine):
    size = {"width": 390, "height": 700}
    phone = chromium.new_page(viewport=size, is_mobile=True, has_touch=True, offline=True)
    with opened(phone, machine) as page:
        box, whole = page.locator("#maps .nsewdrag").bounding_box(), layout(page, "xaxis.range")
        assert box["width"] > 0.8 * 390
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        touch = page.context.new_cdp_session(page)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
            finger = {"x": box["x"] + 100 + 3 * step, "y": box["y"] + 150 - 25 * step}
            fingers = [finger] * (kind != "touchEnd")
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        page.wait_for_timeout(100)
        assert page.evaluate("scrollY") > 50
        assert layout(page, "xaxis.range") == whole
    phone.close()


@pytest.mark.parametrize(("grid", "axis"), [("broadside", "yaxis"), ("circle", "polar.radialaxis")])
def test_a_curve_is_reset_to_its_own_scale(tab, tmp_path, grid, axis):
    with opened(tab, talkers(tmp_path, GRIDS[grid])) as page:
        page.select_option("#time", index=3)
        settled(page).select_option("#range", label="10 dB")
        assert "1 source below the range" in settled(page).text_content("#map-detail")
        rings = "chart => chart.data.filter(t => t.name === 'sources').map(t => t.y ?? t.r)"
        assert page.eval_on_selector(MAP, rings) == [[pytest.approx(50)]]
        box = page.locator(MAP).bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for reset in (
            lambda: page.click("#maps [data-title='Reset the view']"),
            lambda: double_click(page, x + 40, y - 60),
        ):
            drag(page, (x + 30, y - 30), (x + 100, y - 100))
            page.wait_for_timeout(400)  # or the next click would count as the second of two
            assert np.ptp(layout(page, f"{axis}.range")) < 9
            reset()
            wait_for_range(page, axis, (40, 51.2))


def test_a_click_in_a_pause_chooses_it_and_a_total_band_shows_its_range(tab, tmp_path):
    with opened(tab, talkers(tmp_path, CIRCLE)) as page:
        assert {row[1] for row in rows(page, "sources")} == {"890 Hz to 1.12 kHz"}
        page.mouse.click(*point_at(page, "#time-sweep", 0.5, 0.8))
        page.wait_for_selector("#map-detail:has-text('frame at 0.75 s')")
        assert page.input_value("#time-slider") == "2"


def test_a_cameras_view_of_directions_and_regions_with_no_level_at_all(tab, tmp_path):
    Image.new("RGB", (400, 300), "white").save(tmp_path / "photo.png")
    lit = [(0, 0, {"azimuth_deg": 22, "elevation_deg": -13}, 60)]
    contents = {"frequency_hz": [1, 2], "regions": {"rear": ({"azimuth_deg": [100, 170]}, np.nan)}}
    result = write_result(tmp_path / "r.h5", GRIDS["sphere"], lit, **contents)
    with opened(tab, result, "--photo", tmp_path / "photo.png", "--fov-deg", 90) as page:
        shot = page.screenshot(clip=page.locator("#maps .nsewdrag").bounding_box())
        assert not page.locator("#band-series .ytick").count()
        assert "below the floor" in page.text_content("#band-series")
    red, _, blue = np.asarray(Image.open(BytesIO(shot)).convert("RGB"), float).T
    spot = np.argwhere(red - blue > 80).mean(axis=0) / red.shape
    left, down = np.tan(np.radians(22)), np.tan(np.radians(13)) / np.cos(np.radians(22))
    assert spot == pytest.approx([0.5 - left / 2, 0.5 + down / 1.5], abs=0.01)
