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
    mics_m: Real  # (M, 3)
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


def focus(signals: Complex, instants: Instants, sources: Real, roughly: bool = False) -> Beams:
    """`roughly` takes the nearest sample in place of a cubic through four, and is twice as fast."""
    beams = np.empty((len(instants.samples), len(sources)), np.complex64)
    sums = np.zeros((4, len(sources)))
    _focus(signals, instants, np.ascontiguousarray(sources), roughly, beams.reshape(-1), sums)
    return Beams(beams.T, *sums / len(instants.samples))


def radiate(signals: Complex, instants: Instants, source: Real, emitted: Complex) -> None:
    """Add to `signals` what a source causes that emits (T,) at evenly spaced `instants`."""
    _radiate(signals, instants, np.array([source]), emitted.astype(np.complex64))


def paths(instants: Instants, sources: Real) -> Real:
    """(3, N, T, M): the lengths in metres, the gains g, and the Doppler factors on a frequency."""
    traced = np.empty((3, len(instants.mics_m), len(instants.samples) * len(sources)))
    _paths(instants, np.ascontiguousarray(sources), traced)
    return traced.reshape(3, len(instants.mics_m), -1, len(sources)).transpose(0, 3, 2, 1)


# The loops run over a batch of pairs of an instant and a source. All that is known of these lies
# in one array, at fixed offsets: only then does the compiler see that it may use the vector units.
_BATCH = 256
(
    _X, _Y, _Z, _MACH_X, _MACH_Y, _MACH_Z, _TILT_X, _TILT_Y, _TILT_Z, _LEAD, _START,
    _LENGTH, _GAIN, _DOPPLER, _COSINE, _SINE, _ARRIVAL, _HEARD_RE, _HEARD_IM,
    _BEAM_RE, _BEAM_IM, _OWN, _WHOLE, _NORM, _SIZE,
) = range(0, 25 * _BATCH, _BATCH)  # fmt: skip


@inner
def _set_out(instants: Instants, sources: Real, first: int, count: int, work: Real) -> int:
    """Where the batch's sources are. Returns the sample from which its arrivals count."""
    states, centre_m = instants.states, instants.centre_m
    instant, source = divmod(first, len(sources))
    origin = int(np.floor(instants.samples[instant]))
    for at in range(count):
        range_m2, along = 1e-18, 0.0
        for axis in range(3):
            position_m, mach, tilt = states[instant, 0, axis, 3], states[instant, 1, axis, 3], 0.0
            for other in range(3):
                position_m += states[instant, 0, axis, other] * sources[source, other]
                mach += states[instant, 1, axis, other] * sources[source, other]
                tilt += states[instant, 0, axis, other] * sources[source, 3 + other]
            row, position_m = axis * _BATCH + at, position_m - centre_m[axis]
            work[_X + row], work[_MACH_X + row], work[_TILT_X + row] = position_m, mach, tilt
            range_m2, along = range_m2 + position_m**2, along + tilt * position_m
        for row in range(at, at + 3 * _BATCH, _BATCH):
            work[_TILT_X + row] -= along / range_m2 * work[_X + row]
        work[_LEAD + at] = instants.lead * np.sqrt(range_m2)
        work[_START + at] = instants.samples[instant] - origin
        instant, source = (instant, source + 1) if source + 1 < len(sources) else (instant + 1, 0)
    return origin


@inner
def _trace(instants: Instants, mic: int, work: Real) -> None:
    """The batch's paths to one microphone."""
    x = _F(instants.mics_m[mic, 0] - instants.centre_m[0])
    y = _F(instants.mics_m[mic, 1] - instants.centre_m[1])
    z = _F(instants.mics_m[mic, 2] - instants.centre_m[2])
    samples_per_m, cycles_per_m = _F(instants.samples_per_m), _F(instants.cycles_per_m)
    for at in range(_BATCH):
        dx, dy, dz = x - work[_X + at], y - work[_Y + at], z - work[_Z + at]
        length_m = np.sqrt(dx * dx + dy * dy + dz * dz) + _F(1e-9)
        towards_m = work[_MACH_X + at] * dx + work[_MACH_Y + at] * dy + work[_MACH_Z + at] * dz
        tilted_m = work[_TILT_X + at] * dx + work[_TILT_Y + at] * dy + work[_TILT_Z + at] * dz
        nearness = _F(1) / (length_m - towards_m)
        work[_GAIN + at] = (length_m + tilted_m) * nearness * nearness
        work[_DOPPLER + at] = length_m * nearness
        length_m -= work[_LEAD + at]
        work[_LENGTH + at] = length_m
        work[_ARRIVAL + at] = work[_START + at] + length_m * samples_per_m
        # Taylor's series for half the phase are good to 2e-4.
        turns = length_m * cycles_per_m
        half = (turns - np.rint(turns)) * _F(np.pi)
        h2 = half * half
        sine = half * (_F(1) + h2 * (_F(-1 / 6) + h2 * (_F(1 / 120) + h2 * _F(-1 / 5040))))
        cosine = _F(-1 / 2) + h2 * (_F(1 / 24) + h2 * (_F(-1 / 720) + h2 * _F(1 / 40320)))
        cosine = _F(1) + h2 * cosine
        work[_COSINE + at], work[_SINE + at] = cosine * cosine - sine * sine, _F(2) * sine * cosine


@inner
def _cubic(values: Complex, row: int, first: int, at: _F) -> tuple[_F, _F]:
    """Lagrange's interpolation of four values from `first` on, a fraction `at` past the second."""
    inside, outside = at * (at - _F(1)) * _F(1 / 6), (at + _F(1)) * (at - _F(2)) * _F(1 / 2)
    wa, wb = inside * (_F(2) - at), outside * (at - _F(1))
    wc, wd = -outside * at, inside * (at + _F(1))
    m, i = np.uintp(row), np.uintp(first)  # unsigned, so that nothing checks for a negative index
    a, b = values[m, i], values[m, i + np.uintp(1)]
    c, d = values[m, i + np.uintp(2)], values[m, i + np.uintp(3)]
    return (
        wa * a.real + wb * b.real + wc * c.real + wd * d.real,
        wa * a.imag + wb * b.imag + wc * c.imag + wd * d.imag,
    )


@compiled
def _focus(
    signals: Complex, instants: Instants, sources: Real, roughly: bool, beams: Complex, sums: Real
) -> None:
    work, last = np.ones(_SIZE, _F), signals.shape[1] - 4
    nearest = np.empty(_BATCH, np.uint32)
    for first in range(0, len(beams), _BATCH):
        count = min(_BATCH, len(beams) - first)
        origin = _set_out(instants, sources, first, count, work)
        work[_BEAM_RE:] = 0
        shift, end = _F(origin + 0.5), _F(last)
        for mic in range(len(signals)):
            _trace(instants, mic, work)
            if roughly:
                for at in range(_BATCH):
                    nearest[at] = np.int32(min(max(work[_ARRIVAL + at] + shift, _F(0)), end))
                for at in range(_BATCH):
                    value = signals[mic, nearest[at]]
                    work[_HEARD_RE + at], work[_HEARD_IM + at] = value.real, value.imag
            else:
                for at in range(_BATCH):
                    before = np.floor(work[_ARRIVAL + at])
                    start = min(max(origin + int(before) - 1, 0), last)
                    re, im = _cubic(signals, mic, start, work[_ARRIVAL + at] - before)
                    work[_HEARD_RE + at], work[_HEARD_IM + at] = re, im
            for at in range(_BATCH):
                re, im, gain = work[_HEARD_RE + at], work[_HEARD_IM + at], work[_GAIN + at]
                work[_BEAM_RE + at] += gain * (re * work[_COSINE + at] - im * work[_SINE + at])
                work[_BEAM_IM + at] += gain * (re * work[_SINE + at] + im * work[_COSINE + at])
                work[_OWN + at] += gain * gain * (re * re + im * im)
                work[_WHOLE + at] += re * re + im * im
                work[_NORM + at] += gain * gain
        source = first % len(sources)
        for at in range(count):
            re, im, share = work[_BEAM_RE + at], work[_BEAM_IM + at], 1 / (work[_NORM + at] + 1e-30)
            beams[first + at] = complex(re * share, im * share)
            sums[0, source] += (re * share * re) + (im * share * im)
            sums[1, source] += work[_OWN + at] * share
            sums[2, source] += work[_WHOLE + at]
            sums[3, source] += work[_OWN + at] * share * share
            source = source + 1 if source + 1 < len(sources) else 0


@compiled
def _radiate(signals: Complex, instants: Instants, source: Real, emitted: Complex) -> None:
    work, waves = np.ones(_SIZE, _F), np.empty((1, _BATCH), np.complex64)
    done = np.zeros(len(signals), np.int64)
    for first in range(0, len(emitted) - 3, _BATCH - 3):  # a cubic needs three more instants
        count = min(_BATCH, len(emitted) - first)
        origin = _set_out(instants, source, first, count, work)
        for mic in range(len(signals)):
            _trace(instants, mic, work)
            for at in range(count):
                turn = complex(work[_COSINE + at], -work[_SINE + at])
                waves[0, at] = emitted[first + at] * turn * work[_GAIN + at]
            sample = done[mic] if first else max(origin + int(np.ceil(work[_ARRIVAL + 1])), 0)
            for at in range(1, count - 2):
                start, stop = work[_ARRIVAL + at], work[_ARRIVAL + at + 1]
                while sample - origin < stop and sample < signals.shape[1]:
                    re, im = _cubic(
                        waves, 0, at - 1, (_F(sample - origin) - start) / (stop - start)
                    )
                    signals[mic, sample] += complex(re, im)
                    sample += 1
            done[mic] = sample


@compiled
def _paths(instants: Instants, sources: Real, out: Real) -> None:
    work = np.ones(_SIZE, _F)
    for first in range(0, out.shape[2], _BATCH):
        count = min(_BATCH, out.shape[2] - first)
        _set_out(instants, sources, first, count, work)
        for mic in range(out.shape[1]):
            _trace(instants, mic, work)
            for row in range(3):
                for at in range(count):
                    out[row, mic, first + at] = work[_LENGTH + row * _BATCH + at]
