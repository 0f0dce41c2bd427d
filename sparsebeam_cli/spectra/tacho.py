"""A shaft's angle from the pulses of a tacho channel."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.physics.motion import Course
from sparsebeam_cli.solvers.row_blocks import row_blocks
from sparsebeam_cli.spectra.frames import refuse_unless_finite

_FEWEST_PULSES = 3
_NEIGHBOURS = 4  # intervals on each side, whose median is the one expected
_LEEWAY = 0.2  # of an interval, by which a pulse of an uneven shaft may miss its expected time
_LEAST_LEEWAY = 0.06  # and of an even one
_LONGEST_GAP, _LONGEST_END = 4, 2.2  # intervals without a pulse: between two, and at either end
_MOST_REPAIRED = 0.3  # of the pulses; with more, the median could be that of the faulty ones
_QUANTISED = 12**-0.5  # samples rms, by which an abrupt edge is off


def shaft_angle(source: Recording, channel: int, pulses_per_turn: int) -> tuple[Course, list[str]]:
    """In radians against the time, with a warning if pulses had to be repaired.

    The recording's first rising edge is angle 0, also where only a later part of it is used.
    """
    subject = f"The tacho in channel {channel} of {source.name}"
    read = source
    if pulses_per_turn > 1:
        read = replace(source, first_sample=0, n_samples=source.first_sample + source.n_samples)
    edges = _rising_edges(read, channel)
    if len(edges) < _FEWEST_PULSES:
        raise InputError(
            f"{subject} has {len(edges)} pulses, and a speed takes {_FEWEST_PULSES}; "
            "check input.tacho.channel, which counts from 0."
        )

    def refusal(sample: float) -> InputError:
        time_s = read.start_s + sample / read.sample_rate_hz
        return InputError(
            f"{subject} has no regular pulses near {time_s:.3g} s; check input.tacho, or choose a "
            "stretch in which the shaft turns with input.start_s and input.duration_s."
        )

    clean = _debounced(edges)
    if len(clean) < _FEWEST_PULSES:
        raise refusal(clean[-1])
    kept, numbers = _numbered(clean)
    if len(kept) < _FEWEST_PULSES:
        raise refusal(kept[-1])
    intervals = np.diff(kept) / np.diff(numbers)
    missed = int(numbers[-1]) + 1 - len(kept)
    jumps = abs(np.diff(np.log(intervals))) > 2 * _LEEWAY
    if jumps.any() or missed + len(clean) - len(kept) > _MOST_REPAIRED * (numbers[-1] + 1):
        raise refusal(kept[1 + jumps.argmax()])
    longest_end = max(_LONGEST_END, pulses_per_turn / 2)
    if kept[0] - (source.first_sample - read.first_sample) > longest_end * intervals[0]:
        raise refusal(0)
    if read.n_samples - kept[-1] > longest_end * intervals[-1]:
        raise refusal(kept[-1])
    time_s = read.start_s + _smoothest(kept, numbers) / read.sample_rate_hz
    first_s, last_s = _LONGEST_END * intervals[[0, -1]] / read.sample_rate_hz
    # An edge on the very first sample cannot be seen, but it is the first.
    unseen = int(abs(kept[0] - intervals[0]) < 1.5)
    angle_rad = 2 * np.pi / pulses_per_turn * (unseen + np.arange(len(time_s)))
    repairs = [f"{missed} missing were filled in"] * bool(missed)
    repairs += [f"{len(edges) - len(kept)} extra were left out"] * (len(edges) > len(kept))
    warning = f"{subject} is repaired: of its pulses, {' and '.join(repairs)}; check the sensor."
    return Course(time_s, angle_rad, (first_s, last_s)), [warning] * bool(repairs)


def _pieces(source: Recording, channel: int) -> Iterator[tuple[int, Real]]:
    """Each with its first sample, which is the last of the piece before."""
    for rows in row_blocks(source.n_samples - 1, source.n_channels):
        values = source.read(rows.start, min(rows.stop + 1, source.n_samples))[:, [channel]]
        refuse_unless_finite(values, source, rows.start, np.array([channel]))
        yield rows.start, values[:, 0]


def _rising_edges(source: Recording, channel: int) -> Real:
    """In samples: where it crosses half its swing, on the way from a third of it to two thirds."""
    extremes = np.array([(each.min(), each.max()) for _, each in _pieces(source, channel)])
    # Over a few long parts, so that each holds a pulse and one spike sets no threshold.
    parts = np.array_split(extremes, min(len(extremes), 5))
    low, high = np.median([(each.min(), each.max()) for each in parts], axis=0)
    edges, is_high, crossing = [], True, 0.0
    for first, values in _pieces(source, channel):
        shares = (values - low) / (high - low or 1) - 1 / 2
        (before,) = np.nonzero((shares[:-1] < 0) & (shares[1:] >= 0))
        crossings = np.r_[
            crossing, first + before + shares[before] / (shares[before] - shares[before + 1])
        ]
        (settled,) = np.nonzero(abs(shares) > 1 / 6)
        highs = np.r_[is_high, shares[settled] > 0]
        edges.append(crossings[np.searchsorted(before, settled[highs[1:] & ~highs[:-1]])])
        is_high, crossing = highs[-1], crossings[-1]
    return np.concatenate(edges)


def _running(values: Real, quantile: float) -> Real:
    padded = np.pad(values, _NEIGHBOURS, "reflect")
    return np.quantile(sliding_window_view(padded, 2 * _NEIGHBOURS + 1), quantile, axis=1)


def _debounced(edges: Real) -> Real:
    """A contact that bounces does so on most pulses, and its first edge is then the true one."""
    is_first = np.r_[True, np.diff(edges) > _LEEWAY * _running(np.diff(edges), 0.75)]
    return edges[is_first] if is_first.mean() < 1 - _MOST_REPAIRED / 2 else edges


def _numbered(edges: Real) -> tuple[Real, Index]:
    """The edges that keep the pace of their neighbours, and the number of each among all pulses.

    They are counted outwards from the most regular ones, and end where too many are missing.
    """
    intervals = np.diff(edges)
    changes = np.diff(np.log(intervals))
    if abs(changes).max() < 2 * _LEEWAY and abs(np.diff(changes)).max(initial=0) < _LEEWAY:
        return edges, np.arange(len(edges))
    usual = _running(intervals, 0.5)
    errors = np.convolve(abs(intervals / usual - 1) + np.r_[abs(changes), 0], np.ones(3))[1:-1]
    errors[[0, -1]] += 1
    anchor, times = int(errors.argmin()), edges.tolist()
    roughness = np.median(abs(changes))
    leeway, counted = np.clip(5 * roughness, _LEAST_LEEWAY, _LEEWAY), {anchor: 0}
    for step, end in ((-1, -1), (1, len(edges))):
        last, pace, growth = anchor, float(usual[anchor]), 1.0
        while True:
            fitting: list[tuple[float, int, int, float]] = []
            for at in range(last + step, end, step):
                paces = abs(times[at] - times[last]) / pace
                count = round(paces)
                miss = paces - sum(growth**each for each in range(1, count + 1))
                if count > _LONGEST_GAP or (fitting and count > fitting[0][1]):
                    break
                allowed = (leeway + 2 * abs(growth - 1)) * count + 2 / pace
                if count and abs(miss) < min(allowed, 2 * _LEEWAY):
                    fitting.append((abs(miss), count, at, miss))
            if not fitting:
                break
            _, count, at, miss = min(fitting)
            counted[at], last = counted[last] + step * count, at
            pace *= growth**count + miss / count * 0.7
            growth *= 1 + miss / count**2 * 0.3
    kept, numbers = np.array(sorted(counted.items())).T
    return edges[kept], numbers - numbers[0]


def _smoothest(edges: Real, numbers: Index) -> Real:
    """The sample of every pulse: as smooth a course as the edges' whole samples allow."""
    best = _smoothed(edges, numbers, 1e-6)
    for stiffness in np.logspace(-3, 9, 13):
        smooth = _smoothed(edges, numbers, stiffness)
        misses = smooth[numbers] - edges
        if misses.std() > _QUANTISED or abs(misses).max() > 1:
            break
        best = smooth
    return best


def _smoothed(edges: Real, numbers: Index, stiffness: float) -> Real:
    """Whittaker's smoother: least squares, plus `stiffness` times the squared third differences."""
    from scipy.linalg import solveh_banded

    count, taps = int(numbers[-1]) + 1, np.array([-1.0, 3, -3, 1])
    trend, given = np.linspace(edges[0], edges[-1], count), np.zeros(count)
    given[numbers] = edges - trend[numbers]
    if count < len(taps):
        return trend + given
    diagonals = (np.convolve(np.ones(count - 3), taps[k:] * taps[: 4 - k]) for k in range(4))
    banded = stiffness * np.array([np.pad(each, (0, count - len(each))) for each in diagonals])
    banded[0, numbers] += 1
    return trend + solveh_banded(banded, given, lower=True)
