"""Streams an input into the spectra of one frame after another, in bounded memory.

A frame is worked through in segments. The threads first transform disjoint blocks of a segment,
then add it to the CSMs of disjoint bins, so no sum depends on how many threads there are.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sparsebeam_cli.datatypes import Complex, Index, Real, Spectra
from sparsebeam_cli.errors import InputError
from sparsebeam_cli.io.sources import Input, Precision, Recording
from sparsebeam_cli.spectra.blocks import Blocks
from sparsebeam_cli.spectra.framing import Cut, cuts
from sparsebeam_cli.spectra.leakage import with_leakage
from sparsebeam_cli.spectra.onsets import OnsetKeeper
from sparsebeam_cli.spectra.plan import SpectrumPlan
from sparsebeam_cli.spectra.transforms import block_transform

Watch = Callable[[Real], None]
_ForEach = Callable[[Callable[[int], Any], range], Iterable[Any]]

_PIECE_VALUES = 2**20  # windowed samples that a thread transforms at a time
_SEGMENT_VALUES = 2**24
_SEGMENT_BLOCKS = 512
_PRODUCT_VALUES = 2**17  # of the bins that are multiplied at a time, so that they stay in cache
_LONG_FRAME_VALUES = 2**22  # from here on threads and single precision pay

# Single precision adds noise over 130 dB below the mean square to each bin, and 1e-7 of a bin's
# power to the eigenvalues of its CSM. It is kept only where the data lies well above both.
_LEAST_BIN_SHARE = 1e-11
_LEAST_INCOHERENT_SHARE = 1e-5
_SINGLE_RANGE = (1e-28, 1e28)


def stream_spectra(
    source: Input,
    plan: SpectrumPlan,
    *,
    channels: Index,
    gains: Real,
    conjugate: bool = False,
    phases: bool = False,
    onsets: bool = False,
    workers: int = 1,
    progress: Callable[[float], None] = lambda share: None,
    watch: Watch = lambda samples: None,
) -> Iterator[Spectra]:
    """The spectra of `channels` times `gains`, for each frame.

    `phases` asks for `Spectra.phase_csm` wherever the snapshots are not kept, and `onsets` for
    `Spectra.onsets`. `progress` is told the share that is done. `watch` is shown the samples of
    all the input's channels, from any thread.
    """
    if isinstance(source, Recording):
        frames = _frames(source, plan, channels, phases, onsets, workers, progress, watch)
    else:
        frames = iter([source.read(plan.bins, channels)])
        progress(1.0)
    for spectra in frames:
        _calibrate(spectra, np.asarray(gains, float), conjugate)
        yield with_leakage(spectra)


def advanced(spectra: Spectra, lead_s: Real) -> Spectra:
    """With each channel earlier by a time that is short against a block."""
    turns = np.exp(2j * np.pi * np.outer(spectra.frequency_hz, lead_s))[..., None]
    pairs = turns * turns.conj().mT
    if onsets := spectra.onsets:
        onsets = onsets._replace(snapshots=onsets.snapshots * turns, lulls=onsets.lulls * turns)
    return replace(
        spectra,
        snapshots=None if spectra.snapshots is None else spectra.snapshots * turns,
        stored_csm=None if spectra.stored_csm is None else spectra.stored_csm * pairs,
        phase_csm=None if spectra.phase_csm is None else spectra.phase_csm * pairs,
        onsets=onsets,
        chance=spectra.chance and advanced(spectra.chance, lead_s),
    )


def refuse_unless_finite(samples: Real, source: Recording, start: int, channels: Index) -> None:
    """`samples` are those of `channels`, from sample `start` on."""
    if not np.isfinite(samples).all():
        row, column = np.argwhere(~np.isfinite(samples))[0]
        time_s = source.start_s + (start + row) / source.sample_rate_hz
        raise InputError(
            f"Channel {channels[column]} of {source.name} has NaN or infinite samples at "
            f"{time_s:.6g} s; leave them out with input.exclude_channels, start_s or duration_s."
        )


def _frames(
    source: Recording,
    plan: SpectrumPlan,
    channels: Index,
    phases: bool,
    onsets: bool,
    workers: int,
    progress: Callable[[float], None],
    watch: Watch,
) -> Iterator[Spectra]:
    blocks = plan.blocks
    assert blocks is not None
    keeper = OnsetKeeper(blocks, len(plan.bins) * len(channels)) if onsets else None
    for index, cut in enumerate(cuts(source, blocks)):
        blank = Spectra(
            plan.frequency_hz,
            cut.n_blocks,
            time_s=source.start_s + (cut.own.start + cut.own.stop) / 2 / source.sample_rate_hz,
            bin_width_hz=source.sample_rate_hz / blocks.size,
            snapshot_worth=blocks.snapshot_worth * cut.filled,
            bin_worth=blocks.bin_worth,
        )
        frame = _Frame(source, blocks, plan.bins, channels, cut, phases, keeper, watch)
        spectra = frame.spectra(blank, workers, partial(_report, progress, index, len(plan.time_s)))
        spectra = replace(spectra, onsets=keeper.kept()) if keeper else spectra
        _calibrate(spectra, np.full(len(channels), cut.filled**-0.5), conjugate=False)
        yield spectra


def _report(progress: Callable[[float], None], index: int, n_frames: int, share: float) -> None:
    progress((index + share) / n_frames)


def _calibrate(spectra: Spectra, gains: Real, conjugate: bool) -> None:
    """In place: the arrays are new, and can be large."""
    products = np.outer(gains, gains)
    for values, factors in (
        (spectra.snapshots, gains[:, None]),
        (spectra.onsets and spectra.onsets.snapshots, gains[:, None]),
        (spectra.onsets and spectra.onsets.lulls, gains[:, None]),
        (spectra.stored_csm, products),
        (spectra.phase_csm, np.sign(products)),
    ):
        if values is not None and (factors != 1).any():
            values *= factors
        if values is not None and conjugate:
            np.conjugate(values, out=values)


@contextmanager
def _threads(count: int) -> Iterator[_ForEach]:
    if count <= 1:
        yield map
        return
    pool = ThreadPoolExecutor(count)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True, eq=False)
class _Frame:
    source: Recording
    blocks: Blocks
    bins: Index
    channels: Index
    cut: Cut
    phases: bool
    keeper: OnsetKeeper | None
    watch: Watch

    def spectra(self, blank: Spectra, workers: int, progress: Callable[[float], None]) -> Spectra:
        """`blank` with the snapshots, while they are the smaller, or else with the CSMs."""
        n_blocks, n_channels = self.cut.n_blocks, len(self.channels)
        is_long = n_blocks * self.blocks.size * n_channels >= _LONG_FRAME_VALUES
        with _threads(workers if is_long else 1) as for_each:
            if n_blocks <= n_channels:
                parts = np.empty((len(self.bins), 2, n_blocks, n_channels))
                self._fill(parts, 0, for_each)
                progress(1.0)
                return replace(blank, snapshots=_complex(parts[:, 0].mT, parts[:, 1].mT))
            packed = self._sum_products(np.float32, for_each, progress) if is_long else None
            if packed is None:
                packed = self._sum_products(np.float64, for_each, progress)
        assert packed is not None
        packed /= 2 * n_blocks
        csm = _complex(packed, packed)
        csm.real += packed.mT
        csm.imag -= packed.mT
        return replace(blank, stored_csm=csm[0], phase_csm=csm[1] if self.phases else None)

    def _sum_products(
        self, precision: Precision, for_each: _ForEach, progress: Callable[[float], None]
    ) -> Real | None:
        """The real plus the imaginary part of sum(X X^H); None if `precision` does not suffice.

        (1, F, M, M), or (2, F, M, M) with the same for X / |X|.
        """
        n_bins, n_channels, n_blocks = len(self.bins), len(self.channels), self.cut.n_blocks
        most = _SEGMENT_VALUES * 4 // precision().itemsize // (2 * n_bins * n_channels)
        most = min(max(most, n_channels // 4, 1), max(_SEGMENT_BLOCKS, 4 * self._piece_blocks))
        length = -(-n_blocks // -(-n_blocks // most))
        buffer = np.empty(n_bins * 2 * length * n_channels, precision)
        packed = np.zeros((1 + self.phases, n_bins, n_channels, n_channels))
        step = max(1, _PRODUCT_VALUES // (2 * length * n_channels))
        mean_square = np.zeros(n_channels)
        for first in range(0, n_blocks, length):
            count = min(length, n_blocks - first)
            parts = buffer[: n_bins * 2 * count * n_channels].reshape(n_bins, 2, count, n_channels)
            mean_square += self._fill(parts, first, for_each)
            list(for_each(partial(_add_products, packed, parts, step), range(0, n_bins, step)))
            # Checked after the first segment too, so that little is wasted on a clean tone.
            judged = precision is np.float32 and (first == 0 or first + count == n_blocks)
            if judged and not _single_suffices(packed[0], mean_square):
                return None
            progress((first + count) / n_blocks)
        if not np.isfinite(packed).all():
            raise InputError(f"The samples of {self.source.name} are too large; scale them down.")
        return packed

    @property
    def _piece_blocks(self) -> int:
        return max(1, _PIECE_VALUES // (self.blocks.size * self.source.n_channels))

    def _fill(self, parts: Real, first: int, for_each: _ForEach) -> Real:
        """Put the spectra of the blocks from `first` on in `parts`, (F, real and imaginary, L, M).

        Returns each channel's mean square, summed over those blocks.
        """
        step = self._piece_blocks

        def fill_piece(offset: int) -> Real:
            with np.errstate(all="ignore"):  # what is not finite is dealt with afterwards
                return self._fill_piece(parts[:, :, offset : offset + step], first + offset)

        mean_square = np.sum(list(for_each(fill_piece, range(0, parts.shape[2], step))), axis=0)
        if self.keeper:
            self.keeper.add(parts, first, self.cut.n_blocks)
        return mean_square

    def _fill_piece(self, parts: Real, first: int) -> Real:
        blocks, count, precision = self.blocks, parts.shape[2], parts.dtype.type
        cut, start = self.cut, self.cut.first + first * blocks.hop
        is_last = first + count == cut.n_blocks
        stop = max(start + blocks.span(count), cut.own.stop if is_last else 0)
        samples = cut.source.read(start, stop, precision)
        own = range(
            max(start, cut.own.start),
            min(stop if is_last else start + count * blocks.hop, cut.own.stop),
        )
        if own and cut.source is self.source:
            self.watch(samples[own.start - start : own.stop - start])
        elif own:  # as recorded, not as faded
            self.watch(self.source.read(own.start, own.stop, precision))
        if len(self.channels) < samples.shape[1] or (np.diff(self.channels) < 0).any():
            samples = samples.take(self.channels, axis=1)
        # Single precision needs only an estimate: what is not finite shows in the blocks' spectra.
        some = samples if is_last or precision is np.float64 else samples[::7]
        energy = np.einsum("sm,sm->m", some, some)
        if precision is np.float64 and not np.isfinite(energy).all():
            refuse_unless_finite(samples, self.source, start, self.channels)
        block_transform(blocks, self.bins, len(self.channels), precision)(samples, parts)
        return np.asarray(energy * (count / len(some)))


def _add_products(packed: Real, parts: Real, step: int, first_bin: int) -> None:
    """A Hermitian matrix is fixed by its real plus its imaginary part: half the multiplications."""
    bins = slice(first_bin, first_bin + step)
    plain = parts[bins]
    mixed = np.empty_like(plain)
    stacked = (len(plain), -1, plain.shape[-1])
    with np.errstate(all="ignore"):
        for of_phases, total in enumerate(packed):
            if of_phases:
                modulus = np.sqrt(plain[:, :1] ** 2 + plain[:, 1:] ** 2)
                plain = plain / np.where(modulus > 0, modulus, 1)
            np.add(plain[:, 0], plain[:, 1], out=mixed[:, 0])
            np.subtract(plain[:, 1], plain[:, 0], out=mixed[:, 1])
            total[bins] += mixed.reshape(stacked).mT @ plain.reshape(stacked)


def _single_suffices(packed: Real, mean_square: Real) -> bool:
    power = np.diagonal(packed, axis1=1, axis2=2)
    lowest, highest = _SINGLE_RANGE
    if not (lowest < mean_square.max() < highest and np.isfinite(power).all()):
        return False
    if (power < _LEAST_BIN_SHARE * mean_square).any():
        return False
    # What one source leaves unexplained shows in the coherence of successive channels.
    above, below = (np.diagonal(packed, side, 1, 2) for side in (1, -1))
    product = power[:, 1:] * power[:, :-1]
    incoherent = (product - (above**2 + below**2) / 2).sum(axis=1)
    return bool((incoherent >= _LEAST_INCOHERENT_SHARE * product.sum(axis=1)).all())


def _complex(real: Real, imaginary: Real) -> Complex:
    result = np.empty(real.shape, complex)
    result.real, result.imag = real, imaginary
    return result
