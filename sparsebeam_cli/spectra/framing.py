"""Frames whose blocks reach into their neighbours, so that every sample counts equally."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count

import numpy as np

from sparsebeam_cli.datatypes import Index, Real
from sparsebeam_cli.io.sources import Precision, Recording
from sparsebeam_cli.spectra.blocks import Blocks

_RIPPLE_DB = 0.4  # leaves room within 1 dB for what the fade at a recording's ends adds


@dataclass(frozen=True, eq=False)
class Cut:
    """Where one frame's blocks lie."""

    source: Recording  # can be read wherever they do
    own: range  # the frame's samples
    first: int  # the first sample of the first block
    n_blocks: int
    filled: float = 1.0  # the share of the windows' energy that lies on the recording


@lru_cache(maxsize=2)
def seamless_blocks(size: int, longest_hop: int, window: str, frame_samples: int) -> Blocks:
    """The fewest blocks whose squared windows add up evenly, also from one frame to the next."""
    n_blocks = -(-frame_samples // longest_hop)
    while True:
        hop = round(frame_samples / n_blocks)
        blocks = Blocks(size, hop, window, frame_samples, seamless=True)
        if hop == 1 or _is_even(blocks):
            return blocks
        n_blocks = max(n_blocks + 1, int(frame_samples / (hop - 0.5)))


def _is_even(blocks: Blocks) -> bool:
    size, hop = blocks.size, blocks.hop
    near = size // hop + 2  # blocks on each side of a seam
    frame, block = np.divmod(np.arange(-near, near), blocks.count)
    starts = frame * blocks.frame_samples + block * hop
    starts -= starts[0]
    weight = np.zeros(starts[-1] + size)
    for start in starts:
        weight[start : start + size] += blocks.window**2
    weight = weight[size - 1 : starts[-1] + 1] * blocks.frame_samples / blocks.count
    weight /= blocks.window @ blocks.window
    return bool(max(weight.max(), 1 / max(weight.min(), 1e-9)) < 10 ** (_RIPPLE_DB / 10))


def frame_edges(blocks: Blocks, n_samples: int) -> Real:
    """(T + 1,), in samples. The last frame ends with the recording."""
    if not blocks.seamless:
        return np.arange(n_samples // blocks.frame_samples + 1.0) * blocks.frame_samples
    last_start = max(n_samples - look_ahead(blocks), 0)
    return np.r_[np.arange(0.0, last_start + 1, blocks.frame_samples), n_samples]


def look_ahead(blocks: Blocks) -> int:
    """The samples that must follow a frame for it not to be the last; fewer join it."""
    return 1 if blocks.count == 1 else max(blocks.size // 2, blocks.overhang + _fade(blocks))


def cuts(source: Recording, blocks: Blocks) -> Iterator[Cut]:
    """Of one frame after another; from a stream, each as soon as its samples have come."""
    length, hop = blocks.frame_samples, blocks.hop
    if not blocks.seamless:
        for start in range(0, source.n_samples - length + 1, length):
            yield Cut(source, range(start, start + length), start, blocks.count)
        return
    for start in count(0, length):
        first, n_blocks = start - blocks.overhang, blocks.count
        needed = start + length + look_ahead(blocks)
        known = source.wait_for(max(first, 0), needed) if source.wait_for else source.n_samples
        is_last = known < needed
        own = range(start, known if is_last else start + length)
        if is_last:
            n_blocks = max(-(-(known - first) // hop), min(2, n_blocks))
        if start == 0:
            before = (first + blocks.size - 1) // hop
            first, n_blocks = first - before * hop, n_blocks + before
        if not is_last and first >= _fade(blocks):
            yield Cut(source, own, first, n_blocks)
            continue
        gain = partial(_gain, _fade(blocks), known if is_last else np.inf)
        starts = range(first, first + n_blocks * hop, hop)
        at_an_end = [at for at in starts if gain(np.array([at, at + blocks.size - 1])).min() < 1]
        shares = blocks.window**2 / (blocks.window @ blocks.window)
        lost = np.sum([1 - shares @ gain(at + np.arange(blocks.size)) ** 2 for at in at_an_end])
        padded = replace(source, first_sample=0, reader=partial(_padded, source, known, gain))
        yield Cut(padded, own, first, n_blocks, float(1 - lost / n_blocks))
        if is_last:
            return


def _fade(blocks: Blocks) -> int:
    """An abrupt start would spread a hum or an offset over all bins."""
    return blocks.overhang // 3


def _gain(fade: int, end: float, samples: Index) -> Real:
    inside = np.minimum(samples + 1, end - samples)
    return np.sin(np.pi / 2 * np.clip(inside / (fade + 1), 0, 1)) ** 2


def _padded(
    source: Recording, known: int, gain: partial[Real], start: int, stop: int, precision: Precision
) -> Real:
    samples = np.zeros((stop - start, source.n_channels), precision)
    first, last = max(start, 0), min(stop, known)
    if first < last:
        factors = gain(np.arange(first, last))[:, None]
        samples[first - start : last - start] = source.read(first, last, precision) * factors
    return samples
