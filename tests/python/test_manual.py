"""The examples of docs/python.md, spectra from memory, and how a result shows itself."""

import json
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import asdict, replace

import h5py
import numpy as np
import pytest

from sparsebeam_cli import InputError, Result, Spectra, load_result, localize
from tests.commands import ROOT

MANUAL = (ROOT / "docs/python.md").read_text(encoding="utf-8")
*EXAMPLES, PLUGIN = re.findall(r"^```python\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def shown():
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        exec("\n".join(EXAMPLES), names)
    return names


def test_the_examples_give_what_they_say(shown):
    assert shown["result"].sources["level_db"][0] == pytest.approx(70, abs=0.5)
    assert shown["waves"].sources["angle_deg"] == pytest.approx([-20, 30], abs=0.3)
    assert shown["waves"].sources["level_db"] == pytest.approx([94, 88], abs=0.2)
    assert shown["points"].power[[70, 120]] == pytest.approx([1, 0.25], rel=0.05)
    assert np.count_nonzero(shown["points"].power) == 2
    assert shown["fused"].amplitude[80:101].sum() == pytest.approx(21 / 20, abs=0.15)
    assert shown["capon"].power.argmax() == 70


def test_spectra_from_memory_give_the_result_of_their_file(shown, tmp_path):
    snapshots = np.array([shown["snapshots"], shown["snapshots"][::-1]])
    with h5py.File(tmp_path / "spectra.h5", "w") as file:
        file["frequency_hz"], file["snapshots"] = [1715.0, 1500.0], snapshots
    config = shown["config"]
    from_file = localize(tmp_path / "spectra.h5", config)
    written = localize(Spectra([1715, 1500], snapshots), config, output=tmp_path / "result.h5")
    assert written.power.tolist() == from_file.power.tolist()
    csm = Spectra([1715, 1500], csm=snapshots @ snapshots.conj().mT / 20, n_snapshots=20)
    assert localize(csm, config).power == pytest.approx(from_file.power)
    assert localize(csm, config).provenance.input_sha256 != written.provenance.input_sha256
    assert isinstance(load_result(tmp_path / "result.h5"), Result)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Spectra([1, 2], np.ones((8, 20))), "2 frequencies, but spectra for 1"),
        (lambda: Spectra([1, 1], np.ones((2, 8, 20))), "repeated"),
        (lambda: Spectra(1, np.full((8, 2), np.nan)), "NaN"),
        (lambda: Spectra(1, np.ones((8, 2)), positions_m=np.ones((7, 3))), "8 channels"),
        (lambda: localize([[0.0, 1.0]] * 9), "a NumPy array"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_a_result_shows_itself(shown):
    result = shown["result"]
    assert repr(result) == (
        "<Result of ibf: 1 frame, 1 map at 1778 to 2239 Hz, 41 x_m x 41 y_m, 3 rows of sources>"
    )
    page = replace(result, method="<b>")._repr_html_()
    assert "<b>" not in page
    assert f"<td>{result.sources['level_db'][0]:.2f}</td>" in page
    assert "data:image/png;base64,iVBOR" in page
    assert shown["figure"]._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="no map at 100 Hz"):
        result.plot(band_hz=100)


def test_a_package_adds_a_method(tmp_path):
    assert len(PLUGIN.splitlines()) <= 20
    project = tomllib.loads(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1])["project"]
    ((group, entries),) = project["entry-points"].items()
    entries |= {"broken": "missing:METHOD", "cbf": entries["omp"]}
    (tmp_path / "sparsebeam_omp.py").write_text(PLUGIN)
    (record := tmp_path / "sparsebeam_omp-1.2.dist-info").mkdir()
    (record / "METADATA").write_text("Name: sparsebeam-omp\nVersion: 1.2\n")
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in entries.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))
    sample = [ROOT / "sample_data/quickstart.wav", "-c", ROOT / "configs/quickstart.yaml"]
    keys = ["--set", "method={name: omp, n_sources: 3}", "--json", "-o", tmp_path / "omp.h5"]
    done = subprocess.run(
        [sys.executable, "-m", "sparsebeam_cli", "localize", *sample, *keys],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, tmp_path)))},
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(done.stdout)["sources"][0]["level_db"] == pytest.approx(70, abs=0.5)
    assert re.findall(r"The method (\w+) of", done.stderr) == ["broken", "cbf"]
    assert load_result(tmp_path / "omp.h5").provenance.versions["method"] == "sparsebeam-omp 1.2"


@pytest.mark.parametrize(
    "keys",
    [
        "spectrum={block_size: 128, frequencies_hz: [1500, 2000], frame_s: 0.05}",
        "grid={points_m: [[0, 0, 1], [0.2, 0, 1], [0.2, 0.2, 1]]}",
        "holography={directivity: true}",
    ],
)
def test_a_result_in_memory_is_that_of_the_file(keys, tmp_path):
    sample = ROOT / "sample_data/quickstart.wav", ROOT / "configs/quickstart.yaml"
    overrides = [keys, "regions={z/b: {x_m: [0, 1]}, a: {x_m: [-1, 0]}}", "input.duration_s=0.1"]
    held, read = (
        asdict(localize(*sample, overrides=overrides, jobs=1, output=output))
        for output in (None, tmp_path / "result.h5")
    )
    assert repr(held) == repr(read)  # which tells orders and types, and takes NaN for NaN
    np.testing.assert_equal(held["datasets"], read["datasets"])
    assert held["power"].tolist() == read["power"].tolist()
