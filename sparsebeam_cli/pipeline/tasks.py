"""Cut a run into tasks. The cuts depend on the problem alone, never on the number of workers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count, islice

from sparsebeam_cli.datatypes import Spectra
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.pipeline.maps import (
    BandGroup,
    Piece,
    Recipe,
    Task,
    chunks_between,
    solve_task,
)
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.spectra.plan import SpectrumPlan

_ENTRIES_PER_CHUNK = 1_000_000  # of the transfer matrices: 16 MB
_MOST_BINS_PER_CHUNK = 128
_FEWEST_CHUNKS = 8  # of a single frame, so that a few slow bins still fill the cores
_MOST_FRAMES_PER_TASK = 8
_MOST_FITS_PER_TASK = 32  # under a second, as the first task runs before the workers start
_SPECTRA_BYTES_PER_TASK = 16 * 2**20
_MOST_BRIEF_MAPS = 32
_BRIEF_PRODUCTS = (1e8, 4e9)  # fewer are not worth a thread


def solve(
    recipe: Recipe,
    plan: SpectrumPlan,
    frames: Iterable[Spectra],
    background: Spectra | None,
    workers: Workers,
    is_live: bool = False,
) -> Iterator[Piece]:
    """The pieces of the result, by runs of frames and within a run by rising frequency.

    If it `is_live`, no frame is asked for before the one before it is solved.
    """
    groups = _band_groups(recipe, plan)
    n_bins, n_mics = len(plan.frequency_hz), len(recipe.model.mics_m)
    affordable = _SPECTRA_BYTES_PER_TASK // (16 * n_bins * n_mics**2)
    if METHODS[recipe.options.name].kind == "sparse":
        affordable = min(affordable, _MOST_FITS_PER_TASK // len(plan.bands))
    frames_per_task = min(max(affordable, 1), _MOST_FRAMES_PER_TASK)

    def tasks_of(first: int, run: list[Spectra]) -> Iterator[Task]:
        for group in groups:
            spectra = [frame.select(group.bins) for frame in run]
            yield Task(recipe, group, first, spectra, background and background.select(group.bins))

    def tasks() -> Iterator[Task]:
        remaining = iter(frames)
        for first in count(0, frames_per_task):
            run = list(islice(remaining, frames_per_task))
            if not run:
                return
            yield from tasks_of(first, run)

    if is_live:
        by_frame = (tasks_of(index, [frame]) for index, frame in enumerate(frames))
        return (piece for own in by_frame for piece in workers.map(solve_task, own))
    mapper = workers.map_briefly if _is_brief(recipe, plan) else workers.map
    # Where one wide band is most of the work, its chunks go to the workers instead.
    widest = max(len(group.chunks) for group in groups)
    in_all = sum(len(group.chunks) for group in groups)
    if len(plan.time_s) <= frames_per_task and widest > max(1, in_all / (2 * workers.jobs)):
        return (solve_task(task, mapper) for task in tasks())
    return mapper(solve_task, tasks())


def _is_brief(recipe: Recipe, plan: SpectrumPlan) -> bool:
    """Whether a run is a few maps of a beamformer, some tenths of a second in all."""
    n_frames, n_mics = len(plan.time_s), len(recipe.model.mics_m)
    products = n_frames * len(plan.frequency_hz) * n_mics**2 * recipe.grid.size
    method = METHODS[recipe.options.name]
    return (
        not (method.kind == "sparse" or method.amplitudes)
        and n_frames * len(plan.bands) <= _MOST_BRIEF_MAPS
        and _BRIEF_PRODUCTS[0] < products < _BRIEF_PRODUCTS[1]
    )


def _band_groups(recipe: Recipe, plan: SpectrumPlan) -> list[BandGroup]:
    n_bins = len(plan.frequency_hz)
    coupled = recipe.options.couples_bands if recipe.banded else recipe.options.couples_bins
    size = _ENTRIES_PER_CHUNK // (len(recipe.model.mics_m) * recipe.grid.size)
    size = min(size, _MOST_BINS_PER_CHUNK)
    if not plan.framed:
        size = min(size, n_bins // _FEWEST_CHUNKS)
    size = n_bins if coupled else max(size, 1)

    def cut(total: int, opens_the_run: bool) -> list[slice]:
        # The first chunk is solved before the workers start, so it is one bin only.
        first = int(opens_the_run and not coupled and not plan.framed)
        return chunks_between([0, *range(first, total, size), total])

    n_maps = len(plan.bands)
    groups = []
    for maps in chunks_between(range(n_maps + 1)) if recipe.banded else cut(n_maps, True):
        bands = plan.bands[maps]
        start, stop = bands[0].bins.start, bands[-1].bins.stop
        counted_from_start = [
            replace(
                band,
                bins=slice(band.bins.start - start, band.bins.stop - start),
                shares=band.shares * plan.weights[band.bins],
            )
            for band in bands
        ]
        chunks = cut(stop - start, opens_the_run=maps.start == 0)
        groups.append(BandGroup(maps, slice(start, stop), counted_from_start, chunks))
    return groups
