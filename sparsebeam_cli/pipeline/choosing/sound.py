"""Which frequencies hold the sound, and the `spectrum` keys that take them in."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparsebeam_cli.config.sections import Spectrum
from sparsebeam_cli.datatypes import Index, Real, Spectra
from sparsebeam_cli.io.sources import Recording
from sparsebeam_cli.physics.array_shape import ArrayShape
from sparsebeam_cli.solvers.matrices import squared
from sparsebeam_cli.solvers.row_blocks import row_blocks
from sparsebeam_cli.spectra.bands import standard_bands

_USUAL_BLOCK_S = 0.03  # in which speech is steady
_SHORTEST_BLOCK = 256
_CROSSINGS = 4  # of the array in a block: its two ends then still share 2/3 of a Hann window
_TONE_BINS = 4  # the width of a tone under Hann's window
_FEWEST_BINS = 64  # below a sound's top: a bin's error then turns it by a degree at 45 degrees
_SKIRT = 0.2  # of the loudest of the 7 bins each way: Hann's window leaks 1/4 into the next bin
_SIGNIFICANT = 10.0  # standard errors, since with few channels the tail is exponential
_LEAKAGE = 1e-6  # of a tone's power, 7 bins from it under Hann's window
_SMALLEST_APERTURE = 0.1  # wavelengths: 5 degrees of mismatch then turn a direction by 8
_WIDEST_SPACING = 2.0  # wavelengths; higher bins need a finer grid and a better known geometry
# Below this part of the highest frequency, rumble in waves longer than the array would drown the
# rest. Pink noise from 20 Hz to 20 kHz keeps half its power.
_WIDEST_RATIO = 32
_KEPT_POWER = 0.9


def usable_hz(shape: ArrayShape, speed_m_s: float) -> tuple[float, float]:
    """The frequencies that suit an array, whatever it hears."""
    lowest_m, highest_m = shape.aperture_m / _SMALLEST_APERTURE, shape.spacing_m / _WIDEST_SPACING
    return speed_m_s / lowest_m, speed_m_s / highest_m


def block_size(source: Recording, asked: Spectrum, crossing_s: float, lowest_hz: float) -> int:
    """Long enough for the array's delays and the lowest band, if a frame holds three of them."""
    if asked.block_size:
        return asked.block_size
    rate_hz = source.sample_rate_hz
    shares = {"octave": 0.7, "third-octave": 0.2, "sixth-octave": 0.1, "twelfth-octave": 0.05}
    width_hz = lowest_hz * shares.get(str(asked.bands), 1)
    if asked.range_hz and asked.bands in (None, "total"):
        width_hz = min(width_hz, asked.range_hz[1] - asked.range_hz[0] or width_hz)
    needed = rate_hz * max(_CROSSINGS * crossing_s, _TONE_BINS / width_hz)
    size = max(2 ** round(math.log2(max(_USUAL_BLOCK_S * rate_hz, _SHORTEST_BLOCK))), needed)
    frame = min(source.n_samples, (asked.frame_s or math.inf) * rate_hz)
    return int(2 ** max(min(math.ceil(math.log2(size)), math.floor(math.log2(frame / 2))), 2))


def shared_power(spectra: Spectra) -> Real:
    """(F,): the power that the channels share, and 0 where it is no more than chance gives.

    Between independent channels, the squared coherence of L snapshots has the mean 1 / L and a
    standard deviation that is about as large.
    """
    power, n_snapshots = spectra.channel_power, spectra.n_independent
    n_bins, n_mics = power.shape
    coherence = np.zeros(n_bins)
    for block in row_blocks(n_bins, n_mics**2):
        products = power[block, :, None] * power[block, None]
        total = (squared(spectra.select(block).csm) / (products + 1e-300)).sum(axis=(1, 2))
        coherence[block] = (total - n_mics) / (n_mics * (n_mics - 1)) - 1 / n_snapshots
    chance = 1 / (n_snapshots * math.sqrt(n_mics * (n_mics - 1) / 2))
    return power.mean(axis=1) * np.sqrt(coherence * (coherence > _SIGNIFICANT * chance))


def power_within(spectra: Spectra, coarse: Spectra) -> Real:
    """(F,): a mean channel's, and 0 outside the range of the `coarse` bins."""
    ends_hz = coarse.frequency_hz[[0, -1]] + (coarse.bin_width_hz or 0) * np.array([-0.5, 0.5])
    return spectra.channel_power.mean(axis=1) * (np.digitize(spectra.frequency_hz, ends_hz) == 1)


def sounding_bins(spectra: Spectra, shared: Real, usable: tuple[float, float]) -> Index:
    """From the first to the last bin with sound. What suits the array badly is left out, as long
    as two octaves of the sound remain, and nearly all of its power above them.
    """
    frequency_hz = spectra.frequency_hz
    if not shared.any():  # too few snapshots to tell, or too much noise
        shared = spectra.channel_power.mean(axis=1)
    held = shared >= _LEAKAGE * shared.max()
    if spectra.bin_width_hz:
        held &= shared >= _SKIRT * sliding_window_view(np.pad(shared, 7), 15).max(axis=1)
    top_hz = frequency_hz[held][-1]
    resolved_hz = usable[0] / _SMALLEST_APERTURE
    held &= frequency_hz >= min(np.clip(top_hz / _WIDEST_RATIO, usable[0], resolved_hz), top_hz / 4)
    below = np.cumsum(shared * held)
    enough_hz = frequency_hz[np.searchsorted(below, _KEPT_POWER * below[-1])]
    held &= frequency_hz <= max(usable[1], enough_hz)
    ends = np.flatnonzero(held)[[0, -1]]
    if spectra.leakage:  # a tone is known by its skirts, while those of a noise only mislead
        ends += np.array([-1, 1]) * (_TONE_BINS - 1) * ~np.isnan(spectra.leakage.tone_hz[ends])
    return np.arange(max(ends[0], 0), min(ends[1] + 1, len(held)))


def finest_hz(spectra: Spectra, shared: Real, bins: Index) -> float:
    """The width that the bins must resolve, so that each is steered near its sound's frequency."""
    below = np.cumsum(shared[bins])
    if not below[-1]:
        return math.inf
    quantiles = np.searchsorted(below, below[-1] * np.array([0.5, 0.99]))
    middle_hz, top_hz = spectra.frequency_hz[bins[quantiles]]
    return float(min(middle_hz / 2, top_hz * _TONE_BINS / _FEWEST_BINS))


def spectrum_keys(asked: Spectrum, spectra: Spectra, bins: Index) -> dict[str, Any]:
    """`range_hz` and `bands`, where the user has left them open."""
    if asked.frequencies_hz:
        return {}
    keys: dict[str, Any] = {} if asked.bands else {"bands": "total"}
    if asked.range_hz:
        return keys
    held_hz, width_hz = spectra.frequency_hz, spectra.bin_width_hz or 0.0
    lower_hz, upper_hz = held_hz[bins[[0, -1]]].tolist()
    unit_hz = 10.0 ** math.floor(math.log10(width_hz / 2 or lower_hz / 100))
    ends_hz = [math.floor(lower_hz / unit_hz) * unit_hz, math.ceil(upper_hz / unit_hz) * unit_hz]
    if asked.bands not in (None, "total"):
        nominal_hz = [
            band.nominal_hz
            for band in standard_bands(str(asked.bands))
            if held_hz[0] - width_hz / 2 <= band.lower_hz < upper_hz
            and lower_hz < band.upper_hz <= held_hz[-1] + width_hz / 2
            and band.upper_hz - band.lower_hz >= width_hz
        ]
        ends_hz = [nominal_hz[0], nominal_hz[-1]] if nominal_hz else ends_hz
    return {"range_hz": [float(f"{each:.10g}") for each in ends_hz]} | keys


def telling_bins(spectra: Spectra, shared: Real, bins: Index, count: int) -> Index:
    """At most `count` of `bins`: the loudest of each stretch, where that is more than leakage."""
    power = shared if shared[bins].any() else spectra.channel_power.mean(axis=1)
    if spectra.leakage:  # the tone's own bin stands for it
        is_skirt = spectra.leakage.power > spectra.channel_power.mean(axis=1) / 2
        power = power * np.where(is_skirt, _LEAKAGE**2, 1)
    bins = bins[power[bins] >= _LEAKAGE * power[bins].max()]
    # Closer at the low end, from which the search starts.
    roots = np.sqrt(spectra.frequency_hz[bins]) - np.sqrt(spectra.frequency_hz[bins[0]])
    stretches = np.rint(roots * (count - 1) / (roots[-1] or 1))
    groups = np.split(bins, np.flatnonzero(np.diff(stretches)) + 1)
    return np.array([each[power[each].argmax()] for each in groups])
