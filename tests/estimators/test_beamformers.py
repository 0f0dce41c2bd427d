"""Whole maps against the direct formulas, against Acoular, and on measured data."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.peers import acoular_maps, pyroomacoustics_job
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.beamformers.beams import Cbf, Functional, Mvdr, cbf, functional, mvdr
from sparsebeam_cli.estimators.beamformers.pseudo_spectra import Music, SrpPhat, music, srp_phat
from sparsebeam_cli.estimators.deconvolution.clean import CleanSc, clean_sc
from sparsebeam_cli.estimators.deconvolution.power_fit import Cmf, cmf
from sparsebeam_cli.physics import grids
from tests.truth import SPEED_M_S, add_noise, gaussian, monopoles, problem_of, ring, spiral, steps

MICS_M = spiral(32)
GRID = grids.positions(steps(-0.5, 0.5, 0.05), steps(-0.4, 0.4, 0.05), 0.8)
SOURCES_M = np.array([[0.2, -0.1, 0.8], [-0.262, 0.21, 0.8], [-0.2, -0.3, 0.8]])
BINS_HZ = np.array([2000.0, 2500, 3000])
STEERINGS = ["true-level", "true-location", "classic", "inverse"]


def scene(n_snapshots=300, snr_db=20):
    """The problem, and each source's realised power (F, K)."""
    rng = np.random.default_rng(0)
    signals = np.array([[1], [0.6], [0.3]]) * gaussian(rng, 3, 3, n_snapshots)
    clean = np.array([monopoles(MICS_M, SOURCES_M, each) for each in BINS_HZ]) @ signals
    problem = problem_of(add_noise(rng, clean, snr_db), BINS_HZ, MICS_M, GRID)
    return problem, np.mean(abs(signals) ** 2, axis=2)


PROBLEM, POWERS = scene()
CSM = PROBLEM.spectra.csm
A = np.array([monopoles(MICS_M, GRID.points, each) for each in BINS_HZ])
NORM = np.linalg.norm(A, axis=1, keepdims=True)


def quadratic(matrix, vectors):
    return np.sum(vectors.conj() * (matrix @ vectors), axis=1).real


def maps(estimates):
    return np.array([each.power for each in estimates])


def assert_same_maps(found, expected, share=1e-5):
    assert (abs(found - expected).max(axis=1) <= share * expected.max(axis=1)).all()


def source_levels_db(power):
    near = np.linalg.norm(GRID.points[:, None] - SOURCES_M, axis=2) < 0.11
    return 10 * np.log10(power @ near)


@pytest.mark.parametrize("remove_diagonal", [False, True])
@pytest.mark.parametrize("steering", STEERINGS)
def test_cbf_is_the_direct_formula(steering, remove_diagonal):
    weights = {
        "true-level": A / NORM**2,
        "true-location": A / NORM / np.sqrt(32),
        "classic": A / abs(A) / 32,
        "inverse": 1 / A.conj() / 32,
    }[steering]
    csm = CSM * (1 - np.eye(32)) * 32 / 31 if remove_diagonal else CSM
    found = maps(cbf(PROBLEM, Cbf(steering=steering, remove_diagonal=remove_diagonal)))
    assert_same_maps(found, quadratic(csm, weights).clip(min=0))


def test_mvdr_is_the_direct_formula():
    loading = 0.01 * np.trace(CSM, axis1=1, axis2=2).real[:, None, None] / 32
    expected = 1 / quadratic(np.linalg.inv(CSM + loading * np.eye(32)), A)
    np.testing.assert_allclose(maps(mvdr(PROBLEM, Mvdr(loading=0.01))), expected, rtol=1e-4)


def test_functional_is_the_direct_formula():
    from scipy.linalg import sqrtm

    fourth_root = np.array([sqrtm(sqrtm(each)) for each in CSM])
    expected = quadratic(fourth_root, A / NORM) ** 4 / NORM[:, 0] ** 2
    assert_same_maps(maps(functional(PROBLEM, Functional(exponent=4))), expected)


def test_music_is_the_direct_formula_and_counts_the_sources():
    noise = np.linalg.svd(CSM)[0][..., 3:]
    expected = 1 / quadratic(noise @ noise.conj().mT, A / NORM)
    estimates = music(PROBLEM, Music())
    assert [each.diagnostics["n_sources"] for each in estimates] == [3, 3, 3]
    assert_same_maps(maps(estimates), expected / expected.max(axis=1, keepdims=True), 1e-3)
    given = music(PROBLEM, Music(n_sources=3, normalize=False))
    assert_same_maps(maps(given), expected, 1e-3)
    with pytest.raises(InputError, match="31 or less"):
        music(PROBLEM, Music(n_sources=32))


def test_music_counts_with_fewer_snapshots_than_microphones():
    estimates = music(scene(n_snapshots=16)[0], Music())
    assert [each.diagnostics["n_sources"] for each in estimates] == [3, 3, 3]


def test_srp_phat_is_the_direct_formula():
    phases = np.exp(1j * np.angle(PROBLEM.spectra.snapshots))
    expected = np.mean(abs((A / abs(A)).conj().mT @ phases / 32) ** 2, axis=2)
    assert_same_maps(maps(srp_phat(PROBLEM, SrpPhat())), expected)


def test_srp_phat_of_a_csm_uses_the_phases_of_its_entries():
    stored = replace(PROBLEM, spectra=replace(PROBLEM.spectra, snapshots=None, stored_csm=CSM))
    expected = quadratic(np.exp(1j * np.angle(CSM)), A / abs(A) / 32).clip(min=0)
    assert_same_maps(maps(srp_phat(stored, SrpPhat())), expected)


def test_clean_sc_is_sijtsmas_loop():
    expected = np.zeros((3, GRID.size))
    for clean, csm, weights in zip(expected, CSM.copy(), A / NORM**2, strict=True):
        for _ in range(6):
            dirty = quadratic(csm[None], weights[None])[0]
            peak = dirty.argmax()
            coherent = csm @ weights[:, peak]
            csm -= 0.5 * np.outer(coherent, coherent.conj()) / dirty[peak]
            clean[peak] += 0.5 * dirty[peak]
    estimates = clean_sc(PROBLEM, CleanSc(remove_diagonal=False, loop_gain=0.5, max_iterations=6))
    assert_same_maps(maps(estimates), expected)
    assert not any(each.diagnostics["converged"] for each in estimates)


def test_clean_sc_keeps_its_levels_in_loud_channel_noise():
    problem, powers = scene(n_snapshots=3000, snr_db=-5)
    found_db = source_levels_db(maps(clean_sc(problem, CleanSc())))
    np.testing.assert_allclose(found_db, 10 * np.log10(powers), atol=0.6)


def test_clean_sc_treats_a_bin_the_same_in_any_company():
    alone = clean_sc(PROBLEM.select(slice(1, 2)), CleanSc())
    assert_same_maps(maps(alone), maps(clean_sc(PROBLEM, CleanSc()))[1:2], 1e-3)


@pytest.mark.parametrize("remove_diagonal", [False, True])
@pytest.mark.parametrize("steering", STEERINGS)
def test_cbf_matches_acoular(steering, remove_diagonal):
    pytest.importorskip("acoular")
    expected = acoular_maps(PROBLEM, "Base", steering, r_diag=remove_diagonal)
    found = maps(cbf(PROBLEM, Cbf(steering=steering, remove_diagonal=remove_diagonal)))
    assert_same_maps(found, expected)


@pytest.mark.parametrize(
    ("method", "options", "theirs", "settings"),
    [
        (clean_sc, CleanSc(), "Cleansc", {}),
        (cmf, Cmf(), "CMF", {"method": "NNLS"}),
        (cmf, Cmf(remove_diagonal=False), "CMF", {"method": "NNLS", "r_diag": False}),
    ],
)
def test_source_levels_match_acoulars(method, options, theirs, settings):
    pytest.importorskip("acoular")
    expected_db = source_levels_db(acoular_maps(PROBLEM, theirs, **settings))
    found_db = source_levels_db(maps(method(PROBLEM, options)))
    np.testing.assert_allclose(found_db, expected_db, atol=0.3)


@pytest.mark.parametrize(
    ("method", "options", "algorithm"),
    [(music, Music(), "NormMUSIC"), (srp_phat, SrpPhat(), "SRP")],
)
def test_directions_match_pyroomacoustics(method, options, algorithm):
    pytest.importorskip("pyroomacoustics")
    rng, mics_m, bins_hz = np.random.default_rng(3), ring(8, 0.1), 125.0 * np.arange(8, 30)
    azimuth = np.radians([52.4, 201.7])
    lead_s = mics_m[:, :2] @ [np.cos(azimuth), np.sin(azimuth)] / SPEED_M_S
    clean = np.exp(2j * np.pi * bins_hz[:, None, None] * lead_s) @ gaussian(rng, 22, 2, 60)
    grid = grids.directions(np.arange(360.0))
    problem = problem_of(add_noise(rng, clean, 10), bins_hz, mics_m, grid)
    expected = np.degrees(pyroomacoustics_job(problem, algorithm, 16000, 128, 2)().azimuth_recon)
    power = maps(method(problem, options)).sum(axis=0)
    found = [power[:120].argmax(), 120 + power[120:].argmax()]
    assert found == pytest.approx(np.sort(expected), abs=1)
