"""The strongest coherent field of a few bins: the evidence on which channels are compared."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Mask, Real, Spectra

_BINS_PER_OCTAVE = 6
_MOST_BINS = 24  # bounds the cost
_RANGE = 1e-4  # of the strongest bin's power; an unknown window's leakage may lie below it
_LEAST_SNAPSHOTS = 8  # unrelated channels then have a coherence of 1/8 to 1/4
_SHARED = 0.3  # the median channel's coherence, above that of unrelated ones
_DOMINANT = 0.5  # from here on, the field is stronger than all the rest
_POWER_STEPS = 8  # leave 2^-8 of a second field that is half as strong


@dataclass(frozen=True, eq=False)
class Fields:
    frequency_hz: Real  # (F,), ascending
    pressure: Complex  # (F, M): what a channel shares with the other channels' strongest signal
    power: Real  # (F, M): all that it holds
    n_snapshots: int

    @property
    def coherence(self) -> Real:
        return abs(self.pressure) ** 2 / self.power

    @property
    def octaves(self) -> float:
        """How much of the spectrum the bins cover: a few tones cover little, however far apart."""
        return float(np.diff(np.log2(self.frequency_hz)).clip(max=0.5).sum())

    def dominant(self, highest_hz: float = np.inf) -> Self:
        """The bins, perhaps none, in which one field outweighs all others and the noise."""
        kept = (np.median(self.coherence, axis=1) > _DOMINANT) & (self.frequency_hz < highest_hz)
        chosen = self.frequency_hz[kept], self.pressure[kept], self.power[kept]
        return type(self)(*chosen, self.n_snapshots)

    def of(self, channels: Index | Mask) -> Self:
        chosen = self.pressure[:, channels], self.power[:, channels]
        return type(self)(self.frequency_hz, *chosen, self.n_snapshots)


def coherent_fields(spectra: Spectra, channels: Mask, gains: Real) -> Fields | None:
    """Of the `channels` times their `gains`; None where they share no sound."""
    if spectra.n_snapshots < _LEAST_SNAPSHOTS:
        return None
    power = spectra.channel_power[:, channels] * gains[channels] ** 2
    bins = _telling_bins(spectra, np.median(power, axis=1))
    bins = bins[(power[bins] > 0).all(axis=1)]
    if len(bins) == 0:
        return None
    # Channels are brought to one level, or a noisy one would pass for the strongest field.
    power, chosen = power[bins], spectra.select(bins)
    scale = (gains[channels] / np.sqrt(power))[..., None]
    if chosen.snapshots is None:
        factors = [chosen.csm[:, channels][..., channels] * scale * scale.mT]
    else:
        snapshots = chosen.snapshots[:, channels] * (scale / np.sqrt(chosen.n_snapshots))
        factors = [snapshots.conj().mT, snapshots]
    product = np.exp(1j * np.arange(power.shape[1]) ** 2)[:, None]  # like no plane wave
    for _ in range(_POWER_STEPS + 1):
        vector = product = product / np.linalg.norm(product, axis=-2, keepdims=True)
        for factor in factors:
            product = factor @ product
    vector, product = vector[..., 0], product[..., 0]
    # Each channel is left out of the signal that it is compared with.
    own = (vector.conj() * product).real
    of_others = own.sum(axis=1, keepdims=True) - 2 * own + abs(vector) ** 2
    shared = (product - vector) / np.sqrt(of_others.clip(min=1e-12))
    kept = np.median(abs(shared), axis=1) ** 2 > _SHARED
    if not kept.any():
        return None
    pressure = shared * np.sqrt(power)
    return Fields(chosen.frequency_hz[kept], pressure[kept], power[kept], spectra.n_snapshots)


def _telling_bins(spectra: Spectra, power: Real) -> Index:
    """The strongest in each sixth of an octave, of those that are no leakage from another."""
    frequency_hz, own = spectra.frequency_hz, power > _RANGE * power.max()
    if spectra.bin_width_hz:
        apart = abs(frequency_hz[:, None] - frequency_hz) / spectra.bin_width_hz
        # Above the Hann window's side lobes, which fall by 18 dB an octave.
        own &= power >= ((3 / (apart**2).clip(min=1) ** 3).clip(max=0.5) * power).max(axis=1)
    strongest_first = np.flatnonzero(own)[np.argsort(-power[own], kind="stable")]
    parts = np.floor(_BINS_PER_OCTAVE * np.log2(frequency_hz[strongest_first]))
    firsts = np.sort(np.unique(parts, return_index=True)[1])
    return np.sort(strongest_first[firsts[:_MOST_BINS]])
