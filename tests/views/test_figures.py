from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from sparsebeam_cli import load_result, localize
from sparsebeam_cli.io.results import LevelScale
from sparsebeam_cli.views.figure import draw_result
from sparsebeam_cli.views.maps import draw_map
from tests.commands import ROOT, succeed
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


def pixels(result, *options):
    succeed("plot", result, "-o", result.with_suffix(".png"), *options)
    return np.asarray(Image.open(result.with_suffix(".png")).convert("L"), float)


def texts(result, *options):
    succeed("plot", result, "-o", result.with_suffix(".svg"), *options)
    drawing = ElementTree.parse(result.with_suffix(".svg"))
    return [each.text for each in drawing.iter("{http://www.w3.org/2000/svg}text")]


def shift_px(tmp_path, grid, first, second, *options, **contents):
    """How far right and up the dark spot moves in the PNG from one lit cell to another."""
    before, after = (
        pixels(write_result(tmp_path / "r.h5", grid, [lit], **contents), "--no-marks", *options)
        for lit in (first, second)
    )
    (row_0, column_0), (row_1, column_1) = (
        np.argwhere(darker > 100).mean(axis=0) for darker in (after - before, before - after)
    )
    return column_1 - column_0, row_0 - row_1


def at(**place):
    return (0, 0, place, 60)


@pytest.mark.parametrize(
    "grid",
    [PLANE | {"y_m": steps(0, 1, 0.25)}, GRIDS["mesh"], {"points_m": GRIDS["mesh"]["points_m"]}],
)
def test_x_runs_right_and_y_up_in_true_proportion(tmp_path, grid):
    right, up = shift_px(tmp_path, grid, at(x_m=-0.5, y_m=0.25), at(x_m=0.5, y_m=0.75))
    assert right > 300
    assert up == pytest.approx(right / 2, rel=0.01)


def test_azimuth_runs_right_and_elevation_up(tmp_path):
    first, second = at(azimuth_deg=-90, elevation_deg=-30), at(azimuth_deg=90, elevation_deg=30)
    right, up = shift_px(tmp_path, GRIDS["sphere"], first, second)
    assert right > 300
    assert up == pytest.approx(right / 3, rel=0.02)


def test_a_polar_plot_has_x_to_the_right_and_y_up(tmp_path):
    right, up = shift_px(tmp_path, CIRCLE, at(azimuth_deg=210), at(azimuth_deg=30))
    assert np.degrees(np.arctan2(up, right)) == pytest.approx(30, abs=10)  # the scale moves too


@pytest.mark.parametrize("kind", ["time", "frequency"])
def test_sweeps_run_right_and_their_angle_up(tmp_path, kind):
    first, second = (1, 1, {"angle_deg": -40}, 60), (3, 3, {"angle_deg": 40}, 60)
    contents = {"n_frames": 5, "frequency_hz": [100, 200, 300, 400, 500]}
    right, up = shift_px(tmp_path, GRIDS["broadside"], first, second, "--kind", kind, **contents)
    assert right > 300 and up > 150


def test_one_cell_in_a_million_is_seen(tmp_path):
    grid = {"x_m": steps(0, 1, 0.001), "y_m": steps(0, 1, 0.001), "z_m": 1}
    right, up = shift_px(tmp_path, grid, at(x_m=0.123, y_m=0.217), at(x_m=0.624, y_m=0.718))
    assert right > 300
    assert up == pytest.approx(right, abs=5)


def test_one_frame_in_thousands_is_seen(tmp_path):
    first, second = (1001, 0, {"azimuth_deg": 90}, 60), (3002, 0, {"azimuth_deg": 270}, 60)
    right, up = shift_px(tmp_path, CIRCLE, first, second, n_frames=4000)
    assert right > 500 and up > 200


@pytest.mark.parametrize("left", [-1, 1])
def test_the_axes_turn_to_the_photo_which_stays_upright(tmp_path, left):
    """The photo is stored on its side, as cameras do. Upright, its top left is dark."""
    upright = np.full((50, 100), 255, np.uint8)
    upright[10:20, 20:30] = 0
    notes = Image.Exif()
    notes[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "spot.jpg", exif=notes, quality=100)
    Image.new("L", (100, 50), 255).save(tmp_path / "blank.png")
    options = ["--no-marks", "--top-db", 60, "--photo-extent", left, -left, 0, 1, "--photo"]
    dark, lit = (
        write_result(tmp_path / f"{level_db}.h5", PLANE, [(0, 0, place, level_db)])
        for place, level_db in [({"x_m": 0, "y_m": 0}, 59), ({"x_m": left / 2, "y_m": 0.7}, 60)]
    )
    blank = pixels(dark, *options, tmp_path / "blank.png")
    spot = np.argwhere(blank - pixels(dark, *options, tmp_path / "spot.jpg") > 100).mean(axis=0)
    cell = np.argwhere(blank - pixels(lit, *options, tmp_path / "blank.png") > 100).mean(axis=0)
    assert cell == pytest.approx(spot, abs=3)
    assert (spot < np.array(blank.shape) / 2).all()


@pytest.mark.parametrize(
    ("grid", "contents", "expected"),
    [
        ("line", {}, ["x (m)", "y = 0 m, z = 1 m"]),
        ("points on a line", {}, ["x (m)"]),
        ("circle", {}, ["azimuth; radius in dB re 20 µPa"]),
        (
            "volume",
            {},
            ["x (m)", "y (m)", "z (m)", "maximum along the third axis  ·  spots 23 cm wide"],
        ),
        ("cloud", {"n_frames": 2}, ["Position against time", "z (m)"]),
        ("circle", {"n_frames": 3}, ["Direction against time", "time (s)"]),
        ("plane", {"frequency_hz": [500, 2000]}, ["Frequencies", "500 Hz", "2 kHz"]),
        ("broadside", {"frequency_hz": range(100, 200)}, ["Direction against frequency"]),
        ("one point", {}, ["x = 0 m, y = 0 m, z = 1 m: 60.0 dB re 20 µPa"]),
        ("one point", {"n_frames": 2, "frequency_hz": [1, 2]}, ["time (s)", "frequency (Hz)"]),
    ],
)
def test_the_picture_suits_the_result(tmp_path, grid, contents, expected):
    lit = [(0, 0, first_place(GRIDS[grid]), 60)]
    assert set(expected) <= set(
        texts(write_result(tmp_path / "r.h5", GRIDS[grid], lit, **contents))
    )


@pytest.mark.parametrize("grid", ["plane", "circle", "mesh", "cloud"])
def test_silence_is_drawn_as_such(tmp_path, grid):
    regions = {"all": ({}, np.nan), "of 0.2.0": ({}, 0.0)}
    result = write_result(tmp_path / "r.h5", GRIDS[grid], n_frames=2, regions=regions)
    kinds = [f"--kind={kind}" for kind in ("map", "time", "regions")]
    expected = {"nothing found", "all: below the floor", "of 0.2.0: below the floor"}
    assert expected <= set(texts(result, "--normalise", *kinds))
    assert not len(draw_result(load_result(result), ["regions"]).axes[0].get_yticks())


@pytest.mark.parametrize("label", ["dB re 1 FS", "dB, pseudo-spectrum"])
def test_only_pascals_are_called_pascals(tmp_path, label):
    lit, scale = [at(x_m=0, y_m=0.5)], LevelScale("1", 1.0, label)
    shown = texts(write_result(tmp_path / "r.h5", PLANE, lit, scale=scale))
    assert label in shown
    assert not [text for text in shown if "Pa" in text or "SPL" in text]


def test_names_stay_text(tmp_path):
    names = [name[:40] for name in AWKWARD_NAMES]
    regions = {name: ({"x_m": [0, 1]}, 1e-4) for name in names}
    result = write_result(tmp_path / "r.h5", PLANE, regions=regions, recording="/a/$\\nope$<b>.wav")
    shown = texts(result)
    assert "$\\nope$<b>.wav" in shown
    assert [shown.count(name) for name in names] == [2] * len(names)  # in the key and the ranking


def test_a_region_has_one_colour_on_the_map_in_the_key_and_in_its_spectrum(tmp_path):
    regions = {"z": ({"x_m": [0.2, 0.4]}, 1e-2), "a": ({"x_m": [-0.9, -0.7]}, 1e-4)}
    result = write_result(tmp_path / "r.h5", PLANE, frequency_hz=[1, 2], regions=regions)
    figure = draw_result(load_result(result), ["map", "regions"])
    (outline,) = (line for line in figure.axes[0].lines if line.get_xdata().min() == 0.2)
    (spectrum,) = (line for line in figure.axes[-1].lines if line.get_ydata()[0] > 70)
    in_keys = [
        handle.get_color()
        for key in figure.legends
        for handle, text in zip(key.legend_handles, key.texts, strict=True)
        if text.get_text().startswith("z")
    ]
    assert in_keys == [outline.get_color(), spectrum.get_color()] == [outline.get_color()] * 2


def test_a_track_is_not_drawn_across_the_seam_or_a_pause(tmp_path):
    path_deg = {0: 345, 1: 355, 2: 359.9, 3: 10, 5: 20}
    lit = [(frame, 0, {"azimuth_deg": each}, 60) for frame, each in path_deg.items()]
    figure = draw_result(load_result(write_result(tmp_path / "r.h5", CIRCLE, lit, n_frames=6)))
    (lines,) = (each for each in figure.axes[0].collections if hasattr(each, "get_segments"))
    joined_deg = [segment[:, 1] for segment in lines.get_segments()]
    np.testing.assert_allclose(joined_deg, [[345, 355], [-0.1, 10]])


def test_a_map_sums_its_bands_and_averages_its_frames(tmp_path):
    power = np.zeros((4, 3, 21 * 11))
    power[:, :, 7] = pascals_squared([[60, 60, 50], [60, 60, 50], [0, 0, 0], [0, 0, 0]])
    contents = {"n_frames": 4, "frequency_hz": [100, 200, 400], "power": power}
    result = load_result(write_result(tmp_path / "r.h5", PLANE, **contents))

    def top_db(**choice):
        return draw_map(Figure().add_subplot(), result, **choice).get_clim()[1]

    assert top_db() == pytest.approx(10 * np.log10(2.1e6 / 2), abs=1e-3)
    assert top_db(band_hz=(390, 390), time_s=(0.7, 0.7)) == pytest.approx(50)
    assert top_db(band_hz=(100, 200), time_s=(0, 1)) == pytest.approx(63.01, abs=0.01)


def test_the_python_example_in_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_result("run.h5", PLANE, [at(x_m=0, y_m=0)], regions={"all": ({}, 1.0)})
    page, names = (ROOT / "docs/pictures-and-reports.md").read_text(encoding="utf-8"), {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert names["colours"].get_clim() == (50, 70)
    assert (tmp_path / "run.pdf").read_bytes().startswith(b"%PDF")


def test_holography_shows_a_monopoles_power_and_its_intensity_pointing_away(tmp_path):
    scene = ["--set", "sources=[{x_m: 0, y_m: 0, z_m: 1, level_db: 70}]", "--set", "snr_db=40"]
    scene += ["--set", "spectra={frequencies_hz: [2000]}"]
    succeed("simulate", ROOT / "configs/quickstart-scene.yaml", *scene, "-o", tmp_path / "s.h5")
    field = {"x_m": steps(-0.4, 0.4, 0.1), "y_m": 0, "z_m": steps(0.2, 0.8, 0.1)}
    config = {"grid": {"x_m": steps(-0.2, 0.2, 0.1), "y_m": 0, "z_m": 1}}
    config["holography"] = field | {"directivity": True, "directivity_step_deg": 30}
    figure = draw_result(localize(tmp_path / "s.h5", config, jobs=1), ["holography"])
    shown = [text.get_text() for text in figure.texts]
    assert {"Sound pressure in the field", "Active intensity", "Directivity"} <= set(shown)
    (total,) = (text for text in shown if text.endswith("dB re 1 pW"))
    assert float(total.split()[2]) == pytest.approx(70 + 10.85, abs=1)  # over a sphere of 1 m
    (arrows,) = (each for axes in figure.axes for each in axes.collections if hasattr(each, "U"))
    away = np.array([arrows.X, arrows.Y - 1])
    np.testing.assert_allclose([arrows.U, arrows.V], away / np.hypot(*away), atol=0.05)
