"""What every row of the method table must do, with its default settings."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.physics import grids
from sparsebeam_cli.physics.medium import Medium
from tests.truth import SPEED_M_S, add_noise, gaussian, monopoles, problem_of, ring, spiral, steps

pytestmark = pytest.mark.parametrize("name", METHODS)

MICS_M = spiral(16)
PLANE = grids.positions(steps(-0.4, 0.4, 0.1), steps(-0.4, 0.4, 0.1), 1.0)
FREQUENCY_HZ = 1200.0


def heard(sources_m=(0.2, -0.3, 1), mics_m=MICS_M, n_snapshots=40, snr_db=20):
    rng = np.random.default_rng(0)
    columns = monopoles(mics_m, sources_m, FREQUENCY_HZ)
    return add_noise(rng, columns @ gaussian(rng, columns.shape[1], n_snapshots), snr_db)


def problem(snapshots, mics_m=MICS_M, grid=PLANE):
    return problem_of(snapshots, FREQUENCY_HZ, mics_m, grid)


def run(name, given):
    method = METHODS[name]
    return method.function(given, method.options(name=name))


@cache
def usual_map(name):
    return run(name, problem(heard()))[0].power


def place_of_the_top(estimate):
    return PLANE.points[estimate.power >= 0.99 * estimate.power.max(), :2].mean(axis=0)


def assert_same_map(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-3 * expected.max())


@pytest.mark.parametrize("place_m", [(0.2, -0.3), (-0.3, -0.1), (0.13, 0.27)])
def test_a_source_appears_in_its_quadrant(name, place_m):
    (estimate,) = run(name, problem(heard((*place_m, 1))))
    assert place_of_the_top(estimate) == pytest.approx(place_m, abs=0.11)
    assert estimate.diagnostics["converged"]
    assert 0 <= estimate.diagnostics["explained"] <= 1 + 1e-6


def test_flow_does_not_carry_the_source_downstream(name):
    mach, rng = 0.3, np.random.default_rng(0)
    offset_m = MICS_M - [0.1, -0.2, 1]
    spread_m = np.sqrt(offset_m[:, 0] ** 2 + (1 - mach**2) * np.sum(offset_m[:, 1:] ** 2, axis=1))
    delay_s = (spread_m - mach * offset_m[:, 0]) / (SPEED_M_S * (1 - mach**2))
    field = np.exp(-2j * np.pi * FREQUENCY_HZ * delay_s) / spread_m
    given = problem(add_noise(rng, field[:, None] * gaussian(rng, 1, 40), 20))
    given = replace(given, model=replace(given.model, medium=Medium(mach=(mach, 0, 0))))
    assert place_of_the_top(run(name, given)[0]) == pytest.approx([0.1, -0.2], abs=0.11)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_input_scale_only_scales_the_map(name, scale):
    (estimate,) = run(name, problem(scale * heard()))
    factor = 1 if METHODS[name].kind == "pseudo" else scale**2
    assert_same_map(estimate.power / factor, usual_map(name))


def test_the_channel_order_does_not_matter(name):
    order = np.random.default_rng(1).permutation(len(MICS_M))
    assert_same_map(run(name, problem(heard()[order], MICS_M[order]))[0].power, usual_map(name))


def as_csm(given, change=lambda csm: csm):
    spectra = replace(given.spectra, snapshots=None, stored_csm=change(given.spectra.csm))
    return replace(given, spectra=spectra)


def hard_problems():
    rng = np.random.default_rng(2)
    four_m = np.c_[rng.uniform(-0.4, 0.4, (4, 2)), np.ones(4)]
    twice = np.r_[0, np.arange(15)]
    sphere = grids.directions(steps(0, 330, 30), steps(-90, 90, 30))
    return {
        "one snapshot": problem(heard(n_snapshots=1)),
        "two snapshots": problem(heard(n_snapshots=2)),
        "rank one": as_csm(problem(heard(snr_db=400))),
        "no noise": problem(heard(four_m, snr_db=400)),
        "noise alone": problem(gaussian(rng, 16, 40)),
        "duplicated channel": problem(heard()[twice]),
        "two microphones in one place": problem(heard()[twice], MICS_M[twice]),
        "a silent channel": problem(heard() * (np.arange(16) != 3)[:, None]),
        "indefinite": as_csm(problem(heard(snr_db=400)), lambda csm: csm - 1e-6 * np.eye(16)),
        "diagonal": as_csm(problem(heard()), lambda csm: csm * np.eye(16)),
        "as many sources as microphones": problem(heard(four_m, spiral(4)), spiral(4)),
        "two microphones": problem(heard(mics_m=spiral(2)), spiral(2)),
        "one grid point": problem(heard(), grid=grids.positions(0.2, -0.3, 1.0)),
        "poles and mirror directions": problem(heard(mics_m=ring(6)), ring(6), sphere),
    }


HARD = hard_problems()


@pytest.mark.parametrize("case", HARD)
def test_a_hard_problem_gives_a_finite_map_or_a_refusal(name, case):
    given = HARD[case]
    try:
        (estimate,) = run(name, given)
    except InputError as refusal:
        assert ";" in str(refusal), "the message names the cause, then the fix"
        return
    assert estimate.power.shape == (given.grid.size,)
    assert np.isfinite(estimate.power).all()
    assert (estimate.power >= 0).all()
    assert not np.isnan(list(estimate.diagnostics.values())).any()


def test_a_silent_bin_is_zero_beside_a_loud_one(name):
    both = problem_of([0 * heard(), heard()], [1100, FREQUENCY_HZ], MICS_M, PLANE)
    silent, loud = run(name, both)
    assert not silent.power.any()
    assert loud.power.argmax() == usual_map(name).argmax()
    assert set(silent.diagnostics) == set(loud.diagnostics)


def test_the_settings_survive_their_own_record(name):
    options = METHODS[name].options(name=name)
    record = options.model_dump(mode="json", exclude_none=True)
    assert type(options).model_validate(record) == options
