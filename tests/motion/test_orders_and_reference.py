import numpy as np
import pytest
import soundfile

from benchmarks import moving_scenes as scenes
from sparsebeam_cli import InputError, load_result, localize
from tests.commands import ROOT, refusal, succeed, write_config


@pytest.fixture(scope="module")
def run_up():
    return scenes.run_up(1001, seconds=3, frame_s=0.75)


@pytest.mark.parametrize("method", ["ibf", "cbf"])
def test_each_order_has_its_level_at_every_speed(run_up, method):
    result = localize(run_up.samples, run_up.config, overrides=[f"method={method}"], jobs=1)
    # The first frame's blocks start with the first pulse, up to a turn (80 rpm) late.
    first_rpm, *later_rpm = result.datasets["rpm"].values
    assert 900 < first_rpm < 980
    assert later_rpm == pytest.approx([1500, 2100, 2700], rel=0.005)
    for order, (x_m, y_m, level_db) in zip((24, 57), run_up.truth, strict=True):
        rows = result.sources[result.sources["order"] == order]
        assert rows["level_db"] == pytest.approx(level_db(result.datasets["rpm"].values), abs=1)
        assert np.hypot(rows["x_m"] - x_m, rows["y_m"] - y_m).max() < 0.05
        assert rows["tone_hz"] == pytest.approx(order * rows["rpm"] / 60)


def test_without_frames_an_order_has_its_mean_level(run_up):
    keys = ["spectrum={orders: [57]}", "method=clean-sc"]
    (row,) = localize(run_up.samples, run_up.config, overrides=keys, jobs=1).sources
    assert row["level_db"] == pytest.approx(64, abs=0.3)
    with pytest.raises(InputError, match="order 300 is above the Nyquist"):
        localize(run_up.samples, run_up.config, overrides=["spectrum.orders=[300]"])


@pytest.mark.parametrize("method", ["ibf", "cbf", "clean-sc"])
def test_only_what_is_coherent_with_the_reference_is_listed(method):
    scene = scenes.faint_part(1001)
    if method == "cbf":  # a geometry may also list the reference
        scene.config["array"]["positions"].append([0, 0, 0])
    rows = localize(scene.samples, scene.config, overrides=[f"method={method}"], jobs=1).sources
    assert len(rows) == 1
    assert (abs(scenes.errors(rows, scene.truth)) < [0.02, 1.5]).all()


def test_a_simulated_run_up_is_mapped_drawn_and_repeated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array, place = {"positions": str(ROOT / "configs/arrays/spiral-24.csv")}, {"y_m": 0, "z_m": 1}
    scene = write_config(
        tmp_path / "scene.json",
        array=array,
        tacho={"rpm": [1200, 2400], "pulses_per_turn": 2},
        sources=[{"x_m": 0.2, **place, "level_db": 70, "order": 50}],
        snr_db=20,
        recording={"sample_rate_hz": 8000},
    )
    config = write_config(
        tmp_path / "config.json",
        input={"calibration": 1, "tacho": {"channel": 24, "pulses_per_turn": 2}},
        array=array,
        grid={"x_m": scenes.span(-0.4, 0.4, 0.02), **place},
        spectrum={"orders": [49, 50], "frame_s": 0.5},
        method="cbf",
    )
    succeed("simulate", scene, "-o", "up.wav")
    succeed("localize", "up.wav", "-c", config, "-o", "up.h5", "--jobs", 1)
    rows = load_result("up.h5").sources[["order", "rpm", "level_db"]]
    rows = rows[rows["level_db"] > 70 - 35].tolist()  # below that an order leaks into the next
    assert (abs(np.array(rows) - [[50, 1500, 70], [50, 2100, 70]]) <= [0, 30, 0.3]).all()
    succeed("plot", "up.h5", "-o", "up.svg")
    assert "speed (rpm)" in (tmp_path / "up.svg").read_text(encoding="utf-8")
    assert succeed("rerun", "up.h5", "--check").stdout == "identical\n"
    whole = ["--set", "spectrum.frame_s=null"]
    assert "cannot hold" in refusal("csm", "up.wav", "-c", config, *whole, "-o", "s.h5")


def test_simulate_moves_a_tone_as_the_retarded_times_do(tmp_path):
    mics_m, place_m = scenes.spiral(5, 0.5), [0.3, 0, 1]
    scene = write_config(
        tmp_path / "scene.json",
        array={"positions": mics_m},
        motion={"rotation": {"centre_m": [0, 0, 1], "axis": [0, 0, 1], "rpm": 3000}},
        sources=[{"x_m": 0.3, "y_m": 0, "z_m": 1, "level_db": 70, "frequency_hz": 2000}],
        recording={"sample_rate_hz": scenes.RATE_HZ, "duration_s": 0.1},
    )
    succeed("simulate", scene, "-o", tmp_path / "fan.wav")
    path = scenes.circling(place_m, lambda t: 50 * t)
    waves = [
        scenes.heard(scenes.tone(2000, 70, phase), path, mics_m, 0.1, place_m).ravel()
        for phase in (0, np.pi / 2)
    ]
    samples = soundfile.read(tmp_path / "fan.wav")[0].ravel()
    shares, (left,), *_ = np.linalg.lstsq(np.transpose(waves), samples)
    assert np.linalg.norm(shares) == pytest.approx(1, abs=0.005)
    assert left < 1e-4 * samples @ samples
