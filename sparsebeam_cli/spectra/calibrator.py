"""Calibration factors, in Pa per stored unit, from recordings of a sound calibrator."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.inputs import Recording, open_input
from sparsebeam_cli.spectra.blocks import Blocks
from sparsebeam_cli.spectra.frames import stream_spectra
from sparsebeam_cli.spectra.plan import plan_spectra

_STEP_S = 0.1
_TONE_WIDTH = 0.05  # of its frequency; a calibrator keeps within 0.02
_WINDOW_BINS = 3
_LEAST_TONE_SHARE = 0.5
_PLATEAU = 10 ** (-3 / 10)
_MOST_SPREAD = 10 ** (25 / 10)


def calibrator_factors(
    paths: Sequence[Path],
    level_db: float,
    frequency_hz: float,
    n_channels: int,
    excluded: Collection[int] = (),
    reference_pressure_pa: float = 20e-6,
) -> Real:
    """(M,) factors that give the tone its level; 1 for `excluded` channels, which need no tone.

    `paths` is one file of all channels, one mono file for all, or a file for each channel.
    """
    if len(paths) not in (1, n_channels):
        raise InputError(
            f"There are {len(paths)} calibrator recordings for {n_channels} channels; "
            "give one, or one for each channel."
        )
    kept = np.setdiff1d(np.arange(n_channels), list(excluded))
    jobs = [(paths[0], kept)] if len(paths) == 1 else [(paths[at], at[None]) for at in kept]
    power = np.zeros(n_channels)
    for path, channels in jobs:
        with open_input(path, n_channels_hint=n_channels) as source:
            if not isinstance(source, Recording) or source.n_channels not in (1, n_channels):
                raise InputError(
                    f"{path} is not a recording of 1 or {n_channels} channels; "
                    "record the calibrator as the measurement was recorded."
                )
            columns = channels if source.n_channels > 1 else np.zeros(1, int)
            power[channels] = _tone_power(source, columns, frequency_hz)
    # A microphone that was passed over still hears the calibrator on its neighbours.
    for channel in kept[power[kept] * _MOST_SPREAD < np.median(power[kept])]:
        raise InputError(
            f"The calibrator's tone is more than 25 dB weaker on channel {channel} than on the "
            "others; record that channel again, or add it to input.exclude_channels."
        )
    factors = np.ones(n_channels)
    factors[kept] = reference_pressure_pa * 10 ** (level_db / 20) / np.sqrt(power[kept])
    return factors


def _tone_power(source: Recording, channels: Index, frequency_hz: float) -> Real:
    """The tone's mean square on its plateau, whenever in the recording that is."""
    size = min(source.n_samples, round(max(_STEP_S, 20 / frequency_hz) * source.sample_rate_hz))
    plan = plan_spectra(source, block_size=max(size, 8), frame_s=size / source.sample_rate_hz)
    plan = replace(plan, blocks=Blocks(size, size, "hann", size))  # a steady tone needs no overlap
    reach_hz = max(_TONE_WIDTH * frequency_hz, _WINDOW_BINS * source.sample_rate_hz / size)
    in_tone = abs(plan.frequency_hz - frequency_hz) <= reach_hz
    steps, peaks = [], []
    for spectra in stream_spectra(
        source,
        plan,
        channels=channels,
        gains=np.ones(len(channels)),
        watch=lambda samples: peaks.append(abs(samples[:, channels]).max(axis=0)),
    ):
        tone, total = (spectra.channel_power[bins].sum(axis=0) for bins in (in_tone, np.s_[1:]))
        steps.append(np.where(tone > _LEAST_TONE_SHARE * total, tone, 0))
    power = np.empty(len(channels))
    for at, (tone, peak) in enumerate(zip(np.transpose(steps), np.transpose(peaks), strict=True)):
        subject = f"Channel {channels[at]} of {source.name}"
        if not tone.any():
            raise InputError(
                f"{subject} holds no clear tone at {frequency_hz:g} Hz; check the recording and "
                "the calibrator's frequency_hz, or add the channel to input.exclude_channels."
            )
        plateau = tone >= _PLATEAU * tone.max()
        if source.clips_at(np.median(peak[plateau])):
            raise InputError(f"{subject} is clipped; record the calibrator at a lower level.")
        power[at] = np.median(tone[plateau])
    return power
