import numpy as np
import pytest

from sparsebeam_cli.physics import radiation
from sparsebeam_cli.physics.medium import Medium
from tests.truth import gaussian

AIR = Medium()


def sphere(count=24):
    """Directions and solid angles of a Gauss product rule."""
    heights, weights = np.polynomial.legendre.leggauss(count)
    turn, height = np.meshgrid(np.arange(2 * count) * np.pi / count, heights)
    flat = np.sqrt(1 - height**2)
    directions = np.stack([flat * np.cos(turn), flat * np.sin(turn), height], axis=-1)
    return directions.reshape(-1, 3), np.repeat(weights, 2 * count) * np.pi / count


@pytest.mark.parametrize("count", [1, 5, 700])
def test_power_equals_the_flux_through_a_sphere_near_and_far(count):
    rng = np.random.default_rng(count)
    sources = (rng.uniform(-0.1, 0.1, (count, 3)), gaussian(rng, count, 2), 900.0, AIR)
    directions, solid_angles = sphere()
    pressure, velocity = radiation.near_field(0.4 * directions, *sources)
    outward = np.vecdot(np.vecdot(velocity, pressure).real.T, directions)
    power_w = radiation.sound_power(*sources)
    assert power_w == pytest.approx(0.4**2 * solid_angles @ outward, rel=1e-6)
    far = solid_angles @ radiation.radiant_intensity(directions, *sources)
    assert power_w == pytest.approx(far, rel=1e-6)


def test_velocity_obeys_eulers_equation():
    sources = (np.zeros((1, 3)), np.ones((1, 1), complex), 200.0, AIR)
    receivers_m = np.array([0.05, 0.02, -0.03]) + 1e-7 * np.r_[np.zeros((1, 3)), np.eye(3)]
    pressure, velocity = radiation.near_field(receivers_m, *sources)
    gradient = (pressure[1:, 0] - pressure[0, 0]) / 1e-7
    expected = -gradient / (2j * np.pi * 200 * AIR.density_kg_m3)
    assert velocity[:, 0, 0] == pytest.approx(expected, rel=1e-4)
