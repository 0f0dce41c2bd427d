"""An open input with its channels, calibration and frequencies settled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparsebeam_cli.checks.channels import ChannelCheck, check_channels
from sparsebeam_cli.config.medium import resolved_medium
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.config.sections import Calibrator, Input
from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.hdf5.spectra_origin import SpectraOrigin, read_origin
from sparsebeam_cli.io.inputs import Recording, StoredSpectra, open_input
from sparsebeam_cli.physics.medium import FLUIDS
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.spectra.calibrator import calibrator_factors
from sparsebeam_cli.spectra.frames import stream_spectra
from sparsebeam_cli.spectra.plan import SpectrumPlan, plan_spectra


@dataclass(frozen=True, eq=False)
class Measurement:
    """Per-channel arrays cover the channels that are not excluded, dead ones included."""

    config: Config  # with what the input supplies filled in
    source: Recording | StoredSpectra
    origin: SpectraOrigin  # what has been done to the input before
    plan: SpectrumPlan
    columns: Index  # in the input
    calibration: Real
    positions_m: Real | None
    unit: str
    check: ChannelCheck

    @property
    def channels(self) -> Index:
        """`columns`, as they were numbered in the recording."""
        return np.array(self.origin.channels)[self.columns]

    @property
    def warnings(self) -> list[str]:
        """Complete once the frames have been read."""
        return [*self.source.metadata.warnings, *self.origin.warnings, *self.check.warnings()]

    def frames(
        self,
        workers: int = 1,
        progress: Callable[[float], None] = lambda share: None,
        phases: bool = False,
    ) -> Iterator[Spectra]:
        """The spectra of the live channels."""
        gains = self.calibration / np.array(self.origin.calibration)[self.columns]
        return stream_spectra(
            self.source,
            self.plan,
            channels=self.columns[self.check.alive],
            gains=gains[self.check.alive],
            conjugate=self.config.input.conjugate and not self.origin.conjugate,
            phases=phases,
            workers=workers,
            progress=progress,
            watch=self.check.watch,
        )


@contextmanager
def open_measurement(given: InputRef, config: Config) -> Iterator[Measurement]:
    # Once glibc has freed a block this large it keeps smaller ones for reuse. Otherwise it returns
    # each temporary array to the system, and fetching it again takes as long as an FFT.
    np.empty(31 * 2**20, np.uint8)
    settings, positions = config.input, config.array.positions
    origin = read_origin(given.paths[0]) if len(given.paths) == 1 else None
    with open_input(
        given.paths if given.samples is None else given.samples,
        name=given.name,
        n_channels_hint=len(positions) if positions else None,
        **_layout_keys(settings, origin),
    ) as source:
        stored, count = source.metadata, source.n_channels
        origin = origin or SpectraOrigin(
            n_channels=count,
            channels=list(range(count)),
            calibration=[1.0] * count,
            conjugate=False,
            start_s=settings.start_s,
            duration_s=settings.duration_s,
            sound_speed_m_s=stored.sound_speed_m_s,
            mach=list(stored.mach) if stored.mach else None,
            warnings=[],
        )
        columns = _columns_in_use(settings.exclude_channels, origin, source.name)
        positions_m = stored.positions_m
        if positions:
            positions_m = _by_column(np.array(positions, float), origin, "geometry", source.name)
        factors = _calibration_factors(config, origin.n_channels)
        calibration = np.array(origin.calibration)
        if factors is not None:
            calibration = _by_column(np.array(factors), origin, "calibration", source.name)
        if not (calibration[columns] != 0).all():
            raise InputError(
                "The calibration holds a factor of 0; name that channel in input.exclude_channels."
            )
        plan = plan_spectra(source, **config.spectrum.model_dump())
        gains = (calibration / origin.calibration)[columns]
        check = check_channels(source, plan, columns, gains, settings.dead_channels == "keep")
        medium = resolved_medium(config.medium, origin.sound_speed_m_s, origin.mach)
        yield Measurement(
            config.with_keys(input={"calibration": factors}, medium=dict(medium)),
            source,
            origin,
            plan,
            columns,
            calibration[columns],
            None if positions_m is None else positions_m[columns],
            stored.unit if factors is None else "Pa",
            check,
        )


def _layout_keys(settings: Input, origin: SpectraOrigin | None) -> dict[str, Any]:
    keys = {"dataset", "channel_axis", "sample_rate_hz", "start_s", "duration_s"}
    if origin is None:
        return settings.model_dump(include=keys)
    if (settings.start_s, settings.duration_s) not in (
        (0, None),
        (origin.start_s, origin.duration_s),
    ):
        raise InputError(
            "These spectra come from another stretch of time than input.start_s and "
            "input.duration_s ask for; leave those out, or give the recording."
        )
    return {}


def _columns_in_use(excluded: list[int], origin: SpectraOrigin, name: str) -> Index:
    if max(excluded, default=0) >= origin.n_channels:
        raise InputError(
            f"input.exclude_channels names channel {max(excluded)}, but {name} has "
            f"{origin.n_channels} channels; count them from 0."
        )
    columns = np.flatnonzero(~np.isin(origin.channels, excluded))
    if len(columns) < 2:
        raise InputError(
            f"Only {len(columns)} channel of {name} is in use, and locating takes at least 2; "
            "give all of the array's channels, in one file or as one mono file each."
        )
    return columns


def _by_column(values: Real, origin: SpectraOrigin, what: str, name: str) -> Real:
    if len(values) == origin.n_channels:
        return values[origin.channels]
    if len(values) == len(origin.channels):
        return values
    raise InputError(
        f"{name} has {origin.n_channels} channels, but the {what} has {len(values)}; give one "
        "entry for each channel, and name unused channels in input.exclude_channels."
    )


def _calibration_factors(config: Config, n_channels: int) -> list[float] | None:
    given = config.input.calibration
    if isinstance(given, Calibrator):
        paths = [Path(name) for name in given.recording]
        return calibrator_factors(
            paths,
            given.level_db,
            given.frequency_hz,
            n_channels,
            excluded=config.input.exclude_channels,
            reference_pressure_pa=FLUIDS[config.medium.fluid].reference_pressure_pa,
        ).tolist()
    if isinstance(given, float):
        given = [given]
    assert not isinstance(given, str), "the loader has read the file"
    return given * n_channels if given is not None and len(given) == 1 else given
