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
from tests.io.test_hdf5_inputs import array_methods_with
from tests.io.test_recording_formats import write_tdms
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


def test_mono_files_keep_the_order_given(folder, mapped, clean):
    names = [f"SN{1000 + (7 * at + 3) % 16}.wav" for at in range(16)]
    for name, samples in zip(names, SAMPLES.T, strict=True):
        soundfile.write(name, samples, RATE_HZ)
    assert_allclose(mapped(*names)[0], clean, rtol=1e-6)
    (folder / "take").mkdir()
    for at, name in enumerate(names):
        shutil.copy(name, f"take/{at}.wav")
    np.save("take/mics.npy", MICS_M)
    np.save("take/gains.npy", np.ones(16))
    assert_allclose(mapped("take", array={"positions": "take/mics.npy"})[0], clean, rtol=1e-6)


SHUFFLED = [1 + 7 * at % 16 for at in range(16)]


@pytest.mark.parametrize("lists_all", [False, True])
@pytest.mark.parametrize("keys", [{"exclude_channels": [0, 17]}, {"channels": SHUFFLED}])
def test_more_channels_than_microphones(arguments, mapped, clean, keys, lists_all):
    channels = keys.get("channels", list(range(1, 17)))
    samples, all_m, gains = np.zeros((RATE_HZ, 18)), np.zeros((18, 3)), np.ones(18)
    gains[channels] = 2.0 ** (np.arange(16) % 3)
    samples[:, channels], all_m[channels] = SAMPLES / gains[channels], MICS_M
    soundfile.write("more.wav", samples, RATE_HZ, "FLOAT")
    assert "input.channels" in refusal(*arguments("more.wav"))
    sections = {
        "array": {"positions": all_m if lists_all else MICS_M},
        "input": keys | {"calibration": gains if lists_all else gains[channels]},
    }
    power, warnings = mapped("more.wav", **sections)
    assert_allclose(power, clean, rtol=1e-5)
    assert (warnings, load_result("out.h5").provenance.channels.tolist()) == ([], channels)
    succeed("rerun", "out.h5", "--check")
    succeed("csm", "more.wav", "-c", "config.yaml", "-o", "spectra.h5")
    assert_allclose(mapped("spectra.h5", **sections)[0], clean, rtol=1e-5)
    assert_allclose(mapped("spectra.h5", array={})[0], clean, rtol=1e-5)
    samples[:, channels[5]] = 0
    soundfile.write("dead.wav", samples, RATE_HZ, "FLOAT")
    sections["input"]["background"] = "more.wav"
    assert f"Channel {channels[5]} is dead" in mapped("dead.wav", **sections)[1][0]


@pytest.mark.parametrize(
    ("channels", "cause"), [([0, 16], "count them from 0"), ([1, 1], "twice"), ([0, 1], "has 15")]
)
def test_a_faulty_list_of_channels(arguments, channels, cause):
    sections = {"input": {"channels": channels}, "array": {"positions": MICS_M[:15]}}
    assert cause in refusal(*arguments("clean.wav", **sections))


@pytest.mark.parametrize(("unit", "per_pascal"), [("Pa", 1), ("mPa", 1000)])
def test_the_files_units_give_the_level_and_tell_the_microphones(
    folder, arguments, mapped, clean, unit, per_pascal
):
    timing = {"wf_increment": 1 / RATE_HZ}
    channels = {f"ai{at}": per_pascal * each for at, each in enumerate(SAMPLES.T)}
    write_tdms("a.tdms", {"tacho": SAMPLES[:, 0]}, properties=timing | {"unit_string": "V"})
    write_tdms("a.tdms", channels, properties=timing | {"unit_string": unit}, mode="a")
    power, (warning,) = mapped("a.tdms")
    assert_allclose(power, clean, rtol=1e-5)
    assert "channel 0 (V)" in warning
    assert load_result("out.h5").scale.label == "dB re 20 uPa"
    assert "different units" in refusal(*arguments("a.tdms", input={"channels": [*range(16)]}))


def test_samples_without_a_unit_are_not_labelled_pascals(mapped):
    np.savez("take.npz", p=SAMPLES, fs=RATE_HZ)
    for keys, label in (({}, "dB re 1 unit"), ({"calibration": 1}, "dB re 20 uPa")):
        mapped("take.npz", input=keys)
        assert load_result("out.h5").scale.label == label


def test_headerless_pcm_from_a_pipe(arguments, clean):
    keys = {"raw": {"format": "s16le", "channels": 16}, "sample_rate_hz": RATE_HZ}
    raw = (SAMPLES * 2**15).astype("<i2").tobytes()
    assert spawn(*arguments("-", input=keys), input=raw).returncode == 0
    assert_array_equal(load_result("out.h5").power, clean)


def test_ogg_needs_its_channel_order_stated(arguments, mapped):
    soundfile.write("six.ogg", SAMPLES[:, :6], RATE_HZ)
    six = {"positions": MICS_M[:6]}
    assert "cannot be known" in refusal(*arguments("six.ogg", array=six))
    power = mapped("six.ogg", array=six, input={"channels": [*range(6)]})[0]
    assert np.unravel_index(power.argmax(), power.shape) == (0, 0, 14, 8)


@pytest.mark.parametrize(
    ("stated", "medium", "mach"),
    [
        ({"flowType": "open jet", "machNumber": [0.1, 0, 0]}, {"shear_layer": {"z_m": 0.5}}, 0.1),
        ({"machNumber": 0.1}, {"mach": [-0.1, 0, 0]}, -0.1),
    ],
)
def test_flow_that_a_file_leaves_open_is_asked_for(arguments, mapped, stated, medium, mach):
    array_methods_with("tunnel.h5", MetaData=stated)
    sections = {"array": {}, "spectrum": {"frequencies_hz": [1000]}}
    mapped("tunnel.h5", **sections, medium=medium)
    assert load_result("out.h5").provenance.config["medium"]["mach"] == [mach, 0, 0]
    succeed("csm", "tunnel.h5", "-c", "config.yaml", "-o", "spectra.h5")
    for name in ("tunnel.h5", "spectra.h5"):
        assert f"set medium.{next(iter(medium))}" in refusal(*arguments(name, **sections))


def test_init_names_an_implausible_size():
    np.savetxt("mm.csv", 1000 * MICS_M, delimiter=",")
    assert "millimetres" in refusal("init", "clean.wav", "--array", "mm.csv")


def test_info_knows_a_file_by_its_content(folder):
    np.save("mics.npy", MICS_M)
    np.savetxt("mics.xyz", 1000 * MICS_M)
    np.savetxt("grid.txt", np.random.default_rng(0).random((1089, 3)))
    (folder / "a.obj").write_text("v 0 0 1\nv 1 0 1\nv 0 1 1\nf 1 2 3\n")
    for name, words in [
        ("mics.npy", "microphones: 16"),
        ("mics.xyz", "look like millimetres"),
        ("grid.txt", "points: 1089"),
        ("a.obj", "faces: 1"),
    ]:
        assert words in " ".join(succeed("info", name).stdout.split())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (np.r_[-1, 16, np.arange(9998) % 7 - 3].astype("<i2").tobytes(), "headerless PCM"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "neither audio"),
        (b"Notes on the measurement\n", "Not a recording, a geometry or a calibration"),
        (b"mV/Pa\n50.1\n48.2\n", "sensitivities"),
        (b"0.5,0.25,0.125\n" * 100_000, "too large for a geometry"),
    ],
    ids=range(5),
)
def test_info_says_what_an_unknown_file_is_not(folder, content, words):
    (folder / "unknown.dat").write_bytes(content)
    assert words in refusal("info", "unknown.dat")
