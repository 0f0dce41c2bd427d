"""The rows of a blurred map or a pseudo-spectrum: its own peaks, without side lobes."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.analysis.clusters import peaks
from sparsebeam_cli.analysis.detection import count_above_noise, loudest_bins, telling_bins
from sparsebeam_cli.analysis.offgrid import paths_from, points_of, summits
from sparsebeam_cli.datatypes import Estimate, FilterField, Real, Source, Spectra
from sparsebeam_cli.physics.propagation import Paths, phasors
from sparsebeam_cli.problem import Problem
from sparsebeam_cli.sources.rows import point_row

_RANGE = 10 ** (-25 / 10)
_MOST_PEAKS = 32
_COMPARED_BINS, _LEADING_PEAKS = 24, 4
_OWN_SHARE = 0.4  # of a peak's height that must be left when the higher peaks are taken away


def beam_sources(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, maps: Real, pseudo: bool
) -> list[Source]:
    # A minimum-norm map leans towards the cells that its filter favours. Over the filter's
    # response, it peaks exactly at a lone source; over the response squared, it is the level.
    responses = _responses(problem, estimates)
    levels = maps
    if responses is not None:
        levels = maps / responses**2
        maps = levels * responses / responses.mean(axis=1, keepdims=True)
    grid, power = problem.grid, weights @ maps
    cells = peaks(grid, power, 0 if pseudo else _RANGE * power.max(), _MOST_PEAKS)
    if not len(cells):  # a flat map all round
        return []
    places = summits(grid, np.broadcast_to(power, (len(cells), grid.size)), cells)
    paths = paths_from(problem.model, points_of(grid, places))
    loudness = weights * problem.spectra.channel_power.sum(axis=1)
    kept = [0]
    if len(cells) > 1:
        heights = weights[:, None] * maps[:, cells]
        if not pseudo:  # the bins in which each of the first peaks is at its loudest come first
            leading = heights[:, :_LEADING_PEAKS]
            loudness = (leading / leading.max(axis=0)).max(axis=1) * (loudness > 0)
        bins = loudest_bins(loudness, telling_bins(problem, _COMPARED_BINS))
        spectra = problem.spectra.select(bins)
        whole = spectra.channel_power.sum(axis=1)
        if pseudo:  # every bin has the same say, and a peak is taken to be as high as a side lobe
            ratios = np.full(len(cells), 1 / len(paths.gain))
            kept = _without_side_lobes(spectra, 1 / whole, paths, ratios)
        elif len(bins):
            ratios = heights[bins].sum(axis=0) / heights[bins, 0].sum().clip(min=1e-300)
            kept = _without_side_lobes(spectra, weights[bins] / whole.max(), paths, ratios)
    paths = Paths(paths.delay_s[:, kept], paths.gain[:, kept])
    least_bins = _COMPARED_BINS if kept[1:] else 6
    kept = kept[: count_above_noise(problem, loudness, paths, fitted=False, least_bins=least_bins)]
    found = zip(places[kept], weights @ levels[:, cells[kept]], strict=True)
    return [point_row(grid, place, level) for place, level in found]


def _without_side_lobes(spectra: Spectra, scale: Real, paths: Paths, heights: Real) -> list[int]:
    """The peaks towards which power is left once the higher ones are projected out of the data.

    `scale` weights the bins, and `heights` are relative to the first peak's.
    """
    channels = len(paths.gain)
    csm = spectra.csm * scale[:, None, None]
    norms = np.vecdot(paths.gain.mT, paths.gain.mT)
    beams = phasors(spectra.frequency_hz, paths) / np.sqrt(norms)
    left = np.einsum("fmm->f", csm).real
    waiting = np.arange(len(heights))
    kept: list[int] = []
    first_level = 0.0
    while len(kept) < channels // 2:  # what is left must be enough to judge them by
        lengths = np.vecdot(beams.mT, beams.mT).real + 1e-9
        along = np.vecdot(beams.mT, (csm @ beams).mT).real / lengths
        floor = (left[:, None] - along) / (channels - len(kept) - 1)
        levels = ((along - floor) / lengths.clip(min=0.2)).sum(axis=0) / norms[waiting]
        if kept:
            own = levels > first_level * np.maximum(_OWN_SHARE * heights[waiting], _RANGE)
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
