"""What a fit says of each source: its amplitudes, and the errors of its power and its offsets."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import (
    BACKGROUND,
    DIFFUSE,
    HALO,
    PLACE,
    UNCORRELATED,
    USUAL_ERROR,
    Fit,
)
from sparsebeam_cli.solvers.likelihood.scoring import offset_covariance, score
from sparsebeam_cli.solvers.likelihood.selection import main_signals
from sparsebeam_cli.solvers.matrices import diagonal, squared


def source_csm(fit: Fit, coherent: Mask) -> Complex:
    """(F, K, K), as in this recording. A source's power includes what its halo scatters.

    The fit takes signals for independent. What one holds of a louder one is that one's error, and
    is given back to it where the pair is `coherent`, (J, J).
    """
    model, order = fit.model, fit.held.order
    gains = fit.fields @ (model.mixing * model.powers[:, None]).conj().mT
    realised = gains.conj().mT @ fit.residual @ gains
    diagonal(realised)[...] = 0  # the fitted powers are those already
    if coherent.any():
        count, pairs = len(coherent), coherent | coherent.T
        own = gains[:, :count].conj().mT * diagonal(fit.panel[:, :count])[:, None]
        fields = fit.fields[:, :count]
        gram = fields.conj().mT @ fields
        diagonal(gram)[...] *= 1 + USUAL_ERROR  # no closer than that can two be told apart
        errors = fit.errors[:, :count] * pairs[order[..., None], order[:, None]]
        shared = model.mixing @ np.linalg.solve(gram, fields.conj().mT @ errors)
        given = shared * (1 - fit.column_weights[:, None]) @ (own + shared / 2).conj().mT
        realised += given + given.conj().mT
    scattered = model.noise[:, HALO] * fit.data.halo.diagonal().mean()
    return (model.source_csm + realised) * (1 + scattered[:, None, None])


def _means(fit: Fit) -> Complex:
    """(F, K, R): the sources' posterior mean."""
    model = fit.model
    return (model.mixing * model.powers[:, None]) @ (fit.fields.conj().mT @ fit.factor)


def amplitudes(fit: Fit, csm: Complex) -> Complex:
    """(F, K, R): the factor of their `csm` that is nearest to the sources' posterior mean.

    The mean itself reads low near the noise, as it lacks the posterior's variance.
    """
    left, _, right = np.linalg.svd(_means(fit), full_matrices=False)
    values, vectors = np.linalg.eigh(csm)
    rows = (vectors * np.sqrt(values.clip(min=0))[:, None]) @ vectors.conj().mT @ left @ right
    return rows * np.sqrt(diagonal(csm).real / (np.vecdot(rows, rows).real + 1e-100))[..., None]


def power_variances(fit: Fit) -> Real:
    """(F, K): of each power about the one that the source had in this recording."""
    whitened = fit.whitener @ fit.wavefronts.columns
    gram = whitened.conj().mT @ whitened
    diagonal(gram)[...] *= 1 + 1e-9
    powers = diagonal(fit.model.source_csm).real
    noise = (diagonal(np.linalg.inv(gram)).real - powers).clip(min=0)
    weights = fit.weights[:, main_signals(fit)]
    return fit.variance[:, None] * noise * (noise + 2 * powers / weights)


class SharedErrors(NamedTuple):
    """The errors that all bins share."""

    offsets: Real  # (K, D, D), the covariance of each source's
    if_all_moved: Real  # the same, if the first three offsets of every source were free
    powers: Real  # (K,), relative variances


def shared_errors(fit: Fit) -> SharedErrors:
    model = fit.model
    movable = model.free | (np.arange(model.free.shape[1]) < PLACE)
    scoring = score(fit, movable)
    scale = np.sqrt(fit.variance.mean() * _repetition(fit))[np.nonzero(movable)[0]]

    def covariance(offsets: Mask) -> tuple[Real, Real]:
        """Among all that are `movable`, and for each source."""
        kept, among = np.ix_(*[offsets[movable]] * 2), np.zeros_like(scoring.information)
        among[kept] = offset_covariance(fit, scoring.information[kept])
        among *= np.outer(scale, scale)
        every = np.zeros((movable.size, movable.size))
        every[np.ix_(movable.ravel(), movable.ravel())] = among
        return among, np.einsum("kakb->kab", every.reshape(*movable.shape, *movable.shape))

    among_free, blocks = covariance(model.free)
    count, shared = model.powers.shape[1], model.emits & (model.emits.sum(axis=0) > 1)
    of_powers = squared(model.mixing) @ scoring.response[:, :count]
    real, imaginary = np.split(scoring.response[:, count + len(scoring.terms) :], 2, axis=1)
    slopes = 2 * (model.mixing * model.powers[:, None])[:, shared, None]
    of_source = np.arange(len(shared))[:, None] == np.nonzero(shared)[0]
    of_powers += of_source @ (slopes.real * real + slopes.imag * imaginary)
    drift = of_powers.sum(axis=0) / (diagonal(model.source_csm).real.sum(axis=0)[:, None] + 1e-100)
    # What a fixed error takes from a wavefront is missing from the source's power.
    variances = np.vecdot(drift, drift @ among_free) + fit.persistence[1][main_signals(fit)] ** 2
    return SharedErrors(blocks, covariance(movable)[1], variances)


def _repetition(fit: Fit) -> Real:
    """(K,): by how much the variance of a source's place exceeds that of independent samples.

    A halo is the same in all bins, and changes only as the air does.
    """
    data, noise = fit.data, fit.model.noise
    slopes = fit.whitener @ fit.wavefronts.slopes[..., 0]
    filters = fit.whitener.conj().mT @ slopes
    scattered = np.vecdot(filters.mT, (fit.held.halo @ filters).mT).real
    share = noise[:, HALO] @ scattered / (squared(slopes).sum(axis=(0, 1)) + 1e-100)
    samples = len(noise) / fit.variance.mean()
    return np.maximum(fit.repetition[main_signals(fit)], share * samples / data.n_eddies)


def noise_csm(fit: Fit, outside: Mask) -> Complex:
    """(F, M, M): the noise that is not the sources' own, and the sources `outside`."""
    model, columns = fit.model, fit.wavefronts.columns * outside
    csm = columns @ model.source_csm @ columns.conj().mT
    diagonal(csm)[...] += model.noise[:, UNCORRELATED, None] * model.channels
    for term in (BACKGROUND, DIFFUSE):
        csm += model.noise[:, term, None, None] * fit.noise_shape(term)
    return csm


def coherence(fit: Fit) -> Complex:
    """(F, K, K): of the sources' signals, each bin weighted by how clearly it holds both."""
    rows = _means(fit)
    csm = rows @ rows.conj().mT
    products = diagonal(csm).real[:, None] * diagonal(csm).real[..., None]
    return csm * np.sqrt(products) / (products.sum(axis=0) + 1e-100)
