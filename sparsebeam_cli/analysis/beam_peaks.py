"""The rows of a blurred map or a pseudo-spectrum: its own peaks, without side lobes."""

from collections.abc import Sequence

import numpy as np

from sparsebeam_cli.analysis.clusters import peaks
from sparsebeam_cli.analysis.detection import count_above_noise, loudest_bins
from sparsebeam_cli.analysis.offgrid import paths_from, points_of, summits
from sparsebeam_cli.analysis.rows import point_row
from sparsebeam_cli.datatypes import Estimate, FilterField, Index, Real, Source
from sparsebeam_cli.physics.propagation import Paths, phasors
from sparsebeam_cli.problem import Problem

_RANGE = 10 ** (-25 / 10)
_MOST_PEAKS = 32
_COMPARED_BINS = 24
_OWN_SHARE = 0.4  # of a peak's height that must be left when the higher peaks are taken away


def beam_sources(
    problem: Problem, estimates: Sequence[Estimate], weights: Real, power: Real, pseudo: bool
) -> list[Source]:
    grid = problem.grid
    cells = peaks(grid, power, 0 if pseudo else _RANGE * power.max(), _MOST_PEAKS)
    if not len(cells):  # a flat map all round
        return []
    places = summits(grid, np.broadcast_to(power, (len(cells), grid.size)), cells)
    paths = paths_from(problem.model, points_of(grid, places))
    loudness = weights * problem.spectra.channel_power.sum(axis=1)
    kept = [0]
    if len(cells) > 1:
        heights = np.zeros(len(cells)) if pseudo else power[cells] / power[cells[0]]
        kept = _without_side_lobes(problem, loudness, paths, heights, pseudo)
    paths = Paths(paths.delay_s[:, kept], paths.gain[:, kept])
    kept = kept[: count_above_noise(problem, loudness, paths, _COMPARED_BINS if kept[1:] else 6)]
    if not kept:
        return []
    levels = power[cells[kept]] if pseudo else _levels(problem, estimates, weights, cells[kept])
    return [
        point_row(grid, place, level) for place, level in zip(places[kept], levels, strict=True)
    ]


def _without_side_lobes(
    problem: Problem, loudness: Real, paths: Paths, heights: Real, pseudo: bool
) -> list[int]:
    """The peaks towards which power is left once the higher ones are projected out of the data."""
    bins = loudest_bins(loudness, _COMPARED_BINS)
    spectra = problem.spectra.select(bins)
    channels = len(paths.gain)
    # A pseudo-spectrum gives every bin the same say.
    scale = (1 if pseudo else loudness[bins] / loudness.max()) / spectra.channel_power.sum(axis=1)
    csm = spectra.csm * scale[:, None, None]
    norms = np.vecdot(paths.gain, paths.gain, axis=0)
    beams = phasors(spectra.frequency_hz, paths) / np.sqrt(norms)
    left = np.einsum("fmm->f", csm).real
    waiting = np.arange(len(heights))
    kept: list[int] = []
    first_level = 0.0
    while len(kept) < channels - 1:
        lengths = np.vecdot(beams, beams, axis=1).real + 1e-9
        along = np.vecdot(beams, csm @ beams, axis=1).real / lengths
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


def _levels(problem: Problem, estimates: Sequence[Estimate], weights: Real, cells: Index) -> Real:
    """A peak's height over the height that the method gives to a unit source there."""
    heights = np.array([estimate.power[cells] for estimate in estimates])
    for row, estimate, frequency_hz in zip(
        heights, estimates, problem.spectra.frequency_hz, strict=True
    ):
        field = estimate.field
        if isinstance(field, FilterField) and field.mixer is not None:
            transfer = problem.model.transfer(frequency_hz, cells)
            response = abs(field.gains[cells] * np.vecdot(transfer, field.mixer @ transfer, axis=0))
            np.divide(row, response**2, out=row, where=response > 0)
    return weights @ heights
