"""A scene's motion, orders and tacho."""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.config.motion import RAD_S_PER_RPM
from sparsebeam_cli.config.scene import Scene, SceneSource
from sparsebeam_cli.datatypes import Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.physics.motion import (
    AT_REST,
    FASTEST_MACH,
    Course,
    Curve,
    Rotation,
    carried,
    states,
)
from sparsebeam_cli.physics.moving_scenes import tacho_pulses
from sparsebeam_cli.physics.scenes import Emitter

_INSTANTS = 1001


class MovingStage:
    def __init__(self, scene: Scene, sound_speed_m_s: float) -> None:
        self._scene, self._speed_m_s = scene, sound_speed_m_s
        self._time_s = np.linspace(0, scene.recording.duration_s, _INSTANTS)
        self._shaft_rad: Curve | None = None
        if scene.tacho and (rpm := scene.tacho.rpm):
            shares = np.linspace(0, len(rpm) - 1, _INSTANTS)
            speed = RAD_S_PER_RPM * np.interp(shares, range(len(rpm)), rpm)
            steps_rad = (speed[:-1] + speed[1:]) / 2 * np.diff(self._time_s)
            # The first edge is angle 0, so it must come after the first sample.
            first_rad = -np.pi / scene.tacho.pulses_per_turn
            self._shaft_rad = Course(self._time_s, np.r_[first_rad, steps_rad].cumsum())
        self._motion = scene.motion and scene.motion.build(self._shaft_rad)
        if scene.motion:
            lasting = f"the recording lasts {self._time_s[-1]:g} s"
            scene.motion.refuse_unless_covered(0, self._time_s[-1], lasting)
        if isinstance(self._motion, Rotation):
            self._shaft_rad = self._motion.angle_rad

    def set_going(self, emitter: Emitter, source: SceneSource) -> Emitter:
        if source.order:
            assert self._shaft_rad
            top_hz = source.order * abs(self._shaft_rad.rate(self._time_s)).max() / (2 * np.pi)
            emitter = replace(emitter, tone=True, frequency_hz=float(top_hz), order=source.order)
            emitter = replace(emitter, motion=AT_REST, shaft_rad=self._shaft_rad)
        if not (self._motion and source.moves):
            return emitter
        moving = states(self._motion, self._time_s, self._speed_m_s)
        mach = np.linalg.norm(carried(moving[:, 1], emitter.model.points), axis=2).max()
        if mach >= FASTEST_MACH:
            raise InputError(
                f"A source moves at Mach {mach:.3g}, which is supersonic or nearly so; "
                "check the units of motion."
            )
        highest_hz = (1 - mach) * self._scene.recording.sample_rate_hz / 2
        if (emitter.frequency_hz or emitter.band_hz[0]) >= highest_hz:
            raise InputError(
                f"The Doppler shift can carry what is above {highest_hz:.0f} Hz past the Nyquist "
                "frequency; raise recording.sample_rate_hz."
            )
        band_hz = emitter.band_hz[0], min(emitter.band_hz[1], highest_hz)
        return replace(emitter, motion=self._motion, band_hz=band_hz)

    def with_tacho(self, samples: Real) -> Real:
        if not (tacho := self._scene.tacho):
            return samples
        assert self._shaft_rad
        settings = self._scene.recording
        time_s = np.arange(len(samples)) / settings.sample_rate_hz
        pulses = tacho_pulses(self._shaft_rad, tacho.pulses_per_turn, time_s)
        return np.c_[samples, (pulses * settings.full_scale_pa).astype(samples.dtype)]
