"""Delay-and-sum towards moving monopoles, and its inverse, on complex envelopes.

A source that emits s(tau) from x(tau) causes, at t = tau + r / c,

    p_m(t) = g_m s(tau)        g_m = (1 + tilt . u_m) / (r (1 - M . u_m)^2)

with r and u_m the distance and the direction to microphone m, and M the velocity in Mach. That is
a source of mass, with a directivity that is linear in the angle: of the tilt, only the part across
the line to the array's centre counts. A source is six numbers, its place and its tilt, traced in
the moving frame.

`signals` are (M, S) envelopes, sampled at least four times as fast as their band is wide.
"""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real
from sparsebeam_cli.solvers.fused.compiled import compiled, inner

_F = np.float32


class Instants(NamedTuple):
    """T times of emission, and all else that fixes the paths from there."""

    states: Real  # (T, 2, 3, 4), which give a place's position and its Mach vector
    samples: Real  # (T,), of `signals`, at which sound would arrive if it took no time
    mics_m: Real  # (3, M), in single precision
    centre_m: Real  # (3,)
    samples_per_m: float
    cycles_per_m: float  # of the carrier
    lead: float  # 1 if a source's time is that at which the centre hears it, or else 0

    def select(self, which: Index) -> "Instants":
        return self._replace(states=self.states[which], samples=self.samples[which])


class Beams(NamedTuple):
    """For N places. The powers are means over the instants."""

    signals: Complex  # (N, T), the least-squares estimate of s
    power: Real  # (N,), that this explains, summed over the microphones
    own_power: Real  # (N,), the part of it that is each microphone's product with itself
    whole_power: Real  # (N,), summed over the microphones at the times of arrival
    own_signal_power: Real  # (N,), the microphones' own part of |s|^2


def focus(signals: Complex, instants: Instants, sources: Real) -> Beams:
    beams = np.empty((len(sources), len(instants.samples)), np.complex64)
    sums = np.zeros((4, len(sources)))
    _focus(signals, *instants, np.ascontiguousarray(sources), beams, sums)
    return Beams(beams, *sums / len(instants.samples))


def radiate(signals: Complex, instants: Instants, source: Real, emitted: Complex) -> None:
    """Add to `signals` what a source causes that emits (T,) at evenly spaced `instants`."""
    _radiate(signals, *instants, np.ascontiguousarray(source), emitted.astype(np.complex64))


def paths(instants: Instants, sources: Real) -> Real:
    """(3, N, T, M): the lengths in metres, the gains g, and the Doppler factors on a frequency."""
    traced = np.empty((len(sources), len(instants.samples), 5, instants.mics_m.shape[1]), _F)
    _all_paths(*instants, np.ascontiguousarray(sources), traced)
    return np.moveaxis(traced[:, :, [0, 1, 4]], 2, 0).astype(float)


@inner
def _trace(
    state: Real, source: Real, mics_m: Real, centre_m: Real, cycles: float, lead: float, out: Real
) -> None:
    """Fills (5, M): each path's length, gain, phase as cosine and sine, and Doppler factor."""
    x, y, z = _times(state[0], source[0], source[1], source[2], 1.0)
    mach_x, mach_y, mach_z = _times(state[1], source[0], source[1], source[2], 1.0)
    tilt_x, tilt_y, tilt_z = _times(state[0], source[3], source[4], source[5], 0.0)
    dx, dy, dz = _F(centre_m[0]) - x, _F(centre_m[1]) - y, _F(centre_m[2]) - z
    range_m = np.sqrt(dx * dx + dy * dy + dz * dz) + _F(1e-9)
    along = (tilt_x * dx + tilt_y * dy + tilt_z * dz) / (range_m * range_m)
    tilt_x, tilt_y, tilt_z = tilt_x - along * dx, tilt_y - along * dy, tilt_z - along * dz
    lead_m, cycles_per_m = _F(lead) * range_m, _F(cycles)
    for mic in range(mics_m.shape[1]):
        dx, dy, dz = mics_m[0, mic] - x, mics_m[1, mic] - y, mics_m[2, mic] - z
        length_m = np.sqrt(dx * dx + dy * dy + dz * dz) + _F(1e-9)
        shortened_m = length_m - (mach_x * dx + mach_y * dy + mach_z * dz)
        pattern_m = length_m + tilt_x * dx + tilt_y * dy + tilt_z * dz
        out[0, mic] = length_m - lead_m
        nearness = _F(1) / shortened_m
        out[1, mic], out[4, mic] = pattern_m * nearness * nearness, length_m * nearness
        # Taylor's series for half the phase are good to 2e-4, and run in the vector units.
        turns = (length_m - lead_m) * cycles_per_m
        half = (turns - np.rint(turns)) * _F(np.pi)
        h2 = half * half
        sine = half * (_F(1) + h2 * (_F(-1 / 6) + h2 * (_F(1 / 120) + h2 * _F(-1 / 5040))))
        cosine = _F(1) + h2 * (
            _F(-1 / 2) + h2 * (_F(1 / 24) + h2 * (_F(-1 / 720) + h2 * _F(1 / 40320)))
        )
        out[2, mic], out[3, mic] = cosine * cosine - sine * sine, _F(2) * sine * cosine


@inner
def _times(matrix: Real, x: float, y: float, z: float, w: float) -> tuple[_F, _F, _F]:
    return (
        _F(matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3] * w),
        _F(matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3] * w),
        _F(matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3] * w),
    )


@inner
def _cubic(values: Complex, row: int, first: int, at: _F) -> tuple[_F, _F]:
    """Lagrange's interpolation of four values from `first` on, a fraction `at` past the second."""
    inside, outside = at * (at - _F(1)) * _F(1 / 6), (at + _F(1)) * (at - _F(2)) * _F(1 / 2)
    wa, wb, wc, wd = (
        inside * (_F(2) - at),
        outside * (at - _F(1)),
        -outside * at,
        inside * (at + _F(1)),
    )
    m, i = np.uintp(row), np.uintp(first)  # unsigned, so that nothing checks for a negative index
    a, b = values[m, i], values[m, i + np.uintp(1)]
    c, d = values[m, i + np.uintp(2)], values[m, i + np.uintp(3)]
    return (
        wa * a.real + wb * b.real + wc * c.real + wd * d.real,
        wa * a.imag + wb * b.imag + wc * c.imag + wd * d.imag,
    )


@compiled
def _focus(
    signals: Complex,
    states: Real,
    samples: Real,
    mics_m: Real,
    centre_m: Real,
    samples_per_m: float,
    cycles_per_m: float,
    lead: float,
    sources: Real,
    beams: Complex,
    sums: Real,
) -> None:
    n_mics, last = len(signals), signals.shape[1] - 4
    path, per_m = np.empty((5, n_mics), _F), _F(samples_per_m)
    for instant in range(len(samples)):
        whole = int(np.floor(samples[instant]))
        fraction = _F(samples[instant] - whole)
        for index in range(len(sources)):
            _trace(states[instant], sources[index], mics_m, centre_m, cycles_per_m, lead, path)
            real, imaginary, own, whole_power, norm = _F(0), _F(0), _F(0), _F(0), _F(1e-30)
            for mic in range(n_mics):
                arrival = fraction + path[0, mic] * per_m
                before = np.floor(arrival)
                first = min(max(whole + int(before) - 1, 0), last)
                re, im = _cubic(signals, mic, first, arrival - before)
                whole_power += re * re + im * im
                re, im = re * path[1, mic], im * path[1, mic]
                real += re * path[2, mic] - im * path[3, mic]
                imaginary += re * path[3, mic] + im * path[2, mic]
                own += re * re + im * im
                norm += path[1, mic] * path[1, mic]
            beams[index, instant] = complex(real / norm, imaginary / norm)
            sums[0, index] += (real * real + imaginary * imaginary) / norm
            sums[1, index] += own / norm
            sums[2, index] += whole_power
            sums[3, index] += own / norm / norm


@compiled
def _radiate(
    signals: Complex,
    states: Real,
    samples: Real,
    mics_m: Real,
    centre_m: Real,
    samples_per_m: float,
    cycles_per_m: float,
    lead: float,
    source: Real,
    emitted: Complex,
) -> None:
    n_mics, count = len(signals), len(samples)
    path = np.empty((5, n_mics), _F)
    arrivals, waves = np.empty((n_mics, count)), np.empty((n_mics, count), np.complex64)
    for instant in range(count):
        _trace(states[instant], source, mics_m, centre_m, cycles_per_m, lead, path)
        for mic in range(n_mics):
            arrivals[mic, instant] = samples[instant] + path[0, mic] * samples_per_m
            delay = complex(path[1, mic] * path[2, mic], -path[1, mic] * path[3, mic])
            waves[mic, instant] = emitted[instant] * delay
    for mic in range(n_mics):
        sample = max(int(np.ceil(arrivals[mic, 1])), 0)
        for instant in range(1, count - 2):
            start, stop = arrivals[mic, instant], arrivals[mic, instant + 1]
            while sample < stop and sample < signals.shape[1]:
                re, im = _cubic(waves, mic, instant - 1, _F((sample - start) / (stop - start)))
                signals[mic, sample] += complex(re, im)
                sample += 1


@compiled
def _all_paths(
    states: Real,
    samples: Real,
    mics_m: Real,
    centre_m: Real,
    samples_per_m: float,
    cycles_per_m: float,
    lead: float,
    sources: Real,
    out: Real,
) -> None:
    for index in range(len(sources)):
        for instant in range(len(samples)):
            path = out[index, instant]
            _trace(states[instant], sources[index], mics_m, centre_m, cycles_per_m, lead, path)
