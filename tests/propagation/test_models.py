"""Each model's columns against closed forms."""

import pickle

import numpy as np
import pytest

from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.medium import build_medium
from sparsebeam_cli.config.propagation import build_model
from sparsebeam_cli.config.sections import Array, MediumSection
from sparsebeam_cli.physics.medium import Medium, dry_air
from tests import fields
from tests.truth import SPEED_M_S, ring, spiral

MICS_M, BALL_M = spiral(24), fields.ball()
FREQUENCY_HZ = np.array([200.0, 1234.0, 9000.0])
SOURCE_M = np.array([0.13, -0.21, 0.9])
MIRROR = np.array([1, -1, 1])
FLOOR = {"y_m": -0.6}
IMAGE_M = SOURCE_M * MIRROR + [0, -1.2, 0]


def model_of(mics_m=MICS_M, grid=None, array=(), **medium):
    section = GridSection.model_validate({"points_m": [SOURCE_M.tolist()]} | (grid or {}))
    medium = build_medium(MediumSection.model_validate(medium), mics_m)
    alive, array = np.ones(len(mics_m), bool), Array.model_validate(dict(array))
    return build_model(section, section.build(mics_m), array, medium, mics_m, alive)


def column(*arguments, frequency_hz=FREQUENCY_HZ, **keys):
    return model_of(*arguments, **keys).transfer(frequency_hz)[..., 0]


def direction(azimuth_deg, elevation_deg):
    return {"points_m": None, "azimuth_deg": azimuth_deg, "elevation_deg": elevation_deg}


@pytest.mark.parametrize(
    ("celsius", "humidity_percent", "band", "db_km"),
    [  # ISO 9613-1, Table 1, at the exact centres of the third octaves
        (-20, 10, 17, 0.589),
        (-20, 70, 39, 27.8),
        (0, 15, 30, 18.3),
        (10, 70, 36, 32.8),
        (20, 50, 20, 0.294),
        (20, 70, 30, 4.98),
        (20, 15, 38, 175),
        (30, 10, 36, 96.0),
        (50, 70, 39, 80.3),
    ],
)
def test_absorption_has_the_standard_s_values(celsius, humidity_percent, band, db_km):
    air = Medium(dry_air(celsius).sound_speed_m_s, humidity_percent=humidity_percent)
    assert 1000 * air.absorption_db_m(10 ** (band / 10)) == pytest.approx(db_km, rel=0.005)


def test_water_absorbs_nothing():
    assert Medium(1500).absorption_db_m(4e4) == 0


def test_an_edge_gives_three_images_and_the_air_absorbs_on_the_way_of_each():
    wall_m = [2 * 0.8 - SOURCE_M[0], *SOURCE_M[1:]]
    images = [(IMAGE_M, 0.9), (wall_m, -0.5), ([wall_m[0], *IMAGE_M[1:]], -0.45)]
    planes = [FLOOR | {"reflection": 0.9}, {"x_m": 0.8, "reflection": -0.5}]
    frequency_hz = np.array([500.0, 40_000.0])
    db_m = Medium(humidity_percent=30).absorption_db_m(frequency_hz)
    found = column(reflectors=planes, humidity_percent=30, frequency_hz=frequency_hz)
    assert found == pytest.approx(fields.monopole(MICS_M, SOURCE_M, frequency_hz, images, db_m))


def test_a_plane_wave_and_its_echo_have_no_gradient_through_a_rigid_floor():
    mics_m = np.array([[0.3, -0.6 + 1e-5, 0.1], [0.3, -0.6, 0.1], [0, 0.2, 0]])
    found = column(mics_m, direction(50, 20), reflectors=FLOOR)
    direct = np.exp(
        1j * fields.wavenumbers(FREQUENCY_HZ) * ((mics_m - mics_m.mean(0)) @ fields.towards(50, 20))
    )
    assert found[:, 1] == pytest.approx(2 * direct[:, 1])
    assert found[:, 0] == pytest.approx(found[:, 1], rel=1e-5)


@pytest.mark.parametrize("axis", [[0, 0, 1], [2, 0, 0], [1, -2, 0.5]])
def test_a_dipole_s_image_has_the_mirrored_axis(axis):
    range_m = np.linalg.norm(SOURCE_M - MICS_M.mean(axis=0))
    direct = fields.dipole(MICS_M, SOURCE_M, FREQUENCY_HZ, axis)
    echo = fields.dipole(MICS_M, IMAGE_M, FREQUENCY_HZ, axis * MIRROR, range_m)
    grid = {"dipole_axis": axis}
    assert column(grid=grid) == pytest.approx(direct, abs=1e-5)
    assert column(grid=grid, reflectors=FLOOR) == pytest.approx(direct + echo, abs=2e-5)


def test_a_dipole_in_flow_is_the_derivative_of_the_convected_monopole():
    mach, k = 0.3, fields.wavenumbers(FREQUENCY_HZ)
    x_m, y_m, z_m = (np.r_[MICS_M, MICS_M.mean(axis=0)[None]] - SOURCE_M).T
    spread_m = np.sqrt(x_m**2 + (1 - mach**2) * (y_m**2 + z_m**2))
    monopole = np.exp(-1j * k * (spread_m - mach * x_m) / (1 - mach**2)) / spread_m
    field = monopole * z_m / spread_m * (1j * k + (1 - mach**2) / spread_m)
    expected = field[:, :-1] / (monopole * (1j * k + 1 / spread_m))[:, -1:]
    found = column(grid={"dipole_axis": [0, 0, 1]}, mach=[mach, 0, 0])
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("mics_m", [BALL_M, BALL_M[:14], ring(6, 0.0875)])
@pytest.mark.parametrize("range_m", [np.inf, 2.0, 0.15])
def test_a_rigid_sphere_is_rayleigh_s_series_wherever_it_stands(mics_m, range_m):
    centre_m, is_far, sight = np.array([1, -2, 0.5]), range_m == np.inf, fields.towards(70, -25)
    grid = direction(70, -25) if is_far else {"points_m": [(centre_m + range_m * sight).tolist()]}
    array = {"body": "rigid-sphere", "reference": centre_m.tolist()}
    expected = fields.on_a_sphere(mics_m, sight * (1 if is_far else range_m), FREQUENCY_HZ, is_far)
    assert column(mics_m + centre_m, grid, array) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("grid", [None, direction(10, 40)])
def test_long_waves_do_not_notice_a_sphere_and_short_ones_double_before_it(grid):
    array = {"reference": [0.3, 0.1, -0.2]}
    body = array | {"body": "rigid-sphere"}
    found, free = (column(BALL_M, grid, each, frequency_hz=30.0) for each in (body, array))
    assert found == pytest.approx(free, rel=0.04)
    found, free = (column(BALL_M, grid, each, frequency_hz=1e5) for each in (body, array))
    assert abs(found / free).max() == pytest.approx(2, rel=0.02)


def test_a_sphere_s_diffuse_field_is_the_mean_over_all_directions():
    model = model_of(BALL_M, direction(0, 0), {"body": "rigid-sphere"})
    waves = model.at(fields.ball(3000, 1)).transfer(FREQUENCY_HZ)
    csm = waves @ waves.conj().mT
    assert model.diffuse_coherence(FREQUENCY_HZ) == pytest.approx(csm / csm[:, :1, :1], abs=2e-3)


def test_the_norms_of_plane_waves_on_a_sphere():
    grid = direction(fields.span(0, 350, 10), 20)
    model = model_of(BALL_M[:20], grid, {"body": "rigid-sphere"})
    for frequency_hz in (FREQUENCY_HZ[:1], FREQUENCY_HZ, FREQUENCY_HZ[:2]):
        expected = np.linalg.norm(model.transfer(frequency_hz), axis=1)
        assert model.column_norms(frequency_hz) == pytest.approx(expected)


def test_all_effects_together_keep_the_protocol():
    grid = {"points_m": [SOURCE_M.tolist(), [0, 0.3, 0.4]], "dipole_axis": [1, 1, 0]}
    keys = {"reflectors": FLOOR, "humidity_percent": 20, "sound_speed_m_s": SPEED_M_S}
    model = model_of(BALL_M, grid, {"body": "rigid-sphere"}, **keys)
    transfer = model.transfer(FREQUENCY_HZ)
    assert pickle.loads(pickle.dumps(model)).transfer(FREQUENCY_HZ) == pytest.approx(transfer)
    assert model.transfer(1234.0, np.array([1]), True) == pytest.approx(transfer[1, :, 1:], 1e-3)
    assert model.magnitudes(FREQUENCY_HZ) == pytest.approx(abs(transfer), rel=1e-3)
    assert model.column_norms(FREQUENCY_HZ) == pytest.approx(np.linalg.norm(transfer, axis=1))
