"""The stage that levels, rewires or leaves out channels before any method sees them."""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.checks.repairs import Repair, find_repairs
from sparsebeam_cli.datatypes import Spectra
from sparsebeam_cli.io.sources import StoredSpectra
from sparsebeam_cli.pipeline.measurement import Measurement


def repairs_of(measurement: Measurement) -> list[Repair]:
    """A spectra file brings those that its recording showed, unless it is now read otherwise."""
    origin, check, mics_m = measurement.origin, measurement.check, measurement.positions_m
    if mics_m is None or measurement.config.is_measured:  # whose file holds each channel's faults
        return []
    gains = measurement.calibration / np.array(origin.calibration)[measurement.columns]
    stored_m = measurement.source.metadata.positions_m
    as_written = stored_m is not None and np.array_equal(stored_m, mics_m) and (gains == 1).all()
    if origin.repairs is not None and as_written:
        brought = [Repair(**each) for each in origin.repairs]
        return _conjugated(brought) if origin.conjugate else brought
    speed_m_s = measurement.config.medium.sound_speed_m_s
    assert speed_m_s
    if len(np.unique(mics_m, axis=0)) < len(mics_m) or not np.isfinite(mics_m).all():
        return []  # the geometry's own check refuses these

    def found_in(sample: Spectra) -> list[Repair]:
        found = find_repairs(sample, check.sound, gains, measurement.channels, mics_m, speed_m_s)
        # A mere suspicion rests on one plain wave, and the config may say that there is none.
        return [each for each in found if each.done or measurement.config.has_plain_waves]

    repairs = found_in(check.sample)
    if repairs and isinstance(measurement.source, StoredSpectra):
        # A near source's wave converges under the other sign convention: no channel's fault.
        mirrored = found_in(
            replace(check.sample, snapshots=None, stored_csm=check.sample.csm.conj())
        )
        both = [repairs, _conjugated(mirrored)]
        if measurement.config.input.conjugate and not origin.conjugate:
            both.reverse()
        return min(both, key=lambda found: sum(len(each.channels) or len(mics_m) for each in found))
    return repairs


def _conjugated(repairs: list[Repair]) -> list[Repair]:
    return [replace(each, late_s=[-delay_s for delay_s in each.late_s]) for each in repairs]


def repaired(measurement: Measurement, repairs: list[Repair]) -> Measurement:
    """The config stays as it is, so that a rerun finds the same repairs and makes them once."""
    if not repairs or measurement.positions_m is None:
        return measurement
    applied, check = measurement.config.input.repair_channels, measurement.check
    index = {channel: at for at, channel in enumerate(measurement.channels.tolist())}
    factors, positions_m = np.ones(len(index)), measurement.positions_m.copy()
    late_s = np.zeros(len(index))
    for repair in (each for each in repairs if applied and each.done):
        # A background has only the channels that are left.
        for channel, factor in zip(repair.channels, repair.factors, strict=False):
            if channel in index:
                factors[index[channel]] *= factor
        for channel, delay_s in zip(repair.channels, repair.late_s, strict=False):
            if channel in index:
                late_s[index[channel]] = delay_s
        for channel, place in zip(repair.channels, repair.places, strict=False):
            if channel in index and place in index:
                positions_m[index[channel]] = measurement.positions_m[index[place]]
    findings = check.findings + [each.warning(applied) for each in repairs]
    return replace(
        measurement,
        calibration=measurement.calibration * np.where(factors == 0, 1, factors),
        positions_m=positions_m,
        late_s=late_s if late_s.any() else None,
        check=replace(check, alive=check.alive & (factors != 0), findings=findings),
    )
