"""The keys that a config without a whole grid leaves open, and a line on each choice."""

from typing import Any, NamedTuple

import numpy as np

from sparsebeam_cli.checks.geometry import check_geometry
from sparsebeam_cli.config.grid import GridSection
from sparsebeam_cli.config.medium import build_medium
from sparsebeam_cli.config.propagation import with_effects
from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.config.sections import Spectrum
from sparsebeam_cli.datatypes import Index, Spectra
from sparsebeam_cli.estimators.registry import DEFAULT_METHOD
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.physics.array_shape import ArrayShape, array_shape
from sparsebeam_cli.physics.free_field import FreeField
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.pipeline.choosing import grids, sound
from sparsebeam_cli.pipeline.choosing.probe import find_sightings
from sparsebeam_cli.pipeline.choosing.sample import sampled_spectra
from sparsebeam_cli.pipeline.gathering import InputRef
from sparsebeam_cli.pipeline.measurement import Measurement, open_measurement
from sparsebeam_cli.pipeline.repairing import repaired, repairs_of
from sparsebeam_cli.spectra.plan import plan_spectra

_PROBED_BINS = 24


class Choice(NamedTuple):
    keys: dict[str, Any]  # only those that the user has not set
    reason: str  # a sentence's end: what they come to, and why


Choices = dict[str, Choice]  # by the config's section


def choose(given: InputRef, config: Config) -> Choices:
    """Empty if the microphones' positions are unknown."""
    asked = config.spectrum
    # Any recording holds this block, and a spectra file offers all its bins.
    with open_measurement(
        given, config.model_copy(update={"spectrum": Spectrum(block_size=4)})
    ) as opened:
        if opened.positions_m is None:
            return {}
        measurement = repaired(opened, repairs_of(opened))
        model = _model(measurement)
        shape = array_shape(model.mics_m)
        spectra, probed, keys = _spectrum(measurement, asked, shape, model.medium.sound_speed_m_s)
        plan = plan_spectra(measurement.source, **(asked.model_dump() | keys))
    lower_hz, upper_hz = plan.frequency_hz[[0, -1]]
    maps = "one map" if len(plan.bands) == 1 else f"{len(plan.bands)} maps"
    reason = f"{maps} from {lower_hz:.0f} to {upper_hz:.0f} Hz"
    reason += ", where the sound is that the array can use" * ("range_hz" in keys)
    reason += f", in blocks of {plan.blocks.size} samples" if plan.blocks else ""
    choices = {
        "spectrum": Choice(keys, reason),
        "grid": _grid(spectra.select(probed), model, shape, upper_hz, _asked_grid(config)),
    }
    if "method" not in config.model_fields_set:
        choices["method"] = Choice({"name": DEFAULT_METHOD}, "ibf, which fits point sources")
        if plan.n_snapshots == 1 and len(plan.frequency_hz) > len(plan.bands):
            reason = "bbf, which lets the bins make up for a single snapshot"
            choices["method"] = Choice({"name": "bbf"}, reason)
    return {section: choice for section, choice in choices.items() if choice.keys}


def with_choices(config: Config, choices: Choices) -> Config:
    own = config.model_dump(include=set(choices), exclude_unset=True, exclude_none=True)
    chosen = Config.model_validate(
        {section: own.get(section, {}) | choice.keys for section, choice in choices.items()}
    )
    return config.model_copy(update={section: getattr(chosen, section) for section in choices})


def _asked_grid(config: Config) -> GridSection:
    """Holography and regions tell the grid's kind, too."""
    keys = {key for each in config.regions.values() for key in each.model_dump(exclude_none=True)}
    kind = "positions" if config.holography or keys else None
    kind = "directions" if keys & {"azimuth_deg", "elevation_deg"} else kind
    kind = "broadside" if "angle_deg" in keys else kind
    return config.grid or GridSection.model_validate({"kind": kind})


def _model(measurement: Measurement) -> Propagation:
    assert measurement.positions_m is not None
    medium = build_medium(measurement.config.medium, measurement.positions_m)
    check_geometry(measurement.positions_m, medium)
    mics_m = measurement.positions_m[measurement.check.alive]
    model = FreeField(mics_m, mics_m.mean(axis=0), np.zeros((0, 3)), False, medium)
    return with_effects(model, _asked_grid(measurement.config).dipole_axis)


def _spectrum(
    measurement: Measurement, asked: Spectrum, shape: ArrayShape, speed_m_s: float
) -> tuple[Spectra, Index, dict[str, Any]]:
    """A sample of the input, the bins of it that show the sources best, and the keys."""
    source, usable_hz = measurement.source, sound.usable_hz(shape, speed_m_s)
    asked_hz = asked.frequencies_hz or asked.range_hz

    def block_size(lowest_hz: float) -> int:
        if not isinstance(source, Recording):
            return 0
        return sound.block_size(source, asked, shape.aperture_m / speed_m_s, lowest_hz)

    size = block_size(min(asked_hz or [0]) or np.inf)
    spectra = sampled_spectra(measurement, size)
    shared = sound.shared_power(spectra)
    if asked_hz:
        sized = asked.model_copy(update={"block_size": size or None})
        plan = plan_spectra(source, **sized.model_dump())
        bins: Index = np.flatnonzero(np.isin(spectra.frequency_hz, plan.frequency_hz))
    else:
        bins = sound.sounding_bins(spectra, shared, usable_hz)
        if (finer := block_size(sound.finest_hz(spectra, shared, bins))) > size:
            coarse, spectra = spectra.select(bins), sampled_spectra(measurement, size := finer)
            shared = sound.shared_power(spectra)
            if not shared.any():  # the longer blocks are too few to tell sound from noise
                shared = sound.power_within(spectra, coarse)
            bins = sound.sounding_bins(spectra, shared, usable_hz)
    keys = {"block_size": size} if size and not asked.block_size else {}
    keys |= sound.spectrum_keys(asked, spectra, bins)
    return spectra, sound.telling_bins(spectra, shared, bins, _PROBED_BINS), keys


def _grid(
    spectra: Spectra, model: Propagation, shape: ArrayShape, highest_hz: float, asked: GridSection
) -> Choice:
    mics_m, medium = model.mics_m, model.medium
    front = grids.front_of(shape, mics_m, medium, asked)
    sightings = find_sightings(spectra, model, shape, front)
    step_rad = grids.step_rad(shape, mics_m, medium.sound_speed_m_s / highest_hz)
    own = asked.model_dump(exclude_none=True)
    is_near = grids.is_near(sightings[0], shape, len(mics_m))
    kind: str = "broadside" if shape.dimensions == 1 else "directions"
    if own or is_near or medium.shear_layer:  # behind a shear layer there are no directions
        kind = asked.resolved_kind
    if kind == "positions":
        keys = grids.plane_keys(sightings, shape, mics_m.mean(axis=0), front, step_rad, asked)
    else:
        keys = grids.direction_keys(sightings, shape, front, step_rad, kind)
    reason = ", ".join(
        _axis_text(*each) for each in (keys | own).items() if each[0] not in ("kind", "dipole_axis")
    )
    if is_near:
        reason += f"; the wavefronts curve as from {sightings[0].distance_m:.3g} m"
    elif not own:
        reason += "; the wavefronts are nearly plane"
    if shape.dimensions == 2 and not own and not medium.shear_layer:
        reason += ", and a flat array cannot tell from which side"
    own.pop("kind", None)  # which may only be implied
    return Choice({key: value for key, value in keys.items() if key not in own}, reason)


def _axis_text(key: str, axis: Any) -> str:
    if isinstance(axis, dict):
        return f"{key} {axis['start']:g} to {axis['stop']:g} by {axis['step']:g}"
    return f"{key} {axis:g}"
