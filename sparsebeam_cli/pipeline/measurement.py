"""An open input with its channels, calibration and frequencies settled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import attrgetter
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
from sparsebeam_cli.io.sources import OpenQuestion
from sparsebeam_cli.io.units import PASCALS
from sparsebeam_cli.physics.medium import FLUIDS
from sparsebeam_cli.pipeline.channel_choice import ChannelChoice, choose_channels
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.spectra.calibrator import calibrator_factors
from sparsebeam_cli.spectra.coherent import aligned, coherent_part
from sparsebeam_cli.spectra.frames import advanced, stream_spectra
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
    choice: ChannelChoice
    late_s: Real | None = None  # the skews that are undone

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
        onsets: bool = False,
    ) -> Iterator[Spectra]:
        """The spectra of the live channels; with a reference, the part coherent with it."""
        gains = self.calibration / np.array(self.origin.calibration)[self.columns]
        source, alive = self.source, self.check.alive
        columns, gains = self.columns[alive], gains[alive]
        reference, lag_s = self.config.input.reference_channel, 0.0
        if reference is not None:
            if not isinstance(source, Recording) or source.wait_for:
                raise InputError(
                    f"input.reference_channel needs a recording, and {source.name} is none; "
                    "give the file of samples."
                )
            source, lag_s = aligned(source, self.plan, columns, reference)
            columns, gains = np.r_[columns, reference], np.r_[gains, 1]
            phases = onsets = False
        frames = stream_spectra(
            source,
            self.plan,
            channels=columns,
            gains=gains,
            conjugate=self.config.input.conjugate and not self.origin.conjugate,
            phases=phases,
            onsets=onsets,
            workers=workers,
            progress=progress,
            watch=self.check.watch,
        )
        if reference is not None:
            frames = (coherent_part(each, lag_s) for each in frames)
        return map(self.in_step, frames)

    def in_step(self, spectra: Spectra) -> Spectra:
        """Of the live channels, conjugated as the config asks, and now without their skews."""
        if self.late_s is None:
            return spectra
        sign = -1 if self.config.input.conjugate and not self.origin.conjugate else 1
        return advanced(spectra, sign * self.late_s[self.check.alive])


@contextmanager
def open_measurement(given: InputRef, config: Config) -> Iterator[Measurement]:
    # Once glibc has freed a block this large it keeps smaller ones for reuse. Otherwise it returns
    # each temporary array to the system, and fetching it again takes as long as an FFT.
    np.empty(31 * 2**20, np.uint8)
    settings, positions = config.input, config.array.positions
    origin = read_origin(given.paths[0]) if len(given.paths) == 1 else None
    with open_input(
        given.stream or (given.paths if given.samples is None else given.samples),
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
            flow_questions=[each for each in stored.questions if "medium.mach" in each.keys],
        )
        _refuse_open_questions([*stored.questions, *origin.flow_questions], config)
        choice = choose_channels(settings, origin, stored.channel_units, source.name)
        columns, listed = choice.columns, settings.channels
        positions_m = None if stored.positions_m is None else stored.positions_m[columns]
        if positions:
            rows = choice.geometry_channels(len(positions))
            positions_m = np.array([positions[rows.index(each)] for each in choice.used], float)
            if len(rows) < origin.n_channels:
                listed = rows  # so that the rows keep their channels when more are excluded
        units = [stored.channel_units[at] for at in columns if stored.channel_units] or [
            stored.unit
        ]
        factors = _calibration_factors(config, choice) or _factors_of_units(units, choice)
        calibration = np.array(origin.calibration)
        if factors is not None:
            calibration = np.array(factors)[origin.channels]
        if not (calibration[columns] != 0).all():
            raise InputError(
                "The calibration holds a factor of 0; name that channel in input.exclude_channels."
            )
        plan = plan_spectra(source, **config.spectrum.model_dump())
        gains = (calibration / origin.calibration)[columns]
        check = check_channels(source, plan, columns, gains, settings.dead_channels == "keep")
        medium = resolved_medium(config.medium, origin.sound_speed_m_s, origin.mach)
        yield Measurement(
            config.with_keys(
                input={"calibration": factors, "channels": listed}, medium=dict(medium)
            ),
            source,
            replace(origin, warnings=origin.warnings + choice.warnings),
            plan,
            columns,
            calibration[columns],
            positions_m,
            units[0] if factors is None else "Pa",
            check,
            choice,
        )


def _layout_keys(settings: Input, origin: SpectraOrigin | None) -> dict[str, Any]:
    keys = {"dataset", "raw", "channel_axis", "sample_rate_hz", "start_s", "duration_s"}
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


def _refuse_open_questions(questions: list[OpenQuestion], config: Config) -> None:
    for keys, message in questions:
        if all(attrgetter(key)(config) is None for key in keys):
            raise InputError(message)


def _calibration_factors(config: Config, choice: ChannelChoice) -> list[float] | None:
    """One for each channel of the recording."""
    given = config.input.calibration
    if isinstance(given, Calibrator):
        names = list(given.recording)
        if len(names) > 1:
            names = choice.by_channel(names, "", "list of calibrator recordings")
        return calibrator_factors(
            list(map(Path, names)),
            given.level_db,
            given.frequency_hz,
            choice.n_channels,
            excluded=choice.unused,
            reference_pressure_pa=FLUIDS[config.medium.fluid].reference_pressure_pa,
        ).tolist()
    if given is None:
        return None
    assert not isinstance(given, str), "the loader has read the file"
    factors = [given] if isinstance(given, float) else given
    if len(factors) == 1:
        return factors * choice.n_channels
    return choice.by_channel(factors, 1.0, "calibration")


def _factors_of_units(units: list[str], choice: ChannelChoice) -> list[float] | None:
    """For pressures that are not in Pa. `units` is one for all, or those of the used channels."""
    if set(units) <= PASCALS.keys() and set(units) != {"Pa"}:
        by_channel = dict(zip(choice.used, units, strict=False))
        return [PASCALS[by_channel.get(at, units[0])] for at in range(choice.n_channels)]
    if len(set(units)) > 1:
        listed = ", ".join(sorted(set(units)))
        raise InputError(
            f"The channels of {choice.name} are in different units ({listed}); "
            "list the microphones' in input.channels, or give each a factor in input.calibration."
        )
    return None
