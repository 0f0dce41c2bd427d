"""The classical methods and the power fit on measured data, through the Python interface."""

import h5py
import numpy as np
import pytest
from scipy.ndimage import label

from sparsebeam_cli import localize


def axis(start, stop, step):
    return {"start": start, "stop": stop, "step": step}


def peak(result):
    power = result.power[0, 0]
    where = np.unravel_index(power.argmax(), power.shape)
    return [values[index] for values, index in zip(result.axes.values(), where, strict=True)]


def airfoil(real_data, **method):
    folder = real_data / "acoular-airfoil"
    config = {
        "input": {"calibration": folder / "example_calib.xml", "exclude_channels": [1, 7]},
        "array": {"positions": folder / "array_56.xml", "reference": [0, 0, 0]},
        "medium": {"sound_speed_m_s": 346.04},
        "grid": {"x_m": axis(-0.6, 0, 0.01), "y_m": axis(-0.3, 0.3, 0.01), "z_m": -0.68},
        "spectrum": {"block_size": 128, "frequencies_hz": [4000]},
        "method": method,
    }
    return localize(folder / "example_data.h5", config, jobs=1)


def test_cbf_gives_acoulars_level_on_the_airfoil(real_data):
    result = airfoil(real_data, name="cbf", remove_diagonal=True)
    assert peak(result) == pytest.approx([-0.25, -0.09])
    assert result.level_db.max() == pytest.approx(45.67, abs=0.1)


def test_the_power_fit_draws_the_trailing_edge_unbroken(real_data):
    result = airfoil(real_data, name="power-fused-lasso")
    pieces, _ = label(result.level_db[0, 0] > result.level_db.max() - 6)
    edge = pieces == pieces.flat[result.power.argmax()]
    x_m, y_m = (values[at] for values, at in zip(result.axes.values(), edge.nonzero(), strict=True))
    assert abs(x_m + 0.25).max() < 0.035
    assert y_m.min() <= -0.1
    assert y_m.max() >= 0.1
    assert result.diagnostics["converged"].all()


def talker(recording, folder, grid, name, block_size=512):
    spectrum = {"block_size": block_size, "range_hz": [1000, 4000], "bands": "total"}
    array = {"positions": folder / "mics.csv"}
    config = {"array": array, "grid": grid, "spectrum": spectrum, "method": {"name": name}}
    return peak(localize(folder / recording, config, jobs=1))[0]


@pytest.mark.parametrize("name", ["cbf", "srp-phat", "music"])
def test_the_kinect_talker(real_data, name):
    grid = {"kind": "broadside", "angle_deg": axis(-90, 90, 1)}
    found = talker("U1001_1M.wav", real_data / "kinect-linear4", grid, name, 1024)
    assert found == pytest.approx(15, abs=3)


@pytest.mark.parametrize(
    ("recording", "name", "azimuth_deg", "within_deg"),
    [
        ("50cm/a180e19_3_1b6ede00.wav", "cbf", 180, 3),
        ("150cm/a180e19_3_1b845200.wav", "cbf", 180, 3),
        ("250cm/a180e19_3_1b341800.wav", "cbf", 180, 3),
        # Between two talkers; pyroomacoustics' SRP and NormMUSIC point here.
        ("150cm/a180e19_a224e34_3_1c866c00.wav", "srp-phat", 197, 1),
        ("150cm/a180e19_a224e34_3_1c866c00.wav", "music", 188, 1),
    ],
)
def test_the_respeaker_talkers(real_data, recording, name, azimuth_deg, within_deg):
    grid = {"kind": "directions", "azimuth_deg": axis(0, 359, 1)}
    found = talker(recording, real_data / "respeaker-4mic-speech", grid, name)
    assert found == pytest.approx(azimuth_deg, abs=within_deg)


def published(real_data, name):
    return np.loadtxt(real_data / "dtu-naca63018-csm" / f"{name}.csv", delimiter=";")


def wind_tunnel(real_data, tmp_path, csm, frequency_hz, half_width_m, remove_diagonal, **flow):
    with h5py.File(tmp_path / "csm.h5", "w") as file:
        file["frequency_hz"], file["csm"] = [frequency_hz], csm[None]
        file["csm"].attrs["n_snapshots"] = 159
    x_m = axis(-half_width_m, half_width_m, 0.05)
    config = {
        "array": {"positions": real_data / "dtu-naca63018-csm/mics.csv", "reference": [0, 0, 0]},
        "medium": {"sound_speed_m_s": 338.21164, **flow},
        "grid": {"x_m": x_m, "y_m": axis(-1, 1, 0.05), "z_m": 2.3},
        "method": {"name": "cbf", "remove_diagonal": remove_diagonal},
    }
    return localize(tmp_path / "csm.h5", config, jobs=1)


@pytest.mark.parametrize("frequency_hz", [500, 1000])
def test_the_published_wind_tunnel_maps(real_data, tmp_path, frequency_hz):
    real, imag = (
        published(real_data, f"task1_TUB_Acoular_CSM_{part}_f_{frequency_hz}")
        for part in ("real", "imag")
    )
    flow = {"mach": [0.15, 0, 0], "shear_layer": {"z_m": 0.8}}
    for task, medium, least in [(3, {}, 0.99), (5, flow, 0.98)]:
        result = wind_tunnel(real_data, tmp_path, real + 1j * imag, frequency_hz, 2, True, **medium)
        level_db = published(real_data, f"task{task}_TUB_Acoular_CBF_f_{frequency_hz}")
        theirs = np.nan_to_num(10 ** (level_db / 10))
        correlation = np.corrcoef(result.power.ravel(), theirs.ravel())[0, 1]
        assert correlation > least
    assert abs(peak(result)[0]) < 0.15


@pytest.mark.parametrize("frequency_hz", [500, 1000, 2000, 4000])
def test_the_published_point_spread_functions(real_data, tmp_path, frequency_hz):
    mics_m = np.genfromtxt(real_data / "dtu-naca63018-csm/mics.csv", delimiter=",")[-84:, :3]
    range_m = np.linalg.norm(mics_m - [0, 0, 2.3], axis=1)
    field = 2.3 / range_m * np.exp(-2j * np.pi * frequency_hz * range_m / 338.21164)
    result = wind_tunnel(real_data, tmp_path, np.outer(field, field.conj()), frequency_hz, 1, False)
    theirs = published(real_data, f"task2_TUB_Acoular_PSF_f_{frequency_hz}")
    np.testing.assert_allclose(result.power[0, 0], theirs, atol=1e-4)
