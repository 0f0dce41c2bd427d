"""Point sources, refined off the grid, of which the data keeps as many as it supports."""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.analysis.detection import chance_level, loudest_bins
from sparsebeam_cli.analysis.offgrid import Charts, paths_from, points_of, separations, signatures
from sparsebeam_cli.analysis.smear import (
    Smear,
    above_leakage,
    focused_share,
    nearby_most,
    smear_share,
    spread_hz,
)
from sparsebeam_cli.analysis.wavefront import FEW_CHANNELS, fewest_points, main_wave
from sparsebeam_cli.analysis.whitened import Whitened
from sparsebeam_cli.datatypes import Complex, Index, Mask, Real
from sparsebeam_cli.physics.propagation import Paths
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.row_blocks import row_blocks
from sparsebeam_cli.solvers.subspace_fit import LEAST_RIDGE, Fit, Subspace, refine, signal_subspace

_FITTED_BINS = 32
_ROUGH, _FINE = 3.0, 0.05  # log-likelihood left ungained; 0.05 is a third of a standard error
FEW = 12  # more points than this sample extended sources, and wander long to no purpose
_MOST_ADDED = 4
_MAIN_LOBE = 0.15  # the least share of its beam that an added source has in common with the others
_SAME_PLACE = 0.1  # radians of `signatures`
_MOST_SHIFT = 3.0  # standard errors
_STALE_RIDGE = 8.0
_TWINS = 0.965  # squared correlation of two columns
_MISMATCH = 0.015  # the share of the power that common microphones can leave unexplained
_REPEATED = 1.5  # independent bins
_BY_GAINS = 2.0  # errors of gain alone have half the degrees of freedom, and mimic twice as well
_OWN_BIN = 0.3  # a faint source with this share of some bin is a tone
_ONE_WAVE = 0.9  # of a bin's power
_PROOF_NATS = 4.0
_STAND_IN = 0.2  # squared correlation of two amplitudes' errors


def most_points(problem: Problem) -> int:
    return max(1, min(32, len(problem.model.mics_m) // 2))


def centre_frequency(problem: Problem, loudness: Real) -> float:
    """The frequency that stands for the band's resolution. Quiet bins resolve sources too."""
    if len(loudness) == 1:
        return float(problem.spectra.frequency_hz[0])
    say = np.sqrt(loudness / loudness.max())
    return float(np.sqrt(say @ problem.spectra.frequency_hz**2 / say.sum()))


class PointFit:
    """Starts from a map's spots. Drops those that the data does not need, and splits those that
    hide two sources, as a coherent pair within one beam often is;
    it adds nothing outside their beams and the cells that are `mapped`.
    """

    def __init__(
        self,
        problem: Problem,
        data: Whitened,
        loudness: Real,
        mapped: Mask,
        charts: Charts,
        offsets: Real,
    ) -> None:
        self._mapped = mapped
        self.problem, self._all_data, self._charts = problem, data, charts
        self._bins = loudest_bins(loudness, _FITTED_BINS)
        self.data = data if len(self._bins) == len(loudness) else data.select(self._bins)
        self.centre_hz = centre_frequency(problem, loudness)
        subspace = signal_subspace(self.data.factor, problem.spectra.n_independent)
        if spread_hz(problem.spectra):
            subspace = above_leakage(subspace, loudness[self._bins])
        self._worth = max(problem.spectra.bin_worth, 1 / len(self._bins))
        self._chance = self._chance_in(subspace.used.sum())
        self._smear: Smear | None = None
        self._steered_at: Real | None = None
        self._subspace = Fit(subspace, self._steer, offsets).with_prior()
        self.fit = Fit(self._subspace, self._steer, offsets)
        self._prune(max(_ROUGH, len(offsets)))
        if len(self._charts.cells) <= FEW:
            self._loosen_prior()
            self._look_past_smear()
            for _ in range(_MOST_ADDED):
                if not self._add_one():
                    break
                self._loosen_prior()
                self._look_past_smear()
            self._drop_mismatch()
            if self._smear:
                self._place_with_smear()
            else:
                self._prune(_FINE)
            if len(self._charts.cells) < len(offsets):
                self._regain_coherent(int(loudness[self._bins].argmax()))
        self.places = self._charts.places(self.fit.parameters)
        self.paths = self._paths()

    def source_csm(self, weights: Real) -> Complex:
        """(K, K): the sources' CSM at the reference, summed over all bins with `weights`."""
        channels = len(self.paths.gain)
        parts = list(row_blocks(len(weights), channels**2))
        data = [self._all_data] if len(parts) == 1 else map(self._all_data.select, parts)
        pieces = zip(parts, data, strict=True)
        csm = np.sum([np.tensordot(weights[p], d.unmixed(self.paths), 1) for p, d in pieces], 0)
        if not spread_hz(self.data.spectra):
            return csm
        shares = focused_share(self.data.spectra, self.paths)
        return csm / np.sqrt(np.outer(shares, shares))

    def standard_errors(self, weights: Real, powers: Real) -> tuple[Real, Real]:
        """Of the coordinates, (K, C), and of the `powers`, (K,)."""
        fit = self.fit
        errors = self._charts.errors(np.linalg.inv(fit.information * self._worth))
        weights = weights[self._bins]
        variance = fit.power_variance(weights, self.data.spectra.n_independent) / self._worth
        # The bins that were not fitted are taken to be no more certain than those that were.
        fitted = weights @ np.vecdot(fit.amplitudes, fit.amplitudes).real
        return errors, np.sqrt(abs(variance)) * np.maximum(powers / fitted.clip(min=1e-300), 1)

    def _chance_in(self, columns: float) -> float:
        columns *= self._worth
        return chance_level(columns, columns, self.problem) / self._worth

    def _steer(self, offsets: Real) -> Complex:
        if offsets is not self._steered_at:  # one place is often fitted to several subspaces
            frequency_hz = self.data.spectra.frequency_hz
            self._steered_at = offsets
            self._steering = self._charts.steering(self.problem.model, frequency_hz, offsets)
        shape = self._steering.shape
        columns = self.data.apply(self._steering.reshape(*shape[:2], -1))
        return (self._smear.apply(columns) if self._smear else columns).reshape(shape)

    def _refined(self, subspace: Subspace, offsets: Real, tolerance: float) -> Fit:
        start = Fit(subspace, self._steer, offsets)
        return refine(start, self._steer, self._charts.lower, self._charts.upper, tolerance)

    def _loosen_prior(self) -> None:
        """A ridge that stems from a rough start's misfit would reward splitting a source in two."""
        for _ in range(3):
            ridge = np.minimum(self.fit.with_prior().ridge, self._subspace.ridge)
            if not np.any(ridge < self._subspace.ridge / _STALE_RIDGE):
                return
            self._subspace = replace(self._subspace, ridge=ridge)
            subspace = replace(self.fit.subspace, ridge=ridge)
            self.fit = self._refined(subspace, self.fit.parameters, _ROUGH / 4)

    def _look_past_smear(self) -> None:
        """Go on without the part of the data that the present points' smear can explain."""
        if not spread_hz(self.data.spectra):
            return
        for _ in range(3):
            offsets = self.fit.parameters
            self._smear = Smear.of(self.data, self._paths(), self.fit)
            self.fit = Fit(self._smear.hidden_in(self._subspace), self._steer, offsets)
            self._chance = self._chance_in(self.fit.subspace.live_columns)
            self._loosen_prior()
            self._prune(_ROUGH / 4)
            if len(self.fit.parameters) == len(offsets):
                return

    def _place_with_smear(self) -> None:
        """Once the points are counted, the smear's modes help to place them.

        A tone's bins pull it to both sides, and balance if they are trusted alike.
        """
        at, charts, self._smear = self.fit.parameters, self._charts, None
        # A weak point must not leave for the smear of a strong one.
        variances = np.linalg.inv(self.fit.information * self._worth).diagonal()
        reach = _MOST_SHIFT * np.sqrt(abs(variances)).reshape(at.shape)
        lower, upper = np.maximum(at - reach, charts.lower), np.minimum(at + reach, charts.upper)
        variance = Fit(self._subspace, self._steer, at).variance
        least = self._subspace.least_variance.copy()
        least[:, :1] = nearby_most(self.data.spectra, variance[:, :1], reach=8)
        start = Fit(replace(self._subspace, least_variance=least), self._steer, at)
        self.fit = refine(start, self._steer, lower, upper, _FINE)

    def _drop_mismatch(self) -> None:
        """The microphones' errors are the same in every bin, so their proof counts only once."""
        while len(self._bins) > 1 and len(self._charts.cells) > 1 and self.fit.lost < _MISMATCH:
            fit, charts = self.fit, self._charts
            if fit.repeats * self._worth < _REPEATED:
                return
            used, parts = fit.subspace.used, fit.column_significance
            worth = np.ones(used.shape[1])
            worth[0] = 1 / (_BY_GAINS * fit.repeats * self._worth)
            together = (parts @ worth).sum(axis=1) / self._chance_in((used @ worth).sum())
            alone = parts[..., 0].max(axis=1) / (_BY_GAINS * chance_level(1, 1, self.problem))
            proof = np.maximum(together, alone) / self._twins()
            if proof.min() > 1:
                return
            self._drop(proof.argmin()[None], _ROUGH / 4, np.inf)
            silenced = (fit.left_shares < 2 * _MISMATCH) & (self.fit.left_shares > _OWN_BIN)
            if self.fit.lost > _MISMATCH or silenced.any():
                self.fit, self._charts = fit, charts
                return

    def _regain_coherent(self, loudest: int) -> None:
        """On a small array, coherent points may be significant together though none is alone, and
        each is dropped in turn. The `loudest` fitted bin's wavefront is searched for such a set.
        """
        fit, charts, spectra = self.fit, self._charts, self.data.spectra
        smear = smear_share(self.problem)[self._bins[loudest]]
        if fit.lost < _MISMATCH + smear / 2 or fit.transfer.shape[1] > FEW_CHANNELS:
            return
        wave, shares = main_wave(spectra.select(slice(loudest, loudest + 1)).factor[0])
        if shares[0] < _ONE_WAVE:
            return
        frequency_hz = spectra.frequency_hz[loudest]
        points = fewest_points(self.problem, frequency_hz, wave, self._mapped, smear / 8)
        misfit = float(fit.left_shares[loudest])
        if points is None or points.proof(len(charts.cells), misfit) < _PROOF_NATS:
            return
        self._charts = points.charts
        start = Fit(replace(self._subspace, ridge=LEAST_RIDGE), self._steer, points.offsets)
        self.fit = self._refined(start.with_prior(), points.offsets, _FINE)
        if self.fit.lost > fit.lost / 3:  # the other bins disagree
            self.fit, self._charts = fit, charts
        elif spread_hz(spectra):
            self._subspace = self.fit.subspace
            self._place_with_smear()

    def _prune(self, tolerance: float) -> None:
        self.fit = refine(self.fit, self._steer, self._charts.lower, self._charts.upper, tolerance)
        while len(self._charts.cells) > 1:
            doubtful = self._doubtful()
            if len(doubtful) > 1 and self._drop(doubtful, tolerance, self._chance * len(doubtful)):
                continue
            if len(doubtful) and self._drop(doubtful[:1], tolerance, 3 * self._chance):
                continue
            repeated = self._repeated()
            if not len(repeated):
                return
            self._drop(repeated, tolerance, np.inf)

    def _drop(self, sources: Index, tolerance: float, most_loss: float) -> bool:
        """Refit without these sources, and keep to that unless it loses more than `most_loss`."""
        fit, charts = self.fit, self._charts
        kept = np.delete(np.arange(len(charts.cells)), sources)
        self._charts = charts.select(kept)
        self.fit = self._refined(fit.subspace, fit.parameters[kept], tolerance)
        # For few microphones the smear's modes take in most of a real source, but not its level.
        too_loud = self._smear and fit.plain_lead_over(self.fit) > most_loss
        if fit.lead_over(self.fit) < most_loss and not too_loud:
            return True
        self.fit, self._charts = fit, charts
        return False

    def _doubtful(self) -> Index:
        """Sources that may be chance, the likeliest first; of neighbours only one, as they can
        stand in for each other.
        """
        significance = self.fit.significance / self._twins()
        count = min(int(np.count_nonzero(significance < self._chance)), len(significance) - 1)
        order = np.argsort(significance)[:count]
        if count < 2:
            return order
        inverse = abs(self.fit.inverse_gram) ** 2
        own = np.sqrt(np.diagonal(inverse, axis1=1, axis2=2))
        overlap = (inverse / own[:, None] / own[..., None]).mean(axis=0)
        chosen = np.zeros(len(significance), bool)
        for source in order:
            chosen[source] = overlap[source] @ chosen < _STAND_IN
        return order[chosen[order]]

    def _twins(self) -> Index:
        """2 for a twin, else 1: twins mimic a dipole along any axis, twice the room for chance."""
        units = self.fit.transfer / np.linalg.norm(self.fit.transfer, axis=1, keepdims=True)
        likeness = (abs(units.conj().mT @ units) ** 2).mean(axis=0)
        return (likeness > _TWINS).sum(axis=0).clip(max=2)

    def _repeated(self) -> Index:
        """The weaker of two points that stand in one place."""
        same = separations(signatures(self._paths(), self.centre_hz)) < _SAME_PLACE
        order = np.argsort(-(abs(self.fit.amplitudes) ** 2).sum(axis=(0, 2)))
        return order[np.tril(same[order][:, order], -1).any(axis=1)]

    def _paths(self) -> Paths:
        places = self._charts.places(self.fit.parameters)
        return paths_from(self.problem.model, points_of(self.problem.grid, places))

    def _add_one(self) -> bool:
        fit, charts, model = self.fit, self._charts, self.problem.model
        if len(charts.cells) >= most_points(self.problem) or fit.excess < self._chance:
            return False
        totals = np.zeros((2, self.problem.grid.size))
        for part in row_blocks(len(self._bins), model.paths.gain.size):
            data = self.data.select(part)
            columns = data.apply(model.transfer(data.spectra.frequency_hz, single=True))
            totals += fit.gains(part, self._smear.apply(columns, part) if self._smear else columns)
        gains = totals[0] * (self._mapped | (totals[1] > _MAIN_LOBE * len(self._bins)))
        if max(gains.max(), fit.most_gain(gains.max()) * (len(self._bins) == 1)) < self._chance:
            return False
        self._charts = charts.including(int(gains.argmax()))
        self.fit = Fit(fit.subspace, self._steer, np.r_[fit.parameters, 0 * fit.parameters[:1]])
        self._prune(_ROUGH / 4)
        grown = len(self._charts.cells) > len(charts.cells)
        if self.fit.lead_over(fit) > (self._chance if grown else _ROUGH):
            return True
        self.fit, self._charts = fit, charts
        return False
