import json

import pytest

from tests.commands import ROOT, refusal, succeed, write_config
from tests.truth import line, ring, spiral

QUICKSTART = [ROOT / "sample_data/quickstart.wav", "-c", ROOT / "configs/quickstart.yaml", "-j1"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compared(*arguments):
    lines = succeed("compare", *arguments, "--json").stdout.splitlines()
    return {row["method"]: row for row in map(json.loads, lines)}


def simulated(tmp_path, name, scene, config):
    succeed("simulate", write_config(tmp_path / "scene.yaml", **scene), "-o", name)
    return [name, "-j1", "-c", write_config(tmp_path / "c.yaml", array=scene["array"], **config)]


def test_the_sample_is_scored_against_the_truth_beside_it(tmp_path):
    rows = compared(*QUICKSTART, "--methods", "CBF, clean-sc,music")
    assert list(rows) == ["cbf", "clean-sc", "music"]
    assert rows["cbf"]["misses"] >= 1  # two sources share its main lobe
    assert (rows["clean-sc"]["misses"], rows["clean-sc"]["false_sources"]) == (0, 0)
    assert rows["clean-sc"]["level_error_db"] < 0.5
    assert rows["clean-sc"]["position_error_m"] < 0.02
    assert rows["music"]["level_error_db"] is rows["music"]["strongest_db"] is None
    assert "pseudo" in rows["music"]["level_units"]
    assert (tmp_path / "quickstart.compare.png").read_bytes().startswith(b"\x89PNG")


def test_each_method_gives_what_localize_gives_with_its_keys():
    region = ["--set", "regions={left: {x_m: [-0.4, 0]}}"]
    keys = ["--set", "cbf.remove_diagonal=true", *region, "-o", "f.svg"]
    rows = compared(*QUICKSTART, "--methods", "cbf,srp-phat", *keys)
    for name, keys in [
        ("cbf", [*region, "--set", "method.remove_diagonal=true"]),
        ("srp-phat", []),
    ]:
        alone = succeed("localize", *QUICKSTART, "--set", f"method.name={name}", *keys, "--json")
        assert rows[name]["sources"] == json.loads(alone.stdout)["sources"]
    assert rows["cbf"]["regions"]["left"] == pytest.approx(71, abs=1)


def test_frames_full_scale_and_a_moved_reference_are_scored_rightly(tmp_path):
    scene = {
        "array": {"positions": spiral(16)},
        "sources": [
            {"x_m": 0.2, "y_m": 0.1, "z_m": 1, "level_db": 80, "active_s": [0, 1]},
            {"x_m": -0.3, "y_m": -0.2, "z_m": 1, "level_db": 70, "active_s": [1, 2]},
        ],
        "snr_db": 40,
        "recording": {"sample_rate_hz": 8000, "duration_s": 2, "full_scale_pa": 5},
    }
    axis = {"start": -0.5, "stop": 0.5, "step": 0.05}
    spectrum = {"block_size": 64, "range_hz": [1500, 2500], "bands": "total", "frame_s": 1}
    config = {"grid": {"x_m": axis, "y_m": axis, "z_m": 1}, "spectrum": spectrum}
    arguments = simulated(tmp_path, "two.wav", scene, config)
    row = compared(*arguments, "--methods=cbf", "--set", "array.reference=[0, 0, -1]")["cbf"]
    assert (row["misses"], row["false_sources"]) == (0, 0)
    assert row["level_error_db"] < 0.3


@pytest.mark.parametrize(
    ("mics_m", "source", "grid"),
    [
        (
            ring(8, 0.1),
            {"azimuth_deg": 359.4},
            {"azimuth_deg": {"start": 0, "stop": 358, "step": 2}},
        ),
        (
            line(8, 0.05),
            {"x_m": 20, "y_m": 40, "z_m": 0},
            {"angle_deg": {"start": -90, "stop": 90, "step": 1}},
        ),
    ],
)
def test_directions_are_scored_in_degrees(tmp_path, mics_m, source, grid):
    scene = {
        "array": {"positions": mics_m},
        "sources": [{**source, "level_db": 60}],
        "snr_db": 30,
        "spectra": {"frequencies_hz": [1500, 2000]},
    }
    table = succeed("compare", *simulated(tmp_path, "s.h5", scene, {"grid": grid}), "--methods=cbf")
    header, row = (text.split() for text in table.stdout.splitlines()[1:3])
    cells = dict(zip(header, row, strict=True))
    assert float(cells["position_error_deg"]) < 0.7
    assert float(cells["level_error_db"]) < 0.1
    assert (cells["misses"], cells["n_sources"]) == ("0", "2")
    assert "not written for" in refusal("compare", *QUICKSTART, "--truth", "s.h5.truth.json")


def test_refusals(tmp_path):
    assert "clean-sc" in refusal("compare", *QUICKSTART, "--methods", "cbf,cleansc")
    assert "empty" in refusal("compare", *QUICKSTART, "--methods", ",")
    assert "loop_gain" in refusal("compare", *QUICKSTART, "--set", "clean-sc.loopgain=1")
    (tmp_path / "photo.png").write_text("mine")
    assert "--force" in refusal("compare", *QUICKSTART, "-o", "photo.png")
    assert (tmp_path / "photo.png").read_text() == "mine"
