"""Transfer functions from a file as the grid."""

from functools import partial
from itertools import combinations

import h5py
import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, resample_poly

from sparsebeam_cli import localize
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.hdf5.transfers import read_transfers
from sparsebeam_cli.physics.point_grids import coordinate_list
from tests import fields
from tests.commands import refusal, sources_of, succeed, write_config
from tests.truth import ring

HEAD_M = ring(6, 0.0875)
AZIMUTHS_DEG = np.arange(0.0, 360, 5)
STORED_HZ = np.arange(500.0, 4001, 50)
GAINS = np.array([1, 2, 1, -1, 0.7, 1])  # what a housing and a wiring may do
SPECTRUM = {"range_hz": [900, 3100], "bands": "total", "block_size": 256}


def head(azimuth_deg, frequency_hz):
    """With a level of 1 as the mean over the microphones."""
    field = GAINS * fields.on_a_sphere(HEAD_M, fields.towards(azimuth_deg), frequency_hz, order=16)
    return field / np.sqrt(np.mean(abs(field) ** 2, axis=1, keepdims=True))


def write(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """With a loudspeaker's own response and delay, which must not matter."""
    transfer = np.stack([head(each, STORED_HZ) for each in AZIMUTHS_DEG], axis=-1)
    transfer *= (STORED_HZ * np.exp(-2j * np.pi * STORED_HZ * 0.013))[:, None, None]
    path = tmp_path_factory.mktemp("measured") / "head.h5"
    return write(path, frequency_hz=STORED_HZ, transfer=transfer, azimuth_deg=AZIMUTHS_DEG)


def talkers(*azimuths_deg):
    sources = [(70 - 4 * k, partial(head, each)) for k, each in enumerate(azimuths_deg)]
    return fields.recording(sources, (1000, 3000), rate_hz=8000, seconds=0.5)


def config_for(path, **sections):
    return {
        "input": {"sample_rate_hz": 8000, "calibration": 1} | sections.pop("input", {}),
        "grid": {"kind": "measured", "file": str(path)},
        "spectrum": SPECTRUM,
    } | sections


@pytest.mark.parametrize("azimuths_deg", [(40, 200), (358, 101.5), (90, 115, 252)])
def test_each_source_is_one_row_at_the_nearest_place_without_any_geometry(table, azimuths_deg):
    config = config_for(table, regions={"front": {"azimuth_deg": [350, 95]}})
    result = localize(talkers(*azimuths_deg), config, jobs=1)
    assert result.sources["azimuth_deg"].tolist() == [5 * round(a / 5) % 360 for a in azimuths_deg]
    assert result.sources["level_db"] == pytest.approx([70, 66, 62][: len(azimuths_deg)], abs=0.4)
    assert result.scale.level_db(result.regions["front"]) == pytest.approx(70, abs=0.4)
    assert result.warnings == []


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_a_measured_grid(table, method):
    spectrum = {"range_hz": [1900, 2000], "bands": "total", "block_size": 128}
    rows = localize(
        talkers(40), config_for(table, method=method, spectrum=spectrum), jobs=1
    ).sources
    assert rows["azimuth_deg"][0] == pytest.approx(40, abs=2.5)


def test_channels_that_are_left_out_take_their_rows_of_the_file_along(table):
    samples = np.c_[np.zeros(4000), talkers(40, 200)[:, ::-1]]
    chosen = {"channels": [6, 5, 4, 3, 2, 1], "exclude_channels": [2]}
    rows = localize(samples, config_for(table, input=chosen), jobs=1).sources
    assert rows["azimuth_deg"].tolist() == [40, 200]


def test_simulate_listen_plot_and_rerun_take_it_too(table, tmp_path):
    own = tmp_path / "head.h5"
    own.write_bytes(table.read_bytes())
    source = {"kind": "measured", "file": "head.h5", "level_db": 70, "band_hz": [1000, 3000]}
    scene = write_config(
        tmp_path / "scene.yaml",
        array={"positions": HEAD_M},
        sources=[source | {"azimuth_deg": 41}, source | {"azimuth_deg": -120, "level_db": 64}],
        snr_db=30,
        recording={"sample_rate_hz": 8000},
    )
    take, result = tmp_path / "take.wav", tmp_path / "result.h5"
    assert "transfer functions" in succeed("info", own).stdout
    succeed("simulate", scene, "-o", take)
    framed = config_for("head.h5", spectrum=SPECTRUM | {"frame_s": 0.5})
    config = write_config(tmp_path / "config.yaml", **framed)
    rows = sources_of(take, "-c", config, "-o", result)
    assert [(row["id"], row["azimuth_deg"]) for row in rows] == [(0, 40), (1, 240)] * 2
    succeed("listen", take, "-c", config, "--at", "240", "-o", tmp_path / "heard.wav")
    heard = soundfile.read(tmp_path / "heard.wav")[0]
    assert heard.std() == pytest.approx(fields.pascal(64), rel=0.1)
    succeed("plot", result, "-o", tmp_path / "map.png")
    assert "identical" in succeed("rerun", result, "--check").output
    with h5py.File(own, "r+") as file:
        file["azimuth_deg"][0] = 1
    assert "has changed" in refusal("rerun", result, "--check")


def write_sofa(path, responses, places, kind="spherical", **more):
    variables = {"Data.IR": responses, "Data.SamplingRate": [8000.0], "SourcePosition": places}
    with h5py.File(write(path, **variables | more), "r+") as file:
        file["SourcePosition"].attrs["Type"] = np.bytes_(kind)
    return path


def test_sofa_responses_with_delays_of_their_own(tmp_path):
    frequency_hz, delays = np.fft.rfftfreq(64, 1 / 8000).clip(min=1), np.array([[0, 3, 0, 1, 0, 2]])
    turns = np.exp(-2j * np.pi * frequency_hz[:, None] * (20 - delays) / 8000)
    turns *= np.cos(np.pi * frequency_hz / 8000)[:, None] ** 2
    responses = [np.fft.irfft(head(each, frequency_hz) * turns, axis=0).T for each in AZIMUTHS_DEG]
    places = np.c_[AZIMUTHS_DEG, 0 * AZIMUTHS_DEG, np.full(72, 1.5)]
    path = write_sofa(tmp_path / "head.SOFA", responses, places, **{"Data.Delay": delays})
    rows = localize(talkers(40, 200), config_for(path, grid={"file": str(path)}), jobs=1).sources
    assert rows["azimuth_deg"].tolist() == [40, 200]
    assert rows["level_db"] == pytest.approx([70, 66], abs=0.4)


def test_sofa_places_are_those_that_the_listener_sees(tmp_path):
    turned = {"ListenerPosition": [[1, 1, 0]], "ListenerView": [[0, 1, 0], [1, 0, 0], [0, 1, 0]]}
    path = write_sofa(tmp_path / "a.sofa", np.ones((3, 2, 4)), [[1, 3, 0]], "cartesian", **turned)
    assert read_transfers(path).coordinates["azimuth_deg"].tolist() == [0, 90]  # each once
    path = write_sofa(tmp_path / "b.sofa", np.ones((2, 2, 4)), [[90, 0, 1], [90, 0, 2]])
    assert read_transfers(path).coordinates["y_m"].tolist() == [1, 2]


def test_matlab_s_axes_and_a_matched_field_s_coordinates(tmp_path):
    range_m, depth_m = np.mgrid[1000:1400:100, 10:13].reshape(2, -1)
    transfer = np.random.default_rng(0).normal(size=(2, 5, 12, 2)).view(complex)[..., 0]
    stored = np.rec.fromarrays([transfer.real.T, transfer.imag.T], names="real,imag")
    keys = {"Range_m": range_m[None], "depth_m": depth_m[:, None], "frequency_hz": [[300], [200]]}
    with h5py.File(write(tmp_path / "modes.mat", transfer=stored, **keys), "r+") as file:
        file["transfer"].attrs["MATLAB_class"] = np.bytes_("double")
    read = read_transfers(tmp_path / "modes.mat")
    assert read.transfer == pytest.approx(transfer[::-1], abs=1e-6)
    grid = coordinate_list(read.coordinates)
    steps = {tuple(abs(np.subtract(*grid.points[pair]))) for pair in grid.edges}
    assert set(grid.coordinates) == {"range_m", "depth_m"}
    assert len(grid.edges) == 17 and {sum(each) for each in steps} == {1, 100}


def test_directions_are_neighbours_across_north():
    azimuth_deg = np.random.default_rng(0).permutation(AZIMUTHS_DEG)
    grid = coordinate_list({"azimuth_deg": azimuth_deg, "elevation_deg": 0 * azimuth_deg})
    steps_deg = abs(np.subtract(*azimuth_deg[grid.edges.T]))
    assert sorted(steps_deg) == [5] * 71 + [355]


ONES = np.ones((71, 6, 3))
PLAIN = {"frequency_hz": STORED_HZ, "transfer": ONES, "azimuth_deg": [0, 10, 20]}


@pytest.mark.parametrize(
    ("datasets", "sections", "message"),
    [
        ({}, {"spectrum": {"range_hz": [300, 900]}}, "does not cover 304.*500 to 4000 Hz"),
        ({"frequency_hz": [800, 3200], "transfer": ONES[:2]}, {}, "800 and 3200 Hz differ"),
        ({"transfer": np.random.default_rng(0).normal(size=ONES.shape)}, {}, "differ too much"),
        ({"transfer": ONES[:, :5]}, {}, "transfer functions has 5"),
        ({"transfer": ONES.T}, {}, "frequencies, microphones, places"),
        ({"transfer": ONES * np.nan}, {}, "NaN"),
        ({"transfer": ONES * [1, 0, 1]}, {}, "Place 1 .* only zeros"),
        ({"azimuth_deg": None}, {}, "does not say where"),
        ({"transfer": None}, {}, "holds no transfer functions"),
        ({}, {"holography": {}}, "a measured grid only says"),
        ({}, {"medium": {"reflectors": [{"z_m": -1}]}}, "medium.reflectors would add"),
    ],
)
def test_what_the_file_cannot_give_is_refused(tmp_path, datasets, sections, message):
    kept = {name: values for name, values in (PLAIN | datasets).items() if values is not None}
    with pytest.raises(InputError, match=message):
        localize(talkers(40), config_for(write(tmp_path / "a.h5", **kept), **sections), jobs=1)


def test_any_two_places_of_a_measured_room_are_told_apart(real_data, tmp_path):
    paths = sorted((real_data / "r3vival-room-7mic").glob("*.wav"))
    responses = np.array([resample_poly(soundfile.read(each)[0], 1, 6).T for each in paths])
    azimuths_deg, rng = [0, 300, 240, 180, 120, 60], np.random.default_rng(0)
    path = write_sofa(tmp_path / "room.sofa", responses, [[each, 0, 2] for each in azimuths_deg])
    heard = []
    for response in responses:
        noise = fields.recording(
            [(70, lambda hz: hz[:, None] ** 0)], (1000, 3000), rng, 8000, 2, 99
        )
        heard.append(fftconvolve(noise, response.T, axes=0)[8000:16000])
    for first, second in combinations(range(6), 2):
        pair = heard[first] / heard[first].std() + heard[second] / heard[second].std() / 2
        rows = localize(pair * fields.pascal(70), config_for(path), jobs=1).sources
        assert rows["azimuth_deg"].tolist() == [azimuths_deg[first], azimuths_deg[second]]
        assert rows["level_db"] == pytest.approx([70, 64], abs=0.5)
