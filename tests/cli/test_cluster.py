import json
import os
import signal
import socket
import threading
import time

import pytest

from sparsebeam_cli import load_result
from sparsebeam_cli.version import __version__
from tests.commands import invoke, refusal, succeed

distributed = pytest.importorskip("distributed")

OPTIONS = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **OPTIONS) as cluster:
        yield cluster


def kill_a_busy_worker(cluster, killed):
    deadline = time.monotonic() + 60
    while not killed and time.monotonic() < deadline:
        for worker in list(cluster.scheduler.workers.values()):
            if worker.processing and not killed:
                killed.append(cluster.workers[worker.name].pid)
                os.kill(killed[0], signal.SIGKILL)
        time.sleep(0.002)


def test_files_go_to_the_cluster_and_survive_a_killed_worker(record, config, cluster):
    inputs = [record(f"{index}.wav", seed=index) for index in range(6)]
    succeed("localize", *inputs, "-c", config, "-o", "local", "--jobs", 1)
    killed = []
    killer = threading.Thread(target=kill_a_busy_worker, args=(cluster, killed))
    killer.start()
    remote = ["--scheduler", cluster.scheduler_address, "-o", "remote", "--json"]
    lines = succeed("localize", *inputs, "-c", config, *remote).stdout.splitlines()
    killer.join()
    assert killed
    assert len(lines) == 6
    for output in (json.loads(line)["output"] for line in lines):
        local = load_result(output.replace("remote", "local"))
        assert load_result(output).power.tobytes() == local.power.tobytes()


@pytest.mark.parametrize(("bands", "name"), [("null", "ibf"), ("total", "sbl")])
def test_the_frequencies_of_one_job_go_to_the_cluster(record, config, cluster, bands, name):
    sets = ["--set", "spectrum.range_hz=[1000, 2500]", "--set", f"spectrum.bands={bands}"]
    arguments = ["localize", record(), "-c", config, *sets, "--set", f"method.name={name}"]
    succeed(*arguments, "-o", "local.h5", "--jobs", 1)
    before = cluster.scheduler.n_tasks
    succeed(*arguments, "-o", "remote.h5", "--scheduler", cluster.scheduler_address)
    assert cluster.scheduler.n_tasks - before >= 8
    assert load_result("remote.h5").power.tobytes() == load_result("local.h5").power.tobytes()


def test_an_address_where_no_scheduler_answers_is_refused(record, config, monkeypatch):
    monkeypatch.setattr("sparsebeam_cli.pipeline.cluster._CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = "tcp://127.0.0.1:" + str(ours.getsockname()[1])
        assert address in refusal("localize", record(), "-c", config, "--scheduler", address)


def test_a_worker_of_another_version_is_refused(record, config, cluster, here):
    with distributed.Client(cluster, set_as_default=False) as client:
        worker = next(iter(client.nthreads()))
        change = "import sparsebeam_cli.version as v; v.__version__ = {!r}".format
        client.run(exec, change("0.0.1"), {}, workers=[worker])
        try:
            line = refusal(
                "localize", record(), "-c", config, "--scheduler", client.scheduler.address
            )
        finally:
            client.run(exec, change(__version__), {})
    assert f"{worker} has sparsebeam 0.0.1" in line
    assert not list(here.glob("*.h5"))


def test_a_worker_without_the_package_is_named(record, config, cluster):
    with distributed.Client(cluster, set_as_default=False) as client:
        name = "import sys; sys.modules['sparsebeam_cli.version']"
        client.run(exec, f"{name} = None", {})
        try:
            line = refusal(
                "localize", record(), "-c", config, "--scheduler", client.scheduler.address
            )
        finally:
            client.run(exec, name.replace("; ", "; del "), {})
    assert "lacks sparsebeam" in line


@pytest.mark.parametrize("fault", ["no worker", "no longer answers"])
def test_a_cluster_that_cannot_work_gets_one_sentence(record, config, monkeypatch, fault):
    monkeypatch.setattr("sparsebeam_cli.pipeline.cluster._CONNECT_TIMEOUT_S", 2)
    with distributed.LocalCluster(n_workers=0, **OPTIONS) as empty:

        def close_once_there_are_tasks():
            deadline = time.monotonic() + 60
            while not empty.scheduler.tasks and time.monotonic() < deadline:
                time.sleep(0.01)
            empty.close()

        closer = threading.Thread(target=close_once_there_are_tasks)
        if fault == "no worker":
            monkeypatch.setattr("sparsebeam_cli.pipeline.cluster._WORKER_TIMEOUT_S", 0)
        else:
            closer.start()
        inputs = record("a.wav"), record("b.wav")
        outcome = invoke("localize", *inputs, "-c", config, "--scheduler", empty.scheduler_address)
        if closer.ident:
            closer.join()
    (line,) = outcome.stderr.splitlines()
    assert outcome.exit_code == 1
    assert fault in line
