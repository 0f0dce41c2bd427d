"""The rows of a blurred map or a pseudo-spectrum: its own peaks, without side lobes."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.datatypes import (
    Complex,
    Estimate,
    FilterField,
    MapKind,
    Mask,
    Real,
    Source,
    Spectra,
)
from sparsebeam_cli.fitting.band import fit_band
from sparsebeam_cli.fitting.data import passbands, spread_bins
from sparsebeam_cli.fitting.peaks import judge_peaks
from sparsebeam_cli.physics.peaks import peaks, points_of, summits
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.solvers.likelihood.proposals import DYNAMIC_RANGE
from sparsebeam_cli.solvers.matrices import squared_overlaps
from sparsebeam_cli.sources.points import fitted_floor
from sparsebeam_cli.sources.rows import point_row
from sparsebeam_cli.sources.tones import with_whole_tones
from sparsebeam_cli.spectra.background import without_background

_MOST_PEAKS = 32
_TESTED_ENTRIES, _FEWEST_BINS = 192, 3  # bins times channels; these maps are chosen for their speed
_OWN_SHARE = 0.4  # of a peak's height that must be left when the higher peaks are taken away


def beam_sources(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, kind: MapKind
) -> tuple[list[Source], float]:
    """The rows, and the floor."""
    pseudo, maps = kind == "pseudo", np.array([each.power for each in estimates])
    # A minimum-norm map leans towards the cells that its filter favours. Over the filter's
    # response, it peaks exactly at a lone source; over the response squared, it is the level.
    responses = _responses(problem, estimates)
    levels = maps
    if responses is not None:
        levels = maps / responses**2
        maps = levels * responses / responses.mean(axis=1, keepdims=True)
    if estimates[0].fairness is not None:
        maps = maps * np.array([each.fairness for each in estimates])
    grid, power = problem.grid, weights @ maps
    cells = peaks(grid, power, 0 if pseudo else DYNAMIC_RANGE * power.max(), _MOST_PEAKS)
    cells = cells if len(cells) else np.array([power.argmax()])  # a flat map has a floor too
    places = summits(grid, np.broadcast_to(power, (len(cells), grid.size)), cells)
    points, n_mics = points_of(grid, places), len(problem.model.mics_m)
    bins = spread_bins(problem.spectra, max(_TESTED_ENTRIES // n_mics, _FEWEST_BINS))
    tested, kept = problem.select(bins), np.zeros(1, int)
    if len(cells) > 1:
        spectra = without_background(tested).spectra
        columns = problem.model.at(points).transfer(passbands(spectra)[0])
        whole = tested.spectra.channel_power.sum(axis=1)
        if pseudo:  # every bin has the same say, and a peak is taken to be as high as a side lobe
            scale, heights = 1 / whole, np.full(len(cells), 1 / n_mics)
        else:
            scale, heights = weights[bins] / whole.max(), weights[bins] @ maps[bins][:, cells]
            heights /= max(heights[0], 1e-300)
        kept = np.array(_without_side_lobes(spectra, scale, columns, heights))
    passes, floor_power = judge_peaks(tested, points[kept]) or _by_the_fit(tested, points[kept])
    kept = kept[passes & (power[cells[kept]] > 0)]
    heights = levels[:, cells[kept]]
    rows = [point_row(grid, *each) for each in zip(places[kept], weights @ heights, strict=True)]
    heard = heights * problem.column_norms[:, cells[kept]] ** 2 / n_mics
    if pseudo:
        heard = np.tile(problem.spectra.channel_power.mean(axis=1)[:, None], len(rows))
    rows = with_whole_tones(problem.spectra, weights, rows, heard, has_levels=not pseudo)
    return rows, np.nan if pseudo else floor_power * weights.sum()


def _by_the_fit(problem: Problem, points: Real) -> tuple[Mask, float]:
    """Like `judge_peaks`: the points in whose beam the whole search finds a source."""
    bins, centre_hz = fit_band(problem).bins, problem.spectra.frequency_hz.mean()
    found = points_of(problem.grid, bins[0].places.coordinates)
    columns = problem.model.at(np.r_[points, found]).transfer(centre_hz)
    overlaps = squared_overlaps(columns[:, : len(points)], columns[:, len(points) :])
    floor_power = fitted_floor(problem.spectra, bins, np.full(len(bins), 1 / len(bins)))
    return overlaps.max(axis=1, initial=0) > 1 / 2, floor_power


def _without_side_lobes(
    spectra: Spectra, scale: Real, columns: Complex, heights: Real
) -> list[int]:
    """The peaks towards which power is left once the higher ones are projected out of the data.

    `scale` weights the bins, and `heights` are relative to the first peak's.
    """
    channels = columns.shape[1]
    csm = spectra.csm * scale[:, None, None]
    norms = np.vecdot(columns.mT, columns.mT).real
    beams = columns / np.sqrt(norms)[:, None]
    left = np.einsum("fmm->f", csm).real
    waiting = np.arange(len(heights))
    kept: list[int] = []
    first_level = 0.0
    while len(kept) < channels // 2:  # what is left must be enough to judge them by
        lengths = np.vecdot(beams.mT, beams.mT).real + 1e-9
        along = np.vecdot(beams.mT, (csm @ beams).mT).real / lengths
        floor = (left[:, None] - along) / (channels - len(kept) - 1)
        levels = ((along - floor) / lengths.clip(min=0.2) / norms[:, waiting]).sum(axis=0)
        if kept:
            own = levels > first_level * np.maximum(_OWN_SHARE * heights[waiting], DYNAMIC_RANGE)
        else:
            own, first_level = waiting == 0, max(levels[0], 0)
        if not own.any():
            break
        best = int(own.argmax())
        kept.append(waiting[best])
        left = left - along[:, best]
        unit = beams[..., best, None] / np.sqrt(lengths[:, None, best, None])
        beams, waiting = beams[..., best + 1 :], waiting[best + 1 :]
        beams = beams - unit * (unit.conj().mT @ beams)
    return kept


def _responses(problem: Problem, estimates: Sequence[Estimate]) -> Real | None:
    """The amplitude that each cell gives to a unit source in it, (F, N); None where that is 1."""
    responses = None
    for index, estimate in enumerate(estimates):
        field = estimate.field
        if isinstance(field, FilterField) and field.mixer is not None:
            if responses is None:
                responses = np.ones((len(estimates), problem.grid.size))
            transfer = problem.model.transfer(problem.spectra.frequency_hz[index])
            response = abs(field.gains * np.vecdot(transfer.mT, (field.mixer @ transfer).mT))
            responses[index] = np.where(response > 0, response, 1)
    return responses
