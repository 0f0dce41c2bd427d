"""The fitter and its test, on a line array whose wavefronts are written out here."""

import numpy as np
import pytest
from scipy.stats import beta, gamma

from sparsebeam_cli.solvers.likelihood import estimates
from sparsebeam_cli.solvers.likelihood.model import UNCORRELATED, Data, Fit, Wavefronts
from sparsebeam_cli.solvers.likelihood.proposals import Candidates
from sparsebeam_cli.solvers.likelihood.scoring import score
from sparsebeam_cli.solvers.likelihood.search import find_sources
from sparsebeam_cli.solvers.likelihood.selection import coherent_pairs, least_excess, surprise
from sparsebeam_cli.solvers.likelihood.set_selection import share_surprise
from sparsebeam_cli.solvers.matrices import whitener_of
from tests.truth import gaussian

CHANNELS = 16
TURNS = np.pi * (np.arange(CHANNELS) - (CHANNELS - 1) / 2)  # half a wavelength apart
SINES = np.linspace(-0.95, 0.95, 64)


def waves(sines):
    return np.exp(1j * np.outer(TURNS, sines))


def steering(origins, offsets, bins=None):
    columns = waves(SINES[origins] + offsets[:, 0])[None]
    slopes = (1j * TURNS[:, None] * columns)[..., None] * [1, 0, 0]
    return Wavefronts(columns, slopes, columns[:, None][:, :0])


def found_in(snapshots):
    scale, count = np.mean(abs(snapshots) ** 2), snapshots.shape[1]
    factor = np.linalg.cholesky(snapshots @ snapshots.conj().T / count / scale)[None]
    bounds = np.array([[[1e-5, 0, 0, 0]], [[np.inf, 0, 0, 0]]])
    white = np.eye(CHANNELS)
    data = Data(
        factor, count, 1, 1, np.r_[scale], steering, *bounds, None, white[None], white, white, False
    )
    columns = waves(SINES)[None].astype(np.complex64)
    free = np.tile([True, False, False], (len(SINES), 1))
    return find_sources(data, Candidates(columns, columns, SINES < 1, free, CHANNELS)).fit


def scene(rng, sines, amplitudes, count=100):
    signals = np.c_[amplitudes] * gaussian(rng, len(sines), count)
    return waves(sines) @ signals + gaussian(rng, CHANNELS, count), signals


def sines_of(fit):
    return SINES[fit.model.origins] + fit.model.offsets[:, 0]


@pytest.mark.parametrize("count", [1, 7, 300])
@pytest.mark.parametrize("nats", [3, 12])
def test_the_surprise_bounds_the_tail_of_a_mean_of_exponentials(count, nats):
    ratio = gamma.isf(np.exp(-nats), count) / count
    assert nats - 2 - np.log(nats) < surprise(ratio, count) < nats
    assert surprise(1 + least_excess(count, nats), count) == pytest.approx(nats, rel=0.25)


def test_the_gradient_is_that_of_the_likelihood():
    fit = found_in(scene(np.random.default_rng(0), [0.3], [1])[0])
    model, csm = fit.model, fit.data.factor[0] @ fit.data.factor[0].conj().T

    def cost(shift):
        column = waves(sines_of(fit) + shift)
        modelled = model.powers[0, 0] * column @ column.conj().T
        modelled += model.noise[0, UNCORRELATED] * np.eye(CHANNELS)
        return np.linalg.slogdet(modelled)[1] + np.trace(np.linalg.solve(modelled, csm)).real

    moved = Fit(fit.data, model._replace(offsets=model.offsets + np.array([1e-3, 0, 0])))
    slope = (cost(1e-3 + 1e-6) - cost(1e-3 - 1e-6)) / 2e-6
    assert -score(moved, model.free).downhill[0] == pytest.approx(slope, rel=0.05)


def test_a_place_scatters_as_the_cramer_rao_bound_and_its_error_say():
    fits = [found_in(scene(rng, [0.3], [1])[0]) for rng in map(np.random.default_rng, range(60))]
    bound = np.sqrt((1 + 1 / CHANNELS) / (2 * 100 * np.sum(TURNS**2)))
    loudest = [fit.model.powers[0].argmax() for fit in fits]
    offsets = [sines_of(fit)[index] - 0.3 for fit, index in zip(fits, loudest, strict=True)]
    stated = [np.sqrt(estimates.shared_errors(fit).offsets[0, 0, 0]) for fit in fits]
    assert np.sqrt(np.mean(np.square(offsets))) == pytest.approx(bound, rel=0.25)
    assert np.median(stated) == pytest.approx(bound, rel=0.25)


@pytest.mark.parametrize("seed", range(5))
def test_sources_within_a_beam_get_their_places_and_powers(seed):
    sines = [0.1, 0.19, -0.6]
    snapshots, signals = scene(np.random.default_rng(seed), sines, [3, 2, 1])
    fit = found_in(snapshots)
    powers = estimates.source_csm(fit, coherent_pairs(fit))[0].diagonal().real * fit.data.scale
    assert sines_of(fit)[np.argsort(-powers)] == pytest.approx(sines, abs=0.01)
    assert -np.sort(-powers) == pytest.approx(np.mean(abs(signals) ** 2, axis=1), rel=0.15)


def test_noise_seldom_passes():
    draws = (gaussian(rng, CHANNELS, 40) for rng in map(np.random.default_rng, range(200)))
    assert sum(len(found_in(each).model.origins) > 0 for each in draws) <= 4


def test_unequal_gains_add_no_source_however_loud_the_sound():
    counts = []
    for rng in map(np.random.default_rng, range(20)):
        gains = 1 + 0.08 * gaussian(rng, CHANNELS, 1)
        counts.append(len(found_in(gains * scene(rng, [0.3], [100])[0]).model.origins))
    assert min(counts) == 1
    assert sum(counts) <= 21


@pytest.mark.parametrize(("n_left", "n_fitted"), [(1, 3), (5, 2), (60, 4)])
@pytest.mark.parametrize("nats", [5, 15])
def test_the_share_s_surprise_bounds_the_tail_of_the_beta_distribution(n_left, n_fitted, nats):
    share = beta.ppf(np.exp(-nats), n_left, n_fitted)
    assert nats - 4 < share_surprise(share, n_left, n_fitted) < nats


@pytest.mark.parametrize("seed", range(5))
def test_coherent_sources_behind_unequal_gains_get_their_places(seed):
    rng, sines = np.random.default_rng(seed), [0.1, -0.5, 0.62]
    wave = waves(sines) @ ([10, 7, 5] * np.exp(2j * np.pi * rng.random(3)))
    wave *= 1 + 0.05 * gaussian(rng, CHANNELS)
    fit = found_in(np.outer(wave, gaussian(rng, 100)) + gaussian(rng, CHANNELS, 100))
    assert fit.model.emits.shape == (3, 1)
    assert np.sort(sines_of(fit)) == pytest.approx(np.sort(sines), abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_partly_coherent_source_keeps_the_power_that_it_shares(seed):
    rng = np.random.default_rng(seed)
    signals = [[10, 0], [4, 3]] @ gaussian(rng, 2, 100)
    fit = found_in(waves([0.1, -0.5]) @ signals + gaussian(rng, CHANNELS, 100))
    powers = estimates.source_csm(fit, coherent_pairs(fit))[0].diagonal().real * fit.data.scale
    assert -np.sort(-powers) == pytest.approx(np.mean(abs(signals) ** 2, axis=1), rel=0.1)


@pytest.mark.parametrize("size", [3, 25, 64])
def test_the_whitener_whitens(size):
    factor = gaussian(np.random.default_rng(0), 2, size, 2 * size)
    whitened = whitener_of(factor @ factor.conj().mT) @ factor
    np.testing.assert_allclose(whitened @ whitened.conj().mT, [np.eye(size)] * 2, atol=1e-10)
