"""The maps of the Bayesian methods on measured data, and on the largest problem."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

from sparsebeam_cli import load_result, localize
from sparsebeam_cli.physics import grids
from tests.commands import PROGRAM, write_config
from tests.estimators.test_classic_measured import airfoil, axis
from tests.estimators.test_focusing import run
from tests.truth import gaussian, line, monopoles, problem_of, spiral, steps

CIRCLE = {"kind": "directions", "azimuth_deg": axis(0, 359, 1)}
DOME = {"kind": "directions", "azimuth_deg": axis(0, 358, 2), "elevation_deg": axis(0, 90, 5)}
BROADBAND = [{"name": "bbf"}, {"name": "sbl", "broadband": True}]


@pytest.mark.parametrize("name", ["ibf", "sbl"])
def test_the_airfoil_s_strongest_points_are_on_its_trailing_edge(real_data, name):
    result = airfoil(real_data, name=name)
    rows, columns = np.unravel_index(np.argsort(-result.power.ravel())[:4], result.power.shape[2:])
    assert abs(result.axes["x_m"][rows] + 0.25).max() < 0.015
    assert abs(result.axes["y_m"][columns]).max() < 0.14
    assert result.diagnostics["converged"].all()


def loudest_angles(recording, folder, grid, method, count):
    config = {
        "array": {"positions": folder / "mics.csv"},
        "grid": grid,
        "spectrum": {"range_hz": [1000, 4000], "bands": "total"},
        "method": method,
    }
    result = localize(recording, config, jobs=1)
    assert result.diagnostics["converged"].all()
    angles_deg = next(iter(result.axes.values()))
    power = result.power[0, 0].reshape(len(angles_deg), -1).sum(axis=1)
    return np.sort(angles_deg[np.argsort(-power)[:count]])


@pytest.mark.parametrize("method", BROADBAND)
@pytest.mark.parametrize("grid", [CIRCLE, DOME])
@pytest.mark.parametrize(
    ("pattern", "truth_deg", "within_deg"),
    [("*/a180e19_3_*", [180], 5), ("*/a180e19_a224e34_3_*", [180, 224], 12)],
)
def test_the_map_peaks_at_the_respeaker_talkers(
    real_data, method, grid, pattern, truth_deg, within_deg
):
    folder = real_data / "respeaker-4mic-speech"
    found = [loudest_angles(p, folder, grid, method, len(truth_deg)) for p in folder.glob(pattern)]
    assert abs(np.array(found) - truth_deg).max() <= within_deg


@pytest.mark.parametrize("method", BROADBAND)
def test_the_map_peaks_at_the_kinect_talker(real_data, method):
    folder = real_data / "kinect-linear4"
    grid = {"kind": "broadside", "angle_deg": axis(-90, 90, 0.5)}
    assert abs(loudest_angles(folder / "U1001_1M.wav", folder, grid, method, 1) - 15.15) <= 1


def test_single_snapshots_of_the_towed_array_arrive_in_their_sector(real_data):
    data = np.load(real_data / "mapex2000-towed-array/snapshots.npz")
    alive, bins = np.delete(np.arange(128), [10, 112]), slice(6, 19, 3)
    grid = grids.directions(steps(0, 180, 0.25))
    mics_m = line(128, 2.0 * 343 / 1520)[alive]  # in air, the same array in wavelengths
    problem = problem_of(
        data["pressure"][bins, alive, None], data["frequencies_hz"][bins], mics_m, grid
    )
    estimates = run("ibf", problem)
    power = sum(each.power for each in estimates)
    assert power[abs(grid.axes["azimuth_deg"] - 17.5) <= 12.5].sum() > 0.9 * power.sum()
    assert all(each.diagnostics["converged"] for each in estimates)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_bbf_fits_128_microphones_10000_points_and_200_bins_in_2_gb(tmp_path):
    rng, mics_m, bins_hz = np.random.default_rng(0), spiral(128), np.linspace(2000, 4000, 200)
    sources_m = np.array([[-0.2, 0.1, 1], [0.25, -0.15, 1]])
    clean = np.array([monopoles(mics_m, sources_m, each) for each in bins_hz]) * [1, 0.3]
    snapshots = clean @ gaussian(rng, 200, 2, 128) + 0.1 * gaussian(rng, 200, 128, 128)
    with h5py.File(tmp_path / "spectra.h5", "w") as file:
        file.update(frequency_hz=bins_hz, snapshots=snapshots, positions_m=mics_m)
    config = write_config(
        tmp_path / "config.yaml",
        grid={"x_m": axis(-0.5, 0.49, 0.01), "y_m": axis(-0.5, 0.49, 0.01), "z_m": 1},
        spectrum={"bands": "total"},
        method={"name": "bbf"},
    )
    arguments = ["localize", tmp_path / "spectra.h5", "-c", config, "-o", tmp_path / "result.h5"]
    with subprocess.Popen([*PROGRAM, *arguments, "--jobs", "1"]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss < 2e6
    power = load_result(tmp_path / "result.h5").power[0, 0]
    np.testing.assert_allclose([power[30, 60], power[75, 35]], [200, 18], rtol=0.1)
