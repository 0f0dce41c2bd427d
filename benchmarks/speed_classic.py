"""Speed jobs of the classical methods and the power fits, against Acoular and pyroomacoustics.

Both sides start from the spectra with the geometry set up, and compute their steering in the time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.peers import acoular_job, pyroomacoustics_job
from benchmarks.timing import Comparison, timed
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.physics import grids
from tests.truth import SPEED_M_S, add_noise, gaussian, monopoles, problem_of, ring, spiral, steps

_SOURCES_M = np.array([[0.11, 0.2, 1], [-0.21, 0.01, 1], [0.3, -0.28, 1]])
_PLANE = grids.positions(steps(-0.5, 0.5, 0.025), steps(-0.5, 0.5, 0.025), 1.0)


def _three_sources(bins_hz):
    rng = np.random.default_rng(0)
    columns = np.array([monopoles(spiral(), _SOURCES_M, each) for each in bins_hz])
    clean = columns * [1, 0.6, 0.4] @ gaussian(rng, len(bins_hz), 3, 200)
    return problem_of(add_noise(rng, clean, 20), bins_hz, spiral(), _PLANE)


def _our_job(problem, name, keep_steering=False, **keys):
    method = METHODS[name]
    options = method.options(name=name, **keys)

    def job():
        if not keep_steering:
            vars(problem.model).pop("_transfers", None)
        return np.array([each.power for each in method.function(problem, options)])

    return job


def cbf(n_bins):
    problem = _three_sources(2000 + 50.0 * np.arange(n_bins))
    ours_s, ours = timed(_our_job(problem, "cbf", remove_diagonal=True), 30)
    peer_s, theirs = timed(acoular_job(problem, "Base"), 30)
    error = abs(ours - theirs).max() / theirs.max()
    assert error < 1e-5, error
    job = f"`cbf`, 64 x 41 x 41, per bin of {n_bins}"
    agreement = f"maps within {error:.0e} of the peak"
    return Comparison(job, "Acoular", ours_s / n_bins, peer_s / n_bins, agreement)


def deconvolution(name, keys, beamformer, settings, repeats=3):
    problem = _three_sources([2000.0])
    ours_s, ours = timed(_our_job(problem, name, **keys), 10)
    peer_s, theirs = timed(acoular_job(problem, beamformer, **settings), repeats)
    near = np.linalg.norm(_PLANE.points[:, None] - _SOURCES_M, axis=2) < 0.12
    error_db = abs(10 * np.log10((ours @ near) / (theirs @ near))).max()
    assert error_db < 0.3, error_db
    job = f"`{name}`{' with a given mu' if 'mu_tv' in keys else ''}, 64 x 41 x 41"
    agreement = f"source levels within {error_db:.2f} dB"
    return Comparison(job, f"Acoular {beamformer.upper()}", ours_s, peer_s, agreement)


def automatic_mu():
    problem = _three_sources([2000.0])
    auto_s, auto = timed(_our_job(problem, "power-fused-lasso"))
    given_s, given = timed(_our_job(problem, "power-fused-lasso", **_GIVEN_MU))
    error_db = abs(10 * np.log10(auto.sum() / given.sum()))
    assert error_db < 0.3, error_db
    agreement = f"total power within {error_db:.2f} dB"
    return Comparison("`power-fused-lasso`, `mu: auto`", "one given mu", auto_s, given_s, agreement)


def srp_phat():
    """256 ms at 16 kHz is 15 blocks of 512. Both keep their steering from frame to frame."""
    rng, mics_m, bins_hz = np.random.default_rng(0), ring(8, 0.05), 31.25 * np.arange(16, 128)
    lead_s = mics_m @ [np.cos(1), np.sin(1), 0] / SPEED_M_S
    turns = np.exp(2j * np.pi * np.outer(bins_hz, lead_s))[..., None]
    snapshots = add_noise(rng, turns * gaussian(rng, len(bins_hz), 1, 15), 10)
    problem = problem_of(snapshots, bins_hz, mics_m, grids.directions(np.arange(360.0)))
    maps = _our_job(problem, "srp-phat", keep_steering=True)
    ours_s, ours_deg = timed(lambda: maps().sum(axis=0).argmax(), 30)
    peer_s, locator = timed(pyroomacoustics_job(problem, "SRP", 16000, 512), 10)
    error_deg = abs(ours_deg - np.degrees(locator.azimuth_recon[0]))
    assert error_deg < 1.01, error_deg
    job = "`srp-phat`, a 256 ms frame, 8 x 360, 112 bins"
    return Comparison(job, "pyroomacoustics SRP", ours_s, peer_s, f"within {error_deg:.0f} degrees")


_GIVEN_MU = {"mu_1": "0.1%", "mu_tv": "0.1%"}
_NNLS = {"method": "NNLS"}

JOBS: dict[str, Callable[[], Comparison]] = {
    "cbf": partial(cbf, 1),
    "cbf-band": partial(cbf, 9),
    "clean-sc": partial(deconvolution, "clean-sc", {}, "Cleansc", {}, 10),
    "cmf": partial(deconvolution, "cmf", {}, "CMF", _NNLS),
    "damas": partial(
        deconvolution,
        "damas",
        {"remove_diagonal": False},
        "Damas",
        {"r_diag": False, "psf_precision": "float32"},
    ),
    "power-fused-lasso": partial(deconvolution, "power-fused-lasso", _GIVEN_MU, "CMF", _NNLS),
    "power-fused-lasso-auto": automatic_mu,
    "srp-phat": srp_phat,
}
