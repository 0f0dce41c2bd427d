import h5py
import numpy as np
import pytest

from benchmarks.sound_power import (
    FREQUENCIES_HZ,
    IMPEDANCE,
    LAYERS,
    MICS_M,
    dipole,
    error_db,
    facing_dipole,
    green,
    monopole,
    piston,
)
from sparsebeam_cli import localize
from sparsebeam_cli.errors import InputError
from tests.truth import SPEED_M_S, add_noise

AXIS = {"start": -0.2, "stop": 0.2, "step": 0.02}
SOURCE_M = np.array([0.013, -0.027, 0])
WAVENUMBER = 2 * np.pi * 1000 / SPEED_M_S


def radiated(folder, radiator=monopole, method="ibf", sections=(), **holography):
    """The datasets of a run on one snapshot at 1 kHz."""
    pressure = add_noise(np.random.default_rng(0), radiator(SOURCE_M, WAVENUMBER)[0], 50)
    with h5py.File(folder / "spectra.h5", "w") as file:
        file["frequency_hz"], file["positions_m"] = [1000.0], MICS_M
        file["snapshots"] = pressure[None, :, None]
    config = {
        "grid": {"kind": "positions", "x_m": AXIS, "y_m": AXIS, "z_m": 0},
        "method": {"name": method},
        "holography": holography,
        **dict(sections),
    }
    datasets = localize(folder / "spectra.h5", config, jobs=1).datasets
    return {
        path.removeprefix("holography/"): dataset.values[0, 0]
        for path, dataset in datasets.items()
        if path.startswith("holography/") and np.ndim(dataset.values) > 1
    }


@pytest.mark.parametrize("radiator", [monopole, dipole, piston])
def test_sound_power_is_within_1_db_of_the_closed_form(radiator):
    assert max(abs(error_db(radiator, frequency_hz)) for frequency_hz in FREQUENCIES_HZ) < 1


@pytest.mark.parametrize("method", ["ibf", "bf", "sbl", "tikhonov", "lasso"])
def test_the_field_of_a_monopole_elsewhere(tmp_path, method):
    found = radiated(tmp_path, method=method, x_m=AXIS, y_m=0.05, z_m=0.25)
    receivers_m = np.c_[np.linspace(-0.2, 0.2, 21), np.full((21, 2), [0.05, 0.25])]
    pressure = green(receivers_m, SOURCE_M[None], WAVENUMBER)[:, 0]
    outwards = (receivers_m - SOURCE_M) * abs(pressure[:, None])
    velocity = pressure * (1 - 1j * abs(pressure) / WAVENUMBER) / IMPEDANCE * outwards[:, 2]
    assert found["pressure"] == pytest.approx(pressure, rel=0.05)
    assert found["pressure_squared"] == pytest.approx(abs(pressure) ** 2, rel=0.1)
    assert found["velocity_z"] == pytest.approx(velocity, rel=0.05)
    intensity = np.stack([found[f"intensity_{axis}"] for axis in "xyz"], axis=1)
    expected = abs(pressure[:, None]) ** 2 / IMPEDANCE * outwards
    assert intensity == pytest.approx(expected, abs=0.05 * expected.max())
    assert found["sound_power"] == pytest.approx(4 * np.pi / IMPEDANCE, rel=0.1)


def test_a_dipole_has_the_directivity_of_three_cosines_squared(tmp_path):
    found = radiated(tmp_path, dipole, directivity=True, directivity_step_deg=30)
    azimuth, elevation = np.radians(np.mgrid[0:360:30, -90:91:30])
    cosine = np.cos(elevation) * (0.8 * np.cos(azimuth) + 0.6 * np.sin(azimuth))
    assert found["directivity"] == pytest.approx(3 * cosine**2, abs=0.15)


def test_a_baffle_halves_the_power_and_is_silent_behind(tmp_path):
    heights = {"start": -0.1, "stop": 0.1, "step": 0.2}
    found = radiated(tmp_path, baffle=True, directivity=True, x_m=0, y_m=0, z_m=heights)
    assert found["sound_power"] == pytest.approx(2 * np.pi / IMPEDANCE, rel=0.02)
    assert found["pressure_squared"] == pytest.approx(
        [0, 1 / (0.01 + SOURCE_M @ SOURCE_M)], rel=0.02
    )
    assert not found["directivity"][:, :18].any()
    assert found["directivity"][:, 18:] == pytest.approx(2, rel=0.05)


def test_a_field_point_on_a_source_is_not_a_number(tmp_path):
    squares = radiated(tmp_path, x_m=AXIS, y_m=AXIS, z_m=0)["pressure_squared"]
    assert np.isnan(squares[11, 9]) and np.isfinite(squares).mean() > 0.8


VOLUME = {
    "kind": "positions",
    "x_m": AXIS,
    "y_m": AXIS,
    "z_m": {"start": -0.02, "stop": 0, "step": 0.02},
}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sections": {"grid": {"kind": "directions", "azimuth_deg": AXIS}}}, "plane waves"),
        ({"sections": {"grid": VOLUME}, "baffle": True}, "flat grid"),
        ({"sections": {"medium": {"mach": [0.1, 0, 0]}}}, "still air"),
        ({"method": "cbf"}, "amplitudes"),
        ({"x_m": 0}, "all of x_m, y_m and z_m"),
        (dict.fromkeys(("x_m", "y_m", "z_m"), AXIS | {"step": 1e-4}), "field points"),
    ],
)
def test_what_cannot_radiate_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        radiated(tmp_path, **keys)


@pytest.mark.parametrize("frequency_hz", [200, 500, 4000])
def test_two_layers_give_the_power_of_a_dipole_that_faces_the_array(frequency_hz):
    assert abs(error_db(facing_dipole, frequency_hz, grid=LAYERS)) < 1
