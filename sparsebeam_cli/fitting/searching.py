"""The search for a band's sources, in as few of its bins as will do."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Index, Mask, Spectra
from sparsebeam_cli.fitting.data import Noise, likelihood_data, passbands, pauses, spread_bins
from sparsebeam_cli.fitting.starts import Starts, starts_for
from sparsebeam_cli.fitting.tabulated import sources_for
from sparsebeam_cli.fitting.wavefronts import Sources
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood import moves
from sparsebeam_cli.solvers.likelihood.model import DIFFUSE, Data, Fit
from sparsebeam_cli.solvers.likelihood.point_sets import SAME_PLACE
from sparsebeam_cli.solvers.likelihood.proposals import Candidates
from sparsebeam_cli.solvers.likelihood.search import Found, Judged, find_sources
from sparsebeam_cli.solvers.matrices import squared_overlaps

# Bins times channels, and the fewest and most bins. More gain little on the field benchmark.
_ENTRIES, _BINS = 480, (6, 32)
_FAINT_FACTOR = 32  # times as many where those show nothing: a sound that is 7.5 dB fainter
_SAMPLED_PLACES = 200  # to measure the scatter of the outputs within a tenth


class Searched(NamedTuple):
    bins: Index
    found: Found
    sources: Sources
    candidates: Candidates


@dataclass(frozen=True, eq=False)
class BandSearch:
    problem: Problem
    noise: Noise
    allowed: Mask  # of the grid's cells
    is_rough: bool

    @cached_property
    def starts(self) -> Starts:
        problem = self.problem
        return starts_for(problem.grid, problem.model, problem.spectra.frequency_hz[-1])

    def data_of(self, bins: slice | Index) -> tuple[Data, Sources]:
        part = self.problem.select(bins)
        sources = sources_for(part.grid, self.starts, *passbands(part.spectra))
        return likelihood_data(part, sources, self.noise), sources

    def suffices(self, fit: Fit) -> bool:
        """What the CSM of a talker in a room holds beyond its plain sources is echoes."""
        return self.is_rough or (self._pauses and bool(fit.model.noise[:, DIFFUSE].any()))

    def run(self) -> Searched:
        spectra = self.problem.spectra
        count = int(np.clip(_ENTRIES // len(self.problem.model.mics_m), *_BINS))
        searched = self._in(spread_bins(spectra, count))
        is_empty = not len(searched.found.fit.model.origins)
        if is_empty and len(spectra.frequency_hz) >= 2 * count and not self._pauses:
            searched = self._in(spread_bins(spectra, _FAINT_FACTOR * count))
        is_tone = _loud_tones(spectra)[searched.bins]
        if is_tone.any() and not is_tone.all() and not self.suffices(searched.found.fit):
            return self._with_tones(searched, is_tone)
        return searched

    @cached_property
    def _pauses(self) -> bool:
        return pauses(self.problem.spectra)

    def _in(self, bins: Index) -> Searched:
        (data, sources), starts = self.data_of(bins), self.starts
        columns = starts.model.transfer(sources.frequency_hz, single=True)
        sample = columns[..., starts.sample(_SAMPLED_PLACES)].copy()
        free = sources.along_the_grid.copy()
        free[:, 2] |= (starts.cells < 0) & (not self.problem.grid.plane_waves)  # at any distance
        wanted = (starts.cells >= 0) & self.allowed[starts.cells]
        candidates = Candidates(columns, sample, wanted, free, starts.n_beams)
        return Searched(bins, find_sources(data, candidates, self.suffices), sources, candidates)

    def _with_tones(self, searched: Searched, is_tone: Mask) -> Searched:
        """In its few bins, a tone from elsewhere can pass for the error of a faint noise."""
        together, tones = searched.found.fit, self._in(searched.bins[is_tone]).found.fit
        columns = tones.wavefronts.columns[-1], together.wavefronts.columns[is_tone][-1]
        match = squared_overlaps(*columns).max(axis=1, initial=0)
        if len(match) and match.min() >= SAME_PLACE:
            return searched
        rest = self._in(searched.bins[~is_tone]).found.fit
        fit = Fit(together.data, moves.joined(tones.model, rest.model, is_tone))
        null = Judged.of(fit, searched.candidates).null
        return searched._replace(found=searched.found._replace(fit=fit, null=null))


def _loud_tones(spectra: Spectra) -> Mask:
    """The bins of tones, if these hold most of the power."""
    power = spectra.channel_power.sum(axis=1)
    is_tone = ~np.isnan(spectra.leakage.tone_hz) if spectra.leakage else power < 0
    return is_tone & (power[is_tone].sum() > power.sum() / 2)
