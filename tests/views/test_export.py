import csv

import pytest

from tests.commands import refusal, succeed
from tests.views.results import AWKWARD_NAMES, PLANE, pascals_squared, write_result


def table(*arguments):
    return list(csv.DictReader(succeed("export", *arguments).stdout.splitlines()))


def test_sources_are_numbers_and_what_is_unknown_is_empty(tmp_path):
    lit = [(frame, 0, {"x_m": -0.512, "y_m": 0.25}, 60 + frame / 1000) for frame in range(5000)]
    rows = table(write_result(tmp_path / "r.h5", PLANE, lit, n_frames=5000))
    assert len(rows) == 5000
    expected = {"time_s": "2499.75", "x_m": "-0.512", "level_db": "64.999", "level_error_db": ""}
    assert rows[-1].items() >= (expected | {"level_units": "dB re 20 uPa"}).items()


def test_regions_by_frame_and_band_and_in_total(tmp_path):
    regions = {
        "hum": ({}, pascals_squared([[50, 40], [50, 40]])),
        "bang": ({}, [[0, 0], [0, pascals_squared(70)]]),
    }
    result = write_result(
        tmp_path / "r.h5", PLANE, n_frames=2, frequency_hz=[1, 2], regions=regions
    )
    rows = table(result, "--table", "regions")
    assert [row["level_db"] for row in rows] == ["", "", "", "70", "50", "40", "50", "40"]
    assert (rows[3]["region"], rows[3]["time_s"], rows[3]["frequency_hz"]) == ("bang", "0.75", "2")
    totals_db = {row["region"]: float(row["level_db"]) for row in table(result, "--table=ranking")}
    assert list(totals_db) == ["bang", "hum"]
    assert totals_db == pytest.approx({"bang": 66.99, "hum": 50.41}, abs=0.01)


def test_no_name_becomes_a_formula(tmp_path):
    regions = {name: ({}, 1.0) for name in AWKWARD_NAMES}
    result = write_result(tmp_path / "r.h5", PLANE, regions=regions)
    succeed("export", result, "--table", "regions", "-o", tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        names = {row["region"] for row in csv.DictReader(file)}
    assert names == {f"'{name}" if name[0] == "=" else name for name in AWKWARD_NAMES}


def test_only_an_earlier_export_is_replaced(tmp_path):
    result, output = write_result(tmp_path / "r.h5", PLANE), tmp_path / "mics.csv"
    output.write_text("x,y\n0,0\n")
    assert "--force" in refusal("export", result, "-o", output)
    succeed("export", result, "-o", output, "--force")
    succeed("export", result, "-o", output)
    assert "no regions" in refusal("export", result, "-o", output, "--table", "regions")
    assert output.read_text().count("\n") == 1 and output.read_text().startswith("time_s,")
