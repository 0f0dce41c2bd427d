import json
import shutil

import h5py
import numpy as np
import pytest

from sparsebeam_cli import load_result, localize
from sparsebeam_cli.pipeline import tasks, workers
from tests.cli.conftest import plane
from tests.commands import ROOT, invoke, refusal, succeed

FIXTURES = ROOT / "tests/fixtures"


@pytest.mark.parametrize(
    "settings",
    [
        ["method.name=ibf"],
        ["method.name=cbf", "spectrum.bands=total"],
        ["method.name=mvdr", "spectrum.bands=third-octave"],
        ["method.name=lasso", "method.mu_1=20%", "spectrum.bands=third-octave"],
        ["method.name=bbf", "spectrum.bands=total", "spectrum.frame_s=0.05"],
    ],
)
def test_maps_are_bit_identical_for_any_jobs_a_pipe_and_a_rerun(
    record, config, here, monkeypatch, settings
):
    monkeypatch.setattr(workers, "_WORTH_A_POOL_S", 0)
    if "method.name=mvdr" in settings:
        monkeypatch.setattr(tasks, "_BRIEF_PRODUCTS", (0, np.inf))  # so that threads share it
    sets = [
        word for each in ["spectrum.range_hz=[1500, 2600]", *settings] for word in ("--set", each)
    ]
    for jobs in (1, 2, 3):
        succeed("localize", record(), "-c", config, *sets, "--jobs", jobs, "-o", f"{jobs}.h5")
    piped = (here / "take.wav").read_bytes()
    succeed("localize", "-", "-c", config, *sets, "-o", "piped.h5", stdin=piped)
    succeed("rerun", "1.h5", "-o", "again.h5")
    first = load_result("1.h5")
    assert first.power.max() > 0
    for name in ("2.h5", "3.h5", "piped.h5", "again.h5"):
        assert load_result(name).power.tobytes() == first.power.tobytes()
        assert load_result(name).sources.tobytes() == first.sources.tobytes()


def test_rerun_needs_only_the_result_and_its_recording(record, config, here):
    (here / "gains.txt").write_text("2\n" * 12)
    (here / "points.csv").write_text("x,y,z\n0.2,-0.1,0.8\n0,0,0.8\n0.1,0.1,0.8\n")
    (here / "weights.txt").write_text("1\n2\n3\n")
    sets = ["input.calibration=gains.txt", "grid={file: points.csv}"]
    sets += ["method={name: weighted-lasso, weights: weights.txt, mu_1: 10%}"]
    localize(record(), config, overrides=sets, output="r.h5", jobs=1)
    for name in ("gains.txt", "points.csv", "weights.txt", "mics.csv", "config.yaml"):
        (here / name).unlink()
    assert succeed("rerun", "r.h5", "--check").stdout == "identical\n"
    assert "is an input" in refusal("rerun", "r.h5", "-o", "r.h5")


def test_rerun_refuses_a_changed_input_and_takes_a_moved_or_piped_one(record, config, here):
    succeed("localize", record(), "-c", config, "-o", "r.h5")
    shutil.move("take.wav", "moved.wav")
    assert "--input" in refusal("rerun", "r.h5", "--check")
    record(seed=1)
    assert "SHA-256" in refusal("rerun", "r.h5", "--check")
    succeed("rerun", "r.h5", "--check", "--input", "moved.wav")
    piped = (here / "moved.wav").read_bytes()
    succeed("localize", "-", "-c", config, "-o", "piped.h5", stdin=piped)
    assert "--input" in refusal("rerun", "piped.h5")
    succeed("rerun", "piped.h5", "--check", "--input", "-", stdin=piped)


@pytest.mark.parametrize(("factor", "status"), [(1 + 1e-9, 0), (1.01, 1), (np.nan, 1)])
def test_check_sets_the_exit_status(record, config, factor, status):
    succeed("localize", record(), "-c", config, "-o", "r.h5")
    with h5py.File("r.h5", "r+") as file:
        file["power"][...] *= factor
    outcome = invoke("rerun", "r.h5", "--check", "--json")
    assert (outcome.exit_code, json.loads(outcome.stdout)["agrees"]) == (status, not status)


def test_files_of_format_version_1_open_whole():
    """Both hold a source of 60 dB at (0.2, -0.1, 0.8) m; fixtures/README.md has their origin."""
    result = load_result(FIXTURES / "result-v1.h5")
    with h5py.File(FIXTURES / "result-v1.h5") as file:
        np.testing.assert_array_equal(result.power, file["power"])
        assert set(result.diagnostics) == set(file["diagnostics"])
    assert result.power.shape == (1, 2, 9, 9)
    assert list(result.regions) == ["right/low"]
    assert result.diagnostics["converged"].all()
    assert {"aperture", "holography/sound_power"} <= set(result.datasets)
    assert result.provenance.config["method"]["name"] == "ibf"
    again = localize(FIXTURES / "spectra-v1.h5", {"grid": plane()}, jobs=1)
    assert again.provenance.input_sha256 == result.provenance.input_sha256
    for table in (result.sources, again.sources):
        found = table[["x_m", "y_m", "level_db"]].tolist()
        np.testing.assert_allclose(found, [[0.2, -0.1, 60]] * 2, rtol=0.01, atol=0.003)
    assert succeed("info", FIXTURES / "result-v1.h5").stdout.startswith("kind:          result")


def test_a_later_format_is_refused(here):
    shutil.copyfile(FIXTURES / "result-v1.h5", "later.h5")
    with h5py.File("later.h5", "r+") as file:
        file.attrs["format_version"] = 99
    assert "upgrade" in refusal("info", "later.h5")
