"""What to try next: the outputs that stand out most from what a fit leaves."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.solvers.likelihood.model import Fit
from sparsebeam_cli.solvers.likelihood.selection import FALSE_ALARM_NATS, Scatter, scan, surprise
from sparsebeam_cli.solvers.matrices import diagonal, squared

# Microphones and their positions are seldom known well enough for a source that is further down.
DYNAMIC_RANGE = 10 ** (-27 / 10)
_KEPT_AT_A_START = 0.7  # of a source's output, at the nearest candidate
_APART = 0.3  # the largest overlap of sources that are tried together
_HOPE = 0.5  # of the surprise that is needed, for a trial; set on the field benchmark
_MOST_AT_ONCE = 6
_LEAST_LEVEL = 1e-4  # of the outputs, in single precision


class Candidates(NamedTuple):
    """Where a source may start: N places that cover all directions about evenly."""

    columns: Complex  # (F, M, N), in single precision
    sample: Complex  # some of them, to measure the outputs' scatter on
    wanted: Mask  # (N,), the places that are mapped
    free: Mask  # (N, D), the offsets that are always fitted
    n_beams: float  # how many of the wanted places the array tells apart

    @property
    def needed_nats(self) -> float:
        """The surprise that chance reaches at any of those places in one map of a hundred."""
        return float(FALSE_ALARM_NATS + np.log(self.n_beams))


class Proposed(NamedTuple):
    origins: Index  # (n,), among the candidates
    powers: Real  # (F, n)
    noise: Real  # (F, 4), the levels that they would leave


class _Remains:
    """The whitened CSM and its outputs, from which one signal after another is taken out."""

    def __init__(self, fit: Fit, columns: Complex) -> None:
        self.beams, self.sensitivity, self._outputs = scan(fit, columns)
        (n_channels, count), self.level = fit.fields.shape[1:], np.ones((len(columns), 1))
        self._csm = fit.unclaimed + np.diag(np.arange(n_channels) >= count)
        self._fitted = squared(self.beams[:, :count]).sum(axis=1) / self.sensitivity
        self._size = n_channels - count

    @property
    def outputs(self) -> Real:
        """(F, N); `level` where there is only noise, and also towards the fitted signals."""
        return self._outputs - (1 - self.level) * self._fitted

    def take_out(self, place: int) -> Real:
        """All that is coherent with one beam, as CLEAN-SC does. Returns the others' overlaps."""
        beam = self.beams[..., place] / np.sqrt(self.sensitivity[:, [place]])
        shared = np.vecdot(self._csm.conj(), beam[:, None])
        whole = diagonal(self._csm).real.sum(axis=1, keepdims=True).clip(min=_LEAST_LEVEL)
        energy = squared(shared).sum(axis=1, keepdims=True) + 1e-30
        output = np.maximum(np.vecdot(beam, shared).real[:, None], energy / whole)
        self.level = ((whole - energy / output) / (self._size - 1)).clip(_LEAST_LEVEL, 1)
        signal = (shared - self.level * beam) / np.sqrt(np.maximum(output - self.level, self.level))
        self._csm = self._csm - signal[..., None] * signal[:, None].conj()
        both = np.stack([beam, signal], axis=1).conj().astype(np.complex64) @ self.beams
        overlaps, taken = (squared(both) / self.sensitivity[:, None]).swapaxes(0, 1)
        self._outputs = self._outputs - taken
        return overlaps.mean(axis=0)


def proposals(fit: Fit, null: Scatter, candidates: Candidates, most: int) -> Proposed | None:
    """The likeliest new source, and up to `most` in all where more would pass the test together.

    None if chance gives as much, or none has a hope of passing.
    """
    data, model, needed = fit.data, fit.model, candidates.needed_nats
    n_bins, n_channels, count = fit.fields.shape
    remains, null = _Remains(fit, candidates.columns), null._replace(dof=np.inf)
    found = data.scale @ diagonal(model.source_csm).real
    loudest = found[candidates.wanted[model.origins]].max(initial=0)
    # What lies outside must do twice as well as a mapped place, which may be its alias.
    favour = np.where(candidates.wanted, 1, 0.5)
    exact = Scatter(data.n_snapshots * data.n_looks, np.full(n_bins, data.n_snapshots), 1)
    # In few snapshots a source can show only once the noise is refitted without it.
    is_hidden = surprise(np.array(2.0), exact.n_band) < _KEPT_AT_A_START * needed
    # The signals must leave most of the channels and snapshots to measure the noise with.
    removable = int((min(n_channels, data.n_snapshots) - count) / 3)
    origins: list[int] = []
    ratios, heights = remains.outputs, np.zeros((n_bins, 0))
    proposed, has_hope = None, is_hidden or not count
    while len(origins) < min(most, _MOST_AT_ONCE, max(removable, 1)):
        excess = (ratios - 1).clip(min=0) * remains.level
        powers = data.scale @ (excess / remains.sensitivity)
        is_plain = exact.surprise(ratios) > _KEPT_AT_A_START * needed
        is_plain |= is_hidden and not origins
        ranks = null.surprise(ratios) * favour * is_plain * (powers > DYNAMIC_RANGE / 4 * loudest)
        if not ranks[place := int(ranks.argmax())]:
            break
        origins.append(place)
        heights = np.hstack([heights, excess[:, [place]] + remains.level])
        loudest = max(loudest, powers[place] * candidates.wanted[place])
        if removable > 0:
            favour = favour * (remains.take_out(place) < _APART)
            ratios = remains.outputs / remains.level
            null = Scatter.of(ratios, data.n_snapshots, data.n_looks, np.inf)
        nats = null.surprise(heights / remains.level)
        has_hope |= nats.max() > _HOPE * needed
        if not proposed or nats[-1] > needed:
            proposed = Proposed(
                np.array(origins),
                (heights - remains.level).clip(min=0) / remains.sensitivity[:, origins],
                (model.noise * remains.level).clip(data.lower, data.upper),
            )
    return proposed if has_hope else None
