"""The chosen bins of windowed blocks: by the FFT, or by matrix products where they are few."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.io.sources import Precision
from sparsebeam_cli.spectra.blocks import Blocks

# Fills (F, real and imaginary, L, M) from (samples, M) of the same precision.
Transform = Callable[[Real, Real], None]

_FFT_COST = 5.0  # multiplications of a matrix product that take as long as one butterfly
_MOST_KERNEL_ENTRIES = 2**20


def block_transform(
    blocks: Blocks, bins: Index, n_channels: int, precision: Precision
) -> Transform:
    return _chosen(blocks, tuple(bins.tolist()), n_channels, np.dtype(precision))


@lru_cache(maxsize=2)  # the frames of a recording, and the files of a batch, ask for the same
def _chosen(
    blocks: Blocks, chosen: tuple[int, ...], n_channels: int, precision: np.dtype
) -> Transform:
    bins, size = np.array(chosen), blocks.size
    # Where the hop divides a block, overlapping blocks share whole pieces.
    piece = blocks.hop if size % blocks.hop == 0 and blocks.hop % 2 == 0 else size
    reach = len(blocks.taps) // 2
    plain = np.flatnonzero(np.convolve(np.bincount(bins), np.ones(2 * reach + 1))) - reach
    cost = len(plain) * (piece + 4 * len(bins) * (size // piece))
    if size % 2 or cost > min(_FFT_COST * size * np.log2(size), _MOST_KERNEL_ENTRIES):
        is_range = bins[-1] - bins[0] + 1 == len(bins)
        # Written out for each channel, since NumPy broadcasts slowly along short rows.
        copies = n_channels if size * n_channels <= _MOST_KERNEL_ENTRIES else 1
        window = (blocks.window[:, None] * size).astype(precision).repeat(copies, axis=1)
        return partial(
            _by_fft, blocks.hop, window, slice(bins[0], bins[-1] + 1) if is_range else bins
        )
    kernel, mixer = _kernel_and_mixer(blocks, piece, bins, plain)
    return partial(_by_products, blocks.hop, kernel.astype(precision), mixer.astype(precision))


def _by_fft(hop: int, window: Real, bins: slice | Index, samples: Real, parts: Real) -> None:
    cut = _runs(samples, parts.shape[2], len(window), hop)
    # Only with a scale factor does NumPy keep to single precision, which is 3 times faster.
    spectra = np.fft.rfft(cut * window, axis=1, norm="forward").swapaxes(0, 1)[bins]
    parts[:, 0], parts[:, 1] = spectra.real, spectra.imag


def _by_products(hop: int, kernel: Real, mixer: Real, samples: Real, parts: Real) -> None:
    """Each piece is transformed once and without a window, its even and odd parts apart."""
    (_, n_plain, half), (count, n_channels) = kernel.shape, parts.shape[2:]
    per_block = mixer.shape[1] // (2 * n_plain)
    pieces = _runs(samples, count + per_block - 1, 2 * half, hop)
    folded = np.empty((2, len(pieces), half, n_channels), samples.dtype)
    folded[1] = pieces[:, : half - 1 : -1]
    np.add(pieces[:, :half], folded[1], out=folded[0])
    np.subtract(pieces[:, :half], folded[1], out=folded[1])
    plain = np.empty((len(pieces), 2, n_plain, n_channels), samples.dtype)
    np.matmul(kernel[:, None], folded, out=plain.swapaxes(0, 1))
    by_block = _runs(plain.reshape(-1, n_channels), count, mixer.shape[1], 2 * n_plain)
    parts[:] = (mixer @ by_block).reshape(count, -1, 2, n_channels).transpose(1, 2, 0, 3)


def _kernel_and_mixer(blocks: Blocks, piece: int, bins: Index, plain: Index) -> tuple[Real, Real]:
    """Cosines and sines of the `plain` bins about a piece's centre, (2, P, piece / 2), and what
    delays each piece to its place in the block and applies the window, (2 F, pieces x 2 P).
    """

    def turned(half_samples: Index) -> Real:  # whole turns go first, in integers
        return np.exp(
            1j * np.pi / blocks.size * (np.outer(plain, half_samples) % (2 * blocks.size))
        )

    kernel = turned(piece - 1 - 2 * np.arange(piece // 2))
    delays = turned(piece - 1 + 2 * np.arange(0, blocks.size, piece)).conj()
    apart = plain - bins[:, None] + len(blocks.taps) // 2
    taps = np.where(
        (apart >= 0) & (apart < len(blocks.taps)), blocks.taps.take(apart, mode="clip"), 0
    )
    mixer = taps[:, None, None] * delays.T[:, None] * np.array([[1], [1j]])
    mixer = np.stack([mixer.real, mixer.imag], axis=1)
    return np.stack([kernel.real, kernel.imag]), mixer.reshape(2 * len(bins), -1)


def _runs(rows: Real, count: int, length: int, step: int) -> Real:
    """(count, length, M): a view of runs of `rows` that start `step` apart."""
    strides = (step * rows.strides[0], *rows.strides)
    return as_strided(rows, (count, length, rows.shape[1]), strides, writeable=False)
