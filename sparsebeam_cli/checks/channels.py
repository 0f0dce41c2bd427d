"""Channels that would give a plausible wrong map: dead, failing, duplicated or clipped ones."""

import threading
from dataclasses import dataclass, field

import numpy as np

from sparsebeam_cli.checks.dropouts import find_dropouts, stuck_channels
from sparsebeam_cli.checks.survey import Survey, flat_tops, read_excerpts, second_opinion, some_bins
from sparsebeam_cli.checks.wording import MOST_NAMED, listed, subject
from sparsebeam_cli.datatypes import Index, Mask, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.sources import Input, Recording
from sparsebeam_cli.spectra.plan import SpectrumPlan

_LEAST_CLIPPED_SAMPLES = 4
_UNCHECKED = (
    "The stream begins in silence, so its channels are not checked; unmute the input first."
)


@dataclass(eq=False)
class ChannelCheck:
    source: Input
    channels: Index
    alive: np.ndarray  # a mask over `channels`
    findings: list[str]
    flat_topped: np.ndarray  # a mask over `channels`
    sound: Mask  # neither dead, failing nor duplicated, even where those are kept
    sample: Spectra  # of excerpts or of some bins, before the calibration
    least_swing: Real  # for each of the input's channels, in its stored unit
    _stuck: Mask = field(init=False)
    _peak: Real = field(init=False)
    _at_full_scale: Index = field(init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._peak = np.zeros(self.source.n_channels)
        self._stuck = np.zeros(self.source.n_channels, bool)
        self._at_full_scale = np.zeros(self.source.n_channels, int)

    def watch(self, samples: Real) -> None:
        """Note gaps and full scale; the stream shows all samples, from several threads."""
        source = self.source
        self._stuck[stuck_channels(samples, self.least_swing, self.channels[self.sound])] = True
        if not isinstance(source, Recording) or source.full_scale is None:
            return
        if max(samples.max(), -samples.min()) < 0.999 * source.full_scale:
            return
        magnitude = abs(samples)
        peak = magnitude.max(axis=0)
        counts = source.clips_at(magnitude).sum(axis=0) if source.clips_at(peak).any() else 0
        with self._lock:
            np.maximum(self._peak, peak, out=self._peak)
            self._at_full_scale += counts

    def warnings(self) -> list[str]:
        """Complete once the stream has ended."""
        often = self._at_full_scale >= _LEAST_CLIPPED_SAMPLES
        if isinstance(self.source, Recording):
            often &= self.source.clips_at(self._peak)  # floating point merely passes through 1
        at_full_scale = often[self.channels]
        clipped = self.channels[(at_full_scale | self.flat_topped) & self.alive]
        warnings = list(self.findings)
        if len(stuck := self.channels[self._stuck[self.channels] & self.alive]):
            warnings.append(
                f"{subject(stuck, 'drops', 'drop')} out for a moment; check the connection, and "
                "use input.exclude_channels or another stretch of time."
            )
        if len(clipped):
            warnings.append(
                f"{subject(clipped)} clipped, which adds false harmonics and lowers the level; "
                "record with less gain, or use input.exclude_channels."
            )
        return warnings


def check_channels(
    source: Input, plan: SpectrumPlan, channels: Index, gains: Real, keep_dead: bool = False
) -> ChannelCheck:
    """Survey a bounded sample of the input, before any frame is solved."""
    gains = np.asarray(gains, float)
    flat_topped = np.zeros(len(channels), bool)
    least_swing = np.zeros(source.n_channels)
    if isinstance(source, Recording):
        excerpts, time_s = read_excerpts(source, channels)
        flat_topped = flat_tops(excerpts.reshape(-1, len(channels)))
        survey = Survey.of_samples(excerpts, source.sample_rate_hz)
        least_swing[channels] = np.sqrt(survey.power)
        survey.power = second_opinion(survey.power, source, channels)
    else:
        survey = Survey.of_spectra(some_bins(source, plan, channels))
    if not (survey.power * gains).any():
        if isinstance(source, Recording) and source.wait_for:  # sound may yet come
            alive, told = np.ones(len(channels), bool), [_UNCHECKED]
            return ChannelCheck(
                source, channels, alive, told, flat_topped, ~alive, survey.sample, least_swing
            )
        raise InputError(
            f"{source.name} is silent in all that was chosen of it; "
            "check the recording, the calibration and the choice of channels."
        )
    dead = survey.dead(gains)
    findings = []
    if dead.any():
        if not keep_dead and (~dead).sum() < 2:
            raise InputError(
                f"{subject(channels[dead])} dead in {source.name}, which leaves only one; "
                "check the recording, or set input.dead_channels: keep."
            )
        outcome = (
            "which biases the levels; set input.dead_channels: exclude"
            if keep_dead
            else "and left out; input.dead_channels: keep would prevent that"
        )
        findings.append(f"{subject(channels[dead])} dead, {outcome}.")
    sound = ~dead
    if isinstance(source, Recording):
        sound, remarks = _without_dropouts(survey.sample, gains, channels, sound, time_s, keep_dead)
        findings += remarks
    alive = sound | keep_dead
    if groups := survey.duplicates(~dead):
        sound[np.concatenate(groups)] = False
        named = "; ".join(listed(channels[group]) for group in groups[:MOST_NAMED])
        findings.append(
            f"Channels {named} are duplicates, with identical signals; "
            "unless the data is simulated without noise, check the routing and exclude the copies."
        )
    return ChannelCheck(
        source, channels, alive, findings, flat_topped, sound, survey.sample, least_swing
    )


def _without_dropouts(
    sample: Spectra, gains: Real, channels: Index, live: Mask, time_s: Real, keep: bool
) -> tuple[Mask, list[str]]:
    """The `live` channels that do not fall silent, and the findings."""
    assert sample.snapshots is not None
    power = sample.snapshots.real**2 + sample.snapshots.imag**2
    silent, erratic = find_dropouts(power[:, live].transpose(2, 0, 1), gains[live] ** 2)
    failed, findings, sound = silent.any(axis=0), [], live.copy()
    if failed.any() and (~failed).sum() >= 3:
        sound[live] = ~failed
        erratic[:, failed] = False
        findings.append(
            f"{subject(channels[live][failed])} silent for part of the take, first near "
            f"{time_s[silent.any(axis=1)][0]:.3g} s{'' if keep else ', and left out'}; check the "
            "connection, or choose a sound stretch with input.start_s and input.duration_s."
        )
    if erratic.any():
        findings.append(
            f"{subject(channels[live][erratic.any(axis=0)], 'jumps', 'jump')} in level against the "
            f"others, first near {time_s[erratic.any(axis=1)][0]:.3g} s, as with a loose contact; "
            "use input.exclude_channels or another stretch of time."
        )
    return sound, findings
