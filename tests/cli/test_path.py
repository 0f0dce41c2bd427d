import runpy

import h5py
import numpy as np
import pytest

from sparsebeam_cli import localize
from tests.commands import ROOT, refusal, succeed

FOLDER = ROOT / "configs/block_sparse"
CONFIG = FOLDER / "coarse.yaml"
PLANE = "grid={kind: positions, x_m: {start: 0, stop: 2, step: 0.25}, y_m: 0, z_m: RANGE}"


@pytest.fixture
def spectra(tmp_path):
    succeed("simulate", FOLDER / "points-scene.yaml", "-o", tmp_path / "points.h5")
    return tmp_path / "points.h5"


def path_of(spectra, *arguments):
    output = spectra.with_name("path.h5")
    succeed("path", spectra, "-c", CONFIG, "-o", output, *arguments)
    succeed("plot", output, "-o", output.with_suffix(".svg"))
    with h5py.File(output) as file:
        assert file["diagnostics/converged"][:].all()
        return {name: each[()] for name, each in file.items() if isinstance(each, h5py.Dataset)}


def test_the_lassos_dual_touches_mu_exactly_where_a_point_is_active(spectra):
    path = path_of(spectra, "--set", "method.name=lasso")
    load = path["dual"][0] / path["mu_1"][:, None]
    assert load.max() < 1.01
    assert load[path["coefficient"][0] > 0].min() > 0.99
    assert path["sparsity"][0, -1] == 0
    assert path["sparsity"][0, -2] == 1
    assert path["sparsity"][0, 0] > 10


def test_a_grid_of_two_mus_holds_what_localize_gives(spectra):
    path = path_of(spectra, "--mu-1", "0.5,0,0.1", "--mu-tv", "0.05, 0.2")
    assert path["mu_1"].tolist() == [0, 0.1, 0.5]
    for row, column in np.ndindex(3, 2):
        keys = [f"method.mu_1={path['mu_1'][row]}", f"method.mu_tv={path['mu_tv'][column]}"]
        power = localize(spectra, CONFIG, overrides=keys, jobs=1).power[0, 0]
        np.testing.assert_allclose(path["power"][0, row, column], power, atol=2e-3 * power.max())
    np.testing.assert_allclose(abs(path["amplitude"]) ** 2, path["power"], atol=1e-12)


def test_a_mu_that_the_config_sets_stays(spectra):
    path = path_of(spectra, "--set", "method.mu_tv=0.1")
    assert "mu_tv" not in path
    assert path["power"].shape == (1, 40, 37)


def test_tikhonovs_solution_shrinks_along_its_path(spectra):
    path = path_of(spectra, "--set", "method.name=tikhonov")
    assert (np.diff(path["power"][0].sum(axis=1)) < 0).all()


def test_a_plane_and_several_bins_open_with_named_axes(tmp_path):
    xarray = pytest.importorskip("xarray")
    spectra = tmp_path / "fan.h5"
    succeed("simulate", FOLDER / "fan-scene.yaml", "--set", "spectra.snapshots=3", "-o", spectra)
    plane = PLANE.replace("RANGE", "{start: 1, stop: 2, step: 0.25}")
    path_of(spectra, "--set", plane, "--mu-1", "5%,20%", "--mu-tv", "1%,10%")
    with xarray.open_dataset(tmp_path / "path.h5", engine="h5netcdf") as opened:
        assert opened["power"].dims == ("frequency_hz", "mu_1", "mu_tv", "x_m", "z_m")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--set", "method.name=cbf"], "cbf has no path"),
        (["--mu-2", "1"], "has no mu_2"),
        (["--mu-1", "1,-2"], "no list of values"),
        (["--mu-1", "auto"], "no list of values"),
        (["--set", "spectrum.frame_s=1"], "single frame"),
    ],
)
def test_what_has_no_path_is_refused(spectra, arguments, cause):
    output = spectra.with_name("path.h5")
    assert cause in refusal("path", spectra, "-c", CONFIG, "-o", output, *arguments)
    assert not output.exists()


def test_the_input_is_never_replaced(spectra):
    assert "is an input" in refusal("path", spectra, "-c", CONFIG, "-o", spectra, "--force")


def test_a_solve_short_of_its_tolerance_is_flagged(spectra, tmp_path, monkeypatch):
    monkeypatch.setattr("sparsebeam_cli.solvers.fused.osqp._MOST_ROUNDS", 1)
    keys = ["--set", "method={name: tv, mu_tv: 0.3, solver: osqp}"]
    outcome = succeed("localize", spectra, "-c", CONFIG, *keys, "-o", tmp_path / "result.h5")
    assert "did not converge" in outcome.stderr
    with h5py.File(tmp_path / "result.h5") as file:
        assert not file["diagnostics/converged"][0, 0]


def test_the_papers_figures_are_all_made(tmp_path):
    figures = runpy.run_path(str(FOLDER / "redraw.py"))["figures"](tmp_path)
    assert [number for number, _ in figures] == [1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12]
