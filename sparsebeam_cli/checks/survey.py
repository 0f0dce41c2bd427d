"""A bounded sample of the input, and the dead, duplicated and flat-topped channels in it."""

from dataclasses import dataclass

import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.io.sources import Recording, StoredSpectra
from sparsebeam_cli.spectra.frames import refuse_unless_finite
from sparsebeam_cli.spectra.plan import SpectrumPlan

_EXCERPTS = (16, 64)  # the fewest and the most; between them, as many as hold _SURVEY_VALUES
_SURVEY_VALUES = 2**18
_EXCERPT_SAMPLES = 256
_EXCERPT_RATE_HZ = 32_000  # from here on, and from twice it, excerpts double in length
_SCAN_VALUES = 2**16
_SCAN_PIECES = 64
_SURVEY_BINS = 32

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


@dataclass(eq=False)
class Survey:
    power: Real  # (M,)
    csm: np.ndarray  # (bins, M, M)
    n_snapshots: int  # behind each of those CSMs
    sample: Spectra

    @classmethod
    def of_samples(cls, excerpts: Real, rate_hz: float) -> "Survey":
        # Against each excerpt's first sample, so that a stuck channel is exactly zero.
        centred = excerpts - excerpts[:, :1]
        centred -= centred.mean(axis=1, keepdims=True)
        spectra = np.fft.rfft(centred, axis=1)
        strength = np.median((spectra.real**2 + spectra.imag**2).sum(axis=0), axis=1)
        snapshots = spectra[:, np.argsort(strength)[-8:]].transpose(1, 2, 0)
        power = np.einsum("esm,esm->m", centred, centred) / centred[..., 0].size
        # The Hann window, as a sum of neighbouring bins. Bin 1 would hold the mean's leakage.
        windowed = spectra[:, 2:-1] - (spectra[:, 1:-2] + spectra[:, 3:]) / 2
        width_hz = rate_hz / excerpts.shape[1]
        frequency_hz = width_hz * np.arange(2, windowed.shape[1] + 2)
        sample = Spectra(
            frequency_hz, len(excerpts), windowed.transpose(1, 2, 0), bin_width_hz=width_hz
        )
        return cls(power, snapshots @ snapshots.conj().mT, len(excerpts), sample)

    @classmethod
    def of_spectra(cls, spectra: Spectra) -> "Survey":
        return cls(spectra.channel_power.sum(axis=0), spectra.csm, spectra.n_snapshots, spectra)

    @property
    def n_fields(self) -> float:
        """How many independent fields add up to the power: 1 for a single tone."""
        total = self.csm.sum(axis=0)
        total /= max(abs(total).max(), 1e-300)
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


def read_excerpts(source: Recording, channels: Index) -> tuple[Real, Real]:
    """(excerpts, samples, M), spread over the recording, and the times at which they start."""
    doublings = int(np.clip(np.log2(2 * source.sample_rate_hz / _EXCERPT_RATE_HZ), 0, 2))
    length = min(_EXCERPT_SAMPLES * 2**doublings, source.n_samples)
    wanted = int(np.clip(_SURVEY_VALUES // (length * source.n_channels), *_EXCERPTS))
    count = min(wanted, source.n_samples // length)
    starts = np.linspace(0, source.n_samples - length, count).astype(int)
    excerpts = [_read(source, start, start + length, channels) for start in starts.tolist()]
    return np.stack(excerpts), source.start_s + starts / source.sample_rate_hz


def _read(source: Recording, start: int, stop: int, channels: Index) -> Real:
    samples = source.read(start, stop).take(channels, axis=1)
    refuse_unless_finite(samples, source, start, channels)
    return samples


def second_opinion(power: Real, source: Recording, channels: Index) -> Real:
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


def some_bins(source: StoredSpectra, plan: SpectrumPlan, channels: Index) -> Spectra:
    """Spread over the chosen bins; one with sound in it is sought if those have none."""
    count = max(2, min(_SURVEY_BINS, 2**22 // len(channels) ** 2))
    step = -(-len(plan.bins) // count)
    for first in range(step):
        spectra = source.read(plan.bins[first::step], channels)
        if spectra.channel_power.any():
            break
    return spectra


def flat_tops(samples: Real) -> np.ndarray:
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
