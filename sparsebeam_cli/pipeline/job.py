"""A measurement with its grid and propagation: all that a method needs but the samples."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sparsebeam_cli.checks.coverage import check_coverage
from sparsebeam_cli.checks.geometry import check_aliasing, check_geometry, check_model
from sparsebeam_cli.checks.repairs import Repair
from sparsebeam_cli.config.medium import build_medium
from sparsebeam_cli.config.propagation import (
    before_the_reflectors,
    build_model,
    measured_model,
    refuse_uncovered,
)
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.datatypes import Grid, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.registry import METHODS
from sparsebeam_cli.io.hdf5.transfers import read_transfers
from sparsebeam_cli.io.provenance import software_versions
from sparsebeam_cli.io.results import Provenance
from sparsebeam_cli.io.sources import StoredSpectra
from sparsebeam_cli.limits import MAX_RESULT_BYTES, MAX_TRANSFER_ENTRIES, refuse_above
from sparsebeam_cli.physics.free_field import direct_sound
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.pipeline.choosing.choices import choose, with_choices
from sparsebeam_cli.pipeline.choosing.sample import whole_spectrum
from sparsebeam_cli.pipeline.gathering import InputRef, file_input
from sparsebeam_cli.pipeline.measurement import Measurement, open_measurement
from sparsebeam_cli.pipeline.moving.staging import Follower, staged, tracked
from sparsebeam_cli.pipeline.repairing import repaired, repairs_of

_LOG = logging.getLogger("sparsebeam")

_Layout = tuple[Grid, Propagation, list[str]]  # with the warnings about them

# The files of a batch share their array and grid, and so the steering that a model caches.
_latest_layout: list[tuple[object, _Layout]] = []
_MOST_KEPT_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Job:
    given: InputRef
    measurement: Measurement
    grid: Grid
    model: Propagation
    background: Spectra | None
    background_sha256: str
    setup_warnings: list[str]
    follower: Follower | None = None  # of a motion or of orders

    def provenance(self, config: Config, warnings: list[str]) -> Provenance:
        """`config` is the measurement's, perhaps with another method; `warnings` are the run's."""
        measurement, alive = self.measurement, self.measurement.check.alive
        package = METHODS[config.method.name].package
        return Provenance(
            config=config.model_dump(mode="json", exclude_none=True),
            input_paths=self.given.recorded_paths,
            input_sha256=self.given.sha256,
            background_sha256=self.background_sha256,
            versions=software_versions() | ({"method": package} if package else {}),
            channels=measurement.channels[alive].astype(np.int64),
            positions_m=self.model.mics_m.copy(),
            calibration=measurement.calibration[alive],
            warnings=list(dict.fromkeys([*measurement.warnings, *self.setup_warnings, *warnings])),
        )


@contextmanager
def open_job(
    given: InputRef,
    config: Config,
    jobs: int = 1,
    say: Callable[[str], None] = _LOG.info,
) -> Iterator[Job]:
    """Everything that can be refused without reading the whole input is refused here.

    `say` is told what was chosen, and what else is worth a word but no warning.
    """
    choices = choose(given, config) if config.leaves_choices else {}
    if config.spectrum.orders:
        choices.pop("spectrum", None)
    config = with_choices(config, choices)
    notes = [f"Chose the {section}: {choice.reason}." for section, choice in choices.items()]
    with open_measurement(given, config) as measurement:
        repairs = repairs_of(measurement)
        measurement, orders = tracked(repaired(measurement, repairs))
        plan, aliasing = measurement.plan, []
        if config.is_measured:
            grid, model, warnings = _measured_layout(measurement)
        else:
            measurement = _cropped(measurement, notes)
            grid, model, warnings = _layout(measurement, given.name)
            sample = measurement.check.sample
            aliasing = check_aliasing(direct_sound(model), plan.frequency_hz, plan.bands, sample)
        background, digest = None, ""
        if config.input.background:
            quiet = file_input(Path(config.input.background))
            background = _background_spectra(quiet, measurement, repairs, jobs)
            digest = quiet.sha256[0]
        warnings = warnings + aliasing
        picked = bool(config.spectrum.frequencies_hz)
        coverage = check_coverage(*whole_spectrum(measurement), plan.bands, picked)
        if coverage and not orders:
            (warnings if coverage.is_warning else notes).append(coverage.remark)
        measurement, model, follower, doubts = staged(measurement, grid, model, orders)
        for note in notes:
            say(note)
        yield Job(given, measurement, grid, model, background, digest, warnings + doubts, follower)


def _layout(measurement: Measurement, name: str) -> _Layout:
    config, positions_m = measurement.config, measurement.positions_m
    alive, frequency_hz = measurement.check.alive, measurement.plan.frequency_hz
    if positions_m is None:
        raise InputError(
            f"{name} does not say where its microphones are; "
            "give a geometry file with --array, or as array.positions."
        )
    assert config.grid is not None
    _refuse_large_maps(measurement, config.grid.size)
    arrays = (positions_m, alive, frequency_hz)
    key = (config.grid, config.array, config.medium, *(each.tobytes() for each in arrays))
    for known, layout in _latest_layout:
        if known == key:
            return layout
    medium = build_medium(config.medium, positions_m)
    warnings = check_geometry(positions_m, medium, frequency_hz)
    grid = config.grid.build(positions_m)
    model = build_model(config.grid, grid, config.array, medium, positions_m, alive)
    layout = grid, model, warnings + check_model(grid, direct_sound(model), frequency_hz)
    if len(positions_m) * grid.size <= _MOST_KEPT_ENTRIES:
        _latest_layout[:] = [(key, layout)]
    return layout


def _measured_layout(measurement: Measurement) -> _Layout:
    config, choice, alive = measurement.config, measurement.choice, measurement.check.alive
    assert config.grid and config.grid.file
    stored = read_transfers(Path(config.grid.file))
    entries = stored.transfer[0].size
    refuse_above(MAX_TRANSFER_ENTRIES, entries, "channels times grid points", "store fewer places")
    _refuse_large_maps(measurement, stored.transfer.shape[2])
    rows = choice.by_channel(range(stored.transfer.shape[1]), -1, "file of transfer functions")
    positions_m = None if measurement.positions_m is None else measurement.positions_m[alive]
    medium = build_medium(config.medium, np.zeros((1, 3)))
    source, blocks = measurement.source, measurement.plan.blocks
    if isinstance(source, StoredSpectra):
        width_hz = source.bin_width_hz or 0.0
    else:
        width_hz = source.sample_rate_hz / blocks.size if blocks else 0.0
    live = np.array(rows)[choice.used][alive]
    grid, model = measured_model(stored, live, positions_m, config.array, medium, width_hz / 3**0.5)
    keys = "spectrum.range_hz and spectrum.block_size"
    refuse_uncovered(model, measurement.plan.frequency_hz, config.grid.file, keys)
    return grid, model, []


def _refuse_large_maps(measurement: Measurement, n_points: int) -> None:
    n_maps = len(measurement.plan.time_s) * len(measurement.plan.bands)
    fix = "choose fewer frequencies, wider bands, longer frames or a smaller grid"
    refuse_above(MAX_RESULT_BYTES, 8 * n_maps * n_points, "bytes of maps", fix)


def _cropped(measurement: Measurement, notes: list[str]) -> Measurement:
    config, positions_m = measurement.config, measurement.positions_m
    if config.grid is None or positions_m is None:
        return measurement
    grid = before_the_reflectors(config.grid, build_medium(config.medium, positions_m), positions_m)
    if grid == config.grid:
        return measurement
    notes.append("The grid ends at the reflector, since no source is heard from behind it.")
    return replace(measurement, config=config.model_copy(update={"grid": grid}))


def _same_bins(measurement: Measurement) -> dict[str, Any]:
    """The keys that pin what was chosen to suit the recording's length."""
    plan, asked = measurement.plan, measurement.config.spectrum
    if plan.blocks is None or asked.block_size:
        return {}
    keys: dict[str, Any] = {"block_size": plan.blocks.size}
    if asked.bands not in (None, "total") and not (asked.range_hz or asked.frequencies_hz):
        keys["range_hz"] = [plan.bands[0].centre_hz, plan.bands[-1].centre_hz]
    return keys


def _background_spectra(
    given: InputRef, measurement: Measurement, repairs: list[Repair], jobs: int
) -> Spectra:
    live = set(measurement.channels[measurement.check.alive].tolist())
    config = measurement.config.with_keys(
        input={
            "start_s": 0.0,
            "duration_s": None,
            "dead_channels": "keep",
            "exclude_channels": sorted(set(range(measurement.origin.n_channels)) - live),
        },
        spectrum={"frame_s": None, **_same_bins(measurement)},
    )
    with open_measurement(given, config) as background:
        bins_hz, wanted_hz = background.plan.frequency_hz, measurement.plan.frequency_hz
        same_bins = bins_hz.shape == wanted_hz.shape and np.allclose(bins_hz, wanted_hz)
        if not same_bins or set(background.channels.tolist()) != live:
            raise InputError(
                f"The background {given.name} has other channels or bins than the input; "
                "record it with the same array and sample rate."
            )
        return next(repaired(background, repairs).frames(jobs))
