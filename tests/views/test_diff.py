import json

import numpy as np
import pytest

from sparsebeam_cli import load_result, localize
from sparsebeam_cli.io.results import LevelScale
from sparsebeam_cli.views.changes import changes_between
from sparsebeam_cli.views.changes_figure import draw_changes
from sparsebeam_cli.views.choices import Choices
from sparsebeam_cli.views.selection import select
from tests.commands import refusal, succeed
from tests.views.results import GRIDS, PLANE, first_place, pascals_squared, write_result

FAN, VALVE, RATTLE = ({"x_m": x_m, "y_m": 0.5} for x_m in (-0.6, 0, 0.6))


@pytest.fixture
def pair(tmp_path):
    """The fan falls by 6 and 10 dB, the valve is mended, and a rattle is new."""

    def write(name, fan_db, other, valve_db):
        lit = [(0, band, FAN | {"level_error_db": 0.3}, fan_db[band]) for band in (0, 1)]
        regions = {
            "fan": ({"x_m": [-0.8, -0.4]}, pascals_squared([fan_db])),
            "valve": ({"x_m": [-0.2, 0.2]}, pascals_squared([[np.nan, valve_db]])),
        }
        contents = {
            "frequency_hz": [500, 1000],
            "diagnostics": {"floor_power": pascals_squared(40)},
        }
        lit.append((0, 1, other, 65))
        return write_result(tmp_path / name, PLANE, lit, regions=regions, **contents)

    return write("a.h5", [70, 70], VALVE, 65), write("b.h5", [64, 60], RATTLE, np.nan)


def test_regions_bands_and_sources(pair):
    changes = json.loads(succeed("diff", *pair, "--json").stdout)
    fan, valve = changes["regions"]
    assert [fan[key] for key in ("before_db", "after_db", "change_db")] == pytest.approx(
        [73.01, 65.46, -7.55], abs=0.01
    )
    assert [band["change_db"] for band in fan["bands"]] == pytest.approx([-6, -10])
    assert fan["bands"][0]["change_error_db"] == pytest.approx(0.3 * 2**0.5)
    assert valve["after_db"] is valve["change_db"] is None
    assert valve["change_at_most_db"] == pytest.approx(-25)
    assert changes["bands"][0]["change_db"] == pytest.approx(-6)
    statuses = {round(each["x_m"], 6): each["status"] for each in changes["sources"]}
    assert statuses == {-0.6: "kept", 0: "gone", 0.6: "new"}
    assert "65.00  below the floor   < -25.00" in succeed("diff", *pair).stdout


def test_the_figure_has_one_scale_and_the_difference(pair):
    before, after = (select(load_result(each)) for each in pair)
    figure = draw_changes(before, after, changes_between(before, after), None, Choices())
    first, second, difference = (axes.images[0] for axes in figure.axes if axes.images)
    assert first.get_clim() == second.get_clim()
    line = difference.get_array()[len(difference.get_array()) // 2]
    fan, valve, rattle = (line[int((x_m + 1.05) / 2.1 * len(line))] for x_m in (-0.6, 0, 0.6))
    assert fan == pytest.approx(-7.55, abs=0.02) and valve < -10 and rattle > 10


@pytest.mark.parametrize("grid", ["circle", "volume", "mesh", "one point"])
def test_every_kind_of_grid_is_drawn_against_silence(tmp_path, grid):
    before = write_result(tmp_path / "a.h5", GRIDS[grid], [(0, 0, first_place(GRIDS[grid]), 60)])
    after = write_result(tmp_path / "b.h5", GRIDS[grid])
    assert "gone" in succeed("diff", before, after, "-o", tmp_path / "d.svg").stdout
    assert "Change by band" in (tmp_path / "d.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"grid": PLANE | {"z_m": 2}}, "z_m 1 against x_m -1 to 1 in 21 points"),
        ({"frequency_hz": [2000]}, "bands differ: 1 kHz against 2 kHz"),
        ({"scale": LevelScale("FS^2", 1.0, "dB re 1 FS")}, "dB re 20 uPa against dB re 1 FS"),
        ({"scale": LevelScale("1", 1.0, "dB"), "method": "music"}, "music are no levels"),
        ({"method": "cbf"}, "differ in kind"),
    ],
)
def test_unlike_results_are_refused_with_the_cause(tmp_path, contents, cause):
    before = write_result(tmp_path / "a.h5", PLANE)
    after = write_result(tmp_path / "b.h5", **{"grid": PLANE} | contents)
    assert cause in refusal("diff", before, after)


def test_a_region_that_was_moved_is_left_out_with_a_warning(tmp_path):
    pair = [
        write_result(tmp_path / f"{end}.h5", PLANE, regions={"fan": ({"x_m": [-1, end]}, 1.0)})
        for end in (0, 1)
    ]
    outcome = succeed("diff", *pair, "--json")
    assert not json.loads(outcome.stdout)["regions"] and "fan is not the same" in outcome.stderr


def test_the_error_is_the_scatter_between_takes_of_one_noise():
    """The source stands square on to a line, so every microphone gets the same samples."""
    config = {
        "input": {"sample_rate_hz": 8000},
        "array": {"positions": [[0.05 * index, 0, 0] for index in range(6)]},
        "grid": {"angle_deg": {"start": -60, "stop": 60, "step": 10}},
        "spectrum": {"block_size": 128, "range_hz": [1000, 2500], "bands": "third-octave"},
        "method": {"name": "cbf"},
        "regions": {"ahead": {"angle_deg": [-30, 30]}},
    }
    rng, ratios = np.random.default_rng(0), []
    for _ in range(12):
        takes = rng.normal(size=(2, 8000, 1)) + 0.1 * rng.normal(size=(2, 8000, 6))
        results = [localize(take, config, jobs=1) for take in takes]
        bands = changes_between(*map(select, results)).regions[0]["bands"]
        ratios += [band["change_db"] / band["change_error_db"] for band in bands]
    assert np.std(ratios) == pytest.approx(1, abs=0.25)
    measured = results[1].diagnostics["measured_power"].sum()
    assert measured == pytest.approx(np.ptp(results[1].band_edges_hz) / 4000, rel=0.1)
