"""Channels that fail for part of a take."""

from typing import NamedTuple

import numpy as np

from sparsebeam_cli.datatypes import Index, Mask, Real

# `python -m benchmarks.channel_faults` set this: a moving source or its echo changes a channel's
# level against the others by less, unless the sound is a tone.
_JUMP = 10 ** (15 / 10)
_AUDIBLE = 10 ** (-20 / 10)  # of the array's mean power: a gap in less than that changes no level
_STUCK_SAMPLES = 512  # longer than a sound takes from most microphones of an array to the last


class Dropouts(NamedTuple):
    """Masks of (excerpts, M)."""

    silent: Mask  # for certain
    erratic: Mask  # far weaker or louder than at other times


def find_dropouts(power: Real, factors: Real) -> Dropouts:
    """From the power of each excerpt, bin and channel, (E, F, M), times `factors` (M,)."""
    total = power.sum(axis=1) * factors
    n_mics = total.shape[1]
    # The upper quartile, which neither a failed bank nor one loud channel moves.
    typical = np.sort(total, axis=1)[:, min(3 * n_mics // 4, n_mics - 2), None]
    audible = typical > _AUDIBLE * typical.mean()
    if audible.sum() < 4 or n_mics < 3:
        return Dropouts(*np.zeros((2, *total.shape), bool))
    ratio = total / np.where(audible, typical, 1)
    # A channel's usual level is the one nearest to the others', of those that it holds for a while.
    low, high = np.quantile(ratio[audible[:, 0]], [0.1, 0.9], axis=0)
    usual = np.clip(1, low, high)
    weak = audible & (ratio * _JUMP < np.minimum(usual, 1))
    # A microphone in a source's null is level with the others only while the source pauses.
    weak &= total * _JUMP < np.where(ratio * np.sqrt(_JUMP) > usual, total, 0).max(axis=0)
    loud = total > _JUMP * np.maximum(usual, 1) * np.maximum(typical, typical.mean())
    loud &= total > _JUMP * np.sort(total, axis=1)[:, -2, None]  # a sound reaches its neighbours
    loud &= loud.sum(axis=0) > 2  # one knock can reach into two excerpts
    # An onset reaches some microphones before the others, so one excerpt proves nothing.
    lasting = np.zeros_like(weak)
    lasting[1:] = weak[1:] & weak[:-1]
    silent = lasting & (total == 0)
    if lasting.any():
        # Interference can silence a channel in a narrow band, and not in many bins at once.
        spectrum = np.median(power[lasting.any(axis=1)].mean(axis=0), axis=1)
        shares = spectrum / max(spectrum.sum(), 1e-300)
        if 0 < 6 * (shares**2).sum() < 1:  # a tone fills 2 bins, and three fill 6
            silent = lasting
        # Nor does it halve the amplitude of the noise in all the other bins.
        floor = np.median(power, axis=1)
        silent = silent | (lasting & (4 * floor < np.median(floor, axis=1, keepdims=True)))
    # Most channels do not fail at once: the others are noisy, and the sound pauses.
    most = 2 * (weak & (total > 0)).sum(axis=1) > n_mics
    weak[most] = lasting[most] = silent[most] = False
    return Dropouts(weak & silent.any(axis=0), (weak & lasting.any(axis=0)) | loud)


def stuck_channels(samples: Real, least_swing: Real, channels: Index) -> list[int]:
    """Those of `channels` that hold one value for a while, as most swing by their `least_swing`."""
    step = _STUCK_SAMPLES // 4
    same = (samples[step::step] == samples[:-step:step])[:, channels]
    if not same.any():
        return []
    runs = same[:-3] & same[1:-2] & same[2:-1] & same[3:]
    runs[2 * runs.sum(axis=1) > len(channels)] = False
    stuck = []
    for at in np.flatnonzero(runs.any(axis=0)):
        starts = step * np.flatnonzero(runs[:, at])
        for start in starts[:: -(-len(starts) // 4)]:
            part = samples[start : start + _STUCK_SAMPLES, channels]
            swings = np.ptp(part.reshape(4, step, -1), axis=1).min(axis=0) > least_swing[channels]
            if np.ptp(part[:, at]) == 0 and 2 * swings.sum() >= len(channels):
                stuck.append(int(channels[at]))
                break
    return stuck
