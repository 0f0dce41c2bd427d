"""Every format gives the samples, the rate and the unit that were written."""

import shutil
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import pyuff
import soundfile
from nptdms import ChannelObject, TdmsWriter
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.inputs import open_input
from tests.truth import spiral

RATE_HZ = 51200
SAMPLES = np.random.default_rng(0).integers(-20000, 20000, (3000, 12)) / 2**15
BY_NAME = {f"mic{at + 1}": channel for at, channel in enumerate(SAMPLES.T)}
TIME_S = np.arange(len(SAMPLES)) / RATE_HZ
TIMING = {"wf_increment": 1 / RATE_HZ, "unit_string": "Pa"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "take"


def read(path, **options):
    """The samples and the metadata."""
    with open_input(path, **options) as source:
        assert source.sample_rate_hz == RATE_HZ
        samples = source.read(0, source.n_samples)
        assert_array_equal(source.read(700, 900), samples[700:900])
        return samples, source.metadata


def write_uff(path, channels=SAMPLES.T, unit="Pa", node=1, **fields):
    for at, channel in enumerate(channels, node):
        record = {
            **{"type": 58, "func_type": 1, "rsp_node": at, "rsp_dir": 0, "ref_node": 0},
            **{"ref_dir": 0, "abscissa_spacing": 1, "orddenom_spec_data_type": 0},
            **{"data": channel, "x": TIME_S[: len(channel)], "ordinate_axis_units_lab": unit},
        }
        pyuff.UFF(str(path)).write_sets(record | fields, "add")
    return path


def write_tdms(path, channels=BY_NAME, n_segments=3, group="Run", properties=TIMING, mode="w"):
    with TdmsWriter(str(path), mode) as writer:
        for part in range(n_segments):
            pieces = {
                name: np.array_split(each, n_segments)[part] for name, each in channels.items()
            }
            writer.write_segment(
                [ChannelObject(group, name, each, properties) for name, each in pieces.items()]
            )
    return path


def write_variables(path, kind, variables):
    with path.open("w+b") as file:
        if kind == "npz":
            np.savez_compressed(file, **variables)
        elif kind == "hdf5":
            with h5py.File(file, "w") as hdf5:
                hdf5.update(variables)
        else:
            savemat(file, variables, do_compression=kind == "mat7")
    return path


@pytest.mark.parametrize("fields", [{}, {"binary": 1}, {"abscissa_spacing": 0}])
def test_uff(path, fields):
    write_uff(path, SAMPLES.T[:1], func_type=2)  # a spectrum, which is no channel
    samples, metadata = read(write_uff(path, **fields))
    assert_allclose(samples, SAMPLES, atol=1e-10)
    assert (metadata.unit, metadata.warnings) == ("Pa", ())
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="cut short"):
        read(path)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"x": TIME_S + 0.5}, "starts 0.5 s after"),
        ({"x": TIME_S**1.1, "abscissa_spacing": 0}, "not evenly sampled"),
        ({"channels": SAMPLES.T[:1, :2000]}, "fewer samples in node 13"),
    ],
)
def test_uff_records_that_do_not_belong_together(path, fields, cause):
    write_uff(write_uff(path), **{"channels": SAMPLES.T[:1]} | fields, node=13)
    with pytest.raises(InputError, match=cause):
        read(path)


def test_a_channel_at_another_rate_or_out_of_order_is_named(path):
    write_uff(path, SAMPLES.T[:2], node=3)
    write_uff(path, SAMPLES.T[:1], "V", node=9, x=4 * TIME_S)
    samples, metadata = read(write_uff(path, SAMPLES.T[2:4]))
    assert_allclose(samples, SAMPLES[:, :4], atol=1e-10)
    other_rate, order = metadata.warnings
    assert other_rate.startswith("node 9 in")
    assert "node 3, node 4, node 1, node 2" in order


def test_tdms(path):
    write_tdms(path, {f"Dev1/ai{at}": channel for at, channel in enumerate(SAMPLES.T)})
    write_tdms(path, {"temperature": np.ones(9)}, group="Log", properties={}, mode="a")
    samples, metadata = read(path)
    assert_array_equal(samples, SAMPLES)
    assert (metadata.unit, metadata.warnings) == ("Pa", ())
    with open_input(path) as source, ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda start: source.read(start, start + 10), range(0, 3000, 10))
        assert_array_equal(np.vstack(list(parts)), SAMPLES)
    write_tdms(path, {name: -each for name, each in BY_NAME.items()}, group="Again", mode="a")
    with pytest.raises(InputError, match=r"input\.dataset .*Run, Again"):
        read(path)
    assert_array_equal(read(path, dataset="Again")[0], -SAMPLES)


def test_tdms_that_is_scaled_untimed_or_cut(path, capfd):
    scaling = {
        **{"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Linear", "wf_increment": 1.0},
        **{"NI_Scale[0]_Linear_Slope": 2.0**-15, "NI_Scale[0]_Linear_Y_Intercept": 0.0},
    }
    counts = {name: (each * 2**15).astype("i2") for name, each in BY_NAME.items()}
    with pytest.raises(InputError, match="states no sample rate"):
        read(write_tdms(path, counts, properties=scaling))
    samples, metadata = read(path, sample_rate_hz=RATE_HZ)
    assert_array_equal(samples, SAMPLES)
    assert metadata.unit == "unit"
    path.write_bytes(write_tdms(path).read_bytes()[:-1000])
    with pytest.raises(InputError, match="cut short"):
        read(path)
    assert_array_equal(read(path, duration_s=2000 / RATE_HZ)[0], SAMPLES[:2000])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["npy", "tdms", "tdms in one piece", "raw", "hdf5"])
def test_what_can_be_streamed_is_not_loaded(path, kind):
    samples = np.random.default_rng(1).random((300_000, 12), "f4")
    channels = {f"ch{at}": each for at, each in enumerate(samples.T)}
    raw = {"format": "f32le", "channels": 12} if kind == "raw" else None
    if kind == "hdf5":
        write_variables(path, kind, channels)
    elif kind.startswith("tdms"):
        write_tdms(path, channels, n_segments=30 if kind == "tdms" else 1)
    else:
        with path.open("wb") as file:
            samples.tofile(file) if raw else np.save(file, samples)
    tracemalloc.start()
    with open_input(path, sample_rate_hz=RATE_HZ, raw=raw) as source:
        end = source.read(299_000, 300_000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(end, samples[299_000:])
    assert peak_bytes < samples.nbytes / 3


@pytest.mark.parametrize("kind", ["mat5", "mat7", "npz", "hdf5"])
@pytest.mark.parametrize(
    "variables",
    [
        {"p": SAMPLES, "Fs": RATE_HZ},
        {"p": SAMPLES.T, "sampleRate": [RATE_HZ], "mic_positions": spiral(12), "gain": np.ones(12)},
        {"p": SAMPLES, "t": TIME_S},
        BY_NAME | {"dt": 1 / RATE_HZ},
        dict(sorted(BY_NAME.items())) | {"time": TIME_S, "xyz": spiral(12), "gain": np.ones(12)},
        {name: each[:, None] for name, each in BY_NAME.items()} | {"fs": RATE_HZ},
    ],
)
def test_a_matrix_or_a_vector_for_each_channel(path, kind, variables):
    samples, metadata = read(write_variables(path, kind, variables))
    assert_array_equal(samples, SAMPLES)
    assert (metadata.unit, metadata.warnings) == ("unit", ())
    assert read(write_variables(path, kind, variables | {"units": "pascal"}))[1].unit == "Pa"


def test_matlab_structs_cells_and_version_4(path):
    by_channel = [{"data": each, "fs": RATE_HZ, "unit": "V"} for each in SAMPLES.T]
    for variables in ({"run": {"p": SAMPLES, "fs": RATE_HZ, "unit": "V"}}, {"channel": by_channel}):
        samples, metadata = read(write_variables(path, "mat5", variables))
        assert_array_equal(samples, SAMPLES)
        assert metadata.unit == "V"
    savemat(path.with_suffix(".mat"), {"p": SAMPLES, "fs": float(RATE_HZ)}, format="4")
    assert_array_equal(read(path.with_suffix(".mat"))[0], SAMPLES)


def test_numbered_channels_come_before_a_stray_one(path):
    variables = BY_NAME | {"accelerometer": np.ones(3000), "Time [s]": TIME_S}
    samples, _ = read(write_variables(path, "hdf5", variables))
    assert_array_equal(samples, np.c_[SAMPLES, np.ones(3000)])


def test_hdf5_with_a_group_for_each_channel(path):
    with h5py.File(path, "w") as file:
        for name, each in BY_NAME.items():
            file[f"run/{name}/data"] = each
            file[f"run/{name}"].attrs.update(sample_rate=RATE_HZ, unit="Pa")
    samples, metadata = read(path)
    assert_array_equal(samples, SAMPLES)
    assert metadata.unit == "Pa"


@pytest.mark.parametrize("kind", ["mat5", "hdf5"])
def test_names_that_give_no_order_must_be_listed(path, kind):
    names = ["left", "centre", "right"]
    write_variables(path, kind, dict(sorted(zip(names, SAMPLES.T, strict=False))) | {"fs": RATE_HZ})
    with pytest.raises(InputError, match=r"order of its channels .* input\.dataset"):
        read(path)
    assert_array_equal(read(path, dataset=names)[0], SAMPLES[:, :3])


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"p": SAMPLES}, "states no sample rate"),
        ({"p": SAMPLES, "t": 1000 * TIME_S}, "states no sample rate"),
        ({"p": SAMPLES, "fs": 0}, "not one positive number"),
        ({"p": SAMPLES, "q": SAMPLES, "fs": RATE_HZ}, r"input\.dataset .*p, q"),
        (BY_NAME | {"mic3": SAMPLES[:100, 2], "fs": RATE_HZ}, "fewer samples in mic3"),
        ({"csm": np.ones((4, 4, 9), complex), "mics": spiral(4), "fs": 1}, "spectra are read from"),
    ],
)
@pytest.mark.parametrize("kind", ["mat5", "npz"])
def test_what_is_unclear_in_a_file_of_variables_is_refused(path, kind, variables, cause):
    with pytest.raises(InputError, match=cause):
        read(write_variables(path, kind, variables))


@pytest.mark.parametrize("stored", [SAMPLES, SAMPLES.T, SAMPLES.T.copy(), SAMPLES.astype(">f4")])
def test_npy(tmp_path, stored):
    np.save(tmp_path / "take.npy", stored)
    assert_array_equal(read(tmp_path / "take.npy", sample_rate_hz=RATE_HZ)[0], SAMPLES)


def test_only_a_format_that_says_so_is_in_pascals(path):
    assert read(SAMPLES, sample_rate_hz=RATE_HZ)[1].unit == "unit"
    for stored, unit in ((SAMPLES, "Pa"), (SAMPLES.astype("i2"), "unit")):
        with h5py.File(path, "w") as file:
            file.create_dataset("time_data", data=stored).attrs["sample_freq"] = RATE_HZ
        assert read(path)[1].unit == unit


def test_damaged_files_give_samples_or_a_sentence(path):
    rng, few = np.random.default_rng(3), {"a1": SAMPLES[:99, 0], "a2": SAMPLES[:99, 1]}
    contents = [write_uff(path, few.values()).read_bytes(), write_tdms(path, few).read_bytes()]
    contents += [write_variables(path, kind, few).read_bytes() for kind in ("npz", "mat7")]
    for content in contents:
        n_refused = 0
        for length in rng.integers(1, len(content), 40):
            path.write_bytes(content[:length])
            try:
                with open_input(path, sample_rate_hz=RATE_HZ) as source:
                    source.read(0, source.n_samples)
            except InputError:
                n_refused += 1
        assert n_refused > 35


def converted(path, *options):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    command = ["ffmpeg", "-v", "error", "-i", path, *options, path.with_name("converted")]
    subprocess.run(command, check=True)
    return path.with_name("converted")


@pytest.mark.parametrize("coding", ["s16le", "s16be", "s24le", "s32be", "f32le", "f64be", "u8"])
def test_headerless_pcm(path, coding):
    soundfile.write(path, SAMPLES, RATE_HZ, format="WAV")
    stored, raw = converted(path, "-f", coding), {"format": coding, "channels": 12}
    samples, metadata = read(stored, raw=raw, sample_rate_hz=RATE_HZ)
    assert_allclose(samples, SAMPLES, atol=2**-7 if coding == "u8" else 0)
    assert metadata.unit == "FS"
    for source, keys, cause in [
        (stored, {"raw": raw}, "input.sample_rate_hz"),
        (stored, {"raw": raw | {"channels": 7}, "sample_rate_hz": RATE_HZ}, "input.raw is wrong"),
        (stored, {}, "for headerless PCM set input.raw"),
        (path, {"raw": raw, "sample_rate_hz": RATE_HZ}, "header of its own"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(source, **keys)


@pytest.mark.parametrize("codec", ["pcm_f32le", "pcm_s32le", "pcm_s24le"])
def test_extensible_w64(path, codec):
    soundfile.write(path, SAMPLES, RATE_HZ, format="WAV")
    assert_array_equal(read(converted(path, "-c:a", codec, "-f", "w64"))[0], SAMPLES)


def test_double_precision_in_an_extensible_w64_is_refused(path):
    soundfile.write(path, SAMPLES, RATE_HZ, format="WAV")
    with pytest.raises(InputError, match="export it again as WAV"):
        read(converted(path, "-c:a", "pcm_f64le", "-f", "w64"))


@pytest.mark.parametrize("count", [3, 4, 5, 6, 7, 8, 9])
def test_the_order_that_is_advised_for_ogg_is_right(path, count):
    tones_hz = 40 + 10 * np.arange(count)
    tones = 0.3 * np.sin(2 * np.pi * np.outer(np.arange(16000) / 16000, tones_hz))
    soundfile.write(path, tones, 16000, format="WAV")
    with open_input(converted(path, "-c:a", "libvorbis", "-f", "ogg")) as source:
        found_hz = abs(np.fft.rfft(source.read(0, source.n_samples), 16000, axis=0)).argmax(axis=0)
        order = np.argsort(found_hz).tolist()
        advice = [f"{order} if ffmpeg" in each.message for each in source.metadata.questions]
    assert advice == ([] if order == list(range(count)) else [True])
