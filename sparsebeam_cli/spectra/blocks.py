"""How a frame is cut into windowed blocks, and what those are worth."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sparsebeam_cli.datatypes import Real

_COSINE_TERMS = {
    "rectangular": (1.0,),
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman": (0.42, -0.5, 0.08),
    "flattop": (0.21557895, -0.41663158, 0.277263158, -0.083578947, 0.006947368),
}


@dataclass(frozen=True)
class Blocks:
    size: int
    hop: int
    window_name: str
    frame_samples: int
    seamless: bool = False  # the blocks reach into the neighbouring frames

    @property
    def count(self) -> int:
        """The blocks of a frame."""
        if self.seamless:
            return round(self.frame_samples / self.hop)
        return (self.frame_samples - self.size) // self.hop + 1

    @property
    def overhang(self) -> int:
        """The samples by which seamless blocks reach past each end of their frame."""
        return (self.span(self.count) - self.frame_samples + 1) // 2

    def span(self, count: int) -> int:
        """The samples that `count` successive blocks cover."""
        return (count - 1) * self.hop + self.size

    @cached_property
    def window(self) -> Real:
        """Periodic, and scaled so that |FFT|^2 is the one-sided power in a bin."""
        return self._cosines * self._scale

    @cached_property
    def taps(self) -> Real:
        """The weights with which the window mixes a bin and its neighbours on both sides."""
        first, *others = _COSINE_TERMS[self.window_name]
        return np.array([*others[::-1], 2 * first, *others]) * (self._scale / 2)

    def response(self, offsets: Real) -> Real:
        """The share of a tone's power that a bin holds at these distances from it, in bins."""
        shifts = np.arange(len(self.taps)) - len(self.taps) // 2
        # The window is centred on the block, which turns the sign of every other tap.
        amplitudes = np.sinc(offsets[..., None] - shifts) @ abs(self.taps)
        return amplitudes**2 / (self.taps @ self.taps)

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

    @cached_property
    def _cosines(self) -> Real:
        turn = 2 * np.pi * np.arange(self.size) / self.size
        terms = enumerate(_COSINE_TERMS[self.window_name])
        return np.sum([weight * np.cos(order * turn) for order, weight in terms], axis=0)

    @property
    def _scale(self) -> float:
        return float(np.sqrt(2 / (self.size * self._cosines @ self._cosines)))


@cache
def window_of(bin_worth: float) -> Blocks | None:
    """A block of the window that has this `bin_worth`: all that a spectra file says of it."""
    tried = (Blocks(64, 64, name, 64) for name in _COSINE_TERMS)
    return next((each for each in tried if abs(each.bin_worth - bin_worth) < 1e-4), None)
