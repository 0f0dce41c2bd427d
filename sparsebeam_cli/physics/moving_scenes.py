"""Simulated recordings of sources that move or follow a shaft, by retarded times."""

from collections.abc import Callable, Iterator

import numpy as np

from sparsebeam_cli.datatypes import Complex, Real
from sparsebeam_cli.physics.model import Model
from sparsebeam_cli.physics.motion import Curve, Motion, carried, emission_time_s, states

Wave = Callable[[Real], Real]  # of the time of emission

_FINE = 16  # at which linear interpolation errs by under 0.5 %, even at the Nyquist frequency
_PULSE_SHARE, _PULSE_HEIGHT = 0.25, 0.5  # of an interval, and of full scale


def periodic_wave(spectrum: Complex, n_samples: int, sample_rate_hz: float) -> Wave:
    fine = np.fft.irfft(spectrum.astype(np.complex64), _FINE * n_samples) * _FINE

    def wave(time_s: Real) -> Real:
        before, share = np.divmod(time_s * sample_rate_hz * _FINE, 1)
        first, second = (fine.take(before.astype(int) + step, mode="wrap") for step in (0, 1))
        return first + share * (second - first)

    return wave


def received(wave: Wave, model: Model, motion: Motion, time_s: Real) -> Iterator[Real]:
    """Each microphone's samples, from the model's one point. `wave` is its pressure at 1 m."""
    speed_m_s, place_m = model.medium.sound_speed_m_s, model.points[0]
    ends_s = [
        emission_time_s(motion, place_m, each, time_s[[0, -1]], speed_m_s) for each in model.mics_m
    ]
    emitted_s = np.linspace(np.min(ends_s), np.max(ends_s), len(time_s) // 2 + 2)
    position_m, mach = carried(states(motion, emitted_s, speed_m_s), model.points)[
        :, :, 0
    ].swapaxes(0, 1)
    for mic_m in model.mics_m:
        distance_m = np.linalg.norm(mic_m - position_m, axis=1)
        gain = distance_m / (distance_m - np.vecdot(mach, mic_m - position_m)) ** 2
        heard_s = emitted_s + distance_m / speed_m_s
        yield wave(np.interp(time_s, heard_s, emitted_s)) * np.interp(time_s, heard_s, gain)


def tacho_pulses(angle_rad: Curve, pulses_per_turn: int, time_s: Real) -> Real:
    """In units of full scale. Each edge takes two samples, so that it tells a time between them."""
    intervals = angle_rad(time_s) * np.sign(angle_rad.rate(time_s)) * pulses_per_turn / (2 * np.pi)
    from_the_middle = abs((intervals - _PULSE_SHARE / 2 + 1 / 2) % 1 - 1 / 2)
    inside = (_PULSE_SHARE / 2 - from_the_middle) / (2 * abs(np.gradient(intervals)) + 1e-12)
    return _PULSE_HEIGHT * np.clip(1 / 2 + inside, 0, 1)
