"""The test: whether a beam's output stands out from what the fit leaves at all other places.

An output, over what the model expects without the source, is a mean of n exponential variables.
It passes r with a probability under exp(-n (r - 1 - ln r)) (Chernoff), and that exponent is its
surprise. Under an exact model n counts the snapshots. Here it is measured, from the scatter of the
outputs over all places, so whatever the model lacks is held against the source.
"""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.likelihood.model import DIFFUSE, Fit
from sparsebeam_cli.solvers.likelihood.scoring import offset_covariance, score
from sparsebeam_cli.solvers.matrices import column_products, diagonal, quadratic_forms, squared

FALSE_ALARM_NATS = np.log(100)  # one map in a hundred may show what is not there
import os

DIST=float(os.environ.get("DIST",0)); GEO=int(os.environ.get('GEO',1)); TD=float(os.environ.get('TD',1)); EPS=float(os.environ.get('EPS',0.2)); GAIN=float(os.environ.get("GAIN",1))

class Outputs(NamedTuple):
    """Of a whitened beamformer, at N places."""

    own: Real  # (F, N), the power that is coherent with no signal, over what is expected
    copies: Real  # (J, F, N), the power that is coherent with each signal, likewise
    sensitivity: Real  # (F, N), a^H C^-1 a


def scan(fit: Fit, columns: Complex) -> Outputs:
    """The outputs towards single-precision columns, (F, M, N)."""
    whitened = fit.whitener.astype(np.complex64) @ columns
    sensitivity = column_products(whitened, whitened) + 1e-30
    copies = (
        squared(fit.errors_by_signal.conj().mT.astype(np.complex64) @ whitened)
        / sensitivity[:, None]
    )
    own = 1 + quadratic_forms(fit.residual, whitened) / sensitivity
    return Outputs(own, copies.swapaxes(0, 1), sensitivity)


def surprise(ratio: Real, n_effective: Real | float, dof: Real | float = np.inf) -> Real:
    """In nats. Where the expected output rests on `dof` complex values, the tail is Student's."""
    ratio = np.maximum(ratio, 1)
    nats = n_effective * (ratio - 1 - np.log(ratio))
    return nats if np.all(np.isinf(dof)) else dof * np.log1p(nats / dof)


class Scatter(NamedTuple):
    """How outputs scatter where no source is: in the band's mean, and in each bin alone."""

    n_band: float
    n_bins: Real  # (F,)
    dof: float  # of one bin
    n_looks: float

    @classmethod
    def of(cls, ratios: Real, n_snapshots: float, n_looks: float, dof: float) -> "Scatter":
        """From (F, N) outputs. A bin holds `n_snapshots`, and the band `n_looks` times as many."""
        # Data with less noise than the model's least is no misfit.
        deviations = ratios - ratios.mean(axis=1, keepdims=True).clip(max=1)
        in_band = np.mean(deviations.mean(axis=0) ** 2)
        n_bins = 1 / np.maximum(np.mean(deviations**2, axis=1), 1 / n_snapshots)
        return cls(1 / max(in_band, 1 / (n_snapshots * n_looks)), n_bins, dof, n_looks)

    def surprise(self, ratios: Real, geo=False, tones=None) -> Real:
        """Of (F, N) outputs: for a sound in the whole band, or else for a tone in any one bin."""
        in_band = surprise(np.exp(np.log(ratios).mean(axis=0)) if geo and GEO else ratios.mean(axis=0), self.n_band, self.dof * self.n_looks)
        if len(ratios) == 1:
            return in_band
        in_a_bin = surprise(ratios if tones is None else tones, self.n_bins[:, None], self.dof).max(axis=0)
        return np.maximum(in_band, in_a_bin - np.log(len(ratios)))


class Null(NamedTuple):
    own: Scatter
    copies: list[Scatter]  # for each signal
    error_levels: Real  # (J, F), the mean output of each signal's error


def measure_null(fit: Fit, outputs: Outputs) -> Null:
    n_bins, n_channels, _ = fit.fields.shape
    model, n_snapshots, n_looks = fit.model, fit.data.n_snapshots, fit.data.n_looks
    spare = max(n_channels - len(model.origins) - model.free.sum() / (2 * n_bins), 1)
    own = Scatter.of(outputs.own, n_snapshots, n_looks, spare * max(1, min(n_snapshots, spare) / 2))
    if model.noise[:, DIFFUSE].any():
        filtered = fit.whitener @ fit.data.diffuse
        share = model.noise[:, DIFFUSE] * np.vecdot(fit.whitener, filtered).real.sum(axis=1)
        share = (share / (n_channels - (model.powers * np.vecdot(fit.fields.mT, fit.fields.mT).real).sum(axis=1))).mean()
        own = own._replace(n_band=min(own.n_band, (EPS * share) ** -2), n_bins=np.minimum(own.n_bins, (2*EPS * share) ** -2))
    # With no snapshots to spare, what is left beside a signal is simply the noise.
    levels = np.maximum(outputs.copies.mean(axis=2), fit.variance)
    # Only the part of an error that is sampling noise averages out over the bins.
    sampled = np.mean(1 / (n_snapshots * levels), axis=1)
    once = max(n_channels - len(model.origins) - model.free.sum() / 2, 1)
    copies = [
        Scatter.of(ratios / level[:, None], 1, 1 / (share / n_looks + 1 - share), once + share * (spare - once))
        for ratios, level, share in zip(outputs.copies, levels, sampled, strict=True)
    ]
    return Null(own, copies, levels)


def emission_surprises(fit: Fit, null: Null) -> Real:
    """(K, J): how surely each source emits each signal; infinite where the model says it does not.

    The signal must stand out from the noise, and the source's wavefront from that signal's error.
    """
    model = fit.model
    seen = np.vecdot(fit.fields.mT, fit.fields.mT).real
    snr = 1 / (1 - model.powers * seen).clip(min=1e-12) - 1  # (F, J), as if it were left out
    distinct = _distinctness(fit, seen)
    exact = Scatter(fit.data.n_snapshots * fit.data.n_looks, np.full(len(snr), fit.data.n_snapshots), np.inf, 1)
    heard = np.minimum(GAIN * null.own.surprise(1 + snr * distinct**DIST, True, 1 + snr * distinct**TD), exact.surprise(1 + snr * np.sqrt(distinct)))
    whitened = fit.whitener @ fit.wavefronts.columns
    surprises = np.full(model.emits.shape, np.inf)
    for signal, emitters in enumerate(model.emits.T):
        columns, power = whitened[..., emitters], model.powers[:, signal, None]
        along = columns.conj().mT @ fit.fields[..., signal, None]
        gram = columns.conj().mT @ columns
        gram += along @ along.conj().mT * (power * (1 + snr[:, signal, None]))[..., None]
        diagonal(gram)[...] *= 1 + 1e-9
        energy = power * squared(model.mixing[:, emitters, signal])
        ratios = energy / diagonal(np.linalg.inv(gram)).real / null.error_levels[signal, :, None]
        copies = null.copies[signal]
        nats = copies.surprise(ratios)
        # The loudest emitter is no copy. It is judged by as many bins as the error differs in.
        looks = max(len(ratios) / fit.repetition[signal], 1)
        leader = energy.sum(axis=0).argmax()
        in_all = copies._replace(n_band=looks, n_looks=looks).surprise(ratios[:, leader, None])
        nats[leader] = max(nats[leader], in_all[0])
        surprises[emitters, signal] = np.minimum(nats, heard[signal])
    return surprises


def _distinctness(fit: Fit, seen: Real) -> Real:
    """(F, J): the share of the information on each signal's power that nothing else could claim."""
    scoring, count = score(fit, fit.model.free, bounded=False), seen.shape[1]
    own = 1 / (seen**2 * diagonal(scoring.covariance)[:, :count]).clip(min=1)
    weights = own * seen * (fit.model.powers > 0)
    drift = (weights[..., None] * scoring.response[:, :count]).sum(axis=0)
    by_places = np.vecdot(drift, drift @ offset_covariance(fit, scoring.information))
    return own / (1 + abs(by_places) / own.sum(axis=0))


def offset_surprises(fit: Fit, once: bool = False) -> Real:
    """(K, D): how surely each offset differs from zero, whether it is fitted or not."""
    model = fit.model
    scoring, free = score(fit, np.ones_like(model.free)), model.free.ravel()
    information = scoring.information
    covariance = offset_covariance(fit, information[free][:, free])
    response = covariance @ information[free]
    rest = information.diagonal() - np.vecdot(response.T, information[free].T)
    downhill = scoring.downhill - scoring.downhill[free] @ response
    squares = downhill**2 * offset_covariance(fit, np.diag(rest.clip(min=0))).diagonal()
    squares[free] = model.offsets[model.free] ** 2 / covariance.diagonal()
    repetition = fit.repetition[main_signals(fit), None]
    repetition = np.where(model.free, repetition, np.minimum(repetition, len(model.powers)))
    nats = squares.reshape(model.free.shape) / (2 * fit.variance.mean() * repetition)
    # A signal's error holds all that is not fitted yet, so its variance is then overestimated.
    dof = max(fit.fields.shape[1] - len(model.origins) - 1, 1)
    looks = np.maximum(len(model.powers) / repetition, 1)
    nats, dof = (nats / looks, dof) if once else (nats, dof * looks)
    return np.where(model.free, nats, -dof * np.log1p(-np.minimum(nats / dof, 0.99)))


def main_signals(fit: Fit) -> Index:
    """(K,): the signal that each source emits most of."""
    powers = (squared(fit.model.mixing) * fit.model.powers[:, None]).sum(axis=0)
    return powers.argmax(axis=1) if powers.size else np.zeros(0, int)


def scatter(fit: Fit) -> Real:
    """(K,): the factor that turns the inverse information into each source's covariance."""
    return fit.variance.mean() * fit.repetition[main_signals(fit)]


def least_excess(n_effective: float, nats: float) -> float:
    """The r - 1 at which `surprise` reaches `nats`, to within a few per cent."""
    return float(np.sqrt(2 * nats / n_effective) + nats / n_effective * 0.8)
