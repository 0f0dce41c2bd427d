"""The test: whether a beam's output stands out from what the fit leaves at all other places.

An output, over what the model expects without the source, is a mean of n exponential variables.
It passes r with a probability under exp(-n (r - 1 - ln r)) (Chernoff), and that exponent is its
surprise. Under an exact model n counts the snapshots. Here it is measured, from the scatter of the
outputs over all places, so whatever the model lacks is held against the source.
"""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import DIFFUSE, HALO, Fit
from sparsebeam_cli.solvers.likelihood.scoring import offset_covariance, score
from sparsebeam_cli.solvers.matrices import column_products, diagonal, quadratic_forms, squared

FALSE_ALARM_NATS = np.log(100)  # one map in a hundred may show what is not there
# The rms share by which a room's reverberation differs between directions. Few microphones can fit
# that away with sources, and then cannot measure it. Set on the talkers' benchmark.
_ANISOTROPY, _PATTERNS = 0.2, 6.0  # and how many independent patterns a band holds


class Outputs(NamedTuple):
    """Of a whitened beamformer, at N places."""

    beams: Complex  # (F, M, N), the whitened columns
    sensitivity: Real  # (F, N), a^H C^-1 a
    ratios: Real  # (F, N), the power that is coherent with no signal, over what is expected


def scan(fit: Fit, columns: Complex) -> Outputs:
    """The outputs towards single-precision columns, (F, M, N)."""
    beams = fit.whitener.astype(np.complex64) @ columns
    sensitivity = column_products(beams, beams) + 1e-30
    return Outputs(beams, sensitivity, 1 + quadratic_forms(fit.unclaimed, beams) / sensitivity)


def surprise(ratio: Real, n_effective: Real | float, dof: Real | float = np.inf) -> Real:
    """In nats. Where the expected output rests on `dof` complex values, the tail is Student's."""
    ratio = np.maximum(ratio, 1)
    nats = n_effective * (ratio - 1 - np.log(ratio))
    return nats if np.isinf(dof).all() else dof * np.log1p(nats / dof)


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


def measure_null(fit: Fit, ratios: Real) -> Scatter:
    """From (F, N) outputs all around."""
    model, data = fit.model, fit.data
    n_bins, n_channels, _ = fit.fields.shape
    spare = max(n_channels - len(model.origins), 1)  # complex values of a wavefront
    dof = spare * max(1, min(data.n_snapshots, spare) / 2) - model.free.sum() / (2 * n_bins)
    null = Scatter.of(ratios, data.n_snapshots, data.n_looks, max(dof, 1))
    if not model.noise[:, DIFFUSE].any():
        return null
    diffuse = np.vecdot(fit.whitener, fit.whitener @ data.diffuse).real.sum(axis=1)
    noise = n_channels - np.vecdot(model.powers, fit.sensitivity)
    share = np.mean(model.noise[:, DIFFUSE] * diffuse / noise)
    # A room's pattern is much the same in all bins, so they do not vouch for one another.
    most, looks = (_ANISOTROPY * share) ** -2, 1 / (share**2 / _PATTERNS + 1 / null.n_looks)
    return Scatter(min(null.n_band, most), np.minimum(null.n_bins, most / 4), looks, null.dof)


def signal_surprises(fit: Fit, null: Scatter, may_cohere: bool = False) -> Real:
    """(J,): a signal must stand out from the noise, and its wavefront from its own error.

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
    heard = null.surprise(1 + snr * distinct, np.exp(np.log1p(snr).mean(axis=0)))
    heard = np.minimum(heard, sampling.surprise(1 + snr * np.sqrt(distinct)))
    if model.noise[:, HALO].any():  # it is the same in all bins, and changes only as the air does
        filters = fit.whitener.conj().mT @ fit.fields / fit.sensitivity[:, None]
        halo = np.vecdot(filters.mT, (fit.held.halo @ filters).mT).real
        ratios = data.scale @ model.powers / ((data.scale * model.noise[:, HALO]) @ halo + 1e-100)
        heard = np.minimum(heard, surprise(1 + ratios, data.n_eddies))
    if data.n_snapshots < 2 or not snr.size:
        # Points that are placed together match one snapshot better than each would alone.
        # Those after the first share that gain.
        used = (1 - min(null.dof / fit.fields.shape[1], 1)) * (len(heard) > 1)
        return heard / (1 + used / (max(len(heard) - 1, 1) * data.n_looks))
    # The snapshots prove that there is a signal, so it need only have much of its wavefront:
    # in its loudest bin, or in as many bins as its error differs in.
    spare = max(fit.fields.shape[1] - len(model.origins), 1)
    ratios = snr**2 / (1 + snr) / np.maximum(fit.error_energy / spare, fit.variance[:, None])
    in_one = surprise(
        ratios[(data.scale[:, None] * model.powers).argmax(axis=0), range(len(heard))], 1
    )
    if np.all(in_one >= heard):
        return heard
    looks = np.maximum(len(snr) / fit.repetition, 1)
    in_all = surprise(ratios.mean(axis=0), looks, spare * looks)
    return np.minimum(heard, np.maximum(in_one, in_all))


def coherent_pairs(fit: Fit) -> Mask:
    """(J, J): whether the first signal holds a part of the second, louder one."""
    (n_bins, n_channels, count), data = fit.panel.shape, fit.data
    if count < 2:
        return np.zeros((count, count), bool)
    shared = np.take_along_axis(
        squared(fit.errors_by_signal[:, :count]), fit.ranks[..., None], axis=1
    )
    error = squared(fit.errors_by_signal[:, count:]).sum(axis=1) / max(n_channels - count, 1)
    # A fixed error leaks into a signal's filter as noise does, which its power then scales down.
    leaked = error[:, None] * (1 - fit.model.powers * fit.sensitivity)[..., None]
    ratios = shared / (fit.variance[:, None, None] + leaked)
    sampled = np.mean(fit.variance[:, None, None] / (fit.variance[:, None, None] + leaked), axis=0)
    looks = 1 / (
        sampled**2 / data.n_looks + (1 - sampled) ** 2 * np.minimum(fit.repetition / n_bins, 1)
    )
    looks = looks.clip(1, data.n_looks)
    nats = surprise(ratios.mean(axis=0), looks, max(n_channels - count, 1) * looks)
    return (nats > FALSE_ALARM_NATS + 2 * np.log(count)) & (data.n_snapshots >= count + 1)


def _distinctness(fit: Fit) -> Real:
    """(F, J): the share of the information on each signal's power that nothing else could claim."""
    scoring, (_, count) = score(fit, fit.model.free, bounded=False), fit.model.powers.shape
    own = 1 / (fit.sensitivity**2 * diagonal(scoring.covariance)[:, :count]).clip(min=1)
    weights = own * fit.sensitivity * (fit.model.powers > 0)
    drift = (weights[..., None] * scoring.response[:, :count]).sum(axis=0)
    by_places = np.vecdot(drift, drift @ offset_covariance(fit, scoring.information))
    return own / (1 + abs(by_places) / own.sum(axis=0))


def offset_surprises(fit: Fit) -> Real:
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
    looks = np.maximum(n_bins / repetition, 1)
    dof = max(fit.fields.shape[1] - len(model.origins) - 1, 1)
    unfitted = -dof * looks * np.log1p(-np.minimum(nats / (dof * n_bins), 0.99))
    return np.where(model.free, nats / repetition, unfitted)


def main_signals(fit: Fit) -> Index:
    """(K,): the signal that each source emits."""
    return np.nonzero(fit.model.emits)[1]
