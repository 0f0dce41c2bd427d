import numpy as np
import pytest
import soundfile

from sparsebeam_cli import localize
from sparsebeam_cli.datatypes import Estimate, FilterField, RowField
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.levels.regions import group_power, source_factor
from sparsebeam_cli.physics import grids
from sparsebeam_cli.physics.regions import Region
from tests.truth import (
    SPEED_M_S,
    add_noise,
    delayed,
    gaussian,
    monopoles,
    problem_of,
    spiral,
    steps,
)

MICS_M = spiral(32)
SOURCES_M = np.array([[-0.26, 0.04, 1], [0.27, -0.06, 1]])
REGIONS = {
    "left": {"x_m": [-0.45, -0.05], "y_m": [-0.2, 0.2]},
    "right": {"circle": {"x_m": 0.25, "y_m": -0.05, "radius_m": 0.2}},
}
GRID = grids.positions(steps(-0.5, 0.5, 0.05), steps(-0.25, 0.25, 0.05), 1.0)


def db(power):
    return 10 * np.log10(power)


def white_sources(path, sample_rate_hz, duration_s=3.0):
    """Two sources 6 dB apart, as a 24-bit WAV; returns their power per hertz at the centroid."""
    rng, count = np.random.default_rng(5), round(duration_s * sample_rate_hz)
    densities = np.array([4e-7, 1e-7])
    recording = 0.002 * rng.standard_normal((count, len(MICS_M)))
    for source_m, density in zip(SOURCES_M, densities, strict=True):
        # Random phases under a flat spectrum, so that every band holds exactly its share.
        lines = np.exp(2j * np.pi * rng.random(count // 2 + 1))
        signal = np.fft.irfft(lines, count) * np.sqrt(density * count * sample_rate_hz / 2)
        ranges_m = np.linalg.norm(MICS_M - source_m, axis=1)
        gains = np.linalg.norm(MICS_M.mean(axis=0) - source_m) / ranges_m
        recording += gains * delayed(signal, ranges_m / SPEED_M_S, sample_rate_hz)
    soundfile.write(path, recording, sample_rate_hz, "PCM_24")
    return densities


def region_errors_db(folder, name, sample_rate_hz=48000, block_size=512, **spectrum):
    """(regions, bands) against the truth."""
    densities = white_sources(folder / "two.wav", sample_rate_hz)
    grid = {
        n: {"start": float(a[0]), "stop": float(a[-1]), "step": 0.025} for n, a in GRID.axes.items()
    }
    config = {
        "array": {"positions": MICS_M.tolist()},
        "grid": {"kind": "positions", "z_m": 1.0, **grid},
        "spectrum": {"block_size": block_size, "bands": "third-octave", **spectrum},
        "method": {"name": name},
        "regions": REGIONS,
    }
    result = localize(folder / "two.wav", config, jobs=1)
    truth = np.outer(densities, np.diff(result.band_edges_hz)[:, 0])
    return db(np.array([result.regions[region][0] for region in REGIONS]) / truth)


@pytest.mark.parametrize("name", ["cbf", "bf", "ibf", "sbl", "fused-lasso", "power-fused-lasso"])
def test_region_spectra_of_a_recording_are_right(tmp_path, name):
    bands_hz = [1000, 2000, 4000] if "lasso" in name else [1000, 1250, 1600, 2000, 2500, 3150, 4000]
    assert abs(region_errors_db(tmp_path, name, frequencies_hz=bands_hz)).max() < 1


@pytest.mark.parametrize("name", ["cbf", "bf", "ibf", "sbl", "fused-lasso", "power-fused-lasso"])
def test_region_spectra_do_not_depend_on_block_size_or_rate(tmp_path, name):
    errors = [
        region_errors_db(tmp_path, name, rate_hz, block_size, frequencies_hz=[1000, 2000, 4000])
        for rate_hz, block_size in ((48000, 512), (48000, 1024), (44100, 1024))
    ]
    assert np.ptp(errors, axis=0).max() < 0.3


@pytest.mark.parametrize(
    "method",
    [
        {"name": "cbf"},
        {"name": "cbf", "remove_diagonal": True},
        {"name": "cbf", "steering": "classic"},
        {"name": "cbf", "steering": "true-location"},
        {"name": "mvdr"},
        {"name": "functional"},
        {"name": "bf"},
    ],
    ids=lambda method: "-".join(map(str, method.values())),
)
def test_a_loud_source_does_not_leak_into_a_quiet_region(method):
    rng = np.random.default_rng(1)
    signals = [[1], [0.2]] * gaussian(rng, 2, 300)
    snapshots = add_noise(rng, monopoles(MICS_M, SOURCES_M, 2500) @ signals, 30)
    problem, row = problem_of(snapshots, 2500, MICS_M, GRID), METHODS[method["name"]]
    groups = [Region.model_validate(region).cells(GRID) for region in REGIONS.values()]
    power = group_power(problem, row.function(problem, row.options(**method)), groups)[0]
    assert db(power / np.mean(abs(signals) ** 2, axis=1)) == pytest.approx([0, 0], abs=0.7)


@pytest.mark.parametrize("turn", [0, 0.6, 1.2, 1.8])
def test_side_lobes_on_a_coarse_grid_do_not_lower_a_quiet_region(turn):
    rng, bins_hz = np.random.default_rng(0), np.linspace(3550, 4460, 8)
    cosine, sine = np.cos(turn), np.sin(turn)
    mics_m = MICS_M @ [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]
    sources_m, axis_m = [[0.212, -0.13, 1], [-0.3, 0.26, 1]], steps(-0.5, 0.5, 0.05)
    signals = [[1], [0.316]] * gaussian(rng, 8, 2, 200)
    clean = np.array([monopoles(mics_m, sources_m, each) for each in bins_hz]) @ signals
    problem = problem_of(clean, bins_hz, mics_m, grids.positions(axis_m, axis_m, 1.0))
    estimates = METHODS["cbf"].function(problem, METHODS["cbf"].options())
    quiet = Region(x_m=[-0.45, -0.15], y_m=[0.1, 0.45]).cells(problem.grid)
    power = group_power(problem, estimates, [quiet]).mean()
    assert db(power / np.mean(abs(signals[:, 1]) ** 2)) == pytest.approx(0, abs=0.5)


def test_the_level_of_an_incoherent_line_in_a_blurred_map_is_its_sum():
    rng = np.random.default_rng(2)
    line_m = np.c_[np.linspace(-0.2, 0.2, 40), np.zeros(40), np.ones(40)]
    signals = gaussian(rng, 40, 500)
    problem = problem_of(monopoles(MICS_M, line_m, 3000) @ signals, 3000, MICS_M, GRID)
    estimates = METHODS["cbf"].function(problem, METHODS["cbf"].options())
    power = group_power(problem, estimates, [Region(x_m=[-0.3, 0.3], y_m=[-0.1, 0.1]).cells(GRID)])
    assert db(power[0, 0] / np.mean(abs(signals.sum(axis=0)) ** 2)) == pytest.approx(0, abs=0.7)


def test_amplitudes_add_as_fields_and_plain_powers_as_powers():
    problem = problem_of(np.ones((32, 2)), 1000, MICS_M, GRID)
    power = np.zeros(GRID.size)
    power[:3] = 1
    field = RowField(np.arange(3), np.array([[1, 0], [1, 0], [0, 1j]]))
    groups = [np.array([0, 1]), np.array([1, 2]), np.array([7])]
    assert group_power(problem, [Estimate(power, {}, field)], groups).tolist() == [[4, 2, 0]]
    assert group_power(problem, [Estimate(power, {})], groups).tolist() == [[2, 2, 0]]


def test_a_filter_gives_the_factor_that_its_formula_says():
    rng = np.random.default_rng(3)
    snapshot, mixer, gains = gaussian(rng, 32, 1), gaussian(rng, 32, 32), rng.random(GRID.size)
    estimate = Estimate(gains, {}, FilterField(gains, mixer))
    factor = source_factor(problem_of(snapshot, 900, MICS_M, GRID), estimate.field, 0)
    expected = gains[:, None] * (monopoles(MICS_M, GRID.points, 900).conj().T @ mixer @ snapshot)
    assert factor.rows == pytest.approx(expected)
