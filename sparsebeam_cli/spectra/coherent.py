"""The part of the sound that is coherent with a reference channel."""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.sources import Precision, Recording
from sparsebeam_cli.solvers.matrices import squared
from sparsebeam_cli.spectra.frames import refuse_unless_finite
from sparsebeam_cli.spectra.leakage import with_leakage
from sparsebeam_cli.spectra.plan import SpectrumPlan

_FEWEST_SNAPSHOTS = 4
_UNLUCKY = 2.0  # the mean of one snapshot's power and its standard deviation, which is as large
_LONGEST_LAG_S = 0.3  # 100 m of air
_MOST_PIECES, _MOST_MICS = 8, 8  # on which the lag is measured


def coherent_part(spectra: Spectra, lag_s: float) -> Spectra:
    """One snapshot, S_xr / sqrt(S_rr), from spectra whose last channel is the reference r.

    In L snapshots any other sound seems coherent with a share 1 / L of its power. That is `chance`.
    `lag_s` is how much the reference was delayed, so that phases refer to it as recorded.
    """
    if spectra.n_independent < _FEWEST_SNAPSHOTS:
        raise InputError(
            f"Coherence with input.reference_channel takes {_FEWEST_SNAPSHOTS} independent blocks, "
            "and a frame holds fewer; use longer frames or a smaller spectrum.block_size."
        )
    csm = spectra.csm
    coherent = csm[:, :-1, -1:] / np.sqrt(csm[:, -1:, -1:].real + 1e-300)
    rest = (csm[:, :-1, :-1] - coherent @ coherent.conj().mT) / (spectra.n_independent - 1)
    plain = replace(spectra, snapshots=None, stored_csm=None, phase_csm=None, leakage=None)
    coherent = coherent * np.exp(-2j * np.pi * spectra.frequency_hz * lag_s)[:, None, None]
    chance = replace(plain, stored_csm=rest * _UNLUCKY)
    return with_leakage(
        replace(plain, n_snapshots=1, snapshot_worth=1.0, snapshots=coherent, chance=chance)
    )


def aligned(
    source: Recording, plan: SpectrumPlan, channels: Index, reference: int
) -> tuple[Recording, float]:
    """With the reference delayed until it keeps step with the microphones, and that delay.

    Otherwise their blocks would hold different sound: a sixth of a block would cost 1.5 dB.
    """
    lag = _lag(source, plan, channels, reference)

    def read(start: int, stop: int, precision: Precision) -> Real:
        samples = source.reader(start, stop, precision).copy()
        samples[:, reference] = 0
        first = max(start - lag, source.first_sample)
        last = min(stop - lag, source.first_sample + source.n_samples)
        if first < last:
            shifted = source.reader(first, last, precision)[:, reference]
            samples[first + lag - start : last + lag - start, reference] = shifted
        return samples

    return replace(source, reader=read), lag / source.sample_rate_hz


def _lag(source: Recording, plan: SpectrumPlan, channels: Index, reference: int) -> int:
    """In samples: the peak of the cross-correlation's envelope, with each frequency weighted as
    the chosen bins' coherence is. A tone has no peak, and needs none.
    """
    longest = min(int(_LONGEST_LAG_S * source.sample_rate_hz), source.n_samples // 4)
    size = min(2 ** int(np.log2(8 * longest + 1)), source.n_samples)
    starts = np.linspace(
        0, source.n_samples - size, min(-(-source.n_samples // size), _MOST_PIECES)
    )
    columns = np.r_[channels[:: -(-len(channels) // _MOST_MICS)], reference]
    frequency_hz = np.fft.rfftfreq(size, 1 / source.sample_rate_hz)
    assert plan.blocks
    nearest = np.rint(frequency_hz * plan.blocks.size / source.sample_rate_hz).astype(int)
    products, powers = np.zeros((2, len(frequency_hz), len(columns)), complex)
    for start in starts.astype(int).tolist():
        samples = source.read(start, start + size, np.float32)[:, columns].astype(float)
        refuse_unless_finite(samples, source, start, columns)
        spectra = np.fft.rfft(samples - samples.mean(axis=0), axis=0)
        products += spectra * spectra[:, -1:].conj()
        powers += squared(spectra)
    if not powers[:, -1].any():
        raise InputError(
            f"The reference in channel {reference} of {source.name} is silent; "
            "check input.reference_channel, which counts from 0."
        )
    by_bin = [
        np.bincount(nearest, each) for each in (powers[:, :-1].real.sum(1), powers[:, -1].real)
    ]
    chosen = np.isin(nearest, plan.bins[:, None] + np.arange(-2, 3))
    weights = chosen / np.sqrt(by_bin[0] * by_bin[1] + 1e-300)[nearest]
    envelope = squared(np.fft.ifft(products[:, :-1] * weights[:, None], size, axis=0)).sum(axis=1)
    lags = np.arange(-longest, longest + 1)
    # Of peaks that are about as high, as a periodic sound has them, the nearest.
    return int(lags[(envelope[lags] * (1 - 0.5 * abs(lags) / (longest + 1))).argmax()])
