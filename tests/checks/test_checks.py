import h5py
import numpy as np
import pytest
import soundfile

from sparsebeam_cli.checks.channels import check_channels
from sparsebeam_cli.checks.geometry import check_aliasing, check_fit, check_geometry, check_model
from sparsebeam_cli.datatypes import Band
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.inputs import open_input
from sparsebeam_cli.physics import grids
from sparsebeam_cli.physics.free_field import FreeField
from sparsebeam_cli.physics.medium import Medium
from sparsebeam_cli.spectra.frames import stream_spectra
from sparsebeam_cli.spectra.plan import plan_spectra
from tests.truth import add_noise, gaussian, line, monopoles, problem_of, ring, spiral, steps

PLANE = grids.positions(steps(-0.5, 0.5, 0.025), steps(-0.5, 0.5, 0.025), 1)


def channel_findings(source, gains=None):
    """The dead channels and the warnings."""
    rate = {"sample_rate_hz": 8000} if isinstance(source, np.ndarray) else {}
    with open_input(source, **rate) as source:
        channels, plan = np.arange(source.n_channels), plan_spectra(source, block_size=128)
        gains = np.ones(len(channels)) if gains is None else gains
        check = check_channels(source, plan, channels, gains)
        list(stream_spectra(source, plan, channels=channels, gains=gains, watch=check.watch))
        return channels[~check.alive].tolist(), check.warnings()


def stored(folder, snapshots):
    with h5py.File(folder / "spectra.h5", "w") as file:
        file["frequency_hz"], file["snapshots"] = 1000.0 + np.arange(len(snapshots)), snapshots
    return folder / "spectra.h5"


@pytest.fixture
def noise():
    return np.random.default_rng(0).standard_normal((200_000, 8))


def test_a_whole_dead_bank_is_found_but_calibration_counts(noise):
    noise[:, 3:] *= 1e-3
    assert channel_findings(noise)[0] == [3, 4, 5, 6, 7]
    assert channel_findings(noise, np.r_[np.ones(3), np.full(5, 1e3)]) == ([], [])


def test_one_loud_microphone_kills_no_other(noise):
    noise[:, 2] *= 1000
    assert channel_findings(noise) == ([], [])
    assert channel_findings(noise[:, 1:3]) == ([], [])


def test_a_short_sound_in_digital_silence_is_no_silent_recording(noise):
    noise[:101_000], noise[101_050:] = 0, 0
    assert channel_findings(noise) == ([], [])
    noise[:, 6] = 0
    assert channel_findings(noise)[0] == [6]
    with pytest.raises(InputError, match="silent"):
        channel_findings(np.full((5000, 4), 0.25))


def test_the_nulls_of_a_tone_are_no_dead_channels(tmp_path):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        field = add_noise(rng, gaussian(rng, 1, 64, 1) * gaussian(rng, 1, 1, 100), 50)
        assert channel_findings(stored(tmp_path, field)) == ([], [])


def test_one_snapshot_at_one_bin_proves_no_channel_dead(tmp_path):
    field = np.exp(1j * np.arange(32.0)).reshape(4, 8, 1)
    field[:, 5] = 0
    assert channel_findings(stored(tmp_path, field[:1])) == ([], [])
    assert channel_findings(stored(tmp_path, field))[0] == [5]


def test_the_towed_arrays_dead_hydrophones(tmp_path, real_data):
    pressure = np.load(real_data / "mapex2000-towed-array/snapshots.npz")["pressure"]
    for bins in (np.s_[:], np.s_[6:19], np.s_[10:14]):
        assert channel_findings(stored(tmp_path, pressure[bins, :, None]))[0] == [10, 112]


@pytest.mark.parametrize("period", [8, 8.37, 160, 1000.5])
@pytest.mark.parametrize("peak", [5, 300, 32000])
def test_a_clean_quantised_tone_is_not_clipped(period, peak):
    turn = 2 * np.pi * np.arange(20000)[:, None] / period + np.arange(4)
    assert channel_findings(np.rint(peak * np.sin(turn)).astype(np.int16)) == ([], [])


def test_clipping_is_found_at_any_level(noise):
    noise[:, 1] = noise[:, 1].clip(-2, 2)
    assert "Channel 1 is clipped" in channel_findings(noise)[1][0]


def test_floating_point_audio_may_exceed_full_scale(tmp_path, noise):
    soundfile.write(tmp_path / "pascals.wav", noise, 8000, "FLOAT")
    assert channel_findings(tmp_path / "pascals.wav") == ([], [])


def test_millimetres_are_told_from_large_arrays():
    air, water = Medium(), Medium(1520)
    assert check_geometry(1000 * ring(4, 0.032), air, np.array([1000.0]))
    assert check_geometry(1000 * line(128, 2), water)
    assert not check_geometry(line(128, 2), water)
    assert not check_geometry(spiral(200, 40), air)
    assert not check_geometry(ring(6, 100), air, np.array([2.0]))


def model_warnings(mics_m, grid, frequency_hz):
    model = FreeField(mics_m, mics_m.mean(axis=0), grid.points, grid.plane_waves)
    bins_hz, band = np.array([frequency_hz]), Band(*[frequency_hz] * 3, slice(0, 1), np.ones(1))
    return " ".join(check_model(grid, model, bins_hz) + check_aliasing(model, bins_hz, [band]))


@pytest.mark.parametrize("count", [2, 4, 20])
def test_a_line_aliases_just_above_half_a_wavelength(count):
    grid = grids.broadside(steps(-90, 90, 1), line(count))
    assert model_warnings(line(count), grid, 1715) == ""
    assert "aliasing" in model_warnings(line(count), grid, 1780)
    assert model_warnings(line(count), grids.broadside(steps(-20, 20, 1), line(count)), 3000) == ""


def test_a_lattice_aliases_where_a_spiral_does_not():
    lattice_m = grids.positions(steps(-0.15, 0.15, 0.1), steps(-0.15, 0.15, 0.1), 0).points
    assert "aliasing" in model_warnings(lattice_m, PLANE, 6000)
    assert model_warnings(spiral(), PLANE, 8000) == ""


def test_ambiguity_needs_a_flat_array_and_a_grid_on_both_sides():
    circle = steps(0, 360, 5)
    sphere, dome = (grids.directions(circle, steps(low, 90, 5)) for low in (-90, 0))
    slanted_m = line(4, 0.05)[:, :1] * [np.cos(0.3), np.sin(0.3), 0]
    assert "ambiguous" in model_warnings(ring(), sphere, 1000)
    assert "ambiguous" in model_warnings(slanted_m, grids.directions(circle), 1000)
    assert "ambiguous" in model_warnings(line(4), dome, 1000)
    assert model_warnings(ring(), dome, 1000) == ""
    assert model_warnings(np.r_[ring(), [[0, 0, 0.04]]], sphere, 1000) == ""
    assert model_warnings(line(4), grids.directions(steps(0, 180, 1)), 1000) == ""


@pytest.mark.parametrize("seed", range(20))
def test_fit_passes_ordinary_scenes_and_names_shuffled_or_conjugated_ones(seed):
    rng = np.random.default_rng(seed)
    mics_m, frequency_hz, count = spiral(), rng.uniform(800, 6000), rng.integers(1, 9)
    sources_m = np.c_[rng.uniform(-0.45, 0.45, (count, 2)), np.ones(count)]
    signals = 10 ** -rng.uniform(0, 1, (count, 1)) * gaussian(rng, count, [1, 200][seed % 2])
    field = add_noise(rng, monopoles(mics_m, sources_m, frequency_hz) @ signals, 15)

    def findings(snapshots):
        return " ".join(check_fit(problem_of(snapshots, frequency_hz, mics_m, PLANE)))

    assert findings(field) == findings(0 * field) == findings(gaussian(rng, 64, 200)) == ""
    assert "channel order" in findings(rng.permutation(field))
    assert "input.conjugate" in findings(field.conj())


@pytest.mark.parametrize("seed", range(8))
def test_one_snapshot_of_wide_coherent_sources_is_no_poor_fit(seed):
    rng, mics_m = np.random.default_rng(seed), line()
    angles_deg = np.r_[-30:-19, 0:21]
    amplitudes = np.repeat([0.5, 1] * np.exp(2j * np.pi * rng.random(2)), [11, 21])
    field = np.exp(1j * np.pi * np.outer(range(20), np.sin(np.radians(angles_deg)))) @ amplitudes
    grid = grids.broadside(steps(-90, 90, 1), mics_m)
    assert not check_fit(problem_of(add_noise(rng, field[:, None], 25), 1715, mics_m, grid))
