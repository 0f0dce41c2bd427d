"""What the window moves between the bins of a frame.

A tone fills several bins with the wavefront of its own frequency. Steered at the bins' frequencies,
it would seem to stand elsewhere in each.
"""

from dataclasses import replace

import numpy as np

from sparsebeam_cli.datatypes import Index, Leakage, Real, Spectra
from sparsebeam_cli.spectra.blocks import Blocks, window_of

_OFFSETS = np.linspace(-0.5, 0.5, 201)  # of a tone from its nearest bin
_PROMINENT = 10.0  # times the bins beside a main lobe, less what the tone itself leaks there
_MOST_TONES = 64
_REACH = 16  # bins; a Hann window leaks -80 dB that far
_FAR_LOUDER = 10.0  # a few snapshots of a flat spectrum seldom differ more
_LOW_BINS = 10  # up to here, the next bin's frequency differs by a tenth or more


def with_leakage(spectra: Spectra) -> Spectra:
    """Unchanged if they are not those of a known window."""
    blocks = window_of(spectra.bin_worth) if spectra.bin_width_hz else None
    return replace(spectra, leakage=_leakage(spectra, blocks)) if blocks else spectra


def _leakage(spectra: Spectra, blocks: Blocks) -> Leakage:
    power = spectra.channel_power.mean(axis=1)
    assert spectra.bin_width_hz
    bins = np.rint(spectra.frequency_hz / spectra.bin_width_hz).astype(int)
    lobe = len(blocks.taps) // 2 + 1  # the main lobe reaches this many bins each way
    around = np.arange(-lobe - 1, lobe + 2)
    padded = np.full(bins[-1] + 2 * lobe + 3, np.nan)  # NaN: the bin was not chosen
    padded[bins + lobe + 1] = power
    beside = padded[(bins + lobe + 1)[:, None] + around]
    rims = np.fmax(beside[:, 0], beside[:, -1])
    is_peak = (power >= np.fmax.reduce(beside, axis=1)) & (power > _PROMINENT * rims)
    peaks = np.flatnonzero(is_peak & ~np.isnan(beside[:, lobe : lobe + 3]).any(axis=1))
    peaks = peaks[np.argsort(-power[peaks])[:_MOST_TONES]]

    tone_hz, tone_share, leaked = np.full(len(bins), np.nan), np.zeros(len(bins)), 0 * power
    if not len(peaks):
        return Leakage(tone_hz, tone_share, _from_far_louder(power, bins, blocks))
    shapes = blocks.response(around - _OFFSETS[:, None])
    inner = slice(lobe, lobe + 3)
    for peak in peaks[::-1].tolist():
        shares = shapes[:, inner] / shapes[:, inner].sum(axis=1, keepdims=True)
        best = abs(shares - beside[peak, inner] / beside[peak, inner].sum()).sum(axis=1).argmin()
        response = blocks.response(bins - bins[peak] - _OFFSETS[best])
        predicted = response * power[peak] / response[peak]
        filled = predicted > power / 2
        if filled[peak - 1 : peak + 2][predicted[peak - 1 : peak + 2] > rims[peak]].all():
            tone_hz[filled] = (bins[peak] + _OFFSETS[best]) * spectra.bin_width_hz
            tone_share[filled] = response[filled]
            leaked += predicted * (bins != bins[peak])
    return Leakage(tone_hz, tone_share, np.maximum(leaked, _from_far_louder(power, bins, blocks)))


def _from_far_louder(power: Real, bins: Index, blocks: Blocks) -> Real:
    """What each bin takes in from far louder ones, as past the edge of a narrow noise."""
    apart = np.r_[-_REACH:0, 1 : _REACH + 1]
    padded = np.zeros(bins[-1] + 2 * _REACH + 1)
    padded[bins + _REACH] = power
    excess = padded[bins[:, None] + _REACH + apart] - _FAR_LOUDER * power[:, None]
    # A neighbour's wavefront is nearly the bin's own, but for the lowest bins.
    excess[:, abs(apart) == 1] *= np.minimum(_LOW_BINS / bins.clip(min=1), 1)[:, None] ** 2
    response = blocks.response(apart[:, None] - _OFFSETS[::20]).max(axis=1)
    return np.minimum(excess.clip(min=0) @ response, power)
