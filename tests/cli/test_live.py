import io
import json
import shutil
import signal
import subprocess
import time
import tracemalloc
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from sparsebeam_cli import iter_frames, load_result, localize
from tests.commands import PROGRAM, invoke, refusal, succeed, write_config
from tests.truth import SPEED_M_S, delayed, ring

RATE_HZ = 8000
CONFIG = {
    "array": {"positions": ring().tolist()},
    "grid": {"kind": "directions", "azimuth_deg": {"start": 0, "stop": 355, "step": 5}},
    "spectrum": {"block_size": 128, "range_hz": [800, 3000], "bands": "total", "frame_s": 0.25},
    "method": {"name": "cbf"},
}
RAW = ["--set", "input={raw: {format: s16le, channels: 8}, sample_rate_hz: 8000}"]
BLOCKS = CONFIG | {"input": {"sample_rate_hz": RATE_HZ}}
LIVE = ["localize", "-", "--live", "-c", "config.yaml", "-o", "live.h5"]


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """1.1 s from azimuth 90."""
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path / "config.yaml", **CONFIG)
    rng = np.random.default_rng(0)
    sound = delayed(rng.standard_normal(8800), -ring()[:, 1] / SPEED_M_S, RATE_HZ)
    sound = (2000 * (sound + 0.1 * rng.standard_normal(sound.shape))).astype("<i2")
    soundfile.write("take.wav", sound, RATE_HZ)
    return sound


def lines_of(outcome):
    return [json.loads(line) for line in outcome.stdout.splitlines()]


@pytest.mark.parametrize(
    ("writer", "settings"),
    [
        ("cat take.wav", []),
        ("cat take.wav", ["--set", "input={start_s: 0.13, duration_s: 0.76}"]),
        ("cat take.wav", ["--set", "spectrum.bands=octave", "--set", "method.name=bbf"]),
        ("sox take.wav -t raw -", RAW),
        ("sox take.wav -t raw - | sox -t s16 -r 8000 -c 8 - -b 24 -t wav -", []),
        ("ffmpeg -i take.wav -c:a pcm_f32le -f wav -", []),
        ("ffmpeg -i take.wav -rf64 always -f wav -", []),
    ],
)
def test_a_stream_gives_the_numbers_of_its_file(samples, writer, settings):
    if not shutil.which(writer.split()[0]):
        pytest.skip("the program is not installed")
    stream = subprocess.run(writer, shell=True, capture_output=True, check=True).stdout
    lines = lines_of(succeed(*LIVE, *settings, stdin=stream))
    overrides = [] if settings is RAW else settings[1::2]
    whole, live = localize("take.wav", CONFIG, overrides=overrides, jobs=1), load_result("live.h5")
    assert [line["time_s"] for line in lines] == whole.time_s.tolist() == live.time_s.tolist()
    assert_array_equal(live.power, whole.power)
    assert live.sources.tobytes() == whole.sources.tobytes()
    rows = [row for line in lines for row in line["sources"]]
    assert [row["level_db"] for row in rows] == whole.sources["level_db"].tolist()
    assert rows[0]["azimuth_deg"] == pytest.approx(90, abs=3)


def test_python_gets_the_same_frames_from_any_source(samples):
    whole, sound = localize("take.wav", CONFIG, jobs=1), samples / 2**15
    with Path("take.wav").open("rb") as file:
        for source in ("take.wav", file, sound, iter(np.array_split(sound, 37))):
            frames = list(iter_frames(source, BLOCKS))
            assert_array_equal([frame.power for frame in frames], whole.power)
            assert b"".join(frame.sources.tobytes() for frame in frames) == whole.sources.tobytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_lines_come_while_the_pipe_is_open_and_a_signal_leaves_a_result(samples, number):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*PROGRAM, *LIVE, *RAW], **pipes) as process:
        process.stdin.write(samples[:4100].tobytes())
        process.stdin.flush()
        assert [json.loads(process.stdout.readline())["time_s"] for _ in "12"] == [0.125, 0.375]
        process.send_signal(number)
        assert process.wait(30) == 0
    assert load_result("live.h5").time_s[:2].tolist() == [0.125, 0.375]
    succeed("export", "live.h5", "--table", "tracks")


def test_a_cut_sample_and_silence_are_named_and_lose_no_frame(samples):
    samples[:4500] = 0
    outcome = succeed(*LIVE, *RAW, stdin=samples.tobytes()[:-3])
    assert "middle of a sample" in outcome.stderr
    assert "silent" in outcome.stderr
    assert [bool(line["sources"]) for line in lines_of(outcome)] == [False] * 2 + [True] * 3
    assert len(load_result("live.h5").time_s) == 5


def test_a_sample_that_is_no_number_keeps_the_frames_before(samples):
    sound, stream = samples / 2**15, io.BytesIO()
    sound[5000, 3] = np.nan
    soundfile.write(stream, sound, RATE_HZ, "FLOAT", format="WAV")
    outcome = invoke(*LIVE, stdin=stream.getvalue())
    assert outcome.exit_code == 2
    assert "Channel 3" in outcome.stderr
    assert len(load_result("live.h5").power) == len(lines_of(outcome)) == 2


def test_streams_that_cannot_be_used_are_refused(samples):
    wrong = [RAW[0], RAW[1].replace("channels: 8", "channels: 6")]
    assert "6 channels" in refusal(*LIVE, *wrong, stdin=samples.tobytes())
    assert "input.raw" in refusal(*LIVE, stdin=samples.tobytes())
    assert "empty" in refusal(*LIVE, stdin=b"")
    assert "header" in refusal(*LIVE, stdin=b"RIFF\0\0\0\0WAVEfm")
    assert "first frame" in refusal(*LIVE, *RAW, stdin=samples[:100].tobytes())


def test_a_method_that_falls_behind_says_so(samples, monkeypatch, caplog):
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    list(iter_frames([samples], BLOCKS))
    assert caplog.text.count("cannot keep up") == 1


def test_memory_is_flat(samples):
    tracemalloc.start()
    sizes = [tracemalloc.get_traced_memory()[0] for _ in iter_frames(repeat(samples, 12), BLOCKS)]
    tracemalloc.stop()
    assert max(sizes[-15:]) - max(sizes[:15]) < samples.size * 8


def test_the_tracks_table_says_who_was_where_and_leaves_out_a_knock(samples):
    knock = delayed(np.random.default_rng(1).normal(0, 6e3, 200), ring()[:, 1] / SPEED_M_S, RATE_HZ)
    samples[4900:5100] += knock.astype("<i2")
    soundfile.write("take.wav", samples, RATE_HZ)
    text = succeed("localize", "take.wav", "-c", "config.yaml", "--set", "method.name=bbf").stdout
    assert "# tracks" in text
    assert load_result("take.result.h5").sources["id"].max() > 0
    header, track = succeed("export", "take.result.h5", "--table", "tracks").stdout.splitlines()
    row = dict(zip(header.split(","), track.split(","), strict=True))
    level_db = 10 * np.log10((2000 / 2**15) ** 2 * 2250 / 4000)
    found = [float(row[name]) for name in ("start_s", "end_s", "azimuth_deg", "level_db")]
    assert found == pytest.approx([0, 1.1, 90, level_db], rel=0.015)
