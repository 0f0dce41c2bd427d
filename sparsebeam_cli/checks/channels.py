"""Channels that would give a plausible wrong map: dead, duplicated or clipped ones."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.sources import Input, Recording, StoredSpectra
from sparsebeam_cli.spectra.frames import refuse_unless_finite
from sparsebeam_cli.spectra.plan import SpectrumPlan

_EXCERPTS = 16
_EXCERPT_SAMPLES = 256
_SCAN_VALUES = 2**16
_SCAN_PIECES = 64
_SURVEY_BINS = 32
_MOST_NAMED = 12

# Against the upper quartile of the channels, which neither a source beside one microphone nor a
# whole dead bank moves.
_DEAD_BELOW = 10 ** (-30 / 10)
# Less far down, a channel is dead if it shares nothing with the others while they share much.
_WEAK_BELOW = 10 ** (-12 / 10)
_SURELY_DEAD = 10 ** (-60 / 10)
_EVEN = 2.0
_MANY_FIELDS = 4
_FEW_SNAPSHOTS = 4
_COHERENT = 0.5
_DUPLICATE_MISFIT = 1e-10
_FLAT_TOP_SHARE = 0.002
_LEAST_CLIPPED_SAMPLES = 4


@dataclass(eq=False)
class ChannelCheck:
    source: Input
    channels: Index
    alive: np.ndarray  # a mask over `channels`
    findings: list[str]
    flat_topped: np.ndarray  # a mask over `channels`
    _peak: Real = field(init=False)
    _at_full_scale: Index = field(init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._peak = np.zeros(self.source.n_channels)
        self._at_full_scale = np.zeros(self.source.n_channels, int)

    def watch(self, samples: Real) -> None:
        """Count the samples at full scale; the stream shows them all, from several threads."""
        source = self.source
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
        if len(clipped) == 0:
            return self.findings
        return [
            *self.findings,
            f"{_subject(clipped)} clipped, which adds false harmonics and lowers the level; "
            "record with less gain, or use input.exclude_channels.",
        ]


def check_channels(
    source: Input, plan: SpectrumPlan, channels: Index, gains: Real, keep_dead: bool = False
) -> ChannelCheck:
    """Survey a bounded sample of the input, before any frame is solved."""
    gains = np.asarray(gains, float)
    flat_topped = np.zeros(len(channels), bool)
    if isinstance(source, Recording):
        excerpts = _excerpts(source, channels)
        flat_topped = _flat_topped(excerpts.reshape(-1, len(channels)))
        survey = _Survey.of_samples(excerpts)
        survey.power = _second_opinion(survey.power, source, channels)
    else:
        survey = _Survey.of_spectra(_some_bins(source, plan, channels))
    if not (survey.power * gains).any():
        raise InputError(
            f"{source.name} is silent in all that was chosen of it; "
            "check the recording, the calibration and the choice of channels."
        )
    dead = survey.dead(gains)
    findings = []
    if dead.any():
        if not keep_dead and (~dead).sum() < 2:
            raise InputError(
                f"{_subject(channels[dead])} dead in {source.name}, which leaves only one; "
                "check the recording, or set input.dead_channels: keep."
            )
        outcome = (
            "which biases the levels; set input.dead_channels: exclude"
            if keep_dead
            else "and left out; input.dead_channels: keep would prevent that"
        )
        findings.append(f"{_subject(channels[dead])} dead, {outcome}.")
    if groups := survey.duplicates(~dead):
        named = "; ".join(_listed(channels[group]) for group in groups[:_MOST_NAMED])
        findings.append(
            f"Channels {named} are duplicates, with identical signals; "
            "unless the data is simulated without noise, check the routing and exclude the copies."
        )
    return ChannelCheck(source, channels, ~dead | keep_dead, findings, flat_topped)


@dataclass(eq=False)
class _Survey:
    power: Real  # (M,)
    csm: np.ndarray  # (bins, M, M)
    n_snapshots: int  # behind each of those CSMs

    @classmethod
    def of_samples(cls, excerpts: Real) -> "_Survey":
        # Against each excerpt's first sample, so that a stuck channel is exactly zero.
        centred = excerpts - excerpts[:, :1]
        centred -= centred.mean(axis=1, keepdims=True)
        spectra = np.fft.rfft(centred, axis=1)
        strength = np.median((spectra.real**2 + spectra.imag**2).sum(axis=0), axis=1)
        snapshots = spectra[:, np.argsort(strength)[-8:]].transpose(1, 2, 0)
        power = np.einsum("esm,esm->m", centred, centred) / centred[..., 0].size
        return cls(power, snapshots @ snapshots.conj().mT, len(excerpts))

    @classmethod
    def of_spectra(cls, spectra: Spectra) -> "_Survey":
        return cls(spectra.channel_power.sum(axis=0), spectra.csm, spectra.n_snapshots)

    @property
    def n_fields(self) -> float:
        """How many independent fields add up to the power: 1 for a single tone."""
        total = self.csm.sum(axis=0)
        return float(np.trace(total).real ** 2 / max(np.vdot(total, total).real, 1e-300))

    def dead(self, gains: Real) -> np.ndarray:
        if len(self.csm) * self.n_snapshots == 1:
            return np.zeros(len(gains), bool)  # one snapshot at one bin can have a null anywhere
        power = self.power * gains**2
        if len(self.csm) * self.n_snapshots < _FEW_SNAPSHOTS:
            return power == 0
        live = np.sort(power[power > 0])
        typical = live[min(3 * len(live) // 4, len(live) - 2)]
        # Where interference makes the other channels differ, it can also make a deep null.
        unevenness = typical / np.quantile(live[live > _DEAD_BELOW * typical], 0.25)
        if self.n_fields > _MANY_FIELDS:
            unevenness = 1.0
        dead = power <= max(_DEAD_BELOW / max(unevenness, 1) ** 3, _SURELY_DEAD) * typical
        weak = ~dead & (power < _WEAK_BELOW * typical)
        averaged = self.n_snapshots >= 8 and len(self.csm) * self.n_snapshots >= 64
        if weak.any() and averaged and unevenness < _EVEN:
            shared = self._coherence()[:, ~dead & ~weak].max(axis=1)
            by_chance = 1 / self.n_snapshots + 8 / (self.n_snapshots * np.sqrt(len(self.csm)))
            if np.median(shared[~dead & ~weak]) > _COHERENT:
                dead |= weak & (shared < by_chance)
        return dead

    def duplicates(self, live: np.ndarray) -> list[Index]:
        if len(self.csm) * self.n_snapshots == 1:
            return []
        products = self.csm.real.sum(axis=0)
        power = np.diag(products)
        misfit = power[:, None] + power - 2 * products
        same = (abs(misfit) < _DUPLICATE_MISFIT * power) & live & live[:, None]
        first_alike = np.where(same.any(axis=1), same.argmax(axis=1), np.arange(len(live)))
        return [
            np.flatnonzero(first_alike == at) for at in np.flatnonzero(np.bincount(first_alike) > 1)
        ]

    def _coherence(self) -> Real:
        """Between each pair of different channels, averaged over the bins."""
        rms = np.sqrt(np.diagonal(self.csm, axis1=1, axis2=2).real.clip(min=0))
        scale = np.divide(1, rms, out=np.zeros_like(rms), where=rms > 0)
        coherence = np.mean((abs(self.csm) * scale[:, :, None] * scale[:, None, :]) ** 2, axis=0)
        np.fill_diagonal(coherence, 0)
        return np.asarray(coherence)


def _excerpts(source: Recording, channels: Index) -> Real:
    """(excerpts, samples, M), spread over the recording."""
    length = min(_EXCERPT_SAMPLES, source.n_samples)
    count = min(_EXCERPTS, source.n_samples // length)
    starts = np.linspace(0, source.n_samples - length, count).astype(int).tolist()
    return np.stack([_read(source, start, start + length, channels) for start in starts])


def _read(source: Recording, start: int, stop: int, channels: Index) -> Real:
    samples = source.read(start, stop).take(channels, axis=1)
    refuse_unless_finite(samples, source, start, channels)
    return samples


def _second_opinion(power: Real, source: Recording, channels: Index) -> Real:
    """Where the excerpts hint at a dead channel, far more is read; at silence, everything."""
    if power.min() > _WEAK_BELOW * np.quantile(power, 0.75):
        return power
    length = max(_EXCERPT_SAMPLES, _SCAN_VALUES // source.n_channels)
    starts = range(0, source.n_samples, length)
    step = -(-len(starts) // _SCAN_PIECES)
    for first in range(step):
        for start in starts[first::step]:
            samples = _read(source, start, min(start + length, source.n_samples), channels)
            power = power + (samples - samples[0]).var(axis=0) * len(samples) / length
        if power.any():
            break
    return power


def _some_bins(source: StoredSpectra, plan: SpectrumPlan, channels: Index) -> Spectra:
    """Spread over the chosen bins; one with sound in it is sought if those have none."""
    count = max(2, min(_SURVEY_BINS, 2**22 // len(channels) ** 2))
    step = -(-len(plan.bins) // count)
    for first in range(step):
        spectra = source.read(plan.bins[first::step], channels)
        if spectra.channel_power.any():
            break
    return spectra


def _flat_topped(samples: Real) -> np.ndarray:
    """Clipped at any level: the extreme value recurs in runs, far more than the one next to it."""
    found = np.zeros(samples.shape[1], bool)
    for sign, extreme in ((1, samples.max(axis=0)), (-1, samples.min(axis=0))):
        at_top = samples == extreme
        count = np.bincount(np.flatnonzero(at_top) % len(found), minlength=len(found))
        for channel in np.flatnonzero(count > _FLAT_TOP_SHARE * len(samples)):
            if (at_top[1:, channel] & at_top[:-1, channel]).any():
                values, counts = np.unique(sign * samples[:, channel], return_counts=True)
                found[channel] |= len(values) > 64 and counts[-1] > 4 * counts[-9:-1].max() + 4
    return found


def _subject(channels: Index) -> str:
    return (
        f"Channel {channels[0]} is" if len(channels) == 1 else f"Channels {_listed(channels)} are"
    )


def _listed(channels: Iterable[int]) -> str:
    names = [str(channel) for channel in channels]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}"
