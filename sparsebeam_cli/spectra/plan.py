"""Which bins, bands and frames a run computes. All is refused here, before any sample is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsebeam_cli.datatypes import Band, Index, Real
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.sources import Input, Recording, StoredSpectra
from sparsebeam_cli.limits import MAX_BLOCK_SIZE, MAX_SPECTRA_BYTES, refuse_above
from sparsebeam_cli.spectra.bands import StandardBand, power_weights, shares_in, standard_bands
from sparsebeam_cli.spectra.blocks import Blocks
from sparsebeam_cli.spectra.framing import frame_edges, seamless_blocks

_USUAL_BLOCK = 1024
_TONE_BINS = 4  # the width of a tone under Hann's window
_ROUNDING = 1e-6
# How far a stored bin of unknown width may lie from the frequency that it stands for.
_NEAR_ENOUGH = 0.06


@dataclass(frozen=True, eq=False)
class SpectrumPlan:
    frequency_hz: Real  # (F,), the chosen bins
    bins: Index  # (F,), their places in the FFT or in the file
    bands: list[Band]  # one for each map of a frame
    weights: Real  # (F,), factors on power
    time_s: Real  # (T,), frame centres
    n_snapshots: int  # in each frame but the first and the last
    blocks: Blocks | None  # None for stored spectra

    @property
    def framed(self) -> bool:
        return self.blocks is not None and self.blocks.seamless


@dataclass(frozen=True, eq=False)
class _Offer:
    """The bins that an input can give: never 0 Hz, nor a recording's Nyquist frequency."""

    source: Input
    bins: Index
    frequency_hz: Real
    width_hz: float | None

    def refusal(self, fault: str, needed_width_hz: float) -> InputError:
        if isinstance(self.source, Recording):
            samples = self.source.sample_rate_hz / needed_width_hz
            return InputError(
                f"{fault}, with bins {self.width_hz:.4g} Hz wide; set spectrum.block_size to "
                f"{2 ** math.ceil(math.log2(samples))}, or choose other frequencies."
            )
        held_hz = self.frequency_hz
        held = f"{len(held_hz)} bins from {held_hz[0]:g} to {held_hz[-1]:g} Hz"
        return InputError(
            f"{fault} in {self.source.name}, which holds "
            f"{held if len(held_hz) > 1 else f'only {held_hz[0]:g} Hz'}; "
            "choose from those, or compute the spectra again."
        )


def plan_spectra(
    source: Input,
    *,
    block_size: int | None = None,
    overlap: float = 0.5,
    window: str = "hann",
    frequencies_hz: Sequence[float] | None = None,
    range_hz: Sequence[float] | None = None,
    bands: str | None = None,
    weighting: str = "Z",
    frame_s: float | None = None,
    orders: Sequence[float] | None = None,
) -> SpectrumPlan:
    """The arguments are the keys of the config's `spectrum` section.

    Only the tacho tells the frequencies of `orders`, so these get all bins for now.
    """
    if isinstance(source, Recording):
        if block_size is None:
            block_size, range_hz = _default_block(source, frequencies_hz, range_hz, bands, frame_s)
        blocks = _blocks(source, block_size, overlap, window, frame_s)
        edges = frame_edges(blocks, source.n_samples)
        time_s = source.start_s + (edges[:-1] + edges[1:]) / 2 / source.sample_rate_hz
        n_snapshots = blocks.count
        if asked_hz := frequencies_hz or range_hz:
            _refuse_above_nyquist(source, max(asked_hz), f"{max(asked_hz):g} Hz is")
        bins, width_hz = np.arange(1, (block_size + 1) // 2), source.sample_rate_hz / block_size
        offer = _Offer(source, bins, bins * width_hz, width_hz)
    else:
        if frame_s is not None:
            raise InputError(
                f"{source.name} holds spectra, which have no time axis; "
                "leave out spectrum.frame_s, or give the recording."
            )
        blocks, time_s, n_snapshots = None, np.array([source.time_s]), source.n_snapshots
        offer = _stored_offer(source)
    if bands in (None, "total"):
        chosen = _nearest(offer, frequencies_hz) if frequencies_hz else _within(offer, range_hz)
        maps = _plain_bands(offer.frequency_hz[chosen], offer.width_hz, bands == "total")
    else:
        chosen, maps = _fractional_octaves(offer, str(bands), frequencies_hz, range_hz)
    size = 16 * len(chosen) * source.n_channels * min(source.n_channels, n_snapshots)
    fix = "choose fewer frequencies or a smaller spectrum.block_size"
    refuse_above(MAX_SPECTRA_BYTES, size, "bytes of spectra", fix)
    frequency_hz = offer.frequency_hz[chosen]
    weights = power_weights(weighting, frequency_hz)
    return SpectrumPlan(
        frequency_hz, offer.bins[chosen], maps, weights, time_s, n_snapshots, blocks
    )


def _default_block(
    source: Recording,
    frequencies_hz: Sequence[float] | None,
    range_hz: Sequence[float] | None,
    bands: str | None,
    frame_s: float | None,
) -> tuple[int, Sequence[float] | None]:
    """A block so long that the lowest band holds a tone, if a frame allows it; and the range."""
    rate_hz, width_hz = source.sample_rate_hz, math.inf
    if bands == "total" and range_hz:
        width_hz = range_hz[1] - range_hz[0] or math.inf
    elif bands not in (None, "total"):
        wanted = wanted_bands(str(bands), frequencies_hz, range_hz)
        if not (frequencies_hz or range_hz):
            least_hz = rate_hz / _USUAL_BLOCK
            wanted = [
                b
                for b in wanted
                if b.upper_hz - b.lower_hz >= least_hz and b.upper_hz <= rate_hz / 2
            ]
            range_hz = (wanted[0].nominal_hz, wanted[-1].nominal_hz) if wanted else None
        width_hz = wanted[0].upper_hz - wanted[0].lower_hz if wanted else math.inf
    size = _USUAL_BLOCK
    frame_samples = min(source.n_samples, (frame_s or math.inf) * rate_hz)
    while size * width_hz < _TONE_BINS * rate_hz and 2 * size <= min(frame_samples, MAX_BLOCK_SIZE):
        size *= 2
    return size, range_hz


def wanted_bands(
    kind: str, frequencies_hz: Sequence[float] | None, range_hz: Sequence[float] | None
) -> list[StandardBand]:
    bands = standard_bands(kind)
    if frequencies_hz:
        return [b for b in bands if any(b.lower_hz <= each < b.upper_hz for each in frequencies_hz)]
    return [band for band in bands if not range_hz or _between(band.nominal_hz, *range_hz)]


def _blocks(
    source: Recording, size: int, overlap: float, window: str, frame_s: float | None
) -> Blocks:
    if source.n_samples < size:
        raise InputError(
            f"{source.name} has {source.n_samples} samples, which is shorter than one block of "
            f"{size}; lower spectrum.block_size, or use a longer recording."
        )
    hop = max(1, round(size * (1 - overlap)))
    if frame_s is not None:
        if frame_s * source.sample_rate_hz >= source.n_samples + 0.5:
            raise InputError(
                f"spectrum.frame_s is {frame_s:g} s, but {source.name} lasts only "
                f"{source.duration_s:g} s; lower it, or leave it out."
            )
        frame_samples = round(frame_s * source.sample_rate_hz)
        if frame_samples < size:
            raise InputError(
                f"A frame of {frame_s:g} s has {frame_samples} samples, which is shorter than one "
                f"block of {size}; raise spectrum.frame_s or lower spectrum.block_size."
            )
        return seamless_blocks(size, hop, window, frame_samples)
    return Blocks(size, hop, window, source.n_samples)


def _refuse_above_nyquist(source: Recording, frequency_hz: float, subject: str) -> None:
    nyquist_hz = source.sample_rate_hz / 2
    if frequency_hz > nyquist_hz:
        raise InputError(
            f"{subject} above the Nyquist frequency of {source.name}, {nyquist_hz:g} Hz; "
            "choose lower frequencies."
        )


def _stored_offer(source: StoredSpectra) -> _Offer:
    bins = np.flatnonzero(source.frequency_hz > 0)
    if len(bins) == 0:
        raise InputError(f"{source.name} holds no frequency above 0 Hz; compute its spectra again.")
    width_hz, steps_hz = source.bin_width_hz, np.diff(source.frequency_hz)
    if width_hz is None and len(steps_hz) > 1 and np.ptp(steps_hz) < 0.01 * steps_hz.mean():
        width_hz = float(steps_hz.mean())
    return _Offer(source, bins, source.frequency_hz[bins], width_hz)


def _nearest(offer: _Offer, frequencies_hz: Sequence[float]) -> Index:
    wanted_hz, held_hz = np.asarray(frequencies_hz, float), offer.frequency_hz
    nearest = np.searchsorted((held_hz[1:] + held_hz[:-1]) / 2, wanted_hz)
    reach_hz = offer.width_hz / 2 if offer.width_hz else _NEAR_ENOUGH * wanted_hz
    missed = abs(held_hz[nearest] - wanted_hz) > reach_hz * (1 + _ROUNDING)
    if isinstance(offer.source, Recording):
        missed &= nearest == 0  # the last bin stands in for the Nyquist frequency
    if missed.any():
        lowest_hz = wanted_hz[missed].min()
        raise offer.refusal(f"No bin lies near {lowest_hz:g} Hz", lowest_hz / 2)
    return np.unique(nearest)


def _within(offer: _Offer, range_hz: Sequence[float] | None) -> Index:
    lower_hz, upper_hz = range_hz or (0, np.inf)
    chosen = np.flatnonzero(_between(offer.frequency_hz, lower_hz, upper_hz))
    if len(chosen) == 0:
        fault = f"No bin lies between {lower_hz:g} and {upper_hz:g} Hz"
        if lower_hz == upper_hz:
            raise InputError(f"{fault}; widen spectrum.range_hz, or use spectrum.frequencies_hz.")
        raise offer.refusal(fault, upper_hz - lower_hz)
    return chosen


def _between(frequency_hz: Real | float, lower_hz: float, upper_hz: float) -> Real:
    slack = 1 + _ROUNDING
    return np.asarray((frequency_hz >= lower_hz / slack) & (frequency_hz <= upper_hz * slack))


def _plain_bands(frequency_hz: Real, width_hz: float | None, total: bool) -> list[Band]:
    half_hz, centres_hz = (width_hz or 0.0) / 2, frequency_hz.tolist()
    if total:
        first_hz, last_hz, count = centres_hz[0], centres_hz[-1], len(centres_hz)
        edges_hz = (first_hz - half_hz, last_hz + half_hz)
        return [Band(math.sqrt(first_hz * last_hz), *edges_hz, slice(0, count), np.ones(count))]
    whole = np.ones(1)
    return [
        Band(centre_hz, centre_hz - half_hz, centre_hz + half_hz, slice(index, index + 1), whole)
        for index, centre_hz in enumerate(centres_hz)
    ]


def _fractional_octaves(
    offer: _Offer,
    kind: str,
    frequencies_hz: Sequence[float] | None,
    range_hz: Sequence[float] | None,
) -> tuple[Index, list[Band]]:
    wanted = wanted_bands(kind, frequencies_hz, range_hz)
    if not (frequencies_hz or range_hz):
        wanted = [band for band in wanted if _band_refusal(offer, kind, band) is None]
    if not wanted:
        raise InputError(
            f"The chosen frequencies of {offer.source.name} take in no {kind} band; widen them to "
            "hold the centre of one, or set spectrum.bands: total."
        )
    for band in wanted:
        if refusal := _band_refusal(offer, kind, band):
            raise refusal
    shares = np.array([shares_in(band, offer.frequency_hz, offer.width_hz) for band in wanted])
    chosen = np.flatnonzero(shares.any(axis=0))
    maps = []
    for band, row in zip(wanted, shares[:, chosen], strict=True):
        inside = np.flatnonzero(row)
        bins = slice(int(inside[0]), int(inside[-1]) + 1)
        maps.append(Band(*band, bins, row[bins]))
    return chosen, maps


def _band_refusal(offer: _Offer, kind: str, band: StandardBand) -> InputError | None:
    subject = f"The {kind} band at {band.nominal_hz:g} Hz"
    width_hz = band.upper_hz - band.lower_hz
    if offer.width_hz and width_hz < offer.width_hz:
        return offer.refusal(f"{subject} is too narrow for the resolution", width_hz / 2)
    if isinstance(offer.source, Recording):
        try:
            _refuse_above_nyquist(offer.source, band.upper_hz, f"{subject} reaches")
        except InputError as refusal:
            return refusal
        return None
    held = shares_in(band, offer.frequency_hz, offer.width_hz).sum()
    if held < (0.99 * width_hz / offer.width_hz if offer.width_hz else 1):
        edges = f"{band.lower_hz:.0f} to {band.upper_hz:.0f} Hz"
        return offer.refusal(f"{subject} ({edges}) is not whole", width_hz)
    return None
