"""Which noise there is: terms and differences between channels count only where they show."""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.solvers.likelihood.model import DIFFUSE, HALO, UNCORRELATED, USUAL_ERROR, Fit
from sparsebeam_cli.solvers.likelihood.scoring import SIGNIFICANT, refine, score
from sparsebeam_cli.solvers.matrices import diagonal, squared

_TRACE = 1e-12
_CLIPPED_MEAN = 1 / np.sqrt(2 * np.pi)  # of a standard normal variable that is held at zero or more


def with_called_terms(fit: Fit) -> Fit:
    """The fitter moves only terms that are there, so those that are called for get a trace."""
    model, noise = fit.model, fit.model.noise.copy()
    absent = np.flatnonzero(fit.data.upper.any(axis=0) & ~noise.any(axis=0)).tolist()
    if not (absent and model.powers.any()):
        return fit
    unwhitened = fit.whitener.conj().mT @ fit.residual @ fit.whitener
    for term in absent:
        shape = fit.noise_shape(term)
        slope, size = (
            np.vecdot(shape, each).real.sum(axis=1) for each in (unwhitened, fit.inverse)
        )
        # Against a shape of equal modes, which has the least scatter for its size.
        scores = slope / (size + 1e-100) * np.sqrt(shape.shape[1] / fit.variance)
        if scores.mean() > SIGNIFICANT / np.sqrt(fit.data.n_looks):
            noise[:, term] = _TRACE
    if np.array_equal(noise, model.noise):
        return fit
    return Fit(fit.data, model._replace(noise=noise), fit.wavefronts)


def without_idle_terms(fit: Fit) -> Fit:
    """A term that sources have since taken over would only compete with the weak ones."""
    if not fit.model.noise[:, [DIFFUSE, HALO]].any():
        return fit
    scoring, noise = score(fit, fit.model.free), fit.model.noise.copy()
    for index, term in enumerate(scoring.terms, fit.model.powers.shape[1]):
        errors = np.sqrt(abs(scoring.covariance[:, index, index]) * fit.variance)
        scores = np.divide(noise[:, term], errors, out=0 * errors, where=errors > 0)
        scores[noise[:, term] >= fit.data.upper[:, term]] = np.inf
        least = _CLIPPED_MEAN + SIGNIFICANT / np.sqrt(fit.data.n_looks) / 2
        if term in (DIFFUSE, HALO) and scores.mean() < least:
            noise[:, term] = 0
    if np.array_equal(noise, fit.model.noise):
        return fit
    noise[:, UNCORRELATED] += (fit.model.noise - noise)[:, DIFFUSE]
    return Fit(fit.data, fit.model._replace(noise=noise), fit.wavefronts)


def with_error_floor(fit: Fit) -> Fit:
    """With as much white noise as a fixed error has, where it would otherwise be far less than
    the coloured noise. The fitter would then trust the quiet modes, which hold that error too.
    """
    model, data = fit.model, fit.data
    is_beside = np.arange(len(model.channels))[:, None] >= model.powers.shape[1]
    errors = squared(fit.coloured(fit.errors * is_beside)).mean(axis=1)
    usual = USUAL_ERROR / 4 * fit.loudness.sum(axis=1) / (data.scale * len(model.channels))
    error = np.minimum(np.vecdot(errors, 1 - fit.column_weights), usual)
    white = model.noise[:, UNCORRELATED]
    floor = np.minimum(
        error, (diagonal(fit.noise_csm).real - white[:, None] * model.channels).sum(1)
    )
    if np.all(floor < 2 * white):
        return fit
    lower = data.lower.copy()
    lower[:, UNCORRELATED] = np.maximum(lower[:, UNCORRELATED], floor)
    model = model._replace(noise=np.maximum(model.noise, lower))
    return refine(Fit(replace(data, lower=lower), model, fit.wavefronts))[0]


def reshaped_channels(fit: Fit) -> Fit:
    """Let the channels' noise differ, as far as chance cannot explain it."""
    model, whitener = fit.model, fit.whitener
    if not fit.data.per_channel:
        return fit
    inverse = fit.inverse
    expected = diagonal(inverse).real
    excess = np.vecdot(whitener.mT, (fit.residual @ whitener).mT).real / expected
    # The share of a channel's residual that is uncorrelated noise; the rest is another term's.
    own = (
        np.vecdot(squared(inverse), model.channels) * model.noise[:, UNCORRELATED, None] / expected
    )
    ratios = 1 + np.vecdot(own.T, excess.T) / np.vecdot(own.T, own.T).clip(min=len(own) / 4)
    # Coherent sources that are not fitted yet make the channels differ too, but are shared.
    ceiling = 2 * np.mean(fit.data.unshared / model.noise[:, UNCORRELATED, None], axis=0)
    wanted = np.minimum(model.channels * ratios.clip(min=0.1), ceiling)
    logs = np.log(wanted / wanted.max() + 1e-6)
    logs -= logs.mean()
    n_effective = fit.data.n_looks * fit.data.n_snapshots
    chance = (1 / n_effective + 1 / n_effective**2) / np.mean(own**2).clip(min=0.25)
    chance *= 1 + SIGNIFICANT * np.sqrt(2 / (len(logs) - 1))
    logs *= 1 - chance / max(logs.var(ddof=1), chance)
    # Twin channels would otherwise claim no noise at all.
    channels = np.exp(logs.clip(min=np.median(logs) - np.log(30)))
    channels /= channels.mean()
    if np.mean(np.log(channels / model.channels) ** 2) < max(chance, 0.1**2):
        return fit
    noise = model.noise.copy()
    noise[:, UNCORRELATED] *= np.mean(model.channels * ratios.clip(min=0.1))
    noise = noise.clip(fit.data.lower, fit.data.upper)
    return Fit(fit.data, model._replace(channels=channels, noise=noise), fit.wavefronts)
