import h5py
import numpy as np
import pytest

from sparsebeam_cli import localize


def airfoil_rows(real_data, frequency_hz, **method):
    folder = real_data / "acoular-airfoil"
    config = {
        "input": {"calibration": str(folder / "example_calib.xml"), "exclude_channels": [1, 7]},
        "array": {"positions": str(folder / "mics.csv"), "reference": [0, 0, 0]},
        "medium": {"sound_speed_m_s": 346.04},
        "grid": {
            "kind": "positions",
            "x_m": {"start": -0.6, "stop": 0, "step": 0.01},
            "y_m": {"start": -0.3, "stop": 0.3, "step": 0.01},
            "z_m": -0.68,
        },
        "spectrum": {"block_size": 128, "frequencies_hz": [frequency_hz]},
        "method": method,
    }
    return localize(folder / "example_data.h5", config, jobs=1).sources


def test_delay_and_sum_lists_the_two_ends_of_the_trailing_edge(real_data):
    rows = airfoil_rows(real_data, 4000, name="cbf", remove_diagonal=True)
    assert rows["level_db"][:2] == pytest.approx([45.67, 45.35], abs=0.1)
    assert rows["x_m"][:2] == pytest.approx([-0.25, -0.25], abs=0.005)
    assert rows["y_m"][:2] == pytest.approx([-0.09, 0.07], abs=0.005)
    assert (rows["x_m"][2:] < -0.3).all()


@pytest.mark.parametrize("frequency_hz", [4000, 8000])
def test_the_default_lists_the_trailing_edge_once(real_data, frequency_hz):
    edge = airfoil_rows(real_data, frequency_hz)[0]
    assert [edge["x_m"], edge["y_m"]] == pytest.approx([-0.25, 0], abs=0.025)
    assert edge["y_extent_m"] == pytest.approx(0.24, abs=0.06)


@pytest.mark.parametrize("name", ["cbf", "ibf"])
def test_the_towed_array_hears_its_loud_arrivals_near_endfire(real_data, tmp_path, name):
    folder = real_data / "mapex2000-towed-array"
    stored = np.load(folder / "snapshots.npz")
    with h5py.File(tmp_path / "spectra.h5", "w") as file:
        file["frequency_hz"] = stored["frequencies_hz"]
        file["snapshots"] = stored["pressure"][..., None]
    config = {
        "input": {"exclude_channels": [10, 112]},
        "array": {"positions": str(folder / "mics.csv")},
        "medium": {"sound_speed_m_s": 1520},
        "grid": {"kind": "broadside", "angle_deg": {"start": -90, "stop": 90, "step": 0.5}},
        "spectrum": {"range_hz": [250, 370], "bands": "total"},
        "method": {"name": name},
    }
    rows = localize(tmp_path / "spectra.h5", config, jobs=1).sources
    loud = rows[rows["level_db"] > rows["level_db"][0] - 10]
    assert ((loud["angle_deg"] > 60) & (loud["angle_deg"] < 85)).all()
