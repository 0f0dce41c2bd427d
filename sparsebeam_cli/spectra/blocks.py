"""How a frame is cut into windowed blocks, and what those are worth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sparsebeam_cli.datatypes import Index, Real

_MOST_DIRECT_BINS = 32  # for fewer, a matrix product beats the FFT
_MOST_DIRECT_ENTRIES = 2**20
_COSINE_TERMS = {
    "rectangular": (1.0,),
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman": (0.42, -0.5, 0.08),
    "flattop": (0.21557895, -0.41663158, 0.277263158, -0.083578947, 0.006947368),
}


@dataclass(frozen=True, eq=False)
class Blocks:
    size: int
    hop: int
    window_name: str
    frame_samples: int

    @property
    def count(self) -> int:
        """The whole blocks in a frame."""
        return (self.frame_samples - self.size) // self.hop + 1

    def span(self, count: int) -> int:
        """The samples that `count` successive blocks cover."""
        return (count - 1) * self.hop + self.size

    @cached_property
    def window(self) -> Real:
        """Periodic, and scaled so that |FFT|^2 is the one-sided power in a bin."""
        turn = 2 * np.pi * np.arange(self.size) / self.size
        terms = enumerate(_COSINE_TERMS[self.window_name])
        window = np.sum([weight * np.cos(order * turn) for order, weight in terms], axis=0)
        return np.asarray(window * np.sqrt(2 / (self.size * window @ window)))

    @cached_property
    def snapshot_worth(self) -> float:
        """Welch's variance of an average of overlapping blocks, against independent ones."""
        window, inflation = self.window, 1.0
        for lag in range(1, min(self.count, -(-self.size // self.hop))):
            shift = lag * self.hop
            correlation = float(window[shift:] @ window[:-shift] / (window @ window))
            inflation += 2 * (1 - lag / self.count) * correlation**2
        return float(1 / inflation)

    @cached_property
    def bin_worth(self) -> float:
        """The same for an average over many neighbouring bins, which the window correlates."""
        return float(np.sum(self.window**2) ** 2 / (self.size * np.sum(self.window**4)))


class BlockTransform:
    """The chosen bins of windowed blocks."""

    def __init__(self, blocks: Blocks, bins: Index) -> None:
        self.blocks, self.bins = blocks, bins
        is_range = bins[-1] - bins[0] + 1 == len(bins)
        self._chosen = slice(bins[0], bins[-1] + 1) if is_range else bins
        self._direct = len(bins) <= min(_MOST_DIRECT_BINS, _MOST_DIRECT_ENTRIES / blocks.size)
        if self._direct:
            turn = np.outer(bins, np.arange(blocks.size)) % blocks.size * (2 * np.pi / blocks.size)
            kernel = np.stack([np.cos(turn), -np.sin(turn)], axis=1) * blocks.window
            factors = kernel.reshape(-1, blocks.size)
        else:
            factors = blocks.window[:, None] * blocks.size
        self._factors = {np.dtype(kind): factors.astype(kind) for kind in (np.float32, np.float64)}

    def __call__(self, samples: Real, parts: Real) -> None:
        """Fill `parts`, (F, real and imaginary, L, M), from (samples, M) of the same precision."""
        count, n_channels = parts.shape[2:]
        strides = (self.blocks.hop * samples.strides[0], *samples.strides)
        cut = as_strided(samples, (count, self.blocks.size, n_channels), strides, writeable=False)
        factors = self._factors[samples.dtype]
        if self._direct:
            parts[:] = (factors @ cut).reshape(count, -1, 2, n_channels).transpose(1, 2, 0, 3)
            return
        # Only with a scale factor does NumPy keep to single precision, which is 3 times faster.
        spectra = np.fft.rfft(cut * factors, axis=1, norm="forward").swapaxes(0, 1)[self._chosen]
        parts[:, 0], parts[:, 1] = spectra.real, spectra.imag
