import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
import soundfile
import xarray

from sparsebeam_cli import InputError, load_result, localize
from tests.cli.conftest import MICS_M, RATE_HZ, noise_from, plane
from tests.commands import ROOT, invoke, refusal, sources_of, succeed, write_config
from tests.truth import SPEED_M_S, delayed, monopoles


def test_the_quick_start_finds_its_three_sources(here):
    rows = sources_of(ROOT / "sample_data/quickstart.wav", "-c", ROOT / "configs/quickstart.yaml")
    found = [[row["x_m"], row["y_m"], row["level_db"]] for row in rows]
    truth = [[-0.21, 0.12, 70], [-0.06, 0.17, 64], [0.23, -0.18, 58]]
    assert np.shape(found) == (3, 3)
    assert (abs(np.subtract(found, truth)) < [0.005, 0.005, 0.5]).all()


@pytest.mark.parametrize("method", ["cbf", "ibf", "fused-lasso"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_delayed_tone_has_its_place_and_level_at_any_scale(method, scale):
    rng = np.random.default_rng(3)
    source_m, time_s = np.array([0.2, -0.1, 0.8]), np.arange(RATE_HZ) / RATE_HZ
    distances_m = np.linalg.norm(MICS_M - source_m, axis=1)
    samples = np.sqrt(2) * np.sin(2 * np.pi * 2000 * (time_s[:, None] - distances_m / SPEED_M_S))
    samples *= np.linalg.norm(MICS_M.mean(axis=0) - source_m) / distances_m
    samples += 0.03 * rng.standard_normal(samples.shape)
    config = {
        "input": {"sample_rate_hz": RATE_HZ, "calibration": 1},
        "array": {"positions": MICS_M},
        "grid": plane(),
        "spectrum": {"block_size": 256, "range_hz": [1900, 2100], "bands": "total"},
        "method": {"name": method},
    }
    result = localize(scale * samples, config, jobs=1)
    level_db = 20 * np.log10(scale / 20e-6)
    (row,) = result.sources
    assert [row["x_m"], row["y_m"]] == pytest.approx(source_m[:2], abs=0.01)
    assert row["level_db"] == pytest.approx(level_db, abs=0.2)
    assert result.level_db[0, 0, 6, 3] == pytest.approx(level_db, abs=0.3)


@pytest.mark.parametrize(
    ("grid", "mics_m", "towards", "truth"),
    [
        (
            {"angle_deg": {"start": -90, "stop": 90, "step": 1}},
            [[0, y, 0] for y in (0.2, 0.15, 0.05, 0)],
            [np.cos(0.5), -np.sin(0.5), 0],
            {"angle_deg": np.degrees(0.5)},
        ),
        (
            {
                "azimuth_deg": {"start": 0, "stop": 360, "step": 5},
                "elevation_deg": {"start": 0, "stop": 90, "step": 5},
            },
            MICS_M / 3,
            [0, -np.cos(np.pi / 6), 0.5],
            {"azimuth_deg": 270, "elevation_deg": 30},
        ),
    ],
)
def test_a_plane_wave_comes_from_where_it_arrives_first(grid, mics_m, towards, truth):
    signal = np.random.default_rng(0).standard_normal(RATE_HZ)
    samples = delayed(signal, -(np.array(mics_m) @ towards) / SPEED_M_S, RATE_HZ)
    config = {
        "input": {"sample_rate_hz": RATE_HZ},
        "array": {"positions": mics_m},
        "grid": grid,
        "spectrum": {"range_hz": [1000, 3000], "bands": "total"},
        "method": {"name": "cbf"},
    }
    row = localize(samples, config, jobs=1).sources[0]
    assert {name: row[name] for name in truth} == pytest.approx(truth, abs=0.6)
    assert row["power"] == pytest.approx(2000 / 8000, rel=0.1)


def test_the_result_opens_in_xarray_with_named_axes_and_units(record, config):
    region = "regions={a: {x_m: [0, 0.4]}}"
    succeed("localize", record(), "-c", config, "-o", "r.h5", "--set", region)
    with xarray.open_datatree("r.h5", engine="h5netcdf") as tree:
        assert tree["diagnostics/converged"].dtype == bool
        assert tree["regions/a"].dims == ("time_s", "frequency_hz")
    with xarray.open_dataset("r.h5") as result:
        assert result.power.dims == ("time_s", "frequency_hz", "x_m", "y_m")
        assert result.power.sel(x_m=0.2, y_m=-0.1) == result.power.max()
    with h5py.File("r.h5") as file:
        assert file.attrs["format_version"] == 1
        lacking = []
        file.visititems(
            lambda name, item: (
                lacking.append(name)
                if isinstance(item, h5py.Dataset) and "units" not in item.attrs
                else None
            )
        )
    assert not lacking


def test_one_snapshot_gives_the_complex_pressure_at_the_reference(here):
    pressure = 0.3 - 0.4j
    with h5py.File("spectra.h5", "w") as file:
        file["frequency_hz"], file["positions_m"] = [2000.0], MICS_M
        file["snapshots"] = pressure * monopoles(MICS_M, [0.2, -0.1, 0.8], 2000)[None]
    result = localize("spectra.h5", {"grid": plane()}, jobs=1)
    assert result.amplitude[0, 0, 6, 3] == pytest.approx(pressure, abs=0.01)
    np.testing.assert_allclose(abs(result.amplitude) ** 2, result.power, atol=1e-12)


@pytest.mark.parametrize(
    ("overrides", "label", "offset_db"),
    [
        ([], "dB re 1 FS", 0),
        (["input.calibration=10"], "dB re 20 uPa", 20 + 93.979),
        (
            ["input.calibration=1", "medium={fluid: water, sound_speed_m_s: 343}"],
            "dB re 1 uPa",
            120,
        ),
        (["input.calibration=1", "spectrum.weighting=A"], "dB(A) re 20 uPa", 93.979 + 1.2),
    ],
)
def test_levels_are_labelled_for_what_they_are(record, config, overrides, label, offset_db):
    plain = localize(record(), config, jobs=1)
    result = localize("take.wav", config, overrides=overrides, jobs=1)
    assert result.scale.label == label
    assert result.level_db.max() - plain.level_db.max() == pytest.approx(offset_db, abs=0.01)


def test_sound_speed_follows_the_temperature(record, config):
    result = localize(record(), config, overrides=["medium.temperature_c=0"], jobs=1)
    assert result.provenance.config["medium"]["sound_speed_m_s"] == pytest.approx(331.3, abs=0.1)


def test_frames_have_their_own_maps_and_times(here, config):
    halves = [noise_from(np.array([x_m, 0, 0.8]), seconds=1.25) for x_m in (-0.3, 0.3)]
    soundfile.write("take.wav", np.concatenate(halves), RATE_HZ)
    settings = ["spectrum.frame_s=0.25", "spectrum.frequencies_hz=[1500, 2000]"]
    result = localize("take.wav", config, overrides=settings, jobs=1)
    assert result.time_s == pytest.approx(0.125 + 0.25 * np.arange(10))
    peaks_m = result.axes["x_m"][result.power.max(axis=3).argmax(axis=2)]
    assert peaks_m.tolist() == [[-0.3] * 2] * 5 + [[0.3] * 2] * 5
    places = result.sources[["time_s", "frequency_hz"]].tolist()
    assert places == sorted(places)
    assert len(set(places)) == 20


def test_region_names_stay_text(record, config):
    names = ["in/out", "in%2Fout", "</script>", "=1+1", "Lüfter"]
    regions = json.dumps({name: {"x_m": [0, 0.4]} for name in names})
    outcome = succeed("localize", record(), "-c", config, "--set", f"regions={regions}", "--json")
    assert {each["region"] for each in json.loads(outcome.stdout)["regions"]} == set(names)
    assert set(load_result("take.result.h5").regions) == set(names)


def test_spectra_serve_the_recordings_own_config_and_nothing_is_applied_twice(record, config):
    calibration = f"calibration: {list(range(1, 13))}"
    settings = ["--set", f"input={{{calibration}, exclude_channels: [1, 7], start_s: 0.1}}"]
    succeed("csm", record(), "-c", config, *settings, "-o", "spectra.h5")
    succeed("localize", "take.wav", "-c", config, *settings, "-o", "direct.h5")
    succeed("localize", "spectra.h5", "-c", config, *settings, "-o", "same.h5")
    bare = ["--set", f"grid={json.dumps(plane())}", "--set", "method=cbf"]
    succeed("localize", "spectra.h5", *bare, "-o", "bare.h5")
    direct = load_result("direct.h5")
    for name in ("same.h5", "bare.h5"):
        np.testing.assert_allclose(load_result(name).power, direct.power, rtol=1e-5)
        assert load_result(name).scale == direct.scale
        assert load_result(name).provenance.channels.tolist() == [0, 2, 3, 4, 5, 6, 8, 9, 10, 11]


def test_mono_files_are_one_recording_even_as_a_shell_sorts_them(record, config, here):
    whole = localize(record(), config, jobs=1)
    (here / "mono").mkdir()
    for index, channel in enumerate(soundfile.read("take.wav")[0].T, start=1):
        soundfile.write(f"mono/mic{index}.wav", channel, RATE_HZ, "PCM_24")
    for inputs in (["mono"], sorted(map(str, (here / "mono").iterdir()))):
        succeed("localize", *inputs, "-c", config, "-o", "r.h5")
        np.testing.assert_array_equal(load_result("r.h5").power, whole.power)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere.wav"], ["nowhere.wav", "does not exist"]),
        (["five.wav"], ["5 channels", "geometry has 12"]),
        (["short.wav"], ["block"]),
        (["nan.wav"], ["NaN"]),
        (["take.wav", "--set", "spectrum.frequencies_hz=[9000]"], ["Nyquist", "8000"]),
        (["take.wav", "--set", "spectrum.blok_size=64"], ["blok_size", "did you mean block_size"]),
        (["take.wav", "--set", "input.exclude_channels=[12]"], ["channel 12", "from 0"]),
        (["take.wav", "--set", "input.calibration=[1, 2]"], ["calibration has 2"]),
        (["take.wav", "--set", "array.reference=[0, 0, 0.8]"], ["array.reference"]),
        (["take.wav", "--set", "array=null"], ["array.positions"]),
        (["take.wav", "--set", "grid.x_m.step=8e-7"], ["grid points", "limit"]),
        (
            ["take.wav", "--set", "grid.x_m.step=5e-6", "--set", "spectrum={frame_s: 0.07}"],
            ["bytes of maps", "limit"],
        ),
        (["take.wav", "--set", "grid={angle_deg: 0}"], ["one line"]),
        (["take.wav", "--set", "regions.far.x_m=[5, 6]"], ["regions.far"]),
    ],
)
def test_bad_input_gets_one_sentence_and_keeps_the_earlier_result(
    record, config, here, arguments, words
):
    samples = soundfile.read(record())[0]
    soundfile.write("five.wav", samples[:, :5], RATE_HZ)
    soundfile.write("short.wav", samples[:100], RATE_HZ)
    samples[5000, 3] = np.nan
    soundfile.write("nan.wav", samples, RATE_HZ, "FLOAT")
    succeed("localize", "take.wav", "-c", config, "-o", "r.h5")
    earlier = (here / "r.h5").read_bytes()
    line = refusal("localize", *arguments, "-c", config, "-o", "r.h5")
    assert all(word in line for word in words), line
    assert (here / "r.h5").read_bytes() == earlier
    assert not list(here.glob(".*partial"))


def test_a_refusal_is_json_too_and_an_exception_in_python(config):
    outcome = invoke("localize", "nowhere.wav", "-c", config, "--json")
    assert set(json.loads(outcome.stdout)) == {"input", "error"}
    with pytest.raises(InputError, match="nowhere"):
        localize("nowhere.wav", config)


def test_only_results_are_replaced_unasked_and_inputs_never(record, config, here):
    arguments = ["localize", record(), "-c", config, "-o"]
    (here / "notes.h5").write_text("mine")
    assert "--force" in refusal(*arguments, "notes.h5")
    assert (here / "notes.h5").read_text() == "mine"
    succeed(*arguments, "notes.h5", "--force")
    succeed(*arguments, "notes.h5")
    (here / "link.h5").symlink_to("take.wav")
    for name in ("take.wav", "link.h5", "mics.csv", "config.yaml"):
        earlier = (here / name).read_bytes()
        assert "is an input" in refusal(*arguments, name, "--force")
        assert (here / name).read_bytes() == earlier


def test_a_background_must_have_the_inputs_bins(record, here):
    soundfile.write("quiet.wav", noise_from(np.array([0, 0, 0.8])), 11025)
    config = write_config(
        here / "c.yaml",
        input={"background": "quiet.wav"},
        array={"positions": MICS_M},
        grid=plane(),
        spectrum={"frequencies_hz": [2000]},
    )
    assert "background" in refusal("localize", record(), "-c", config)


def _modules_after(*arguments):
    probe = (
        "import sys; from sparsebeam_cli.cli.main import main;"
        f"main({list(map(str, arguments))}, standalone_mode=False); print(*sys.modules)"
    )
    return set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())


def test_help_loads_no_numerics():
    loaded = _modules_after("--help")
    assert "sparsebeam_cli.cli.localize" in loaded
    assert not loaded & {"numpy", "scipy", "h5py", "matplotlib", "osqp", "numba", "pydantic"}


@pytest.mark.parametrize("method", ["cbf", "ibf"])
def test_runs_that_need_no_numba_do_not_import_it(record, config, method):
    loaded = _modules_after("localize", record(), "-c", config, "--set", f"method.name={method}")
    assert "h5py" in loaded
    assert not loaded & {"numba", "matplotlib", "osqp"}


@pytest.mark.parametrize(("frequency_hz", "warned"), [(2000, False), (7000, True)])
def test_a_grid_whose_step_is_wider_than_the_beam_is_named(record, config, frequency_hz, warned):
    result = localize(record(), config, overrides=[f"spectrum.frequencies_hz={frequency_hz}"])
    assert any("too coarse" in warning for warning in result.warnings) == warned


@pytest.mark.parametrize("method", ["bf", "tikhonov", "least-squares"])
def test_a_minimum_norm_map_of_two_microphones_lists_the_true_angle(method):
    rng = np.random.default_rng(0)
    lead_s = np.array([0, 0.08 * np.sin(np.radians(25)) / SPEED_M_S])
    samples = delayed(rng.standard_normal(RATE_HZ), -lead_s, RATE_HZ)
    config = {
        "input": {"sample_rate_hz": RATE_HZ},
        "array": {"positions": [[0, 0], [0.08, 0]]},
        "grid": {"angle_deg": {"start": -90, "stop": 90, "step": 1}},
        "spectrum": {"range_hz": [500, 2000], "bands": "total"},
        "method": method,
    }
    (row,) = localize(samples + 0.03 * rng.standard_normal(samples.shape), config, jobs=1).sources
    assert row["angle_deg"] == pytest.approx(25, abs=1)
    assert row["power"] == pytest.approx(1500 / 8000, rel=0.15)
