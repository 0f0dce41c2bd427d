import numpy as np
import pytest
from scipy.optimize import minimize

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.free_field import travel
from sparsebeam_cli.physics.medium import Medium, ShearLayer
from sparsebeam_cli.physics.phasors import Paths, phasors

LAYER = ShearLayer((0, 0, 0.5), (0, 0, -1))  # the flow is above it


def one_path(receiver_m, source_m, medium):
    delay_s, gain = travel(
        np.array([receiver_m], float), np.array([source_m], float), medium, False
    )
    return delay_s.item(), gain.item()


def drift_time_s(offset_m, mach):
    """When a sphere that grows at c and drifts with the flow reaches the offset."""
    return np.roots([mach @ mach - 1, -2 * offset_m @ mach, offset_m @ offset_m]).max() / 343


@pytest.mark.parametrize(("single", "error"), [(True, 3e-6), (False, 1e-12)])
@pytest.mark.parametrize("bins_hz", [700.0, [10.0, 50, 9000], 100 + 43.066 * np.arange(131), []])
def test_phasors_are_the_exponential(bins_hz, single, error):
    rng = np.random.default_rng(0)
    paths = Paths(rng.uniform(-0.01, 0.01, (7, 1900)), rng.uniform(0.5, 1, (7, 1900)))
    exact = paths.gain * np.exp(-2j * np.pi * np.multiply.outer(bins_hz, paths.delay_s))
    np.testing.assert_allclose(phasors(np.array(bins_hz), paths, single), exact, atol=error, rtol=0)


def test_uniform_flow_solves_the_convected_wave_equation():
    mach, k, step_m = np.array([0.3, -0.2, 0.1]), 5.0, 1e-3
    centre_m = np.array([0.4, 0.7, -0.5])
    axes = np.vstack([np.eye(3), mach])
    receivers_m = centre_m + step_m * np.vstack([0 * mach, axes, -axes])
    paths = travel(receivers_m, np.zeros((1, 3)), Medium(mach=tuple(mach)), False)
    p = phasors(k * 343 / (2 * np.pi), paths)[:, 0]
    second = (p[1:5] + p[5:] - 2 * p[0]) / step_m**2
    convected = -(k**2) * p[0] + 2j * k * (p[4] - p[8]) / (2 * step_m) + second[3]
    assert second[:3].sum() == pytest.approx(convected, rel=1e-4)
    assert paths.delay_s[0, 0] == pytest.approx(drift_time_s(centre_m, mach))


def test_a_plane_wave_in_flow_is_a_far_source():
    rng = np.random.default_rng(1)
    mics_m, directions = rng.normal(size=(2, 5, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    medium = Medium(mach=(0.2, 0.1, 0))
    far_s = travel(mics_m, 1e6 * directions, medium, False).delay_s
    plane_s = travel(mics_m, directions, medium, True).delay_s
    np.testing.assert_allclose(plane_s - plane_s[0], far_s - far_s[0], atol=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_the_refracted_ray_is_the_quickest(seed):
    rng = np.random.default_rng(seed)
    mach = np.r_[rng.uniform(-0.5, 0.5, 2), 0]
    source_m = np.r_[rng.uniform(-3, 3, 2), 0.5 + 10 ** rng.uniform(-2, 0.5)]
    mic_m = np.r_[rng.uniform(-1, 1, 2), 0.5 - 10 ** rng.uniform(-2, 0.5)]

    def time_s(crossing_m):
        crossing_m = np.r_[crossing_m, 0.5]
        return drift_time_s(crossing_m - source_m, mach) + np.linalg.norm(mic_m - crossing_m) / 343

    quickest = minimize(time_s, [0, 0], method="Nelder-Mead", tol=1e-9).fun
    delay_s, _ = one_path(mic_m, source_m, Medium(mach=tuple(mach), shear_layer=LAYER))
    assert delay_s == pytest.approx(quickest, rel=1e-8)
    back_s, _ = one_path(source_m, mic_m, Medium(mach=tuple(-mach), shear_layer=LAYER))
    assert back_s == pytest.approx(quickest, rel=1e-8)


@pytest.mark.parametrize("x_m", [-0.6, 0, 0.9])
def test_the_transmitted_amplitude_is_that_of_the_plane_wave_sum(x_m):
    """Weyl's integral for a monopole behind a vortex sheet, summed numerically."""
    mach, k, y_m = 0.3, 60.0, 0.3
    p, q = np.meshgrid(*2 * [np.linspace(-1, 1, 501)], indexing="ij")
    doppler = (1 - mach * p) ** 2
    in_flow, in_still = (np.sqrt(top - p**2 - q**2 + 0j).conj() for top in (doppler, 1))
    taper = np.clip((0.95 - np.hypot(p + 0.1, q)) / 0.25, 0, 1) ** 2
    waves = np.exp(-1j * k * (p * x_m + q * y_m + 1.5 * in_flow + 1.0 * in_still))
    total = np.sum(taper * 2 * waves / (in_flow + in_still * doppler + 1e-9))
    pressure = -1j * k / (2 * np.pi) * total * 0.004**2
    medium = Medium(mach=(mach, 0, 0), shear_layer=LAYER)
    delay_s, gain = one_path([x_m, y_m, -0.5], [0, 0, 2], medium)
    assert gain * np.exp(-1j * k * 343 * delay_s) == pytest.approx(pressure, rel=0.02)


def test_rays_on_one_side_of_the_layer_are_direct():
    sheared = Medium(mach=(0.3, 0, 0), shear_layer=LAYER)
    assert one_path([1, 0, 1], [0, 1, 2], sheared) == one_path(
        [1, 0, 1], [0, 1, 2], Medium(mach=(0.3, 0, 0))
    )
    assert one_path([3, 0, 0], [0, 4, 0], sheared) == pytest.approx((5 / 343, 1 / 5))


def test_a_source_on_the_layer_is_like_one_just_inside_the_flow():
    across_m = np.random.default_rng(2).uniform(-5, 5, (200, 2))
    medium = Medium(mach=(0.4, 0, 0), shear_layer=LAYER)
    on, inside = (
        travel(np.zeros((1, 3)), np.c_[across_m, np.full(200, z_m)], medium, False)
        for z_m in (0.5, 0.501)
    )
    np.testing.assert_allclose(on.delay_s, inside.delay_s, atol=0.002 / 343)
    assert (on.gain > 0).all()


@pytest.mark.parametrize(
    ("medium", "plane_waves", "words"),
    [
        (Medium(mach=(50, 0, 0)), False, "supersonic"),
        (Medium(mach=(0, 0, 0.1), shear_layer=LAYER), False, "parallel"),
        (Medium(mach=(0.1, 0, 0), shear_layer=LAYER), True, "positions"),
    ],
)
def test_impossible_flow_is_refused(medium, plane_waves, words):
    with pytest.raises(InputError, match=words):
        travel(np.zeros((1, 3)), np.array([[0, 0, 1.0]]), medium, plane_waves)
