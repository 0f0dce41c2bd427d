"""The test: whether a beam's output stands out from what the fit leaves at all other places.

An output, over what the model expects without the source, is a mean of n exponential variables.
It passes r with a probability under exp(-n (r - 1 - ln r)) (Chernoff), and that exponent is its
surprise. Under an exact model n counts the snapshots. Here it is measured, from the scatter of the
outputs over all places, so whatever the model lacks is held against the source.
"""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import DIFFUSE, Fit
from sparsebeam_cli.solvers.likelihood.scoring import offset_covariance, score
from sparsebeam_cli.solvers.matrices import column_products, diagonal, quadratic_forms, squared

FALSE_ALARM_NATS = np.log(100)  # one map in a hundred may show what is not there
# The rms share by which a room's reverberation differs between directions. Few microphones can fit
# that away with sources, and then cannot measure it. Set on the talkers' benchmark.
_ANISOTROPY, _PATTERNS = 0.2, 6.0  # and how many independent patterns a band holds
# Where a fixed error shows, the share of a signal that it can lend a copy, times the number of
# channels. Set on random arrays of 12 microphones that differ by 0.7 dB.
_MISMATCH = 0.35
_FAILED = 1e-3  # a factor, so that the weakest can still be dropped first


class Outputs(NamedTuple):
    """Of a whitened beamformer, at N places."""

    own: Real  # (F, N), the power that is coherent with no signal, over what is expected
    copies: Real  # (J, F, N), the power that is coherent with each signal, likewise
    sensitivity: Real  # (F, N), a^H C^-1 a


def scan(fit: Fit, columns: Complex) -> Outputs:
    """The outputs towards single-precision columns, (F, M, N)."""
    whitened = fit.whitener.astype(np.complex64) @ columns
    sensitivity = column_products(whitened, whitened) + 1e-30
    copies = squared(fit.errors_by_signal.conj().mT.astype(np.complex64) @ whitened)
    own = 1 + quadratic_forms(fit.residual, whitened) / sensitivity
    return Outputs(own, copies.swapaxes(0, 1) / sensitivity, sensitivity)


def surprise(ratio: Real, n_effective: Real | float, dof: float = np.inf) -> Real:
    """In nats. Where the expected output rests on `dof` complex values, the tail is Student's."""
    ratio = np.maximum(ratio, 1)
    nats = n_effective * (ratio - 1 - np.log(ratio))
    return nats if np.isinf(dof) else dof * np.log1p(nats / dof)


def least_excess(n_effective: float, nats: float) -> float:
    """The r - 1 at which `surprise` reaches `nats`, to within a few per cent."""
    return float(np.sqrt(2 * nats / n_effective) + 0.8 * nats / n_effective)


class Scatter(NamedTuple):
    """The n of outputs where no source is: of the band's mean, and of each bin alone."""

    n_band: float
    n_bins: Real  # (F,)
    n_looks: float  # independent bins
    dof: float = np.inf  # of each

    @classmethod
    def of(cls, ratios: Real, n_snapshots: float, n_looks: float, dof: float) -> "Scatter":
        """Measured on (F, N) outputs, and at most what sampling allows."""
        # Data with less noise than the model's least is no misfit.
        deviations = ratios - ratios.mean(axis=1, keepdims=True).clip(max=1)
        in_band = max(np.mean(deviations.mean(axis=0) ** 2), 1 / (n_snapshots * n_looks))
        in_bins = np.maximum(np.mean(deviations**2, axis=1), 1 / n_snapshots)
        return cls(1 / in_band, 1 / in_bins, n_looks, dof)

    def surprise(self, ratios: Real, mean: Real | None = None) -> Real:
        """Of (F, N) outputs: for a sound in the whole band, or else for a tone in any one bin."""
        mean = ratios.mean(axis=0) if mean is None else mean
        in_band = surprise(mean, self.n_band, self.dof * self.n_looks)
        in_a_bin = surprise(ratios, self.n_bins[:, None], self.dof).max(axis=0)
        return np.maximum(in_band, in_a_bin - np.log(len(ratios)))


class Null(NamedTuple):
    own: Scatter
    copies: list[Scatter]  # for each signal
    error_levels: Real  # (J, F), the mean output of each signal's error


def measure_null(fit: Fit, outputs: Outputs) -> Null:
    model, data = fit.model, fit.data
    n_bins, n_channels, _ = fit.fields.shape

    spare = max(n_channels - len(model.origins), 1)  # complex values of a wavefront
    dof = spare * max(1, min(data.n_snapshots, spare) / 2) - model.free.sum() / (2 * n_bins)
    own = Scatter.of(outputs.own, data.n_snapshots, data.n_looks, max(dof, 1))
    if model.noise[:, DIFFUSE].any():
        diffuse = np.vecdot(fit.whitener, fit.whitener @ data.diffuse).real.sum(axis=1)
        noise = n_channels - np.vecdot(model.powers, fit.sensitivity)
        share = np.mean(model.noise[:, DIFFUSE] * diffuse / noise)
        # A room's pattern is much the same in all bins, so they do not vouch for one another.
        most, looks = (_ANISOTROPY * share) ** -2, 1 / (share**2 / _PATTERNS + 1 / own.n_looks)
        own = Scatter(min(own.n_band, most), np.minimum(own.n_bins, most / 4), looks, own.dof)
    # A fixed error is the same in all bins, so only the part that is sampling noise averages out.
    means = outputs.copies.mean(axis=2)
    sampled = np.mean(1 / np.maximum(data.n_snapshots * means, 1), axis=1) * (data.n_snapshots >= 2)
    looks = 1 / (sampled / data.n_looks + 1 - sampled)
    used = model.emits.sum(axis=0) + model.free.sum(axis=1) @ model.emits / (2 * looks)
    dofs = np.maximum(n_channels - (len(model.origins) - model.emits.sum(axis=0)) - used, 1)
    # The fit has taken its share of each error, and noise is there even if none is left of it.
    levels = np.maximum(
        means * (n_channels - 1) / np.maximum(n_channels - used, 1)[:, None], fit.variance
    )
    copies = [
        Scatter.of(ratios / level[:, None], 1, *each)
        for ratios, level, *each in zip(outputs.copies, levels, looks, dofs, strict=True)
    ]
    return Null(own, copies, levels)


def emission_surprises(fit: Fit, null: Null, may_cohere: bool = False) -> Real:
    """(K, J): how surely each source emits each signal; infinite where the model says it does not.

    The signal must stand out from the noise, and the source's wavefront from that signal's error.
    Only what no louder signal holds counts as a signal's own, unless they `may_cohere`.
    """
    model, data = fit.model, fit.data
    snr = 1 / (1 - model.powers * fit.sensitivity).clip(min=1e-12) - 1  # (F, J), were it left out
    if may_cohere:
        measured = squared(fit.fields.conj().mT @ fit.factor).sum(axis=2) / fit.sensitivity
        snr = ((1 + snr) * np.minimum(measured, 1) - 1).clip(min=0)
    elif data.n_snapshots >= len(snr.T) + 1:
        snr = ((1 + snr) * np.minimum(fit.innovations, 1) - 1).clip(min=0)
    distinct = _distinctness(fit)
    sampling = Scatter(data.n_snapshots * data.n_looks, np.full(len(snr), data.n_snapshots), 1)
    # A geometric mean, as a source and a diffuse field can trade places in single low bins.
    heard = null.own.surprise(1 + snr * distinct, np.exp(np.log1p(snr).mean(axis=0)))
    heard = np.minimum(heard, sampling.surprise(1 + snr * np.sqrt(distinct)))
    whitened = fit.whitener @ fit.wavefronts.columns
    surprises = np.full(model.emits.shape, np.inf)
    for signal, emitters in enumerate(model.emits.T):
        columns, power, own = whitened[..., emitters], model.powers[:, [signal]], snr[:, [signal]]
        along = columns.conj().mT @ fit.fields[..., [signal]]
        gram = (
            columns.conj().mT @ columns + along @ along.conj().mT * (power * (1 + own))[..., None]
        )
        diagonal(gram)[...] *= 1 + 1e-9
        energy = power * squared(model.mixing[:, emitters, signal]) * own / (1 + own)
        ratios = energy / diagonal(np.linalg.inv(gram)).real / null.error_levels[signal, :, None]
        copies, leader = null.copies[signal], np.argmax(data.scale @ energy)
        # Copies that are placed together match a fixed error, or one snapshot's noise, better than
        # each would alone. They must do up to twice as well, and leave a value to be tested on.
        is_fixed = 1 - fit.weights[:, signal].mean() * (data.n_snapshots >= 2)
        alone = copies.surprise(ratios)
        nats = alone / (1 + is_fixed * (1 - copies.dof / columns.shape[1]))
        nats *= _FAILED if saturated(fit)[signal] else 1
        if fit.weights[:, signal].mean() < 1 / 2:
            shares = data.scale @ (power * squared(model.mixing[:, emitters, signal]))
            nats[shares * columns.shape[1] < _MISMATCH * shares.sum()] *= _FAILED
        # The loudest emitter is no copy. It counts in as many bins as the error differs in.
        looks = max(len(ratios) / fit.repetition[signal], 1)
        in_all = copies._replace(n_band=looks, n_looks=looks).surprise(ratios[:, [leader]])
        # Where the snapshots prove that there is a signal, it need only have much of its wavefront.
        loudest = np.argmax(data.scale * power[:, 0])
        in_one = surprise(ratios[loudest, leader], copies.n_bins[loudest])
        nats[leader] = max(alone[leader], in_all[0], in_one * (data.n_snapshots >= 2))
        surprises[emitters, signal] = np.minimum(nats, heard[signal])
    return surprises


def saturated(fit: Fit) -> Mask:
    """(J,): the signals whose emitters could match any wavefront, and so prove nothing."""
    model = fit.model
    used = len(model.origins) + model.free.sum(axis=1) @ model.emits / (2 * fit.data.n_looks)
    return (model.emits.sum(axis=0) > 1) & (used > fit.fields.shape[1] - 1)


def _distinctness(fit: Fit) -> Real:
    """(F, J): the share of the information on each signal's power that nothing else could claim."""
    scoring, (_, count) = score(fit, fit.model.free, bounded=False), fit.model.powers.shape
    own = 1 / (fit.sensitivity**2 * diagonal(scoring.covariance)[:, :count]).clip(min=1)
    weights = own * fit.sensitivity * (fit.model.powers > 0)
    drift = (weights[..., None] * scoring.response[:, :count]).sum(axis=0)
    by_places = np.vecdot(drift, drift @ offset_covariance(fit, scoring.information))
    return own / (1 + abs(by_places) / own.sum(axis=0))


def offset_surprises(fit: Fit, as_one_look: bool = False) -> Real:
    """(K, D): how surely each offset differs from zero, whether it is fitted or not."""
    model, n_bins = fit.model, len(fit.variance)
    scoring, free = score(fit, np.ones_like(model.free)), model.free.ravel()
    information = scoring.information
    covariance = offset_covariance(fit, information[free][:, free])
    response = covariance @ information[free]
    rest = information.diagonal() - np.vecdot(response.T, information[free].T)
    downhill = scoring.downhill - scoring.downhill[free] @ response
    squares = downhill**2 * offset_covariance(fit, np.diag(rest.clip(min=0))).diagonal()
    squares[free] = model.offsets[model.free] ** 2 / covariance.diagonal()
    nats = squares.reshape(model.free.shape) / (2 * fit.variance.mean())
    repetition = fit.repetition[main_signals(fit), None]
    # An offset that is not fitted is part of the error that it is judged by, as in an F test.
    looks = 1 if as_one_look else np.maximum(n_bins / repetition, 1)
    dof = max(fit.fields.shape[1] - len(model.origins) - 1, 1)
    unfitted = -dof * looks * np.log1p(-np.minimum(nats / (dof * n_bins), 0.99))
    return np.where(model.free, nats / repetition, unfitted)


def main_signals(fit: Fit) -> Index:
    """(K,): the signal that each source emits most of."""
    powers = (squared(fit.model.mixing) * fit.model.powers[:, None]).sum(axis=0)
    return powers.argmax(axis=1) if powers.size else np.zeros(0, int)
