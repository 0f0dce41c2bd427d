"""Shared folders, copies, read-only results and unusual standard streams."""

import csv
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile

from sparsebeam_cli import load_result, localize
from sparsebeam_cli.io.claims import claimed
from sparsebeam_cli.solvers import quadratic
from tests.commands import PROGRAM, invoke, refusal, spawn, succeed

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses POSIX descriptors")


def summary(folder="out"):
    with Path(folder, "summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("batch", [False, True])
def test_runs_at_once_keep_all_their_results(record, config, here, batch):
    places_m = {"a": -0.3, "b": 0.0, "c": 0.3}
    for folder, x_m in places_m.items():
        record(f"{folder}/take.wav", (x_m, 0, 0.8))
    commands = [
        [*PROGRAM, "localize", f"{each}/{'' if batch else 'take.wav'}", "-c", config, "-o", "out/"]
        for each in places_m
    ]
    runs = [subprocess.Popen([*each, "--json"], stdout=subprocess.PIPE) for each in commands]
    outputs = [json.loads(run.communicate()[0])["output"] for run in runs]
    found_m = [load_result(output).sources[0]["x_m"] for output in outputs]
    assert found_m == pytest.approx(list(places_m.values()), abs=0.05)
    assert not batch or sorted(row["output"] for row in summary()) == sorted(outputs)
    assert not list(here.glob("out/.*"))


def test_a_name_that_another_run_holds_is_not_taken(record, config, here):
    with claimed(here / "take.result.h5"):
        line = json.loads(succeed("localize", record(), "-c", config, "--json").stdout)
        assert "Another run" in refusal(
            "localize", "take.wav", "-c", config, "-o", "take.result.h5"
        )
    assert line["output"].startswith("take-")
    assert not (here / "take.result.h5").exists()


def test_the_summary_keeps_earlier_rows_and_has_the_warnings(record, config):
    samples, rate_hz = soundfile.read(record("b.wav"))
    soundfile.write("b.wav", samples * (np.arange(12) != 4), rate_hz)
    invoke("localize", record("a.wav"), "b.wav", "c.wav", "-c", config, "-o", "out")
    first = summary()
    succeed("localize", record("c.wav"), record("d.wav"), "-c", config, "-o", "out")
    succeed("localize", "c.wav", "d.wav", "-c", config, "-o", "out")
    rows = summary()
    assert rows[:2] == first[:2]
    assert [row["input"][0] + row["status"] for row in rows[2:]] == ["cskipped", "dskipped"]
    assert "Channel 4 is dead" in rows[1]["warnings"]
    assert float(rows[0]["y_m"]) < 0  # still a number


def test_a_batch_resumes_in_a_copy_of_its_folder(record, config, here, monkeypatch):
    names = ["a/take.wav", "b/take.wav", "c/take.wav", "other.wav"]
    for seed, name in zip((0, 0, 1, 2), names, strict=True):
        record(f"first/{name}", seed=seed)
    record("first/quiet.wav", seed=9, rms_pa=1e-4)
    keys = ["-c", config, "-o", "out", "--set", "method.name=ibf"]
    keys += ["--set", "input.background=quiet.wav"]
    monkeypatch.chdir(here / "first")
    succeed("localize", *names[:3], *keys)
    assert len({row["output"] for row in summary()}) == 3
    succeed("localize", *names[2:], *keys)
    monkeypatch.chdir(shutil.copytree(here / "first", here / "copy"))
    record("copy/new.wav")
    lines = succeed("localize", *names, "new.wav", *keys, "--json")
    assert [json.loads(each)["skipped"] for each in lines.stdout.splitlines()] == [
        *[True] * 4,
        False,
    ]
    assert len(list(Path("out").glob("*.h5"))) == len(summary()) == 5


def test_a_read_only_result_needs_force(record, config, here):
    arguments = ["localize", record("a.wav"), record("b.wav"), "-c", config, "-o", "out"]
    succeed(*arguments)
    result = here / "out/a.result.h5"
    result.chmod(0o444)
    earlier, changed = result.read_bytes(), ["--set", "spectrum.overlap=0"]
    succeed(*arguments)  # up to date, so nothing is written
    assert "read-only" in invoke(*arguments, *changed).stderr
    assert "--force" in refusal("localize", "a.wav", "-c", config, *changed, "-o", result)
    assert result.read_bytes() == earlier
    succeed(*arguments, *changed, "--force")
    assert result.read_bytes() != earlier


def test_files_that_this_process_holds_open_still_load(record, config):
    xarray = pytest.importorskip("xarray")
    succeed("csm", record(), "-c", config, "-o", "spectra.h5")
    with h5py.File("spectra.h5"):
        localize("spectra.h5", config, output="r.h5")
    with xarray.open_dataset("r.h5", engine="h5netcdf") as viewed:
        assert (load_result("r.h5").power == viewed["power"].values).all()
        localize("take.wav", config, output="r.h5")


@on_linux
@pytest.mark.parametrize("closed", [(1,), (2,), (0, 1, 2)])
def test_closed_streams_cost_no_result(record, config, closed):
    for command in (["localize", record(), "-c", config, "-o", "r.h5"], ["export", "r.h5"]):
        outcome = spawn(*command, preexec_fn=lambda: [os.close(each) for each in closed])
        assert (outcome.returncode, outcome.stderr) == (0, b"")
    assert len(load_result("r.h5").sources) == 1


@on_linux
def test_output_to_a_full_disk_is_one_line(record, config):
    for command in (["localize", record(), "-c", config, "-o", "r.h5"], ["--help"]):
        with Path("/dev/full").open("w") as full:
            outcome = subprocess.run([*PROGRAM, *command], stdout=full, stderr=subprocess.PIPE)
        (line,) = outcome.stderr.splitlines()
        assert (outcome.returncode, line[:6]) == (1, b"Error:")


def test_names_outside_the_code_page(record, config):
    options = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "check": True}
    region = ["--set", "regions={风扇: {x_m: [0, 0.4]}}"]
    table = spawn("localize", record(), "-c", config, *region, "-o", "r.h5", **options).stdout
    assert rb"\u98ce" in table
    assert "风扇" in spawn("export", "r.h5", "--table", "ranking", **options).stdout.decode()


def test_osqp_in_threads_silences_only_itself(capsys, monkeypatch):
    solve, stream = quadratic.osqp.OSQP.solve, sys.stdout
    solving, printed = threading.Barrier(3, timeout=60), threading.Barrier(3, timeout=60)

    def noisy(*arguments, **options):
        print("the solver's chatter")
        solving.wait()
        printed.wait()
        return solve(*arguments, **options)

    monkeypatch.setattr(quadratic.osqp.OSQP, "solve", noisy)
    problem = np.eye(2), -np.ones(2), np.eye(2), np.zeros(2), np.full(2, 5.0)
    with ThreadPoolExecutor(2) as threads:
        solutions = [threads.submit(quadratic.solve_quadratic, *problem) for _ in range(2)]
        solving.wait()
        print("the table")
        printed.wait()
    assert solutions[0].result().x == pytest.approx([1, 1])
    assert sys.stdout is stream
    assert capsys.readouterr().out == "the table\n"
