"""Files as users have them give the clean file's map, or one sentence, through the command."""

import json
import shutil
import struct
import subprocess

import h5py
import hdf5plugin
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from sparsebeam_cli import load_result
from tests.commands import invoke, refusal, sources_of, spawn, succeed, write_config
from tests.truth import SPEED_M_S, add_noise, delayed, gaussian, monopoles, spiral

RATE_HZ = 16000
MICS_M = spiral(16, 0.6).round(4)
SOURCE_M = np.array([0.2, -0.1, 1.0])
SPAN_M = {"start": -0.5, "stop": 0.5, "step": 0.05}
PLANE = {"kind": "positions", "x_m": SPAN_M, "y_m": SPAN_M, "z_m": 1}


def recording():
    """One second of a noise source, by pure delays, on the steps of 16 bits."""
    rng = np.random.default_rng(0)
    distance_m = np.linalg.norm(MICS_M - SOURCE_M, axis=1)
    samples = delayed(rng.normal(0, 0.1, RATE_HZ), distance_m / SPEED_M_S, RATE_HZ) / distance_m
    return np.rint((samples + rng.normal(0, 0.005, samples.shape)) * 2**15) / 2**15


SAMPLES = recording()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("clean.wav", SAMPLES, RATE_HZ)
    return tmp_path


@pytest.fixture
def arguments(folder):
    def build(*inputs, **sections):
        defaults = {
            "array": {"positions": MICS_M},
            "grid": PLANE,
            "spectrum": {"block_size": 256, "frequencies_hz": [2000]},
            "method": {"name": "cbf"},
        }
        config = write_config(folder / "config.yaml", **defaults | sections)
        return ("localize", *inputs, "-c", config, "-o", "out.h5", "--jobs", 1)

    return build


@pytest.fixture
def mapped(arguments):
    """The map and the warnings, which must be both in the result and on standard error."""

    def run(*inputs, **sections):
        outcome = succeed(*arguments(*inputs, **sections))
        result = load_result("out.h5")
        warnings = list(result.provenance.warnings)
        assert all(text in " ".join(outcome.stderr.split()) for text in warnings)
        return np.asarray(result.power), warnings

    return run


@pytest.fixture
def clean(mapped):
    power, warnings = mapped("clean.wav")
    assert warnings == []
    assert np.unravel_index(power.argmax(), power.shape) == (0, 0, 14, 8)
    return power


def test_audio_formats_and_mono_files(mapped, clean):
    for name, kind, subtype in [
        ("a.wav", "WAVEX", "PCM_24"),
        ("b.WAV", "WAV", "PCM_32"),
        ("c.wav", "RF64", "FLOAT"),
        ("d.w64", "W64", "PCM_24"),
    ]:
        soundfile.write(name, SAMPLES, RATE_HZ, subtype, format=kind)
        assert_array_equal(mapped(name)[0], clean)
    names = [f"mic{channel + 1}.flac" for channel in range(16)]
    for name, samples in zip(names, SAMPLES.T, strict=True):
        soundfile.write(name, samples, RATE_HZ)
    assert_allclose(mapped(*names)[0], clean, rtol=1e-6)


@pytest.mark.parametrize(
    "command",
    [
        "sox -t s16 -r 16000 -c 16 - -b 24 -t wav -",
        "ffmpeg -f s16le -ar 16000 -ac 16 -i - -rf64 always -f wav -",
    ],
)
def test_a_pipe_from_sox_or_ffmpeg(arguments, clean, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is not installed")
    raw = (SAMPLES * 2**15).astype("<i2").tobytes()
    stream = subprocess.run(command.split(), input=raw, capture_output=True, check=True).stdout
    assert spawn(*arguments("-"), input=stream).returncode == 0
    assert_array_equal(load_result("out.h5").power, clean)


def test_a_cut_or_stale_file_runs_only_within_what_it_holds(folder, arguments, mapped):
    half = mapped("clean.wav", input={"duration_s": 0.5})[0]
    content = (folder / "clean.wav").read_bytes()
    (folder / "cut.wav").write_bytes(content[: 44 + 32 * 12000 + 5])
    (folder / "stale.wav").write_bytes(content[:40] + struct.pack("<I", 32 * 1000) + content[44:])
    for name, length in (("cut.wav", "0.75 s"), ("stale.wav", "1 s")):
        assert f"really holds {length}" in refusal(*arguments(name))
        assert_array_equal(mapped(name, input={"duration_s": 0.5})[0], half)


def test_hdf5_layouts(arguments, mapped, clean):
    with h5py.File("run.mat", "w", userblock_size=512) as file:
        file.create_dataset("p", data=SAMPLES.T, **hdf5plugin.Blosc2())
        file["fs"], file["other"] = [[RATE_HZ]], np.eye(3)
    assert "input.dataset" in refusal(*arguments("run.mat"))
    assert_allclose(mapped("run.mat", input={"dataset": "/p"})[0], clean, rtol=1e-6)
    with h5py.File("link.h5", "w") as file:
        file["time_data"] = h5py.ExternalLink("run.mat", "/p")
    assert "another file" in refusal(*arguments("link.h5"))


def test_geometry_and_calibration_from_a_spreadsheet(folder, mapped, clean):
    rows = [f"M{at};{1000 * x:.1f};{1000 * y:.1f}" for at, (x, y, _) in enumerate(MICS_M)]
    lines = ["\ufeffSpiral 16;;", ";;", "Name;X [mm];Y [mm]", *rows]
    (folder / "mics.csv").write_bytes("\r\n".join(lines).replace(".", ",").encode())
    (folder / "factors.csv").write_text("Faktor\n" + "2,5\n" * 16)
    files = {"array": {"positions": "mics.csv"}, "input": {"calibration": "factors.csv"}}
    assert_allclose(mapped("clean.wav", **files)[0], 6.25 * clean, rtol=1e-5)


def test_a_calibrator_gives_the_level(mapped, clean):
    tone = 0.1 * np.sqrt(2) * np.sin(2 * np.pi * 1000 * np.arange(RATE_HZ) / RATE_HZ)
    soundfile.write("tone.wav", np.outer(tone, np.ones(16)), RATE_HZ)
    power, _ = mapped("clean.wav", input={"calibration": {"recording": "tone.wav"}})
    assert_allclose(power, clean * (20e-6 * 10 ** (94 / 20) / 0.1) ** 2, rtol=1e-3)


def faulty(**channels):
    samples = SAMPLES.copy()
    for name, values in channels.items():
        samples[:, int(name[1:])] = values
    soundfile.write("faulty.wav", samples, RATE_HZ, "FLOAT")
    return "faulty.wav"


@pytest.mark.parametrize("dead", [0, 0.3, np.random.default_rng(1).normal(0, 0.005, RATE_HZ)])
def test_a_dead_channel_is_named_and_biases_no_level(mapped, clean, dead):
    power, (warning,) = mapped(faulty(c5=dead))
    assert "Channel 5 is dead" in warning
    assert power.max() == pytest.approx(clean.max(), rel=0.01)
    kept, (warning,) = mapped("faulty.wav", input={"dead_channels": "keep"})
    assert "biases" in warning
    assert kept.max() < 0.9 * clean.max()


def test_clipped_and_duplicated_channels_are_named(mapped):
    burst = np.where(abs(np.arange(RATE_HZ) - 700) < 100, 20, 1) * SAMPLES[:, 2]
    name = faulty(c2=burst.clip(-1, 1), c3=SAMPLES[:, 3].clip(-0.15, 0.15), c9=SAMPLES[:, 8])
    duplicated, clipped = mapped(name)[1]
    assert "Channels 8 and 9 are duplicates" in duplicated
    assert "Channels 2 and 3 are clipped" in clipped


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"array": {"positions": 1000 * MICS_M}}, "millimetres"),
        ({"array": {"positions": MICS_M[np.arange(16) * 7 % 16]}}, "channel order"),
        ({"grid": PLANE | {"z_m": {"start": -1, "stop": 1, "step": 0.4}}}, "ambiguous"),
        ({"grid": PLANE | {"x_m": MICS_M[3, 0], "y_m": MICS_M[3, 1], "z_m": 5e-4}}, "on the micro"),
        (
            {
                "array": {"positions": np.outer(np.arange(16), [0.2, 0, 0])},
                "grid": {"kind": "broadside", "angle_deg": {"start": -90, "stop": 90, "step": 1}},
            },
            "aliasing",
        ),
    ],
)
def test_a_doubtful_set_up_is_named_and_runs(mapped, sections, words):
    assert any(words in warning for warning in mapped("clean.wav", **sections)[1])


def test_what_cannot_be_mapped_is_refused(arguments):
    soundfile.write("silent.wav", 0 * SAMPLES, RATE_HZ)
    assert "silent" in refusal(*arguments("silent.wav"))
    twice = {"positions": MICS_M[[0, *range(15)]]}
    assert "same position" in refusal(*arguments("clean.wav", array=twice))
    on_microphone = PLANE | {"x_m": MICS_M[3, 0], "y_m": MICS_M[3, 1], "z_m": 0}
    assert "on the microphone" in refusal(*arguments("clean.wav", grid=on_microphone))
    through_centre = {"grid": PLANE, "array": {"positions": MICS_M, "reference": [0.1, 0.3, 1]}}
    assert "array.reference" in refusal(*arguments("clean.wav", **through_centre))
    assert "Channel 4" in refusal(*arguments(faulty(c4=np.r_[SAMPLES[:-1, 4], np.nan])))
    with h5py.File("wide.h5", "w") as file:
        file.create_dataset("time_data", (10**9, 5000), "f4", chunks=True)
    assert "limit" in refusal(*arguments("wide.h5", input={"sample_rate_hz": RATE_HZ}))


def test_a_conjugated_csm_is_named_and_can_be_turned(arguments, mapped):
    rng = np.random.default_rng(2)
    snapshots = add_noise(rng, monopoles(MICS_M, SOURCE_M, 2000) @ gaussian(rng, 1, 100), 15)
    with h5py.File("own.h5", "w") as file:
        file["frequency_hz"], file["csm"] = [2000], [snapshots.conj() @ snapshots.T / 100]
        file["csm"].attrs["n_snapshots"] = 100
    assert "input.conjugate" in mapped("own.h5")[1][0]
    assert mapped("own.h5", input={"conjugate": True})[1] == []
    best = json.loads(invoke(*arguments("own.h5", input={"conjugate": True}), "--json").stdout)
    assert_allclose([best["sources"][0][key] for key in ("x_m", "y_m")], SOURCE_M[:2], atol=0.02)


def test_points_from_a_list_or_a_mesh(folder, arguments):
    corners = [f"{x / 10} {y / 10} 1" for x in range(-4, 5) for y in range(-4, 5)]
    faces = [f"f {n} {n + 1} {n + 10} {n + 9}" for n in range(1, 72) if n % 9]
    (folder / "plate.txt").write_text("\n".join(corners))
    (folder / "plate.obj").write_text("\n".join([f"v {corner}" for corner in corners] + faces))
    for name in ("plate.txt", "plate.obj"):
        best = sources_of(*arguments("clean.wav", grid={"kind": "points", "file": name})[1:])[0]
        assert_allclose([best["x_m"], best["y_m"], best["z_m"]], SOURCE_M, atol=0.02)


@pytest.mark.parametrize(("name", "level_db"), [("TimeSeries", 84.35), ("CsmEss", 84.00)])
def test_array_methods_files_bring_their_own_geometry(real_data, arguments, name, level_db):
    fine_m = SPAN_M | {"step": 0.01}
    sections = {
        "array": {},
        "grid": PLANE | {"x_m": fine_m, "y_m": fine_m, "z_m": 0.75},
        "spectrum": {"block_size": 128, "range_hz": [1125, 4875], "bands": "total"},
    }
    succeed(*arguments(real_data / f"array-methods-b11/b11a{name}.h5", **sections))
    power = np.asarray(load_result("out.h5").power)[0, 0]
    assert np.unravel_index(power.argmax(), power.shape) == (71, 74)
    assert 10 * np.log10(power.max() / 4e-10) == pytest.approx(level_db, abs=0.05)
