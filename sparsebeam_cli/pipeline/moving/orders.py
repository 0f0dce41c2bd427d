"""The pieces of a result that has a map for each order of a shaft's speed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparsebeam_cli.datatypes import Band, Grid, Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.pipeline.maps import BandGroup, Piece, Recipe, Task, chunks_between, solve_task
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.spectra.bands import power_weights
from sparsebeam_cli.spectra.frames import advanced
from sparsebeam_cli.spectra.orders import OrderTracking
from sparsebeam_cli.spectra.plan import SpectrumPlan

_BINS_PER_CHUNK = 16


@dataclass(frozen=True, eq=False)
class OrderMaps:
    tracking: OrderTracking
    columns: Index
    gains: Real
    late_s: Real  # the skew of each channel
    weighting: str

    @property
    def rpm(self) -> Real:
        """Of each frame."""
        return 60 * self.tracking.speeds_hz[:, 0]

    def plan(self, plain: SpectrumPlan) -> SpectrumPlan:
        """Each map stands at its order's mean frequency, and is checked at its highest."""
        source, orders = self.tracking.source, np.array(self.tracking.orders)
        mean_hz, top_hz = self.tracking.speeds_hz[:, 0].mean(), self.tracking.speeds_hz[:, 1].max()
        if orders[-1] * top_hz >= source.sample_rate_hz / 2:
            raise InputError(
                f"At {60 * top_hz:.0f} rpm, order {orders[-1]:g} is above the Nyquist frequency of "
                f"{source.name}, {source.sample_rate_hz / 2:g} Hz; choose lower orders."
            )
        assert plain.blocks
        nearest = np.rint(orders * top_hz * plain.blocks.size / source.sample_rate_hz).astype(int)
        bins, places = np.unique(nearest.clip(1, (plain.blocks.size - 1) // 2), return_inverse=True)
        bands = [
            Band(hz, hz, hz, slice(at, at + 1), np.ones(1))
            for hz, at in zip(orders * mean_hz, places.tolist(), strict=True)
        ]
        frequency_hz = bins * source.sample_rate_hz / plain.blocks.size
        return replace(
            plain, frequency_hz=frequency_hz, bins=bins, bands=bands, weights=0 * bins + 1.0
        )

    def heard_from(self, grid: Grid, model: Propagation) -> "OrderMaps":
        travel_s = 0 if grid.plane_waves else travel_time_s(grid, model)
        return replace(self, tracking=replace(self.tracking, travel_s=travel_s))

    def pieces(
        self, recipe: Recipe, frames: Iterable[Spectra], workers: Workers
    ) -> Iterator[Piece]:
        """`frames` only set the pace."""
        model, recipe = recipe.model, replace(recipe, banded=True)
        across_s = np.linalg.norm(np.ptp(model.mics_m, axis=0)) / model.medium.sound_speed_m_s

        def tasks() -> Iterator[Task]:
            for frame, _ in enumerate(frames):
                bands = self.tracking.bands(frame, self.columns, self.gains, float(across_s))
                for at, (spectra, band) in enumerate(bands):
                    weights, count = (
                        power_weights(self.weighting, spectra.frequency_hz),
                        len(band.shares),
                    )
                    step = count if recipe.options.couples_bands else _BINS_PER_CHUNK
                    chunks = chunks_between([*range(0, count, step), count])
                    weighted = replace(band, shares=band.shares * weights)
                    group = BandGroup(slice(at, at + 1), band.bins, [weighted], chunks)
                    yield Task(recipe, group, frame, [advanced(spectra, self.late_s)], None)

        for piece in workers.map(solve_task, tasks()):
            order, rpm = self.tracking.orders[piece.maps.start], self.rpm[piece.frames.start]
            for row in piece.sources[0][0]:
                row.details.update(order=order, rpm=rpm, tone_hz=order * rpm / 60)
            yield piece


def travel_time_s(grid: Grid, model: Propagation) -> float:
    """From a typical grid point to the array."""
    ranges_m = np.linalg.norm(grid.points - model.mics_m.mean(axis=0), axis=1)
    return float(np.median(ranges_m)) / model.medium.sound_speed_m_s
