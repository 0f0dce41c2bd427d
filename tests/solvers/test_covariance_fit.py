"""The fit in the diffuse field's modes, against the likelihood written out in full."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose

from sparsebeam_cli.physics.noise import diffuse_coherence, diffuse_modes
from sparsebeam_cli.solvers.covariance_fit import CovarianceFit, Field
from tests.truth import SPEED_M_S, gaussian, line, ring


def test_cost_score_and_information_are_the_likelihoods():
    rng, mics_m, frequency_hz = np.random.default_rng(0), line(6, 0.05), np.array([1500.0])
    diffuse = diffuse_coherence(mics_m, frequency_hz, SPEED_M_S)[0]
    turns = 2j * np.pi * frequency_hz / SPEED_M_S * mics_m[:, :1]

    def model(values):
        """Four levels, then two sines."""
        columns = np.exp(turns * values[4:])
        noise = (values[0] + 3e-3) * np.eye(6) + values[1] * diffuse
        return noise + (columns * values[2:4]) @ columns.conj().T

    values = np.r_[0.1, 0.2, 0.5, 0.3, -0.4, 0.6]
    snapshots = np.linalg.cholesky(model(values)) @ gaussian(rng, 6, 500)
    csm, inverse = snapshots @ snapshots.conj().T / 500, np.linalg.inv(model(values))
    slopes = [inverse @ (model(values + s) - model(values - s)) / 2e-6 for s in 1e-6 * np.eye(6)]
    information = np.einsum("aij,bji->ab", slopes, slopes).real
    score = np.einsum("aij,ji->a", slopes, inverse @ csm - np.eye(6)).real

    field = Field.of(csm[None], *diffuse_modes(mics_m, frequency_hz, SPEED_M_S), np.zeros(1), 500)
    columns = np.exp(turns * values[4:])
    steering = np.stack([columns, turns * columns], axis=-1)[None]
    fit = CovarianceFit(field, steering, values[4:, None], values[None, :4])
    assert_allclose(fit.costs, np.trace(inverse @ csm).real - np.linalg.slogdet(inverse)[1])
    step = np.linalg.solve(fit.scoring.information, fit.scoring.score)
    levels = fit.scoring.level_step[0] - fit.scoring.level_slopes[0] @ step
    assert_allclose(np.r_[levels, step], np.linalg.solve(information, score), atol=1e-6)


def test_remembered_modes_belong_to_their_array_medium_and_bins():
    for mics_m, speed_m_s in ((ring(), 343.0), (ring(), 1480.0), (2 * ring(), 1480.0)):
        for first_hz in (100, 1100, 3000):  # overlapping, and together more than are kept
            frequency_hz = first_hz + 10.0 * np.arange(300)
            values, modes = diffuse_modes(mics_m, frequency_hz, speed_m_s)
            coherence = diffuse_coherence(mics_m, frequency_hz, speed_m_s)
            assert_allclose((modes.mT * values[:, None]) @ modes, coherence, atol=1e-12)


def test_threads_that_overflow_the_cache_each_get_their_own_modes(request):
    usual_s = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(usual_s))
    sys.setswitchinterval(1e-5)  # so that the threads meet inside the cache
    mics_m = ring(8, 0.05)

    def error(turn):
        frequency_hz = 100.0 * (1 + turn % 9) + np.arange(200)
        values, modes = diffuse_modes(mics_m, frequency_hz, SPEED_M_S)
        truth = diffuse_coherence(mics_m, frequency_hz, SPEED_M_S)
        return abs(modes.mT * values[:, None] @ modes - truth).max()

    with ThreadPoolExecutor(4) as threads:
        assert max(threads.map(error, range(150))) < 1e-12
