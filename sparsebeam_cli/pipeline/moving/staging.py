"""Sets a job up for `motion` or `spectrum.orders`, or refuses it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from sparsebeam_cli.config.schema import Config
from sparsebeam_cli.datatypes import Grid, Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.estimators.options import Options
from sparsebeam_cli.fitting.moving.scene import MovingScene, Survey
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.physics.motion import FASTEST_MACH, Course, Rotation
from sparsebeam_cli.physics.propagation import Propagation
from sparsebeam_cli.physics.turning_frame import TurningFrame
from sparsebeam_cli.pipeline.maps import Piece, Recipe
from sparsebeam_cli.pipeline.measurement import Measurement
from sparsebeam_cli.pipeline.moving.orders import OrderMaps
from sparsebeam_cli.pipeline.workers import Workers
from sparsebeam_cli.spectra.framing import frame_edges
from sparsebeam_cli.spectra.orders import OrderTracking
from sparsebeam_cli.spectra.tacho import shaft_angle
from sparsebeam_cli.spectra.virtual_array import Ring, rings_around, turning

# The methods that follow a motion with any array, and the keys that they then take.
_FOLLOWERS = {
    "ibf": set[str](),
    "bbf": set[str](),
    "cbf": {"remove_diagonal"},
    "clean-sc": {"remove_diagonal", "loop_gain", "max_iterations"},
}


class Follower(Protocol):
    """Solves a run in place of `tasks.solve`, from the samples."""

    def pieces(
        self, recipe: Recipe, frames: Iterable[Spectra], workers: Workers
    ) -> Iterator[Piece]: ...


class Staged(NamedTuple):
    measurement: Measurement
    model: Propagation
    follower: Follower | None
    warnings: list[str]


def obstacle(config: Config) -> str | None:
    """What keeps a run from following its motion with any array."""
    method: Options = config.method
    if method.name not in _FOLLOWERS:
        return method.name
    usual = type(method)(name=method.name)
    changed = [key for key, value in method if value != getattr(usual, key)]
    if keys := [key for key in changed if key not in _FOLLOWERS[method.name]]:
        return f"{method.name} with method.{keys[0]}"
    return "holography" if config.holography else None


def tracked(measurement: Measurement) -> tuple[Measurement, OrderMaps | None]:
    """With the plan of its orders, if it has any."""
    config = measurement.config
    if not config.spectrum.orders:
        return measurement, None
    source = _recording(measurement, "spectrum.orders")
    measurement, angle_rad = _with_tacho(measurement, source)
    assert measurement.plan.blocks
    edges = frame_edges(measurement.plan.blocks, source.n_samples)
    edges_s = source.start_s + edges / source.sample_rate_hz
    tracking = OrderTracking(source, angle_rad, sorted(set(config.spectrum.orders)), edges_s, 0)
    maps = OrderMaps(tracking, *_microphones(measurement), config.spectrum.weighting)
    return replace(measurement, plan=maps.plan(measurement.plan)), maps


def staged(
    measurement: Measurement, grid: Grid, model: Propagation, orders: OrderMaps | None
) -> Staged:
    config, plan = measurement.config, measurement.plan
    if not (section := config.motion):
        return Staged(measurement, model, orders and orders.heard_from(grid, model), [])
    source, angle_rad = _recording(measurement, "motion"), None
    if any(model.medium.mach):
        raise InputError(
            "motion is for still air; set medium.mach to [0, 0, 0], or leave motion out."
        )
    if section.follows_tacho:
        measurement, angle_rad = _with_tacho(measurement, source)
    scene = MovingScene(source, *_microphones(measurement), grid, model, section.build(angle_rad))
    heard_s = source.start_s + np.array([0, source.duration_s])
    during = f"the sound is recorded from {heard_s[0]:g} to {heard_s[1]:g} s"
    if (survey := scene.survey(*heard_s)).mach >= FASTEST_MACH:
        raise InputError(
            f"The grid moves at up to Mach {survey.mach:.3g}, which is supersonic or nearly so; "
            "check the units of motion, and keep a turning grid to the rotor's size."
        )
    section.refuse_unless_covered(heard_s[0], scene.emitted_s(heard_s)[1], during)
    warnings = _beyond_nyquist(measurement, source, survey)
    if (hindrance := obstacle(config)) is None:
        from sparsebeam_cli.pipeline.moving.maps import MovingMaps  # which loads numba

        return Staged(measurement, model, MovingMaps(scene, plan), warnings)
    virtual = _virtual_array(measurement, scene, survey, hindrance)
    return virtual._replace(warnings=warnings + virtual.warnings)


def _virtual_array(
    measurement: Measurement, scene: MovingScene, survey: Survey, hindrance: str
) -> Staged:
    source, model, rotation = scene.source, scene.model, scene.motion
    heard_s = source.start_s + np.array([0, source.duration_s])
    if not isinstance(rotation, Rotation) or not (rings := rings_around(rotation, model.mics_m)):
        raise InputError(
            f"{hindrance} cannot follow the motion, unless that is a rotation and the microphones "
            "lie on rings around its axis; use ibf, cbf or clean-sc as they come."
        )
    if scene.late_s.any():
        raise InputError(
            f"{hindrance} cannot follow the motion with channels that are skewed; use ibf."
        )
    lag_s = float(np.median(np.linalg.norm(scene.outline_m[:, None] - model.mics_m, axis=2)))
    lag_s /= scene.speed_m_s
    speed_rad_s = float(np.diff(rotation.angle_rad(heard_s))[0] / source.duration_s)
    model = TurningFrame(
        *(model.mics_m, model.reference_m, model.points, False, model.medium),
        centre_m=rotation.centre_m,
        axis=rotation.axis,
        speed_rad_s=speed_rad_s,
        lag_s=lag_s,
    )
    highest_hz = measurement.plan.frequency_hz[-1] * survey.doppler[1]
    warnings = _sparse_rings(rings, scene, rotation, highest_hz)
    virtual = turning(source, scene.columns, scene.gains, rings, rotation, lag_s)
    return Staged(replace(measurement, source=virtual), model, None, warnings)


def _microphones(measurement: Measurement) -> tuple[Index, Real, Real]:
    """The columns, gains and skews of the live ones."""
    alive, late_s = measurement.check.alive, measurement.late_s
    late_s = np.zeros(len(alive)) if late_s is None else late_s
    return measurement.columns[alive], measurement.calibration[alive], late_s[alive]


def _recording(measurement: Measurement, key: str) -> Recording:
    source = measurement.source
    if not isinstance(source, Recording):
        raise InputError(
            f"{key} needs the samples, and {source.name} holds spectra; give the recording."
        )
    if source.wait_for:
        raise InputError(f"{key} cannot follow a live stream; record it, and localize the file.")
    return source


def _with_tacho(measurement: Measurement, source: Recording) -> tuple[Measurement, Course]:
    tacho, origin = measurement.config.input.tacho, measurement.origin
    assert tacho is not None
    angle_rad, warnings = shaft_angle(source, tacho.channel, tacho.pulses_per_turn)
    return replace(
        measurement, origin=replace(origin, warnings=origin.warnings + warnings)
    ), angle_rad


def _beyond_nyquist(measurement: Measurement, source: Recording, survey: Survey) -> list[str]:
    highest_hz = source.sample_rate_hz / 2 / survey.doppler[1]
    if measurement.plan.frequency_hz[-1] <= highest_hz:
        return []
    return [
        f"Above {highest_hz:.0f} Hz, the Doppler shift can carry sound past the Nyquist frequency, "
        "and levels then read low; choose lower frequencies."
    ]


def _sparse_rings(
    rings: list[Ring], scene: MovingScene, rotation: Rotation, frequency_hz: float
) -> list[str]:
    """A source causes harmonics up to k times the most that its path changes for each radian."""
    offsets_m = scene.grid.points - rotation.centre_m
    heights_m = offsets_m @ rotation.axis
    radii_m = np.linalg.norm(np.cross(offsets_m, rotation.axis), axis=1)
    aliased = np.zeros(scene.grid.size, bool)
    for ring in rings:
        farthest_m, nearest_m = (
            np.hypot(radii_m + sign * ring.radius_m, heights_m - ring.height_m) for sign in (1, -1)
        )
        aliased |= np.pi * frequency_hz / scene.speed_m_s * (farthest_m - nearest_m) > ring.order
    if not aliased.any():
        return []
    return [
        f"The ring has too few microphones for sources over {radii_m[aliased].min():.2g} m from "
        "the axis, which read low and can have ghosts; use lower frequencies, or ibf as it comes."
    ]
