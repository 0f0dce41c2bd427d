"""A result's source table, scored against the truth that `simulate` wrote."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sparsebeam_cli.datatypes import Band, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.results import Result
from sparsebeam_cli.io.truth import TrueSource, Truth
from sparsebeam_cli.physics import grids
from sparsebeam_cli.physics.array_shape import array_shape
from sparsebeam_cli.pipeline.job import Job
from sparsebeam_cli.sources.scoring import Score, Target, match_radius, pooled, score


class Referee:
    """Scores by position, or by direction if the grid or any true source has no range."""

    def __init__(self, truth: Truth, job: Job) -> None:
        self._truth, self._job = truth, job
        self.by_direction = job.grid.plane_waves or not all(
            "x_m" in source.coordinates for source in truth.sources
        )
        self._points = [self._comparable(source.coordinates) for source in truth.sources]
        plan = job.measurement.plan
        self._bins = np.zeros(len(plan.frequency_hz), int)  # where the truth holds each
        if truth.frequency_hz is not None:
            self._bins = np.searchsorted(truth.frequency_hz, plan.frequency_hz * (1 - 1e-9))
            held_hz = np.append(truth.frequency_hz, np.inf)[self._bins]
            matches = plan.blocks is None and np.allclose(held_hz, plan.frequency_hz)
        else:
            matches = plan.blocks is not None
        if not matches:
            raise InputError(
                f"The truth was not written for {job.given.name}; give the file that "
                "`sparsebeam simulate` wrote with it."
            )

    def score(self, result: Result) -> Score:
        """Pooled over the result's maps. Position errors are in metres or degrees."""
        grid, model = self._job.grid, self._job.model
        cells = self._comparable(grid.coordinates)
        steps = np.linalg.norm(np.subtract(*cells[grid.edges.T]), axis=1)
        step = float(np.median(steps)) if len(steps) else 0.0
        range_m = (
            1.0 if self.by_direction else np.linalg.norm(cells - model.reference_m, axis=1).mean()
        )
        aperture_m = array_shape(model.mics_m).aperture_m
        has_levels = METHODS[result.method].kind != "pseudo"
        scores = []
        for time_s in result.time_s:
            of_frame = result.sources[result.sources["time_s"] == time_s]
            for band in self._job.measurement.plan.bands:
                rows = of_frame[of_frame["frequency_hz"] == band.centre_hz]
                points = self._comparable({name: rows[name] for name in grid.coordinates})
                wavelength_m = model.medium.sound_speed_m_s / band.centre_hz
                radius = match_radius(wavelength_m, aperture_m, range_m, step)
                targets = list(self._targets(time_s, band))
                scores.append(score(targets, points, rows["power"] if has_levels else None, radius))
        total = pooled(scores)
        if not self.by_direction:
            return total
        angles_deg = np.degrees(2 * np.arcsin(np.minimum(total.position_errors, 2) / 2))
        return total._replace(position_errors=angles_deg.tolist())

    def _targets(self, time_s: float, band: Band) -> Iterator[Target]:
        truth, job = self._truth, self._job
        weights = band.shares * job.measurement.plan.weights[band.bins]
        per_stored_unit = job.measurement.calibration.mean() / truth.full_scale_pa
        for source, points in zip(truth.sources, self._points, strict=True):
            heard = (
                weights * self._share_in_bins(source, band) * self._share_in_frame(source, time_s)
            )
            shares = heard @ np.array(source.point_power)[self._bins[band.bins]]
            power = heard @ np.array(source.power)[self._bins[band.bins]]
            if power > 0:
                power *= per_stored_unit**2 * self._nearness(source) ** 2
                yield Target(points, shares, power)

    def _share_in_bins(self, source: TrueSource, band: Band) -> Real | float:
        plan = self._job.measurement.plan
        if source.band_hz is None:
            return 1.0
        width_hz = plan.frequency_hz[0] / plan.bins[0]
        return _covered(source.band_hz, plan.frequency_hz[band.bins], width_hz)

    def _share_in_frame(self, source: TrueSource, time_s: float) -> Real | float:
        """The frame's mean square, over that of the whole recording."""
        plan, duration_s = self._job.measurement.plan, self._truth.duration_s
        if source.active_s is None or plan.blocks is None or duration_s is None:
            return 1.0
        rate_hz = plan.frequency_hz[0] / plan.bins[0] * plan.blocks.size
        frame_s = plan.blocks.frame_samples / rate_hz
        return _covered(source.active_s, np.array(time_s), frame_s) * duration_s / frame_s

    def _nearness(self, source: TrueSource) -> float:
        """The source's pressure at the run's reference, over that at the scene's."""
        if "x_m" not in source.coordinates:
            return 1.0
        centre_m = np.array([np.mean(source.coordinates[name]) for name in ("x_m", "y_m", "z_m")])
        scene_m = np.linalg.norm(centre_m - self._truth.reference_m)
        return float(scene_m / np.linalg.norm(centre_m - self._job.model.reference_m))

    def _comparable(self, coordinates: Mapping[str, Any]) -> Real:
        """Positions, or unit vectors as the grid can see them."""
        grid, model = self._job.grid, self._job.model
        values = {name: np.asarray(each, float) for name, each in coordinates.items()}
        if "x_m" in values:
            points = replace(grid, kind="positions", array_frame=None).points_at(values)
            if not self.by_direction:
                return points
            points = points - model.reference_m
            points /= np.linalg.norm(points, axis=1, keepdims=True)
        elif "angle_deg" in values:
            points = grids.broadside(0.0, model.mics_m).points_at(values)
        else:
            points = grids.directions(0.0).points_at(values)
        if grid.array_frame is None:
            return points
        angle_deg = np.degrees(np.arcsin((points @ grid.array_frame[0]).clip(-1, 1)))
        return grid.points_at({"angle_deg": angle_deg})


def _covered(interval: list[float], centres: Real, width: float) -> Real:
    """The share of `interval`, which may be a single value, in each cell of the given width."""
    low, high = interval
    if high == low:
        return (np.abs(centres - low) <= width / 2).astype(float)
    overlap = np.minimum(high, centres + width / 2) - np.maximum(low, centres - width / 2)
    return overlap.clip(min=0) / (high - low)
