"""Whatever stops a run, the earlier result stays whole and nothing looks complete."""

import os
import re
import select
import signal
import subprocess
import sys
import time

import h5py
import pytest

from sparsebeam_cli import load_result
from sparsebeam_cli.io.results import file_kind
from tests.commands import PROGRAM, spawn, succeed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses POSIX signals and limits")

LONG_RUN = ["--set", "spectrum={block_size: 256, frame_s: 0.02}", "--set", "method.name=ibf"]


@pytest.fixture
def earlier(record, config, here):
    succeed("localize", record(seconds=8), "-c", config, "-o", "r.h5")
    return (here / "r.h5").read_bytes()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def living_members(group):
    listing = subprocess.check_output(["ps", "-eo", "pgid=,stat="], text=True).splitlines()
    return sum(int(pgid) == group and stat[0] != "Z" for pgid, stat in map(str.split, listing))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_result_and_no_worker(earlier, config, here, stop):
    process = subprocess.Popen(
        [*PROGRAM, "localize", "take.wav", "-c", config, *LONG_RUN, "-o", "r.h5", "--jobs", "2"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: [
            signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)
        ],
    )
    wait_for(lambda: living_members(process.pid) == 3)
    # A terminal sends Ctrl-C to the whole group; kill names one process.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    _, errors = process.communicate(timeout=60)
    wait_for(lambda: living_members(process.pid) == 0)
    assert process.returncode in (-stop, 128 + stop)
    assert b"Traceback" not in errors
    assert (here / "r.h5").read_bytes() == earlier
    leftovers = list(here.glob(".*partial"))
    assert stop == signal.SIGKILL or not list(here.glob(".*claim"))
    assert [file_kind(path) for path in leftovers] == ([None] if stop == signal.SIGKILL else [])


@pytest.mark.parametrize("share", [0.02, 0.3, 0.6, 0.9, 0.99])
def test_a_full_disk_is_reported(earlier, config, here, share):
    import resource

    limit = int(share * len(earlier))
    outcome = spawn(
        *("localize", "take.wav", "-c", config, "-o", "r.h5"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    (line,) = outcome.stderr.decode().splitlines()
    assert outcome.returncode == 1
    assert line.startswith("Error: Cannot write r.h5")
    assert (here / "r.h5").read_bytes() == earlier
    assert not list(here.glob(".*partial"))


@pytest.mark.parametrize("inputs", [["take.wav"], ["take.wav", "other.wav"]])
def test_a_closed_pipe_ends_quietly_with_the_result_whole(record, config, inputs):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [*map(record, inputs), "-c", config, "-o", "out/", "--json"]
    outcome = subprocess.run(
        [*PROGRAM, "localize", *arguments], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert b"Traceback" not in outcome.stderr
    assert b"Exception" not in outcome.stderr
    assert len(load_result("out/take.result.h5").sources) == 1


def test_a_result_that_a_viewer_holds_open_is_replaced_under_it(earlier, config):
    with h5py.File("r.h5") as viewed:
        changed = ["--set", "spectrum.frequencies_hz=[1000]"]
        assert spawn("localize", "take.wav", "-c", config, *changed, "-o", "r.h5").returncode == 0
        assert viewed["frequency_hz"][0] == 2000
        assert viewed["power"][()].max() > 0
    assert load_result("r.h5").frequency_hz == [1000]


WAITING_METHOD = """
import os, sys, time
from sparsebeam_cli.cli.main import run
from sparsebeam_cli.estimators.beamformers import beams
from sparsebeam_cli.solvers.activity import count_step

def waiting(problem, options, cbf=beams.cbf):
    while problem.spectra.frequency_hz[-1] > 2100 and not os.path.exists("seen"):
        count_step()
        time.sleep(0.01)
    time.sleep(0.03)  # so that workers are worth their start
    return cbf(problem, options)

beams.cbf = waiting
run()
"""


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_terminal_shows_progress_within_a_band(record, config, here, jobs):
    import pty

    screen, terminal = pty.openpty()
    band = "spectrum={block_size: 1024, frequencies_hz: [2000], bands: third-octave}"
    arguments = ["localize", record(), "-c", config, "--set", band, "-j", jobs]
    with subprocess.Popen(
        [sys.executable, "-c", WAITING_METHOD, *arguments],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown, deadline_s = b"", time.monotonic() + 60
        try:
            while len(set(re.findall(rb"maps .* [1-9]\d%\s+\S+ solver step (\d+)", shown))) < 2:
                assert select.select([screen], [], [], deadline_s - time.monotonic())[0]
                shown += os.read(screen, 2**16)
        finally:
            (here / "seen").touch()
        assert process.stdout.read().startswith(b"# cbf")
    os.close(screen)


def test_a_recording_that_is_redirected_in_is_never_replaced(record, config, here):
    recording = here / record()
    earlier = recording.read_bytes()
    with recording.open("rb") as stream:
        outcome = spawn("localize", "-", "-c", config, "-o", recording, "--force", stdin=stream)
    assert (outcome.returncode, recording.read_bytes()) == (2, earlier)
