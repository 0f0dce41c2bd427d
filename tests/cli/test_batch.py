import csv
import json
import os
import sys

import pytest

from sparsebeam_cli import load_result
from sparsebeam_cli.pipeline import batch
from tests.commands import invoke, refusal, succeed


def run(*arguments, stdin=None):
    outcome = invoke("localize", *arguments, "-o", "out", "--json", stdin=stdin)
    return outcome.exit_code, [json.loads(line) for line in outcome.stdout.splitlines()]


def peak_x_m(line):
    return round(load_result(line["output"]).sources[0]["x_m"], 1)


@pytest.mark.parametrize("jobs", [1, 2])
def test_one_bad_file_does_not_stop_the_rest(record, config, here, jobs):
    (here / "=bad.wav").write_bytes(b"no audio")
    inputs = [record("a.wav", (-0.2, 0, 0.8)), "=bad.wav", "gone.wav", record("b.wav")]
    status, lines = run(*inputs, "-c", config, "--jobs", jobs)
    assert status == 1
    assert [line["input"] for line in lines] == inputs
    assert ["error" in line for line in lines] == [False, True, True, False]
    assert [peak_x_m(lines[0]), peak_x_m(lines[3])] == [-0.2, 0.2]
    with (here / "out/summary.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["done", "failed", "failed", "done"]
    assert rows[1]["input"] == "'=bad.wav"
    assert float(rows[0]["x_m"]) == pytest.approx(-0.2, abs=0.02)


def test_a_folder_or_a_list_names_the_inputs(record, config, here):
    names = [record("takes/2.WAV"), record("takes/10.wav")]
    (here / "takes/notes.txt").write_text("no recording")
    for _ in range(2):  # the results that now lie among the recordings are no inputs
        table = succeed("localize", "takes", "-c", config, "-o", "takes").stdout.splitlines()
        assert [row.split()[0] for row in table] == ["input", *names]
    listed = "\ufeff" + "\r\n\r\n".join(names)
    status, lines = run("--files-from", "-", "-c", config, stdin=listed.encode())
    assert (status, [line["input"] for line in lines]) == (0, names)
    assert "--files-from" in refusal("localize", "-", names[0], "-c", config)


def test_equal_names_never_share_a_result_within_a_batch_or_across_batches(record, config):
    places_m = {"a": -0.3, "b": -0.1, "c": 0.1, "d": 0.3}
    for folder, x_m in places_m.items():
        record(f"{folder}/take.wav", (x_m, 0, 0.8))
    lines = [line for each in ("a", "b", "cd", "ac") for line in run(*each, "-c", config)[1]]
    assert [peak_x_m(line) for line in lines] == [places_m[folder] for folder in "abcdac"]
    assert len({line["output"] for line in lines}) == 4


def test_only_the_same_content_config_and_version_are_skipped(record, config, here, monkeypatch):
    def skipped(*more):
        _, lines = run("a.wav", "b.wav", "-c", config, "--jobs", 1, *more)
        assert all(line["sources"] for line in lines)
        return [line["skipped"] for line in lines]

    record("a.wav"), record("b.wav")
    assert skipped() == [False, False]
    assert skipped() == [True, True]
    assert skipped("--force") == [False, False]
    before = (here / "b.wav").stat()
    record("b.wav", seed=1)
    os.utime("b.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert skipped() == [True, False]
    (here / "mics.csv").write_text((here / "mics.csv").read_text().replace("0.0000", "0.0001"))
    assert skipped() == [False, False]
    later = {"sparsebeam": "99"}
    monkeypatch.setattr("sparsebeam_cli.pipeline.job.software_versions", lambda: later)
    assert skipped() == [False, False]
    assert skipped("--set", "spectrum.overlap=0.25") == [False, False]


def test_a_users_own_files_in_the_folder_are_kept(record, config, here):
    (here / "out").mkdir()
    (here / "out/a.result.h5").write_text("mine")
    status, lines = run(record("a.wav"), record("b.wav"), "-c", config)
    assert (status, ["error" in line for line in lines]) == (1, [True, False])
    assert (here / "out/a.result.h5").read_text() == "mine"
    (here / "out/summary.csv").write_text("mine")
    assert "summary.csv" in refusal("localize", "a.wav", "b.wav", "-c", config, "-o", "out")


@pytest.mark.skipif(sys.platform != "linux", reason="workers are processes on Linux only")
def test_a_file_that_kills_its_worker_fails_alone(record, config, monkeypatch):
    write_result = batch.write_result

    def crash_on_b(file, job, workers):
        if job.given.name == "b.wav":
            os._exit(9)
        write_result(file, job, workers)

    monkeypatch.setattr(batch, "write_result", crash_on_b)
    status, lines = run(*(record(f"{name}.wav") for name in "abcd"), "-c", config, "--jobs", 2)
    assert (status, ["error" in line for line in lines]) == (1, [False, True, False, False])


def test_single_runs_of_equal_names_keep_both_results(record, config):
    for name, x_m in (("monday/take.wav", -0.2), ("tuesday/take.wav", 0.2)):
        line = json.loads(
            succeed("localize", record(name, (x_m, 0, 0.8)), "-c", config, "--json").stdout
        )
    assert [peak_x_m({"output": "take.result.h5"}), peak_x_m(line)] == [-0.2, 0.2]
