"""What a fit says of each source: its amplitudes, and the errors of its power and its offsets."""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import BACKGROUND, DIFFUSE, HALO, UNCORRELATED, Fit
from sparsebeam_cli.solvers.likelihood.scoring import offset_covariance, score
from sparsebeam_cli.solvers.likelihood.selection import main_signals, scatter
from sparsebeam_cli.solvers.matrices import diagonal, squared


def source_csm(fit: Fit) -> Complex:
    """(F, K, K). A source's power includes what is scattered into its halo."""
    scattered = fit.model.noise[:, HALO] * fit.data.halo.diagonal().mean()
    return fit.model.source_csm * (1 + scattered[:, None, None])


def amplitudes(fit: Fit) -> Complex:
    """(F, K, R): the posterior mean of the sources' factor, at the power that each source has.

    The mean alone reads low near the noise, as it lacks the posterior's variance.
    """
    model = fit.model
    means = (model.mixing * model.powers[:, None]) @ (fit.fields.conj().mT @ fit.factor)
    powers = diagonal(source_csm(fit)).real
    return means * np.sqrt(powers / (np.vecdot(means, means).real + 1e-100))[..., None]


def power_variances(fit: Fit) -> Real:
    """(F, K): of each power about the one that the source had in this recording."""
    whitened = fit.whitener @ fit.wavefronts.columns
    gram = whitened.conj().mT @ whitened
    diagonal(gram)[...] *= 1 + 1e-9
    powers = diagonal(fit.model.source_csm).real
    noise = (diagonal(np.linalg.inv(gram)).real - powers).clip(min=0)
    weights = fit.weights[:, main_signals(fit)]
    return fit.variance[:, None] * noise * (noise + 2 * powers / weights)


def shared_errors(fit: Fit) -> tuple[Real, Real]:
    """The errors that all bins share: the covariance of each source's offsets, (K, D, D), and the
    relative variance that they give its power, (K,).
    """
    model = fit.model
    scoring, free = score(fit, model.free), model.free.ravel()
    scale = np.sqrt(scatter(fit))[np.nonzero(model.free)[0]]
    among_free = offset_covariance(fit, scoring.information) * np.outer(scale, scale)
    covariance = np.zeros((len(free), len(free)))
    covariance[np.ix_(free, free)] = among_free

    count, shared = model.powers.shape[1], model.emits & (model.emits.sum(axis=0) > 1)
    of_powers = squared(model.mixing) @ scoring.response[:, :count]
    real, imaginary = np.split(scoring.response[:, count + len(scoring.terms) :], 2, axis=1)
    slopes = 2 * (model.mixing * model.powers[:, None])[:, shared, None]
    np.add.at(of_powers, (slice(None), np.nonzero(shared)[0]), slopes.real * real + slopes.imag * imaginary)
    drift = of_powers.sum(axis=0) / (diagonal(model.source_csm).real.sum(axis=0)[:, None] + 1e-100)
    blocks = np.einsum("kakb->kab", covariance.reshape(*model.free.shape, *model.free.shape))
    return blocks, np.vecdot(drift, drift @ among_free) + fit.persistence[1][main_signals(fit)] ** 2


def noise_csm(fit: Fit, outside: Mask) -> Complex:
    """(F, M, M): the noise that is not the sources' own, and the sources `outside`."""
    model, columns = fit.model, fit.wavefronts.columns * outside
    csm = columns @ model.source_csm @ columns.conj().mT
    diagonal(csm)[...] += model.noise[:, UNCORRELATED, None] * model.channels
    for term in (BACKGROUND, DIFFUSE):
        csm += model.noise[:, term, None, None] * fit.noise_shape(term)
    return csm


def coherence(fit: Fit) -> Real:
    """(K, K): the mean squared coherence of the sources' signals, in the bins where both sound."""
    rows = amplitudes(fit)
    csm = rows @ rows.conj().mT
    products = diagonal(csm).real[:, None] * diagonal(csm).real[..., None]
    return squared(csm).sum(axis=0) / (products.sum(axis=0) + 1e-100)
