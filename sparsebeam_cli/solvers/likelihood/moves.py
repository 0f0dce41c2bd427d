"""Models with one thing more or less, as starts for the fitter."""

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import BACKGROUND, UNCORRELATED, Data, Fit, Model
from sparsebeam_cli.solvers.likelihood.proposals import Candidates, Proposed
from sparsebeam_cli.solvers.matrices import diagonal, squared

_FOREIGN = 5.0  # times the share of a signal that is error in its loud bins


def noise_alone(data: Data, n_offsets: int) -> Model:
    n_bins, n_channels, _ = data.factor.shape
    noise = np.zeros_like(data.lower)
    noise[:, UNCORRELATED] = noise[:, BACKGROUND] = 1
    return Model(
        origins=np.zeros(0, int),
        offsets=np.zeros((0, n_offsets)),
        free=np.zeros((0, n_offsets), bool),
        emits=np.zeros((0, 0), bool),
        mixing=np.zeros((n_bins, 0, 0), complex),
        powers=np.zeros((n_bins, 0)),
        noise=noise.clip(data.lower, data.upper),
        channels=np.ones(n_channels),
    )


def released(fit: Fit) -> Fit:
    """With each signal silent in the bins where it has only caught the side lobe of another sound,
    such as a tone from elsewhere. As its error, that sound would stay hidden.
    """
    model = fit.model
    snr = 1 / (1 - model.powers * fit.sensitivity).clip(min=1e-12) - 1
    shares = fit.error_energy / (fit.error_energy + snr + 1e-100) + 1e-6
    usual = np.exp(np.average(np.log(shares), 0, fit.loudness + 1e-300))
    is_foreign = (shares > np.maximum(_FOREIGN * usual, 1 / 2)) & (fit.weights < 1 / 2)
    if not is_foreign.any():
        return fit
    return Fit(fit.data, model._replace(powers=model.powers * ~is_foreign), fit.wavefronts)


def with_sources(model: Model, proposed: Proposed, candidates: Candidates) -> Model:
    """Each with a signal of its own."""
    origins, more = proposed.origins, [(0, len(proposed.origins))] * 2
    emits, mixing = np.pad(model.emits, more), np.pad(model.mixing, [(0, 0), *more])
    new = -1 - np.arange(len(origins))
    emits[new, new] = mixing[:, new, new] = 1
    return model._replace(
        origins=np.r_[model.origins, origins],
        offsets=np.pad(model.offsets, [more[0], (0, 0)]),
        free=np.r_[model.free, candidates.free[origins]],
        emits=emits,
        mixing=mixing,
        powers=np.c_[model.powers, proposed.powers],
        noise=proposed.noise,
    )


def without_emissions(model: Model, dropped: Mask) -> Model:
    """A source that then emits nothing goes too, and so does a signal that no source emits."""
    emits = model.emits & ~dropped
    sources, signals = emits.any(axis=1), emits.any(axis=0)
    mixing = ((model.mixing + 1e-9) * emits)[:, sources][..., signals]
    norms = np.linalg.norm(mixing, axis=1)
    return model._replace(
        origins=model.origins[sources],
        offsets=model.offsets[sources],
        free=model.free[sources],
        emits=emits[sources][:, signals],
        mixing=mixing / norms[:, None],
        powers=model.powers[:, signals] * norms**2,
    )


def with_offsets(model: Model, free: Mask) -> Model:
    return model._replace(free=free, offsets=model.offsets * free)


def least_squares(data: Data, columns: Complex) -> Model:
    """Independent sources with these (F, M, K) columns, and white noise for the rest."""
    n_bins, n_channels, count = columns.shape
    inverse = _unmixer(columns)
    amplitudes = inverse @ (columns.conj().mT @ data.factor)
    noise = np.zeros_like(data.lower)
    left = squared(data.factor - columns @ amplitudes).sum(axis=(1, 2))
    noise[:, UNCORRELATED] = left / max(n_channels - count, 1)
    powers = squared(amplitudes).sum(axis=2) - noise[:, :1] * diagonal(inverse).real
    return noise_alone(data, 0)._replace(
        origins=np.arange(count),
        offsets=np.zeros((count, 0)),
        free=np.zeros((count, 0), bool),
        emits=np.eye(count, dtype=bool),
        mixing=np.tile(np.eye(count, dtype=complex), (n_bins, 1, 1)),
        powers=powers.clip(min=0),
        noise=noise.clip(data.lower, data.upper),
    )


def with_group(
    data: Data,
    model: Model,
    origins: Index,
    offsets: Real,
    free: Mask,
    waves: Complex,
    others: Complex,
) -> Model:
    """With a new signal that new sources emit, so that it has about these (F, M) wavefronts,
    but for what they hold of the (F, M, n) `others`.
    """
    columns = np.concatenate([data.steering(origins, offsets).columns, others], axis=2)
    amplitudes = _unmixer(columns) @ (columns.conj().mT @ waves[..., None])
    amplitudes = amplitudes[:, : len(origins), 0] + 1e-9
    powers, more = squared(amplitudes).sum(axis=1), [(0, len(origins)), (0, 1)]
    emits, mixing = np.pad(model.emits, more), np.pad(model.mixing, [(0, 0), *more])
    emits[-len(origins) :, -1] = True
    mixing[:, -len(origins) :, -1] = amplitudes / np.sqrt(powers)[:, None]
    return model._replace(
        origins=np.r_[model.origins, origins],
        offsets=np.r_[model.offsets, offsets],
        free=np.r_[model.free, free],
        emits=emits,
        mixing=mixing,
        powers=np.c_[model.powers, powers],
        channels=model.channels if len(model.origins) else np.ones_like(model.channels),
    )


def _unmixer(columns: Complex) -> Complex:
    """(A^H A)^-1, loaded so that columns which coincide share their amplitude."""
    gram = columns.conj().mT @ columns
    diagonal(gram)[...] *= 1 + 1e-4
    return np.linalg.inv(gram)


def joined(first: Model, second: Model, is_first: Mask) -> Model:
    """Two models of different bins as one, in which each is silent in the other's bins."""
    sources, signals, n_bins = len(first.origins), len(first.emits.T), len(is_first)
    emits = np.zeros(np.add(first.emits.shape, second.emits.shape), bool)
    emits[:sources, :signals], emits[sources:, signals:] = first.emits, second.emits
    mixing = np.tile(emits / np.sqrt(emits.sum(axis=0)) + 0j, (n_bins, 1, 1))
    mixing[is_first, :sources, :signals] = first.mixing
    mixing[~is_first, sources:, signals:] = second.mixing
    powers, noise = np.zeros((n_bins, len(emits.T))), np.zeros((n_bins, first.noise.shape[1]))
    powers[is_first, :signals], powers[~is_first, signals:] = first.powers, second.powers
    noise[is_first], noise[~is_first] = first.noise, second.noise
    origins, offsets = np.r_[first.origins, second.origins], np.r_[first.offsets, second.offsets]
    free = np.r_[first.free, second.free]
    return Model(origins, offsets, free, emits, mixing, powers, noise, second.channels)
