"""The search must start within reach of every source, whatever the order of the microphones."""

import numpy as np
import pytest

from sparsebeam_cli.fitting.starts import starts_for
from sparsebeam_cli.physics import grids
from tests.truth import monopoles, problem_of, spiral, steps


@pytest.mark.parametrize("frequency_hz", [2000, 5000])
@pytest.mark.parametrize("count", [32, 64, 128, 340])
def test_every_place_of_the_grid_has_a_start_in_its_beam(count, frequency_hz):
    mics_m, axis_m = spiral(count), steps(-0.5, 0.5, 0.025)
    grid = grids.positions(axis_m, axis_m, 1.0)
    model = problem_of(np.ones((count, 1), complex), frequency_hz, mics_m, grid).model
    places_m = np.c_[np.random.default_rng(0).uniform(-0.45, 0.45, (200, 2)), np.ones(200)]
    starts = starts_for(grid, model, frequency_hz).model.transfer(frequency_hz)
    sources = monopoles(mics_m, places_m, frequency_hz)
    unit = [each / np.linalg.norm(each, axis=0) for each in (sources, starts)]
    assert (abs(unit[0].conj().T @ unit[1]) ** 2).max(axis=1).min() > 0.4
